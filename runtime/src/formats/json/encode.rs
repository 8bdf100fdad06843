//! JSON lines: an object for each row, with a member for every column.

use std::sync::LazyLock;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use arrow::json::writer::{EncoderOptions, make_encoder};
use itertools::Itertools;

use crate::formats::cells::{self, Printer, always};
use crate::formats::{EncodeOptions, Encoded, Encoder};
use crate::{Error, Result};

pub(super) struct JsonEncoder(pub EncodeOptions);

impl Encoder for JsonEncoder {
    fn slice_rows(&self, row_bytes: usize) -> usize {
        cells::slice_rows(row_bytes + self.0.schema.fields().iter().map(|field| field.name().len()).sum::<usize>())
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        let fields = self.0.schema.fields();
        let key = |(position, field): (usize, &FieldRef)| {
            format!("{}{}:", if position == 0 { '{' } else { ',' }, serde_json::json!(field.name()))
        };
        let keys = fields.iter().enumerate().map(key).collect_vec();
        let columns = fields.iter().zip(&keys).zip(batch.columns()).map(|((field, key), array)| {
            printer(field, array).map(|print| (field.name().as_str(), key.as_bytes(), print))
        });
        let end = if fields.is_empty() { "{}\n" } else { "}\n" };
        Ok(cells::lines(batch, columns.try_collect()?, b"null", end.as_bytes())?.into())
    }
}

fn printer<'a>(field: &'a FieldRef, array: &'a dyn Array) -> Result<Printer<'a>> {
    static OPTIONS: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);
    let data_type = array.data_type();
    if data_type.is_integer() || data_type.is_decimal() || *data_type == DataType::Boolean {
        return cells::printer(array);
    }
    if data_type.is_temporal() {
        let mut print = cells::printer(array)?;
        return Ok(Box::new(move |row, out| {
            out.push(b'"');
            print(row, out).map(|()| out.push(b'"'))
        }));
    }
    if data_type.is_string() {
        let texts = cells::strings(array)?;
        return Ok(Box::new(move |row, out| serde_json::to_writer(out, texts.value(row)).ok()));
    }
    let mut encoder = make_encoder(field, array, &OPTIONS).map_err(Error::internal)?;
    if !data_type.is_floating() {
        return Ok(always(move |row, out| encoder.encode(row, out)));
    }
    // JSON has no number for NaN or infinity, and Arrow would write `null`. They become strings, as in PostgreSQL.
    let values = cast(array, &DataType::Float64).map_err(Error::internal)?.as_primitive::<Float64Type>().clone();
    Ok(always(move |row, out| match values.value(row) {
        f64::INFINITY => out.extend(b"\"Infinity\""),
        f64::NEG_INFINITY => out.extend(b"\"-Infinity\""),
        value if value.is_nan() => out.extend(b"\"NaN\""),
        _ => encoder.encode(row, out),
    }))
}
