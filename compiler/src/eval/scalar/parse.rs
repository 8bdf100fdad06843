//! Text as a value of another type.

use super::{boolean, fit};
use crate::eval::calendar::days_of;
use crate::eval::{Failure, Outcome};
use crate::node::{Kind, Type, Value};

/// Fails with `OutsideDomain` if the text has the wrong form, and with `Overflow` if its value does not fit.
pub(crate) fn parse(bytes: &[u8], ty: Type) -> Outcome {
    let text = str::from_utf8(bytes).map_err(|_| Failure::OutsideDomain)?;
    let text = text.trim_matches(|it| matches!(it, ' ' | '\t'..='\r')).to_ascii_lowercase();
    let outcome = match ty.kind() {
        Kind::String => Some(Ok(Value::bytes(bytes))),
        Kind::Nested | Kind::Length | Kind::TimeOfDay => None,
        Kind::Bool => truth(&text).map(|truth| Ok(boolean(truth))),
        Kind::Float if ty == Type::Float32 => text.parse::<f32>().ok().map(|number| float(number.into(), &text)),
        Kind::Float => text.parse().ok().map(|number| float(number, &text)),
        Kind::Moment => moment(Rest(&text), ty).map(|ticks| fit(Some(ticks), ty)),
        Kind::Integer | Kind::Decimal => exact(Rest(&text), ty),
    };
    outcome.unwrap_or(Err(Failure::OutsideDomain))
}

fn truth(text: &str) -> Option<bool> {
    let begins = |words: [&str; 4]| words.iter().any(|word| word.starts_with(text));
    let (yes, no) = (begins(["true", "yes", "on", "1"]), begins(["false", "no", "off", "0"]));
    (yes != no).then_some(yes)
}

fn float(number: f64, text: &str) -> Outcome {
    let has_size = text.split('e').next().is_some_and(|digits| digits.contains(|it| matches!(it, '1'..='9')));
    match number {
        _ if has_size && (number == 0.0 || number.is_infinite()) => Err(Failure::Overflow),
        _ if number.is_nan() => Ok(Value::float(f64::NAN)),
        _ => Ok(Value::float(number)),
    }
}

/// What has not been read yet.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn accept(&mut self, word: &str) -> bool {
        self.0.strip_prefix(word).map(|rest| self.0 = rest).is_some()
    }

    fn spaces(&mut self) {
        self.0 = self.0.trim_start_matches(' ');
    }

    /// Whether there is a minus sign, rather than a plus sign or none.
    fn sign(&mut self) -> bool {
        !self.accept("+") && self.accept("-")
    }

    /// At most so many.
    fn digits(&mut self, most: usize) -> &'a str {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().take(most).take_while(u8::is_ascii_digit).count());
        digits
    }

    /// One or two digits.
    fn field(&mut self, greatest: i128) -> Option<i128> {
        self.digits(2).parse().ok().filter(|&number| number <= greatest)
    }
}

/// The number that the first `count` digits make, with zeros for those that are missing, rounded by the next.
fn rounded(digits: &str, count: usize) -> i128 {
    let digit = |at: usize| digits.as_bytes().get(at).map_or(0, |digit| i128::from(digit - b'0'));
    (0..count).fold(0, |number, at| number * 10 + digit(at)) + i128::from(digit(count) >= 5)
}

fn exact(mut rest: Rest, ty: Type) -> Option<Outcome> {
    let is_decimal = matches!(ty, Type::Decimal { .. });
    let (negative, whole) = (rest.sign(), rest.digits(usize::MAX));
    let fraction = if is_decimal && rest.accept(".") { rest.digits(usize::MAX) } else { "" };
    let mut exponent = 0;
    if is_decimal && rest.accept("e") {
        let (negative, digits) = (rest.sign(), Some(rest.digits(usize::MAX)).filter(|it| !it.is_empty())?);
        exponent = i128::from(digits.parse().unwrap_or(u64::MAX)) * if negative { -1 } else { 1 };
    }
    let all = [whole, fraction].concat();
    if all.is_empty() || !rest.0.is_empty() {
        return None;
    }
    let digits = all.trim_start_matches('0');
    let size = match digits.len() as i128 - fraction.len() as i128 + exponent + i128::from(ty.scale()) {
        count if digits.is_empty() || count < 0 => Some(0),
        count => (count <= 38).then(|| rounded(digits, count as usize)),
    };
    Some(fit(size.map(|size| if negative { -size } else { size }), ty))
}

fn moment(mut rest: Rest, ty: Type) -> Option<i128> {
    let first = rest.digits(12);
    let lead: i128 = first.parse().ok()?;
    let (year, month, day) = match rest.accept("-") {
        true if first.len() >= 4 => (lead, rest.field(12).filter(|_| rest.accept("-"))?, rest.field(31)?),
        false if first.len() == 8 => (lead / 10_000, lead / 100 % 100, lead % 100),
        _ => return None,
    };
    let per_second = ty.per_day().map_or(1, |per_day| i128::from(per_day / 86_400).max(1));
    let (mut time, mut offset, is_joined, before) = (0, 0, rest.accept("t"), rest.0.len());
    rest.spaces();
    if is_joined || (rest.0.len() < before && rest.0.starts_with(|it: char| it.is_ascii_digit())) {
        let minutes = rest.field(24).filter(|_| rest.accept(":"))? * 60 + rest.field(59)?;
        let has_seconds = rest.accept(":");
        time = (minutes * 60 + if has_seconds { rest.field(60)? } else { 0 }) * per_second;
        if has_seconds && rest.accept(".") {
            time += rounded(rest.digits(usize::MAX), per_second.ilog10() as usize);
        }
        rest.spaces();
        if rest.0.starts_with(['+', '-']) {
            let negative = rest.sign();
            offset = rest.field(15)? * 3600;
            for unit in [60, 1] {
                if rest.accept(":") || rest.0.starts_with(|it: char| it.is_ascii_digit()) {
                    offset += rest.field(59)? * unit;
                }
            }
            offset *= if negative { -1 } else { 1 };
        } else if !rest.accept("z") {
            rest.accept("utc");
        }
        rest.spaces();
    }
    let days = days_of(if rest.accept("bc") { 1 - year } else { year }, month as u32, day as u32)?;
    let ticks = if ty == Type::Date { days } else { (days * 86_400 - offset) * per_second + time };
    (rest.0.is_empty() && year > 0 && time <= 86_400 * per_second).then_some(ticks)
}
