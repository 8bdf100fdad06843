//! Substrait's scalar functions, in terms of ours.

use arrow::datatypes::DataType;
use datafusion_common::Column;
use datafusion_expr::{BinaryExpr, Expr, Like, Operator, binary_expr, lit, not};
use substrait_prost::expression::ScalarFunction;

use super::Reader;
use super::options::Call;
use crate::frontend::foreign::build::null;
use crate::frontend::foreign::calls::{cast, run, substrait_call};
use crate::frontend::foreign::{lacking, wrong};
use crate::frontend::translate::SUBSTRAIT_PREFIX;
use crate::{Diagnostic, Result};

/// Those that mean what our functions of these names do.
const SAME: &str = "coalesce nullif abs floor ceil round power sqrt exp ln log2 log10 sin cos tan asin acos atan \
                    atan2 sinh cosh tanh degrees radians substring char_length octet_length starts_with ends_with \
                    contains strpos upper lower trim ltrim rtrim replace repeat reverse left right lpad rpad";

/// The components of `extract`, each with our name for it and whether ours counts from one.
const COMPONENTS: [(&str, &str, bool); 11] = [
    ("YEAR", "year", false),
    ("QUARTER", "quarter", true),
    ("MONTH", "month", true),
    ("ISO_WEEK", "week", true),
    ("DAY", "day", true),
    ("DAY_OF_YEAR", "doy", true),
    ("SUNDAY_DAY_OF_WEEK", "dow", false),
    ("MONDAY_DAY_OF_WEEK", "dow", false),
    ("HOUR", "hour", false),
    ("MINUTE", "minute", false),
    ("SECOND", "second", false),
];

fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "equal" => Operator::Eq,
        "not_equal" | "xor" => Operator::NotEq,
        "lt" => Operator::Lt,
        "lte" => Operator::LtEq,
        "gt" => Operator::Gt,
        "gte" => Operator::GtEq,
        "is_distinct_from" => Operator::IsDistinctFrom,
        "is_not_distinct_from" => Operator::IsNotDistinctFrom,
        "add" => Operator::Plus,
        "subtract" => Operator::Minus,
        "multiply" => Operator::Multiply,
        "divide" => Operator::Divide,
        "modulus" => Operator::Modulo,
        "str_concat" => Operator::StringConcat,
        _ => return None,
    })
}

fn unary(name: &str) -> Option<fn(Box<Expr>) -> Expr> {
    Some(match name {
        "not" => Expr::Not,
        "negate" | "negative" => Expr::Negative,
        "is_null" => Expr::IsNull,
        "is_not_null" => Expr::IsNotNull,
        "is_true" => Expr::IsTrue,
        "is_not_true" => Expr::IsNotTrue,
        "is_false" => Expr::IsFalse,
        "is_not_false" => Expr::IsNotFalse,
        _ => return None,
    })
}

fn exactly<const N: usize>(call: Call) -> Result<[Expr; N]> {
    let name = call.name.clone();
    call.finish()?
        .try_into()
        .or_else(|values: Vec<_>| wrong(format!("{name} takes {N} arguments, not {}", values.len())))
}

fn like(mut call: Call) -> Result<Expr> {
    let way = call.option("case_sensitivity", &["CASE_SENSITIVE", "CASE_INSENSITIVE"])?;
    let ignores_case = call.name == "ilike" || way == Some("CASE_INSENSITIVE");
    let escape = match call.values.get(2).map(|escape| escape.as_literal().and_then(|it| it.try_as_str())) {
        None | Some(Some(None)) => None,
        Some(Some(Some(escape))) if escape.chars().count() == 1 => escape.chars().next(),
        Some(_) => return lacking("like with an escape other than one literal character"),
    };
    if call.values.len() == 3 {
        call.values.pop();
    }
    let [text, pattern] = exactly(call)?;
    Ok(Expr::Like(Like::new(false, text.into(), pattern.into(), escape, ignores_case)))
}

