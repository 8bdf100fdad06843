//! Expressions.

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, ScalarValue};
use datafusion_expr::expr::SetQuantifier;
use datafusion_expr::utils::split_binary;
use datafusion_expr::{BinaryExpr, Cast, Expr, Like, Operator as Binary, SortExpr, Subquery, TryCast};

use super::{Reader, Scope, invalid};
use crate::build::Typed;
use crate::build::coerce::plain_type;
use crate::build::interval::{Term, cast_term, literal_interval, value_of};
use crate::build::logic::switch;
use crate::build::operand::as_condition;
use crate::build::relation::{Field, Relation};
use crate::build::subquery::{all_rows, any_row, exists, scalar_subquery};
use crate::frontend::import::{lacking, wrong};
use crate::functions::operators::Operator;
use crate::node::{Comparison, NodeId, SortOrder, Value};
use crate::{Result, functions};

pub(super) fn unaliased(expression: &Expr) -> &Expr {
    if let Expr::Alias(alias) = expression { unaliased(&alias.expr) } else { expression }
}

/// The operator that an expression applies to its children, and whether it is negated.
fn operator_of(expression: &Expr) -> Option<(Operator, bool)> {
    let escape = |like: &Like| like.escape_char.or(Some('\\'));
    Some(match expression {
        Expr::BinaryExpr(it) => Operator::spelled(&it.op.to_string())?,
        Expr::Negative(_) => (Operator::Negate, false),
        Expr::Not(_) => (Operator::Not, false),
        Expr::IsNull(_) | Expr::IsNotNull(_) => (Operator::IsNull, matches!(expression, Expr::IsNotNull(_))),
        Expr::IsTrue(_) | Expr::IsNotTrue(_) => (Operator::IsTrue, matches!(expression, Expr::IsNotTrue(_))),
        Expr::IsFalse(_) | Expr::IsNotFalse(_) => (Operator::IsFalse, matches!(expression, Expr::IsNotFalse(_))),
        Expr::IsUnknown(_) => (Operator::IsUnknown, false),
        Expr::IsNotUnknown(_) => (Operator::IsUnknown, true),
        Expr::Between(it) => (Operator::Between, it.negated),
        Expr::InList(it) => (Operator::InList, it.negated),
        Expr::Like(it) => (Operator::Like { escape: escape(it), ignores_case: it.case_insensitive }, it.negated),
        Expr::SimilarTo(it) => {
            (Operator::SimilarTo { escape: escape(it), ignores_case: it.case_insensitive }, it.negated)
        }
        _ => return None,
    })
}

/// The children of an expression, or all the operands of a run of `AND` or `OR`.
fn operands(expression: &Expr) -> Vec<&Expr> {
    if let Expr::BinaryExpr(BinaryExpr { op: op @ (Binary::And | Binary::Or), .. }) = expression {
        return split_binary(expression, *op);
    }
    let mut children = vec![];
    // The visit has no error of its own.
    _ = expression.apply_children(|child| {
        children.push(child);
        Ok(TreeNodeRecursion::Continue)
    });
    children
}

impl Scope {
    pub(super) fn find(&self, column: &Column) -> Result<Option<&Field>> {
        if column.relation.is_none() && self.schema.has_column_with_unqualified_name(&column.name) {
            self.schema.qualified_field_with_unqualified_name(&column.name).map_err(invalid)?;
        }
        let exact = self
            .schema
            .iter()
            .position(|(table, field)| table == column.relation.as_ref() && *field.name() == column.name);
        Ok(exact.or_else(|| self.schema.maybe_index_of_column(column)).map(|at| &self.fields[at]))
    }
}

