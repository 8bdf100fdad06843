//! Lowers each pipeline to one kernel, and the pipelines together to a [`Program`].
//!
//! Operators are written once, here, as Rust that builds kernel IR. The target decides how threads share rows
//! (`schedule`), the sizes and places of what each thread keeps, and the inner loops of sorts. Literals, addresses,
//! sizes and bases become arguments, so a kernel's source depends only on the plan's shape and on coarse classes of
//! facts, such as widths.

mod buffer;
pub(crate) mod context;
mod early_exit;
pub(crate) mod expr;
mod group;
mod join;
pub(crate) mod lowerer;
mod recursion;
mod result;
mod schedule;
mod sort;
mod source;
mod steps;
pub(crate) mod value;
mod window;
mod zone_maps;

use std::rc::Rc;

use self::buffer::BufferLayout;
use self::context::Context;
pub use self::expr::cast::for_encoders::{powers_of_ten_table, printing_functions};
use self::group::GroupLayout;
use self::join::JoinLayout;
use self::lowerer::{Lowerer, Row};
use self::recursion::RecursionLayout;
use self::result::ResultLanes;
use self::schedule::Schedule;
use self::sort::SortLayout;
use crate::kernel::{Atomic, Build, Expr, Prim, Target};
use crate::pipeline::{Known, Pipeline, Pipelines, State, Step};
use crate::program::{AllocationId, Program};
use crate::pruning::Pruning;
use crate::{Diagnostic, Error, Result};

pub fn lower(known: &Known, pipelines: &Pipelines, target: Target) -> Result<Program> {
    if let Some(call) = known.plan.cuda_call().filter(|_| target == Target::Cpu) {
        let problem = Diagnostic::new("a function in CUDA C on the CPU").at(known.dag.span(call));
        return Err(Error::Unsupported(vec![
            problem.with_help("run the query on a GPU, or define the function in SQL"),
        ]));
    }
    let mut k = Lowerer { context: Context::new(known, target), pipelines, layouts: vec![], row: Row::default() };
    let (mut of_states, mut of_pipelines) = (vec![], vec![]);
    for state in &pipelines.states {
        let (first, layout) = (k.allocations.len(), Layout::new(&mut k, state));
        of_states.push(first..k.allocations.len());
        k.layouts.push(layout);
    }
    let mut tallies = vec![];
    for (number, pipeline) in pipelines.pipelines.iter().enumerate() {
        let first = k.allocations.len();
        tallies.extend(lower_pipeline(&mut k, number, pipeline)?.filter(|_| known.tuning.counted));
        let is_last_writer = pipelines.pipelines[number + 1..].iter().all(|later| later.sink != pipeline.sink);
        if let Some(Layout::Sort(sort)) = pipeline.sink.filter(|_| is_last_writer).map(|sink| k.layout(sink)) {
            sort.finish(&mut k, number)?;
        }
        of_pipelines.push(first..k.allocations.len());
    }
    let Some(Layout::Result(result)) = k.layouts.last().cloned() else {
        return Err(Error::internal("the last state is not the result"));
    };
    let loops = recursion::loops(&k, &of_states, &of_pipelines, &tallies);
    Ok(Program { loops, ..k.context.into_program(result.layout.clone(), tallies) })
}

