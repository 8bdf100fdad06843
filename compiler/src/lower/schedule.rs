//! How the threads of a launch share a source's rows, which differs by target.

use super::Emit;
use super::context::{Context, freeing_strings, grid, over_tile};
use super::early_exit::{leave_if_enough, leave_together_if_enough, wants_rows};
use super::expr::{is_cheap, test_all};
use super::lowerer::Lowerer;
use super::source::Rows;
use super::steps::{note_passed, passes_step, run_step};
use super::zone_maps::zone_may_pass;
use crate::kernel::{Build, Effect, Expr, Prim, Space, Special, Target, Unary};
use crate::node::NodeId;
use crate::pipeline::{GroupIndex, Pipeline, State, Step, ZoneTest};

const GPU_BLOCK_THREADS: u32 = 256;
/// Rows that a CPU thread takes at a time, and how many of them it prefilters at once.
const MORSEL_ROWS: u32 = 16_384;
const BATCH_ROWS: u32 = 1024;
/// Consecutive rows that a GPU thread loads at once, to run the whole pipeline on or only to prefilter.
const VECTOR_ROWS: u32 = 4;
const FILTER_ROWS: u32 = 8;
/// A smaller source needs every thread that it can get, more than it needs wide loads.
const LARGE_SOURCE: f64 = 1e6;
/// Prefiltering pays if it keeps at most this share of the rows.
const WORTH_PREFILTERING: f64 = 0.6;
/// Once so few rows are left, a further test's columns are better loaded only for those.
const FILTERED_ENOUGH: f64 = 0.03;

pub struct Schedule {
    pub block_threads: u32,
    pub shape: Shape,
    /// An estimate of the share of the source's rows that pass the prefilter.
    pub passing_share: f64,
    target: Target,
    /// Tests on zone maps. Like the prefilter, they are used only with [`Shape::Prefiltered`].
    zones: Vec<ZoneTest>,
    /// Cheap tests that are made on every row, without a branch.
    prefilter: Vec<Test>,
    /// The pipeline's other steps.
    steps: Vec<Test>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A row at a time.
    Rows,
    /// A GPU thread loads a few consecutive rows as vectors, and runs the pipeline on each.
    Vectors,
    /// The prefilter runs on many rows at once. The positions of those that pass are queued, so that the rest of the
    /// pipeline runs on full warps.
    Prefiltered,
}

/// A step, or some conjuncts of a filter.
enum Test {
    Step(Step),
    Conjuncts(Vec<NodeId>),
}

impl Schedule {
    pub fn choose(k: &Lowerer, source: &Rows, pipeline: &Pipeline) -> Self {
        let block_threads = if k.target == Target::Cuda { GPU_BLOCK_THREADS } else { 1 };
        let steps = pipeline.steps.iter().cloned().map(Test::Step).collect();
        let (shape, target, zones) = (Shape::Rows, k.target, pipeline.zones.clone());
        let mut schedule = Self { block_threads, shape, passing_share: 1.0, target, zones, prefilter: vec![], steps };
        let is_zoned = !pipeline.zones.is_empty();
        if !is_zoned && !source.vectorizable.is_some_and(|rows| rows >= LARGE_SOURCE || k.known.tuning.large_scans) {
            return schedule;
        }
        let (prefilter, steps, share) =
            split_prefilter(k, &pipeline.steps, source.occupied.as_ref().map_or(1.0, |(_, share)| *share));
        let is_light = |step: &Step| match step {
            Step::Filter { predicate: value, .. } | Step::Compute(_, value) => is_light(k, *value),
            Step::Probe(..) | Step::Repeat { .. } => false,
            _ => true,
        };
        let aggregates = pipeline.sink.is_some_and(|sink| match &k.pipelines.states[sink.0] {
            State::Groups(table) => table.clustered || matches!(table.index, GroupIndex::Single | GroupIndex::Dense(_)),
            _ => false,
        });
        if is_zoned || share <= WORTH_PREFILTERING {
            schedule = Self { shape: Shape::Prefiltered, passing_share: share, prefilter, steps, ..schedule };
        } else if k.target == Target::Cuda && aggregates && pipeline.steps.iter().all(is_light) {
            schedule.shape = Shape::Vectors;
        }
        schedule
    }

    pub fn rows_per_block(&self) -> u64 {
        u64::from(match (self.target, self.shape) {
            (Target::Cpu, _) => MORSEL_ROWS,
            (Target::Cuda, Shape::Rows) => self.block_threads,
            (Target::Cuda, Shape::Vectors) => self.block_threads * VECTOR_ROWS,
            (Target::Cuda, Shape::Prefiltered) => self.block_threads * FILTER_ROWS,
        })
    }

