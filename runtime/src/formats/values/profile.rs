//! A column's profile: statistics on what its cells could be. The profiles of its parts merge into that of the whole.

use chrono::Datelike;

use super::datetime::{DateFormat, DateTime, FIRST_YEAR, ORDERS, Zone, parse_day};
use super::number::{DecimalMark, FRACTIONAL, Features, LIKE_CODE, MARKS, Number};
use super::{KINDS, Kind, is_nan, present};

/// Once a cell has made a column text, only this many more are parsed, to learn what it mostly holds.
const JUDGED_CELLS: u64 = 1000;
/// The years that 64 bits of nanoseconds reach.
const NEAR_YEARS: std::ops::RangeInclusive<i32> = 1678..=2261;

/// Where a cell is: the number of its file in the table, and its line. A partition's value has no line, which is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::formats) struct Place {
    pub file: usize,
    pub line: u64,
}

/// The first cell that had some property, if any did. Errors and warnings quote it.
#[derive(Clone, Default)]
pub(super) struct Example(pub Option<Box<(Place, String)>>);

impl Example {
    #[inline]
    fn note(&mut self, cell: &str, place: Place) {
        if self.0.is_none() {
            self.quote(cell, place);
        }
    }

    #[cold]
    fn quote(&mut self, cell: &str, place: Place) {
        self.0 = Some(Box::new((place, cell.chars().take(60).collect())));
    }

    pub fn merge(&mut self, other: &Self) {
        if other.0.as_ref().is_some_and(|other| self.0.as_ref().is_none_or(|own| other.0 < own.0)) {
            self.clone_from(other);
        }
    }

    pub fn exists(&self) -> bool {
        self.0.is_some()
    }
}

/// Which of `N` conventions, such as the decimal marks, a column could follow.
#[derive(Clone)]
pub(super) struct Conventions<const N: usize> {
    /// For each convention, a cell that it cannot read.
    pub misfits: [Example; N],
    /// A cell that has different values by different conventions.
    pub ambiguous: Example,
}

impl<const N: usize> Default for Conventions<N> {
    fn default() -> Self {
        Self { misfits: std::array::from_fn(|_| Example::default()), ambiguous: Example::default() }
    }
}

impl<const N: usize> Conventions<N> {
    pub fn fits(&self, convention: usize) -> bool {
        !self.misfits[convention].exists()
    }

    fn examples(&mut self) -> impl Iterator<Item = &mut Example> {
        self.misfits.iter_mut().chain([&mut self.ambiguous])
    }

    fn merge(&mut self, other: &Self) {
        self.misfits.iter_mut().zip(&other.misfits).for_each(|(own, other)| own.merge(other));
        self.ambiguous.merge(&other.ambiguous);
    }
}

/// Statistics on a column's numbers, when they are read with one decimal mark.
#[derive(Clone, Default)]
pub(super) struct NumberStats {
    /// The flags that any of the numbers has.
    pub features: Features,
    /// A bit for each length of a whole part, and for each number of separators in one.
    pub lengths: u64,
    pub separators: u64,
    pub scale: u32,
    /// A number that a double would change, and one of which it would change the whole part.
    pub inexact: Example,
    pub inexact_whole: Example,
    pub sum: f64,
    pub largest: f64,
    /// How many of the numbers are not zero.
    pub addends: u64,
}

impl NumberStats {
    #[inline(always)]
    fn count(&mut self, number: &Number, value: f64) {
        self.features |= number.features;
        self.lengths |= 1 << number.whole_digits.min(63);
        self.separators |= 1 << number.separators.min(63);
        self.scale = self.scale.max(number.scale);
        self.sum += value;
        self.largest = if value.abs() > self.largest { value.abs() } else { self.largest };
        self.addends += u64::from(value != 0.0);
    }

