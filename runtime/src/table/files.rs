//! One table of many files. Columns are matched by name, and take a type that holds the values of every file.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, UInt32Array, new_empty_array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use indexmap::IndexMap;
use itertools::Itertools;
use planfuse_compiler::build::coerce::DIGITS_KEY;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Type, Value};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Source;
use super::members::{self, Member};
use crate::formats::names::ColumnNames;
use crate::formats::partitions::Partition;
use crate::formats::widen::{converted, wider};
use crate::formats::{
    Categories, Format, Opening, Options, PieceMetadata, Reader, Stored, catch_damage, categories, claims, format_of,
    partitions, table_formats, text_table, uuid,
};
use crate::isolate::guard;
use crate::storage::{DataFile, below, expand};
use crate::{Error, Result};

/// A string column is sampled from the first rows of a few pieces, since no file says anything useful about it.
const SAMPLED_PIECES: usize = 4;
const SAMPLED_ROWS: usize = 256;
/// Files without statistics are measured, if they have at most so many bytes in all.
const MOST_MEASURED_BYTES: u64 = 128 << 20;
/// Text of more bytes is *large*: it is not measured, and not opened until a run brings a device to help.
const LARGE_TEXT_BYTES: u64 = 8 << 20;
/// The schema of large text is guessed from the starts of so many files.
const SAMPLED_FILES: usize = 4;

/// Which files a table has, and how to read them.
#[derive(Clone, Debug, Default)]
pub(super) struct FileSet {
    /// Each path is a file, a folder or a glob, unless the files are `listed`.
    pub paths: Vec<PathBuf>,
    /// Set if the paths name files one by one, as Polars does. It has each partition column's value for each
    /// file.
    pub listed: Option<Vec<(String, ArrayRef)>>,
    pub options: Options,
}

pub(crate) struct FileTable {
    pub(super) set: FileSet,
    schema: SchemaRef,
    pub files: Vec<DataFile>,
    readers: Vec<Box<dyn Reader>>,
    columns: Vec<Column>,
    /// The file of each piece, and its number there.
    places: Vec<(usize, usize)>,
    rows: Vec<u64>,
    pub format: &'static dyn Format,
    pub is_large_text: bool,
    /// Set if this is only the start of the table, which gives a likely schema and no rows.
    is_sample: bool,
}

struct Column {
    ty: DataType,
    /// Its position in each file, if the file has it.
    positions: Vec<Option<usize>>,
    /// If it is a partition column, the value that each file's path gives it.
    partition: Option<ArrayRef>,
    /// Set if two files disagree on its type. Only a query that uses the column gets this error.
    conflict: Option<Error>,
    /// For a member, the names that lead to it from the struct at those positions.
    path: Vec<String>,
    metadata: OnceLock<Vec<PieceMetadata>>,
}

impl Column {
    /// Whether each file that has the column stores UUIDs in it.
    fn is_uuid(&self, readers: &[Box<dyn Reader>]) -> bool {
        let mut stored = readers.iter().zip(&self.positions).filter_map(|(reader, &at)| Some((reader.schema(), at?)));
        let is_uuid = |(schema, at): (SchemaRef, usize)| uuid::is_shown(schema.field(at));
        self.partition.is_none() && stored.next().is_some_and(is_uuid) && stored.all(is_uuid)
    }

