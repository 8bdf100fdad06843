//! One table of many files. Columns are matched by name, and take a type that holds the values of every file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use indexmap::IndexMap;
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};
use rayon::prelude::*;

use super::bytes::DataFile;
use super::listing::{below, expand};
use super::{Format, Options, Reader, partitions};
use crate::isolate::guard;
use crate::table::Source;
use crate::{Error, Result};

/// A string column is sampled from the first rows of a few pieces, since no file says anything useful about it.
const SAMPLED_PIECES: usize = 4;
const SAMPLED_ROWS: usize = 256;
/// Files without statistics are measured, if they have at most so many bytes in all.
const MOST_MEASURED_BYTES: u64 = 128 << 20;

pub(in crate::table) struct Folder {
    path: PathBuf,
    schema: SchemaRef,
    files: Vec<DataFile>,
    readers: Vec<Box<dyn Reader>>,
    columns: Vec<Column>,
    /// The file of each piece, and its number there.
    places: Vec<(usize, usize)>,
    rows: Vec<u64>,
    is_worth_measuring: bool,
}

struct Column {
    ty: DataType,
    /// In each file that has it.
    positions: Vec<Option<usize>>,
    /// For each file, what its path says.
    partition: Option<ArrayRef>,
    /// Two files disagree on its type, which matters only to a query that uses it.
    conflict: Option<Error>,
}

impl Column {
    fn widen(&mut self, name: &str, ty: &DataType, file: &DataFile) {
        match wider(&self.ty, ty) {
            Some(wider) => self.ty = wider,
            None => {
                let problem = format!("its column {name:?} has the type {ty}, but earlier files have {}", self.ty);
                self.conflict.get_or_insert(file.problem(problem));
            }
        }
    }
}

/// Decoders panic on some damaged files.
fn blaming<T>(file: &DataFile, place: impl FnOnce() -> String, work: impl FnOnce() -> Result<T>) -> Result<T> {
    guard(work).map_err(|error| match error {
        Error::Internal(cause) => file.problem(format!("{}: {cause}", place())),
        other => other,
    })
}

impl Folder {
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        let files: Vec<DataFile> = expand(path)?.iter().map(|path| DataFile::new(path)).try_collect()?;
        let format = Format::of(&files[0].path, options);
        if let Some(other) = files.iter().find(|file| Format::of(&file.path, options) != format) {
            let first = files[0].path.display();
            return Err(
                other.problem(format!("it is of another format than {first}; pick the table's files with a glob"))
            );
        }
        let open = |file: &DataFile| blaming(file, || "it is damaged".into(), || format.open(file.clone(), options));
        let readers: Vec<Box<dyn Reader>> = files.par_iter().map(open).collect::<Vec<_>>().into_iter().try_collect()?;

