//! Lets the process exit while kernels are being compiled in the background.
//!
//! `exit` destroys the static objects of NVRTC and LLVM while other threads still run, which would crash a thread that
//! is compiling. Waiting for it could take minutes, so a signal parks it for good. It is never parked inside the C
//! library or the dynamic loader, whose locks the rest of the exit needs. The disk cache is safe, since a file appears
//! there only when it is whole.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::background::MOST_THREADS;

/// It is ignored by default, and its handler is set only once the process is exiting.
const SIGNAL: c_int = libc::SIGURG;
/// A thread that stays in the C library for this long is asleep there, waiting for one that is parked.
const PATIENCE: Duration = Duration::from_millis(20);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The ids of the threads that are compiling and not yet parked. The other entries are zero.
static COMPILING: [AtomicI32; MOST_THREADS] = [const { AtomicI32::new(0) }; MOST_THREADS];
/// The addresses of the C library and of the dynamic loader.
static SYSTEM_CODE: OnceLock<Vec<Range<usize>>> = OnceLock::new();

/// `exit` runs its handlers newest first, and a compiler adds its own as it goes. But before any of them it drops the
/// exiting thread's locals, and that is nearly always the main thread. So the loader gives that thread one to drop.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = guard_main_thread;

extern "C" fn guard_main_thread() {
    struct Guard;

    impl Drop for Guard {
        fn drop(&mut self) {
            park_all();
        }
    }

    thread_local!(static GUARD: Guard = const { Guard });
    if thread_id() == std::process::id() as i32 {
        GUARD.with(|_| ());
    }
}

/// Runs a job on a thread that the process's exit may park at any moment.
pub fn unless_exiting(job: impl FnOnce()) {
    let id = thread_id();
    let entry = COMPILING.iter().find(|entry| entry.compare_exchange(0, id, SeqCst, SeqCst).is_ok());
    // For an exit from another thread, a handler is added again and again, to get ahead of the compilers' own.
    static JOBS: AtomicU32 = AtomicU32::new(1);
    let adds_handler = JOBS.fetch_add(1, SeqCst).is_power_of_two();
    // SAFETY: the handler may run at any time.
    let add_handler = || adds_handler.then(|| unsafe { libc::atexit(park_all) });
    if !IS_EXITING.load(SeqCst) {
        add_handler();
        job();
        add_handler();
    }
    entry.iter().for_each(|entry| entry.store(0, SeqCst));
}

fn thread_id() -> i32 {
    // SAFETY: it has no conditions.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

extern "C" fn park_all() {
    let compiling = || COMPILING.iter().map(|entry| entry.load(SeqCst)).filter(|&id| id != 0);
    if IS_EXITING.swap(true, SeqCst) || compiling().next().is_none() {
        return;
    }
    SYSTEM_CODE.get_or_init(system_code);
    // SAFETY: zero is an empty mask, and the handler does only what a handler may.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (park as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(SIGNAL, &action, std::ptr::null_mut());
    }
    // SAFETY: it reaches only a thread of this process. In the child of a fork there is no such thread, and it fails.
    let signal = |&id: &i32| unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), id, SIGNAL) } == 0;
    let start = Instant::now();
    while compiling().filter(signal).count() > 0 && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_micros(50));
    }
}

extern "C" fn park(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the context of the code that it interrupted.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let position = registers.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    let position = registers.pc as usize;
    let id = thread_id();
    if !SYSTEM_CODE.get().into_iter().flatten().any(|code| code.contains(&position))
        && COMPILING.iter().any(|entry| entry.compare_exchange(id, 0, SeqCst, SeqCst).is_ok())
    {
        loop {
            // SAFETY: it has no conditions.
            unsafe { libc::pause() };
        }
    }
}

fn system_code() -> Vec<Range<usize>> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let range = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let is_system = |line: &&str| ["/libc.so", "/libc-", "/libpthread", "/ld-"].iter().any(|name| line.contains(name));
    maps.lines().filter(is_system).filter_map(range).collect()
}
