//! A group table: finds each row's slot, feeds its accumulators, and turns them into values at the end.

mod accumulator;
mod first_row;
mod partials;

use std::rc::Rc;

use self::accumulator::{Accumulator, Input, extreme_value, has_rank};
pub use self::accumulator::{Cell, Kind, sum_value};
use self::first_row::FirstRow;
use self::partials::Partials;
use super::context::{Context, Lane, Region, claim, when_proved};
use super::early_exit::{count_row, exit_after};
use super::expr::evaluate;
use super::lowerer::Lowerer;
use super::schedule::Schedule;
use super::source::Rows;
use super::value::{Columns, HashTable, Stored, Val, index_for, pack, unpack};
use crate::kernel::{Build, Expr, Prim, Variable};
use crate::node::{Aggregation, ColumnId, NodeId, Op, Range, SortOrder};
use crate::pipeline::{Format, GroupIndex, GroupTable, Size, SortKey};
use crate::program::Work;

pub struct GroupLayout<'a> {
    table: &'a GroupTable,
    region: Region,
    formats: Vec<Format>,
    hashed: Option<HashTable>,
    /// The keys of a group-join, which its slots do not imply.
    stored_keys: Columns,
    accumulators: Vec<Accumulator>,
    /// One for each condition and order by which some aggregations pick a row.
    first_rows: Vec<FirstRow>,
    /// One output for each of the table's aggregations.
    outputs: Vec<Output>,
    /// For each argument of `DISTINCT` aggregations, the pairs of keys and value that have been seen.
    distinct: Vec<(NodeId, HashTable)>,
    /// In a table that is not hashed, this accumulator says whether a slot holds a group.
    occupied: Option<usize>,
    /// In such a table, the flag by which one row claims each new group.
    claims: Option<Lane>,
    /// Under a `LIMIT`, this region's counter holds the number of groups that have been found.
    pub found: Option<Region>,
}

/// How an aggregation's value comes from the table. Numbers are positions among the accumulators.
enum Output {
    Count(usize),
    /// `seen` tells NULL from a value, where the two can differ.
    Sum {
        sum: usize,
        seen: Option<usize>,
        range: Option<Range>,
    },
    Extreme {
        rank: usize,
        seen: Option<usize>,
        greatest: bool,
    },
    Combined {
        word: usize,
        seen: Option<usize>,
    },
    /// A position in `first_rows`, and the field of that row which holds the value.
    First {
        row: usize,
        field: usize,
    },
    Any(Stored),
}

/// What one kernel holds while it writes to the table.
pub struct Writer {
    partials: Partials,
    /// Keys that this thread added to each table of distinct values, then to the table of groups.
    inserted: Vec<Variable>,
}

impl<'a> GroupLayout<'a> {
    pub fn new(k: &mut Lowerer, table: &'a GroupTable) -> Self {
        let formats: Vec<Format> = table.keys.iter().map(|&key| k.known.column(key)).collect();
        let (region, hashed) = match table.index {
            GroupIndex::Single => (k.exact_region(1).zeroed(), None),
            GroupIndex::Dense(slots) => (k.exact_region(slots).zeroed(), None),
            GroupIndex::Hashed => {
                let keys = HashTable::for_grouping(k, formats.iter().copied(), table.groups);
                (keys.region, Some(keys))
            }
            GroupIndex::Joined(join) => (k.join(join).region.zeroed(), None),
        };
        let joined = matches!(table.index, GroupIndex::Joined(_));
        let stored_keys = Columns::new(k, region, if joined { &table.keys } else { &[] }, table.groups.estimate);
        let (accumulators, outputs, distinct) = (vec![], vec![], vec![]);
        let mut layout = Self {
            table,
            region,
            formats,
            hashed,
            stored_keys,
            accumulators,
            first_rows: vec![],
            outputs,
            distinct,
            occupied: None,
            claims: None,
            found: table.enough.map(|_| k.exact_region(1)),
        };
        // Counts first, since they can also say what has been seen.
        let aggregations = table.aggregations.iter().map(|&(column, node)| (column, node, parts(k, node)));
        let aggregations: Vec<_> = aggregations.collect();
        for (.., (_, value, distinct)) in aggregations.iter().filter(|(.., parts)| parts.0 == Aggregation::Count) {
            layout.accumulator(k, Kind::Count, *value, *distinct);
        }
        layout.outputs = aggregations.into_iter().map(|(column, node, _)| layout.output(k, column, node)).collect();
        if joined || matches!(table.index, GroupIndex::Dense(_)) {
            layout.occupied = Some(layout.seen(k, None));
        }
        if joined || (layout.hashed.is_none() && layout.notes_new_groups()) {
            layout.claims = Some(k.add_lane(region, "claims", Prim::U32));
        }
        layout
    }

