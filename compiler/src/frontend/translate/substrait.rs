//! The functions of Substrait that SQL lacks, or defines otherwise. No SQL can name them.

use crate::build::arithmetic::{nearest_ratio, of_doubles, operate};
use crate::build::coerce::{decimal, whole_digits};
use crate::build::interval::{Term, value_of};
use crate::build::logic::compare;
use crate::build::operand::{as_double, as_whole};
use crate::build::{Builder, Typed};
use crate::functions::{self, wrong_count};
use crate::node::{Arithmetic, Comparison, Function, Math, Op, Type};
use crate::{Error, Result};

/// Starts each of their names.
pub const SUBSTRAIT_PREFIX: &str = "substrait ";

pub fn substrait_call(cx: &mut Builder, name: &str, arguments: &[Typed]) -> Result<Typed> {
    let node = match (name, arguments) {
        ("power", [base, exponent]) if base.arrow.is_integer() && exponent.arrow.is_integer() => {
            let operands = [as_whole(cx, base.clone(), name)?, as_whole(cx, exponent.clone(), name)?];
            cx.apply(Function::IntegerPower, Type::Int64, &operands).node
        }
        ("power", [_, _]) => of_doubles(cx, Math::Pow, arguments, name)?.node,
        // NaN and both zeros are their own signs.
        ("sign", [value]) if value.ty().is_float() => {
            let double = as_double(cx, value.clone(), name)?;
            let [nan, zero, one, minus_one] = [f64::NAN, 0.0, 1.0, -1.0].map(|it| cx.dag.literal(it));
            let [is_nan, is_positive, is_negative] =
                [(Comparison::Equal, nan), (Comparison::Greater, zero), (Comparison::Less, zero)]
                    .map(|(comparison, bound)| cx.dag.compare(comparison, double, bound));
            let sign = cx.dag.add(Op::Case, [is_nan, double, is_positive, one, is_negative, minus_one, double]);
            cx.dag.cast(sign, value.ty())
        }
        ("sign", [value]) => {
            functions::call(cx, name, vec![Term::Value(value.clone())]).map(|it| value_of(cx, it))?.node
        }
        // SQL's is false if one bound is NULL and the value lies beyond the other.
        ("between", [value, low, high]) => {
            let above = compare(cx, Comparison::GreaterOrEqual, value.clone(), low.clone())?;
            let below = compare(cx, Comparison::LessOrEqual, value.clone(), high.clone())?;
            let unknown = [above, below].map(|test| cx.dag.is_null(test));
            let (unknown, within) = (cx.dag.or(unknown), cx.dag.and([above, below]));
            let is_known = cx.dag.not(unknown);
            cx.only_if(is_known, within)
        }
        // The two halves of an average of integers, whose sum may not fit their type.
        ("summand", [value]) if value.arrow.is_integer() => {
            cx.dag.cast(value.node, decimal(whole_digits(value.ty()), 0))
        }
        ("summand", [value]) => return Ok(value.clone()),
        ("whole average", [sum, count]) if sum.is_whole() => {
            operate(cx, Arithmetic::Divide, Type::Int64, sum.node, count.node)
        }
        ("whole average", [sum, count]) => nearest_ratio(cx, sum.node, count.node),
        _ => return Err(Error::Invalid(wrong_count(cx, name, arguments.len()))),
    };
    Ok(cx.typed(node))
}
