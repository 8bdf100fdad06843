//! Turns verified kernels into CUDA C, or into machine code for the host. Emitters know no SQL.

pub mod cuda;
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
