//! The forms of scalar expression that are not plain calls.

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident,
    UnaryOperator, Value, ValueWithSpan,
};

use super::declared_functions::makes_interval;
use super::syntax::take;

pub(super) const PART_OF_NESTED: &str = "access to a part of a nested value";

pub(super) fn call(name: &str, operands: impl IntoIterator<Item = Expr>) -> Expr {
    let args = operands.into_iter().map(|operand| FunctionArg::Unnamed(operand.into())).collect();
    Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: vec![] }),
        within_group: vec![],
        filter: None,
        null_treatment: None,
        over: None,
    })
}

/// Whether its form alone shows that an expression is an interval.
fn is_interval(expression: &Expr) -> bool {
    match expression {
        Expr::Interval(_) | Expr::Cast { data_type: DataType::Interval { .. }, .. } => true,
        Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => is_interval(inner),
        Expr::BinaryOp { left, op: BinaryOperator::Plus | BinaryOperator::Minus, right } => {
            is_interval(right) && is_interval(left)
        }
        Expr::Function(call) => makes_interval(&call.name.to_string().to_ascii_lowercase()),
        _ => false,
    }
}

/// The binder gives no type to a multiple of an interval, takes `AT TIME ZONE` for a cast, and has no lists.
fn as_call(expression: &mut Expr) -> Option<Expr> {
    use BinaryOperator::{Divide, Multiply};
    let call = |name: &str, operands: [&mut Expr; 2]| call(name, operands.map(take));
    Some(match expression {
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } if is_parameter(right) => {
            call("equals_any", [left, right])
        }
        Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } if is_parameter(right) => {
            Expr::UnaryOp { op: UnaryOperator::Not, expr: call("equals_any", [left, right]).into() }
        }
        Expr::AtTimeZone { timestamp, time_zone } => call("timezone", [time_zone, timestamp]),
        Expr::BinaryOp { left, op, right } => match op {
            Multiply if is_interval(left) => call("multiply_interval", [left, right]),
            Multiply if is_interval(right) => call("multiply_interval", [right, left]),
            Divide if is_interval(left) => call("divide_interval", [left, right]),
            _ => return None,
        },
        Expr::Interval(interval) if interval.leading_field.is_some() && !is_literal(&interval.value) => {
            let mut count = std::mem::replace(&mut *interval.value, Expr::value(Value::Number("1".into(), false)));
            call("multiply_interval", [expression, &mut count])
        }
        _ => return None,
    })
}

fn is_parameter(expression: &Expr) -> bool {
    matches!(expression, Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }))
}

fn is_literal(expression: &Expr) -> bool {
    matches!(expression, Expr::Value(it) if matches!(it.value, Value::Number(..) | Value::SingleQuotedString(_)))
}

/// Rewrites an expression, whose operands have been settled, into a form that the binder takes. Returns what we lack in it.
pub(super) fn settle(expression: &mut Expr) -> Option<&'static str> {
    if let Some(call) = as_call(expression) {
        *expression = call;
    }
    Some(match expression {
        Expr::Cast { data_type: DataType::Char(Some(_)), .. } => "a cast to CHAR(n), which pads with spaces",
        Expr::Interval(interval) if !is_literal(&interval.value) => "an interval whose unit is not a constant",
        Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) if !name.starts_with('$') => {
            "parameters other than $name and $1"
        }
        Expr::Collate { .. } => "COLLATE",
        Expr::Tuple(_) => "row values",
        Expr::Array(_) | Expr::Struct { .. } | Expr::Map(_) | Expr::Dictionary(_) => "nested values",
        Expr::CompoundFieldAccess { .. } | Expr::JsonAccess { .. } => PART_OF_NESTED,
        Expr::RLike { .. } => "RLIKE and REGEXP, for which there is the operator ~",
        Expr::BinaryOp { op: BinaryOperator::Xor, .. } => "XOR",
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } if !matches!(**right, Expr::Subquery(_)) => {
            "ANY or ALL over an array, other than = ANY($list) and <> ALL($list)"
        }
        _ => return None,
    })
}
