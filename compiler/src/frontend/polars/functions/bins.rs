//! Functions that put numbers in bins.

use super::MOST_LISTED;
use super::prelude::*;
use super::statistics::quantile_of;

/// Each of these takes a few aggregates.
const MOST_QUANTILES: usize = 100;

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("cut", 4, |call| {
        // Polars sorts the breaks, but then declares a type with other labels than it gives.
        let breaks = listed_numbers(&call, MOST_LISTED)?;
        let are_distinct = breaks.iter().all(|it| it.is_finite()) && breaks.iter().tuple_windows().all(|(a, b)| a < b);
        call.expect_arguments(are_distinct && matches!(call.dtype()?, Enum(_)))?;
        let breaks = breaks.into_iter().map(|it| call.cx.literal(it)).collect_vec();
        call.gives_number(bin_of(numbers(&call)?, &breaks, call.expr.flag(2)))
    }),
    Sequential.of("qcut", 5, qcut),
    Elementwise.of("bin_intervals", 4, |call| {
        call.expect(call.of(0).is_number())?;
        let (x, breaks) = (call.x(), call.expr.option::<Vec<Constant>>(0)?);
        let is_alike = |it: &Constant| matches!(it, Constant::Float(_)) == x.is_float() && it.number().is_some();
        call.expect_arguments(breaks.len() <= MOST_LISTED && breaks.iter().all(is_alike))?;
        let breaks: Vec<_> =
            breaks.iter().map(|it| it.literal(call.cx, if x.is_float() { x.ty() } else { WIDE })).try_collect()?;
        call.gives_number(bin_of(x, &breaks, !call.expr.flag(3)))
    }),
    Sequential.of("bin_quantiles_uniform", 4, |call| {
        call.expect(call.of(0).is_number())?;
        let (scope, x, bins) = (&call.scope, call.x(), call.expr.option::<i128>(0)?);
        call.expect_arguments((1..=MOST_QUANTILES as i128).contains(&bins))?;
        let view = scope.sorted(scope.narrowed(call.view, x.is_valid()), [(x, false, true)]);
        let (position, last) = (scope.position(view), scope.count(None, view) - 1);
        let breaks = (1..bins).map(|bin| scope.pick(x, position.eq(last * bin / bins), view)).collect_vec();
        call.gives_number(bin_of(x, &breaks, !call.expr.flag(3)))
    }),
];

/// The operand as a double, with NULL for NaN.
fn numbers<'a>(call: &Call<'a>) -> Result<Expr<'a>> {
    call.expect(call.of(0).is_number() || call.of(0).is_decimal())?;
    let x = call.operand_as(0, Float64)?;
    Ok(if call.of(0).is_float() { x.only_if(!x.is_nan()) } else { x })
}

/// Those of the first option.
fn listed_numbers(call: &Call, most: usize) -> Result<Vec<f64>> {
    let numbers: Option<Vec<_>> = call.expr.option::<Vec<Constant>>(0)?.iter().map(Constant::number).collect();
    let labels = call.expr.option::<Option<Vec<&str>>>(1)?;
    match numbers.filter(|all| all.len() <= most && labels.is_none_or(|labels| labels.len() == all.len() + 1)) {
        Some(numbers) => Ok(numbers),
        None => call.wrong_arguments(),
    }
}

/// The number of the ascending breaks that a value has passed, which is found by halves.
fn bin_of<'a>(x: Expr<'a>, breaks: &[Expr<'a>], is_left_closed: bool) -> Expr<'a> {
    fn within<'a>(x: Expr<'a>, breaks: &[Expr<'a>], passed: usize, is_left_closed: bool) -> Expr<'a> {
        let middle = breaks.len() / 2;
        let Some(&edge) = breaks.get(middle) else { return x.cx.literal(passed as i64) };
        (if is_left_closed { x.ge(edge) } else { x.gt(edge) }).choose(
            within(x, &breaks[middle + 1..], passed + middle + 1, is_left_closed),
            within(x, &breaks[..middle], passed, is_left_closed),
        )
    }
    within(x, breaks, 0, is_left_closed).only_if(x.is_valid())
}

fn qcut(call: Call) -> Result<Value> {
    let (cx, x, fractions) = (call.cx, numbers(&call)?, listed_numbers(&call, MOST_QUANTILES)?);
    let (is_left_closed, allows_equal) = (call.expr.flag(2), call.expr.flag(3));
    call.expect_arguments(
        fractions.iter().all(|it| (0.0..=1.0).contains(it)) && matches!(call.dtype()?, Categorical(_)),
    )?;
    let breaks: Vec<_> =
        fractions.into_iter().sorted_by(f64::total_cmp).map(|it| quantile_of(&call, x, it, "linear")).try_collect()?;
    let ascend = breaks.iter().tuple_windows().map(|(&a, &b)| if allows_equal { a.le(b) } else { a.lt(b) });
    let are_usual = cx.all(ascend.chain(breaks.iter().map(|it| it.is_finite())).chain([cx.literal(true)]));
    let labels = match call.expr.option::<Option<Vec<&str>>>(1)? {
        Some(labels) => labels.into_iter().map(|label| cx.literal(label)).collect_vec(),
        None => {
            let edges = [cx.literal("-inf")].into_iter().chain(breaks.iter().copied().map(printed));
            let [open, close] = if is_left_closed { ["[", ")"] } else { ["(", "]"] }.map(|it| cx.literal(it));
            let label = |(low, high)| cx.concat([open, low, cx.literal(", "), high, close]);
            edges.chain([cx.literal("inf")]).tuple_windows().map(label).collect()
        }
    };
    let bin = bin_of(x, &breaks, is_left_closed);
    let label = case((0..).zip(labels).map(|(number, label)| (bin.eq(number), label)), cx.null(Type::Text));
    call.gives(label.provided(are_usual, "quantiles that are equal or not finite"))
}

/// As Rust prints a double, which is never with an exponent.
fn printed(x: Expr) -> Expr {
    let is_plain = x.eq(0) | (x.abs().ge(1e-4) & x.abs().lt(1e15));
    x.call(Primitive::Print, Type::Text, []).provided(is_plain, "a huge or tiny number in a label")
}
