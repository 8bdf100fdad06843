//! The disk cache as a whole: where it is, what it holds, and keeping it within its size.
//!
//! Nothing is locked. A file appears whole or not at all, and a process that finds one gone compiles it again.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use itertools::Itertools;

use super::compiler::EXTENSIONS;
use super::{path_from_environment, user_folder};
use crate::{Error, Result};

const LIMIT_VARIABLE: &str = "PLANFUSE_CACHE_MIB";
const USUAL_LIMIT: u64 = 1 << 30;
/// A file has this name until it is whole.
pub(super) const DRAFT_PREFIX: &str = ".kernel-draft-";
/// A draft of this age was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// A folder that keeps compiled kernels between processes. Any number of them may use it at once.
#[derive(Clone, Debug)]
pub struct DiskCache {
    path: PathBuf,
    limit: u64,
}

/// A kernel in a [`DiskCache`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CachedKernel {
    /// The name that its two files share: `.cu` and `.cubin` for a GPU, or `.ir` and `.o` for the CPU.
    pub name: String,
    /// The size of the two files together.
    pub bytes: u64,
    /// When a process last compiled or read it.
    pub last_used: SystemTime,
}

impl DiskCache {
    /// `$PLANFUSE_CACHE_DIR`, or else `planfuse/kernels` in the user's cache folder, if there is one.
    pub fn usual() -> Option<Self> {
        path_from_environment("PLANFUSE_CACHE_DIR").or_else(|| Some(user_folder()?.join("kernels"))).map(Self::at)
    }

    /// Its limit is `$PLANFUSE_CACHE_MIB` mebibytes, or else 1 GiB.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let limit = std::env::var_os(LIMIT_VARIABLE).filter(|text| !text.is_empty()).and_then(|text| {
            let mebibytes = text.to_str().and_then(|text| text.trim().parse::<u64>().ok());
            if mebibytes.is_none() {
                tracing::warn!("{LIMIT_VARIABLE} is {text:?}, which is not a whole number; the limit stays 1 GiB");
            }
            mebibytes
        });
        Self { path: path.into(), limit: limit.map_or(USUAL_LIMIT, |mebibytes| mebibytes.saturating_mul(1 << 20)) }
    }

    /// The folder, which need not exist yet.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Past this many bytes, the kernels that were used longest ago are removed.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The most recently used first.
    pub fn kernels(&self) -> Result<Vec<CachedKernel>> {
        Ok(self.survey().map_err(|cause| Error::file(&self.path, cause))?.0)
    }

    /// Removes every kernel, and no other file. Returns those that it removed.
    pub fn clear(&self) -> Result<Vec<CachedKernel>> {
        self.trim_to(0, Duration::ZERO).map_err(|cause| Error::file(&self.path, cause))
    }

    /// Makes the folder, and checks that its contents can be trusted.
    pub(crate) fn open(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        let folder = fs::metadata(&self.path)?;
        let is_ours = fs::metadata("/proc/self").ok().is_none_or(|process| [0, process.uid()].contains(&folder.uid()));
        if !is_ours || folder.mode() & 0o002 != 0 {
            return Err(io::Error::other("other users could put code there"));
        }
        Ok(())
    }

    /// Leaves room for what a process may add before it trims again.
    pub(super) fn trim(&self) -> io::Result<()> {
        self.trim_to(self.limit - self.bytes_between_trims(), ABANDONED_AFTER).map(drop)
    }

    pub(super) fn bytes_between_trims(&self) -> u64 {
        self.limit / 16
    }

    fn trim_to(&self, mut room: u64, draft_age: Duration) -> io::Result<Vec<CachedKernel>> {
        let remove = |name: &str| match fs::remove_file(self.path.join(name)) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            _ => Ok(()),
        };
        let (kernels, drafts) = self.survey()?;
        let mut abandoned = drafts.iter().filter(|draft| draft.last_used.elapsed().unwrap_or_default() >= draft_age);
        abandoned.try_for_each(|draft| remove(&draft.name))?;
        let fits = |kernel: &CachedKernel| room.checked_sub(kernel.bytes.max(1)).map(|left| room = left).is_some();
        let removed = kernels.into_iter().skip_while(fits).collect_vec();
        for (kernel, extension) in removed.iter().cartesian_product(EXTENSIONS.as_flattened()) {
            remove(&format!("{}.{extension}", kernel.name))?;
        }
        Ok(removed)
    }

    /// The kernels and the drafts.
    fn survey(&self) -> io::Result<(Vec<CachedKernel>, Vec<CachedKernel>)> {
        let (mut kernels, mut drafts) = (BTreeMap::<String, CachedKernel>::new(), vec![]);
        let entries = match fs::read_dir(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Default::default()),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            // Another process may have removed it since.
            let (Ok(name), Ok(found)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
            let (bytes, last_used) = (found.len(), found.modified()?);
            if name.starts_with(DRAFT_PREFIX) {
                drafts.push(CachedKernel { name, bytes, last_used });
            } else if let Some(stem) = kernel_stem(&name).filter(|_| found.is_file()) {
                let kernel =
                    kernels.entry(stem.into()).or_insert(CachedKernel { name: stem.into(), bytes: 0, last_used });
                (kernel.bytes, kernel.last_used) = (kernel.bytes + bytes, kernel.last_used.max(last_used));
            }
        }
        Ok((kernels.into_values().sorted_by_key(|kernel| std::cmp::Reverse(kernel.last_used)).collect(), drafts))
    }
}

