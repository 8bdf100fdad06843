//! Sorts, limits, windows and the order of the output. Rows that do not fit one task are shuffled by ranges of their keys.

use itertools::Itertools;

use super::placer::{Distribution, Placed, Placer};
use crate::node::{
    Arithmetic, Bound, ColumnId, Comparison, Exchange, Function, JoinKind, NodeId, Op, Slice, SortOrder, Steps, Type,
    Window, WindowCall, WindowFunction,
};

/// The rows that are sampled for each range.
const SAMPLES: u64 = 64;

/// Strings in the sample are cut so that it fits a task, but never to fewer characters than this.
const SHORTEST_PREFIX: u64 = 128;

type Keys = Vec<(ColumnId, SortOrder)>;

impl Placer {
    /// The rows from the first to the end of the slice, if those fit one task.
    fn leading_rows(&self, slice: Slice, input: &Placed) -> Option<Slice> {
        let end = slice.end().filter(|&end| self.fits(end as f64 * self.row_bytes(input.node)))?;
        Some(Slice { offset: 0, fetch: Some(end) })
    }

    /// Gathers into one task the rows that `node`, such as a local top-k, gives in each task.
    fn merged(&mut self, node: NodeId, input: Placed) -> Placed {
        let local = self.record(Placed { node, bytes: 0.0, is_cheap: false, ..input });
        Placed { spread: Distribution::Whole, ..self.gather(local, None).indivisible() }
    }

    pub(super) fn sort(&mut self, relation: NodeId, ordinal: ColumnId, slice: Slice, input: Placed) -> Placed {
        let list = self.dag[relation].children[1];
        let input = match self.leading_rows(slice, &input) {
            Some(slice) if !self.can_be_whole(&input) || !self.fits(input.bytes) => {
                let op = Op::Sort { ordinal: self.dag.new_column("rank", Type::Int64), slice };
                let local = self.dag.add(op, [input.node, list]);
                self.merged(local, input)
            }
            _ if self.fits(input.bytes) => self.whole(input),
            _ => {
                let keys = self.dag.sort_keys(&self.dag[list].children);
                return self.distributed_sort(input, keys, ordinal, slice);
            }
        };
        self.over(relation, input)
    }

    pub(super) fn limit(&mut self, relation: NodeId, slice: Slice, order: Option<ColumnId>, input: Placed) -> Placed {
        // One scan in order can stop early.
        let stops = order.is_none_or(|order| input.ranged_on.contains(&order)) && self.can_be_whole(&input);
        let input = match self.leading_rows(slice, &input) {
            Some(_) if stops => self.whole(input),
            _ if self.fits(input.bytes) => self.whole(input),
            Some(slice) => {
                let local = self.dag.add(Op::Limit { slice, order }, [input.node]);
                self.merged(local, input)
            }
            None => {
                let keys = order.map(|order| (self.dag.column(order), SortOrder::default())).into_iter().collect();
                let ordinal = self.dag.new_column("rank", Type::Int64);
                let mut sorted = self.distributed_sort(input, keys, ordinal, slice);
                sorted.ranged_on.extend(order);
                return sorted;
            }
        };
        self.over(relation, input)
    }

    pub(super) fn output(&mut self, relation: NodeId, order: Option<ColumnId>, input: Placed) -> Placed {
        let input = match order.filter(|order| input.spread != Distribution::Whole && !input.ranged_on.contains(order))
        {
            None => input,
            Some(_) if self.fits(input.bytes) => self.whole(input),
            Some(order) => {
                Placed { ranged_on: vec![order], ..self.range_shuffle(input, &[(order, SortOrder::default())].into()) }
            }
        };
        self.over(relation, input)
    }

    pub(super) fn window(&mut self, relation: NodeId, mut window: Window, input: Placed) -> Placed {
        let (ordinal, bytes) = (window.ordinal, self.bytes(relation));
        let is_row_number = |call: &WindowCall| {
            *call == WindowCall::new(call.column, WindowFunction::Count(None), [Bound::Unbounded, Bound::Rows(0)])
        };
        if window.partition.is_empty() && window.calls.iter().all(is_row_number) && !self.fits(bytes) {
            let keys = window.keys().into_iter().map(|(column, order)| (self.dag.column(column), order)).collect();
            let sorted = self.distributed_sort(input, keys, ordinal, Slice::default());
            let operands = [self.dag.column(ordinal), self.dag.literal(1_i64)];
            let number = self.dag.add(Op::Arithmetic(Arithmetic::Add, Type::Int64), operands);
            let node = self.dag.map(sorted.node, window.calls.iter().map(|call| (call.column, number)));
            return self.record(Placed { node, ..sorted });
        }
        if window.partition.is_empty() || self.can_be_whole(&input) && self.fits(bytes) {
            let input = self.whole(input);
            return self.over(relation, input);
        }
        if !self.used.contains(&ordinal) {
            let input = self.grouped(input, &window.partition, bytes);
            return self.over(relation, input);
        }
        let input = self.grouped(Placed { hashed_on: vec![], ..input }, &window.partition, bytes);
        let local = self.dag.new_column("rank", Type::Int64);
        window.ordinal = local;
        let node = self.dag.add(Op::Window(window.into()), [input.node]);
        self.dag.set_span(node, self.dag.span(relation));
        self.numbered(node, local, ordinal, input)
    }

