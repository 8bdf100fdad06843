//! Closed intervals of integers: the values that an exact-typed expression can take.

use serde::{Deserialize, Serialize};

/// Every integer from `min` to `max`, both included. Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Range {
    pub min: i128,
    pub max: i128,
}

impl Range {
    pub const fn new(min: i128, max: i128) -> Self {
        Self { min, max }
    }

    pub const fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    /// The values of a two's complement integer of `bits` bits.
    pub const fn signed(bits: u32) -> Self {
        Self::new(i128::MIN >> (128 - bits), i128::MAX >> (128 - bits))
    }

    /// `max - min`: one less than the number of values.
    pub fn span(self) -> u128 {
        self.max.abs_diff(self.min)
    }

    pub fn contains(self, value: i128) -> bool {
        (self.min..=self.max).contains(&value)
    }

    pub fn covers(self, other: Self) -> bool {
        self.min <= other.min && other.max <= self.max
    }

    /// The hull of a function over the corners of a box. It holds all values if the function is monotonic along each side.
    pub fn corners(self, other: Self, function: impl Fn(i128, i128) -> i128) -> Self {
        let at = |a, b| Self::point(function(a, b));
        at(self.min, other.min)
            .hull(at(self.min, other.max))
            .hull(at(self.max, other.min))
            .hull(at(self.max, other.max))
    }

    /// The values of a monotonic function over this range.
    pub fn map(self, function: impl Fn(i128) -> i128) -> Self {
        Self::point(function(self.min)).hull(Self::point(function(self.max)))
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    pub fn intersect(self, other: Self) -> Option<Self> {
        Some(Self::new(self.min.max(other.min), self.max.min(other.max))).filter(|both| both.min <= both.max)
    }

    /// The range of sums, or `None` if one may not fit 128 bits. Likewise for the next two.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some(Self::new(self.min.checked_add(other.min)?, self.max.checked_add(other.max)?))
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        Some(Self::new(self.min.checked_sub(other.max)?, self.max.checked_sub(other.min)?))
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let corner = |a: i128, b: i128| a.checked_mul(b).map(Self::point);
        let low = corner(self.min, other.min)?.hull(corner(self.min, other.max)?);
        Some(low.hull(corner(self.max, other.min)?).hull(corner(self.max, other.max)?))
    }
}
