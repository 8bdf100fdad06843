//! Polars' functions, in a file for each family. Each is an entry in its file's `FUNCTIONS`.

mod aggregates;
mod arithmetic;
mod basics;
mod bins;
mod casts;
mod formats;
mod logic;
mod lookups;
mod maths;
pub mod nested;
mod patterns;
mod periods;
mod ranges;
mod rolling;
mod running;
mod selections;
mod statistics;
mod strings;
mod temporal;
mod text_casts;
mod zones;

pub use self::basics::fixed_height;
pub use self::casts::{Misfit, convert};
pub use self::logic::{comparable, comparison_named};
pub use self::rolling::{expect_sorted, rolling_groups, steps};
pub use self::selections::with_flags;
pub use self::zones::Zone;
use super::prelude::{self, Function};

/// The most values that are looked up by a chain of comparisons. More take longer to compile than to join with.
pub const MOST_LISTED: usize = 1024;

/// No frame has as many rows and no string as many characters, and sums of such numbers cannot overflow.
const FAR: i128 = 1 << 40;

pub const FAMILIES: &[&[Function]] = &[
    aggregates::FUNCTIONS,
    arithmetic::FUNCTIONS,
    basics::FUNCTIONS,
    bins::FUNCTIONS,
    casts::FUNCTIONS,
    formats::FUNCTIONS,
    logic::FUNCTIONS,
    lookups::FUNCTIONS,
    maths::FUNCTIONS,
    nested::FUNCTIONS,
    patterns::FUNCTIONS,
    periods::FUNCTIONS,
    ranges::FUNCTIONS,
    rolling::FUNCTIONS,
    running::FUNCTIONS,
    selections::FUNCTIONS,
    statistics::FUNCTIONS,
    strings::FUNCTIONS,
    temporal::FUNCTIONS,
];
