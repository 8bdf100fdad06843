//! Infers the types of a CSV or JSON table from all its files together, so that a column means the same in each.
//!
//! Each format splits a file into cells and profiles them, without knowing their types. The types are chosen here, once
//! every file has been profiled, and each file then becomes a [`Reader`].

use std::ops::Range;
use std::sync::{Arc, Once};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use indexmap::IndexMap;
use itertools::Itertools;
use planfuse_compiler::node::{Type, Value};
use rayon::prelude::*;

use super::json::shape::{Shape, read_nested};
use super::names::ColumnNames;
use super::text::device::{Surveyed, Syntax, TextCells};
use super::text::{Pieces, Text};
use super::values::{ColumnProblem, Converter, InferredType, Profile, TableProfile, infer_types};
use super::{Bounds, Options, PieceMetadata, Reader, Stored};
use crate::storage::DataFile;
use crate::{Error, Result};

/// Splits the pieces of one file into cells, as its format does.
pub(super) trait CellReader: Send + Sync {
    /// Converts columns in the first `rows` rows of a piece. `None` if its cells are not those that were profiled.
    fn read(&self, piece: usize, text: &str, rows: usize, columns: &[&Column]) -> Option<Vec<ArrayRef>>;

    /// The shape of the arrays and objects of each column in a piece. Only the wanted columns are looked into.
    fn shapes(&self, _piece: usize, _text: &str, _is_wanted: &[bool]) -> Vec<Shape> {
        vec![]
    }

    /// How a GPU is to read the file, if it can.
    fn syntax(&self) -> Option<Syntax>;
}

/// What the pass over one file has found.
pub(super) struct ProfiledFile {
    pub text: Text,
    pub pieces: Pieces,
    pub cells: Box<dyn CellReader>,
    pub columns: Vec<(String, Profile)>,
    pub column_names: ColumnNames,
}

/// About so many bytes of a table's text are sampled for the shapes of its nested columns.
const SHAPED_BYTES: u64 = 16 << 20;

impl ProfiledFile {
    /// The shape of each column in every so many pieces. A piece that cannot be read fails the query that reads it.
    fn shapes(&self, step: usize) -> Vec<Shape> {
        let is_wanted = self.columns.iter().map(|(_, profile)| profile.is_nested).collect_vec();
        let mut shapes = vec![Shape::Unknown; is_wanted.len()];
        let sampled = if is_wanted.contains(&true) { &self.pieces.ranges[..] } else { &[] };
        let of_piece = |(piece, range): (usize, &Range<u64>)| {
            self.text.with(range.clone(), |text| self.cells.shapes(piece, text, &is_wanted)).unwrap_or_default()
        };
        for found in sampled.par_iter().enumerate().step_by(step).map(of_piece).collect::<Vec<_>>() {
            shapes.iter_mut().zip(found).for_each(|(shape, found)| shape.merge(found));
        }
        shapes
    }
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
    /// The type that its cells are parsed as, if they are arrays or objects. The converter then gives their text.
    nested: Option<Type>,
    problems: Arc<Problems>,
    /// What its profile tells: the length of its cells in all, their range, and whether a GPU may be able to parse them.
    bytes: u64,
    bounds: Option<(i128, i128)>,
    may_be_plain: bool,
}

struct TextReader {
    file: Arc<Surveyed>,
    rows: Vec<u64>,
    tallied: u64,
    cells: Box<dyn CellReader>,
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

    let bytes = profiled.iter().flat_map(|file| &file.pieces.ranges).map(|range| range.end - range.start).sum::<u64>();
    let step = bytes.div_ceil(SHAPED_BYTES).max(1) as usize;
    let found: Vec<_> =
        profiled.par_iter().map(|it| if options.is_strict { vec![] } else { it.shapes(step) }).collect();
    let mut shapes = IndexMap::<String, Shape>::new();
    for ((name, profile), found) in profiled.iter().zip(found).flat_map(|(file, found)| file.columns.iter().zip(found))
    {
        shapes.entry(column_names.of(name).into()).or_default().merge(if profile.cells > 0 {
            Shape::Text
        } else {
            found
        });
    }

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
    let inferred_types = infer_types(&table_profile, options, |column| text.contains(&&*names[column]));
    let share = |((InferredType { converters, error, warning }, name), parts): ((InferredType, &String), Vec<_>)| {
        let [error, warning] = [error, warning].map(|found| found.map(|it| problem(files, name, it)));
        (converters.into_iter().zip(parts), Arc::new(Problems { error, warning, warned: Once::new() }))
    };
    let mut inferred_types = inferred_types.into_iter().zip(&names).zip(table_profile.columns).map(share).collect_vec();

