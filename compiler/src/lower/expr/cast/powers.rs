//! The powers of ten as binary fractions of 128 bits, with which floats are printed and parsed.

use std::sync::LazyLock;

use crate::kernel::{Expr, Prim, Ty};
use crate::lower::context::Context;
use crate::node::Type;

pub const LEAST_POWER: i128 = -343;
const GREATEST_POWER: i128 = 324;
/// 5^55 is the last power of five that fits 128 bits.
const LAST_EXACT_POWER: i128 = 55;

/// For each power: its leading 128 bits, rounded up, as the low and then the high word.
pub static TABLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    // A number of 3,072 bits, the highest word first, whose point is in the middle.
    let mut number = [0_u32; 96];
    number[47] = 1;
    let (mut small, mut entries) = (number, vec![]);
    for _ in LEAST_POWER..0 {
        let mut rest = 0;
        for word in &mut small {
            let both = rest << 32 | u64::from(*word);
            (*word, rest) = ((both / 10) as u32, both % 10);
        }
        entries.push(leading_bits(&small) + 1);
    }
    entries.reverse();
    for power in 0..=GREATEST_POWER {
        entries.push(leading_bits(&number) + u128::from(power > LAST_EXACT_POWER));
        let mut carry = 0;
        for word in number.iter_mut().rev() {
            let product = u64::from(*word) * 10 + carry;
            (*word, carry) = (product as u32, product >> 32);
        }
    }
    entries.into_iter().flat_map(u128::to_le_bytes).collect()
});

fn leading_bits(number: &[u32]) -> u128 {
    let words = &number[number.iter().take_while(|word| **word == 0).count()..];
    let (top, shift) = (words[..4].iter().fold(0, |top, &word| top << 32 | u128::from(word)), words[0].leading_zeros());
    top << shift | u128::from(words[4]) << shift >> 32
}

pub fn powers_of_ten(k: &mut Context) -> Expr {
    k.constant_bytes("powers_of_ten", &TABLE).reinterpret(Ty::Ptr(Prim::U64))
}

/// 10^`power`, for an `I32` within the table, is about `(high + low / 2^64) * 2^(exponent - 63)`.
pub struct Power {
    pub high: Expr,
    pub low: Expr,
    pub exponent: Expr,
}

impl Power {
    pub fn of(table: &Expr, power: &Expr) -> Self {
        let at = (power - LEAST_POWER) * 2;
        // The factor is log2(10) in 19 bits.
        Self { high: table.at(&at + 1), low: table.at(at), exponent: (power * 1_741_647) >> 19 }
    }
}

/// How a float type divides its bits.
#[derive(Clone, Copy)]
pub struct Layout {
    pub prim: Prim,
    pub fraction_bits: i128,
    /// The power of two of the least number above zero.
    pub least_exponent: i128,
}

impl Layout {
    pub fn of(ty: Type) -> Self {
        match ty {
            Type::Float32 => Self { prim: Prim::F32, fraction_bits: 23, least_exponent: -149 },
            _ => Self { prim: Prim::F64, fraction_bits: 52, least_exponent: -1074 },
        }
    }

    pub fn sign(self) -> i128 {
        1 << (self.prim.bits() - 1)
    }

    pub fn infinity(self) -> i128 {
        self.sign() - (1 << self.fraction_bits)
    }
}
