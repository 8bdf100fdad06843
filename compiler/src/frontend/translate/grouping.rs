//! Aggregates and windows.

use arrow::datatypes::DataType;
use datafusion_expr::expr::{NullTreatment, WindowFunction};
use datafusion_expr::utils::grouping_set_to_exprlist;
use datafusion_expr::{Aggregate, Expr, GroupingSet, Window, WindowFrameBound, WindowFrameUnits};
use itertools::Itertools;

use super::relation::direction;
use super::{Input, Reader, Scope};
use crate::build::group::Call;
use crate::build::grouping_sets::{Measure, bounded_sets, group_by};
use crate::build::relation::Field;
use crate::build::window::{Edge, Over, Units, windows};
use crate::node::Op;
use crate::{Diagnostic, Error, Result, functions};

fn unaliased(expression: &Expr) -> &Expr {
    if let Expr::Alias(alias) = expression { unaliased(&alias.expr) } else { expression }
}

/// Each set as the positions of its keys among those `written`.
fn positions(sets: &GroupingSet, written: &[&Expr]) -> Result<Vec<Vec<usize>>> {
    let all: Box<dyn Iterator<Item = Vec<&Expr>>> = match sets {
        GroupingSet::Rollup(keys) => Box::new((0..=keys.len()).rev().map(|kept| keys[..kept].iter().collect())),
        GroupingSet::Cube(keys) => Box::new(keys.iter().powerset()),
        GroupingSet::GroupingSets(sets) => Box::new(sets.iter().map(|set| set.iter().collect())),
    };
    bounded_sets(all.map(|set| written.iter().positions(|key| set.contains(key)).collect()))
}

impl Reader<'_> {
    pub fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Input> {
        let (input, mut behind) = self.input(&aggregate.input)?;
        let written =
            grouping_set_to_exprlist(&aggregate.group_expr).map_err(|error| Error::internal(error.to_string()))?;
        let keys = self.expressions(written.iter().copied(), &behind)?;
        let measures = aggregate.aggr_expr.iter().map(|call| self.measure(call, &written, &behind)).try_collect()?;
        let sets = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(sets)] => Some(positions(sets, &written)?),
            _ => None,
        };
        let has_sets = sets.is_some();
        let mut rows = group_by(self.cx, input.rows, &keys, sets, measures)?;
        if has_sets {
            // The binder has a column of its own after the keys, which nothing reads.
            let null = self.cx.null();
            let spare = rows.materialize(self.cx, [("key", null)])[0];
            rows.fields.insert(keys.len(), Field::new("key", spare, DataType::Null));
        }
        for (_, field) in &mut behind {
            let key = field.as_ref().and_then(|field| field.column).map(Op::Column);
            *field = keys
                .iter()
                .position(|it| Some(&self.cx.dag[it.node].op) == key.as_ref())
                .map(|at| rows.fields[at].clone());
        }
        Ok(Input { rows, behind })
    }

    fn measure(&mut self, call: &Expr, keys: &[&Expr], scope: &Scope) -> Result<Measure> {
        let Expr::AggregateFunction(call) = unaliased(call) else {
            return Err(Error::Unsupported(vec![Diagnostic::new(format!("the aggregate {call}"))]));
        };
        let (name, params) = (call.func.name(), &call.params);
        if name == "grouping" {
            let position = |key: &Expr| keys.iter().position(|it| *it == key);
            return match params.args.iter().map(position).collect::<Option<Vec<_>>>() {
                Some(asked) if (1..64).contains(&asked.len()) => Ok(Measure::Grouping(asked)),
                _ => self.cx.invalid("grouping takes from 1 to 63 of the keys of GROUP BY"),
            };
        }
        let call = self.call_over_rows(name, &params.args, params.distinct, params.filter.as_deref(), scope)?;
        Ok(Measure::Call(Call { order: self.sort_keys(&params.order_by, scope)?, ..call }))
    }

    fn call_over_rows(
        &mut self,
        name: &str,
        arguments: &[Expr],
        distinct: bool,
        filter: Option<&Expr>,
        scope: &Scope,
    ) -> Result<Call> {
        let Some(entry) = functions::find(name) else {
            return Err(Error::Unsupported(vec![Diagnostic::new(format!("the aggregate function {name}"))]));
        };

        let arguments = self.terms(arguments, scope)?;
        let filter = filter.map(|filter| self.condition(filter, scope)).transpose()?;
        Ok(Call { filter, ..entry.call_over_rows(self.cx, arguments, distinct)? })
    }

    pub fn window(&mut self, plan: &Window) -> Result<Input> {
        let (mut input, scope) = self.input(&plan.input)?;
        let call = |call| match unaliased(call) {
            Expr::WindowFunction(call) => self.window_call(call, &scope),
            _ => Err(Error::internal("a window holds something other than calls")),
        };
        let calls = plan.window_expr.iter().map(call).try_collect()?;
        let results = windows(self.cx, &mut input.rows, calls)?;
        let columns = input.rows.materialize(self.cx, results.iter().map(|value| ("windowed", value.clone())));
        input
            .rows
            .fields
            .extend(columns.into_iter().zip(results).map(|(column, it)| Field::new("windowed", column, it.arrow)));
        Ok(input)
    }

    fn window_call(&mut self, call: &WindowFunction, scope: &Scope) -> Result<(Call, Over)> {
        let (params, frame) = (&call.params, &call.params.window_frame);
        let mut call =
            self.call_over_rows(call.fun.name(), &params.args, params.distinct, params.filter.as_deref(), scope)?;
        call.skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let order = self.expressions(params.order_by.iter().map(|key| &key.expr), scope)?;
        let order = order.into_iter().zip(params.order_by.iter().map(direction)).collect();
        let edges = [&frame.start_bound, &frame.end_bound].map(|bound| match bound {
            WindowFrameBound::CurrentRow => Edge::CurrentRow,
            _ if bound.is_unbounded() => Edge::Unbounded,
            WindowFrameBound::Preceding(offset) => Edge::Preceding(self.literal(offset)),
            WindowFrameBound::Following(offset) => Edge::Following(self.literal(offset)),
        });
        let units = match frame.units {
            WindowFrameUnits::Rows => Units::Rows,
            WindowFrameUnits::Range => Units::Range,
            WindowFrameUnits::Groups => Units::Groups,
        };
        Ok((call, Over { partition: self.expressions(&params.partition_by, scope)?, order, units, edges }))
    }
}
