//! Aggregates.

use arrow::datatypes::DataType;
use itertools::Itertools;
use substrait_prost::aggregate_function::AggregationInvocation;
use substrait_prost::{AggregateRel, AggregationPhase};

use super::options::Call;
use super::{Reader, required};
use crate::build::arithmetic::{nearest_ratio, operate};
use crate::build::coerce::{decimal, whole_digits};
use crate::build::grouping_sets::{Measure, bounded_sets, group_by};
use crate::build::interval::Term;
use crate::build::logic::{coalesce, switch};
use crate::build::relation::{Field, Projected, Relation, sort_keys};
use crate::build::{Builder, Typed, group};
use crate::frontend::import::{lacking, wrong};
use crate::node::{Arithmetic, Type, Value};
use crate::{Result, functions};

/// How one of Substrait's aggregates follows from ours, which are its parts.
pub(super) enum Composition {
    Plain,
    /// The sum, or zero over no rows.
    SumOrZero,
    /// The sum over the count, without its fraction.
    WholeAverage,
}

impl Composition {
    /// That of a call, with the calls of its parts.
    pub fn of(
        cx: &mut Builder,
        mut call: Call,
        phase: AggregationPhase,
        invocation: AggregationInvocation,
    ) -> Result<(Self, Vec<group::Call>)> {
        if !matches!(phase, AggregationPhase::InitialToResult | AggregationPhase::Unspecified) {
            return lacking(phase.as_str_name());
        }
        let name = call.name.clone();
        let (composition, parts) = match name.as_str() {
            "sum0" => (Self::SumOrZero, vec!["sum"]),
            "avg" if call.returns.as_ref().is_some_and(DataType::is_integer) => {
                // The sum of integers may not fit their type.
                if let [Term::Value(value)] = &mut call.values[..]
                    && value.arrow.is_integer()
                {
                    let wide = cx.dag.cast(value.node, decimal(whole_digits(value.ty()), 0));
                    *value = cx.typed(wide);
                }
                (Self::WholeAverage, vec!["sum", "count"])
            }
            "any_value" => (Self::Plain, vec!["min"]),
            "std_dev" | "variance" if call.is_standard => {
                let of_all = call.choice("distribution", &["SAMPLE", "POPULATION"])? == Some("POPULATION");
                let names = if name == "std_dev" { ["stddev_samp", "stddev_pop"] } else { ["var_samp", "var_pop"] };
                (Self::Plain, vec![names[usize::from(of_all)]])
            }
            same if !call.is_standard || SAME.split_whitespace().contains(&same) => (Self::Plain, vec![same]),
            _ => return lacking(format!("the aggregate function {name}")),
        };
        let (values, distinct) = (call.finish()?, invocation == AggregationInvocation::Distinct);
        let calls = parts.into_iter().map(|part| functions::call_over_rows(cx, part, values.clone(), distinct));
        Ok((composition, calls.try_collect()?))
    }

    /// Takes the values of the parts.
    pub fn value(&self, cx: &mut Builder, parts: &mut impl Iterator<Item = Typed>) -> Result<Typed> {
        let mut next = || required(parts.next(), "a part of an aggregate");
        match self {
            Self::Plain => next(),
            Self::SumOrZero => {
                let zero = cx.literal_as(Value::Exact(0), DataType::Int8);
                coalesce(cx, vec![next()?, zero])
            }
            Self::WholeAverage => {
                let node = match (next()?, next()?.node) {
                    (sum, count) if sum.is_whole() => operate(cx, Arithmetic::Divide, Type::Int64, sum.node, count),
                    (sum, count) => nearest_ratio(cx, sum.node, count),
                };
                Ok(cx.typed(node))
            }
        }
    }
}

/// The aggregates and window functions that mean what ours of these names do.
const SAME: &str = "count sum avg min max corr bool_and bool_or approx_count_distinct row_number rank dense_rank \
                    percent_rank cume_dist ntile lag lead first_value last_value nth_value";

