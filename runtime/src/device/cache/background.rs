//! The threads that compile kernels while queries run without them. The whole process shares them, and they yield: they
//! leave half of the cores alone, have a low priority, and start on a kernel that nothing is waiting for only in a lull.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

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
    /// How many of them run a job of each priority.
    busy: [usize; 2],
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { jobs: [VecDeque::new(), VecDeque::new()], last_request: None, threads: 0, busy: [0; 2] });
static WAKE: Condvar = Condvar::new();
/// The most jobs of one priority that run at once. Slow jobs that can wait thus never hold up an urgent one.
static MOST_AT_ONCE: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() / 2).clamp(1, MOST_THREADS / 2));

/// The job may never run, so whoever needs its result must be able to do without it.
pub fn submit(priority: Priority, job: impl FnOnce() + Send + 'static) {
    let mut pool = POOL.lock();
    pool.last_request = Some(Instant::now());
    let jobs = &mut pool.jobs[priority as usize];
    jobs.push_back(Box::new(job));
    let forgotten = (jobs.len() > MOST_JOBS).then(|| jobs.pop_front());
    // A thread that knows of one job that can wait is already watching for the lull.
    if priority == Priority::Urgent || jobs.len() == 1 {
        pool.call_thread();
    }
    drop((pool, forgotten));
}

/// Lets the jobs that wait for a lull start now.
pub fn hurry() {
    let mut pool = POOL.lock();
    pool.last_request = None;
    pool.call_thread();
}

impl Pool {
    /// Has one more thread look at the jobs.
    fn call_thread(&mut self) {
        if self.threads > self.busy.iter().sum() {
            WAKE.notify_one();
        } else if self.threads < 2 * *MOST_AT_ONCE {
            match thread::Builder::new().name("planfuse-compile".into()).stack_size(COMPILER_STACK).spawn(work) {
                Ok(_) => self.threads += 1,
                Err(cause) => tracing::warn!("cannot start a thread to compile kernels in the background: {cause}"),
            }
        }
    }

    /// Takes the next job, or else says how long it is until one may start.
    fn take(&mut self) -> Result<(Priority, Job), Duration> {
        let until_lull = self.last_request.map_or(Duration::ZERO, |last| LULL.saturating_sub(last.elapsed()));
        let ([idle, urgent], [busy_idle, busy_urgent]) = (&self.jobs, self.busy);
        let priority = if busy_urgent < *MOST_AT_ONCE && !urgent.is_empty() {
            Priority::Urgent
        } else if busy_idle + busy_urgent >= *MOST_AT_ONCE || idle.is_empty() {
            return Err(LINGERING);
        } else if until_lull.is_zero() {
            Priority::Idle
        } else {
            return Err(until_lull);
        };
        let job = self.jobs[priority as usize].pop_back().ok_or(LINGERING)?;
        self.busy[priority as usize] += 1;
        if self.jobs.iter().any(|jobs| !jobs.is_empty()) {
            self.call_thread();
        }
        Ok((priority, job))
    }
}

fn work() {
    // SAFETY: it takes only numbers. On Linux it changes the calling thread alone.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS) };
    let (mut pool, mut last_job) = (POOL.lock(), Instant::now());
    loop {
        match pool.take() {
            Ok((priority, job)) => {
                MutexGuard::unlocked(&mut pool, || exit::unless_exiting(job));
                pool.busy[priority as usize] -= 1;
                last_job = Instant::now();
            }
            Err(LINGERING) if last_job.elapsed() >= LINGERING => break,
            Err(pause) => _ = WAKE.wait_for(&mut pool, pause),
        }
    }
    pool.threads -= 1;
}
