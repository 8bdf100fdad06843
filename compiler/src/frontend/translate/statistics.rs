//! Aggregates of a group's spread, and of its order.

use datafusion_expr::expr::AggregateFunction;
use itertools::Itertools;

use super::aggregate::{Aggregations, Groups};
use super::{Translator, Typed};
use crate::Result;
use crate::node::Arithmetic::{Add, Divide, Multiply, Subtract};
use crate::node::{Aggregation, Comparison, Math, NodeId, Op, Scalar, SortOrder, Type};

impl Translator<'_> {
    pub(super) fn statistic(
        &mut self,
        call: &AggregateFunction,
        arguments: &[Typed],
        groups: &mut Groups,
    ) -> Result<Typed> {
        let (name, scope) = (call.func.name(), groups.input.scope.clone());
        let mut counted =
            call.params.filter.iter().map(|filter| self.condition(filter, &scope)).collect::<Result<Vec<_>>>()?;
        for argument in arguments.iter().filter(|_| !matches!(name, "first" | "last")) {
            let is_null = self.dag.is_null(argument.node);
            counted.push(self.dag.not(is_null));
        }
        let (counts, mut order) = (self.dag.and(counted), self.sort_keys(&call.params.order_by, &scope)?);
        let (value, node) = match (name, arguments) {
            ("var_samp" | "var_pop" | "stddev_samp" | "stddev_pop", [x @ y])
            | ("covar_samp" | "covar_pop" | "corr", [x, y]) => {
                let doubles = [self.double(x.clone(), name)?, self.double(y.clone(), name)?];
                (None, self.spread(name, doubles, counts, groups))
            }
            ("first" | "last", [value]) => {
                order.extend(self.input_order(groups));
                order.iter_mut().filter(|_| name == "last").for_each(|(_, order)| *order = order.reversed());
                (Some(value), self.first_by(value.node, &order, counts, groups))
            }
            ("arg_min" | "arg_max", [value, key]) => {
                let mut order = vec![(key.node, SortOrder { descending: name == "arg_max", nulls_first: false })];
                order.extend(self.input_order(groups));
                (Some(value), self.first_by(value.node, &order, counts, groups))
            }
            ("median", [value]) | ("percentile_cont" | "percentile_disc", [value, _]) => {
                let fraction = arguments.get(1).map(|it| self.double(it.clone(), name)).transpose()?;
                let fraction = fraction.unwrap_or_else(|| self.dag.literal(0.5));
                match self.literal_of(fraction) {
                    Some(Scalar { value: crate::node::Value::Float(it), .. }) if (0.0..=1.0).contains(&it.get()) => {}
                    _ => return self.invalid(format!("{name} needs a literal fraction from 0 to 1")),
                }
                order.extend(order.is_empty().then_some((value.node, SortOrder::default())));
                let number = self.number_in_group(order, counts, groups);
                if name == "percentile_disc" {
                    (Some(value), self.nearest(value.node, fraction, number, counts, groups))
                } else {
                    let double = self.double(value.clone(), name)?;
                    (None, self.interpolated(double, fraction, number, counts, groups))
                }
            }
            _ => return self.wrong_arguments(name, arguments.len()),
        };
        Ok(value.map_or_else(|| self.typed(node), |value| Typed { node, ..value.clone() }))
    }

    /// The key that settles ties, if the input has an order.
    fn input_order(&mut self, groups: &Groups) -> Option<(NodeId, SortOrder)> {
        groups.input.order.map(|ordinal| (self.dag.column(ordinal), SortOrder::default()))
    }

    fn total(&mut self, function: Aggregation, value: NodeId, all: &mut Aggregations) -> NodeId {
        let ty = if function == Aggregation::Count { Type::Int64 } else { self.typed(value).ty() };
        let name = format!("{function:?}").to_lowercase();
        self.compute(all, &name, Op::Aggregation { function, distinct: false, ty }, Some(value)).node
    }

    /// As a double.
    fn count_where(&mut self, counts: NodeId, all: &mut Aggregations) -> NodeId {
        let marked = self.only_if(counts, counts);
        let count = self.total(Aggregation::Count, marked, all);
        self.dag.cast(count, Type::Float64)
    }

    /// NULL unless the divisor is positive.
    pub(super) fn share_of(&mut self, value: NodeId, divisor: NodeId) -> NodeId {
        let zero = self.dag.literal(0.0);
        let (is_positive, quotient) =
            (self.dag.compare(Comparison::Greater, divisor, zero), self.in_doubles(value, Divide, divisor));
        self.only_if(is_positive, quotient)
    }

    /// By two passes, the second over distances from the mean, so that a large offset costs no digits.
    fn spread(&mut self, name: &str, values: [NodeId; 2], counts: NodeId, groups: &mut Groups) -> NodeId {
        let [x, y] = values.map(|value| {
            let value = self.only_if(counts, value);
            let (sum, count) = (
                self.total(Aggregation::Sum, value, &mut groups.earlier),
                self.count_where(counts, &mut groups.earlier),
            );
            let mean = self.share_of(sum, count);
            self.in_doubles(value, Subtract, mean)
        });
        let (count, zero) = (self.count_where(counts, &mut groups.aggregations), self.dag.literal(0.0));
        self.of_moments(name, [x, y], count, |this, a, b| {
            let product = this.in_doubles(a, Multiply, b);
            let [products, sum_a, sum_b] =
                [product, a, b].map(|it| this.total(Aggregation::Sum, it, &mut groups.aggregations));
            // What the rounding of the means has added.
            let mean_b = this.share_of(sum_b, count);
            let excess = this.in_doubles(sum_a, Multiply, mean_b);
            let moment = this.in_doubles(products, Subtract, excess);
            if a == b { this.at_least(moment, zero) } else { moment }
        })
    }

    /// A variance, covariance, deviation or correlation, from a count as a double and the co-moments of two values.
    pub(super) fn of_moments<T: Copy>(
        &mut self,
        name: &str,
        [x, y]: [T; 2],
        count: NodeId,
        mut moment: impl FnMut(&mut Self, T, T) -> NodeId,
    ) -> NodeId {
        let (joint, one) = (moment(self, x, y), self.dag.literal(1.0));
        if name == "corr" {
            let [a, b] = [moment(self, x, x), moment(self, y, y)].map(|moment| self.math(Math::Sqrt, moment));
            let scale = self.in_doubles(a, Multiply, b);
            return self.share_of(joint, scale);
        }
        let freedom = if name.ends_with("samp") { self.in_doubles(count, Subtract, one) } else { count };
        let variance = self.share_of(joint, freedom);
        if name.starts_with("stddev") { self.math(Math::Sqrt, variance) } else { variance }
    }

    /// Numbers the rows of each group that count from 0, as doubles, in this order. The others get NULL.
    fn number_in_group(&mut self, order: Vec<(NodeId, SortOrder)>, counts: NodeId, groups: &mut Groups) -> NodeId {
        let keys = order.into_iter().map(|(key, order)| (self.only_if(counts, key), order)).collect_vec();
        let leading = (self.dag.is_true(counts), SortOrder { descending: true, nulls_first: false });
        let number = self.dag.new_column("number", Type::Int64);
        groups.input.node =
            self.dag.number_rows(groups.input.node, &groups.keys, [vec![leading], keys].concat(), number);
        let number = self.dag.column(number);
        let number = self.dag.cast(number, Type::Float64);
        self.only_if(counts, number)
    }

    fn value_at(&mut self, value: NodeId, number: NodeId, wanted: NodeId, groups: &mut Groups) -> NodeId {
        let is_wanted = self.dag.compare(Comparison::Equal, number, wanted);
        let only = self.only_if(is_wanted, value);
        self.total(Aggregation::Max, only, &mut groups.aggregations)
    }

    fn first_by(
        &mut self,
        value: NodeId,
        order: &[(NodeId, SortOrder)],
        counts: NodeId,
        groups: &mut Groups,
    ) -> NodeId {
        let first = self.dag.first(value, counts, order);
        self.dag.column_for(&mut groups.aggregations, "first", first)
    }

    /// The first value that has at least this fraction of the rows at or before it.
    fn nearest(
        &mut self,
        value: NodeId,
        fraction: NodeId,
        number: NodeId,
        counts: NodeId,
        groups: &mut Groups,
    ) -> NodeId {
        let (count, one) = (self.count_where(counts, &mut groups.earlier), self.dag.literal(1.0));
        let rows = self.in_doubles(fraction, Multiply, count);
        let rows = self.math(Math::Ceil, rows);
        let rows = self.at_least(rows, one);
        let wanted = self.in_doubles(rows, Subtract, one);
        self.value_at(value, number, wanted, groups)
    }

    fn interpolated(
        &mut self,
        value: NodeId,
        fraction: NodeId,
        number: NodeId,
        counts: NodeId,
        groups: &mut Groups,
    ) -> NodeId {
        let one = self.dag.literal(1.0);
        // For the input rows, and for the finished group.
        let [place, final_place] = [&mut groups.earlier, &mut groups.aggregations].map(|all| {
            let count = self.count_where(counts, all);
            let last = self.in_doubles(count, Subtract, one);
            self.in_doubles(fraction, Multiply, last)
        });
        let [low, high] = [Math::Floor, Math::Ceil].map(|way| {
            let wanted = self.math(way, place);
            self.value_at(value, number, wanted, groups)
        });
        let whole = self.math(Math::Floor, final_place);
        let weight = self.in_doubles(final_place, Subtract, whole);
        let rest = self.in_doubles(one, Subtract, weight);
        let parts = [self.in_doubles(low, Multiply, rest), self.in_doubles(high, Multiply, weight)];
        let (between, are_equal) =
            (self.in_doubles(parts[0], Add, parts[1]), self.dag.compare(Comparison::Equal, low, high));
        self.choose(are_equal, low, between)
    }
}
