//! The routines that LLVM's code calls where the processor has no instruction.
//!
//! A Rust program has them, but does not export them, so the JIT could not find them by name.

use std::ffi::CStr;

macro_rules! routines {
    ($($name:literal ($($param:ident: $ty:ty),*) -> $result:ty = $body:expr;)*) => {
        vec![$({
            extern "C" fn routine($($param: $ty),*) -> $result {
                $body
            }
            ($name, routine as *const () as usize)
        }),*]
    };
}

/// Their names and addresses.
pub fn routines() -> Vec<(&'static CStr, usize)> {
    routines! {
        c"__divti3"(a: i128, b: i128) -> i128 = a.checked_div(b).unwrap_or(0);
        c"__modti3"(a: i128, b: i128) -> i128 = a.checked_rem(b).unwrap_or(0);
        c"__udivti3"(a: u128, b: u128) -> u128 = a.checked_div(b).unwrap_or(0);
        c"__umodti3"(a: u128, b: u128) -> u128 = a.checked_rem(b).unwrap_or(0);
        c"__floattisf"(a: i128) -> f32 = a as f32;
        c"__floattidf"(a: i128) -> f64 = a as f64;
        c"__floatuntisf"(a: u128) -> f32 = a as f32;
        c"__floatuntidf"(a: u128) -> f64 = a as f64;
        c"__fixsfti"(a: f32) -> i128 = a as i128;
        c"__fixdfti"(a: f64) -> i128 = a as i128;
        c"__fixunssfti"(a: f32) -> u128 = a as u128;
        c"__fixunsdfti"(a: f64) -> u128 = a as u128;
        c"fmodf"(a: f32, b: f32) -> f32 = a % b;
        c"fmod"(a: f64, b: f64) -> f64 = a % b;
        c"pow"(a: f64, b: f64) -> f64 = a.powf(b);
        c"atan2"(a: f64, b: f64) -> f64 = a.atan2(b);
        c"floor"(a: f64) -> f64 = a.floor();
        c"ceil"(a: f64) -> f64 = a.ceil();
        c"trunc"(a: f64) -> f64 = a.trunc();
        c"cbrt"(a: f64) -> f64 = a.cbrt();
        c"exp"(a: f64) -> f64 = a.exp();
        c"log"(a: f64) -> f64 = a.ln();
        c"log2"(a: f64) -> f64 = a.log2();
        c"log10"(a: f64) -> f64 = a.log10();
        c"sin"(a: f64) -> f64 = a.sin();
        c"cos"(a: f64) -> f64 = a.cos();
        c"tan"(a: f64) -> f64 = a.tan();
        c"asin"(a: f64) -> f64 = a.asin();
        c"acos"(a: f64) -> f64 = a.acos();
        c"atan"(a: f64) -> f64 = a.atan();
        c"sinh"(a: f64) -> f64 = a.sinh();
        c"cosh"(a: f64) -> f64 = a.cosh();
        c"tanh"(a: f64) -> f64 = a.tanh();
        c"roundf"(a: f32) -> f32 = a.round();
        c"round"(a: f64) -> f64 = a.round();
        c"roundevenf"(a: f32) -> f32 = a.round_ties_even();
        c"roundeven"(a: f64) -> f64 = a.round_ties_even();
    }
}
