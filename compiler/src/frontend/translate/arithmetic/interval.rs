//! Intervals. They are not values of a plan: each is taken apart here, by the expression that uses it.

use arrow::compute::kernels::cast_utils::{IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion_common::ScalarValue;
use datafusion_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;

use crate::Result;
use crate::frontend::declared_functions::makes_interval;
use crate::frontend::note::Note;
use crate::frontend::translate::coerce::decimal;
use crate::frontend::translate::scope::Scope;
use crate::frontend::translate::{Translator, Typed};
use crate::node::{Arithmetic, Function, Math, NodeId, Type};

pub const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;

#[derive(Clone)]
pub enum Term {
    Value(Typed),
    Interval(Interval),
}

/// The sum of its parts, of which there is at least one.
#[derive(Clone)]
pub struct Interval {
    pub parts: Vec<Part>,
    /// It is the difference of two timestamps, whose hours carry over into days.
    pub is_elapsed: bool,
}

/// `count * size` of a unit.
#[derive(Clone, Copy)]
pub struct Part {
    pub count: NodeId,
    pub size: i128,
    pub unit: Unit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Month,
    Day,
    Nanosecond,
}

impl Part {
    /// Intervals compare as if a month had 30 days.
    pub fn nanoseconds(&self) -> i128 {
        self.size * [30 * NANOSECONDS_PER_DAY, NANOSECONDS_PER_DAY, 1][self.unit as usize]
    }
}

impl Interval {
    fn of(parts: Vec<Part>) -> Self {
        Self { parts, is_elapsed: false }
    }

    pub fn has(&self, unit: Unit) -> bool {
        self.parts.iter().any(|part| part.unit == unit)
    }

    /// The longest tick, of a second, a millisecond, a microsecond or a nanosecond, in which it is whole.
    pub fn tick(&self) -> i128 {
        let divides = |tick: &i128| self.parts.iter().all(|part| part.nanoseconds() % tick == 0);
        [1_000_000_000, 1_000_000, 1000].into_iter().find(divides).unwrap_or(1)
    }

    pub(super) fn negated(mut self) -> Self {
        self.parts.iter_mut().for_each(|part| part.size = -part.size);
        self
    }
}

/// Whether it is one of the forms that [`Translator::term`] translates itself.
pub fn may_be_interval(expression: &Expr) -> bool {
    match expression {
        Expr::Literal(value, _) => matches!(value, ScalarValue::IntervalMonthDayNano(Some(_))),
        Expr::Cast(cast) => matches!(cast.field.data_type(), DataType::Interval(_)),
        Expr::BinaryExpr(binary) => matches!(binary.op, Operator::Plus | Operator::Minus),
        Expr::ScalarFunction(call) if Note::on(expression).is_none() => makes_interval(call.func.name()),
        Expr::Negative(_) => true,
        _ => false,
    }
}

/// A number without a unit counts seconds, as it does after `INTERVAL`.
pub fn parse_interval(text: &str) -> Option<IntervalMonthDayNano> {
    parse_interval_month_day_nano_config(text, IntervalParseConfig::new(IntervalUnit::Second)).ok()
}

fn unit_named(function: &str) -> Option<(i128, Unit)> {
    Some(match function {
        "to_years" => (12, Unit::Month),
        "to_months" => (1, Unit::Month),
        "to_weeks" => (7, Unit::Day),
        "to_days" => (1, Unit::Day),
        "to_hours" => (3_600_000_000_000, Unit::Nanosecond),
        "to_minutes" => (60_000_000_000, Unit::Nanosecond),
        "to_seconds" => (1_000_000_000, Unit::Nanosecond),
        "to_milliseconds" => (1_000_000, Unit::Nanosecond),
        "to_microseconds" => (1000, Unit::Nanosecond),
        _ => return None,
    })
}

impl Translator<'_> {
    /// An expression in a place that takes an interval too.
    pub fn term(&mut self, expression: &Expr, scope: &Scope) -> Result<Term> {
        let (span, inner) = Note::on(expression).map_or((None, expression), |(note, inner)| (note.span, inner));
        if !may_be_interval(inner) {
            return self.expression(expression, scope).map(Term::Value);
        }
        let around = self.span;
        self.span = span.or(around);
        let term = crate::deeper(|| self.unnoted_term(inner, scope));
        self.span = around;
        term
    }

    fn unnoted_term(&mut self, expression: &Expr, scope: &Scope) -> Result<Term> {
        Ok(match expression {
            Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(fields)), _) => {
                Term::Interval(self.literal_interval(*fields))
            }
            Expr::Cast(cast) => {
                let text = self.expression(&cast.expr, scope)?;
                let Some(text) = self.constant_text(&text, "a cast to an interval of text")? else {
                    return Ok(Term::Value(self.null()));
                };
                let Some(fields) = parse_interval(&text) else {
                    return self.invalid(format!("'{text}' is not a valid interval"));
                };
                Term::Interval(self.literal_interval(fields))
            }
            Expr::Negative(operand) => match self.term(operand, scope)? {
                Term::Value(value) => Term::Value(self.signed(Function::Negate, value)?),
                Term::Interval(interval) => Term::Interval(interval.negated()),
            },
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (left, right) = (self.term(left, scope)?, self.term(right, scope)?);
                self.sum(left, if *op == Operator::Plus { Arithmetic::Add } else { Arithmetic::Subtract }, right)?
            }
            Expr::ScalarFunction(call) => {
                let terms: Vec<_> = call.args.iter().map(|argument| self.term(argument, scope)).try_collect()?;
                let name = call.func.name();
                let (interval, number) = match (unit_named(name), &terms[..]) {
                    (Some((size, unit)), [Term::Value(number)]) => {
                        (Interval::of(vec![Part { count: self.dag.literal(1), size, unit }]), number)
                    }
                    (None, [Term::Interval(interval), Term::Value(number)]) => (interval.clone(), number),
                    _ => return self.wrong_arguments(name, terms.len()),
                };
                let operation = if name == "divide_interval" { Arithmetic::Divide } else { Arithmetic::Multiply };
                Term::Interval(self.scaled(interval, operation, number.clone())?)
            }
            other => Term::Value(self.lacking(format!("expressions of the kind {}", other.variant_name()))),
        })
    }

    /// An interval, or a literal that spells one.
    pub fn interval_of(&mut self, term: &Term) -> Option<Interval> {
        match term {
            Term::Interval(interval) => Some(interval.clone()),
            Term::Value(value) => {
                let fields = parse_interval(&self.text_of(value.node)?)?;
                Some(self.literal_interval(fields))
            }
        }
    }

    pub fn value_of(&mut self, term: Term) -> Typed {
        match term {
            Term::Value(value) => value,
            Term::Interval(interval) if interval.is_elapsed => {
                self.lacking("the difference of timestamps as a value, rather than in epoch(...) or a comparison")
            }
            Term::Interval(_) => {
                self.lacking("an interval that is not added to or subtracted from a date or timestamp")
            }
        }
    }

    /// Values for the operands of an operator. If it only `compares` them, intervals become their lengths.
    pub fn ordered(&mut self, mut terms: Vec<Term>, compares: bool) -> Result<Vec<Typed>> {
        if !compares || terms.iter().all(|term| matches!(term, Term::Value(_))) {
            return Ok(terms.into_iter().map(|term| self.value_of(term)).collect());
        }
        let mut tick = 1_000_000_000;
        for term in &mut terms {
            if let Term::Value(value) = term {
                let value = value.clone();
                match self.interval_of(term) {
                    Some(interval) => *term = Term::Interval(interval),
                    None if value.arrow.is_null() => self.check_typed(value.node)?,
                    None => return self.invalid(format!("an interval cannot be compared with {}", value.ty())),
                }
            }
            if let Term::Interval(interval) = term {
                tick = tick.min(interval.tick());
            }
        }
        let length = |term| match term {
            Term::Value(null) => null,
            Term::Interval(interval) => {
                let node = self.length_in(&interval, tick);
                self.typed(node)
            }
        };
        Ok(terms.into_iter().map(length).collect())
    }

    /// In ticks of so many nanoseconds, as a decimal of 38 digits.
    pub fn length_in(&mut self, interval: &Interval, tick: i128) -> NodeId {
        self.weighted_sum(decimal(38, 0), interval.parts.iter().map(|part| (part.count, part.nanoseconds() / tick)))
    }

    /// The sum of counts times their factors.
    pub fn weighted_sum(&mut self, ty: Type, products: impl Iterator<Item = (NodeId, i128)>) -> NodeId {
        let products = products.map(|(count, factor)| self.with(ty, count, Arithmetic::Multiply, factor)).collect_vec();
        let sum = products.into_iter().reduce(|a, b| self.operate(Arithmetic::Add, ty, a, b));
        sum.unwrap_or_else(|| self.dag.literal(0))
    }

    pub(super) fn literal_interval(
        &mut self,
        IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano,
    ) -> Interval {
        let count = self.dag.literal(1);
        let sizes = [(months.into(), Unit::Month), (days.into(), Unit::Day), (nanoseconds.into(), Unit::Nanosecond)];
        let is_kept =
            |&(size, unit): &(i128, Unit)| size != 0 || (unit == Unit::Day && months == 0 && nanoseconds == 0);
        Interval::of(sizes.into_iter().filter(is_kept).map(|(size, unit)| Part { count, size, unit }).collect())
    }

    pub fn sum(&mut self, left: Term, operation: Arithmetic, right: Term) -> Result<Term> {
        let adds = operation == Arithmetic::Add;
        let signed = |interval: Interval| if adds { interval } else { interval.negated() };
        let is_timestamp = |value: &Typed| matches!(value.ty(), Type::Timestamp(_));
        Ok(match (left, right) {
            (Term::Interval(a), Term::Interval(b)) => Term::Interval(Interval::of([a.parts, signed(b).parts].concat())),
            (Term::Value(value), Term::Interval(interval)) => Term::Value(self.move_by(value, &signed(interval))?),
            (Term::Interval(interval), Term::Value(value)) if adds => Term::Value(self.move_by(value, &interval)?),
            (Term::Interval(_), Term::Value(value)) => {
                return self.invalid(format!("there is no operator interval - {}", value.ty()));
            }
            (Term::Value(a), Term::Value(b)) if !adds && (is_timestamp(&a) || is_timestamp(&b)) => {
                let (ends, arrow) = self.unify(vec![a, b])?;
                let per_day = Type::from_arrow(&arrow).and_then(Type::per_day).unwrap_or(1);
                let count = self.operate(Arithmetic::Subtract, decimal(38, 0), ends[0], ends[1]);
                let part = Part { count, size: NANOSECONDS_PER_DAY / i128::from(per_day), unit: Unit::Nanosecond };
                Term::Interval(Interval { parts: vec![part], is_elapsed: true })
            }
            (Term::Value(a), Term::Value(b)) => Term::Value(self.arithmetic(operation, a, b)?),
        })
    }

    /// A fraction of a month becomes days, of which it has 30, and a fraction of a day becomes time.
    fn scaled(&mut self, mut interval: Interval, operation: Arithmetic, number: Typed) -> Result<Interval> {
        let number = if number.arrow.is_null() { self.coerce(number, &DataType::Int64)? } else { number };
        if operation == Arithmetic::Multiply && number.arrow.is_integer() {
            for part in &mut interval.parts {
                part.count = self.operate(operation, decimal(38, 0), part.count, number.node);
            }
            return Ok(Interval::of(interval.parts));
        }
        let (number, mut parts, mut carried) = (self.double(number, "a multiple of an interval")?, vec![], None);
        let tick = interval.tick().min(1000);
        let steps = [(Unit::Month, 1, 30), (Unit::Day, 1, NANOSECONDS_PER_DAY / tick), (Unit::Nanosecond, tick, 0)];
        for (unit, size, of_next) in steps.into_iter().skip_while(|(unit, ..)| !interval.has(*unit)) {
            let own = interval.parts.iter().filter(|part| part.unit == unit);
            let own = self.weighted_sum(decimal(38, 0), own.map(|part| (part.count, part.size / size)));
            let own = self.dag.cast(own, Type::Float64);
            let own = self.in_doubles(own, operation, number);
            let exact = carried.map_or(own, |carried| self.in_doubles(own, Arithmetic::Add, carried));
            let whole = if unit == Unit::Nanosecond { exact } else { self.math(Math::Trunc, exact) };
            parts.push(Part { count: self.coerce(self.typed(whole), &DataType::Int64)?.node, size, unit });
            let (fraction, of_next) =
                (self.in_doubles(exact, Arithmetic::Subtract, whole), self.dag.literal(of_next as f64));
            carried = Some(self.in_doubles(fraction, Arithmetic::Multiply, of_next));
        }
        Ok(Interval::of(parts))
    }
}
