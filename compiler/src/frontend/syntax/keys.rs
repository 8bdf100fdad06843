//! Brings the keys of grouping sets and of `DISTINCT ON` into the few forms that the binder takes.

use std::mem;
use std::ops::ControlFlow::{Break, Continue};

use datafusion_sql::sqlparser::ast::{
    Distinct, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, OrderBy, OrderByExpr, OrderByKind,
    Select, SelectItem, Value, visit_expressions,
};
use itertools::Itertools;

use super::{aliases, bare, normalized, positioned};
use crate::{Error, Result};

/// Each has a pipeline of its own.
const MOST_SETS: usize = 256;

type Sets = Vec<Vec<Expr>>;

/// The select item that a key stands for, with its expression, if the key is a number.
fn numbered<'i>(key: &Expr, items: &'i [SelectItem]) -> Result<Option<(&'i SelectItem, &'i Expr)>> {
    let Expr::Value(value) = bare(key) else { return Ok(None) };
    let Value::Number(digits, _) = &value.value else { return Ok(None) };
    let at = digits.parse::<usize>().ok().and_then(|position| position.checked_sub(1));
    match at.and_then(|at| items.iter().zip(positioned(items)).nth(at)) {
        None => Err(Error::invalid(format!("the key {digits} is not the position of a select item before any `*`"))),
        item => Ok(item),
    }
}

/// The select item that a number stands for, or else the key itself.
fn resolved(key: &Expr, items: &[SelectItem]) -> Result<Expr> {
    Ok(numbered(key, items)?.map_or(bare(key), |(_, expression)| expression).clone())
}

/// As [`resolved`], for `DISTINCT ON`. A bare name means an alias first there, and so cannot always name a column.
fn distinct_key(key: &Expr, items: &[SelectItem]) -> Result<Expr> {
    match numbered(key, items)? {
        Some((SelectItem::ExprWithAlias { alias, .. }, Expr::Identifier(column)))
            if aliases(items).contains(&normalized(column)) =>
        {
            Ok(Expr::Identifier(alias.clone()))
        }
        _ => resolved(key, items),
    }
}

/// Takes no more of the sets than it needs to refuse them.
pub(in crate::frontend) fn bounded_sets<T>(sets: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let sets = sets.take(MOST_SETS + 1).collect_vec();
    if sets.len() > MOST_SETS {
        return Err(Error::Limit(format!("a query may have at most {MOST_SETS} grouping sets")));
    }
    Ok(sets)
}

/// The keys that stand together, as in `(a, b)`.
fn unit(keys: &Expr) -> Vec<Expr> {
    if let Expr::Tuple(keys) = keys { keys.clone() } else { vec![keys.clone()] }
}

fn sets_of(element: &Expr) -> Result<Sets> {
    match element {
        Expr::Rollup(units) => bounded_sets((0..=units.len()).rev().map(|kept| units[..kept].concat())),
        Expr::Cube(units) => bounded_sets(units.iter().cloned().powerset().map(|units| units.concat())),
        Expr::GroupingSets(sets) => {
            let nested: Vec<Sets> = sets
                .iter()
                .map(|set| if let [only] = &set[..] { sets_of(only) } else { Ok(vec![set.clone()]) })
                .try_collect()?;
            bounded_sets(nested.into_iter().flatten())
        }
        // Within GROUPING SETS the parser takes these for calls.
        Expr::Function(call) if let FunctionArguments::List(list) = &call.args => {
            let argument = |it: &FunctionArg| {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(keys)) = it { Some(unit(keys)) } else { None }
            };
            match (call.name.to_string().to_ascii_lowercase().as_str(), list.args.iter().map(argument).collect()) {
                ("rollup", Some(units)) => sets_of(&Expr::Rollup(units)),
                ("cube", Some(units)) => sets_of(&Expr::Cube(units)),
                _ => Ok(vec![unit(element)]),
            }
        }
        keys => Ok(vec![unit(keys)]),
    }
}

/// Writes a `GROUP BY` that is more than a list of keys as one `GROUPING SETS`.
pub(super) fn write_out_sets(select: &mut Select) -> Result<()> {
    let GroupByExpr::Expressions(elements, _) = &mut select.group_by else { return Ok(()) };
    if !elements.iter().any(|it| matches!(it, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) | Expr::Tuple(_)))
    {
        return Ok(());
    }
    let mut sets = vec![vec![]];
    for element in mem::take(elements) {
        sets = bounded_sets(
            sets.into_iter().cartesian_product(sets_of(&element)?).map(|(before, more)| [before, more].concat()),
        )?;
    }
    let settled = |set: Vec<Expr>| {
        set.iter().map(|key| resolved(key, &select.projection)).process_results(|keys| keys.unique().collect())
    };
    elements.push(Expr::GroupingSets(sets.into_iter().map(settled).try_collect()?));
    Ok(())
}

/// The expressions that a query groups by, other than columns. Its sets must have been written out.
pub(super) fn computed(select: &Select) -> Vec<Expr> {
    let items = &select.projection;
    // In `GROUP BY` an input column comes first, and an item that uses its own name shows that there is one.
    let aliased = |key: &Expr| {
        let Expr::Identifier(name) = bare(key) else { return None };
        let is_key = |part: &Expr| if part == bare(key) { Break(()) } else { Continue(()) };
        items.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if normalized(alias) == normalized(name) => {
                visit_expressions(expr, is_key).is_continue().then(|| bare(expr).clone())
            }
            _ => None,
        })
    };
    let written = match &select.group_by {
        GroupByExpr::All(_) => positioned(items).cloned().collect(),
        GroupByExpr::Expressions(keys, _) => match &keys[..] {
            [Expr::GroupingSets(sets)] => sets.concat(),
            _ => keys.clone(),
        },
    };
    let keys = written.iter().filter_map(|key| aliased(key).or_else(|| resolved(key, items).ok()));
    keys.filter(|key| !matches!(key, Expr::Identifier(_) | Expr::CompoundIdentifier(_))).unique().collect()
}

/// The binder wants `ORDER BY` to start with all the keys of `DISTINCT ON`, in their order.
pub(super) fn align_distinct_on(select: &mut Select, order: Option<&mut OrderBy>) -> Result<()> {
    let Some(Distinct::On(keys)) = &mut select.distinct else { return Ok(()) };
    *keys =
        keys.iter().map(|key| distinct_key(key, &select.projection)).process_results(|keys| keys.unique().collect())?;
    let Some(OrderBy { kind: OrderByKind::Expressions(order), .. }) = order else { return Ok(()) };
    let sorted = order.iter().map_while(|key| distinct_key(&key.expr, &select.projection).ok()).collect_vec();
    keys.sort_by_key(|key| sorted.iter().position(|it| it == key).unwrap_or(usize::MAX));
    if sorted.len() == order.len() && keys.starts_with(&sorted) {
        order.extend(keys[sorted.len()..].iter().cloned().map(|expr| OrderByExpr {
            expr,
            options: Default::default(),
            with_fill: None,
        }));
    }
    Ok(())
}