/// Where a piece of state lies in memory, and the code that works on it.
#[derive(Clone)]
enum Layout<'a> {
    Buffer(Rc<BufferLayout<'a>>),
    Sort(Rc<SortLayout<'a>>),
    Join(Rc<JoinLayout<'a>>),
    Groups(Rc<GroupLayout<'a>>),
    Result(Rc<ResultLanes>),
    Recursion(Rc<RecursionLayout<'a>>),
}

impl<'a> Layout<'a> {
    fn new(k: &mut Lowerer<'a>, state: &'a State) -> Self {
        match state {
            State::Buffer(buffer) => Self::Buffer(Rc::new(BufferLayout::new(k, buffer))),
            State::Sort(sort) => Self::Sort(Rc::new(SortLayout::new(k, sort))),
            State::Join(table) => Self::Join(Rc::new(JoinLayout::new(k, table))),
            State::Groups(table) => Self::Groups(Rc::new(GroupLayout::new(k, table))),
            State::Recursion(rows) => Self::Recursion(Rc::new(RecursionLayout::new(k, rows))),
            State::Result(rows) => Self::Result(Rc::new(ResultLanes::new(k, rows))),
        }
    }
}

/// Code that is yet to be emitted, at whatever point it is called.
type Emit<'a, 'b> = &'b dyn Fn(&mut Lowerer<'a>);

/// Gives the allocation that counts the rows which reach the sink, if one was needed.
fn lower_pipeline<'a>(k: &mut Lowerer<'a>, number: usize, pipeline: &'a Pipeline) -> Result<Option<AllocationId>> {
    let words = k.words();
    let source = source::open(k, pipeline)?;
    k.row.computed_late = Rc::new(steps::computed_late(k, pipeline));
    k.scratch.rows = pipeline.rows.max(source.vectorizable.unwrap_or(0.0));
    let mut schedule = Schedule::choose(k, &source, pipeline);
    let pieces = k.pipelines.piece_tests(k.known, pipeline);
    // These sinks count what all their pipelines have given them.
    let own_count = match pipeline.sink.map(|sink| k.layout(sink)) {
        Some(Layout::Buffer(buffer)) => Some(buffer.region.id),
        Some(Layout::Groups(groups)) => groups.found.map(|region| region.id),
        _ => None,
    };
    let needs_tally = k.known.tuning.counted || (pieces.enough.is_some() && own_count.is_none());
    let tally = needs_tally.then(|| k.variable("tally", Expr::zero(Prim::U64)));
    let run = |k: &mut Lowerer<'a>, schedule: &Schedule, consume: Emit<'a, '_>| {
        k.comment(words.source(pipeline.source));
        schedule.run(k, &source, &|k| {
            tally.iter().for_each(|tally| k.set(tally, tally.get() + 1));
            pipeline.sink.iter().for_each(|&sink| k.comment(words.sink(sink)));
            consume(k);
        });
    };
    match pipeline.sink.map(|sink| k.layout(sink)) {
        None => {
            if let Some(&Step::Probe(join, _)) = pipeline.steps.last() {
                k.join(join).open_for_marking(k);
            }
            run(k, &schedule, &|_| ());
        }
        Some(Layout::Buffer(buffer)) => {
            buffer.open(k);
            run(k, &schedule, &|k| buffer.consume(k));
        }
        Some(Layout::Sort(sort)) => {
            let writer = sort.open(k, &source);
            run(k, &schedule, &|k| sort.consume(k, &writer));
            sort.close(k, &writer);
        }
        Some(Layout::Join(join)) => join.build(k, &source, |k, consume| run(k, &schedule, consume)),
        Some(Layout::Recursion(recursion)) => recursion.add(k, |k, consume| run(k, &schedule, consume)),
        Some(Layout::Groups(groups)) => {
            let writer = groups.open(k, &mut schedule);
            run(k, &schedule, &|k| groups.consume(k, &writer));
            groups.close(k, &writer);
        }
        Some(Layout::Result(result)) => {
            let writer = result.open(k, &source);
            run(k, &schedule, &|k| result.consume(k, &writer));
            result.close(k, &writer);
        }
    }
    let tally = tally.map(|tally| {
        let region = k.exact_region(1);
        let total = k.counter_mut(region);
        k.when(tally.above(0), |k| k.atomic(Atomic::Add, total, tally.get()));
        region.id
    });
    k.row = Row::default();
    k.launch(number, &words.name(pipeline), schedule.block_threads, source.work, schedule.rows_per_block())?;
    let joined = |&(join, key, field): &(_, usize, _)| {
        k.join(join).key_bounds[key].as_ref().map(|bounds| bounds.of_field(field))
    };
    let joins = pieces.joins.iter().filter_map(joined).collect();
    if let Some(launch) = k.launches.last_mut() {
        let enough = own_count.or(tally).zip(pieces.enough);
        launch.pruning = Pruning { tests: pieces.tests, joins, first_rows: pieces.first_rows, enough };
    }
    Ok(tally)
}
