//! Values as people spell them, and the type of a column of them, judged by every cell.
//!
//! A spelling that can mean two things, such as `1,234` or `01/02/2024`, is never guessed at.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, NullArray, StringViewArray,
    TimestampMicrosecondArray, TimestampNanosecondArray,
};
use arrow::datatypes::{DataType, Date32Type, TimeUnit};
use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

/// In a column that is not text, these are NULL in any letter case.
const NULLS: [&str; 8] = ["", "na", "n/a", "#n/a", "null", "none", "\\n", "nat"];
/// Whether a column of text is mostly of some type is judged by so many cells.
const JUDGED_CELLS: u64 = 1000;

/// A decimal point and the month first, or a decimal comma and the day first. Numbers and dates each have their own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Convention {
    American,
    European,
}

const CONVENTIONS: [Convention; 2] = [Convention::American, Convention::European];

#[derive(Clone, Copy, PartialEq)]
enum Number {
    Whole(i128),
    /// The bits of a double, so that NaN equals itself.
    Fraction(u64),
}

fn number(cell: &str, convention: Convention) -> Option<Number> {
    let digits = cell.strip_prefix(['-', '−', '+']).unwrap_or(cell);
    let sign = if cell.starts_with(['-', '−']) { -1 } else { 1 };
    let fraction =
        |text: &str| text.parse::<f64>().ok().map(|value| Number::Fraction((f64::from(sign) * value).to_bits()));
    if ["nan", "inf", "infinity"].iter().any(|word| digits.eq_ignore_ascii_case(word)) {
        return fraction(digits);
    }
    let (mark, other) = if convention == Convention::American { ('.', ',') } else { (',', '.') };
    let (whole, rest) = digits.split_at(digits.find([mark, 'e', 'E']).unwrap_or(digits.len()));
    let mut groups = whole.split([other, '\'', '\u{a0}', '\u{202f}']);
    let (first, is_digits) = (groups.next()?, |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()));
    let is_grouped = first.len() < whole.len();
    // A leading zero belongs to a code, which a number would lose.
    if !is_digits(first)
        || (first.starts_with('0') && whole.len() > 1)
        || (is_grouped && !(1..=3).contains(&first.len()))
    {
        return None;
    }
    if !groups.all(|group| group.len() == 3 && is_digits(group)) {
        return None;
    }
    let plain = || whole.chars().filter(char::is_ascii_digit).collect::<String>();
    if rest.is_empty() {
        let value: i128 = if is_grouped { plain().parse().ok()? } else { whole.parse().ok()? };
        return (value < 10_i128.pow(38)).then_some(Number::Whole(i128::from(sign) * value));
    }
    let text = plain() + &rest.replacen(mark, ".", 1);
    fraction(&text).filter(|_| text.parse().is_ok_and(f64::is_finite))
}

#[derive(Clone, Copy, PartialEq)]
struct Moment {
    /// In UTC, if it is zoned.
    at: NaiveDateTime,
    has_time: bool,
    is_zoned: bool,
}

fn moment(cell: &str, convention: Convention) -> Option<Moment> {
    const DATES: [&str; 8] =
        ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
    const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    let own = if convention == Convention::American { ["%m/%d/%Y", "%m-%d-%Y"] } else { ["%d/%m/%Y", "%d-%m-%Y"] };
    // Two digits could be a year of any century.
    let has_full_year = |(date, rest): &(NaiveDate, &str)| {
        (date.year() >= 1000 || cell.starts_with(&format!("{:04}-", date.year())))
            && date.year() <= 9999
            && (rest.is_empty() || rest.starts_with([' ', 'T']))
    };
    let mut dates = DATES.iter().chain(&own).filter_map(|form| NaiveDate::parse_and_remainder(cell, form).ok());
    let (date, rest) = dates.find(has_full_year)?;
    if rest.is_empty() {
        return Some(Moment { at: date.into(), has_time: false, is_zoned: false });
    }
    let (time, zone) =
        TIMES.iter().find_map(|form| NaiveTime::parse_and_remainder(rest[1..].trim_start(), form).ok())?;
    let offset = match zone.trim() {
        "" => None,
        "Z" | "UTC" => FixedOffset::east_opt(0),
        hours if hours.len() == 3 => Some(format!("{hours}:00").parse().ok()?),
        offset if offset.len() <= 6 => Some(offset.parse().ok()?),
        _ => return None,
    };
    let at = offset.map_or(Some(date.and_time(time)), |offset| date.and_time(time).checked_sub_offset(offset))?;
    Some(Moment { at, has_time: true, is_zoned: offset.is_some() })
}

fn boolean(cell: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find(|(word, _)| cell.eq_ignore_ascii_case(word))
        .map(|(_, value)| value)
}

