//! Skewness and kurtosis. They take two passes, the second over distances from the mean, so a large offset costs no digits.

use std::cell::RefCell;

use super::aggregates::{aggregate_of, passes_with};
use super::signature::Parameter;
use super::signature::Takes::Double;
use super::{Entry, aggregate, nodes};
use crate::Result;
use crate::build::fluent::{Expr, fluently};
use crate::build::group::{Call, Groups};
use crate::build::{Builder, Typed};
use crate::node::Aggregation::{Count, Sum};
use crate::node::{Math, Type};

const VALUE: &[Parameter] = &[Double.named("x")];
const OF_SAMPLE: &str = "Of a sample, and NULL if its values are equal. A normal distribution has 0.";

pub const ENTRIES: &[Entry] = &[
    aggregate("skewness", VALUE, OF_SAMPLE, in_groups, None),
    aggregate("kurtosis", VALUE, OF_SAMPLE, in_groups, None),
    aggregate("kurtosis_pop", VALUE, "The same, of a population.", in_groups, None),
];

/// The doubles of a group, which may be NULL.
pub struct Moments<'m, 'a> {
    /// Each value less the group's mean.
    pub distance: Expr<'a>,
    /// The group's mean and its count of values, as doubles of the finished group.
    pub mean: Expr<'a>,
    pub count: Expr<'a>,
    /// Gives the finished group's mean of any double.
    pub mean_of: &'m dyn Fn(Expr<'a>) -> Expr<'a>,
    /// The statistic of values that differ by no more than the rounding of their mean.
    pub if_equal: Expr<'a>,
}

impl<'a> Moments<'_, 'a> {
    fn standardised(&self, power: u8) -> Expr<'a> {
        let (square, noise) = (self.distance * self.distance, self.mean * f64::EPSILON);
        let spread = (self.mean_of)(square);
        let moment = (self.mean_of)(square * if power == 4 { square } else { self.distance });
        let ratio = moment / spread.math(Math::Pow, [square.cx.literal(f64::from(power) / 2.0)]);
        spread.le(noise * noise).choose(self.if_equal, ratio)
    }

    /// That of a sample is NULL for fewer than three values.
    pub fn skewness(&self, of_sample: bool) -> Expr<'a> {
        let (skewness, n) = (self.standardised(3), self.count);
        if of_sample { ((n * (n - 1)).sqrt() / (n - 2) * skewness).only_if(n.gt(2)) } else { skewness }
    }

    /// A normal distribution has 3. That of a sample is NULL for fewer than four values.
    pub fn kurtosis(&self, of_sample: bool) -> Expr<'a> {
        let (kurtosis, n) = (self.standardised(4), self.count);
        let excess = ((n + 1) * kurtosis - (n - 1) * 3) * (n - 1) / ((n - 2) * (n - 3));
        if of_sample { (excess + 3).only_if(n.gt(3)) } else { kurtosis }
    }
}

fn in_groups(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let counts = passes_with(cx, call, &nodes(&call.arguments));
    let (first, second) = (&mut groups.earlier, RefCell::new(&mut groups.aggregations));
    Ok(fluently(cx, |cx| {
        let x = cx.expr(call.arguments[0].node).only_if(cx.expr(counts));
        let count = aggregate_of(Count, x, &mut second.borrow_mut()).double();
        let mean = aggregate_of(Sum, x, first) / aggregate_of(Count, x, first).double();
        let mean_of = &|value| aggregate_of(Sum, value, &mut second.borrow_mut()) / count;
        let moments =
            Moments { distance: x - mean, mean: mean_of(x), count, mean_of, if_equal: cx.null(Type::Float64) };
        if call.name == "skewness" { moments.skewness(true) } else { moments.kurtosis(call.name == "kurtosis") - 3 }
            .typed()
    }))
}
