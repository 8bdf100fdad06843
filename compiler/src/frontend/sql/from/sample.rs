//! `TABLESAMPLE` and `USING SAMPLE`.

use std::mem;

use sqlparser::ast::TableSampleKind;

use crate::Result;
use crate::build::relation::Relation;
use crate::build::sample::{SampleSize, sample};
use crate::frontend::sql::Binder;
use crate::frontend::sql::source::{Sample, sample_in};

impl<'q> Binder<'q> {
    pub fn sample(&mut self, rows: Relation, Sample { size, is_rows, seed, salt }: Sample<'q>) -> Result<Relation> {
        // Its numbers cannot use the query's own columns.
        let (level, place) = (mem::take(&mut self.scope.level), self.spans.get(size));
        let values = self.values([size, salt].into_iter().chain(seed));
        self.scope.level = level;
        let values = values?;
        let size = if is_rows { SampleSize::Rows } else { SampleSize::Percent }(values[0].clone());
        self.cx.at(place, |cx| sample(cx, rows, size, values.get(2).cloned(), values[1].clone()))
    }

    pub(super) fn sample_last_item(&mut self, clause: &'q TableSampleKind) -> Result<()> {
        let (TableSampleKind::BeforeTableAlias(clause) | TableSampleKind::AfterTableAlias(clause)) = clause;
        let Some(sample) = clause.offset.as_ref().and_then(sample_in) else {
            self.refuse(format!("the sample `{clause}`"));
            return Ok(());
        };
        let mut item = self.last_item()?;
        let rows = self.sample(Relation { node: item.node, fields: vec![], order: item.order }, sample)?;
        (item.node, item.order) = (rows.node, rows.order);
        self.scope.level.from.push(item);
        Ok(())
    }
}
