//! Window functions. An aggregate of a whole partition is a grouping that is joined back, which needs no sort. All
//! else is said in the few functions of [`Window`].

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{AggregateFunction, WindowFunction as Call};
use datafusion_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition};
use itertools::Itertools;

use super::aggregate::Groups;
use super::arithmetic::interval::parse_interval;
use super::coerce::decimal;
use super::scope::{Content, Relation, Scope};
use super::{Note, Translator, Typed};
use crate::node::{Arithmetic, Bound, ColumnId, JoinKind, NodeId, Op, Type, Window, WindowCall, WindowFunction};
use crate::{Error, Result, Span};

/// The windows over one input, in the making.
#[derive(Default)]
pub(super) struct Windows {
    /// What is computed before them, since their operands are columns.
    operands: Vec<(ColumnId, NodeId)>,
    /// Each with the call to blame if a sum overflows.
    all: Vec<(Window, Option<Span>)>,
    /// The one that takes calls.
    current: usize,
}

fn as_call(expression: &Expr) -> Option<&Call> {
    match expression {
        Expr::WindowFunction(call) => Some(call),
        Expr::Alias(alias) => as_call(&alias.expr),
        _ => None,
    }
}

/// The call as an aggregate, if it is one whose frame is always the whole partition.
fn of_whole_partition(call: &Call) -> Option<AggregateFunction> {
    let (WindowFunctionDefinition::AggregateUDF(function), params) = (&call.fun, &call.params) else { return None };
    let WindowFrame { units, start_bound, end_bound, .. } = &params.window_frame;
    let all_are_peers = params.order_by.is_empty() && *units != WindowFrameUnits::Rows;
    let is_edge =
        |bound: &WindowFrameBound| bound.is_unbounded() || (all_are_peers && *bound == WindowFrameBound::CurrentRow);
    (is_edge(start_bound)
        && is_edge(end_bound)
        && !matches!(function.name(), "first" | "last" | "first_value" | "last_value" | "nth_value"))
    .then(|| {
        AggregateFunction::new_udf(
            function.clone(),
            params.args.clone(),
            params.distinct,
            params.filter.clone(),
            vec![],
            None,
        )
    })
}

