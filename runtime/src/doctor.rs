//! Looks at what planfuse needs of a machine, and says how to mend what is missing.

use crate::device::cuda::Card;
use crate::device::nvrtc::{Nvrtc, Wheel};
use crate::isolate::guard;
use crate::{DiskCache, ExecutionContext};

/// One thing that [`doctor`] looked at. The words may change between releases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// Such as `driver` or `cuda:0`.
    pub subject: String,
    /// What is there, or what is wrong.
    pub found: String,
    /// If something is amiss: a shell command that mends it, or that shows why, with a comment.
    pub remedy: Option<String>,
}

impl Finding {
    fn new(subject: &str, found: Result<String, impl ToString>, remedy: impl FnOnce() -> String) -> Self {
        let remedy = found.is_err().then(remedy);
        Self { subject: subject.into(), found: found.unwrap_or_else(|cause| cause.to_string()), remedy }
    }
}

/// Checks the driver, each card, NVRTC, the kernel cache and this build's features.
pub fn doctor() -> Vec<Finding> {
    let driver = guard(Card::driver);
    let (version, cards) = driver.clone().unwrap_or((0, 0));
    let described = driver.map(|_| format!("supports CUDA {}.{}", version / 1000, version % 1000 / 10));
    let remedy = match &described {
        Err(cause) if cause.to_string().contains("libcuda.so") => {
            "sudo ubuntu-drivers install  # on Debian: sudo apt-get install nvidia-driver; in a container: --gpus all"
        }
        _ => "nvidia-smi && unset CUDA_VISIBLE_DEVICES  # if nvidia-smi fails, restart to load the installed driver",
    };
    let mut findings = vec![Finding::new("driver", described, || remedy.into())];
    findings.extend((0..cards).map(|ordinal| card(ordinal, version)));
    let nvrtc = Nvrtc::get().map(|it| format!("{}.{}, from {}", it.version.0, it.version.1, it.file.display()));
    findings.push(Finding::new("NVRTC", nvrtc, || {
        install_nvrtc(if version / 1000 == 12 { Wheel::Cuda12 } else { Wheel::Cuda13 })
    }));
    findings.push(cache());
    let features = [("SQL", cfg!(feature = "sql")), ("the CPU device", cfg!(feature = "cpu"))];
    let features = features.map(|(name, present)| format!("{} {name}", if present { "with" } else { "without" }));
    let found = format!("{}, {}", env!("CARGO_PKG_VERSION"), features.join(", "));
    findings.push(Finding { subject: "planfuse".into(), found, remedy: None });
    findings
}

fn card(ordinal: usize, driver: i32) -> Finding {
    let subject = format!("cuda:{ordinal}");
    let Ok((card, context)) = Card::get(ordinal).and_then(|card| Ok((card, ExecutionContext::cuda(ordinal)?))) else {
        return Finding::new(&subject, Card::get(ordinal).map(|card| card.name.clone()), || "nvidia-smi".into());
    };
    let described =
        format!("{}, sm_{}, {:.1} GiB", card.name, card.arch, card.memory_bytes as f64 / f64::from(1 << 30));
    // A missing NVRTC has a finding of its own.
    let fits = if Nvrtc::get().is_ok() { context.load_compiler() } else { Ok(()) };
    let found = fits.map(|()| described.clone()).map_err(|cause| format!("{described}: {cause}"));
    let wheel = if driver / 1000 == 12 { None } else { Wheel::for_architecture(card.arch) };
    Finding::new(&subject, found, || install_nvrtc(wheel.unwrap_or(Wheel::Cuda12)))
}

fn install_nvrtc(wheel: Wheel) -> String {
    format!("{}  # plan files run without it", wheel.install_command())
}

fn cache() -> Finding {
    let found = DiskCache::usual().ok_or("there is no home folder to keep it in".into()).and_then(|cache| {
        let (path, mebibytes) = (cache.path().display(), |bytes: u64| bytes as f64 / f64::from(1 << 20));
        let writable = cache.open().and_then(|()| tempfile::tempfile_in(cache.path()));
        writable.map_err(|cause| format!("cannot keep compiled kernels in {path}: {cause}"))?;
        let kernels = cache.kernels().map_err(|cause| cause.to_string())?;
        let (used, limit) = (mebibytes(kernels.iter().map(|kernel| kernel.bytes).sum()), mebibytes(cache.limit()));
        Ok::<_, String>(format!("{path}: {} kernels, {used:.1} of {limit:.0} MiB", kernels.len()))
    });
    Finding::new("cache", found, || {
        "export PLANFUSE_CACHE_DIR=\"$(mktemp -d)\"  # or any folder that is yours alone".into()
    })
}
