//! Loads an object file from [`super::compile`] into this process, through LLVM's ORC.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use inkwell::llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use inkwell::llvm_sys::error::{LLVMConsumeError, LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::orc2::lljit::*;
use inkwell::llvm_sys::orc2::*;

use super::{Emitted, Failure, host, library};
use crate::Result;
use crate::emit::entry_name;
use crate::kernel::Kernel;

type Entry = unsafe extern "C" fn(arguments: *const u64, block: u32, blocks: u32);

/// A kernel's machine code, which is freed with this value.
pub struct MachineCode {
    entry: Entry,
    stack_bytes: usize,
    _jit: Jit,
}

struct Jit(LLVMOrcLLJITRef);

// SAFETY: this value holds the only reference to its JIT, and touches it only to drop it.
unsafe impl Send for Jit {}
// SAFETY: a shared reference reaches nothing.
unsafe impl Sync for Jit {}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the JIT is live, and its code is no longer running.
        unsafe { LLVMConsumeError(LLVMOrcDisposeLLJIT(self.0)) };
    }
}

impl MachineCode {
    /// # Safety
    /// `compiled` is what [`super::compile`] gave for this kernel, under the same [`super::settings`].
    pub unsafe fn load(kernel: &Kernel, compiled: &[u8]) -> Result<Self> {
        let (object, stack_bytes) = compiled.split_last_chunk().ok_or(Failure::from("an object file is empty"))?;
        let name = CString::new(entry_name(kernel)).map_err(Failure::from)?;
        host()?;
        let (mut jit, mut address) = (null_mut(), 0);
        // SAFETY: each pointer is to a live value, and the JIT takes over the symbols and the buffer. The object defines
        // its entry with the signature of `Entry`.
        unsafe {
            checked(LLVMOrcCreateLLJIT(&mut jit, null_mut()))?;
            let (jit, library) = (Jit(jit), LLVMOrcLLJITGetMainJITDylib(jit));
            let exported = LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8;
            let symbol = |(name, address): (&CStr, usize)| LLVMOrcCSymbolMapPair {
                Name: LLVMOrcLLJITMangleAndIntern(jit.0, name.as_ptr()),
                Sym: LLVMJITEvaluatedSymbol {
                    Address: address as u64,
                    Flags: LLVMJITSymbolFlags { GenericFlags: exported, TargetFlags: 0 },
                },
            };
            let mut routines: Vec<_> = library::routines().into_iter().map(symbol).collect();
            checked(LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(routines.as_mut_ptr(), routines.len())))?;
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(object.as_ptr().cast(), object.len(), name.as_ptr());
            checked(LLVMOrcLLJITAddObjectFile(jit.0, library, buffer))?;
            checked(LLVMOrcLLJITLookup(jit.0, &mut address, name.as_ptr()))?;
            let entry = std::mem::transmute::<u64, Entry>(address);
            Ok(Self { entry, stack_bytes: usize::from_le_bytes(*stack_bytes), _jit: jit })
        }
    }

    /// Runs some blocks of a grid of `count`, on a larger stack if need be. Many threads may do so at once.
    ///
    /// # Safety
    /// `arguments` has a word for each of the kernel's parameters, and they describe all the memory that it uses.
    pub unsafe fn run(&self, arguments: &[u64], blocks: impl Iterator<Item = u32>, count: u32) {
        // SAFETY: the code lives as long as `self`, and the caller vouches for the rest.
        let run = |block| unsafe { (self.entry)(arguments.as_ptr(), block, count) };
        stacker::maybe_grow(self.stack_bytes, 2 * self.stack_bytes, || blocks.for_each(run));
    }
}

/// # Safety
/// `error` is what a call of LLVM has just returned.
unsafe fn checked(error: LLVMErrorRef) -> Emitted {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: taking the message frees the error, and the message is copied before it is freed.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let failure = Failure::from(CStr::from_ptr(message).to_string_lossy());
        LLVMDisposeErrorMessage(message);
        Err(failure)
    }
}
