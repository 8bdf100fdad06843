//! Comparisons, in SQL's order: NaN equals NaN and comes last, and strings compare by bytes.

use super::{Data, Val, wider};
use crate::kernel::{Compare, Expr};
use crate::lower::lowerer::Lowerer;
use crate::node::Comparison;

impl Lowerer<'_> {
    pub fn comparison(&mut self, comparison: Comparison, a: &Val, b: &Val) -> Val {
        let (related, both) = (self.relate(comparison, a, b), &a.valid & &b.valid);
        match comparison {
            Comparison::Same => Val::certain((both & related) | (!&a.valid & !&b.valid)),
            _ => Val::number(related, both),
        }
    }

    /// Compares the data of two values, as if neither were NULL.
    pub fn relate(&mut self, comparison: Comparison, a: &Val, b: &Val) -> Expr {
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
                let (a, b) = (self.view(a), self.view(b));
                match op {
                    Compare::Equal => self.strings_equal(&a, &b),
                    Compare::NotEqual => !self.strings_equal(&a, &b),
                    _ => self.string_order(&a, &b).compare(op, 0),
                }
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
