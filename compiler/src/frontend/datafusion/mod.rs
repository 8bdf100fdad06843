//! Reads a logical plan that DataFusion's binder, builder or optimiser made.
//!
//! Its names are resolved, but its types are not relied on. The builder works them out, because DataFusion's own
//! coercion would cast floats to decimals and whole columns to their literals' types.

mod call;
mod expression;
mod join;
mod limits;

use arrow::datatypes::{DataType, Schema};
use datafusion_common::{DFSchema, DFSchemaRef, DataFusionError};
use datafusion_expr::{Distinct, Expr, LogicalPlan, TableScan};
use itertools::Itertools;

use super::Catalog;
use super::import::{Tables, lacking, named_result, wrong};
use crate::build::Builder;
use crate::build::interval::Term;
use crate::build::relation::{Field, Projected, Relation, slice, sort_keys};
use crate::build::set::{typed_values, union_all};
use crate::build::share::{Repeats, plan_with_repeats};
use crate::node::{Plan, Slice};
use crate::{Error, Result};

/// Our field for each of those in one of DataFusion's schemas.
#[derive(Clone)]
struct Scope {
    schema: DFSchemaRef,
    fields: Vec<Field>,
}

/// `'p` is the life of DataFusion's plan.
struct Reader<'r, 'p> {
    cx: &'r mut Builder,
    tables: Tables<'r>,
    repeats: &'r mut Repeats<&'p LogicalPlan>,
    /// The enclosing queries, outermost first.
    outer: Vec<Scope>,
}

pub(super) fn bind(plan: &LogicalPlan, catalog: &dyn Catalog) -> Result<Plan> {
    limits::enforce(plan)?;
    plan_with_repeats(|cx, repeats| {
        let rows = Reader { cx, tables: Tables::new(catalog), repeats, outer: vec![] }.relation(plan)?;
        named_result(rows, plan.schema().fields().iter().map(|field| field.name()))
    })
}

fn invalid(error: DataFusionError) -> Error {
    Error::invalid(format!("the plan is not valid: {}", error.message()))
}

fn fixed_slice(skip: Option<usize>, fetch: Option<usize>) -> Slice {
    Slice { offset: skip.unwrap_or(0) as u64, fetch: fetch.map(|rows| rows as u64) }
}

