//! The functions of Substrait that SQL lacks, or defines otherwise. No SQL can name them.

use crate::Result;
use crate::frontend::translate::coerce::{decimal, whole_digits};
use crate::frontend::translate::{Translator, Typed};
use crate::node::{Arithmetic, Comparison, Function, Math, Op, Type};

/// Starts each of their names.
pub(in crate::frontend) const SUBSTRAIT_PREFIX: &str = "substrait ";

impl Translator<'_> {
    pub(super) fn substrait_call(&mut self, name: &str, arguments: &[Typed]) -> Result<Typed> {
        let node = match (name, arguments) {
            ("power", [base, exponent]) if base.arrow.is_integer() && exponent.arrow.is_integer() => {
                let operands = [self.whole_number(base.clone(), name)?, self.whole_number(exponent.clone(), name)?];
                self.apply(Function::IntegerPower, Type::Int64, &operands).node
            }
            ("power", [_, _]) => self.of_doubles(Math::Pow, arguments, name)?.node,
            // NaN and both zeros are their own signs.
            ("sign", [value]) if value.ty().is_float() => {
                let double = self.double(value.clone(), name)?;
                let [nan, zero, one, minus_one] = [f64::NAN, 0.0, 1.0, -1.0].map(|it| self.dag.literal(it));
                let [is_nan, is_positive, is_negative] =
                    [(Comparison::Equal, nan), (Comparison::Greater, zero), (Comparison::Less, zero)]
                        .map(|(comparison, bound)| self.dag.compare(comparison, double, bound));
                let sign = self.dag.add(Op::Case, [is_nan, double, is_positive, one, is_negative, minus_one, double]);
                self.dag.cast(sign, value.ty())
            }
            ("sign", [_]) if let Some(sign) = self.math_call(name, arguments)? => sign.node,
            // SQL's is false if one bound is NULL and the value lies beyond the other.
            ("between", [value, low, high]) => {
                let above = self.compare(Comparison::GreaterOrEqual, value.clone(), low.clone())?;
                let below = self.compare(Comparison::LessOrEqual, value.clone(), high.clone())?;
                let unknown = [above, below].map(|test| self.dag.is_null(test));
                let (unknown, within) = (self.dag.or(unknown), self.dag.and([above, below]));
                let is_known = self.dag.not(unknown);
                self.only_if(is_known, within)
            }
            // The two halves of an average of integers, whose sum may not fit their type.
            ("summand", [value]) if value.arrow.is_integer() => {
                self.dag.cast(value.node, decimal(whole_digits(value.ty()), 0))
            }
            ("summand", [value]) => return Ok(value.clone()),
            ("whole average", [sum, count]) if sum.is_whole() => {
                self.operate(Arithmetic::Divide, Type::Int64, sum.node, count.node)
            }
            ("whole average", [sum, count]) => self.quotient(sum.node, count.node),
            _ => return self.wrong_arguments(name, arguments.len()),
        };
        Ok(self.typed(node))
    }
}
