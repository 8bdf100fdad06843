//! Casts between text and numbers.

use super::formats::formatted;
use super::prelude::*;
use crate::build::cast::coerce;

const FRACTION: &str = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)";

/// A value as text.
pub fn written<'a>(cx: &'a Context<'a>, value: Value<'a>) -> Result<Expr<'a>> {
    match value.dtype {
        Date | Datetime(..) => formatted(cx, value, "iso"),
        Time => formatted(cx, value, "%T"),
        Float32 | Float64 => Ok(float_text(value.term)),
        _ => {
            let typed = value.term.typed();
            Ok(cx.expr(cx.with(|cx| coerce(cx, typed, &Type::Text.to_arrow()))?.node))
        }
    }
}

/// `Print` has the right digits, but Polars writes more numbers without an exponent, and then always with a point.
fn float_text(value: Expr) -> Expr {
    let (printed, sign) = (value.call(Primitive::Print, Type::Text, []), value.lt(0).choose("-", ""));
    let (digits, exponent) =
        (printed.split_part("e", 1).trim_start("-").replace(".", ""), printed.split_part("e", 2).try_cast(Type::Int64));
    let (whole, (least, greatest)) = (exponent + 1, if value.ty() == Type::Float64 { (-5, 15) } else { (-6, 12) });
    let padded = digits.append((whole + 1 - digits.octets()).copies_of("0"));
    let arms = [
        (value.abs().eq(f64::INFINITY), sign.append("inf")),
        (exponent.is_null(), (printed.like(&["", ".", ""]) | value.is_nan()).choose(printed, printed.append(".0"))),
        (!exponent.between(least, greatest), printed.replace("e-0", "e-")),
        (exponent.lt(0), sign.append("0.").append((whole * -1).copies_of("0")).append(digits)),
    ];
    case(arms, sign.append(padded.slice(0, whole)).append(".").append(padded.skip(whole)))
}

/// `Parse` takes more than Polars does, such as spaces, so a pattern goes first.
pub fn number<'a>(text: Expr<'a>, to: DType, is_strict: bool) -> Result<Expr<'a>> {
    let attempt = text.try_cast(to.held()?);
    let (pattern, mut value) = match to {
        // This fails where Polars gives zero or infinity for a number out of range.
        Float32 | Float64 => (
            format!("{FRACTION}([eE][+-]?[0-9]+)?|[+-]?(?i-u:inf|infinity|nan)"),
            text.call(Primitive::Parse, to.held()?, []),
        ),
        // Polars rounds a tie to even, and with an exponent one is not seen so easily.
        Decimal(_, scale) => {
            let is_doubtful = text.matches(&format!(r"[eE]|\.[0-9]{{{scale}}}50*$"));
            (
                format!("{FRACTION}([eE].*)?"),
                attempt.provided(!is_doubtful, "a decimal with an exponent or a tie to round"),
            )
        }
        _ => (if to.is_unsigned() { "[+]?[0-9]+" } else { "[+-]?[0-9]+" }.into(), attempt),
    };
    if to.is_wide() && !is_strict {
        // Polars may well hold what we cannot.
        value =
            value.provided(!text.matches("^[+-]?0*[1-9][0-9]{38}$"), "a string that is an integer with over 38 digits");
    }
    let result = value.only_if(text.matches(&format!("^({pattern})$")));
    let complaint = format!("a string that is no {to}{}", if to.is_wide() { ", or has over 38 digits" } else { "" });
    Ok(if is_strict { result.provided(result.is_valid() | text.is_null(), &complaint) } else { result })
}
