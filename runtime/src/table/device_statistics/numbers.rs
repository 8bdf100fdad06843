//! Measures a column of numbers on a GPU, and narrows it to the range that it really has.

use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::Encoding;

use super::{Array, Measurer, REGISTERS};
use crate::Result;
use crate::device::{DeviceColumn, FixedKernel, write_words};
use crate::formats::ChunkColumn;
use crate::table::statistics::{fits_bitmap, is_worth_zoning, value_of};

/// Measures and packs a column that is laid out by `claims`. `None` if it has only NULLs.
pub(super) fn measure(
    measurer: &Measurer,
    column: &mut DeviceColumn,
    ty: Type,
    claims: &ColumnFacts,
) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
    let (rows, (claimed_width, claimed_base)) = (measurer.rows, ChunkColumn::width_and_base(ty, claims));
    let mut cells = Array::of(column, ColumnPart::Values, claimed_width);
    let validity = column.address(ColumnPart::Validity).unwrap_or(0);
    let (zones, totals) = (measurer.words(2 * measurer.zones())?, measurer.words(3)?);
    let arguments = [cells.address, cells.width, validity, rows, zones.address(), totals.address()];
    measurer.launch(FixedKernel::MeasureNumbers, measurer.zones(), &arguments)?;
    let (zones, totals) = (measurer.read(&*zones, 2 * measurer.zones())?, measurer.read(&*totals, 3)?);
    let zone_range = |&[least, greatest]: &[u64; 2]| (least <= greatest).then_some((least, greatest));
    let zones = zones.as_chunks().0.iter().map(zone_range).collect_vec();
    let Some((least, greatest)) = zones.iter().flatten().copied().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
        return Ok(None);
    };
    let (values, ascends, changes) = (rows - totals[0], totals[1] == 0, totals[2]);
    let number = |cell: u64| claimed_base + i128::from(cell);
    let (sampled, valid) = measurer.sampled(column)?;
    let value = |(cell, valid)| if valid { value_of(number(cell), ty) } else { Value::Null };
    let sample = measurer.read_rows(cells, &sampled)?.into_iter().zip(valid).map(value).collect();
    let mut facts = ColumnFacts { never_null: values == rows, sample, ..Default::default() };
    if ty.is_exact() {
        let range = Range::new(number(least), number(greatest));
        (facts.range, facts.ascending) = (Some(range), ascends);
        facts.zoned = is_worth_zoning(ty, rows, range, |zone| zones[zone as usize].map(|(a, b)| (b - a).into()));
    }

    let ((width, base), mut packed) = (ChunkColumn::width_and_base(ty, &facts), DeviceColumn::default());
    let shift = (base - claimed_base) as u64;
    if Encoding::of(ty, &facts) == Encoding::of(ty, claims) {
        packed.take(column, ColumnPart::Values);
    } else {
        let narrow = Array { address: packed.add_cells(ColumnPart::Values, rows, width, measurer.queue)?, width };
        measurer.rebase(std::mem::replace(&mut cells, narrow), None, narrow, rows, shift, validity)?;
    }
    if facts.zoned {
        let ends =
            zones.iter().flat_map(|zone| zone.map_or([1, 0], |(least, greatest)| [least - shift, greatest - shift]));
        let (ends, count) = (write_words(&ends.collect_vec(), measurer.queue)?, 2 * measurer.zones());
        let address = packed.add_zeros(ColumnPart::Zones, count * cells.width, measurer.queue)?;
        measurer.copy(Array::within(&*ends, 8), None, Array { address, ..cells }, count)?;
    }

    let (exactly, distinct) = if facts.ascending {
        (true, (changes + 1) as f64)
    } else {
        let fits = facts.range.is_some_and(|range| fits_bitmap(range, rows));
        let bitmap = fits.then(|| measurer.words((greatest - shift) / 64 + 1)).transpose()?;
        let (sketch, total) = (measurer.words(REGISTERS / 2)?, measurer.words(1)?);
        let bits = bitmap.as_ref().map_or(0, |bitmap| bitmap.address());
        let arguments = [cells.address, cells.width, validity, rows, bits, sketch.address(), total.address()];
        measurer.launch(FixedKernel::CountDistinct, measurer.zones(), &arguments)?;
        match fits {
            true => (true, measurer.read(&*total, 1)?[0] as f64),
            false => (false, measurer.estimate(&*sketch)?.min(values as f64)),
        }
    };
    (facts.unique, facts.distinct) = (exactly && distinct == values as f64, Some(distinct));
    if !facts.never_null {
        packed.take(column, ColumnPart::Validity);
    }
    Ok(Some((facts, packed)))
}