    /// Whether the first row of each group has to count the group or store its `Any` values.
    fn notes_new_groups(&self) -> bool {
        self.found.is_some() || self.outputs.iter().any(|output| matches!(output, Output::Any(_)))
    }

    fn output(&mut self, k: &mut Context, column: ColumnId, node: NodeId) -> Output {
        let ((function, value, distinct), known) = (parts(k, node), k.known);
        let operands = &known.dag[node].children;
        let format = value.map_or(k.known.column(column), |value| k.known.expression(value));
        let may_be_empty = format.nullable || self.table.index == GroupIndex::Single;
        let greatest = function == Aggregation::Max;
        match function {
            Aggregation::Count => Output::Count(self.accumulator(k, Kind::Count, value, distinct)),
            Aggregation::Sum => {
                let (kind, range) =
                    format.domain().map_or((Kind::FloatSum, None), |range| Kind::sum_of(range, self.table.input.most));
                let sum = self.accumulator(k, kind, value, distinct);
                Output::Sum { sum, seen: may_be_empty.then(|| self.seen(k, value)), range }
            }
            Aggregation::Min | Aggregation::Max if has_rank(&format) => {
                let rank = self.accumulator(k, Kind::Extreme { greatest }, value, false);
                Output::Extreme { rank, seen: may_be_empty.then(|| self.seen(k, value)), greatest }
            }
            Aggregation::Min | Aggregation::Max => {
                let order = SortOrder { descending: greatest, nulls_first: false };
                self.first(k, operands[0], vec![], vec![SortKey { value: known.as_operand(operands[0]), order }])
            }
            Aggregation::BitOr | Aggregation::BitXor | Aggregation::Product => {
                let word = self.accumulator(k, Kind::combining(function), value, distinct);
                Output::Combined { word, seen: may_be_empty.then(|| self.seen(k, value)) }
            }
            Aggregation::First => {
                self.first(k, operands[0], known.dag.conjuncts(operands[1]), known.sort_keys(operands))
            }
            Aggregation::Any => Output::Any(Stored::for_column(k, self.region, column, self.table.groups.estimate)),
        }
    }

    fn first(&mut self, k: &mut Context, value: NodeId, conjuncts: Vec<NodeId>, keys: Vec<SortKey>) -> Output {
        let row = self.first_rows.iter().position(|row| row.is_for(&conjuncts, &keys)).unwrap_or_else(|| {
            self.first_rows.push(FirstRow::new(k, self.region, self.table.groups.estimate, conjuncts, keys));
            self.first_rows.len() - 1
        });
        Output::First { row, field: self.first_rows[row].keep(k, k.known.as_operand(value)) }
    }

    fn accumulator(&mut self, k: &mut Context, kind: Kind, value: Option<NodeId>, distinct: bool) -> usize {
        let counts_every_row = matches!(kind, Kind::Count | Kind::Seen) && !distinct;
        let value = value.filter(|&value| !counts_every_row || k.known.expression(value).nullable);
        if let Some(value) = value.filter(|value| distinct && self.distinct.iter().all(|(known, _)| known != value)) {
            let formats = self.formats.iter().copied().chain([k.known.expression(value)]);
            let size = Size { estimate: self.table.input.estimate / 2.0, ..self.table.input };
            self.distinct.push((value, HashTable::for_grouping(k, formats, size)));
        }
        let input = Input { kind, value, distinct };
        let serves = |known: &Accumulator| {
            known.input == input || (kind == Kind::Seen && known.input == Input { kind: Kind::Count, ..input })
        };
        self.accumulators.iter().position(serves).unwrap_or_else(|| {
            self.accumulators.push(Accumulator::new(k, self.region, input));
            self.accumulators.len() - 1
        })
    }

