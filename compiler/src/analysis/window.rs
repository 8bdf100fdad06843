//! What is proved of the columns that a window adds.

use super::{Deriver, Relation, ValueFacts, ranges};
use crate::node::{Aggregation, Dag, Op, Range, Steps, Type, WindowCall, WindowFunction};

impl Deriver<'_> {
    pub(super) fn windowed(&self, dag: &Dag, call: &WindowCall, input: &Relation) -> ValueFacts {
        let aggregated = |function, value: Option<_>| {
            let value = value.map(|column| super::Expression::derive(self, dag, &Op::Column(column), &[]));
            let operands: Vec<_> = value.into_iter().map(|value| super::Properties::Expression(value.into())).collect();
            let op = Op::Aggregation { function, distinct: false, ty: dag[call.column].ty };
            ranges::aggregated(
                &super::Expression::derive(self, dag, &op, &operands),
                input.max_rows,
                call.holds_own_row(),
            )
        };
        match call.function {
            WindowFunction::Count(value) => aggregated(Aggregation::Count, value),
            WindowFunction::Sum(value) => aggregated(Aggregation::Sum, Some(value)),
            WindowFunction::Extreme { value, .. } | WindowFunction::Nth { value, number: Steps::Fixed(1 | -1), .. } => {
                aggregated(Aggregation::Any, Some(value))
            }
            WindowFunction::Combined(function, value) => aggregated(function, Some(value)),
            WindowFunction::Nth { value, .. }
            | WindowFunction::Shifted { value, .. }
            | WindowFunction::Quantile { value, .. } => ValueFacts { nullable: true, ..self.value_of(dag, value) },
            WindowFunction::List { .. } => ValueFacts::unknown(dag[call.column].ty),
            WindowFunction::Recurrence { .. } => ValueFacts::unknown(dag[call.column].ty),
            WindowFunction::CoMoment(..) => ValueFacts::unknown(Type::Float64),
            WindowFunction::PeerGroup => {
                let range = Some(Range::new(1, input.max_rows.clamp(1, i64::MAX as u64).into()));
                ValueFacts { ty: Type::Int64, nullable: false, range, may_fail: false }
            }
        }
    }
}
