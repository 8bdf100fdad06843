//! Leaves a result on its device. The kernels wrote Arrow's layout there, but for bitmaps and vectors.

use std::mem;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use planfuse_compiler::kernel::{Kernel, Target};
use planfuse_compiler::node::Type;
use planfuse_compiler::program::{AllocationId, ResultColumn, VIEW_BUFFER_BYTES};

use super::vectors::{Vectors, matrix_row_bytes};
use super::{DeviceResult, bits, row_bytes};
use crate::device::{Interrupt, KernelCache, Loaded, Memory, Region, read_words, zeros};
use crate::run::attempt::Place;
use crate::run::layout::aligned;
use crate::{Diagnostic, Error, Result};

const ROWS_PER_BLOCK: u64 = 4096;

/// A result's columns in Arrow's layout on a device.
pub(crate) struct Contents {
    pub schema: SchemaRef,
    pub rows: usize,
    pub columns: Vec<Column>,
    /// The buffers that the views of all columns point into.
    pub text: Vec<Region>,
    pub _owners: Vec<Box<dyn Send + Sync>>,
}

pub(crate) struct Column {
    /// For booleans, a byte to a row. For vectors, their items.
    pub values: u64,
    /// For booleans, a bit to a row.
    pub bits: Option<u64>,
    pub validity: Option<u64>,
    pub nulls: usize,
}

/// What a result holds. No work on it is unfinished when it is lent.
#[derive(Default)]
struct Held {
    memories: Vec<Box<dyn Memory>>,
    lent: Vec<Box<dyn Send + Sync>>,
}

impl Held {
    fn add(&mut self, memory: Box<dyn Memory>) -> u64 {
        self.memories.push(memory);
        self.memories[self.memories.len() - 1].address()
    }

    fn lend(mut self) -> Vec<Box<dyn Send + Sync>> {
        self.memories.iter_mut().for_each(|memory| memory.lend());
        self.lent.push(Box::new(self.memories));
        self.lent
    }
}

impl DeviceResult {
    pub(crate) fn into_device(mut self, cache: &KernelCache) -> Result<Contents> {
        let is_refused = |ty: Type| ty == Type::Interval || ty.is_nested() && matrix_row_bytes(ty).is_none();
        if let Some(ResultColumn { output, ty, .. }) = self.layout.columns.iter().find(|it| is_refused(it.ty)) {
            let problem =
                Diagnostic::new(format!("column `{}` of type {ty} in a result that stays on its device", output.name));
            let help = "take it apart, cast numbers to a type such as FLOAT[3], or fetch the result to the host";
            return Err(Error::Unsupported(vec![problem.with_help(help)]));
        }
        let (layout, rows, mut held) = (self.layout.clone(), self.left.len(), Held::default());
        let is_bool = |column: &&ResultColumn| column.ty == Type::Bool;
        let booleans = layout.columns.iter().filter(is_bool).map(|column| column.values);
        let lanes = booleans.chain(layout.columns.iter().filter_map(|column| column.validity)).collect_vec();
        let bitmaps = self.pack_bitmaps(&lanes, cache, &mut held)?;
        let bitmap = |lane: usize| lanes.iter().position(|&packed| packed == lane).map(|at| bitmaps[at]);

        let values = layout.columns.iter().map(|column| (column.values, rows * row_bytes(column))).collect_vec();
        let values = self.keep(layout.rows, &values, &mut held)?;
        let (mut text, mut whole, mut unpacked) = (vec![], Region { address: 0, bytes: 0 }, Held::default());
        if let Some(id) = layout.text {
            let has_strings = layout.columns.iter().any(|column| matches!(column.ty, Type::Text | Type::Binary));
            let bytes = self.counter(id) as usize;
            let address = self.keep(id, &[(0, bytes)], if has_strings { &mut held } else { &mut unpacked })?[0];
            whole = Region { address, bytes };
            // As on the host, the buffers overlap.
            let from = |start: usize| Region {
                address: address + start as u64,
                bytes: (bytes - start).min(u32::MAX as usize),
            };
            text.extend((0..bytes).step_by(VIEW_BUFFER_BYTES as usize).map(from).filter(|_| has_strings));
        }

        let column = |(column, values): (&ResultColumn, u64)| {
            let validity = column.validity.and_then(bitmap).filter(|&(_, ones)| ones < rows);
            let (validity, nulls) = (validity.map(|(address, _)| address), validity.map_or(0, |(_, ones)| rows - ones));
            Column { values, bits: bitmap(column.values).map(|(address, _)| address), validity, nulls }
        };
        let mut columns = layout.columns.iter().zip(values).map(column).collect_vec();
        for (column, ResultColumn { output, ty, .. }) in columns.iter_mut().zip(&layout.columns) {
            let Some(row_bytes) = matrix_row_bytes(*ty) else { continue };
            let template = include_str!("../../../../codegen_templates/exchange/unpack_vectors.cu");
            let kernel = self.kernel_for("vectors", ("unpack_vectors", 8, template), cache)?;
            let vectors = Vectors { views: column.values, validity: column.validity, rows, text: whole, row_bytes };
            let problem =
                "a NULL inside a vector cannot stay on the device; write list_transform(v, x -> coalesce(x, 0))";
            let matrix = vectors.to_matrix(kernel.as_ref(), self.context.queue())?;
            column.values = held.add(matrix.ok_or_else(|| Error::in_column(&output.name, problem))?);
        }
        self.context.wait()?;

        let field = |ResultColumn { output, ty, .. }: &ResultColumn| {
            let is_timestamp = matches!(output.arrow, DataType::Timestamp(..));
            Field::new(&output.name, if is_timestamp { output.arrow.clone() } else { ty.to_arrow() }, true)
        };
        Ok(Contents {
            schema: Arc::new(Schema::new(layout.columns.iter().map(field).collect_vec())),
            rows,
            columns,
            text,
            _owners: held.lend(),
        })
    }