/// A condition that is true for the same rows. It has SQL's `BETWEEN`, whose halves can prune files and drive a join.
pub(super) fn as_predicate(condition: Expr) -> Expr {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            binary_expr(as_predicate(*left), op, as_predicate(*right))
        }
        Expr::ScalarFunction(ref call)
            if call.name().strip_prefix(SUBSTRAIT_PREFIX) == Some("between")
                && let [value, low, high] = &call.args[..] =>
        {
            value.clone().between(low.clone(), high.clone())
        }
        other => other,
    }
}

impl Reader<'_, '_> {
    pub(super) fn scalar_function(&mut self, it: &ScalarFunction, columns: &[Column]) -> Result<Expr> {
        #[expect(deprecated)]
        let call =
            self.call(it.function_reference, (&it.arguments, &it.args), &it.options, &it.output_type, columns)?;
        // A declared type that is wider than ours keeps later arithmetic from overflowing or truncating.
        let widened = call.returns.clone().filter(|ty| matches!(ty, DataType::Int64 | DataType::Float64));
        let value = self.scalar(call)?;
        Ok(cast(value, &widened.unwrap_or(DataType::Null)))
    }

    fn scalar(&mut self, mut call: Call) -> Result<Expr> {
        let name = call.name.clone();
        if let Some(operator) = operator(&name) {
            let is_float = operator == Operator::Divide && call.returns == Some(DataType::Float64);
            let [left, right] = exactly(call)?;
            return Ok(binary_expr(if is_float { cast(left, &DataType::Float64) } else { left }, operator, right));
        }
        if let Some(operator) = unary(&name) {
            return exactly(call).map(|[operand]| operator(operand.into()));
        }
        let ours = match name.as_str() {
            "and" => return Ok(run(Operator::And, call.finish()?).unwrap_or(lit(true))),
            "or" => return Ok(run(Operator::Or, call.finish()?).unwrap_or(lit(false))),
            "and_not" => return exactly(call).map(|[a, b]| a.and(not(b))),
            "between" => return Ok(substrait_call(&name, call.finish()?)),
            "sign" if call.is_standard => return Ok(substrait_call(&name, call.finish()?)),
            "power" if call.returns.as_ref().map_or(call.is_standard, DataType::is_integer) => {
                return Ok(substrait_call(&name, call.finish()?));
            }
            "like" | "ilike" => return like(call),
            "extract" => return self.extract(call),
            "concat" => match call.option("null_handling", &["IGNORE_NULLS", "ACCEPT_NULLS"])? {
                Some("IGNORE_NULLS") => "concat",
                None if !call.is_standard => "concat",
                _ => return strict_concat(call),
            },
            "round" => {
                call.option("rounding", &["TIE_AWAY_FROM_ZERO"])?;
                "round"
            }
            "is_nan" => "isnan",
            "least_skip_null" => "least",
            "greatest_skip_null" => "greatest",
            _ if !call.is_standard || SAME.split_whitespace().any(|same| same == name) => &name,
            _ => {
                self.builder.refused.push(Diagnostic::new(format!("the function {name}")));
                return Ok(null());
            }
        };
        Ok(self.builder.call(ours, call.finish()?))
    }

    fn extract(&mut self, mut call: Call) -> Result<Expr> {
        let component = call.choice("component", &COMPONENTS.map(|(name, ..)| name))?;
        let Some((component, part, from_one)) = COMPONENTS.into_iter().find(|(name, ..)| Some(*name) == component)
        else {
            return wrong("the component of an extract is missing");
        };
        let is_counted = from_one || part == "dow";
        let from_zero = is_counted && call.choice("indexing", &["ONE", "ZERO"])? == Some("ZERO");
        if call.values.len() == 2 {
            return lacking("extract in a time zone");
        }
        let [moment] = exactly(call)?;
        let mut value = self.builder.call("date_part", vec![lit(part), moment]);
        if component == "MONDAY_DAY_OF_WEEK" {
            value = (value + lit(6)) % lit(7);
        }
        Ok(match i32::from(is_counted && !from_zero) - i32::from(from_one) {
            0 => value,
            shift => value + lit(shift),
        })
    }
}

/// A concatenation that is NULL if any part is.
fn strict_concat(call: Call) -> Result<Expr> {
    run(Operator::StringConcat, call.finish()?).map_or_else(|| wrong("concat has no arguments"), Ok)
}
