//! Compiled kernels, in memory and on disk.

mod background;
mod compiler;
mod disk;
mod exit;
#[warn(missing_docs)]
mod folder;
mod memo;
mod requests;

use std::env;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use planfuse_compiler::kernel::Kernel;
use sha2::{Digest as _, Sha256};

pub use self::compiler::Compiler;
use self::disk::Disk;
pub(crate) use self::disk::OnDisk;
pub use self::folder::{CachedKernel, DiskCache};
use self::memo::Memo;
use self::requests::Requests;
use super::{CodeSource, DeviceCode, DeviceId, Images, Loaded};
use crate::isolate::guard;
use crate::profiling::nvtx_range;
use crate::{Error, Result};

/// NVRTC and LLVM recurse over a kernel's nesting. Only the pages that they touch cost anything.
const COMPILER_STACK: usize = 256 << 20;

/// How many kernels stay in memory, besides those of prepared queries.
const MOST_KERNELS: usize = 4096;
/// The same for the CPU, where each has a JIT of its own, and for machine code that no device need have loaded.
const MOST_IMAGES: usize = 1024;

pub(crate) type Digest = [u8; 32];

/// Compiled kernels. However many threads ask for a kernel, it is compiled once.
pub struct KernelCache {
    disk: Option<Disk>,
    loaded: Memo<(DeviceId, Digest), DeviceCode>,
    loaded_on_cpu: Memo<(DeviceId, Digest), DeviceCode>,
    images: Memo<(Compiler, Digest), CachedCode>,
    compiled: AtomicU64,
    found_on_disk: AtomicU64,
    found_in_memory: AtomicU64,
    requests: Requests,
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

/// A kernel's machine code. It has no paths if the cache could not keep it on disk.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CachedCode {
    pub bytes: Arc<[u8]>,
    pub source_path: Option<PathBuf>,
    pub path: Option<PathBuf>,
    origin: CodeSource,
    took: Duration,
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
            loaded_on_cpu: Memo::new(MOST_IMAGES),
            images: Memo::new(MOST_IMAGES),
            compiled: AtomicU64::new(0),
            found_on_disk: AtomicU64::new(0),
            found_in_memory: AtomicU64::new(0),
            requests: Requests::default(),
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
    pub fn cubin(&self, kernel: &Kernel, arch: &str) -> Result<CachedCode> {
        let compile = |kernel: &&Kernel| self.image(&Compiler::Nvrtc(arch.into()), kernel);
        let (image, is_new) = on_compiler_threads(&[kernel], compile)?.swap_remove(0);
        self.found_in_memory.fetch_add((!is_new).into(), Relaxed);
        Ok(image)
    }

    /// Whether the machine code of the kernel with this fingerprint is in memory.
    pub(crate) fn has_compiled(&self, compiler: &Compiler, fingerprint: Digest) -> bool {
        self.images.get(&(compiler.clone(), fingerprint)).is_some()
    }

    /// What the disk cache had of a kernel. If it had nothing, it now has the source.
    pub(crate) fn look_on_disk(&self, compiler: &Compiler, kernel: &Kernel) -> Result<OnDisk> {
        let Some(disk) = &self.disk else { return Ok(OnDisk::NoFolder) };
        let source = compiler.source(kernel)?;
        Ok(disk.entry(&source).map_or(OnDisk::NoFolder, |entry| entry.look()))
    }

    /// For devices that keep nothing on disk: verifies and compiles, in parallel, the kernels that the cache lacks.
    pub fn load(
        &self,
        device: DeviceId,
        kernels: &[&Kernel],
        compile: impl Fn(&Kernel) -> Result<DeviceCode> + Sync,
    ) -> Result<Vec<Loaded>> {
        self.load_with(device, kernels, |position| {
            kernels[position].verify()?;
            let code = compile(kernels[position])?;
            self.compiled.fetch_add(1, Relaxed);
            Ok((code, CodeSource::Compiled, Duration::ZERO))
        })
    }

