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
use inkwell::targets::{CodeModel, InitializationConfig, RelocMode, Target, TargetMachine};

use super::{entry_name, numbered};
use crate::kernel::Kernel;
use crate::program::Program;
use crate::{Error, Result};

/// LLVM takes minutes to pack the straight-line code of hundreds of comparisons into vectors.
const MOST_PACKED_PARAMS: usize = 256;

/// Runs one block of a grid. `arguments` holds a word for each of the kernel's parameters.
pub type Entry = unsafe extern "C" fn(arguments: *const u64, block: u32, blocks: u32);

/// A kernel's machine code, which is freed with this value.
pub struct MachineCode {
    entry: Entry,
    // Fields drop in this order, and the engine borrows the context.
    _engine: ExecutionEngine<'static>,
    _context: Context,
}

// SAFETY: this value holds the only references to its context and engine, and touches them only to drop them.
unsafe impl Send for MachineCode {}
// SAFETY: a shared reference reaches only the address of the code, which never changes.
unsafe impl Sync for MachineCode {}

impl MachineCode {
    /// May be called on many threads at once, for as long as `self` lives.
    pub fn entry(&self) -> Entry {
        self.entry
    }
}

/// Compiles a kernel that passes [`Kernel::verify`].
pub fn compile(kernel: &Kernel) -> Result<MachineCode> {
    let context = Context::create();
    let module = optimised(&context, &[kernel])?;
    let engine = module.create_jit_execution_engine(OptimizationLevel::Default).map_err(Failure::from)?;
    library::link(&module, &engine);
    let address = engine.get_function_address(&entry_name(kernel)).map_err(Failure::from)?;
    drop(module);
    // SAFETY: the module defines its entry with this signature.
    let entry = unsafe { std::mem::transmute::<usize, Entry>(address) };
    // SAFETY: the engine refers to LLVM's context on the heap, not to the handle that moves, and drops before it.
    let engine = unsafe { std::mem::transmute::<ExecutionEngine<'_>, ExecutionEngine<'static>>(engine) };
    Ok(MachineCode { entry, _engine: engine, _context: context })
}

/// The optimised LLVM IR of a kernel that passes [`Kernel::verify`].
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
}

fn host() -> Emitted<&'static Host> {
    static HOST: OnceLock<Result<Host, String>> = OnceLock::new();
    let host = HOST.get_or_init(|| {
        Target::initialize_native(&InitializationConfig::default())?;
        let (cpu, features) = (TargetMachine::get_host_cpu_name(), TargetMachine::get_host_cpu_features());
        Ok(Host { cpu: cpu.to_string(), features: features.to_string() })
    });
    Ok(host.as_ref()?)
}

fn optimised<'c>(context: &'c Context, kernels: &[&Kernel]) -> Emitted<Module<'c>> {
    if let Some(kernel) = kernels.iter().find(|kernel| kernel.block_threads != 1) {
        return Err(format!("a block on the CPU has one thread, not {}", kernel.block_threads).into());
    }
    let (host, triple, level) = (host()?, TargetMachine::get_default_triple(), OptimizationLevel::Default);
    let machine = Target::from_triple(&triple)?
        .create_target_machine(&triple, &host.cpu, &host.features, level, RelocMode::Default, CodeModel::JITDefault)
        .ok_or("this processor is not supported")?;
    let module = context.create_module("planfuse");
    module.set_triple(&triple);
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    kernels.iter().try_for_each(|kernel| stmt::define(context, &module, host, kernel))?;
    module.verify()?;
    // The level alone decides whether LLVM vectorises, whatever the options say.
    let packs = kernels.iter().all(|kernel| kernel.entry.params.len() <= MOST_PACKED_PARAMS);
    module.run_passes(if packs { "default<O2>" } else { "default<O1>" }, &machine, PassBuilderOptions::create())?;
    Ok(module)
}
