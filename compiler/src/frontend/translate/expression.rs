//! Operators, conditionals and subqueries.

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::SetQuantifier;
use datafusion_expr::{BinaryExpr, Case, Cast, Expr, Operator, TryCast};
use itertools::Itertools;

use super::arithmetic::interval::{Term, may_be_interval};
use super::scope::Scope;
use super::text::pattern::Dialect;
use super::{Translator, Typed};
use crate::Result;
use crate::frontend::note::Note;
use crate::node::{Arithmetic, Comparison, NodeId, Op, Scalar, Type, Value};

pub(super) fn comparison_of(operator: Operator) -> Option<Comparison> {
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

impl Translator<'_> {
    pub(super) fn expression(&mut self, expression: &Expr, scope: &Scope) -> Result<Typed> {
        let Some((note, inner)) = Note::on(expression) else {
            return crate::deeper(|| self.unnoted(expression, scope));
        };
        let around = self.span;
        self.span = note.span.or(around);
        let value = match inner {
            // The binder drops a length and a zone from a cast's type. The label has the type as it was written.
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
                if let DataType::Timestamp(unit, _) = *field.data_type() =>
            {
                let lenient = matches!(inner, Expr::TryCast(_));
                let value = crate::deeper(|| self.expression(expr, scope));
                value.and_then(|value| self.cast_to_timestamp(value, unit, &note.label, lenient))
            }
            Expr::Cast(_) | Expr::TryCast(_) => {
                self.expression(inner, scope).and_then(|value| self.as_written(value, &note.label))
            }
            _ => self.expression(inner, scope),
        };
        self.span = around;
        value
    }

    /// An expression that must be boolean.
    pub(super) fn condition(&mut self, expression: &Expr, scope: &Scope) -> Result<NodeId> {
        let value = self.expression(expression, scope)?;
        Ok(self.boolean(value, expression)?.node)
    }

    /// The same, for the value that the expression has already been given.
    pub(super) fn boolean(&mut self, value: Typed, expression: &Expr) -> Result<Typed> {
        let value = self.adapt(value, &DataType::Boolean)?;
        if value.ty() != Type::Bool {
            let column = expression.spans().and_then(|spans| self.source.bound_span(spans.first()?));
            self.span = Note::on(expression).and_then(|(note, _)| note.span).or(column).or(self.span);
            return self.invalid(format!("a condition must be boolean, not {}", value.ty()));
        }
        Ok(value)
    }

    fn unnoted(&mut self, expression: &Expr, scope: &Scope) -> Result<Typed> {
        let (test, negated) = match expression {
            _ if may_be_interval(expression) => return self.term(expression, scope).map(|term| self.value_of(term)),
            Expr::Alias(alias) => return self.expression(&alias.expr, scope),
            Expr::Column(column) => return self.column(column, scope),
            Expr::OuterReferenceColumn(_, column) => return self.outer_column(column),
            Expr::Literal(value, _) => return Ok(self.literal(value)),
            Expr::Placeholder(it) => return Ok(self.parameter(it.id.trim_start_matches('$'))),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if matches!(op, Operator::And | Operator::Or) => {
                let operands = [self.condition(left, scope)?, self.condition(right, scope)?];
                (if *op == Operator::And { self.dag.and(operands) } else { self.dag.or(operands) }, false)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let terms = vec![self.term(left, scope)?, self.term(right, scope)?];
                let operands = self.ordered(terms, comparison_of(*op).is_some())?;
                return self.binary(operands[0].clone(), *op, operands[1].clone());
            }
            Expr::Case(case) => return self.case(case, scope),
            Expr::ScalarFunction(call) => return self.call(call, scope),
            Expr::Cast(cast) => {
                let value = self.expression(&cast.expr, scope)?;
                return self.coerce(value, cast.field.data_type());
            }
            Expr::TryCast(cast) => {
                let value = self.expression(&cast.expr, scope)?;
                return self.cast_to(value, cast.field.data_type(), true);
            }
            Expr::ScalarSubquery(subquery) => {
                let (mut relation, value) = self.one_column(&subquery.subquery, scope)?;
                let column = self.materialize(&mut relation, [("value", value.clone())])[0];
                return Ok(Typed { node: self.add_fallible(Op::ScalarSubquery(column), [relation.node]), ..value });
            }
            Expr::Not(operand) => (self.condition(operand, scope)?, true),
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => {
                let term = self.term(operand, scope)?;
                let operand = self.ordered(vec![term], true)?[0].node;
                (self.dag.is_null(operand), matches!(expression, Expr::IsNotNull(_)))
            }
            Expr::IsUnknown(operand) | Expr::IsNotUnknown(operand) => {
                let operand = self.condition(operand, scope)?;
                (self.dag.is_null(operand), matches!(expression, Expr::IsNotUnknown(_)))
            }
            Expr::IsTrue(operand) | Expr::IsNotTrue(operand) => {
                let operand = self.condition(operand, scope)?;
                (self.dag.is_true(operand), matches!(expression, Expr::IsNotTrue(_)))
            }
            Expr::IsFalse(operand) | Expr::IsNotFalse(operand) => {
                let operand = self.condition(operand, scope)?;
                let opposite = self.dag.not(operand);
                (self.dag.is_true(opposite), matches!(expression, Expr::IsNotFalse(_)))
            }
            Expr::Between(between) => {
                let parts = [&between.expr, &between.low, &between.high].into_iter();
                let terms: Vec<Term> = parts.map(|part| self.term(part, scope)).try_collect()?;
                let operands = self.ordered(terms, true)?;
                let [value, low, high] = [0, 1, 2].map(|at| operands[at].clone());
                let above = self.compare(Comparison::GreaterOrEqual, value.clone(), low)?;
                let below = self.compare(Comparison::LessOrEqual, value, high)?;
                (self.dag.and([above, below]), between.negated)
            }
            Expr::InList(list) => {
                let all = [&*list.expr].into_iter().chain(&list.list);
                let values = all.map(|item| self.expression(item, scope)).try_collect()?;
                let operands = self.comparable(values)?;
                let test =
                    if list.list.is_empty() { self.dag.literal(false) } else { self.dag.add(Op::InList, operands) };
                (test, list.negated)
            }
            Expr::Like(like) => (self.like(like, scope)?, like.negated),
            Expr::SimilarTo(like) => (self.similar_to(like, scope)?, like.negated),
            Expr::Exists(exists) => {
                let relation = self.nested(&exists.subquery.subquery, scope)?;
                (self.add_fallible(Op::Exists, [relation.node]), exists.negated)
            }
            Expr::InSubquery(it) => (self.any_row(&it.expr, Operator::Eq, &it.subquery.subquery, scope)?, it.negated),
            Expr::SetComparison(it) => {
                // A comparison holds for all rows if its opposite holds for none.
                let is_all = it.quantifier == SetQuantifier::All;
                let operator = if is_all { it.op.negate().unwrap_or(it.op) } else { it.op };
                (self.any_row(&it.expr, operator, &it.subquery.subquery, scope)?, is_all)
            }
            Expr::GroupingSet(_) => return Ok(self.lacking("ROLLUP, CUBE or GROUPING SETS inside another")),
            Expr::AggregateFunction(call) => return self.invalid(format!("{} is not allowed here", call.func.name())),
            other => return Ok(self.lacking(format!("expressions of the kind {}", other.variant_name()))),
        };
        Ok(Typed { node: if negated { self.dag.not(test) } else { test }, arrow: DataType::Boolean })
    }

    fn literal(&mut self, value: &ScalarValue) -> Typed {
        let arrow = value.data_type();
        if arrow.is_null() {
            return self.null();
        }
        let converted = value.to_array().ok().and_then(|array| Value::from_array(&array).ok()?.pop());
        match (Type::from_arrow(&arrow), converted) {
            (Some(ty), Some(value)) => Typed { node: self.dag.literal(Scalar { ty, value }), arrow },
            _ => self.lacking(format!("values of type {arrow}")),
        }
    }

    fn binary(&mut self, left: Typed, op: Operator, right: Typed) -> Result<Typed> {
        let node = match (op, comparison_of(op)) {
            (_, Some(comparison)) => self.compare(comparison, left, right)?,
            (Operator::IsNotDistinctFrom, _) => self.compare(Comparison::Same, left, right)?,
            (Operator::IsDistinctFrom, _) => {
                let same = self.compare(Comparison::Same, left, right)?;
                self.dag.not(same)
            }
            (Operator::Multiply, _) => return self.arithmetic(Arithmetic::Multiply, left, right),
            (Operator::Divide, _) => return self.arithmetic(Arithmetic::Divide, left, right),
            (Operator::Modulo, _) => return self.arithmetic(Arithmetic::Remainder, left, right),
            (Operator::StringConcat, _) => return self.concat(vec![left, right], false),
            (Operator::RegexMatch | Operator::RegexIMatch | Operator::RegexNotMatch | Operator::RegexNotIMatch, _) => {
                let ignores_case = matches!(op, Operator::RegexIMatch | Operator::RegexNotIMatch);
                let found = self.search(left, &right, if ignores_case { "i" } else { "" }, Dialect::Postgres)?;
                if matches!(op, Operator::RegexMatch | Operator::RegexIMatch) { found } else { self.dag.not(found) }
            }
            _ => return Ok(self.lacking(format!("the operator {op}"))),
        };
        Ok(self.typed(node))
    }

    fn case(&mut self, case: &Case, scope: &Scope) -> Result<Typed> {
        let operand = case.expr.as_ref().map(|operand| self.expression(operand, scope)).transpose()?;
        let (mut conditions, mut results) = (vec![], vec![]);
        for (when, then) in &case.when_then_expr {
            conditions.push(match &operand {
                Some(operand) => {
                    let when = self.expression(when, scope)?;
                    self.compare(Comparison::Equal, operand.clone(), when)?
                }
                None => self.condition(when, scope)?,
            });
            results.push(self.expression(then, scope)?);
        }
        results.push(match &case.else_expr {
            Some(otherwise) => self.expression(otherwise, scope)?,
            None => self.null(),
        });
        let (results, arrow) = self.unify(results)?;
        Ok(Typed { node: self.dag.add(Op::Case, conditions.into_iter().interleave(results)), arrow })
    }
}
