//! Reads DataFusion's logical plan, and calls [`crate::build`] for each of its operators and expressions.
//!
//! The plan arrives with its names resolved but its types not coerced. The builder works the types out, because
//! DataFusion's own coercion would cast floats to decimals and whole columns to their literals' types.

mod expression;
mod grouping;
mod relation;
mod substrait;
mod tables;

use std::sync::Arc;

use datafusion_common::Column;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_expr::{Expr, LogicalPlan};
use rustc_hash::FxHashMap;

pub(super) use self::relation::has_lateral;
pub(super) use self::substrait::SUBSTRAIT_PREFIX;
pub(super) use self::tables::{Tables, with_tables};
use crate::build::Builder;
use crate::build::relation::{Field, Relation};
use crate::node::Plan;
use crate::{Error, Result, build};

/// Starts the suffix that makes a column's name unique. It is a noncharacter, which text does not hold.
pub(super) const HIDDEN: char = '\u{fdd0}';

struct Reader<'a> {
    cx: &'a mut Builder,
    /// The queries that enclose the current one, outermost first.
    outer: Vec<Scope>,
    /// The sub-plans that occur more than once, each with its relation once that is known.
    repeated: FxHashMap<LogicalPlan, Option<Input>>,
    /// The subqueries of the expressions over one scope. The binder copies one that is both a key and an item.
    recent: (Scope, Vec<(Arc<LogicalPlan>, Relation)>),
}

/// The field behind each of DataFusion's names. An input of an aggregate that is not one of its keys has none.
type Scope = Vec<(Column, Option<Field>)>;

#[derive(Clone)]
struct Input {
    rows: Relation,
    /// The fields of the operators below, which a subquery in a sort key or over an aggregate may still name.
    behind: Scope,
}

impl From<Relation> for Input {
    fn from(rows: Relation) -> Self {
        Self { rows, behind: vec![] }
    }
}

pub(super) fn translate(plan: &LogicalPlan) -> Result<Plan> {
    let repeated = repeated_plans(plan)?;
    build::plan(|cx| {
        let mut reader = Reader { cx, outer: vec![], repeated: repeated.clone(), recent: Default::default() };
        let mut rows = reader.relation(plan)?.rows;
        for (field, named) in rows.fields.iter_mut().zip(plan.schema().fields()) {
            field.name = shown(named.name()).into();
        }
        Ok(rows)
    })
}

/// The sub-plans that are worth sharing and occur more than once. What lies within a repeat is counted once.
fn repeated_plans(root: &LogicalPlan) -> Result<FxHashMap<LogicalPlan, Option<Input>>> {
    fn count(plan: &LogicalPlan, is_named: bool, uses: &mut FxHashMap<LogicalPlan, usize>) -> Result<()> {
        let is_costly = match plan {
            LogicalPlan::Aggregate(_) => true,
            LogicalPlan::Filter(filter) if matches!(*filter.input, LogicalPlan::Join(_)) => true,
            _ => is_named && !is_only_a_scan(plan),
        };
        if is_costly && *uses.entry(plan.clone()).and_modify(|uses| *uses += 1).or_insert(1) > 1 {
            return Ok(());
        }
        let mut subqueries = vec![];
        let listed = plan.apply_subqueries(|subquery| {
            subqueries.push(subquery.clone());
            Ok(TreeNodeRecursion::Continue)
        });
        listed.map_err(|error| Error::internal(error.to_string()))?;
        let names = matches!(plan, LogicalPlan::SubqueryAlias(_));
        plan.inputs().into_iter().chain(&subqueries).try_for_each(|input| crate::deeper(|| count(input, names, uses)))
    }
    let mut uses = FxHashMap::default();
    count(root, false, &mut uses)?;
    Ok(uses.into_iter().filter(|(_, uses)| *uses > 1).map(|(plan, _)| (plan, None)).collect())
}

/// Whether a plan only picks and renames the columns of a table.
fn is_only_a_scan(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::Projection(it) if it.expr.iter().all(|item| as_column(item).is_some()) => &it.input,
            _ => return matches!(plan, LogicalPlan::TableScan(_)),
        };
    }
}

/// The name that the user gave, or would give.
fn shown(name: &str) -> &str {
    name.split(HIDDEN).next().unwrap_or(name)
}

/// The column that an expression merely names.
fn as_column(expression: &Expr) -> Option<&Column> {
    match expression {
        Expr::Column(column) => Some(column),
        Expr::Alias(alias) => as_column(&alias.expr),
        _ => None,
    }
}

fn find_in<'s>(scope: &'s Scope, column: &Column) -> Option<&'s Option<Field>> {
    let named = || scope.iter().filter(|(own, _)| own.name == column.name);
    let exact = named().find(|(own, _)| own.relation == column.relation);
    exact.or_else(|| named().find(|_| column.relation.is_none())).map(|(_, field)| field)
}
