//! Lets Ctrl-C cancel a query on the main thread.
//!
//! Python runs its signal handlers on the main thread, which a query keeps busy. Handing each query to another thread
//! would cost as much as a small one takes. So, while it runs, a handler of ours goes in front of the process's own.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};

use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, sigaction, siginfo_t};
use planfuse::CancellationToken;

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static TOKEN: AtomicPtr<CancellationToken> = AtomicPtr::new(null_mut());
/// How many signal handlers may be using the token. They run on any thread.
static USERS: AtomicUsize = AtomicUsize::new(0);
/// The address of the handler that ours has displaced, and calls first.
static NEXT: AtomicUsize = AtomicUsize::new(0);
static NEXT_TAKES_INFO: AtomicBool = AtomicBool::new(false);

/// While it lives, SIGINT cancels its token, and then does what it did before.
pub struct Interrupt {
    token: Box<CancellationToken>,
    displaced: sigaction,
}

impl Interrupt {
    /// Installs our handler. `None` if SIGINT has none yet, or off the main thread, which alone gets Ctrl-C.
    pub fn watch() -> Option<Self> {
        // SAFETY: these calls have no conditions, and zeros are a valid `sigaction` for the last one to fill.
        let displaced = unsafe {
            let mut displaced: sigaction = zeroed();
            (libc::gettid() == libc::getpid() && sigaction(SIGINT, null(), &mut displaced) == 0).then_some(displaced)?
        };
        if [SIG_DFL, SIG_IGN].contains(&displaced.sa_sigaction) || !TOKEN.load(SeqCst).is_null() {
            return None;
        }
        let interrupt = Self { token: Box::default(), displaced };
        NEXT.store(displaced.sa_sigaction, SeqCst);
        NEXT_TAKES_INFO.store(displaced.sa_flags & SA_SIGINFO != 0, SeqCst);
        TOKEN.store((&raw const *interrupt.token).cast_mut(), SeqCst);
        let (sa_sigaction, sa_flags) = (handle as Handler as usize, displaced.sa_flags | SA_SIGINFO);
        // SAFETY: `handle` has the type that the flag promises, and uses only atomics.
        unsafe { sigaction(SIGINT, &sigaction { sa_sigaction, sa_flags, ..displaced }, null_mut()) };
        Some(interrupt)
    }

    pub fn token(&self) -> CancellationToken {
        (*self.token).clone()
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        // SAFETY: it is the action that was there.
        unsafe { sigaction(SIGINT, &self.displaced, null_mut()) };
        TOKEN.store(null_mut(), SeqCst);
        while USERS.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, machine: *mut c_void) {
    // Python hears of the signal first, so that it has by the time that the query returns.
    // SAFETY: `NEXT` is the address of a handler, of the type that its flags said.
    unsafe {
        match NEXT_TAKES_INFO.load(SeqCst) {
            true => transmute::<usize, Handler>(NEXT.load(SeqCst))(signal, info, machine),
            false => transmute::<usize, extern "C" fn(c_int)>(NEXT.load(SeqCst))(signal),
        }
    }
    USERS.fetch_add(1, SeqCst);
    // SAFETY: the token is freed only after the pointer is cleared and its users have left.
    if let Some(token) = unsafe { TOKEN.load(SeqCst).as_ref() } {
        token.cancel();
    }
    USERS.fetch_sub(1, SeqCst);
}
