//! The aggregate functions, each in terms of counts, sums and extremes.

use arrow::datatypes::DataType;
use datafusion_expr::Expr;
use datafusion_expr::expr::AggregateFunction;
use itertools::Itertools;

use super::scope::{Relation, Scope};
use super::{Translator, Typed};
use crate::Result;
use crate::frontend::declared_functions::is_declared;
use crate::node::{Aggregation, ColumnId, JoinKind, NodeId, Op, Rename, Type, Value};

/// The aggregations of one operator, each once.
pub(super) type Aggregations = Vec<(ColumnId, NodeId)>;

/// One `Aggregate` in the making.
pub(super) struct Groups {
    pub input: Relation,
    pub keys: Vec<ColumnId>,
    pub aggregations: Aggregations,
    /// Those of a first pass over the same groups. Each input row gets its group's, for the others to use.
    pub earlier: Aggregations,
}

impl Groups {
    pub fn new(input: Relation, keys: &[ColumnId]) -> Self {
        Self { input, keys: keys.iter().copied().unique().collect(), aggregations: vec![], earlier: vec![] }
    }
}

pub(super) fn as_call(expression: &Expr) -> Option<&AggregateFunction> {
    match expression {
        Expr::AggregateFunction(call) => Some(call),
        Expr::Alias(alias) => as_call(&alias.expr),
        _ => None,
    }
}

/// The type of a sum. A `wide` one, for an average, is the widest there is.
pub(super) fn sum_type(summand: &Typed, wide: bool) -> Type {
    match summand.ty() {
        Type::Float64 => Type::Float64,
        ty if wide => Type::Decimal { precision: 38, scale: ty.scale() },
        Type::Decimal { precision, scale } => Type::Decimal { precision: (precision + 10).min(38), scale },
        Type::UInt64 => Type::UInt64,
        _ => Type::Int64,
    }
}

impl Translator<'_> {
    pub(super) fn summand(&mut self, name: &str, value: Typed) -> Result<Typed> {
        match value.arrow {
            DataType::Null => self.coerce(value, &DataType::Int64),
            DataType::Float32 => self.coerce(value, &DataType::Float64),
            _ if value.arrow.is_numeric() => Ok(value),
            _ => self.invalid(format!("{name} needs a number, not {}", value.ty())),
        }
    }

    pub(super) fn close(&mut self, Groups { input, keys, aggregations, earlier }: Groups) -> NodeId {
        let mut rows = input.node;
        if !earlier.is_empty() {
            let used = earlier.iter().flat_map(|&(_, aggregation)| self.dag.columns_used(aggregation));
            // A subquery's columns and an enclosing query's are not the input's.
            let own = self.dag.output_columns(rows);
            let used = keys.iter().copied().chain(used.filter(|column| own.contains(column))).unique().collect_vec();
            let shared = self.dag.share(rows);
            let (again, ids) = self.dag.refer_again(shared, &used);
            let renames = used.iter().zip(&ids).map(|(&from, &to)| Rename { from, to }).collect_vec();
            let earlier = earlier
                .into_iter()
                .map(|(column, it)| (column, self.dag.with_columns_renamed(it, &renames)))
                .collect_vec();
            let (first_pass, same) =
                (self.dag.aggregate(again, ids[..keys.len()].into(), earlier), self.dag.all_same(&keys, &ids));
            let same = self.dag.and(same);
            rows = self.dag.join(JoinKind::Inner, shared, first_pass, same);
        }
        self.dag.aggregate(rows, keys, aggregations)
    }

    /// An aggregate of only an enclosing query's columns belongs to that query.
    pub(super) fn refuse_if_outer(&mut self, arguments: &[Typed], scope: &Scope) -> Option<Typed> {
        let used = arguments.iter().flat_map(|value| self.dag.columns_used(value.node)).collect_vec();
        let uses = |scope: &Scope| scope.columns().iter().any(|column| used.contains(column));
        (self.outer.iter().any(uses) && !uses(scope))
            .then(|| self.lacking("an aggregate of only an enclosing query's columns"))
    }

    /// The value of a call, in terms of the aggregations that it adds.
    pub(super) fn aggregation(&mut self, call: &AggregateFunction, groups: &mut Groups) -> Result<Typed> {
        let (mut name, mut distinct, scope) = (call.func.name(), call.params.distinct, &groups.input.scope.clone());
        self.span = call.params.args.first().and_then(super::Note::on).and_then(|(note, _)| note.span);
        self.span = self.span.or_else(|| self.source.find(name));
        let arguments: Vec<Typed> = call.params.args.iter().map(|it| self.expression(it, scope)).try_collect()?;
        if let Some(stand_in) = self.refuse_if_outer(&arguments, scope) {
            return Ok(stand_in);
        }
        let mut value = match (name, &arguments[..]) {
            ("count" | "sum" | "avg" | "min" | "max", [value]) => value.clone(),
            // The exact count is the best estimate.
            ("approx_distinct", [value]) => {
                (name, distinct) = ("count", true);
                value.clone()
            }
            ("bool_and" | "bool_or", [value]) => {
                name = if name == "bool_and" { "min" } else { "max" };
                self.boolean(value.clone(), &call.params.args[0])?
            }
            _ if is_declared(name) && distinct => return Ok(self.lacking(format!("DISTINCT in {name}"))),
            _ if is_declared(name) => return self.statistic(call, &arguments, groups),
            _ => {
                let many = if name == "count" { format!(" of {} values", arguments.len()) } else { String::new() };
                return Ok(self.lacking(format!("the aggregate function {name}{many}")));
            }
        };
        let all = &mut groups.aggregations;
        if matches!(name, "sum" | "avg") {
            value = self.summand(name, value)?;
        }
        if let Some(filter) = &call.params.filter {
            let passes = self.condition(filter, scope)?;
            value.node = self.only_if(passes, value.node);
        }
        let (ty, plain_type) = (value.ty(), sum_type(&value, false));
        let aggregation = |function, ty| Op::Aggregation { function, distinct, ty };
        let is_constant = self.literal_of(value.node).is_some_and(|scalar| scalar.value != Value::Null);
        let counted = (distinct || !is_constant).then_some(value.node);
        let count = aggregation(Aggregation::Count, Type::Int64);
        Ok(match name {
            "count" => self.compute(all, "count", count, counted),
            "sum" => self.compute(all, "sum", aggregation(Aggregation::Sum, plain_type), Some(value.node)),
            "avg" => {
                let plain = self.dag.add(aggregation(Aggregation::Sum, plain_type), [value.node]);
                let has_plain = all.iter().any(|(_, known)| *known == plain);
                let wide = sum_type(&value, !has_plain);
                let sum = self.compute(all, "sum", aggregation(Aggregation::Sum, wide), Some(value.node));
                let count = self.compute(all, "count", count, counted);
                let node = self.quotient(sum.node, count.node);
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

    pub(super) fn compute(&mut self, all: &mut Aggregations, name: &str, op: Op, argument: Option<NodeId>) -> Typed {
        let node = self.add_fallible(op, argument);
        let node = self.dag.column_for(all, name, node);
        self.typed(node)
    }
}
