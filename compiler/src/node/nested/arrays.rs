//! Converts between Arrow's nested arrays and the bytes of [`super::layout`], one level of a whole array at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanArray, BooleanBufferBuilder, FixedSizeListArray,
    GenericListArray, LargeBinaryArray, MapArray, OffsetSizeTrait, StructArray, make_array, new_null_array,
};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type};
use arrow::error::ArrowError;
use itertools::Itertools;

use super::layout::{self, Part, WORD, width};
use super::{Nested, arrow_parts};
use crate::node::{IntervalFields, Type};

type Result<T> = std::result::Result<T, ArrowError>;

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
}

/// The bytes of each value of an array of this nested type.
pub fn pack(array: &dyn Array, ty: Type) -> Result<BinaryViewArray> {
    Ok(cast(&pack_nested(array, ty)?, &DataType::BinaryView)?.as_binary_view().clone())
}

/// An array's values as the parts of others.
enum Parts {
    Fixed { cells: Buffer, width: usize, nulls: Option<NullBuffer> },
    Variable(LargeBinaryArray),
}

impl Parts {
    fn of(array: &dyn Array, ty: Type) -> Result<Self> {
        if let DataType::Dictionary(_, values) = array.data_type() {
            return Self::of(&cast(array, values)?, ty);
        }
        let Some(width) = width(ty) else {
            return Ok(Self::Variable(match ty {
                Type::Nested(_) => pack_nested(array, ty)?,
                Type::Text => cast(array, &DataType::LargeUtf8)?.as_string::<i64>().clone().into(),
                _ => cast(array, &DataType::LargeBinary)?.as_binary().clone(),
            }));
        };
        let plain = match ty {
            Type::Bool => cast(&cast(array, &DataType::Boolean)?, &DataType::UInt8)?,
            Type::Timestamp(..) => cast(array, &DataType::Int64)?,
            Type::Interval => Arc::new(IntervalFields::pack_array(array)?),
            _ => cast(array, &ty.to_arrow())?,
        };
        if let Type::Decimal { precision, .. } = ty {
            plain.as_primitive::<Decimal128Type>().validate_decimal_precision(precision)?;
        }
        let data = plain.to_data();
        let cells = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
        Ok(Self::Fixed { cells, width, nulls: data.nulls().filter(|nulls| nulls.null_count() > 0).cloned() })
    }

    #[inline]
    fn get(&self, at: usize) -> Part<'_> {
        match self {
            Self::Fixed { cells, width, nulls } => {
                nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)).then(|| &cells[at * width..][..*width])
            }
            Self::Variable(values) => values.is_valid(at).then(|| values.value(at)),
        }
    }

    /// About how many bytes they take inside other values.
    fn bytes(&self) -> usize {
        match self {
            Self::Fixed { cells, .. } => cells.len(),
            Self::Variable(values) => {
                WORD * values.len() + (values.value_offsets()[values.len()] - values.value_offsets()[0]) as usize
            }
        }
    }

    fn write_list(&self, out: &mut Vec<u8>, items: Range<usize>) {
        match self {
            _ if items.is_empty() => {}
            Self::Fixed { cells, width, nulls }
                if nulls.as_ref().is_none_or(|nulls| items.clone().all(|at| nulls.is_valid(at))) =>
            {
                out.extend((items.len() as u32).to_le_bytes());
                out.extend_from_slice(&cells[items.start * width..items.end * width]);
            }
            Self::Fixed { width, .. } => layout::write_list(out, items.map(|at| self.get(at)), Some(*width)),
            Self::Variable(_) => layout::write_list(out, items.map(|at| self.get(at)), None),
        }
    }
}

