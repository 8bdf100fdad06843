//! `GROUP BY`. Grouping sets become a union with an aggregate for each. One whose aggregations can be merged reads the
//! groups of a larger set, and any other the shared input.

use std::cmp::Reverse;

use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::utils::grouping_set_to_exprlist;
use datafusion_expr::{Aggregate, Expr, GroupingSet};
use itertools::Itertools;

use super::aggregate::{Aggregations, Groups, as_call};
use super::scope::{Content, Relation, Scope};
use super::{Translator, Typed};
use crate::frontend::syntax::bounded_sets;
use crate::node::{Aggregation, ColumnId, NodeId, Op, Rename, Scalar};
use crate::{Error, Result};

/// Each set as the positions of its keys among those `written`.
fn positions(sets: &GroupingSet, written: &[&Expr]) -> Result<Vec<Vec<usize>>> {
    let all: Box<dyn Iterator<Item = Vec<&Expr>>> = match sets {
        GroupingSet::Rollup(keys) => Box::new((0..=keys.len()).rev().map(|kept| keys[..kept].iter().collect())),
        GroupingSet::Cube(keys) => Box::new(keys.iter().powerset()),
        GroupingSet::GroupingSets(sets) => Box::new(sets.iter().map(|set| set.iter().collect())),
    };
    bounded_sets(all.map(|set| written.iter().positions(|key| set.contains(key)).collect()))
}

/// The groups of one set.
#[derive(Clone)]
struct Grouped {
    node: NodeId,
    /// The column of each written key, if it is in the set.
    keys: Vec<Option<ColumnId>>,
    /// If the node has these and no others, and they can be merged.
    mergeable: Option<Aggregations>,
    /// Those of them that count, which over no rows give 0.
    counts: Vec<ColumnId>,
    /// The value of each call other than `grouping`.
    values: Vec<Option<Typed>>,
}

