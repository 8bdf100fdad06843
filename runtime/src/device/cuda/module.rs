//! A cubin, or PTX, loaded on a card.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use arrow::buffer::MutableBuffer;
use cudarc::driver::sys::CUfunction_attribute::{
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CU_FUNC_ATTRIBUTE_NUM_REGS,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
};
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaStream, sys};
use planfuse_compiler::emit::cuda::MOST_PARAMS;
use planfuse_compiler::emit::entry_name;
use planfuse_compiler::kernel::Kernel;

use super::card::{Card, Doing};
use super::current::Entered;
use crate::device::check_arguments;
use crate::device::interpreter::Grid;
use crate::{Error, Result};

pub struct Module {
    card: &'static Card,
    module: sys::CUmodule,
    function: sys::CUfunction,
    params: usize,
    block_threads: u32,
    /// How many blocks the card runs at once.
    resident_blocks: u64,
    /// The size of one thread's stack.
    pub stack_bytes: usize,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Module {}
// SAFETY: as above, and nothing changes them after loading.
unsafe impl Sync for Module {}

impl Module {
    pub fn load(card: &'static Card, kernel: &Kernel, image: &[u8]) -> Result<Self> {
        let name = CString::new(entry_name(kernel)).map_err(Error::internal)?;
        let (_entered, mut module) = (card.enter()?, null_mut());
        // The copy is aligned, and ends in the NUL that PTX needs.
        let mut copy = MutableBuffer::new(image.len() + 1);
        copy.extend_from_slice(image);
        copy.push(0_u8);
        // SAFETY: the bytes are a whole image, from NVRTC or matching its checksum. The driver copies them.
        let status = unsafe { sys::cuModuleLoadData(&mut module, copy.as_ptr().cast()) };
        status.doing("load a kernel").map_err(|cause| match status {
            CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION
            | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
            | CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND
            | CUresult::CUDA_ERROR_JIT_COMPILATION_DISABLED => {
                Error::Unavailable(format!("{cause}; update the driver, or compile with --arch sm_{}", card.arch))
            }
            _ => cause,
        })?;
        let (params, block_threads) = (kernel.entry.params.len(), kernel.block_threads);
        let mut loaded =
            Self { card, module, function: null_mut(), params, block_threads, resident_blocks: 0, stack_bytes: 0 };
        // SAFETY: the module is loaded, and the pointer is to a live variable.
        unsafe { sys::cuModuleGetFunction(&mut loaded.function, module, name.as_ptr()) }
            .doing("find a kernel's entry")?;
        if kernel.template.is_some() {
            let spare = card.most_shared_bytes - loaded.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
            // SAFETY: the function is loaded.
            unsafe {
                sys::cuFuncSetAttribute(loaded.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, spare as i32)
            }
            .doing("allow a kernel more shared memory")?;
        }
        loaded.resident_blocks = loaded.resident_blocks(block_threads, 0)?;
        loaded.stack_bytes = loaded.attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as usize;
        Ok(loaded)
    }

    /// How many such blocks the card runs at once.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> Result<u64> {
        let (_entered, mut each) = (self.card.enter()?, 0);
        // SAFETY: the function is loaded, and the pointer is to a live variable.
        unsafe {
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut each,
                self.function,
                threads as i32,
                shared_bytes as usize,
            )
        }
        .doing("size a kernel's grid")?;
        Ok(self.card.multiprocessors * each.max(1) as u64)
    }

    /// The kernel's own blocks: as many as are wanted, but no more than run at once.
    pub fn grid(&self, blocks: u64) -> Grid {
        Grid {
            blocks: blocks.clamp(1, self.resident_blocks) as u32,
            block_threads: self.block_threads,
            shared_bytes: 0,
        }
    }

    pub fn registers(&self) -> Result<u32> {
        self.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)
    }

    fn attribute(&self, attribute: sys::CUfunction_attribute) -> Result<u32> {
        let (_entered, mut value) = (self.card.enter()?, 0);
        // SAFETY: the function is loaded, and the pointer is to a live variable.
        unsafe { sys::cuFuncGetAttribute(&mut value, attribute, self.function) }.doing("describe a kernel")?;
        Ok(value as u32)
    }

    /// If there are over [`MOST_PARAMS`] arguments, `later` is the address of a copy of the rest.
    pub fn launch(
        &self,
        stream: &CudaStream,
        Grid { blocks, block_threads, shared_bytes }: Grid,
        arguments: &[u64],
        later: Option<u64>,
        entered: &Entered,
    ) -> Result<()> {
        check_arguments(self.params, arguments)?;
        self.card.stacks.grow_to(self.stack_bytes, entered)?;
        let (function, stream) = (self.function, stream.cu_stream());
        // The driver reads each parameter's size from its word, and the low bytes come first.
        let passed = arguments.iter().take(MOST_PARAMS).chain(&later);
        let mut words: Vec<*mut c_void> = passed.map(|word| (&raw const *word).cast_mut().cast()).collect();
        let words = if words.is_empty() { null_mut() } else { words.as_mut_ptr() };
        // SAFETY: there is a word for each parameter, and the kernel stays within what they describe.
        unsafe {
            sys::cuLaunchKernel(function, blocks, 1, 1, block_threads, 1, 1, shared_bytes, stream, words, null_mut())
        }
        .doing("launch a kernel")
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Ok(_entered) = self.card.enter() {
            // SAFETY: the module is loaded, and the driver lets its running kernels finish.
            unsafe { sys::cuModuleUnload(self.module) };
        }
    }
}
