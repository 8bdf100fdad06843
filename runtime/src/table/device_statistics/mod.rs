//! Makes a column resident without its values passing through the host: a GPU decodes, measures and packs it.
//!
//! The promises are those that `statistics` would find, or weaker, and the layout is that of `pack`.

mod numbers;
mod strings;

use std::sync::Arc;

use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::Type;
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::ZONE_ROWS;

use super::statistics::sampled_rows;
use super::{Chunk, Loader, Snapshot};
use crate::device::{DeviceColumn, FixedKernel, FixedKernels, Memory, Queue, read_words, write_words, zeros};
use crate::formats::ChunkColumn;
use crate::{Error, Result};

/// The number of registers in the HyperLogLog sketch of `measure.cuh`. Each is a `u32`.
const REGISTERS: u64 = 1 << 14;
const ROWS_PER_BLOCK: u64 = 1024;

/// Decodes columns in one scan, and measures and packs each. One is `None` if the host has to, because it has only NULLs,
/// its values need 128 bits, or the footer's claims are false.
pub(super) fn load(
    table: &Arc<Snapshot>,
    fields: &[usize],
    loader: &dyn Loader,
) -> Result<Vec<Option<(ColumnFacts, DeviceColumn)>>> {
    let (mut measurer, mut loaded) = (Measurer::new(table, loader)?, fields.iter().map(|_| None).collect_vec());
    let (mut wanted, mut claimed) = (vec![], vec![]);
    for (number, &field) in fields.iter().enumerate() {
        let (ty, claims) = (table.type_of(field)?, table.claims(field)?);
        if measurer.rows > 0 && ChunkColumn::width_and_base(ty, &claims).0 <= 8 {
            wanted.push((number, ty));
            claimed.push((field, claims));
        }
    }
    let Some(mut columns) = gather(table, &claimed, loader)? else { return Ok(loaded) };
    // One column of a chunk may hold the strings of all, which then have to outlive it.
    let mut strings = DeviceColumn::default();
    measurer.owns_strings = wanted.iter().filter(|(_, ty)| ty.is_string()).count() < 2;
    columns.iter_mut().filter(|_| !measurer.owns_strings).for_each(|column| strings.take(column, ColumnPart::Bytes));
    for (((number, ty), (_, claims)), mut column) in wanted.into_iter().zip(&claimed).zip(columns) {
        let measured = measurer.measure(&mut column, ty, claims);
        // The decoded strings are freed on other streams, so this one must have finished with them.
        loaded[number] = loader.context().wait().and(measured)?;
    }
    Ok(loaded)
}

/// Scans whole columns into one chunk, in which each is laid out by its facts. `None` if those prove false.
pub(super) fn gather(
    table: &Arc<Snapshot>,
    columns: &[(usize, ColumnFacts)],
    loader: &dyn Loader,
) -> Result<Option<Vec<DeviceColumn>>> {
    let measurer = Measurer::new(table, loader)?;
    let allocate = |(field, facts): &(usize, _)| {
        ChunkColumn::allocate(table.type_of(*field)?, facts, measurer.rows, measurer.queue)
    };
    let mut targets: Vec<_> = columns.iter().map(allocate).try_collect()?;
    let mut append = |mut chunk: Chunk| {
        let mut parts = vec![];
        let copied = columns.iter().zip(&targets).try_for_each(|((field, _), (target, _))| {
            let column = chunk.columns.remove(field).and_then(Arc::into_inner);
            let column = parts.push_mut(column.ok_or_else(|| Error::Internal("a chunk lacks its column".into()))?);
            let to = target.after(chunk.start);
            let copy = |part, address, width| match address {
                0 => Ok(()),
                _ => measurer.copy(Array::of(column, part, width), None, Array { address, width }, chunk.rows),
            };
            copy(ColumnPart::Values, to.cells, to.width)
                .and_then(|()| copy(ColumnPart::Lengths, to.lengths, 4))
                .and_then(|()| copy(ColumnPart::Validity, to.validity, 1))
        });
        loader.context().wait().and(copied)?;
        targets.iter_mut().zip(&mut parts).for_each(|((_, whole), part)| whole.take(part, ColumnPart::Bytes));
        Ok(())
    };
    let holds = !columns.is_empty() && loader.scan_columns(table, columns, &|_| true, &mut append)?;
    Ok(holds.then(|| targets.into_iter().map(|(_, whole)| whole).collect()))
}

/// An array on the device. Its address is zero if there is none.
#[derive(Clone, Copy, Default)]
struct Array {
    address: u64,
    width: u64,
}

impl Array {
    fn of(column: &DeviceColumn, part: ColumnPart, width: u64) -> Self {
        Self { address: column.address(part).unwrap_or(0), width }
    }

