//! Builds the operators with one input, keeps track of enclosing queries, and shares repeated sub-plans.

use std::mem;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::{Column, DFSchema, DFSchemaRef, ScalarValue};
use datafusion_expr::{
    Aggregate, Distinct, EmptyRelation, Expr, Filter, GroupingSet, Limit, LogicalPlan, Projection, Sort, SortExpr,
    SubqueryAlias, Values, Window, lit,
};
use itertools::Itertools;

use super::{bug, wrong};
use crate::frontend::translate::HIDDEN;
use crate::frontend::{Catalog, MAX_DEPTH, too_deep};
use crate::{Diagnostic, Error, Result};

/// How many operators and expressions a plan may have, counting those of a shared part once for each use.
pub(super) const MAX_SIZE: usize = 1_000_000;

/// A relation, and those of its columns that the foreign operator gives, in its order.
#[derive(Clone)]
pub(super) struct Rows {
    pub plan: Arc<LogicalPlan>,
    pub columns: Vec<Column>,
}

/// A relation that uses no enclosing query, and so means the same wherever it stands.
#[derive(Clone)]
pub(super) struct Shared {
    rows: Rows,
    size: usize,
}

/// The builder's state before a relation that may be shared.
pub(super) struct Before {
    size: usize,
    outermost_used: usize,
}

pub(super) struct Builder<'a> {
    pub catalog: &'a dyn Catalog,
    /// What we lack, and have gone on without so as to find the rest.
    pub refused: Vec<Diagnostic>,
    /// Each table that is read, with the plan's fullest name for it.
    pub tables: Vec<(String, Vec<String>)>,
    /// The outermost enclosing query whose columns have been used.
    pub outermost_used: usize,
    /// The number of operators that have been entered and not left.
    depth: usize,
    size: usize,
    names: usize,
}

pub(super) fn too_large() -> Error {
    Error::Limit(format!("with its shared parts written out, the plan has over {MAX_SIZE} operators and expressions"))
}

pub(super) fn null() -> Expr {
    lit(ScalarValue::Null)
}

pub(super) fn schema_of<'c>(columns: impl IntoIterator<Item = &'c Column>) -> Result<DFSchemaRef> {
    let fields = columns.into_iter().map(|column| Field::new(&column.name, DataType::Null, true)).collect_vec();
    DFSchema::try_from(Schema::new(fields)).map(Arc::new).map_err(bug)
}

impl Rows {
    pub fn values(&self) -> Vec<Expr> {
        self.columns.iter().cloned().map(Expr::Column).collect()
    }

    fn then(self, operator: impl FnOnce(Arc<LogicalPlan>) -> LogicalPlan) -> Self {
        Self { plan: operator(self.plan).into(), columns: self.columns }
    }

    pub fn filter(self, conditions: impl IntoIterator<Item = Expr>) -> Self {
        match super::calls::all(conditions) {
            Some(condition) => self.then(|input| LogicalPlan::Filter(Filter::new(condition, input))),
            None => self,
        }
    }

    pub fn sort(self, keys: Vec<SortExpr>) -> Self {
        if keys.is_empty() {
            self
        } else {
            self.then(|input| LogicalPlan::Sort(Sort { expr: keys, input, fetch: None }))
        }
    }

    pub fn limit(self, skip: Option<Expr>, fetch: Option<Expr>) -> Self {
        if skip.is_none() && fetch.is_none() {
            return self;
        }
        self.then(|input| LogicalPlan::Limit(Limit { skip: skip.map(Box::new), fetch: fetch.map(Box::new), input }))
    }

    /// Adds a column for each window function.
    pub fn windows(mut self, calls: Vec<(Column, Expr)>) -> Result<Self> {
        let window = |(_, call): &(Column, Expr)| match call {
            Expr::WindowFunction(call) => Some((call.params.partition_by.clone(), call.params.order_by.clone())),
            _ => None,
        };
        for (_, run) in &calls.into_iter().chunk_by(window) {
            let (columns, calls): (Vec<_>, Vec<_>) = run.unzip();
            let schema = schema_of(self.plan.schema().columns().iter().chain(&columns))?;
            self.plan = LogicalPlan::Window(Window { input: self.plan, window_expr: calls, schema }).into();
            self.columns.extend(columns);
        }
        Ok(self)
    }
}

impl<'a> Builder<'a> {
    pub fn new(catalog: &'a dyn Catalog) -> Self {
        let (refused, tables) = Default::default();
        Self { catalog, refused, tables, outermost_used: usize::MAX, depth: 0, size: 0, names: 0 }
    }

    /// Counts an operator or an expression, until [`Self::leave`].
    pub fn enter(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(too_deep()) } else { self.grow(1) }
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    fn grow(&mut self, more: usize) -> Result<()> {
        self.size += more;
        if self.size > MAX_SIZE { Err(too_large()) } else { Ok(()) }
    }

    /// A column that is shown by this name, and is no other.
    pub fn fresh(&mut self, name: &str) -> Column {
        self.names += 1;
        Column::new_unqualified(format!("{}{HIDDEN}{}", name.split(HIDDEN).next().unwrap_or(name), self.names))
    }

    fn name_for(&mut self, value: &Expr) -> Column {
        self.fresh(match value {
            Expr::Column(column) => &column.name,
            Expr::Alias(alias) => &alias.name,
            _ => "value",
        })
    }

