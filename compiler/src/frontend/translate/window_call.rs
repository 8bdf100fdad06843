//! Each window function of SQL, in terms of those of a plan.

use arrow::datatypes::DataType;
use datafusion_expr::expr::{NullTreatment, WindowFunction as Call};
use itertools::Itertools;

use super::aggregate::sum_type;
use super::scope::Scope;
use super::window::Windows;
use super::{Translator, Typed};
use crate::Result;
use crate::node::Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
use crate::node::{Bound, Comparison, Function, NodeId, Op, Steps, Type, Value, WindowFunction};

const WHOLE: [Bound; 2] = [Bound::Unbounded; 2];

impl Translator<'_> {
    pub(super) fn window_call(&mut self, call: &Call, scope: &Scope, windows: &mut Windows) -> Result<Typed> {
        let (name, params) = (call.fun.name(), &call.params);
        let arguments: Vec<Typed> = params.args.iter().map(|it| self.expression(it, scope)).try_collect()?;
        let skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let picks = matches!(name, "lag" | "lead" | "first" | "first_value" | "last" | "last_value" | "nth_value");
        let ranks = matches!(name, "row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist" | "ntile");
        if params.distinct && !matches!(name, "min" | "max") {
            return Ok(self.lacking(format!("DISTINCT in {name} over less than the whole partition")));
        }
        if (picks || ranks) && params.filter.is_some() {
            return self.invalid(format!("{name} is not an aggregate, and takes no FILTER"));
        }
        if ranks {
            let node = self.ranking(name, &arguments, windows)?;
            return Ok(self.typed(node));
        }
        if matches!(name, "lag" | "lead") {
            return self.neighbour(name, &arguments, skips_nulls, windows);
        }
        let frame = self.frame(call, scope, windows)?;
        if !picks {
            let passes = params.filter.as_ref().map(|filter| self.condition(filter, scope)).transpose()?;
            return self.over_frame(name, arguments, passes, frame, windows);
        }
        let number = match (name, &arguments[..]) {
            ("first" | "first_value", [_]) => Steps::Fixed(1),
            ("last" | "last_value", [_]) => Steps::Fixed(-1),
            ("nth_value", [_, number]) => {
                let number = self.positive(name, number)?;
                self.steps(number, windows)
            }
            _ => return self.wrong_arguments(name, arguments.len()),
        };
        let value = self.operand(arguments[0].node, windows);
        let node = self.windowed(WindowFunction::Nth { value, number, skips_nulls }, frame, arguments[0].ty(), windows);
        Ok(Typed { node, ..arguments[0].clone() })
    }

    /// An `Int64`. A constant must be positive, and any other value is NULL unless it is.
    fn positive(&mut self, name: &str, number: &Typed) -> Result<NodeId> {
        let (number, zero) = (self.whole_number(number.clone(), name)?, self.dag.literal(0_i64));
        match self.literal_of(number).map(|scalar| &scalar.value) {
            Some(Value::Exact(..=0)) => self.invalid(format!("{name} needs a number greater than zero")),
            Some(_) => Ok(number),
            None => {
                let is_positive = self.dag.compare(Comparison::Greater, number, zero);
                Ok(self.only_if(is_positive, number))
            }
        }
    }

    fn steps(&mut self, number: NodeId, windows: &mut Windows) -> Steps {
        match self.literal_of(number).and_then(|scalar| i64::try_from(scalar.value.as_exact()?).ok()) {
            Some(steps) => Steps::Fixed(steps),
            None => Steps::Column(self.operand(number, windows)),
        }
    }

    fn ranking(&mut self, name: &str, arguments: &[Typed], windows: &mut Windows) -> Result<NodeId> {
        let mut rows_to = |this: &mut Self, end| {
            this.windowed(WindowFunction::Count(None), [Bound::Unbounded, end], Type::Int64, windows)
        };
        let one = self.dag.literal(1_i64);
        Ok(match (name, arguments) {
            ("row_number", []) => rows_to(self, Bound::Rows(0)),
            ("rank", []) => {
                let earlier = rows_to(self, Bound::Groups(-1));
                self.operate(Add, Type::Int64, earlier, one)
            }
            ("percent_rank", []) => {
                let [earlier, all] = [Bound::Groups(-1), Bound::Unbounded].map(|end| rows_to(self, end));
                let others = self.operate(Subtract, Type::Int64, all, one);
                let [earlier, others] = [earlier, others].map(|count| self.dag.cast(count, Type::Float64));
                let operands = [self.share_of(earlier, others), self.dag.literal(0.0)];
                self.dag.add(Op::Coalesce, operands)
            }
            ("cume_dist", []) => {
                let counts = [Bound::Groups(0), Bound::Unbounded].map(|end| rows_to(self, end));
                let [so_far, all] = counts.map(|count| self.dag.cast(count, Type::Float64));
                self.in_doubles(so_far, Divide, all)
            }
            // The first `large` tiles have a row more than the others.
            ("ntile", [tiles]) => {
                let [earlier, all] = [Bound::Rows(-1), Bound::Unbounded].map(|end| rows_to(self, end));
                let tiles = self.positive(name, tiles)?;
                let mut whole = |a, operation, b| self.operate(operation, Type::Int64, a, b);
                let (size, large) = (whole(all, Divide, tiles), whole(all, Remainder, tiles));
                let (larger, without_extra) = (whole(size, Add, one), whole(earlier, Subtract, large));
                let (in_large, early, late) = (
                    whole(large, Multiply, larger),
                    whole(earlier, Divide, larger),
                    whole(without_extra, Divide, size),
                );
                let is_early = self.dag.compare(Comparison::Less, earlier, in_large);
                let tile = self.choose(is_early, early, late);
                self.operate(Add, Type::Int64, tile, one)
            }
            ("dense_rank", []) => self.windowed(WindowFunction::PeerGroup, WHOLE, Type::Int64, windows),
            _ => return self.wrong_arguments(name, arguments.len()),
        })
    }

    /// `lag` or `lead`.
    fn neighbour(
        &mut self,
        name: &str,
        arguments: &[Typed],
        skips_nulls: bool,
        windows: &mut Windows,
    ) -> Result<Typed> {
        let ([value] | [value, _] | [value, _, _]) = arguments else {
            return self.wrong_arguments(name, arguments.len());
        };
        let distance = arguments.get(1).map(|distance| self.whole_number(distance.clone(), name)).transpose()?;
        let distance = distance.unwrap_or_else(|| self.dag.literal(1_i64));
        let by = match self.steps(distance, windows) {
            Steps::Fixed(steps) if name == "lag" => Steps::Fixed(steps.saturating_neg()),
            Steps::Column(_) if name == "lag" => {
                let back = self.add_fallible(Op::Call(Function::Negate, Type::Int64), [distance]);
                self.steps(back, windows)
            }
            ahead => ahead,
        };
        let mut fetch = |this: &mut Self, node: NodeId| {
            let value = this.operand(node, windows);
            let (function, frame) = match by {
                Steps::Fixed(..=-1) if skips_nulls => {
                    (WindowFunction::Nth { value, number: by, skips_nulls }, [Bound::Unbounded, Bound::Rows(-1)])
                }
                Steps::Fixed(1..) if skips_nulls => {
                    (WindowFunction::Nth { value, number: by, skips_nulls }, [Bound::Rows(1), Bound::Unbounded])
                }
                _ => (WindowFunction::Shifted { value, by }, WHOLE),
            };
            this.windowed(function, frame, this.typed(node).ty(), windows)
        };
        if skips_nulls && matches!(by, Steps::Column(_)) {
            return Ok(self.lacking(format!("IGNORE NULLS in {name} with a distance that is not a constant")));
        }
        let found = Typed { node: fetch(self, value.node), ..value.clone() };
        let Some(otherwise) = arguments.get(2) else { return Ok(found) };
        let (always, no_distance) = (self.dag.literal(true), self.dag.is_null(distance));
        let witness = if skips_nulls && by != Steps::Fixed(0) { found.node } else { fetch(self, always) };
        let conditions = [self.dag.is_null(witness), self.dag.not(no_distance)];
        let (is_missing, (choices, arrow)) = (self.dag.and(conditions), self.unify(vec![otherwise.clone(), found])?);
        Ok(Typed { node: self.choose(is_missing, choices[0], choices[1]), arrow })
    }

    fn over_frame(
        &mut self,
        name: &str,
        arguments: Vec<Typed>,
        passes: Option<NodeId>,
        frame: [Bound; 2],
        windows: &mut Windows,
    ) -> Result<Typed> {
        let mut counted = |this: &mut Self, value: NodeId, passes: Option<NodeId>| {
            let value = passes.map_or(value, |passes| this.only_if(passes, value));
            this.operand(value, windows)
        };
        let node = match (name, &arguments[..]) {
            ("count", [value]) => {
                let is_constant =
                    passes.is_none() && self.literal_of(value.node).is_some_and(|it| it.value != Value::Null);
                let value = (!is_constant).then(|| counted(self, value.node, passes));
                self.windowed(WindowFunction::Count(value), frame, Type::Int64, windows)
            }
            ("min" | "max" | "bool_and" | "bool_or", [value]) => {
                let value = if name.starts_with("bool") {
                    self.adapt(value.clone(), &DataType::Boolean)?
                } else {
                    value.clone()
                };
                if name.starts_with("bool") && value.ty() != Type::Bool {
                    return self.invalid(format!("{name} needs a boolean, not {}", value.ty()));
                }
                let function = WindowFunction::Extreme {
                    value: counted(self, value.node, passes),
                    greatest: matches!(name, "max" | "bool_or"),
                };
                return Ok(Typed { node: self.windowed(function, frame, value.ty(), windows), ..value });
            }
            ("sum" | "avg", [value]) => {
                let value = self.summand(name, value.clone())?;
                let (column, ty) = (counted(self, value.node, passes), sum_type(&value, name == "avg"));
                let sum = self.windowed(WindowFunction::Sum(column), frame, ty, windows);
                if name == "sum" {
                    return Ok(self.typed(sum));
                }
                let count = self.windowed(WindowFunction::Count(Some(column)), frame, Type::Int64, windows);
                self.quotient(sum, count)
            }
            ("var_samp" | "var_pop" | "stddev_samp" | "stddev_pop", [x @ y])
            | ("covar_samp" | "covar_pop" | "corr", [x, y]) => {
                let pair = [self.double(x.clone(), name)?, self.double(y.clone(), name)?];
                let missing = pair.map(|value| self.dag.is_null(value));
                let conditions = passes.into_iter().chain(missing.map(|is_null| self.dag.not(is_null))).collect_vec();
                let counts = self.dag.and(conditions);
                let [x, y] = pair.map(|value| counted(self, value, Some(counts)));
                let count = self.windowed(WindowFunction::Count(Some(x)), frame, Type::Int64, windows);
                let count = self.dag.cast(count, Type::Float64);
                self.of_moments(name, [x, y], count, |this, a, b| {
                    this.windowed(WindowFunction::CoMoment(a, b), frame, Type::Float64, windows)
                })
            }
            _ => return Ok(self.lacking(format!("{name} with these arguments over less than the whole partition"))),
        };
        Ok(self.typed(node))
    }
}
