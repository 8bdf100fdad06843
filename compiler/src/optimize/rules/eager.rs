//! Eager aggregation: summarises one side of a join before joining it.

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, alternative};
use crate::analysis::{Columns, Deriver};
use crate::node::{Aggregation, ColumnId, JoinKind, Node, Op, Rename, Scalar};

pub(super) const RULES: &[Rule] = &[alternative("aggregate-before-join", aggregate_before_join)];

/// Aggregate(Join(l, r), sum(r.x)) = Aggregate(Join(l, Aggregate(r, s = sum(x))), sum(s)), where the inner aggregate
/// groups by every other column of r that is used. Offered if that seems to at least halve r.
fn aggregate_before_join(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Aggregate { keys }, &[input, list]) = at.parts() else { return None };
    let Node { op: Op::Join(kind), children } = g.input(input).filter(|_| !keys.is_empty())? else { return None };
    if g.is_derived(list) {
        return None;
    }
    let (left, right, predicate) = (children[0], children[1], children[2]);
    let split = |g: &mut Graph, other, side, padded| Split { keys, list, other, side, predicate, padded }.apply(g);
    match &kind {
        JoinKind::Inner => split(g, left, right, None).or_else(|| split(g, right, left, None)),
        JoinKind::Left(renames) => split(g, left, right, Some(renames)),
        _ => None,
    }
}

struct Split<'a> {
    keys: &'a [ColumnId],
    list: Id,
    other: Id,
    /// The side to summarise.
    side: Id,
    predicate: Id,
    /// Its renames, if it is the right side of a left join.
    padded: Option<&'a Vec<Rename>>,
}

impl Split<'_> {
    fn apply(&self, g: &mut Graph) -> Option<Id> {
        let side = g.relation(self.side);
        let mut renames = match self.padded {
            Some(renames) => renames.clone(),
            None => side.columns.iter().map(|&column| Rename { from: column, to: column }).collect(),
        };
        let visible: Columns = renames.iter().map(|rename| rename.to).collect();
        let (mut used, mut kept, mut moved) = (Columns::from_iter(self.keys.iter().copied()), vec![], vec![]);
        for (column, value) in g.definitions(self.list) {
            let aggregation = g.expression(value);
            let Op::Aggregation { function, distinct, ty } = aggregation.op else { return None };
            if function == Aggregation::First {
                return None;
            }
            let null_if_padded = aggregation.operands.iter().all(|argument| !argument.strict.is_empty());
            let movable = aggregation.columns.is_subset(&visible) && (self.padded.is_none() || null_if_padded);
            if movable && !distinct && function != Aggregation::Any {
                moved.push((column, value, function, ty));
            } else if distinct || !function.counts_duplicates() {
                used.extend(&aggregation.columns);
                kept.push((column, value));
            } else {
                return None;
            }
        }
        let all_renames = renames.clone();
        renames.retain(|rename| used.contains(&rename.to));
        let tested = &g.expression(self.predicate).columns & &side.columns;
        let keys = tested.into_iter().chain(renames.iter().map(|rename| rename.from)).unique().collect_vec();
        if keys.is_empty()
            || moved.is_empty()
            || side.is_distinct(&keys)
            || side.groups(g.deriver(), &keys) * 2.0 > side.estimate.rows
        {
            return None;
        }
        let mut later = kept.iter().map(|&(_, value)| value).chain([self.predicate]);
        if keys.iter().any(|&key| g.dag()[key].ty.is_float()) && later.any(|it| g.expression(it).tells_zeros_apart) {
            return None;
        }
        let mut partials = vec![];
        for &(column, value, ..) in &moved {
            let partial = g.before_renames(value, all_renames.iter().copied());
            // It now also meets rows without a match, and a part of a sum can overflow where the whole does not.
            if Deriver::aggregated(&g.expression(partial), &side, true).may_fail {
                return None;
            }
            partials.push((g.dag_mut().rename([column])[0].to, partial));
        }
        let mut results = partials.iter().map(|(column, _)| *column).collect_vec();
        let mut kind = JoinKind::Inner;
        if self.padded.is_some() {
            let added = g.dag_mut().rename(results);
            results = added.iter().map(|rename| rename.to).collect();
            kind = JoinKind::Left([renames, added].concat());
        }
        let partials = g.define(partials);
        let summary = g.add(Op::Aggregate { keys }, [self.side, partials]);
        let join = g.add(Op::Join(kind), [self.other, summary, self.predicate]);
        for ((column, value, mut function, ty), result) in moved.into_iter().zip(results) {
            let mut partial = g.column(result);
            if function == Aggregation::Count {
                // A padded row is one row, in which every argument is NULL.
                let if_padded = g.literal(Scalar::exact(ty, g.expression(value).operands.is_empty().into()));
                (function, partial) = (Aggregation::Sum, g.add(Op::Coalesce, [partial, if_padded]));
            }
            kept.push((column, g.add_like(value, Op::Aggregation { function, distinct: false, ty }, [partial])));
        }
        let list = g.define(kept);
        // Splitting the upper aggregate again would make new columns without end.
        g.first_derivation(list);
        Some(g.add(Op::Aggregate { keys: self.keys.to_vec() }, [join, list]))
    }
}