    /// A plan whose columns are just these values.
    pub fn project(&mut self, input: Rows, values: Vec<Expr>) -> Result<Rows> {
        let columns = values.iter().map(|value| self.name_for(value)).collect_vec();
        let projection = Projection::try_new_with_schema(values, input.plan, schema_of(&columns)?).map_err(bug)?;
        Ok(Rows { plan: LogicalPlan::Projection(projection).into(), columns })
    }

    /// The same rows, from a plan that has no other columns.
    pub fn exact(&mut self, rows: Rows) -> Result<Rows> {
        let values = rows.values();
        self.project(rows, values)
    }

    /// The query's result.
    pub fn named<'n>(&mut self, rows: Rows, names: impl IntoIterator<Item = &'n String>) -> Result<Rows> {
        let values = rows.values().into_iter().zip(names).map(|(value, name)| value.alias(name)).collect();
        self.project(rows, values)
    }

    pub fn distinct(&mut self, rows: Rows) -> Result<Rows> {
        Ok(self.exact(rows)?.then(|input| LogicalPlan::Distinct(Distinct::All(input))))
    }

    /// These rows. Without any, the columns have the given types.
    pub fn values(&mut self, types: &[DataType], rows: Vec<Vec<Expr>>) -> Result<Rows> {
        if let Some(row) = rows.iter().find(|row| row.len() != types.len()) {
            return wrong(format!("a row of {} values is in a table of {} columns", row.len(), types.len()));
        }
        if rows.is_empty() {
            let one = EmptyRelation { produce_one_row: true, schema: schema_of([])? };
            let none = Rows { plan: LogicalPlan::EmptyRelation(one).into(), columns: vec![] }.filter([lit(false)]);
            return self.project(none, types.iter().map(|ty| super::calls::cast(null(), ty)).collect());
        }
        // `translate` takes a bare cast here for the binder's, and drops it.
        let typed = |(value, ty)| super::calls::cast(value, ty).alias("value");
        let values = rows.into_iter().map(|row| row.into_iter().zip(types).map(typed).collect()).collect();
        let columns = types.iter().map(|_| self.fresh("value")).collect_vec();
        Ok(Rows { plan: LogicalPlan::Values(Values { schema: schema_of(&columns)?, values }).into(), columns })
    }

    /// Gives the keys and then the calls. With `sets`, which hold positions in `keys`, a column between them has a bit
    /// for each key that a row's set lacks, the first key's highest.
    pub fn aggregate(
        &mut self,
        input: Rows,
        keys: &[Expr],
        sets: Option<&[Vec<usize>]>,
        calls: Vec<Expr>,
    ) -> Result<Rows> {
        let (group, used, mut all) = match sets {
            None => (keys.iter().unique().cloned().collect(), keys.iter().unique().collect_vec(), vec![]),
            Some(sets) => {
                let listed = sets.iter().map(|set| set.iter().map(|&at| keys[at].clone()).unique().collect());
                let used = sets.iter().flatten().map(|&at| &keys[at]).unique().collect();
                let bits = self.aggregation("grouping", keys.into());
                (vec![Expr::GroupingSet(GroupingSet::GroupingSets(listed.collect()))], used, vec![bits])
            }
        };
        all.extend(calls);
        let wanted = all.len();
        // DataFusion takes no aggregate that is without columns.
        all.extend((wanted == 0).then(|| self.aggregation("count", vec![lit(1)])));
        let key_columns = used.iter().map(|key| self.name_for(key)).collect_vec();
        let unread = sets.map(|_| self.fresh("set"));
        let results = all.iter().map(|call| self.name_for(call)).collect_vec();
        let schema = schema_of(key_columns.iter().chain(&unread).chain(&results))?;
        let column = |key: &Expr| match used.iter().position(|it| *it == key) {
            Some(at) => Ok(key_columns[at].clone()),
            None => wrong("a key of an aggregate is in none of its groupings"),
        };
        let mut columns: Vec<_> = keys.iter().map(column).try_collect()?;
        columns.extend(results.into_iter().take(wanted));
        let aggregate = Aggregate::try_new_with_schema(input.plan, group, all, schema).map_err(bug)?;
        Ok(Rows { plan: LogicalPlan::Aggregate(aggregate).into(), columns })
    }

    pub fn before_sharing(&mut self) -> Before {
        Before { size: self.size, outermost_used: mem::replace(&mut self.outermost_used, usize::MAX) }
    }

    /// Nothing if the rows, which were built since `before`, use one of the `enclosing` queries.
    pub fn share(&mut self, rows: &Rows, before: Before, enclosing: usize) -> Option<Shared> {
        let is_correlated = self.outermost_used < enclosing;
        self.outermost_used = self.outermost_used.min(before.outermost_used);
        (!is_correlated)
            .then(|| Shared { rows: rows.clone(), size: mem::replace(&mut self.size, before.size) - before.size })
    }

    /// One use of a shared relation. `translate` computes once what lies under several aliases.
    pub fn refer(&mut self, shared: Shared) -> Result<Rows> {
        self.grow(shared.size)?;
        let alias = SubqueryAlias::try_new(shared.rows.plan, "shared").map_err(bug)?;
        self.exact(Rows { plan: LogicalPlan::SubqueryAlias(alias).into(), columns: shared.rows.columns })
    }
}
