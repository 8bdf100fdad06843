//! Tables as rows of values, which the reference interpreter reads as they are and a session gets as Arrow batches.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, UInt64Array,
};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use planfuse::Table;
use planfuse_compiler::eval::Inputs;
use planfuse_compiler::frontend::{Catalog, bind_sql};
use planfuse_compiler::node::{Plan, Type, Value};
use tempfile::{NamedTempFile, TempDir};

use crate::Mode;

pub type Rows = Vec<Vec<Value>>;

/// An Arrow form of text and binary columns.
#[derive(Clone, Copy, Debug)]
pub enum Strings {
    Plain,
    Large,
    View,
    Dictionary,
}

impl Strings {
    fn arrow(self, ty: Type) -> DataType {
        match (self, ty) {
            (Self::Plain, Type::Text) => DataType::Utf8,
            (Self::Plain, Type::Binary) => DataType::Binary,
            (Self::Large, Type::Text) => DataType::LargeUtf8,
            (Self::Large, Type::Binary) => DataType::LargeBinary,
            (Self::Dictionary, Type::Text | Type::Binary) => {
                DataType::Dictionary(DataType::Int32.into(), Self::Plain.arrow(ty).into())
            }
            _ => ty.to_arrow(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Database {
    columns: BTreeMap<String, Vec<(String, Type)>>,
    pub inputs: Inputs,
    folder: OnceLock<Arc<TempDir>>,
}

impl Database {
    pub fn define(&mut self, name: &str, columns: Vec<(String, Type)>, rows: Rows) {
        self.columns.insert(name.into(), columns);
        self.inputs.tables.insert(name.into(), rows);
    }

    /// The plan as the SQL spells it.
    pub fn bind(&self, sql: &str) -> planfuse_compiler::Result<Plan> {
        bind_sql(sql, self)
    }

    /// A table as three slices of one batch, of which the second is empty; or as a file that lasts as long as this does.
    pub fn table(&self, name: &str, mode: &Mode) -> Table {
        let strings = mode.strings;
        let (schema, rows) = (self.arrow_schema(name, strings), &self.inputs.tables[name]);
        let column = |(at, (_, ty)): (usize, &(String, Type))| {
            array(&rows.iter().map(|row| &row[at]).collect_vec(), *ty, schema.field(at).data_type())
        };
        let arrays = self.columns[name].iter().enumerate().map(column).collect();
        let (batch, cut) = (RecordBatch::try_new(schema.clone(), arrays).unwrap(), rows.len() / 3);
        if mode.parquet {
            let folder = self.folder.get_or_init(|| Arc::new(TempDir::new().unwrap()));
            let (file, path) = NamedTempFile::new_in(&**folder).unwrap().keep().unwrap();
            let groups = WriterProperties::builder().set_max_row_group_row_count(Some(rows.len().div_ceil(7).max(2)));
            let mut writer =
                ArrowWriter::try_new(file, schema, Some(groups.set_compression(Compression::SNAPPY).build())).unwrap();
            writer.write(&batch).and_then(|()| writer.close()).unwrap();
            return path.into();
        }
        Table::from_batches(schema, [batch.slice(0, cut), batch.slice(cut, 0), batch.slice(cut, rows.len() - cut)])
    }

    fn arrow_schema(&self, name: &str, strings: Strings) -> SchemaRef {
        let fields = self.columns[name].iter().map(|(name, ty)| Field::new(name, strings.arrow(*ty), true));
        Arc::new(Schema::new(fields.collect_vec()))
    }
}

impl Catalog for Database {
    fn schema(&self, name: &str) -> planfuse_compiler::Result<Option<SchemaRef>> {
        Ok(self.columns.contains_key(name).then(|| self.arrow_schema(name, Strings::View)))
    }

    fn names(&self) -> Vec<String> {
        self.columns.keys().cloned().collect()
    }
}

/// Arrow allows any value beneath a NULL, so each gets one that would do harm if it were read.
fn array(values: &[&Value], ty: Type, arrow: &DataType) -> ArrayRef {
    if ty.is_nested() {
        let bytes = values.iter().map(|value| if let Value::Bytes(bytes) = value { Some(&bytes[..]) } else { None });
        return planfuse_compiler::node::nested::arrays::unpack(&bytes.collect(), ty, arrow).unwrap();
    }
    let exact = || values.iter().map(|value| value.as_exact().or(ty.range().map(|range| range.max)).unwrap());
    let floats = values.iter().map(|value| if let Value::Float(value) = value { value.get() } else { f64::NAN });
    let strings =
        values.iter().map(|value| if let Value::Bytes(bytes) = value { &bytes[..] } else { b"beneath a NULL" });
    let filled: ArrayRef = match ty {
        Type::Text | Type::Binary => Arc::new(BinaryArray::from_iter_values(strings)),
        Type::Float32 | Type::Float64 => Arc::new(Float64Array::from_iter_values(floats)),
        Type::Decimal { .. } => Arc::new(Decimal128Array::from_iter_values(exact()).with_data_type(ty.to_arrow())),
        Type::UInt64 => Arc::new(UInt64Array::from_iter_values(exact().map(|value| value as u64))),
        _ => Arc::new(Int64Array::from_iter_values(exact().map(|value| value as i64))),
    };
    let nulls = BooleanArray::from(values.iter().map(|value| **value == Value::Null).collect_vec());
    let filled = cast(&cast(&filled, &Strings::Plain.arrow(ty)).unwrap(), arrow).unwrap();
    nullif(&filled, &nulls).unwrap()
}

/// # Panics
/// If an array breaks Arrow's rules.
pub fn rows_of(batches: &[RecordBatch]) -> Rows {
    let rows = |batch: &RecordBatch| {
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
        let columns = batch.columns().iter().map(|column| Value::from_array(column).unwrap()).collect_vec();
        (0..batch.num_rows()).map(move |row| columns.iter().map(|column| column[row].clone()).collect())
    };
    batches.iter().flat_map(rows).collect()
}