    /// Whether it is a partition column of text whose values are all digits, as `01` is.
    fn has_digits(&self) -> bool {
        let text = self.partition.as_ref().and_then(|values| values.as_string_view_opt());
        text.is_some_and(|text| text.iter().flatten().all(|value| value.parse::<i64>().is_ok()))
    }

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

fn stat_all(paths: &[PathBuf]) -> Result<Vec<DataFile>> {
    paths.iter().map(|path| DataFile::new(path)).collect()
}

/// The format of all the files, and a reader for each.
type Opened = (&'static dyn Format, Vec<Box<dyn Reader>>);

fn is_large_text(files: &[DataFile], format: &dyn Format, opening: &Opening) -> bool {
    let bytes: u64 = files.iter().map(|file| file.len).sum();
    !format.stores_types() && (bytes > LARGE_TEXT_BYTES || opening.block_bytes.is_some())
}

fn open_all(files: &[DataFile], options: &Options, opening: &Opening) -> Result<Opened> {
    let mut with_bytes = files.iter().filter(|file| file.len > 0);
    let first = &with_bytes.next().unwrap_or(&files[0]).path;
    let format = format_of(first, options);
    if let Some(other) = with_bytes.find(|file| format_of(&file.path, options) != format) {
        let first = first.display();
        return Err(other.problem(format!("it is of another format than {first}; pick the table's files with a glob")));
    }
    Ok((format, format.open(files, options, opening)?))
}

impl FileTable {
    /// Only large text has a sample.
    pub(super) fn open(set: &FileSet, opening: &Opening) -> Result<Self> {
        let FileSet { paths, listed, options } = set;
        let (mut files, mut inner_paths) = (vec![], vec![]);
        for path in paths {
            if listed.is_some() {
                files.push(DataFile::new(path)?);
                continue;
            }
            let found = stat_all(&expand(path)?)?;
            table_formats::refuse(path, &found, options)?;
            inner_paths.extend(found.iter().map(|file| below(path, &file.path).to_owned()));
            files.extend(found);
        }
        let is_large_text = is_large_text(&files, format_of(&files[0].path, options), opening);
        if opening.is_sample {
            if !is_large_text {
                return Err(Error::file(&paths[0], "it needs no sample"));
            }
            files.truncate(SAMPLED_FILES);
            inner_paths.truncate(SAMPLED_FILES);
        }
        if let Some(partitions) = listed {
            return Ok(Self {
                is_large_text,
                is_sample: opening.is_sample,
                ..Self::listed(files, set, partitions, opening)?
            });
        }
        let (format, readers) = open_all(&files, options, opening)?;
        let mut column_names = ColumnNames::default();
        for schema in readers.iter().map(|reader| reader.schema()).dedup() {
            column_names.add(schema.fields().iter().map(|field| field.name().as_str()));
        }
        let partitions = partitions::columns(&inner_paths, &mut column_names, options);
        let table = Self::of(files, format, readers, partitions, &column_names, set);
        let table = Self { is_large_text, is_sample: opening.is_sample, ..table };
        if !opening.is_sample && table.columns.is_empty() && table.rows.iter().all(|&rows| rows == 0) {
            tracing::warn!("{}", Error::file(&paths[0], "it is empty, so the table has no rows and no columns"));
            return Ok(table);
        }
        let mut text = options.text.iter().map(|name| column_names.of(name));
        text.try_for_each(|name| table.check_text(name)).map_err(|cause| Error::file(&paths[0], cause))?;
        Ok(table)
    }

    /// Whether the read option `text` can apply to this column. One file or one partition that has it is enough.
    fn check_text(&self, name: &str) -> Result<(), String> {
        let Some((_, field)) = self.schema.column_with_name(name) else {
            let own = self.schema.fields().iter().zip(&self.columns).filter(|(_, column)| column.path.is_empty());
            let known = own.map(|(field, _)| field).map(|field| format!("{:?}", field.name())).join(", ");
            return Err(format!("it has no column {name:?}, which the read option text names; it has {known}"));
        };
        let ty = field.data_type();
        if self.format.stores_types() && Type::from_arrow(ty) != Some(Type::Text) {
            return Err(format!("its column {name:?} is stored as {ty}, which the read option text cannot change"));
        }
        Ok(())
    }

    /// Opens exactly these files, in this order. They must have the same columns, and no partition column.
    fn listed(
        files: Vec<DataFile>,
        set: &FileSet,
        partitions: &[(String, ArrayRef)],
        opening: &Opening,
    ) -> Result<Self> {
        let FileSet { paths, options, .. } = set;
        if let Some(empty) = files.iter().find(|file| file.len == 0) {
            return Err(empty.problem("it is empty"));
        }
        let (format, readers) = open_all(&files, options, opening)?;
        let keys = partitions.iter().map(|(name, values)| (name.clone(), values.clone().into()));
        let table = Self::of(files, format, readers, keys, &ColumnNames::default(), set);
        let columns = |reader: &dyn Reader| {
            let mut fields =
                reader.schema().fields().iter().map(|it| (it.name().clone(), it.data_type().clone())).collect_vec();
            format.stores_types().then(|| fields.sort());
            fields
        };
        let first = columns(&*table.readers[0]);
        if let Some(at) = table.readers.iter().position(|reader| columns(&**reader) != first) {
            return Err(table.files[at].problem(format!("its columns differ from those of {}", paths[0].display())));
        }
        match partitions.iter().find(|(name, _)| first.iter().any(|(own, _)| own == name)) {
            Some((name, _)) => Err(table.files[0].problem(format!("its column {name:?} is a partition's too"))),
            None => Ok(table),
        }
    }

    fn of(
        files: Vec<DataFile>,
        format: &'static dyn Format,
        readers: Vec<Box<dyn Reader>>,
        partitions: impl IntoIterator<Item = (String, Partition)>,
        column_names: &ColumnNames,
        set: &FileSet,
    ) -> Self {
        // If a file repeats a name, its nth column of that name matches the nth in other files.
        let mut columns = IndexMap::<(String, usize), Column>::new();
        let absent = || Column {
            ty: DataType::Null,
            positions: vec![None; files.len()],
            partition: None,
            conflict: None,
            path: vec![],
            metadata: OnceLock::new(),
        };
        let (mut places, mut rows) = (vec![], vec![]);
        for (number, (file, reader)) in files.iter().zip(&readers).enumerate() {
            let (schema, mut seen) = (reader.schema(), IndexMap::<String, usize>::new());
            for (position, field) in schema.fields().iter().enumerate() {
                let namesakes = seen.entry(field.name().clone()).and_modify(|count| *count += 1).or_default();
                let column = columns.entry((column_names.of(field.name()).into(), *namesakes)).or_insert_with(absent);
                column.positions[number] = Some(position);
                column.widen(field.name(), field.data_type(), file);
            }
            places.extend((0..reader.pieces().len()).map(|piece| (number, piece)));
            rows.extend(reader.pieces());
        }
        for (name, Partition { values, text, error }) in partitions {
            let column = columns.entry((name.clone(), 0)).or_insert_with(absent);
            // Where files have the column too, theirs is the better type.
            if column.ty.is_null() {
                column.ty = values.data_type().clone();
            }
            let is_text = Type::from_arrow(&column.ty) == Some(Type::Text);
            if !is_text && column.positions.contains(&None) {
                column.conflict = column.conflict.take().or(error.map(|it| text_table::problem(&files, &name, it)));
            }
            column.partition = Some(if is_text { text } else { values });
        }
        let fields = columns.iter().map(|((name, _), column)| match column.is_uuid(&readers) {
            true => uuid::text_field(name),
            false if column.has_digits() => Field::new(name, column.ty.clone(), true).with_metadata([(DIGITS_KEY, "")]),
            false => Field::new(name, column.ty.clone(), true),
        });
        let (schema, members) = members::extended(Arc::new(Schema::new(fields.collect_vec())));
        let mut columns = columns.into_values().collect_vec();
        for Member { column, path } in members {
            let (ty, Column { positions, conflict, .. }) = (schema.field(columns.len()).data_type(), &columns[column]);
            columns.push(Column {
                ty: ty.clone(),
                positions: positions.clone(),
                conflict: conflict.clone(),
                path,
                ..absent()
            });
        }
        Self {
            set: set.clone(),
            schema,
            files,
            readers,
            columns,
            places,
            rows,
            format,
            is_large_text: false,
            is_sample: false,
        }
    }

    /// Whether the paths still stand for the same files, with the same contents.
    pub fn is_unchanged(&self) -> bool {
        let FileSet { paths, listed, .. } = &self.set;
        let now =
            if listed.is_some() { Ok(paths.clone()) } else { paths.iter().map(|it| expand(it)).flatten_ok().collect() };
        now.and_then(|paths| stat_all(&paths)).is_ok_and(|now| now == self.files)
    }

    pub fn file(&self, piece: usize) -> Option<&DataFile> {
        self.places.get(piece).map(|&(number, _)| &self.files[number])
    }

    pub fn metadata(&self, field: usize) -> &[PieceMetadata] {
        let column = &self.columns[field];
        column
            .metadata
            .get_or_init(|| (0..self.files.len()).flat_map(|number| self.metadata_in(number, column)).collect())
    }

    fn column(&self, field: usize) -> Result<&Column> {
        self.columns[field].conflict.clone().map_or(Ok(&self.columns[field]), Err)
    }

    fn decode(&self, piece: usize, fields: &[usize], limit: Option<usize>) -> Result<Vec<Vec<ArrayRef>>> {
        let (number, own) = self.places[piece];
        let columns: Vec<&Column> = fields.iter().map(|&field| self.column(field)).try_collect()?;
        let (file, place) =
            (&self.files[number], |field| format!("column {:?}, row group {own}", self.schema.field(field).name()));
        let reader = &self.readers[number];
        let read = || {
            let apart = |column: &&Column| {
                let position = column.positions[number].filter(|_| !column.path.is_empty())?;
                reader.read_member(own, position, &column.path, limit)
            };
            let apart: Vec<_> = columns.iter().map(|column| apart(column).transpose()).try_collect()?;
            let others = columns.iter().zip(&apart).filter(|(_, apart)| apart.is_none());
            let positions = others.filter_map(|(column, _)| column.positions[number]).unique().collect_vec();
            let together = if positions.is_empty() { vec![] } else { reader.read_together(own, &positions, limit)? };
            let together: FxHashMap<usize, _> = positions.into_iter().zip(together).collect();
            let arrays = |(column, apart): (&&Column, Option<_>)| {
                apart.or_else(|| together.get(&column.positions[number]?).cloned())
            };
            Ok(columns.iter().zip(apart).map(arrays).collect_vec())
        };
        let stored = catch_damage(file, || place(fields[0]), read)?;
        let rows = (self.rows[piece] as usize).min(limit.unwrap_or(usize::MAX));
        let complete = |((&field, column), stored): ((&usize, &&Column), Option<Vec<ArrayRef>>)| {
            let damaged = |cause: String| file.problem(format!("{}: {cause}", place(field)));
            let arrays = match (stored, &column.partition) {
                // The struct of one file may lack a field that others have.
                (Some(arrays), _) => {
                    let pick = |it: &ArrayRef| {
                        members::pick(it, &column.path).unwrap_or_else(|| new_null_array(&column.ty, it.len()))
                    };
                    arrays.iter().map(pick).collect()
                }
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
            arrays.iter().map(|it| converted(it, &column.ty)).try_collect().map_err(|cause| damaged(cause.to_string()))
        };
        fields.iter().zip(&columns).zip(stored).map(complete).collect()
    }

    pub fn device_surveyed_pieces(&self) -> u64 {
        self.readers.iter().map(|reader| reader.device_surveyed_pieces()).sum()
    }

    /// Whether a streamed column's facts come from reading all of it.
    pub fn is_measured(&self) -> bool {
        let is_small = || self.files.iter().map(|file| file.len).sum::<u64>() <= MOST_MEASURED_BYTES;
        !self.format.has_metadata() && !self.is_large_text && is_small()
    }

    fn sample(&self, field: usize) -> Result<Vec<Value>> {
        let pieces = (0..self.rows.len()).step_by(self.rows.len().div_ceil(SAMPLED_PIECES).max(1)).collect_vec();
        let first = |piece| {
            let arrays = self.decode(piece, &[field], Some(SAMPLED_ROWS))?.concat();
            let first = arrays.first().map(|array| array.slice(0, array.len().min(SAMPLED_ROWS)));
            Ok(first.and_then(|array| Value::from_array(&array).ok()).unwrap_or_default())
        };
        Ok(pieces.into_par_iter().map(first).collect::<Result<Vec<_>>>()?.concat())
    }

    /// A column's metadata for each piece of one file, in the units of the table's type.
    fn metadata_in(&self, number: usize, column: &Column) -> Vec<PieceMetadata> {
        let (reader, to) = (&self.readers[number], Type::from_arrow(&column.ty));
        let repeated =
            |value: Value| reader.pieces().iter().map(|&rows| PieceMetadata::repeated(value.clone(), rows)).collect();
        let (from, metadata) = match (column.positions[number], &column.partition) {
            (Some(position), _) => {
                // Statistics are optional, and unreadable ones are as good as none.
                let metadata = guard(|| Ok(reader.metadata(position, &column.path))).ok().flatten();
                let whole = new_empty_array(reader.schema().field(position).data_type());
                (members::pick(&whole, &column.path).map_or(DataType::Null, |it| it.data_type().clone()), metadata)
            }
            (None, Some(values)) => {
                let value = Value::from_array(&values.slice(number, 1)).ok().and_then(|mut one| one.pop());
                (values.data_type().clone(), value.map(repeated))
            }
            (None, None) => (column.ty.clone(), Some(repeated(Value::Null))),
        };
        // Any one column may be nearly all of the file.
        let per_row = self.files[number].len.div_ceil(reader.pieces().iter().sum::<u64>().max(1));
        let unknown = |rows: &u64| PieceMetadata {
            text_bytes: if to.is_some_and(Type::is_string) { rows * per_row } else { 0 },
            ..Default::default()
        };
        let mut metadata = metadata.unwrap_or_else(|| reader.pieces().iter().map(unknown).collect());
        let units = |ty: Type| match ty {
            Type::Bool | Type::Duration(_) | Type::Interval | Type::Time(_) => Err(ty),
            _ if ty.is_exact() => Ok((ty.scale(), ty.per_day())),
            _ => Err(ty),
        };
        if column.conflict.is_some() || Type::from_arrow(&from).map(units) != to.map(units) {
            for meta in &mut metadata {
                (meta.bounds.min_max, meta.stored) = (None, Stored::ForHost("its type differs between files"));
            }
        }
        metadata
    }
}

impl Source for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize) -> Result<Vec<ArrayRef>> {
        Ok(self.read_together(piece, &[field])?.concat())
    }

    fn read_together(&self, piece: usize, fields: &[usize]) -> Result<Vec<Vec<ArrayRef>>> {
        self.decode(piece, fields, None)
    }

    fn has_data(&self) -> bool {
        !self.is_sample
    }

    fn claims(&self, field: usize) -> Result<Option<ColumnFacts>> {
        let column = self.column(field)?;
        let Some(ty) = Type::from_arrow(&column.ty).filter(|_| !self.is_measured()) else { return Ok(None) };
        let sample = if ty.is_string() { self.sample(field)? } else { vec![] };
        Ok(Some(ColumnFacts { sample: sample.into(), ..claims(self.metadata(field), &self.rows, ty) }))
    }

    fn categories(&self, field: usize) -> Option<Categories> {
        let files = self.readers.par_iter().zip(&self.columns[field].positions);
        categories::merged(files.filter_map(|(reader, &at)| reader.categories(at?)).collect::<Vec<_>>().into_iter())
    }

    fn files(&self) -> Option<&FileTable> {
        Some(self)
    }
}
