//! Measures a column of string views on a GPU, and packs it as a dictionary's codes or else as offsets and bytes.

use indexmap::IndexMap;
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Type, Value};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::{Encoding, TEXT_PADDING, ZONE_ROWS};

use super::{Array, Measurer, REGISTERS};
use crate::Result;
use crate::device::{DeviceColumn, FixedKernel, write_words, zeros};
use crate::table::starts;
use crate::table::statistics::LARGEST_DICTIONARY;
use crate::table::views::is_worth_sharing;

/// The size of the hash table of distinct strings in `measure_strings.cu`.
const TABLE_SLOTS: u64 = 1 << 16;

/// Where the addresses and the lengths of some strings are on the device.
#[derive(Clone, Copy)]
struct Views {
    addresses: u64,
    lengths: u64,
    rows: u64,
}

/// Measures and packs a column, or leaves it as views if its rows mostly share strings. `None` if all are NULL.
pub(super) fn measure(measurer: &Measurer, column: &mut DeviceColumn) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
    let [addresses, lengths, validity] =
        [ColumnPart::Values, ColumnPart::Lengths, ColumnPart::Validity].map(|part| column.address(part).unwrap_or(0));
    let (rows, views) = (measurer.rows, Views { addresses, lengths, rows: measurer.rows });
    let (zones, totals, sketch) =
        (measurer.words(measurer.zones())?, measurer.words(4)?, measurer.words(REGISTERS / 2)?);
    let (table, slots) = (measurer.words(TABLE_SLOTS)?, zeros(2 * rows, measurer.queue)?);
    let outputs = [&zones, &totals, &sketch, &table, &slots].map(|memory| memory.address());
    let arguments = [&[addresses, lengths, validity, rows], &outputs[..], &[LARGEST_DICTIONARY as u64]].concat();
    measurer.launch(FixedKernel::MeasureStrings, measurer.zones(), &arguments)?;
    let totals = measurer.read(&*totals, 4)?;
    let (values, distinct) = (rows - totals[0], totals[1]);
    if values == 0 {
        return Ok(None);
    }
    let (sampled, valid) = measurer.sampled(column)?;
    let or_null = |(value, valid)| if valid { value } else { Value::Null };
    let sample = fetch(measurer, views, &sampled)?.into_iter().zip(valid).map(or_null);
    let mut facts = ColumnFacts { never_null: values == rows, sample: sample.collect(), ..Default::default() };

    let mut packed = DeviceColumn::default();
    if distinct > LARGEST_DICTIONARY as u64 {
        let zones = measurer.read(&*zones, measurer.zones())?;
        (facts.text_bytes, facts.distinct) =
            (Some(zones.iter().sum()), Some(measurer.estimate(&*sketch)?.min(values as f64)));
        (facts.longest_bytes, facts.shared_bytes) = (Some(totals[2] as u32), !totals[3] as u32);
        if measurer.owns_strings && is_worth_sharing(zones.iter().sum(), column.bytes() - 12 * rows, rows) {
            return Ok(Some((ColumnFacts { text_bytes: None, ..facts }, std::mem::take(column))));
        }
        concat(measurer, views, &zones, Encoding::offsets(facts.text_bytes).bytes().into(), &mut packed)?;
    } else {
        let table = measurer.read(&*table, TABLE_SLOTS)?;
        let (filled, first_rows): (Vec<usize>, Vec<u64>) =
            table.iter().enumerate().filter_map(|(slot, held)| Some((slot, held.checked_sub(1)?))).unzip();
        let entries =
            fetch(measurer, views, &first_rows)?.into_iter().zip(filled).zip(first_rows).sorted().collect_vec();
        let mut codes = vec![0; TABLE_SLOTS as usize];
        entries.iter().zip(0..).for_each(|(((_, slot), _), code)| codes[*slot] = code);
        let length = |entry: &Value| if let Value::Bytes(bytes) = entry { bytes.len() as u64 } else { 0 };
        facts.text_bytes = Some(entries.iter().map(|((entry, _), _)| length(entry)).sum());
        facts.dictionary = Some(entries.iter().map(|((entry, _), _)| entry.clone()).collect());
        (facts.unique, facts.distinct) = (distinct == values, Some(distinct as f64));
        let Encoding::Dictionary { codes: prim, offsets } = Encoding::of(Type::Binary, &facts) else { return Ok(None) };
        let (codes, width) = (write_words(&codes, measurer.queue)?, prim.bytes().into());
        let to = Array { address: packed.add_cells(ColumnPart::Values, rows, width, measurer.queue)?, width };
        measurer.rebase(Array::within(&*codes, 8), Some(Array::within(&*slots, 2)), to, rows, 0, validity)?;
        let first_rows = entries.iter().map(|(_, first_row)| *first_row).collect_vec();
        concat_rows(measurer, views, &first_rows, offsets.bytes().into(), &mut packed)?;
    }
    if !facts.never_null {
        packed.take(column, ColumnPart::Validity);
    }
    Ok(Some((facts, packed)))
}

