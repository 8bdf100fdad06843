//! Turns text into typed values, by the same rules for CSV, JSON and the names of partitions.
//!
//! There are three steps. A [`Profile`] gathers statistics on the cells of one column of one file. [`infer_types`] merges the
//! profiles of all of a table's files, and gives each column one type. A [`Converter`] then converts cells to that type.
//! `number` and `datetime` parse single cells for the first and the last step. Nothing here knows a file format.

mod datetime;
mod inference;
mod number;
mod profile;
mod tally;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringViewArray,
    TimestampMicrosecondArray, TimestampNanosecondArray, new_null_array,
};
use arrow::datatypes::{DataType, Date32Type, TimeUnit};

pub(super) use self::datetime::DateOrder;
use self::datetime::{DateTime, FIRST_YEAR, ORDERS};
pub(super) use self::inference::{ColumnProblem, InferredType, TableProfile, infer_types};
pub(super) use self::number::DecimalMark;
use self::number::{MARKS, NEGATIVE, Number};
use self::profile::Numbers;
pub(super) use self::profile::{Place, Profile, Sum};
pub(super) use self::tally::Tally;

/// In a column that is not text, these are NULL in any letter case.
#[rustfmt::skip]
pub(super) const PLACEHOLDERS: [&str; 27] = [
    "", "na", "n/a", "n.a.", "<na>", "null", "(null)", "none", "nil", "\\n", "nat", "missing", "unknown", "undefined",
    "-", "--", "–", "—", "?", ".", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!",
];

/// The cell without its spaces, unless it is a placeholder for NULL.
#[inline]
fn present(cell: &str) -> Option<&str> {
    if let [b'1'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9'] | [b'0', b'.', .., b'0'..=b'9'] = cell.as_bytes() {
        return Some(cell);
    }
    let cell = cell.trim();
    let is_placeholder = match cell.as_bytes() {
        // MySQL writes these for a missing date.
        [b'0'..=b'9', ..] => matches!(cell, "0000-00-00" | "0000-00-00 00:00:00"),
        [b'-', b'0'..=b'9', ..] => false,
        _ => PLACEHOLDERS.iter().any(|placeholder| cell.eq_ignore_ascii_case(placeholder)),
    };
    (!is_placeholder).then_some(cell)
}

/// NaN is a value among numbers, and a placeholder among dates and booleans.
fn is_nan(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("nan")
}

fn boolean(cell: &str) -> Option<bool> {
    if cell.eq_ignore_ascii_case("true") { Some(true) } else { cell.eq_ignore_ascii_case("false").then_some(false) }
}

/// What one cell could be, taken alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Boolean,
    Number,
    DateTime,
    /// A number with a currency or a percent sign. It is text, which the user may not expect.
    Amount,
    /// Any other run of letters and signs that has a digit, such as `4a` or `2.0.1`.
    Code,
    /// Any other text, such as `TBD`, `about 5` or `<0.5`.
    Word,
}

const KINDS: [Kind; 6] = [Kind::Boolean, Kind::Number, Kind::DateTime, Kind::Amount, Kind::Code, Kind::Word];

impl Kind {
    /// The kind of a cell, or `None` if it is a placeholder for NULL.
    pub fn of(cell: &str) -> Option<Self> {
        let cell = present(cell)?;
        let is_date = |datetime: DateTime| ORDERS.iter().any(|&order| datetime.date(order, FIRST_YEAR).is_some());
        Some(match cell {
            _ if is_number(cell) => Self::Number,
            _ if DateTime::parse(cell).is_some_and(is_date) => Self::DateTime,
            _ => Self::of_other(cell),
        })
    }

    /// The kind of a cell that is neither a number nor a date.
    fn of_other(cell: &str) -> Self {
        match cell {
            _ if boolean(cell).is_some() => Self::Boolean,
            _ if !cell.bytes().any(|byte| byte.is_ascii_digit()) => Self::Word,
            _ if is_number(cell.trim_matches(['$', '€', '£', '¥', '%', ' ', '\u{a0}'])) => Self::Amount,
            _ if cell.contains([' ', '<', '>', '~', '≤', '≥', '≈']) => Self::Word,
            _ => Self::Code,
        }
    }

