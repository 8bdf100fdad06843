//! One try at running a program, with fixed capacities.

mod rounds;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use arrow::buffer::Buffer;
use itertools::Itertools;
use planfuse_compiler::node::{TableId, Value};
use planfuse_compiler::program::{AllocationId, Argument, Launch, ParameterPart, Work, merge_passes};
use planfuse_compiler::storage::TEXT_PADDING;

use super::kernels::Progress;
use super::layout::{Lanes, aligned};
use super::metrics::Metrics;
use super::scratch::Scratch;
use super::{Executable, Trace};
use crate::device::interpreter::Interpreted;
use crate::device::metered::ChargedStacks;
use crate::device::{DeviceColumn, Interrupt, Memory, Region};
use crate::profiling::nvtx_range;
use crate::scan::{Prefetcher, Scan, Scanner};
use crate::table::Chunk;
use crate::{Error, ExecutionContext, Result};

/// Allocations up to this size share one with the status block. It is cleared by one call, and the status and a
/// small result come back in one copy.
const SMALL_BYTES: u64 = 256 << 10;
/// Counters take many atomics, so each has a cache line to itself. The halt flag has the first.
const STATUS_STRIDE: u64 = 128;

pub(super) struct Attempt<'a> {
    executable: &'a Executable,
    capacities: Vec<u64>,
    scratch: Option<Scratch>,
    context: &'a ExecutionContext,
    cached: &'a BTreeMap<TableId, Chunk>,
    trace: Option<&'a Trace>,
    progress: &'a Progress<'a>,
    lanes: Vec<Lanes>,
    /// The status block, then the small allocations, the result's first.
    shared: Box<dyn Memory>,
    /// The bytes of `shared` that the host wants back.
    returned: u64,
    places: Vec<Place>,
    parameters: BTreeMap<&'a str, ParameterWords>,
    input_bytes: Cell<u64>,
    interpreted_launches: Cell<u64>,
    /// Counts the largest stacks of any kernel so far against the memory limit.
    stacks: RefCell<Option<ChargedStacks>>,
    shared_bytes: u64,
    /// The rows that the last round of the current loop added.
    round: Option<std::ops::Range<u64>>,
    /// The most that each counter has held before a loop cleared it.
    peaks: BTreeMap<usize, u64>,
}

/// Whether it is valid, its low word and its high word; and for a string, its memory.
type ParameterWords = ([u64; 3], Option<Box<dyn Memory>>);

pub(super) enum Place {
    /// It has not been allocated yet, or has been freed.
    Nowhere,
    Shared(u64),
    Own(Box<dyn Memory>),
}

/// What is left when the kernels have run.
pub(super) struct Finished {
    pub halt: u32,
    pub counters: Vec<u64>,
    /// The start of the shared allocation, on the host.
    pub returned: Buffer,
    pub lanes: Vec<Lanes>,
    pub places: Vec<Place>,
    pub metrics: Metrics,
    /// The pieces of each streamed table that were read.
    pub read: BTreeMap<TableId, Vec<usize>>,
}

impl<'a> Attempt<'a> {
    /// `None` if a table's facts turned out to be wrong, or if the compiler overtook the interpreter.
    pub fn run(
        executable: &'a Executable,
        capacities: &'a [u64],
        parameters: &BTreeMap<&'a str, Value>,
        cached: &'a BTreeMap<TableId, Chunk>,
        scanner: &'a Scanner,
        trace: Option<&'a Trace>,
    ) -> Result<Option<Finished>> {
        trace.into_iter().for_each(Trace::restart);
        let progress = Progress::new(&executable.kernels);
        let attempt = Attempt::new(executable, capacities, cached, scanner, &progress);
        let outcome = match attempt.and_then(|attempt| Attempt { trace, ..attempt }.finish(parameters, scanner)) {
            Err(Error::Cancelled) if progress.was_overtaken() => Ok(None),
            outcome => outcome,
        };
        if !matches!(outcome, Ok(Some(_))) {
            // Kernels that are still running use resident columns, which the caller may now drop.
            let waited = scanner.context.wait();
            return outcome.and_then(|nothing| waited.map(|()| nothing));
        }
        outcome
    }

