//! A program's kernels on one device. Each is interpreted until its machine code has arrived from the background, unless
//! interpreting it would take longer than compiling it.

mod progress;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::available_parallelism;
use std::time::Duration;

use itertools::Itertools;
use planfuse_compiler::kernel::{Kernel, Target};
use planfuse_compiler::program::Program;

pub(super) use self::progress::Progress;
use super::Engine;
use crate::Result;
use crate::device::interpreter::{INTERPRETER, Interpreted, interpreter_on, keep_interpreter};
use crate::device::{Compiler, Digest, FixedKernels, Loaded, OnDisk, Queue, fingerprint};
use crate::profiling::nvtx_range;
use crate::stress::Tier;

/// Interpreting for less than this is not worth a look at the disk. The background will find the kernel there.
const WORTH_LOOKING: Duration = Duration::from_millis(4);
/// The fewest items that a thread of the CPU takes.
const MORSEL_ROWS: u64 = 16_384;
/// A process that will not last waits for a kernel, to keep it for the next, if that takes less than this or would soon pay.
const WORTH_KEEPING: Duration = Duration::from_secs(2);

pub(crate) struct Kernels {
    program: Arc<Program>,
    engine: Arc<Engine>,
    tier: Tier,
    /// Nothing if the device cannot compile in the background.
    compiler: Option<Compiler>,
    /// One for each launch.
    forms: Vec<Forms>,
    has_run: AtomicBool,
}

#[derive(Default)]
struct Forms {
    fingerprint: Digest,
    compiled: OnceLock<Loaded>,
    /// It holds nothing if the kernel cannot be interpreted.
    interpreted: OnceLock<Option<Loaded>>,
    was_interpreted: AtomicBool,
}

/// How long it should take to interpret a kernel on so many items. The rates here and below were measured on an H100 and on
/// a Xeon's cores. This one counts every instruction for every item, though most items skip most of a kernel.
fn time_to_interpret(kernel: &Loaded, target: Target, items: u64) -> Duration {
    let nanoseconds_each = match target {
        Target::Cuda => 0.0006,
        Target::Cpu => 0.6 / items.div_ceil(MORSEL_ROWS).clamp(1, rayon::current_num_threads() as u64) as f64,
    };
    Duration::from_nanos((items as f64 * instructions(kernel) as f64 * nanoseconds_each) as u64)
}

fn time_to_compile(kernel: &Kernel, interpreted: &Loaded, target: Target) -> Duration {
    // The bytecode has a copy of a function for each call. A compiler makes only a few.
    let size = instructions(interpreted).min(4 * kernel.size()) as f64;
    let milliseconds = match target {
        Target::Cuda => 50.0 + 0.2 * size,
        Target::Cpu => 15.0 + 0.2 * size + (size / 200.0).powi(2),
    };
    Duration::from_millis(milliseconds as u64)
}

fn instructions(kernel: &Loaded) -> usize {
    Interpreted::of(kernel).map_or(0, |it| it.bytecode.size())
}

impl Kernels {
    /// Compiles nothing. `stored` has, for each launch, the kernel that a plan file holds for it, or is empty.
    pub fn new(
        program: Arc<Program>,
        stored: Vec<Option<Loaded>>,
        engine: Arc<Engine>,
        queue: &dyn Queue,
    ) -> Result<Self> {
        let mut stored = stored.into_iter();
        let forms = program.launches.iter().map(|launch| match stored.next().flatten() {
            Some(kernel) => Forms { compiled: kernel.into(), ..Forms::default() },
            None => Forms { fingerprint: fingerprint(&launch.kernel), ..Forms::default() },
        });
        let forms = forms.collect_vec();
        // A plan file that has all its kernels must not cost the time to load NVRTC.
        let compiler = forms.iter().any(|it| it.compiled.get().is_none()).then(|| queue.compiler()).flatten();
        Ok(Self { forms, program, tier: engine.tier()?, engine, compiler, has_run: false.into() })
    }

