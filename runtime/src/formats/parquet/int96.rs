//! INT96 timestamps. They have nanoseconds in any year, and 64 bits hold only the nanoseconds or the years.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{TimestampMicrosecondType, TimestampNanosecondType};
use itertools::Itertools;

use super::leaves;

/// What each of the two units would lose of a column's values.
#[derive(Default)]
pub(super) struct Losses {
    /// A time lies outside the years that nanoseconds reach, as the 9999-12-31 does that often stands for "never".
    pub years: bool,
    /// A time within those years is not a whole number of microseconds.
    pub nanoseconds: bool,
}

impl Losses {
    /// Compares the same values as nanoseconds and as microseconds. The decoder wraps around if nanoseconds overflow.
    pub fn of(fine: &[ArrayRef], coarse: &[ArrayRef]) -> Self {
        let pairs = fine.iter().flat_map(leaves::arrays).zip(coarse.iter().flat_map(leaves::arrays)).collect_vec();
        let pairs = pairs.iter().filter_map(|(fine, coarse)| {
            let fine = fine.as_primitive_opt::<TimestampNanosecondType>()?;
            Some(fine.iter().flatten().zip(coarse.as_primitive_opt::<TimestampMicrosecondType>()?.iter().flatten()))
        });
        let mut losses = Self::default();
        for (fine, coarse) in pairs.flatten() {
            let has_wrapped = (fine / 1000).abs_diff(coarse) > 1;
            losses.years |= has_wrapped;
            losses.nanoseconds |= !has_wrapped && fine % 1000 != 0;
        }
        losses
    }
}

pub(super) const OUTSIDE_YEARS: &str =
    "it has a time outside the years 1678 to 2261, which nanoseconds reach; set the read option int96=us";
pub(super) const HAS_NANOSECONDS: &str = "it has a time with nanoseconds, though its first rows have none; set the read \
                                          option int96=ns to keep them, or int96=us to drop them";