    let reader = |(file, layout): (ProfiledFile, IndexMap<usize, Vec<usize>>)| {
        let (mut fields, mut columns) = (vec![], vec![]);
        for (column, positions) in layout {
            let (parts, problems) = &mut inferred_types[column];
            let (converter, (_, profile)): (_, (_, Profile)) =
                parts.next().expect("each file of a column has a converter");
            let nested = shapes.get(&names[column]).map(Shape::ty);
            let nested = nested.filter(|ty| ty.is_nested() && !text.contains(&&*names[column]));
            fields.push(Field::new(&names[column], nested.map_or(converter.ty.clone(), Type::to_arrow), true));
            // A profile does not measure arrays and objects, and a GPU does not read them.
            let bytes = if profile.is_nested { file.text.span.end - file.text.span.start } else { profile.bytes };
            let may_be_plain = converter.may_be_plain(&profile) && !profile.is_nested && nested.is_none();
            let bounds = converter.bounds(&profile);
            columns.push(Column {
                positions,
                converter,
                nested,
                problems: problems.clone(),
                bytes,
                bounds,
                may_be_plain,
            });
        }
        let ProfiledFile { text, pieces: Pieces { ranges, rows, tallied }, cells, .. } = file;
        let file = Arc::new(Surveyed { text, ranges, syntax: cells.syntax() });
        Box::new(TextReader { file, rows, tallied, cells, schema: Arc::new(Schema::new(fields)), columns })
            as Box<dyn Reader>
    };
    profiled.into_iter().zip(layouts).map(reader).collect()
}

impl Problems {
    fn warn(&self) {
        self.warning.iter().for_each(|warning| self.warned.call_once(|| tracing::warn!("{warning}")));
    }
}

impl Reader for TextReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn device_surveyed_pieces(&self) -> u64 {
        self.tallied
    }

    fn read(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        Ok(self.read_together(piece, &[field], limit)?.concat())
    }

    fn read_together(&self, piece: usize, fields: &[usize], limit: Option<usize>) -> Result<Vec<Vec<ArrayRef>>> {
        let columns = fields.iter().map(|&field| &self.columns[field]).collect_vec();
        if let Some(error) = columns.iter().find_map(|column| column.problems.error.as_ref()) {
            return Err(error.clone());
        }
        columns.iter().for_each(|column| column.problems.warn());
        let (Surveyed { text, ranges, .. }, rows) =
            (&*self.file, limit.unwrap_or(usize::MAX).min(self.rows[piece] as usize));
        let arrays = text.with(ranges[piece].clone(), |block| self.cells.read(piece, block, rows, &columns))?;
        let arrays = arrays.filter(|arrays| arrays.iter().all(|array| array.len() == rows));
        let arrays = arrays.ok_or_else(|| text.file.problem("the file changed while it was read"))?;
        let parsed = |((array, column), &field): ((ArrayRef, &Column), &usize)| {
            let refuse = |cause| text.file.problem(format!("column {:?}: {cause}", self.schema.field(field).name()));
            column.nested.map_or(Ok(array.clone()), |ty| read_nested(&array, ty).map_err(refuse)).map(|it| vec![it])
        };
        arrays.into_iter().zip(columns).zip(fields).map(parsed).collect()
    }

    /// Only a query that uses a column asks for this, so that is when its warning is due if a GPU is to read it.
    fn metadata(&self, field: usize, path: &[String]) -> Option<Vec<PieceMetadata>> {
        path.is_empty().then_some(())?;
        let Column { positions, converter, problems, bytes, bounds, may_be_plain, nested: _ } = &self.columns[field];
        let is_sound = problems.error.is_none();
        is_sound.then(|| problems.warn());
        let position = positions.iter().copied().exactly_one().ok().filter(|_| *may_be_plain && is_sound);
        let min_max = bounds.filter(|_| is_sound).map(|(least, most)| (Value::Exact(least), Value::Exact(most)));
        let mean_bytes = *bytes as f64 / self.rows.iter().sum::<u64>().max(1) as f64;
        let of_piece = |(piece, &rows): (usize, &u64)| PieceMetadata {
            bounds: Bounds { min_max: min_max.clone(), ..Bounds::default() },
            stored: Stored::Text(TextCells::new(self.file.clone(), piece, position, &converter.ty)),
            text_bytes: if converter.ty == DataType::Utf8View { (rows as f64 * mean_bytes).ceil() as u64 } else { 0 },
            ..PieceMetadata::default()
        };
        Some(self.rows.iter().enumerate().map(of_piece).collect())
    }
}
