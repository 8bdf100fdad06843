//! Makes record batches of columns that come one by one, each in chunks of its own. No value is copied.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, make_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use planfuse::Result;

use crate::import::unreadable;

/// A field and its chunks.
pub type Column = (Field, Vec<ArrayRef>);

/// The column whose values are those of the dictionary at these positions.
///
/// # Safety
/// Each position that is not NULL lies within the dictionary.
pub unsafe fn coded((field, positions): Column, (_, dictionary): Column) -> Result<Column> {
    let [values] = &dictionary[..] else { return Err(unreadable("a dictionary is not in one chunk")) };
    let ty = DataType::Dictionary(field.data_type().clone().into(), values.data_type().clone().into());
    let chunk = |keys: &ArrayRef| {
        let parts = keys.to_data().into_builder().data_type(ty.clone()).child_data(vec![values.to_data()]);
        // SAFETY: the layout is checked before any use, and the caller vouches for the keys.
        let data = unsafe { parts.build_unchecked() };
        data.validate().map(|()| make_array(data)).map_err(unreadable)
    };
    let chunks = positions.iter().map(chunk).collect::<Result<_>>()?;
    Ok((field.with_data_type(ty), chunks))
}

/// A batch ends wherever a chunk of any column does.
pub fn into_batches(columns: Vec<Column>) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let (fields, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let ends_of = |chunks: &Vec<ArrayRef>| {
        let mut end = 0;
        let ends = chunks.iter().map(|chunk| {
            end += chunk.len();
            end
        });
        ends.collect::<Vec<_>>()
    };
    let (schema, ends) = (Arc::new(Schema::new(fields)), columns.iter().map(ends_of).collect::<Vec<_>>());
    let cuts = Vec::from_iter(ends.iter().flatten().copied().chain([0]).collect::<BTreeSet<_>>());
    let batch = |(&start, &end): (&usize, &usize)| {
        let slice = |(chunks, ends): (&Vec<ArrayRef>, &Vec<usize>)| {
            let at = ends.partition_point(|&chunk_end| chunk_end <= start);
            let chunk = chunks.get(at).ok_or_else(|| unreadable("its columns differ in length"))?;
            Ok(chunk.slice(start - (ends[at] - chunk.len()), end - start))
        };
        let arrays = columns.iter().zip(&ends).map(slice).collect::<Result<_>>()?;
        RecordBatch::try_new(schema.clone(), arrays).map_err(unreadable)
    };
    let batches = cuts.iter().zip(&cuts[1..]).map(batch).collect::<Result<_>>()?;
    Ok((schema, batches))
}