    /// `load` puts a kernel's machine code on the device.
    pub(super) fn load_compiled(
        &self,
        device: DeviceId,
        compiler: &Compiler,
        kernels: &[&Kernel],
        load: impl Fn(&Kernel, &[u8]) -> Result<DeviceCode> + Sync,
    ) -> Result<Vec<Loaded>> {
        self.load_with(device, kernels, |position| {
            let (image, _) = self.image(compiler, kernels[position])?;
            Ok((load(kernels[position], &image.bytes)?, image.origin, image.took))
        })
    }

    pub(super) fn load_images(
        &self,
        device: DeviceId,
        images: &[Images],
        load: impl Fn(&Images) -> Result<DeviceCode> + Sync,
    ) -> Result<Vec<Loaded>> {
        let kernels: Vec<&Kernel> = images.iter().map(|images| images.kernel).collect();
        self.load_with(device, &kernels, |position| {
            kernels[position].verify()?;
            Ok((load(&images[position])?, CodeSource::PlanFile, Duration::ZERO))
        })
    }

    /// `make` gets the position of each kernel that is not on the device. It also gives the time that compiling took,
    /// which may have been in the background.
    fn load_with(
        &self,
        device: DeviceId,
        kernels: &[&Kernel],
        make: impl Fn(usize) -> Result<(DeviceCode, CodeSource, Duration)> + Sync,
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
            let (start, mut origin, mut compiling) = (Instant::now(), CodeSource::Memory, Duration::ZERO);
            let code = memo.get_or_make(key, || {
                let code;
                (code, origin, compiling) = make(position)?;
                Ok(code)
            })?;
            self.found_in_memory.fetch_add((origin == CodeSource::Memory).into(), Relaxed);
            Ok(Loaded { code, origin, took: start.elapsed().max(compiling) })
        })?;
        let mut made = made.into_iter();
        Ok(found.into_iter().filter_map(|loaded| loaded.or_else(|| made.next())).collect())
    }

    /// A kernel's machine code: from memory, from the disk, or newly compiled. The flag is false if it was in memory.
    fn image(&self, compiler: &Compiler, kernel: &Kernel) -> Result<(CachedCode, bool)> {
        let mut is_new = false;
        let image = self.images.get_or_make((compiler.clone(), fingerprint(kernel)), || {
            let image = self.read_or_compile(compiler, kernel)?;
            if image.origin == CodeSource::Disk { &self.found_on_disk } else { &self.compiled }.fetch_add(1, Relaxed);
            is_new = true;
            Ok(image)
        })?;
        Ok((image, is_new))
    }

    /// Takes the machine code from the disk, or compiles it and leaves it there.
    pub(crate) fn read_or_compile(&self, compiler: &Compiler, kernel: &Kernel) -> Result<CachedCode> {
        let (start, _range) = (Instant::now(), nvtx_range(&format!("compile {}", kernel.entry.name)));
        kernel.verify()?;
        let source = compiler.source(kernel)?;
        let entry = self.disk.as_ref().and_then(|disk| disk.entry(&source));
        let source_path = entry.as_ref().and_then(|entry| entry.keep_source());
        let (bytes, path, origin) = match entry.as_ref().and_then(|entry| entry.read_code()) {
            Some((bytes, path)) => (bytes, Some(path), CodeSource::Disk),
            None => {
                let bytes = compiler.compile(kernel, &source)?;
                let path = entry.and_then(|entry| entry.keep_code(&bytes));
                (bytes, path, CodeSource::Compiled)
            }
        };
        Ok(CachedCode { bytes: bytes.into(), source_path, path, origin, took: start.elapsed() })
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

/// Stands for the kernel within one build of planfuse. It is far cheaper than printing the kernel.
pub(crate) fn fingerprint(kernel: &Kernel) -> Digest {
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
