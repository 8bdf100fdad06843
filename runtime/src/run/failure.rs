//! Puts a kernel's failure into words.

use planfuse_compiler::node::Type;
use planfuse_compiler::program::{Failure, FailureKind};

use crate::{Diagnostic, Error};

pub(super) fn explain(failure: Option<&Failure>, sql: &str) -> Error {
    let Some(Failure { kind, expression, span }) = failure else {
        return Error::Internal("a kernel halted without a reason".into());
    };
    let (what, help) = match kind {
        FailureKind::BrokenProof => {
            return Error::Internal("a value lies outside the range that was proved for it".into());
        }
        FailureKind::Unmet => return Error::Failed(Diagnostic::new(expression.trim_matches('\''))),
        FailureKind::DivisionByZero => {
            ("division by zero".into(), "write NULLIF(divisor, 0) to get NULL for those rows")
        }
        FailureKind::Overflow(ty) => (format!("overflow of {ty}"), "cast an operand to a wider type"),
        FailureKind::Cast(ty) => {
            (format!("a value does not fit {ty}"), "cast to a wider type, or filter such rows out first")
        }
        FailureKind::NegativeLength => ("negative length".into(), "write greatest(length, 0) to get an empty string"),
        FailureKind::OutsideDomain => {
            ("no finite result".into(), "guard the call with CASE, or filter such rows out first")
        }
        FailureKind::PartZero => ("a part numbered 0".into(), "the first part is 1, and the last -1"),
        FailureKind::Misspelled(Type::Text) => {
            ("bytes that are not UTF-8".into(), "write TRY_CAST to get NULL for those rows")
        }
        FailureKind::Misspelled(ty) => {
            (format!("text that is not a valid {ty}"), "write TRY_CAST to get NULL for those rows")
        }
        FailureKind::FieldOutOfRange => {
            ("a date or time that does not exist".into(), "guard the call with CASE, or filter such rows out first")
        }
        FailureKind::StringTooLong => ("a string of 2 GiB or more".into(), "shorten its parts"),
        FailureKind::SeveralRows => {
            ("more than one row from a subquery used as a value".into(), "aggregate its rows, or add LIMIT 1")
        }
    };
    let spelled = span.and_then(|span| sql.get(span.start..span.end)).unwrap_or(expression);
    let spelled = spelled.split_whitespace().collect::<Vec<_>>().join(" ");
    let named = !spelled.is_empty() && *kind != FailureKind::SeveralRows;
    let message = if named { format!("{what} in {spelled}") } else { what };
    Error::Failed(Diagnostic::new(message).at(*span).with_help(help))
}
