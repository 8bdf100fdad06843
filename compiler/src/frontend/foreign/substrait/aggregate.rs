//! Aggregates and windows.

use datafusion_common::{Column, ScalarValue};
use datafusion_expr::expr::{AggregateFunction, WindowFunction};
use datafusion_expr::{Case, Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, lit};
use itertools::Itertools;
use substrait_prost::aggregate_function::AggregationInvocation;
use substrait_prost::expression::window_function::{Bound, BoundsType, bound};
use substrait_prost::{AggregateRel, AggregationPhase, ConsistentPartitionWindowRel, expression};

use super::options::Call;
use super::{Reader, required};
use crate::Result;
use crate::frontend::foreign::build::Rows;
use crate::frontend::foreign::calls::{substrait_call, window_function};
use crate::frontend::foreign::{lacking, wrong};

/// How a measure follows from our aggregates.
enum Measure {
    Plain(String),
    /// The sum, or zero over no rows.
    SumOrZero,
    /// The sum over the count, without its fraction.
    WholeAverage,
}

impl Measure {
    fn of(call: &mut Call, phase: AggregationPhase) -> Result<Self> {
        if !matches!(phase, AggregationPhase::InitialToResult | AggregationPhase::Unspecified) {
            return lacking(phase.as_str_name());
        }
        let name = call.name.clone();
        Ok(Self::Plain(match name.as_str() {
            "sum0" => return Ok(Self::SumOrZero),
            "avg" if call.returns.as_ref().is_some_and(|ty| ty.is_integer()) => {
                call.values = vec![substrait_call("summand", std::mem::take(&mut call.values))];
                return Ok(Self::WholeAverage);
            }
            "count" => {
                call.values.extend(call.values.is_empty().then(|| lit(1)));
                name
            }
            "sum" | "avg" | "min" | "max" | "corr" | "bool_and" | "bool_or" | "approx_count_distinct" => name,
            "any_value" => "min".into(),
            "std_dev" | "variance" if call.is_standard => {
                let whole = call.choice("distribution", &["SAMPLE", "POPULATION"])? == Some("POPULATION");
                format!("{}_{}", if name == "std_dev" { "stddev" } else { "var" }, if whole { "pop" } else { "samp" })
            }
            _ if call.is_standard => return lacking(format!("the aggregate function {name}")),
            _ => name,
        }))
    }

    fn parts(&self) -> Vec<&str> {
        match self {
            Self::Plain(name) => vec![name],
            Self::SumOrZero => vec!["sum"],
            Self::WholeAverage => vec!["sum", "count"],
        }
    }
}

fn frame(call: &expression::WindowFunction) -> Result<WindowFrame> {
    let is_range = call.bounds_type() == BoundsType::Range;
    let offset = |rows: i64| match u64::try_from(rows) {
        Ok(rows) if is_range => Ok(ScalarValue::from(rows.to_string())),
        Ok(rows) => Ok(rows.into()),
        Err(_) => wrong(format!("a window's bound is {rows} away")),
    };
    let bound = |bound: &Option<Bound>| match bound.and_then(|bound| bound.kind) {
        None | Some(bound::Kind::Unbounded(_)) => Ok(None),
        Some(_) if call.bounds_type() == BoundsType::Unspecified => wrong("the type of a window's bounds is missing"),
        // Without an order, all rows are peers.
        Some(bound::Kind::CurrentRow(_)) if is_range && call.sorts.is_empty() => Ok(None),
        Some(bound::Kind::CurrentRow(_)) => Ok(Some(WindowFrameBound::CurrentRow)),
        Some(bound::Kind::Preceding(it)) => Ok(Some(WindowFrameBound::Preceding(offset(it.offset)?))),
        Some(bound::Kind::Following(it)) => Ok(Some(WindowFrameBound::Following(offset(it.offset)?))),
    };
    let (start, end) = (bound(&call.lower_bound)?, bound(&call.upper_bound)?);
    let is_range = is_range && (start.is_some() || end.is_some());
    Ok(WindowFrame::new_bounds(
        if is_range { WindowFrameUnits::Range } else { WindowFrameUnits::Rows },
        start.unwrap_or(WindowFrameBound::Preceding(ScalarValue::UInt64(None))),
        end.unwrap_or(WindowFrameBound::Following(ScalarValue::UInt64(None))),
    ))
}

/// The number of a row's grouping, from the bits of the keys that it lacks.
fn grouping_number(bits: Expr, keys: usize, sets: &[Vec<usize>]) -> Result<Expr> {
    let mask = |set: &Vec<usize>| (0..keys).fold(0_i64, |mask, key| mask << 1 | i64::from(!set.contains(&key)));
    if !sets.iter().map(mask).all_unique() {
        return lacking("an aggregate that has the same grouping twice");
    }
    let arms = sets.iter().zip(0_i32..).map(|(set, number)| (lit(mask(set)).into(), lit(number).into()));
    Ok(Expr::Case(Case::new(Some(bits.into()), arms.collect(), None)).alias("grouping"))
}

impl Reader<'_, '_> {
    /// Takes the values of the measure's parts.
    fn measured(&mut self, measure: &Measure, parts: &mut impl Iterator<Item = Expr>) -> Expr {
        let mut next = || parts.next().unwrap_or_default();
        match measure {
            Measure::Plain(_) => next(),
            Measure::SumOrZero => self.builder.call("coalesce", vec![next(), lit(0_i8)]),
            Measure::WholeAverage => substrait_call("whole average", vec![next(), next()]),
        }
    }

