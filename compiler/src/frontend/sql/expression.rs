//! Operators, conditionals and subqueries.

use itertools::Itertools;
use sqlparser::ast;
use sqlparser::ast::{
    BinaryOperator, CaseWhen, CastKind, CeilFloorKind, Expr, Query, TrimWhereField, TypedString, UnaryOperator,
    ValueWithSpan,
};

use super::Binder;
use super::literal::{Target, number};
use super::scope::Meaning;
use super::syntax::{bare, name_in, operands};
use crate::build::Typed;
use crate::build::coerce::is_number;
use crate::build::interval::{Term, negate, value_of};
use crate::build::logic::{equals_any, switch};
use crate::build::operand::as_condition;
use crate::build::relation::Relation;
use crate::build::subquery::{all_rows, any_row, exists, scalar_subquery};
use crate::functions::operators::Operator;
use crate::node::{Comparison, NodeId, Type};
use crate::{Error, Result, functions};

/// What to call a form of expression that we lack.
fn lacking_form(expression: &Expr) -> String {
    String::from(match expression {
        Expr::Collate { .. } => "COLLATE",
        Expr::Tuple(_) => "row values",
        Expr::Struct { .. } => "STRUCT(...), for which there is {'name': value}",
        Expr::JsonAccess { .. } => "a path after a colon",
        Expr::RLike { .. } => "RLIKE and REGEXP, for which there is the operator ~",
        Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => "ROLLUP, CUBE or GROUPING SETS inside another",
        Expr::BinaryOp { op: BinaryOperator::Xor, .. } => "XOR",
        Expr::BinaryOp { op, .. } => return format!("the operator {op}"),
        Expr::UnaryOp { op, .. } => return format!("the operator {op}"),
        other => return format!("the expression `{other}`"),
    })
}

fn is_parameter(expression: &Expr) -> bool {
    matches!(bare(expression), Expr::Value(ValueWithSpan { value: ast::Value::Placeholder(_), span: _ }))
}

impl<'q> Binder<'q> {
    /// An expression in a place that takes an interval too.
    pub fn term(&mut self, expression: &'q Expr) -> Result<Term> {
        // A literal stays one even if it is also a key, since some functions need that.
        if self.scope.level.merged.is_some()
            && !matches!(bare(expression), Expr::Value(_))
            && !self.uses_lambda_parameter(expression)
            && let Some(value) = self.scope.level.computed.get(&self.scope.fingerprint(expression))
        {
            return Ok(Term::Value(value.clone()));
        }
        match self.at(self.spans.get(expression), |this| this.form(expression)) {
            Err(Error::Unsupported(more)) => self.refused.extend(more),
            Err(Error::Invalid(_)) if self.has_stand_ins() => {}
            outcome => return outcome,
        }
        Ok(Term::Value(self.cx.null()))
    }

    pub fn terms(&mut self, all: impl IntoIterator<Item = &'q Expr>) -> Result<Vec<Term>> {
        all.into_iter().map(|expression| self.term(expression)).collect()
    }

    pub fn value(&mut self, expression: &'q Expr) -> Result<Typed> {
        let term = self.term(expression)?;
        Ok(self.cx.at(self.spans.get(expression), |cx| value_of(cx, term)))
    }

    pub fn values(&mut self, all: impl IntoIterator<Item = &'q Expr>) -> Result<Vec<Typed>> {
        all.into_iter().map(|expression| self.value(expression)).collect()
    }

    /// An expression that must be boolean.
    pub fn condition(&mut self, expression: &'q Expr) -> Result<NodeId> {
        let value = self.value(expression)?;
        self.cx.at(self.spans.get(expression), |cx| as_condition(cx, value))
    }

