//! Writes out what a query may abbreviate: the names of select items, grouping sets and `read_parquet`.

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};

use datafusion_sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, Query, Select, SelectItem, TableFactor,
    VisitMut, VisitorMut,
};
use itertools::Itertools;

use super::{bare, file_functions, take};
use crate::build::grouping_sets::bounded_sets;
use crate::{Error, Result};

pub(in crate::frontend) fn write_out(query: &mut Query) -> Result<()> {
    query.visit(&mut Longhand).break_value().map_or(Ok(()), Err)
}

struct Longhand;

impl VisitorMut for Longhand {
    type Break = Error;

    /// An expression is named by its text, before this pass or a later one changes that.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expression) = item
                && !matches!(bare(expression), Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            {
                let alias = Ident::with_quote('"', bare(expression).to_string());
                *item = SelectItem::ExprWithAlias { expr: take(expression), alias };
            }
        }
        write_out_sets(select).map_or_else(Break, Continue)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        file_functions::write_out(factor).map_or_else(Break, Continue)
    }
}

type Sets = Vec<Vec<Expr>>;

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
fn write_out_sets(select: &mut Select) -> Result<()> {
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
    elements.push(Expr::GroupingSets(sets));
    Ok(())
}