    /// An accumulator that is not zero if the group had a value, or with `None` a row.
    fn seen(&mut self, k: &mut Context, value: Option<NodeId>) -> usize {
        self.accumulator(k, Kind::Seen, value, false)
    }

    /// The register for a slot's number. Half its range stays free, because loops step past the end.
    fn slot_type(&self) -> Prim {
        match self.table.index {
            GroupIndex::Single => Prim::U32,
            GroupIndex::Dense(slots) => index_for(slots * 2),
            GroupIndex::Hashed | GroupIndex::Joined(_) => Prim::U64,
        }
    }

    fn hash_tables(&self) -> impl Iterator<Item = &HashTable> {
        self.distinct.iter().map(|(_, table)| table).chain(&self.hashed)
    }

    pub fn open(&self, k: &mut Lowerer, schedule: &mut Schedule) -> Writer {
        self.found.zip(self.table.enough).into_iter().for_each(|(found, enough)| exit_after(k, found, enough));
        Writer {
            partials: Partials::open(k, self.table, &self.accumulators, self.slot_type(), schedule),
            inserted: self.hash_tables().map(|table| table.open(k)).collect(),
        }
    }

    pub fn close(&self, k: &mut Context, writer: &Writer) {
        writer.partials.close(k, &self.accumulators);
        self.hash_tables().zip(&writer.inserted).for_each(|(table, inserted)| table.close(k, inserted));
    }

    pub fn consume(&self, k: &mut Lowerer, writer: &Writer) {
        let needs_keys = !self.distinct.is_empty() || !matches!(self.table.index, GroupIndex::Joined(_));
        let keys: Vec<Val> = self.table.keys.iter().filter(|_| needs_keys).map(|&key| k.column(key)).collect();
        // Loads that do not depend on the slot go first, to overlap with finding it.
        let inputs = self.accumulators.iter().filter_map(|accumulator| accumulator.input.value);
        inputs.for_each(|value| drop(evaluate(k, value)));
        match (&self.hashed, self.table.index) {
            (Some(table), _) => {
                let found = table.find_or_insert(k, &keys, &writer.inserted[self.distinct.len()]);
                k.when(found.placed, |k| self.update(k, writer, &keys, &found.slot, found.is_new));
            }
            (None, GroupIndex::Dense(slots)) => {
                let slot = pack(k, &keys, &self.formats, self.slot_type());
                let inside = slot.below(k.number("slots", slot.prim(), slots));
                when_proved(k, inside, |k| self.update(k, writer, &keys, &slot, Expr::bool(false)));
            }
            (None, GroupIndex::Joined(join)) => {
                let slot = k.row.position_in(k.join(join).table.node);
                self.update(k, writer, &keys, &slot, Expr::bool(false));
            }
            (None, _) => self.update(k, writer, &keys, &Expr::zero(Prim::U32), Expr::bool(false)),
        }
    }

    fn update(&self, k: &mut Lowerer, writer: &Writer, keys: &[Val], slot: &Expr, is_new: Expr) {
        let first_of_value = |((node, table), inserted): (&(NodeId, HashTable), &Variable)| {
            let (value, is_first) = (evaluate(k, *node), k.variable("is_first", Expr::bool(false)));
            k.when(value.valid.clone(), |k| {
                let found = table.find_or_insert(k, &[keys, &[value]].concat(), inserted);
                k.set(&is_first, found.is_new);
            });
            (*node, is_first.get())
        };
        let firsts: Vec<(NodeId, Expr)> = self.distinct.iter().zip(&writer.inserted).map(first_of_value).collect();
        let contribution = |accumulator: &Accumulator| {
            let Input { value, distinct, .. } = accumulator.input;
            let first = firsts.iter().find(|(node, _)| distinct && Some(*node) == value);
            accumulator.contribution(k, &first.map_or(Expr::bool(true), |(_, is_first)| is_first.clone()))
        };
        let row = self.accumulators.iter().map(contribution).collect();
        writer.partials.add(k, &self.accumulators, slot, &row);
        self.first_rows.iter().for_each(|first| first.offer(k, slot));

        let dag = k.known.dag;
        let outputs = || self.table.aggregations.iter().map(|(_, node)| &dag[*node].children).zip(&self.outputs);
        let store_any = |k: &mut Lowerer| {
            self.stored_keys.write(k, slot);
            self.found.into_iter().for_each(|found| drop(count_row(k, found)));
            for (argument, output) in outputs() {
                if let Output::Any(stored) = output {
                    let value = evaluate(k, argument[0]);
                    stored.write(k, slot, &value);
                }
            }
        };
        match &self.claims {
            Some(claims) => claim(k, claims, slot, store_any),
            None if self.notes_new_groups() => k.when(is_new, store_any),
            None => {}
        }
    }

