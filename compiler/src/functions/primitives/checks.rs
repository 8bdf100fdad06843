//! Primitives that pass a value on, or fail the query.

use super::Primitive;
use crate::analysis::{Operands, Proof};
use crate::eval::scalar::boolean;
use crate::eval::{Failure, Outcome, Values};
use crate::kernel::{Build, Expr};
use crate::lower::expr::{Site, evaluate};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, relate};
use crate::node::{Comparison, Range};
use crate::program::FailureKind;

/// `[x, least, greatest]`, all exact: `x`. Fails if it lies outside the two.
pub const WITHIN: Primitive =
    Primitive { prove: prove_within, ..Primitive::new("within", &["eee e"], eval_within, within) };

fn prove_within(it: &Operands) -> Proof {
    let [value, least, greatest] = [0, 1, 2].map(|at| it.range(at));
    let passing = value.intersect(Range::new(least.min, greatest.max.max(least.min)));
    it.fit(passing.unwrap_or(Range::point(0))).failing_if(value.min < least.max || value.max > greatest.min)
}

fn eval_within(it: &Values) -> Outcome {
    let value = it.exact(0)?;
    if (it.exact(1)?..=it.exact(2)?).contains(&value) { it.fit(value) } else { Err(Failure::OutsideDomain) }
}

fn within(k: &mut Lowerer, it: &Site) -> Val {
    let [value, least, greatest] = [0, 1, 2].map(|at| evaluate(k, it.operands[at]));
    let valid = k.bind("all_valid", &value.valid & &least.valid & &greatest.valid);
    let outside = relate(k, Comparison::Less, &value, &least) | relate(k, Comparison::Less, &greatest, &value);
    k.fail_if(&valid & outside, FailureKind::FieldOutOfRange, it.node);
    Val { valid, ..value }
}

/// `[complaint, condition]`: true. Fails, in the words of the literal complaint, if the condition is false.
pub const REQUIRE: Primitive = Primitive {
    prove: |it| Proof::SAFE.failing_if(it.range(1).min == 0),
    ..Primitive::new("require", &["se e"], eval_require, require)
};

fn eval_require(it: &Values) -> Outcome {
    if it.exact(1)? == 0 { Err(Failure::OutsideDomain) } else { Ok(boolean(true)) }
}

fn require(k: &mut Lowerer, it: &Site) -> Val {
    let condition = evaluate(k, it.operands[1]);
    k.fail_if(&condition.valid & !condition.scalar(), FailureKind::Unmet, it.operands[0]);
    Val::number(Expr::bool(true), condition.valid)
}
