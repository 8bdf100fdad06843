//! Compiles kernels to machine code for this processor, through LLVM. A block has one thread and a warp one lane.
//!
//! Each compilation has an LLVM context of its own, so any number may run at once.

mod expr;
mod library;
mod link;
mod stmt;

use std::hash::BuildHasher;
use std::sync::OnceLock;

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, FileType, InitializationConfig, RelocMode, Target, TargetData, TargetMachine};
use rustc_hash::FxBuildHasher;

pub use self::link::MachineCode;
use super::numbered;
use crate::kernel::Kernel;
use crate::node::Math;
use crate::program::Program;
use crate::{Error, Result};

/// LLVM takes minutes to pack the straight-line code of hundreds of comparisons into vectors.
const MANY_PARAMS: usize = 256;
/// The stack that a kernel's arrays and calls may need.
const BASE_STACK_BYTES: usize = 512 << 10;

/// Compiles a kernel that passes [`Kernel::verify`], to an object file that ends in the size of the stack that it needs.
pub fn compile(kernel: &Kernel) -> Result<Vec<u8>> {
    let context = Context::create();
    let module = optimised(&context, &[kernel])?;
    // At worst each value has a place of its own.
    let stack_bytes = BASE_STACK_BYTES + instructions(&module) * size_of::<i128>();
    let object = host()?.machine()?.write_to_memory_buffer(&module, FileType::Object).map_err(Failure::from)?;
    Ok([object.as_slice(), &stack_bytes.to_le_bytes()].concat())
}

/// All that a kernel's object file depends on besides the kernel: this processor, LLVM, and this very code.
pub fn settings() -> Result<String> {
    let sources = [
        include_str!("mod.rs"),
        include_str!("expr.rs"),
        include_str!("stmt.rs"),
        include_str!("../../kernel/mod.rs"),
        include_str!("../../kernel/expr.rs"),
        include_str!("../../kernel/stmt.rs"),
    ];
    let (Host { cpu, features, .. }, version) = (host()?, inkwell::support::get_llvm_version());
    Ok(format!("{cpu} {features} {version:?} {} {}", FxBuildHasher.hash_one(sources), Math::NAMES.join(" ")))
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
            .create_target_machine(&triple, &self.cpu, &self.features, level, RelocMode::PIC, CodeModel::Small)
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