    /// Whether a column of such cells has another type than text.
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Boolean | Self::Number | Self::DateTime)
    }
}

fn is_number(cell: &str) -> bool {
    MARKS.iter().any(|&mark| Number::parse(cell, mark).is_some())
}

/// Whether a cell could be a number, a date or a boolean.
pub(super) fn is_typed(cell: &str) -> bool {
    Kind::of(cell).is_some_and(Kind::is_typed)
}

/// How to turn the cells of one column of one file into values.
#[derive(Clone)]
pub(super) struct Converter {
    pub ty: DataType,
    mark: DecimalMark,
    order: DateOrder,
    first_year: u32,
}

impl Converter {
    /// Whether the cells of this profile may all have the plain spellings that a GPU knows.
    pub fn may_be_plain(&self, profile: &Profile) -> bool {
        let has_other_dates = profile.dates.as_ref().is_some_and(|dates| dates.has_other_than_iso);
        let has_groups = |numbers: &Numbers| numbers.stats_by_mark[self.mark as usize].separators > 1;
        self.ty == DataType::Utf8View
            || !(has_other_dates
                || profile.numbers.as_deref().is_some_and(has_groups)
                || (self.mark == DecimalMark::Comma && self.ty != DataType::Int64))
    }

    /// A range that holds the values of this profile, if they are whole numbers that a double counts exactly.
    pub fn bounds(&self, profile: &Profile) -> Option<(i128, i128)> {
        let stats = &profile.numbers.as_ref()?.stats_by_mark[self.mark as usize];
        let largest = (self.ty == DataType::Int64 && stats.largest < 1e15).then_some(stats.largest as i128)?;
        Some((if stats.has(NEGATIVE) { -largest } else { 0 }, largest))
    }

    /// Converts a column's cells to an array. `None` if one of them is not of the type.
    pub fn convert<'a>(&self, cells: impl ExactSizeIterator<Item = Option<&'a str>>) -> Option<ArrayRef> {
        fn all<'a, T, A: FromIterator<Option<T>>>(
            cells: impl Iterator<Item = Option<&'a str>>,
            parse: impl Fn(&str) -> Option<T>,
        ) -> Option<A> {
            let mut fits = true;
            let mut value = |cell: &str| {
                let value = parse(cell);
                fits &= value.is_some() || is_nan(cell);
                value
            };
            let array = cells.map(|cell| cell.and_then(present).and_then(&mut value)).collect();
            fits.then_some(array)
        }
        let scaled = |cell: &str, scale| Number::parse(cell, self.mark)?.scaled(scale);
        let instant = |cell: &str| Some(DateTime::parse(cell)?.timestamp(self.order, self.first_year)?.and_utc());
        Some(match &self.ty {
            DataType::Utf8View => Arc::new(StringViewArray::from_iter(cells)),
            DataType::Boolean => Arc::new(all::<_, BooleanArray>(cells, boolean)?),
            DataType::Int64 => Arc::new(all::<i64, Int64Array>(cells, |cell| scaled(cell, 0)?.try_into().ok())?),
            DataType::Decimal128(_, scale) => Arc::new(
                all::<_, Decimal128Array>(cells, |cell| scaled(cell, *scale as u32))?.with_data_type(self.ty.clone()),
            ),
            DataType::Float64 => {
                Arc::new(all::<_, Float64Array>(cells, |cell| Some(Number::parse(cell, self.mark)?.double()))?)
            }
            DataType::Date32 => Arc::new(all::<_, Date32Array>(cells, |cell| {
                DateTime::parse(cell)?.date(self.order, self.first_year).map(Date32Type::from_naive_date)
            })?),
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => Arc::new(
                all::<_, TimestampNanosecondArray>(cells, |cell| instant(cell)?.timestamp_nanos_opt())?
                    .with_timezone_opt(zone.clone()),
            ),
            DataType::Timestamp(_, zone) => Arc::new(
                all::<_, TimestampMicrosecondArray>(cells, |cell| Some(instant(cell)?.timestamp_micros()))?
                    .with_timezone_opt(zone.clone()),
            ),
            other => new_null_array(other, cells.len()),
        })
    }
}
