//! Interprets bytecode on the CPU, where a block has one thread.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::instructions::Outcome;
use super::{Bytecode, Instruction};
use crate::program::HALT_CANCELLED;

/// What a thread has besides its slots.
#[derive(Default)]
pub(super) struct Thread {
    pub block: u32,
    /// The addresses of its own arrays and of its block's.
    pub private: u64,
    pub shared: u64,
    /// The high words of the operands of an instruction on 128 bits. The first then holds that of its result.
    pub high: [u64; 2],
}

impl Bytecode {
    /// Runs some blocks of a grid of `count`. Many threads may do so at once. They all stop, wherever they are, once
    /// `halt_flag` says that the run is cancelled, and no kernel may use their state after that.
    ///
    /// # Safety
    /// `arguments` has a word for each of the kernel's parameters, and they describe all the memory that it uses.
    pub unsafe fn run(&self, arguments: &[u64], blocks: impl Iterator<Item = u32>, count: u32, halt_flag: &AtomicU32) {
        let mut slots = self.uniforms(arguments, count);
        slots.resize(slots.len() + self.registers as usize, 0);
        let mut arrays = Vec::<u128>::with_capacity((self.private_bytes + self.shared_bytes) as usize / 16);
        let private = arrays.as_mut_ptr() as u64;
        for block in blocks {
            let mut thread = Thread { block, private, shared: private + u64::from(self.private_bytes), high: [0; 2] };
            // SAFETY: all the code's slots exist, and the caller vouches for the memory.
            unsafe { interpret(&self.code, &mut slots, &mut thread, halt_flag) };
        }
    }
}

/// Runs pure instructions.
pub(super) fn set_up(code: &[Instruction], uniforms: &mut [u64]) {
    // SAFETY: they name only uniforms, and touch no memory.
    unsafe { interpret(code, uniforms, &mut Thread::default(), &AtomicU32::new(0)) };
}

/// # Safety
/// The code names only these slots, and touches only live memory.
unsafe fn interpret(code: &[Instruction], slots: &mut [u64], thread: &mut Thread, halt_flag: &AtomicU32) {
    let (mut position, slots) = (0, slots.as_mut_ptr());
    while let Some(&Instruction { op, to, operands: [a, b, c] }) = code.get(position) {
        position += 1;
        // SAFETY: as the caller promises.
        unsafe {
            let (a, b, c) = (*slots.add(a as usize), *slots.add(b as usize), *slots.add(c as usize));
            match op.run(thread, [a, b, c]) {
                Outcome::Value(value) => *slots.add(to as usize) = value,
                Outcome::Done | Outcome::Jump(false) => {}
                Outcome::Jump(true) if halt_flag.load(Relaxed) == HALT_CANCELLED => return,
                Outcome::Jump(true) => position = to as usize,
            }
        }
    }
}

#[inline]
pub(super) fn double(word: u64) -> f64 {
    f64::from_bits(word)
}

#[inline]
pub(super) fn single(word: u64) -> f32 {
    f32::from_bits(word as u32)
}

/// The load is volatile because kernels may race on purpose, and then check what they read.
///
/// # Safety
/// The element is live and aligned, as it must be for the other functions below.
#[inline]
pub(super) unsafe fn load<T>(array: u64, index: u64) -> T {
    // SAFETY: as the caller promises.
    unsafe { (array as *const T).wrapping_add(index as usize).read_volatile() }
}

#[inline]
pub(super) unsafe fn store<T>(array: u64, index: u64, value: T) {
    // SAFETY: as the caller promises.
    unsafe { (array as *mut T).wrapping_add(index as usize).write_volatile(value) }
}

#[inline]
pub(super) unsafe fn atomic32<'a>(address: u64) -> &'a AtomicU32 {
    // SAFETY: as the caller promises.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }
}

#[inline]
pub(super) unsafe fn atomic64<'a>(address: u64) -> &'a AtomicU64 {
    // SAFETY: as the caller promises.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}
