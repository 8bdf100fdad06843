//! JSON lines: an object for each row, with a member for every column.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use arrow::json::WriterBuilder;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder, make_encoder};

use crate::formats::encode::{renamed, with_distinct_names};
use crate::formats::{EncodeError, EncodeRequest, printable};

pub(super) fn encode(EncodeRequest { sink, schema, batches, note, .. }: EncodeRequest) -> Result<(), EncodeError> {
    let schema = &with_distinct_names(&schema, note);
    let builder = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(SpellNonFinite));
    let mut writer = builder.build::<_, LineDelimited>(sink);
    for batch in batches {
        writer.write(&printable(&renamed(&batch?, schema)?)?)?;
    }
    Ok(writer.finish()?)
}

/// JSON has no number for NaN or infinity, and Arrow would write `null`. They become strings, as in PostgreSQL.
#[derive(Debug)]
struct SpellNonFinite;

impl EncoderFactory for SpellNonFinite {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        static PLAIN: std::sync::LazyLock<EncoderOptions> = std::sync::LazyLock::new(EncoderOptions::default);
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        let values = cast(array, &DataType::Float64)?.as_primitive().clone();
        let floats = Floats { values, finite: make_encoder(field, array, &PLAIN)? };
        Ok(Some(NullableEncoder::new(Box::new(floats), array.nulls().cloned())))
    }
}

struct Floats<'a> {
    values: Float64Array,
    finite: NullableEncoder<'a>,
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.values.value(row) {
            f64::INFINITY => out.extend(b"\"Infinity\""),
            f64::NEG_INFINITY => out.extend(b"\"-Infinity\""),
            value if value.is_nan() => out.extend(b"\"NaN\""),
            _ => self.finite.encode(row, out),
        }
    }
}