    fn new(
        executable: &'a Executable,
        capacities: &'a [u64],
        cached: &'a BTreeMap<TableId, Chunk>,
        scanner: &'a Scanner,
        progress: &'a Progress<'a>,
    ) -> Result<Self> {
        let Scanner { context, stress, .. } = scanner;
        let (program, queue) = (&executable.physical.program, context.queue());
        let mut capacities = capacities.to_vec();
        let scratch = Scratch::fit(program, &mut capacities, context);
        let lanes =
            program.allocations.iter().zip(&capacities).map(|(it, &capacity)| Lanes::new(it, capacity)).collect_vec();
        let mut places = lanes.iter().map(|_| Place::Nowhere).collect_vec();
        let mut bytes = aligned((lanes.len() as u64 + 1) * STATUS_STRIDE);
        let is_separate = stress.separate_allocations || stress.always_encode_on_device;
        // The text of a large result stays on the device with its rows, where an encoder may read it.
        let kept = program.result.text.filter(|_| lanes[program.result.rows.0].bytes > SMALL_BYTES).map(|id| id.0);
        let mut share = |allocations: &mut dyn Iterator<Item = usize>| {
            for at in allocations.filter(|&at| lanes[at].bytes <= SMALL_BYTES && !is_separate && Some(at) != kept) {
                if matches!(places[at], Place::Nowhere) {
                    places[at] = Place::Shared(bytes);
                    bytes += lanes[at].bytes;
                }
            }
            bytes
        };
        let returned = share(&mut [program.result.rows].into_iter().chain(program.result.text).map(|id| id.0));
        let bytes = share(&mut (0..lanes.len())) as usize;
        let shared = queue.allocate(bytes)?;
        queue.zero(Region { address: shared.address(), bytes })?;
        Ok(Self {
            executable,
            capacities,
            scratch,
            context,
            cached,
            trace: None,
            progress,
            lanes,
            shared,
            returned,
            places,
            parameters: BTreeMap::new(),
            input_bytes: Cell::new(0),
            interpreted_launches: Cell::new(0),
            stacks: RefCell::default(),
            shared_bytes: bytes as u64,
            round: None,
            peaks: BTreeMap::new(),
        })
    }

    fn finish(mut self, parameters: &BTreeMap<&'a str, Value>, scanner: &Scanner) -> Result<Option<Finished>> {
        let Executable { physical, inputs, kernels, .. } = self.executable;
        let (streamed, scans): (Vec<_>, Vec<_>) =
            Scan::of_program(&physical.program, &physical.assumed, inputs, parameters, Some(scanner)).unzip();
        let mut prefetcher = Prefetcher::start(scans, 0, scanner)?;
        // The scans read ahead while this waits for any kernels.
        kernels.prepare(|position| self.items(&physical.program.launches[position]), self.context.queue())?;
        for (name, value) in parameters {
            let words = self.parameter_words(value)?;
            self.parameters.insert(name, words);
        }
        let mut peak_state_bytes = 0;
        for (position, launch) in self.executable.physical.program.launches.iter().enumerate() {
            let _range = nvtx_range(&launch.label);
            self.allocate_for(launch)?;
            peak_state_bytes = self.state_bytes().max(peak_state_bytes);
            let scan = streamed.iter().position(|(streams, _)| *streams == position);
            match physical.program.loops.iter().find(|it| it.launches.contains(&position)) {
                // By its last launch, all its memory is allocated.
                Some(around) if position + 1 == around.launches.end => self.run_rounds(around)?,
                Some(_) => {}
                None if self.run_launch(position, launch, scan.map(|scan| (scan, &mut prefetcher)))? => {}
                None => return Ok(None),
            }
            let places = self.places.iter_mut().zip(&self.executable.last_use);
            places.filter(|(_, last)| **last == position).for_each(|(place, _)| *place = Place::Nowhere);
        }
        let _range = nvtx_range("wait for the result");
        let returned = self.read_status(self.returned)?;
        let (halt, mut counters) = self.status(&returned);
        self.peaks.iter().for_each(|(&at, &peak)| counters[at] = peak.max(counters[at]));
        self.scratch.into_iter().for_each(|scratch| scratch.report(&mut counters));
        let resident =
            self.executable.resident.values().chain(self.cached.values()).flat_map(|whole| whole.columns.values());
        let resident_bytes = resident.map(|column| column.bytes()).sum();
        let (input_bytes, interpreted_launches) = (self.input_bytes.get(), self.interpreted_launches.get());
        let mut metrics =
            Metrics { input_bytes, resident_bytes, peak_state_bytes, interpreted_launches, ..Default::default() };
        metrics.device_surveyed_pieces = inputs.values().map(|input| input.table.device_surveyed_pieces()).sum();
        let mut read = BTreeMap::<_, Vec<_>>::new();
        for (&(launch, table), scanned) in streamed.iter().zip(&prefetcher.scanned) {
            metrics.add_scan(scanned);
            read.entry(table).or_default().extend(&scanned.pieces);
            self.trace.into_iter().for_each(|trace| trace.note_scan(launch, scanned));
        }
        Ok(Some(Finished { halt, counters, returned, lanes: self.lanes, places: self.places, metrics, read }))
    }

