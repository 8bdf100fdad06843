//! How the threads of a launch share a source's rows, which differs by target.

use super::Emit;
use super::context::Tile;
use super::lowerer::Lowerer;
use super::source::Rows;
use crate::kernel::{Build, Effect, Expr, Prim, Space, Special, Target, Unary};
use crate::node::NodeId;
use crate::pipeline::{GroupIndex, Pipeline, State, Step, ZoneTest};

const GPU_BLOCK_THREADS: u32 = 256;
/// Rows that a CPU thread takes at a time, and how many of them it sifts at once.
const MORSEL_ROWS: u32 = 16_384;
const BATCH_ROWS: u32 = 1024;
/// Consecutive rows that a GPU thread loads at once, to run the whole pipeline on or only to sift.
const VECTOR_ROWS: u32 = 4;
const SIFT_ROWS: u32 = 8;
/// A smaller source needs every thread that it can get, more than it needs wide loads.
const LARGE_SOURCE: f64 = 1e6;
/// Sifting pays if it keeps at most this share of the rows.
const WORTH_SIFTING: f64 = 0.6;
/// Once so few rows are left, a further test's columns are better loaded only for those.
const SIFTED_ENOUGH: f64 = 0.03;

pub struct Schedule {
    pub block_threads: u32,
    pub shape: Shape,
    /// Estimate: the share of the source's rows that get past the sieve.
    pub sifted_share: f64,
    target: Target,
    /// Only for [`Shape::Sifted`], as is the next.
    zones: Vec<ZoneTest>,
    /// Cheap tests that are made on every row, without a branch.
    sieve: Vec<Test>,
    /// The pipeline's other steps.
    steps: Vec<Test>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A row at a time.
    Rows,
    /// A GPU thread loads a few consecutive rows as vectors, and runs the pipeline on each.
    Vectors,
    /// The sieve runs on many rows at once. The positions of those that pass are queued, so that the rest of the
    /// pipeline runs on full warps.
    Sifted,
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
        let mut schedule = Self {
            block_threads,
            shape: Shape::Rows,
            sifted_share: 1.0,
            target: k.target,
            zones: pipeline.zones.clone(),
            sieve: vec![],
            steps,
        };
        let is_zoned = !pipeline.zones.is_empty();
        if !is_zoned && !source.vectorizable.is_some_and(|rows| rows >= LARGE_SOURCE || k.known.tuning.large_scans) {
            return schedule;
        }
        let (sieve, steps, share) =
            split_sieve(k, &pipeline.steps, source.occupied.as_ref().map_or(1.0, |(_, share)| *share));
        let is_light = |step: &Step| match step {
            Step::Filter { predicate: value, .. } | Step::Compute(_, value) => is_light(k, *value),
            Step::Probe(..) => false,
            _ => true,
        };
        let aggregates = pipeline.sink.is_some_and(|sink| match &k.pipelines.states[sink.0] {
            State::Groups(table) => table.clustered || matches!(table.index, GroupIndex::Single | GroupIndex::Dense(_)),
            _ => false,
        });
        if is_zoned || share <= WORTH_SIFTING {
            schedule = Self { shape: Shape::Sifted, sifted_share: share, sieve, steps, ..schedule };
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
            (Target::Cuda, Shape::Sifted) => self.block_threads * SIFT_ROWS,
        })
    }

    /// Emits the loops over the source, with the steps and the sink inside them.
    pub fn run<'a>(&self, k: &mut Lowerer<'a>, source: &Rows<'a>, sink: Emit<'a, '_>) {
        let (count, prim) = (&source.count, source.count.prim());
        let body = |k: &mut Lowerer<'a>, row: &Expr| self.run_row(k, source, row, sink);
        let body_unless_enough = |k: &mut Lowerer<'a>, row: &Expr| {
            k.leave_if_enough();
            body(k, row);
        };
        match (self.target, self.shape) {
            (Target::Cuda, Shape::Rows) => {
                let (first, step) = k.grid(self.block_threads, 1, prim);
                k.stride("row", first, count, step, |k, row| body_unless_enough(k, &row));
            }
            (Target::Cuda, Shape::Vectors) => {
                let (first, step) = k.grid(self.block_threads, VECTOR_ROWS, prim);
                k.stride("first", first, count, step, |k, first| {
                    k.leave_if_enough();
                    k.over_tile(&first, VECTOR_ROWS, |k, row, _| k.when(row.below(count), |k| body(k, row)));
                });
            }
            (Target::Cuda, Shape::Sifted) => self.sift_in_warps(k, source, &body),
            (Target::Cpu, shape) => {
                let (first, step) = k.grid(1, MORSEL_ROWS, prim);
                k.stride("morsel", first, count, step, |k, morsel| {
                    k.leave_if_enough();
                    let end = k.bind("end", (&morsel + i128::from(MORSEL_ROWS)).lesser(count));
                    match shape {
                        Shape::Sifted => self.sift_in_batches(k, source, morsel, &end, &body_unless_enough),
                        _ => k.stride("row", morsel, end, 1, |k, row| body_unless_enough(k, &row)),
                    }
                });
            }
        }
    }

    fn run_row<'a>(&self, k: &mut Lowerer<'a>, source: &Rows<'a>, row: &Expr, sink: Emit<'a, '_>) {
        let unsifted = source.occupied.as_ref().filter(|_| self.shape != Shape::Sifted);
        let occupied = unsifted.map_or(Expr::bool(true), |(occupied, _)| occupied(k, row));
        k.when(occupied, |k| {
            (source.attach)(k, row);
            k.row.position = Some(&source.start + row.to(Prim::U64));
            self.sieve.iter().for_each(|test| {
                if let Test::Step(step) = test {
                    k.note_passed(step)
                }
            });
            k.freeing_strings(|k| run_tests(k, &self.steps, sink));
        });
    }

    /// Whether a position holds a row that passes the sieve.
    fn sift<'a>(&self, k: &mut Lowerer<'a>, source: &Rows<'a>, row: &Expr) -> Expr {
        let mut live = source.occupied.as_ref().map_or(Expr::bool(true), |(occupied, _)| occupied(k, row));
        (source.attach)(k, row);
        for test in &self.sieve {
            k.comment(test.describe(k));
            live = match test {
                Test::Step(step) => k.passes(step, &live),
                Test::Conjuncts(conjuncts) => &live & k.test_all(conjuncts),
            };
            live = k.bind("live", live);
        }
        live
    }

    fn sift_in_batches<'a>(
        &self,
        k: &mut Lowerer<'a>,
        source: &Rows<'a>,
        first: Expr,
        end: &Expr,
        body: RowBody<'a, '_>,
    ) {
        k.stride("batch", first, end, i128::from(BATCH_ROWS), |k, batch| {
            let worth_reading = k.zone_may_pass(&self.zones, &batch);
            let rows = k.bind("batch_rows", worth_reading.select(&(end - &batch).lesser(i128::from(BATCH_ROWS)), 0));
            let zero = Expr::zero(end.prim());
            // Two loops, because the first can be vectorised.
            let passed = k.array("passed", Prim::Bool, BATCH_ROWS, Space::Private);
            k.stride("at", zero.clone(), &rows, 1, |k, at| {
                let row = k.bind("row", &batch + &at);
                let live = self.sift(k, source, &row);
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

    fn sift_in_warps<'a>(&self, k: &mut Lowerer<'a>, source: &Rows<'a>, body: RowBody<'a, '_>) {
        let (count, prim, lane) = (&source.count, source.count.prim(), Expr::special(Special::Lane));
        // A warp drains its queue to under 32 rows before it sifts more.
        let per_warp = 32 * (SIFT_ROWS + 1);
        let queues = k.array("queues", prim, self.block_threads / 32 * per_warp, Space::Shared);
        let queue = k.bind("queue", queues.offset(Expr::special(Special::Thread) / 32 * i128::from(per_warp)));
        let (first, step) = k.grid(self.block_threads, SIFT_ROWS, prim);
        let (first, queued) = (k.variable("first", first), k.variable("queued", Expr::zero(Prim::U32)));
        k.repeat(|k| {
            let more = k.bind("more", (first.get() - lane.to(prim) * i128::from(SIFT_ROWS)).below(count));
            let passed = k.variable("passed", Expr::zero(Prim::U32));
            k.when(first.below(count), |k| {
                let worth_reading = k.zone_may_pass(&self.zones, &first);
                k.when(worth_reading, |k| {
                    k.over_tile(&first, SIFT_ROWS, |k, row, position| {
                        let live = self.sift(k, source, row);
                        k.set(&passed, passed.get() | (live.to(Prim::U32) << position));
                    });
                });
                let present = (count - &first).lesser(i128::from(SIFT_ROWS)).to(Prim::U32);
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
                k.when(lane.below(taken) & k.wants_rows(), |k| {
                    let row = k.bind("row", queue.at(queued.get() + &lane));
                    body(k, &row);
                });
            });
            k.leave_if(!more);
            k.leave_together_if_enough();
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
        Test::Step(step) => k.run_step(step, rest),
        Test::Conjuncts(conjuncts) => {
            k.comment(test.describe(k));
            let passes = k.test_all(conjuncts);
            k.when(passes, rest);
        }
    }
}

/// Whether an expression is worth unrolling: it may fail, but it handles no strings.
fn is_light(k: &Lowerer, root: NodeId) -> bool {
    k.is_cheap(root) || k.known.dag.pre_order(root).all(|node| !k.known.expression(node).ty.is_string())
}

/// Takes the cheap tests out of the steps that lead a pipeline, the most selective first. They cannot fail, so they
/// may overtake the others. Gives the sieve, the remaining steps, and the share of rows that the sieve should keep.
fn split_sieve(k: &Lowerer, steps: &[Step], mut kept: f64) -> (Vec<Test>, Vec<Test>, f64) {
    let leading = steps.iter().take_while(|step| matches!(step, Step::Filter { .. } | Step::KeyFilter { .. })).count();
    let (mut cheap, mut costly) = (vec![], vec![]);
    for step in &steps[..leading] {
        match *step {
            Step::Filter { predicate, share } => {
                let all = k.known.dag.conjuncts(predicate);
                let (quick, slow): (Vec<NodeId>, Vec<NodeId>) = all.iter().partition(|&&conjunct| k.is_cheap(conjunct));
                let share = share.powf(quick.len() as f64 / all.len() as f64);
                cheap.extend((!quick.is_empty()).then_some((share, Test::Conjuncts(quick))));
                costly.extend((!slow.is_empty()).then_some(Test::Conjuncts(slow)));
            }
            Step::KeyFilter { share, .. } => cheap.push((share, Test::Step(step.clone()))),
            _ => {}
        }
    }
    cheap.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let (mut sieve, mut rest) = (vec![], vec![]);
    for (share, test) in cheap {
        if kept > SIFTED_ENOUGH {
            kept *= share;
            sieve.push(test);
        } else {
            rest.push(test);
        }
    }
    rest.extend(costly.into_iter().chain(steps[leading..].iter().cloned().map(Test::Step)));
    (sieve, rest, kept)
}

impl<'a> Lowerer<'a> {
    /// This thread's first item, and the stride to its next, when each thread takes `items` at a time.
    pub fn grid(&mut self, block_threads: u32, items: u32, prim: Prim) -> (Expr, Expr) {
        let [block, blocks, thread] =
            [Special::Block, Special::Blocks, Special::Thread].map(|it| Expr::special(it).to(prim));
        let (threads, items) = (i128::from(block_threads), i128::from(items));
        ((block * threads + thread) * items, self.bind("stride", blocks * (threads * items)))
    }

    /// Runs `body` on each `U64` position below `count`, of which a thread takes `share` at a time.
    pub fn share_out(&mut self, count: &Expr, block_threads: u32, share: u32, body: impl FnOnce(&mut Self, Expr)) {
        let (first, step) = self.grid(block_threads, share, Prim::U64);
        self.stride("first", first, count, step, |k, first| {
            k.stride("at", first.clone(), (first + i128::from(share)).lesser(count), 1, body);
        });
    }

    /// Runs `body` on each of `len` rows from `first`, unrolled, with the row and its position among them. What it
    /// loads at the row is loaded beforehand, as vectors.
    fn over_tile(&mut self, first: &Expr, len: u32, body: impl FnOnce(&mut Self, &Expr, &Expr)) {
        let (unrolled, ()) = self.capture(|k| {
            k.unrolled("i", len, |k, position| {
                let row = k.bind("row", first + position.to(first.prim()));
                let (first, vectors, loads) = (first.clone(), Default::default(), vec![]);
                k.tile = Some(Tile { first, len, row: row.clone(), position: position.clone(), vectors, loads });
                body(k, &row, &position);
            });
        });
        let loads = self.tile.take().into_iter().flat_map(|tile| tile.loads);
        loads.chain(unrolled).collect::<Vec<_>>().into_iter().for_each(|statement| self.push(statement));
    }

    pub fn is_first_lane(&self) -> Expr {
        if self.target.lanes() == 1 { Expr::bool(true) } else { Expr::special(Special::Lane).equals(0) }
    }

    /// Runs `exchange` with a partner lane, and again with others, until each lane has heard from all the warp.
    pub fn across_warp(&mut self, exchange: impl FnOnce(&mut Self, &Expr)) {
        let rounds = self.target.lanes().ilog2();
        if rounds > 0 {
            self.stride("round", Expr::zero(Prim::U32), i128::from(rounds), 1, |k, round| {
                let partner = k.bind("partner", Expr::special(Special::Lane) ^ (Expr::int(Prim::U32, 1) << round));
                exchange(k, &partner);
            });
        }
    }
}
