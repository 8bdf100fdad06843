//! Functions whose value on a row follows from that on the row before: exponential weights and running products.
//!
//! Each is one or more [`WindowFunction::Recurrence`], so no thread has to walk through a group.

use super::{SO_FAR, latest, shifted};
use crate::frontend::polars::functions::steps;
use crate::frontend::polars::prelude::*;

const BEFORE: [Bound; 2] = [Bound::Unbounded, Bound::Rows(-1)];

/// Starts at 0, and on each row of the frame whose factor is not NULL becomes `factor * itself + term`.
fn recurrence<'a>(scope: &Scope<'a>, view: View, frame: [Bound; 2], factor: Expr<'a>, term: Expr<'a>) -> Expr<'a> {
    let function = WindowFunction::Recurrence { factor: scope.column(factor), term: Some(scope.column(term)) };
    scope.framed(frame, None).window(function, Type::Float64, view).or_else(0.0)
}

/// The operand as a double. After an infinity, Polars' results depend on how it has arranged its sums.
fn finite<'a>(call: &Call<'a>) -> Result<Expr<'a>> {
    call.expect(call.of(0).is_number() && call.dtype()?.is_float())?;
    let x = call.x().double();
    Ok(x.provided(x.is_finite(), "exponential weights of what is not finite"))
}

fn alpha(call: &Call) -> Result<f64> {
    let alpha = call.expr.option::<Constant>(0)?.number().filter(|alpha| *alpha > 0.0 && *alpha <= 1.0);
    alpha.map_or_else(|| call.wrong_arguments(), Ok)
}

/// What each row leaves of the weights before it.
fn decay<'a>(call: &Call<'a>, skips_nulls: bool) -> Result<Expr<'a>> {
    let decay = call.cx.literal(1.0 - alpha(call)?);
    Ok(if skips_nulls { decay.only_if(call.x().is_valid()) } else { decay })
}

/// NULL where the operand is, and until there have been as many values as this option says.
fn enough<'a>(call: &Call<'a>, result: Expr<'a>, option: usize) -> Result<Value<'a>> {
    let (least, x) = (call.expr.option::<i128>(option)?, call.x());
    let is_enough = (least > 1).then(|| call.scope.framed(SO_FAR, None).count(x, call.view).ge(least));
    call.gives_cast(result.only_if(call.cx.all(is_enough.into_iter().chain([x.is_valid()]))))
}

pub fn weighted_sum(call: Call) -> Result<Value> {
    let (x, decay) = (finite(&call)?, decay(&call, call.expr.flag(2))?);
    enough(&call, recurrence(&call.scope, call.view, SO_FAR, decay, x.or_else(0.0)), 1)
}

pub fn weighted(call: Call) -> Result<Value> {
    let (cx, scope, view, x, alpha) = (call.cx, &call.scope, call.view, finite(&call)?, alpha(&call)?);
    let (adjusts, is_biased, decay) = (call.expr.flag(1), call.expr.flag(2), decay(&call, call.expr.flag(4))?);
    let (is_valid, zero) = (call.x().is_valid(), cx.literal(0.0));
    let counted = is_valid.choose(cx.literal(1.0), zero);
    if adjusts && call.name == "ewm_mean" {
        let [total, weight] = [x.or_else(zero), counted].map(|term| recurrence(scope, view, SO_FAR, decay, term));
        return enough(&call, total / weight, 3);
    }
    // The weight of the earlier values, which without adjustment is 1 again after each.
    let old = recurrence(scope, view, BEFORE, if adjusts { decay } else { is_valid.choose(zero, decay) }, counted);
    let (old, new) = (old * (1.0 - alpha), cx.literal(if adjusts { 1.0 } else { alpha }));
    let (kept, share) = ((old / (old + new)).only_if(is_valid), new / (old + new));
    if call.name == "ewm_mean" {
        return enough(&call, recurrence(scope, view, SO_FAR, kept, share * x), 3);
    }
    // Distances from the mean follow from those between values, so that a large offset costs no digits.
    let step = (x - latest(scope, x, view, BEFORE)).or_else(zero);
    let distance = recurrence(scope, view, BEFORE, kept, kept * step) + step;
    let freedom = recurrence(scope, view, SO_FAR, kept * kept, kept * share * 2);
    let variance = recurrence(scope, view, SO_FAR, kept, kept * share * distance * distance);
    let variance = if is_biased { variance } else { variance.share_of(freedom) };
    enough(&call, if call.name == "ewm_std" { variance.sqrt() } else { variance }, 3)
}

pub fn weighted_by_time(call: Call) -> Result<Value> {
    let (scope, x, half_life) = (&call.scope, finite(&call)?, steps(call.expr.option(0)?, call.of(1))?);
    call.expect_arguments(call.values[1].is_series() && half_life > 0)?;
    let (time, is_valid) = (call.term(1), call.x().is_valid() & call.term(1).is_valid());
    let view = scope.sorted(scope.narrowed(call.view, is_valid), [(time, false, false)]);
    let halvings = (time - shifted(scope, time, view, 1)).double() / half_life;
    let kept = call.cx.literal(0.5).math(Math::Pow, [halvings]).or_else(0.0);
    let term = if call.name == "ewm_mean_by" { (call.cx.literal(1.0) - kept) * x } else { x };
    call.gives_cast(recurrence(scope, view, SO_FAR, kept, term).only_if(is_valid))
}

pub fn running_product(call: Call) -> Result<Value> {
    let product = product_so_far(&call, &call.scope, call.view.reversed_if(call.expr.flag(0)))?;
    call.gives(product.only_if(call.x().is_valid()))
}

pub fn product(call: Call) -> Result<Value> {
    let (so_far, scope) = (product_so_far(&call, &call.scope.rowwise(), call.view)?, &call.scope);
    let total = scope.pick(so_far, scope.is_first(call.view.reversed_if(true)), call.view);
    call.gives(total.or_else(call.cx.number(1, total.ty())))
}

fn product_so_far<'a>(call: &Call<'a>, scope: &Scope<'a>, view: View) -> Result<Expr<'a>> {
    let (dtype, ty, so_far) = (call.dtype()?, call.ty()?, scope.framed(SO_FAR, None));
    // Polars declares Int64 for the product of UInt128, and then gives UInt128.
    call.expect((call.of(0).is_number() || call.of(0) == Boolean) && dtype.is_number() && !call.of(0).is_wide())?;
    let x = match call.of(0) {
        Boolean => call.x().indicator(),
        own if own.is_float() => call.x().double(),
        _ => call.x().wrap(Type::Int64),
    };
    let product = so_far.window(WindowFunction::Recurrence { factor: scope.column(x), term: None }, x.ty(), view);
    if !dtype.is_float() {
        return Ok(product.wrap(ty));
    }
    // We multiply in another order than Polars does, which matters once some partial product leaves the type's range.
    let most = if dtype == Float32 { 1e37 } else { 1e150 };
    let has_had = |condition: Expr<'a>| so_far.count(x.only_if(condition), view).gt(0);
    let is_moderate = product.abs().lt(most) & product.abs().gt(1.0 / most);
    let is_certain = is_moderate | has_had(x.is_nan()) | (product.eq(0) & has_had(x.eq(0)));
    Ok(product.provided(is_certain, "a product that is huge or tiny").cast(ty))
}