    /// About how many items a launch works on, in all its chunks or passes.
    fn items(&self, launch: &Launch) -> u64 {
        match launch.work {
            Work::Fixed(items) => items,
            Work::Capacity(AllocationId(at), times) => self.capacities[at] * times,
            Work::MergePasses(AllocationId(at)) => self.capacities[at] * u64::from(merge_passes(self.capacities[at])),
            Work::LastRound(AllocationId(at)) => {
                self.round.as_ref().map_or(self.capacities[at], |it| it.end - it.start)
            }
            Work::Chunks(table) => self.executable.physical.assumed[&table].expected_rows().unwrap_or(0),
        }
    }

    /// The halt flag and the counters.
    fn status(&self, block: &Buffer) -> (u32, Vec<u64>) {
        let mut status = block.typed_data::<u64>().iter().step_by(STATUS_STRIDE as usize / 8).copied();
        (status.next().unwrap_or(0) as u32, status.take(self.lanes.len()).collect())
    }

    fn state_bytes(&self) -> u64 {
        let own = self.places.iter().zip(&self.lanes).filter(|(place, _)| matches!(place, Place::Own(_)));
        self.shared_bytes + own.map(|(_, lanes)| lanes.bytes).sum::<u64>()
    }

    fn read_status(&self, bytes: u64) -> Result<Buffer> {
        let region = Region { address: self.shared.address(), bytes: bytes as usize };
        let mut buffers = self.interruptibly(|interrupt| self.context.queue().download(&[region], interrupt))?;
        self.progress.caught_up();
        buffers.pop().ok_or_else(|| Error::Internal("the device returned no status".into()))
    }

    fn interruptibly<T>(&self, work: impl FnOnce(&Interrupt) -> T) -> T {
        let (context, progress) = (self.context, self.progress);
        work(&Interrupt {
            check: &|| context.check().and_then(|()| progress.check(context.queue())),
            halt_flag: Some(self.shared.address()),
        })
    }

    fn parameter_words(&self, value: &Value) -> Result<ParameterWords> {
        Ok(match value {
            Value::Null => ([0; 3], None),
            Value::Exact(value) => ([1, *value as u64, (value >> 64) as u64], None),
            Value::Float(value) => ([1, value.get().to_bits(), 0], None),
            Value::Bytes(bytes) => {
                let padded = [&bytes[..], &[0; TEXT_PADDING]].concat();
                let memory = self.context.queue().allocate(padded.len())?;
                self.context.queue().upload(memory.address(), &padded)?;
                ([1, memory.address(), bytes.len() as u64], Some(memory))
            }
        })
    }

    fn allocate_for(&mut self, launch: &Launch) -> Result<()> {
        let queue = self.context.queue();
        for argument in &launch.arguments {
            if let Argument::Lane(AllocationId(at), _) = *argument
                && matches!(self.places[at], Place::Nowhere)
            {
                let memory = queue.allocate(self.lanes[at].bytes as usize)?;
                if self.lanes[at].zeroed_bytes > 0 {
                    queue.zero(Region { address: memory.address(), bytes: self.lanes[at].zeroed_bytes as usize })?;
                }
                self.places[at] = Place::Own(memory);
            }
        }
        Ok(())
    }

    /// False if a table's facts turned out to be wrong.
    fn run_launch(&self, position: usize, launch: &Launch, scan: Option<(usize, &mut Prefetcher)>) -> Result<bool> {
        let start = |items: u64, chunk: Option<(TableId, &Chunk)>, pass: u32| {
            // It is given each part of a column at most once.
            let bytes = |argument: &Argument| match *argument {
                Argument::Column { table, field, part } if table == chunk?.0 => {
                    self.column(table, field, chunk)?.part_bytes(part)
                }
                _ => None,
            };
            let (bytes, queue) = (launch.arguments.iter().filter_map(bytes).sum::<u64>(), self.context.queue());
            self.input_bytes.update(|sum| sum + bytes);
            let arguments: Vec<u64> = launch.arguments.iter().map(|it| self.resolve(it, chunk, pass)).try_collect()?;
            let kernel = self.progress.choose(position, items, queue, || self.read_status(STATUS_STRIDE).map(drop))?;
            self.context.charge_stacks(kernel, &mut self.stacks.borrow_mut())?;
            self.interpreted_launches.update(|count| count + u64::from(Interpreted::of(kernel).is_some()));
            let blocks = items.div_ceil(launch.items_per_block).max(1);
            let blocks = self.scratch.map_or(blocks, |scratch| scratch.blocks(launch, blocks));
            for (argument, &address) in launch.arguments.iter().zip(&arguments) {
                if matches!(argument, Argument::LaunchCounter(_)) {
                    queue.zero(Region { address, bytes: size_of::<u64>() })?;
                }
            }
            let work = || self.interruptibly(|interrupt| queue.launch(kernel, blocks, &arguments, interrupt));
            self.trace.map_or_else(work, |trace| trace.time(position, bytes, queue, work))
        };
        match launch.work {
            Work::Fixed(_) | Work::Capacity(..) | Work::LastRound(_) => start(self.items(launch), None, 0)?,
            Work::MergePasses(AllocationId(at)) => {
                (0..merge_passes(self.capacities[at])).try_for_each(|pass| start(self.capacities[at], None, pass))?;
            }
            Work::Chunks(table) => match (self.whole(table), scan) {
                (Some(whole), _) => start(whole.rows, Some((table, whole)), 0)?,
                (_, Some((scan, prefetcher))) => {
                    return self.stream(launch, scan, prefetcher, |chunk| start(chunk.rows, Some((table, chunk)), 0));
                }
                _ => return Err(Error::Internal("a table is neither resident nor streamed".into())),
            },
        }
        Ok(true)
    }

