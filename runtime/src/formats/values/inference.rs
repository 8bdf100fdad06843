//! Decides the type of each column of a table from the profiles of all its files.
//!
//! A type never changes a value, and a spelling that can mean two things, such as `1,234` or `01/02/2024`, is read as the
//! rest of the table shows or not at all.

use arrow::datatypes::{DataType, Fields, TimeUnit};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::super::Options;
use super::datetime::{DateOrder, FIRST_YEAR, ORDERS, full_year};
use super::number::{
    BEYOND_64_BITS, DecimalMark, FLOAT_ONLY, FRACTIONAL, GROUPED_LIKE_CODE, LIKE_CODE, LIKE_PHONE, MARKS, MOST_DIGITS,
    NEGATIVE, NOT_IP_ADDRESS, ROUND, WITHOUT_PLUS,
};
use super::profile::{Conventions, DateStats, Example, NumberStats, Numbers, Profile};
use super::{Converter, Kind};

const AS_TEXT: &str = "to keep the column as text, name it in the read option text";

/// What is known of a table's cells.
#[derive(Default)]
pub(in crate::formats) struct TableProfile {
    /// For each column, the number and the profile of each file that has it.
    pub columns: Vec<Vec<(usize, Profile)>>,
    /// Semicolons between cells are the sign of a decimal comma.
    pub has_semicolons: bool,
    /// Whether the format has numbers and booleans of its own, as JSON does. A number in quotes is then meant as text.
    pub has_typed_literals: bool,
}

/// The text of an error or a warning about a column, and the number of the file that it is about.
#[derive(Clone)]
pub(crate) struct ColumnProblem {
    pub file: usize,
    pub message: String,
}

/// The decision about one column.
pub(in crate::formats) struct InferredType {
    /// One for each file that has the column. All have the same type.
    pub converters: Vec<Converter>,
    /// Why the values are ambiguous, if they are. A query that reads the column then fails.
    pub error: Option<ColumnProblem>,
    pub warning: Option<ColumnProblem>,
}

impl Example {
    /// A message that quotes this cell and its line, and goes on with `rest`. `None` if there was no such cell.
    fn message(&self, rest: &str) -> Option<ColumnProblem> {
        let (place, cell) = self.0.as_deref()?;
        let line = if place.line == 0 { String::new() } else { format!(" on line {}", place.line) };
        Some(ColumnProblem { file: place.file, message: format!("{cell:?}{line} {rest}") })
    }
}

/// The decimal marks or date orders that some column proves to be in use, by position in [`MARKS`] or [`ORDERS`].
#[derive(Default)]
struct ProvenConventions {
    in_table: [bool; 2],
    in_file: FxHashMap<usize, [bool; 2]>,
}

impl ProvenConventions {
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

/// What chooses a column's decimal mark or date order, besides its own cells.
struct Chooser<'a> {
    /// The convention that a read option names.
    chosen: Option<usize>,
    proven: &'a ProvenConventions,
    /// The default, if no column of the table proves any convention.
    usual: Option<usize>,
    /// The read options that an error suggests.
    options: &'static str,
}

impl Chooser<'_> {
    /// The convention of one file's part of a column.
    ///
    /// All files follow one if any fits them all. Otherwise they were saved in different ways, and each stands alone.
    fn convention<const N: usize>(
        &self,
        file: usize,
        own: &Conventions<N>,
        merged: &Conventions<N>,
    ) -> Result<usize, Option<ColumnProblem>> {
        let options = self.options;
        if let Some(chosen) = self.chosen {
            let misfit =
                own.misfits[chosen].message(&format!("does not fit the read option that was set, of {options}"));
            return misfit.map_or(Ok(chosen), |misfit| Err(Some(misfit)));
        }
        let in_file = self.proven.in_file.get(&file).copied().unwrap_or_default();
        let (cells, proven) =
            if merged.fits(0) || merged.fits(1) { (merged, self.proven.in_table) } else { (own, in_file) };
        match [cells.fits(0), cells.fits(1)] {
            [false, false] => {
                let later = cells.misfits[..2].iter().max_by_key(|example| example.0.as_ref().map(|it| it.0));
                let problem = format!("cannot be read like the values before it; mend it, set {options}, or {AS_TEXT}");
                Err(later.and_then(|example| example.message(&problem)))
            }
            [true, true] if own.ambiguous.exists() => {
                let usual = self.usual.filter(|_| self.proven.in_table == [false; 2]);
                let problem = format!("can be read in two ways; set the read option {options}");
                only(proven).or(only(in_file)).or(usual).ok_or_else(|| own.ambiguous.message(&problem))
            }
            [fits_first, _] => Ok(usize::from(!fits_first)),
        }
    }
}

