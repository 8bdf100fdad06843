//! JSON lines: an object for each row, with a member for every column.

use std::io::Write;
use std::sync::LazyLock;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, FieldRef};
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
        let keys = fields.iter().enumerate().map(|(position, field)| key(position, field.name())).collect_vec();
        let columns = fields.iter().zip(&keys).zip(batch.columns()).map(|((field, key), array)| {
            printer(field, array).map(|print| (field.name().as_str(), key.as_bytes(), print))
        });
        let end = if fields.is_empty() { "{}\n" } else { "}\n" };
        Ok(cells::lines(batch, columns.try_collect()?, b"null", end.as_bytes())?.into())
    }
}

/// What comes before the value of the column at this position.
pub(in crate::formats) fn key(position: usize, name: &str) -> String {
    format!("{}{}:", if position == 0 { '{' } else { ',' }, serde_json::json!(name))
}

pub(in crate::formats) fn printer<'a>(field: &'a FieldRef, array: &'a dyn Array) -> Result<Printer<'a>> {
    static OPTIONS: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);
    let data_type = array.data_type();
    if data_type.is_integer() || data_type.is_decimal() || *data_type == DataType::Boolean {
        return cells::printer(array);
    }
    if let Some(print) = super::nested::printer(array)? {
        return Ok(print);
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
    if data_type.is_floating() {
        let (mut print, mut text) = (cells::printer(array)?, vec![]);
        return Ok(Box::new(move |row, out| {
            text.clear();
            print(row, &mut text)?;
            respell_float(str::from_utf8(&text).ok()?, out)
        }));
    }
    let mut encoder = make_encoder(field, array, &OPTIONS).map_err(Error::internal)?;
    Ok(always(move |row, out| encoder.encode(row, out)))
}

/// Lays out a float's plain text as Arrow's JSON writer would, whose own digits are not always the fewest: with a point
/// in any case, and with an exponent below 1e-5 and from 1e10 on.
///
/// JSON has no number for NaN or infinity, and Arrow would write `null`. They become strings, as in PostgreSQL.
fn respell_float(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let (sign, size) = text.split_at(usize::from(text.starts_with('-')));
    let scientific = |out: &mut Vec<u8>, exponent: usize, minus: &str| {
        let digits = size.replace('.', "");
        let (first, rest) = digits.trim_matches('0').split_at(1);
        write!(out, "{sign}{first}.{rest:0<1}e{minus}{exponent}")
    };
    match (size.split_once('e'), size.find('.')) {
        (Some((digit, exponent)), None) => write!(out, "{sign}{digit}.0e{exponent}"),
        (None, None) if size == "inf" => write!(out, "\"{sign}Infinity\""),
        (None, None) if size == "NaN" => write!(out, "\"NaN\""),
        (None, Some(whole @ 11..)) => scientific(out, whole - 1, ""),
        (None, _) if size.starts_with("0.00000") => scientific(out, size.find(|it| it > '0')? - 1, "-"),
        _ => out.write_all(text.as_bytes()),
    }
    .ok()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Float64Array;
    use arrow::compute::cast;
    use arrow::datatypes::Field;

    use super::*;

    #[test]
    fn floats_are_laid_out_as_arrow_lays_them_out() {
        let texts = (-20..20).cartesian_product(["1", "-1", "2.5", "-1.25", "0", "-0"]);
        let doubles = Float64Array::from_iter_values(texts.map(|(power, it)| format!("{it}e{power}").parse().unwrap()));
        for data_type in [DataType::Float32, DataType::Float64] {
            let (array, options) = (cast(&doubles, &data_type).unwrap(), EncoderOptions::default());
            let field = Arc::new(Field::new("x", data_type, true));
            let (mut print, mut encoder) =
                (printer(&field, &array).unwrap(), make_encoder(&field, &array, &options).unwrap());
            for row in 0..array.len() {
                let (mut ours, mut theirs) = (vec![], vec![]);
                print(row, &mut ours).unwrap();
                encoder.encode(row, &mut theirs);
                assert_eq!(String::from_utf8(ours), String::from_utf8(theirs));
            }
        }
    }
}
