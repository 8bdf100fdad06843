//! Leaves a result on its device. The kernels wrote Arrow's layout there, but for bitmaps, which are packed here.

use std::mem;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use planfuse_compiler::kernel::{Kernel, Target};
use planfuse_compiler::node::Type;
use planfuse_compiler::program::{AllocationId, ResultColumn, VIEW_BUFFER_BYTES};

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
    /// For booleans, a byte to a row.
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
        if let Some(ResultColumn { output, ty, .. }) =
            self.layout.columns.iter().find(|it| it.ty.is_nested() || it.ty == Type::Interval)
        {
            let problem =
                Diagnostic::new(format!("column `{}` of type {ty} in a result that stays on its device", output.name));
            return Err(Error::Unsupported(vec![problem.with_help("take it apart, or fetch the result to the host")]));
        }
        let (layout, rows, mut held) = (self.layout.clone(), self.left.len(), Held::default());
        let is_bool = |column: &&ResultColumn| column.ty == Type::Bool;
        let booleans = layout.columns.iter().filter(is_bool).map(|column| column.values);
        let lanes = booleans.chain(layout.columns.iter().filter_map(|column| column.validity)).collect_vec();
        let bitmaps = self.pack_bitmaps(&lanes, cache, &mut held)?;
        let bitmap = |lane: usize| lanes.iter().position(|&packed| packed == lane).map(|at| bitmaps[at]);

        let values = layout.columns.iter().map(|column| (column.values, rows * row_bytes(column))).collect_vec();
        let values = self.keep(layout.rows, &values, &mut held)?;
        let mut text = vec![];
        if let Some(id) = layout.text {
            let bytes = self.counter(id) as usize;
            let whole = self.keep(id, &[(0, bytes)], &mut held)?[0];
            // As on the host, the buffers overlap.
            let from =
                |start: usize| Region { address: whole + start as u64, bytes: (bytes - start).min(u32::MAX as usize) };
            text.extend((0..bytes).step_by(VIEW_BUFFER_BYTES as usize).map(from));
        }
        self.context.wait()?;

        let column = |(column, values): (&ResultColumn, u64)| {
            let validity = column.validity.and_then(bitmap).filter(|&(_, ones)| ones < rows);
            let (validity, nulls) = (validity.map(|(address, _)| address), validity.map_or(0, |(_, ones)| rows - ones));
            Column { values, bits: bitmap(column.values).map(|(address, _)| address), validity, nulls }
        };
        let field = |ResultColumn { output, ty, .. }: &ResultColumn| {
            let is_timestamp = matches!(output.arrow, DataType::Timestamp(..));
            Field::new(&output.name, if is_timestamp { output.arrow.clone() } else { ty.to_arrow() }, true)
        };
        Ok(Contents {
            schema: Arc::new(Schema::new(layout.columns.iter().map(field).collect_vec())),
            rows,
            columns: layout.columns.iter().zip(values).map(column).collect(),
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
        let ones = if let Place::Own(memory) = &self.finished.places[id.0]
            && let Some(kernel) = self.packing_kernel(cache)?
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

    /// Nothing if this is work for the host.
    fn packing_kernel(&self, cache: &KernelCache) -> Result<Option<Loaded>> {
        let queue = self.context.queue();
        if queue.target() == Target::Cpu || self.left.is_empty() {
            return Ok(None);
        }
        let template = concat!(
            include_str!("../../../../codegen_templates/scan/block.cuh"),
            "\n",
            include_str!("../../../../codegen_templates/exchange/pack_bits.cu")
        );
        match queue.load(&[&Kernel::from_template("pack_bits", 4, 256, template.into())], cache) {
            // The query has come from a plan file.
            Err(Error::Unavailable(cause)) => {
                tracing::warn!("the result's booleans and validity pass through the host to be packed: {cause}");
                Ok(None)
            }
            loaded => Ok(loaded?.pop()),
        }
    }
}
