//! Describes pages to the decoders, as `decompress.cu`, `zstd.cuh` and `page.cuh` lay them out.

use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::{Encoding, TEXT_PADDING};

use super::header::{Kind, encoding};
use super::pages::{Bytes, IRREGULAR, Page};
use super::zstd::{Block, Form};
use crate::Result;
use crate::device::{DeviceColumn, Queue};
use crate::formats::parquet::footer::{Codec, Pages, Physical};

const JOB_WORDS: usize = 8;
const BLOCK_WORDS: usize = 18;
const PAGE_WORDS: usize = 24;
const REPEATED: u64 = 100;
const ALL_NULL: u64 = 101;
/// The most rows of a repeated value that one block fills.
const REPEATED_ROWS: u64 = 1 << 16;
/// The guess at how many times its page's size the strings of `DELTA_BYTE_ARRAY` take.
const PREFIX_SAVING: u64 = 4;

/// Where the rows of a column go. An address is zero if there is no such part.
#[derive(Clone, Copy)]
pub(super) struct Output {
    allowed: Range,
    base: i128,
    width: u64,
    cells: u64,
    lengths: u64,
    validity: u64,
    failed: u64,
}

impl Output {
    /// `failed` is the address of the column's flag.
    pub fn new(
        ty: Type,
        facts: &ColumnFacts,
        rows: u64,
        failed: u64,
        queue: &dyn Queue,
    ) -> Result<(Self, DeviceColumn)> {
        let (prim, base) = match Encoding::of(ty, facts) {
            Encoding::Narrow { prim, base } => (prim.bytes(), base),
            Encoding::Plain(prim) => (prim.bytes(), 0),
            _ => (8, 0),
        };
        let (mut column, width) = (DeviceColumn::default(), u64::from(prim));
        let mut part =
            |part, width, is_wanted: bool| if is_wanted { column.add_cells(part, rows, width, queue) } else { Ok(0) };
        let output = Self {
            allowed: facts.range.or(ty.range()).unwrap_or(Range::signed(128)),
            base,
            width,
            cells: part(ColumnPart::Values, width, true)?,
            lengths: part(ColumnPart::Lengths, 4, ty.is_string())?,
            validity: part(ColumnPart::Validity, 1, !facts.never_null)?,
            failed,
        };
        Ok((output, column))
    }

    pub fn after(self, rows: u64) -> Self {
        let on = |address: u64, width: u64| if address == 0 { 0 } else { address + rows * width };
        Self { cells: on(self.cells, self.width), lengths: on(self.lengths, 4), validity: on(self.validity, 1), ..self }
    }
}

/// What a page holds.
#[derive(Clone, Copy)]
struct Contents {
    data: Bytes,
    /// The definition levels, after the code that tells the kernel where they are.
    levels: (u64, Bytes),
    rows: u64,
    encoding: u64,
    physical: Physical,
}

/// The words for each launch. They are worked out twice: to learn the size of the scratch memory, and then
/// with its address.
#[derive(Default)]
pub(super) struct Jobs {
    pub zstd_blocks: Vec<[u64; BLOCK_WORDS]>,
    pub compressed: Vec<[u64; JOB_WORDS]>,
    /// Dictionaries, and pages that need none.
    pub first: Vec<[u64; PAGE_WORDS]>,
    pub second: Vec<[u64; PAGE_WORDS]>,
    /// The address of the first scratch byte that is not taken.
    pub scratch: u64,
    pub text_guess: u64,
}

impl Jobs {
    fn take(&mut self, bytes: u64) -> u64 {
        let address = self.scratch;
        self.scratch += (bytes + TEXT_PADDING as u64).next_multiple_of(16);
        address
    }