/// The folder may be one that holds other files too.
fn kernel_stem(name: &str) -> Option<&str> {
    let (stem, _) = name.rsplit_once('.').filter(|(_, extension)| EXTENSIONS.as_flattened().contains(extension))?;
    let (_, hash) = stem.rsplit_once("_kernel-")?;
    (hash.len() == 24 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(stem)
}

#[cfg(test)]
mod tests {
    use super::super::compiler::Source;
    use super::super::disk::Disk;
    use super::*;

    fn stem(number: u8) -> String {
        format!("k_kernel-{number:024x}")
    }

    fn source(number: u8) -> Source {
        Source { text: String::new(), key: [number; 32], stem: stem(number), extensions: EXTENSIONS[0] }
    }

    fn age(path: PathBuf, seconds: u64) {
        fs::File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
    }

    #[test]
    fn the_least_recently_used_go_first_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, path) =
            (DiskCache { path: folder.path().into(), limit: 3500 }, |name: &str| folder.path().join(name));
        let (disk, old_draft, new_draft) =
            (Disk::new(cache.clone()), format!("{DRAFT_PREFIX}old"), format!("{DRAFT_PREFIX}new"));
        for (name, seconds) in [("mine.cu", 9000), (&old_draft, 9000), (&new_draft, 0)] {
            fs::write(path(name), "text").unwrap();
            age(path(name), seconds);
        }
        for number in 1..=4 {
            age(disk.entry(&source(number)).unwrap().keep_code(&[0; 1000]).unwrap(), 100 - u64::from(number));
            assert!(disk.entry(&source(1)).unwrap().read_code().is_some());
        }
        let names = cache.kernels().unwrap().into_iter().map(|kernel| kernel.name).collect_vec();
        assert_eq!(names, [1, 4, 3].map(stem));
        assert!(!path(&old_draft).exists() && path(&new_draft).exists());
        assert_eq!(cache.clear().unwrap().len(), 3);
        assert_eq!(fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect_vec(), ["mine.cu"]);
    }

    #[test]
    fn readers_see_whole_cubins_while_others_write_trim_and_clear() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { path: folder.path().into(), limit: 200_000 };
        let work = || {
            let (disk, mut found) = (Disk::new(cache.clone()), 0);
            for turn in 0..300_u32 {
                let number = (turn % 5) as u8;
                let source = source(number);
                let (entry, cubin) = (disk.entry(&source).unwrap(), vec![number; 50_000]);
                entry.keep_code(&cubin);
                found += entry.read_code().inspect(|(read, _)| assert_eq!(*read, cubin)).iter().count();
                if turn % 50 == 25 {
                    cache.clear().unwrap();
                }
            }
            found
        };
        let found: usize =
            std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(work)).map(|it| it.join().unwrap()).iter().sum());
        assert!(found > 0 && cache.kernels().unwrap().iter().map(|kernel| kernel.bytes).sum::<u64>() <= cache.limit);
    }
}
