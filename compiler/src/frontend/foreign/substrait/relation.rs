//! The relations with at most one input.

use datafusion_common::Column;
use datafusion_expr::{Expr, SortExpr, lit};
use itertools::Itertools;
use prost::Message;
use substrait_prost::fetch_rel::{CountMode, OffsetMode};
use substrait_prost::read_rel::ReadType;
use substrait_prost::rel::RelType;
use substrait_prost::rel_common::EmitKind;
use substrait_prost::sort_field::{SortDirection, SortKind};
use substrait_prost::{Expression, FetchRel, ProjectRel, ReadRel, Rel, SortField, plan_rel};

use super::function::as_predicate;
use super::{Reader, column_at, kind_of, literal, required, types};
use crate::Result;
use crate::frontend::foreign::build::Rows;
use crate::frontend::foreign::{lacking, wrong};

impl Reader<'_, '_> {
    pub(super) fn relation(&mut self, relation: Option<&Rel>) -> Result<Rows> {
        let relation = required(relation, "a relation's input")?;
        let kind = required(relation.rel_type.as_ref(), "the kind of a relation")?;
        self.builder.enter()?;
        let windows = self.windows.take();
        let rows = match kind {
            RelType::Aggregate(_) | RelType::Reference(_) => self.once(relation.encode_to_vec(), kind)?,
            _ => self.operator(kind)?,
        };
        self.windows = windows;
        self.builder.leave();
        Ok(rows)
    }

    /// Most producers write a CTE out at each use. Its sums of floats must be the same at each.
    fn once(&mut self, key: Vec<u8>, kind: &RelType) -> Result<Rows> {
        if let Some(shared) = self.shared.get(&key) {
            return self.builder.refer(shared.clone());
        }
        let before = self.builder.before_sharing();
        let rows = self.operator(kind)?;
        let Some(shared) = self.builder.share(&rows, before, self.outer.len()) else { return Ok(rows) };
        self.shared.insert(key, shared.clone());
        self.builder.refer(shared)
    }

    fn operator(&mut self, kind: &RelType) -> Result<Rows> {
        let (rows, common) = match kind {
            RelType::Read(read) => (self.read(read)?, &read.common),
            RelType::Project(project) => (self.project(project)?, &project.common),
            RelType::Fetch(fetch) => (self.fetch(fetch)?, &fetch.common),
            RelType::Aggregate(aggregate) => (self.aggregate(aggregate)?, &aggregate.common),
            RelType::Window(window) => (self.window_relation(window)?, &window.common),
            RelType::Join(join) => (self.join(join)?, &join.common),
            RelType::Cross(cross) => (self.cross(cross)?, &cross.common),
            RelType::Set(set) => (self.set(set)?, &set.common),
            RelType::Reference(reference) => (self.reference(reference.subtree_ordinal)?, &None),
            RelType::Filter(filter) => {
                let input = self.relation(filter.input.as_deref())?;
                let condition = required(filter.condition.as_deref(), "a filter's condition")?;
                (self.filter(input, Some(condition))?, &filter.common)
            }
            RelType::Sort(sort) => {
                let input = self.relation(sort.input.as_deref())?;
                let keys = self.sort_keys(&sort.sorts, &input.columns)?;
                (input.sort(keys), &sort.common)
            }
            other => return lacking(format!("relations of the kind {}", kind_of(other))),
        };
        match common.as_ref().and_then(|common| common.emit_kind.as_ref()) {
            Some(EmitKind::Emit(emit)) => pick(rows, emit.output_mapping.iter().copied()),
            Some(EmitKind::Direct(_)) | None => Ok(rows),
        }
    }

    pub(super) fn filter(&mut self, input: Rows, condition: Option<&Expression>) -> Result<Rows> {
        let condition = condition.map(|condition| self.expression(condition, &input.columns)).transpose()?;
        Ok(input.filter(condition.map(as_predicate)))
    }

    fn reference(&mut self, ordinal: i32) -> Result<Rows> {
        if self.open.contains(&ordinal) {
            return wrong(format!("relation {ordinal} refers to itself"));
        }
        let referred = usize::try_from(ordinal).ok().and_then(|at| self.plan.relations.get(at)?.rel_type.as_ref());
        let input = match required(referred, &format!("relation {ordinal}, to which another refers,"))? {
            plan_rel::RelType::Rel(relation) => Some(relation),
            plan_rel::RelType::Root(root) => root.input.as_ref(),
        };
        self.open.push(ordinal);
        let rows = self.relation(input)?;
        self.open.pop();
        Ok(rows)
    }

