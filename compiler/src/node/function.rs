//! The scalar functions, and what each means. Plan files store a variant by its name, so none may be renamed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Arithmetic, Math, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Function {
    /// `[number]`. Fails if the result does not fit.
    Negate,
    /// `[number]`. Fails if the result does not fit.
    Abs,
    /// `[text, pattern]`. `_` is one character. A backslash makes the next character plain; at the end of the
    /// pattern it stands for itself. Never fails.
    Like,
    /// `[text, start]` or `[text, start, count]`, in characters from 1. Positions before 1 use up the count. Fails on
    /// a negative count.
    Substring,
    /// `[text]`
    CharLength,
    /// `[string]`
    OctetLength,
    /// `[string...]`
    Concat,
    /// `[date or timestamp]`, as an `Int32`. Seconds are whole.
    Extract(DatePart),
    /// `[date or timestamp]`, rounded down to a year, quarter, month, week (Monday), day or part of a day.
    /// Fails if the result does not fit.
    Truncate(DatePart),
    /// `[date or timestamp, months as Int32]`. A day past the month's end becomes its last. Fails if the result does
    /// not fit.
    AddMonths,
    /// `[Float64]`, or two of them. Fails if it makes NaN of numbers, or an infinity of finite ones.
    Math(Math),
    /// `[text, part]`: the number of the character at which the part first occurs, from 1, or else 0.
    Position,
    /// `[text, characters]`: without any of those characters at its start, its end or both.
    Trim {
        start: bool,
        end: bool,
    },
    /// `[text]`. A character changes only if Unicode maps it to exactly one other.
    Upper,
    Lower,
    /// `[text, old, new]`, from the left. An empty `old` is found nowhere.
    Replace,
    /// `[text, times]`. Empty unless `times` is positive. Fails if the result would have 2 GiB or more.
    Repeat,
    /// `[text]`, by characters.
    Reverse,
    /// `[text, separator, number]`, from 1, or from the end if it is negative. Empty if there is no such part. An empty
    /// separator is found nowhere. Fails on 0.
    SplitPart,
    /// `[text]`, as a boolean, number, date or timestamp, or `[binary]` as text. Fails if the operand is not one of
    /// those, or does not fit. docs/functions.md gives the forms, here and for `Print`.
    Parse,
    /// `[number, date or timestamp]` as text, or `[local timestamp, its offset from UTC in seconds]`.
    Print,
    /// `[integer]` as text of at least so many digits, which are at most 38.
    PadDigits(u8),
    /// `[x]`: the `Parse` of a string, or else the `Cast`, but NULL where that would fail.
    TryCast,
    /// `[text, pattern]`: whether the text has a match. The pattern is a literal that
    /// [`crate::kernel::Automaton::new`] takes.
    Matches,
    /// `[timestamp, zone]`: the seconds by which the zone's clocks are ahead of UTC. A local time that clocks skip
    /// has the offset from before the change, and one that they repeat that from after. The zone is a literal: a name,
    /// or `=` and its first offset, and then for each change its second since 1970 and the new offset, with spaces between.
    UtcOffset {
        of_local: bool,
    },
    /// `[x, least, greatest]`, all exact: `x`. Fails if it lies outside the two.
    Within,
    /// `[x, list]`: the `Or` of `x = item`, over a parameter that holds a [`super::Value::list`] of items of this type.
    Among(Type),
    /// `[definition, argument...]`: the user's own function, for a GPU only. The literal is its CUDA C from the list of
    /// parameters on. It counts as able to fail, so that it never runs on a row that the query does not give it.
    Cuda,
    /// `[exact]`: the value of the integer type that has the same low bits.
    Wrap,
    /// `[a, b]`, both floats of the result's type, as IEEE 754 has it: it never fails. A remainder has the sign of `a`.
    Ieee(Arithmetic),
    /// As [`Self::Math`], but it never fails.
    IeeeMath(Math),
    /// `[Float64]` as the nearest `Float32`, which may be infinite.
    IeeeNarrow,
    /// `[a, b]`, both integers of the result's type, in two's complement.
    Bits(Bitwise),
    /// `[complaint, condition]`: true. Fails, in the words of the literal complaint, if the condition is false.
    Require,
    /// `[exact]`: its underlying integer without so many last digits, which are from 1 to 38. Ties go to even.
    DropDigits(u8),
    /// `[x]`: a `UInt32` that is the same for values that compare equal, on every device and in every type.
    Hash,
    /// `[a, b]`, both exact: the double nearest to `a / b * 10^n`, of their underlying integers, with ties to even.
    /// `n` is from -38 to 38. Fails if `b` is zero.
    Quotient(i8),
    /// `[decimal]` as the nearest double, with ties to even.
    NearestDouble,
    /// `[float]` as a decimal, in PostgreSQL's way: it is rounded to its [`reliable_digits`] with ties to even, and
    /// those to the result's scale with ties away from zero. If that does not fit it fails, or if `lenient` is NULL.
    ToDecimal {
        lenient: bool,
    },
    /// `[base, exponent]`, both `Int64`. A negative exponent gives the truncated reciprocal, and fails for the base 0.
    /// Fails if the result does not fit.
    IntegerPower,
}

