//! Decides the type of each column of a table from the surveys of all its files.
//!
//! A type never changes a value, and a spelling that can mean two things, such as `1,234` or `01/02/2024`, is read as the
//! rest of the table shows or not at all.

use arrow::datatypes::{DataType, Fields, TimeUnit};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::super::Options;
use super::moment::{FIRST_YEAR, ORDERS, Order, full_year};
use super::number::{
    BEYOND_64_BITS, FLOAT_ONLY, FRACTIONAL, GROUPED_LIKE_CODE, LIKE_CODE, LIKE_PHONE, MARKS, MOST_DIGITS, Mark,
    NEGATIVE, NOT_IP_ADDRESS, ROUND, WITHOUT_PLUS,
};
use super::survey::{Conventions, Example, Moments, Numbers, Survey, Tally};
use super::{Kind, Reading};

const AS_TEXT: &str = "to keep the column as text, name it in the read option text";

/// What is known of a table's cells.
#[derive(Default)]
pub(in crate::formats) struct Evidence {
    /// For each column, its survey in each file that has it, with that file's number.
    pub columns: Vec<Vec<(usize, Survey)>>,
    /// Semicolons between cells are the sign of a decimal comma.
    pub has_semicolons: bool,
    /// As in JSON, where a number in quotes is meant as text.
    pub has_typed_literals: bool,
}

/// Something to tell whoever uses a column, and the number of the file that shows it.
#[derive(Clone)]
pub(crate) struct Finding {
    pub file: usize,
    pub message: String,
}

/// The decision about one column.
pub(in crate::formats) struct Typing {
    /// For each of its surveys. All have the same type.
    pub readings: Vec<Reading>,
    /// If there is one, the column has no certain values, and its type is only the likeliest.
    pub error: Option<Finding>,
    pub warning: Option<Finding>,
}

impl Example {
    /// A finding that starts with this cell and its line.
    fn says(&self, rest: &str) -> Option<Finding> {
        let (place, cell) = self.0.as_deref()?;
        let line = if place.line == 0 { String::new() } else { format!(" on line {}", place.line) };
        Some(Finding { file: place.file, message: format!("{cell:?}{line} {rest}") })
    }
}

/// The conventions that columns show to be in use, each by its position in [`MARKS`] or [`ORDERS`].
#[derive(Default)]
struct Shown {
    in_table: [bool; 2],
    in_file: FxHashMap<usize, [bool; 2]>,
}

impl Shown {
    fn note<const N: usize>(&mut self, file: usize, conventions: &Conventions<N>) {
        if let Some(convention) = only([conventions.fits(0), conventions.fits(1)]) {
            self.in_table[convention] = true;
            self.in_file.entry(file).or_default()[convention] = true;
        }
    }
}

fn only(candidates: [bool; 2]) -> Option<usize> {
    candidates.into_iter().positions(|it| it).exactly_one().ok()
}

/// What settles the convention of one column, besides its own cells.
struct Settling<'a> {
    chosen: Option<usize>,
    shown: &'a Shown,
    /// Taken if nothing in the table shows any.
    usual: Option<usize>,
    /// The settings of the read option.
    options: &'static str,
}

impl Settling<'_> {
    /// The convention of one file's part of a column.
    ///
    /// All files follow one if any fits them all. Otherwise they were saved in different ways, and each stands alone.
    fn convention<const N: usize>(
        &self,
        file: usize,
        own: &Conventions<N>,
        merged: &Conventions<N>,
    ) -> Result<usize, Option<Finding>> {
        let options = self.options;
        if let Some(chosen) = self.chosen {
            let misfit = own.misfits[chosen].says(&format!("does not fit the read option that was set, of {options}"));
            return misfit.map_or(Ok(chosen), |misfit| Err(Some(misfit)));
        }
        let in_file = self.shown.in_file.get(&file).copied().unwrap_or_default();
        let (cells, shown) =
            if merged.fits(0) || merged.fits(1) { (merged, self.shown.in_table) } else { (own, in_file) };
        match [cells.fits(0), cells.fits(1)] {
            [false, false] => {
                let later = cells.misfits[..2].iter().max_by_key(|example| example.0.as_ref().map(|it| it.0));
                let problem = format!("cannot be read like the values before it; mend it, set {options}, or {AS_TEXT}");
                Err(later.and_then(|example| example.says(&problem)))
            }
            [true, true] if own.ambiguous.exists() => {
                let usual = self.usual.filter(|_| self.shown.in_table == [false; 2]);
                let problem = format!("can be read in two ways; set the read option {options}");
                only(shown).or(only(in_file)).or(usual).ok_or_else(|| own.ambiguous.says(&problem))
            }
            [fits_first, _] => Ok(usize::from(!fits_first)),
        }
    }
}

