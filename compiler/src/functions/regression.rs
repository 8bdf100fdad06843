//! The aggregates of a linear regression of `y` on `x`. Each is a formula in other aggregates of the rows that have both.

use super::aggregates::{Others, derived, passes_with};
use super::signature::Parameter;
use super::signature::Takes::Double;
use super::{Entry, nodes};
use crate::Result;
use crate::build::fluent::Expr;
use crate::build::group::Call;
use crate::build::{Builder, Typed};

const PAIR: &[Parameter] = &[Double.named("y"), Double.named("x")];
const LINE: &str = "Of the line of least squares, over the rows that have both. NULL if `x` does not vary.";
const PARTS: &str = "Their number, their means, and their sums of squares and products about those.";

/// An aggregate, and the positions of its arguments among `y` and `x`.
type Part = (&'static str, &'static [usize]);
const COUNT: Part = ("count", &[0]);
const MEAN_Y: Part = ("avg", &[0]);
const MEAN_X: Part = ("avg", &[1]);
const VARIANCE_Y: Part = ("var_pop", &[0]);
const VARIANCE_X: Part = ("var_pop", &[1]);
const COVARIANCE: Part = ("covar_pop", &[0, 1]);

macro_rules! regression {
    ($name:literal, $manual:expr, $parts:expr, $formula:expr) => {
        derived!($name, PAIR, $manual, |cx, call, others| from_parts(cx, call, others, $parts, $formula))
    };
}

pub const ENTRIES: &[Entry] = &[
    regression!("regr_slope", LINE, [COVARIANCE, VARIANCE_X], |[joint, own]| joint.share_of(own)),
    regression!("regr_intercept", LINE, [COVARIANCE, VARIANCE_X, MEAN_Y, MEAN_X], |[joint, own, y, x]| {
        y - joint.share_of(own) * x
    }),
    regression!("regr_r2", LINE, [COVARIANCE, VARIANCE_Y, VARIANCE_X], |[joint, y, x]| {
        (joint.share_of(x) * joint.share_of(y)).or_else(1.0).only_if(x.gt(0))
    }),
    regression!("regr_count", PARTS, [COUNT], |[count]| count),
    regression!("regr_avgx", PARTS, [MEAN_X], |[mean]| mean),
    regression!("regr_avgy", PARTS, [MEAN_Y], |[mean]| mean),
    regression!("regr_sxx", PARTS, [VARIANCE_X, COUNT], |[mean, count]| mean * count.double()),
    regression!("regr_syy", PARTS, [VARIANCE_Y, COUNT], |[mean, count]| mean * count.double()),
    regression!("regr_sxy", PARTS, [COVARIANCE, COUNT], |[mean, count]| mean * count.double()),
];

fn from_parts<const N: usize>(
    cx: &mut Builder,
    call: &Call,
    others: Others,
    parts: [Part; N],
    formula: for<'a> fn([Expr<'a>; N]) -> Expr<'a>,
) -> Result<Typed> {
    let has_both = passes_with(cx, call, &nodes(&call.arguments));
    let mut values = [has_both; N];
    for (value, (name, positions)) in values.iter_mut().zip(parts) {
        let arguments = positions.iter().map(|&at| call.arguments[at].clone()).collect();
        *value = others(cx, name, Call { arguments, filter: Some(has_both), ..call.clone() })?.node;
    }
    Ok(cx.formula(values, formula))
}
