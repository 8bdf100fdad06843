//! Reads the shape of the syntax tree, and writes out its shorthand.

use std::ops::ControlFlow::{self, Break, Continue};
use std::{mem, slice};

use itertools::Itertools;
use sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query, Select, SelectItem, TableFactor,
    VisitMut, VisitorMut, WindowSpec, WindowType,
};

use super::file_functions;
use crate::{Error, Result};

pub fn take(expression: &mut Expr) -> Expr {
    mem::replace(expression, Expr::value(sqlparser::ast::Value::Null))
}

/// The name that an identifier stands for.
pub fn normalized(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

pub fn idents(name: &ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(|part| part.as_ident().cloned()).collect()
}

/// The name of a table or a function, with dots between its parts.
pub fn dotted(name: &ObjectName) -> String {
    name.0.iter().map(|part| part.as_ident().map_or(part.to_string(), normalized)).join(".")
}

/// An expression without its parentheses, and without the marks of [`super::inline`].
pub fn bare(mut expression: &Expr) -> &Expr {
    while let Expr::Nested(inner) | Expr::Named { expr: inner, name: _ } = expression {
        expression = inner;
    }
    expression
}

/// The parts of the name that an expression is.
pub fn name_in(expression: &Expr) -> Option<&[Ident]> {
    match expression {
        Expr::Identifier(name) => Some(slice::from_ref(name)),
        Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

pub fn plain_argument(argument: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument { Some(value) } else { None }
}

/// The keys by which a window partitions and sorts.
fn window_keys(window: &WindowSpec) -> impl Iterator<Item = &Expr> {
    window.partition_by.iter().chain(window.order_by.iter().map(|key| &key.expr))
}

/// The expressions directly within one that belong to the same query. A form that we lack has none.
pub fn operands(expression: &Expr) -> Vec<&Expr> {
    match expression {
        Expr::Nested(a) | Expr::IsNull(a) | Expr::IsNotNull(a) | Expr::IsUnknown(a) | Expr::IsNotUnknown(a) => vec![a],
        Expr::IsTrue(a) | Expr::IsNotTrue(a) | Expr::IsFalse(a) | Expr::IsNotFalse(a) => vec![a],
        Expr::Named { expr, .. } | Expr::UnaryOp { expr, .. } | Expr::Cast { expr, .. } => vec![expr],
        Expr::Extract { expr, .. } | Expr::Ceil { expr, .. } | Expr::Floor { expr, .. } => vec![expr],
        Expr::InSubquery { expr, .. } => vec![expr],
        Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. } => vec![left, right],
        Expr::Interval(interval) => vec![&interval.value],
        Expr::BinaryOp { left: a, right: b, .. } | Expr::IsDistinctFrom(a, b) | Expr::IsNotDistinctFrom(a, b) => {
            vec![a, b]
        }
        Expr::AtTimeZone { timestamp: a, time_zone: b } | Expr::Position { expr: a, r#in: b } => vec![a, b],
        Expr::Like { expr, pattern, .. }
        | Expr::ILike { expr, pattern, .. }
        | Expr::SimilarTo { expr, pattern, .. } => vec![expr, pattern],
        Expr::Between { expr, low, high, .. } => vec![expr, low, high],
        Expr::InList { expr, list, .. } => [&**expr].into_iter().chain(list).collect(),
        Expr::Substring { expr, substring_from: from, substring_for: count, .. } => {
            [&**expr].into_iter().chain(from.as_deref()).chain(count.as_deref()).collect()
        }
        Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
            [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()).collect()
        }
        Expr::Trim { expr, trim_what, trim_characters, .. } => {
            [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()).collect()
        }
        Expr::Case { operand, conditions, else_result, .. } => {
            let arms = conditions.iter().flat_map(|arm| [&arm.condition, &arm.result]);
            operand.as_deref().into_iter().chain(arms).chain(else_result.as_deref()).collect()
        }
        Expr::Function(call) => {
            let arguments = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
            let window = if let Some(WindowType::WindowSpec(window)) = &call.over { Some(window) } else { None };
            arguments
                .iter()
                .filter_map(|it| plain_argument(it).or_else(|| Some(super::nested::named_argument(it)?.1)))
                .chain(call.filter.as_deref())
                .chain(window.into_iter().flat_map(window_keys))
                .collect()
        }
        _ => super::nested::operands(expression),
    }
}

/// Gives each computed select item its name, and turns each call that reads files into a table's name.
pub fn write_out(query: &mut Query) -> Result<()> {
    VisitMut::visit(query, &mut Shorthand).break_value().map_or(Ok(()), Err)
}

struct Shorthand;

impl VisitorMut for Shorthand {
    type Break = Error;

    /// An expression is named by its text, before the user's functions are written out in it.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expression) = item
                && name_in(bare(expression)).is_none()
            {
                let alias = Ident::with_quote('"', bare(expression).to_string());
                *item = SelectItem::ExprWithAlias { expr: take(expression), alias };
            }
        }
        Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        file_functions::write_out(factor).map_or_else(Break, Continue)
    }
}
