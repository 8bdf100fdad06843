//! Casts, whether the user wrote them or a coercion chose them.

use arrow::datatypes::DataType;

use super::zone::{ASSUMED_UTC, own_zone, unmarked, with_zone};
use super::{convert, is_decimal};
use crate::Result;
use crate::eval::calendar::Zone;
use crate::eval::{Failure, operate};
use crate::frontend::translate::{Translator, Typed};
use crate::node::{Function, NodeId, Op, Scalar, Type, Value};

fn parsed(text: &str, to: Type) -> Result<Value, Failure> {
    operate(&Op::Call(Function::Parse, to), Type::Text, 1, &mut |_| Ok(Value::bytes(text)))
}

/// A literal timestamp may also end in the name of a zone.
fn parsed_in_zone(text: &str, to: Type) -> Option<Value> {
    let (local, zone) = Zone::ending(text)?;
    zone.instant(parsed(local, to).ok()?.as_exact()?, to).map(Value::Exact)
}

/// Whether a double may fail to hold a decimal's underlying integer or its power of ten, before one divides the other.
fn would_round_twice(ty: Type) -> bool {
    matches!(ty, Type::Decimal { precision, scale: scale @ 1.. } if u32::from(precision.max(scale)) > f64::DIGITS)
}

impl Translator<'_> {
    pub fn coerce(&mut self, value: Typed, arrow: &DataType) -> Result<Typed> {
        self.cast_to(value, arrow, false)
    }

    /// If `lenient`, a value that cannot be converted becomes NULL.
    pub fn cast_to(&mut self, value: Typed, arrow: &DataType, lenient: bool) -> Result<Typed> {
        let (from, Some(to)) = (value.ty(), Type::from_arrow(arrow)) else {
            return Ok(self.lacking(format!("values of type {arrow}")));
        };
        let local = self.is_local(&value).then_some(value.node);
        let attempt = |op| if lenient { Op::Call(Function::TryCast, to) } else { op };
        let node = if arrow.is_null() {
            value.node
        } else if value.arrow.is_null() {
            if let Op::Parameter(name, _) = &self.dag[value.node].op {
                let name = name.to_string();
                // Each use of it is in the zone that it meets there.
                let own = with_zone(arrow, own_zone(&unmarked(arrow)).map(|_| ASSUMED_UTC));
                self.parameters.entry(name.clone()).or_insert(own);
                let parameter = self.parameter(&name);
                return self.cast_to(parameter, arrow, lenient);
            }
            self.check_typed(value.node)?;
            self.dag.literal(Scalar::null(to))
        } else if from == to {
            value.node
        } else if let Some(text) = self.text_of(value.node) {
            self.parse(&text, to, lenient)?
        } else if (from, to) == (Type::Text, Type::Binary) {
            self.dag.cast(value.node, to)
        } else if from == Type::Text || (from, to) == (Type::Binary, Type::Text) {
            self.add_fallible(attempt(Op::Call(Function::Parse, to)), [value.node])
        } else if to == Type::Text {
            self.print(value)?
        } else if from.is_string() || to.is_string() || from.per_day().is_some() != to.per_day().is_some() {
            return self.invalid(format!("there is no cast from {from} to {to}"));
        } else {
            let node = if to == Type::Date { self.wall_clock(&value)?.node } else { value.node };
            match self.literal_of(node).and_then(|scalar| convert(scalar, to)) {
                Some(converted) => self.dag.literal(converted),
                None if from.is_float() && is_decimal(to) => {
                    self.apply(Function::ToDecimal { lenient }, to, &[node]).node
                }
                None if to == Type::Float64 && would_round_twice(from) => {
                    self.apply(Function::NearestDouble, to, &[node]).node
                }
                None => self.add_fallible(attempt(Op::Cast(to)), [node]),
            }
        };
        let cast = Typed { node, arrow: arrow.clone() };
        if let Some(original) = local { self.place_in_zone(original, cast) } else { Ok(cast) }
    }

    /// Finishes a cast to a type that was written so.
    pub fn as_written(&mut self, value: Typed, written: &str) -> Result<Typed> {
        match written.split_once('(') {
            Some((name, length)) if value.ty() == Type::Text && name.contains("VAR") && length != "MAX)" => {
                let digits = length.trim_end_matches(')').trim_end_matches(" CHARACTERS");
                let Ok(length @ 1..) = digits.parse::<i64>() else {
                    return self.invalid(format!("the length of {written} must be a positive number of characters"));
                };
                let operands = [value.node, self.dag.literal(1), self.dag.literal(length)];
                Ok(self.apply(Function::Substring, Type::Text, &operands))
            }
            // This changes no value, but `categories` has to see that the user wants an ordered categorical as text.
            _ if value.ty() == Type::Text && !matches!(self.dag[value.node].op, Op::Literal(_) | Op::Parameter(..)) => {
                Ok(Typed { node: self.dag.add(Op::Cast(Type::Text), [value.node]), ..value })
            }
            _ => Ok(value),
        }
    }

    fn print(&mut self, value: Typed) -> Result<NodeId> {
        if value.ty() == Type::Bool {
            let is_false = self.dag.not(value.node);
            let (yes, no) = (self.dag.literal("true"), self.dag.literal("false"));
            let otherwise = self.only_if(is_false, no);
            return Ok(self.choose(value.node, yes, otherwise));
        }
        let operands = match unmarked(&value.arrow) {
            DataType::Timestamp(_, Some(_)) => vec![self.wall_clock(&value)?.node, self.utc_offset(&value)?],
            _ => vec![value.node],
        };
        Ok(self.apply(Function::Print, Type::Text, &operands).node)
    }

    fn parse(&mut self, text: &str, to: Type, lenient: bool) -> Result<NodeId> {
        let value = match parsed(text, to).or_else(|failure| parsed_in_zone(text, to).ok_or(failure)) {
            Ok(value) => value,
            Err(_) if lenient => Value::Null,
            Err(failure) => {
                self.span = self.span.or_else(|| self.source.find(&format!("'{text}'")));
                return self.invalid(match failure {
                    Failure::Overflow => format!("{text} is out of range for {to}"),
                    _ => format!("'{text}' is not a valid {to}"),
                });
            }
        };
        Ok(self.dag.literal(Scalar { ty: to, value }))
    }
}