    fn add(&mut self, number: &Number, cell: &str, place: Place) {
        let value = number.double();
        self.count(number, value);
        let example = if number.whole_digits > f64::DIGITS { &mut self.inexact_whole } else { &mut self.inexact };
        if !example.exists() && !number.survives_as(value) {
            example.note(cell, place);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.features |= other.features;
        self.lengths |= other.lengths;
        self.separators |= other.separators;
        self.scale = self.scale.max(other.scale);
        (self.sum, self.largest) = (self.sum + other.sum, self.largest.max(other.largest));
        self.addends += other.addends;
        self.inexact.merge(&other.inexact);
        self.inexact_whole.merge(&other.inexact_whole);
    }

    pub fn has(&self, any_of: Features) -> bool {
        self.features & any_of != 0
    }
}

/// Statistics on a column's numbers under each of the [`MARKS`].
#[derive(Clone, Default)]
pub(super) struct Numbers {
    pub marks: Conventions<2>,
    pub stats_by_mark: [NumberStats; 2],
}

impl Numbers {
    /// Once a decimal comma does not fit, its statistics are no longer complete.
    pub fn has_fractions(&self) -> bool {
        let [point, comma] = &self.stats_by_mark;
        point.has(FRACTIONAL) || (self.marks.fits(DecimalMark::Comma as usize) && comma.has(FRACTIONAL))
    }
}

/// Statistics on a column's dates and timestamps.
#[derive(Clone, Default)]
pub(super) struct DateStats {
    /// Which of the [`ORDERS`] fit. Dates with points are never ambiguous, since they nearly always put the day first.
    pub orders: Conventions<3>,
    /// For each order, a bit for each year of two digits.
    pub short_years: [u128; 3],
    pub with_short_year: Example,
    /// Whether any date is three numbers with slashes or dashes, whose order differs between countries.
    pub needs_order: bool,
    /// Whether any date could not also be a version or a part number.
    pub is_convincing: bool,
    /// Whether any date could not even be a bank's sort code, which is three short numbers with dashes or points.
    pub is_certain: bool,
    pub has_other_than_iso: bool,
    pub has_time: bool,
    pub with_nanoseconds: Example,
    /// Whether any date lies outside the [`NEAR_YEARS`].
    pub is_distant: bool,
    pub zoned: Example,
    pub unzoned: Example,
    pub in_unknown_zone: Example,
}

impl DateStats {
    fn merge(&mut self, other: &Self) {
        self.orders.merge(&other.orders);
        self.short_years.iter_mut().zip(other.short_years).for_each(|(own, other)| *own |= other);
        self.with_short_year.merge(&other.with_short_year);
        self.needs_order |= other.needs_order;
        self.is_convincing |= other.is_convincing;
        self.is_certain |= other.is_certain;
        self.has_other_than_iso |= other.has_other_than_iso;
        self.has_time |= other.has_time;
        self.with_nanoseconds.merge(&other.with_nanoseconds);
        self.is_distant |= other.is_distant;
        self.zoned.merge(&other.zoned);
        self.unzoned.merge(&other.unzoned);
        self.in_unknown_zone.merge(&other.in_unknown_zone);
    }
}

/// A cell's number and the sum of its column, which are compared to recognise a total.
#[derive(Clone, Copy)]
pub(in crate::formats) struct Sum {
    pub cell: f64,
    /// The cell's digits after the decimal mark.
    pub scale: u32,
    pub sum: f64,
    /// The largest magnitude in the column, and how many of its numbers are not zero.
    pub largest: f64,
    pub addends: u64,
}

/// What the cells of a column so far could be.
#[derive(Clone, Default)]
pub(in crate::formats) struct Profile {
    /// How many cells are not NULL, including placeholders and cells that were not parsed.
    pub cells: u64,
    /// The length of those cells in all.
    pub bytes: u64,
    /// How many cells of each kind there were, and the first of them.
    pub(super) counts: [u64; KINDS.len()],
    examples: [Example; KINDS.len()],
    /// A bit for each kind that has been seen.
    kinds: u8,
    judged_as_text: u64,
    pub(super) nan: Example,
    pub(super) numbers: Option<Box<Numbers>>,
    pub(super) dates: Option<Box<DateStats>>,
    /// Whether any cell is one of JSON's own numbers or booleans, and whether any is an array or an object.
    pub(super) has_literals: bool,
    pub is_nested: bool,
    /// Whether any cell is one of JSON's strings.
    pub has_strings: bool,
    /// Whether any value has spaces around it, or any number has more than a minus around its digits.
    pub(super) is_adorned: bool,
}

impl Profile {
    #[inline]
    pub fn add(&mut self, cell: &str, place: Place) {
        self.count_cell(cell, place, false);
    }

    /// Adds a number or a boolean whose format says that it is one.
    pub fn add_literal(&mut self, cell: &str, place: Place) {
        self.has_literals = true;
        self.count_cell(cell, place, true);
    }

    /// Whether it is text, whatever further cells hold.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.judged_as_text >= JUDGED_CELLS
    }

    #[inline(always)]
    fn count_cell(&mut self, cell: &str, place: Place, is_literal: bool) {
        (self.cells, self.bytes) = (self.cells + 1, self.bytes + cell.len() as u64);
        if !self.is_settled() && self.add_usual(cell, is_literal).is_none() {
            self.judge(cell, place, is_literal);
        }
    }

