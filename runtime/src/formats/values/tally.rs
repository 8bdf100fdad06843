//! What a GPU has counted of the cells of one column in one piece, and how that joins the column's [`Profile`].
//!
//! A tally has no cell to quote. So it is accepted only where the profile has an example of each thing in it already.

use super::Kind;
use super::number::{self, DecimalMark, FLOAT_ONLY, FRACTIONAL, NOT_IP_ADDRESS, WITHOUT_PLUS};
use super::profile::{NumberStats, Profile};

/// The shapes of cells, which `text_values.cuh` explains.
type Shapes = u64;

const OTHER: Shapes = 1;
const BOOLEAN: Shapes = 1 << 1;
const NOT_A_NUMBER: Shapes = 1 << 2;
const NUMBER: Shapes = 1 << 3;
const DATE: Shapes = 1 << 4;
const NESTED: Shapes = 1 << 5;
const LITERAL: Shapes = 1 << 6;
const NEGATIVE: Shapes = 1 << 7;
const WHOLE: Shapes = 1 << 8;
const AMBIGUOUS: Shapes = 1 << 9;
const FRACTION: Shapes = 1 << 10;
const EXPONENT: Shapes = 1 << 11;
const MAY_BE_INEXACT: Shapes = 1 << 12;
const MAY_BE_INEXACT_WHOLE: Shapes = 1 << 13;
const TIME: Shapes = 1 << 14;
const ZONED: Shapes = 1 << 15;
const UNZONED: Shapes = 1 << 16;
const NANOSECONDS: Shapes = 1 << 17;
const DISTANT: Shapes = 1 << 18;
const STRING: Shapes = 1 << 19;
/// Where the bits start for the counts of digits before and after the point.
const WHOLE_DIGITS: u32 = 19;
const SCALES: u32 = 39;

pub(in crate::formats) struct Tally {
    shapes: Shapes,
    cells: u64,
    bytes: u64,
    /// How many cells are booleans, numbers or dates.
    values: u64,
    addends: u64,
    sum: f64,
    largest: f64,
}

impl Tally {
    pub const WORDS: usize = 5;

    /// Reads the `ColumnTally` of `survey_text.cu`.
    pub fn of(&[shapes, cells, values, sum, largest]: &[u64; Self::WORDS]) -> Self {
        let [(cells, bytes), (values, addends)] = [cells, values].map(|pair| (pair & 0xffff_ffff, pair >> 32));
        Self { shapes, cells, bytes, values, addends, sum: f64::from_bits(sum), largest: f64::from_bits(largest) }
    }

    fn has(&self, any_of: Shapes) -> bool {
        self.shapes & any_of != 0
    }

    /// Its numbers as they are read with a decimal mark that fits them.
    fn numbers(&self, mark: DecimalMark) -> NumberStats {
        let feature = |shapes, feature| if self.has(shapes) { feature } else { 0 };
        let mut stats = NumberStats {
            features: WITHOUT_PLUS | NOT_IP_ADDRESS | feature(NEGATIVE, number::NEGATIVE),
            lengths: (self.shapes & ((1 << SCALES) - 1) & !STRING) >> WHOLE_DIGITS,
            separators: 1,
            sum: self.sum,
            largest: self.largest,
            addends: self.addends,
            ..Default::default()
        };
        if mark == DecimalMark::Point {
            stats.features |= feature(AMBIGUOUS | FRACTION | EXPONENT, FRACTIONAL) | feature(EXPONENT, FLOAT_ONLY);
            stats.scale = (self.shapes >> SCALES).checked_ilog2().unwrap_or(0);
        } else if self.has(AMBIGUOUS) {
            (stats.lengths, stats.separators) = (stats.lengths << 3, 1 << 1);
            (stats.sum, stats.largest) = (stats.sum * 1000.0, (stats.largest * 1000.0).round());
        }
        stats
    }
}

impl Profile {
    /// Whether adding the tally gives what adding its cells would.
    pub fn accepts(&self, tally: &Tally) -> bool {
        let lacks = |shapes: Shapes, is_known: bool| tally.has(shapes) && !is_known;
        let lacks_kind = |(shapes, kind)| lacks(shapes, self.kind() == Some(kind));
        let lacks_number = self.numbers.as_ref().filter(|_| tally.has(NUMBER)).is_some_and(|numbers| {
            let (stats, needs_point) = (&numbers.stats_by_mark[0], !numbers.marks.fits(DecimalMark::Comma as usize));
            lacks(FRACTION | EXPONENT | LITERAL, needs_point)
                || lacks(AMBIGUOUS, needs_point || (numbers.marks.ambiguous.exists() && !tally.has(WHOLE)))
                || lacks(MAY_BE_INEXACT, stats.inexact.exists())
                || lacks(MAY_BE_INEXACT_WHOLE, stats.inexact_whole.exists())
        });
        let lacks_date = self.dates.as_ref().is_some_and(|dates| {
            lacks(ZONED, dates.zoned.exists())
                || lacks(UNZONED, dates.unzoned.exists())
                || lacks(NANOSECONDS, dates.with_nanoseconds.exists())
        });
        self.is_settled()
            || !(tally.has(OTHER)
                || lacks(NOT_A_NUMBER, self.nan.exists())
                || [(BOOLEAN, Kind::Boolean), (NUMBER, Kind::Number), (DATE, Kind::DateTime)]
                    .into_iter()
                    .any(lacks_kind)
                || lacks_number
                || lacks_date)
    }

    /// Adds a tally that it [accepts](Self::accepts).
    pub fn add_tally(&mut self, tally: &Tally) {
        (self.cells, self.bytes) = (self.cells + tally.cells, self.bytes + tally.bytes);
        self.has_literals |= tally.has(LITERAL);
        self.has_strings |= tally.has(STRING);
        self.is_nested |= tally.has(NESTED);
        let Some(kind) = self.kind().filter(|_| !self.is_settled()) else { return };
        self.counts[kind as usize] += tally.values;
        if let Some(numbers) = self.numbers.as_mut().filter(|_| tally.has(NUMBER)) {
            for (stats, mark) in numbers.stats_by_mark.iter_mut().zip(number::MARKS) {
                stats.merge(&tally.numbers(mark));
            }
        }
        if let Some(dates) = self.dates.as_mut().filter(|_| tally.has(DATE)) {
            (dates.is_convincing, dates.is_certain) = (true, true);
            dates.has_time |= tally.has(TIME);
            dates.is_distant |= tally.has(DISTANT);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_between_thousands_gives_the_exact_greatest_number() {
        let tally = Tally::of(&[NUMBER | AMBIGUOUS, 0, 0, 0, 1.001_f64.to_bits()]);
        assert_eq!(tally.numbers(DecimalMark::Comma).largest, 1001.0);
    }
}
