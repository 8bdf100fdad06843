//! The names by which a plan calls primitives. What each means is in its [`crate::functions::Primitive`].

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Arithmetic, Math, Named, NestedFunction, Type};

/// A primitive needs a variant of its own only if it has a setting, or if code other than its entry makes it or looks for
/// it. Plan files store a variant by its name, so none may be renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub enum Function {
    Negate,
    Abs,
    Like,
    Substring,
    CharLength,
    OctetLength,
    Concat,
    Extract(DatePart),
    Truncate(DatePart),
    AddMonths,
    Math(Math),
    Position,
    Trim { start: bool, end: bool },
    Upper,
    Lower,
    Replace,
    Repeat,
    SplitPart,
    Parse,
    Print,
    PadDigits(u8),
    TryCast,
    Matches,
    UtcOffset { of_local: bool },
    Within,
    Among(Type),
    Cuda,
    Wrap,
    Ieee(Arithmetic),
    IeeeMath(Math),
    IeeeNarrow,
    Bits(Bitwise),
    Require,
    DropDigits(u8),
    Hash,
    Quotient(i8),
    NearestDouble,
    ToDecimal { lenient: bool },
    IntegerPower,
    Named(Named),
    Nested(NestedFunction),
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
        f.write_str(&self.ask(|it| it.label()))
    }
}