    fn stream(
        &self,
        launch: &Launch,
        scan: usize,
        prefetcher: &mut Prefetcher,
        start: impl Fn(&Chunk) -> Result<()>,
    ) -> Result<bool> {
        let status =
            || self.read_status((self.lanes.len() as u64 + 1) * STATUS_STRIDE).map(|block| self.status(&block));
        let (halt, counters) = status()?;
        if halt != 0 {
            prefetcher.skip_all();
            return Ok(true);
        }
        prefetcher.narrow(scan, &launch.pruning.joins.iter().flat_map(|join| join.tests(&counters)).collect_vec());
        prefetcher.read(scan, |chunk| {
            // The chunk is freed on another stream, so it must outlive the kernel.
            let (started, (halt, counters)) = (start(&chunk), status()?);
            let has_enough = launch.pruning.enough.is_some_and(|(tally, rows)| counters[tally.0] >= rows);
            started.map(|()| halt == 0 && !has_enough)
        })
    }

    fn whole(&self, table: TableId) -> Option<&Chunk> {
        self.executable.resident.get(&table).or(self.cached.get(&table))
    }

    /// Finds a column in the current chunk, or in a resident table.
    fn column<'c>(
        &'c self,
        table: TableId,
        field: usize,
        chunk: Option<(TableId, &'c Chunk)>,
    ) -> Option<&'c DeviceColumn> {
        let scanned = chunk.filter(|(scanned, _)| *scanned == table).map(|(_, chunk)| chunk);
        let position = self.executable.inputs.get(&table)?.positions.get(&field)?;
        scanned.or(self.whole(table))?.columns.get(position).map(|column| &**column)
    }

    fn resolve(&self, argument: &Argument, chunk: Option<(TableId, &Chunk)>, pass: u32) -> Result<u64> {
        let word = match *argument {
            Argument::Word(word) => Some(word),
            Argument::Constant(offset) => Some(self.executable.constants.address() + offset as u64),
            Argument::Parameter(ref name, part) => self.parameters.get(name.as_str()).map(|(words, _)| match part {
                ParameterPart::IsValid => words[0],
                ParameterPart::Low => words[1],
                ParameterPart::High => words[2],
            }),
            Argument::Column { table, field, part } => {
                self.column(table, field, chunk).and_then(|column| column.address(part))
            }
            Argument::ChunkRows => chunk.map(|(_, chunk)| chunk.rows),
            Argument::ChunkStart => chunk.map(|(_, chunk)| chunk.start - self.executable.first_row),
            Argument::HaltFlag => Some(self.shared.address()),
            Argument::Counter(AllocationId(at)) => Some(self.shared.address() + (at as u64 + 1) * STATUS_STRIDE),
            Argument::LaunchCounter(id) => Some(self.resolve(&Argument::Counter(id), chunk, pass)? + 8),
            Argument::Capacity(AllocationId(at)) => Some(self.capacities[at]),
            Argument::Lane(AllocationId(at), lane) => match &self.places[at] {
                Place::Nowhere => None,
                Place::Shared(offset) => Some(self.shared.address() + offset + self.lanes[at].offsets[lane]),
                Place::Own(memory) => Some(memory.address() + self.lanes[at].offsets[lane]),
            },
            Argument::RoundStart => self.round.as_ref().map(|round| round.start),
            Argument::RoundRows => self.round.as_ref().map(|round| round.end - round.start),
            Argument::Pass => Some(pass.into()),
            Argument::Passes(AllocationId(at)) => Some(merge_passes(self.capacities[at]).into()),
        };
        word.ok_or_else(|| Error::Internal(format!("a kernel's argument has no value: {argument:?}")))
    }
}
