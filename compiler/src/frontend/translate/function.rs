//! Scalar functions, by name.

use arrow::datatypes::DataType;
use datafusion_expr::Like;
use datafusion_expr::expr::ScalarFunction;
use itertools::Itertools;

use super::coerce::{is_number, is_utc};
use super::scope::Scope;
use super::{Translator, Typed};
use crate::frontend::binder::is_aggregate_function;
use crate::frontend::declared_functions::is_declared;
use crate::node::{Comparison, DatePart, Function, NodeId, Op, Scalar, TimeUnit, Type, Value};
use crate::{Diagnostic, Result};

/// Each further argument of `greatest` or `least` is compared with all the others.
const MAX_EXTREME_ARGUMENTS: usize = 100;

/// The refusal of a function that the binder knows by this main name, unless we have it.
pub(in crate::frontend) fn lacking_function(name: &str) -> Option<Diagnostic> {
    let problem = Diagnostic::new(format!("the function {name}"));
    match name {
        "coalesce" | "nvl" | "nullif" | "abs" | "greatest" | "least" | "concat" | "substr" | "substring"
        | "character_length" | "octet_length" | "starts_with" | "ends_with" | "date_part" | "date_trunc" | "count"
        | "sum" | "avg" | "min" | "max" => None,
        _ if is_declared(name) => None,
        "now" | "current_date" => {
            Some(problem.with_help("pass the time as a parameter, as in CAST($now AS TIMESTAMP)"))
        }
        _ if is_aggregate_function(name) => Some(Diagnostic::new(format!("the aggregate function {name}"))),
        _ => Some(problem),
    }
}

fn date_part(name: &str) -> Option<DatePart> {
    Some(match name.trim_matches(['\'', '"']).to_lowercase().trim_end_matches('s') {
        "year" => DatePart::Year,
        "quarter" => DatePart::Quarter,
        "month" => DatePart::Month,
        "week" => DatePart::Week,
        "day" => DatePart::Day,
        "dow" | "dayofweek" => DatePart::DayOfWeek,
        "doy" | "dayofyear" => DatePart::DayOfYear,
        "hour" => DatePart::Hour,
        "minute" => DatePart::Minute,
        "second" => DatePart::Second,
        _ => return None,
    })
}

/// The pattern with a backslash as its escape character, or `None` if it ends with its own.
fn with_backslashes(pattern: &str, escape: char) -> Option<String> {
    let (mut normal, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => normal.extend(['\\', characters.next()?]),
            '\\' => normal.push_str("\\\\"),
            _ => normal.push(character),
        }
    }
    Some(normal)
}

