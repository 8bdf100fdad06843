//! Takes a column in host memory to a GPU as it lies. It is then gathered, measured and packed as an imported one is.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::Buffer;
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::Type;
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::TEXT_PADDING;
use rustc_hash::FxHashMap;

use super::{Kind, Layout, Part, claims, layout};
use crate::device::{DeviceColumn, FixedKernels, Memory, STAGING_BYTES};
use crate::formats::little_endian;
use crate::storage::TurnQueue;
use crate::table::device_statistics::Measurer;
use crate::{ExecutionContext, Result};

/// No cell is wider. The first buffer starts here too, since a layout takes zero for "no buffer".
const ALIGNMENT: u64 = 16;
/// The host packs a column whose buffers hold over so many times the bytes of its rows, as those of a short slice may.
const MOST_EXCESS: u64 = 4;

/// Loads a column whose strings have about `text_per_row` bytes. If the host has to, gives the reason.
pub(in crate::table) fn load_arrays(
    arrays: &[ArrayRef],
    ty: Type,
    text_per_row: u64,
    kernels: &FixedKernels,
    context: &ExecutionContext,
) -> Result<Result<(ColumnFacts, DeviceColumn), &'static str>> {
    let (mut arena, rows) = (Arena::default(), arrays.iter().map(|array| array.len() as u64).sum::<u64>());
    let Some(mut parts) = arrays.iter().map(|array| arena.part(array)).collect::<Option<Vec<_>>>() else {
        return Ok(Err("the GPU cannot read its Arrow type"));
    };
    let needed = rows.saturating_mul(ALIGNMENT + text_per_row).max(STAGING_BYTES as u64);
    if arena.end / MOST_EXCESS > needed {
        return Ok(Err("its buffers hold far more than its rows"));
    }
    let (memory, queue) = (arena.upload(context)?, context.queue());
    let layouts = parts.iter_mut().flat_map(|part| part.keys.iter_mut().chain([&mut part.values]));
    layouts.for_each(|layout| relocate(layout, memory.address()));
    let claims = claims(&parts, ty);
    let Some(mut gathered) = layout::gather(&parts, 0, ty, &claims, kernels, queue)? else {
        return Ok(Err("a value needs over 64 bits, or does not fit its type"));
    };
    match ty.is_string() {
        true => gathered.add(ColumnPart::Bytes, memory, arena.bytes()),
        false => drop(memory),
    }
    let packed = Measurer { kernels, queue, rows, owns_strings: true }.narrow(gathered, ty, &claims)?;
    context.wait().map(|()| packed.ok_or("it has only NULLs"))
}

/// Turns a layout's offsets in an arena into addresses.
fn relocate(layout: &mut Layout, arena: u64) {
    let validity = Some(&mut layout.validity).filter(|offset| **offset != 0);
    let offsets = layout.text.iter_mut().chain(validity).chain([&mut layout.cells]);
    offsets.for_each(|offset| *offset = offset.wrapping_add(arena));
}

/// The buffers of a column, which go to one allocation end to end. Batches may have buffers in common.
#[derive(Default)]
struct Arena {
    /// Each comes after its offset.
    buffers: Vec<(u64, Buffer)>,
    /// The offset of each buffer, by its address on the host and its length.
    offsets: FxHashMap<(usize, usize), u64>,
    end: u64,
}

impl Arena {
    /// Adds a buffer unless it is there already, and gives its offset.
    fn place(&mut self, buffer: Buffer) -> u64 {
        *self.offsets.entry((buffer.as_ptr() as usize, buffer.len())).or_insert_with(|| {
            let offset = self.end.max(1).next_multiple_of(ALIGNMENT);
            self.end = offset + buffer.len() as u64;
            self.buffers.push((offset, buffer));
            offset
        })
    }

    fn part(&mut self, array: &dyn Array) -> Option<Part> {
        Some(match array.as_any_dictionary_opt() {
            Some(coded) => Part { values: self.layout(coded.values())?, keys: Some(self.layout(coded.keys())?) },
            None => Part { values: self.layout(array)?, keys: None },
        })
    }

    /// Adds what the array's rows take of its buffers. The layout has offsets in place of addresses.
    fn layout(&mut self, array: &dyn Array) -> Option<Layout> {
        let (kind, width) = Kind::of(array.data_type()).filter(|(kind, _)| *kind != Kind::Nulls)?;
        let (data, size) = (array.to_data(), width as usize);
        let (cells, text) = data.buffers().split_first()?;
        let cells = match kind {
            Kind::Bits => cells.bit_slice(data.offset(), data.len()),
            // One more offset says where the last string ends.
            _ => {
                cells.slice_with_length(data.offset() * size, (data.len() + usize::from(kind == Kind::Offsets)) * size)
            }
        };
        let text = match kind {
            Kind::Offsets => {
                let [first, last] = [0, data.len()].map(|at| little_endian(&cells[at * size..][..size]) as usize);
                let used = text.first().filter(|text| first <= last && last <= text.len())?;
                // Offsets count from the start of the whole buffer.
                vec![self.place(used.slice_with_length(first, last - first)).wrapping_sub(first as u64)]
            }
            _ => text.iter().map(|buffer| self.place(buffer.clone())).collect(),
        };
        let nulls = data.nulls().filter(|nulls| nulls.null_count() > 0);
        let validity = nulls.map_or(0, |nulls| self.place(nulls.inner().sliced()));
        Some(Layout { validity, text, ..Layout::new(kind, width, self.place(cells), data.len() as u64) })
    }

    fn bytes(&self) -> u64 {
        self.end + TEXT_PADDING as u64
    }

    /// Each reader thread fills one staging buffer at a time, from as many of the buffers as it covers.
    fn upload(&self, context: &ExecutionContext) -> Result<Box<dyn Memory>> {
        let (queue, bytes) = (context.queue(), self.bytes());
        let memory = queue.allocate(bytes as usize)?;
        let send = |start: u64| {
            context.check()?;
            let (end, mut staging) = (bytes.min(start + STAGING_BYTES as u64), queue.staging_buffer()?);
            let first = self.buffers.partition_point(|(offset, buffer)| offset + buffer.len() as u64 <= start);
            for (offset, buffer) in self.buffers[first..].iter().take_while(|(offset, _)| *offset < end) {
                let (from, to) = (start.max(*offset), end.min(offset + buffer.len() as u64));
                let covered = &buffer[(from - offset) as usize..(to - offset) as usize];
                staging.bytes()[(from - start) as usize..][..covered.len()].copy_from_slice(covered);
            }
            staging.send(memory.address() + start, (end - start) as usize)
        };
        TurnQueue::default().join().run_on_readers((0..bytes).step_by(STAGING_BYTES).collect_vec(), send)?;
        Ok(memory)
    }
}