/// The cell without its spaces, unless it is NULL.
fn present(cell: &str) -> Option<&str> {
    Some(cell.trim()).filter(|cell| !NULLS.iter().any(|null| cell.eq_ignore_ascii_case(null)))
}

/// Whether a cell could be a number, a date or a boolean.
pub(super) fn is_typed(cell: &str) -> bool {
    let cell = cell.trim();
    boolean(cell).is_some() || CONVENTIONS.iter().any(|&it| number(cell, it).is_some() || moment(cell, it).is_some())
}

/// As [`is_typed`], but it may have a unit. That makes its column text, which the user may not expect.
fn is_amount(cell: &str) -> bool {
    is_typed(cell.trim_matches(['$', '€', '£', '¥', '%']))
}

/// A cell and its line, to show the user.
pub(super) type Example = (u64, String);

/// What the cells of a column so far could be.
#[derive(Clone)]
pub(super) struct Survey {
    booleans: bool,
    /// Under each convention, the type that holds them all.
    numbers: [Option<DataType>; 2],
    moments: [Option<DataType>; 2],
    /// Whether a moment lies beyond the years that nanoseconds reach.
    is_distant: bool,
    /// The first cell that the conventions read differently.
    two_faced: Option<Example>,
    /// The first cell that made the column text.
    odd: Option<Example>,
    values: u64,
    typed_values: u64,
    has_text: bool,
}

impl Default for Survey {
    fn default() -> Self {
        let any = || [Some(DataType::Null), Some(DataType::Null)];
        Self {
            booleans: true,
            numbers: any(),
            moments: any(),
            is_distant: false,
            two_faced: None,
            odd: None,
            values: 0,
            typed_values: 0,
            has_text: false,
        }
    }
}

impl Survey {
    pub fn add(&mut self, cell: &str, line: u64) {
        self.has_text = true;
        if self.odd.is_some() && self.values >= JUDGED_CELLS {
            return;
        }
        let Some(cell) = present(cell) else { return };
        self.values += 1;
        if self.odd.is_some() {
            self.typed_values += u64::from(is_amount(cell));
            return;
        }
        self.booleans &= boolean(cell).is_some();
        let numbers = [0, 1].map(|at| self.numbers[at].as_ref().and_then(|_| number(cell, CONVENTIONS[at])));
        let moments = [0, 1].map(|at| self.moments[at].as_ref().and_then(|_| moment(cell, CONVENTIONS[at])));
        for at in 0..2 {
            self.numbers[at] =
                self.numbers[at].take().zip(numbers[at]).map(|(so_far, number)| with_number(so_far, number));
            self.moments[at] =
                self.moments[at].take().zip(moments[at]).and_then(|(so_far, it)| with_moment(so_far, it));
        }
        self.is_distant |= moments.iter().flatten().any(|it| it.at.and_utc().timestamp_nanos_opt().is_none());
        let example = || (line, cell.chars().take(60).collect());
        if matches!(numbers, [Some(a), Some(b)] if a != b) || matches!(moments, [Some(a), Some(b)] if a != b) {
            self.two_faced.get_or_insert_with(example);
        }
        match self.booleans || self.numbers.iter().chain(&self.moments).any(Option::is_some) {
            true => self.typed_values += 1,
            false => (self.odd, self.typed_values) = (Some(example()), self.typed_values + u64::from(is_amount(cell))),
        }
    }

    /// Whether it has no cell but NULLs.
    pub fn is_empty(&self) -> bool {
        !self.has_text
    }

    pub fn is_typed(&self) -> bool {
        self.values > 0 && self.odd.is_none()
    }

    /// The only convention under which it is a column of numbers, and the only one under which it is one of dates.
    pub fn evidence(&self) -> [Option<Convention>; 2] {
        [&self.numbers, &self.moments].map(|types| match types {
            [Some(_), None] => Some(Convention::American),
            [None, Some(_)] => Some(Convention::European),
            _ => None,
        })
    }

    /// Whether the first cell that can be read in two ways has this character.
    pub fn is_two_faced_by(&self, mark: char) -> bool {
        self.two_faced.as_ref().is_some_and(|(_, cell)| cell.contains(mark))
    }

    /// If the column is text although half or more of it is not: the cell that made it so.
    pub fn spoiler(&self) -> Option<&Example> {
        self.odd.as_ref().filter(|_| self.typed_values * 2 >= self.values)
    }

