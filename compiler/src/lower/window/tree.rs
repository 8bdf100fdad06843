//! Segment trees over the sorted rows. Level `n` sums up each whole run of 4^n rows, and levels lie end to end.
//!
//! A frame is made of the nodes within it alone. Nothing is ever subtracted, so a float's digits, an infinity or an
//! overflow outside a frame cannot affect it.

use super::{Open, Sorted, Span, launch_on_items};
use crate::Result;
use crate::kernel::{Build, Expr, Prim, Variable};
use crate::lower::context::{Context, Lane, Region};
use crate::lower::group::{Cell, Kind};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::relate;
use crate::node::{ColumnId, Comparison, Range, WindowFunction};

/// Above the first level, each launch builds so many levels.
const LEVELS_PER_LAUNCH: u32 = 3;
/// No device holds more rows than 4 to this power.
const MOST_LEVELS: u32 = 22;

/// What a node holds, in words that are all zero for no rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    /// Or whatever else an accumulator merges.
    Sum { value: ColumnId, kind: Kind, range: Option<Range> },
    /// One more than the position of the best value.
    Extreme { value: ColumnId, greatest: bool },
    /// The count, both means, and the co-moment.
    CoMoment(ColumnId, ColumnId),
    /// Whether there are any rows, and the one factor and term that do what theirs do in turn. So the order of parts matters.
    Recurrence { factor: ColumnId, term: Option<ColumnId>, prim: Prim },
}

impl Fold {
    pub fn of(k: &Context, function: WindowFunction, most_rows: u64) -> Option<Self> {
        Some(match function {
            WindowFunction::Sum(value) => {
                let domain = k.known.column(value).domain();
                let (kind, range) = domain.map_or((Kind::FloatSum, None), |range| Kind::sum_of(range, most_rows));
                Self::Sum { value, kind, range }
            }
            WindowFunction::Combined(function, value) => {
                Self::Sum { value, kind: Kind::combining(function), range: None }
            }
            WindowFunction::Extreme { value, greatest } => Self::Extreme { value, greatest },
            WindowFunction::CoMoment(x, y) => Self::CoMoment(x, y),
            WindowFunction::Recurrence { factor, term } => {
                let prim = if k.known.column(factor).ty.is_float() { Prim::F64 } else { Prim::U64 };
                Self::Recurrence { factor, term, prim }
            }
            _ => return None,
        })
    }

    fn words(self) -> Vec<Prim> {
        match self {
            Self::Sum { kind, .. } => kind.words(),
            Self::Extreme { .. } => vec![Prim::U64],
            Self::Recurrence { term, prim, .. } => vec![prim; 2 + usize::from(term.is_some())],
            Self::CoMoment(..) => vec![Prim::F64; 4],
        }
    }