/// Whether numbers are more likely codes, of which a numeric type would lose a plus, a letter or separators.
fn are_codes(tally: &Tally, are_groups_thousands: bool) -> bool {
    if tally.has(FRACTIONAL) {
        return false;
    }
    let are_phones = (tally.has(LIKE_PHONE) || !tally.has(WITHOUT_PLUS)) && !tally.has(NEGATIVE);
    are_phones
        || tally.has(LIKE_CODE)
        || (tally.has(GROUPED_LIKE_CODE) && !(are_groups_thousands && tally.has(NOT_IP_ADDRESS)))
}

/// Codes have a fixed layout, and amounts do not.
fn vary_in_size(tally: &Tally) -> bool {
    let has_short_group = (0..64).any(|length| tally.lengths >> length & 1 == 1 && length % 3 != 0);
    tally.has(NEGATIVE) || (has_short_group && tally.lengths.count_ones() > 1 && tally.separators.count_ones() > 1)
}

/// The type of each column. `stays_text` tells by a column's position whether the user wants it as text.
pub(in crate::formats) fn decide(
    evidence: &Evidence,
    options: &Options,
    stays_text: impl Fn(usize) -> bool,
) -> Vec<Typing> {
    let mut table = Table { evidence, options, marks: Shown::default(), orders: Shown::default() };
    let merge = |parts: &Vec<(usize, Survey)>| {
        let mut merged = Survey::default();
        parts.iter().for_each(|(_, part)| merged.merge(part));
        merged
    };
    let merged = evidence.columns.iter().map(merge).collect_vec();
    for (position, (parts, merged)) in evidence.columns.iter().zip(&merged).enumerate() {
        if !stays_text(position) && merged.kind().is_some() {
            parts.iter().for_each(|(file, part)| table.note_conventions(*file, part));
        }
    }
    let column = |(position, (parts, merged)): (usize, (&Vec<_>, &Survey))| {
        let first_year = options.first_year.unwrap_or(FIRST_YEAR);
        let text = Reading { ty: DataType::Utf8View, mark: Mark::Point, order: Order::Dmy, first_year };
        let typing = Typing { readings: vec![text; parts.len()], error: None, warning: None };
        let mut column = Column { table: &table, parts, merged, typing };
        let ty = match merged.is_nested {
            true => DataType::Struct(Fields::empty()),
            false if stays_text(position) => DataType::Utf8View,
            false => column.ty(),
        };
        column.typing.readings.iter_mut().for_each(|reading| reading.ty = ty.clone());
        column.typing
    };
    evidence.columns.iter().zip(&merged).enumerate().map(column).collect()
}

struct Table<'a> {
    evidence: &'a Evidence,
    options: &'a Options,
    marks: Shown,
    orders: Shown,
}

impl Table<'_> {
    fn note_conventions(&mut self, file: usize, survey: &Survey) {
        if let Some(Numbers { marks, tallies }) = survey.numbers.as_deref() {
            let tally = &tallies[usize::from(!marks.fits(0))];
            if !are_codes(tally, vary_in_size(tally)) {
                self.marks.note(file, marks);
            }
        }
        if let Some(moments) = survey.moments.as_ref().filter(|it| it.needs_order && it.is_convincing) {
            self.orders.note(file, &moments.orders);
        }
    }
}

struct Column<'a> {
    table: &'a Table<'a>,
    parts: &'a [(usize, Survey)],
    merged: &'a Survey,
    typing: Typing,
}

