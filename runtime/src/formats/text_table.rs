//! Types the files of a CSV or JSON table together, so that a column means the same in all of them.
//!
//! Each format splits a file into cells and surveys them, without knowing types. The decision about those is made here,
//! once all files are surveyed, and each file then becomes a [`Reader`].

use std::sync::{Arc, Once};

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema, SchemaRef};
use indexmap::IndexMap;
use itertools::Itertools;

use super::names::Spellings;
use super::values::{Evidence, Finding, Reading, Survey, Typing, decide};
use super::{Options, Reader};
use crate::storage::DataFile;
use crate::{Error, Result};

/// A file whose cells are known, but not yet their types.
pub(super) trait Cells: Send + Sync {
    /// The number of rows in each piece.
    fn pieces(&self) -> &[u64];

    /// Converts the first `rows` cells of a column of a piece. In each row, the cell is at one of the `positions`.
    /// `None` if the cells are not those that were surveyed.
    fn read(&self, piece: usize, positions: &[usize], rows: usize, reading: &Reading) -> Result<Option<ArrayRef>>;
}

/// What a pass over one file finds.
pub(super) struct Surveyed {
    pub cells: Box<dyn Cells>,
    pub columns: Vec<(String, Survey)>,
    pub spellings: Spellings,
}

/// What whoever reads a column is told. All files share it.
struct Verdict {
    error: Option<Error>,
    warning: Option<Error>,
    warned: Once,
}

struct Column {
    positions: Vec<usize>,
    reading: Reading,
    verdict: Arc<Verdict>,
}

struct Typed {
    file: DataFile,
    cells: Box<dyn Cells>,
    schema: SchemaRef,
    columns: Vec<Column>,
}

/// A finding about a column, as a problem of the file that shows it.
pub(crate) fn problem(files: &[DataFile], column: &str, Finding { file, message }: Finding) -> Error {
    files[file].problem(format!("column {column:?}: {message}"))
}

/// A reader for each file. `evidence` has what the format knows of the table, but no columns yet.
pub(super) fn readers(
    files: &[DataFile],
    mut surveyed: Vec<Surveyed>,
    mut evidence: Evidence,
    options: &Options,
) -> Vec<Box<dyn Reader>> {
    let mut spellings = Spellings::default();
    surveyed.iter_mut().for_each(|file| spellings.merge(std::mem::take(&mut file.spellings)));

    // For each file, its positions of each of the table's columns that it has.
    let mut layouts = vec![IndexMap::<usize, Vec<usize>>::new(); files.len()];
    let mut columns = IndexMap::<String, Vec<(usize, Survey)>>::new();
    for (number, (file, layout)) in surveyed.iter_mut().zip(&mut layouts).enumerate() {
        for (position, (name, survey)) in std::mem::take(&mut file.columns).into_iter().enumerate() {
            let column = columns.entry(spellings.of(&name).into());
            layout.entry(column.index()).or_default().push(position);
            match column.or_default() {
                parts if parts.last().is_none_or(|(last, _)| *last != number) => parts.push((number, survey)),
                parts => parts.iter_mut().rev().take(1).for_each(|(_, earlier)| earlier.merge(&survey)),
            }
        }
    }
    let names: Vec<String>;
    (names, evidence.columns) = columns.into_iter().unzip();
    let text = options.text.iter().map(|name| spellings.of(name)).collect_vec();
    let share = |(Typing { readings, error, warning }, name): (Typing, &String)| {
        let [error, warning] = [error, warning].map(|finding| finding.map(|it| problem(files, name, it)));
        (readings.into_iter(), Arc::new(Verdict { error, warning, warned: Once::new() }))
    };
    let typings = decide(&evidence, options, |column| text.contains(&&*names[column]));
    let mut typings = typings.into_iter().zip(&names).map(share).collect_vec();

    let reader = |((file, surveyed), layout): ((&DataFile, Surveyed), IndexMap<usize, Vec<usize>>)| {
        let (mut fields, mut columns) = (vec![], vec![]);
        for (column, positions) in layout {
            let (readings, verdict) = &mut typings[column];
            let reading = readings.next().expect("each file of a column has a reading");
            fields.push(Field::new(&names[column], reading.ty.clone(), true));
            columns.push(Column { positions, reading, verdict: verdict.clone() });
        }
        let schema = Arc::new(Schema::new(fields));
        Box::new(Typed { file: file.clone(), cells: surveyed.cells, schema, columns }) as Box<dyn Reader>
    };
    files.iter().zip(surveyed).zip(layouts).map(reader).collect()
}

impl Reader for Typed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        self.cells.pieces()
    }

    fn read(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        let Column { positions, reading, verdict } = &self.columns[field];
        if let Some(error) = &verdict.error {
            return Err(error.clone());
        }
        verdict.warning.iter().for_each(|warning| verdict.warned.call_once(|| tracing::warn!("{warning}")));
        let rows = limit.unwrap_or(usize::MAX).min(self.pieces()[piece] as usize);
        let array = self.cells.read(piece, positions, rows, reading)?.filter(|array| array.len() == rows);
        Ok(vec![array.ok_or_else(|| self.file.problem("the file changed while it was read"))?])
    }
}
