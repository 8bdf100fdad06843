//! `GROUP BY`. Grouping sets become a union with an aggregate for each. One whose aggregations can be merged reads the
//! groups of a larger set, and any other the shared input.

use std::cmp::Reverse;

use itertools::Itertools;

use super::group::{Aggregations, Call, Groups, read_again};
use super::interval::Term;
use super::relation::{Field, Projected, Relation};
use super::{Builder, Typed};
use crate::node::{Aggregation, ColumnId, NodeId, Op, Rename, Scalar};
use crate::{Error, Result};

/// Each has a pipeline of its own.
const MOST_SETS: usize = 256;

/// What is computed for each group.
pub enum Measure {
    Call(Call),
    /// A bit for each of the keys at these positions that the group's set leaves out.
    Grouping(Vec<usize>),
}

impl Measure {
    /// `grouping`, given the position among the keys of each argument that is one.
    pub fn grouping(cx: &Builder, positions: impl Iterator<Item = Option<usize>>) -> Result<Self> {
        match positions.collect::<Option<Vec<_>>>() {
            Some(asked) if (1..64).contains(&asked.len()) => Ok(Self::Grouping(asked)),
            _ => cx.invalid("grouping takes from 1 to 63 of the keys of GROUP BY"),
        }
    }

    /// The same, given the arguments and the keys.
    pub fn grouping_of(cx: &Builder, arguments: &[Term], keys: &[Typed]) -> Result<Self> {
        let position = |term: &Term| keys.iter().position(|key| matches!(term, Term::Value(it) if it.node == key.node));
        Self::grouping(cx, arguments.iter().map(position))
    }
}

/// The sets of `ROLLUP`. Each unit is some keys that stand together.
pub fn rollup<T: Clone>(units: Vec<Vec<T>>) -> Result<Vec<Vec<T>>> {
    bounded_sets((0..=units.len()).rev().map(|kept| units[..kept].concat()))
}

/// The same for `CUBE`.
pub fn cube<T: Clone>(units: Vec<Vec<T>>) -> Result<Vec<Vec<T>>> {
    bounded_sets(units.into_iter().powerset().map(|units| units.concat()))
}

/// Takes no more of the sets than it needs to refuse them.
pub fn bounded_sets<T>(sets: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let sets = sets.take(MOST_SETS + 1).collect_vec();
    if sets.len() > MOST_SETS {
        return Err(Error::Limit(format!("a query may have at most {MOST_SETS} grouping sets")));
    }
    Ok(sets)
}

/// A row for each group, with a field for each key and then for each measure.
///
/// Each of the `sets`, of which there is at least one, lists the positions of its keys. Without them all the keys count.
pub fn group_by(
    cx: &mut Builder,
    mut input: Relation,
    keys: &[Typed],
    sets: Option<Vec<Vec<usize>>>,
    mut measures: Vec<Measure>,
) -> Result<Relation> {
    let columns = input.materialize(cx, keys.iter().map(|key| ("key", key.clone())));
    let mut calls = vec![];
    for measure in &mut measures {
        if let Measure::Call(call) = measure {
            call.prepare(cx, &mut input);
            calls.push(call.clone());
        }
    }
    let Some(sets) = sets else {
        let groups = Grouped::of_rows(cx, &calls, input.node, input.order, columns.into_iter().map(Some).collect())?;
        return Ok(groups.into_relation(cx, keys, &measures));
    };
    let sets = each_set(cx, &calls, input.node, &columns, sets)?;
    let inputs = sets.into_iter().map(|set| set.into_relation(cx, keys, &measures)).collect_vec();
    let ids = |relation: &Relation| relation.fields.iter().filter_map(|field| field.column).collect_vec();
    let columns = cx.dag.rename(ids(&inputs[0])).into_iter().map(|rename| rename.to).collect_vec();
    let fields = inputs[0]
        .fields
        .iter()
        .zip(&columns)
        .map(|(it, &column)| Field::new(&it.name, column, it.arrow.clone()))
        .collect();
    let union = Op::Union { columns, sources: inputs.iter().map(ids).collect() };
    Ok(Relation { node: cx.dag.add(union, inputs.iter().map(|input| input.node)), fields, order: None })
}

fn each_set(
    cx: &mut Builder,
    calls: &[Call],
    input: NodeId,
    keys: &[ColumnId],
    mut sets: Vec<Vec<usize>>,
) -> Result<Vec<Grouped>> {
    sets.sort_by_key(|set| Reverse(set.len()));
    let (shared, mut done) = (cx.dag.share(input), Vec::<Grouped>::new());
    for set in sets {
        let covers = |larger: &&Grouped| larger.mergeable.is_some() && set.iter().all(|&at| larger.keys[at].is_some());
        let grouped = match done.iter().rfind(covers) {
            Some(larger) => Grouped::of_groups(cx, larger, &set),
            None => {
                let (mut keys, mut calls) = (keys.to_vec(), calls.to_vec());
                let again = read_again(cx, shared, &mut keys, &mut calls);
                let keys = keys.into_iter().enumerate().map(|(at, key)| set.contains(&at).then_some(key)).collect();
                Grouped::of_rows(cx, &calls, again, None, keys)?
            }
        };
        done.push(Grouped { node: cx.dag.share(grouped.node), ..grouped });
    }
    Ok(done)
}