/// Whether numbers are more likely codes, of which a numeric type would lose a plus, a letter or separators.
fn are_codes(stats: &NumberStats, are_groups_thousands: bool) -> bool {
    if stats.has(FRACTIONAL) {
        return false;
    }
    let are_phones = (stats.has(LIKE_PHONE) || !stats.has(WITHOUT_PLUS)) && !stats.has(NEGATIVE);
    are_phones
        || stats.has(LIKE_CODE)
        || (stats.has(GROUPED_LIKE_CODE) && !(are_groups_thousands && stats.has(NOT_IP_ADDRESS)))
}

/// Whether the numbers differ in length or sign, as amounts do. Codes have a fixed layout.
fn vary_in_size(stats: &NumberStats) -> bool {
    let has_short_group = (0..64).any(|length| stats.lengths >> length & 1 == 1 && length % 3 != 0);
    stats.has(NEGATIVE) || (has_short_group && stats.lengths.count_ones() > 1 && stats.separators.count_ones() > 1)
}

/// The type of a column under [`Options::is_strict`], where dates and placeholders are text. A column that readers
/// differ on gets one that no query can use.
fn strict_type(profile: &Profile) -> DataType {
    let is_plain = profile.values() == profile.cells && !profile.is_adorned && !profile.has_strings;
    let stats = profile.numbers.as_ref().filter(|it| it.marks.fits(0)).map(|numbers| &numbers.stats_by_mark[0]);
    match (profile.kind().filter(|_| is_plain), stats.filter(|it| it.separators == 1 && !it.has(LIKE_CODE))) {
        (Some(Kind::Boolean), _) => DataType::Boolean,
        (Some(Kind::Number), Some(stats)) if stats.has(FRACTIONAL) => DataType::Float64,
        (Some(Kind::Number), Some(stats)) if !stats.has(BEYOND_64_BITS) => DataType::Int64,
        _ if profile.has_literals => DataType::Struct(Fields::empty()),
        _ => DataType::Utf8View,
    }
}

/// Infers the type of each column. `stays_text` tells by a column's position whether the user wants it as text.
pub(in crate::formats) fn infer_types(
    table_profile: &TableProfile,
    options: &Options,
    stays_text: impl Fn(usize) -> bool,
) -> Vec<InferredType> {
    let mut table =
        Table { table_profile, options, marks: ProvenConventions::default(), orders: ProvenConventions::default() };
    let merge = |parts: &Vec<(usize, Profile)>| {
        let mut merged = Profile::default();
        parts.iter().for_each(|(_, part)| merged.merge(part));
        merged
    };
    let merged = table_profile.columns.iter().map(merge).collect_vec();
    for (position, (parts, merged)) in table_profile.columns.iter().zip(&merged).enumerate() {
        if !stays_text(position) && merged.kind().is_some() {
            parts.iter().for_each(|(file, part)| table.note_conventions(*file, part));
        }
    }
    let column = |(position, (parts, merged)): (usize, (&Vec<_>, &Profile))| {
        let first_year = options.first_year.unwrap_or(FIRST_YEAR);
        let text = Converter { ty: DataType::Utf8View, mark: DecimalMark::Point, order: DateOrder::Dmy, first_year };
        let inferred = InferredType { converters: vec![text; parts.len()], error: None, warning: None };
        let mut column = Column { table: &table, parts, merged, inferred };
        let ty = match merged.is_nested {
            true if options.is_strict => DataType::Struct(Fields::empty()),
            true => DataType::Utf8View,
            false if options.is_strict => strict_type(merged),
            false if stays_text(position) => DataType::Utf8View,
            false => column.ty(),
        };
        column.inferred.converters.iter_mut().for_each(|converter| converter.ty = ty.clone());
        column.inferred
    };
    table_profile.columns.iter().zip(&merged).enumerate().map(column).collect()
}

struct Table<'a> {
    table_profile: &'a TableProfile,
    options: &'a Options,
    marks: ProvenConventions,
    orders: ProvenConventions,
}

impl Table<'_> {
    fn note_conventions(&mut self, file: usize, profile: &Profile) {
        if let Some(Numbers { marks, stats_by_mark }) = profile.numbers.as_deref() {
            let stats = &stats_by_mark[usize::from(!marks.fits(0))];
            if !are_codes(stats, vary_in_size(stats)) {
                self.marks.note(file, marks);
            }
        }
        if let Some(dates) = profile.dates.as_ref().filter(|it| it.needs_order && it.is_convincing) {
            self.orders.note(file, &dates.orders);
        }
    }
}

struct Column<'a> {
    table: &'a Table<'a>,
    parts: &'a [(usize, Profile)],
    merged: &'a Profile,
    inferred: InferredType,
}

