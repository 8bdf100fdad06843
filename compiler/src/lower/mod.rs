//! Lowers each pipeline to one kernel, and the pipelines together to a [`Program`].
//!
//! Operators are written once, here, as Rust that builds kernel IR. Only `schedule` and the choice of where partial
//! aggregates live look at the target. Literals, addresses, sizes and bases become arguments, so a kernel's source
//! depends only on the plan's shape and on coarse classes of facts, such as widths.

mod accumulator;
mod aggregate;
mod append;
mod arithmetic;
mod buffer;
mod calendar;
mod cast;
mod compare;
mod expression;
mod join;
mod key_table;
mod keys;
mod like;
mod logic;
mod lowerer;
mod memory;
mod partials;
mod record;
mod result;
mod row;
mod schedule;
mod sort;
mod sort_bound;
mod sort_entries;
mod sort_key;
mod sort_merge;
mod sort_radix;
mod source;
mod steps;
mod stored;
mod strings;
mod value;

use std::rc::Rc;

use self::aggregate::GroupLayout;
use self::buffer::BufferLayout;
use self::join::JoinLayout;
use self::lowerer::Lowerer;
use self::result::ResultLanes;
use self::schedule::Schedule;
use self::sort::SortLayout;
use crate::kernel::{Build, Target};
use crate::pipeline::{Known, Pipeline, Pipelines, State};
use crate::program::Program;
use crate::{Error, Result};

pub fn lower(known: &Known, pipelines: &Pipelines, target: Target) -> Result<Program> {
    let mut k = Lowerer::new(known, pipelines, target);
    k.layouts = pipelines.states.iter().map(|state| Layout::new(&mut k, state)).collect();
    for (number, pipeline) in pipelines.pipelines.iter().enumerate() {
        lower_pipeline(&mut k, number, pipeline)?;
        let is_last_writer = pipelines.pipelines[number + 1..].iter().all(|later| later.sink != pipeline.sink);
        if let Some(Layout::Sort(sort)) = pipeline.sink.filter(|_| is_last_writer).map(|sink| k.layout(sink)) {
            sort.order_rows(&mut k, number)?;
        }
    }
    let Some(Layout::Result(result)) = k.layouts.last().cloned() else {
        return Err(Error::internal("the last state is not the result"));
    };
    Ok(k.into_program(result.layout.clone()))
}

/// Where a piece of state lies in memory, and the code that works on it.
#[derive(Clone)]
enum Layout<'a> {
    Buffer(Rc<BufferLayout<'a>>),
    Sort(Rc<SortLayout<'a>>),
    Join(Rc<JoinLayout<'a>>),
    Groups(Rc<GroupLayout<'a>>),
    Result(Rc<ResultLanes>),
}

impl<'a> Layout<'a> {
    fn new(k: &mut Lowerer<'a>, state: &'a State) -> Self {
        match state {
            State::Buffer(buffer) => Self::Buffer(Rc::new(BufferLayout::new(k, buffer))),
            State::Sort(sort) => Self::Sort(Rc::new(SortLayout::new(k, sort))),
            State::Join(table) => Self::Join(Rc::new(JoinLayout::new(k, table))),
            State::Groups(table) => Self::Groups(Rc::new(GroupLayout::new(k, table))),
            State::Result(rows) => Self::Result(Rc::new(ResultLanes::new(k, rows))),
        }
    }
}

/// Code that is yet to be emitted, at whatever point it is called.
type Emit<'a, 'b> = &'b dyn Fn(&mut Lowerer<'a>);

fn lower_pipeline<'a>(k: &mut Lowerer<'a>, number: usize, pipeline: &'a Pipeline) -> Result<()> {
    let words = k.words();
    let source = source::open(k, pipeline.source)?;
    let mut schedule = Schedule::choose(k, &source, pipeline);
    let sink = pipeline.sink.map(|sink| (k.layout(sink), words.sink(sink)));
    let partials = match &sink {
        Some((Layout::Groups(groups), _)) => Some(groups.open(k, &mut schedule)),
        _ => None,
    };
    let returning = match &sink {
        Some((Layout::Result(result), _)) => Some((result, result.open(k, &source))),
        _ => None,
    };
    let sorting = match &sink {
        Some((Layout::Sort(sort), _)) => Some((sort, sort.open(k, &source))),
        _ => None,
    };
    k.comment(words.source(pipeline.source));
    schedule.run(k, &source, &|k| {
        let Some((layout, description)) = &sink else { return };
        k.comment(description);
        match layout {
            Layout::Buffer(buffer) => buffer.consume(k),
            Layout::Sort(_) => sorting.iter().for_each(|(sort, writer)| sort.consume(k, writer)),
            Layout::Join(join) => join.consume(k),
            Layout::Groups(groups) => partials.iter().for_each(|partials| groups.consume(k, partials)),
            Layout::Result(_) => returning.iter().for_each(|(result, writer)| result.consume(k, writer)),
        }
    });
    if let (Some((Layout::Groups(groups), _)), Some(partials)) = (&sink, &partials) {
        groups.close(k, partials);
    }
    sorting.iter().for_each(|(sort, writer)| sort.close(k, writer));
    returning.iter().for_each(|(result, writer)| result.close(k, writer));
    k.launch(number, &words.name(pipeline), schedule.block_threads, source.work, schedule.rows_per_block())
}
