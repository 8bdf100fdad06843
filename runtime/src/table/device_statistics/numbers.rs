//! Measures a column of numbers on a GPU, and narrows it to the range that it really has.

use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::Encoding;

use super::{Cells, Measurer, REGISTERS, width};
use crate::Result;
use crate::device::{DeviceColumn, FixedKernel, write_words};
use crate::table::statistics::{fits_bitmap, is_worth_zoning, value_of};

fn base(encoding: Encoding) -> i128 {
    if let Encoding::Narrow { base, .. } = encoding { base } else { 0 }
}

/// The column is stored under `claims`. Nothing if it has only NULLs.
pub(super) fn measure(
    measurer: &Measurer,
    column: &mut DeviceColumn,
    ty: Type,
    claims: &ColumnFacts,
) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
    let (rows, claimed) = (measurer.rows, Encoding::of(ty, claims));
    let mut cells = Cells::of(column, ColumnPart::Values, width(claimed));
    let validity = column.address(ColumnPart::Validity).unwrap_or(0);
    let (zones, totals) = (measurer.words(2 * measurer.zones())?, measurer.words(3)?);
    let arguments = [cells.address, cells.width, validity, rows, zones.address(), totals.address()];
    measurer.launch(FixedKernel::MeasureNumbers, measurer.zones(), &arguments)?;
    let (zones, totals) = (measurer.read(&*zones, 2 * measurer.zones())?, measurer.read(&*totals, 3)?);
    let zones = zones
        .as_chunks()
        .0
        .iter()
        .map(|&[least, greatest]| (least <= greatest).then_some((least, greatest)))
        .collect_vec();
    let Some((least, greatest)) = zones.iter().flatten().copied().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
        return Ok(None);
    };
    let (values, ascends, changes) = (rows - totals[0], totals[1] == 0, totals[2]);
    let number = |cell: u64| base(claimed) + i128::from(cell);
    let (sampled, valid) = measurer.sampled(column)?;
    let value = |(cell, valid)| if valid { value_of(number(cell), ty) } else { Value::Null };
    let sample = measurer.read_rows(cells, &sampled)?.into_iter().zip(valid).map(value).collect();
    let mut facts = ColumnFacts { never_null: values == rows, sample, ..Default::default() };
    if ty.is_exact() {
        let range = Range::new(number(least), number(greatest));
        (facts.range, facts.ascending) = (Some(range), ascends);
        facts.zoned = is_worth_zoning(ty, rows, range, |zone| zones[zone as usize].map(|(a, b)| (b - a).into()));
    }

    let (exact, mut packed) = (Encoding::of(ty, &facts), DeviceColumn::default());
    let less = (base(exact) - base(claimed)) as u64;
    if exact == claimed {
        packed.take(column, ColumnPart::Values);
    } else {
        let address = packed.add_cells(ColumnPart::Values, rows, width(exact), measurer.queue)?;
        let narrow = Cells { address, width: width(exact) };
        measurer.rebase(std::mem::replace(&mut cells, narrow), None, narrow, rows, less, validity)?;
    }
    if facts.zoned {
        let ends =
            zones.iter().flat_map(|zone| zone.map_or([1, 0], |(least, greatest)| [least - less, greatest - less]));
        let (ends, count) = (write_words(&ends.collect_vec(), measurer.queue)?, 2 * measurer.zones());
        let address = packed.add_zeros(ColumnPart::Zones, count * cells.width, measurer.queue)?;
        measurer.copy(Cells::within(&*ends, 8), None, Cells { address, ..cells }, count)?;
    }

    let (exactly, distinct) = if facts.ascending {
        (true, (changes + 1) as f64)
    } else {
        let fits = facts.range.is_some_and(|range| fits_bitmap(range, rows));
        let bitmap = fits.then(|| measurer.words((greatest - less) / 64 + 1)).transpose()?;
        let (sketch, total) = (measurer.words(REGISTERS / 2)?, measurer.words(1)?);
        let bits = bitmap.as_ref().map_or(0, |bitmap| bitmap.address());
        let arguments = [cells.address, cells.width, validity, rows, bits, sketch.address(), total.address()];
        measurer.launch(FixedKernel::CountDistinct, measurer.zones(), &arguments)?;
        (
            fits,
            if fits { measurer.read(&*total, 1)?[0] as f64 } else { measurer.estimate(&*sketch)?.min(values as f64) },
        )
    };
    (facts.unique, facts.distinct) = (exactly && distinct == values as f64, Some(distinct));
    if !facts.never_null {
        packed.take(column, ColumnPart::Validity);
    }
    Ok(Some((facts, packed)))
}
