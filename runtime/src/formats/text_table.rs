//! Infers the types of a CSV or JSON table from all its files together, so that a column means the same in each.
//!
//! Each format splits a file into cells and profiles them, without knowing their types. The types are chosen here, once
//! every file has been profiled, and each file then becomes a [`Reader`].

use std::sync::{Arc, Once};

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema, SchemaRef};
use indexmap::IndexMap;
use itertools::Itertools;

use super::names::ColumnNames;
use super::text::{Pieces, Text};
use super::values::{ColumnProblem, Converter, InferredType, Profile, TableProfile, infer_types};
use super::{Options, Reader};
use crate::storage::DataFile;
use crate::{Error, Result};

/// Splits the pieces of one file into cells, as its format does.
pub(super) trait CellReader: Send + Sync {
    /// Converts a column in the first `rows` rows of a piece. `None` if its cells are not those that were profiled.
    fn read(&self, piece: usize, text: &str, rows: usize, column: &Column) -> Option<ArrayRef>;
}

/// What the pass over one file has found.
pub(super) struct ProfiledFile {
    pub text: Text,
    pub pieces: Pieces,
    pub cells: Box<dyn CellReader>,
    pub columns: Vec<(String, Profile)>,
    pub column_names: ColumnNames,
}

/// The error or warning that a query gets when it reads a column. The column's readers in all files share it.
struct Problems {
    error: Option<Error>,
    warning: Option<Error>,
    warned: Once,
}

pub(super) struct Column {
    /// Its positions among the file's columns. JSON may have several, for keys that differ in letter case.
    pub positions: Vec<usize>,
    pub converter: Converter,
    problems: Arc<Problems>,
}

struct TextReader {
    file: ProfiledFile,
    schema: SchemaRef,
    columns: Vec<Column>,
}

/// Words a problem with a column as an error about the file in which it was found.
pub(crate) fn problem(files: &[DataFile], column: &str, ColumnProblem { file, message }: ColumnProblem) -> Error {
    files[file].problem(format!("column {column:?}: {message}"))
}

/// Infers the types, and makes a reader for each file. `table_profile` has the format's hints, but no columns yet.
pub(super) fn readers(
    files: &[DataFile],
    mut profiled: Vec<ProfiledFile>,
    mut table_profile: TableProfile,
    options: &Options,
) -> Vec<Box<dyn Reader>> {
    let mut column_names = ColumnNames::default();
    profiled.iter_mut().for_each(|file| column_names.merge(std::mem::take(&mut file.column_names)));

    // For each file, a map from the table's columns to their positions in that file.
    let mut layouts = vec![IndexMap::<usize, Vec<usize>>::new(); files.len()];
    let mut columns = IndexMap::<String, Vec<(usize, Profile)>>::new();
    for (number, (file, layout)) in profiled.iter_mut().zip(&mut layouts).enumerate() {
        for (position, (name, profile)) in std::mem::take(&mut file.columns).into_iter().enumerate() {
            let column = columns.entry(column_names.of(&name).into());
            layout.entry(column.index()).or_default().push(position);
            match column.or_default() {
                parts if parts.last().is_none_or(|(last, _)| *last != number) => parts.push((number, profile)),
                parts => parts.iter_mut().rev().take(1).for_each(|(_, earlier)| earlier.merge(&profile)),
            }
        }
    }
    let names: Vec<String>;
    (names, table_profile.columns) = columns.into_iter().unzip();
    let text = options.text.iter().map(|name| column_names.of(name)).collect_vec();
    let share = |(InferredType { converters, error, warning }, name): (InferredType, &String)| {
        let [error, warning] = [error, warning].map(|found| found.map(|it| problem(files, name, it)));
        (converters.into_iter(), Arc::new(Problems { error, warning, warned: Once::new() }))
    };
    let inferred_types = infer_types(&table_profile, options, |column| text.contains(&&*names[column]));
    let mut inferred_types = inferred_types.into_iter().zip(&names).map(share).collect_vec();

    let reader = |(file, layout): (ProfiledFile, IndexMap<usize, Vec<usize>>)| {
        let (mut fields, mut columns) = (vec![], vec![]);
        for (column, positions) in layout {
            let (converters, problems) = &mut inferred_types[column];
            let converter = converters.next().expect("each file of a column has a converter");
            fields.push(Field::new(&names[column], converter.ty.clone(), true));
            columns.push(Column { positions, converter, problems: problems.clone() });
        }
        Box::new(TextReader { file, schema: Arc::new(Schema::new(fields)), columns }) as Box<dyn Reader>
    };
    profiled.into_iter().zip(layouts).map(reader).collect()
}

impl Reader for TextReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.file.pieces.rows
    }

    fn read(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        let column @ Column { problems, .. } = &self.columns[field];
        if let Some(error) = &problems.error {
            return Err(error.clone());
        }
        problems.warning.iter().for_each(|warning| problems.warned.call_once(|| tracing::warn!("{warning}")));
        let ProfiledFile { text, pieces, cells, .. } = &self.file;
        let rows = limit.unwrap_or(usize::MAX).min(pieces.rows[piece] as usize);
        let block = text.read(pieces.ranges[piece].clone())?;
        let array = cells.read(piece, &block, rows, column).filter(|array| array.len() == rows);
        Ok(vec![array.ok_or_else(|| text.file.problem("the file changed while it was read"))?])
    }
}
