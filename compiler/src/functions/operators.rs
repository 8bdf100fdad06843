//! The operators, which are the functions that have syntax of their own. A front end maps its spelling of each to one.

use itertools::Itertools;

use super::pattern::{Dialect, like, search_pattern, similar_to};
use super::text::concat;
use crate::build::Builder;
use crate::build::interval::{Term, calculate, negate, value_of};
use crate::build::logic::{between, compare_terms, in_list, is_null};
use crate::build::operand::as_condition;
use crate::node::{Arithmetic, Comparison};
use crate::{Error, Result};

/// Each takes its operands in the order in which SQL writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Arithmetic(Arithmetic),
    Negate,
    /// `||`, of one or more operands.
    Concat,
    /// One that stands for the function of this name.
    Function(&'static str),
    Compare(Comparison),
    Between,
    InList,
    IsNull,
    /// This and `Or` take any number of operands.
    And,
    Or,
    Not,
    IsTrue,
    IsFalse,
    IsUnknown,
    Like {
        escape: Option<char>,
        ignores_case: bool,
    },
    SimilarTo {
        escape: Option<char>,
        ignores_case: bool,
    },
    /// `~`, which searches for a regular expression.
    Matches {
        ignores_case: bool,
    },
}

impl Operator {
    /// The operator that SQL writes so between two operands, and whether it is negated.
    pub fn spelled(symbol: &str) -> Option<(Self, bool)> {
        let operator = match symbol {
            "+" => Self::Arithmetic(Arithmetic::Add),
            "-" => Self::Arithmetic(Arithmetic::Subtract),
            "*" => Self::Arithmetic(Arithmetic::Multiply),
            "/" | "//" => Self::Arithmetic(Arithmetic::Divide),
            "%" => Self::Arithmetic(Arithmetic::Remainder),
            "=" => Self::Compare(Comparison::Equal),
            "<>" | "!=" => Self::Compare(Comparison::NotEqual),
            "<" => Self::Compare(Comparison::Less),
            "<=" => Self::Compare(Comparison::LessOrEqual),
            ">" => Self::Compare(Comparison::Greater),
            ">=" => Self::Compare(Comparison::GreaterOrEqual),
            "<=>" | "IS NOT DISTINCT FROM" | "IS DISTINCT FROM" => Self::Compare(Comparison::Same),
            "AND" => Self::And,
            "OR" => Self::Or,
            "&" => Self::Function("bitwise_and"),
            "|" => Self::Function("bitwise_or"),
            "<<" => Self::Function("shift_left"),
            ">>" => Self::Function("shift_right"),
            "||" => Self::Concat,
            "~" | "~*" | "!~" | "!~*" => Self::Matches { ignores_case: symbol.ends_with('*') },
            _ => return None,
        };
        Some((operator, matches!(symbol, "IS DISTINCT FROM" | "!~" | "!~*")))
    }

    /// Checks that an operand is of a kind that the operator takes. [`Self::apply`] does so too, but a front end that
    /// calls this first can point its errors at the operand.
    pub fn operand(self, cx: &mut Builder, operand: Term) -> Result<Term> {
        Ok(match self {
            Self::Arithmetic(_) | Self::Negate | Self::Compare(_) | Self::Between | Self::IsNull => operand,
            Self::And | Self::Or | Self::Not | Self::IsTrue | Self::IsFalse | Self::IsUnknown => {
                let value = value_of(cx, operand);
                Term::Value(as_condition(cx, value).map(|node| cx.typed(node))?)
            }
            Self::Concat
            | Self::Function(_)
            | Self::InList
            | Self::Like { .. }
            | Self::SimilarTo { .. }
            | Self::Matches { .. } => Term::Value(value_of(cx, operand)),
        })
    }

    pub fn apply(self, cx: &mut Builder, operands: Vec<Term>) -> Result<Term> {
        let terms: Vec<_> = operands.into_iter().map(|operand| self.operand(cx, operand)).try_collect()?;
        let test = match (self, &terms[..]) {
            (Self::Arithmetic(operation), [a, b]) => return calculate(cx, a.clone(), operation, b.clone()),
            (Self::Function(name), _) => return super::call(cx, name, terms),
            (Self::Negate, [term]) => return negate(cx, term.clone()),
            (Self::Compare(comparison), [a, b]) => compare_terms(cx, comparison, a.clone(), b.clone())?,
            (Self::Between, [value, low, high]) => between(cx, value.clone(), low.clone(), high.clone())?,
            (Self::IsNull, [term]) => is_null(cx, term.clone())?,
            _ => return self.apply_to_values(cx, terms),
        };
        Ok(Term::Value(cx.typed(test)))
    }

    /// As [`Self::apply`], and then `NOT` if the operator is `negated`, as in `NOT LIKE`.
    pub fn apply_or_negate(self, cx: &mut Builder, operands: Vec<Term>, negated: bool) -> Result<Term> {
        let result = self.apply(cx, operands)?;
        if negated { Self::Not.apply(cx, vec![result]) } else { Ok(result) }
    }

    /// Applies an operator that takes no interval.
    fn apply_to_values(self, cx: &mut Builder, terms: Vec<Term>) -> Result<Term> {
        let values = terms.into_iter().map(|term| value_of(cx, term)).collect_vec();
        let test = match (self, &values[..]) {
            (Self::Concat, [_, ..]) => return concat(cx, values, false).map(Term::Value),
            (Self::InList, [value, items @ ..]) => in_list(cx, value.clone(), items.into())?,
            (Self::And, _) => cx.dag.and(super::nodes(&values)),
            (Self::Or, _) => cx.dag.or(super::nodes(&values)),
            (Self::Not, [condition]) => cx.dag.not(condition.node),
            (Self::IsUnknown, [condition]) => cx.dag.is_null(condition.node),
            (Self::IsTrue, [condition]) => cx.dag.is_true(condition.node),
            (Self::IsFalse, [condition]) => {
                let opposite = cx.dag.not(condition.node);
                cx.dag.is_true(opposite)
            }
            (Self::Like { escape, ignores_case }, [text, pattern]) => {
                like(cx, text.clone(), pattern.clone(), escape, ignores_case)?
            }
            (Self::SimilarTo { escape, ignores_case }, [text, pattern]) => {
                similar_to(cx, text.clone(), pattern, escape, ignores_case)?
            }
            (Self::Matches { ignores_case }, [text, pattern]) => {
                search_pattern(cx, text.clone(), pattern, if ignores_case { "i" } else { "" }, Dialect::Postgres)?
            }
            _ => return Err(Error::internal(format!("the operator {self:?} has {} operands", values.len()))),
        };
        Ok(Term::Value(cx.typed(test)))
    }
}
