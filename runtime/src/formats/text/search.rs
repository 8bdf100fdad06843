//! Finds the bytes that end a cell. Most cells are too short for a call of `memchr` to pay off.

use wide::u8x16;

/// A bit for each byte that passes a test, the first in the lowest place. `N` is 16, 32, 48 or 64.
#[inline(always)]
fn passing<const N: usize>(bytes: &[u8; N], test: impl Fn(u8x16) -> u8x16) -> u64 {
    bytes.as_chunks().0.iter().rev().fold(0, |later, &part| later << 16 | u64::from(test(part.into()).to_bitmask()))
}

/// A bit for each byte that is one of the wanted ones.
#[inline(always)]
pub(in crate::formats) fn marks<const N: usize, const M: usize>(bytes: &[u8; N], wanted: [u8; M]) -> u64 {
    passing(bytes, |part| wanted.iter().fold(u8x16::splat(0), |any, &byte| any | part.simd_eq(u8x16::splat(byte))))
}

/// A bit for each digit.
#[inline(always)]
pub(in crate::formats) fn digit_marks<const N: usize>(bytes: &[u8; N]) -> u64 {
    passing(bytes, |part| part.max(u8x16::splat(b'0')).min(u8x16::splat(b'9')).simd_eq(part))
}

/// The position of the first of three bytes from `at` on, or else the length.
#[inline(always)]
pub(in crate::formats) fn find_any(bytes: &[u8], mut at: usize, wanted: [u8; 3]) -> usize {
    while let Some(part) = bytes[at..].first_chunk::<16>() {
        match marks(part, wanted) {
            0 => at += part.len(),
            found => return at + found.trailing_zeros() as usize,
        }
    }
    at + bytes[at..].iter().take_while(|byte| !wanted.contains(byte)).count()
}
