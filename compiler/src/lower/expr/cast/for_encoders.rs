//! The parts of casts to text that the runtime's hand-written encoders call too, although they spell values differently.

use super::powers::{Layout, TABLE};
use super::print_float::shortest;
use crate::kernel::{Build, Builder, Kernel, Prim, Ty, VarKind};
use crate::lower::expr::civil::civil;
use crate::node::Type;

/// A kernel that does nothing, but defines these functions:
///
/// - `shortest_float32` and `shortest_float64` take the bits of a finite float above zero, and the address of
///   [`powers_of_ten_table`]. They give its fewest digits in the low 64 bits, and a power of ten in the 32 above.
/// - `year_month_day` takes the days since 1970 of a year from 0 to 9999, and gives `year << 16 | month << 8 | day`.
pub fn printing_functions() -> Kernel {
    let mut k = Builder::default();
    let bits = k.parameter("bits", Prim::U64.into(), VarKind::Fixed);
    let powers = k.parameter("powers", Ty::Ptr(Prim::U64), VarKind::Fixed);
    for ty in [Type::Float32, Type::Float64] {
        k.call(&format!("shortest_{ty}"), [("bits", &bits), ("powers", &powers)], |k, [bits, powers]| {
            let (digits, power) = shortest(k, &bits, &powers, Layout::of(ty));
            digits.get().to(Prim::U128) | (power.get().to(Prim::U32).to(Prim::U128) << 64)
        });
    }
    k.call("year_month_day", [("days", &bits.to(Prim::I32))], |k, [days]| {
        let date = civil(k, &days);
        (date.year << 16) | (date.month << 8) | date.day
    });
    Kernel { functions: k.finish("callers", 32).functions, ..Builder::default().finish("nothing", 32) }
}

/// The bytes of the table with which floats are printed.
pub fn powers_of_ten_table() -> &'static [u8] {
    &TABLE
}