    fn of_row<'a>(self, k: &mut Lowerer<'a>, rows: &Sorted<'a>, at: &Expr) -> Vec<Expr> {
        let (words, valid) = match self {
            Self::Sum { value, kind, .. } => {
                let value = rows.value(k, at, value);
                (kind.addends(value.scalar()), value.valid)
            }
            Self::Extreme { value, .. } => (vec![at + 1], rows.value(k, at, value).valid),
            Self::Recurrence { factor, term, prim } => {
                let values = rows.values(k, at, &[factor].into_iter().chain(term).collect::<Vec<_>>());
                let numbers = values.iter().map(|value| value.scalar().to(prim));
                let valid = values.iter().fold(Expr::bool(true), |all, value| all & &value.valid);
                ([Expr::bool(true).to(prim)].into_iter().chain(numbers).collect(), valid)
            }
            Self::CoMoment(x, y) => {
                let values = rows.values(k, at, &[x, y]);
                let [x, y] = [0, 1].map(|side| values[side].scalar().clone());
                // Zero, but NaN for an infinity.
                let moment = &x * Expr::zero(Prim::F64) * &y;
                (vec![Expr::float(Prim::F64, 1.0), x, y, moment], &values[0].valid & &values[1].valid)
            }
        };
        words.iter().map(|word| k.bind("part", valid.select(word, 0))).collect()
    }

    fn merge<'a>(self, k: &mut Lowerer<'a>, rows: &Sorted<'a>, total: &[Variable], more: &[Expr]) {
        match self {
            Self::Sum { kind, .. } => {
                kind.merge(k, &total.iter().cloned().map(Cell::Register).collect::<Vec<_>>(), more)
            }
            Self::Extreme { value, greatest } => k.when(more[0].not_equals(0), |k| {
                let best = k.bind("best", total[0].equals(0).select(&more[0], &total[0]));
                let [ours, theirs] = [&best, &more[0]].map(|word| rows.value(k, &(word - 1), value));
                let is_better =
                    relate(k, if greatest { Comparison::Greater } else { Comparison::Less }, &theirs, &ours);
                k.set(&total[0], is_better.select(&more[0], best));
            }),
            Self::Recurrence { .. } => k.when(more[0].to(Prim::Bool), |k| {
                let has_rows = k.bind("has_rows", total[0].to(Prim::Bool));
                k.set(&total[0], &more[0]);
                k.set(&total[1], has_rows.select(&(&more[1] * &total[1]), &more[1]));
                if let Some(term) = total.get(2) {
                    k.set(term, has_rows.select(&(&more[1] * term + &more[2]), &more[2]));
                }
            }),
            // Chan, Golub and LeVeque's update, which squares only distances between means.
            Self::CoMoment(..) => k.when(more[0].to(Prim::Bool), |k| {
                let weight = k.bind("weight", &more[0] / (total[0].get() + &more[0]));
                let [dx, dy] = [1, 2].map(|mean| k.bind("gap", &more[mean] - total[mean].get()));
                k.set(&total[3], total[3].get() + &more[3] + (total[0].get() * &weight * &dx) * &dy);
                k.set(&total[1], total[1].get() + dx * &weight);
                k.set(&total[2], total[2].get() + dy * weight);
                k.set(&total[0], total[0].get() + &more[0]);
            }),
        }
    }
}

pub struct Tree {
    pub fold: Fold,
    lanes: Vec<Lane>,
}

impl Tree {
    pub fn new(k: &mut Context, region: Region, fold: Fold) -> Self {
        // There are fewer nodes than a third of the rows.
        Self { fold, lanes: fold.words().into_iter().map(|prim| k.add_short_lane(region, "nodes", prim, 3)).collect() }
    }

    fn empty(&self, k: &mut Context) -> Vec<Variable> {
        self.lanes.iter().map(|lane| k.variable("total", Expr::zero(lane.prim))).collect()
    }

    fn node(&self, k: &mut Context, at: &Expr) -> Vec<Expr> {
        let word = |lane| {
            let word = k.get(lane, at);
            k.bind("part", word)
        };
        self.lanes.iter().map(word).collect()
    }

    /// Writes the node at `to` from the four parts that start at `from`.
    fn join<'a>(
        &self,
        k: &mut Lowerer<'a>,
        rows: &Sorted<'a>,
        to: &Expr,
        from: &Expr,
        part: impl FnOnce(&mut Lowerer<'a>, &Expr) -> Vec<Expr>,
    ) {
        let total = self.empty(k);
        k.stride("part_at", from.clone(), from + 4, 1, |k, at| {
            let part = part(k, &at);
            self.fold.merge(k, rows, &total, &part);
        });
        self.lanes.iter().zip(total).for_each(|(lane, word)| k.put(lane, to, word.get()));
    }

