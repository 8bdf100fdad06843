//! Packs a column into the encoding that its facts call for, checking those facts on the way, and uploads it.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray};
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::kernel::Prim;
use planfuse_compiler::node::{Range, Type, Value};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::{Encoding, TEXT_PADDING, ZONE_ROWS};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::cells::{Cells, LONG_STRING};
use super::starts;
use super::statistics::text_bytes;
use super::views::Views;
use crate::Result;
use crate::device::{DeviceColumn, Queue, padded};
use crate::formats::little_endian;

/// The parts of a column, in host memory.
pub(crate) struct Packed(Vec<(ColumnPart, Vec<u8>)>);

/// Packs a column. `None` if a value breaks the facts, or lies outside its type.
pub(super) fn pack(cells: &[Cells], ty: Type, facts: &ColumnFacts) -> Option<Packed> {
    let mut parts = vec![];
    if !facts.never_null {
        parts.push((ColumnPart::Validity, per_row(cells, 1, write_validity)?));
    } else if cells.iter().any(|part| part.nulls().is_some()) {
        return None;
    }
    let numbers = |prim: Prim, allowed: Range, base| {
        per_row(cells, prim.bytes() as usize, |part, out| write_numbers(part, out, prim, allowed, base))
    };
    match Encoding::of(ty, facts) {
        Encoding::Narrow { prim, base } => {
            let values = numbers(prim, facts.range.or(ty.range())?, base)?;
            if facts.zoned {
                let validity = parts.first().map(|(_, validity)| &validity[..]);
                parts.push((ColumnPart::Zones, zone_map(&values, validity, cells.iter().map(Cells::len).sum(), prim)));
            }
            parts.push((ColumnPart::Values, values));
        }
        Encoding::Plain(prim) => {
            parts.push((ColumnPart::Values, numbers(prim, facts.range.unwrap_or(Range::signed(128)), 0)?))
        }
        Encoding::Text { offsets } => parts.extend(offsets_and_bytes(cells, offsets)),
        Encoding::Views => parts.extend(Views::of(cells).pack()),
        Encoding::Dictionary { codes, offsets } => {
            let entries = facts.dictionary.as_ref()?.iter();
            let entries: Vec<&[u8]> =
                entries.map(|entry| if let Value::Bytes(bytes) = entry { &bytes[..] } else { &[] }).collect();
            let code_of: FxHashMap<&[u8], u64> = entries.iter().copied().zip(0..).collect();
            let width = codes.bytes() as usize;
            let write_codes = |part: &Cells, out: &mut [u8]| {
                let mut by_address = FxHashMap::<*const [u8], _>::default();
                part.strings().zip(out.chunks_exact_mut(width)).all(|(string, cell)| {
                    let code = string.map_or(Some(&0), |string| match string.len() < LONG_STRING {
                        true => code_of.get(string),
                        false => *by_address.entry(string).or_insert_with(|| code_of.get(string)),
                    });
                    code.map(|code| put(cell, *code)).is_some()
                })
            };
            parts.push((ColumnPart::Values, per_row(cells, width, write_codes)?));
            let entries: ArrayRef = Arc::new(BinaryViewArray::from_iter_values(entries));
            parts.extend(offsets_and_bytes(&[Cells::new(&entries, Type::Binary).ok()?], offsets));
        }
    }
    Some(Packed(parts))
}

/// Makes a buffer of `width` bytes for each row, which `write` fills in parallel. `None` if `write` returns false.
fn per_row(cells: &[Cells], width: usize, write: impl Fn(&Cells, &mut [u8]) -> bool + Sync) -> Option<Vec<u8>> {
    let rows: usize = cells.iter().map(Cells::len).sum();
    let mut bytes = vec![0; padded(rows) * width];
    let slices = split(&mut bytes, cells.iter().map(|part| part.len() * width));
    cells.par_iter().zip(slices).all(|(part, out)| write(part, out)).then_some(bytes)
}

