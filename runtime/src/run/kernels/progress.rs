//! Follows the launches of one try at a run: changes to compiled kernels as they arrive, and notices when interpreting
//! takes far longer than it should.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use planfuse_compiler::kernel::Target;

use super::{Kernels, MORSEL_ROWS, time_to_interpret};
use crate::device::interpreter::{Handover, Interpreted};
use crate::device::{Loaded, Queue};
use crate::stress::Tier;
use crate::{Error, Result};

/// After interpreted launches of this length, the host waits for the device before it chooses the next kernel.
const WORTH_WAITING: Duration = Duration::from_millis(1);
/// How far interpreted launches may overrun their estimate before their kernels are wanted at once, and before
/// the run starts again if those are ready.
const OVERRUN_TO_HURRY: Duration = Duration::from_millis(10);
const OVERRUN_TO_RESTART: Duration = Duration::from_millis(40);

/// A launch on the CPU that has lasted so long gives up a core to the compiler.
const WORTH_A_CORE: Duration = Duration::from_millis(15);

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
    /// When the last of them was given its machine code, on the CPU.
    handed_over: Option<Instant>,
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
            if let (Tier::Alternating, Some(handover)) = (kernels.tier, self.handover(position))
                && items > MORSEL_ROWS
            {
                _ = handover.compiled.set(self.compiled(position, queue)?.clone());
            }
            let mut unfinished = self.unfinished.lock();
            let Unfinished { positions, expected, handed_over, .. } = unfinished.get_or_insert(Unfinished {
                positions: vec![],
                start: Instant::now(),
                expected: Duration::ZERO,
                handed_over: None,
            });
            positions.push(position);
            *handed_over = None;
            *expected = expected.saturating_add(time_to_interpret(interpreted, kernels.program.target, items));
            forms.was_interpreted.store(true, Relaxed);
            return Ok(interpreted);
        }
        // A compiled kernel's time must not be mistaken for an interpreted one's.
        if expected().is_some() {
            wait()?;
        }
        self.compiled(position, queue)
    }

    fn compiled(&self, position: usize, queue: &dyn Queue) -> Result<&Loaded> {
        let compiled = &self.kernels.forms[position].compiled;
        if compiled.get().is_none() {
            self.kernels.load(&[position], queue)?;
        }
        compiled.get().ok_or_else(|| Error::internal("a kernel was not loaded"))
    }

    /// Only the CPU can change a kernel's form within a launch.
    fn handover(&self, position: usize) -> Option<&Handover> {
        let interpreted = Interpreted::of(self.kernels.forms[position].interpreted.get()?.as_ref()?)?;
        (self.kernels.program.target == Target::Cpu).then_some(&interpreted.handover)
    }

    /// Notes that the device has done all that it was given.
    pub fn caught_up(&self) {
        self.unfinished.lock().take();
    }

    /// Hands a running launch its machine code, and fails if the run had better start again. An estimate cannot foresee a
    /// skewed join or a long string, so this is what keeps a first run from taking much longer than waiting for the compiler.
    pub fn check(&self, queue: &dyn Queue) -> Result<()> {
        let (kernels, mut unfinished) = (self.kernels, self.unfinished.lock());
        let Some(Unfinished { positions, start, expected, handed_over }) =
            unfinished.as_mut().filter(|_| kernels.tier == Tier::Adaptive && kernels.compiler.is_some())
        else {
            return Ok(());
        };
        let mut overrun = start.elapsed().saturating_sub(*expected);
        if let Some((last, handover)) = positions.last().and_then(|&last| Some((last, self.handover(last)?))) {
            if !kernels.has_arrived(last) {
                if start.elapsed() >= WORTH_A_CORE {
                    kernels.request(last, Duration::MAX);
                    handover.is_awaited.store(kernels.is_pending(last), Relaxed);
                }
                return Ok(());
            }
            _ = handover.compiled.set(self.compiled(last, queue)?.clone());
            // Starting again pays only if a single block takes long.
            let since = handed_over.get_or_insert_with(Instant::now).elapsed();
            overrun = if handover.interpreting.load(Relaxed) == 0 { Duration::ZERO } else { since };
        }
        if overrun < OVERRUN_TO_HURRY {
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
