//! The instruction set. Each instruction stands here once, with its meaning in CUDA C and in Rust.
//!
//! Both read the operands `a`, `b` and `c` as 64-bit words. `codegen_templates/interpret.cu` defines the names that the
//! C uses, and `host` those that the Rust uses.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::fence;

use super::host::{Thread, atomic32, atomic64, double, load, single, store};
use crate::node::Math;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Its result follows from its operands, in the same bits on every device.
    Pure,
    /// Its result depends on the thread, the device or memory. It can be left out if nothing uses that.
    Read,
    /// It has a result, and must run whether or not anything uses that.
    Exchange,
    /// It has no result.
    Write,
    /// It jumps if its result is true.
    Jump,
}

/// What an instruction leaves the interpreter to do.
pub(super) enum Outcome {
    Value(u64),
    Done,
    Jump(bool),
}

macro_rules! instructions {
    (
        |$thread:ident, $a:ident, $b:ident, $c:ident|
        $($class:ident as $outcome:expr => {$($(#[$doc:meta])* $op:ident / $operands:literal: $cuda:literal, $rust:expr;)*})*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum Op {$($($(#[$doc])* $op,)*)*}

        /// In the order of [`Op`]: the class, the number of operands, and the CUDA C.
        pub(super) const TABLE: &[(Op, Class, usize, &str)] = &[$($((Op::$op, Class::$class, $operands, $cuda),)*)*];

        impl Op {
            /// # Safety
            /// An instruction that touches memory is given the address of a live, aligned value.
            #[inline(always)]
            pub(super) unsafe fn run(self, $thread: &mut Thread, [$a, $b, $c]: [u64; 3]) -> Outcome {
                // SAFETY: as the caller promises.
                unsafe { match self {$($(Self::$op => ($outcome)($rust),)*)*} }
            }
        }
    };
}

impl Op {
    pub(super) fn class(self) -> Class {
        TABLE[self as usize].1
    }

    pub(super) fn operands(self) -> usize {
        TABLE[self as usize].2
    }
}

/// The functions that [`Op::Math`] names by position.
pub(super) const FUNCTIONS: [Math; 22] = {
    use Math::*;
    [
        Floor, Ceil, Trunc, Round, Sqrt, Cbrt, Exp, Log, Log2, Log10, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh,
        Tanh, Pow, Atan2, Fmod,
    ]
};

instructions! {
    |t, a, b, c|
    Pure as Outcome::Value => {
        Move / 1: "a", a;
        Select / 3: "select(a, b, c)", if a != 0 { b } else { c };
        Add / 2: "a + b", a.wrapping_add(b);
        Subtract / 2: "a - b", a.wrapping_sub(b);
        Multiply / 2: "a * b", a.wrapping_mul(b);
        MultiplyAdd / 3: "a * b + c", a.wrapping_mul(b).wrapping_add(c);
        MultiplyHigh / 2: "__umul64hi(a, b)", ((u128::from(a) * u128::from(b)) >> 64) as u64;
        AddU32 / 2: "(u32)(a + b)", a.wrapping_add(b) as u32 as u64;
        SubtractU32 / 2: "(u32)(a - b)", a.wrapping_sub(b) as u32 as u64;
        MultiplyU32 / 2: "(u32)(a * b)", a.wrapping_mul(b) as u32 as u64;
        ShiftLeftU32 / 2: "(u32)(a << (b & 63))", a.wrapping_shl(b as u32) as u32 as u64;
        AddI32 / 2: "(i32)(a + b)", a.wrapping_add(b) as i32 as u64;
        SubtractI32 / 2: "(i32)(a - b)", a.wrapping_sub(b) as i32 as u64;
        MultiplyI32 / 2: "(i32)(a * b)", a.wrapping_mul(b) as i32 as u64;
        Divide / 2: "a / b", a.checked_div(b).unwrap_or(0);
        Remainder / 2: "a % b", a.checked_rem(b).unwrap_or(0);
        DivideSigned / 2: "(i64)a / (i64)b", (a as i64).checked_div(b as i64).unwrap_or(0) as u64;
        RemainderSigned / 2: "(i64)a % (i64)b", (a as i64).checked_rem(b as i64).unwrap_or(0) as u64;
        Min / 2: "a < b ? a : b", a.min(b);
        Max / 2: "a < b ? b : a", a.max(b);
        MinSigned / 2: "(i64)a < (i64)b ? a : b", (a as i64).min(b as i64) as u64;
        MaxSigned / 2: "(i64)a < (i64)b ? b : a", (a as i64).max(b as i64) as u64;
        And / 2: "a & b", a & b;
        Or / 2: "a | b", a | b;
        Xor / 2: "a ^ b", a ^ b;
        ShiftLeft / 2: "a << (b & 63)", a.wrapping_shl(b as u32);
        ShiftRight / 2: "a >> (b & 63)", a.wrapping_shr(b as u32);
        ShiftRightSigned / 2: "(i64)a >> (b & 63)", (a as i64).wrapping_shr(b as u32) as u64;
        /// Replaces the highest `b` bits by the sign of the others.
        ExtendSign / 2: "(i64)(a << (u32)b) >> (u32)b", ((a << b) as i64 >> b) as u64;
        CountOnes / 1: "__popcll(a)", a.count_ones().into();
        TrailingZeros / 1: "(u32)(__ffsll(a) - 1)", a.trailing_zeros().into();
        Equal / 2: "a == b", (a == b).into();
        NotEqual / 2: "a != b", (a != b).into();
        Less / 2: "a < b", (a < b).into();
        AtMost / 2: "a <= b", (a <= b).into();
        LessSigned / 2: "(i64)a < (i64)b", ((a as i64) < b as i64).into();
        AtMostSigned / 2: "(i64)a <= (i64)b", (a as i64 <= b as i64).into();
        EqualDouble / 2: "as_double(a) == as_double(b)", (double(a) == double(b)).into();
        LessDouble / 2: "as_double(a) < as_double(b)", (double(a) < double(b)).into();
        AtMostDouble / 2: "as_double(a) <= as_double(b)", (double(a) <= double(b)).into();
        UnsignedToDouble / 1: "bits((f64)a)", (a as f64).to_bits();
        SignedToDouble / 1: "bits((f64)(i64)a)", (a as i64 as f64).to_bits();
        UnsignedToSingle / 1: "bits((f32)a)", (a as f32).to_bits().into();
        SignedToSingle / 1: "bits((f32)(i64)a)", (a as i64 as f32).to_bits().into();
    }
    Read as Outcome::Value => {
        // Devices differ in the bits of a NaN, and in what a float that is out of range converts to.
        AddDouble / 2: "bits(as_double(a) + as_double(b))", (double(a) + double(b)).to_bits();
        SubtractDouble / 2: "bits(as_double(a) - as_double(b))", (double(a) - double(b)).to_bits();
        MultiplyDouble / 2: "bits(as_double(a) * as_double(b))", (double(a) * double(b)).to_bits();
        DivideDouble / 2: "bits(as_double(a) / as_double(b))", (double(a) / double(b)).to_bits();
        RoundTiesEven / 1: "bits(rint(as_double(a)))", double(a).round_ties_even().to_bits();
        Math / 3: "bits(math(c, as_double(a), as_double(b)))", FUNCTIONS[c as usize].apply(double(a), double(b)).to_bits();
        SingleToDouble / 1: "bits((f64)__uint_as_float(a))", f64::from(single(a)).to_bits();
        DoubleToSingle / 1: "bits((f32)as_double(a))", (double(a) as f32).to_bits().into();
        DoubleToUnsigned / 1: "(u64)as_double(a)", double(a) as u64;
        DoubleToSigned / 1: "(i64)as_double(a)", double(a) as i64 as u64;
        /// From the low word `a` and the high word `b`, as are the next three.
        WideUnsignedToDouble / 2: "bits((f64)make_u128(b, a))", (wide(a, b) as f64).to_bits();
        WideSignedToDouble / 2: "bits((f64)(i128)make_u128(b, a))", (wide(a, b) as i128 as f64).to_bits();
        WideUnsignedToSingle / 2: "bits((f32)make_u128(b, a))", (wide(a, b) as f32).to_bits().into();
        WideSignedToSingle / 2: "bits((f32)(i128)make_u128(b, a))", (wide(a, b) as i128 as f32).to_bits().into();
        /// The high word of the last result of 128 bits.
        High / 0: "high[0]", t.high[0];
        Thread / 0: "threadIdx.x", 0;
        Lane / 0: "threadIdx.x % 32", 0;
        Block / 0: "blockIdx.x", t.block.into();
        /// The address of byte `a` of the thread's arrays.
        Private / 1: "(u64)own_arrays + a", t.private + a;
        /// The address of byte `a` of the block's arrays.
        Shared / 1: "(u64)shared_arrays + a", t.shared + a;
        /// Element `b` of the array at `a`, as are the other loads.
        LoadU8 / 2: "((const u8*)a)[b]", load::<u8>(a, b).into();
        LoadI8 / 2: "((const i8*)a)[b]", load::<i8>(a, b) as u64;
        LoadU16 / 2: "((const u16*)a)[b]", load::<u16>(a, b).into();
        LoadI16 / 2: "((const i16*)a)[b]", load::<i16>(a, b) as u64;
        LoadU32 / 2: "((const u32*)a)[b]", load::<u32>(a, b).into();
        LoadI32 / 2: "((const i32*)a)[b]", load::<i32>(a, b) as u64;
        Load64 / 2: "((const u64*)a)[b]", load(a, b);
        /// A narrow column's value: the element, plus the base `c`, as an `I32`. The next two are the same.
        WidenU8 / 3: "(i32)(((const u8*)a)[b] + c)", c.wrapping_add(load::<u8>(a, b).into()) as i32 as u64;
        WidenU16 / 3: "(i32)(((const u16*)a)[b] + c)", c.wrapping_add(load::<u16>(a, b).into()) as i32 as u64;
        WidenU32 / 3: "(i32)(((const u32*)a)[b] + c)", c.wrapping_add(load::<u32>(a, b).into()) as i32 as u64;
        LoadUnaligned / 1: "load_word((const u8*)a)", (a as *const u64).read_unaligned();
    }
    Exchange as Outcome::Value => {
        /// Takes low words, and the high words that `SetHigh` left. So do the other instructions on 128 bits.
        WideAdd / 2: "split(X + Y)", t.combine(a, b, u128::wrapping_add);
        WideSubtract / 2: "split(X - Y)", t.combine(a, b, u128::wrapping_sub);
        WideMultiply / 2: "split(X * Y)", t.combine(a, b, u128::wrapping_mul);
        WideDivide / 2: "split(divide(X, Y))", t.combine(a, b, |x, y| x.checked_div(y).unwrap_or(0));
        WideDivideSigned / 2: "split(divide_signed(X, Y))",
            t.combine(a, b, |x, y| (x as i128).checked_div(y as i128).unwrap_or(0) as u128);
        WideShiftLeft / 2: "split(X << (b & 127))", t.combine(a, b, |x, y| x.wrapping_shl(y as u32));
        WideShiftRight / 2: "split(X >> (b & 127))", t.combine(a, b, |x, y| x.wrapping_shr(y as u32));
        WideShiftRightSigned / 2: "split((i128)X >> (b & 127))",
            t.combine(a, b, |x, y| (x as i128).wrapping_shr(y as u32) as u128);
        DoubleToWideUnsigned / 1: "split((u128)as_double(a))", t.split(double(a) as u128);
        DoubleToWideSigned / 1: "split((i128)as_double(a))", t.split(double(a) as i128 as u128);
        LoadRelaxed32 / 1: "load_relaxed((const u32*)a)", atomic32(a).load(Relaxed).into();
        LoadRelaxed64 / 1: "load_relaxed((const u64*)a)", atomic64(a).load(Relaxed);
        LoadAcquire32 / 1: "load_acquire((const u32*)a)", atomic32(a).load(Acquire).into();
        LoadAcquire64 / 1: "load_acquire((const u64*)a)", atomic64(a).load(Acquire);
        FetchAdd32 / 2: "atomicAdd((u32*)a, (u32)b)", atomic32(a).fetch_add(b as u32, Relaxed).into();
        FetchAdd64 / 2: "atomicAdd((u64*)a, b)", atomic64(a).fetch_add(b, Relaxed);
        FetchAddDouble / 2: "bits(atomicAdd((f64*)a, as_double(b)))",
            atomic64(a).update(Relaxed, Relaxed, |old| (double(old) + double(b)).to_bits());
        FetchMax32 / 2: "atomicMax((u32*)a, (u32)b)", atomic32(a).fetch_max(b as u32, Relaxed).into();
        FetchMax64 / 2: "atomicMax((u64*)a, b)", atomic64(a).fetch_max(b, Relaxed);
        FetchOr32 / 2: "atomicOr((u32*)a, (u32)b)", atomic32(a).fetch_or(b as u32, Relaxed).into();
        FetchOr64 / 2: "atomicOr((u64*)a, b)", atomic64(a).fetch_or(b, Relaxed);
        Exchange32 / 2: "atomicExch((u32*)a, (u32)b)", atomic32(a).swap(b as u32, Relaxed).into();
        Exchange64 / 2: "atomicExch((u64*)a, b)", atomic64(a).swap(b, Relaxed);
        CompareSwap32 / 3: "atomicCAS((u32*)a, (u32)b, (u32)c)",
            atomic32(a).compare_exchange(b as u32, c as u32, Relaxed, Relaxed).unwrap_or_else(|old| old).into();
        CompareSwap64 / 3: "atomicCAS((u64*)a, b, c)",
            atomic64(a).compare_exchange(b, c, Relaxed, Relaxed).unwrap_or_else(|old| old);
        Increment / 1: "warp_increment((u64*)a)", atomic64(a).fetch_add(1, Relaxed);
        Shuffle / 2: "warp_shuffle(a, b)", a;
        WarpPrefixSum / 1: "warp_prefix_sum(a)", a;
        Ballot / 1: "warp_ballot(a)", a;
    }
    Write as |_| Outcome::Done => {
        SetHigh / 2: "high[0] = a, high[1] = b", t.high = [a, b];
        /// Sets element `b` of the array at `a` to `c`, as do the other stores.
        Store8 / 3: "((u8*)a)[b] = c", store(a, b, c as u8);
        Store16 / 3: "((u16*)a)[b] = c", store(a, b, c as u16);
        Store32 / 3: "((u32*)a)[b] = c", store(a, b, c as u32);
        Store64 / 3: "((u64*)a)[b] = c", store(a, b, c);
        /// An atomic that no thread waits for, as are the next six.
        ReduceAdd32 / 2: "reduce_add((u32*)a, (u32)b)", atomic32(a).fetch_add(b as u32, Relaxed);
        ReduceAdd64 / 2: "reduce_add((u64*)a, b)", atomic64(a).fetch_add(b, Relaxed);
        ReduceAddDouble / 2: "reduce_add((f64*)a, as_double(b))",
            atomic64(a).update(Relaxed, Relaxed, |old| (double(old) + double(b)).to_bits());
        ReduceMax32 / 2: "reduce_max((u32*)a, (u32)b)", atomic32(a).fetch_max(b as u32, Relaxed);
        ReduceMax64 / 2: "reduce_max((u64*)a, b)", atomic64(a).fetch_max(b, Relaxed);
        ReduceOr32 / 2: "reduce_or((u32*)a, (u32)b)", atomic32(a).fetch_or(b as u32, Relaxed);
        ReduceOr64 / 2: "reduce_or((u64*)a, b)", atomic64(a).fetch_or(b, Relaxed);
        Fence / 0: "device_fence()", fence(AcqRel);
        WarpSync / 0: "__syncwarp()", ();
        Barrier / 0: "__syncthreads()", ();
    }
    Jump as Outcome::Jump => {
        Jump / 0: "true", true;
        JumpIfEqual / 2: "a == b", a == b;
        JumpIfNotEqual / 2: "a != b", a != b;
        JumpIfLess / 2: "a < b", a < b;
        JumpIfAtMost / 2: "a <= b", a <= b;
        JumpIfLessSigned / 2: "(i64)a < (i64)b", (a as i64) < b as i64;
        JumpIfAtMostSigned / 2: "(i64)a <= (i64)b", a as i64 <= b as i64;
    }
}

#[inline]
fn wide(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

impl Thread {
    #[inline]
    fn split(&mut self, value: u128) -> u64 {
        self.high[0] = (value >> 64) as u64;
        value as u64
    }

    #[inline]
    fn combine(&mut self, a: u64, b: u64, operation: impl FnOnce(u128, u128) -> u128) -> u64 {
        self.split(operation(wide(a, self.high[0]), wide(b, self.high[1])))
    }
}
