//! The expressions other than calls and literals.

use substrait_prost::expression::cast::FailureBehavior;
use substrait_prost::expression::field_reference::{ReferenceType, RootType};
use substrait_prost::expression::subquery::SubqueryType;
use substrait_prost::expression::subquery::set_comparison::{ComparisonOp, ReductionOp};
use substrait_prost::expression::subquery::set_predicate::PredicateOp;
use substrait_prost::expression::{Cast, FieldReference, RexType, reference_segment};
use substrait_prost::r#type::Kind;
use substrait_prost::{DynamicParameter, Expression, Rel};

use super::{Reader, field_at, kind_of, literal, required, types};
use crate::Result;
use crate::build::Typed;
use crate::build::interval::{Term, cast_term, value_of};
use crate::build::logic::switch;
use crate::build::operand::as_condition;
use crate::build::relation::{Field, Relation};
use crate::build::subquery::{all_rows, any_row, exists, scalar_subquery};
use crate::frontend::import::{lacking, wrong};
use crate::functions::operators::Operator;
use crate::node::{Comparison, NodeId, Value};

impl Reader<'_> {
    /// An expression in a place that takes an interval too.
    pub(super) fn term(&mut self, expression: &Expression, fields: &[Field]) -> Result<Term> {
        let kind = required(expression.rex_type.as_ref(), "the kind of an expression")?;
        self.nested(1, |this| this.of_kind(kind, fields))
    }

    pub(super) fn terms<'e>(
        &mut self,
        all: impl IntoIterator<Item = &'e Expression>,
        fields: &[Field],
    ) -> Result<Vec<Term>> {
        all.into_iter().map(|expression| self.term(expression, fields)).collect()
    }

    pub(super) fn value(&mut self, expression: &Expression, fields: &[Field]) -> Result<Typed> {
        self.term(expression, fields).map(|term| value_of(self.cx, term))
    }

    pub(super) fn operand(&mut self, operand: Option<&Expression>, fields: &[Field]) -> Result<Typed> {
        self.value(required(operand, "an operand")?, fields)
    }

    pub(super) fn condition(&mut self, expression: &Expression, fields: &[Field]) -> Result<NodeId> {
        self.value(expression, fields).and_then(|value| as_condition(self.cx, value))
    }

    fn of_kind(&mut self, kind: &RexType, fields: &[Field]) -> Result<Term> {
        Ok(Term::Value(match kind {
            RexType::Literal(value) => return literal::read(self.cx, value),
            RexType::ScalarFunction(call) => return self.scalar_function(call, fields),
            RexType::Cast(cast) => return self.cast(cast, fields),
            RexType::DynamicParameter(parameter) => return self.parameter(parameter),
            RexType::SingularOrList(list) => {
                let value = required(list.value.as_deref(), "an operand")?;
                let operands = self.terms([value].into_iter().chain(&list.options), fields)?;
                return Operator::InList.apply(self.cx, operands);
            }
            RexType::Selection(reference) => self.field(reference, fields)?.read(self.cx),
            RexType::WindowFunction(call) => match self.walk.windows.remove(&std::ptr::from_ref(call)) {
                Some(value) => value,
                None => return wrong("a window function is outside a projection, or within another"),
            },
            RexType::Subquery(it) => {
                self.of_subquery(required(it.subquery_type.as_ref(), "the kind of a subquery")?, fields)?
            }
            RexType::IfThen(choice) => {
                let (mut operand, mut arms) = (None, vec![]);
                for arm in &choice.ifs {
                    let when = self.operand(arm.r#if.as_ref(), fields)?;
                    match &arm.then {
                        // DataFusion writes the operand of a CASE so.
                        None if operand.is_none() && arms.is_empty() && choice.ifs.len() > 1 => operand = Some(when),
                        then => arms.push((when, self.operand(then.as_ref(), fields)?)),
                    }
                }
                let otherwise = choice.r#else.as_ref().map(|it| self.value(it, fields)).transpose()?;
                switch(self.cx, operand, arms, otherwise)?
            }
            RexType::SwitchExpression(choice) => {
                let (operand, mut arms) = (self.operand(choice.r#match.as_deref(), fields)?, vec![]);
                for arm in &choice.ifs {
                    let when = literal::read(self.cx, required(arm.r#if.as_ref(), "a value of a switch")?)?;
                    arms.push((value_of(self.cx, when), self.operand(arm.then.as_ref(), fields)?));
                }
                let otherwise = choice.r#else.as_ref().map(|it| self.value(it, fields)).transpose()?;
                switch(self.cx, Some(operand), arms, otherwise)?
            }
            other => return lacking(format!("expressions of the kind {}", kind_of(other))),
        }))
    }

    pub(super) fn field(&self, reference: &FieldReference, fields: &[Field]) -> Result<Field> {
        let position = match required(reference.reference_type.as_ref(), "the field of a reference")? {
            ReferenceType::DirectReference(segment) => {
                match required(segment.reference_type.as_ref(), "the field of a reference")? {
                    reference_segment::ReferenceType::StructField(field) if field.child.is_none() => field.field,
                    _ => return lacking("access to a part of a nested value"),
                }
            }
            ReferenceType::MaskedReference(_) => return lacking("masked references"),
        };
        match &reference.root_type {
            None | Some(RootType::RootReference(_)) => field_at(fields, position),
            Some(RootType::OuterReference(outer)) => {
                let (steps, enclosing) = (outer.steps_out as usize, self.walk.outer.len());
                if !(1..=enclosing).contains(&steps) {
                    return wrong(format!("a reference goes {steps} steps out of {enclosing} subqueries"));
                }
                field_at(&self.walk.outer[enclosing - steps], position)
            }
            Some(other) => lacking(format!("references into the kind {}", kind_of(other))),
        }
    }

    fn cast(&mut self, it: &Cast, fields: &[Field]) -> Result<Term> {
        let (value, ty) =
            (self.operand(it.input.as_deref(), fields)?, required(it.r#type.as_ref(), "the type of a cast")?);
        let length = self.cx.text_of(value.node).map(|text| text.chars().count() as i64);
        let fits = match &ty.kind {
            _ if self.cx.literal_of(value.node).is_some_and(|it| it.value == Value::Null) => true,
            Some(Kind::Varchar(limited)) => length.is_some_and(|length| length <= limited.length.into()),
            Some(Kind::FixedChar(fixed)) => length == Some(fixed.length.into()),
            Some(Kind::FixedBinary(_)) => false,
            _ => true,
        };
        if !fits {
            return lacking("a cast to a string of limited length");
        }
        cast_term(self.cx, Term::Value(value), &types::arrow(ty)?, it.failure_behavior() == FailureBehavior::ReturnNull)
    }

    fn parameter(&mut self, parameter: &DynamicParameter) -> Result<Term> {
        let anchor = parameter.parameter_reference;
        let value = match self.plan.parameter_bindings.iter().find(|binding| binding.parameter_anchor == anchor) {
            Some(it) => literal::read(self.cx, required(it.value.as_ref(), "the value of a bound parameter")?)?,
            None => Term::Value(self.cx.parameter(&anchor.to_string())),
        };
        match &parameter.r#type {
            Some(ty) => cast_term(self.cx, value, &types::arrow(ty)?, false),
            None => Ok(value),
        }
    }

    fn subquery(&mut self, relation: Option<&Rel>, fields: &[Field]) -> Result<Relation> {
        self.walk.outer.push(fields.into());
        let rows = self.relation(relation)?;
        self.walk.outer.pop();
        Ok(rows)
    }

    fn of_subquery(&mut self, kind: &SubqueryType, fields: &[Field]) -> Result<Typed> {
        let test = match kind {
            SubqueryType::Scalar(it) => {
                return self.subquery(it.input.as_deref(), fields).and_then(|rows| scalar_subquery(self.cx, rows));
            }
            SubqueryType::InPredicate(it) => {
                let [needle] = &it.needles[..] else {
                    return lacking(format!("IN with {} values on its left", it.needles.len()));
                };
                let (value, rows) = (self.value(needle, fields)?, self.subquery(it.haystack.as_deref(), fields)?);
                any_row(self.cx, value, Comparison::Equal, &rows)?
            }
            SubqueryType::SetPredicate(it) => match it.predicate_op() {
                PredicateOp::Exists => {
                    self.subquery(it.tuples.as_deref(), fields).map(|rows| exists(self.cx, &rows))?
                }
                other => return lacking(other.as_str_name()),
            },
            SubqueryType::SetComparison(it) => {
                let comparison = match it.comparison_op() {
                    ComparisonOp::Eq => Comparison::Equal,
                    ComparisonOp::Ne => Comparison::NotEqual,
                    ComparisonOp::Lt => Comparison::Less,
                    ComparisonOp::Le => Comparison::LessOrEqual,
                    ComparisonOp::Gt => Comparison::Greater,
                    ComparisonOp::Ge => Comparison::GreaterOrEqual,
                    ComparisonOp::Unspecified => return wrong("the operator of a set comparison is missing"),
                };
                let test = match it.reduction_op() {
                    ReductionOp::Any => any_row,
                    ReductionOp::All => all_rows,
                    ReductionOp::Unspecified => return wrong("the reduction of a set comparison is missing"),
                };
                let (value, rows) =
                    (self.operand(it.left.as_deref(), fields)?, self.subquery(it.right.as_deref(), fields)?);
                test(self.cx, value, comparison, &rows)?
            }
        };
        Ok(self.cx.typed(test))
    }
}
