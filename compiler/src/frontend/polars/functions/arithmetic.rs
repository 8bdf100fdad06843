//! Arithmetic. Integers wrap, floats follow IEEE 754, and decimals round to the scale of the result.

use self::Operation::{Add, Divide, FloorDivide, Modulo, Multiply, Subtract};
use super::prelude::*;

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("operator.plus", 0, |call| operator(call, Add)),
    Elementwise.of("operator.minus", 0, |call| operator(call, Subtract)),
    Elementwise.of("operator.multiply", 0, |call| operator(call, Multiply)),
    Elementwise.of("operator.true_divide", 0, |call| operator(call, Divide)),
    Elementwise.of("operator.floor_divide", 0, |call| operator(call, FloorDivide)),
    Elementwise.of("operator.modulus", 0, |call| operator(call, Modulo)),
    Elementwise.of("operator.divide", 0, |call| {
        let dtype = call.dtype()?;
        call.expect(dtype.is_number())?;
        operator(call, if dtype.is_integer() { FloorDivide } else { Divide })
    }),
    Elementwise.of("fused", 1, fused),
    Elementwise.of("negate abs", 0, change_sign),
    Elementwise.of("sum_horizontal mean_horizontal", 1, sum_horizontal),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
}

impl Operation {
    /// Of floats, or of underlying integers, whose result is [`WIDE`].
    fn of<'a>(self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        // Whether truncating the quotient raised it.
        let raised = || ((a % b).ne(0) & (a % b).lt(0).ne(b.lt(0))).indicator();
        match self {
            Add => a + b,
            Subtract => a - b,
            Multiply => a * b,
            Divide => a / b,
            FloorDivide => a / b - raised(),
            Modulo => a % b + raised() * b,
        }
    }
}

fn operator(call: Call, operation: Operation) -> Result<Value> {
    call.gives(operate(&call, call.values[0], operation, call.values[1])?)
}

/// Polars still rounds twice.
fn fused(call: Call) -> Result<Value> {
    let (a, b, c) = (call.values[0], call.values[1], call.values[2]);
    let product = |x, y| Ok::<_, Refusal>(Value::new(operate(&call, x, Multiply, y)?, call.dtype()?));
    call.gives(match call.expr.option(0)? {
        "fma" => operate(&call, product(a, b)?, Add, c)?,
        "fms" => operate(&call, product(a, b)?, Subtract, c)?,
        "fsm" => operate(&call, a, Subtract, product(b, c)?)?,
        _ => return call.wrong_arguments(),
    })
}

/// With the type of the call's result.
pub fn operate<'a>(call: &Call<'a>, a: Value<'a>, operation: Operation, b: Value<'a>) -> Result<Expr<'a>> {
    let (dtype, both) = (call.dtype()?, (a.dtype, b.dtype));
    if let (Text, Text) | (Binary, Binary) = both {
        call.expect(operation == Add)?;
        return Ok(a.term.call(Primitive::Concat, call.ty()?, [b.term]));
    } else if let (Decimal(..), Decimal(..), Decimal(_, scale)) = (a.dtype, b.dtype, dtype) {
        return Ok(decimals(call, a.term, operation, b.term, scale)?.retype(call.ty()?));
    } else if a.dtype.is_temporal() || b.dtype.is_temporal() {
        return times(call, a, operation, b);
    }
    let is_count = both == (Boolean, Boolean) && operation == Add;
    call.expect(dtype.is_number() && (is_count || a.dtype.is_number() && b.dtype.is_number()))?;
    let (x, y) = (convert(call.cx, a, dtype, Misfit::Wraps)?, convert(call.cx, b, dtype, Misfit::Wraps)?);
    if dtype.is_integer() {
        call.expect(operation != Divide && (dtype, operation) != (UInt128, Subtract))?;
        return Ok(integers(x, operation, y));
    }
    // Polars multiplies by a scalar's reciprocal, which can change a floor.
    let quotient = || if b.is_series() { x / y } else { x * (call.cx.number(1, y.ty()) / y) };
    Ok(match operation {
        Add | Subtract | Multiply => operation.of(x, y),
        Divide => quotient(),
        FloorDivide => quotient().math(Math::Floor, []),
        Modulo => x - y * quotient().math(Math::Floor, []),
    })
}

/// In the type of the first.
pub fn integers<'a>(a: Expr<'a>, operation: Operation, b: Expr<'a>) -> Expr<'a> {
    let result = match operation {
        FloorDivide | Modulo => operation.of(a, b.only_if(b.ne(0))),
        // Only the signed product fits, and it has the same low bits.
        Multiply if a.ty() == Type::UInt64 => a.wrap(Type::Int64) * b.wrap(Type::Int64),
        _ => operation.of(a, b),
    };
    result.wrap(a.ty())
}

/// The underlying integer of a decimal with so many more digits after the point.
pub fn rescaled(value: Expr, digits: u8) -> Expr {
    if digits == 0 { value } else { value * 10_i128.pow(digits.into()) }
}

/// Ties go to even. The type must hold every value of 37 digits.
pub fn drop_digits(value: Expr, digits: u8, ty: Type) -> Expr {
    if digits == 0 { value.retype(ty) } else { value.call(Primitive::DropDigits(digits), ty, []) }
}

