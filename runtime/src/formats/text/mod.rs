//! A text file as UTF-8, whatever it was saved as. Plain UTF-8 is read where it lies; all else is converted first.

pub(super) mod device;
pub(super) mod search;
pub(super) mod survey;

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use itertools::Itertools;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Opening, Options};
use crate::Result;
use crate::device::{DeviceId, Memory};
use crate::storage::{DataFile, OpenFile, Spool};

/// The text is searched in blocks of this size.
const BLOCK_BYTES: u64 = if cfg!(test) { 64 } else { 1 << 20 };
/// The detector is slow, so it sees this much on each side of the first byte that is not UTF-8.
const DETECTED_BYTES: u64 = 64 << 10;
/// A Western country's domain makes the detector answer Windows-1252 where a few accents leave it in doubt.
const DETECTOR_HINT: &[u8] = b"fr";
/// The hint may settle the matter for up to so many different bytes past ASCII. It would garble Polish or Turkish.
const FEW_ACCENTS: usize = 6;

pub(super) struct Text {
    pub file: DataFile,
    /// The decompressed or transcoded bytes, if the file is not plain UTF-8.
    converted: Option<OpenFile>,
    /// The byte range of the text, which leaves out a byte order mark.
    pub span: Range<u64>,
    /// Set once a read has met bytes that are not UTF-8.
    is_invalid: AtomicBool,
    /// The ranges that a survey has left on a device.
    on_device: Mutex<FxHashMap<(DeviceId, Range<u64>), Kept>>,
}

/// The memory that holds a piece for as long as its run lasts, and the piece's address in it.
type Kept = (Weak<dyn Memory>, u64);

/// The pieces that a text is cut into: the byte range of each, and its number of rows.
#[derive(Default)]
pub(super) struct Pieces {
    pub ranges: Vec<Range<u64>>,
    pub rows: Vec<u64>,
    /// How many of them only a GPU has looked at.
    pub tallied: u64,
}

impl Text {
    /// Opens a file, and gives it to `survey`, which reads all of it. If that shows that it is not UTF-8 after all, it is
    /// converted and given again.
    pub fn surveyed<T>(
        file: &DataFile,
        (options, opening): (&Options, &Opening),
        spool: &Spool,
        survey: impl Fn(&Self) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (is_invalid, on_device) = Default::default();
        let mut text = Self { span: 0..file.len, file: file.clone(), converted: None, is_invalid, on_device };
        let is_stated = text.prepare(options, opening, spool)?;
        match survey(&text) {
            Err(error) if text.is_invalid.swap(false, Relaxed) && !opening.is_sample => {
                let (offset, line) = text.first_not_utf8()?.ok_or(error)?;
                if is_stated {
                    return Err(text.not_utf8(line));
                }
                text.decode(text.detected(offset, line)?, spool)?;
                survey(&text).map(|found| (text, found))
            }
            outcome => outcome.map(|found| (text, found)),
        }
    }

    /// Unpacks the text, and converts it if its encoding is stated. Returns whether that is so.
    fn prepare(&mut self, options: &Options, opening: &Opening, spool: &Spool) -> Result<bool> {
        let text = self;
        match text.signature()?[..] {
            [0x1f, 0x8b, ..] | [0x28, 0xb5, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] if opening.is_sample => {
                return Err(text.file.problem("a compressed file has no sample"));
            }
            [0x1f, 0x8b, ..] => text.convert("gzip", |bytes| spool.store(MultiGzDecoder::new(bytes)))?,
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                text.convert("zstd", |bytes| spool.store(zstd::Decoder::new(bytes)?))?;
            }
            _ => {}
        }
        let signature = text.signature()?;
        let (marked, mark) = Encoding::for_bom(&signature).unzip();
        let stated = match signature[..] {
            [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => return Err(text.file.problem("it is UTF-32; save it as UTF-8")),
            [b'P', b'K', 3, 4]
            | [0xd0, 0xcf, 0x11, 0xe0]
            | [0xfd, b'7', b'z', b'X']
            | [b'B', b'Z', b'h', b'1'..=b'9'] => {
                let problem = "it is a workbook or an archive, not text; only gzip and zstd are unpacked";
                return Err(text.file.problem(problem));
            }
            _ if marked.or(options.encoding).is_some() => marked.or(options.encoding),
            // The detector does not know UTF-16.
            [1..=255, 0, ..] => Some(UTF_16LE),
            [0, 1..=255, ..] => Some(UTF_16BE),
            _ => None,
        };
        match stated {
            Some(encoding) if encoding == UTF_8 => text.span.start = mark.unwrap_or(0) as u64,
            Some(_) if opening.is_sample => return Err(text.file.problem("only UTF-8 has a sample")),
            Some(encoding) => text.decode(encoding, spool)?,
            None => {}
        }
        Ok(stated.is_some())
    }

    /// The first four bytes.
    fn signature(&self) -> Result<Vec<u8>> {
        self.bytes(0..self.span.end.min(4))
    }

    /// Replaces the bytes by what `convert` makes of them.
    fn convert(&mut self, form: &str, convert: impl FnOnce(OpenFile) -> io::Result<OpenFile>) -> Result<()> {
        let converted = convert(self.open_bytes()?);
        let converted = converted.map_err(|cause| self.file.problem(format!("cannot be read as {form}: {cause}")))?;
        (self.span, self.converted) = (0..converted.len, Some(converted));
        self.on_device.get_mut().clear();
        Ok(())
    }