    /// A shortcut for a short number or a day in ISO's form, among others of its kind. `None` if the cell is anything
    /// else, or could be the first example of something.
    #[inline(always)]
    fn add_usual(&mut self, cell: &str, is_literal: bool) -> Option<()> {
        if self.kinds == 1 << Kind::Number as u8 {
            let (number, value) = Number::parse_short(cell, DecimalMark::Point)?;
            let Numbers { marks, stats_by_mark: [point, comma] } = self.numbers.as_deref_mut()?;
            if number.scale == 0 && !is_literal {
                comma.count(&number, value);
            } else if marks.fits(DecimalMark::Comma as usize) {
                return None;
            }
            point.count(&number, value);
            self.counts[Kind::Number as usize] += 1;
        } else {
            let is_dates = self.kinds == 1 << Kind::DateTime as u8;
            self.dates.as_ref().filter(|seen| is_dates && seen.is_certain && seen.unzoned.exists())?;
            parse_day(cell).filter(|day| NEAR_YEARS.contains(&day.year()))?;
            self.counts[Kind::DateTime as usize] += 1;
        }
        Some(())
    }

    fn judge(&mut self, cell: &str, place: Place, is_literal: bool) {
        let (length, Some(cell)) = (cell.len(), present(cell)) else { return };
        let kind = match cell {
            _ if is_nan(cell) => return self.nan.note(cell, place),
            // No number is a date, so the likelier one can be tried first.
            _ if self.kinds == 1 << Kind::DateTime as u8 && self.add_date(cell, place) => Kind::DateTime,
            _ if self.add_number(cell, place, is_literal) => Kind::Number,
            _ if self.add_date(cell, place) => Kind::DateTime,
            _ => Kind::of_other(cell),
        };
        let is_bare_number = matches!(cell.as_bytes(), [b'0'..=b'9'] | [b'-' | b'0'..=b'9', .., b'0'..=b'9']);
        self.is_adorned |= cell.len() < length || (kind == Kind::Number && !is_bare_number);
        self.counts[kind as usize] += 1;
        self.examples[kind as usize].note(cell, place);
        self.kinds |= 1 << kind as u8;
        self.judged_as_text += u64::from(self.kinds != 1 << kind as u8 || !kind.is_typed());
    }

    /// False if the cell is not a number.
    fn add_number(&mut self, cell: &str, place: Place, is_literal: bool) -> bool {
        let mut point = Number::parse(cell, DecimalMark::Point);
        let comma = match &mut point {
            Some(number) if is_literal => {
                number.features |= if number.has(LIKE_CODE) { FRACTIONAL } else { 0 };
                None
            }
            Some(number) if number.separators == 0 && !number.has(FRACTIONAL) => point,
            Some(_) if self.numbers.as_ref().is_some_and(|it| !it.marks.fits(DecimalMark::Comma as usize)) => None,
            _ => Number::parse(cell, DecimalMark::Comma),
        };
        if point.is_none() && comma.is_none() {
            return false;
        }
        let Numbers { marks, stats_by_mark } = &mut **self.numbers.get_or_insert_default();
        if point.zip(comma).is_some_and(|(point, comma)| point.scale != comma.scale) {
            marks.ambiguous.note(cell, place);
        }
        for (at, number) in [point, comma].iter().enumerate() {
            match number {
                Some(number) => stats_by_mark[at].add(number, cell, place),
                None => marks.misfits[at].note(cell, place),
            }
        }
        true
    }

    /// False if the cell is not a date in any order.
    fn add_date(&mut self, cell: &str, place: Place) -> bool {
        let Some(datetime) = DateTime::parse(cell) else { return false };
        let dates = match datetime.form {
            DateFormat::Numbers(_) => ORDERS.map(|order| datetime.date(order, FIRST_YEAR)),
            _ => [datetime.date(ORDERS[0], FIRST_YEAR); 3],
        };
        let Some(date) = dates.into_iter().flatten().next() else { return false };
        let seen = self.dates.get_or_insert_default();
        for (at, order) in ORDERS.into_iter().enumerate() {
            if dates[at].is_none() {
                seen.orders.misfits[at].note(cell, place);
            } else if let Some(year) = datetime.short_year(order) {
                seen.short_years[at] |= 1 << year;
                seen.with_short_year.note(cell, place);
            }
        }
        let needs_order = matches!(datetime.form, DateFormat::Numbers('/' | '-'));
        if needs_order && dates[0].zip(dates[1]).is_some_and(|(day_first, month_first)| day_first != month_first) {
            seen.orders.ambiguous.note(cell, place);
        }
        let is_terse =
            matches!(datetime.form, DateFormat::Numbers('-' | '.')) && datetime.short_year(ORDERS[0]).is_some();
        seen.needs_order |= needs_order;
        seen.is_convincing |= !datetime.is_like_code;
        seen.is_certain |= !datetime.is_like_code && (!is_terse || datetime.time.is_some());
        seen.has_other_than_iso |= datetime.form != DateFormat::Iso;
        seen.has_time |= datetime.time.is_some();
        seen.is_distant |= !NEAR_YEARS.contains(&date.year());
        if datetime.time.is_some_and(|nanoseconds| nanoseconds % 1000 != 0) {
            seen.with_nanoseconds.note(cell, place);
        }
        match datetime.zone {
            Zone::Absent => seen.unzoned.note(cell, place),
            Zone::SecondsEast(_) => seen.zoned.note(cell, place),
            Zone::Unknown => seen.in_unknown_zone.note(cell, place),
        }
        true
    }