impl Translator<'_> {
    pub(super) fn window(&mut self, plan: &datafusion_expr::Window) -> Result<Relation> {
        let mut input = self.relation(&plan.input)?;
        let calls: Option<Vec<&Call>> = plan.window_expr.iter().map(as_call).collect();
        let calls = calls.ok_or_else(|| Error::internal("a window holds something other than calls"))?;
        let (mut results, mut windows, mut whole) = (vec![], Windows::default(), Vec::<(&[Expr], Vec<_>)>::new());
        for (at, call) in calls.into_iter().enumerate() {
            let around = self.span;
            self.span = call
                .params
                .args
                .first()
                .and_then(Note::on)
                .and_then(|(note, _)| note.span)
                .or_else(|| self.source.find(call.fun.name()));
            match (of_whole_partition(call), whole.iter_mut().find(|(keys, _)| **keys == call.params.partition_by)) {
                (Some(aggregate), Some((_, others))) => others.push((at, aggregate)),
                (Some(aggregate), None) => whole.push((&call.params.partition_by, vec![(at, aggregate)])),
                (None, _) => {
                    self.choose_window(call, &input, &mut windows)?;
                    results.push((at, self.window_call(call, &input.scope, &mut windows)?));
                }
            }
            self.span = around;
        }
        for (keys, calls) in whole {
            results.extend(self.join_partitions(&mut input, keys, calls)?);
        }
        input.node = self.dag.map(input.node, windows.operands);
        for (window, span) in windows.all {
            input.order = Some(window.ordinal);
            input.node = self.dag.add(Op::Window(window.into()), [input.node]);
            self.dag.set_span(input.node, span);
        }
        let results = results.into_iter().sorted_by_key(|(at, _)| *at).map(|(_, value)| value).collect_vec();
        let columns = self.materialize(&mut input, results.iter().map(|value| ("windowed", value.clone())));
        let (kept, added) = (
            input.scope.fields.len(),
            columns.into_iter().zip(results).map(|(column, it)| Content::Column(column, it.arrow)),
        );
        let all = Scope::new(&plan.schema, std::iter::repeat_n(Content::Ungrouped, kept).chain(added));
        input.scope.fields.extend(all.fields.into_iter().skip(kept));
        Ok(input)
    }

    /// Gives each row the aggregates of its partition.
    fn join_partitions(
        &mut self,
        input: &mut Relation,
        keys: &[Expr],
        mut calls: Vec<(usize, AggregateFunction)>,
    ) -> Result<Vec<(usize, Typed)>> {
        let keys: Vec<Typed> = keys.iter().map(|key| self.expression(key, &input.scope)).try_collect()?;
        let keys = self.materialize(input, keys.into_iter().map(|key| ("key", key))).into_iter().unique().collect_vec();
        let width = input.scope.fields.len();
        calls.iter_mut().try_for_each(|(_, call)| self.hoist_subqueries(call, input))?;
        input.node = self.dag.share(input.node);
        let (again, their_keys) = self.refer_again(input.node, &input.scope, &keys);
        input.scope.fields.truncate(width);
        let (mut groups, around) = (Groups::new(again, &their_keys), self.span);
        let results = calls
            .into_iter()
            .map(|(at, call)| Ok((at, self.aggregation(&call, &mut groups)?)))
            .collect::<Result<_>>()?;
        self.span = around;
        let (groups, same) = (self.close(groups), self.dag.all_same(&keys, &their_keys));
        let same = self.dag.and(same);
        input.node = self.dag.join(JoinKind::Inner, input.node, groups, same);
        Ok(results)
    }

    /// Calls that partition and order their rows alike share one sort.
    fn choose_window(&mut self, call: &Call, input: &Relation, windows: &mut Windows) -> Result<()> {
        let (mut partition, mut order) = (vec![], vec![]);
        for key in &call.params.partition_by {
            let key = self.expression(key, &input.scope)?;
            partition.push(self.operand(key.node, windows));
        }
        for (key, direction) in self.sort_keys(&call.params.order_by, &input.scope)? {
            order.push((self.operand(key, windows), direction));
        }
        let known = windows.all.iter().position(|(known, _)| (&known.partition, &known.order) == (&partition, &order));
        windows.current = known.unwrap_or_else(|| {
            let (ties, ordinal) = (input.order.filter(|_| order.is_empty()), self.dag.new_column("rank", Type::Int64));
            windows.all.push((Window { partition, order, ties, ordinal, calls: vec![] }, None));
            windows.all.len() - 1
        });
        Ok(())
    }

    pub(super) fn operand(&mut self, value: NodeId, windows: &mut Windows) -> ColumnId {
        windows.operands.iter().find(|(_, known)| *known == value).map(|(column, _)| *column).unwrap_or_else(|| {
            let name = if let Op::Column(column) = self.dag[value].op {
                self.dag[column].name.clone()
            } else {
                "value".into()
            };
            let column = self.dag.new_column(name, self.typed(value).ty());
            windows.operands.push((column, value));
            column
        })
    }

    /// Adds a call to the current window, and gives its value.
    pub(super) fn windowed(
        &mut self,
        function: WindowFunction,
        frame: [Bound; 2],
        ty: Type,
        windows: &mut Windows,
    ) -> NodeId {
        let (window, span) = &mut windows.all[windows.current];
        if matches!(function, WindowFunction::Sum(_)) && ty.is_exact() {
            // One node cannot tell which of several sums it was.
            let is_first = window.calls.iter().all(|call| !matches!(call.function, WindowFunction::Sum(_)));
            *span = self.span.filter(|_| is_first);
        }
        let known = window
            .calls
            .iter()
            .find(|call| (call.function, call.frame, self.dag[call.column].ty) == (function, frame, ty));
        let column = known.map(|call| call.column).unwrap_or_else(|| {
            let column = self.dag.new_column("windowed", ty);
            window.calls.push(WindowCall { column, function, frame });
            column
        });
        self.dag.column(column)
    }

    pub(super) fn frame(&mut self, call: &Call, scope: &Scope, windows: &mut Windows) -> Result<[Bound; 2]> {
        let WindowFrame { units, start_bound, end_bound, .. } = &call.params.window_frame;
        let mut bound = |bound: &WindowFrameBound| {
            let (offset, sign) = match bound {
                WindowFrameBound::CurrentRow if *units == WindowFrameUnits::Rows => return Ok(Bound::Rows(0)),
                WindowFrameBound::CurrentRow => return Ok(Bound::Groups(0)),
                _ if bound.is_unbounded() => return Ok(Bound::Unbounded),
                WindowFrameBound::Preceding(offset) => (offset, -1),
                WindowFrameBound::Following(offset) => (offset, 1),
            };
            let steps = offset
                .to_string()
                .parse::<u64>()
                .map(|steps| i64::try_from(steps).unwrap_or(i64::MAX) * i64::from(sign));
            match (units, steps, &call.params.order_by[..]) {
                (WindowFrameUnits::Range, _, [key]) => {
                    let value = self.expression(&key.expr, scope)?;
                    self.bound_by_value(value, offset, if key.asc { sign } else { -sign }, windows)
                }
                (WindowFrameUnits::Range, ..) => self.invalid("RANGE with an offset needs exactly one ORDER BY key"),
                (WindowFrameUnits::Rows, Ok(steps), _) => Ok(Bound::Rows(steps)),
                (WindowFrameUnits::Groups, Ok(steps), _) => Ok(Bound::Groups(steps)),
                _ => self.invalid(format!("a frame cannot reach {offset} rows or groups")),
            }
        };
        Ok([bound(start_bound)?, bound(end_bound)?])
    }

    /// The key plus `sign` times an offset, which the binder gives as text.
    fn bound_by_value(&mut self, key: Typed, offset: &ScalarValue, sign: i32, windows: &mut Windows) -> Result<Bound> {
        let text = offset.to_string();
        let interval = match offset {
            ScalarValue::IntervalMonthDayNano(interval) => *interval,
            _ => parse_interval(&text),
        };
        let limit = if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            let (whole, places) = text.split_once('.').unwrap_or((&text, ""));
            let [whole, places] = [whole, places].map(|digits| digits.len().min(38) as u8);
            let ty = if key.ty() == Type::Date && places == 0 { Type::Int64 } else { decimal(whole.max(1), places) };
            // As a decimal, the offset widens the sum, so that keys near the ends of their type do not overflow.
            let literal = self.dag.literal(text.as_str());
            let offset =
                self.coerce(self.typed(literal), &if key.ty().is_float() { DataType::Float64 } else { ty.to_arrow() })?;
            self.arithmetic(if sign < 0 { Arithmetic::Subtract } else { Arithmetic::Add }, key.clone(), offset)?
        } else if let Some(interval) = interval.filter(|it| it.months >= 0 && it.days >= 0 && it.nanoseconds >= 0) {
            self.shift(key.clone(), interval, sign)?
        } else {
            return self.invalid(format!(
                "the offset of a RANGE must be a number or an interval that is not negative, not {text}"
            ));
        };
        let sides = self.comparable(vec![key, limit])?;
        Ok(Bound::Value { measure: self.operand(sides[0], windows), limit: self.operand(sides[1], windows) })
    }
}
