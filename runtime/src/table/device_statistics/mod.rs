//! Makes a column resident without its values passing through the host: a GPU decodes, measures and packs it.
//!
//! The promises are those that `statistics` would find, or weaker, and the layout is that of `pack`.

mod numbers;
mod strings;

use std::sync::Arc;

use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::Type;
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::ZONE_ROWS;

use super::statistics::sampled_rows;
use super::{Loader, Snapshot};
use crate::device::{DeviceColumn, FixedKernel, FixedKernels, Memory, Queue, read_words, write_words, zeros};
use crate::formats::ChunkColumn;
use crate::{Error, Result};

/// The number of registers in the HyperLogLog sketch of `measure.cuh`. Each is a `u32`.
const REGISTERS: u64 = 1 << 14;
const ROWS_PER_BLOCK: u64 = 1024;

/// Decodes, measures and packs a column. `None` if the host has to, because the column has only NULLs, its values need
/// 128 bits, or the footer's claims are false.
pub(super) fn load(
    table: &Arc<Snapshot>,
    field: usize,
    loader: &dyn Loader,
) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
    let (ty, measurer) = (table.type_of(field)?, Measurer::new(table, loader)?);
    let claims = table.claims(field)?;
    if measurer.rows == 0 || ChunkColumn::width_and_base(ty, &claims).0 > 8 {
        return Ok(None);
    }
    let Some(mut column) = gather(table, field, &claims, loader)? else { return Ok(None) };
    let measured = measurer.measure(&mut column, ty, &claims);
    // The decoded strings are freed on other streams, so this one must have finished with them.
    loader.context().wait().and(measured)
}

/// Scans a whole column into one chunk that is laid out by these facts. `None` if they prove false.
pub(super) fn gather(
    table: &Arc<Snapshot>,
    field: usize,
    facts: &ColumnFacts,
    loader: &dyn Loader,
) -> Result<Option<DeviceColumn>> {
    let (ty, measurer) = (table.type_of(field)?, Measurer::new(table, loader)?);
    let (target, mut whole) = ChunkColumn::allocate(ty, facts, measurer.rows, measurer.queue)?;
    let holds = loader.scan_column(table, (field, facts), &|_| true, &mut |mut chunk| {
        let column = chunk.columns.remove(&field).and_then(Arc::into_inner);
        let mut column = column.ok_or_else(|| Error::Internal("a chunk lacks its column".into()))?;
        let to = target.after(chunk.start);
        let copy = |part, address, width| match address {
            0 => Ok(()),
            _ => measurer.copy(Array::of(&column, part, width), None, Array { address, width }, chunk.rows),
        };
        let copied = copy(ColumnPart::Values, to.cells, to.width)
            .and_then(|()| copy(ColumnPart::Lengths, to.lengths, 4))
            .and_then(|()| copy(ColumnPart::Validity, to.validity, 1));
        loader.context().wait().and(copied)?;
        whole.take(&mut column, ColumnPart::Bytes);
        Ok(())
    })?;
    Ok(holds.then_some(whole))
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
