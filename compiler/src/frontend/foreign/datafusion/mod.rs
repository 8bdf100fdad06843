//! Reads a logical plan that DataFusion's binder, builder or optimiser made.

mod expression;
mod join;
mod limits;

use datafusion_common::{Column, DFSchemaRef};
use datafusion_expr::expr::WindowFunction;
use datafusion_expr::utils::grouping_set_to_exprlist;
use datafusion_expr::{Aggregate, Distinct, DistinctOn, Expr, GroupingSet, LogicalPlan, TableScan, lit};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::build::{Builder, Rows, Shared};
use super::calls::window_function;
use super::{lacking, wrong};
use crate::{Error, Result};

/// More than `translate` takes, so that it words the refusal of a larger cube.
const MOST_LISTED_SETS: usize = 4096;

/// Our column for each field of one of DataFusion's schemas.
#[derive(Clone)]
struct Scope {
    schema: DFSchemaRef,
    columns: Vec<Column>,
}

struct Reader<'r, 'a> {
    builder: &'r mut Builder<'a>,
    /// The enclosing queries, outermost first.
    outer: Vec<Scope>,
    shared: FxHashMap<LogicalPlan, Shared>,
}

pub(super) fn read(plan: &LogicalPlan, builder: &mut Builder) -> Result<Rows> {
    limits::enforce(plan)?;
    let rows = Reader { builder, outer: vec![], shared: FxHashMap::default() }.relation(plan)?;
    builder.named(rows, plan.schema().fields().iter().map(|field| field.name()))
}

fn invalid(error: datafusion_common::DataFusionError) -> Error {
    Error::invalid(format!("the plan is not valid: {}", error.message()))
}

fn count(rows: Option<usize>) -> Option<Expr> {
    rows.map(|rows| lit(rows as u64))
}

impl Reader<'_, '_> {
    fn relation(&mut self, plan: &LogicalPlan) -> Result<Rows> {
        self.builder.enter()?;
        let rows = match plan {
            LogicalPlan::Aggregate(_) => self.once(plan, Self::operator)?,
            _ => self.operator(plan)?,
        };
        self.builder.leave();
        match (rows.columns.len(), plan.schema().fields().len()) {
            (given, declared) if given == declared => Ok(rows),
            (given, declared) => wrong(format!("`{}` gives {given} columns but declares {declared}", plan.display())),
        }
    }

    /// DataFusion writes a CTE or a view out at each use.
    fn once(&mut self, plan: &LogicalPlan, read: fn(&mut Self, &LogicalPlan) -> Result<Rows>) -> Result<Rows> {
        if let Some(shared) = self.shared.get(plan) {
            return self.builder.refer(shared.clone());
        }
        let before = self.builder.before_sharing();
        let rows = read(self, plan)?;
        let Some(shared) = self.builder.share(&rows, before, self.outer.len()) else { return Ok(rows) };
        self.shared.insert(plan.clone(), shared.clone());
        self.builder.refer(shared)
    }

    fn input(&mut self, plan: &LogicalPlan) -> Result<(Rows, Scope)> {
        let rows = self.relation(plan)?;
        let scope = Scope { schema: plan.schema().clone(), columns: rows.columns.clone() };
        Ok((rows, scope))
    }

