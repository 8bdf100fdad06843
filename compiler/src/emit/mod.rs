//! Turns verified kernels into CUDA C, into machine code for the host, or into bytecode. Emitters know no SQL.

pub mod bytecode;
pub mod cuda;
#[cfg(feature = "llvm")]
pub mod llvm;
pub(crate) mod names;
#[cfg(test)]
mod tests;

use crate::kernel::Kernel;

/// The symbol of a kernel's entry. It holds only lower-case ASCII letters, digits and underscores.
pub fn entry_name(kernel: &Kernel) -> String {
    // No keyword, macro or function of CUDA or of the C library ends in this way.
    format!("{}_kernel", names::identifier(&kernel.entry.name))
}

/// The kernel under a name that no other of its program has, so that all can share a module.
fn numbered(position: usize, kernel: &Kernel) -> Kernel {
    let mut kernel = kernel.clone();
    kernel.entry.name = format!("k{position} {}", kernel.entry.name);
    kernel
}