    fn form(&mut self, expression: &'q Expr) -> Result<Term> {
        use BinaryOperator::{Arrow, HashArrow, HashLongArrow, LongArrow};
        use ast::DateTimeField::NoDateTime;
        Ok(Term::Value(match expression {
            Expr::Nested(inner) | Expr::Named { expr: inner, name: _ } => return self.term(inner),
            _ if let Some(value) = self.nested_form(expression)? => value,
            _ if let Some(parts) = name_in(expression) => match self.scope.meaning(parts)? {
                Meaning::Column(column, distance) => self.scope.read(&mut self.cx, column, distance)?,
                Meaning::Item(at) => self.item(at)?,
            },
            Expr::Value(ValueWithSpan { value, span: _ }) => self.literal(value)?,
            Expr::Interval(interval) => return self.interval(interval),
            Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: _ }) => {
                let text = self.literal(&value.value)?;
                return Target::cast(&mut self.cx, text, data_type, false);
            }
            Expr::Cast { kind, expr, data_type: ast::DataType::JSON, format: None } => {
                let (text, lenient) = (self.value(expr)?, matches!(kind, CastKind::TryCast | CastKind::SafeCast));
                functions::json::cast(&mut self.cx, text, lenient)?
            }
            Expr::Cast { kind, expr, data_type, format: None } => {
                let (value, lenient) = (self.value(expr)?, matches!(kind, CastKind::TryCast | CastKind::SafeCast));
                return Target::cast(&mut self.cx, value, data_type, lenient);
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
                Expr::Value(ValueWithSpan { value: ast::Value::Number(digits, _), span: _ }) => {
                    number(&mut self.cx, &format!("-{digits}"))?
                }
                operand => return self.term(operand).and_then(|term| negate(&mut self.cx, term)),
            },
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => match self.term(expr)? {
                Term::Value(it)
                    if !it.arrow.is_null() && !is_number(it.ty()) && !matches!(it.ty(), Type::Timestamp(..)) =>
                {
                    return self.cx.invalid(format!("there is no operator + {}", it.ty()));
                }
                term => return Ok(term),
            },
            Expr::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Expr::Subquery(query) => self.subquery(query).and_then(|rows| scalar_subquery(&mut self.cx, rows))?,
            Expr::Function(call) => return self.call(expression, call),
            Expr::AtTimeZone { timestamp, time_zone } => return self.call_named("timezone", [&**time_zone, timestamp]),
            Expr::Position { expr, r#in } => return self.call_named("strpos", [&**r#in, expr]),
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(NoDateTime) } => {
                return self.call_named("ceil", [&**expr]);
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(NoDateTime) } => {
                return self.call_named("floor", [&**expr]);
            }
            Expr::Extract { field, syntax: _, expr } => {
                let arguments = vec![Term::Value(self.cx.literal(field.to_string().as_str())), self.term(expr)?];
                return functions::call(&mut self.cx, "date_part", arguments);
            }
            Expr::Substring { expr: _, substring_from, substring_for, special: _, shorthand } => {
                let mut arguments = self.terms(operands(expression))?;
                if let ([Term::Value(text), Term::Value(pattern)], false, None) =
                    (&arguments[..], shorthand, substring_for)
                    && !pattern.arrow.is_null()
                    && pattern.ty() == Type::Text
                {
                    return functions::regex::substring(&mut self.cx, text.clone(), pattern.clone()).map(Term::Value);
                }
                if substring_from.is_none() && substring_for.is_some() {
                    arguments.insert(1, Term::Value(self.cx.literal(1)));
                }
                return functions::call(&mut self.cx, "substr", arguments);
            }
            Expr::Overlay { .. } => return self.call_named("overlay", operands(expression)),
            Expr::Trim { trim_where, trim_what: _, expr: _, trim_characters: _ } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "btrim",
                };
                return self.call_named(name, operands(expression));
            }
            Expr::Exists { subquery, negated } => {
                let found = self.subquery(subquery).map(|rows| exists(&mut self.cx, &rows))?;
                self.cx.not_if(*negated, found)
            }
            Expr::InSubquery { expr, subquery, negated } => {
                let (value, rows) = (self.value(expr)?, self.subquery(subquery)?);
                any_row(&mut self.cx, value, Comparison::Equal, &rows).map(|found| self.cx.not_if(*negated, found))?
            }
            Expr::AnyOp { left, compare_op, right, is_some: _ } => self.quantified(left, compare_op, right, false)?,
            Expr::AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true)?,
            Expr::BinaryOp { left, op: op @ (Arrow | LongArrow | HashArrow | HashLongArrow), right } => {
                let json = self.value(left)?;
                return self.part_of_json(json, op, right);
            }
            _ if let Some((operator, negated)) = self.operator_of(expression)? => {
                let operand = |operand| {
                    let term = self.term(operand)?;
                    self.cx.at(self.spans.get(operand), |cx| operator.operand(cx, term))
                };
                let operands = operands(expression).into_iter().map(operand).try_collect()?;
                return operator.apply_or_negate(&mut self.cx, operands, negated);
            }
            _ => self.terms(operands(expression)).map(|_| self.refuse(lacking_form(expression)))?,
        }))
    }

    /// `->` and its kin. The parser binds `||` more tightly than them, where PostgreSQL goes from left to right.
    fn part_of_json(&mut self, json: Typed, operator: &BinaryOperator, path: &'q Expr) -> Result<Term> {
        if let Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } = path {
            let parts = vec![crate::deeper(|| self.part_of_json(json, operator, left))?, self.term(right)?];
            return Operator::Concat.apply(&mut self.cx, parts);
        }
        let path = self.value(path)?;
        functions::json::operator(&mut self.cx, &operator.to_string(), json, path).map(Term::Value)
    }

    /// The operator that an expression applies to its [`operands`], and whether it is negated.
    fn operator_of(&mut self, expression: &'q Expr) -> Result<Option<(Operator, bool)>> {
        Ok(Some(match expression {
            Expr::BinaryOp { left: _, op, right: _ } => return Ok(Operator::spelled(&op.to_string())),
            Expr::UnaryOp { op: UnaryOperator::Not, expr: _ } => (Operator::Not, false),
            Expr::IsDistinctFrom(..) => (Operator::Compare(Comparison::Same), true),
            Expr::IsNotDistinctFrom(..) => (Operator::Compare(Comparison::Same), false),
            Expr::IsNull(_) | Expr::IsNotNull(_) => (Operator::IsNull, matches!(expression, Expr::IsNotNull(_))),
            Expr::IsTrue(_) | Expr::IsNotTrue(_) => (Operator::IsTrue, matches!(expression, Expr::IsNotTrue(_))),
            Expr::IsFalse(_) | Expr::IsNotFalse(_) => (Operator::IsFalse, matches!(expression, Expr::IsNotFalse(_))),
            Expr::IsUnknown(_) => (Operator::IsUnknown, false),
            Expr::IsNotUnknown(_) => (Operator::IsUnknown, true),
            Expr::Between { expr: _, negated, low: _, high: _ } => (Operator::Between, *negated),
            Expr::InList { expr: _, list: _, negated } => (Operator::InList, *negated),
            Expr::Like { negated, any: false, expr: _, pattern: _, escape_char }
            | Expr::ILike { negated, any: false, expr: _, pattern: _, escape_char } => {
                let ignores_case = matches!(expression, Expr::ILike { .. });
                (Operator::Like { escape: self.escape(escape_char.as_deref())?, ignores_case }, *negated)
            }
            Expr::SimilarTo { negated, expr: _, pattern: _, escape_char } => {
                (Operator::SimilarTo { escape: self.escape(escape_char.as_deref())?, ignores_case: false }, *negated)
            }
            _ => return Ok(None),
        }))
    }

    /// `ANY` or `ALL`.
    fn quantified(
        &mut self,
        left: &'q Expr,
        operator: &BinaryOperator,
        right: &'q Expr,
        is_all: bool,
    ) -> Result<Typed> {
        let value = self.value(left)?;
        let comparison = match Operator::spelled(&operator.to_string()) {
            Some((Operator::Compare(comparison), _)) if comparison != Comparison::Same => comparison,
            _ => return Ok(self.refuse(format!("ANY and ALL with the operator {operator}"))),
        };
        Ok(match (comparison, right, is_all) {
            (_, Expr::Subquery(query), _) => {
                let (rows, test) = (self.subquery(query)?, if is_all { all_rows } else { any_row });
                test(&mut self.cx, value, comparison, &rows).map(|holds| self.cx.typed(holds))?
            }
            (Comparison::Equal, _, false) | (Comparison::NotEqual, _, true) if is_parameter(right) => {
                let list = self.value(right)?;
                equals_any(&mut self.cx, value, &list).map(|found| self.cx.not_if(is_all, found.node))?
            }
            _ if is_parameter(right) => {
                self.refuse("ANY or ALL over a parameter, other than = ANY($list) and <> ALL($list)")
            }
            _ => {
                let list = self.value(right)?;
                functions::lists::quantified(&mut self.cx, &value, comparison, &list, is_all)?
            }
        })
    }

    /// The escape character of a pattern. `ESCAPE ''` says that it has none.
    fn escape(&mut self, written: Option<&'q Expr>) -> Result<Option<char>> {
        let Some(written) = written else { return Ok(Some('\\')) };
        let text = self.value(written)?;
        match self.cx.text_of(text.node).and_then(|text| text.chars().at_most_one().ok()) {
            Some(escape) => Ok(escape),
            None => self.cx.invalid("ESCAPE takes one character in single quotes, or none"),
        }
    }

    fn case(&mut self, operand: Option<&'q Expr>, whens: &'q [CaseWhen], otherwise: Option<&'q Expr>) -> Result<Typed> {
        let (operand, mut arms) = (self.values(operand)?.pop(), vec![]);
        for CaseWhen { condition, result } in whens {
            let when = match operand {
                Some(_) => self.value(condition)?,
                None => self.condition(condition).map(|node| self.cx.typed(node))?,
            };
            arms.push((when, self.value(result)?));
        }
        let otherwise = self.values(otherwise)?.pop();
        switch(&mut self.cx, operand, arms, otherwise)
    }

    fn subquery(&mut self, query: &'q Query) -> Result<Relation> {
        if let Some(rows) = self.scope.level.subqueries.get(query) {
            return Ok(rows.clone());
        }
        let rows = self.query(query)?;
        self.scope.level.subqueries.insert(query, rows.clone());
        Ok(rows)
    }
}