impl Translator<'_> {
    pub(super) fn call(&mut self, call: &ScalarFunction, scope: &Scope) -> Result<Typed> {
        let name = call.func.name();
        let arguments: Vec<_> = call.args.iter().map(|argument| self.expression(argument, scope)).try_collect()?;
        match (name, &arguments[..]) {
            ("coalesce", [_, ..]) | ("nvl", [_, _]) => {
                let (nodes, arrow) = self.unify(arguments)?;
                Ok(Typed { node: if let [only] = nodes[..] { only } else { self.dag.add(Op::Coalesce, nodes) }, arrow })
            }
            ("nullif", [value, other]) => {
                let equal = self.compare(Comparison::Equal, value.clone(), other.clone())?;
                let (nodes, arrow) = self.unify(arguments)?;
                let null = self.dag.literal(Scalar::null(self.typed(nodes[0]).ty()));
                Ok(Typed { node: self.dag.add(Op::Case, [equal, null, nodes[0]]), arrow })
            }
            ("abs", [value]) => self.signed(Function::Abs, value.clone()),
            ("greatest", [_, ..]) => self.extreme(Comparison::Less, arguments),
            ("least", [_, ..]) => self.extreme(Comparison::Greater, arguments),
            ("concat", [_, ..]) => self.concat(arguments, true),
            ("substr" | "substring", [text, numbers @ ..]) if matches!(numbers.len(), 1 | 2) => {
                let text = self.text(text.clone())?;
                let mut operands = vec![text.node];
                for number in numbers {
                    operands.push(self.whole_number(number.clone(), "substring")?);
                }
                let node = self.add_fallible(Op::Call(Function::Substring, Type::Text), operands);
                Ok(self.typed(node))
            }
            ("character_length" | "octet_length", [value]) => {
                let function = if name == "octet_length" { Function::OctetLength } else { Function::CharLength };
                let is_binary = function == Function::OctetLength && value.ty() == Type::Binary;
                let value = if is_binary { value.clone() } else { self.text(value.clone())? };
                let is_large = matches!(value.arrow, DataType::LargeUtf8 | DataType::LargeBinary);
                let node =
                    self.dag.add(Op::Call(function, if is_large { Type::Int64 } else { Type::Int32 }), [value.node]);
                Ok(self.typed(node))
            }
            ("starts_with" | "ends_with", [text, part]) => {
                let (text, part) = (self.text(text.clone())?.node, self.text(part.clone())?.node);
                let Some(part) = self.text_of(part) else {
                    return Ok(self.has_affix(text, part, name == "starts_with"));
                };
                let plain = part.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
                let pattern = if name == "starts_with" { format!("{plain}%") } else { format!("%{plain}") };
                let operands = [text, self.dag.literal(pattern.as_str())];
                let node = self.dag.add(Op::Call(Function::Like, Type::Bool), operands);
                Ok(self.typed(node))
            }
            ("date_part" | "date_trunc", [part, value]) => self.calendar(name, part, value.clone()),
            (_, [value]) if is_declared(name) && date_part(name).is_some() => {
                let part = self.dag.literal(name);
                self.calendar(name, &self.typed(part), value.clone())
            }
            _ if is_declared(name) => match self.math_call(name, &arguments)? {
                Some(value) => Ok(value),
                None => {
                    self.text_call(name, &arguments)?.map_or_else(|| self.wrong_arguments(name, arguments.len()), Ok)
                }
            },
            _ => Ok(self.lacking(format!("the function {name}"))),
        }
    }

    pub(super) fn wrong_arguments<T>(&self, name: &str, count: usize) -> Result<T> {
        self.invalid(format!("{name} does not take {count} argument{}", if count == 1 { "" } else { "s" }))
    }

    /// An `Int64`, for the function of this name.
    pub(super) fn whole_number(&mut self, value: Typed, name: &str) -> Result<NodeId> {
        let value = self.adapt(value, &DataType::Int64)?;
        if !value.arrow.is_integer() {
            return self.invalid(format!("{name} needs whole numbers, not {}", value.ty()));
        }
        Ok(self.coerce(value, &DataType::Int64)?.node)
    }

    pub(super) fn text(&mut self, value: Typed) -> Result<Typed> {
        match value.ty() {
            Type::Text => Ok(value),
            _ if value.arrow.is_null() => self.coerce(value, &DataType::Utf8View),
            other => self.invalid(format!("expected text, found {other}")),
        }
    }

    /// `-x` or `abs(x)`.
    pub(super) fn signed(&mut self, function: Function, value: Typed) -> Result<Typed> {
        self.check_typed(value.node)?;
        let value = if value.arrow.is_null() { self.coerce(value, &DataType::Int64)? } else { value };
        if !is_number(value.ty()) {
            return self.invalid(format!("{function} needs a number, not {}", value.ty()));
        }
        let node = match self.literal_of(value.node) {
            Some(&Scalar { ty, value: Value::Float(number) }) if function == Function::Negate => {
                self.dag.literal(Scalar { ty, value: Value::float(-number.get()) })
            }
            _ => self.add_fallible(Op::Call(function, value.ty()), [value.node]),
        };
        Ok(Typed { node, ..value })
    }

    /// The first argument that is not NULL and that does not lose to a later one.
    fn extreme(&mut self, loses: Comparison, arguments: Vec<Typed>) -> Result<Typed> {
        if arguments.len() > MAX_EXTREME_ARGUMENTS {
            return Ok(self.lacking(format!("greatest or least of more than {MAX_EXTREME_ARGUMENTS} values")));
        }
        let (nodes, arrow) = self.unify(arguments)?;
        let mut arms = vec![];
        for (at, &node) in nodes.iter().enumerate().take(nodes.len() - 1) {
            let mut defeats = vec![self.dag.is_null(node)];
            for &later in &nodes[at + 1..] {
                let lost = self.dag.compare(loses, node, later);
                defeats.push(self.dag.is_true(lost));
            }
            let defeated = self.dag.or(defeats);
            arms.extend([self.dag.not(defeated), node]);
        }
        arms.extend(nodes.last());
        Ok(Typed { node: if let [only] = arms[..] { only } else { self.dag.add(Op::Case, arms) }, arrow })
    }

    pub(super) fn concat(&mut self, parts: Vec<Typed>, skips_nulls: bool) -> Result<Typed> {
        let mut strings = vec![];
        for part in parts {
            strings.push(if part.ty().is_string() { part } else { self.coerce(part, &DataType::Utf8)? });
        }
        let (nodes, arrow) = self.unify(strings)?;
        let ty = Type::from_arrow(&arrow).unwrap_or(Type::Text);
        let mut operands = vec![];
        for node in nodes {
            match self.dag[node].op {
                Op::Literal(Scalar { value: Value::Bytes(_), .. }) => operands.push(node),
                _ if skips_nulls => {
                    let empty = self.dag.literal(Scalar { ty, value: Value::bytes("") });
                    operands.push(self.dag.add(Op::Coalesce, [node, empty]));
                }
                Op::Call(Function::Concat, _) => operands.extend(&self.dag[node].children),
                _ => operands.push(node),
            }
        }
        Ok(Typed { node: self.dag.add(Op::Call(Function::Concat, ty), operands), arrow })
    }

    pub(super) fn like(&mut self, like: &Like, scope: &Scope) -> Result<NodeId> {
        let (text, pattern) = (self.expression(&like.expr, scope)?, self.expression(&like.pattern, scope)?);
        let (mut text, mut pattern) = (self.text(text)?.node, self.text(pattern)?.node);
        if let Some(escape) = like.escape_char.filter(|&escape| escape != '\\') {
            pattern = match self.text_of(pattern).map(|pattern| with_backslashes(&pattern, escape)) {
                Some(Some(normal)) => self.dag.literal(normal.as_str()),
                Some(None) => return self.invalid("a LIKE pattern must not end with its escape character"),
                None => return Ok(self.lacking("ESCAPE with a pattern that is not a literal").node),
            };
        }
        if like.case_insensitive {
            [text, pattern] = [text, pattern].map(|side| self.dag.add(Op::Call(Function::Lower, Type::Text), [side]));
        }
        Ok(self.dag.add(Op::Call(Function::Like, Type::Bool), [text, pattern]))
    }

    fn calendar(&mut self, name: &str, part: &Typed, mut value: Typed) -> Result<Typed> {
        let truncates = name == "date_trunc";
        let Some(written) = self.text_of(part.node) else {
            return Ok(self.lacking(format!("{name} whose first argument is not a literal")));
        };
        let is_unit = |part: &DatePart| !matches!(part, DatePart::DayOfWeek | DatePart::DayOfYear);
        let Some(part) = date_part(&written).filter(|part| !truncates || is_unit(part)) else {
            return Ok(self.lacking(format!("{name} of '{}'", written.to_lowercase())));
        };
        if value.arrow.is_null() || self.text_of(value.node).is_some() || (truncates && value.ty() == Type::Date) {
            value = self.coerce(value, &Type::Timestamp(TimeUnit::Microsecond).to_arrow())?;
        }
        if value.ty().per_day().is_none() {
            return self.invalid(format!("{name} needs a date or timestamp, not {}", value.ty()));
        }
        if !is_utc(&value.arrow) {
            return Ok(self.lacking("calendar functions in a time zone other than UTC"));
        }
        if truncates {
            let node = self.add_fallible(Op::Call(Function::Truncate(part), value.ty()), [value.node]);
            return Ok(Typed { node, ..value });
        }
        let node = self.dag.add(Op::Call(Function::Extract(part), Type::Int32), [value.node]);
        Ok(self.typed(node))
    }
}