impl Translator<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Relation> {
        let mut input = self.relation(&aggregate.input)?;
        let written =
            grouping_set_to_exprlist(&aggregate.group_expr).map_err(|error| Error::internal(error.to_string()))?;
        let keys: Vec<_> = written.iter().map(|key| self.expression(key, &input.scope)).try_collect()?;
        let key_columns = self.materialize(&mut input, keys.iter().map(|key| ("key", key.clone())));
        let mut behind = input.scope.fields.clone();
        let hoisted = |expression: &Expr| match as_call(expression).cloned() {
            Some(mut call) => self.hoist_subqueries(&mut call, &mut input).map(|()| Expr::AggregateFunction(call)),
            None => Ok(expression.clone()),
        };
        let calls: Vec<_> = aggregate.aggr_expr.iter().map(hoisted).try_collect()?;
        let (node, columns) = if let [Expr::GroupingSet(sets)] = &aggregate.group_expr[..] {
            let (mut inputs, mut rows) = (vec![], vec![]);
            for set in self.each_set(&calls, input, &key_columns, positions(sets, &written)?)? {
                // The binder has a column of its own after the keys, which nothing reads.
                let (node, row) = self.row_of_set(aggregate, set, &keys, &written, true)?;
                inputs.push(node);
                rows.push(row);
            }
            let fresh = |(column, value): &(ColumnId, Typed)| (self.dag.rename([*column])[0].to, value.clone());
            let columns = rows[0].iter().map(fresh).collect_vec();
            let ids = |row: &Vec<(ColumnId, Typed)>| row.iter().map(|(column, _)| *column).collect();
            let union = Op::Union { columns: ids(&columns), sources: rows.iter().map(ids).collect() };
            (self.dag.add(union, inputs), columns)
        } else {
            let groups = self.of_rows(&calls, input, key_columns.iter().copied().map(Some).collect())?;
            self.row_of_set(aggregate, groups, &keys, &written, false)?
        };
        if columns.len() != aggregate.schema.fields().len() {
            return Err(Error::internal("an aggregate's columns do not match its schema"));
        }
        for content in behind.iter_mut().map(|field| &mut field.content) {
            match (key_columns.iter().position(|&key| Some(key) == content.column()), &mut *content) {
                (Some(at), Content::Column(column, _)) => *column = columns[at].0,
                _ => *content = Content::Ungrouped,
            }
        }
        let contents = columns.into_iter().map(|(column, value)| Content::Column(column, value.arrow));
        Ok(Relation { node, scope: Scope { behind, ..Scope::new(&aggregate.schema, contents) }, order: None })
    }

    fn each_set(
        &mut self,
        calls: &[Expr],
        input: Relation,
        keys: &[ColumnId],
        mut sets: Vec<Vec<usize>>,
    ) -> Result<Vec<Grouped>> {
        sets.sort_by_key(|set| Reverse(set.len()));
        let (shared, mut done) = (self.dag.share(input.node), Vec::<Grouped>::new());
        for set in sets {
            let covers =
                |larger: &&Grouped| larger.mergeable.is_some() && set.iter().all(|&at| larger.keys[at].is_some());
            let grouped = match done.iter().rfind(covers) {
                Some(larger) => self.of_groups(larger, &set),
                None => {
                    let (again, keys) = self.refer_again(shared, &input.scope, keys);
                    self.of_rows(
                        calls,
                        again,
                        keys.into_iter().enumerate().map(|(at, key)| set.contains(&at).then_some(key)).collect(),
                    )?
                }
            };
            done.push(Grouped { node: self.dag.share(grouped.node), ..grouped });
        }
        Ok(done)
    }

    fn of_rows(&mut self, calls: &[Expr], input: Relation, keys: Vec<Option<ColumnId>>) -> Result<Grouped> {
        let (rows, mut values) = (input.node, vec![None; calls.len()]);
        let mut groups = Groups::new(input, &keys.iter().flatten().copied().collect_vec());
        // Averages come last, so that they can use the sums that the query has anyway.
        let is_average = |call: &Expr| as_call(call).is_some_and(|call| call.func.name() == "avg");
        for (at, call) in calls.iter().enumerate().sorted_by_key(|(_, call)| is_average(call)) {
            let around = self.span;
            values[at] = match as_call(call) {
                Some(call) if call.func.name() == "grouping" => None,
                Some(call) => Some(self.aggregation(call, &mut groups)?),
                None => Some(self.lacking(format!("the aggregate {call}"))),
            };
            self.span = around;
        }
        let is_plain = |(_, node): &(ColumnId, NodeId)| match self.dag[*node].op {
            Op::Aggregation { function, distinct, .. } => !distinct && function != Aggregation::First,
            _ => false,
        };
        let merges = groups.input.node == rows && groups.earlier.is_empty() && groups.aggregations.iter().all(is_plain);
        let mergeable = merges.then(|| groups.aggregations.clone());
        let is_count = |(_, node): &&(ColumnId, NodeId)| {
            matches!(self.dag[*node].op, Op::Aggregation { function: Aggregation::Count, .. })
        };
        let counts = groups.aggregations.iter().filter(is_count).map(|(column, _)| *column).collect();
        Ok(Grouped { node: self.close(groups), keys, mergeable, counts, values })
    }

    /// Merges the groups of a larger set. No partial sum fails that the query would not have computed anyway.
    fn of_groups(&mut self, larger: &Grouped, set: &[usize]) -> Grouped {
        let parts = larger.mergeable.clone().unwrap_or_default();
        let own = |at: usize| larger.keys[at].filter(|_| set.contains(&at));
        let used =
            set.iter().filter_map(|&at| own(at)).chain(parts.iter().map(|(column, _)| *column)).unique().collect_vec();
        let (again, ids) = self.dag.refer_again(larger.node, &used);
        let here = |column| ids[used.iter().position(|&it| it == column).unwrap_or_default()];
        let (mut merged, mut totals, mut renames) = (vec![], vec![], vec![]);
        for (column, node) in parts {
            let Op::Aggregation { function, ty, .. } = self.dag[node].op else { continue };
            let (is_count, part) = (larger.counts.contains(&column), self.dag.column(here(column)));
            let merge = self.dag.aggregation(if is_count { Aggregation::Sum } else { function }, Some(part), ty);
            self.dag.set_span(merge, self.dag.span(node));
            let mut total = self.dag.rename([column])[0].to;
            merged.push((total, merge));
            if is_count && set.is_empty() {
                let operands = [self.dag.column(total), self.dag.literal(0_i64)];
                total = self.dag.rename([column])[0].to;
                totals.push((total, self.dag.add(Op::Coalesce, operands)));
            }
            renames.push(Rename { from: column, to: total });
        }
        let keys = (0..larger.keys.len()).map(|at| own(at).map(here)).collect_vec();
        let node = self.dag.aggregate(again, keys.iter().flatten().copied().unique().collect(), merged.clone());
        let renamed = |value: &Option<Typed>| {
            value.clone().map(|it| Typed { node: self.dag.with_columns_renamed(it.node, &renames), ..it })
        };
        let values = larger.values.iter().map(renamed).collect();
        let counts = renames.iter().filter(|it| larger.counts.contains(&it.from)).map(|it| it.to).collect();
        Grouped {
            counts,
            mergeable: totals.is_empty().then_some(merged),
            node: self.dag.map(node, totals),
            keys,
            values,
        }
    }

    /// A column for each key and each call, with one of NULLs between them if it `has_spare`.
    fn row_of_set(
        &mut self,
        aggregate: &Aggregate,
        set: Grouped,
        keys: &[Typed],
        written: &[&Expr],
        has_spare: bool,
    ) -> Result<(NodeId, Vec<(ColumnId, Typed)>)> {
        let mut row = vec![];
        for (key, column) in keys.iter().zip(&set.keys) {
            let node = match column {
                Some(column) => self.dag.column(*column),
                None => self.dag.literal(Scalar::null(key.ty())),
            };
            row.push(("key", Typed { node, ..key.clone() }));
        }
        row.extend(has_spare.then(|| ("key", self.null())));
        for (call, value) in aggregate.aggr_expr.iter().zip(set.values) {
            row.push(match (value, as_call(call)) {
                (None, Some(call)) => ("grouping", self.grouping(call, &set.keys, written)?),
                (value, _) => ("avg", value.unwrap_or_else(|| self.null())),
            });
        }
        let mut output = Relation { node: set.node, scope: Scope::default(), order: None };
        let columns = self.materialize(&mut output, row.iter().cloned());
        Ok((output.node, columns.into_iter().zip(row).map(|(column, (_, value))| (column, value)).collect()))
    }

    /// A bit for each argument that is not among the set's keys.
    fn grouping(&mut self, call: &AggregateFunction, keys: &[Option<ColumnId>], written: &[&Expr]) -> Result<Typed> {
        let is_left_out = |key: &Expr| Some(keys[written.iter().position(|it| unnoted(it) == unnoted(key))?].is_none());
        let bits: Option<Vec<bool>> = call.params.args.iter().map(is_left_out).collect();
        let Some(bits) = bits.filter(|bits| (1..64).contains(&bits.len())) else {
            self.span = self.source.find("grouping");
            return self.invalid("grouping takes from 1 to 63 of the keys of GROUP BY");
        };
        let node = self.dag.literal(bits.into_iter().fold(0_i64, |number, bit| number << 1 | i64::from(bit)));
        Ok(self.typed(node))
    }
}

/// The first argument of an aggregate carries a note that the same key lacks.
fn unnoted(mut expression: &Expr) -> &Expr {
    while let Some((_, inner)) = super::Note::on(expression).filter(|(note, _)| note.label.is_empty()) {
        expression = inner;
    }
    expression
}
