//! Parses one number as people spell it, such as `-1,234.5`, `1.234,5` or `2e-3`.

use std::net::Ipv4Addr;

/// The decimal mark. The other one may separate thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::formats) enum DecimalMark {
    #[default]
    Point,
    Comma,
}

pub(super) const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
/// The digits of the widest decimal type.
pub(super) const MOST_DIGITS: u32 = 38;

/// Those that a double holds exactly.
const POWERS_OF_TEN: [f64; 23] = {
    let (mut powers, mut exponent) = ([1.0; 23], 1);
    while exponent < powers.len() {
        powers[exponent] = 10.0 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// Bit flags for how a number is spelled. They tell a column of numbers from one of codes, and choose its type.
pub(super) type Features = u16;

pub(super) const NEGATIVE: Features = 1;
pub(super) const WITHOUT_PLUS: Features = 1 << 1;
/// A plus and seven or more digits.
pub(super) const LIKE_PHONE: Features = 1 << 2;
/// A decimal mark, or an exponent as programs write it.
pub(super) const FRACTIONAL: Features = 1 << 3;
/// An exponent, NaN or an infinity, which no decimal type holds.
pub(super) const FLOAT_ONLY: Features = 1 << 4;
/// A spelling such as `12E3`, `(5)` or `5-`, which is a number only in a column that has fractions.
pub(super) const LIKE_CODE: Features = 1 << 5;
/// Digits that are grouped by spaces or by several points, as those of phone numbers and part numbers are too.
pub(super) const GROUPED_LIKE_CODE: Features = 1 << 6;
pub(super) const NOT_IP_ADDRESS: Features = 1 << 7;
/// The last group of digits is `000`.
pub(super) const ROUND: Features = 1 << 8;
pub(super) const BEYOND_64_BITS: Features = 1 << 9;

#[derive(Clone, Copy, Default)]
pub(super) struct Number<'a> {
    /// The cell without its sign.
    body: &'a str,
    mark: DecimalMark,
    /// All the digits before the exponent. It means nothing if there are more than [`MOST_DIGITS`].
    digits: u128,
    pub whole_digits: u32,
    /// The number of digits after the decimal mark.
    pub scale: u32,
    /// The number of separators between thousands.
    pub separators: u32,
    pub features: Features,
}

/// The cell without its sign, and what the sign says.
fn split_sign(cell: &str) -> (&str, Features) {
    if let Some(body) = cell.strip_prefix('+') {
        return (body, 0);
    }
    if let Some(body) = cell.strip_prefix(['-', '−']) {
        return (body, WITHOUT_PLUS | NEGATIVE);
    }
    // Accountants write negative amounts in these ways.
    match cell.strip_prefix('(').map_or_else(|| cell.strip_suffix('-'), |rest| rest.strip_suffix(')')) {
        Some(body) => (body, WITHOUT_PLUS | NEGATIVE | LIKE_CODE),
        None => (cell, WITHOUT_PLUS),
    }
}

impl<'a> Number<'a> {
    #[inline(always)]
    pub fn parse(cell: &'a str, mark: DecimalMark) -> Option<Self> {
        if let plain @ Some(_) = Self::parse_plain(cell, mark) { plain } else { Self::parse_any(cell, mark) }
    }

    /// A plain number that ends in a digit and that a double keeps, with that double.
    #[inline(always)]
    pub fn parse_short(cell: &'a str, mark: DecimalMark) -> Option<(Self, f64)> {
        let number = Self::parse_plain(cell, mark).filter(|it| it.whole_digits + it.scale <= f64::DIGITS)?;
        (number.has(FRACTIONAL) == (number.scale > 0)).then(|| (number, number.double()))
    }

    /// A shortcut for nothing but a minus, up to 18 digits and a decimal mark.
    #[inline(always)]
    fn parse_plain(cell: &'a str, mark: DecimalMark) -> Option<Self> {
        let body = cell.strip_prefix('-').unwrap_or(cell);
        let (bytes, own_mark) = (body.as_bytes(), if mark == DecimalMark::Point { b'.' } else { b',' });
        let (mut digits, mut whole) = (0_u64, bytes.len());
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits.wrapping_mul(10).wrapping_add(u64::from(byte - b'0')),
                _ if byte == own_mark && whole == bytes.len() => whole = at,
                _ => return None,
            }
        }
        let has_mark = whole < bytes.len();
        let sign = if body.len() < cell.len() { NEGATIVE } else { 0 };
        let is_plain = whole > 0 && bytes.len() <= 18 + usize::from(has_mark) && (bytes[0] != b'0' || whole == 1);
        is_plain.then(|| Self {
            body,
            mark,
            digits: digits.into(),
            whole_digits: whole as u32,
            scale: (bytes.len() - whole - usize::from(has_mark)) as u32,
            separators: 0,
            features: sign | WITHOUT_PLUS | NOT_IP_ADDRESS | if has_mark { FRACTIONAL } else { 0 },
        })
    }

    fn parse_any(cell: &'a str, mark: DecimalMark) -> Option<Self> {
        let (body, features) = split_sign(cell);
        let mut number = Self { body, mark, features: features | NOT_IP_ADDRESS, ..Self::default() };
        if body.as_bytes().first()?.is_ascii_alphabetic() {
            number.features |= FLOAT_ONLY | FRACTIONAL | WITHOUT_PLUS;
            let is_word = ["nan", "inf", "infinity"].iter().any(|word| body.eq_ignore_ascii_case(word));
            return (is_word && !number.has(LIKE_CODE)).then_some(number);
        }
        let mut rest = number.take_whole_part()?;
        if let Some(fraction) = rest.strip_prefix(if mark == DecimalMark::Point { '.' } else { ',' }) {
            (number.scale, rest) = number.take_digits(fraction);
            number.features |= FRACTIONAL;
        }
        if number.whole_digits + number.scale == 0 {
            return None;
        }
        if !rest.is_empty() {
            let exponent = rest.strip_prefix(['e', 'E']).filter(|exponent| exponent.parse::<i16>().is_ok())?;
            let is_usual = exponent.starts_with(['+', '-']) || (rest.starts_with('e') && number.whole_digits == 1);
            number.features |= FLOAT_ONLY | if is_usual { FRACTIONAL } else { LIKE_CODE };
        }
        if number.has(FRACTIONAL | FLOAT_ONLY) {
            let may_overflow = number.has(FLOAT_ONLY) || number.whole_digits > MOST_DIGITS;
            return (!may_overflow || number.double().is_finite()).then_some(number);
        }
        if !number.has(WITHOUT_PLUS) && number.whole_digits >= 7 && number.separators == 0 {
            number.features |= LIKE_PHONE;
        }
        if number.digits > i64::MAX as u128 + u128::from(number.has(NEGATIVE)) {
            number.features |= BEYOND_64_BITS;
        }
        (number.whole_digits <= MOST_DIGITS).then_some(number)
    }

    /// Appends the text's leading digits to `digits`. Returns their count, and the rest of the text.
    fn take_digits(&mut self, text: &'a str) -> (u32, &'a str) {
        let mut count = 0;
        for digit in text.bytes().take_while(u8::is_ascii_digit) {
            self.digits = self.digits.wrapping_mul(10).wrapping_add(u128::from(digit - b'0'));
            count += 1;
        }
        (count as u32, &text[count..])
    }

    /// Parses the digits before the decimal mark, with any thousands separators, and returns the text after them.
    fn take_whole_part(&mut self) -> Option<&'a str> {
        let (first, mut rest) = self.take_digits(self.body);
        self.whole_digits = first;
        let other = if self.mark == DecimalMark::Point { ',' } else { '.' };
        let separator = rest.chars().next().filter(|it| [other, '\'', '’', ' ', '\u{a0}', '\u{202f}'].contains(it));
        // A leading zero belongs to a code, which a number would lose.
        if self.body.starts_with('0') && (first > 1 || separator.is_some()) {
            return None;
        }
        let Some(separator) = separator else { return Some(rest) };
        let mut last = first;
        while let Some(group) = rest.strip_prefix(separator) {
            match last {
                3 => {}
                1 | 2 if self.separators == 0 => {}
                // India groups by two, except at the end.
                2 if separator == ',' => self.features |= LIKE_CODE,
                _ => return None,
            }
            (last, rest) = self.take_digits(group);
            (self.whole_digits, self.separators) = (self.whole_digits + last, self.separators + 1);
        }
        if separator == ' ' || (separator == '.' && self.separators > 1) {
            self.features |= GROUPED_LIKE_CODE | if self.body.ends_with("000") { ROUND } else { 0 };
            if self.separators == 3 && self.body.parse::<Ipv4Addr>().is_ok() {
                self.features &= !NOT_IP_ADDRESS;
            }
        }
        (last == 3).then_some(rest)
    }

    #[inline]
    pub fn has(&self, any_of: Features) -> bool {
        self.features & any_of != 0
    }

    /// The value times `10^scale`, if that is a whole number of up to [`MOST_DIGITS`].
    #[inline(always)]
    pub fn scaled(&self, scale: u32) -> Option<i128> {
        if self.has(FLOAT_ONLY) || self.whole_digits + scale > MOST_DIGITS {
            return None;
        }
        let magnitude = (self.digits * 10_u128.pow(scale.checked_sub(self.scale)?)) as i128;
        Some(if self.has(NEGATIVE) { -magnitude } else { magnitude })
    }

    /// The nearest double.
    #[inline(always)]
    pub fn double(&self) -> f64 {
        let magnitude = if self.whole_digits + self.scale <= f64::DIGITS && !self.has(FLOAT_ONLY) {
            // Both operands are exact, so the quotient is rounded once.
            self.digits as i64 as f64 / POWERS_OF_TEN[self.scale as usize]
        } else {
            Self::long_double(self.body, self.mark, self.separators)
        };
        if self.has(NEGATIVE) { -magnitude } else { magnitude }
    }

    fn long_double(body: &str, mark: DecimalMark, separators: u32) -> f64 {
        if mark == DecimalMark::Point && separators == 0 {
            return body.parse().unwrap_or(f64::NAN);
        }
        let mark = if mark == DecimalMark::Point { '.' } else { ',' };
        let plain = body.chars().filter(|&it| it.is_ascii_alphanumeric() || [mark, '+', '-'].contains(&it));
        plain.map(|it| if it == mark { '.' } else { it }).collect::<String>().parse().unwrap_or(f64::NAN)
    }

    /// Whether the number round-trips through `double`, its nearest double. Whatever was printed from a double does.
    #[inline]
    pub fn survives_as(&self, double: f64) -> bool {
        self.whole_digits + self.scale <= f64::DIGITS
            || self.has(FLOAT_ONLY)
            || self.is_nearest_to(double)
            || self.is_printed_from(double)
    }

    /// Whether the double is surely within half a unit of the last digit, which saves printing it.
    fn is_nearest_to(&self, double: f64) -> bool {
        let digits = i64::try_from(self.digits).ok().filter(|_| self.whole_digits + self.scale <= MOST_DIGITS);
        digits.zip(POWERS_OF_TEN.get(self.scale as usize)).is_some_and(|(digits, &power)| {
            let (high, low) = (digits & !0x7ff, digits & 0x7ff);
            (double.abs().mul_add(power, -high as f64) - low as f64).abs() < 0.499
        })
    }

    fn is_printed_from(&self, double: f64) -> bool {
        // Half the distance to the next double. Digits that are further apart than that cannot be confused.
        let error = (double.abs().next_up() - double.abs()) / 2.0;
        if error < 0.5 / 10_f64.powi(self.scale as i32) {
            return true;
        }
        let digits = self.body.trim_matches(|it: char| !matches!(it, '1'..='9')).bytes().filter(u8::is_ascii_digit);
        let is_same = |printed: String| {
            printed.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).eq(digits.clone())
        };
        // It may have been printed in the shortest form, or with a fixed number of digits.
        let with_places = |places: usize| is_same(format!("{double:.*e}", places.min(1000)));
        is_same(format!("{double:e}")) || digits.clone().count().checked_sub(1).is_none_or(with_places)
    }
}
