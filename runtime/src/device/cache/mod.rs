//! Compiled kernels, in memory for every device and on disk for CUDA.

mod disk;
#[warn(missing_docs)]
mod folder;
mod memo;

use std::env;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use planfuse_compiler::emit;
use planfuse_compiler::kernel::Kernel;
use sha2::{Digest as _, Sha256};

use self::disk::Disk;
pub use self::folder::{CachedKernel, DiskCache};
use self::memo::Memo;
use super::nvrtc::Nvrtc;
use super::{CodeSource, DeviceCode, DeviceId, Images, Loaded};
use crate::isolate::guard;
use crate::profiling::nvtx_range;
use crate::{Error, Result};

/// NVRTC and LLVM recurse over a kernel's nesting. Only the pages that they touch cost anything.
const COMPILER_STACK: usize = 256 << 20;

/// How many kernels stay in memory, besides those of prepared queries.
const MOST_KERNELS: usize = 4096;
/// LLVM keeps over half a megabyte with each.
const MOST_CPU_KERNELS: usize = 1024;

type Digest = [u8; 32];

/// Compiled kernels. However many threads ask for a kernel, it is compiled once.
pub struct KernelCache {
    disk: Option<Disk>,
    loaded: Memo<(DeviceId, Digest), DeviceCode>,
    loaded_on_cpu: Memo<(DeviceId, Digest), DeviceCode>,
    cubins: Memo<(String, Digest), CachedCubin>,
    compiled: AtomicU64,
    found_on_disk: AtomicU64,
    found_in_memory: AtomicU64,
}

/// How the requests for kernels have been met so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct CacheStats {
    /// The kernels that NVRTC or LLVM compiled.
    pub compiled: u64,
    /// The kernels that were found in the [`DiskCache`].
    pub found_on_disk: u64,
    /// Already loaded by the session.
    pub found_in_memory: u64,
}

/// A kernel's machine code for one GPU architecture. It has no paths if the cache could not keep it on disk.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CachedCubin {
    pub bytes: Arc<[u8]>,
    pub source_path: Option<PathBuf>,
    pub cubin_path: Option<PathBuf>,
}

impl KernelCache {
    /// Without a directory, kernels are kept in memory only. The directory is made on first use.
    pub fn new(directory: Option<PathBuf>) -> Self {
        Self::on_disk(directory.map(DiskCache::at))
    }

    pub fn on_disk(disk: Option<DiskCache>) -> Self {
        Self {
            disk: disk.map(Disk::new),
            loaded: Memo::new(MOST_KERNELS),
            loaded_on_cpu: Memo::new(MOST_CPU_KERNELS),
            cubins: Memo::new(MOST_KERNELS),
            compiled: AtomicU64::new(0),
            found_on_disk: AtomicU64::new(0),
            found_in_memory: AtomicU64::new(0),
        }
    }

    pub fn stats(&self) -> CacheStats {
        CacheStats {
            compiled: self.compiled.load(Relaxed),
            found_on_disk: self.found_on_disk.load(Relaxed),
            found_in_memory: self.found_in_memory.load(Relaxed),
        }
    }

    /// The kernel compiled for an architecture such as `sm_90`. It needs NVRTC, but no GPU.
    pub fn cubin(&self, kernel: &Kernel, arch: &str) -> Result<CachedCubin> {
        let key = (arch.to_owned(), fingerprint(kernel));
        if let Some(cubin) = self.cubins.get(&key) {
            self.found_in_memory.fetch_add(1, Relaxed);
            return Ok(cubin);
        }
        let mut made = on_compiler_threads(&[kernel], |kernel| {
            self.remember(&self.cubins, key.clone(), kernel, |kernel| Ok(self.read_or_compile(kernel, arch)?.0))
        })?;
        Ok(made.swap_remove(0))
    }

    /// For devices that keep nothing on disk: verifies and compiles, in parallel, the kernels that the cache lacks.
    pub fn load(
        &self,
        device: DeviceId,
        kernels: &[&Kernel],
        compile: impl Fn(&Kernel) -> Result<DeviceCode> + Sync,
    ) -> Result<Vec<Loaded>> {
        self.load_with(device, kernels, |position| {
            let code = compile(kernels[position])?;
            self.compiled.fetch_add(1, Relaxed);
            Ok((code, CodeSource::Compiled))
        })
    }

    pub(super) fn load_cubins(
        &self,
        device: DeviceId,
        arch: &str,
        kernels: &[&Kernel],
        load: impl Fn(&Kernel, &[u8]) -> Result<DeviceCode> + Sync,
    ) -> Result<Vec<Loaded>> {
        self.load_with(device, kernels, |position| {
            let (cubin, origin) = self.read_or_compile(kernels[position], arch)?;
            Ok((load(kernels[position], &cubin.bytes)?, origin))
        })
    }

    pub(super) fn load_images(
        &self,
        device: DeviceId,
        images: &[Images],
        load: impl Fn(&Images) -> Result<DeviceCode> + Sync,
    ) -> Result<Vec<Loaded>> {
        let kernels: Vec<&Kernel> = images.iter().map(|images| images.kernel).collect();
        self.load_with(device, &kernels, |position| Ok((load(&images[position])?, CodeSource::PlanFile)))
    }

