//! A table as a query reads it. The query of a plan file may number the table's columns differently.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use planfuse_compiler::facts::TableFacts;

use super::{Chunk, Snapshot};
use crate::{Error, ExecutionContext, Result};

#[derive(Clone)]
pub(crate) struct Input {
    pub name: String,
    pub table: Arc<Snapshot>,
    /// For each column that the query may read, by the query's number for it: its position in the table.
    pub positions: BTreeMap<usize, usize>,
}

impl Input {
    /// With a context, resident columns that have to be read for their facts are also loaded on its device.
    pub fn facts(&self, context: Option<&ExecutionContext>) -> Result<TableFacts> {
        let column = |(&field, &position)| Ok::<_, Error>((field, self.table.column_facts(position, context)?));
        let (rows, resident) = (self.table.rows(), self.table.is_resident());
        Ok(TableFacts { rows, resident, typical_rows: None, columns: self.positions.iter().map(column).try_collect()? })
    }

    /// All the rows, if the table is resident, in the layout that a program which assumes these facts reads.
    pub fn whole(&self, assumed: &TableFacts, context: &ExecutionContext) -> Result<Option<Chunk>> {
        let rows = self.table.rows().ok_or_else(|| {
            Error::Table(format!("table {:?} has a schema but no data, so the query cannot run", self.name))
        })?;
        if !self.table.is_resident() {
            return Ok(None);
        }
        let column =
            |(&field, &position)| Ok::<_, Error>((field, self.table.copy(position, assumed.resident, context)?));
        Ok(Some(Chunk { start: 0, rows, columns: self.positions.iter().map(column).try_collect()? }))
    }

    /// Hands each chunk to `consume` until it says to stop. False if a claim failed, and the facts have changed.
    pub fn stream(
        &self,
        assumed: &TableFacts,
        fields: &[usize],
        most_rows: Option<usize>,
        context: &ExecutionContext,
        mut consume: impl FnMut(&Chunk) -> Result<bool>,
    ) -> Result<bool> {
        let columns = fields.iter().map(|field| (self.positions[field], &assumed.columns[field])).collect_vec();
        self.table.stream(&columns, most_rows, context, |start, rows, columns| {
            consume(&Chunk {
                start,
                rows,
                columns: fields.iter().copied().zip(columns.into_iter().map(Arc::new)).collect(),
            })
        })
    }

    /// Checks the claims that no scan has, because the optimiser dropped their columns or the run stopped early.
    pub fn check_claims(&self, assumed: &TableFacts, context: &ExecutionContext) -> Result<()> {
        assumed
            .columns
            .iter()
            .try_for_each(|(field, facts)| self.table.check_claims(self.positions[field], facts, context))
    }
}
