//! Packs strings as addresses and lengths, so that rows which share a string, as a dictionary's do, go on sharing it.

use arrow::array::{Array, ByteView};
use itertools::Itertools;
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::TEXT_PADDING;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::cells::Cells;
use super::pack::split;
use super::starts;
use crate::Result;
use crate::device::{HostBytes, padded};

/// Arrow holds a string of up to so many bytes in its view, and any other in a buffer.
const LONGEST_INLINE: u32 = 12;

/// Whether strings that take `stored` bytes as views would take far more if each row had a copy of its own.
pub(super) fn is_worth_sharing(end_to_end: u64, stored: u64, rows: u64) -> bool {
    end_to_end / 4 > stored + 16 * rows
}

/// The layout of a column's strings. An Arrow buffer is copied whole if that is smaller than copying row by row.
pub(super) struct Views<'a> {
    cells: &'a [Cells],
    /// The buffers that are copied whole, which come first.
    shared: Vec<&'a [u8]>,
    /// For each part: where each of its buffers goes if it is shared, and the bytes of its other strings.
    parts: Vec<(Vec<Option<usize>>, usize)>,
}

/// Each row's view. A NULL gets an empty one, since its own may be anything.
fn views_of(part: &Cells) -> impl Iterator<Item = ByteView> {
    let array = part.views();
    array.views().iter().enumerate().map(|(row, &view)| ByteView::from(if array.is_null(row) { 0 } else { view }))
}

impl<'a> Views<'a> {
    pub fn of(cells: &'a [Cells]) -> Self {
        let count = |part: &Cells| {
            let (mut in_buffers, mut inline) = (vec![0; part.views().data_buffers().len()], 0);
            for view in views_of(part) {
                match view.length {
                    ..=LONGEST_INLINE => inline += view.length as usize,
                    length => in_buffers[view.buffer_index as usize] += length as usize,
                }
            }
            (in_buffers, inline)
        };
        let counts: Vec<(Vec<usize>, usize)> = cells.par_iter().map(count).collect();
        let buffers = |part: &'a Cells| part.views().data_buffers().iter().map(|buffer| buffer.as_slice());
        // Parts may have buffers in common, which are known by their addresses.
        let mut used = FxHashMap::<*const [u8], usize>::default();
        for (part, (in_buffers, _)) in cells.iter().zip(&counts) {
            buffers(part).zip(in_buffers).for_each(|(buffer, bytes)| *used.entry(buffer).or_default() += bytes);
        }
        let (mut shared, mut places, mut end) = (vec![], FxHashMap::<*const [u8], usize>::default(), 0);
        let mut place = |buffer: &'a [u8]| {
            let append = || {
                shared.push(buffer);
                end += buffer.len();
                end - buffer.len()
            };
            (used[&std::ptr::from_ref(buffer)] > buffer.len()).then(|| *places.entry(buffer).or_insert_with(append))
        };
        let part = |(part, (in_buffers, inline)): (&'a Cells, (Vec<usize>, usize))| {
            let places = buffers(part).map(&mut place).collect_vec();
            let copied: usize = places.iter().zip(in_buffers).filter(|(place, _)| place.is_none()).map(|it| it.1).sum();
            (places, inline + copied)
        };
        let parts = cells.iter().zip(counts).map(part).collect();
        Self { cells, shared, parts }
    }

    fn sizes(&self) -> impl Iterator<Item = usize> {
        self.shared.iter().map(|buffer| buffer.len()).chain(self.parts.iter().map(|&(_, own)| own))
    }

    pub fn stored_bytes(&self) -> u64 {
        self.sizes().sum::<usize>() as u64
    }

    /// Packs the column. Its values are offsets into its bytes, which uploading turns into addresses.
    pub fn pack(&self) -> Result<[(ColumnPart, HostBytes); 3]> {
        let rows = padded(self.cells.iter().map(Cells::len).sum());
        let firsts = starts(self.sizes()).skip(self.shared.len());
        let (mut starts, mut lengths) = (HostBytes::zeroed(rows * 8)?, HostBytes::zeroed(rows * 4)?);
        let mut bytes = HostBytes::zeroed(self.stored_bytes() as usize + TEXT_PADDING)?;
        let mut rooms = split(&mut bytes, self.sizes());
        let own = rooms.split_off(self.shared.len());
        rooms.into_par_iter().zip(&self.shared).for_each(|(room, buffer)| room.copy_from_slice(buffer));
        let per_part = |cells, width| split(cells, self.cells.iter().map(move |part| part.len() * width));
        let outputs = (per_part(&mut starts, 8), per_part(&mut lengths, 4));
        (self.cells, &self.parts, firsts.collect_vec(), own, outputs).into_par_iter().for_each(
            |(part, (places, _), first, room, (starts, lengths))| {
                let (cells, mut at) = (starts.as_chunks_mut::<8>().0.iter_mut().zip(lengths.as_chunks_mut::<4>().0), 0);
                for ((view, string), (start, length)) in views_of(part).zip(part.strings()).zip(cells) {
                    let place = if view.length > LONGEST_INLINE { places[view.buffer_index as usize] } else { None };
                    let offset = place.map(|place| place + view.offset as usize).unwrap_or_else(|| {
                        let string = string.unwrap_or_default();
                        room[at..at + string.len()].copy_from_slice(string);
                        at += string.len();
                        first + at - string.len()
                    });
                    (*start, *length) = ((offset as u64).to_le_bytes(), view.length.to_le_bytes());
                }
            },
        );
        Ok([(ColumnPart::Bytes, bytes), (ColumnPart::Lengths, lengths), (ColumnPart::Values, starts)])
    }
}
