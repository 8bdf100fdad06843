//! Range joins: the inequalities by which a join without keys can pass over most of its build rows.

use super::split::{Splitter, Stream};
use super::{Inequality, JoinIndex, JoinTable, SortKey};
use crate::node::{Comparison, Kind, NodeId, Op, Slice, SortOrder};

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
        let (known, dag) = (self.known, self.known.dag);
        let columns = [build, 1 - build].map(|side| dag.output_columns(dag[join].children[side]));
        let is_of = |side: usize, operand| {
            let used = dag.columns_used(operand);
            !used.is_empty() && used.iter().all(|column| columns[side].contains(column))
        };
        let inequality = |(position, conjunct): (usize, NodeId)| {
            let (&Op::Compare(comparison), &[a, b]) = (&dag[conjunct].op, &dag[conjunct].children[..]) else {
                return None;
            };
            let ways = [(a, comparison, b), (b, comparison.mirrored(), a)];
            let (build, comparison, probe) = ways.into_iter().find(|&(a, _, b)| is_of(0, a) && is_of(1, b))?;
            let (build_is_greater, strict) = match comparison {
                Comparison::Less => (false, true),
                Comparison::LessOrEqual => (false, false),
                Comparison::Greater => (true, true),
                Comparison::GreaterOrEqual => (true, false),
                _ => return None,
            };
            let ty = known.expression(build).ty;
            let is_ranked = matches!(ty.kind(), Kind::Integer | Kind::Decimal | Kind::Float | Kind::Moment);
            let usable = is_ranked && (position == 0 || !known.may_fail(conjunct));
            usable.then_some(Inequality { build, probe, build_is_greater, strict })
        };
        let conjuncts = dag.conjuncts(dag[join].children[2]);
        conjuncts.into_iter().enumerate().filter_map(inequality).take(MOST_INEQUALITIES).collect()
    }
}
