//! Expressions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::{Column, ScalarValue};
use datafusion_expr::expr::{ScalarFunction, SetQuantifier};
use datafusion_expr::{BinaryExpr, Cast, Expr, LogicalPlan, Operator, TryCast};
use itertools::Itertools;

use super::substrait::{SUBSTRAIT_PREFIX, substrait_call};
use super::{Reader, Scope, find_in, shown};
use crate::build::Typed;
use crate::build::cast::cast_to;
use crate::build::interval::{Term, calculate, cast_to_interval, literal_interval, negate, value_of};
use crate::build::logic::{between, case, compare, compare_terms, in_list, is_null};
use crate::build::operand::as_condition;
use crate::build::relation::Relation;
use crate::build::subquery::{all_rows, any_row, exists, scalar_subquery};
use crate::functions::pattern::{Dialect, like, search_pattern, similar_to};
use crate::functions::text::concat;
use crate::node::{Arithmetic, Comparison, NodeId, Scalar, Type, Value};
use crate::{Result, functions};

fn comparison_of(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn arithmetic_of(operator: Operator) -> Option<Arithmetic> {
    Some(match operator {
        Operator::Plus => Arithmetic::Add,
        Operator::Minus => Arithmetic::Subtract,
        Operator::Multiply => Arithmetic::Multiply,
        Operator::Divide => Arithmetic::Divide,
        Operator::Modulo => Arithmetic::Remainder,
        _ => return None,
    })
}

impl Reader<'_> {
    pub fn expression(&mut self, expression: &Expr, scope: &Scope) -> Result<Typed> {
        let term = self.term(expression, scope)?;
        Ok(value_of(self.cx, term))
    }

    pub fn expressions<'e>(&mut self, all: impl IntoIterator<Item = &'e Expr>, scope: &Scope) -> Result<Vec<Typed>> {
        all.into_iter().map(|expression| self.expression(expression, scope)).collect()
    }

    pub fn terms(&mut self, all: &[Expr], scope: &Scope) -> Result<Vec<Term>> {
        all.iter().map(|expression| self.term(expression, scope)).collect()
    }

    pub fn condition(&mut self, expression: &Expr, scope: &Scope) -> Result<NodeId> {
        let value = self.expression(expression, scope)?;
        as_condition(self.cx, value)
    }

    fn term(&mut self, expression: &Expr, scope: &Scope) -> Result<Term> {
        crate::deeper(|| self.form(expression, scope))
    }

    fn form(&mut self, expression: &Expr, scope: &Scope) -> Result<Term> {
        Ok(Term::Value(match expression {
            Expr::Alias(alias) => return self.term(&alias.expr, scope),
            Expr::Literal(value, _) => return Ok(self.literal(value)),
            Expr::ScalarFunction(call) => return self.call(call, scope),
            Expr::Negative(operand) => return self.term(operand, scope).and_then(|term| negate(self.cx, term)),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if let Some(operation) = arithmetic_of(*op) => {
                let (left, right) = (self.term(left, scope)?, self.term(right, scope)?);
                return calculate(self.cx, left, operation, right);
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
                let parts = self.expressions([&**left, right], scope)?;
                concat(self.cx, parts, false)?
            }
            Expr::Column(column) => self.column(column, Some(scope))?,
            Expr::OuterReferenceColumn(_, column) => self.column(column, None)?,
            Expr::Placeholder(it) => self.cx.parameter(it.id.trim_start_matches('$')),
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
                let (value, lenient) = (self.expression(expr, scope)?, matches!(expression, Expr::TryCast(_)));
                if matches!(field.data_type(), DataType::Interval(_)) && !lenient {
                    return cast_to_interval(self.cx, &value);
                }
                cast_to(self.cx, value, field.data_type(), lenient)?
            }
            Expr::Case(choice) => {
                let (operand, mut arms) = (self.expressions(choice.expr.as_deref(), scope)?.pop(), vec![]);
                for (when, then) in &choice.when_then_expr {
                    let condition = match operand.clone() {
                        Some(operand) => self
                            .expression(when, scope)
                            .and_then(|when| compare(self.cx, Comparison::Equal, operand, when))?,
                        None => self.condition(when, scope)?,
                    };
                    arms.push((condition, self.expression(then, scope)?));
                }
                let otherwise = self.expressions(choice.else_expr.as_deref(), scope)?.pop();
                case(self.cx, arms, otherwise)?
            }
            Expr::ScalarSubquery(it) => {
                self.nested(&it.subquery, scope).and_then(|rows| scalar_subquery(self.cx, rows))?
            }
            Expr::GroupingSet(_) => self.cx.lacking("ROLLUP, CUBE or GROUPING SETS inside another"),
            Expr::AggregateFunction(call) => {
                return self.cx.invalid(format!("{} is not allowed here", call.func.name()));
            }
            _ => match self.test(expression, scope)? {
                Some((test, negated)) => {
                    Typed { node: if negated { self.cx.dag.not(test) } else { test }, arrow: DataType::Boolean }
                }
                None if let Expr::BinaryExpr(it) = expression => self.cx.lacking(format!("the operator {}", it.op)),
                None => self.cx.lacking(format!("expressions of the kind {}", expression.variant_name())),
            },
        }))
    }

    /// A boolean expression, and whether it is to be negated.
    fn test(&mut self, expression: &Expr, scope: &Scope) -> Result<Option<(NodeId, bool)>> {
        Ok(Some(match expression {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let operands = [self.condition(left, scope)?, self.condition(right, scope)?];
                (if *op == Operator::And { self.cx.dag.and(operands) } else { self.cx.dag.or(operands) }, false)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (left, right) = (self.term(left, scope)?, self.term(right, scope)?);
                if let Some(comparison) = comparison_of(*op) {
                    return Ok(Some((compare_terms(self.cx, comparison, left, right)?, false)));
                }
                let (left, right) = (value_of(self.cx, left), value_of(self.cx, right));
                let flags = match op {
                    Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => {
                        return Ok(Some((
                            compare(self.cx, Comparison::Same, left, right)?,
                            *op == Operator::IsDistinctFrom,
                        )));
                    }
                    Operator::RegexMatch | Operator::RegexNotMatch => "",
                    Operator::RegexIMatch | Operator::RegexNotIMatch => "i",
                    _ => return Ok(None),
                };
                let negated = matches!(op, Operator::RegexNotMatch | Operator::RegexNotIMatch);
                (search_pattern(self.cx, left, &right, flags, Dialect::Postgres)?, negated)
            }
            Expr::Not(operand) => (self.condition(operand, scope)?, true),
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => {
                let term = self.term(operand, scope)?;
                (is_null(self.cx, term)?, matches!(expression, Expr::IsNotNull(_)))
            }
            Expr::IsUnknown(operand) | Expr::IsNotUnknown(operand) => {
                let operand = self.condition(operand, scope)?;
                (self.cx.dag.is_null(operand), matches!(expression, Expr::IsNotUnknown(_)))
            }
            Expr::IsTrue(operand) | Expr::IsNotTrue(operand) => {
                let operand = self.condition(operand, scope)?;
                (self.cx.dag.is_true(operand), matches!(expression, Expr::IsNotTrue(_)))
            }
            Expr::IsFalse(operand) | Expr::IsNotFalse(operand) => {
                let opposite = self.condition(operand, scope).map(|operand| self.cx.dag.not(operand))?;
                (self.cx.dag.is_true(opposite), matches!(expression, Expr::IsNotFalse(_)))
            }
            Expr::Between(it) => {
                let (value, low, high) =
                    (self.term(&it.expr, scope)?, self.term(&it.low, scope)?, self.term(&it.high, scope)?);
                (between(self.cx, value, low, high)?, it.negated)
            }
            Expr::InList(it) => {
                let (value, items) = (self.expression(&it.expr, scope)?, self.expressions(&it.list, scope)?);
                (in_list(self.cx, value, items)?, it.negated)
            }
            Expr::Like(it) | Expr::SimilarTo(it) => {
                let (text, pattern) = (self.expression(&it.expr, scope)?, self.expression(&it.pattern, scope)?);
                let escape = it.escape_char.or(Some('\\'));
                match expression {
                    Expr::Like(_) => (like(self.cx, text, pattern, escape, it.case_insensitive)?, it.negated),
                    _ => (similar_to(self.cx, text, &pattern, escape, it.case_insensitive)?, it.negated),
                }
            }
            Expr::Exists(it) => {
                (self.nested(&it.subquery.subquery, scope).map(|rows| exists(self.cx, &rows))?, it.negated)
            }
            Expr::InSubquery(it) => {
                let (value, rows) = (self.expression(&it.expr, scope)?, self.nested(&it.subquery.subquery, scope)?);
                (any_row(self.cx, value, Comparison::Equal, &rows)?, it.negated)
            }
            Expr::SetComparison(it) => {
                let (value, rows) = (self.expression(&it.expr, scope)?, self.nested(&it.subquery.subquery, scope)?);
                match comparison_of(it.op) {
                    Some(comparison) if it.quantifier == SetQuantifier::All => {
                        (all_rows(self.cx, value, comparison, &rows)?, false)
                    }
                    Some(comparison) => (any_row(self.cx, value, comparison, &rows)?, false),
                    None => (self.cx.lacking(format!("ANY and ALL with the operator {}", it.op)).node, false),
                }
            }
            _ => return Ok(None),
        }))
    }

    pub fn literal(&mut self, value: &ScalarValue) -> Term {
        let arrow = value.data_type();
        let converted = value.to_array().ok().and_then(|array| Value::from_array(&array).ok()?.pop());
        Term::Value(match (value, Type::from_arrow(&arrow).zip(converted)) {
            (ScalarValue::IntervalMonthDayNano(Some(fields)), _) => {
                return Term::Interval(literal_interval(self.cx, *fields));
            }
            (ScalarValue::Null, _) => self.cx.null(),
            (_, Some((ty, value))) => Typed { node: self.cx.dag.literal(Scalar { ty, value }), arrow },
            _ => self.cx.lacking(format!("values of type {arrow}")),
        })
    }

    /// A column of the query's own scope, if that is given and has it, or else of an enclosing query.
    fn column(&mut self, column: &Column, own: Option<&Scope>) -> Result<Typed> {
        let name = shown(&column.name);
        match own.into_iter().chain(self.outer.iter().rev()).find_map(|scope| find_in(scope, column)) {
            Some(Some(field)) => Ok(field.read(self.cx)),
            Some(None) => self.cx.invalid(format!("column `{name}` must be in GROUP BY or in an aggregate")),
            None => self.cx.invalid(format!("column `{name}` cannot be used here")),
        }
    }

    fn call(&mut self, call: &ScalarFunction, scope: &Scope) -> Result<Term> {
        let (name, terms) = (call.func.name(), self.terms(&call.args, scope)?);
        let Some(name) = name.strip_prefix(SUBSTRAIT_PREFIX) else { return functions::call(self.cx, name, terms) };
        let arguments = terms.into_iter().map(|term| value_of(self.cx, term)).collect_vec();
        substrait_call(self.cx, name, &arguments).map(Term::Value)
    }

    /// A subquery in an expression. Copies of it over the same rows give one relation, which is then joined once.
    fn nested(&mut self, plan: &Arc<LogicalPlan>, scope: &Scope) -> Result<Relation> {
        // Only the ids of its columns show that a scope is of the same rows.
        if self.recent.0 != *scope || scope.iter().all(|(_, field)| field.is_none()) {
            self.recent = (scope.clone(), vec![]);
        }
        if let Some((_, relation)) = self.recent.1.iter().find(|(known, _)| known == plan) {
            return Ok(relation.clone());
        }
        let relation = self.subquery(plan, scope)?;
        self.recent.1.push((plan.clone(), relation.clone()));
        Ok(relation)
    }
}
