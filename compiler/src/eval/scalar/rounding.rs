//! Conversions between exact numbers and floats that lose no more than they must.

use arrow::datatypes::i256;

use super::parse::parse;
use crate::eval::{Failure, Outcome};
use crate::node::{Type, reliable_digits};

/// The double nearest to `a / b * 10^tens`, for a `b` other than zero.
pub(crate) fn nearest_quotient(a: i128, b: i128, tens: i8) -> f64 {
    // The twos in the power of ten go straight to the exponent, which leaves room in 256 bits.
    let scaled = |number: i128, fives: i8| {
        i256::from_i128(number).wrapping_abs() * i256::from_i128(5_i128.pow(fives.max(0) as u32))
    };
    let (mut rest, mut divisor, mut twos) = (scaled(a, tens), scaled(b, -tens), i32::from(tens));
    if a == 0 {
        return 0.0;
    }
    while divisor <= rest {
        (divisor, twos) = (divisor + divisor, twos + 1);
    }
    // Long division, to more bits than a double has. The last bit then says whether anything was left.
    let mut bits = 0_u64;
    while bits < 1 << 56 {
        (rest, bits, twos) = (rest + rest, bits * 2, twos - 1);
        if rest >= divisor {
            (rest, bits) = (rest - divisor, bits + 1);
        }
    }
    let size = (bits | u64::from(rest != i256::ZERO)) as f64 * 2_f64.powi(twos);
    if (a < 0) == (b < 0) { size } else { -size }
}

pub(crate) fn to_decimal(float: f64, from: Type, to: Type) -> Outcome {
    let places = reliable_digits(from) as usize - 1;
    parse(format!("{float:.places$e}").as_bytes(), to).map_err(|_| Failure::Overflow)
}
