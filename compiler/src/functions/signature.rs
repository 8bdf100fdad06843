//! The parameters of a function, from which come its usage and the errors about its arguments.

use crate::Result;
use crate::build::Builder;
use crate::build::interval::{Term, taken_apart, value_of};
use crate::build::operand::{as_condition, as_double, as_number, as_text, as_time, as_whole};
use crate::node::Type;

#[derive(Clone, Copy)]
pub struct Parameter {
    /// As the manual and the errors show it.
    pub name: &'static str,
    takes: Takes,
    count: Count,
}

/// What an argument must be, and is converted to.
#[derive(Clone, Copy)]
pub enum Takes {
    /// Any value, as it is.
    Any,
    Condition,
    /// A number, in its own type.
    Number,
    /// A number, as a `Float64`.
    Double,
    /// A whole number, as an `Int64`.
    Whole,
    Text,
    /// A date or a timestamp.
    Time,
    /// The same, a time of day or an interval.
    TimeOrInterval,
    /// Any value or interval, as it is.
    AnyOrInterval,
}

#[derive(Clone, Copy, PartialEq)]
enum Count {
    One,
    Optional,
    /// One or more. Only the last parameter can have this, or the next.
    Repeated,
    Any,
}

impl Takes {
    pub const fn named(self, name: &'static str) -> Parameter {
        Parameter { name, takes: self, count: Count::One }
    }

    pub const fn optional(self, name: &'static str) -> Parameter {
        Parameter { name, takes: self, count: Count::Optional }
    }

    pub const fn any_number(self, name: &'static str) -> Parameter {
        Parameter { name, takes: self, count: Count::Any }
    }

    pub const fn repeated(self, name: &'static str) -> Parameter {
        Parameter { name, takes: self, count: Count::Repeated }
    }
}

impl Parameter {
    pub fn convert(&self, cx: &mut Builder, argument: Term, function: &str) -> Result<Term> {
        let takes_interval = matches!(self.takes, Takes::TimeOrInterval | Takes::AnyOrInterval);
        let value = match if takes_interval { taken_apart(cx, argument) } else { argument } {
            interval @ Term::Interval(_) if takes_interval => return Ok(interval),
            argument => value_of(cx, argument),
        };
        Ok(Term::Value(match self.takes {
            Takes::Any | Takes::AnyOrInterval => value,
            Takes::Condition => as_condition(cx, value).map(|node| cx.typed(node))?,
            Takes::Number => as_number(cx, value, function)?,
            Takes::Double => as_double(cx, value, function).map(|node| cx.typed(node))?,
            Takes::Whole => as_whole(cx, value, function).map(|node| cx.typed(node))?,
            Takes::Text => as_text(cx, value)?,
            Takes::TimeOrInterval if matches!(value.ty(), Type::Time(_)) => value,
            Takes::Time | Takes::TimeOrInterval => as_time(cx, value, function)?,
        }))
    }
}

/// The parameter of each argument, if the function takes so many.
pub fn filled_by(parameters: &[Parameter], arguments: usize) -> Option<impl Iterator<Item = &Parameter>> {
    let mut spare = arguments
        .checked_sub(parameters.iter().filter(|it| !matches!(it.count, Count::Optional | Count::Any)).count())?;
    let repeated = parameters.last().filter(|last| matches!(last.count, Count::Repeated | Count::Any));
    let fits = arguments <= parameters.len() || repeated.is_some();
    let is_given =
        move |it: &&Parameter| it.count != Count::Optional || spare.checked_sub(1).map(|left| spare = left).is_some();
    fits.then(|| parameters.iter().filter(is_given).chain(repeated.into_iter().cycle()))
}

/// The parameters as a call lists them, such as `text, start[, count]`.
pub fn usage(parameters: &[Parameter]) -> String {
    let (mut text, mut comma, mut open) = (String::new(), "", 0);
    for Parameter { name, count, .. } in parameters {
        match count {
            Count::Optional if parameters.len() == 1 => return format!("[{name}]"),
            Count::Optional if comma.is_empty() => {
                text += &format!("[{name}, ]");
                continue;
            }
            Count::Optional => (text, open) = (format!("{text}[, {name}"), open + 1),
            Count::One => text += &format!("{comma}{name}"),
            Count::Any => text += &format!("[, {name}, ...]"),
            Count::Repeated => text += &format!("{comma}{name}, ..."),
        }
        comma = ", ";
    }
    text + &"]".repeat(open)
}
