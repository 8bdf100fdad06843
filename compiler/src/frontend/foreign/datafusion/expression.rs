//! Gives DataFusion's expressions our columns and functions, and undoes what its coercion did to their form.

use std::any::{Any, TypeId};
use std::sync::LazyLock;

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, ScalarValue};
use datafusion_expr::expr::{NullTreatment, WindowFunction};
use datafusion_expr::{
    BinaryExpr, Expr, ExprSchemable, Operator, SortExpr, Subquery, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, lit, try_cast,
};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Reader, Scope, invalid};
use crate::build::coerce::plain_type;
use crate::frontend::foreign::calls::{cast, run};
use crate::frontend::foreign::{lacking, wrong};
use crate::{Diagnostic, Result};

/// The implementations of DataFusion's own functions. A user's may have the name of one, and mean something else.
static BUILT_IN: LazyLock<FxHashSet<TypeId>> = LazyLock::new(|| {
    let mut all = FxHashSet::default();
    all.extend(datafusion_functions::all_default_functions().iter().map(|it| kind(&**it.inner())));
    all.extend(datafusion_functions_aggregate::all_default_aggregate_functions().iter().map(|it| kind(&**it.inner())));
    all.extend(datafusion_functions_window::all_default_window_functions().iter().map(|it| kind(&**it.inner())));
    all
});

fn kind(function: &dyn Any) -> TypeId {
    function.type_id()
}

fn literal(value: ScalarValue) -> ScalarValue {
    let interval = |months, days, nanoseconds| IntervalMonthDayNano::new(months, days, nanoseconds);
    match value {
        ScalarValue::Dictionary(_, value) => literal(*value),
        ScalarValue::IntervalYearMonth(months) => {
            ScalarValue::IntervalMonthDayNano(months.map(|it| interval(it, 0, 0)))
        }
        ScalarValue::IntervalDayTime(time) => ScalarValue::IntervalMonthDayNano(
            time.map(|it| interval(0, it.days, i64::from(it.milliseconds) * 1_000_000)),
        ),
        _ => match plain_type(&value.data_type()) {
            to if to == value.data_type() => value,
            to => value.cast_to(&to).unwrap_or(value),
        },
    }
}

/// Coercion gives the bounds of a `RANGE` the type of its key. The binder has them as text.
fn unbind_frame(call: &mut WindowFunction) {
    let frame = &mut call.params.window_frame;
    for bound in [&mut frame.start_bound, &mut frame.end_bound] {
        let (WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset)) = bound else { continue };
        *offset = match literal(offset.clone()) {
            offset if offset.is_null() => ScalarValue::UInt64(None),
            offset if frame.units != WindowFrameUnits::Range => offset,
            ScalarValue::IntervalMonthDayNano(Some(it)) => {
                format!("{} months {} days {} nanoseconds", it.months, it.days, it.nanoseconds).into()
            }
            offset => offset.cast_to(&DataType::Utf8).unwrap_or(offset),
        };
    }
}

/// A binder without DataFusion's planners of expressions leaves `count(*)` as it is written.
#[expect(deprecated)]
fn count_rows(name: &str, arguments: &mut Vec<Expr>) {
    if name == "count" && matches!(arguments[..], [] | [Expr::Wildcard { qualifier: None, .. }]) {
        *arguments = vec![lit(1)];
    }
}

impl Scope {
    fn find(&self, column: &Column) -> Result<Option<Expr>> {
        if column.relation.is_none() && self.schema.has_column_with_unqualified_name(&column.name) {
            self.schema.qualified_field_with_unqualified_name(&column.name).map_err(invalid)?;
        }
        let exact = self
            .schema
            .iter()
            .position(|(table, field)| table == column.relation.as_ref() && *field.name() == column.name);
        Ok(exact.or_else(|| self.schema.maybe_index_of_column(column)).map(|at| self.columns[at].clone().into()))
    }
}

impl Reader<'_, '_> {
    pub(super) fn expression(&mut self, expression: &Expr, scope: &Scope) -> Result<Expr> {
        self.rewrite(expression.clone(), scope)
    }

