//! The forms of scalar expression that are not plain calls.

use datafusion_sql::sqlparser::ast::{BinaryOperator, CastKind, DataType, Expr, Value, ValueWithSpan};

/// Rewrites an expression, whose operands have been settled, into a form that the binder takes. Returns what we lack in it.
pub(super) fn settle(expression: &mut Expr) -> Option<&'static str> {
    Some(match expression {
        Expr::Cast { data_type: DataType::Varchar(Some(_)) | DataType::Char(Some(_)), .. } => {
            "a cast to a string of limited length"
        }
        Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) if !name.starts_with('$') => {
            "parameters other than $name and $1"
        }
        Expr::Cast { kind: CastKind::TryCast | CastKind::SafeCast, .. } => "TRY_CAST",
        Expr::Collate { .. } => "COLLATE",
        Expr::Tuple(_) => "row values",
        Expr::Array(_) | Expr::Struct { .. } | Expr::Map(_) | Expr::Dictionary(_) => "nested values",
        Expr::CompoundFieldAccess { .. } | Expr::JsonAccess { .. } => "access to a part of a nested value",
        Expr::AtTimeZone { .. } => "AT TIME ZONE",
        Expr::RLike { .. } | Expr::SimilarTo { .. } => "regular expressions",
        Expr::BinaryOp { op: BinaryOperator::Xor, .. } => "XOR",
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } if !matches!(**right, Expr::Subquery(_)) => {
            "ANY or ALL over an array"
        }
        _ => return None,
    })
}