        // A name that a file repeats is matched by its number among its namesakes.
        let mut columns = IndexMap::<(String, usize), Column>::new();
        let absent =
            || Column { ty: DataType::Null, positions: vec![None; files.len()], partition: None, conflict: None };
        let (mut places, mut rows) = (vec![], vec![]);
        for (number, (file, reader)) in files.iter().zip(&readers).enumerate() {
            let (schema, mut seen) = (reader.schema(), IndexMap::<String, usize>::new());
            for (position, field) in schema.fields().iter().enumerate() {
                let namesakes = seen.entry(field.name().clone()).and_modify(|count| *count += 1).or_default();
                let column = columns.entry((field.name().clone(), *namesakes)).or_insert_with(absent);
                column.positions[number] = Some(position);
                column.widen(field.name(), field.data_type(), file);
            }
            places.extend((0..reader.pieces().len()).map(|piece| (number, piece)));
            rows.extend(reader.pieces());
        }
        for (name, values) in partitions::columns(&files.iter().map(|file| below(path, &file.path)).collect_vec()) {
            let column = columns.entry((name, 0)).or_insert_with(absent);
            // Where files have the column too, theirs is the better type.
            if column.ty.is_null() {
                column.ty = values.data_type().clone();
            }
            column.partition = Some(values);
        }
        let fields = columns.iter().map(|((name, _), column)| Field::new(name, column.ty.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let is_worth_measuring =
            format != Format::Parquet && files.iter().map(|file| file.len).sum::<u64>() <= MOST_MEASURED_BYTES;
        let columns = columns.into_values().collect();
        Ok(Self { path: path.into(), schema, files, readers, columns, places, rows, is_worth_measuring })
    }

    fn column(&self, field: usize) -> Result<&Column> {
        self.columns[field].conflict.clone().map_or(Ok(&self.columns[field]), Err)
    }

    fn decode(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        let ((number, own), column) = (self.places[piece], self.column(field)?);
        let (file, place) =
            (&self.files[number], || format!("column {:?}, row group {own}", self.schema.field(field).name()));
        let damaged = |cause: String| file.problem(format!("{}: {cause}", place()));
        let rows = (self.rows[piece] as usize).min(limit.unwrap_or(usize::MAX));
        let arrays = match (column.positions[number], &column.partition) {
            (Some(position), _) => blaming(file, place, || self.readers[number].read(own, position, limit))?,
            (None, Some(values)) => {
                let repeated = take(values, &UInt32Array::from_value(number as u32, rows), None);
                vec![repeated.map_err(|cause| damaged(cause.to_string()))?]
            }
            (None, None) => vec![new_null_array(&column.ty, rows)],
        };
        let found: usize = arrays.iter().map(|array| array.len()).sum();
        if found != rows && limit.is_none() {
            return Err(damaged(format!("there are {found} rows where the footer says {rows}")));
        }
        arrays
            .iter()
            .map(|array| converted(array, &column.ty))
            .try_collect()
            .map_err(|cause| damaged(cause.to_string()))
    }

    fn sample(&self, field: usize) -> Result<Vec<Value>> {
        let pieces = (0..self.rows.len()).step_by(self.rows.len().div_ceil(SAMPLED_PIECES).max(1)).collect_vec();
        let first = |piece| {
            let arrays = self.decode(piece, field, Some(SAMPLED_ROWS))?;
            let first = arrays.first().map(|array| array.slice(0, array.len().min(SAMPLED_ROWS)));
            Ok(first.and_then(|array| Value::from_array(&array).ok()).unwrap_or_default())
        };
        Ok(pieces.into_par_iter().map(first).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Whether a file claims to have no NULL in the column, and its range in the table's units.
    fn claim(&self, number: usize, column: &Column, ty: Type) -> (bool, Option<Range>) {
        let (from, never_null, range) = match (column.positions[number], &column.partition) {
            (Some(position), _) => {
                // Statistics are optional, and unreadable ones are as good as none.
                let claims = guard(|| Ok(self.readers[number].claims(position))).unwrap_or_default();
                (self.readers[number].schema().field(position).data_type().clone(), claims.never_null, claims.range)
            }
            (None, Some(values)) => {
                let value = Value::from_array(&values.slice(number, 1)).ok().and_then(|mut one| one.pop());
                let range = value.as_ref().and_then(Value::as_exact).map(Range::point);
                (values.data_type().clone(), value.is_some_and(|value| value != Value::Null), range)
            }
            (None, None) => (DataType::Null, false, None),
        };
        let same_units =
            Type::from_arrow(&from).is_some_and(|from| (from.scale(), from.per_day()) == (ty.scale(), ty.per_day()));
        (never_null, range.filter(|_| same_units))
    }
}

/// A type that holds the values of both.
fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    let zone = |ty: &DataType| if let DataType::Timestamp(_, zone) = ty { zone.clone() } else { None };
    match (a, b) {
        _ if a == b => return Some(a.clone()),
        (DataType::Null, other) | (other, DataType::Null) => return Some(other.clone()),
        (DataType::Dictionary(_, values), other) | (other, DataType::Dictionary(_, values)) => {
            return wider(values, other);
        }
        _ if zone(a).is_some() != zone(b).is_some() => return None,
        _ => {}
    }
    let (x, y) = (Type::from_arrow(a)?, Type::from_arrow(b)?);
    if x.per_day().is_some() && y.per_day().is_some() {
        return Some(if x.per_day() >= y.per_day() { a.clone() } else { b.clone() });
    }
    if x == y || !(a.is_numeric() && b.is_numeric()) {
        return (x == y).then(|| x.to_arrow());
    }
    let Some((first, second)) = x.range().zip(y.range()) else {
        return (x.scale() == 0 && y.scale() == 0).then_some(DataType::Float64);
    };
    let whole_digits = |ty: Type, range: Range| (range.max.ilog10() as u8 + 1).saturating_sub(ty.scale());
    let scale = x.scale().max(y.scale());
    let precision = whole_digits(x, first).max(whole_digits(y, second)) + scale;
    let holds_both =
        |ty: &Type| a.is_integer() && b.is_integer() && ty.range().is_some_and(|it| it.covers(first.hull(second)));
    let integer = [x, y, Type::Int16, Type::Int32, Type::Int64].into_iter().find(holds_both);
    integer.or((precision <= 38).then_some(Type::Decimal { precision, scale })).map(Type::to_arrow)
}

/// Fails rather than change a value.
fn converted(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let (from, exactly) = (array.data_type(), CastOptions { safe: false, ..Default::default() });
    if from == to || (Type::from_arrow(from) == Type::from_arrow(to) && !from.is_null()) {
        return Ok(array.clone());
    }
    let wide = cast_with_options(array, to, &exactly)?;
    if to.is_floating()
        && !from.is_floating()
        && !from.is_null()
        && cast_with_options(&wide, from, &exactly)? != array.clone()
    {
        return Err(ArrowError::CastError("other files have floats here, which cannot hold its whole numbers".into()));
    }
    Ok(wide)
}

impl Source for Folder {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize) -> Result<Vec<ArrayRef>> {
        self.decode(piece, field, None)
    }

    fn claims(&self, field: usize) -> Result<Option<ColumnFacts>> {
        let column = self.column(field)?;
        let Some(ty) = Type::from_arrow(&column.ty).filter(|_| !self.is_worth_measuring) else { return Ok(None) };
        let filled = self.readers.iter().positions(|reader| reader.pieces().iter().any(|&rows| rows > 0));
        let claims = filled.map(|number| self.claim(number, column, ty)).collect_vec();
        let ranges: Option<Vec<Range>> = claims.iter().map(|(_, range)| *range).collect();
        let range = ranges.and_then(|ranges| ranges.into_iter().reduce(Range::hull)).zip(ty.range());
        Ok(Some(ColumnFacts {
            never_null: claims.iter().all(|(never_null, _)| *never_null),
            range: range.and_then(|(claimed, possible)| claimed.intersect(possible)),
            sample: if ty.is_string() { self.sample(field)? } else { vec![] },
            ..Default::default()
        }))
    }

    fn is_unchanged(&self) -> bool {
        let now = expand(&self.path).and_then(|paths| paths.iter().map(|path| DataFile::new(path)).try_collect());
        now.is_ok_and(|now: Vec<DataFile>| now == self.files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_widen_without_loss_or_not_at_all() {
        for (a, b, expected) in [
            ("Int32", "Int64", Some("Int64")),
            ("UInt8", "Int8", Some("Int16")),
            ("UInt64", "Int8", Some("Decimal128(20, 0)")),
            ("Decimal128(5, 3)", "Int16", Some("Decimal128(8, 3)")),
            ("Decimal128(38, 0)", "Decimal128(3, 1)", None),
            ("Float32", "Int64", Some("Float64")),
            ("Float64", "Decimal128(5, 2)", None),
            ("Date32", "Timestamp(ms)", Some("Timestamp(ms)")),
            ("Timestamp(ms)", "Timestamp(ms, \"UTC\")", None),
            ("Dictionary(Int8, Utf8)", "LargeUtf8", Some("Utf8View")),
            ("Null", "Boolean", Some("Boolean")),
            ("Utf8", "Int64", None),
        ] {
            let ([a, b], expected) =
                ([a, b].map(|text| text.parse().unwrap()), expected.map(|text| text.parse().unwrap()));
            assert_eq!([wider(&a, &b), wider(&b, &a)], [expected.clone(), expected], "{a} and {b}");
        }
    }
}
