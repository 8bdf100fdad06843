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

use arrow::array::{ArrayRef, BooleanArray, NullBufferBuilder, PrimitiveArray, StringViewArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType,
};

pub(super) use self::datetime::DateOrder;
use self::datetime::{DateTime, FIRST_YEAR, ORDERS, parse_day};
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
        fn all<'a, T: Default>(
            cells: impl ExactSizeIterator<Item = Option<&'a str>>,
            parse: impl Fn(&str) -> Option<T>,
        ) -> Option<(Vec<T>, Option<NullBuffer>)> {
            let (mut values, mut nulls) = (Vec::with_capacity(cells.len()), NullBufferBuilder::new(cells.len()));
            for cell in cells {
                let cell = cell.and_then(present);
                let value = cell.and_then(&parse);
                (value.is_some() || cell.is_none_or(is_nan)).then_some(())?;
                nulls.append(value.is_some());
                values.push(value.unwrap_or_default());
            }
            Some((values, nulls.finish()))
        }
        fn array<T: ArrowPrimitiveType>(
            ty: &DataType,
            (values, nulls): (Vec<T::Native>, Option<NullBuffer>),
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.clone()))
        }
        let scaled = |cell: &str, scale| Number::parse(cell, self.mark)?.scaled(scale);
        let instant = |cell: &str| Some(DateTime::parse(cell)?.timestamp(self.order, self.first_year)?.and_utc());
        let day = |cell: &str| parse_day(cell).or_else(|| DateTime::parse(cell)?.date(self.order, self.first_year));
        let ty = &self.ty;
        Some(match ty {
            DataType::Utf8View => Arc::new(StringViewArray::from_iter(cells)),
            DataType::Boolean => {
                let (values, nulls) = all(cells, boolean)?;
                Arc::new(BooleanArray::new(values.into(), nulls))
            }
            DataType::Int64 => array::<Int64Type>(ty, all(cells, |cell| scaled(cell, 0)?.try_into().ok())?),
            DataType::Decimal128(_, scale) => {
                array::<Decimal128Type>(ty, all(cells, |cell| scaled(cell, *scale as u32))?)
            }
            DataType::Float64 => {
                array::<Float64Type>(ty, all(cells, |cell| Some(Number::parse(cell, self.mark)?.double()))?)
            }
            DataType::Date32 => array::<Date32Type>(ty, all(cells, |cell| day(cell).map(Date32Type::from_naive_date))?),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                array::<TimestampNanosecondType>(ty, all(cells, |cell| instant(cell)?.timestamp_nanos_opt())?)
            }
            DataType::Timestamp(..) => {
                array::<TimestampMicrosecondType>(ty, all(cells, |cell| Some(instant(cell)?.timestamp_micros()))?)
            }
            other => new_null_array(other, cells.len()),
        })
    }
}
