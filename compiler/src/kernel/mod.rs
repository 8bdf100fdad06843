//! The kernel IR: a small typed language with structured control flow, in which operators are written once.
//!
//! A kernel runs as a grid of blocks. On a GPU a block is some warps of 32 lanes. On the CPU a block is one call on
//! one thread and a warp has one lane, so barriers do nothing and a shuffle returns its own value. The IR knows no SQL.

mod automaton;
mod build;
mod expr;
mod stmt;
mod tagged;
mod text;
mod verify;
mod walk;

pub use automaton::{Automaton, PatternError};
pub use build::{Build, Builder, Variable};
pub use expr::{Binary, Compare, Expr, ExprKind, Operand, Prim, Special, Ty, Unary};
use serde::{Deserialize, Serialize};
pub use stmt::{Atomic, Effect, Space, Stmt};
pub use tagged::{Preference, Search, TaggedAutomaton};

/// What a kernel's arrays in [`Space::Shared`] may take in all, each rounded up to 16 bytes.
pub(crate) const SHARED_BYTES: u64 = 48 << 10;

/// The kind of processor that a kernel is scheduled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    Cuda,
    Cpu,
}

impl Target {
    /// The lanes of a warp.
    pub fn lanes(self) -> u32 {
        match self {
            Self::Cuda => 32,
            Self::Cpu => 1,
        }
    }
}

/// A position in [`Function::vars`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Var(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct VarInfo {
    /// Any text, perhaps the user's, and not unique. Emitters make an identifier of it.
    pub name: String,
    pub ty: Ty,
    pub kind: VarKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum VarKind {
    /// Set once.
    Fixed,
    /// May be the target of [`Stmt::Assign`].
    Mutable,
    /// A kernel's pointer parameter to memory that nothing writes while the kernel runs.
    ReadOnly,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// Any text. Emitters make an identifier of it.
    pub name: String,
    pub params: Vec<Var>,
    pub result: Option<Ty>,
    pub vars: Vec<VarInfo>,
    pub body: Vec<Stmt>,
    /// In place of a body: CUDA C from the list of parameters on.
    pub foreign: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    /// Has no result. Each parameter is a pointer or a 32- or 64-bit number, and a launch passes it in the low bytes
    /// of a 64-bit word.
    pub entry: Function,
    /// What [`Effect::Call`] names by position. A function calls only earlier ones.
    pub functions: Vec<Function>,
    /// Threads in a block: 1 on the CPU, else a multiple of 32.
    pub block_threads: u32,
    /// CUDA C that defines the entry, for a kernel that is written by hand. The entry then has only its parameters.
    pub template: Option<String>,
}

impl Kernel {
    /// How many statements it has, with those of a function counted once.
    pub fn size(&self) -> usize {
        self.functions.iter().chain([&self.entry]).flat_map(Function::statements).count()
    }

    /// For GPUs alone. Each parameter takes a whole word.
    pub fn from_template(name: &str, params: usize, block_threads: u32, template: String) -> Self {
        let mut builder = Builder::default();
        (0..params).for_each(|_| drop(builder.parameter("word", Prim::U64.into(), VarKind::Fixed)));
        Self { template: Some(template), ..builder.finish(name, block_threads) }
    }
}