    pub(super) fn expressions<'e>(
        &mut self,
        all: impl IntoIterator<Item = &'e Expr>,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        all.into_iter().map(|expression| self.expression(expression, scope)).collect()
    }

    pub(super) fn sort_keys(&mut self, keys: &[SortExpr], scope: &Scope) -> Result<Vec<SortExpr>> {
        keys.iter().map(|key| Ok(key.with_expr(self.expression(&key.expr, scope)?))).collect()
    }

    fn rewrite(&mut self, expression: Expr, scope: &Scope) -> Result<Expr> {
        self.builder.enter()?;
        let rewritten = crate::deeper(|| self.rewrite_one(expression, scope))?;
        self.builder.leave();
        Ok(rewritten)
    }

    fn rewrite_one(&mut self, expression: Expr, scope: &Scope) -> Result<Expr> {
        match expression {
            Expr::Column(column) => match scope.find(&column)? {
                Some(found) => Ok(found),
                None => wrong(format!("no input has the column `{}`", column.flat_name())),
            },
            Expr::OuterReferenceColumn(_, column) => self.outer_column(&column),
            Expr::Literal(value, _) => Ok(lit(literal(value))),
            Expr::Placeholder(ref parameter) => {
                let to = parameter.field.as_ref().map_or(DataType::Null, |field| field.data_type().clone());
                Ok(cast(expression, &to))
            }
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let (mut operands, mut stack) = (vec![], vec![expression]);
                while let Some(next) = stack.pop() {
                    match next {
                        Expr::BinaryExpr(inner) if inner.op == op => stack.extend([*inner.right, *inner.left]),
                        operand => operands.push(self.rewrite(operand, scope)?),
                    }
                }
                Ok(run(op, operands).unwrap_or_default())
            }
            Expr::Cast(it) => Ok(cast(self.cast_operand(*it.expr, it.field.data_type(), scope)?, it.field.data_type())),
            Expr::TryCast(it) => Ok(try_cast(
                self.cast_operand(*it.expr, it.field.data_type(), scope)?,
                plain_type(it.field.data_type()),
            )),
            _ => {
                let mut failure = None;
                let operands = expression.map_children(|operand| {
                    let rewritten = if failure.is_none() { self.rewrite(operand, scope) } else { Ok(operand) };
                    Ok(Transformed::yes(rewritten.map_err(|error| failure = Some(error)).unwrap_or_default()))
                });
                failure.map_or_else(|| self.adopt(operands.map_err(invalid)?.data, scope), Err)
            }
        }
    }

    /// DataFusion's cast to an integer drops the fraction, where ours rounds.
    fn cast_operand(&mut self, operand: Expr, to: &DataType, scope: &Scope) -> Result<Expr> {
        let from = if to.is_integer() {
            plain_type(&operand.get_type(&scope.schema).map_err(invalid)?)
        } else {
            DataType::Null
        };
        let operand = self.rewrite(operand, scope)?;
        Ok(if from.is_numeric() && !from.is_integer() { self.builder.call("trunc", vec![operand]) } else { operand })
    }

    fn outer_column(&mut self, column: &Column) -> Result<Expr> {
        for (level, scope) in self.outer.iter().enumerate().rev() {
            if let Some(found) = scope.find(column)? {
                self.builder.outermost_used = self.builder.outermost_used.min(level);
                return Ok(found);
            }
        }
        wrong(format!("no enclosing query has the column `{}`", column.flat_name()))
    }

    /// Finishes an expression whose operands have been rewritten.
    fn adopt(&mut self, mut expression: Expr, scope: &Scope) -> Result<Expr> {
        match &mut expression {
            Expr::ScalarSubquery(subquery) => self.subquery(subquery, scope)?,
            Expr::Exists(it) => self.subquery(&mut it.subquery, scope)?,
            Expr::InSubquery(it) => self.subquery(&mut it.subquery, scope)?,
            Expr::SetComparison(it) => self.subquery(&mut it.subquery, scope)?,
            Expr::ScalarFunction(call) => {
                self.check_built_in(call.func.name(), &**call.func.inner());
                return Ok(self.builder.call(call.func.name(), call.args.drain(..).collect_vec()));
            }
            Expr::AggregateFunction(call) => {
                if call.params.null_treatment == Some(NullTreatment::IgnoreNulls) {
                    return lacking(format!("IGNORE NULLS in the aggregate {}", call.func.name()));
                }
                self.check_built_in(call.func.name(), &**call.func.inner());
                count_rows(call.func.name(), &mut call.params.args);
                call.func = self.builder.aggregate_function(call.func.name());
            }
            Expr::WindowFunction(call) => {
                unbind_frame(call);
                count_rows(call.fun.name(), &mut call.params.args);
                match &mut call.fun {
                    WindowFunctionDefinition::WindowUDF(function) => {
                        self.check_built_in(function.name(), &**function.inner())
                    }
                    WindowFunctionDefinition::AggregateUDF(function) => {
                        self.check_built_in(function.name(), &**function.inner());
                        *function = self.builder.aggregate_function(function.name());
                    }
                }
            }
            _ => {}
        }
        Ok(expression)
    }

    fn check_built_in(&mut self, name: &str, function: &dyn Any) {
        if !BUILT_IN.contains(&kind(function)) {
            self.builder
                .refused
                .push(Diagnostic::new(format!("the function {name}, which is not one of DataFusion's own")));
        }
    }

    fn subquery(&mut self, subquery: &mut Subquery, scope: &Scope) -> Result<()> {
        self.outer.push(scope.clone());
        let rows = self.relation(&subquery.subquery)?;
        self.outer.pop();
        *subquery = self.builder.subquery(rows)?;
        Ok(())
    }
}
