//! Window functions, which stand within the expressions of a projection or in a relation of their own.

use substrait_prost::expression::subquery::SubqueryType;
use substrait_prost::expression::window_function::{Bound, BoundsType, bound};
use substrait_prost::expression::{RexType, WindowFunction};
use substrait_prost::function_argument::ArgType;
use substrait_prost::{ConsistentPartitionWindowRel, Expression, FunctionArgument};

use super::Reader;
use super::aggregate::Composition;
use crate::Result;
use crate::build::Typed;
use crate::build::interval::Term;
use crate::build::relation::{Field, Projected, Relation};
use crate::build::window::{Edge, Over, Units, windows};
use crate::frontend::import::wrong;

/// The outermost window calls in an expression, outside its subqueries.
#[expect(deprecated)]
fn window_calls(expression: &Expression) -> Vec<&WindowFunction> {
    fn value(argument: &FunctionArgument) -> Option<&Expression> {
        if let Some(ArgType::Value(value)) = &argument.arg_type { Some(value) } else { None }
    }
    let operands: Vec<&Expression> = match &expression.rex_type {
        Some(RexType::WindowFunction(call)) => return vec![call],
        Some(RexType::ScalarFunction(call)) => call.arguments.iter().filter_map(value).chain(&call.args).collect(),
        Some(RexType::Cast(cast)) => Vec::from_iter(cast.input.as_deref()),
        Some(RexType::SingularOrList(list)) => list.options.iter().chain(list.value.as_deref()).collect(),
        Some(RexType::IfThen(it)) => {
            it.ifs.iter().flat_map(|arm| [&arm.r#if, &arm.then]).flatten().chain(it.r#else.as_deref()).collect()
        }
        Some(RexType::SwitchExpression(it)) => {
            it.ifs.iter().flat_map(|arm| &arm.then).chain(it.r#match.as_deref()).chain(it.r#else.as_deref()).collect()
        }
        Some(RexType::Subquery(it)) => match &it.subquery_type {
            Some(SubqueryType::InPredicate(it)) => it.needles.iter().collect(),
            Some(SubqueryType::SetComparison(it)) => Vec::from_iter(it.left.as_deref()),
            _ => vec![],
        },
        _ => vec![],
    };
    operands.into_iter().flat_map(window_calls).collect()
}

impl Reader<'_> {
    /// Computes the window calls of a projection, which then finds their values in the walk's `windows`.
    pub(super) fn compute_windows(&mut self, input: &mut Relation, expressions: &[Expression]) -> Result<()> {
        let calls = Vec::from_iter(expressions.iter().flat_map(window_calls));
        let values = self.windows(input, &calls)?;
        self.walk.windows.extend(calls.into_iter().map(std::ptr::from_ref).zip(values));
        Ok(())
    }

    pub(super) fn window_relation(&mut self, window: &ConsistentPartitionWindowRel) -> Result<Relation> {
        let mut input = self.relation(window.input.as_deref())?;
        let calls = Vec::from_iter(window.window_functions.iter().cloned().map(|it| WindowFunction {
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
        }));
        let values = self.windows(&mut input, &Vec::from_iter(&calls))?;
        Ok(input.extend(self.cx, values.into_iter().map(|value| ("value".into(), Projected::Value(value))).collect()))
    }

    fn windows(&mut self, input: &mut Relation, calls: &[&WindowFunction]) -> Result<Vec<Typed>> {
        let (fields, mut compositions, mut all) = (&input.fields, vec![], vec![]);
        for it in calls {
            #[expect(deprecated)]
            let call =
                self.call(it.function_reference, (&it.arguments, &it.args), &it.options, &it.output_type, fields)?;
            let (composition, parts) = Composition::of(self.cx, call, it.phase(), it.invocation())?;
            for part in parts {
                all.push((part, self.over(it, fields)?));
            }
            compositions.push(composition);
        }
        let mut parts = windows(self.cx, input, all)?.into_iter();
        compositions.iter().map(|composition| composition.value(self.cx, &mut parts)).collect()
    }

    fn over(&mut self, call: &WindowFunction, fields: &[Field]) -> Result<Over> {
        let mut edge = |bound: Option<Bound>| {
            let (edge, offset): (fn(Term) -> Edge, _) = match bound.and_then(|bound| bound.kind) {
                None | Some(bound::Kind::Unbounded(_)) => return Ok(Edge::Unbounded),
                Some(_) if call.bounds_type() == BoundsType::Unspecified => {
                    return wrong("the type of a window's bounds is missing");
                }
                Some(bound::Kind::CurrentRow(_)) => return Ok(Edge::CurrentRow),
                Some(bound::Kind::Preceding(it)) => (Edge::Preceding, it.offset),
                Some(bound::Kind::Following(it)) => (Edge::Following, it.offset),
            };
            if offset < 0 {
                return wrong(format!("a window's bound is {offset} away"));
            }
            Ok(edge(Term::Value(self.cx.literal(offset))))
        };
        let edges = [edge(call.lower_bound)?, edge(call.upper_bound)?];
        let units = if call.bounds_type() == BoundsType::Range { Units::Range } else { Units::Rows };
        let partition = call.partitions.iter().map(|key| self.value(key, fields)).collect::<Result<_>>()?;
        Ok(Over { partition, order: self.ordering(&call.sorts, fields)?, units, edges, excluded: Default::default() })
    }
}