/// The nearest integer to the quotient, or the even one of two.
fn divide_to_even<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    // An odd quotient turns a tie into a win.
    let rounds_away = ((a % b).abs() * 2 + (a / b % 2).abs()).gt(b.retype(WIDE).abs());
    a / b + rounds_away.indicator() * a.lt(0).eq(b.lt(0)).choose(1, -1)
}

fn decimals<'a>(call: &Call, a: Expr<'a>, operation: Operation, b: Expr<'a>, scale: u8) -> Result<Expr<'a>> {
    let (left, right, wide) = (a.ty().scale(), b.ty().scale(), Type::Decimal { precision: 38, scale });
    if operation == Multiply {
        call.expect(scale <= left + right)?;
        return Ok(drop_digits(a * b, left + right - scale, wide));
    }
    call.expect(scale >= left.max(right) && scale - left + right < 38 && !matches!(operation, FloorDivide | Modulo))?;
    Ok(match operation {
        Divide => divide_to_even(rescaled(a, scale - left + right), b),
        _ => operation.of(rescaled(a, scale - left), rescaled(b, scale - right)).retype(wide),
    })
}

fn times<'a>(call: &Call<'a>, a: Value<'a>, operation: Operation, b: Value<'a>) -> Result<Expr<'a>> {
    let (dtype, (left, right)) = (call.dtype()?, (a.dtype, b.dtype));
    let (span, other) = if left.is_duration() { (a, b) } else { (b, a) };
    let shifts = (left.is_moment() || left.is_duration()) && right.is_duration();
    call.expect(match operation {
        Multiply => dtype.is_duration() && other.dtype.is_integer(),
        Divide => left.is_duration() && left == right,
        Add => shifts || left.is_duration() && right.is_moment(),
        Subtract if left.is_moment() && right.is_moment() => left.zone() == right.zone(),
        Subtract => shifts || (left, right) == (Time, Time),
        FloorDivide | Modulo => false,
    })?;
    let in_unit = |value: Value<'a>, unit| {
        let to = if value.dtype.is_moment() { Datetime(unit, None) } else { Duration(unit) };
        convert(call.cx, value, to, Misfit::Fails)
    };
    Ok(match (operation, dtype) {
        (Multiply, _) => integers(span.term, operation, convert(call.cx, other, Int64, Misfit::Fails)?),
        (Divide, _) => a.term.double() / b.term.double(),
        (_, Date) => {
            // With the date first Polars works in microseconds, so a few nanoseconds do not reach the day before.
            let unit = if left == Date { Unit::Us } else { span.dtype.unit() };
            let ticks = operation.of((other.term * (DAY / unit.tick())).int64(), in_unit(span, unit)?).int64();
            ticks.divide_down(DAY / unit.tick()).0.retype(Type::Date)
        }
        _ => operation.of(in_unit(a, dtype.unit())?, in_unit(b, dtype.unit())?).wrap(Type::Int64).retype(call.ty()?),
    })
}

fn change_sign(call: Call) -> Result<Value> {
    let (x, dtype, function) =
        (call.x(), call.of(0), if call.name == "abs" { Primitive::Abs } else { Primitive::Negate });
    if dtype.is_float() || dtype.is_decimal() {
        return call.gives(x.call(function, x.ty(), []));
    }
    let can_negate = matches!(dtype, Int8 | Int16 | Int32 | Int64 | Duration(_));
    call.expect(can_negate || dtype.is_integer() && call.name == "abs")?;
    call.gives(x.retype(WIDE).call(function, WIDE, []).wrap(x.ty()))
}

fn sum_horizontal(call: Call) -> Result<Value> {
    let (cx, dtype) = (call.cx, call.dtype()?);
    call.expect(dtype.is_number() && !call.values.is_empty())?;
    call.expect_all(|it| it.is_number() || matches!(it, Boolean | Null))?;
    let (terms, zero) = (call.all_as(dtype)?, cx.number(0, call.ty()?));
    let summands = terms.iter().map(|&term| if call.expr.flag(0) { term.or_else(zero) } else { term });
    let total = summands.reduce(|a, b| if dtype.is_float() { a + b } else { integers(a, Add, b) }).unwrap_or(zero);
    if call.name == "sum_horizontal" {
        return call.gives(total);
    }
    // Polars declares one type for these, and gives another.
    let has = |dtype| call.values.iter().any(|value| value.dtype == dtype);
    call.expect(!has(Float32) || call.values.iter().all(|it| it.dtype == Float32) || has(Float64) && dtype == Float64)?;
    // For a mean, Polars adds integers in their own types, and in no fixed order.
    let count = call.values.iter().filter(|value| !value.dtype.is_float()).count() as i128;
    let is_small = |value: &Value<'_>| {
        value.dtype.range().map(|range| value.term.between(range.min / count, range.max / count).node)
    };
    let cannot_wrap = cx.all(call.values.iter().filter_map(is_small).map(|node| cx.expr(node)));
    let total = total.provided(cannot_wrap, "a horizontal mean of integers whose sum may wrap");
    let count = terms.iter().fold(zero, |count, term| count + term.is_valid().cast(zero.ty()));
    call.gives((total / count).only_if(count.gt(0)))
}