    /// Emits the loops over the source, with the steps and the sink inside them.
    pub fn run<'a>(&self, k: &mut Lowerer<'a>, source: &Rows<'a>, sink: Emit<'a, '_>) {
        let (count, prim) = (&source.count, source.count.prim());
        let body = |k: &mut Lowerer<'a>, row: &Expr| self.run_row(k, source, row, sink);
        let body_unless_enough = |k: &mut Lowerer<'a>, row: &Expr| {
            leave_if_enough(k);
            body(k, row);
        };
        match (self.target, self.shape) {
            (Target::Cuda, Shape::Rows) => {
                let (first, step) = grid(k, self.block_threads, 1, prim);
                k.stride("row", first, count, step, |k, row| body_unless_enough(k, &row));
            }
            (Target::Cuda, Shape::Vectors) => {
                let (first, step) = grid(k, self.block_threads, VECTOR_ROWS, prim);
                k.stride("first", first, count, step, |k, first| {
                    leave_if_enough(k);
                    over_tile(k, &first, VECTOR_ROWS, |k, row, _| k.when(row.below(count), |k| body(k, row)));
                });
            }
            (Target::Cuda, Shape::Prefiltered) => self.prefilter_warps(k, source, &body),
            (Target::Cpu, shape) => {
                let (first, step) = grid(k, 1, MORSEL_ROWS, prim);
                k.stride("morsel", first, count, step, |k, morsel| {
                    leave_if_enough(k);
                    let end = k.bind("end", (&morsel + i128::from(MORSEL_ROWS)).lesser(count));
                    match shape {
                        Shape::Prefiltered => self.prefilter_batches(k, source, morsel, &end, &body_unless_enough),
                        _ => k.stride("row", morsel, end, 1, |k, row| body_unless_enough(k, &row)),
                    }
                });
            }
        }
    }

    fn run_row<'a>(&self, k: &mut Lowerer<'a>, source: &Rows<'a>, row: &Expr, sink: Emit<'a, '_>) {
        let untested = source.occupied.as_ref().filter(|_| self.shape != Shape::Prefiltered);
        let occupied = untested.map_or(Expr::bool(true), |(occupied, _)| occupied(k, row));
        k.when(occupied, |k| {
            (source.attach)(k, row);
            k.row.position = Some(&source.start + row.to(Prim::U64));
            self.prefilter.iter().for_each(|test| {
                if let Test::Step(step) = test {
                    note_passed(k, step)
                }
            });
            freeing_strings(k, |k| run_tests(k, &self.steps, sink));
        });
    }

    /// Whether a position holds a row that passes the prefilter.
    fn passes_prefilter<'a>(&self, k: &mut Lowerer<'a>, source: &Rows<'a>, row: &Expr) -> Expr {
        let mut live = source.occupied.as_ref().map_or(Expr::bool(true), |(occupied, _)| occupied(k, row));
        (source.attach)(k, row);
        for test in &self.prefilter {
            k.comment(test.describe(k));
            live = match test {
                Test::Step(step) => passes_step(k, step, &live),
                Test::Conjuncts(conjuncts) => &live & test_all(k, conjuncts),
            };
            live = k.bind("live", live);
        }
        live
    }

    fn prefilter_batches<'a>(
        &self,
        k: &mut Lowerer<'a>,
        source: &Rows<'a>,
        first: Expr,
        end: &Expr,
        body: RowBody<'a, '_>,
    ) {
        k.stride("batch", first, end, i128::from(BATCH_ROWS), |k, batch| {
            let worth_reading = zone_may_pass(k, &self.zones, &batch);
            let rows = k.bind("batch_rows", worth_reading.select(&(end - &batch).lesser(i128::from(BATCH_ROWS)), 0));
            let zero = Expr::zero(end.prim());
            // Two loops, because the first can be vectorised.
            let passed = k.array("passed", Prim::Bool, BATCH_ROWS, Space::Private);
            k.stride("at", zero.clone(), &rows, 1, |k, at| {
                let row = k.bind("row", &batch + &at);
                let live = self.passes_prefilter(k, source, &row);
                k.store(&passed, at, live);
            });
            let (queue, queued) =
                (k.array("queue", end.prim(), BATCH_ROWS, Space::Private), k.variable("queued", zero.clone()));
            k.stride("at", zero.clone(), &rows, 1, |k, at| {
                k.store(&queue, &queued, &batch + &at);
                k.set(&queued, queued.get() + passed.at(at).to(end.prim()));
            });
            k.stride("at", zero, &queued, 1, |k, at| {
                let row = k.bind("row", queue.at(at));
                body(k, &row);
            });
        });
    }

    fn prefilter_warps<'a>(&self, k: &mut Lowerer<'a>, source: &Rows<'a>, body: RowBody<'a, '_>) {
        let (count, prim, lane) = (&source.count, source.count.prim(), Expr::special(Special::Lane));
        // A warp drains its queue to under 32 rows before it tests more.
        let per_warp = 32 * (FILTER_ROWS + 1);
        let queues = k.array("queues", prim, self.block_threads / 32 * per_warp, Space::Shared);
        let queue = k.bind("queue", queues.offset(Expr::special(Special::Thread) / 32 * i128::from(per_warp)));
        let (first, step) = grid(k, self.block_threads, FILTER_ROWS, prim);
        let (first, queued) = (k.variable("first", first), k.variable("queued", Expr::zero(Prim::U32)));
        k.repeat(|k| {
            let more = k.bind("more", (first.get() - lane.to(prim) * i128::from(FILTER_ROWS)).below(count));
            let passed = k.variable("passed", Expr::zero(Prim::U32));
            k.when(first.below(count), |k| {
                let worth_reading = zone_may_pass(k, &self.zones, &first);
                k.when(worth_reading, |k| {
                    over_tile(k, &first, FILTER_ROWS, |k, row, position| {
                        let live = self.passes_prefilter(k, source, row);
                        k.set(&passed, passed.get() | (live.to(Prim::U32) << position));
                    });
                });
                let present = (count - &first).lesser(i128::from(FILTER_ROWS)).to(Prim::U32);
                k.set(&passed, passed.get() & ((Expr::int(Prim::U32, 1) << present) - 1));
            });
            k.comment("queue the rows that passed");
            let mine = k.bind("mine", passed.unary(Unary::CountOnes));
            let so_far = k.obtain("so_far", Prim::U32, Effect::WarpPrefixSum(mine.clone()));
            let at = k.variable("at", queued.get() + &so_far - mine);
            k.repeat(|k| {
                k.leave_if(passed.equals(0));
                k.store(&queue, &at, first.get() + passed.unary(Unary::TrailingZeros).to(prim));
                k.set(&at, at.get() + 1);
                k.set(&passed, passed.get() & (passed.get() - 1));
            });
            let total = k.shuffle("total", &so_far, 31);
            k.set(&queued, queued.get() + total);
            k.set(&first, first.get() + &step);
            k.repeat(|k| {
                k.perform(Effect::WarpSync);
                k.leave_if(queued.below(more.select(&Expr::int(Prim::U32, 32), 1)));
                let taken = k.bind("taken", queued.lesser(32));
                k.set(&queued, queued.get() - &taken);
                k.when(lane.below(taken) & wants_rows(k), |k| {
                    let row = k.bind("row", queue.at(queued.get() + &lane));
                    body(k, &row);
                });
            });
            k.leave_if(!more);
            leave_together_if_enough(k);
        });
    }
}