    fn read(&mut self, read: &ReadRel) -> Result<Rows> {
        let columns = types::columns(required(read.base_schema.as_ref(), "the schema of a read")?)?;
        let rows = match required(read.read_type.as_ref(), "the table of a read")? {
            ReadType::NamedTable(table) => self.builder.scan(&table.names, &columns)?,
            ReadType::VirtualTable(table) => {
                #[expect(deprecated)]
                let literals = table.values.iter().map(|row| row.fields.iter().map(literal::read).collect());
                let mut rows: Vec<Vec<Expr>> = literals.try_collect()?;
                for row in &table.expressions {
                    rows.push(self.expressions(&row.fields, &[])?);
                }
                let (names, types): (Vec<_>, Vec<_>) =
                    columns.into_iter().map(|(name, ty)| (name.to_owned(), ty)).unzip();
                let rows = self.builder.values(&types, rows)?;
                self.builder.named(rows, &names)?
            }
            other => return lacking(format!("reads of the kind {}, in place of a named table", kind_of(other))),
        };
        let rows = self.filter(rows, read.filter.as_deref())?;
        let rows = self.filter(rows, read.best_effort_filter.as_deref())?;
        match read.projection.as_ref().and_then(|mask| mask.select.as_ref()).map(|select| &select.struct_items) {
            Some(items) if items.iter().any(|item| item.child.is_some()) => {
                lacking("a read of a part of a nested value")
            }
            Some(items) => pick(rows, items.iter().map(|item| item.field)),
            None => Ok(rows),
        }
    }

    fn project(&mut self, project: &ProjectRel) -> Result<Rows> {
        let input = self.relation(project.input.as_deref())?;
        self.windows = Some(vec![]);
        let values = [input.values(), self.expressions(&project.expressions, &input.columns)?].concat();
        let input = input.windows(self.windows.take().unwrap_or_default())?;
        self.builder.project(input, values)
    }

    #[expect(deprecated)]
    fn fetch(&mut self, fetch: &FetchRel) -> Result<Rows> {
        let input = self.relation(fetch.input.as_deref())?;
        let skip = match &fetch.offset_mode {
            None => None,
            Some(OffsetMode::Offset(rows)) => Some(lit(*rows)),
            Some(OffsetMode::OffsetExpr(rows)) => Some(self.expression(rows, &[])?),
        };
        let count = match &fetch.count_mode {
            None | Some(CountMode::Count(-1)) => None,
            Some(CountMode::Count(rows)) => Some(lit(*rows)),
            Some(CountMode::CountExpr(rows)) => Some(self.expression(rows, &[])?),
        };
        Ok(input.limit(skip, count))
    }

    pub(super) fn sort_keys(&mut self, keys: &[SortField], columns: &[Column]) -> Result<Vec<SortExpr>> {
        let key = |key: &SortField| {
            let (ascending, nulls_first) = match required(key.sort_kind, "the direction of a sort key")? {
                SortKind::ComparisonFunctionReference(_) => return lacking("sorting by a comparison function"),
                SortKind::Direction(direction) => match SortDirection::try_from(direction).unwrap_or_default() {
                    SortDirection::AscNullsFirst => (true, true),
                    // Any order brings equal keys together.
                    SortDirection::AscNullsLast | SortDirection::Clustered => (true, false),
                    SortDirection::DescNullsFirst => (false, true),
                    SortDirection::DescNullsLast => (false, false),
                    SortDirection::Unspecified => return wrong("the direction of a sort key is missing"),
                },
            };
            Ok(self.operand(key.expr.as_ref(), columns)?.sort(ascending, nulls_first))
        };
        keys.iter().map(key).collect()
    }
}

fn pick(rows: Rows, positions: impl Iterator<Item = i32>) -> Result<Rows> {
    let columns = positions.map(|position| column_at(&rows.columns, position)).try_collect()?;
    Ok(Rows { columns, ..rows })
}