impl Column<'_> {
    fn refuse(&mut self, problem: Option<ColumnProblem>) {
        self.inferred.error = self.inferred.error.take().or(problem);
    }

    fn ty(&mut self) -> DataType {
        let profile = self.merged;
        let is_quoted = self.table.table_profile.has_typed_literals && !profile.has_literals;
        let values = profile.values();
        let most = [Kind::Boolean, Kind::Number, Kind::DateTime].into_iter().max_by_key(|&kind| profile.count(kind));
        let (kind, count) = most.map_or((Kind::Word, 0), |kind| (kind, profile.count(kind)));
        if values == 0 {
            return match profile.cells {
                0 => DataType::Null,
                _ if profile.nan.exists() && !is_quoted => DataType::Float64,
                _ => DataType::Utf8View,
            };
        }
        if is_quoted && kind != Kind::DateTime {
            if count == values && profile.numbers.as_deref().is_some_and(Numbers::has_fractions) {
                let problem = "is in quotes like all the column's numbers, so they are text; cast them to compare them";
                self.inferred.warning = profile.first(|_| true).message(problem);
            }
            return DataType::Utf8View;
        }
        // A few words among measurements or dates stand for missing values, and as text these would sort wrongly.
        let are_others_words = count + profile.count(Kind::Word) + profile.count(Kind::Amount) == values;
        let (ty, must_not_be_text) = match (kind, &profile.numbers, &profile.dates) {
            _ if count == 0 => (None, false),
            (Kind::Number, Some(numbers), _) => {
                let are_measurements = profile.has_literals || numbers.has_fractions();
                (self.numbers(numbers), are_measurements && are_others_words)
            }
            (Kind::DateTime, _, Some(dates)) => {
                (self.dates(dates), dates.is_certain && (are_others_words || dates.has_other_than_iso))
            }
            _ => (Some(DataType::Boolean), false),
        };
        match ty {
            Some(ty) if count == values => ty,
            Some(ty) if count * 2 > values && must_not_be_text => {
                let what = if kind == Kind::Number { "a number" } else { "a date" };
                self.inferred.error = profile.first(|other| other != kind).message(&format!(
                    "is not {what}, as most values are; if it stands for NULL, give it in the read option null, and {AS_TEXT}"
                ));
                ty
            }
            ty => {
                let typed = if ty.is_some() { count } else { 0 } + profile.count(Kind::Amount);
                self.inferred.error = None;
                let odd = profile.first(|other| other != kind || count == 0);
                // Codes with leading zeros are meant as text.
                let is_digits = odd.0.as_ref().is_some_and(|it| it.1.bytes().all(|byte| byte.is_ascii_digit()));
                if typed * 2 >= values && !is_digits {
                    let problem = "makes the column text; see the read options null, skip and text";
                    self.inferred.warning = odd.message(problem);
                }
                DataType::Utf8View
            }
        }
    }

    /// The type of a column of numbers, or `None` if they are codes.
    fn numbers(&mut self, merged: &Numbers) -> Option<DataType> {
        let Table { table_profile, options, marks, .. } = self.table;
        // Without any sign of a decimal comma, a point is a decimal point.
        let has_point = merged.marks.ambiguous.0.as_ref().is_some_and(|it| it.1.contains('.'));
        let chooser = Chooser {
            chosen: if self.merged.has_literals { Some(DecimalMark::Point) } else { options.decimal }
                .map(|it| it as usize),
            proven: marks,
            usual: (has_point && !table_profile.has_semicolons).then_some(DecimalMark::Point as usize),
            options: "decimal=point or decimal=comma",
        };
        let mut stats = NumberStats::default();
        for (at, (file, profile)) in self.parts.iter().enumerate() {
            let Some(own) = &profile.numbers else { continue };
            let mark = chooser.convention(*file, &own.marks, &merged.marks).unwrap_or_else(|problem| {
                self.refuse(problem);
                usize::from(!own.marks.fits(0))
            });
            self.inferred.converters[at].mark = MARKS[mark];
            stats.merge(&own.stats_by_mark[mark]);
        }
        let [proves_point, proves_comma] = marks.in_table;
        let is_european = (proves_comma || table_profile.has_semicolons) && !proves_point;
        let are_groups_thousands = options.decimal == Some(DecimalMark::Comma)
            || (vary_in_size(&stats) && !proves_point)
            || (is_european && (stats.has(ROUND) || stats.lengths.count_ones() > 1));
        if are_codes(&stats, are_groups_thousands) {
            if is_european && stats.has(GROUPED_LIKE_CODE) && stats.has(NOT_IP_ADDRESS) && stats.has(WITHOUT_PLUS) {
                let problem = "could be a code, so the column is text; the read option decimal=comma makes it a number";
                self.inferred.warning = self.merged.first(|_| true).message(problem);
            }
            return None;
        }
        Some(self.numeric_type(&stats))
    }

    fn numeric_type(&mut self, stats: &NumberStats) -> DataType {
        let needs_float = stats.has(FLOAT_ONLY) || self.merged.nan.exists();
        if !needs_float && !stats.has(FRACTIONAL) {
            let is_wide = stats.has(BEYOND_64_BITS);
            return if is_wide { DataType::Decimal128(MOST_DIGITS as u8, 0) } else { DataType::Int64 };
        }
        let digits = stats.lengths.checked_ilog2().unwrap_or(0) + stats.scale;
        if (stats.inexact.exists() || stats.inexact_whole.exists()) && !needs_float && digits <= MOST_DIGITS {
            return DataType::Decimal128(MOST_DIGITS as u8, stats.scale as i8);
        }
        let problem = "has more digits than a double keeps, and no decimal type holds the whole column";
        self.refuse(stats.inexact_whole.message(&format!("{problem}; {AS_TEXT}")));
        self.inferred.warning = stats.inexact.message(&format!("{problem}, so it is rounded"));
        DataType::Float64
    }

    /// The type of a column of dates or timestamps, or `None` if they are codes.
    fn dates(&mut self, merged: &DateStats) -> Option<DataType> {
        let Table { options, orders, .. } = self.table;
        let has_order = |dates: &DateStats| dates.orders.fits(0) || dates.orders.fits(1);
        let is_year_first = options.dates == Some(DateOrder::Ymd) && merged.orders.fits(DateOrder::Ymd as usize);
        if !merged.is_convincing || !(merged.is_certain || has_order(merged) || is_year_first) {
            return None;
        }
        let chooser = Chooser {
            chosen: options.dates.filter(|_| merged.needs_order || is_year_first).map(|order| order as usize),
            proven: orders,
            usual: None,
            options: match merged.orders.fits(DateOrder::Ymd as usize) {
                true => "dates=dmy, dates=mdy or dates=ymd",
                false => "dates=dmy or dates=mdy",
            },
        };
        let mut short_years = 0;
        for (at, (file, profile)) in self.parts.iter().enumerate() {
            let Some(own) = &profile.dates else { continue };
            match chooser.convention(*file, &own.orders, &merged.orders) {
                Ok(order) => {
                    self.inferred.converters[at].order = ORDERS[order];
                    short_years |= own.short_years[order];
                }
                Err(problem) => self.refuse(problem),
            }
        }
        self.check_short_years(merged, short_years);
        Some(self.temporal_type(merged))
    }

    /// Refuses two-digit years that are ambiguous. `years` has a bit for each one that the chosen order gives.
    fn check_short_years(&mut self, merged: &DateStats, years: u128) {
        let options = self.table.options;
        let span = |years: u128| {
            let seen = (0..100).filter(|year| years >> year & 1 == 1).map(|year| full_year(year, FIRST_YEAR));
            seen.minmax().into_option().map_or(0, |(first, last)| last - first)
        };
        // If the first numbers span fewer years than the last ones, they are probably the years, and the last the days.
        let year_first = DateOrder::Ymd as usize;
        if options.dates.is_none()
            && merged.orders.fits(year_first)
            && span(merged.short_years[year_first]) < span(years)
        {
            let problem = "could start or end with its year; set the read option dates=ymd, dates=dmy or dates=mdy";
            self.refuse(merged.with_short_year.message(problem));
        }
        let has_any = |from: u32, to: u32| (from..to).any(|year| years >> year & 1 == 1);
        let turn = FIRST_YEAR % 100;
        if options.first_year.is_none() && has_any(turn - 20, turn) && has_any(turn, turn + 20) {
            let problem = "has a year of two digits, and the column's years could be of either century; \
                           set the read option first-year to the earliest year that is possible";
            self.refuse(merged.with_short_year.message(problem));
        }
    }

    fn temporal_type(&mut self, merged: &DateStats) -> DataType {
        let unknown = merged.in_unknown_zone.message("has a time zone whose abbreviation could mean several");
        let mixed =
            merged.unzoned.message("has no time zone, though other values do").filter(|_| merged.zoned.exists());
        if let Some(ColumnProblem { file, message }) = unknown.or(mixed) {
            self.refuse(Some(ColumnProblem { file, message: format!("{message}; {AS_TEXT}") }));
        }
        if !merged.has_time {
            return DataType::Date32;
        }
        if merged.is_distant {
            let problem = "is cut to microseconds, since nanoseconds do not reach all the years of the column";
            self.inferred.warning = merged.with_nanoseconds.message(problem);
        }
        let is_fine = merged.with_nanoseconds.exists() && !merged.is_distant;
        let unit = if is_fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        DataType::Timestamp(unit, merged.zoned.exists().then(|| "UTC".into()))
    }
}
