//! The mathematical functions of doubles, which plans and kernels both name.

use serde::{Deserialize, Serialize};

/// The functions of C's library of these names. The last bit of those that are not exact may differ between devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Math {
    Floor,
    Ceil,
    Trunc,
    Round,
    Sqrt,
    Cbrt,
    Exp,
    Log,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Pow,
    Atan2,
    Fmod,
}

impl Math {
    pub const NAMES: [&str; 22] = [
        "floor", "ceil", "trunc", "round", "sqrt", "cbrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "asin",
        "acos", "atan", "sinh", "cosh", "tanh", "pow", "atan2", "fmod",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}
