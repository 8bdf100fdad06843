//! Window functions, over the rows of a sort. A few kernels index the sorted rows. Then the pipeline that reads them
//! works out each column where it is used, in time that grows at most with the logarithm of the frame.

mod list;
mod marks;
mod quantile;
mod tree;

use std::rc::Rc;

use self::marks::{Mark, Marks};
use self::quantile::WaveletMatrix;
use self::tree::{Fold, Tree};
use super::context::{Context, Region, share_out};
use super::expr::partition_point;
use super::group::{Kind, sum_value};
use super::lowerer::Lowerer;
use super::value::{Holder, Val, relate};
use crate::Result;
use crate::kernel::{Build, Expr, Prim, Target};
use crate::node::{Bound, ColumnId, Comparison, Exclusion, NodeId, Op, Steps, Window, WindowCall, WindowFunction};
use crate::program::Work;

/// More steps than any partition has rows, and few enough that adding them to a position cannot overflow.
const FARTHEST: i64 = 1 << 60;

/// Makes the row at a `U64` position the current one.
pub type Attach<'a> = Rc<dyn Fn(&mut Lowerer<'a>, &Expr) + 'a>;

/// The sorted rows, as one kernel sees them.
#[derive(Clone)]
struct Sorted<'a> {
    attach: Attach<'a>,
    count: Expr,
}

impl<'a> Sorted<'a> {
    /// The values of some columns at a position. The current row stays as it is.
    fn values(&self, k: &mut Lowerer<'a>, position: &Expr, columns: &[ColumnId]) -> Vec<Val> {
        let current = k.row.clone();
        (self.attach)(k, position);
        let values = columns.iter().map(|&column| k.column(column)).collect();
        k.row = current;
        values
    }

    fn value(&self, k: &mut Lowerer<'a>, position: &Expr, column: ColumnId) -> Val {
        self.values(k, position, &[column]).remove(0)
    }
}

/// Starts a kernel that indexes the rows. After a halt they may have gaps, so it then sees none.
type Open<'a, 'b> = &'b dyn Fn(&mut Lowerer<'a>) -> Sorted<'a>;

/// Positions from `start` up to but without `end`, as `U64`.
#[derive(Clone)]
struct Span {
    start: Expr,
    end: Expr,
}

fn length(spans: &[Span]) -> Expr {
    spans.iter().map(|span| &span.end - &span.start).reduce(|a, b| a + b).unwrap_or(Expr::zero(Prim::U64))
}

pub struct WindowLayout<'a> {
    node: NodeId,
    window: &'a Window,
    region: Region,
    most_rows: u64,
    marks: Vec<Marks>,
    trees: Vec<Tree>,
    matrices: Vec<WaveletMatrix>,
}

impl<'a> WindowLayout<'a> {
    /// `region` counts the rows.
    pub fn new(k: &mut Context<'a>, node: NodeId, region: Region, most_rows: u64) -> Self {
        let Op::Window(window) = &k.known.dag[node].op else { unreachable!("@{node} is not a window") };
        let mut layout = Self { node, window, region, most_rows, marks: vec![], trees: vec![], matrices: vec![] };
        // Each mark comes with whether a row must be found by its number among the marked ones.
        let mut wanted = vec![];
        for call in &window.calls {
            wanted.extend(layout.partitions().map(|mark| (mark, true)));
            let sees_peers = matches!(call.excluded, Exclusion::Group | Exclusion::Ties)
                || call.frame.iter().any(|bound| matches!(bound, Bound::Groups(_)));
            wanted.extend(sees_peers.then(|| (layout.peers(), true)));
            if let WindowFunction::Quantile { rank: Some(rank), .. } = call.function
                && layout.matrices.iter().all(|matrix| matrix.rank != rank)
            {
                layout.matrices.push(WaveletMatrix::new(k, region, rank, most_rows));
            }
            wanted.extend(match call.function {
                WindowFunction::Count(Some(value))
                | WindowFunction::Sum(value)
                | WindowFunction::Combined(_, value)
                | WindowFunction::Quantile { value, .. } => Mark::present(k, value).map(|mark| (mark, false)),
                WindowFunction::Nth { value, skips_nulls: true, .. } => {
                    Mark::present(k, value).map(|mark| (mark, true))
                }
                WindowFunction::PeerGroup => Some((layout.peers(), false)),
                _ => None,
            });
            if let Some(fold) =
                Fold::of(k, call.function, most_rows).filter(|fold| layout.trees.iter().all(|tree| tree.fold != *fold))
            {
                layout.trees.push(Tree::new(k, region, fold));
            }
        }
        wanted.sort_by_key(|(_, finds)| !finds);
        for (mark, finds) in wanted {
            if layout.marks.iter().all(|marks| marks.mark != mark) {
                layout.marks.push(Marks::new(k, region, mark, finds, most_rows));
            }
        }
        layout
    }

