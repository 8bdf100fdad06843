//! Parquet files as a source, a row group to a piece, decoded on host threads.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};
use rayon::prelude::*;

use super::Source;
use super::files::{Stamp, expand};
use crate::isolate::guard;
use crate::{Error, Result};

const BATCH_ROWS: usize = 1 << 16;
/// A string column is sampled from the first rows of a few row groups, since footers say nothing useful about it.
const SAMPLED_PIECES: usize = 4;
const SAMPLED_ROWS: usize = 256;

pub(super) struct ParquetFiles {
    path: PathBuf,
    schema: SchemaRef,
    files: Vec<Opened>,
    /// The file and row group of each piece.
    groups: Vec<(usize, usize)>,
    rows: Vec<u64>,
}

struct Opened {
    path: PathBuf,
    stamp: Stamp,
    footer: ArrowReaderMetadata,
    /// The position in this file of each of the table's columns.
    positions: Vec<usize>,
}

impl ParquetFiles {
    pub fn open(path: &Path) -> Result<Self> {
        let mut files: Vec<Opened> = expand(path)?.into_par_iter().map(Opened::new).collect::<Result<_>>()?;
        let (schema, first) = (files[0].footer.schema().clone(), files[0].path.clone());
        for file in &mut files[1..] {
            file.align(&schema, &first)?;
        }
        let (mut groups, mut rows) = (vec![], vec![]);
        for (position, file) in files.iter().enumerate() {
            for (group, metadata) in file.footer.metadata().row_groups().iter().enumerate() {
                groups.push((position, group));
                let negative = |_| Error::file(&file.path, "a row group has a negative number of rows");
                rows.push(metadata.num_rows().try_into().map_err(negative)?);
            }
        }
        Ok(Self { path: path.into(), schema, files, groups, rows })
    }

    fn decode(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        let (file, group) = (&self.files[self.groups[piece].0], self.groups[piece].1);
        let damaged = |cause: String| {
            Error::file(&file.path, format!("column {:?}, row group {group}: {cause}", self.schema.field(field).name()))
        };
        let handle = File::open(&file.path).map_err(|cause| Error::file(&file.path, cause))?;
        if !handle.metadata().is_ok_and(|now| Stamp::from(now) == file.stamp) {
            return Err(Error::file(&file.path, "the file changed after the query was prepared; prepare it again"));
        }
        let expected = limit.map_or(self.rows[piece], |limit| self.rows[piece].min(limit as u64));
        let read = || {
            let column = ProjectionMask::roots(file.footer.parquet_schema(), [file.positions[field]]);
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(handle, file.footer.clone());
            let builder = builder.with_projection(column).with_row_groups(vec![group]).with_batch_size(BATCH_ROWS);
            let builder = if let Some(limit) = limit { builder.with_limit(limit) } else { builder };
            let batches = builder.build().map_err(|cause| damaged(cause.to_string()))?;
            batches.map_ok(|batch| batch.column(0).clone()).try_collect().map_err(|cause| damaged(cause.to_string()))
        };
        // The decoder panics on some damaged pages.
        let arrays: Vec<ArrayRef> = guard(read).map_err(|error| match error {
            Error::Internal(cause) => damaged(cause),
            other => other,
        })?;
        match arrays.iter().map(|array| array.len() as u64).sum::<u64>() {
            found if found == expected => Ok(arrays),
            found => Err(damaged(format!("there are {found} rows where the footer says {expected}"))),
        }
    }

    fn sample(&self, field: usize) -> Result<Vec<Value>> {
        let pieces = (0..self.rows.len()).step_by(self.rows.len().div_ceil(SAMPLED_PIECES).max(1)).collect_vec();
        let arrays: Vec<_> =
            pieces.into_par_iter().map(|piece| self.decode(piece, field, Some(SAMPLED_ROWS))).collect::<Result<_>>()?;
        Ok(arrays.iter().flatten().flat_map(|array| Value::from_array(array).unwrap_or_default()).collect())
    }
}