    /// Each launch's kernel as the last run had it, and whether any run has interpreted it.
    pub fn current(&self) -> impl Iterator<Item = (&Loaded, bool)> {
        self.forms.iter().filter_map(|forms| {
            let kernel = forms.compiled.get().or_else(|| forms.interpreted.get()?.as_ref())?;
            Some((kernel, forms.was_interpreted.load(Relaxed)))
        })
    }

    /// A program that runs a second time will probably run again, so its kernels are wanted at once.
    pub fn note_run(&self) {
        if self.has_run.swap(true, Relaxed) && self.tier == Tier::Adaptive {
            self.missing()
                .filter(|&position| !self.has_arrived(position))
                .for_each(|it| self.request(it, Duration::MAX));
        }
    }

    /// Compiles all that are not compiled yet. Without a compiler they stay interpreted, if they can be.
    pub fn wait(&self, queue: &dyn Queue) -> Result<()> {
        match self.missing().collect_vec() {
            missing if missing.is_empty() || queue.load_compiler().is_ok() => self.load(&missing, queue),
            _ => self.prepare(|_| 0, queue),
        }
    }

    fn missing(&self) -> impl Iterator<Item = usize> {
        self.forms.iter().positions(|forms| forms.compiled.get().is_none())
    }

    fn kernel(&self, position: usize) -> &Kernel {
        &self.program.launches[position].kernel
    }

    fn load(&self, positions: &[usize], queue: &dyn Queue) -> Result<()> {
        if !positions.is_empty() {
            let _range = nvtx_range("compile kernels");
            let kernels = positions.iter().map(|&position| self.kernel(position)).collect_vec();
            for (&position, loaded) in positions.iter().zip(queue.load(&kernels, &self.engine.kernels)?) {
                _ = self.forms[position].compiled.set(loaded);
            }
        }
        Ok(())
    }

    /// Whether the session has the kernel's machine code, so that loading it takes next to no time.
    fn has_arrived(&self, position: usize) -> bool {
        let fingerprint = self.forms[position].fingerprint;
        self.compiler.as_ref().is_some_and(|compiler| self.engine.kernels.has_compiled(compiler, fingerprint))
    }

    /// Whether the background is to compile the kernel. It is not if that has failed.
    fn is_pending(&self, position: usize) -> bool {
        let fingerprint = self.forms[position].fingerprint;
        self.compiler.clone().is_some_and(|compiler| self.engine.kernels.is_pending(&(compiler, fingerprint)))
    }

    fn interpreted(&self, position: usize) -> Result<Option<&Loaded>> {
        let known = &self.forms[position].interpreted;
        if known.get().is_none() {
            _ = known.set(Interpreted::load(self.kernel(position), self.program.target)?);
        }
        Ok(known.get().and_then(Option::as_ref))
    }

    /// Asks the background for a kernel, for want of which the run spends about this long interpreting.
    fn request(&self, position: usize, cost: Duration) {
        if let Some(compiler) = self.compiler.clone() {
            let (key, cache) = ((compiler, self.forms[position].fingerprint), &self.engine.kernels);
            cache.compile_later(key, cost, &self.program, move |program| &program.launches[position].kernel);
        }
    }

    /// Decides how each kernel starts a run, and waits for those that are not to be interpreted. `items` estimates the
    /// work of a launch.
    pub fn prepare(&self, items: impl Fn(usize) -> u64, queue: &dyn Queue) -> Result<()> {
        if self.missing().next().is_none() {
            return Ok(());
        }
        let (target, can_compile) = (self.program.target, queue.load_compiler().is_ok());
        let (mut awaited, mut interpreted, mut worth_keeping) = (vec![], vec![], vec![]);
        for position in self.missing() {
            let may_interpret = match self.tier {
                Tier::Adaptive => !can_compile || self.compiler.is_some() && !self.has_arrived(position),
                Tier::Compiled => false,
                Tier::Interpreted | Tier::Alternating => true,
            };
            let Some(kernel) = may_interpret.then(|| self.interpreted(position)).transpose()?.flatten() else {
                awaited.push(position);
                continue;
            };
            let interpreting = time_to_interpret(kernel, target, items(position));
            match self.decide(position, interpreting, time_to_compile(self.kernel(position), kernel, target))? {
                Decision::Wait => awaited.push(position),
                Decision::Keep => worth_keeping.push((interpreting, position)),
                Decision::Interpret => interpreted.push((interpreting, position)),
            }
        }
        // Each call waits for no more of those than compile at once, the costliest first.
        worth_keeping.sort();
        let cores = if worth_keeping.is_empty() { 0 } else { available_parallelism().map_or(1, usize::from) };
        awaited.extend(worth_keeping.drain(worth_keeping.len().saturating_sub(cores)..).map(|(_, position)| position));
        interpreted.append(&mut worth_keeping);
        if !interpreted.is_empty() && !load_interpreter(&self.engine, queue)? {
            awaited.extend(interpreted.drain(..).map(|(_, position)| position));
        }
        if self.tier == Tier::Adaptive {
            interpreted.into_iter().for_each(|(cost, position)| self.request(position, cost));
        }
        self.load(&awaited, queue)
    }

