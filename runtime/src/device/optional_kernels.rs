//! When to compile kernels whose work the host can do too, as an encoder's. They are no part of a plan file.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::kernel::Kernel;

use crate::Result;
use crate::device::nvrtc::Nvrtc;
use crate::device::{Interrupt, KernelCache, Loaded, OnDisk, Queue, fingerprint, write_words};

/// The host is done with a smaller result in about the time that it takes to load the kernels.
const WORTH_LOADING: usize = 4 << 20;
/// The host takes longer over a result of this size than the kernels take to compile.
const WORTH_COMPILING: usize = 256 << 20;

/// A kernel with so many parameters, from these files. Any text before the semicolon comes first.
macro_rules! kernel {
    ($($first:expr;)? => $name:literal, $params:literal: $($file:literal)*) => {{
        let files = concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../codegen_templates/scan/block.cuh")),
            $("\n", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../codegen_templates/", $file))),*
        );
        Kernel::from_template($name, $params, 256, [$($first,)? files].concat())
    }};
}
pub(crate) use kernel;

/// One set of kernels, for one result.
pub(crate) struct OptionalKernels {
    sources: &'static [Arc<Kernel>],
    cache: Arc<KernelCache>,
    loaded: Mutex<Option<Arc<[Loaded]>>>,
    /// Whether the disk cache knew them all before this result asked for them.
    was_on_disk: OnceLock<bool>,
    /// The bytes of the result that have been offered so far.
    offered: AtomicUsize,
    is_forced: bool,
}

impl OptionalKernels {
    /// If they are forced, they take a result of any size, and are waited for.
    pub fn new(sources: &'static [Arc<Kernel>], is_forced: bool, cache: &Arc<KernelCache>) -> Self {
        Self {
            sources,
            cache: cache.clone(),
            loaded: Mutex::default(),
            was_on_disk: OnceLock::new(),
            offered: AtomicUsize::new(0),
            is_forced,
        }
    }

    /// They can compile while the query runs, but the result may be too small to be worth loading NVRTC for.
    pub fn request_early(&self, queue: &dyn Queue) {
        if Nvrtc::is_loaded() {
            self.request(Duration::ZERO, queue);
        }
    }

    /// Counts some bytes of the result, and says whether they are enough for the device.
    pub fn offer(&self, bytes: usize) -> bool {
        self.offered.fetch_add(bytes, Relaxed);
        self.is_forced || bytes >= WORTH_LOADING
    }

    /// Asks the background for those that are missing, whose absence costs about so much. Says whether to wait for them.
    fn request(&self, cost: Duration, queue: &dyn Queue) -> bool {
        let Some(compiler) = queue.compiler() else { return true };
        let digests = self.sources.iter().map(|source| (source, fingerprint(source)));
        let missing = digests.filter(|(_, digest)| !self.cache.has_compiled(&compiler, *digest)).collect_vec();
        // If the disk has only a source, an earlier process ended before that was compiled, and so might this one.
        let was_on_disk = *self.was_on_disk.get_or_init(|| {
            let found = missing.iter().map(|(source, _)| self.cache.look_on_disk(&compiler, source)).collect_vec();
            found.iter().all(|found| matches!(found, Ok(OnDisk::MachineCode | OnDisk::Source)))
        });
        for (source, digest) in &missing {
            self.cache.compile_later((compiler.clone(), *digest), cost, source, |it| it);
        }
        missing.is_empty() || was_on_disk
    }

    /// Nothing, while the host would be done before they are compiled.
    pub fn on<'a>(&self, queue: &'a dyn Queue) -> Result<Option<Launcher<'a>>> {
        let is_wanted = self.is_forced || self.offered.load(Relaxed) >= WORTH_COMPILING;
        let mut known = self.loaded.lock();
        let loaded = match &*known {
            Some(loaded) => loaded.clone(),
            None if is_wanted || self.request(Duration::MAX, queue) => {
                let sources = self.sources.iter().map(Arc::as_ref).collect_vec();
                known.insert(queue.load(&sources, &self.cache)?.into()).clone()
            }
            None => return Ok(None),
        };
        Ok(Some(Launcher { loaded, queue }))
    }
}

/// Kernels that are ready to launch on a queue. They are numbered as their sources are.
pub(crate) struct Launcher<'a> {
    loaded: Arc<[Loaded]>,
    pub queue: &'a dyn Queue,
}

impl Launcher<'_> {
    pub fn launch(&self, kernel: usize, blocks: u64, arguments: &[u64]) -> Result<()> {
        self.queue.launch(&self.loaded[kernel], blocks, arguments, &Interrupt::NEVER)
    }

    /// Gives each job a block. The kernel's parameters are the jobs' address, their number, and then the others.
    pub fn run<const WORDS: usize>(&self, kernel: usize, jobs: &[[u64; WORDS]], others: &[u64]) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        let (list, count) = (write_words(jobs.as_flattened(), self.queue)?, jobs.len() as u64);
        self.launch(kernel, count, &[&[list.address(), count], others].concat())
    }
}
