//! Packs a column into the encoding that its facts call for, checking those facts on the way, and uploads it.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray};
use arrow::buffer::Buffer;
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::kernel::Prim;
use planfuse_compiler::node::{Range, Type, Value};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::{Encoding, TEXT_PADDING, ZONE_ROWS};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::cells::{Cells, RunVisitor};
use super::starts;
use super::statistics::text_bytes;
use super::views::Views;
use crate::device::{DeviceColumn, HostBytes, Queue, padded, rejoined};
use crate::{Error, Result};

/// The parts of a column, in host memory.
#[derive(Default)]
pub(crate) struct Packed {
    written: Vec<(ColumnPart, HostBytes)>,
    /// The values, if Arrow's own buffer has them as kernels read them.
    borrowed: Option<Buffer>,
}

/// Packs a column. `None` if a value breaks the facts, or lies outside its type.
pub(super) fn pack(cells: &[Cells], ty: Type, facts: &ColumnFacts) -> Result<Option<Packed>> {
    let (mut packed, rows) = (Packed::default(), cells.iter().map(Cells::len).sum());
    if !facts.never_null {
        packed.write(ColumnPart::Validity, cells, 1, write_validity)?;
    } else if cells.iter().any(|part| part.nulls().is_some()) {
        return Ok(None);
    }
    let holds = match Encoding::of(ty, facts) {
        Encoding::Narrow { prim, base } => {
            let allowed = facts.range.or(ty.range());
            let write =
                |part: &Cells, out: &mut [u8]| allowed.is_some_and(|it| write_numbers(part, out, prim, it, base));
            let holds = packed.write(ColumnPart::Values, cells, prim.bytes() as usize, write)?;
            if facts.zoned {
                packed.add_zone_map(rows, prim)?;
            }
            holds
        }
        Encoding::Plain(prim) => {
            let floats = (rows == padded(rows)).then(|| cells.iter().map(Cells::floats).collect()).flatten();
            packed.borrowed = floats.and_then(rejoined);
            let allowed = facts.range.unwrap_or(Range::signed(128));
            let write = |part: &Cells, out: &mut [u8]| write_numbers(part, out, prim, allowed, 0);
            packed.borrowed.is_some() || packed.write(ColumnPart::Values, cells, prim.bytes() as usize, write)?
        }
        Encoding::Text { offsets } => {
            packed.written.extend(offsets_and_bytes(cells, offsets)?);
            true
        }
        Encoding::Views => {
            packed.written.extend(Views::of(cells).pack()?);
            true
        }
        Encoding::Dictionary { codes, offsets } => {
            let entries = facts.dictionary.as_deref().unwrap_or_default().iter();
            let entries: Vec<&[u8]> =
                entries.map(|entry| if let Value::Bytes(bytes) = entry { &bytes[..] } else { &[] }).collect();
            let code_of: FxHashMap<&[u8], u32> = entries.iter().copied().zip(0..).collect();
            let width = codes.bytes() as usize;
            let write_codes = |part: &Cells, out: &mut [u8]| {
                let codes = part.map_strings(|string| code_of.get(string).copied());
                let mut cells = codes.zip(out.chunks_exact_mut(width));
                cells.all(|(code, cell)| code.unwrap_or(Some(0)).map(|code| put(cell, code.into())).is_some())
            };
            let entries: ArrayRef = Arc::new(BinaryViewArray::from_iter_values(entries));
            let entries = Cells::new(&entries, Type::Binary).map_err(Error::internal)?;
            let holds = packed.write(ColumnPart::Values, cells, width, write_codes)?;
            packed.written.extend(offsets_and_bytes(&[entries], offsets)?);
            holds
        }
    };
    Ok(holds.then_some(packed))
}

/// Cuts a buffer into consecutive slices of these lengths.
pub(super) fn split(mut bytes: &mut [u8], lengths: impl Iterator<Item = usize>) -> Vec<&mut [u8]> {
    lengths.map(|length| bytes.split_off_mut(..length).expect("the buffer holds all its parts")).collect()
}

fn put(cell: &mut [u8], value: u64) {
    let bytes = value.to_le_bytes();
    // A copy of a known length is one instruction.
    match cell.len() {
        1 => cell.copy_from_slice(&bytes[..1]),
        2 => cell.copy_from_slice(&bytes[..2]),
        4 => cell.copy_from_slice(&bytes[..4]),
        _ => cell.copy_from_slice(&bytes),
    }
}

fn write_validity(part: &Cells, out: &mut [u8]) -> bool {
    out.fill(1);
    part.nulls().inspect(|nulls| (!nulls.inner()).set_indices().for_each(|row| out[row] = 0));
    true
}

/// Writes each number less a base, and notes whether all were allowed.
struct Narrower<'a, const WIDTH: usize> {
    cells: &'a mut [[u8; WIDTH]],
    allowed: Range,
    base: i128,
    holds: bool,
}

impl<const WIDTH: usize> RunVisitor for Narrower<'_, WIDTH> {
    fn visit<T: Copy + Ord + Into<i128>>(&mut self, row: usize, values: &[T]) {
        let (mut least, mut greatest, base) = (values[0], values[0], self.base);
        for (cell, &value) in self.cells[row..].iter_mut().zip(values) {
            (least, greatest) = (least.min(value), greatest.max(value));
            cell.copy_from_slice(&value.into().wrapping_sub(base).to_le_bytes()[..WIDTH]);
        }
        self.holds &= self.allowed.min <= least.into() && greatest.into() <= self.allowed.max;
    }
}

