//! Range joins: the inequalities by which a join without keys can pass over most of its build rows.

use super::join::LEFT;
use super::split::{Splitter, Stream};
use super::{Inequality, JoinIndex, JoinTable, SortKey};
use crate::node::{Comparison, Kind, Link, NodeId, Slice, SortOrder};

/// Fewer rows are tried one by one in less time than sorting them takes.
const SORTED_ROWS: f64 = 256.0;
/// Each inequality needs an index of its own, so only this many are used.
const MOST_INEQUALITIES: usize = 4;

impl Splitter<'_> {
    /// Gives a nested loop its inequalities, and sorts its rows so that neighbours fail them together.
    pub(super) fn sort_for_ranges(&mut self, table: &mut JoinTable, build: usize, rows: Vec<Stream>) -> Vec<Stream> {
        if table.index != JoinIndex::Loop || (table.size.estimate < SORTED_ROWS && !self.known.tuning.large_sorts) {
            return rows;
        }
        table.inequalities = self.inequalities(table.node, build);
        // A value that is bounded from both sides leaves the fewest rows.
        let all = &table.inequalities;
        let is_bounded = |one: &&Inequality| {
            all.iter().any(|it| it.build == one.build && it.build_is_greater != one.build_is_greater)
        };
        let Some(key) = all.iter().find(is_bounded).or(all.first()).map(|one| one.build) else { return rows };
        let keys = vec![SortKey { value: self.known.as_operand(key), order: SortOrder::default() }];
        let input = self.known.dag[table.node].children[build];
        self.sort(rows, input, self.needed(input), keys, Slice::default(), None)
    }

    /// The inequalities between a join's sides. Their operands are computed for every row, as keys are, so one that may
    /// fail is used only if it is the first conjunct.
    pub(super) fn inequalities(&self, join: NodeId, build: usize) -> Vec<Inequality> {
        let known = self.known;
        let inequality = |Link { conjunct, position, comparison, sides }| {
            let comparison = if build == LEFT { comparison } else { comparison.mirrored() };
            let (build, probe) = (sides[build], sides[1 - build]);
            let (build_is_greater, strict) = match comparison {
                Comparison::Less => (false, true),
                Comparison::LessOrEqual => (false, false),
                Comparison::Greater => (true, true),
                Comparison::GreaterOrEqual => (true, false),
                _ => return None,
            };
            let ty = known.expression(build).ty;
            let is_ranked =
                matches!(ty.kind(), Kind::Integer | Kind::Decimal | Kind::Float | Kind::Moment | Kind::TimeOfDay);
            let usable = is_ranked && (position == 0 || !known.may_fail(conjunct));
            usable.then_some(Inequality { build, probe, build_is_greater, strict })
        };
        known.dag.links(join).into_iter().filter_map(inequality).take(MOST_INEQUALITIES).collect()
    }
}