fn pack_nested(array: &dyn Array, ty: Type) -> Result<LargeBinaryArray> {
    fn plain<O: OffsetSizeTrait>(offsets: &[O]) -> Vec<usize> {
        offsets.iter().map(|offset| offset.as_usize()).collect()
    }
    let (items, offsets): (&dyn Array, _) = match array.data_type() {
        DataType::Dictionary(_, values) => return pack_nested(&cast(array, values)?, ty),
        DataType::Null => return Ok(LargeBinaryArray::new_null(array.len())),
        DataType::ListView(item) | DataType::LargeListView(item) => {
            return pack_nested(&cast(array, &DataType::LargeList(item.clone()))?, ty);
        }
        DataType::Struct(_) => {
            let columns = array.as_struct().columns().iter().zip(ty.parts());
            let fields: Vec<Parts> = columns.map(|(column, ty)| Parts::of(column, ty)).try_collect()?;
            let (slots, _) = layout::slots(ty);
            let bytes = fields.iter().map(|field| field.bytes() + array.len()).sum();
            return Ok(each_row(array, bytes, |out, row| {
                layout::write_struct(out, fields.iter().map(|field| field.get(row)), &slots);
            }));
        }
        DataType::List(_) => (array.as_list::<i32>().values(), plain(array.as_list::<i32>().offsets())),
        DataType::LargeList(_) => (array.as_list::<i64>().values(), plain(array.as_list::<i64>().offsets())),
        DataType::Map(..) => (array.as_map().entries(), plain(array.as_map().offsets())),
        &DataType::FixedSizeList(_, size) => {
            (array.as_fixed_size_list().values(), (0..=array.len()).map(|row| row * size as usize).collect())
        }
        other => return Err(ArrowError::CastError(format!("{other} is not {ty}"))),
    };
    let item = ty.item().ok_or_else(|| ArrowError::CastError(format!("a list is not {ty}")))?;
    let first = offsets[0];
    let items = Parts::of(&items.slice(first, offsets[array.len()] - first), item)?;
    Ok(each_row(array, items.bytes() + WORD * array.len(), |out, row| {
        items.write_list(out, offsets[row] - first..offsets[row + 1] - first);
    }))
}

/// The values that `write` appends for the array's rows that are not NULL. They have about so many bytes.
fn each_row(array: &dyn Array, bytes: usize, write: impl Fn(&mut Vec<u8>, usize)) -> LargeBinaryArray {
    let (nulls, mut out) = (array.nulls(), Vec::with_capacity(bytes));
    let ends = (0..array.len()).map(|row| {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            write(&mut out, row);
        }
        out.len() as i64
    });
    let offsets = OffsetBuffer::new([0].into_iter().chain(ends).collect());
    LargeBinaryArray::new(offsets, out.into(), nulls.cloned())
}

/// The array of the Arrow type `wanted` whose values, of this nested type, have these bytes.
pub fn unpack(values: &BinaryViewArray, ty: Type, wanted: &DataType) -> Result<ArrayRef> {
    array_of(&values.iter().collect_vec(), ty, wanted)
}

fn nulls_of(values: &[Part]) -> Option<NullBuffer> {
    values.iter().any(Option::is_none).then(|| values.iter().map(Option::is_some).collect())
}

fn array_of(values: &[Part], ty: Type, wanted: &DataType) -> Result<ArrayRef> {
    if wanted.is_null() {
        return Ok(new_null_array(wanted, values.len()));
    }
    match (ty.nested(), width(ty)) {
        (Some(Nested::Struct(_)), _) => {
            let ((slots, base), fields) = (layout::slots(ty), arrow_parts(wanted));
            let column = |((slot, ty), wanted): ((layout::Slot, Type), &DataType)| {
                array_of(&values.iter().map(|value| layout::field((*value)?, slot, base)).collect_vec(), ty, wanted)
            };
            let columns = slots.into_iter().zip(ty.parts()).zip(fields.iter().map(|it| it.data_type())).map(column);
            Ok(Arc::new(StructArray::try_new(fields.into(), columns.try_collect()?, nulls_of(values))?))
        }
        (Some(Nested::List(item) | Nested::Array(item, _) | Nested::Map(item)), _) => lists_of(values, *item, wanted),
        (None, Some(width)) => {
            let mut cells = MutableBuffer::new(values.len() * width);
            values.iter().for_each(|value| cells.extend_from_slice(value.unwrap_or(&[0; 16][..width])));
            fixed_array(cells.into(), values.len(), nulls_of(values), ty, wanted)
        }
        (None, None) => {
            let strings: LargeBinaryArray = values.iter().collect();
            cast(&cast(&strings, if ty == Type::Text { &DataType::LargeUtf8 } else { &DataType::LargeBinary })?, wanted)
        }
    }
}