/// Cuts a buffer into consecutive slices of these lengths.
pub(super) fn split(mut bytes: &mut [u8], lengths: impl Iterator<Item = usize>) -> Vec<&mut [u8]> {
    lengths.map(|length| bytes.split_off_mut(..length).expect("the buffer holds all its parts")).collect()
}

fn put(cell: &mut [u8], value: u64) {
    cell.iter_mut().zip(value.to_le_bytes()).for_each(|(to, byte)| *to = byte);
}

fn write_validity(part: &Cells, out: &mut [u8]) -> bool {
    match part.nulls() {
        None => out.fill(1),
        Some(nulls) => out.iter_mut().zip(nulls).for_each(|(cell, valid)| *cell = valid.into()),
    }
    true
}

fn write_numbers(part: &Cells, out: &mut [u8], prim: Prim, allowed: Range, base: i128) -> bool {
    fn sized<const WIDTH: usize>(part: &Cells, out: &mut [u8], allowed: Range, base: i128) -> bool {
        let (cells, mut all_allowed) = (out.as_chunks_mut::<WIDTH>().0, true);
        part.for_each_number(|position, value| {
            all_allowed &= allowed.contains(value);
            cells[position].copy_from_slice(&value.wrapping_sub(base).to_le_bytes()[..WIDTH]);
        });
        all_allowed
    }
    let by_width = [sized::<1>, sized::<2>, sized::<4>, sized::<8>, sized::<16>];
    by_width[prim.bytes().ilog2() as usize](part, out, allowed, base)
}

/// The least and the greatest of each zone of packed values. For a zone of NULLs the least exceeds the greatest.
fn zone_map(values: &[u8], validity: Option<&[u8]>, rows: usize, prim: Prim) -> Vec<u8> {
    let (width, zone_rows) = (prim.bytes() as usize, ZONE_ROWS as usize);
    let ends = |(zone, cells): (usize, &[u8])| {
        let valid = |(row, _): &(usize, &[u8])| validity.is_none_or(|validity| validity[zone * zone_rows + row] != 0);
        let value = |(_, cell): (usize, &[u8])| little_endian(cell);
        let (least, greatest) =
            cells.chunks_exact(width).enumerate().filter(valid).map(value).minmax().into_option().unwrap_or((1, 0));
        [least, greatest].into_iter().flat_map(move |end| end.to_le_bytes().into_iter().take(width))
    };
    values[..rows * width].par_chunks(zone_rows * width).enumerate().flat_map_iter(ends).collect()
}

fn offsets_and_bytes(cells: &[Cells], offset: Prim) -> [(ColumnPart, Vec<u8>); 2] {
    let sizes: Vec<usize> = cells.par_iter().map(text_bytes).collect();
    let (rows, width) = (cells.iter().map(Cells::len).sum::<usize>(), offset.bytes() as usize);
    // There is one more string than rows, so that a NULL can safely read the first even in a column without rows.
    let (mut offsets, mut bytes) = (vec![0; (rows + 2) * width], vec![0; sizes.iter().sum::<usize>() + TEXT_PADDING]);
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
    [(ColumnPart::Offsets, offsets), (ColumnPart::Bytes, bytes)]
}

impl Packed {
    pub fn upload(self, queue: &dyn Queue) -> Result<DeviceColumn> {
        let mut column = DeviceColumn::default();
        for (part, mut bytes) in self.0 {
            // Views are packed as offsets, and come after the bytes whose address they need.
            if let (ColumnPart::Values, Some(start)) = (part, column.address(ColumnPart::Bytes)) {
                let views = bytes.as_chunks_mut::<8>().0.par_iter_mut();
                views.for_each(|view| *view = (start + u64::from_le_bytes(*view)).to_le_bytes());
            }
            let memory = queue.allocate(bytes.len())?;
            queue.upload(memory.address(), &bytes)?;
            column.add(part, memory, bytes.len() as u64);
        }
        Ok(column)
    }
}
