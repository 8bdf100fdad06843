//! One thread that polls the interrupts of running launches, whose own threads are busy inside kernels.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use planfuse_compiler::program::HALT_CANCELLED;

use crate::device::Interrupt;
use crate::isolate::guard;
use crate::{Error, Result};

const PERIOD: Duration = Duration::from_millis(5);
/// It stays awake for this many periods after the last launch, so that launches seldom pay to wake it.
const LINGERING_PERIODS: u32 = 200;

static WATCHED: Mutex<Vec<&'static Launch<'static>>> = Mutex::new(Vec::new());
static WAKE: Condvar = Condvar::new();

struct Launch<'a> {
    check: &'a (dyn Fn() -> Result<()> + Sync),
    halt_flag: u64,
    stopped_by: OnceLock<Error>,
}

/// Takes a launch off the list. The watchdog uses a launch only while it holds the list's lock.
struct Watching(&'static Launch<'static>);

impl Drop for Watching {
    fn drop(&mut self) {
        WATCHED.lock().retain(|launch| !std::ptr::eq(*launch, self.0));
    }
}

/// Runs `work`. If the interrupt fires meanwhile, raises the halt flag, and fails when `work` has ended.
pub fn watch(interrupt: &Interrupt, work: impl FnOnce()) -> Result<()> {
    let Some(halt_flag) = interrupt.halt_flag else {
        work();
        return Ok(());
    };
    start()?;
    let launch = Launch { check: interrupt.check, halt_flag, stopped_by: OnceLock::new() };
    // SAFETY: `Watching` removes the reference before `launch` goes out of scope, even if `work` unwinds.
    let watching = Watching(unsafe { std::mem::transmute::<&Launch<'_>, &'static Launch<'static>>(&launch) });
    WATCHED.lock().push(watching.0);
    WAKE.notify_one();
    work();
    drop(watching);
    launch.stopped_by.into_inner().map_or(Ok(()), Err)
}

fn start() -> Result<()> {
    static STARTED: Mutex<bool> = Mutex::new(false);
    let mut started = STARTED.lock();
    if !*started {
        let spawned = thread::Builder::new().name("planfuse-watchdog".into()).spawn(patrol);
        spawned.map_err(|cause| Error::OutOfMemory(format!("cannot start a thread to watch kernels: {cause}")))?;
        *started = true;
    }
    Ok(())
}

fn patrol() {
    let mut idle_periods = 0;
    loop {
        thread::sleep(PERIOD);
        let mut watched = WATCHED.lock();
        idle_periods = if watched.is_empty() { idle_periods + 1 } else { 0 };
        if idle_periods > LINGERING_PERIODS {
            WAKE.wait(&mut watched);
            idle_periods = 0;
        }
        for launch in watched.iter() {
            if let Err(cause) = guard(launch.check) {
                launch.stopped_by.get_or_init(|| cause);
                // SAFETY: the flag is an aligned `u32` that lives as long as the launch, and is used atomically.
                unsafe { AtomicU32::from_ptr(launch.halt_flag as *mut u32) }.store(HALT_CANCELLED, Relaxed);
            }
        }
    }
}
