//! Turns a kernel into register bytecode, which can run at once: `host` interprets it on the CPU, and one fixed kernel
//! (`cuda`) on a GPU. It takes the same arguments and state as the compiled kernel, and computes the same bits.
//!
//! Every value lies in a *slot* of 64 bits, and one of 128 bits in two. A narrow integer is extended by its own sign,
//! so most conversions cost nothing, and a float is its bits. The first slots are *uniforms*, which all threads share:
//! the arguments, the constants, and whatever follows from those alone. The others are each thread's own *registers*.

mod allocate;
pub mod cuda;
mod expr;
pub mod host;
mod instructions;
mod stmt;

use std::fmt;

use rustc_hash::FxHashMap;

use self::instructions::{Class, Op};
use crate::kernel::{Kernel, Target};

/// A kernel in the form that the interpreters run.
pub struct Bytecode {
    code: Vec<Instruction>,
    /// The constants are in their places. The first words are left for the arguments and the number of blocks.
    uniforms: Vec<u64>,
    /// Computes the other uniforms, once for each launch.
    setup: Vec<Instruction>,
    pub params: usize,
    pub block_threads: u32,
    /// The registers of one thread.
    pub registers: u32,
    /// The size of one thread's arrays, and of one block's. Both are multiples of 16.
    pub private_bytes: u32,
    pub shared_bytes: u32,
}

/// Reads up to three slots. `to` is the slot that it writes, or the position that it may jump to.
#[derive(Clone, Copy)]
struct Instruction {
    op: Op,
    to: u32,
    operands: [u32; 3],
}

impl Bytecode {
    /// For a kernel that passes [`Kernel::verify`]. Nothing if it holds CUDA C, which only NVRTC can read.
    pub fn new(kernel: &Kernel, target: Target) -> Option<Self> {
        if kernel.template.is_some() || kernel.functions.iter().any(|function| function.foreign.is_some()) {
            return None;
        }
        let uniforms = vec![0; kernel.entry.params.len() + 1];
        let mut emitter =
            Emitter { kernel, target, draft: Draft { uniforms, ..Draft::default() }, frame: <_>::default() };
        emitter.entry();
        Some(allocate::finish(emitter.draft, kernel))
    }

    /// The number of instructions.
    pub fn size(&self) -> usize {
        self.code.len()
    }

    /// The uniforms of one launch. There is an argument for each parameter.
    fn uniforms(&self, arguments: &[u64], blocks: u32) -> Vec<u64> {
        let mut slots = self.uniforms.clone();
        slots[..self.params].copy_from_slice(arguments);
        slots[self.params] = blocks.into();
        host::set_up(&self.setup, &mut slots);
        slots
    }
}

impl fmt::Display for Bytecode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slot = |slot: u32| match slot.checked_sub(self.uniforms.len() as u32) {
            Some(register) => format!("r{register}"),
            None => format!("u{slot}"),
        };
        writeln!(f, "{} registers, {} uniforms", self.registers, self.uniforms.len())?;
        for (position, Instruction { op, to, operands }) in self.code.iter().enumerate() {
            let operands = operands[..op.operands()].iter().map(|&it| slot(it)).collect::<Vec<_>>().join(", ");
            match op.class() {
                Class::Jump => writeln!(f, "{position:5}  {op:?}({operands}) to {to}")?,
                Class::Write => writeln!(f, "{position:5}  {op:?}({operands})")?,
                _ => writeln!(f, "{position:5}  {} = {op:?}({operands})", slot(*to))?,
            }
        }
        Ok(())
    }
}

/// A slot, before registers are allocated. Until then, each value has a register of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slot {
    Uniform(u32),
    Register(u32),
}

/// What an operand that is not read names.
const UNUSED: Slot = Slot::Uniform(0);

/// A position in [`Draft::labels`].
#[derive(Clone, Copy)]
struct Label(u32);

/// An instruction, before registers are allocated. `to` is the number of a register or of a label.
struct Drafted {
    op: Op,
    to: u32,
    operands: [Slot; 3],
}

#[derive(Default)]
struct Draft {
    code: Vec<Drafted>,
    /// The position in `code` of each label.
    labels: Vec<u32>,
    /// For each register, whether it holds a variable that can be assigned.
    is_mutable: Vec<bool>,
    uniforms: Vec<u64>,
    setup: Vec<Instruction>,
    constants: FxHashMap<u64, Slot>,
    derived: FxHashMap<(Op, [u32; 3]), Slot>,
    private_bytes: u32,
    shared_bytes: u32,
}

struct Emitter<'k> {
    kernel: &'k Kernel,
    target: Target,
    draft: Draft,
    frame: stmt::Frame,
}

impl Draft {
    fn constant(&mut self, word: u64) -> Slot {
        *self.constants.entry(word).or_insert_with(|| {
            self.uniforms.push(word);
            Slot::Uniform(self.uniforms.len() as u32 - 1)
        })
    }

    fn register(&mut self) -> u32 {
        self.is_mutable.push(false);
        self.is_mutable.len() as u32 - 1
    }

    fn push<const N: usize>(&mut self, op: Op, to: u32, given: [Slot; N]) {
        debug_assert_eq!(op.operands(), N, "the operands of {op:?}");
        let operands = std::array::from_fn(|position| given.get(position).copied().unwrap_or(UNUSED));
        self.code.push(Drafted { op, to, operands });
    }

    /// The result of an instruction. The host computes it once for a launch if it is the same for all threads.
    fn compute<const N: usize>(&mut self, op: Op, given: [Slot; N]) -> Slot {
        let mut operands = [0; 3];
        let is_uniform = given.iter().zip(&mut operands).all(|(slot, number)| match *slot {
            Slot::Uniform(uniform) => {
                *number = uniform;
                true
            }
            Slot::Register(_) => false,
        });
        if is_uniform && op.class() == Class::Pure {
            return *self.derived.entry((op, operands)).or_insert_with(|| {
                let to = self.uniforms.len() as u32;
                self.uniforms.push(0);
                self.setup.push(Instruction { op, to, operands });
                Slot::Uniform(to)
            });
        }
        let to = self.register();
        self.push(op, to, given);
        Slot::Register(to)
    }

    /// An instruction whose second operand is a constant.
    fn compute_with(&mut self, op: Op, value: Slot, constant: u64) -> Slot {
        let constant = self.constant(constant);
        self.compute(op, [value, constant])
    }

    fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() as u32 - 1)
    }

    fn place(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.code.len() as u32;
    }
}