    fn partitions(&self) -> Option<Mark> {
        (!self.window.partition.is_empty()).then(|| Mark::Changes(self.window.partition.clone()))
    }

    fn peers(&self) -> Mark {
        Mark::Changes(
            self.window.partition.iter().copied().chain(self.window.order.iter().map(|(key, _)| *key)).collect(),
        )
    }

    fn marks(&self, mark: &Mark) -> &Marks {
        self.marks.iter().find(|marks| marks.mark == *mark).unwrap_or_else(|| unreachable!("{mark:?} was not planned"))
    }

    /// Adds the launches that index the rows, which `sorted` reads.
    pub fn prepare(
        &self,
        k: &mut Lowerer<'a>,
        pipeline: usize,
        sorted: &dyn Fn(&mut Lowerer<'a>) -> Attach<'a>,
    ) -> Result<()> {
        let open = |k: &mut Lowerer<'a>| {
            let count = k.filled(self.region);
            Sorted { count: k.unless_halted(&count), attach: sorted(k) }
        };
        for some in self.marks.chunks(marks::MARKS_PER_KERNEL) {
            marks::build(k, pipeline, self.region, some, &open)?;
        }
        self.matrices.iter().try_for_each(|matrix| matrix.build(k, pipeline, self.region, &open))?;
        tree::build(k, pipeline, self.region, self.most_rows, &self.trees, &open)
    }

