//! The kernel cache, with real NVRTC.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use libtest_mimic::Trial;
use planfuse::Error;
use planfuse::internals::KernelCache;
use planfuse_compiler::emit;
use planfuse_compiler::kernel::{Build, Builder, Kernel, Prim, Ty, VarKind};
use planfuse_tests::nvrtc_trial;

use super::Outcome;

pub fn trials() -> Vec<Trial> {
    vec![
        nvrtc_trial("kernels::cache::keeps_kernels_in_memory_and_on_disk", keeps_kernels_in_memory_and_on_disk),
        nvrtc_trial("kernels::cache::replaces_damaged_entries", replaces_damaged_entries),
        nvrtc_trial("kernels::cache::does_without_an_unfit_folder", does_without_an_unfit_folder),
        nvrtc_trial("kernels::cache::compiles_once_for_many_threads", compiles_once_for_many_threads),
    ]
}

fn kernel(value: i128) -> Kernel {
    let mut k = Builder::default();
    let out = k.parameter("out", Ty::Ptr(Prim::U32), VarKind::Fixed);
    k.store(&out, 0, value);
    k.finish("../Put it", 32)
}

/// Compiled, found on disk, found in memory.
fn counts(cache: &KernelCache) -> [u64; 3] {
    let stats = cache.stats();
    [stats.compiled, stats.found_on_disk, stats.found_in_memory]
}

fn keeps_kernels_in_memory_and_on_disk() -> Outcome {
    let root = tempfile::tempdir()?;
    let folder = root.path().join("new/kernels");
    let [first, second] = [(); 2].map(|()| KernelCache::new(Some(folder.clone())));
    let cubin = first.cubin(&kernel(1), "sm_90")?;
    let source = cubin.source_path.ok_or("no source")?;
    assert!(cubin.bytes.starts_with(b"\x7fELF") && source.starts_with(&folder));
    assert!(source.file_name().is_some_and(|name| name.to_string_lossy().starts_with("put_it_kernel-")));
    assert_eq!(cubin.path, Some(source.with_extension("cubin")));
    assert_eq!(fs::read_to_string(source)?, emit::cuda::source(&kernel(1)));
    assert_eq!(fs::metadata(&folder)?.permissions().mode() & 0o777, 0o700);
    first.cubin(&kernel(1), "sm_90")?;
    assert_eq!(counts(&first), [1, 0, 1]);

    assert_eq!(second.cubin(&kernel(1), "sm_90")?.bytes, cubin.bytes);
    assert_ne!(second.cubin(&kernel(2), "sm_90")?.bytes, cubin.bytes);
    assert_ne!(second.cubin(&kernel(1), "sm_80")?.bytes, cubin.bytes);
    assert_eq!((counts(&second), fs::read_dir(&folder)?.count()), ([2, 1, 0], 6));
    assert!(matches!(second.cubin(&kernel(1), "sm_9"), Err(Error::Unavailable(cause)) if cause.contains("sm_90")));
    Ok(())
}

fn replaces_damaged_entries() -> Outcome {
    let folder = tempfile::tempdir()?;
    let fresh = || KernelCache::new(Some(folder.path().into()));
    let path = fresh().cubin(&kernel(1), "sm_90")?.path.ok_or("no cubin")?;
    let (sound, another) = (fs::read(&path)?, fs::read(fresh().cubin(&kernel(2), "sm_90")?.path.ok_or("none")?)?);
    let places = || (0..sound.len()).step_by(sound.len() / 30).chain([sound.len() - 1]);
    let flipped = places().map(|at| [&sound[..at], &[sound[at] ^ (1 << (at % 8))], &sound[at + 1..]].concat());
    let cut = places().map(|at| sound[..at].to_vec());
    for damaged in flipped.chain(cut).chain([another, sound.repeat(2)]) {
        fs::write(&path, damaged)?;
        let [first, second] = [fresh(), fresh()];
        assert_eq!(first.cubin(&kernel(1), "sm_90")?.bytes, second.cubin(&kernel(1), "sm_90")?.bytes);
        assert_eq!([counts(&first), counts(&second)], [[1, 0, 0], [0, 1, 0]]);
    }
    Ok(())
}

fn does_without_an_unfit_folder() -> Outcome {
    let (file, open_to_all) = (tempfile::NamedTempFile::new()?, tempfile::tempdir()?);
    fs::set_permissions(&open_to_all, Permissions::from_mode(0o777))?;
    for folder in [file.path().join("kernels"), open_to_all.path().into()] {
        let cubin = KernelCache::new(Some(folder)).cubin(&kernel(1), "sm_90")?;
        assert!(cubin.bytes.starts_with(b"\x7fELF") && cubin.path.is_none() && cubin.source_path.is_none());
    }
    Ok(())
}

fn compiles_once_for_many_threads() -> Outcome {
    let cache = KernelCache::new(None);
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| cache.cubin(&kernel(1), "sm_90").unwrap())));
    assert_eq!(counts(&cache), [1, 0, 3]);
    Ok(())
}
