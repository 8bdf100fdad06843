//! A column chunk's statistics, from the rows in which the device found its extremes.

use std::io;
use std::sync::Arc;

use arrow::buffer::Buffer;
use itertools::Itertools;
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};
use planfuse_compiler::node::Type;
use planfuse_compiler::program::VIEW_BUFFER_BYTES;

use super::measure::{Column, plain_width};
use crate::device::{Interrupt, Queue, Region};
use crate::formats::device_encode::cell_bytes;
use crate::formats::encode::{DeviceSlice, SliceColumn};
use crate::{Error, Result};

/// An Arrow view holds a string of up to this many bytes itself.
const INLINE_BYTES: u32 = 12;

pub(super) fn of_columns(
    slice: &DeviceSlice,
    columns: &[Column],
    schema: &SchemaDescriptor,
    queue: &dyn Queue,
) -> Result<Vec<Statistics>> {
    let mut extremes = download_extremes(slice, columns, queue)?.into_iter().tuples();
    let of_column = |((column, stored), descriptor): ((&Column, &SliceColumn), &ColumnDescPtr)| {
        let ends = column.extremes.and_then(|_| extremes.next()).map(|(least, greatest)| [least, greatest]);
        let counts = Counts { nulls: slice.rows as u64 - column.total.values, nans: None, descriptor };
        let numbers = || ends.as_ref().map(|ends| ends.each_ref().map(|cell| number(stored.ty, cell)));
        let with_nans = Counts { nans: ends.is_some().then_some(column.total.nans), ..counts };
        let big_endian = |it: i128| ByteArray::from(it.to_be_bytes()[16 - plain_width(descriptor)..].to_vec()).into();
        Ok(match descriptor.physical_type() {
            Physical::BOOLEAN => Statistics::Boolean(counts.with(numbers(), |it| it != 0)),
            Physical::INT32 => Statistics::Int32(counts.with(numbers(), |it| it as i32)),
            Physical::INT64 => Statistics::Int64(counts.with(numbers(), |it| it as i64)),
            Physical::FLOAT => Statistics::Float(with_nans.with(numbers(), |it| f32::from_bits(it as u32))),
            Physical::DOUBLE => Statistics::Double(with_nans.with(numbers(), |it| f64::from_bits(it as u64))),
            Physical::FIXED_LEN_BYTE_ARRAY => Statistics::FixedLenByteArray(counts.with(numbers(), big_endian)),
            Physical::BYTE_ARRAY => Statistics::ByteArray(counts.with_strings(ends).map_err(Error::internal)?),
            Physical::INT96 => return Err(Error::internal("a result has a column of INT96")),
        })
    };
    columns.iter().zip(&slice.columns).zip(schema.columns()).map(of_column).collect()
}

/// The least and the greatest value of each column that has any: a number's cell, or a string's bytes.
fn download_extremes(slice: &DeviceSlice, columns: &[Column], queue: &dyn Queue) -> Result<Vec<Buffer>> {
    let mut cells = vec![];
    for (column, stored) in columns.iter().zip(&slice.columns) {
        let bytes = cell_bytes(stored.ty);
        let cell = |row: u64| (Region { address: stored.values + row * bytes as u64, bytes }, stored.ty.is_string());
        cells.extend(column.extremes.into_iter().flatten().map(cell));
    }
    let mut values = queue.download(&cells.iter().map(|(cell, _)| *cell).collect_vec(), &Interrupt::NEVER)?;
    let (mut long, mut regions) = (vec![], vec![]);
    for (value, _) in values.iter_mut().zip(cells).filter(|(_, (_, is_string))| *is_string) {
        match *value.typed_data::<u32>() {
            [len, _, buffer, offset] if len > INLINE_BYTES => {
                let address = slice.text + u64::from(buffer) * VIEW_BUFFER_BYTES + u64::from(offset);
                regions.push(Region { address, bytes: len as usize });
                long.push(value);
            }
            ref view => *value = value.slice_with_length(4, view[0] as usize),
        }
    }
    long.into_iter().zip(queue.download(&regions, &Interrupt::NEVER)?).for_each(|(value, bytes)| *value = bytes);
    Ok(values)
}

/// An integer, or a float's bits.
fn number(ty: Type, cell: &[u8]) -> i128 {
    let is_negative = !ty.to_arrow().is_unsigned_integer() && cell.last() > Some(&127);
    let mut bytes = [if is_negative { 255 } else { 0 }; 16];
    bytes[..cell.len()].copy_from_slice(cell);
    i128::from_le_bytes(bytes)
}

#[derive(Clone, Copy)]
struct Counts<'a> {
    nulls: u64,
    nans: Option<u64>,
    descriptor: &'a ColumnDescPtr,
}

impl Counts<'_> {
    fn with<S, T>(self, ends: Option<[S; 2]>, convert: impl Fn(S) -> T) -> ValueStatistics<T> {
        let (least, greatest) = ends.map(|ends| ends.map(convert).into()).unzip();
        ValueStatistics::new(least, greatest, None, Some(self.nulls), false)
            .with_nan_count(self.nans)
            .with_backwards_compatible_min_max(self.descriptor.sort_order().is_signed())
    }

    /// Long strings are cut to bounds. The `parquet` crate does that only as it writes, so it is given these two to write.
    fn with_strings(self, ends: Option<[Buffer; 2]>) -> parquet::errors::Result<ValueStatistics<ByteArray>> {
        let mut nowhere = TrackedWrite::new(io::sink());
        let pages = Box::new(SerializedPageWriter::new(&mut nowhere));
        let mut writer = ColumnWriterImpl::<ByteArrayType>::new(self.descriptor.clone(), Arc::default(), pages);
        let strings = ends.iter().flatten().map(|bytes| ByteArray::from(bytes.to_vec())).collect_vec();
        writer.write_batch(&strings, Some(&[1, 1][..strings.len()]), None)?;
        let closed = writer.close()?;
        let Some(Statistics::ByteArray(cut)) = closed.metadata.statistics() else {
            return Ok(self.with(None, |it| it));
        };
        let bounds = cut.min_opt().zip(cut.max_opt()).map(<[_; 2]>::from);
        Ok(self.with(bounds, Clone::clone).with_min_is_exact(cut.min_is_exact()).with_max_is_exact(cut.max_is_exact()))
    }
}
