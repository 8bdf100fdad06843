//! Has a GPU put nested values together from their decoded leaves, from the innermost type outwards.
//! `assemble_nested.cu` explains the words.

use arrow::datatypes::ToByteSlice;
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::nested::layout::width;
use planfuse_compiler::node::{Nested, Type};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::TEXT_PADDING;

use super::super::levels::Shape;
use super::jobs::Output;
use crate::Result;
use crate::device::{
    DeviceColumn, FixedKernel, FixedKernels, Memory, Queue, Region, read_words, starts, write_words, zeros,
};
use crate::formats::ChunkColumn;

/// What one block takes at a time.
const TILE_SLOTS: u64 = 4096;
const TILE_VALUES: u64 = 256;

/// Room for one leaf's levels and values, with an entry for each slot.
pub(super) struct Slots {
    pub output: Output,
    count: u64,
    _memory: DeviceColumn,
}

impl Slots {
    /// Its numbers are stored whole, as they are inside nested values.
    pub fn new(ty: Type, count: u64, failed: u64, queue: &dyn Queue) -> Result<Self> {
        let mut memory = DeviceColumn::default();
        let mut array = |width| memory.add_cells(ColumnPart::Values, count, width, queue);
        let width = width(ty).unwrap_or(size_of::<u64>()) as u64;
        let lengths = if ty.is_string() { array(4)? } else { 0 };
        let column = ChunkColumn { cells: array(width)?, width, base: 0, lengths, validity: array(1)? };
        let output = Output::at(column, ty.range(), failed).with_levels([array(1)?, array(1)?]);
        Ok(Self { output, count, _memory: memory })
    }
}

/// The instances of one type on the device.
struct Part {
    /// Nothing if each slot is an instance.
    places: Option<Box<dyn Memory>>,
    count: u64,
    column: ChunkColumn,
    /// A leaf's is in its [`Slots`].
    memory: DeviceColumn,
}

impl Part {
    fn words(&self, shape: &Shape) -> [u64; 7] {
        let (ChunkColumn { cells, lengths, validity, .. }, width) = (self.column, width(shape.ty).unwrap_or(0));
        let places = self.places.as_ref().map_or(0, |places| places.address());
        [places, self.count, shape.parts.is_empty().into(), width as u64, cells, lengths, validity]
    }
}

pub(super) struct Assembler<'a> {
    pub leaves: &'a [Slots],
    pub kernels: &'a FixedKernels,
    pub queue: &'a dyn Queue,
}

impl Assembler<'_> {
    /// A column of so many rows. Nothing if the levels are damaged, a value is huge, or the facts are false.
    pub fn column(&self, shape: &Shape, facts: &ColumnFacts, rows: u64) -> Result<Option<DeviceColumn>> {
        let whole = self.part(shape, facts)?.filter(|whole| whole.count == rows);
        read_words(0, 0, self.queue).map(|_| whole.map(|whole| whole.memory))
    }

    fn part(&self, shape: &Shape, facts: &ColumnFacts) -> Result<Option<Part>> {
        let (leaf, queue) = (&self.leaves[shape.first_leaf], self.queue);
        let [definitions, repetitions] = leaf.output.levels;
        let levels = [shape.start.definition, shape.start.repetition, shape.valid].map(u64::from);
        let start = [&[definitions, repetitions, leaf.count], &levels[..]].concat();

        let job = write_words(&start, queue)?;
        let counted = self.count(&*job, false, leaf.count.div_ceil(TILE_SLOTS))?;
        let count = counted.total;
        let places = (count < leaf.count).then(|| self.fill(counted, 4 * count)).transpose()?;
        if shape.parts.is_empty() {
            return Ok(Some(Part { places, count, column: leaf.output.column, memory: DeviceColumn::default() }));
        }

        let parts: Vec<_> = shape.parts.iter().map(|part| self.part(part, &ColumnFacts::default())).try_collect()?;
        let is_list = shape.ty.item().is_some();
        let parts = parts.into_iter().map(|part| part.filter(|part| is_list || part.count == count));
        let Some(parts) = parts.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let described = parts.iter().zip(&shape.parts).flat_map(|(part, shape)| part.words(shape)).collect_vec();
        let (described, failed) = (write_words(&described, queue)?, zeros(8, queue)?);
        let (column, memory) = ChunkColumn::allocate(shape.ty, facts, count, queue)?;
        let mut own = Part { places, count, column, memory };
        let required = if let Some(Nested::Array(_, items)) = shape.ty.nested() { u64::from(*items) + 1 } else { 0 };
        let end = [parts.len() as u64, described.address(), failed.address()];
        let job = write_words(&[&start[..], &[is_list.into(), required], &own.words(shape), &end].concat(), queue)?;
        let counted = self.count(&*job, true, count.div_ceil(TILE_VALUES))?;
        if read_words(failed.address(), 1, queue)? != [0] {
            return Ok(None);
        }
        let bytes = counted.total;
        own.memory.add(ColumnPart::Bytes, self.fill(counted, bytes)?, bytes);
        Ok(Some(own))
    }

    /// The first pass of a step.
    fn count(&self, job: &dyn Memory, writes_values: bool, tiles: u64) -> Result<Counted> {
        let starts_memory = zeros(8 * tiles.max(1), self.queue)?;
        let arguments = [job.address(), writes_values.into(), starts_memory.address()];
        self.kernels.launch(FixedKernel::AssembleNested, tiles, &[&arguments[..], &[0]].concat(), self.queue)?;
        let sizes = read_words(starts_memory.address(), tiles, self.queue)?;
        let total = sizes.iter().fold(0, |total: u64, size| total.saturating_add(*size));
        Ok(Counted { arguments, starts: starts_memory, sizes, total })
    }

    /// The second pass, whose output has so many bytes.
    fn fill(&self, counted: Counted, bytes: u64) -> Result<Box<dyn Memory>> {
        let (queue, tiles) = (self.queue, counted.sizes.len() as u64);
        queue.upload(counted.starts.address(), starts(counted.sizes).collect_vec().to_byte_slice())?;
        let output = queue.allocate(bytes as usize + TEXT_PADDING)?;
        queue.zero(Region { address: output.address() + bytes, bytes: TEXT_PADDING })?;
        let arguments = [&counted.arguments[..], &[output.address()]].concat();
        self.kernels.launch(FixedKernel::AssembleNested, tiles, &arguments, queue).map(|()| output)
    }
}

/// What the first pass of a step has found in each tile, and in all.
struct Counted {
    arguments: [u64; 3],
    starts: Box<dyn Memory>,
    sizes: Vec<u64>,
    total: u64,
}
