//! Casts.

use super::arithmetic::drop_digits;
use super::formats::usual_formats;
use super::maths::round_to_even;
use super::prelude::*;
use super::{MOST_LISTED, text_casts};
use crate::functions::strptime::read_time;

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("cast", 2, cast),
    Elementwise.of("to_physical", 0, |call| {
        call.expect(!matches!(call.of(0), Categorical(_) | Decimal(..)))?;
        call.gives_number(call.x())
    }),
    Elementwise.of("reinterpret", 1, |call| {
        let [from, to] = [call.of(0), call.dtype()?].map(|dtype| dtype.to_string().replace('U', ""));
        call.expect(call.dtype()?.is_integer() && !call.dtype()?.is_wide() && from == to)?;
        call.gives(call.x().wrap(call.ty()?))
    }),
];

/// What becomes of a value that does not fit its new type. Polars numbers these in the same way.
#[derive(Clone, Copy, PartialEq)]
pub enum Misfit {
    Fails,
    IsNull,
    /// It keeps its low bits.
    Wraps,
}

impl<'a> Call<'a> {
    /// An operand in another type, which it must fit.
    pub fn operand_as(&self, operand: usize, to: DType<'a>) -> Result<Expr<'a>> {
        convert(self.cx, self.values[operand], to, Misfit::Fails)
    }

    pub fn all_as(&self, to: DType<'a>) -> Result<Vec<Expr<'a>>> {
        (0..self.values.len()).map(|operand| self.operand_as(operand, to)).collect()
    }
}

fn cast(call: Call) -> Result<Value> {
    let misfit = match call.expr.option(1) {
        Ok(0) => Misfit::Fails,
        Ok(2) if !call.of(0).is_decimal() => Misfit::Wraps,
        Ok(1 | 2) => Misfit::IsNull,
        _ => return refuse("this kind of cast"),
    };
    let to = match call.expr.option(0)? {
        Decimal(..) | Other("Unknown", _) => call.dtype()?,
        to => to,
    };
    call.gives_as(convert(call.cx, call.values[0], to, misfit)?, to)
}

pub fn convert<'a>(cx: &'a Context<'a>, value: Value<'a>, to: DType<'a>, misfit: Misfit) -> Result<Expr<'a>> {
    let (x, from, ty) = (value.term, value.dtype, to.held()?);
    Ok(match (from, to) {
        _ if from == to => x,
        (Null, _) => cx.null(ty),
        (Nested(..), _) | (_, Nested(..)) => return refuse(format!("a cast from {from} to {to}")),
        (Text | Categorical(_) | Enum(_), Text | Categorical(_) | Enum(_)) => {
            let text = match from {
                Enum(id) => case(categories(cx, id)?.map(|(code, text)| (x.eq(code), text)), cx.null(Type::Text)),
                _ => x,
            };
            let Enum(id) = to else { return Ok(text) };
            let code = case(categories(cx, id)?.map(|(code, category)| (text.eq(category), code)), cx.null(ty));
            let complaint = "a string that is not among the categories of its Enum";
            if misfit == Misfit::Fails { code.provided(text.is_null() | code.is_valid(), complaint) } else { code }
        }
        (Text, Binary) => x.cast(ty),
        (_, Text) if !from.is_duration() => text_casts::written(cx, value)?,
        (Text, _) if to.is_number() || to.is_decimal() => text_casts::number(x, to, misfit == Misfit::Fails)?,
        // Polars 2 has no such cast.
        (Text, Date) if cx.is_so("casts_text_to_dates") => read_time(x, &usual_formats(to)?, true, |it| it.date),
        // What overflows is an error even if the cast is lenient, and so is left to Polars.
        (Date | Datetime(..), Date | Datetime(..)) => x.cast(ty),
        (Duration(_) | Time, Duration(unit)) => in_other_unit(x, from.unit().tick(), unit.tick()),
        (Datetime(..), Time) => x.past(DAY),
        _ if from.is_temporal() && to.is_number() => between_numbers(cx, x.int64(), to, misfit)?,
        (_, Date) if from.is_integer() => between_numbers(cx, x, Int32, misfit)?.retype(ty),
        (_, Datetime(..) | Duration(_)) if from.is_integer() => between_numbers(cx, x, Int64, misfit)?.retype(ty),
        (Boolean, Decimal(..)) | (Decimal(..), Boolean) => return refuse("a cast between Boolean and Decimal"),
        _ if from.is_numeric() && to.is_numeric() => between_numbers(cx, x, to, misfit)?,
        _ => return refuse(format!("a cast from {from} to {to}")),
    })
}

/// A count of units of one length as a count of those of another, towards zero.
pub fn in_other_unit(count: Expr, length: i128, wanted: i128) -> Expr {
    if length >= wanted { count * (length / wanted) } else { count / (wanted / length) }.int64()
}

fn fit(value: Expr, to: Type, misfit: Misfit) -> Expr {
    let whole_digits =
        |ty| if let Type::Decimal { precision, scale } = ty { Some(precision.saturating_sub(scale)) } else { None };
    let widens = whole_digits(value.ty()).is_some_and(|digits| digits <= whole_digits(to).unwrap_or(0));
    if misfit == Misfit::Fails || value.ty() == to || widens { value.cast(to) } else { value.try_cast(to) }
}

fn between_numbers<'a>(cx: &Context, mut x: Expr<'a>, to: DType, misfit: Misfit) -> Result<Expr<'a>> {
    let (from, ty) = (x.ty(), to.held()?);
    let is_unsigned = matches!(from, Type::Bool | Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64);
    refuse_if!(to == UInt128 && !is_unsigned, "a cast to UInt128");
    if ty.is_float() || ty == Type::Bool || from == Type::Bool {
        return Ok(x.cast(ty));
    }
    // What we cannot hold may well fit.
    let misfit = if to.is_wide() { Misfit::Fails } else { misfit };
    if from.is_float() {
        refuse_if!(misfit == Misfit::Wraps, "a wrapping cast of a float");
        let Decimal(precision, scale) = to else { return Ok(fit(x.math(Math::Trunc, []), ty, misfit)) };
        let scaled = round_to_even(x.double() * 10_i128.pow(scale.into()));
        return Ok(fit(scaled, Type::Decimal { precision, scale: 0 }, misfit).retype(ty));
    }
    if from.scale() > ty.scale() {
        let (digits, wide) = (from.scale() - ty.scale(), Type::Decimal { precision: 38, scale: ty.scale() });
        let rounds = to.is_decimal() || cx.is_so("rounds_decimals_to_integers");
        x = if rounds { drop_digits(x, digits, wide) } else { (x / 10_i128.pow(digits.into())).retype(wide) };
    }
    Ok(if misfit == Misfit::Wraps && to.is_integer() { x.wrap(ty) } else { fit(x, ty, misfit) })
}

/// The code and the text of each category of an `Enum`.
fn categories<'a>(cx: &'a Context<'a>, id: usize) -> Result<impl Iterator<Item = (Expr<'a>, Expr<'a>)>> {
    let Some(texts) = cx.document.categories.get(&id) else {
        return refuse(format!("the text of an Enum of over {MOST_LISTED} categories"));
    };
    Ok((0..).zip(texts).map(|(code, text)| (cx.number(code, Type::UInt32), cx.literal(text.as_str()))))
}
