//! The first pass over a slice, which counts and sizes its values, and looks for their extremes and for repeats.

use std::iter::Sum;

use itertools::Itertools;
use parquet::basic::Type as Physical;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::MEASURE_TILES;
use crate::Result;
use crate::device::{Launcher, Memory, read_words, write_words, zeros};
use crate::formats::device_encode::column_words;
use crate::formats::encode::DeviceSlice;

/// These are as in `chunk.cuh`.
pub(super) const TILE_ROWS: u64 = 4096;
const CHUNK_WORDS: u64 = 11;
const SUMMARY_WORDS: usize = 3;
const TILE_WORDS: usize = 5;

/// A dictionary may have one entry for so many rows.
const ROWS_PER_ENTRY: u64 = 3;
/// A reader holds a whole dictionary in memory, so one of long strings is given up.
const MOST_DICTIONARY_BYTES: u64 = 32 << 20;

/// As in `chunk.cuh`. It also serves for the sum over several tiles.
#[derive(Clone, Copy, Default)]
pub(super) struct Tile {
    pub values: u64,
    pub bytes: u64,
    pub nans: u64,
    pub entries: u64,
    pub entry_bytes: u64,
}

impl<'a> Sum<&'a Self> for Tile {
    fn sum<I: Iterator<Item = &'a Self>>(tiles: I) -> Self {
        tiles.fold(Self::default(), |sum, tile| Self {
            values: sum.values + tile.values,
            bytes: sum.bytes + tile.bytes,
            nans: sum.nans + tile.nans,
            entries: sum.entries + tile.entries,
            entry_bytes: sum.entry_bytes + tile.entry_bytes,
        })
    }
}

pub(super) struct Column {
    /// The address of its `Chunk`.
    pub chunk: u64,
    pub tiles: Vec<Tile>,
    pub total: Tile,
    /// The rows of the least and of the greatest value, unless all are NULL.
    pub extremes: Option<[u64; 2]>,
    /// Whether all its distinct values were found. If not, the counts of entries mean nothing.
    pub has_dictionary: bool,
}

pub(super) struct Measured {
    pub rows: u64,
    pub columns: Vec<Column>,
    /// The chunks, and what they point to.
    _memories: [Box<dyn Memory>; 3],
}

/// The bytes of a value in the PLAIN encoding, or 0 if they vary. A boolean counts as one.
pub(super) fn plain_width(column: &ColumnDescriptor) -> usize {
    match column.physical_type() {
        Physical::BOOLEAN => 1,
        Physical::INT32 | Physical::FLOAT => 4,
        Physical::INT64 | Physical::DOUBLE => 8,
        Physical::INT96 => 12,
        Physical::FIXED_LEN_BYTE_ARRAY => column.type_length() as usize,
        Physical::BYTE_ARRAY => 0,
    }
}

impl Measured {
    pub fn new(slice: &DeviceSlice, schema: &SchemaDescriptor, launcher: &Launcher) -> Result<Self> {
        let (queue, rows, count) = (launcher.queue, slice.rows as u64, slice.columns.len() as u64);
        let (tiles, most_entries) = (rows.div_ceil(TILE_ROWS), rows / ROWS_PER_ENTRY);
        // Each column has a summary and then its tiles in the one, and its slots and then its rows' in the other.
        let found_words = SUMMARY_WORDS + TILE_WORDS * tiles as usize;
        let (found, tables) = (zeros(count * 8 * found_words as u64, queue)?, zeros(count * 8 * rows, queue)?);
        let mut words = vec![];
        for ((column, descriptor), at) in slice.columns.iter().zip(schema.columns()).zip(0..) {
            let (summary, table) = (found.address() + at * 8 * found_words as u64, tables.address() + at * 8 * rows);
            let slots = if descriptor.physical_type() == Physical::BOOLEAN { 0 } else { table };
            words.extend(column_words(column, slice.text));
            words.extend([plain_width(descriptor) as u64, slots, table + 4 * rows]);
            words.extend([summary, summary + 8 * SUMMARY_WORDS as u64]);
        }
        let chunks = write_words(&words, queue)?;
        launcher.launch(MEASURE_TILES, count * tiles, &[chunks.address(), count, rows, most_entries])?;

        let column = |(words, at): (&[u64], u64)| {
            let tile = |&[values, bytes, nans, entries, entry_bytes]: &[u64; TILE_WORDS]| Tile {
                values,
                bytes,
                nans,
                entries,
                entry_bytes,
            };
            let tiles = words[SUMMARY_WORDS..].as_chunks().0.iter().map(tile).collect_vec();
            let total: Tile = tiles.iter().sum();
            Column {
                chunk: chunks.address() + at * 8 * CHUNK_WORDS,
                extremes: (total.values > 0).then(|| [words[0] - 1, words[1] - 1]),
                has_dictionary: (1..=most_entries).contains(&words[2]) && total.entry_bytes <= MOST_DICTIONARY_BYTES,
                tiles,
                total,
            }
        };
        let words = read_words(found.address(), count * found_words as u64, queue)?;
        let columns = words.chunks(found_words).zip(0..).map(column).collect();
        Ok(Self { rows, columns, _memories: [chunks, found, tables] })
    }
}