/// The groups of one set.
struct Grouped {
    node: NodeId,
    /// The column of each written key, if it is in the set.
    keys: Vec<Option<ColumnId>>,
    /// The node's aggregations, if it has no other work and they can be merged.
    mergeable: Option<Aggregations>,
    /// Those of them that count, which over no rows give 0.
    counts: Vec<ColumnId>,
    /// The value of each call.
    values: Vec<Typed>,
}

impl Grouped {
    fn of_rows(
        cx: &mut Builder,
        calls: &[Call],
        rows: NodeId,
        order: Option<ColumnId>,
        keys: Vec<Option<ColumnId>>,
    ) -> Result<Self> {
        let mut groups = Groups::new(rows, order, keys.iter().flatten().copied());
        let mut values = vec![cx.null(); calls.len()];
        for (at, call) in calls.iter().enumerate().sorted_by_key(|(_, call)| call.expansion.reuses_sums) {
            values[at] = call.add_to(cx, &mut groups)?;
        }
        let function = |(_, node): &(ColumnId, NodeId)| match cx.dag[*node].op {
            Op::Aggregation { function, distinct: false, .. } => Some(function),
            _ => None,
        };
        let is_plain = |it| {
            matches!(function(it), Some(Aggregation::Count | Aggregation::Sum | Aggregation::Min | Aggregation::Max))
        };
        let merges = groups.input == rows && groups.earlier.is_empty() && groups.aggregations.iter().all(is_plain);
        let mergeable = merges.then(|| groups.aggregations.clone());
        let counts =
            groups.aggregations.iter().filter(|it| function(it) == Some(Aggregation::Count)).map(|it| it.0).collect();
        Ok(Self { node: groups.finish(cx), keys, mergeable, counts, values })
    }

    /// Merges the groups of a larger set. No partial sum fails that the query would not have computed anyway.
    fn of_groups(cx: &mut Builder, larger: &Grouped, set: &[usize]) -> Grouped {
        let parts = larger.mergeable.clone().unwrap_or_default();
        let own = |at: usize| larger.keys[at].filter(|_| set.contains(&at));
        let used =
            set.iter().filter_map(|&at| own(at)).chain(parts.iter().map(|(column, _)| *column)).unique().collect_vec();
        let (again, ids) = cx.dag.refer_again(larger.node, &used);
        let here = |column| ids[used.iter().position(|&it| it == column).unwrap_or_default()];
        let (mut merged, mut totals, mut renames) = (vec![], vec![], vec![]);
        for (column, node) in parts {
            let Op::Aggregation { function, ty, .. } = cx.dag[node].op else { continue };
            let (is_count, part) = (larger.counts.contains(&column), cx.dag.column(here(column)));
            let merge = cx.dag.aggregation(if is_count { Aggregation::Sum } else { function }, Some(part), ty);
            cx.dag.set_span(merge, cx.dag.span(node));
            let mut total = cx.dag.rename([column])[0].to;
            merged.push((total, merge));
            if is_count && set.is_empty() {
                let operands = [cx.dag.column(total), cx.dag.literal(0_i64)];
                total = cx.dag.rename([column])[0].to;
                totals.push((total, cx.dag.add(Op::Coalesce, operands)));
            }
            renames.push(Rename { from: column, to: total });
        }
        let keys = (0..larger.keys.len()).map(|at| own(at).map(here)).collect_vec();
        let node = cx.dag.aggregate(again, keys.iter().flatten().copied().unique().collect(), merged.clone());
        let renamed = |it: &Typed| Typed { node: cx.dag.with_columns_renamed(it.node, &renames), ..it.clone() };
        let values = larger.values.iter().map(renamed).collect();
        let counts = renames.iter().filter(|it| larger.counts.contains(&it.from)).map(|it| it.to).collect();
        Grouped { counts, mergeable: totals.is_empty().then_some(merged), node: cx.dag.map(node, totals), keys, values }
    }

    fn into_relation(self, cx: &mut Builder, keys: &[Typed], measures: &[Measure]) -> Relation {
        let (mut items, mut values) = (vec![], self.values.into_iter());
        for (key, column) in keys.iter().zip(&self.keys) {
            let node = match column {
                Some(column) => cx.dag.column(*column),
                None => cx.dag.literal(Scalar::null(key.ty())),
            };
            items.push(("key", Typed { node, ..key.clone() }));
        }
        for measure in measures {
            items.extend(match measure {
                Measure::Call(_) => values.next().map(|value| ("avg", value)),
                Measure::Grouping(asked) => {
                    let bits = asked.iter().fold(0_i64, |bits, &at| bits << 1 | i64::from(self.keys[at].is_none()));
                    Some(("grouping", cx.literal(bits)))
                }
            });
        }
        let items = items.into_iter().map(|(name, value)| (name.into(), Projected::Value(value))).collect();
        Relation { node: self.node, fields: vec![], order: None }.project(cx, items)
    }
}