fn fixed_array(cells: Buffer, len: usize, nulls: Option<NullBuffer>, ty: Type, wanted: &DataType) -> Result<ArrayRef> {
    if ty == Type::Bool {
        return cast(&BooleanArray::new(cells.iter().map(|&byte| byte != 0).collect(), nulls), wanted);
    }
    if ty == Type::Interval {
        let packed = ArrayData::builder(DataType::Decimal128(38, 0)).len(len).nulls(nulls).add_buffer(cells).build()?;
        return Ok(Arc::new(IntervalFields::unpack_array(&packed.into())?));
    }
    // A cast would take a timestamp without a zone for local time, so the zone goes on directly.
    let stored = if matches!(wanted, DataType::Timestamp(..)) { wanted.clone() } else { ty.to_arrow() };
    cast(&make_array(ArrayData::builder(stored).len(len).nulls(nulls).add_buffer(cells).build()?), wanted)
}

fn lists_of(lists: &[Part], item: Type, wanted: &DataType) -> Result<ArrayRef> {
    fn offsets<O: OffsetSizeTrait>(counts: &[usize]) -> Result<OffsetBuffer<O>> {
        O::from_usize(counts.iter().sum()).ok_or_else(|| ArrowError::OffsetOverflowError(counts.iter().sum()))?;
        Ok(OffsetBuffer::from_lengths(counts.iter().copied()))
    }
    let mismatch = || ArrowError::CastError(format!("lists of {item} are not {wanted}"));
    let field = arrow_parts(wanted).first().ok_or_else(mismatch)?.clone();
    // A NULL list of a fixed size has items too.
    let size = if let DataType::FixedSizeList(_, size) = *wanted { size as usize } else { 0 };
    let counts = lists.iter().map(|list| list.map_or(size, layout::count)).collect_vec();
    let (total, nulls) = (counts.iter().sum::<usize>(), nulls_of(lists));
    let items = match width(item).filter(|_| !field.data_type().is_null()) {
        Some(width) => {
            let (mut cells, mut validity) = (MutableBuffer::new(total * width), BooleanBufferBuilder::new(total));
            for (list, &count) in lists.iter().zip(&counts) {
                match list.and_then(|list| list.get(WORD..WORD + count * width)) {
                    Some(all) => cells.extend_from_slice(all),
                    None => cells.extend_zeros(count * width),
                }
                match list.filter(|list| layout::has_null_items(list)) {
                    Some(list) => layout::items(list, Some(width)).for_each(|item| validity.append(item.is_some())),
                    None => validity.append_n(count, true),
                }
            }
            let nulls = Some(NullBuffer::new(validity.finish())).filter(|nulls| nulls.null_count() > 0);
            fixed_array(cells.into(), total, nulls, item, field.data_type())?
        }
        None => {
            let (mut items, width) = (Vec::with_capacity(total), width(item));
            for list in lists {
                match list {
                    Some(list) => items.extend(layout::items(list, width)),
                    None => items.resize(items.len() + size, None),
                }
            }
            array_of(&items, item, field.data_type())?
        }
    };
    Ok(match *wanted {
        DataType::List(_) => Arc::new(GenericListArray::<i32>::try_new(field, offsets(&counts)?, items, nulls)?),
        DataType::LargeList(_) => Arc::new(GenericListArray::<i64>::try_new(field, offsets(&counts)?, items, nulls)?),
        DataType::FixedSizeList(_, size) => {
            Arc::new(FixedSizeListArray::try_new_with_length(field, size, items, nulls, lists.len())?)
        }
        DataType::Map(_, is_sorted) => {
            let entries = items.as_struct_opt().ok_or_else(mismatch)?.clone();
            Arc::new(MapArray::try_new(field, offsets(&counts)?, entries, nulls, is_sorted)?)
        }
        _ => return Err(mismatch()),
    })
}
