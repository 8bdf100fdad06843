//! Removes the draft of an output file when a signal ends the process, since no destructor runs then.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{io, mem, ptr};

/// The latest draft's path. None is ever freed, since a handler on another thread may be reading it.
static DRAFT: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());

/// Replaces any earlier path: the command writes one file at a time.
pub(super) fn remove_if_ended(draft: &Path) -> io::Result<()> {
    DRAFT.store(CString::new(draft.as_os_str().as_bytes())?.into_raw(), Ordering::SeqCst);
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: all zeros is a valid `sigaction`, and the handler calls only what a handler may.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            // A signal that is ignored, as under `nohup`, stays so.
            if libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                libc::signal(signal, remove_and_end as extern "C" fn(c_int) as libc::sighandler_t);
            }
        }
    }
    Ok(())
}

/// The process still dies of the signal, which is how a shell knows to stop its script.
extern "C" fn remove_and_end(signal: c_int) {
    // SAFETY: the path was stored before this was installed, and all three calls are async-signal-safe.
    unsafe {
        libc::unlink(DRAFT.load(Ordering::SeqCst));
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
