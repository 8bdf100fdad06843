//! [`crate::node::Function::Hash`], which `lower::expr::partition_hash` must agree with.

use crate::node::Value;

/// Odd, with well mixed bits, and not the factor of hash tables, whose slots would otherwise cluster in a partition.
pub(crate) const FACTOR: u64 = 0xD6E8_FEB8_6659_FD93;

fn mix(state: u64, word: u64) -> u64 {
    let product = (state ^ word).wrapping_mul(FACTOR);
    product ^ (product >> 32)
}

pub(super) fn hash(value: &Value) -> u32 {
    let word = match value {
        Value::Null => 0,
        Value::Exact(value) => *value as u64,
        Value::Float(value) if value.get().is_nan() => u64::MAX,
        Value::Float(value) => (value.get() + 0.0).to_bits(),
        Value::Bytes(bytes) => bytes.chunks(8).fold(bytes.len() as u64, |state, eight| {
            mix(state, eight.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
        }),
    };
    (mix(mix(FACTOR, word), 0) >> 32) as u32
}
