//! Follows the launches of one try at a run: changes to compiled kernels as they arrive, and notices when interpreting
//! takes far longer than it should.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Kernels, time_to_interpret};
use crate::device::{Loaded, Queue};
use crate::stress::Tier;
use crate::{Error, Result};

/// After interpreted launches of this length, the host waits for the device before it chooses the next kernel.
const WORTH_WAITING: Duration = Duration::from_millis(1);
/// How far interpreted launches may overrun their estimate before their kernels are wanted at once, and before
/// the run starts again if those are ready.
const OVERRUN_TO_HURRY: Duration = Duration::from_millis(10);
const OVERRUN_TO_RESTART: Duration = Duration::from_millis(40);

pub struct Progress<'k> {
    kernels: &'k Kernels,
    unfinished: Mutex<Option<Unfinished>>,
    launches: AtomicUsize,
    was_overtaken: AtomicBool,
}

/// The interpreted launches that the host has not yet waited for.
struct Unfinished {
    positions: Vec<usize>,
    start: Instant,
    expected: Duration,
}

impl<'k> Progress<'k> {
    pub fn new(kernels: &'k Kernels) -> Self {
        Self { kernels, unfinished: Mutex::default(), launches: 0.into(), was_overtaken: false.into() }
    }

    /// The form in which to launch a kernel now. `wait` waits for the device.
    pub fn choose(
        &self,
        position: usize,
        items: u64,
        queue: &dyn Queue,
        wait: impl Fn() -> Result<()>,
    ) -> Result<&Loaded> {
        let (kernels, forms) = (self.kernels, &self.kernels.forms[position]);
        let expected = || self.unfinished.lock().as_ref().map(|unfinished| unfinished.expected);
        if expected() > Some(WORTH_WAITING) {
            wait()?;
        }
        let wants_compiled = match kernels.tier {
            Tier::Adaptive => forms.compiled.get().is_some() || kernels.has_arrived(position),
            Tier::Compiled => true,
            Tier::Interpreted => false,
            Tier::Alternating => self.launches.fetch_add(1, Relaxed) % 2 == 1,
        };
        if let Some(Some(interpreted)) = forms.interpreted.get().filter(|_| !wants_compiled) {
            let mut unfinished = self.unfinished.lock();
            let Unfinished { positions, expected, .. } = unfinished.get_or_insert(Unfinished {
                positions: vec![],
                start: Instant::now(),
                expected: Duration::ZERO,
            });
            positions.push(position);
            *expected = expected.saturating_add(time_to_interpret(interpreted, kernels.program.target, items));
            forms.was_interpreted.store(true, Relaxed);
            return Ok(interpreted);
        }
        // A compiled kernel's time must not be mistaken for an interpreted one's.
        if expected().is_some() {
            wait()?;
        }
        if forms.compiled.get().is_none() {
            kernels.load(&[position], queue)?;
        }
        forms.compiled.get().ok_or_else(|| Error::internal("a kernel was not loaded"))
    }

    /// Notes that the device has done all that it was given.
    pub fn caught_up(&self) {
        self.unfinished.lock().take();
    }

    /// Fails if the run had better start again. An estimate cannot foresee a skewed join or a long string, so this is what
    /// keeps a first run from taking much longer than it would have taken to wait for the compiler.
    pub fn check(&self) -> Result<()> {
        let (kernels, unfinished) = (self.kernels, self.unfinished.lock());
        let Some(Unfinished { positions, start, expected }) = &*unfinished else { return Ok(()) };
        let overrun = start.elapsed().saturating_sub(*expected);
        if overrun < OVERRUN_TO_HURRY || kernels.tier != Tier::Adaptive {
            return Ok(());
        }
        let awaited: Vec<usize> =
            positions.iter().copied().filter(|&position| !kernels.has_arrived(position)).collect();
        awaited.iter().for_each(|&position| kernels.request(position, Duration::MAX));
        if !awaited.is_empty() || overrun < OVERRUN_TO_RESTART {
            return Ok(());
        }
        self.was_overtaken.store(true, Relaxed);
        Err(Error::Cancelled)
    }

    pub fn was_overtaken(&self) -> bool {
        self.was_overtaken.load(Relaxed)
    }
}
