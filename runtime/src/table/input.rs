//! A table as a query reads it. The query of a plan file may number the table's columns differently.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;
use planfuse_compiler::facts::TableFacts;
use planfuse_compiler::node::{TableId, Type, names_utc};

use super::{Chunk, Loader, Snapshot};
use crate::{Error, Result};

/// All the tables that a query reads.
pub(crate) type Inputs = BTreeMap<TableId, Input>;

#[derive(Clone)]
pub(crate) struct Input {
    pub name: String,
    pub table: Arc<Snapshot>,
    /// Maps the query's number for each column that it may read to the column's position in the table.
    pub positions: BTreeMap<usize, usize>,
    /// The only rows that the query keeps, if it is a task that has a part of the table. Other pieces need not be read.
    pub rows: Option<Range<u64>>,
}

/// The position in `now` of the column that was at `position` in `before`.
fn moved(position: usize, before: &Schema, now: &Schema) -> Option<usize> {
    let name = before.field(position).name();
    let namesakes = before.fields()[..position].iter().filter(|field| field.name() == name).count();
    let in_any_case = || now.fields().iter().positions(|field| field.name().to_lowercase() == name.to_lowercase());
    let exact = now.fields().iter().positions(|field| field.name() == name).nth(namesakes);
    exact.or_else(|| in_any_case().exactly_one().ok().filter(|_| namesakes == 0))
}

/// Describes the parts of a type that can change an answer. Whether strings are views or in a dictionary cannot.
pub(crate) fn observable_type(arrow: &DataType) -> String {
    match (arrow, Type::from_arrow(arrow)) {
        (DataType::Dictionary(_, values), _) => observable_type(values),
        (DataType::Timestamp(_, Some(zone)), Some(ty)) => {
            format!("{ty} in {}", if names_utc(zone) { "UTC" } else { zone })
        }
        (DataType::Null, _) | (_, None) => arrow.to_string(),
        (_, Some(ty)) => ty.to_string(),
    }
}

impl Input {
    /// The same columns of a later snapshot. They must still have the types that the query was checked against.
    pub fn over(&self, table: Arc<Snapshot>) -> Result<Self> {
        let (before, now) = (self.table.schema(), table.schema());
        let find = |(&field, &position): (&usize, &usize)| {
            let (name, was) = (before.field(position).name(), observable_type(before.field(position).data_type()));
            let found = moved(position, &before, &now).map(|at| (at, observable_type(now.field(at).data_type())));
            let categories = self.table.known_categories(position);
            let problem = match found {
                None => "is gone".into(),
                Some((_, is)) if is != was => format!("is now {is}, not {was}"),
                Some((at, _)) if categories.is_some_and(|it| *it != table.categories(at)) => {
                    "has other categories".into()
                }
                Some((at, _)) => return Ok((field, at)),
            };
            let table = &self.name;
            Err(Error::Table(format!(
                "the files of table {table:?} have changed, and its column {name:?} {problem}; prepare the query again"
            )))
        };
        Ok(Self { positions: self.positions.iter().map(find).try_collect()?, table, ..self.clone() })
    }

    /// The facts of the columns that the query reads. See [`Snapshot::column_facts`] for the loader.
    pub fn facts(&self, loader: Option<&dyn Loader>) -> Result<TableFacts> {
        self.table.measure_text_together(self.positions.values().copied(), loader)?;
        let column = |(&field, &position)| Ok::<_, Error>((field, self.table.column_facts(position, loader)?));
        let (rows, resident) = (self.table.rows(), self.table.is_resident());
        Ok(TableFacts { rows, resident, typical_rows: None, columns: self.positions.iter().map(column).try_collect()? })
    }

    /// All the rows, if the table is resident, in the layout that a program which assumes these facts reads.
    pub fn whole(&self, assumed: &TableFacts, loader: &dyn Loader) -> Result<Option<Chunk>> {
        let rows = self.table.rows().ok_or_else(|| Error::without_data(&self.name))?;
        if !self.table.is_resident() {
            return Ok(None);
        }
        let column = |&position| Ok::<_, Error>((position, self.table.copy(position, assumed.resident, loader)?));
        Ok(Some(Chunk { start: 0, rows, columns: self.positions.values().map(column).try_collect()? }))
    }

    /// Checks the claims in the pieces that a run has read, including those about a column that the optimiser dropped
    /// because of them. If the run read no piece, the first is checked, which catches a writer that is always wrong.
    pub fn check_claims(&self, assumed: &TableFacts, read: &[usize], loader: &dyn Loader) -> Result<()> {
        if self.table.is_resident() {
            return Ok(());
        }
        let first = self.table.pieces().iter().position(|&rows| rows > 0);
        let read = if read.is_empty() { first.as_slice() } else { read };
        for (field, facts) in &assumed.columns {
            let position = self.positions[field];
            self.table.audit(position, read.first().copied(), loader)?;
            let unchecked = self.table.unchecked(position, facts, read).into_iter().sorted().collect_vec();
            if !unchecked.is_empty() {
                let wanted = |piece| unchecked.binary_search(&piece).is_ok();
                loader.scan_columns(&self.table, &[(position, facts.clone())], &wanted, &mut |_| Ok(()))?;
            }
        }
        Ok(())
    }
}
