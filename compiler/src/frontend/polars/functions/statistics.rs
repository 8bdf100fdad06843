//! The aggregates of spread, shape and order, which take more than one pass over a group.

use super::aggregates::{from_double, mean_of, sum_of, underlying};
use super::prelude::*;
use super::running::average_rank;
use crate::frontend::polars::call::number;
use crate::functions::moments::Moments;

pub const FUNCTIONS: &[Function] = &[
    Aggregate.of("var std", 1, |call| {
        let (x, ddof) = (doubles(&call)?, call.expr.option(0)?);
        let variance = per_freedom(co_moment(&call.scope, x, x, call.view), call.scope.count(x, call.view), ddof);
        call.gives_cast(if call.name == "std" { variance.sqrt() } else { variance })
    }),
    Aggregate.of("corr cov", 1, correlation),
    Aggregate.of("spearman", 1, correlation),
    Aggregate.of("entropy", 2, entropy),
    Aggregate.of("skew", 1, |call| call.gives_cast(of_moments(&call, |it| it.skewness(!call.expr.flag(0)))?)),
    Aggregate.of("kurtosis", 2, |call| {
        let kurtosis = of_moments(&call, |it| it.kurtosis(!call.expr.flag(1)))?;
        call.gives_cast(if call.expr.flag(0) { kurtosis - 3 } else { kurtosis })
    }),
    Aggregate.of("median quantile", 1, quantile).evaluating(1),
];

fn doubles<'a>(call: &Call<'a>) -> Result<Expr<'a>> {
    call.expect(call.of(0).is_numeric() && call.ty()?.is_float())?;
    Ok(call.x().double())
}

/// By two passes, the second over distances from the mean, so that a large offset costs no digits.
fn co_moment<'a>(scope: &Scope<'a>, x: Expr<'a>, y: Expr<'a>, view: View) -> Expr<'a> {
    let [a, b] = [x, y].map(|value| value - mean_of(&scope.rowwise(), value, view));
    sum_of(scope, a * b, view)
}

pub fn per_freedom<'a>(moment: Expr<'a>, count: Expr<'a>, ddof: i128) -> Expr<'a> {
    let freedom = (count - ddof).int64();
    (moment / freedom.double()).only_if(freedom.gt(0))
}

fn correlation(call: Call) -> Result<Value> {
    let (scope, ddof) = (&call.scope, call.expr.option::<i128>(0).ok());
    call.expect_all(|dtype| dtype.is_numeric())?;
    let is_known = match call.name {
        "cov" => matches!(ddof, Some(0 | 1)),
        "corr" => call.expr.options[0] == "pearson",
        _ => !call.expr.flag(0),
    };
    call.expect_arguments(is_known && call.values[1].is_series())?;
    let (x, y) = (call.x().double(), call.term(1).double());
    let view = scope.narrowed(call.view, x.is_valid() & y.is_valid());
    let ranked = |at| average_rank(&scope.rowwise(), call.term(at), view, false);
    let (x, y) = if call.name == "spearman" { (ranked(0), ranked(1)) } else { (x, y) };
    let (joint, count) = (co_moment(scope, x, y, view), scope.count(None, view));
    let result = match ddof {
        Some(ddof) => per_freedom(joint, count, ddof),
        None => joint / (co_moment(scope, x, x, view) * co_moment(scope, y, y, view)).sqrt(),
    };
    // Releases of Polars differ on so few rows.
    let [of_none, of_null, of_one] = ["none", "null", "one"].map(|rows| {
        let answer = call.cx.ask(&format!("of_few_rows {} {} {rows}", call.name, ddof.unwrap_or(0)));
        answer.parse::<f64>().map_or_else(|_| call.cx.null(Type::Float64), |it| call.cx.literal(it))
    });
    let is_one_row = scope.count(None, call.view).eq(1);
    call.gives_cast(result.or_else(is_one_row.choose(count.eq(0).choose(of_null, of_one), of_none)))
}

fn entropy(call: Call) -> Result<Value> {
    call.expect(call.of(0).is_number())?;
    let (x, Some(base)) = (doubles(&call)?, call.expr.option::<Constant>(0)?.number()) else {
        return call.wrong_arguments();
    };
    let share = if call.expr.flag(1) { x / sum_of(&call.scope.rowwise(), x, call.view) } else { x };
    let total = sum_of(&call.scope, share * (share.math(Math::Log, []) / base.ln()), call.view);
    // Releases of Polars differ on a share of 0, and on no values.
    let is_usual = total.is_finite().is_true();
    call.gives_cast((-total).provided(is_usual, "the entropy of no values, or of some that are not positive"))
}

fn of_moments<'a>(call: &Call<'a>, statistic: impl Fn(&Moments<'_, 'a>) -> Expr<'a>) -> Result<Expr<'a>> {
    let (scope, view, x) = (&call.scope, call.view, doubles(call)?);
    Ok(statistic(&Moments {
        distance: x - mean_of(&scope.rowwise(), x, view),
        mean: mean_of(scope, x, view),
        count: scope.count(x, view).double(),
        mean_of: &|value| mean_of(scope, value, view),
        if_equal: call.cx.literal(f64::NAN),
    }))
}

fn quantile(call: Call) -> Result<Value> {
    let is_median = call.name == "median";
    let (fraction, method) =
        if is_median { (0.5, "linear") } else { (call.constant(1, number)?, call.expr.option(0)?) };
    call.expect(is_median || call.of(0) != Boolean)?;
    call.expect_arguments((0.0..=1.0).contains(&fraction))?;
    call.gives(from_double(&call, quantile_of(&call, underlying(&call)?.double(), fraction, method)?)?)
}

pub fn quantile_of<'a>(call: &Call<'a>, x: Expr<'a>, fraction: f64, method: &str) -> Result<Expr<'a>> {
    let scope = &call.scope;
    let view = scope.sorted(scope.narrowed(call.view, x.is_valid()), [(x, false, true)]);
    // For the input rows, and for the finished group.
    let [place, final_place] = [&scope.rowwise(), scope].map(|groups| {
        let count = groups.count(None, view).double();
        let equiprobable = (count * fraction).math(Math::Ceil, []) - 1;
        if method == "equiprobable" { equiprobable.lt(0).choose(0.0, equiprobable) } else { (count - 1) * fraction }
    });
    let value = |rounding| scope.pick(x, scope.position(view).double().eq(place.math(rounding, [])), view);
    Ok(match method {
        "nearest" => value(Math::Round),
        "lower" | "equiprobable" => value(Math::Floor),
        "higher" => value(Math::Ceil),
        "linear" | "midpoint" => {
            let (low, high, weight) =
                (value(Math::Floor), value(Math::Ceil), final_place - final_place.math(Math::Floor, []));
            low.eq(high).choose(low, if method == "linear" { weight * (high - low) + low } else { (low + high) * 0.5 })
        }
        _ => return call.wrong_arguments(),
    })
}
