//! An output file or folder, which appears whole or not at all.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, IntoRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};

const LONGEST_EXTENSION: usize = 16;

/// The drafts that exist. It is locked while one is made, renamed or removed.
static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A hidden file or folder beside a target, which is renamed into place once it is complete, and otherwise removed.
pub struct Draft {
    file: File,
    /// Its own path and the target's. There are none for a pipe or a device, which is written to directly.
    paths: Option<(PathBuf, PathBuf)>,
}

impl Draft {
    /// The draft of a file.
    pub fn of_file(target: &Path) -> io::Result<Self> {
        match fs::metadata(target) {
            Ok(old) if old.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(old) if !old.is_file() => Ok(Self { file: File::options().write(true).open(target)?, paths: None }),
            // `/dev/stdout` leads to a file if the shell has redirected it, and that file may have other output too.
            Ok(old) if let Some(file) = standard_stream(&old) => Ok(Self { file, paths: None }),
            Ok(old) if old.permissions().readonly() => Err(io::Error::other("it is read-only")),
            _ => Self::beside(target, |path| File::create_new(path)),
        }
    }

    /// The draft of a folder. Replacing one that has files would lose them, and adding to it would mix two results.
    pub fn of_folder(target: &Path) -> io::Result<Self> {
        match fs::read_dir(target).map(|mut entries| entries.next()) {
            Ok(Some(_)) => Err(io::Error::other("the folder is not empty; give a new one")),
            Ok(None) if is_in_use(target)? => {
                Err(io::Error::other("it is the working folder or a mount point; give a new folder within it"))
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            _ => Self::beside(target, |path| fs::create_dir(path).and_then(|()| File::open(path))),
        }
    }

    fn beside(target: &Path, make: impl Fn(&Path) -> io::Result<File>) -> io::Result<Self> {
        let target = followed(target)?;
        let mut drafts = DRAFTS.lock();
        // The name starts with a dot, so no table that is a folder or a glob takes it for data.
        let (mut builder, mut code) = (tempfile::Builder::new(), None);
        // Another library that writes the draft may look at its extension.
        let extension = target.extension().and_then(|it| it.to_str()).filter(|it| it.len() <= LONGEST_EXTENSION);
        let suffix = extension.map_or(String::new(), |it| format!(".{it}"));
        builder.prefix(".planfuse-").suffix(&suffix).disable_cleanup(true);
        let make = |path: &Path| make(path).inspect_err(|cause| code = cause.raw_os_error());
        let made = builder.make_in(target.parent().unwrap_or(&target), make);
        // The builder's own error would name the draft, which the user never asked for.
        let (file, path) = made.map_err(|cause| code.map_or(cause, io::Error::from_raw_os_error))?.into_parts();
        drafts.push(path.to_path_buf());
        drop(drafts);
        let draft = Self { file, paths: Some((path.to_path_buf(), target.clone())) };
        if let Ok(old) = fs::metadata(&target) {
            keep_access(&draft.file, &target, &old)?;
        }
        Ok(draft)
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Where the draft is, unless the target is written to directly.
    pub fn path(&self) -> Option<&Path> {
        self.paths.as_ref().map(|(own, _)| own.as_path())
    }

    /// Puts the draft in its target's place.
    pub fn publish(self) -> io::Result<()> {
        close(self.file.try_clone()?)?;
        let _drafts = DRAFTS.lock();
        self.paths.as_ref().map_or(Ok(()), |(own, target)| fs::rename(own, target))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        DRAFTS.lock().extract_if(.., |path| Some(path.as_path()) == self.path()).for_each(|path| remove(&path));
    }
}

/// A network's file system may report only now that it could not write.
pub(super) fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is not used again.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn is_same(one: &fs::Metadata, other: &fs::Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// Standard output or standard error, if it is this file.
fn standard_stream(file: &fs::Metadata) -> Option<File> {
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    streams.into_iter().flatten().map(File::from).find(|it| it.metadata().is_ok_and(|it| is_same(&it, file)))
}

/// Whether another folder cannot take the place of this one.
fn is_in_use(folder: &Path) -> io::Result<bool> {
    let (own, parent) = (fs::metadata(folder)?, fs::metadata(folder.join(".."))?);
    Ok(own.dev() != parent.dev() || fs::metadata(".").is_ok_and(|working| is_same(&own, &working)))
}

/// Follows links, even to something that does not exist yet, so that a rename does not replace the link itself.
fn followed(path: &Path) -> io::Result<PathBuf> {
    match (fs::canonicalize(path), fs::read_link(path)) {
        (Err(cause), Ok(next)) if cause.kind() == io::ErrorKind::NotFound => {
            followed(&path.with_file_name("").join(next))
        }
        (found, _) => found.or_else(|_| std::path::absolute(path)),
    }
}

fn remove(draft: &Path) {
    // Under another name, a folder gets no new files from the threads that are still writing.
    let doomed = draft.with_extension("removed");
    let path = if fs::rename(draft, &doomed).is_ok() { &doomed } else { draft };
    _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).or_else(|_| fs::remove_dir_all(path));
}

/// Removes every draft, and then calls `end`, which is to end the process. No draft is made or published meanwhile.
pub fn remove_drafts(end: impl FnOnce()) {
    let drafts = DRAFTS.lock();
    drafts.iter().for_each(|draft| remove(draft));
    end();
}

/// Gives the draft the owner, group, mode and access control lists of what it replaces, so that no more people may use it.
fn keep_access(draft: &File, target: &Path, old: &fs::Metadata) -> io::Result<()> {
    // Only root may give a file away, and only a group's members may give it to the group.
    let has_group = fchown(draft, None, Some(old.gid())).is_ok() || draft.metadata()?.gid() == old.gid();
    _ = fchown(draft, Some(old.uid()), None);
    let mut list = vec![0; 1 << 16];
    for name in ["system.posix_acl_access", "system.posix_acl_default"] {
        match getxattr(target, name, &mut list[..]) {
            Ok(length) => fsetxattr(draft, name, &list[..length], XattrFlags::empty())?,
            Err(_) => _ = fremovexattr(draft, name),
        }
    }
    draft.set_permissions(fs::Permissions::from_mode(if has_group { old.mode() } else { old.mode() & !0o070 }))
}