    fn decide(&self, position: usize, interpreting: Duration, compiling: Duration) -> Result<Decision> {
        let is_short_lived = self.engine.is_short_lived;
        let Some(compiler) = self.compiler.as_ref().filter(|_| self.tier == Tier::Adaptive) else {
            return Ok(Decision::Interpret);
        };
        if interpreting >= compiling {
            return Ok(Decision::Wait);
        }
        if interpreting < WORTH_LOOKING && !is_short_lived {
            return Ok(Decision::Interpret);
        }
        Ok(match self.engine.kernels.look_on_disk(compiler, self.kernel(position))? {
            OnDisk::MachineCode => Decision::Wait,
            OnDisk::Source if is_short_lived && compiling < WORTH_KEEPING.max(20 * interpreting) => Decision::Keep,
            OnDisk::Source | OnDisk::Nothing | OnDisk::NoFolder => Decision::Interpret,
        })
    }
}

/// What a run does about a kernel that it could interpret.
enum Decision {
    Wait,
    /// An earlier process wanted it too, and ended before it was compiled. So would this one, unless it waits.
    Keep,
    Interpret,
}

/// Has the interpreter compiled, or read from the disk, while the caller does other things.
pub(super) fn request_interpreter(engine: &Engine, queue: &dyn Queue) {
    if queue.target() == Target::Cuda
        && interpreter_on(queue.device()).is_none()
        && let Some(compiler) = queue.compiler()
    {
        engine.kernels.compile_later((compiler, fingerprint(&INTERPRETER)), Duration::MAX, &INTERPRETER, |it| it);
    }
}

/// Whether the kernels that measure columns can be loaded without compiling them. If not, the background compiles them.
pub(super) fn has_measuring_kernels(engine: &Engine, queue: &dyn Queue) -> Result<bool> {
    let (Some(compiler), cache, mut has_all) = (queue.compiler(), &engine.kernels, true) else { return Ok(false) };
    for kernel in FixedKernels::measuring_sources().into_iter().map(Arc::new) {
        let digest = fingerprint(&kernel);
        if !cache.has_compiled(&compiler, digest) && cache.look_on_disk(&compiler, &kernel)? != OnDisk::MachineCode {
            cache.compile_later((compiler.clone(), digest), Duration::MAX, &kernel, |it| it);
            has_all = false;
        }
    }
    Ok(has_all)
}

/// Whether the device can interpret now. If the disk cache can keep the interpreter, that is compiled once and for all
/// and waited for. If not, each process would pay for it, so it is left to the background.
pub(crate) fn load_interpreter(engine: &Engine, queue: &dyn Queue) -> Result<bool> {
    if queue.target() == Target::Cpu || interpreter_on(queue.device()).is_some() {
        return Ok(true);
    }
    let cache = &engine.kernels;
    if let Some(compiler) = queue.compiler().filter(|_| engine.stress.tier == Tier::Adaptive)
        && !cache.has_compiled(&compiler, fingerprint(&INTERPRETER))
        && cache.look_on_disk(&compiler, &INTERPRETER)? == OnDisk::NoFolder
    {
        request_interpreter(engine, queue);
        return Ok(false);
    }
    let _range = nvtx_range("load the interpreter");
    keep_interpreter(queue.device(), queue.load(&[&INTERPRETER], cache)?);
    Ok(true)
}
