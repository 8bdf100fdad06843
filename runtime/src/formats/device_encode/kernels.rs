//! When an encoder's kernels are compiled. They are no part of a plan file, and only a write loads them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::kernel::Kernel;

use super::{check_types, even_slices};
use crate::Result;
use crate::device::nvrtc::Nvrtc;
use crate::device::{Interrupt, KernelCache, Loaded, OnDisk, Queue, fingerprint, write_words};
use crate::formats::encode::EncodeOptions;

/// The host encodes a smaller result in about the time that it takes to load the kernels.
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
pub(in crate::formats) use kernel;

/// One encoder's kernels, for one write.
pub(in crate::formats) struct Kernels {
    sources: &'static [Arc<Kernel>],
    cache: Arc<KernelCache>,
    loaded: Mutex<Option<Arc<[Loaded]>>>,
    /// Whether the disk cache knew them all before this write asked for them.
    was_on_disk: OnceLock<bool>,
    /// The bytes of the result that have been offered so far.
    offered: AtomicUsize,
    is_forced: bool,
    types: Result<(), &'static str>,
}

impl Kernels {
    pub fn new(
        sources: &'static [Arc<Kernel>],
        options: &EncodeOptions,
        cache: &Arc<KernelCache>,
        queue: &dyn Queue,
    ) -> Self {
        let kernels = Self {
            sources,
            cache: cache.clone(),
            loaded: Mutex::default(),
            was_on_disk: OnceLock::new(),
            offered: AtomicUsize::new(0),
            is_forced: options.always_on_device,
            types: check_types(&options.schema),
        };
        // They can compile while the query runs, but the result may be too small to be worth loading NVRTC for.
        if kernels.types.is_ok() && Nvrtc::is_loaded() {
            kernels.request(Duration::ZERO, queue);
        }
        kernels
    }

    /// As [`DeviceEncoder::slice_rows`](crate::formats::encode::DeviceEncoder::slice_rows), for slices of up to
    /// `slice_bytes`.
    pub fn slice_rows(&self, rows: usize, row_bytes: usize, slice_bytes: usize) -> Result<usize, &'static str> {
        self.types?;
        let bytes = rows.saturating_mul(row_bytes);
        self.offered.fetch_add(bytes, Relaxed);
        (self.is_forced || bytes >= WORTH_LOADING)
            .then(|| even_slices(rows, row_bytes, slice_bytes))
            .ok_or("the result is small")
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

    /// Gives the reason instead, while the host would be done before they are compiled.
    pub fn on<'a>(&self, queue: &'a dyn Queue) -> Result<Result<Launcher<'a>, &'static str>> {
        let is_wanted = self.is_forced || self.offered.load(Relaxed) >= WORTH_COMPILING;
        let mut known = self.loaded.lock();
        let loaded = match &*known {
            Some(loaded) => loaded.clone(),
            None if is_wanted || self.request(Duration::MAX, queue) => {
                let sources = self.sources.iter().map(Arc::as_ref).collect_vec();
                known.insert(queue.load(&sources, &self.cache)?.into()).clone()
            }
            None => return Ok(Err("its kernels are still being compiled")),
        };
        Ok(Ok(Launcher { loaded, queue }))
    }
}

/// An encoder's kernels, ready to launch on a queue. They are numbered as their sources are.
pub(in crate::formats) struct Launcher<'a> {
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