fn write_numbers(part: &Cells, out: &mut [u8], prim: Prim, allowed: Range, base: i128) -> bool {
    fn sized<const WIDTH: usize>(part: &Cells, out: &mut [u8], allowed: Range, base: i128) -> bool {
        let mut narrower = Narrower { cells: out.as_chunks_mut::<WIDTH>().0, allowed, base, holds: true };
        part.for_each_run(&mut narrower);
        narrower.holds
    }
    let by_width = [sized::<1>, sized::<2>, sized::<4>, sized::<8>, sized::<16>];
    by_width[prim.bytes().ilog2() as usize](part, out, allowed, base)
}

/// Writes the least and the greatest of a zone's packed values. For a zone of NULLs the least exceeds the greatest.
fn write_zone<const WIDTH: usize>(cells: &[u8], validity: Option<&[u8]>, ends: &mut [u8]) {
    let (mut least, mut greatest) = (u128::MAX, 0);
    for (row, cell) in cells.as_chunks::<WIDTH>().0.iter().enumerate() {
        if validity.is_none_or(|validity| validity[row] != 0) {
            let mut wide = [0; 16];
            wide[..WIDTH].copy_from_slice(cell);
            (least, greatest) = (least.min(u128::from_le_bytes(wide)), greatest.max(u128::from_le_bytes(wide)));
        }
    }
    ends[..WIDTH].copy_from_slice(&(if least > greatest { 1 } else { least }).to_le_bytes()[..WIDTH]);
    ends[WIDTH..].copy_from_slice(&greatest.to_le_bytes()[..WIDTH]);
}

fn offsets_and_bytes(cells: &[Cells], offset: Prim) -> Result<[(ColumnPart, HostBytes); 2]> {
    let sizes: Vec<usize> = cells.par_iter().map(text_bytes).collect();
    let (rows, width) = (cells.iter().map(Cells::len).sum::<usize>(), offset.bytes() as usize);
    // There is one more string than rows, so that a NULL can safely read the first even in a column without rows.
    let mut offsets = HostBytes::zeroed((rows + 2) * width)?;
    let mut bytes = HostBytes::zeroed(sizes.iter().sum::<usize>() + TEXT_PADDING)?;
    let starts = starts(sizes.iter().copied()).collect_vec();
    let ends = split(&mut offsets[width..], cells.iter().map(|part| part.len() * width));
    (cells, starts, ends, split(&mut bytes, sizes.iter().copied())).into_par_iter().for_each(
        |(part, start, ends, out)| {
            let mut at = 0;
            for (string, end) in part.strings().map(Option::unwrap_or_default).zip(ends.chunks_exact_mut(width)) {
                out[at..at + string.len()].copy_from_slice(string);
                at += string.len();
                put(end, (start + at) as u64);
            }
        },
    );
    Ok([(ColumnPart::Offsets, offsets), (ColumnPart::Bytes, bytes)])
}

impl Packed {
    /// Adds a part of `width` bytes for each row, which `fill` writes in parallel. False if that ever returns false.
    fn write(
        &mut self,
        part: ColumnPart,
        cells: &[Cells],
        width: usize,
        fill: impl Fn(&Cells, &mut [u8]) -> bool + Sync,
    ) -> Result<bool> {
        let mut bytes = HostBytes::zeroed(padded(cells.iter().map(Cells::len).sum()) * width)?;
        let slices = split(&mut bytes, cells.iter().map(|part| part.len() * width));
        let holds = cells.par_iter().zip(slices).all(|(part, out)| fill(part, out));
        self.written.push((part, bytes));
        Ok(holds)
    }

    fn add_zone_map(&mut self, rows: usize, prim: Prim) -> Result<()> {
        let part = |wanted| self.written.iter().find(|(part, _)| *part == wanted).map(|(_, bytes)| &bytes[..]);
        let (values, validity) = (part(ColumnPart::Values).unwrap_or_default(), part(ColumnPart::Validity));
        let (width, zone_rows) = (prim.bytes() as usize, ZONE_ROWS as usize);
        let write = [write_zone::<1>, write_zone::<2>, write_zone::<4>, write_zone::<8>, write_zone::<16>];
        let mut zones = HostBytes::zeroed(2 * rows.div_ceil(zone_rows) * width)?;
        let pairs = values[..rows * width].par_chunks(zone_rows * width).zip(zones.par_chunks_mut(2 * width));
        pairs.enumerate().for_each(|(zone, (cells, ends))| {
            write[width.ilog2() as usize](cells, validity.map(|validity| &validity[zone * zone_rows..]), ends);
        });
        self.written.push((ColumnPart::Zones, zones));
        Ok(())
    }

    pub fn upload(self, queue: &dyn Queue) -> Result<DeviceColumn> {
        let mut column = DeviceColumn::default();
        let add = |column: &mut DeviceColumn, part, bytes: Buffer| {
            let len = bytes.len() as u64;
            queue.adopt(bytes).map(|memory| column.add(part, memory, len))
        };
        self.borrowed.map(|values| add(&mut column, ColumnPart::Values, values)).transpose()?;
        for (part, mut bytes) in self.written {
            // Views are packed as offsets, and come after the bytes whose address they need.
            if let (ColumnPart::Values, Some(start)) = (part, column.address(ColumnPart::Bytes)) {
                let views = bytes.as_chunks_mut::<8>().0.par_iter_mut().with_min_len(ZONE_ROWS as usize);
                views.for_each(|view| *view = (start + u64::from_le_bytes(*view)).to_le_bytes());
            }
            add(&mut column, part, bytes.into_buffer())?;
        }
        Ok(column)
    }
}
