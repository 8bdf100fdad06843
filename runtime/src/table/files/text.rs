//! A text file as UTF-8, whatever it was saved as. UTF-8 is read where it lies; other encodings are converted first.

use std::io::Write;
use std::ops::Range;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::Options;
use super::bytes::{DataFile, Window};
use crate::Result;

/// About the size of a piece.
const BLOCK_BYTES: u64 = if cfg!(test) { 64 } else { 4 << 20 };
/// More converted text than this goes to a temporary file.
const MOST_IN_MEMORY: usize = if cfg!(test) { 100 } else { 16 << 20 };
/// Past this, a quote has more likely been left open.
const LONGEST_RECORD: u64 = 1 << 30;

pub(super) struct Text {
    pub file: DataFile,
    decoded: Option<Window>,
    /// Without a byte order mark.
    pub span: Range<u64>,
}

impl Text {
    pub fn open(file: DataFile, options: &Options) -> Result<Self> {
        let bytes = file.open()?;
        let start = bytes.range(0..bytes.len.min(4)).map_err(|cause| file.problem(cause))?;
        let (marked, mark) = Encoding::for_bom(&start).unzip();
        let encoding = match start[..] {
            [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => return Err(file.problem("it is UTF-32; save it as UTF-8")),
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd] => {
                return Err(file.problem("it is compressed; unpack it first"));
            }
            [b'P', b'K', 3, 4] | [0xd0, 0xcf, 0x11, 0xe0] => {
                return Err(file.problem("it is a workbook or an archive, not text"));
            }
            _ if marked.or(options.encoding).is_some() => marked.or(options.encoding),
            [1..=255, 0, ..] => Some(UTF_16LE),
            [0, 1..=255, ..] => Some(UTF_16BE),
            _ => None,
        };
        let plain = Self { file: file.clone(), decoded: None, span: mark.unwrap_or(0) as u64..bytes.len };
        let encoding = match encoding.filter(|&encoding| encoding != UTF_8) {
            Some(other) => other,
            None => match plain.first_line_not_in_utf8()? {
                None => return Ok(plain),
                Some((line, is_mixed)) if is_mixed || encoding.is_some() => {
                    return Err(file
                        .problem(format!("line {line} is not valid UTF-8; mend it, or set the read option encoding")));
                }
                Some((line, _)) => {
                    let problem = format!(
                        "line {line} is not UTF-8, so it is read as Windows-1252; the read option encoding names another"
                    );
                    tracing::warn!("{}", file.problem(problem));
                    WINDOWS_1252
                }
            },
        };
        plain.converted(encoding)
    }

    fn converted(self, encoding: &'static Encoding) -> Result<Self> {
        let (mut decoder, mut spool, mut len) =
            (encoding.new_decoder_without_bom_handling(), tempfile::spooled_tempfile(MOST_IN_MEMORY), 0);
        for start in self.span.clone().step_by(BLOCK_BYTES as usize) {
            let end = self.span.end.min(start + BLOCK_BYTES);
            let block = self.bytes(start..end)?;
            let mut text =
                String::with_capacity(decoder.max_utf8_buffer_length_without_replacement(block.len()).unwrap_or(0));
            if decoder.decode_to_string_without_replacement(&block, &mut text, end == self.span.end).0
                != DecoderResult::InputEmpty
            {
                return Err(self
                    .file
                    .problem(format!("it is not valid {}; set the read option encoding", encoding.name())));
            }
            let written = spool.write_all(text.as_bytes());
            written
                .map_err(|cause| self.file.problem(format!("cannot write it as UTF-8 to a temporary file: {cause}")))?;
            len += text.len() as u64;
        }
        Ok(Self { file: self.file, span: 0..len, decoded: Some(Window::of_spool(spool, len)) })
    }

    /// Also tells whether characters of several bytes came before it.
    fn first_line_not_in_utf8(&self) -> Result<Option<(u64, bool)>> {
        let (mut at, mut line, mut is_ascii) = (self.span.start, 1, true);
        while at < self.span.end {
            let block = self.bytes(at..self.span.end.min(at + BLOCK_BYTES))?;
            let fault = str::from_utf8(&block).err();
            let valid = &block[..fault.map_or(block.len(), |fault| fault.valid_up_to())];
            line += valid.iter().filter(|&&byte| byte == b'\n').count() as u64;
            is_ascii &= valid.is_ascii();
            if fault.is_some_and(|fault| fault.error_len().is_some() || valid.is_empty()) {
                return Ok(Some((line, !is_ascii)));
            }
            at += valid.len() as u64;
        }
        Ok(None)
    }

    fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let window = self.decoded.clone().map_or_else(|| self.file.open(), Ok)?;
        window.range(range).map_err(|cause| self.file.problem(cause))
    }

    /// A character that the range cuts is left out.
    pub fn read(&self, range: Range<u64>) -> Result<String> {
        let mut bytes = self.bytes(range)?;
        let fault = str::from_utf8(&bytes).err().filter(|fault| fault.error_len().is_none());
        fault.into_iter().for_each(|fault| bytes.truncate(fault.valid_up_to()));
        String::from_utf8(bytes).map_err(|_| self.file.problem("the file changed while it was read"))
    }

    /// Cuts the text from `start` on into pieces. `take` gets a block and whether it is the last, and says how many of
    /// its bytes make whole records, and how many rows those are.
    pub fn cut(
        &self,
        mut start: u64,
        mut take: impl FnMut(&str, bool) -> Result<(usize, u64)>,
    ) -> Result<(Vec<Range<u64>>, Vec<u64>)> {
        let (mut pieces, mut size) = ((vec![], vec![]), BLOCK_BYTES);
        while start < self.span.end {
            let end = self.span.end.min(start + size);
            match take(&self.read(start..end)?, end == self.span.end)? {
                (0, _) if size >= LONGEST_RECORD => {
                    return Err(self.file.problem("a row is longer than 1 GiB; is a quote left open?"));
                }
                (0, _) => size *= 2,
                (bytes, rows) => {
                    pieces.extend([(start..start + bytes as u64, rows)]);
                    (start, size) = (start + bytes as u64, BLOCK_BYTES);
                }
            }
        }
        Ok(pieces)
    }
}
