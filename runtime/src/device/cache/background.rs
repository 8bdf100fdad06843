//! The threads that compile kernels while queries run without them. The whole process shares them, and they yield: they
//! leave half of the cores alone, have a low priority, and start on a kernel that nothing is waiting for only in a lull.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{COMPILER_STACK, exit};

/// Past this, the oldest job is forgotten. Its kernel is asked for again if its query runs again.
const MOST_JOBS: usize = 256;
pub(super) const MOST_THREADS: usize = 16;
/// How long no query must have asked for a kernel, to count as a lull.
const LULL: Duration = Duration::from_millis(50);
/// A thread ends when it has had nothing to do for this long.
const LINGERING: Duration = Duration::from_secs(5);
/// On a busy core, such a thread gets a quarter of the time.
const NICENESS: i32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Interpreting the kernel has cost little so far.
    Idle,
    Urgent,
}

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    /// One queue for each [`Priority`], with the oldest job first.
    jobs: [VecDeque<Job>; 2],
    last_request: Option<Instant>,
    threads: usize,
    busy_threads: usize,
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { jobs: [VecDeque::new(), VecDeque::new()], last_request: None, threads: 0, busy_threads: 0 });
static WAKE: Condvar = Condvar::new();

/// The job may never run, so whoever needs its result must be able to do without it.
pub fn submit(priority: Priority, job: impl FnOnce() + Send + 'static) {
    let mut pool = POOL.lock();
    pool.last_request = Some(Instant::now());
    let jobs = &mut pool.jobs[priority as usize];
    jobs.push_back(Box::new(job));
    let forgotten = (jobs.len() > MOST_JOBS).then(|| jobs.pop_front());
    // One thread is enough for the jobs that can wait. It calls others when their time comes.
    if priority == Priority::Urgent || pool.threads == pool.busy_threads {
        let ready = pool.jobs[Priority::Urgent as usize].len().max(1);
        pool.call_thread(ready);
    } else if pool.jobs[Priority::Idle as usize].len() == 1 {
        WAKE.notify_one();
    }
    drop((pool, forgotten));
}

/// Lets the jobs that wait for a lull start now.
pub fn hurry() {
    let mut pool = POOL.lock();
    pool.last_request = None;
    let ready = pool.jobs.iter().map(VecDeque::len).sum();
    pool.call_thread(ready);
}

impl Pool {
    /// Wakes a thread, and starts one if there are more jobs ready than threads without work.
    fn call_thread(&mut self, ready: usize) {
        static MOST: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() / 2));
        WAKE.notify_one();
        if ready > self.threads - self.busy_threads && self.threads < MOST.clamp(1, MOST_THREADS) {
            match thread::Builder::new().name("planfuse-compile".into()).stack_size(COMPILER_STACK).spawn(work) {
                Ok(_) => self.threads += 1,
                Err(cause) => tracing::warn!("cannot start a thread to compile kernels in the background: {cause}"),
            }
        }
    }

    /// The next job, or else how long it is until one may start.
    fn take(&mut self) -> Result<Job, Duration> {
        let [idle, urgent] = &mut self.jobs;
        if let Some(job) = urgent.pop_back() {
            return Ok(job);
        }
        let until_lull = self.last_request.map_or(Duration::ZERO, |last| LULL.saturating_sub(last.elapsed()));
        if !idle.is_empty() && !until_lull.is_zero() {
            return Err(until_lull);
        }
        let (job, left) = (idle.pop_back().ok_or(LINGERING)?, idle.len());
        if left > 0 {
            // This thread does not count as busy yet.
            self.call_thread(left + 1);
        }
        Ok(job)
    }
}

fn work() {
    // SAFETY: it takes only a number. On Linux it changes the calling thread alone.
    unsafe { libc::nice(NICENESS) };
    let (mut pool, mut last_job) = (POOL.lock(), Instant::now());
    loop {
        match pool.take() {
            Ok(job) => {
                pool.busy_threads += 1;
                parking_lot::MutexGuard::unlocked(&mut pool, || exit::unless_exiting(job));
                pool.busy_threads -= 1;
                last_job = Instant::now();
            }
            Err(LINGERING) if last_job.elapsed() >= LINGERING => break,
            Err(pause) => _ = WAKE.wait_for(&mut pool, pause),
        }
    }
    pool.threads -= 1;
}
