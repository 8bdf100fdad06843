//! `GROUP BY`. Grouping sets become a union, with an aggregate for each over one shared input.

use datafusion_expr::utils::grouping_set_to_exprlist;
use datafusion_expr::{Aggregate, Expr, GroupingSet};
use itertools::Itertools;

use super::aggregate::{Groups, as_call};
use super::scope::{Content, Relation, Scope};
use super::{Translator, Typed};
use crate::node::{ColumnId, Op, Scalar};
use crate::{Error, Result};

/// Each has a pipeline of its own.
const MOST_SETS: usize = 256;

/// Nothing if the keys are plain, and empty if there are too many sets.
fn sets(keys: &[Expr]) -> Option<Vec<Vec<&Expr>>> {
    let [Expr::GroupingSet(sets)] = keys else { return None };
    let all: Box<dyn Iterator<Item = Vec<&Expr>>> = match sets {
        GroupingSet::Rollup(keys) => Box::new((0..=keys.len()).rev().map(|kept| keys[..kept].iter().collect())),
        GroupingSet::Cube(keys) => Box::new(keys.iter().powerset()),
        GroupingSet::GroupingSets(sets) => Box::new(sets.iter().map(|set| set.iter().collect())),
    };
    Some(Some(all.take(MOST_SETS + 1).collect_vec()).filter(|all| all.len() <= MOST_SETS).unwrap_or_default())
}

impl Translator<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Relation> {
        let mut input = self.relation(&aggregate.input)?;
        let written =
            grouping_set_to_exprlist(&aggregate.group_expr).map_err(|error| Error::internal(error.to_string()))?;
        let keys: Vec<_> = written.iter().map(|key| self.expression(key, &input.scope)).try_collect()?;
        let key_columns = self.materialize(&mut input, keys.iter().map(|key| ("key", key.clone())));
        let mut behind = input.scope.fields.clone();
        let (node, columns) = match sets(&aggregate.group_expr) {
            None => {
                let (output, results) = self.one_set(aggregate, input, &key_columns, &key_columns, &written)?;
                (output.node, key_columns.iter().copied().zip(keys).chain(results).collect_vec())
            }
            Some(sets) if sets.is_empty() => {
                return Err(Error::Limit(format!("a query may have at most {MOST_SETS} grouping sets")));
            }
            Some(sets) => {
                let (shared, mut inputs, mut rows) = (self.dag.share(input.node), vec![], vec![]);
                for set in &sets {
                    let (again, all) = self.refer_again(shared, &input.scope, &key_columns);
                    let own = (0..all.len()).filter(|&at| set.contains(&written[at])).map(|at| all[at]).collect_vec();
                    let (mut output, results) = self.one_set(aggregate, again, &own, &all, &written)?;
                    let mut key = |(key, column): (&Typed, &ColumnId)| {
                        let node = if own.contains(column) {
                            self.dag.column(*column)
                        } else {
                            self.dag.literal(Scalar::null(key.ty()))
                        };
                        Typed { node, ..key.clone() }
                    };
                    let mut row = keys.iter().zip(&all).map(&mut key).collect_vec();
                    // The binder has a column of its own here, which nothing reads.
                    row.push(self.null());
                    let columns = self.materialize(&mut output, row.iter().map(|value| ("key", value.clone())));
                    rows.push(columns.into_iter().zip(row).chain(results).collect_vec());
                    inputs.push(output.node);
                }
                let fresh = |(column, value): &(ColumnId, Typed)| (self.dag.rename([*column])[0].to, value.clone());
                let columns = rows[0].iter().map(fresh).collect_vec();
                let ids = |row: &Vec<(ColumnId, Typed)>| row.iter().map(|(column, _)| *column).collect();
                (
                    self.dag.add(Op::Union { columns: ids(&columns), sources: rows.iter().map(ids).collect() }, inputs),
                    columns,
                )
            }
        };
        if columns.len() != aggregate.schema.fields().len() {
            return Err(Error::internal("an aggregate's columns do not match its schema"));
        }
        for content in behind.iter_mut().flat_map(|field| [Some(&mut field.content), field.merged.as_mut()]).flatten() {
            match (key_columns.iter().position(|&key| Some(key) == content.column()), &mut *content) {
                (Some(at), Content::Column(column, _)) => *column = columns[at].0,
                _ => *content = Content::Ungrouped,
            }
        }
        let contents = columns.into_iter().map(|(column, value)| Content::Column(column, value.arrow));
        Ok(Relation { node, scope: Scope { behind, ..Scope::new(&aggregate.schema, contents) }, order: None })
    }

    /// Groups by some of `all` the keys, which are `written` so. Gives the column and the type of each call.
    fn one_set(
        &mut self,
        aggregate: &Aggregate,
        input: Relation,
        keys: &[ColumnId],
        all: &[ColumnId],
        written: &[&Expr],
    ) -> Result<(Relation, Vec<(ColumnId, Typed)>)> {
        let (mut groups, mut results) = (Groups::new(input, keys), vec![]);
        // Averages come last, so that they can use the sums that the query has anyway.
        let is_average = |call: &Expr| as_call(call).is_some_and(|call| call.func.name() == "avg");
        for (at, call) in aggregate.aggr_expr.iter().enumerate().sorted_by_key(|(_, call)| is_average(call)) {
            let around = self.span;
            let result = match as_call(call) {
                Some(call) if call.func.name() == "grouping" => {
                    self.span = self.source.find("grouping");
                    let is_left_out = |key: &Expr| {
                        Some(!keys.contains(&all[written.iter().position(|it| unnoted(it) == unnoted(key))?]))
                    };
                    let bits: Option<Vec<bool>> = call.params.args.iter().map(is_left_out).collect();
                    let Some(bits) = bits.filter(|bits| (1..64).contains(&bits.len())) else {
                        return self.invalid("grouping takes from 1 to 63 of the keys of GROUP BY");
                    };
                    let node =
                        self.dag.literal(bits.into_iter().fold(0_i64, |number, bit| number << 1 | i64::from(bit)));
                    self.typed(node)
                }
                Some(call) => self.aggregation(call, &mut groups)?,
                None => self.lacking(format!("the aggregate {call}")),
            };
            self.span = around;
            results.push((at, result));
        }
        let results = results.into_iter().sorted_by_key(|(at, _)| *at).map(|(_, result)| result).collect_vec();
        let mut output = Relation { node: self.close(groups), scope: Scope::default(), order: None };
        let columns = self.materialize(&mut output, results.iter().map(|result| ("avg", result.clone())));
        Ok((output, columns.into_iter().zip(results).collect()))
    }
}

/// The first argument of an aggregate carries a note that the same key lacks.
fn unnoted(mut expression: &Expr) -> &Expr {
    while let Some((_, inner)) = super::Note::on(expression).filter(|(note, _)| note.label.is_empty()) {
        expression = inner;
    }
    expression
}