impl Opened {
    fn new(path: PathBuf) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::file(
                &path,
                "folders inside a table's folder are not supported; use a glob for the files",
            ));
        }
        let file = File::open(&path).map_err(|cause| Error::file(&path, cause))?;
        let stamp = file.metadata().map_err(|cause| Error::file(&path, cause))?.into();
        let unreadable = |cause| Error::file(&path, format!("cannot be read as Parquet: {cause}"));
        let plain = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(unreadable)?;
        // Views are the quickest strings to decode, and have no limit on their total size.
        let as_view = |field: &Arc<Field>| match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 => field.as_ref().clone().with_data_type(DataType::Utf8View),
            DataType::Binary | DataType::LargeBinary => field.as_ref().clone().with_data_type(DataType::BinaryView),
            _ => field.as_ref().clone(),
        };
        let schema = Arc::new(Schema::new(plain.schema().fields().iter().map(as_view).collect_vec()));
        let positions = (0..schema.fields().len()).collect();
        let options = ArrowReaderOptions::new().with_schema(schema);
        let footer = ArrowReaderMetadata::try_new(with_counted_rows(plain.metadata()), options).map_err(unreadable)?;
        Ok(Self { path, stamp, footer, positions })
    }

    /// Matches this file's columns to the table's by name.
    fn align(&mut self, table: &Schema, first: &Path) -> Result<()> {
        let own = self.footer.schema();
        let differs = |how: String| Error::file(&self.path, format!("{how}, unlike {}", first.display()));
        if let Some(extra) = own.fields().iter().find(|field| table.index_of(field.name()).is_err()) {
            return Err(differs(format!("it has a column {:?}", extra.name())));
        }
        let position = |wanted: &Arc<Field>| match own.column_with_name(wanted.name()) {
            None => Err(differs(format!("it has no column {:?}", wanted.name()))),
            Some((_, found)) if Type::from_arrow(found.data_type()) != Type::from_arrow(wanted.data_type()) => {
                Err(differs(format!("its column {:?} has the type {}", wanted.name(), found.data_type())))
            }
            Some((position, _)) => Ok(position),
        };
        self.positions = table.fields().iter().map(position).try_collect()?;
        Ok(())
    }

    /// Whether the footer says that the column has no NULL, and the least and greatest value of each row group.
    fn claims(&self, field: usize) -> Option<(bool, Vec<Value>)> {
        let (schema, groups) = (self.footer.schema(), self.footer.metadata().row_groups());
        let field = schema.field(self.positions[field]);
        let converter = StatisticsConverter::try_new(field.name(), schema, self.footer.parquet_schema()).ok()?;
        let nulls = converter.with_missing_null_counts_as_zero(false);
        let never_null =
            !field.is_nullable() || nulls.row_group_null_counts(groups).ok()?.iter().all(|count| count == Some(0));
        let ends = [nulls.row_group_mins(groups).ok()?, nulls.row_group_maxes(groups).ok()?];
        Some((never_null, ends.iter().map(|ends| Value::from_array(ends).ok()).collect::<Option<Vec<_>>>()?.concat()))
    }
}

/// Some writers leave the file's own count of rows at 0, and the reader would then yield none.
fn with_counted_rows(footer: &Arc<ParquetMetaData>) -> Arc<ParquetMetaData> {
    let file = footer.file_metadata();
    let rows = footer.row_groups().iter().fold(0_i64, |rows, group| rows.saturating_add(group.num_rows()));
    if rows == file.num_rows() {
        return footer.clone();
    }
    let (writer, pairs) = (file.created_by().map(Into::into), file.key_value_metadata().cloned());
    let file =
        FileMetaData::new(file.version(), rows, writer, pairs, file.schema_descr_ptr(), file.column_orders().cloned());
    Arc::new(ParquetMetaData::new(file, footer.row_groups().to_vec()))
}

impl Source for ParquetFiles {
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
        let (mut facts, ty) = (ColumnFacts::default(), Type::from_arrow(self.schema.field(field).data_type()));
        // Statistics are optional, and unreadable ones are as good as none.
        let claims = guard(|| Ok(self.files.iter().map(|file| file.claims(field)).collect::<Option<Vec<_>>>()));
        if let Ok(Some(claims)) = claims {
            facts.never_null = claims.iter().all(|(never_null, _)| *never_null);
            let ends: Option<Vec<i128>> = claims.iter().flat_map(|(_, ends)| ends).map(Value::as_exact).collect();
            let range = ends.and_then(|ends| ends.into_iter().map(Range::point).reduce(Range::hull));
            facts.range =
                range.zip(ty.and_then(Type::range)).and_then(|(claimed, possible)| claimed.intersect(possible));
        }
        if ty.is_some_and(Type::is_string) {
            facts.sample = self.sample(field)?;
        }
        Ok(Some(facts))
    }

    fn is_unchanged(&self) -> bool {
        let same = |path: &PathBuf, file: &Opened| {
            *path == file.path && path.metadata().is_ok_and(|now| Stamp::from(now) == file.stamp)
        };
        let paths = expand(&self.path).unwrap_or_default();
        paths.len() == self.files.len() && paths.iter().zip(&self.files).all(|(path, file)| same(path, file))
    }
}