    /// Lets each row have the window's columns too.
    pub fn extend(self: Rc<Self>, k: &mut Lowerer<'a>, attach: Attach<'a>) -> Attach<'a> {
        let rows = Sorted { attach, count: k.filled(self.region) };
        Rc::new(move |k, at| {
            (rows.attach)(k, at);
            for call in &self.window.calls {
                let (layout, rows, at) = (self.clone(), rows.clone(), at.clone());
                k.defer(call.column, move |k| layout.value(k, &rows, &at, call));
            }
        })
    }

    fn partition(&self, k: &mut Context, rows: &Sorted, at: &Expr) -> Span {
        let Some(mark) = self.partitions() else {
            return Span { start: Expr::zero(Prim::U64), end: rows.count.clone() };
        };
        let marks = self.marks(&mark);
        let next = marks.before(k, &(at + 1));
        Span { start: marks.place(k, &(&next - 1), &rows.count), end: marks.place(k, &next, &rows.count) }
    }

    fn frame(&self, k: &mut Lowerer<'a>, rows: &Sorted<'a>, at: &Expr, partition: &Span, frame: [Bound; 2]) -> Span {
        let [start, end] = [false, true].map(|is_end| {
            let moved = |k: &mut Lowerer, from: Expr, steps: i64| {
                (from.to(Prim::I64)
                    + k.number("steps", Prim::I64, steps.clamp(-FARTHEST, FARTHEST) + i64::from(is_end)))
                .greater(0)
                .to(Prim::U64)
            };
            let position = match frame[usize::from(is_end)] {
                Bound::Unbounded => return if is_end { partition.end.clone() } else { partition.start.clone() },
                Bound::Value { measure, limit } => return self.seek(k, rows, at, partition, [measure, limit], is_end),
                Bound::Rows(steps) => moved(k, at.clone(), steps),
                Bound::Groups(steps) => {
                    let peers = self.marks(&self.peers());
                    let own = peers.before(k, &(at + 1)) - 1;
                    let group = moved(k, own, steps);
                    peers.place(k, &group, &rows.count)
                }
            };
            k.bind("bound", position.greater(&partition.start).lesser(&partition.end))
        });
        Span { end: k.bind("frame_end", end.greater(&start)), start }
    }

    /// The first row that does not sort before the limit or, for the end of a frame, the first that sorts after it.
    fn seek(
        &self,
        k: &mut Lowerer<'a>,
        rows: &Sorted<'a>,
        at: &Expr,
        partition: &Span,
        [measure, limit]: [ColumnId; 2],
        is_end: bool,
    ) -> Expr {
        let (limit, order) = (rows.value(k, at, limit), self.window.order[0].1);
        let precedes = |k: &mut Lowerer, a: &Val, b: &Val| {
            let by_value = relate(k, if order.descending { Comparison::Greater } else { Comparison::Less }, a, b);
            let by_null = if order.nulls_first { !&a.valid & &b.valid } else { &a.valid & !&b.valid };
            (&a.valid & &b.valid & by_value) | by_null
        };
        partition_point(k, partition.start.clone(), partition.end.clone(), |k, middle| {
            let measure = rows.value(k, middle, measure);
            if is_end { !precedes(k, &limit, &measure) } else { precedes(k, &measure, &limit) }
        })
    }

    /// What an exclusion leaves of a frame, in order. Any of the spans may be empty.
    fn without(
        &self,
        k: &mut Lowerer<'a>,
        rows: &Sorted<'a>,
        at: &Expr,
        frame: &Span,
        excluded: Exclusion,
    ) -> Vec<Span> {
        let bound = match excluded {
            Exclusion::Nothing => return vec![frame.clone()],
            Exclusion::CurrentRow => Bound::Rows(0),
            Exclusion::Group | Exclusion::Ties => Bound::Groups(0),
        };
        // Each of these is cut to the frame.
        let gap = self.frame(k, rows, at, frame, [bound; 2]);
        let own = (excluded == Exclusion::Ties).then(|| self.frame(k, rows, at, frame, [Bound::Rows(0); 2]));
        let before = Span { start: frame.start.clone(), end: gap.start };
        [before].into_iter().chain(own).chain([Span { start: gap.end, end: frame.end.clone() }]).collect()
    }

    /// The frame as numbers among the rows that have a value in this column.
    fn among_values(&self, k: &mut Context, frame: &[Span], value: Option<ColumnId>) -> (Vec<Span>, Option<&Marks>) {
        let Some(marks) = value.and_then(|value| Mark::present(k, value)).map(|mark| self.marks(&mark)) else {
            return (frame.to_vec(), None);
        };
        let among = |span: &Span| Span { start: marks.before(k, &span.start), end: marks.before(k, &span.end) };
        (frame.iter().map(among).collect(), Some(marks))
    }

    /// The rows of a frame, or those that have a value in a column.
    fn count(&self, k: &mut Context, frame: &[Span], value: Option<ColumnId>) -> Expr {
        length(&self.among_values(k, frame, value).0)
    }

    fn value(&self, k: &mut Lowerer<'a>, rows: &Sorted<'a>, at: &Expr, call: &WindowCall) -> Val {
        let (format, partition) = (k.known.column(call.column), self.partition(k, rows, at));
        let frame = self.frame(k, rows, at, &partition, call.frame);
        let spans = self.without(k, rows, at, &frame, call.excluded);
        let fold = Fold::of(k, call.function, self.most_rows);
        let tree = self.trees.iter().find(|tree| Some(tree.fold) == fold);
        let words = tree.map(|tree| tree.over(k, rows, &spans)).unwrap_or_default();
        let steps = |k: &mut Lowerer<'a>, steps| match steps {
            Steps::Fixed(steps) => (k.number("steps", Prim::I64, steps.clamp(-FARTHEST, FARTHEST)), Expr::bool(true)),
            Steps::Column(column) => {
                let (steps, most) = (rows.value(k, at, column), i128::from(FARTHEST));
                (k.bind("steps", steps.scalar().to(Prim::I64).greater(-most).lesser(most)), steps.valid)
            }
        };
        // A step before the first position wraps round to one that no span holds.
        let is_within = |position: &Expr, span: &Span| position.at_least(&span.start) & position.below(&span.end);
        let pick = |k: &mut Lowerer<'a>, exists: Expr, position: &Expr, marks: Option<&Marks>, value| {
            let mut picked = Holder::new(k, "picked", format);
            k.when(exists, |k| {
                let position = marks.map_or(position.clone(), |marks| marks.place(k, position, &rows.count));
                let value = rows.value(k, &position, value);
                picked.fill(k, &value);
            });
            picked.value()
        };
        match call.function {
            WindowFunction::Count(value) => Val::certain(self.count(k, &spans, value)),
            WindowFunction::Combined(function, value) => {
                let count = self.count(k, &spans, Some(value));
                let valid = if format.nullable { k.bind("has_value", count.above(0)) } else { Expr::bool(true) };
                Kind::combining(function).combined_value(&words[0], &format, valid)
            }
            WindowFunction::Quantile { value, rank, fraction, rounding } => {
                let count = self.count(k, &spans, Some(value));
                let (count, position) = (k.bind("values", count), k.variable("quantile_at", Expr::zero(Prim::U64)));
                k.when(count.above(0), |k| {
                    let place = quantile::place_of(k, fraction, rounding, &count);
                    let found = match self.matrices.iter().find(|matrix| Some(matrix.rank) == rank) {
                        Some(matrix) => matrix.select(k, &rows.count, &spans, &place),
                        None => quantile::search(k, rows, &spans, value, &place),
                    };
                    k.set(&position, found);
                });
                pick(k, count.above(0), &position, None, value)
            }
            WindowFunction::Sum(value) => {
                let count = self.count(k, &spans, Some(value));
                let range = if let Some(Fold::Sum { range, .. }) = fold { range } else { None };
                let valid = if format.nullable { k.bind("has_value", count.above(0)) } else { Expr::bool(true) };
                sum_value(k, self.node, &words, range, format.ty, valid)
            }
            WindowFunction::Extreme { value, .. } => pick(k, words[0].not_equals(0), &(&words[0] - 1), None, value),
            WindowFunction::Recurrence { term, .. } => {
                let word = &words[1 + usize::from(term.is_some())];
                Val::number(
                    if format.ty.is_float() { word.clone() } else { word.to(Prim::I64) },
                    words[0].to(Prim::Bool),
                )
            }
            WindowFunction::CoMoment(..) => Val::number(words[3].clone(), words[0].to(Prim::Bool)),
            WindowFunction::Nth { value, number, skips_nulls } => {
                let ((spans, marks), (number, valid)) =
                    (self.among_values(k, &spans, skips_nulls.then_some(value)), steps(k, number));
                // It is found as if there were no gaps, and then moved past each that lies before it.
                let span = Span { start: spans[0].start.clone(), end: &spans[0].start + length(&spans) };
                let position = k.bind("nth", number.below(0).select(&span.end, &span.start - 1) + number.to(Prim::U64));
                let moved = spans.windows(2).fold(position.clone(), |at, pair| {
                    k.bind("nth", at.below(&pair[0].end).select(&at, &at + &pair[1].start - &pair[0].end))
                });
                pick(k, valid & is_within(&position, &span), &moved, marks, value)
            }
            WindowFunction::Shifted { value, by } => {
                let (by, valid) = steps(k, by);
                let position = k.bind("shifted", at + by.to(Prim::U64));
                pick(k, valid & is_within(&position, &partition), &position, None, value)
            }
            WindowFunction::List { value, keep, most, once } => {
                let is_wanted = if once { at.equals(&partition.start) } else { Expr::bool(true) };
                list::list_of_frame(k, self.node, (rows, &frame), (value, keep, most), is_wanted)
            }
            WindowFunction::PeerGroup => {
                let peers = self.marks(&self.peers());
                Val::certain(peers.before(k, &(at + 1)) - peers.before(k, &partition.start))
            }
        }
    }
}

/// Ends the kernel being built with a loop that runs `body` on each of `count` items. Each stands for `rows` of
/// the region's.
fn launch_on_items<'a>(
    k: &mut Lowerer<'a>,
    pipeline: usize,
    name: &str,
    (region, rows): (Region, u64),
    count: &Expr,
    body: impl FnOnce(&mut Lowerer<'a>, Expr),
) -> Result<()> {
    let (threads, share) = if k.target == Target::Cuda { (256, 1) } else { (1, (1 << 14) / rows as u32) };
    share_out(k, count, threads, share, body);
    k.launch(pipeline, name, threads, Work::Capacity(region.id, 1), u64::from(threads * share) * rows)
}