impl<'p> Reader<'_, 'p> {
    pub(super) fn terms(&mut self, all: impl IntoIterator<Item = &'p Expr>, scope: &Scope) -> Result<Vec<Term>> {
        all.into_iter().map(|expression| self.term(expression, scope)).collect()
    }

    pub(super) fn value(&mut self, expression: &'p Expr, scope: &Scope) -> Result<Typed> {
        self.term(expression, scope).map(|term| value_of(self.cx, term))
    }

    pub(super) fn values(&mut self, all: impl IntoIterator<Item = &'p Expr>, scope: &Scope) -> Result<Vec<Typed>> {
        all.into_iter().map(|expression| self.value(expression, scope)).collect()
    }

    pub(super) fn condition(&mut self, expression: &'p Expr, scope: &Scope) -> Result<NodeId> {
        self.value(expression, scope).and_then(|value| as_condition(self.cx, value))
    }

    pub(super) fn ordering(&mut self, keys: &'p [SortExpr], scope: &Scope) -> Result<Vec<(Typed, SortOrder)>> {
        let direction = |key: &SortExpr| SortOrder { descending: !key.asc, nulls_first: key.nulls_first };
        keys.iter().map(|key| Ok((self.value(&key.expr, scope)?, direction(key)))).collect()
    }

    /// An expression in a place that takes an interval too.
    fn term(&mut self, expression: &'p Expr, scope: &Scope) -> Result<Term> {
        if let Some((operator, negated)) = operator_of(expression) {
            let operands = self.terms(operands(expression), scope)?;
            return operator.apply_or_negate(self.cx, operands, negated);
        }
        Ok(Term::Value(match expression {
            Expr::Alias(alias) => return self.term(&alias.expr, scope),
            Expr::Literal(value, _) => return Ok(self.literal(value)),
            Expr::ScalarFunction(call) => return self.scalar_call(call, scope),
            Expr::Column(column) => match scope.find(column)? {
                Some(field) => field.read(self.cx),
                None => return wrong(format!("no input has the column `{}`", column.flat_name())),
            },
            Expr::OuterReferenceColumn(_, column) => {
                match self.outer.iter().rev().find_map(|scope| scope.find(column).transpose()) {
                    Some(field) => field?.read(self.cx),
                    None => return wrong(format!("no enclosing query has the column `{}`", column.flat_name())),
                }
            }
            Expr::Placeholder(it) => {
                let parameter = Term::Value(self.cx.parameter(it.id.trim_start_matches('$')));
                let to = it.field.as_ref().map_or(DataType::Null, |field| plain_type(field.data_type()));
                return cast_term(self.cx, parameter, &to, false);
            }
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
                let (mut term, to) = (self.term(expr, scope)?, plain_type(field.data_type()));
                // DataFusion's cast to an integer drops the fraction, where ours rounds.
                if to.is_integer() && matches!(&term, Term::Value(it) if it.arrow.is_numeric() && !it.is_whole()) {
                    term = functions::call(self.cx, "trunc", vec![term])?;
                }
                return cast_term(self.cx, term, &to, matches!(expression, Expr::TryCast(_)));
            }
            Expr::Case(choice) => {
                let (operand, mut arms) = (self.values(choice.expr.as_deref(), scope)?.pop(), vec![]);
                for (when, then) in &choice.when_then_expr {
                    arms.push((self.value(when, scope)?, self.value(then, scope)?));
                }
                let otherwise = self.values(choice.else_expr.as_deref(), scope)?.pop();
                switch(self.cx, operand, arms, otherwise)?
            }
            Expr::ScalarSubquery(it) => self.subquery(it, scope).and_then(|rows| scalar_subquery(self.cx, rows))?,
            Expr::Exists(it) => {
                let found = self.subquery(&it.subquery, scope).map(|rows| exists(self.cx, &rows))?;
                self.cx.not_if(it.negated, found)
            }
            Expr::InSubquery(it) => {
                let (value, rows) = (self.value(&it.expr, scope)?, self.subquery(&it.subquery, scope)?);
                any_row(self.cx, value, Comparison::Equal, &rows).map(|found| self.cx.not_if(it.negated, found))?
            }
            Expr::SetComparison(it) => {
                let Some((Operator::Compare(comparison), false)) = Operator::spelled(&it.op.to_string()) else {
                    return lacking(format!("ANY and ALL with the operator {}", it.op));
                };
                let (value, rows) = (self.value(&it.expr, scope)?, self.subquery(&it.subquery, scope)?);
                let test = if it.quantifier == SetQuantifier::All { all_rows } else { any_row };
                test(self.cx, value, comparison, &rows).map(|holds| self.cx.typed(holds))?
            }
            Expr::AggregateFunction(call) => {
                return self.cx.invalid(format!("{} is not allowed here", call.func.name()));
            }
            Expr::BinaryExpr(it) => self.cx.lacking(format!("the operator {}", it.op)),
            other => self.cx.lacking(format!("expressions of the kind {}", other.variant_name())),
        }))
    }

    pub(super) fn literal(&mut self, value: &ScalarValue) -> Term {
        let arrow = match value.data_type() {
            DataType::Interval(_) => DataType::Interval(IntervalUnit::MonthDayNano),
            stored => plain_type(&stored),
        };
        let only = |plain: ScalarValue| Value::from_array(&plain.to_array().ok()?).ok()?.pop();
        Term::Value(match value.cast_to(&arrow).ok() {
            Some(ScalarValue::IntervalMonthDayNano(Some(it))) => return Term::Interval(literal_interval(self.cx, it)),
            Some(ScalarValue::Null) => self.cx.null(),
            plain => match plain.and_then(only) {
                Some(value) => self.cx.literal_as(value, arrow),
                None => self.cx.lacking(format!("values of type {arrow}")),
            },
        })
    }

    fn subquery(&mut self, subquery: &'p Subquery, scope: &Scope) -> Result<Relation> {
        self.outer.push(scope.clone());
        let rows = self.relation(&subquery.subquery)?;
        self.outer.pop();
        Ok(rows)
    }
}