    fn operator(&mut self, plan: &LogicalPlan) -> Result<Rows> {
        let types = || plan.schema().fields().iter().map(|field| field.data_type().clone()).collect_vec();
        let nothing = || Scope { schema: datafusion_common::DFSchema::empty().into(), columns: vec![] };
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::EmptyRelation(empty) => {
                let row = empty.produce_one_row.then(|| types().iter().map(|_| super::build::null()).collect());
                self.builder.values(&types(), row.into_iter().collect())
            }
            LogicalPlan::Values(values) => {
                let rows = values.values.iter().map(|row| self.expressions(row, &nothing())).try_collect()?;
                self.builder.values(&types(), rows)
            }
            LogicalPlan::Projection(projection) => {
                let (input, scope) = self.input(&projection.input)?;
                let values = self.expressions(&projection.expr, &scope)?;
                self.builder.project(input, values)
            }
            LogicalPlan::Filter(filter) => {
                let (input, scope) = self.input(&filter.input)?;
                Ok(input.filter([self.expression(&filter.predicate, &scope)?]))
            }
            LogicalPlan::Sort(sort) => {
                let (input, scope) = self.input(&sort.input)?;
                Ok(input.sort(self.sort_keys(&sort.expr, &scope)?).limit(None, count(sort.fetch)))
            }
            LogicalPlan::Limit(limit) => {
                let input = self.relation(&limit.input)?;
                let [skip, fetch] = [&limit.skip, &limit.fetch]
                    .map(|rows| rows.as_ref().map(|rows| self.expression(rows, &nothing())).transpose());
                Ok(input.limit(skip?, fetch?))
            }
            LogicalPlan::Window(window) => {
                let (input, scope) = self.input(&window.input)?;
                let calls = self.expressions(&window.window_expr, &scope)?;
                input.windows(calls.into_iter().map(|call| (self.builder.fresh("window"), call.unalias())).collect())
            }
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.relation(input)).try_collect()?;
                self.builder.union(inputs)
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let input = self.relation(input)?;
                self.builder.distinct(input)
            }
            LogicalPlan::Subquery(lateral) => {
                let input = self.relation(&lateral.subquery)?;
                let subquery = self.builder.subquery(input)?;
                Ok(Rows { columns: subquery.subquery.schema().columns(), plan: LogicalPlan::Subquery(subquery).into() })
            }
            LogicalPlan::Distinct(Distinct::On(on)) => self.distinct_on(on),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::SubqueryAlias(alias) => self.once(&alias.input, Self::relation),
            LogicalPlan::Repartition(repartition) => self.relation(&repartition.input),
            other => {
                let described = other.display().to_string();
                lacking(format!("the operator {}", described.split(':').next().unwrap_or_default()))
            }
        }
    }

    /// The filters come first, and may use columns that the projection lacks.
    fn scan(&mut self, scan: &TableScan) -> Result<Rows> {
        let whole = scan.source.schema();
        let mut fields = scan.projection.clone().unwrap_or_else(|| (0..whole.fields().len()).collect());
        let projected = fields.clone();
        for column in scan.filters.iter().flat_map(Expr::column_refs).sorted() {
            fields.extend(whole.index_of(&column.name));
        }
        let fields = fields.into_iter().unique().collect_vec();
        let Ok(read) = whole.project(&fields) else { return wrong("a scan projects a column that its table lacks") };
        let columns =
            read.fields().iter().map(|field| (field.name().as_str(), field.data_type().clone())).collect_vec();
        let rows = self.builder.scan(&scan.table_name.to_vec(), &columns)?;
        let schema = datafusion_common::DFSchema::try_from_qualified_schema(scan.table_name.clone(), &read);
        let scope = Scope { schema: schema.map_err(invalid)?.into(), columns: rows.columns.clone() };
        let rows = rows.filter(self.expressions(&scan.filters, &scope)?).limit(count(scan.skip), count(scan.fetch));
        let column = |field: &usize| Some(scope.columns[fields.iter().position(|it| it == field)?].clone());
        Ok(Rows { columns: projected.iter().filter_map(column).collect(), ..rows })
    }

    fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Rows> {
        let (input, scope) = self.input(&aggregate.input)?;
        let written = grouping_set_to_exprlist(&aggregate.group_expr).map_err(invalid)?;
        let positions =
            |keys: &[Expr]| keys.iter().filter_map(|key| written.iter().position(|it| *it == key)).collect_vec();
        let sets = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
                Some(sets.iter().map(|set| positions(set)).collect_vec())
            }
            [Expr::GroupingSet(GroupingSet::Rollup(keys))] => {
                Some((0..=keys.len()).rev().map(|kept| positions(&keys[..kept])).collect())
            }
            [Expr::GroupingSet(GroupingSet::Cube(keys))] => {
                Some(positions(keys).into_iter().powerset().take(MOST_LISTED_SETS).collect())
            }
            _ => None,
        };
        let keys: Vec<_> = written.iter().map(|key| self.expression(key, &scope).map(Expr::unalias)).try_collect()?;
        let calls = self.expressions(&aggregate.aggr_expr, &scope)?;
        self.builder.aggregate(input, &keys, sets.as_deref(), calls)
    }

    /// The first row of each group, by a window.
    fn distinct_on(&mut self, on: &DistinctOn) -> Result<Rows> {
        let (input, scope) = self.input(&on.input)?;
        let keys = self.sort_keys(on.sort_expr.as_deref().unwrap_or_default(), &scope)?;
        let Some(row_number) = window_function("row_number") else { return lacking("DISTINCT ON") };
        let mut call = WindowFunction::new(row_number, vec![]);
        (call.params.partition_by, call.params.order_by) = (self.expressions(&on.on_expr, &scope)?, keys.clone());
        let number = self.builder.fresh("number");
        let firsts = input.windows(vec![(number.clone(), call.into())])?.filter([Expr::from(number).eq(lit(1))]);
        let values = self.expressions(&on.select_expr, &scope)?;
        self.builder.project(firsts.sort(keys), values)
    }
}
