//! Comparisons, conditions and NULLs.

use super::arithmetic::rescaled;
use super::prelude::*;
use crate::node::{Bitwise, Comparison};

pub const FUNCTIONS: &[Function] = &[
    Elementwise
        .of("operator.eq operator.not_eq operator.eq_validity operator.not_eq_validity", 0, compare)
        .taking_nested(),
    Elementwise.of("operator.lt operator.lt_eq operator.gt operator.gt_eq", 0, compare),
    Elementwise.of("is_between", 1, is_between),
    Elementwise.of("operator.logical_and all_horizontal", 0, |call| connect(call, Op::And)),
    Elementwise.of("operator.logical_or any_horizontal", 0, |call| connect(call, Op::Or)),
    Elementwise.of("operator.and", 0, |call| bitwise(call, Bitwise::And)),
    Elementwise.of("operator.or", 0, |call| bitwise(call, Bitwise::Or)),
    Elementwise.of("operator.xor", 0, |call| bitwise(call, Bitwise::Xor)),
    Elementwise.of("not", 0, |call| {
        let (x, dtype) = (call.x(), call.of(0));
        call.expect(dtype == Boolean || dtype.is_integer() && dtype != UInt128)?;
        call.gives_as(if dtype == Boolean { !x } else { (call.cx.literal(-1) - x).wrap(x.ty()) }, dtype)
    }),
    // This lets Polars drop early the rows that a later step would.
    Elementwise.of("dynamic_pred", 1, |call| call.gives_boolean(call.cx.literal(true))).evaluating(0),
    Elementwise.of("set_sorted", 2, |call| Ok(call.values[0])).taking_opaque(),
    Elementwise.of("is_null", 0, |call| call.gives_boolean(call.x().is_null())).taking_nested(),
    Elementwise.of("is_not_null", 0, |call| call.gives_boolean(call.x().is_valid())).taking_nested(),
    Elementwise.of("is_nan", 0, |call| classify(call, |x| x.is_nan())),
    Elementwise.of("is_not_nan", 0, |call| classify(call, |x| !x.is_nan())),
    Elementwise.of("is_finite", 0, |call| classify(call, |x| x.is_finite())),
    Elementwise.of("is_infinite", 0, |call| classify(call, |x| x.abs().eq(f64::INFINITY))),
    Elementwise.of("is_close", 3, is_close),
    Elementwise
        .of("when", 0, |call| {
            call.expect(call.of(0) == Boolean)?;
            call.gives(call.x().choose(call.operand_as(1, call.dtype()?)?, call.operand_as(2, call.dtype()?)?))
        })
        .taking_nested(),
    Elementwise
        .of("fill_null coalesce", 0, |call| match &call.all_as(call.dtype()?)?[..] {
            &[only] => call.gives(only),
            values => call.gives(call.cx.add(Op::Coalesce, values.iter().copied())),
        })
        .taking_nested(),
    Elementwise.of("min_horizontal max_horizontal", 0, extreme),
];

pub fn comparison_named(name: &str) -> Option<Comparison> {
    Some(match name.strip_prefix("operator.")? {
        "eq" => Comparison::Equal,
        "not_eq" => Comparison::NotEqual,
        "lt" => Comparison::Less,
        "lt_eq" => Comparison::LessOrEqual,
        "gt" => Comparison::Greater,
        "gt_eq" => Comparison::GreaterOrEqual,
        "eq_validity" => Comparison::Same,
        _ => return None,
    })
}

pub fn comparable<'a>(cx: &'a Context<'a>, a: Value<'a>, b: Value<'a>) -> Result<(Expr<'a>, Expr<'a>)> {
    Ok(match (a.dtype, b.dtype) {
        (Decimal(_, x), Decimal(_, y)) => {
            (rescaled(a.term, y.saturating_sub(x)), rescaled(b.term, x.saturating_sub(y)))
        }
        (Text, Categorical(_)) | (Categorical(_), Text) => (a.term, b.term),
        (x, y) if x == y || x.is_integer() && y.is_integer() => (a.term, b.term),
        (Null, to) | (to, Null) | (Text, to @ Enum(_)) | (to @ Enum(_), Text) => {
            (convert(cx, a, to, Misfit::Fails)?, convert(cx, b, to, Misfit::Fails)?)
        }
        (x, y) => return refuse(format!("a comparison of {x} with {y}")),
    })
}

fn compare(call: Call) -> Result<Value> {
    let (a, b) = comparable(call.cx, call.values[0], call.values[1])?;
    call.gives_boolean(comparison_named(call.name).map_or_else(|| !a.same(b), |comparison| a.compare(comparison, b)))
}

fn is_between(call: Call) -> Result<Value> {
    let (value, closed) = (call.values[0], call.expr.option(0)?);
    let ((x, low), (y, high)) =
        (comparable(call.cx, value, call.values[1])?, comparable(call.cx, value, call.values[2])?);
    let is_above = if matches!(closed, "both" | "left") { x.ge(low) } else { x.gt(low) };
    call.gives_boolean(is_above & if matches!(closed, "both" | "right") { y.le(high) } else { y.lt(high) })
}

fn connect(call: Call, connective: Op) -> Result<Value> {
    call.expect_all(|dtype| dtype.is_number() || matches!(dtype, Boolean | Null))?;
    call.gives_boolean(call.cx.add(connective, call.all_as(Boolean)?))
}

fn bitwise(call: Call, operation: Bitwise) -> Result<Value> {
    let (a, b, dtype) = (call.x(), call.term(1), call.of(0));
    call.expect(dtype == call.of(1) && (dtype == Boolean || dtype.is_integer() && !dtype.is_wide()))?;
    let result = match operation {
        _ if dtype != Boolean => a.call(Primitive::Bits(operation), a.ty(), [b]),
        Bitwise::And => a & b,
        Bitwise::Or => a | b,
        Bitwise::Xor => a.ne(b),
    };
    call.gives_as(result, dtype)
}

fn classify(call: Call, test: fn(Expr) -> Expr) -> Result<Value> {
    call.expect(call.of(0).is_number())?;
    call.gives_boolean(test(call.x().double()))
}

fn is_close(call: Call) -> Result<Value> {
    call.expect_all(|dtype| dtype.is_number())?;
    let tolerances = [0, 1].map(|at| call.expr.option::<Constant>(at).ok().and_then(|it| it.number()));
    let [Some(absolute @ 0.0..), Some(relative @ 0.0..)] = tolerances else { return call.wrong_arguments() };
    let (a, b) = (call.x().double(), call.term(1).double());
    let gap = (a - b).abs();
    let is_near =
        a.is_finite() & b.is_finite() & (gap.le(a.abs() * relative) | gap.le(b.abs() * relative) | gap.le(absolute));
    let is_same = if call.expr.flag(2) { a.eq(b) } else { a.eq(b) & !a.is_nan() };
    call.gives_boolean((is_near | is_same).only_if(gap.is_valid()))
}

/// Skips NULL, and NaN unless nothing else is left.
fn extreme(call: Call) -> Result<Value> {
    let values = call.all_as(call.dtype()?)?;
    call.gives(values[1..].iter().fold(values[0], |best, &other| {
        let wins = if call.name == "min_horizontal" { other.lt(best) } else { other.gt(best) };
        let wins = if best.is_float() { best.is_nan() | wins & !other.is_nan() } else { wins };
        (wins & other.is_valid()).choose(other, best.or_else(other))
    }))
}
