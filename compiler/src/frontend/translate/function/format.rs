//! `strftime`, as one concatenation of the pieces that its format names.

use super::parts::Field;
use crate::Result;
use crate::frontend::translate::{Translator, Typed};
use crate::node::Arithmetic::{Add, Divide, Multiply, Remainder};
use crate::node::{Comparison, DatePart, Function, NodeId, Op, Type};

const MONTHS: &str = "January February March April May June July August September October November December";
const DAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";

impl Translator<'_> {
    pub(super) fn format(&mut self, value: Typed, format: &str, name: &str) -> Result<NodeId> {
        let (value, mut pieces) = (self.moment(value, name)?, vec![]);
        self.format_into(&mut pieces, &value, format)?;
        let (text, is_null) = (self.apply(Function::Concat, Type::Text, &pieces).node, self.dag.is_null(value.node));
        let is_known = self.dag.not(is_null);
        Ok(self.only_if(is_known, text))
    }

    fn format_into(&mut self, pieces: &mut Vec<NodeId>, value: &Typed, mut format: &str) -> Result<()> {
        while let Some((plain, rest)) = format.split_once('%') {
            pieces.extend((!plain.is_empty()).then(|| self.dag.literal(plain)));
            let mut rest = rest.chars();
            let (pads, letter) = match rest.next() {
                Some('-') => (false, rest.next()),
                letter => (true, letter),
            };
            match letter {
                Some('F' | 'x') => self.format_into(pieces, value, "%Y-%m-%d")?,
                Some('T' | 'X') => self.format_into(pieces, value, "%H:%M:%S")?,
                Some('c') => self.format_into(pieces, value, "%F %T")?,
                Some(letter) => pieces.push(self.piece(value, letter, pads)?),
                None => return self.invalid("a format must not end with %"),
            }
            format = rest.as_str();
        }
        pieces.push(self.dag.literal(format));
        Ok(())
    }

    fn piece(&mut self, value: &Typed, letter: char, pads: bool) -> Result<NodeId> {
        use DatePart::*;
        let (field, digits) = match letter {
            '%' => return Ok(self.dag.literal("%")),
            'Y' => (Field::Plain(Year), 4),
            'y' => (Field::Plain(Year), 2),
            'G' => (Field::IsoYear, 4),
            'm' | 'b' | 'B' => (Field::Plain(Month), 2),
            'V' => (Field::Plain(Week), 2),
            'd' => (Field::Plain(Day), 2),
            'j' => (Field::Plain(DayOfYear), 3),
            'U' | 'W' => (Field::Plain(DayOfYear), 2),
            'u' | 'a' | 'A' => (Field::IsoDay, 1),
            'w' => (Field::Plain(DayOfWeek), 1),
            'H' | 'I' | 'p' => (Field::Plain(Hour), 2),
            'M' => (Field::Plain(Minute), 2),
            'S' => (Field::Plain(Second), 2),
            'g' => (Field::Plain(Millisecond), 3),
            'f' => (Field::Plain(Microsecond), 6),
            _ => {
                self.lacking(format!("%{letter} in a format"));
                return Ok(self.dag.literal(""));
            }
        };
        let (number, int) = (self.extract(field, value)?, Type::Int64);
        let number = match letter {
            'a' | 'A' | 'b' | 'B' => {
                let names = if field == Field::IsoDay { DAYS } else { MONTHS }.split(' ');
                let names: Vec<_> = names.map(|name| if letter.is_lowercase() { &name[..3] } else { name }).collect();
                let operands = [self.dag.literal(names.join(" ").as_str()), self.dag.literal(" "), number];
                return Ok(self.apply(Function::SplitPart, Type::Text, &operands).node);
            }
            'p' => {
                let (noon, am, pm) = (self.dag.literal(12), self.dag.literal("AM"), self.dag.literal("PM"));
                let is_morning = self.dag.compare(Comparison::Less, number, noon);
                return Ok(self.dag.add(Op::Case, [is_morning, am, pm]));
            }
            'y' | 'g' | 'f' => self.divide_down(number, 10_i128.pow(digits.into())).1,
            'I' => {
                let before = self.with(int, number, Add, 11);
                let before = self.with(int, before, Remainder, 12);
                self.with(int, before, Add, 1)
            }
            // The Sundays or the Mondays that the year has had.
            'U' | 'W' => {
                let weekday =
                    self.extract(if letter == 'U' { Field::Plain(DayOfWeek) } else { Field::IsoDay }, value)?;
                let back = self.with(int, weekday, Multiply, -1);
                let start = self.operate(Add, int, number, back);
                let days = self.with(int, start, Add, if letter == 'U' { 6 } else { 7 });
                self.with(int, days, Divide, 7)
            }
            _ => number,
        };
        Ok(self.apply(Function::PadDigits(if pads { digits } else { 1 }), Type::Text, &[number]).node)
    }
}