    fn decode(&mut self, encoding: &'static Encoding, spool: &Spool) -> Result<()> {
        let decoder = |bytes| DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes);
        self.convert(encoding.name(), |bytes| spool.store(decoder(bytes)))?;
        // The decoder turns invalid bytes into U+FFFD. UTF-16 can also encode that character, so there it may be right.
        let Some((_, line)) = self.find(|valid, _| valid.find(char::REPLACEMENT_CHARACTER))? else { return Ok(()) };
        let problem =
            self.file.problem(format!("line {line} is not valid {}; set the read option encoding", encoding.name()));
        if ![UTF_16LE, UTF_16BE].contains(&encoding) {
            return Err(problem);
        }
        tracing::warn!("{problem}");
        Ok(())
    }

    /// Detects the encoding of a file that has no byte order mark, and for which the user has named none. The first byte
    /// that is not UTF-8 is at this offset and line.
    fn detected(&self, offset: u64, line: u64) -> Result<&'static Encoding> {
        let sample = self.bytes(offset.saturating_sub(DETECTED_BYTES)..self.span.end.min(offset + DETECTED_BYTES))?;
        // Mostly valid UTF-8 is a damaged UTF-8 file, whose other characters any other encoding would garble.
        let valid_characters =
            sample.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|it| !it.is_ascii()).count();
        if valid_characters >= sample.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() {
            return Err(self.not_utf8(line));
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, false);
        let encoding = detector.guess(Some(DETECTOR_HINT), Utf8Detection::Deny);
        let (name, unhinted) = (encoding.name(), detector.guess(None, Utf8Detection::Deny));
        if sample.iter().filter(|byte| !byte.is_ascii()).unique().count() > FEW_ACCENTS
            && unhinted.decode(&sample).0 != encoding.decode(&sample).0
        {
            let other = unhinted.name();
            return Err(self.file.problem(format!("it could be in {other} or {name}; set the read option encoding")));
        }
        let remark =
            format!("line {line} is not UTF-8, so it is read as {name}; the read option encoding names another");
        tracing::warn!("{}", self.file.problem(remark));
        Ok(encoding)
    }

    fn not_utf8(&self, line: u64) -> crate::Error {
        self.file.problem(format!("line {line} is not valid UTF-8; mend it, or set the read option encoding"))
    }

    fn first_not_utf8(&self) -> Result<Option<(u64, u64)>> {
        self.find(|valid, ends_at_invalid_byte| ends_at_invalid_byte.then_some(valid.len()))
    }

    /// The offset and the line of the first place that `search` finds. `search` gets the valid start of each block, and
    /// whether invalid UTF-8 follows it, in which case it must return a place.
    fn find(&self, search: impl Fn(&str, bool) -> Option<usize>) -> Result<Option<(u64, u64)>> {
        let (mut at, mut line) = (0, 1);
        while at < self.span.end {
            let block = self.bytes(at..self.span.end.min(at + BLOCK_BYTES))?;
            let (valid, ends_at_invalid_byte) = match str::from_utf8(&block) {
                Ok(valid) => (valid, false),
                Err(fault) => (
                    str::from_utf8(&block[..fault.valid_up_to()]).unwrap_or_default(),
                    fault.error_len().is_some() || fault.valid_up_to() == 0,
                ),
            };
            let found = search(valid, ends_at_invalid_byte);
            let passed = &valid.as_bytes()[..found.unwrap_or(valid.len())];
            (at, line) = (at + passed.len() as u64, line + count_lines(passed));
            if found.is_some() {
                return Ok(Some((at, line)));
            }
        }
        Ok(None)
    }

    fn open_bytes(&self) -> Result<OpenFile> {
        self.converted.clone().map_or_else(|| self.file.open(), Ok)
    }

    fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.open_bytes()?.range(range).map_err(|cause| self.file.problem(cause))
    }

    /// Reads a range of the text for `work`. If the range ends within a character, that character is left out.
    pub fn with<T>(&self, range: Range<u64>, work: impl FnOnce(&str) -> T) -> Result<T> {
        let is_last = range.end == self.span.end;
        let mut bytes = self.bytes(range)?;
        // A character has four bytes at most.
        let last_start = (bytes.len().saturating_sub(3)..bytes.len()).rfind(|&at| bytes[at] & 0xc0 != 0x80);
        let cut = last_start.filter(|&at| !is_last && at + bytes[at].leading_ones() as usize > bytes.len());
        bytes.truncate(cut.unwrap_or(bytes.len()));
        self.checked(&bytes).map(work)
    }

    /// Fills a buffer with whole characters.
    fn read_into(&self, start: u64, buffer: &mut [u8]) -> Result<()> {
        self.open_bytes()?.read_at(buffer, start).map_err(|cause| self.file.problem(cause))?;
        self.checked(buffer).map(drop)
    }

    fn checked<'a>(&self, bytes: &'a [u8]) -> Result<&'a str> {
        simdutf8::basic::from_utf8(bytes).map_err(|_| {
            self.is_invalid.store(true, Relaxed);
            self.file.problem("the file changed while it was read")
        })
    }

    /// Whether a read has failed because the text is not UTF-8. Reading it by other rules is then in vain.
    pub fn is_invalid(&self) -> bool {
        self.is_invalid.load(Relaxed)
    }

    /// The address of a range that is still on a device, and the memory that it lies in.
    fn kept(&self, device: DeviceId, range: &Range<u64>) -> Option<(Arc<dyn Memory>, u64)> {
        self.on_device.lock().get(&(device, range.clone())).and_then(|(memory, at)| Some((memory.upgrade()?, *at)))
    }
}

pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
