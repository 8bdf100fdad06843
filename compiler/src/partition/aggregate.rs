//! Two-phase aggregation: a partial aggregate in each task and then a final one, unless no group spans two tasks.

use itertools::Itertools;

use super::placer::{Distribution, Placed, Placer};
use crate::node::{Aggregation, ColumnId, Node, NodeId, Op, Range, Type};

/// How many tasks' partial groups one task merges.
const FAN_IN: usize = 8;

/// Ten trillion values of this size have a sum of 38 digits.
const MOST_SUMMED: i128 = 10_i128.pow(25);

/// A result's column, and the aggregation that gives it.
type Results = Vec<(ColumnId, NodeId)>;

impl Placer {
    pub(super) fn aggregate(&mut self, relation: NodeId, keys: &[ColumnId], input: Placed) -> Placed {
        let (source, results) =
            (self.dag[relation].children[0], self.dag.definitions(self.dag[relation].children[1]).collect_vec());
        let distinct =
            results.iter().filter(|(_, it)| matches!(self.dag[*it].op, Op::Aggregation { distinct: true, .. }));
        let distinct = distinct.flat_map(|(_, it)| self.dag[*it].children.clone()).unique().collect_vec();
        let groups = self.bytes(relation);
        let (state, are_few) = (groups + distinct.len() as f64 * input.bytes, keys.is_empty() || self.fits(groups));
        let shrinks = 2.0 * self.analysis.rows(relation) < self.analysis.rows(source);
        let splits = results.iter().all(|&(_, aggregation)| self.parts_fit(aggregation));
        // Two kinds of aggregate get two phases even if their groups fit, since a single task could not be divided if
        // it ran out of memory: those that keep strings, whose lengths are unknown, and those without keys, whose input
        // may need memory for each row.
        let keeps_strings = results.iter().any(|&(column, _)| self.dag[column].ty.is_string());
        let is_divisible = !input.is_cheap && !input.drivers.is_empty();
        let input = match distinct[..] {
            [] if splits && are_few && is_divisible && (keys.is_empty() || keeps_strings) => {
                return self.two_phase(keys, results, input, groups);
            }
            _ if self.can_be_whole(&input) && (self.fits(state) || keys.is_empty() && distinct.is_empty()) => {
                self.whole(input)
            }
            _ if self.is_grouped(&input, keys, state) => input.indivisible(),
            [] if splits && (are_few || shrinks) => return self.two_phase(keys, results, input, groups),
            // Each value then lies in one task for each group, so the tasks' results add up.
            [value] if splits && are_few => {
                let shuffle_keys = keys.iter().map(|&key| self.dag.column(key)).chain([value]).collect_vec();
                let input = self.shuffle(input, &shuffle_keys, self.partitions(state)).indivisible();
                return self.two_phase(keys, results, input, groups);
            }
            _ if keys.is_empty() => self.whole(input),
            _ => self.grouped(input, keys, state),
        };
        self.over(relation, input.keeping(keys))
    }

    /// Whether a partial result cannot overflow where the final one would not.
    fn parts_fit(&self, aggregation: NodeId) -> bool {
        let Node { op: Op::Aggregation { function: Aggregation::Sum, .. }, children } = &self.dag[aggregation] else {
            return true;
        };
        let range = self.promised.value(children[0]).range;
        range.is_none_or(|range| Range::new(-MOST_SUMMED, MOST_SUMMED).covers(range))
    }

    fn two_phase(&mut self, keys: &[ColumnId], mut results: Results, mut input: Placed, groups: f64) -> Placed {
        let are_few = keys.is_empty() || self.fits(groups);
        loop {
            let mut partials = vec![];
            results.iter_mut().for_each(|(column, value)| *value = self.split(*column, *value, &mut partials));
            let node = self.dag.aggregate(input.node, keys.into(), partials);
            // A task may meet every group.
            let bytes = if are_few { groups } else { input.bytes };
            let partial = self.record(Placed { node, bytes, is_cheap: false, ..input.keeping(keys) });
            let tasks = self.tasks(&partial);
            if are_few && tasks > FAN_IN {
                input = Placed { spread: Distribution::Shared(tasks.div_ceil(FAN_IN)), ..self.gather(partial, None) };
                continue;
            }
            input = if are_few {
                let gathered = self.gather(partial, None);
                Placed { spread: Distribution::Whole, ..gathered.indivisible() }
            } else {
                let shuffle_keys = keys.iter().map(|&key| self.dag.column(key)).collect_vec();
                self.shuffle(partial, &shuffle_keys, self.partitions(groups)).indivisible()
            };
            let node = self.dag.aggregate(input.node, keys.into(), results);
            return self.record(Placed { node, ..input });
        }
    }

    /// Adds a column's partial aggregation to `partials`, and returns the final one that merges it.
    fn split(&mut self, column: ColumnId, aggregation: NodeId, partials: &mut Results) -> NodeId {
        let Op::Aggregation { function, distinct, ty } = self.dag[aggregation].op else {
            unreachable!("an aggregate defines something else")
        };
        if function == Aggregation::First {
            return self.split_first(aggregation, partials);
        }
        // A part of a sum may be larger than the whole.
        let may_overflow = function == Aggregation::Sum && ty.is_exact();
        let wide = if may_overflow { Type::Decimal { precision: 38, scale: ty.scale() } } else { ty };
        let part = self.dag.new_column(self.dag[column].name.clone(), wide);
        let first =
            self.dag.add(Op::Aggregation { function, distinct, ty: wide }, self.dag[aggregation].children.clone());
        let (value, merge) =
            (self.dag.column(part), if function == Aggregation::Count { Aggregation::Sum } else { function });
        let second = self.dag.aggregation(merge, Some(value), ty);
        [first, second].into_iter().for_each(|node| self.dag.set_span(node, self.dag.span(aggregation)));
        partials.push((part, first));
        second
    }

    /// As [`Self::split`], for `first`. Each task also gives its first row's sort keys, and whether it has a row.
    /// Aggregations with the same order share those columns, so their final values still come from one row.
    fn split_first(&mut self, aggregation: NodeId, partials: &mut Results) -> NodeId {
        let (operands, always) = (self.dag[aggregation].children.clone(), self.dag.literal(true));
        let keys = self.dag.sort_keys(&operands);
        let mut of_part = |value: NodeId| {
            let first = self.dag.first(value, operands[1], &keys);
            self.dag.column_for(partials, "first", first)
        };
        let (value, has_row) = (of_part(operands[0]), of_part(always));
        let keys = keys.iter().map(|&(key, order)| (of_part(key), order)).collect_vec();
        self.dag.first(value, has_row, &keys)
    }
}