    /// The address of each lane of an allocation, of which so many bytes are needed.
    fn keep(&mut self, id: AllocationId, lanes: &[(usize, usize)], held: &mut Held) -> Result<Vec<u64>> {
        let (queue, offsets) = (self.context.queue(), &self.finished.lanes[id.0].offsets);
        let within = |base: u64| lanes.iter().map(|&(lane, _)| base + offsets[lane]).collect_vec();
        if let Some((_, whole)) = self.adopted.iter().find(|(adopted, _)| *adopted == id) {
            held.lent.push(Box::new(whole.clone()));
            // What is left in its place still counts against the limit.
            held.lent.push(Box::new(mem::replace(&mut self.finished.places[id.0], Place::Nowhere)));
            return Ok(within(whole.as_ptr() as u64));
        }
        if self.finished.is_worth_keeping(id)
            && matches!(self.finished.places[id.0], Place::Own(_))
            && let Place::Own(memory) = mem::replace(&mut self.finished.places[id.0], Place::Nowhere)
        {
            return Ok(within(held.add(memory)));
        }
        let sizes = lanes.iter().map(|&(_, bytes)| aligned(bytes.max(1) as u64));
        let base = held.add(queue.allocate(sizes.clone().sum::<u64>().max(1) as usize)?);
        let places = sizes.scan(base, |next, size| Some(mem::replace(next, *next + size))).collect_vec();
        for (&(lane, bytes), &place) in lanes.iter().zip(&places).filter(|((_, bytes), _)| *bytes > 0) {
            match &self.finished.places[id.0] {
                Place::Own(memory) => queue.copy(Region { address: memory.address() + offsets[lane], bytes }, place)?,
                // A small result has come to the host with the run's status, and its memory has gone with that.
                _ => queue.upload(place, &self.fetch(id, &[(lane, 0..bytes)])?[0])?,
            }
        }
        Ok(places)
    }

    /// For each of these lanes of bytes, the address of its bitmap and the ones in it.
    fn pack_bitmaps(&self, lanes: &[usize], cache: &KernelCache, held: &mut Held) -> Result<Vec<(u64, usize)>> {
        if lanes.is_empty() {
            return Ok(vec![]);
        }
        let (id, rows, queue) = (self.layout.rows, self.left.len(), self.context.queue());
        let (count, size) = (lanes.len() as u64, aligned(rows.max(1).div_ceil(8) as u64));
        let base = held.add(zeros(count * size, queue)?);
        let places = (0..count).map(|at| base + at * size);
        let template = include_str!("../../../../codegen_templates/exchange/pack_bits.cu");
        let ones = if let Place::Own(memory) = &self.finished.places[id.0]
            && let Some(kernel) = self.kernel_for("booleans and validity", ("pack_bits", 4, template), cache)?
        {
            let (ones, blocks) = (zeros(8 * count, queue)?, (rows as u64).div_ceil(ROWS_PER_BLOCK));
            for ((&lane, place), at) in lanes.iter().zip(places.clone()).zip(0..) {
                let bytes = memory.address() + self.finished.lanes[id.0].offsets[lane];
                queue.launch(
                    &kernel,
                    blocks,
                    &[bytes, rows as u64, place, ones.address() + 8 * at],
                    &Interrupt::NEVER,
                )?;
            }
            read_words(ones.address(), count, queue)?.into_iter().map(|ones| ones as usize).collect_vec()
        } else {
            let pack = |(&lane, place)| {
                let bits = bits(&self.fetch(id, &[(lane, 0..rows)])?[0]);
                queue.upload(place, &bits.values()[..rows.div_ceil(8)]).map(|()| bits.count_set_bits())
            };
            lanes.iter().zip(places.clone()).map(pack).try_collect()?
        };
        Ok(places.zip(ones).collect())
    }

    /// Loads the kernel that packs some part of the result. Nothing if this is work for the host.
    fn kernel_for(
        &self,
        part: &str,
        (name, parameters, template): (&str, usize, &str),
        cache: &KernelCache,
    ) -> Result<Option<Loaded>> {
        let queue = self.context.queue();
        if queue.target() == Target::Cpu || self.left.is_empty() {
            return Ok(None);
        }
        let template = [include_str!("../../../../codegen_templates/scan/block.cuh"), template].join("\n");
        match queue.load(&[&Kernel::from_template(name, parameters, 256, template)], cache) {
            // The query has come from a plan file.
            Err(Error::Unavailable(cause)) => {
                tracing::warn!("the result's {part} pass through the host to be packed: {cause}");
                Ok(None)
            }
            loaded => Ok(loaded?.pop()),
        }
    }
}