/// Concatenates the strings, and adds their bytes and offsets of this width to `to`. `zones` has each zone's bytes.
fn concat(measurer: &Measurer, views: Views, zones: &[u64], width: u64, to: &mut DeviceColumn) -> Result<()> {
    let offsets = to.add_zeros(ColumnPart::Offsets, (views.rows + 2) * width, measurer.queue)?;
    let text = to.add_zeros(ColumnPart::Bytes, zones.iter().sum::<u64>() + TEXT_PADDING as u64, measurer.queue)?;
    let starts = write_words(&starts(zones.iter().copied()).collect_vec(), measurer.queue)?;
    let arguments = [views.addresses, views.lengths, views.rows, starts.address(), offsets, width, text];
    measurer.launch(FixedKernel::JoinStrings, zones.len() as u64, &arguments)
}

/// As [`concat`], for some rows. Returns their lengths.
fn concat_rows(measurer: &Measurer, views: Views, rows: &[u64], width: u64, to: &mut DeviceColumn) -> Result<Vec<u64>> {
    let lengths = Array { address: views.lengths, width: 4 };
    let picked =
        [measurer.pick(Array { address: views.addresses, width: 8 }, rows, 8)?, measurer.pick(lengths, rows, 4)?];
    let views = Views { addresses: picked[0].address(), lengths: picked[1].address(), rows: rows.len() as u64 };
    let lengths = measurer.read_rows(lengths, rows)?;
    let zones = lengths.chunks(ZONE_ROWS as usize).map(|zone| zone.iter().sum()).collect_vec();
    concat(measurer, views, &zones, width, to).map(|()| lengths)
}

/// Copies the strings of some rows to the host. A string that several rows share is copied once.
fn fetch(measurer: &Measurer, views: Views, rows: &[u64]) -> Result<Vec<Value>> {
    let read = |address, width| measurer.read_rows(Array { address, width }, rows);
    let places = read(views.addresses, 8)?.into_iter().zip(read(views.lengths, 4)?).collect_vec();
    let first_rows: IndexMap<(u64, u64), u64> = places.iter().copied().zip(rows.iter().copied()).collect();
    let mut joined = DeviceColumn::default();
    let lengths = concat_rows(measurer, views, &first_rows.values().copied().collect_vec(), 8, &mut joined)?;
    let (address, words) = (joined.address(ColumnPart::Bytes).unwrap_or(0), lengths.iter().sum::<u64>().div_ceil(8));
    let text =
        crate::device::read_words(address, words, measurer.queue)?.into_iter().flat_map(u64::to_le_bytes).collect_vec();
    let mut rest = &text[..];
    let strings = lengths.iter().map(|&length| rest.split_off(..length as usize)).collect_vec();
    Ok(Value::of_strings(places.iter().map(|place| strings[first_rows.get_index_of(place)?])))
}