    /// `make` gets the position of each kernel that is not in memory.
    fn load_with(
        &self,
        device: DeviceId,
        kernels: &[&Kernel],
        make: impl Fn(usize) -> Result<(DeviceCode, CodeSource)> + Sync,
    ) -> Result<Vec<Loaded>> {
        let memo = if device.kind == "cpu" { &self.loaded_on_cpu } else { &self.loaded };
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for (position, &kernel) in kernels.iter().enumerate() {
            let key = (device, fingerprint(kernel));
            let loaded = memo.get(&key).map(|code| Loaded { code, origin: CodeSource::Memory, took: Duration::ZERO });
            missing.extend(loaded.is_none().then_some((key, position)));
            found.push(loaded);
        }
        self.found_in_memory.fetch_add((kernels.len() - missing.len()) as u64, Relaxed);
        let made = on_compiler_threads(&missing, |&(key, position)| {
            let (start, mut origin) = (Instant::now(), CodeSource::Memory);
            let code = self.remember(memo, key, kernels[position], |_| {
                let code;
                (code, origin) = make(position)?;
                Ok(code)
            })?;
            Ok(Loaded { code, origin, took: start.elapsed() })
        })?;
        let mut made = made.into_iter();
        Ok(found.into_iter().filter_map(|loaded| loaded.or_else(|| made.next())).collect())
    }

    fn remember<K: Hash + Eq, V: Clone>(
        &self,
        memo: &Memo<K, V>,
        key: K,
        kernel: &Kernel,
        make: impl FnOnce(&Kernel) -> Result<V>,
    ) -> Result<V> {
        let mut found = true;
        let value = memo.get_or_make(key, || {
            found = false;
            let _range = nvtx_range(&format!("compile {}", kernel.entry.name));
            kernel.verify()?;
            make(kernel)
        })?;
        self.found_in_memory.fetch_add(found.into(), Relaxed);
        Ok(value)
    }

    fn read_or_compile(&self, kernel: &Kernel, arch: &str) -> Result<(CachedCubin, CodeSource)> {
        let (nvrtc, source) = (Nvrtc::get()?, emit::cuda::source(kernel));
        // With line numbers, profilers can show the source.
        let options = [nvrtc.options(arch)?, vec!["-lineinfo".into()]].concat();
        let key: Digest = Sha256::digest(format!("{:?} {options:?}\n{source}", nvrtc.version)).into();
        let hash: String = key[..12].iter().map(|byte| format!("{byte:02x}")).collect();
        let stem = format!("{}-{hash}", emit::entry_name(kernel));
        let entry = self.disk.as_ref().and_then(|disk| disk.entry(&stem, key));
        let source_path = entry.as_ref().and_then(|entry| entry.keep_source(&source));
        if let Some((bytes, path)) = entry.as_ref().and_then(|entry| entry.read_cubin()) {
            self.found_on_disk.fetch_add(1, Relaxed);
            return Ok((CachedCubin { bytes: bytes.into(), source_path, cubin_path: Some(path) }, CodeSource::Disk));
        }
        let bytes = nvrtc.compile(&format!("{stem}.cu"), &source, &options)?.cubin;
        self.compiled.fetch_add(1, Relaxed);
        let cubin_path = entry.and_then(|entry| entry.keep_cubin(&bytes));
        Ok((CachedCubin { bytes: bytes.into(), source_path, cubin_path }, CodeSource::Compiled))
    }
}

pub(super) fn path_from_environment(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// `planfuse` in the user's cache folder.
pub(crate) fn user_folder() -> Option<PathBuf> {
    let chosen = path_from_environment("XDG_CACHE_HOME").filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("planfuse"))
}

/// Stands for the kernel within this process. It is far cheaper than printing the kernel.
fn fingerprint(kernel: &Kernel) -> Digest {
    struct Bytes(Vec<u8>);

    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            self.0.len() as u64
        }
    }

    let mut bytes = Bytes(Vec::new());
    kernel.hash(&mut bytes);
    Sha256::digest(bytes.0).into()
}

/// Maps in parallel, on threads of its own: they have deep stacks, and leave the pool free to load a query's input.
pub(crate) fn on_compiler_threads<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let worker = || {
        let positions = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for position in positions.take_while(|&position| position < items.len()) {
            let result = guard(|| work(&items[position]));
            results.lock().push((position, result));
        }
    };
    thread::scope(|scope| {
        for started in 0..thread::available_parallelism().map_or(1, usize::from).min(items.len()) {
            let builder = thread::Builder::new().name("planfuse-compile".into()).stack_size(COMPILER_STACK);
            match builder.spawn_scoped(scope, worker) {
                Err(cause) if started == 0 => {
                    return Err(Error::OutOfMemory(format!("cannot start a thread to compile on: {cause}")));
                }
                Err(_) => break,
                Ok(_) => {}
            }
        }
        Ok(())
    })?;
    let mut results = results.into_inner();
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}