/// How many significant digits of any numeral come back unchanged from a float of this type.
pub fn reliable_digits(float: Type) -> u32 {
    if float == Type::Float32 { f32::DIGITS } else { f64::DIGITS }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Bitwise {
    And,
    Or,
    Xor,
}

impl Function {
    /// Whether it gives NULL whenever an operand is NULL.
    pub fn is_strict(self) -> bool {
        true
    }

    /// Whether some operands of the right types make it fail.
    pub fn may_fail(self) -> bool {
        use Function::*;
        match self {
            Negate | Abs | Substring | Truncate(_) | AddMonths | Repeat | SplitPart | Parse | Within | Cuda
            | Require | Quotient(_) | IntegerPower => true,
            ToDecimal { lenient } => !lenient,
            Math(math) => math.may_fail(),
            Like
            | CharLength
            | OctetLength
            | Concat
            | Extract(_)
            | Position
            | Trim { .. }
            | Upper
            | Lower
            | Replace
            | Reverse
            | Print
            | PadDigits(_)
            | TryCast
            | Among(_)
            | Matches
            | Wrap
            | Ieee(_)
            | IeeeMath(_)
            | IeeeNarrow
            | Bits(_)
            | DropDigits(_)
            | Hash
            | NearestDouble
            | UtcOffset { .. } => false,
        }
    }

    /// Whether it can give unequal results for -0.0 and 0.0, which are one key of a group.
    pub(crate) fn tells_zeros_apart(self) -> bool {
        matches!(
            self,
            Self::Print
                | Self::Cuda
                | Self::Math(Math::Atan2)
                | Self::IeeeMath(Math::Atan2 | Math::Pow)
                | Self::Ieee(Arithmetic::Divide)
        )
    }
}

/// Dates follow the Gregorian calendar at all times, and it has a year 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum DatePart {
    Year,
    Quarter,
    Month,
    /// The ISO 8601 week.
    Week,
    Day,
    /// Sunday is 0.
    DayOfWeek,
    /// January 1 is 1.
    DayOfYear,
    Hour,
    Minute,
    Second,
    /// Within the minute, as are microseconds.
    Millisecond,
    Microsecond,
}

impl DatePart {
    /// For a part of the time of day: its length in microseconds, and how many there are before it starts again.
    pub fn clock(self) -> Option<(i128, i128)> {
        Some(match self {
            Self::Hour => (3_600_000_000, 24),
            Self::Minute => (60_000_000, 60),
            Self::Second => (1_000_000, 60),
            Self::Millisecond => (1000, 60_000),
            Self::Microsecond => (1, 60_000_000),
            _ => return None,
        })
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::CharLength => "char_length".into(),
            Self::OctetLength => "octet_length".into(),
            Self::AddMonths => "add_months".into(),
            Self::SplitPart => "split_part".into(),
            Self::PadDigits(digits) => format!("pad_to_{digits}_digits"),
            Self::Among(_) => "among".into(),
            Self::TryCast => "try_cast".into(),
            Self::UtcOffset { of_local } => if *of_local { "utc_offset_of_local" } else { "utc_offset" }.into(),
            Self::Math(math) => math.name().into(),
            Self::IeeeMath(math) => format!("ieee_{}", math.name()),
            Self::Ieee(operation) => format!("ieee_{operation:?}"),
            Self::DropDigits(digits) => format!("drop_{digits}_digits"),
            Self::Quotient(0) => "quotient".into(),
            Self::Quotient(tens) => {
                format!("quotient_{}_1e{}", if *tens < 0 { "over" } else { "times" }, tens.unsigned_abs())
            }
            Self::NearestDouble => "nearest_double".into(),
            Self::ToDecimal { lenient } => if *lenient { "try_to_decimal" } else { "to_decimal" }.into(),
            Self::IntegerPower => "integer_power".into(),
            Self::IeeeNarrow => "ieee_narrow".into(),
            Self::Bits(operation) => format!("bit_{operation:?}"),
            Self::Trim { start, end } => if start == end {
                "trim"
            } else if *start {
                "ltrim"
            } else {
                "rtrim"
            }
            .into(),
            Self::Extract(part) => format!("extract_{part:?}"),
            Self::Truncate(part) => format!("truncate_{part:?}"),
            plain => format!("{plain:?}"),
        };
        f.write_str(&name.to_lowercase())
    }
}