    /// Turns the row numbers that `node` gives within each partition into global ones.
    fn numbered(&mut self, node: NodeId, local: ColumnId, ordinal: ColumnId, shuffled: Placed) -> Placed {
        let name = format!("rows before {}", self.dag.column_text(ordinal));
        let (before, local) =
            (self.dag.add(Op::Parameter(name.as_str().into(), Type::Int64), []), self.dag.column(local));
        self.rows_before.insert(shuffled.node, name);
        let number = self.dag.add(Op::Arithmetic(Arithmetic::Add, Type::Int64), [local, before]);
        let node = self.dag.map(node, [(ordinal, number)]);
        self.record(Placed { node, ranged_on: vec![ordinal], ..shuffled.indivisible() })
    }

    fn distributed_sort(
        &mut self,
        mut input: Placed,
        keys: Vec<(NodeId, SortOrder)>,
        ordinal: ColumnId,
        slice: Slice,
    ) -> Placed {
        let (mut columns, mut computed) = (Keys::new(), vec![]);
        for (key, order) in keys {
            let column = self.dag[key].op.column().unwrap_or_else(|| {
                let column = self.dag.new_column("key", self.dag.type_of(key).unwrap_or(Type::Bool));
                computed.push((column, key));
                column
            });
            columns.push((column, order));
        }
        input.node = self.dag.map(input.node, computed);
        let shuffled = self.range_shuffle(input, &columns);
        let keys = columns.iter().map(|&(column, order)| (self.dag.column(column), order)).collect_vec();
        let (sorted, local) = self.dag.sort(shuffled.node, keys, Slice::default());
        let numbered = self.numbered(sorted, local, ordinal, shuffled);
        let bounds =
            [(Comparison::GreaterOrEqual, Some(slice.offset).filter(|&it| it > 0)), (Comparison::Less, slice.end())];
        let mut tests = vec![];
        for (comparison, bound) in bounds.into_iter().filter_map(|(comparison, bound)| Some((comparison, bound?))) {
            let (number, bound) = (self.dag.column(ordinal), self.dag.literal(bound.min(i64::MAX as u64) as i64));
            tests.push(self.dag.compare(comparison, number, bound));
        }
        let node = self.dag.filter(numbered.node, tests);
        self.record(Placed { node, ..numbered })
    }

    /// Shuffles the rows so that none sorts before a row of an earlier partition.
    ///
    /// The rows are stored, to be sampled and then read again. A hash of each row's number breaks ties, so that a run of
    /// equal keys spreads too. A second hash picks the sample: were it the same, the sample would hold only the first
    /// ties of each key, and the last range would get all the others.
    fn range_shuffle(&mut self, input: Placed, keys: &Keys) -> Placed {
        let count = self.partitions(input.bytes);
        let (place, tie) = (self.dag.new_column("row", Type::Int64), self.dag.new_column("tie", Type::UInt32));
        let share = (SAMPLES * count as u64) as f64 * self.row_bytes(input.node) / input.bytes.max(1.0);
        let kept = self.gather(input, Some(place));
        let hash = self.dag.column(place);
        let hash = self.dag.add(Op::Call(Function::Hash, Type::UInt32), [hash]);
        let keys = keys.iter().copied().unique_by(|key| key.0).chain([(tie, SortOrder::default())]).collect_vec();

        let mut renames = self.dag.rename(keys[..keys.len() - 1].iter().map(|key| key.0).chain([place]));
        let again = self.dag.add(Op::Reference(renames.clone()), [kept.node]);
        let (own_hash, own_tie) =
            (self.dag.with_columns_renamed(hash, &renames), self.dag.new_column("tie", Type::UInt32));
        let own_place = std::mem::replace(&mut renames[keys.len() - 1].to, own_tie);
        let lot = self.dag.new_column("lot", Type::UInt32);
        let draw = self.dag.add(Op::Call(Function::Hash, Type::UInt32), [own_hash]);
        // Any values will do as bounds, and long texts could keep the sample from fitting.
        let mut computed = vec![(own_tie, own_hash), (lot, draw)];
        let length = (self.budget.bytes / (SAMPLES * count as u64)).clamp(SHORTEST_PREFIX, u32::MAX.into());
        for rename in renames.iter_mut() {
            if self.dag[rename.to].ty == Type::Text {
                let operands = [self.dag.column(rename.to), self.dag.literal(1_i64), self.dag.literal(length as i64)];
                rename.to = self.dag.new_column("prefix", Type::Text);
                computed.push((rename.to, self.dag.add(Op::Call(Function::Substring, Type::Text), operands)));
            }
        }
        let prefiltered_sample = self.prefiltered_sample(again, own_place, draw, share);
        let tied = self.dag.map(prefiltered_sample, computed);
        let (by_lot, few) =
            ([(self.dag.column(lot), SortOrder::default())], Slice { offset: 0, fetch: Some(SAMPLES * count as u64) });
        let local = self.dag.sort(tied, by_lot, few).0;
        let sample = self.merged(local, self.leaf(again, Distribution::Free, 0.0));
        let sampled = self.dag.sort(sample.node, by_lot, few).0;
        let starts: Keys = renames.iter().zip(&keys).map(|(rename, key)| (rename.to, key.1)).collect();
        let (ranges, number, ends) = self.ranges(sampled, &starts, count);
        let ranges = self.broadcast(Placed { node: ranges, ..sample });

        let (number, zero) = (self.dag.column(number), self.dag.literal(0_i64));
        let (is_first, next_tie) =
            (self.dag.compare(Comparison::Equal, number, zero), self.dag.column(ends[ends.len() - 1]));
        let (is_early, is_last) =
            (self.sorts_before(&keys, starts.iter().map(|it| it.0).collect()), self.dag.is_null(next_tie));
        let (has_started, is_within) = (self.dag.not(is_early), self.sorts_before(&keys, ends));
        let tests = [self.dag.or([is_first, has_started]), self.dag.or([is_last, is_within])];
        let (rows, is_in_range) = (self.dag.map(kept.node, [(tie, hash)]), self.dag.and(tests));
        let node = self.dag.join(JoinKind::Inner, rows, ranges, is_in_range);
        self.exchange(&Placed { node, is_cheap: false, ..kept }, Exchange::Range(count), Some(&[number])).indivisible()
    }

