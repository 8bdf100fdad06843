//! Compiles kernels to machine code for this processor, through LLVM. A block has one thread and a warp one lane.
//!
//! Each compilation has an LLVM context of its own, so any number may run at once.

mod expr;
mod library;
mod stmt;

use std::sync::OnceLock;

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::execution_engine::ExecutionEngine;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, InitializationConfig, RelocMode, Target, TargetData, TargetMachine};

use super::{entry_name, numbered};
use crate::kernel::{Effort, Kernel};
use crate::program::Program;
use crate::{Error, Result};

/// LLVM takes minutes to pack the straight-line code of hundreds of comparisons into vectors.
const MANY_PARAMS: usize = 256;
/// The optimiser's time grows with the square of a kernel's size, and takes seconds from here on.
const HUGE_INSTRUCTIONS: usize = 10_000;
/// The stack that a kernel's arrays and calls may need.
const BASE_STACK_BYTES: usize = 512 << 10;

type Entry = unsafe extern "C" fn(arguments: *const u64, block: u32, blocks: u32);

/// A kernel's machine code, which is freed with this value.
pub struct MachineCode {
    entry: Entry,
    stack_bytes: usize,
    // Fields drop in this order, and the engine borrows the context.
    _engine: ExecutionEngine<'static>,
    _context: Context,
}

// SAFETY: this value holds the only references to its context and engine, and touches them only to drop them.
unsafe impl Send for MachineCode {}
// SAFETY: a shared reference reaches only the address of the code, which never changes.
unsafe impl Sync for MachineCode {}

impl MachineCode {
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

/// Compiles a kernel that passes [`Kernel::verify`].
pub fn compile(kernel: &Kernel) -> Result<MachineCode> {
    let context = Context::create();
    let module = emitted(&context, &[kernel])?;
    let mut size = instructions(&module);
    let is_worth_optimising = match kernel.effort {
        Effort::Least => false,
        Effort::Bounded => size <= HUGE_INSTRUCTIONS,
        Effort::Full => true,
    };
    if is_worth_optimising {
        optimise(&module, &[kernel])?;
        size = instructions(&module);
    }
    let level = if is_worth_optimising { OptimizationLevel::Default } else { OptimizationLevel::None };
    // At worst each value has a place of its own.
    let stack_bytes = BASE_STACK_BYTES + size * size_of::<i128>();
    let engine = module.create_jit_execution_engine(level).map_err(Failure::from)?;
    library::link(&module, &engine);
    let address = engine.get_function_address(&entry_name(kernel)).map_err(Failure::from)?;
    drop(module);
    // SAFETY: the module defines its entry with this signature.
    let entry = unsafe { std::mem::transmute::<usize, Entry>(address) };
    // SAFETY: the engine refers to LLVM's context on the heap, not to the handle that moves, and drops before it.
    let engine = unsafe { std::mem::transmute::<ExecutionEngine<'_>, ExecutionEngine<'static>>(engine) };
    Ok(MachineCode { entry, stack_bytes, _engine: engine, _context: context })
}

/// The optimised LLVM IR of a kernel that passes [`Kernel::verify`], whatever its [`Effort`].
pub fn text(kernel: &Kernel) -> Result<String> {
    let context = Context::create();
    Ok(optimised(&context, &[kernel])?.to_string())
}

/// All of a program's kernels as one module. The entry of launch `n` starts with `kn_`.
pub fn module(program: &Program) -> Result<String> {
    let kernels: Vec<_> =
        program.launches.iter().enumerate().map(|(at, launch)| numbered(at, &launch.kernel)).collect();
    let context = Context::create();
    Ok(optimised(&context, &kernels.iter().collect::<Vec<_>>())?.to_string())
}

/// Whatever LLVM or inkwell reports. For a verified kernel it is a bug of ours.
struct Failure(String);

type Emitted<T = ()> = Result<T, Failure>;

impl<E: std::fmt::Display> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::internal(format!("LLVM: {}", failure.0))
    }
}

struct Host {
    cpu: String,
    features: String,
    data_layout: String,
}

impl Host {
    fn detect() -> Emitted<Self> {
        Target::initialize_native(&InitializationConfig::default())?;
        let (cpu, features) = (TargetMachine::get_host_cpu_name(), TargetMachine::get_host_cpu_features());
        let host = Self { cpu: cpu.to_string(), features: features.to_string(), data_layout: String::new() };
        let data_layout = host.machine()?.get_target_data().get_data_layout().as_str().to_string_lossy().into();
        Ok(Self { data_layout, ..host })
    }

    fn machine(&self) -> Emitted<TargetMachine> {
        let (triple, level) = (TargetMachine::get_default_triple(), OptimizationLevel::Default);
        Ok(Target::from_triple(&triple)?
            .create_target_machine(&triple, &self.cpu, &self.features, level, RelocMode::Default, CodeModel::JITDefault)
            .ok_or("this processor is not supported")?)
    }
}

fn host() -> Emitted<&'static Host> {
    static HOST: OnceLock<Result<Host, String>> = OnceLock::new();
    Ok(HOST.get_or_init(|| Host::detect().map_err(|failure| failure.0)).as_ref()?)
}

fn optimised<'c>(context: &'c Context, kernels: &[&Kernel]) -> Emitted<Module<'c>> {
    let module = emitted(context, kernels)?;
    optimise(&module, kernels).map(|()| module)
}

fn emitted<'c>(context: &'c Context, kernels: &[&Kernel]) -> Emitted<Module<'c>> {
    if let Some(kernel) = kernels.iter().find(|kernel| kernel.block_threads != 1) {
        return Err(format!("a block on the CPU has one thread, not {}", kernel.block_threads).into());
    }
    let (host, module) = (host()?, context.create_module("planfuse"));
    module.set_triple(&TargetMachine::get_default_triple());
    module.set_data_layout(&TargetData::create(&host.data_layout).get_data_layout());
    kernels.iter().try_for_each(|kernel| stmt::define(context, &module, host, kernel))?;
    module.verify()?;
    Ok(module)
}

fn instructions(module: &Module) -> usize {
    let blocks = module.get_functions().flat_map(|function| function.get_basic_blocks());
    blocks.map(|block| block.get_instructions().count()).sum()
}

fn optimise(module: &Module, kernels: &[&Kernel]) -> Emitted {
    // The level alone decides whether LLVM vectorises, whatever the options say.
    let packs = kernels.iter().all(|kernel| kernel.entry.params.len() <= MANY_PARAMS);
    let passes = if packs { "default<O2>" } else { "default<O1>" };
    Ok(module.run_passes(passes, &host()?.machine()?, PassBuilderOptions::create())?)
}
