//! Describes pages to the decoders, as `decompress.cu`, `zstd.cuh` and `page.cuh` lay them out.

use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};
use planfuse_compiler::storage::TEXT_PADDING;

use super::header::{Kind, encoding};
use super::pages::{DeviceRange, IRREGULAR, Page};
use super::zstd::{Block, LiteralsType};
use crate::Result;
use crate::device::{DeviceColumn, Queue};
use crate::formats::ChunkColumn;
use crate::formats::parquet::footer::{Codec, Pages, Physical};
use crate::formats::parquet::levels::Levels;

const JOB_WORDS: usize = 8;
const BLOCK_WORDS: usize = 18;
const PAGE_WORDS: usize = 28;
/// Codes beyond Parquet's own encodings, for columns that are not in the file.
const REPEATED: u64 = 100;
const ALL_NULL: u64 = 101;
/// The most rows that one block of threads fills with a repeated value.
const REPEATED_ROWS: u64 = 1 << 16;
/// A guess at how many times larger than their page the strings of `DELTA_BYTE_ARRAY` are once decoded.
const PREFIX_SAVING: u64 = 4;

/// Where the decoded rows of a column go, and what they are checked against.
#[derive(Clone, Copy)]
pub(super) struct Output {
    pub column: ChunkColumn,
    /// For a leaf of a nested column, the addresses for its definition and its repetition levels.
    pub levels: [u64; 2],
    allowed: Range,
    /// The address of the column's failure flag.
    failed: u64,
}

impl Output {
    pub fn new(
        ty: Type,
        facts: &ColumnFacts,
        rows: u64,
        failed: u64,
        queue: &dyn Queue,
    ) -> Result<(Self, DeviceColumn)> {
        let (column, memory) = ChunkColumn::allocate(ty, facts, rows, queue)?;
        Ok((Self::at(column, facts.range.or(ty.range()), failed), memory))
    }

    pub fn at(column: ChunkColumn, allowed: Option<Range>, failed: u64) -> Self {
        Self { column, levels: [0; 2], allowed: allowed.unwrap_or(Range::signed(128)), failed }
    }

    pub fn with_levels(self, levels: [u64; 2]) -> Self {
        Self { levels, ..self }
    }

    pub fn after(self, rows: u64) -> Self {
        let levels = self.levels.map(|address| if address == 0 { 0 } else { address + rows });
        Self { column: self.column.after(rows), levels, ..self }
    }
}

/// What a page holds.
#[derive(Clone, Copy)]
struct Contents {
    data: DeviceRange,
    levels: PageLevels,
    rows: u64,
    encoding: u64,
    physical: Physical,
}

#[derive(Clone, Copy, Default)]
struct PageLevels {
    /// The code that tells the kernel where they are.
    place: u64,
    apart: DeviceRange,
    /// So many of those bytes are of repetition levels.
    repetition_bytes: u64,
    most: Levels,
}

/// The job descriptions for each launch. They are built twice: first to learn the size of the scratch memory, and then
/// with its address.
#[derive(Default)]
pub(super) struct Jobs {
    pub zstd_blocks: Vec<[u64; BLOCK_WORDS]>,
    pub compressed: Vec<[u64; JOB_WORDS]>,
    /// Dictionary pages and the data pages that need no dictionary. The others follow in a second launch.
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
        for Page { header, levels, body, compression, zstd_blocks } in found {
            let mut data = *body;
            if let Some((codec, len)) = *compression {
                data = DeviceRange { address: self.take(len), len };
                let (first, count) = (self.zstd_blocks.len() as u64, zstd_blocks.len() as u64);
                zstd_blocks.iter().for_each(|block| self.add_block(block, output.failed));
                let codec = if codec == Codec::Zstd { 2 } else { (codec != Codec::Snappy).into() };
                self.compressed.push([body.address, body.len, data.address, len, codec, first, count, output.failed]);
            }
            let (most, apart) = (pages.levels, *levels);
            let levels = match header.kind {
                Kind::Version1 { definition_encoding, repetition_encoding } if most.definition > 0 => {
                    if definition_encoding != encoding::RLE
                        || most.repetition > 0 && repetition_encoding != encoding::RLE
                    {
                        return Err("its levels are in a deprecated encoding");
                    }
                    PageLevels { place: 1, most, ..Default::default() }
                }
                Kind::Version2 { repetition_bytes, .. } if most.definition > 0 => {
                    PageLevels { place: 2, apart, repetition_bytes, most }
                }
                _ => PageLevels::default(),
            };
            let contents = Contents { data, levels, rows: header.values, encoding: header.encoding, physical };
            match (header.kind, header.encoding) {
                (Kind::Dictionary, encoding::PLAIN | encoding::PLAIN_DICTIONARY) if header.values <= data.len => {
                    let cells = self.take(header.values * output.column.width);
                    let lengths = if output.column.lengths == 0 { 0 } else { self.take(header.values * 4) };
                    let entries =
                        Output { column: ChunkColumn { cells, lengths, validity: 0, ..output.column }, ..output };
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
        let decoded = if form == LiteralsType::Raw { 0 } else { self.take(literal_count) };
        let ends = [literals, tree, section, a, b, c].map(DeviceRange::ends);
        let outputs = [sequence_count, decoded, self.take(8 * (sequence_count + 4)), failed];
        self.zstd_blocks.push(joined(&[&[form as u64, literal_count], ends.as_flattened(), &outputs]));
    }

    /// `data` holds the value's [`repeated_bytes`].
    pub fn add_repeated(&mut self, value: &Value, data: DeviceRange, rows: u64, output: Output) {
        let encoding = if *value == Value::Null { ALL_NULL } else { REPEATED };
        for done in (0..rows).step_by(REPEATED_ROWS as usize) {
            let (levels, physical) = (Default::default(), Physical::BigEndian(16));
            let contents = Contents { data, levels, rows: REPEATED_ROWS.min(rows - done), encoding, physical };
            self.first.push(words(contents, output.after(done), [0; 3]));
        }
    }
}

/// A partition's value as the decoder reads it.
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
    let ChunkColumn { base, width, cells, lengths, validity } = output.column;
    let wide = [output.allowed.min as u128, output.allowed.span(), base as u128];
    joined(&[
        wide.map(|value| [value as u64, (value >> 64) as u64]).as_flattened(),
        [page.data, page.levels.apart].map(DeviceRange::ends).as_flattened(),
        &[page.levels.place, page.rows, page.encoding, kind, value_bytes.into()],
        &[cells, width, lengths, validity],
        &dictionary,
        &[output.failed, page.levels.most.definition.into(), page.levels.most.repetition.into()],
        &[page.levels.repetition_bytes],
        &output.levels,
    ])
}

/// Concatenates the parts, and pads them with zeros.
fn joined<const WORDS: usize>(parts: &[&[u64]]) -> [u64; WORDS] {
    let mut all = parts.iter().copied().flatten();
    std::array::from_fn(|_| all.next().map_or(0, |word| *word))
}