type RowBody<'a, 'b> = &'b dyn Fn(&mut Lowerer<'a>, &Expr);

impl Test {
    fn describe(&self, k: &Lowerer) -> String {
        match self {
            Self::Step(step) => k.words().step(step),
            Self::Conjuncts(conjuncts) => format!("filter {}", k.words().conjuncts(conjuncts)),
        }
    }
}

fn run_tests<'a>(k: &mut Lowerer<'a>, tests: &[Test], sink: Emit<'a, '_>) {
    let Some((test, later)) = tests.split_first() else { return sink(k) };
    let rest: Emit<'a, '_> = &|k| crate::deeper(|| run_tests(k, later, sink));
    match test {
        Test::Step(step) => run_step(k, step, rest),
        Test::Conjuncts(conjuncts) => {
            k.comment(test.describe(k));
            let passes = test_all(k, conjuncts);
            k.when(passes, rest);
        }
    }
}

/// Whether an expression is worth unrolling: it may fail, but it handles no strings.
fn is_light(k: &Context, root: NodeId) -> bool {
    is_cheap(k, root) || k.known.dag.pre_order(root).all(|node| !k.known.expression(node).ty.is_string())
}

/// Takes the cheap tests out of the steps that lead a pipeline, the most selective first. They cannot fail, so they
/// may overtake the others. Gives the prefilter, the remaining steps, and the share of rows that should pass.
fn split_prefilter(k: &Context, steps: &[Step], mut kept: f64) -> (Vec<Test>, Vec<Test>, f64) {
    let leading = steps.iter().take_while(|step| matches!(step, Step::Filter { .. } | Step::KeyFilter(_))).count();
    let (mut cheap, mut costly) = (vec![], vec![]);
    for step in &steps[..leading] {
        match *step {
            Step::Filter { predicate, share } => {
                let all = k.known.dag.conjuncts(predicate);
                let (quick, slow): (Vec<NodeId>, Vec<NodeId>) =
                    all.iter().partition(|&&conjunct| is_cheap(k, conjunct));
                let share = share.powf(quick.len() as f64 / all.len() as f64);
                cheap.extend((!quick.is_empty()).then_some((share, Test::Conjuncts(quick))));
                costly.extend((!slow.is_empty()).then_some(Test::Conjuncts(slow)));
            }
            Step::KeyFilter(filter) => cheap.push((filter.share, Test::Step(step.clone()))),
            _ => {}
        }
    }
    cheap.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let (mut prefilter, mut rest) = (vec![], vec![]);
    for (share, test) in cheap {
        if kept > FILTERED_ENOUGH {
            kept *= share;
            prefilter.push(test);
        } else {
            rest.push(test);
        }
    }
    rest.extend(costly.into_iter().chain(steps[leading..].iter().cloned().map(Test::Step)));
    (prefilter, rest, kept)
}