    /// `chosen` and `likely` are the conventions for numbers and for dates, as the user and as the file's other columns
    /// have them. If the column is ambiguous, there is also what to tell whoever uses it.
    pub fn reading(
        &self,
        chosen: [Option<Convention>; 2],
        likely: [Option<Convention>; 2],
    ) -> (Reading, Option<String>) {
        let plain = |ty| (Reading { ty, convention: Convention::American }, None);
        if !self.is_typed() {
            return plain(if self.has_text { DataType::Utf8View } else { DataType::Null });
        }
        if self.booleans {
            return plain(DataType::Boolean);
        }
        let kind = usize::from(self.numbers.iter().all(Option::is_none));
        let (types, options) =
            [(&self.numbers, "decimal=point or decimal=comma"), (&self.moments, "dates=dmy or dates=mdy")][kind];
        let settled = chosen[kind].or(self.evidence()[kind]).or(likely[kind]);
        let convention = settled.unwrap_or(Convention::American);
        match &types[convention as usize] {
            Some(DataType::Timestamp(TimeUnit::Nanosecond, _)) if self.is_distant => plain(DataType::Utf8View),
            Some(ty) => {
                let doubt = self.two_faced.as_ref().filter(|_| settled.is_none());
                let doubt = doubt.map(|(line, cell)| {
                    format!("{cell:?} on line {line} can be read in two ways; set the read option {options}")
                });
                (Reading { ty: ty.clone(), convention }, doubt)
            }
            None => {
                let ty = types.iter().flatten().next().cloned().unwrap_or(DataType::Utf8View);
                (
                    Reading { ty, convention },
                    Some(format!("its values do not fit the read option that was set, of {options}")),
                )
            }
        }
    }
}

fn with_number(so_far: DataType, number: Number) -> DataType {
    match (so_far, number) {
        (DataType::Float64, _) | (_, Number::Fraction(_)) => DataType::Float64,
        (DataType::Null | DataType::Int64, Number::Whole(value)) if i64::try_from(value).is_ok() => DataType::Int64,
        _ => DataType::Decimal128(38, 0),
    }
}

/// Times with and without a zone do not mix.
fn with_moment(so_far: DataType, moment: Moment) -> Option<DataType> {
    let unit = if moment.at.nanosecond().is_multiple_of(1000) { TimeUnit::Microsecond } else { TimeUnit::Nanosecond };
    match so_far {
        DataType::Null | DataType::Date32 if !moment.has_time => Some(DataType::Date32),
        DataType::Null => Some(DataType::Timestamp(unit, moment.is_zoned.then(|| "UTC".into()))),
        DataType::Timestamp(known, zone) => {
            (zone.is_some() == moment.is_zoned).then(|| DataType::Timestamp(known.max(unit), zone))
        }
        _ => (!moment.is_zoned).then_some(DataType::Timestamp(unit, None)),
    }
}

/// How to turn a column's cells into values.
#[derive(Clone)]
pub(super) struct Reading {
    pub ty: DataType,
    convention: Convention,
}

impl Reading {
    pub fn text() -> Self {
        Self { ty: DataType::Utf8View, convention: Convention::American }
    }

    /// Nothing if a cell is not what the survey found.
    pub fn convert<'a>(&self, cells: impl ExactSizeIterator<Item = Option<&'a str>>) -> Option<ArrayRef> {
        fn all<'a, T, A: FromIterator<Option<T>>>(
            cells: impl Iterator<Item = Option<&'a str>>,
            parse: impl Fn(&str) -> Option<T>,
        ) -> Option<A> {
            cells.map(|cell| cell.and_then(present).map_or(Some(None), |cell| parse(cell).map(Some))).collect()
        }
        let whole =
            |cell: &str| if let Number::Whole(value) = number(cell, self.convention)? { Some(value) } else { None };
        let double = |cell: &str| match number(cell, self.convention)? {
            Number::Whole(value) => Some(value as f64),
            Number::Fraction(bits) => Some(f64::from_bits(bits)),
        };
        let at = |cell: &str| moment(cell, self.convention).map(|moment| moment.at.and_utc());
        Some(match &self.ty {
            DataType::Null => Arc::new(NullArray::new(cells.len())),
            DataType::Boolean => Arc::new(all::<_, Vec<_>>(cells, boolean).map(BooleanArray::from)?),
            DataType::Int64 => Arc::new(all::<i64, Int64Array>(cells, |cell| whole(cell)?.try_into().ok())?),
            DataType::Decimal128(..) => {
                Arc::new(all::<_, Decimal128Array>(cells, whole)?.with_data_type(self.ty.clone()))
            }
            DataType::Float64 => Arc::new(all::<_, Float64Array>(cells, double)?),
            DataType::Date32 => Arc::new(all::<_, Date32Array>(cells, |cell| {
                Some(Date32Type::from_naive_date(at(cell)?.date_naive()))
            })?),
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => Arc::new(
                all::<_, TimestampNanosecondArray>(cells, |cell| at(cell)?.timestamp_nanos_opt())?
                    .with_timezone_opt(zone.clone()),
            ),
            DataType::Timestamp(_, zone) => Arc::new(
                all::<_, TimestampMicrosecondArray>(cells, |cell| Some(at(cell)?.timestamp_micros()))?
                    .with_timezone_opt(zone.clone()),
            ),
            _ => Arc::new(StringViewArray::from_iter(cells)),
        })
    }
}
