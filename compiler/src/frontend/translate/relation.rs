//! The relational operators with at most one input, and the sharing of repeated sub-plans.

use std::mem;

use datafusion_common::DFSchema;
use datafusion_expr::{Distinct, DistinctOn, Expr, Limit, LogicalPlan, Sort, SortExpr, TableScan};
use itertools::Itertools;

use super::Translator;
use super::scope::{Content, Relation, Scope, as_column};
use crate::frontend::narrow;
use crate::node::{Comparison, Field, NodeId, Op, Scalar, Slice, SortOrder, TableSchema, Type, Value};
use crate::{Diagnostic, Result};

impl Translator<'_> {
    pub(super) fn relation(&mut self, plan: &LogicalPlan) -> Result<Relation> {
        let known = if self.repeated.is_empty() { None } else { self.repeated.get(plan).cloned() };
        let shared = match known {
            None => return crate::deeper(|| self.operator(plan)),
            Some(Some(shared)) => shared,
            Some(None) => {
                let before = mem::replace(&mut self.outermost_used, usize::MAX);
                let relation = crate::deeper(|| self.operator(plan))?;
                let is_correlated = self.outermost_used < self.outer.len();
                self.outermost_used = self.outermost_used.min(before);
                if is_correlated {
                    return Ok(relation);
                }
                self.repeated.insert(plan.clone(), Some(relation.clone()));
                relation
            }
        };
        let Relation { node, mut scope, order } = shared;
        let renames = self.dag.rename(scope.columns().into_iter().chain(order));
        let ungrouped = scope.behind.iter().filter(|field| field.content == Content::Ungrouped).cloned().collect();
        scope.rename(&renames);
        scope.behind = ungrouped;
        let order = order.and(renames.last()).map(|rename| rename.to);
        Ok(Relation { node: self.dag.add(Op::Reference(renames), [node]), scope, order })
    }

    fn operator(&mut self, plan: &LogicalPlan) -> Result<Relation> {
        match plan {
            LogicalPlan::TableScan(scan) => Ok(self.scan(scan)),
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Ok(self.one_row()),
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::Projection(projection) => {
                let input = self.relation(&projection.input)?;
                self.project(input, &projection.expr, &projection.schema)
            }
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.distinct_on(distinct),
            LogicalPlan::Filter(filter) => {
                let input = self.relation(&filter.input)?;
                let predicate = self.condition(&filter.predicate, &input.scope)?;
                Ok(Relation { node: self.dag.filter(input.node, [predicate]), ..input })
            }
            LogicalPlan::SubqueryAlias(alias) => Ok(self.relation(&alias.input)?.renamed(&alias.schema)),
            LogicalPlan::Subquery(subquery) => self.relation(&subquery.subquery),
            LogicalPlan::Join(join) => self.join(join, &Scope::default()),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let Relation { node, mut scope, .. } = self.relation(input)?;
                scope.fields.iter().try_for_each(|field| self.read(field).map(drop))?;
                let keys = scope.columns();
                for field in
                    scope.behind.iter_mut().filter(|it| it.content.column().is_none_or(|it| !keys.contains(&it)))
                {
                    field.content = Content::Ungrouped;
                }
                Ok(Relation { node: self.dag.aggregate(node, keys, []), scope, order: None })
            }
            LogicalPlan::Sort(sort) => self.sort(sort),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Union(union) => self.union(union),
            other => {
                self.lacking(other.display().to_string());
                other.inputs().into_iter().try_for_each(|input| self.relation(input).map(drop))?;
                Ok(self.stand_in(other.schema()))
            }
        }
    }

    pub(super) fn one_row(&mut self) -> Relation {
        let node = self.dag.add(Op::Values { columns: vec![], rows: [vec![]].into() }, []);
        Relation { node, scope: Scope::default(), order: None }
    }

    /// Takes the place of an unsupported relation, so that the rest of the query can be checked.
    pub(super) fn stand_in(&mut self, schema: &DFSchema) -> Relation {
        let (mut relation, null) = (self.one_row(), self.null());
        let content = Content::Column(self.materialize(&mut relation, [("", null.clone())])[0], null.arrow);
        Relation { scope: Scope::new(schema, std::iter::repeat(content)), ..relation }
    }

    fn scan(&mut self, scan: &TableScan) -> Relation {
        let narrowed = scan.source.downcast_ref::<narrow::Table>();
        let schema = narrowed.map_or_else(|| scan.source.schema(), |table| table.whole.clone());
        let is_shown = |at: &usize| narrowed.is_none_or(|table| table.shown.binary_search(at).is_ok());
        let field =
            |it: &arrow::datatypes::FieldRef| Field { name: it.name().clone(), ty: Type::from_arrow(it.data_type()) };
        let fields = schema.fields().iter().map(field).collect();
        let table = self.dag.add_table(TableSchema { name: scan.table_name.to_string(), fields });
        let (mut columns, mut contents) = (vec![], vec![]);
        for (position, field) in schema.fields().iter().enumerate().filter(|(at, _)| is_shown(at)) {
            let arrow = field.data_type().clone();
            contents.push(match Type::from_arrow(&arrow) {
                Some(ty) => {
                    let column = self.dag.new_column(field.name(), ty);
                    columns.push((column, position));
                    Content::Column(column, arrow)
                }
                None => Content::Opaque(arrow),
            });
        }
        let order = Some(self.dag.new_column("row", Type::Int64));
        let node = self.dag.add(Op::Scan { table, columns, ordinal: order }, []);
        Relation { node, scope: Scope::new(&scan.projected_schema, contents), order }
    }

    pub(super) fn project(&mut self, mut input: Relation, items: &[Expr], schema: &DFSchema) -> Result<Relation> {
        let (mut contents, mut values) = (vec![], vec![]);
        for (item, field) in items.iter().zip(schema.fields()) {
            let named = as_column(item).and_then(|column| input.scope.find(column)).map(|field| &field.content);
            contents.push(named.filter(|content| **content != Content::Ungrouped).cloned());
            if contents.last() == Some(&None) {
                values.push((field.name().as_str(), self.expression(item, &input.scope)?));
            }
        }
        let columns = self.materialize(&mut input, values.iter().cloned());
        let mut computed = columns.into_iter().zip(values).map(|(column, (_, it))| Content::Column(column, it.arrow));
        let contents = contents.into_iter().filter_map(|content| content.or_else(|| computed.next()));
        let behind = [input.scope.fields, input.scope.behind].concat();
        Ok(Relation { scope: Scope { behind, ..Scope::new(schema, contents) }, ..input })
    }

    pub(super) fn sort_keys(&mut self, keys: &[SortExpr], scope: &Scope) -> Result<Vec<(NodeId, SortOrder)>> {
        let key = |key: &SortExpr| {
            Ok((
                self.expression(&key.expr, scope)?.node,
                SortOrder { descending: !key.asc, nulls_first: key.nulls_first },
            ))
        };
        Ok(keys.iter().map(key).collect::<Result<Vec<_>>>()?.into_iter().unique_by(|(key, _)| *key).collect())
    }

    fn sort(&mut self, sort: &Sort) -> Result<Relation> {
        let input = self.relation(&sort.input)?;
        let keys = self.sort_keys(&sort.expr, &input.scope)?;
        let (node, ordinal) =
            self.dag.sort(input.node, keys, Slice { offset: 0, fetch: sort.fetch.map(|rows| rows as u64) });
        Ok(Relation { node, order: Some(ordinal), ..input })
    }

    /// The first row of each key, by `ORDER BY` or else in the input's own order.
    fn distinct_on(&mut self, distinct: &DistinctOn) -> Result<Relation> {
        let mut input = self.relation(&distinct.input)?;
        let on: Vec<_> = distinct.on_expr.iter().map(|key| self.expression(key, &input.scope)).try_collect()?;
        let keys = self.sort_keys(distinct.sort_expr.as_deref().unwrap_or_default(), &input.scope)?;
        let mut within = keys.iter().copied().filter(|(key, _)| on.iter().all(|on| on.node != *key)).collect_vec();
        within.extend(
            input.order.filter(|_| within.is_empty()).map(|order| (self.dag.column(order), SortOrder::default())),
        );
        let (on, number) = (
            self.materialize(&mut input, on.into_iter().map(|key| ("key", key))),
            self.dag.new_column("number", Type::Int64),
        );
        let numbered = self.dag.number_rows(input.node, &on, within, number);
        let (number, zero) = (self.dag.column(number), self.dag.literal(0_i64));
        let is_first = self.dag.compare(Comparison::Equal, number, zero);
        (input.node, input.order) = (self.dag.filter(numbered, [is_first]), None);
        if !keys.is_empty() {
            let (node, ordinal) = self.dag.sort(input.node, keys, Slice::default());
            (input.node, input.order) = (node, Some(ordinal));
        }
        self.project(input, &distinct.select_expr, &distinct.schema)
    }

    fn limit(&mut self, limit: &Limit) -> Result<Relation> {
        let input = self.relation(&limit.input)?;
        let offset = self.row_count(limit.skip.as_deref(), "OFFSET")?.unwrap_or(0);
        let slice = Slice { offset, fetch: self.row_count(limit.fetch.as_deref(), "LIMIT")? };
        let node = match self.dag[input.node].op {
            _ if slice == Slice::default() => input.node,
            Op::Sort { ordinal, slice: whole } if whole == Slice::default() => {
                self.dag.add(Op::Sort { ordinal, slice }, self.dag[input.node].children.clone())
            }
            _ => self.dag.add(Op::Limit { slice, order: input.order }, [input.node]),
        };
        Ok(Relation { node, ..input })
    }

    fn row_count(&mut self, count: Option<&Expr>, clause: &str) -> Result<Option<u64>> {
        let Some(count) = count else { return Ok(None) };
        let count = self.expression(count, &Scope::default())?;
        let around = mem::replace(&mut self.span, self.source.find(clause));
        let rows = match self.literal_of(count.node) {
            Some(Scalar { value: Value::Null, .. }) => None,
            Some(&Scalar { value: Value::Exact(rows @ 0..), .. }) if count.is_whole() => {
                Some(rows.try_into().unwrap_or(u64::MAX))
            }
            Some(other) => return self.invalid(format!("{clause} must be a whole number of rows, not {other}")),
            None => {
                let problem = Diagnostic::new(format!("{clause} with a parameter, or other than a constant"));
                self.unsupported.push(problem.at(self.span).with_help("write the number of rows into the query"));
                None
            }
        };
        self.span = around;
        Ok(rows)
    }
}