impl Column<'_> {
    fn refuse(&mut self, finding: Option<Finding>) {
        self.typing.error = self.typing.error.take().or(finding);
    }

    fn ty(&mut self) -> DataType {
        let survey = self.merged;
        let is_quoted = self.table.evidence.has_typed_literals && !survey.has_literals;
        let values = survey.values();
        let most = [Kind::Boolean, Kind::Number, Kind::Moment].into_iter().max_by_key(|&kind| survey.count(kind));
        let (kind, count) = most.map_or((Kind::Word, 0), |kind| (kind, survey.count(kind)));
        if values == 0 {
            return match survey.cells {
                0 => DataType::Null,
                _ if survey.nan.exists() && !is_quoted => DataType::Float64,
                _ => DataType::Utf8View,
            };
        }
        if is_quoted && kind != Kind::Moment {
            if count == values && survey.numbers.iter().flat_map(|it| &it.tallies).any(|it| it.has(FRACTIONAL)) {
                let problem = "is in quotes like all the column's numbers, so they are text; cast them to compare them";
                self.typing.warning = survey.first(|_| true).says(problem);
            }
            return DataType::Utf8View;
        }
        // A few words among measurements or dates stand for missing values, and as text these would sort wrongly.
        let are_others_words = count + survey.count(Kind::Word) + survey.count(Kind::Amount) == values;
        let (ty, must_not_be_text) = match (kind, &survey.numbers, &survey.moments) {
            _ if count == 0 => (None, false),
            (Kind::Number, Some(numbers), _) => {
                let are_measurements = survey.has_literals || numbers.tallies.iter().any(|it| it.has(FRACTIONAL));
                (self.numbers(numbers), are_measurements && are_others_words)
            }
            (Kind::Moment, _, Some(moments)) => {
                (self.moments(moments), moments.is_certain && (are_others_words || moments.has_other_than_iso))
            }
            _ => (Some(DataType::Boolean), false),
        };
        match ty {
            Some(ty) if count == values => ty,
            Some(ty) if count * 2 > values && must_not_be_text => {
                let what = if kind == Kind::Number { "a number" } else { "a date" };
                self.typing.error = survey.first(|other| other != kind).says(&format!(
                    "is not {what}, as most values are; if it stands for NULL, give it in the read option null, and {AS_TEXT}"
                ));
                ty
            }
            ty => {
                let typed = if ty.is_some() { count } else { 0 } + survey.count(Kind::Amount);
                self.typing.error = None;
                let odd = survey.first(|other| other != kind || count == 0);
                // Codes with leading zeros are meant as text.
                let is_digits = odd.0.as_ref().is_some_and(|it| it.1.bytes().all(|byte| byte.is_ascii_digit()));
                if typed * 2 >= values && !is_digits {
                    let problem = "makes the column text; see the read options null, skip and text";
                    self.typing.warning = odd.says(problem);
                }
                DataType::Utf8View
            }
        }
    }

    /// `None` if they are codes.
    fn numbers(&mut self, merged: &Numbers) -> Option<DataType> {
        let Table { evidence, options, marks, .. } = self.table;
        // Without any sign of a decimal comma, a point is a decimal point.
        let has_point = merged.marks.ambiguous.0.as_ref().is_some_and(|it| it.1.contains('.'));
        let settling = Settling {
            chosen: if self.merged.has_literals { Some(Mark::Point) } else { options.decimal }.map(|it| it as usize),
            shown: marks,
            usual: (has_point && !evidence.has_semicolons).then_some(Mark::Point as usize),
            options: "decimal=point or decimal=comma",
        };
        let mut tally = Tally::default();
        for (at, (file, survey)) in self.parts.iter().enumerate() {
            let Some(own) = &survey.numbers else { continue };
            let mark = settling.convention(*file, &own.marks, &merged.marks).unwrap_or_else(|finding| {
                self.refuse(finding);
                usize::from(!own.marks.fits(0))
            });
            self.typing.readings[at].mark = MARKS[mark];
            tally.merge(&own.tallies[mark]);
        }
        let [shows_point, shows_comma] = marks.in_table;
        let is_european = (shows_comma || evidence.has_semicolons) && !shows_point;
        let are_groups_thousands = options.decimal == Some(Mark::Comma)
            || (vary_in_size(&tally) && !shows_point)
            || (is_european && (tally.has(ROUND) || tally.lengths.count_ones() > 1));
        if are_codes(&tally, are_groups_thousands) {
            if is_european && tally.has(GROUPED_LIKE_CODE) && tally.has(NOT_IP_ADDRESS) && tally.has(WITHOUT_PLUS) {
                let problem = "could be a code, so the column is text; the read option decimal=comma makes it a number";
                self.typing.warning = self.merged.first(|_| true).says(problem);
            }
            return None;
        }
        Some(self.numeric_type(&tally))
    }

    fn numeric_type(&mut self, tally: &Tally) -> DataType {
        let needs_float = tally.has(FLOAT_ONLY) || self.merged.nan.exists();
        if !needs_float && !tally.has(FRACTIONAL) {
            return if tally.has(BEYOND_64_BITS) {
                DataType::Decimal128(MOST_DIGITS as u8, 0)
            } else {
                DataType::Int64
            };
        }
        let digits = tally.lengths.checked_ilog2().unwrap_or(0) + tally.scale;
        if (tally.inexact.exists() || tally.inexact_whole.exists()) && !needs_float && digits <= MOST_DIGITS {
            return DataType::Decimal128(MOST_DIGITS as u8, tally.scale as i8);
        }
        let problem = "has more digits than a double keeps, and no decimal type holds the whole column";
        self.refuse(tally.inexact_whole.says(&format!("{problem}; {AS_TEXT}")));
        self.typing.warning = tally.inexact.says(&format!("{problem}, so it is rounded"));
        DataType::Float64
    }

    /// `None` if they are codes.
    fn moments(&mut self, merged: &Moments) -> Option<DataType> {
        let Table { options, orders, .. } = self.table;
        let has_order = |moments: &Moments| moments.orders.fits(0) || moments.orders.fits(1);
        let is_year_first = options.dates == Some(Order::Ymd) && merged.orders.fits(Order::Ymd as usize);
        if !merged.is_convincing || !(merged.is_certain || has_order(merged) || is_year_first) {
            return None;
        }
        let settling = Settling {
            chosen: options.dates.filter(|_| merged.needs_order || is_year_first).map(|order| order as usize),
            shown: orders,
            usual: None,
            options: match merged.orders.fits(Order::Ymd as usize) {
                true => "dates=dmy, dates=mdy or dates=ymd",
                false => "dates=dmy or dates=mdy",
            },
        };
        let mut short_years = 0;
        for (at, (file, survey)) in self.parts.iter().enumerate() {
            let Some(own) = &survey.moments else { continue };
            match settling.convention(*file, &own.orders, &merged.orders) {
                Ok(order) => {
                    (self.typing.readings[at].order, short_years) =
                        (ORDERS[order], short_years | own.short_years[order])
                }
                Err(finding) => self.refuse(finding),
            }
        }
        self.check_short_years(merged, short_years);
        Some(self.temporal_type(merged))
    }

    /// `years` has a bit for each year of two digits, as the column is to be read.
    fn check_short_years(&mut self, merged: &Moments, years: u128) {
        let options = self.table.options;
        let span = |years: u128| {
            let seen = (0..100).filter(|year| years >> year & 1 == 1).map(|year| full_year(year, FIRST_YEAR));
            seen.minmax().into_option().map_or(0, |(first, last)| last - first)
        };
        // Days of the month that are taken for years spread further than the years do.
        let year_first = Order::Ymd as usize;
        if options.dates.is_none()
            && merged.orders.fits(year_first)
            && span(merged.short_years[year_first]) < span(years)
        {
            let problem = "could start or end with its year; set the read option dates=ymd, dates=dmy or dates=mdy";
            self.refuse(merged.with_short_year.says(problem));
        }
        let has_any = |from: u32, to: u32| (from..to).any(|year| years >> year & 1 == 1);
        let turn = FIRST_YEAR % 100;
        if options.first_year.is_none() && has_any(turn - 20, turn) && has_any(turn, turn + 20) {
            let problem = "has a year of two digits, and the column's years could be of either century; \
                           set the read option first-year to the earliest year that is possible";
            self.refuse(merged.with_short_year.says(problem));
        }
    }

    fn temporal_type(&mut self, merged: &Moments) -> DataType {
        let unknown = merged.in_unknown_zone.says("has a time zone whose abbreviation could mean several");
        let mixed = merged.unzoned.says("has no time zone, though other values do").filter(|_| merged.zoned.exists());
        if let Some(Finding { file, message }) = unknown.or(mixed) {
            self.refuse(Some(Finding { file, message: format!("{message}; {AS_TEXT}") }));
        }
        if !merged.has_time {
            return DataType::Date32;
        }
        if merged.is_distant {
            let problem = "is cut to microseconds, since nanoseconds do not reach all the years of the column";
            self.typing.warning = merged.with_nanoseconds.says(problem);
        }
        let is_fine = merged.with_nanoseconds.exists() && !merged.is_distant;
        let unit = if is_fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        DataType::Timestamp(unit, merged.zoned.exists().then(|| "UTC".into()))
    }
}