    fn within(memory: &dyn Memory, width: u64) -> Self {
        Self { address: memory.address(), width }
    }
}

/// Launches the kernels that measure and pack one column.
pub(super) struct Measurer<'a> {
    pub kernels: &'a FixedKernels,
    pub queue: &'a dyn Queue,
    pub rows: u64,
    /// Whether the column owns the bytes of its strings. Otherwise they are another library's, and have to be copied.
    pub owns_strings: bool,
}

impl<'a> Measurer<'a> {
    fn new(table: &Snapshot, loader: &'a dyn Loader) -> Result<Self> {
        let kernels = loader.kernels().ok_or_else(|| Error::Internal("a device has no scan kernels".into()))?;
        Ok(Self { kernels, queue: loader.context().queue(), rows: table.rows().unwrap_or(0), owns_strings: true })
    }

    /// As [`load`], for a column that is on the device already, laid out as a chunk with the facts `claims`.
    pub fn narrow(
        &self,
        mut column: DeviceColumn,
        ty: Type,
        claims: &ColumnFacts,
    ) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
        if self.rows == 0 { Ok(None) } else { self.measure(&mut column, ty, claims) }
    }

    fn measure(
        &self,
        column: &mut DeviceColumn,
        ty: Type,
        claims: &ColumnFacts,
    ) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
        if ty.is_string() { strings::measure(self, column) } else { numbers::measure(self, column, ty, claims) }
    }

    fn zones(&self) -> u64 {
        self.rows.div_ceil(ZONE_ROWS.into())
    }

    fn launch(&self, kernel: FixedKernel, blocks: u64, arguments: &[u64]) -> Result<()> {
        self.kernels.launch(kernel, blocks, arguments, self.queue)
    }

    fn words(&self, count: u64) -> Result<Box<dyn Memory>> {
        zeros(8 * count, self.queue)
    }

    fn read(&self, memory: &dyn Memory, words: u64) -> Result<Vec<u64>> {
        read_words(memory.address(), words, self.queue)
    }

    fn copy(&self, from: Array, picks: Option<Array>, to: Array, rows: u64) -> Result<()> {
        self.rebase(from, picks, to, rows, 0, 0)
    }

    /// Copies cells, or those that `picks` lists. It subtracts `shift` from each, and writes zero for a NULL.
    fn rebase(&self, from: Array, picks: Option<Array>, to: Array, rows: u64, shift: u64, validity: u64) -> Result<()> {
        let picks = picks.unwrap_or_default();
        let arguments =
            [from.address, from.width, picks.address, picks.width, to.address, to.width, rows, shift, validity];
        self.launch(FixedKernel::CopyCells, rows.div_ceil(ROWS_PER_BLOCK), &arguments)
    }

    /// Gathers the cells of some rows into a new array of this width.
    fn pick(&self, from: Array, rows: &[u64], width: u64) -> Result<Box<dyn Memory>> {
        let (picks, picked) = (write_words(rows, self.queue)?, self.words(rows.len() as u64)?);
        let to = Array::within(&*picked, width);
        self.copy(from, Some(Array::within(&*picks, 8)), to, rows.len() as u64).map(|()| picked)
    }

    fn read_rows(&self, from: Array, rows: &[u64]) -> Result<Vec<u64>> {
        self.read(&*self.pick(from, rows, 8)?, rows.len() as u64)
    }

    /// The rows of the sample, and whether each has a value.
    fn sampled(&self, column: &DeviceColumn) -> Result<(Vec<u64>, Vec<bool>)> {
        let (rows, validity): (Vec<u64>, _) =
            (sampled_rows(self.rows).collect(), Array::of(column, ColumnPart::Validity, 1));
        let valid = if validity.address == 0 { vec![1; rows.len()] } else { self.read_rows(validity, &rows)? };
        Ok((rows, valid.into_iter().map(|valid| valid != 0).collect()))
    }

    /// HyperLogLog's estimate of the number of distinct values, or that of linear counting where there are few.
    fn estimate(&self, sketch: &dyn Memory) -> Result<f64> {
        let ranks: Vec<u32> =
            self.read(sketch, REGISTERS / 2)?.iter().flat_map(|&pair| [pair as u32, (pair >> 32) as u32]).collect();
        let (count, empty) = (REGISTERS as f64, ranks.iter().filter(|&&rank| rank == 0).count() as f64);
        let raw = 0.7213 * count * count / ranks.iter().map(|&rank| 0.5_f64.powi(rank as i32)).sum::<f64>();
        Ok(if raw <= 2.5 * count && empty > 0.0 { count * (count / empty).ln() } else { raw })
    }
}
