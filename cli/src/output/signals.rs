//! Removes the drafts of output files when a signal ends the process, since no destructor runs then.
//!
//! A handler may do too little to remove a folder, so it only wakes a thread that does.

use std::ffi::c_int;
use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::{mem, ptr, thread};

/// The pipe on which that thread waits for a signal's number. It is never closed.
static PIPE: AtomicI32 = AtomicI32::new(-1);

pub(super) fn remove_drafts_if_ended() -> io::Result<()> {
    if PIPE.load(SeqCst) >= 0 {
        return Ok(());
    }
    let (mut reader, writer) = io::pipe()?;
    thread::Builder::new().spawn(move || {
        let mut signal = [0];
        if reader.read_exact(&mut signal).is_ok() {
            planfuse::internals::remove_drafts(|| die_of(signal[0].into()));
        }
    })?;
    PIPE.store(writer.into_raw_fd(), SeqCst);
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: all zeros is a valid `sigaction`, and the handler calls only what a handler may.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            // A signal that is ignored, as under `nohup`, stays so.
            if libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                libc::signal(signal, wake as extern "C" fn(c_int) as libc::sighandler_t);
            }
        }
    }
    Ok(())
}

extern "C" fn wake(signal: c_int) {
    // SAFETY: the pipe was stored before this was installed, and `write` is async-signal-safe.
    unsafe { libc::write(PIPE.load(SeqCst), [signal as u8].as_ptr().cast(), 1) };
}

/// The process still dies of the signal, which is how a shell knows to stop its script.
fn die_of(signal: c_int) {
    // SAFETY: neither call takes a pointer.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
