//! The relations with at most one input.

use itertools::Itertools;
use prost::Message;
use substrait_prost::expression::RexType;
use substrait_prost::fetch_rel::{CountMode, OffsetMode};
use substrait_prost::read_rel::ReadType;
use substrait_prost::rel::RelType;
use substrait_prost::rel_common::EmitKind;
use substrait_prost::sort_field::{SortDirection, SortKind};
use substrait_prost::{Expression, FetchRel, ProjectRel, ReadRel, Rel, SortField, plan_rel};

use super::{Reader, field_at, kind_of, literal, required, types};
use crate::Result;
use crate::build::Typed;
use crate::build::relation::{Field, Projected, Relation, slice, sort_keys};
use crate::build::set::typed_values;
use crate::frontend::import::{lacking, wrong};
use crate::node::SortOrder;

impl Reader<'_> {
    pub(super) fn relation(&mut self, relation: Option<&Rel>) -> Result<Relation> {
        let relation = required(relation, "a relation's input")?;
        let kind = required(relation.rel_type.as_ref(), "the kind of a relation")?;
        self.nested(1, |this| match kind {
            RelType::Aggregate(_) | RelType::Reference(_) => this.shared(relation.encode_to_vec(), kind),
            _ => this.operator(kind),
        })
    }

    /// Most producers write a CTE out at each use. Its sums of floats must be the same at each.
    fn shared(&mut self, key: Vec<u8>, kind: &RelType) -> Result<Relation> {
        if let Some(rows) = self.repeats.use_again(self.cx, &key) {
            self.walk.size += self.walk.shared_sizes[&key];
            return Ok(rows);
        }
        let (mark, size) = (self.repeats.mark(), self.walk.size);
        let rows = self.operator(kind)?;
        self.walk.shared_sizes.insert(key.clone(), self.walk.size - size);
        Ok(self.repeats.share(self.cx, key, mark, rows, !self.walk.outer.is_empty()))
    }

    fn operator(&mut self, kind: &RelType) -> Result<Relation> {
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
                let keys = self.ordering(&sort.sorts, &input.fields)?;
                (input.sort(self.cx, sort_keys(keys)), &sort.common)
            }
            other => return lacking(format!("relations of the kind {}", kind_of(other))),
        };
        match common.as_ref().and_then(|common| common.emit_kind.as_ref()) {
            Some(EmitKind::Emit(emit)) => pick(rows, emit.output_mapping.iter().copied()),
            Some(EmitKind::Direct(_)) | None => Ok(rows),
        }
    }

    pub(super) fn filter(&mut self, input: Relation, condition: Option<&Expression>) -> Result<Relation> {
        let Some(condition) = condition else { return Ok(input) };
        let predicate = self.condition(condition, &input.fields).map(|condition| self.as_predicate(condition))?;
        Ok(input.filter(self.cx, predicate))
    }

    fn reference(&mut self, ordinal: i32) -> Result<Relation> {
        if self.walk.references.contains(&ordinal) {
            return wrong(format!("relation {ordinal} refers to itself"));
        }
        let referred = usize::try_from(ordinal).ok().and_then(|at| self.plan.relations.get(at)?.rel_type.as_ref());
        let input = match required(referred, &format!("relation {ordinal}, to which another refers,"))? {
            plan_rel::RelType::Rel(relation) => Some(relation),
            plan_rel::RelType::Root(root) => root.input.as_ref(),
        };
        self.walk.references.push(ordinal);
        let rows = self.relation(input)?;
        self.walk.references.pop();
        Ok(rows)
    }

    fn read(&mut self, read: &ReadRel) -> Result<Relation> {
        let columns = types::columns(required(read.base_schema.as_ref(), "the schema of a read")?)?;
        let rows = match required(read.read_type.as_ref(), "the table of a read")? {
            ReadType::NamedTable(table) => self.tables.scan(self.cx, &table.names, &columns)?,
            ReadType::VirtualTable(table) => {
                let mut rows = vec![];
                #[expect(deprecated)]
                for row in &table.values {
                    rows.push(row.fields.iter().map(|value| literal::read(self.cx, value)).try_collect()?);
                }
                for row in &table.expressions {
                    rows.push(self.terms(&row.fields, &[])?);
                }
                typed_values(self.cx, &columns, rows)?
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

    fn project(&mut self, project: &ProjectRel) -> Result<Relation> {
        let mut input = self.relation(project.input.as_deref())?;
        self.compute_windows(&mut input, &project.expressions)?;
        let mut items = vec![];
        for expression in &project.expressions {
            items.push(match &expression.rex_type {
                // A field of a type that we lack may pass through, as long as nothing reads it.
                Some(RexType::Selection(reference))
                    if let field = self.field(reference, &input.fields)?
                        && input.fields.contains(&field) =>
                {
                    (field.name.clone(), Projected::Field(field))
                }
                _ => ("value".into(), Projected::Value(self.value(expression, &input.fields)?)),
            });
        }
        Ok(input.extend(self.cx, items))
    }

    #[expect(deprecated)]
    fn fetch(&mut self, fetch: &FetchRel) -> Result<Relation> {
        let input = self.relation(fetch.input.as_deref())?;
        let offset = match &fetch.offset_mode {
            None => None,
            Some(OffsetMode::Offset(rows)) => Some(self.cx.literal(*rows)),
            Some(OffsetMode::OffsetExpr(rows)) => Some(self.value(rows, &[])?),
        };
        let count = match &fetch.count_mode {
            None | Some(CountMode::Count(-1)) => None,
            Some(CountMode::Count(rows)) => Some(self.cx.literal(*rows)),
            Some(CountMode::CountExpr(rows)) => Some(self.value(rows, &[])?),
        };
        slice(self.cx, offset, count).map(|slice| input.limit(self.cx, slice))
    }

    pub(super) fn ordering(&mut self, keys: &[SortField], fields: &[Field]) -> Result<Vec<(Typed, SortOrder)>> {
        let key = |key: &SortField| {
            let (descending, nulls_first) = match required(key.sort_kind, "the direction of a sort key")? {
                SortKind::ComparisonFunctionReference(_) => return lacking("sorting by a comparison function"),
                SortKind::Direction(direction) => match SortDirection::try_from(direction).unwrap_or_default() {
                    SortDirection::AscNullsFirst => (false, true),
                    // Any order brings equal keys together.
                    SortDirection::AscNullsLast | SortDirection::Clustered => (false, false),
                    SortDirection::DescNullsFirst => (true, true),
                    SortDirection::DescNullsLast => (true, false),
                    SortDirection::Unspecified => return wrong("the direction of a sort key is missing"),
                },
            };
            Ok((self.operand(key.expr.as_ref(), fields)?, SortOrder { descending, nulls_first }))
        };
        keys.iter().map(key).collect()
    }
}

fn pick(rows: Relation, positions: impl Iterator<Item = i32>) -> Result<Relation> {
    let fields = positions.map(|position| field_at(&rows.fields, position)).try_collect()?;
    Ok(Relation { fields, ..rows })
}