    /// The keys, and for each grouping the positions of its own among them.
    fn groupings(&mut self, aggregate: &AggregateRel, columns: &[Column]) -> Result<(Vec<Expr>, Vec<Vec<usize>>)> {
        let (mut keys, mut sets) = (aggregate.grouping_expressions.iter().collect_vec(), vec![]);
        for grouping in &aggregate.groupings {
            let mut set = grouping.expression_references.iter().map(|&at| at as usize).collect_vec();
            if let Some(at) = set.iter().find(|&&at| at >= aggregate.grouping_expressions.len()) {
                return wrong(format!("a grouping refers to key {at} of {}", aggregate.grouping_expressions.len()));
            }
            #[expect(deprecated)]
            let written_out = if set.is_empty() { &grouping.grouping_expressions[..] } else { &[] };
            for key in written_out {
                let known = keys.iter().position(|known| *known == key);
                set.push(known.unwrap_or(keys.len()));
                keys.extend(known.is_none().then_some(key));
            }
            sets.push(set);
        }
        if let Some(at) = (0..keys.len()).find(|at| !sets.iter().flatten().contains(at)) {
            return wrong(format!("key {at} of an aggregate is in none of its groupings"));
        }
        Ok((self.expressions(keys, columns)?, sets))
    }

    pub(super) fn aggregate(&mut self, aggregate: &AggregateRel) -> Result<Rows> {
        let input = self.relation(aggregate.input.as_deref())?;
        let (keys, sets) = self.groupings(aggregate, &input.columns)?;
        let (mut measures, mut calls) = (vec![], vec![]);
        for written in &aggregate.measures {
            let it = required(written.measure.as_ref(), "the function of a measure")?;
            #[expect(deprecated)]
            let mut call = self.call(
                it.function_reference,
                (&it.arguments, &it.args),
                &it.options,
                &it.output_type,
                &input.columns,
            )?;
            let measure = Measure::of(&mut call, it.phase())?;
            let (values, order) = (call.finish()?, self.sort_keys(&it.sorts, &input.columns)?);
            let filter =
                written.filter.as_ref().map(|it| self.expression(it, &input.columns).map(Box::new)).transpose()?;
            for name in measure.parts() {
                let (function, distinct) =
                    (self.builder.aggregate_function(name), it.invocation() == AggregationInvocation::Distinct);
                let part =
                    AggregateFunction::new_udf(function, values.clone(), distinct, filter.clone(), order.clone(), None);
                calls.push(Expr::AggregateFunction(part).alias(name));
            }
            measures.push(measure);
        }
        let has_sets = sets.len() > 1;
        let groups = self.builder.aggregate(input, &keys, has_sets.then_some(&sets), calls)?;
        let mut columns = groups.values().into_iter();
        let mut values = columns.by_ref().take(keys.len()).collect_vec();
        let bits = columns.by_ref().take(has_sets.into()).next();
        values.extend(measures.iter().map(|measure| self.measured(measure, &mut columns)));
        values.extend(bits.map(|bits| grouping_number(bits, keys.len(), &sets)).transpose()?);
        self.builder.project(groups, values)
    }

    /// Leaves the window functions that the value needs in `self.windows`.
    pub(super) fn window(&mut self, it: &expression::WindowFunction, columns: &[Column]) -> Result<Expr> {
        let Some(mut windows) = self.windows.take() else {
            return wrong("a window function is outside a projection, or within another");
        };
        #[expect(deprecated)]
        let mut call =
            self.call(it.function_reference, (&it.arguments, &it.args), &it.options, &it.output_type, columns)?;
        let (measure, functions): (_, Vec<WindowFunctionDefinition>) = match window_function(&call.name) {
            Some(function) => (Measure::Plain(call.name.clone()), vec![function.into()]),
            None => {
                let measure = Measure::of(&mut call, it.phase())?;
                let parts = measure.parts().iter().map(|name| self.builder.aggregate_function(name).into()).collect();
                (measure, parts)
            }
        };
        let (values, mut parts) = (call.finish()?, vec![]);
        for function in functions {
            let column = self.builder.fresh(function.name());
            let mut part = WindowFunction::new(function, values.clone());
            part.params.partition_by = self.expressions(&it.partitions, columns)?;
            part.params.order_by = self.sort_keys(&it.sorts, columns)?;
            part.params.window_frame = frame(it)?;
            part.params.distinct = it.invocation() == AggregationInvocation::Distinct;
            parts.push(column.clone().into());
            windows.push((column, part.into()));
        }
        self.windows = Some(windows);
        Ok(self.measured(&measure, &mut parts.into_iter()))
    }

    pub(super) fn window_relation(&mut self, window: &ConsistentPartitionWindowRel) -> Result<Rows> {
        let input = self.relation(window.input.as_deref())?;
        let mut values = input.values();
        self.windows = Some(vec![]);
        for it in window.window_functions.iter().cloned() {
            let call = expression::WindowFunction {
                function_reference: it.function_reference,
                arguments: it.arguments,
                options: it.options,
                output_type: it.output_type,
                phase: it.phase,
                invocation: it.invocation,
                bounds_type: it.bounds_type,
                lower_bound: it.lower_bound,
                upper_bound: it.upper_bound,
                partitions: window.partition_expressions.clone(),
                sorts: window.sorts.clone(),
                ..Default::default()
            };
            values.push(self.window(&call, &input.columns)?);
        }
        let input = input.windows(self.windows.take().unwrap_or_default())?;
        self.builder.project(input, values)
    }
}