/// The number of a row's grouping, from the bits of the keys that it lacks.
fn grouping_number(cx: &mut Builder, bits: Typed, keys: usize, sets: &[Vec<usize>]) -> Result<Typed> {
    let mask = |set: &Vec<usize>| (0..keys).fold(0_i64, |mask, key| mask << 1 | i64::from(!set.contains(&key)));
    if !sets.iter().map(mask).all_unique() {
        return lacking("an aggregate that has the same grouping twice");
    }
    let arm = |(set, number)| (cx.literal(mask(set)), cx.literal_as(Value::Exact(number), DataType::Int32));
    let arms = sets.iter().zip(0..).map(arm).collect();
    switch(cx, Some(bits), arms, None)
}

impl Reader<'_> {
    /// The keys, and for each grouping the positions of its own among them.
    fn groupings(&mut self, aggregate: &AggregateRel, fields: &[Field]) -> Result<(Vec<Typed>, Vec<Vec<usize>>)> {
        let (mut keys, mut sets) = (aggregate.grouping_expressions.iter().collect_vec(), vec![]);
        for grouping in bounded_sets(aggregate.groupings.iter())? {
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
            sets.push(set.into_iter().sorted().dedup().collect_vec());
        }
        if let Some(at) = (0..keys.len()).find(|at| !sets.iter().flatten().contains(at)) {
            return wrong(format!("key {at} of an aggregate is in none of its groupings"));
        }
        Ok((keys.into_iter().map(|key| self.value(key, fields)).try_collect()?, sets))
    }

    /// Gives the keys, the measures, and with several groupings the number of each row's own.
    pub(super) fn aggregate(&mut self, aggregate: &AggregateRel) -> Result<Relation> {
        let input = self.relation(aggregate.input.as_deref())?;
        let (fields, mut compositions, mut measures) = (&input.fields, vec![], vec![]);
        let (keys, sets) = self.groupings(aggregate, fields)?;
        for written in &aggregate.measures {
            let it = required(written.measure.as_ref(), "the function of a measure")?;
            #[expect(deprecated)]
            let call =
                self.call(it.function_reference, (&it.arguments, &it.args), &it.options, &it.output_type, fields)?;
            let name = call.name.clone();
            if name == "grouping" && !call.is_standard {
                measures.push(Measure::grouping_of(self.cx, &call.finish()?, &keys)?);
                compositions.push((name, Composition::Plain));
                continue;
            }
            let (composition, parts) = Composition::of(self.cx, call, it.phase(), it.invocation())?;
            let order = sort_keys(self.ordering(&it.sorts, fields)?);
            let filter = written.filter.as_ref().map(|filter| self.condition(filter, fields)).transpose()?;
            measures
                .extend(parts.into_iter().map(|it| Measure::Call(group::Call { filter, order: order.clone(), ..it })));
            compositions.push((name, composition));
        }
        let (cx, has_sets) = (&mut *self.cx, sets.len() > 1);
        if has_sets {
            measures.push(Measure::grouping(cx, (0..keys.len()).map(Some))?);
        }
        let mut groups = group_by(cx, input, &keys, has_sets.then(|| sets.clone()), measures)?;
        let (mut parts, mut items) = (groups.values(cx).into_iter().skip(keys.len()), vec![]);
        for (name, composition) in compositions {
            items.push((name.into(), Projected::Value(composition.value(cx, &mut parts)?)));
        }
        if let Some(bits) = parts.next() {
            items.push(("grouping".into(), Projected::Value(grouping_number(cx, bits, keys.len(), &sets)?)));
        }
        groups.fields.truncate(keys.len());
        groups.fields.iter_mut().zip(&keys).for_each(|(field, key)| field.name = cx.name_of(key.node).into());
        Ok(groups.extend(cx, items))
    }
}
