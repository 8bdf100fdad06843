//! Brings rows of a packed column to the host, for a device that does not have the table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BinaryViewArray, BooleanArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use itertools::Itertools;
use planfuse_compiler::node::{Type, Value};

use super::{Column, Layout};
use crate::device::{Interrupt, Queue, Region};
use crate::formats::little_endian;
use crate::{Error, Result};

pub(super) fn read(column: &Column, all_rows: u64, rows: Range<u64>, queue: &dyn Queue) -> Result<ArrayRef> {
    let (part, base) = column.as_part(all_rows);
    let &Layout { cells, width, validity, ref text, .. } = part.keys.as_ref().unwrap_or(&part.values);
    let fetch = |address: u64, width: u64, cells: Range<u64>| {
        let region =
            Region { address: address + cells.start * width, bytes: ((cells.end - cells.start) * width) as usize };
        queue.download(&[region], &Interrupt::NEVER).map(|mut buffers| buffers.pop().unwrap_or_default())
    };
    let validity = (validity != 0).then(|| fetch(validity, 1, rows.clone())).transpose()?;
    let nulls: Option<NullBuffer> = validity.map(|bytes| bytes.iter().map(|&byte| byte != 0).collect());
    // One more offset says where the last string ends.
    let cells = fetch(cells, width, rows.start..rows.end + text.len() as u64)?;
    let cells = cells.chunks_exact(width as usize).map(little_endian).collect_vec();

    let strings = |strings: &mut dyn Iterator<Item = &[u8]>| {
        let or_null = |(row, string)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(string);
        Ok(Arc::new(strings.enumerate().map(or_null).collect::<BinaryViewArray>()) as ArrayRef)
    };
    match (&column.facts.dictionary, &text[..], column.ty.to_arrow()) {
        (Some(entries), ..) => strings(
            &mut cells.iter().map(|&code| if let Value::Bytes(it) = &entries[code as usize] { &it[..] } else { &[] }),
        ),
        (_, &[text], _) => {
            let (first, text) = (cells[0], fetch(text, 1, cells[0] as u64..cells[cells.len() - 1] as u64)?);
            strings(&mut cells.windows(2).map(|ends| &text[(ends[0] - first) as usize..(ends[1] - first) as usize]))
        }
        _ if column.ty == Type::Bool => {
            Ok(Arc::new(BooleanArray::new(cells.iter().map(|&it| it != 0).collect(), nulls)))
        }
        (.., data_type) => {
            let width = data_type.primitive_width().unwrap_or_default();
            let bytes =
                cells.iter().flat_map(|&cell| base.wrapping_add(cell as i128).to_le_bytes().into_iter().take(width));
            let data = ArrayData::builder(data_type).len(cells.len()).nulls(nulls);
            let data = data.add_buffer(Buffer::from_slice_ref(bytes.collect_vec())).build();
            data.map(make_array).map_err(Error::internal)
        }
    }
}
