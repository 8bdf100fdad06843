//! Tensors of two dimensions, whose rows become lists of so many numbers.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use planfuse_compiler::kernel::Kernel;
use planfuse_compiler::node::nested::layout::WORD;

use super::Tensor;
use crate::device::{Interrupt, KernelCache, Memory};
use crate::table::{Kind, Layout, Part};
use crate::{ExecutionContext, Result};

/// So that a list of the widest numbers stays within the size of a nested value.
const MAX_ITEMS: usize = 1 << 27;
const ROWS_PER_BLOCK: u64 = 64;

/// The type of a column whose rows have so many items, or why there is none.
pub(super) fn type_of(item: &DataType, count: usize) -> Result<DataType, String> {
    match item {
        DataType::Boolean => Err("a tensor of two dimensions cannot hold booleans; convert it to uint8".into()),
        DataType::Float16 => Err("a tensor of two dimensions cannot hold halves; convert it to float32".into()),
        _ if !(1..=MAX_ITEMS).contains(&count) => Err(format!("a row needs 1 to {MAX_ITEMS} items, and has {count}")),
        _ => Ok(DataType::FixedSizeList(Arc::new(Field::new_list_field(item.clone(), true)), count as i32)),
    }
}

/// Copies a tensor on a GPU into nested values. Gives where they lie, as strings do, and the memory that holds them.
pub(super) fn pack(
    tensor: &Tensor,
    (count, item_stride): (usize, isize),
    cache: &KernelCache,
    context: &ExecutionContext,
) -> Result<(Part, Box<dyn Memory>)> {
    context.check()?;
    let template = concat!(
        include_str!("../../../codegen_templates/scan/block.cuh"),
        "\n",
        include_str!("../../../codegen_templates/exchange/pack_vectors.cu")
    );
    let (queue, rows, width) = (context.queue(), tensor.rows as u64, tensor.data_type.primitive_width().unwrap_or(1));
    let kernel = queue.load(&[&Kernel::from_template("pack_vectors", 8, 256, template.into())], cache)?;
    // The offsets come first. A row may be repeated any number of times, so the size may be beyond all memory.
    let bytes = tensor.rows.saturating_mul(8 + WORD + count * width).min(1 << 60) + 8;
    let memory = queue.allocate(bytes)?;
    let (offsets, lists) = (memory.address(), memory.address() + 8 * (rows + 1));
    let (stride, width_bits) = (tensor.stride as u64, width.ilog2().into());
    let words = [tensor.address, rows, stride, count as u64, item_stride as u64, width_bits, offsets, lists];
    queue.launch(&kernel[0], rows.div_ceil(ROWS_PER_BLOCK).max(1), &words, &Interrupt::NEVER)?;
    // Whatever fails next, the producer may have its memory back.
    context.wait()?;
    Ok((
        Part { values: Layout { text: vec![lists], ..Layout::new(Kind::Offsets, 8, offsets, rows) }, keys: None },
        memory,
    ))
}
