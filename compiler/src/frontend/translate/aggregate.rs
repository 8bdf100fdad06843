//! `GROUP BY` and the aggregate functions.

use arrow::datatypes::DataType;
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::{Aggregate, Expr};
use itertools::Itertools;

use super::scope::{Content, Relation, Scope};
use super::{Translator, Typed};
use crate::Result;
use crate::node::{Aggregation, Arithmetic, ColumnId, NodeId, Op, Scalar, Type, Value};

/// The aggregations of one operator, each once.
type Aggregations = Vec<(ColumnId, NodeId)>;

fn as_call(expression: &Expr) -> Option<&AggregateFunction> {
    match expression {
        Expr::AggregateFunction(call) => Some(call),
        Expr::Alias(alias) => as_call(&alias.expr),
        _ => None,
    }
}

impl Translator<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Relation> {
        let mut input = self.relation(&aggregate.input)?;
        let has_sets = aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
        // The schema has a repeated key once.
        let keys: Vec<_> =
            aggregate.group_expr.iter().unique().map(|key| self.expression(key, &input.scope)).try_collect()?;
        // Averages come last, so that they can use the sums that the query has anyway.
        let is_average = |call: &Expr| as_call(call).is_some_and(|call| call.func.name() == "avg");
        let (mut aggregations, mut results) = (vec![], vec![]);
        for (at, call) in aggregate.aggr_expr.iter().enumerate().sorted_by_key(|(_, call)| is_average(call)) {
            let around = self.span;
            let result = match as_call(call) {
                Some(call) => self.aggregation(call, &input.scope, &mut aggregations)?,
                None => self.lacking(format!("the aggregate {call}")),
            };
            self.span = around;
            results.push((at, result));
        }
        if has_sets {
            return Ok(self.stand_in(&aggregate.schema));
        }
        if keys.len() + results.len() != aggregate.schema.fields().len() {
            return Err(crate::Error::internal("an aggregate's columns do not match its schema"));
        }
        let results = results.into_iter().sorted_by_key(|(at, _)| *at).map(|(_, result)| result).collect_vec();
        let mut columns = self.materialize(&mut input, keys.iter().map(|key| ("key", key.clone())));
        let node = self.dag.aggregate(input.node, columns.iter().copied().unique().collect(), aggregations);
        let mut output = Relation { node, scope: Scope::default(), order: None };
        columns.extend(self.materialize(&mut output, results.iter().map(|result| ("avg", result.clone()))));
        let mut behind = input.scope.fields;
        for field in &mut behind {
            for content in [Some(&mut field.content), field.merged.as_mut()].into_iter().flatten() {
                if content.column().is_none_or(|column| !columns.contains(&column)) {
                    *content = Content::Ungrouped;
                }
            }
        }
        let values = keys.into_iter().chain(results);
        let contents = columns.into_iter().zip(values).map(|(column, value)| Content::Column(column, value.arrow));
        Ok(Relation { scope: Scope { behind, ..Scope::new(&aggregate.schema, contents) }, ..output })
    }

    /// The value of a call, in terms of the aggregations that it adds.
    fn aggregation(&mut self, call: &AggregateFunction, scope: &Scope, all: &mut Aggregations) -> Result<Typed> {
        let (name, distinct) = (call.func.name(), call.params.distinct);
        self.span = call.params.args.first().and_then(super::Note::on).and_then(|(note, _)| note.span);
        self.span = self.span.or_else(|| self.source.find(name));
        let arguments: Vec<_> = call.params.args.iter().map(|it| self.expression(it, scope)).try_collect()?;
        let (Ok([mut value]), "count" | "sum" | "avg" | "min" | "max") = (<[Typed; 1]>::try_from(arguments), name)
        else {
            let count = call.params.args.len();
            let many = if name == "count" { format!(" of {count} values") } else { String::new() };
            return Ok(self.lacking(format!("the aggregate function {name}{many}")));
        };
        let (used, own) = (self.dag.columns_used(value.node), scope.columns());
        let is_outer = |column: &ColumnId| self.outer.iter().any(|outer| outer.columns().contains(column));
        if used.iter().any(is_outer) && !used.iter().any(|column| own.contains(column)) {
            return Ok(self.lacking("an aggregate of only an enclosing query's columns"));
        }
        if matches!(name, "sum" | "avg") {
            value = match value.arrow {
                DataType::Null => self.coerce(value, &DataType::Int64)?,
                DataType::Float32 => self.coerce(value, &DataType::Float64)?,
                _ if value.arrow.is_numeric() => value,
                _ => return self.invalid(format!("{name} needs a number, not {}", value.ty())),
            };
        }
        if let Some(filter) = &call.params.filter {
            let arms = [self.condition(filter, scope)?, value.node, self.dag.literal(Scalar::null(value.ty()))];
            value.node = self.dag.add(Op::Case, arms);
        }
        let ty = value.ty();
        let sum_type = match ty {
            Type::Decimal { precision, scale } => Type::Decimal { precision: (precision + 10).min(38), scale },
            Type::Float64 => ty,
            _ if value.arrow.is_unsigned_integer() => Type::UInt64,
            _ => Type::Int64,
        };
        let aggregation = |function, ty| Op::Aggregation { function, distinct, ty };
        let is_constant = self.literal_of(value.node).is_some_and(|scalar| scalar.value != Value::Null);
        let counted = (distinct || !is_constant).then_some(value.node);
        let count = aggregation(Aggregation::Count, Type::Int64);
        Ok(match name {
            "count" => self.compute(all, "count", count, counted),
            "sum" => self.compute(all, "sum", aggregation(Aggregation::Sum, sum_type), Some(value.node)),
            "avg" => {
                let plain = self.dag.add(aggregation(Aggregation::Sum, sum_type), [value.node]);
                let has_plain = ty.is_float() || all.iter().any(|(_, known)| *known == plain);
                let wide = if has_plain { sum_type } else { Type::Decimal { precision: 38, scale: ty.scale() } };
                let sum = self.compute(all, "sum", aggregation(Aggregation::Sum, wide), Some(value.node));
                let count = self.compute(all, "count", count, counted);
                let operands = [sum, count].map(|operand| self.dag.cast(operand.node, Type::Float64));
                let node = self.add_fallible(Op::Arithmetic(Arithmetic::Divide, Type::Float64), operands);
                Typed { node, arrow: DataType::Float64 }
            }
            _ => {
                let function = if name == "min" { Aggregation::Min } else { Aggregation::Max };
                let extreme =
                    self.compute(all, name, Op::Aggregation { function, distinct: false, ty }, Some(value.node));
                Typed { node: extreme.node, ..value }
            }
        })
    }

    fn compute(&mut self, all: &mut Aggregations, name: &str, op: Op, argument: Option<NodeId>) -> Typed {
        let node = self.add_fallible(op, argument);
        let column = all.iter().find(|(_, known)| *known == node).map(|(column, _)| *column).unwrap_or_else(|| {
            let column = self.dag.new_column(name, self.typed(node).ty());
            all.push((column, node));
            column
        });
        let node = self.dag.column(column);
        self.typed(node)
    }
}