    pub fn rows(self: Rc<Self>, k: &mut Lowerer<'a>) -> Rows<'a> {
        let groups = self.table.groups.estimate;
        let (count, work, slots) = match self.table.index {
            GroupIndex::Hashed | GroupIndex::Joined(_) => {
                (k.slots(self.region), Work::Capacity(self.region.id, self.region.slots_per_item), groups * 2.5)
            }
            GroupIndex::Dense(slots) => (k.number("slots", self.slot_type(), slots), Work::Fixed(slots), slots as f64),
            GroupIndex::Single => (Expr::int(Prim::U32, 1), Work::Fixed(1), 1.0),
        };
        let (layout, last) = (self.clone(), &count - 1);
        let mut rows = Rows::new(count, work, move |k, slot| {
            for (position, &key) in layout.table.keys.iter().enumerate() {
                let (layout, slot, last) = (layout.clone(), slot.clone(), last.clone());
                k.defer(key, move |k| match &layout.hashed {
                    Some(table) => table.key(k, &slot, position),
                    // A prefilter also reads the padding, where a dictionary code would be out of range.
                    None => unpack(k, &slot.lesser(&last), &layout.formats, position),
                });
            }
            layout.stored_keys.attach(k, slot);
            for (position, &(column, _)) in layout.table.aggregations.iter().enumerate() {
                let (layout, slot) = (layout.clone(), slot.clone());
                k.defer(column, move |k| layout.value(k, position, &slot));
            }
        });
        if self.table.index != GroupIndex::Single {
            let occupied = move |k: &mut Lowerer, slot: &Expr| match &self.hashed {
                Some(table) => table.is_occupied(k, slot),
                None => self.is_set(k, self.occupied, slot),
            };
            rows.occupied = Some((Box::new(occupied), groups / slots.max(1.0)));
            rows.vectorizable = Some(slots);
        }
        rows
    }

    fn is_set(&self, k: &mut Context, accumulator: Option<usize>, slot: &Expr) -> Expr {
        accumulator.map_or(Expr::bool(true), |position| self.accumulators[position].read(k, slot)[0].to(Prim::Bool))
    }

    fn value(&self, k: &mut Context, aggregation: usize, slot: &Expr) -> Val {
        let (column, node) = self.table.aggregations[aggregation];
        let format = k.known.column(column);
        match &self.outputs[aggregation] {
            Output::Count(count) => Val::certain(self.accumulators[*count].read(k, slot)[0].clone()),
            Output::Sum { sum, seen, range } => {
                let (words, valid) = (self.accumulators[*sum].read(k, slot), self.is_set(k, *seen, slot));
                sum_value(k, node, &words, *range, format.ty, valid)
            }
            Output::Extreme { rank, seen, greatest } => {
                let (word, valid) = (self.accumulators[*rank].read(k, slot).remove(0), self.is_set(k, *seen, slot));
                // An empty slot of a prefilter has no rank either.
                let valid = if format.ty.is_string() && !greatest { valid & word.not_equals(0) } else { valid };
                extreme_value(k, word, *greatest, &k.known.expression(k.known.dag[node].children[0]), valid)
            }
            Output::Combined { word, seen } => {
                let (accumulator, valid) = (&self.accumulators[*word], self.is_set(k, *seen, slot));
                accumulator.input.kind.combined_value(&accumulator.read(k, slot)[0], &format, valid)
            }
            Output::First { row, field } => self.first_rows[*row].read(k, *field, slot, format.nullable),
            Output::Any(stored) => stored.read(k, slot),
        }
    }
}

/// An aggregation's function, its argument, and whether it is `DISTINCT`.
type Parts = (Aggregation, Option<NodeId>, bool);

fn parts(k: &Context, node: NodeId) -> Parts {
    let node = &k.known.dag[node];
    let Op::Aggregation { function, distinct, .. } = node.op else { unreachable!("{node:?} is not an aggregation") };
    (function, node.children.first().copied(), distinct)
}
