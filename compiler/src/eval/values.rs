//! What a primitive's `eval` is given.

use super::scalar::{WRONG_OPERANDS, fit};
use super::{Failure, Outcome};
use crate::node::{Type, Value};

pub struct Values<'a, S = ()> {
    pub operands: &'a [Value],
    /// The type of the first operand.
    pub first: Type,
    /// The type of the result.
    pub ty: Type,
    pub setting: S,
}

impl<S> Values<'_, S> {
    pub fn exact(&self, at: usize) -> Outcome<i128> {
        self.operands.get(at).and_then(Value::as_exact).ok_or(WRONG_OPERANDS)
    }

    pub fn float(&self, at: usize) -> Outcome<f64> {
        if let Some(Value::Float(value)) = self.operands.get(at) { Ok(value.get()) } else { Err(WRONG_OPERANDS) }
    }

    pub fn bytes(&self, at: usize) -> Outcome<&[u8]> {
        if let Some(Value::Bytes(bytes)) = self.operands.get(at) { Ok(bytes) } else { Err(WRONG_OPERANDS) }
    }

    pub fn text(&self, at: usize) -> Outcome<&str> {
        str::from_utf8(self.bytes(at)?).map_err(|_| WRONG_OPERANDS)
    }

    /// The ticks in a day of the first operand, which is a date or a timestamp.
    pub fn per_day(&self) -> Outcome<i128> {
        self.first.per_day().map(i128::from).ok_or(WRONG_OPERANDS)
    }

    /// An exact result, which fails if there is none or it does not fit its type.
    pub fn fit(&self, value: impl Into<Option<i128>>) -> Outcome {
        fit(value.into(), self.ty)
    }

    /// Declines work whose time or result may be the product of the sizes of the first string and the last, if both are large.
    pub fn unless_quadratic(&self) -> Outcome<()> {
        const SHORT: usize = 64;
        const MOST_WORK: usize = 1 << 24;
        let (a, b) = (self.bytes(0)?.len(), self.bytes(self.operands.len() - 1)?.len());
        if a.min(b) > SHORT && a.saturating_mul(b) > MOST_WORK { Err(Failure::TooCostly) } else { Ok(()) }
    }
}
