//! Substrait's scalar functions, in terms of ours.

use arrow::datatypes::DataType;
use itertools::Itertools;
use substrait_prost::expression::ScalarFunction;

use super::Reader;
use super::options::Call;
use crate::build::fluent::case;
use crate::build::interval::{Term, calculate, cast_term, value_of};
use crate::build::logic::compare_terms;
use crate::build::operand::{as_double, as_whole};
use crate::build::relation::Field;
use crate::build::{Builder, Typed};
use crate::frontend::import::{lacking, wrong};
use crate::functions::operators::Operator;
use crate::node::{Arithmetic, Comparison, Function, Node, NodeId, Op, Type, Value};
use crate::{Result, functions};

/// Those that mean what our functions of these names do.
const SAME: &str = "coalesce nullif abs floor ceil round power sign sqrt exp ln log2 log10 sin cos tan asin acos atan \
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

fn binary(name: &str) -> Option<Operator> {
    Some(match name {
        "equal" => Operator::Compare(Comparison::Equal),
        "not_equal" | "xor" => Operator::Compare(Comparison::NotEqual),
        "lt" => Operator::Compare(Comparison::Less),
        "lte" => Operator::Compare(Comparison::LessOrEqual),
        "gt" => Operator::Compare(Comparison::Greater),
        "gte" => Operator::Compare(Comparison::GreaterOrEqual),
        "is_distinct_from" | "is_not_distinct_from" => Operator::Compare(Comparison::Same),
        "add" => Operator::Arithmetic(Arithmetic::Add),
        "subtract" => Operator::Arithmetic(Arithmetic::Subtract),
        "multiply" => Operator::Arithmetic(Arithmetic::Multiply),
        "divide" => Operator::Arithmetic(Arithmetic::Divide),
        "modulus" => Operator::Arithmetic(Arithmetic::Remainder),
        "str_concat" => Operator::Concat,
        _ => return None,
    })
}

fn unary(name: &str) -> Option<Operator> {
    Some(match name {
        "not" => Operator::Not,
        "negate" | "negative" => Operator::Negate,
        "is_null" | "is_not_null" => Operator::IsNull,
        "is_true" | "is_not_true" => Operator::IsTrue,
        "is_false" | "is_not_false" => Operator::IsFalse,
        _ => return None,
    })
}

fn exactly<const N: usize>(call: Call) -> Result<[Term; N]> {
    let name = call.name.clone();
    call.finish()?
        .try_into()
        .or_else(|values: Vec<_>| wrong(format!("{name} takes {N} arguments, not {}", values.len())))
}

impl Reader<'_> {
    pub(super) fn scalar_function(&mut self, it: &ScalarFunction, fields: &[Field]) -> Result<Term> {
        #[expect(deprecated)]
        let call = self.call(it.function_reference, (&it.arguments, &it.args), &it.options, &it.output_type, fields)?;
        // A declared type that is wider than ours keeps later arithmetic from overflowing or truncating.
        let widened = call.returns.clone().filter(|ty| matches!(ty, DataType::Int64 | DataType::Float64));
        let value = if call.name == "between" { self.between(call) } else { scalar(self.cx, call) }?;
        cast_term(self.cx, value, &widened.unwrap_or(DataType::Null), false)
    }

    /// It is NULL if a bound is. SQL's is false if the value then lies beyond the other bound.
    fn between(&mut self, call: Call) -> Result<Term> {
        let (cx, [value, low, high]) = (&mut *self.cx, exactly(call)?);
        let above = compare_terms(cx, Comparison::GreaterOrEqual, value.clone(), low)?;
        let below = compare_terms(cx, Comparison::LessOrEqual, value, high)?;
        let within = cx.dag.and([above, below]);
        let test =
            cx.formula([above, below, within], |[above, below, it]| it.only_if(!(above.is_null() | below.is_null())));
        self.walk.betweens.insert(test.node, within);
        Ok(Term::Value(test))
    }

    /// A condition that is true for the same rows. It has SQL's `BETWEEN`, whose halves can prune files and drive a join.
    pub(super) fn as_predicate(&mut self, condition: NodeId) -> NodeId {
        let Node { op: op @ (Op::And | Op::Or), children } = self.cx.dag[condition].clone() else {
            return self.walk.betweens.get(&condition).copied().unwrap_or(condition);
        };
        let operands = children.into_iter().map(|operand| self.as_predicate(operand)).collect_vec();
        self.cx.dag.add_flat(op, &operands)
    }
}