impl<'p> Reader<'_, 'p> {
    fn relation(&mut self, plan: &'p LogicalPlan) -> Result<Relation> {
        let rows = match plan {
            LogicalPlan::SubqueryAlias(alias) => self.shared(&alias.input)?,
            LogicalPlan::Aggregate(_) => self.shared(plan)?,
            _ => self.operator(plan)?,
        };
        match (rows.fields.len(), plan.schema().fields().len()) {
            (given, declared) if given == declared => Ok(rows),
            (given, declared) => wrong(format!("`{}` gives {given} columns but declares {declared}", plan.display())),
        }
    }

    /// DataFusion writes a CTE or a view out at each use.
    fn shared(&mut self, plan: &'p LogicalPlan) -> Result<Relation> {
        if let Some(rows) = self.repeats.use_again(self.cx, &plan) {
            return Ok(rows);
        }
        let (mark, rows) = (self.repeats.mark(), self.operator(plan)?);
        Ok(self.repeats.share(self.cx, plan, mark, rows, !self.outer.is_empty()))
    }

    fn input(&mut self, plan: &'p LogicalPlan) -> Result<(Relation, Scope)> {
        let rows = self.relation(plan)?;
        let scope = Scope { schema: plan.schema().clone(), fields: rows.fields.clone() };
        Ok((rows, scope))
    }

    fn operator(&mut self, plan: &'p LogicalPlan) -> Result<Relation> {
        let nothing = Scope { schema: DFSchema::empty().into(), fields: vec![] };
        Ok(match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan)?,
            LogicalPlan::EmptyRelation(empty) => {
                let row = vec![Term::Value(self.cx.null()); empty.schema.fields().len()];
                typed_values(
                    self.cx,
                    &columns_of(empty.schema.as_arrow()),
                    Vec::from_iter(empty.produce_one_row.then_some(row)),
                )?
            }
            LogicalPlan::Values(values) => {
                let rows = values.values.iter().map(|row| self.terms(row, &nothing)).try_collect()?;
                typed_values(self.cx, &columns_of(values.schema.as_arrow()), rows)?
            }
            LogicalPlan::Projection(projection) => {
                let (input, scope) = self.input(&projection.input)?;
                self.project(input, &projection.expr, &scope)?
            }
            LogicalPlan::Filter(filter) => {
                let (input, scope) = self.input(&filter.input)?;
                self.condition(&filter.predicate, &scope).map(|condition| input.filter(self.cx, condition))?
            }
            LogicalPlan::Sort(sort) => {
                let (input, scope) = self.input(&sort.input)?;
                let keys = sort_keys(self.ordering(&sort.expr, &scope)?);
                input.sort(self.cx, keys).limit(self.cx, fixed_slice(None, sort.fetch))
            }
            LogicalPlan::Limit(limit) => {
                let input = self.relation(&limit.input)?;
                let offset = self.values(limit.skip.as_deref(), &nothing)?.pop();
                let count = self.values(limit.fetch.as_deref(), &nothing)?.pop();
                slice(self.cx, offset, count).map(|slice| input.limit(self.cx, slice))?
            }
            LogicalPlan::Union(union) if union.inputs.is_empty() => return wrong("a set operation has no input"),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.relation(input)).try_collect()?;
                union_all(self.cx, inputs)?
            }
            LogicalPlan::Distinct(Distinct::All(input)) => self.relation(input)?.distinct(self.cx),
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                let (input, scope) = self.input(&distinct.input)?;
                let on = self.values(&distinct.on_expr, &scope)?;
                let keys = sort_keys(self.ordering(distinct.sort_expr.as_deref().unwrap_or_default(), &scope)?);
                let firsts = input.distinct_on(self.cx, on, keys);
                self.project(firsts, &distinct.select_expr, &scope)?
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Window(window) => self.window(window)?,
            LogicalPlan::Join(join) => self.join(join)?,
            LogicalPlan::SubqueryAlias(_) => self.relation(plan)?,
            LogicalPlan::Subquery(lateral) => self.relation(&lateral.subquery)?,
            LogicalPlan::Repartition(repartition) => self.relation(&repartition.input)?,
            other => {
                let described = other.display().to_string();
                return lacking(format!("the operator {}", described.split(':').next().unwrap_or_default()));
            }
        })
    }

    fn project(&mut self, input: Relation, expressions: &'p [Expr], scope: &Scope) -> Result<Relation> {
        let mut items = vec![];
        for expression in expressions {
            let name = if let Expr::Alias(alias) = expression { alias.name.as_str() } else { "value" };
            items.push(match expression::unaliased(expression) {
                // A field of a type that we lack may pass through, as long as nothing reads it.
                Expr::Column(column) if let Some(field) = scope.find(column)? => {
                    (field.name.clone(), Projected::Field(field.clone()))
                }
                _ => (name.into(), Projected::Value(self.value(expression, scope)?)),
            });
        }
        Ok(input.project(self.cx, items))
    }

    /// The filters come first, and may use columns that the projection lacks.
    fn scan(&mut self, scan: &'p TableScan) -> Result<Relation> {
        let whole = scan.source.schema();
        let mut positions = scan.projection.clone().unwrap_or_else(|| (0..whole.fields().len()).collect());
        let projected = positions.clone();
        for column in scan.filters.iter().flat_map(Expr::column_refs).sorted() {
            positions.extend(whole.index_of(&column.name));
        }
        let positions = positions.into_iter().unique().collect_vec();
        let Ok(read) = whole.project(&positions) else { return wrong("a scan projects a column that its table lacks") };
        let mut rows = self.tables.scan(self.cx, &scan.table_name.to_vec(), &columns_of(&read))?;
        let schema = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &read);
        let scope = Scope { schema: schema.map_err(invalid)?.into(), fields: rows.fields.clone() };
        for filter in &scan.filters {
            rows = self.condition(filter, &scope).map(|condition| rows.filter(self.cx, condition))?;
        }
        let field = |position: &usize| Some(scope.fields[positions.iter().position(|it| it == position)?].clone());
        rows.fields = projected.iter().filter_map(field).collect();
        Ok(rows.limit(self.cx, fixed_slice(scan.skip, scan.fetch)))
    }
}

fn columns_of(schema: &Schema) -> Vec<(&str, DataType)> {
    schema.fields().iter().map(|field| (field.name().as_str(), field.data_type().clone())).collect()
}
