//! Comparisons, in SQL's order: NaN equals NaN and comes last, and strings compare by bytes.

use super::strings::{string_order, strings_equal};
use super::{Data, Val, view_of, wider};
use crate::kernel::{Compare, Expr};
use crate::lower::context::Context;
use crate::node::Comparison;

pub fn compare(k: &mut Context, comparison: Comparison, a: &Val, b: &Val) -> Val {
    let (related, both) = (relate(k, comparison, a, b), &a.valid & &b.valid);
    match comparison {
        Comparison::Same => Val::certain((both & related) | (!&a.valid & !&b.valid)),
        _ => Val::number(related, both),
    }
}

/// Compares the data of two values, as if neither were NULL.
pub fn relate(k: &mut Context, comparison: Comparison, a: &Val, b: &Val) -> Expr {
    let op = match comparison {
        Comparison::Equal | Comparison::Same => Compare::Equal,
        Comparison::NotEqual => Compare::NotEqual,
        Comparison::Less => Compare::Less,
        Comparison::LessOrEqual => Compare::LessOrEqual,
        Comparison::Greater => Compare::Greater,
        Comparison::GreaterOrEqual => Compare::GreaterOrEqual,
    };
    match (&a.data, &b.data) {
        (Data::Number(a), Data::Number(b)) if a.prim().is_float() => relate_floats(op, a, b),
        (Data::Number(a), Data::Number(b)) => {
            let prim = wider(a.prim(), b.prim());
            a.to(prim).compare(op, b.to(prim))
        }
        (Data::Code(a, coding), Data::Code(b, other)) if coding == other && coding.dictionary => a.compare(op, b),
        _ => {
            let (a, b) = (view_of(k, a), view_of(k, b));
            match op {
                Compare::Equal => strings_equal(k, &a, &b),
                Compare::NotEqual => !strings_equal(k, &a, &b),
                _ => string_order(k, &a, &b).compare(op, 0),
            }
        }
    }
}

fn relate_floats(op: Compare, a: &Expr, b: &Expr) -> Expr {
    let is_nan = |x: &Expr| x.not_equals(x);
    let at_most = |a: &Expr, b: &Expr| a.at_most(b) | is_nan(b);
    let equal = a.equals(b) | (is_nan(a) & is_nan(b));
    match op {
        Compare::Equal => equal,
        Compare::NotEqual => !equal,
        Compare::LessOrEqual => at_most(a, b),
        Compare::Greater => !at_most(a, b),
        Compare::GreaterOrEqual => at_most(b, a),
        Compare::Less => !at_most(b, a),
    }
}