fn scalar(cx: &mut Builder, mut call: Call) -> Result<Term> {
    let name = call.name.clone();
    if let Some(operator) = binary(&name) {
        let is_float = name == "divide" && call.returns == Some(DataType::Float64);
        let [left, right] = exactly(call)?;
        let left = if is_float { cast_term(cx, left, &DataType::Float64, false)? } else { left };
        return operator.apply_or_negate(cx, vec![left, right], name == "is_distinct_from");
    }
    if let Some(operator) = unary(&name) {
        return operator.apply_or_negate(cx, exactly::<1>(call)?.into(), name.starts_with("is_not_"));
    }
    let gives_integer = call.returns.as_ref().map_or(call.is_standard, DataType::is_integer);
    let ours = match (name.as_str(), &call.values.clone()[..]) {
        ("and", _) => return Operator::And.apply(cx, call.finish()?),
        ("or", _) => return Operator::Or.apply(cx, call.finish()?),
        ("and_not", _) => {
            let [kept, opposite] = exactly(call)?;
            return Operator::Not.apply(cx, vec![opposite]).and_then(|not| Operator::And.apply(cx, vec![kept, not]));
        }
        ("sign", [Term::Value(value)]) if call.is_standard && value.ty().is_float() => {
            return call.finish().and_then(|_| sign_of_float(cx, value));
        }
        ("power", [Term::Value(a), Term::Value(b)])
            if gives_integer && a.arrow.is_integer() && b.arrow.is_integer() =>
        {
            call.finish()?;
            let operands = [as_whole(cx, a.clone(), &name)?, as_whole(cx, b.clone(), &name)?];
            return Ok(Term::Value(cx.apply(Function::IntegerPower, Type::Int64, &operands)));
        }
        ("like" | "ilike", _) => return like(cx, call),
        ("extract", _) => return extract(cx, call),
        ("concat", []) => return wrong("concat has no arguments"),
        ("concat", _) => match call.option("null_handling", &["IGNORE_NULLS", "ACCEPT_NULLS"])? {
            Some("IGNORE_NULLS") => "concat",
            None if !call.is_standard => "concat",
            _ => return Operator::Concat.apply(cx, call.finish()?),
        },
        ("round", _) => call.option("rounding", &["TIE_AWAY_FROM_ZERO"]).map(|_| "round")?,
        ("is_nan", _) => "isnan",
        ("least_skip_null", _) => "least",
        ("greatest_skip_null", _) => "greatest",
        _ if !call.is_standard || SAME.split_whitespace().any(|same| same == name) => &name,
        _ => return Ok(Term::Value(cx.lacking(format!("the function {name}")))),
    };
    functions::call(cx, ours, call.finish()?)
}

/// NaN and both zeros are their own signs.
fn sign_of_float(cx: &mut Builder, value: &Typed) -> Result<Term> {
    let double = as_double(cx, value.clone(), "sign")?;
    let sign = cx.formula([double], |[x]| {
        case([(x.is_nan(), x), (x.gt(0), x.cx.literal(1.0)), (x.lt(0), x.cx.literal(-1.0))], x)
    });
    Ok(Term::Value(Typed { node: cx.dag.cast(sign.node, value.ty()), ..value.clone() }))
}

fn like(cx: &mut Builder, mut call: Call) -> Result<Term> {
    let way = call.option("case_sensitivity", &["CASE_SENSITIVE", "CASE_INSENSITIVE"])?;
    let (ignores_case, mut escape) = (call.name == "ilike" || way == Some("CASE_INSENSITIVE"), '\\');
    if call.values.len() == 3 {
        let given = value_of(cx, call.values.remove(2)).node;
        match cx.text_of(given).and_then(|text| text.chars().exactly_one().ok()) {
            Some(character) => escape = character,
            None if cx.literal_of(given).is_some_and(|it| it.value == Value::Null) => {}
            None => return lacking("like with an escape other than one literal character"),
        }
    }
    Operator::Like { escape: Some(escape), ignores_case }.apply(cx, exactly::<2>(call)?.into())
}

fn extract(cx: &mut Builder, mut call: Call) -> Result<Term> {
    let component = call.choice("component", &COMPONENTS.map(|(name, ..)| name))?;
    let Some((component, part, from_one)) = COMPONENTS.into_iter().find(|(name, ..)| Some(*name) == component) else {
        return wrong("the component of an extract is missing");
    };
    let is_counted = from_one || part == "dow";
    let from_zero = is_counted && call.choice("indexing", &["ONE", "ZERO"])? == Some("ZERO");
    if call.values.len() == 2 {
        return lacking("extract in a time zone");
    }
    let ([moment], part) = (exactly(call)?, Term::Value(cx.literal(part)));
    let mut value = functions::call(cx, "date_part", vec![part, moment])?;
    let mut with_constant = |value, operation, constant: i64| {
        let constant = Term::Value(cx.literal(constant));
        calculate(cx, value, operation, constant)
    };
    if component == "MONDAY_DAY_OF_WEEK" {
        let later = with_constant(value, Arithmetic::Add, 6)?;
        value = with_constant(later, Arithmetic::Remainder, 7)?;
    }
    match i64::from(is_counted && !from_zero) - i64::from(from_one) {
        0 => Ok(value),
        shift => with_constant(value, Arithmetic::Add, shift),
    }
}