    /// An empty profile for later cells of the same column, which may be [appended](Self::append).
    pub fn for_later(&self) -> Self {
        Self { judged_as_text: if self.is_settled() { JUDGED_CELLS } else { 0 }, ..Self::default() }
    }

    /// Whether appending the profile of the next cells gives what adding them would. It does not where the column turns
    /// to text or becomes settled among them, since it then matters which of them come first.
    pub fn can_append(&self, next: &Self) -> bool {
        match self.judged_as_text {
            JUDGED_CELLS.. => true,
            0 => self.kinds == 0 || next.kinds == 0 || (next.kinds == self.kinds && next.judged_as_text == 0),
            judged => judged + next.values() < JUDGED_CELLS,
        }
    }

    /// Adds the profile of the next cells, whose lines are counted from the end of so many.
    pub fn append(&mut self, mut next: Self, lines: u64) {
        if self.is_settled() {
            let Self { cells, bytes, has_literals, has_strings, is_nested, .. } = next;
            next = Self { cells, bytes, has_literals, has_strings, is_nested, ..Self::default() };
        } else if self.judged_as_text > 0 {
            next.judged_as_text = next.values();
        }
        let of_numbers = next.numbers.iter_mut().flat_map(|numbers| {
            let stats = numbers.stats_by_mark.iter_mut().flat_map(|it| [&mut it.inexact, &mut it.inexact_whole]);
            numbers.marks.examples().chain(stats)
        });
        let of_dates = next.dates.iter_mut().flat_map(|dates| {
            let DateStats { orders, with_short_year, with_nanoseconds, zoned, unzoned, in_unknown_zone, .. } =
                &mut **dates;
            orders.examples().chain([with_short_year, with_nanoseconds, zoned, unzoned, in_unknown_zone])
        });
        let examples = next.examples.iter_mut().chain([&mut next.nan]).chain(of_numbers).chain(of_dates);
        examples.flat_map(|example| &mut example.0).for_each(|example| example.0.line += lines);
        self.merge(&next);
    }

    pub fn merge(&mut self, other: &Self) {
        (self.cells, self.bytes) = (self.cells + other.cells, self.bytes + other.bytes);
        self.counts.iter_mut().zip(other.counts).for_each(|(own, other)| *own += other);
        self.examples.iter_mut().zip(&other.examples).for_each(|(own, other)| own.merge(other));
        self.kinds |= other.kinds;
        self.judged_as_text += other.judged_as_text;
        self.nan.merge(&other.nan);
        if let Some(other) = &other.numbers {
            let own = self.numbers.get_or_insert_default();
            own.marks.merge(&other.marks);
            own.stats_by_mark.iter_mut().zip(&other.stats_by_mark).for_each(|(own, other)| own.merge(other));
        }
        if let Some(other) = &other.dates {
            self.dates.get_or_insert_default().merge(other);
        }
        self.has_literals |= other.has_literals;
        self.has_strings |= other.has_strings;
        self.is_nested |= other.is_nested;
        self.is_adorned |= other.is_adorned;
    }

    /// The kind of all its values, if they have one.
    pub fn kind(&self) -> Option<Kind> {
        KINDS.into_iter().find(|&kind| self.kinds == 1 << kind as u8)
    }

    pub(super) fn count(&self, kind: Kind) -> u64 {
        self.counts[kind as usize]
    }

    pub(super) fn values(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The first value whose kind passes the test.
    pub(super) fn first(&self, test: impl Fn(Kind) -> bool) -> Example {
        let mut first = Example::default();
        KINDS.into_iter().filter(|&kind| test(kind)).for_each(|kind| first.merge(&self.examples[kind as usize]));
        first
    }

    /// Pairs a cell's number with the sum of this column, once for each decimal mark that can read both.
    pub fn sums_beside(&self, cell: &str) -> Vec<Sum> {
        let Some(numbers) = self.numbers.as_ref().filter(|_| self.count(Kind::Number) * 2 > self.values()) else {
            return vec![];
        };
        let beside = |mark: DecimalMark| {
            let number = Number::parse(cell.trim(), mark).filter(|_| numbers.marks.fits(mark as usize))?;
            let NumberStats { sum, largest, addends, .. } = numbers.stats_by_mark[mark as usize];
            sum.is_finite().then(|| Sum { cell: number.double(), scale: number.scale, sum, largest, addends })
        };
        MARKS.into_iter().filter_map(beside).collect()
    }
}
