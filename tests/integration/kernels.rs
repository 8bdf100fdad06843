//! The kernel IR means the same on every device, and the devices keep the promises of `Queue`.

mod cache;
mod effects;
mod expressions;
mod faults;
mod queues;
mod statements;

use std::sync::LazyLock;

use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowNativeType, ToByteSlice};
use libtest_mimic::{Failed, Trial};
use planfuse::internals::{
    self, INTERPRETER, Interpreted, Interrupt, KernelCache, Memory, Queue, Region, keep_interpreter,
};
use planfuse::{ExecutionContext, Result};
use planfuse_compiler::kernel::{Builder, Expr, Prim, Special, Target, Ty, VarKind};
use planfuse_tests::{TestDevice, emulated_context_with, nvrtc_trial};

type Outcome = Result<(), Failed>;
pub type Test = fn(&ExecutionContext) -> Outcome;

macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[(&str, crate::kernels::Test)] = &[$((stringify!($test), $test)),*];
    };
}
pub(crate) use tests;

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let mut trials = cache::trials();
    for device in devices {
        let own = match device.name {
            "emulated" => faults::TESTS,
            "cuda" => queues::cuda::TESTS,
            _ => &[],
        };
        for (name, test) in queues::TESTS.iter().chain(own) {
            trials.push(device.trial_alone(&format!("kernels::{name}"), test));
        }
        for (name, test) in [expressions::TESTS, statements::TESTS, effects::TESTS].concat() {
            trials.push(device.trial(&format!("kernels::{name}"), test));
            let interpreted = move |context: &ExecutionContext| test(&context.clone().with_extension(Interpreting));
            trials.push(device.trial(&format!("kernels::{name}::interpreted"), interpreted));
            if device.name == "emulated" && device.context.is_ok() {
                trials
                    .push(nvrtc_trial(&format!("kernels::{name}::nvrtc"), move || test(&emulated_context_with(true))));
            }
        }
    }
    trials
}

/// Marks a context on which a [`Rig`] runs its kernel as bytecode.
struct Interpreting;

const UNINTERRUPTED: Interrupt = Interrupt { check: &|| Ok(()), halt_flag: None };

fn int(value: u32) -> Expr {
    Expr::int(Prim::U32, value)
}

/// A kernel being built, with the arguments that it will be launched with.
struct Rig<'c> {
    k: Builder,
    queue: &'c dyn Queue,
    /// Threads in a block, and lanes in a warp.
    threads: u32,
    lanes: u32,
    is_interpreted: bool,
    arguments: Vec<u64>,
    memories: Vec<Box<dyn Memory>>,
    outputs: Vec<Region>,
}

impl<'c> Rig<'c> {
    fn new(context: &'c ExecutionContext) -> Self {
        let queue = internals::queue(context);
        let (threads, lanes) = (if queue.target() == Target::Cpu { 1 } else { 64 }, queue.target().lanes());
        Self {
            k: Builder::default(),
            queue,
            threads,
            lanes,
            is_interpreted: context.extension::<Interpreting>().is_some(),
            arguments: vec![],
            memories: vec![],
            outputs: vec![],
        }
    }

    fn argument(&mut self, name: &str, ty: impl Into<Ty>, kind: VarKind, word: u64) -> Expr {
        self.arguments.push(word);
        self.k.parameter(name, ty.into(), kind)
    }

    fn copy(&mut self, bytes: &[u8]) -> Result<Region> {
        let memory = self.queue.allocate(bytes.len())?;
        let address = memory.address();
        self.queue.upload(address, bytes)?;
        self.memories.push(memory);
        Ok(Region { address, bytes: bytes.len() })
    }

    fn input<T: ArrowNativeType>(&mut self, name: &str, prim: Prim, values: &[T]) -> Result<Expr> {
        let region = self.copy(values.to_byte_slice())?;
        Ok(self.argument(name, Ty::Ptr(prim), VarKind::ReadOnly, region.address))
    }

    /// Zeroed memory that `run` brings back.
    fn output(&mut self, name: &str, prim: Prim, len: usize) -> Result<Expr> {
        let region = self.copy(&vec![0; len * prim.bytes() as usize])?;
        self.outputs.push(region);
        Ok(self.argument(name, Ty::Ptr(prim), VarKind::Fixed, region.address))
    }

    /// This thread's position in the grid, and the threads in the grid.
    fn grid(&self) -> (Expr, Expr) {
        let [thread, block, blocks] = [Special::Thread, Special::Block, Special::Blocks].map(Expr::special);
        (block * int(self.threads) + thread, blocks * int(self.threads))
    }

    fn run(self, blocks: u64) -> Result<Vec<Buffer>> {
        self.run_with(blocks, &UNINTERRUPTED)
    }

    fn run_with(self, blocks: u64, interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        static CACHE: LazyLock<KernelCache> = LazyLock::new(|| KernelCache::new(None));
        let kernel = self.k.finish("test", self.threads);
        let loaded = if self.is_interpreted {
            if self.queue.target() == Target::Cuda {
                keep_interpreter(self.queue.device(), self.queue.load(&[&INTERPRETER], &CACHE)?);
            }
            Interpreted::load(&kernel, self.queue.target())?.expect("a kernel without CUDA C")
        } else {
            self.queue.load(&[&kernel], &CACHE)?.remove(0)
        };
        self.queue.launch(&loaded, blocks, &self.arguments, interrupt)?;
        self.queue.download(&self.outputs, interrupt)
    }
}
