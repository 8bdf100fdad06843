//! What the integration tests share: the devices and modes that they run in, and tables for the reference interpreter.
//!
//! | variable | effect |
//! |---|---|
//! | `PLANFUSE_TEST_DEVICES=cpu,cuda` | Only these devices, and one that is missing fails instead of being ignored. |
//! | `PLANFUSE_TEST_NVRTC=1` | The emulated device also compiles each kernel with NVRTC, for `sm_90`. |
//! | `PLANFUSE_TEST_SAMPLE=1` | Each topic runs in only some of its modes. The other trials are ignored. |
//! | `PLANFUSE_TEST_SAMPLE=emulated-sql` | The same, but only for the topics of SQL on the emulated device. |

mod database;
mod emulated;
mod manual;
mod mode;
mod render;
mod sample;

use std::env;
use std::sync::{Arc, LazyLock, RwLock};

use libtest_mimic::{Completion, Failed, Trial};
use planfuse::internals::{KernelCache, context_from_queue};
use planfuse::{Error, ExecutionContext};
use planfuse_compiler::kernel::Builder;

pub use crate::database::{Database, Rows, Strings, rows_of};
use crate::emulated::{Emulated, Toolchain};
pub use crate::mode::Mode;
pub use crate::render::{render, render_batches};
pub use crate::sample::sample;

static GPU: RwLock<()> = RwLock::new(());

/// A context that runs kernels' CUDA C on the host. It needs g++.
pub fn emulated_context() -> ExecutionContext {
    emulated_context_with(env::var("PLANFUSE_TEST_NVRTC").is_ok_and(|value| value == "1"))
}

/// As [`emulated_context`]. With `nvrtc`, a kernel that NVRTC refuses fails to load.
pub fn emulated_context_with(nvrtc: bool) -> ExecutionContext {
    context_from_queue(Arc::new(Emulated::new(nvrtc)))
}

/// A device that tests run on, or the reason that this machine lacks it.
#[derive(Clone, Debug)]
pub struct TestDevice {
    /// `cpu`, `emulated` or `cuda`.
    pub name: &'static str,
    pub context: Result<ExecutionContext, String>,
}

impl TestDevice {
    /// # Panics
    /// If `PLANFUSE_TEST_DEVICES` names a device that is unknown or missing.
    pub fn all() -> Vec<Self> {
        let Ok(chosen) = env::var("PLANFUSE_TEST_DEVICES") else {
            return ["cpu", "emulated", "cuda"].map(Self::named).into();
        };
        let present = |device: &Self| assert!(device.context.is_ok(), "PLANFUSE_TEST_DEVICES asks for {device:?}");
        chosen.split(',').map(Self::named).inspect(present).collect()
    }

    fn named(name: &str) -> Self {
        let (name, context) = match name {
            "cpu" => ("cpu", Ok(ExecutionContext::cpu())),
            "emulated" => ("emulated", Toolchain::is_present().map(|()| emulated_context())),
            "cuda" => ("cuda", ExecutionContext::cuda(0).map_err(|cause| cause.to_string())),
            _ => panic!("there is no test device {name:?}"),
        };
        Self { name, context }
    }

    /// This device, but missing wherever NVRTC is.
    pub fn with_nvrtc(&self) -> Self {
        Self { name: self.name, context: missing_nvrtc().map_or_else(|| self.context.clone(), Err) }
    }

    /// A trial called `NAME::DEVICE`. Where the device is missing it is ignored, with the reason.
    pub fn trial(
        &self,
        name: &str,
        test: impl FnOnce(&ExecutionContext) -> Result<(), Failed> + Send + 'static,
    ) -> Trial {
        self.trial_holding(|| GPU.read(), name, test)
    }

    /// As [`Self::trial`], with the GPU to itself. For tests that interrupt a kernel: the driver may make a thread
    /// that loads a kernel wait for running ones, and make all other threads wait for that thread.
    pub fn trial_alone(
        &self,
        name: &str,
        test: impl FnOnce(&ExecutionContext) -> Result<(), Failed> + Send + 'static,
    ) -> Trial {
        self.trial_holding(|| GPU.write(), name, test)
    }

    fn trial_holding<Guard: 'static>(
        &self,
        lock_gpu: fn() -> Guard,
        name: &str,
        test: impl FnOnce(&ExecutionContext) -> Result<(), Failed> + Send + 'static,
    ) -> Trial {
        let (context, is_gpu) = (self.context.clone(), self.name == "cuda");
        Trial::ignorable_test(format!("{name}::{}", self.name), move || match context {
            Ok(context) => {
                let _guard = is_gpu.then(lock_gpu);
                test(&context).map(|()| Completion::Completed)
            }
            Err(reason) => Ok(Completion::ignored_with(reason)),
        })
    }
}

/// Why NVRTC cannot be used, if it cannot.
fn missing_nvrtc() -> Option<String> {
    static PROBE: LazyLock<planfuse::Result<()>> =
        LazyLock::new(|| KernelCache::new(None).cubin(&Builder::default().finish("probe", 32), "sm_90").map(drop));
    if let Err(Error::Unavailable(reason)) = &*PROBE { Some(reason.clone()) } else { None }
}

/// A trial that needs NVRTC but no GPU. Where NVRTC is missing it is ignored, with the reason.
pub fn nvrtc_trial(name: &str, test: impl FnOnce() -> Result<(), Failed> + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || match missing_nvrtc() {
        Some(reason) => Ok(Completion::ignored_with(reason)),
        None => test().map(|()| Completion::Completed),
    })
}
