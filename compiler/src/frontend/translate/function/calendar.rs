//! Functions of dates and timestamps, by name.

use arrow::datatypes::DataType;

use super::moment::MICROSECONDS;
use super::parts::Field;
use crate::Result;
use crate::frontend::translate::arithmetic::interval::Term;
use crate::frontend::translate::coerce::zone::{HIDDEN_UTC, with_zone};
use crate::frontend::translate::{Translator, Typed};
use crate::node::{Arithmetic, DatePart, Op, Type};
use crate::program::CLOCK_PARAMETER;

fn in_zone(value: Typed, zone: &str) -> Typed {
    Typed { arrow: with_zone(&value.arrow, Some(zone)), ..value }
}

impl Translator<'_> {
    /// Nothing unless one of them has this name, and takes so many arguments.
    pub(super) fn calendar_call(&mut self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        let node = match (name, arguments) {
            ("now" | "localtimestamp" | "current_date", []) => {
                self.parameters.insert(CLOCK_PARAMETER.into(), MICROSECONDS.to_arrow());
                let now = self.parameter(CLOCK_PARAMETER);
                match name {
                    "now" => return Ok(Some(in_zone(now, "UTC"))),
                    "current_date" => self.add_fallible(Op::Cast(Type::Date), [now.node]),
                    _ => return Ok(Some(in_zone(now, HIDDEN_UTC))),
                }
            }
            ("date_part", [part, value]) => {
                let (Some(field), value) = (self.field(name, part)?, self.moment(value.clone(), name)?) else {
                    return Ok(Some(self.null()));
                };
                self.extract(field, &value)?
            }
            (_, [value]) if let Some(field) = Field::named(name) => {
                let value = self.moment(value.clone(), name)?;
                self.extract(field, &value)?
            }
            ("date_trunc", [part, value]) => {
                let (field, value) = (self.field(name, part)?, self.timestamp(value.clone(), name)?);
                return Ok(Some(if let Some(field) = field { self.truncate(field, value)? } else { self.null() }));
            }
            ("date_diff", [part, start, end]) => {
                let ends = vec![self.moment(start.clone(), name)?, self.moment(end.clone(), name)?];
                let ends = self.share_zone(ends)?;
                let Some(field) = self.field(name, part)? else { return Ok(Some(self.null())) };
                self.boundaries(field, ends[0].clone(), ends[1].clone())?
            }
            ("epoch_ms", [count]) if count.is_whole() => {
                let count = self.whole_number(count.clone(), name)?;
                let node = self.with(MICROSECONDS, count, Arithmetic::Multiply, 1000);
                return Ok(Some(in_zone(self.typed(node), HIDDEN_UTC)));
            }
            ("epoch_ms" | "epoch_us", [value]) => {
                let part = if name == "epoch_ms" { DatePart::Millisecond } else { DatePart::Microsecond };
                let value = self.moment(value.clone(), name)?;
                self.count_of(Field::Plain(part), value)?
            }
            ("epoch_ns", [value]) => {
                let value = self.moment(value.clone(), name)?;
                let tick = 86_400_000_000_000 / value.ty().per_day().unwrap_or(1);
                self.with(Type::Int64, value.node, Arithmetic::Multiply, tick.into())
            }
            ("to_timestamp", [seconds]) => {
                let ticks = self.microseconds(seconds.clone(), name)?;
                let node = self.with(MICROSECONDS, ticks, Arithmetic::Multiply, 1);
                return Ok(Some(in_zone(self.typed(node), "UTC")));
            }
            ("last_day", [value]) => {
                let (value, one) = (self.moment(value.clone(), name)?, self.dag.literal(1));
                let date = self.coerce(value, &DataType::Date32)?.node;
                let first = self.start_of(DatePart::Month, date);
                let next = self.add_months(first, one)?;
                self.with(Type::Date, next, Arithmetic::Subtract, 1)
            }
            ("make_date", [_, _, _]) | ("make_timestamp", [_, _, _, _, _, _]) => self.assemble(name, arguments)?,
            ("timezone", [zone, value]) => return self.at_time_zone(zone, value.clone()).map(Some),
            ("dayname", [value]) => self.format(value.clone(), "%A", name)?,
            ("monthname", [value]) => self.format(value.clone(), "%B", name)?,
            ("strftime", [a, b]) => {
                let (value, format) = if b.ty().per_day().is_some() { (b, a) } else { (a, b) };
                let Some(format) = self.constant_text(format, "a format")? else { return Ok(Some(self.null())) };
                self.format(value.clone(), &format, name)?
            }
            _ => return Ok(None),
        };
        Ok(Some(self.typed(node)))
    }

    /// The same, for those that take an interval.
    pub(super) fn interval_call(&mut self, name: &str, terms: &[Term]) -> Result<Option<Typed>> {
        use Term::{Interval, Value};
        Ok(Some(match (name, terms) {
            ("date_part", [Value(part), Interval(interval)]) => match self.field(name, part)? {
                Some(field) => self.extract_from_interval(field, interval),
                None => self.null(),
            },
            (_, [Interval(interval)]) if let Some(field) = Field::named(name) => {
                self.extract_from_interval(field, interval)
            }
            ("date_add", [value @ Value(_), step]) => {
                let sum = self.sum(value.clone(), Arithmetic::Add, step.clone())?;
                self.value_of(sum)
            }
            ("date_bin" | "time_bucket", [width, Value(value)]) => self.bin(name, width, value, None)?,
            ("date_bin" | "time_bucket", [width, Value(value), Value(origin)]) => {
                self.bin(name, width, value, Some(origin))?
            }
            _ => return Ok(None),
        }))
    }

    /// Nothing if it is NULL or refused.
    fn field(&mut self, function: &str, part: &Typed) -> Result<Option<Field>> {
        let Some(written) = self.constant_text(part, &format!("{function} of a part"))? else { return Ok(None) };
        let field = Field::named(&written).filter(|field| function == "date_part" || field.is_unit());
        if field.is_none() {
            self.lacking(format!("{function} of '{}'", written.to_lowercase()));
        }
        Ok(field)
    }
}