    /// Adds a column chunk of so many rows. If it fails, the pages that were added are harmless.
    pub fn add_pages(&mut self, found: &[Page], pages: &Pages, rows: u64, output: Output) -> Result<(), &'static str> {
        let (mut dictionary, mut done, physical) = (None, 0, pages.physical);
        for Page { header, levels, body, packed, zstd_blocks } in found {
            let mut data = *body;
            if let Some((codec, len)) = *packed {
                data = Bytes { address: self.take(len), len };
                let (first, count) = (self.zstd_blocks.len() as u64, zstd_blocks.len() as u64);
                zstd_blocks.iter().for_each(|block| self.add_block(block, output.failed));
                let codec = if codec == Codec::Zstd { 2 } else { (codec != Codec::Snappy).into() };
                self.compressed.push([body.address, body.len, data.address, len, codec, first, count, output.failed]);
            }
            let levels = match header.kind {
                Kind::Version1 { level_encoding: encoding::RLE } if pages.has_levels => (1, *levels),
                Kind::Version1 { .. } if pages.has_levels => return Err("its levels are in a deprecated encoding"),
                Kind::Version2 { .. } if pages.has_levels => (2, *levels),
                _ => (0, *levels),
            };
            let contents = Contents { data, levels, rows: header.values, encoding: header.encoding, physical };
            match (header.kind, header.encoding) {
                (Kind::Dictionary, encoding::PLAIN | encoding::PLAIN_DICTIONARY) if header.values <= data.len => {
                    let cells = self.take(header.values * output.width);
                    let lengths = if output.lengths == 0 { 0 } else { self.take(header.values * 4) };
                    let entries = Output { cells, lengths, validity: 0, ..output };
                    self.first.push(words(Contents { encoding: encoding::PLAIN, ..contents }, entries, [0; 3]));
                    dictionary = Some([cells, lengths, header.values]);
                    continue;
                }
                _ if header.kind == Kind::Dictionary || header.values > rows - done => return Err(IRREGULAR),
                (_, encoding::PLAIN_DICTIONARY | encoding::RLE_DICTIONARY) => {
                    let contents = Contents { encoding: encoding::RLE_DICTIONARY, ..contents };
                    self.second.push(words(contents, output.after(done), dictionary.unwrap_or_default()));
                }
                (_, other) => {
                    self.text_guess += if other == encoding::DELTA_BYTE_ARRAY { PREFIX_SAVING * data.len } else { 0 };
                    self.first.push(words(contents, output.after(done), [0; 3]));
                }
            }
            done += header.values;
        }
        if done == rows { Ok(()) } else { Err(IRREGULAR) }
    }

    fn add_block(&mut self, block: &Block, failed: u64) {
        let &Block { form, literal_count, literals, tree, section, tables: [a, b, c], sequence_count } = block;
        let decoded = if form == Form::Raw { 0 } else { self.take(literal_count) };
        let ends = [literals, tree, section, a, b, c].map(Bytes::ends);
        let outputs = [sequence_count, decoded, self.take(8 * (sequence_count + 4)), failed];
        self.zstd_blocks.push(joined(&[&[form as u64, literal_count], ends.as_flattened(), &outputs]));
    }

    /// `data` holds the value's [`repeated_bytes`].
    pub fn add_repeated(&mut self, value: &Value, data: Bytes, rows: u64, output: Output) {
        let encoding = if *value == Value::Null { ALL_NULL } else { REPEATED };
        for done in (0..rows).step_by(REPEATED_ROWS as usize) {
            let (levels, physical) = (Default::default(), Physical::BigEndian(16));
            let contents = Contents { data, levels, rows: REPEATED_ROWS.min(rows - done), encoding, physical };
            self.first.push(words(contents, output.after(done), [0; 3]));
        }
    }
}

/// Partitions hold no floats.
pub(super) fn repeated_bytes(value: &Value) -> Vec<u8> {
    match value {
        Value::Exact(value) => value.to_be_bytes().into(),
        Value::Bytes(bytes) => bytes.to_vec(),
        Value::Null | Value::Float(_) => vec![],
    }
}

fn words(page: Contents, output: Output, dictionary: [u64; 3]) -> [u64; PAGE_WORDS] {
    let (kind, value_bytes) = match page.physical {
        Physical::Boolean => (0, 1),
        Physical::Signed(bytes) => (1, bytes),
        Physical::Unsigned(bytes) => (2, bytes),
        Physical::BigEndian(bytes) => (3, bytes),
        Physical::Binary => (4, 0),
        Physical::Text => (5, 0),
    };
    let wide = [output.allowed.min as u128, output.allowed.span(), output.base as u128];
    joined(&[
        wide.map(|value| [value as u64, (value >> 64) as u64]).as_flattened(),
        [page.data, page.levels.1].map(Bytes::ends).as_flattened(),
        &[page.levels.0, page.rows, page.encoding, kind, value_bytes.into()],
        &[output.cells, output.width, output.lengths, output.validity],
        &dictionary,
        &[output.failed],
    ])
}

/// End to end, and padded with zeros.
fn joined<const WORDS: usize>(parts: &[&[u64]]) -> [u64; WORDS] {
    let mut all = parts.iter().copied().flatten();
    std::array::from_fn(|_| all.next().map_or(0, |word| *word))
}