    /// Keeps about a share of the rows, by a hash of their numbers, so that little is sorted to find the sample. The
    /// first row is always kept, since there must be a range however wrong the estimate of the rows is.
    fn prefiltered_sample(&mut self, rows: NodeId, place: ColumnId, hash: NodeId, share: f64) -> NodeId {
        let limit = self.dag.literal((share.min(1.0) * f64::from(u32::MAX)) as i64);
        let (place, zero) = (self.dag.column(place), self.dag.literal(0_i64));
        let tests =
            [self.dag.compare(Comparison::LessOrEqual, hash, limit), self.dag.compare(Comparison::Equal, place, zero)];
        let is_drawn = self.dag.or(tests);
        self.dag.filter(rows, [is_drawn])
    }

    /// The rows of the sample that start a range, with the range's number and the keys of the next, or NULLs.
    fn ranges(&mut self, sample: NodeId, keys: &Keys, count: usize) -> (NodeId, ColumnId, Vec<ColumnId>) {
        let [rank, size, number, again] =
            ["rank", "count", "range", "rank"].map(|name| self.dag.new_column(name, Type::Int64));
        let over = |order: Keys, ordinal, calls: Vec<(ColumnId, WindowFunction)>| {
            let frame = [Bound::Unbounded; 2];
            let calls = calls.into_iter().map(|(column, function)| WindowCall::new(column, function, frame));
            Op::Window(Window { partition: vec![], order, ties: None, ordinal, calls: calls.collect() }.into())
        };
        let ranked = self.dag.add(over(keys.clone(), rank, vec![(size, WindowFunction::Count(None))]), [sample]);
        let (position, size, count) = (self.dag.column(rank), self.dag.column(size), self.dag.literal(count as i64));
        let scaled = self.dag.add(Op::Arithmetic(Arithmetic::Multiply, Type::Int64), [position, count]);
        let [range, rest] = [Arithmetic::Divide, Arithmetic::Remainder]
            .map(|it| self.dag.add(Op::Arithmetic(it, Type::Int64), [scaled, size]));
        let starts = self.dag.compare(Comparison::Less, rest, count);
        let starts = self.dag.filter(ranked, [starts]);
        let starts = self.dag.map(starts, [(number, range)]);
        let next = self.dag.rename(keys.iter().map(|key| key.0));
        let calls =
            next.iter().map(|it| (it.to, WindowFunction::Shifted { value: it.from, by: Steps::Fixed(1) })).collect();
        let ranges = self.dag.add(over(vec![(rank, SortOrder::default())], again, calls), [starts]);
        (ranges, number, next.iter().map(|it| it.to).collect())
    }

    /// Whether a row's keys sort before these others. It is never NULL.
    fn sorts_before(&mut self, keys: &Keys, others: Vec<ColumnId>) -> NodeId {
        let (dag, mut rest) = (&mut self.dag, None);
        for (&(key, order), other) in keys.iter().zip(others).rev() {
            let (a, b) = (dag.column(key), dag.column(other));
            let (null, valid) =
                if order.nulls_first { (dag.is_null(a), dag.is_null(b)) } else { (dag.is_null(b), dag.is_null(a)) };
            let valid = dag.not(valid);
            let by_value = dag.compare(if order.descending { Comparison::Greater } else { Comparison::Less }, a, b);
            let (by_null, same) = (dag.and([null, valid]), dag.compare(Comparison::Same, a, b));
            let (here, later) = (dag.add(Op::Coalesce, [by_value, by_null]), rest.map(|rest| dag.and([same, rest])));
            rest = Some(dag.or([here].into_iter().chain(later)));
        }
        rest.unwrap_or_else(|| dag.literal(false))
    }
}