    /// The words for the rows of a frame.
    pub fn over<'a>(&self, k: &mut Lowerer<'a>, rows: &Sorted<'a>, frame: &[Span]) -> Vec<Expr> {
        let total = self.empty(k);
        frame.iter().for_each(|span| self.add_span(k, rows, span, &total));
        total.iter().map(|word| k.bind("folded", word.get())).collect()
    }

    fn add_span<'a>(&self, k: &mut Lowerer<'a>, rows: &Sorted<'a>, span: &Span, total: &[Variable]) {
        let (low, high) = (k.variable("low", span.start.clone()), k.variable("high", span.end.clone()));
        // Where order matters, the parts from the far end are gathered apart, each before those so far.
        let tail = matches!(self.fold, Fold::Recurrence { .. }).then(|| self.empty(k));
        let words_of = |words: &[Variable]| words.iter().map(Variable::get).collect::<Vec<_>>();
        // Takes parts from both ends until what is left is whole nodes of the next level.
        let trim = |k: &mut Lowerer<'a>, part: &dyn Fn(&mut Lowerer<'a>, &Expr) -> Vec<Expr>| {
            k.repeat(|k| {
                k.leave_if(low.at_least(&high) | ((low.get() | &high) & 3).equals(0));
                let from_low = k.bind("from_low", (low.get() & 3).not_equals(0));
                k.set(&high, high.get() - (!&from_low).to(Prim::U64));
                let at = k.bind("taken", from_low.select(&low, &high));
                k.set(&low, low.get() + from_low.to(Prim::U64));
                let part = part(k, &at);
                let Some(tail) = &tail else { return self.fold.merge(k, rows, total, &part) };
                k.branch(
                    from_low,
                    |k| self.fold.merge(k, rows, total, &part),
                    |k| {
                        let longer: Vec<_> = part.iter().map(|word| k.variable("longer", word.clone())).collect();
                        self.fold.merge(k, rows, &longer, &words_of(tail));
                        tail.iter().zip(&longer).for_each(|(word, new)| k.set(word, new));
                    },
                );
            });
        };
        trim(k, &|k, at| self.fold.of_row(k, rows, at));
        let (base, len) =
            (k.variable("level_start", Expr::zero(Prim::U64)), k.variable("level_len", rows.count.clone()));
        k.repeat(|k| {
            [&low, &high, &len].into_iter().for_each(|it| k.set(it, it.get() >> 2));
            k.leave_if(low.at_least(&high));
            trim(k, &|k, at| self.node(k, &(base.get() + at)));
            k.set(&base, base.get() + &len);
        });
        tail.iter().for_each(|tail| self.fold.merge(k, rows, total, &words_of(tail)));
    }
}

pub fn build<'a>(
    k: &mut Lowerer<'a>,
    pipeline: usize,
    region: Region,
    most_rows: u64,
    trees: &[Tree],
    open: Open<'a, '_>,
) -> Result<()> {
    if trees.is_empty() {
        return Ok(());
    }
    let rows = open(k);
    let nodes = k.bind("first_level", &rows.count >> 2);
    launch_on_items(k, pipeline, "fold_rows", (region, 4), &nodes, |k, at| {
        trees.iter().for_each(|tree| tree.join(k, &rows, &at, &(&at * 4), |k, row| tree.fold.of_row(k, &rows, row)));
    })?;
    let levels = (most_rows.max(1).ilog2() / 2).min(MOST_LEVELS);
    (1..levels)
        .step_by(LEVELS_PER_LAUNCH as usize)
        .try_for_each(|built| build_above(k, pipeline, region, built, trees, open))
}

/// Each thread builds the few levels above its own run of the level that is `built`.
fn build_above<'a>(
    k: &mut Lowerer<'a>,
    pipeline: usize,
    region: Region,
    built: u32,
    trees: &[Tree],
    open: Open<'a, '_>,
) -> Result<()> {
    let (rows, run) = (open(k), 1_i128 << (2 * LEVELS_PER_LAUNCH));
    let (level, start) = (k.number("level", Prim::U64, built), k.variable("built_start", Expr::zero(Prim::U64)));
    k.stride("lower", Expr::int(Prim::U64, 1), &level, 1, |k, lower| {
        k.set(&start, start.get() + (&rows.count >> (lower * 2)))
    });
    let built_len = k.bind("built_len", &rows.count >> (level * 2));
    let runs = k.bind("stretches", (&built_len + (run - 1)) / run);
    launch_on_items(k, pipeline, "fold_nodes", (region, 4 * run as u64), &runs, |k, own| {
        let (below, len) = (k.variable("level_start", start.get()), k.variable("level_len", built_len.clone()));
        k.stride("step", Expr::int(Prim::U64, 1), i128::from(LEVELS_PER_LAUNCH) + 1, 1, |k, step| {
            let width = k.bind("width", Expr::int(Prim::U64, run) >> (step * 2));
            let end = k.bind("end", ((&own + 1) * &width).lesser(len.get() >> 2));
            k.stride("node", &own * width, end, 1, |k, node| {
                let (to, from) = (k.bind("to", below.get() + &len + &node), k.bind("from", below.get() + node * 4));
                trees.iter().for_each(|tree| tree.join(k, &rows, &to, &from, |k, at| tree.node(k, at)));
            });
            k.set(&below, below.get() + &len);
            k.set(&len, len.get() >> 2);
        });
    })
}
