//! Decides from what a file says of a piece whether any of its rows can pass a test.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeMap;

use planfuse_compiler::node::{Comparison, Value};
use planfuse_compiler::pruning::{Constant, Test};

use crate::formats::Bounds;

pub(super) struct Piece<'a> {
    pub rows: u64,
    /// Gives a field's statistics, unless they are missing or not to be trusted.
    pub bounds: &'a dyn Fn(usize) -> Option<&'a Bounds>,
    /// The parameters' values. One that is missing may have any value.
    pub parameters: &'a BTreeMap<&'a str, Value>,
}

impl Piece<'_> {
    pub fn may_pass(&self, test: &Test) -> bool {
        let nulls = |field| (self.bounds)(field).and_then(|bounds| bounds.nulls);
        match test {
            Test::All(tests) => tests.iter().all(|test| self.may_pass(test)),
            Test::Any(tests) => tests.iter().any(|test| self.may_pass(test)),
            &Test::IsNull(field) => nulls(field) != Some(0),
            &Test::IsNotNull(field) => nulls(field) != Some(self.rows),
            Test::Compare(field, comparison, constant) => {
                let value = match constant {
                    Constant::Value(value) => Some(value),
                    Constant::Parameter(name) => self.parameters.get(name.as_str()),
                };
                let both = (self.bounds)(*field).zip(value);
                nulls(*field) != Some(self.rows)
                    && both.is_none_or(|(bounds, value)| may_compare(bounds, *comparison, value))
            }
        }
    }
}

fn may_compare(bounds: &Bounds, comparison: Comparison, value: &Value) -> bool {
    let Some((least, greatest)) = &bounds.min_max else { return *value != Value::Null };
    let (low, mut high) = (order(least, value), order(greatest, value));
    if let (Value::Bytes(greatest), Value::Bytes(value), true) = (greatest, value, bounds.is_inexact) {
        high = high.filter(|_| !value.starts_with(greatest));
    }
    // NaN is greater than all else.
    let may_be_nan = bounds.is_inexact && matches!(greatest, Value::Float(_));
    match comparison {
        Comparison::Same => true,
        _ if *value == Value::Null => false,
        Comparison::Less => !matches!(low, Some(Greater | Equal)),
        Comparison::LessOrEqual => low != Some(Greater),
        Comparison::Greater => may_be_nan || !matches!(high, Some(Less | Equal)),
        Comparison::GreaterOrEqual => may_be_nan || high != Some(Less),
        Comparison::Equal => low != Some(Greater) && high != Some(Less),
        Comparison::NotEqual => may_be_nan || (low, high) != (Some(Equal), Some(Equal)),
    }
}

/// `None` if the values cannot be compared.
fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Exact(a), Value::Exact(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.get().partial_cmp(&b.get()),
        (Value::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};

    use super::*;

    #[test]
    fn bounds_rule_out_only_what_they_must() {
        let (n, x, s) = (Value::Exact, Value::float, |text: &str| Value::bytes(text));
        for (min_max, is_inexact, value, passing) in [
            ((n(2), n(5)), false, n(2), "= != <= > >="),
            ((n(2), n(5)), false, n(6), "!= < <="),
            ((n(2), n(2)), false, n(2), "= <= >="),
            ((n(2), n(5)), false, Value::Null, ""),
            ((x(0.0), x(0.0)), false, x(-0.0), "= <= >="),
            ((x(0.0), x(1.0)), true, x(2.0), "!= < <= > >="),
            ((x(0.0), x(1.0)), true, x(f64::NAN), "= != < <= > >="),
            ((s("a"), s("ab")), false, s("abc"), "!= < <="),
            ((s("a"), s("ab")), true, s("abc"), "= != < <= > >="),
            ((s("a"), s("ab")), true, s("b"), "!= < <="),
        ] {
            let bounds = Bounds { min_max: Some(min_max), is_inexact, nulls: None };
            let all = [
                (Equal, "="),
                (NotEqual, "!="),
                (Less, "<"),
                (LessOrEqual, "<="),
                (Greater, ">"),
                (GreaterOrEqual, ">="),
            ];
            let found: Vec<_> =
                all.iter().filter(|(it, _)| may_compare(&bounds, *it, &value)).map(|(_, sign)| *sign).collect();
            assert_eq!(found.join(" "), passing, "{bounds:?} and {value:?}");
        }
    }
}
