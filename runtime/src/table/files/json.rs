//! A JSON Lines file: an object to a line. Opening it reads all of it once, to find the columns and their types.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::bytes::DataFile;
use super::text::Text;
use super::values::{Reading, Survey};
use super::{Options, Reader};
use crate::Result;

/// JSON has no numbers for these.
const FLOAT_WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

pub(super) struct JsonLines {
    text: Text,
    schema: SchemaRef,
    /// For a column of strings that are dates or timestamps.
    moments: Vec<Option<Reading>>,
    pieces: Vec<Range<u64>>,
    rows: Vec<u64>,
}

/// The kinds of value that a key has had.
#[derive(Default)]
struct Seen {
    booleans: bool,
    negatives: bool,
    /// Whole numbers past the largest `i64`.
    huge: bool,
    wholes: bool,
    fractions: bool,
    /// Numbers past 64 bits. The parser gives doubles for them, even if they are spelled as whole numbers.
    vast: bool,
    float_words: bool,
    nested: bool,
    strings: Option<Survey>,
}

impl Seen {
    fn add(&mut self, value: &Value, line: u64) {
        match value {
            Value::Null => {}
            Value::Bool(_) => self.booleans = true,
            Value::Number(number) if number.is_f64() => match number.as_f64() {
                Some(double) if double.abs() >= i64::MAX as f64 => self.vast = true,
                _ => self.fractions = true,
            },
            Value::Number(number) => {
                (self.wholes, self.negatives, self.huge) =
                    (true, self.negatives | !number.is_u64(), self.huge | !number.is_i64());
            }
            Value::String(text) if FLOAT_WORDS.contains(&&**text) => self.float_words = true,
            Value::String(text) => self.strings.get_or_insert_default().add(text, line),
            Value::Array(_) | Value::Object(_) => self.nested = true,
        }
    }

    /// Values of different kinds are all read as text.
    fn ty(&self) -> DataType {
        let numbers = self.wholes || self.fractions || self.vast;
        match self {
            Self { nested: true, .. } => DataType::Struct(Fields::empty()),
            Self { strings: Some(_), .. } => DataType::Utf8View,
            Self { booleans: true, float_words: false, .. } if !numbers => DataType::Boolean,
            Self { booleans: true, .. } => DataType::Utf8View,
            Self { float_words: true, .. } if !numbers => DataType::Utf8View,
            Self { fractions: true, .. } | Self { vast: true, .. } | Self { float_words: true, .. } => {
                DataType::Float64
            }
            Self { huge: true, negatives: true, .. } => DataType::Decimal128(20, 0),
            Self { huge: true, .. } => DataType::UInt64,
            Self { wholes: true, .. } => DataType::Int64,
            _ => DataType::Null,
        }
    }

    fn moments(&self, options: &Options) -> Option<Reading> {
        let only_strings =
            !(self.booleans || self.wholes || self.fractions || self.vast || self.float_words || self.nested);
        let (reading, doubt) =
            self.strings.as_ref().filter(|_| only_strings)?.reading([None, options.dates], [None; 2]);
        (reading.ty.is_temporal() && doubt.is_none()).then_some(reading)
    }
}

impl JsonLines {
    pub fn open(file: DataFile, options: &Options) -> Result<Self> {
        let (text, mut keys, mut line) = (Text::open(file, options)?, IndexMap::<String, Seen>::new(), 0);
        let (pieces, rows) = text.cut(text.span.start, |block, is_last| {
            let (whole, mut rows) =
                (if is_last { block.len() } else { block.rfind(['\n', '\r']).map_or(0, |end| end + 1) }, 0);
            for record in block[..whole].split_inclusive(['\n', '\r']) {
                if !record.trim_ascii().is_empty() {
                    let object: IndexMap<String, Value> = serde_json::from_str(record).map_err(|cause| {
                        let cause = cause.to_string().replace("line 1 ", "");
                        text.file.problem(format!("line {} is not one JSON object: {cause}", line + 1))
                    })?;
                    object.into_iter().for_each(|(key, value)| keys.entry(key).or_default().add(&value, line + 1));
                    rows += 1;
                }
                line += u64::from(record.ends_with('\n'));
            }
            Ok((whole, rows))
        })?;
        let moments =
            keys.iter().map(|(key, seen)| seen.moments(options).filter(|_| !options.text.contains(key))).collect_vec();
        let field = |((key, seen), moments): ((&String, &Seen), &Option<Reading>)| {
            let ty = match (moments, seen.ty()) {
                (Some(reading), _) => reading.ty.clone(),
                _ if options.text.contains(key) && !seen.nested => DataType::Utf8View,
                (_, DataType::Float64) if !seen.fractions && are_whole(&text, &pieces, key)? => {
                    DataType::Decimal128(38, 0)
                }
                (_, ty) => ty,
            };
            Ok(Field::new(key, ty, true))
        };
        let schema = Arc::new(Schema::new(keys.iter().zip(&moments).map(field).collect::<Result<Vec<_>>>()?));
        Ok(Self { text, schema, moments, pieces, rows })
    }
}

/// The values of one key in a piece. As text, a number keeps its spelling.
fn column(text: &Text, piece: &Range<u64>, key: &str, ty: DataType) -> Result<Vec<ArrayRef>> {
    let (block, schema) = (text.read(piece.clone())?, Schema::new(vec![Field::new(key, ty, true)]));
    let builder = ReaderBuilder::new(Arc::new(schema)).with_coerce_primitive(true).with_batch_size(1 << 14);
    let arrays =
        builder.build(block.as_bytes()).and_then(|batches| batches.map_ok(|batch| batch.column(0).clone()).collect());
    arrays.map_err(|cause| text.file.problem(format!("column {key:?}: {cause}")))
}

/// Whether all the values of a key are spelled as whole numbers of up to 38 digits.
fn are_whole(text: &Text, pieces: &[Range<u64>], key: &str) -> Result<bool> {
    let is_whole = |cell: &str| cell.parse::<i128>().is_ok_and(|value| value.unsigned_abs() < 10_u128.pow(38));
    for piece in pieces {
        let arrays = column(text, piece, key, DataType::Utf8View)?;
        if !arrays.iter().flat_map(|array| array.as_string_view().iter().flatten()).all(is_whole) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Reader for JsonLines {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize, _: Option<usize>) -> Result<Vec<ArrayRef>> {
        let (piece, key, ty) =
            (&self.pieces[piece], self.schema.field(field).name(), self.schema.field(field).data_type());
        let Some(reading) = &self.moments[field] else { return column(&self.text, piece, key, ty.clone()) };
        let changed = || self.text.file.problem(format!("column {key:?}: the file changed while it was read"));
        let convert = |array: &ArrayRef| reading.convert(array.as_string_view().iter()).ok_or_else(changed);
        column(&self.text, piece, key, DataType::Utf8View)?.iter().map(convert).collect()
    }
}
