//! The routines that LLVM's code calls where the processor has no instruction.
//!
//! A Rust program has them, but does not export them, so the JIT could not find them by name.

use inkwell::execution_engine::ExecutionEngine;
use inkwell::module::Module;

macro_rules! routines {
    ($($name:literal ($($param:ident: $ty:ty),*) -> $result:ty = $body:expr;)*) => {
        [$({
            extern "C" fn routine($($param: $ty),*) -> $result {
                $body
            }
            ($name, routine as *const () as usize)
        }),*]
    };
}

pub fn link<'c>(module: &Module<'c>, engine: &ExecutionEngine<'c>) {
    let routines = routines! {
        "__divti3"(a: i128, b: i128) -> i128 = a.checked_div(b).unwrap_or(0);
        "__modti3"(a: i128, b: i128) -> i128 = a.checked_rem(b).unwrap_or(0);
        "__udivti3"(a: u128, b: u128) -> u128 = a.checked_div(b).unwrap_or(0);
        "__umodti3"(a: u128, b: u128) -> u128 = a.checked_rem(b).unwrap_or(0);
        "__floattisf"(a: i128) -> f32 = a as f32;
        "__floattidf"(a: i128) -> f64 = a as f64;
        "__floatuntisf"(a: u128) -> f32 = a as f32;
        "__floatuntidf"(a: u128) -> f64 = a as f64;
        "__fixsfti"(a: f32) -> i128 = a as i128;
        "__fixdfti"(a: f64) -> i128 = a as i128;
        "__fixunssfti"(a: f32) -> u128 = a as u128;
        "__fixunsdfti"(a: f64) -> u128 = a as u128;
        "fmodf"(a: f32, b: f32) -> f32 = a % b;
        "fmod"(a: f64, b: f64) -> f64 = a % b;
        "pow"(a: f64, b: f64) -> f64 = a.powf(b);
        "atan2"(a: f64, b: f64) -> f64 = a.atan2(b);
        "floor"(a: f64) -> f64 = a.floor();
        "ceil"(a: f64) -> f64 = a.ceil();
        "trunc"(a: f64) -> f64 = a.trunc();
        "cbrt"(a: f64) -> f64 = a.cbrt();
        "exp"(a: f64) -> f64 = a.exp();
        "log"(a: f64) -> f64 = a.ln();
        "log2"(a: f64) -> f64 = a.log2();
        "log10"(a: f64) -> f64 = a.log10();
        "sin"(a: f64) -> f64 = a.sin();
        "cos"(a: f64) -> f64 = a.cos();
        "tan"(a: f64) -> f64 = a.tan();
        "asin"(a: f64) -> f64 = a.asin();
        "acos"(a: f64) -> f64 = a.acos();
        "atan"(a: f64) -> f64 = a.atan();
        "sinh"(a: f64) -> f64 = a.sinh();
        "cosh"(a: f64) -> f64 = a.cosh();
        "tanh"(a: f64) -> f64 = a.tanh();
        "roundf"(a: f32) -> f32 = a.round();
        "round"(a: f64) -> f64 = a.round();
        "roundevenf"(a: f32) -> f32 = a.round_ties_even();
        "roundeven"(a: f64) -> f64 = a.round_ties_even();
    };
    // The engine maps names. It learns them from declarations, whose types it ignores.
    let any_type = module.get_context().void_type().fn_type(&[], false);
    for (name, address) in routines {
        let declaration = module.get_function(name).unwrap_or_else(|| module.add_function(name, any_type, None));
        engine.add_global_mapping(&declaration, address);
    }
}
