//! The expressions other than calls and literals.

use datafusion_common::Column;
use datafusion_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion_expr::{Case, Expr, Operator, Subquery, placeholder, try_cast};
use substrait_prost::expression::cast::FailureBehavior;
use substrait_prost::expression::field_reference::{ReferenceType, RootType};
use substrait_prost::expression::subquery::SubqueryType;
use substrait_prost::expression::subquery::set_comparison::{ComparisonOp, ReductionOp};
use substrait_prost::expression::subquery::set_predicate::PredicateOp;
use substrait_prost::expression::{Cast, FieldReference, RexType, reference_segment};
use substrait_prost::r#type::Kind;
use substrait_prost::{DynamicParameter, Expression, Rel};

use super::{Reader, column_at, kind_of, literal, required, types};
use crate::Result;
use crate::frontend::foreign::build::null;
use crate::frontend::foreign::calls::cast;
use crate::frontend::foreign::{lacking, wrong};

impl Reader<'_, '_> {
    pub(super) fn expression(&mut self, expression: &Expression, columns: &[Column]) -> Result<Expr> {
        self.builder.enter()?;
        let value = self.of_kind(required(expression.rex_type.as_ref(), "the kind of an expression")?, columns)?;
        self.builder.leave();
        Ok(value)
    }

    pub(super) fn expressions<'e>(
        &mut self,
        all: impl IntoIterator<Item = &'e Expression>,
        columns: &[Column],
    ) -> Result<Vec<Expr>> {
        all.into_iter().map(|expression| self.expression(expression, columns)).collect()
    }

    pub(super) fn operand(&mut self, operand: Option<&Expression>, columns: &[Column]) -> Result<Expr> {
        self.expression(required(operand, "an operand")?, columns)
    }

    fn of_kind(&mut self, kind: &RexType, columns: &[Column]) -> Result<Expr> {
        match kind {
            RexType::Literal(value) => literal::read(value),
            RexType::Selection(reference) => self.field(reference, columns).map(Expr::Column),
            RexType::ScalarFunction(call) => self.scalar_function(call, columns),
            RexType::WindowFunction(call) => self.window(call, columns),
            RexType::Cast(cast) => self.cast(cast, columns),
            RexType::DynamicParameter(parameter) => self.parameter(parameter),
            RexType::Subquery(it) => {
                self.of_subquery(required(it.subquery_type.as_ref(), "the kind of a subquery")?, columns)
            }
            RexType::SingularOrList(list) => Ok(self
                .operand(list.value.as_deref(), columns)?
                .in_list(self.expressions(&list.options, columns)?, false)),
            RexType::IfThen(choice) => {
                let (mut operand, mut arms) = (None, vec![]);
                for arm in &choice.ifs {
                    let when = self.operand(arm.r#if.as_ref(), columns)?;
                    match &arm.then {
                        // DataFusion writes the operand of a CASE so.
                        None if operand.is_none() && arms.is_empty() && choice.ifs.len() > 1 => operand = Some(when),
                        then => arms.push((when, self.operand(then.as_ref(), columns)?)),
                    }
                }
                self.case(operand, arms, choice.r#else.as_deref(), columns)
            }
            RexType::SwitchExpression(switch) => {
                let (operand, mut arms) = (self.operand(switch.r#match.as_deref(), columns)?, vec![]);
                for arm in &switch.ifs {
                    let when = literal::read(required(arm.r#if.as_ref(), "a value of a switch")?)?;
                    arms.push((when, self.operand(arm.then.as_ref(), columns)?));
                }
                self.case(Some(operand), arms, switch.r#else.as_deref(), columns)
            }
            other => lacking(format!("expressions of the kind {}", kind_of(other))),
        }
    }

    fn case(
        &mut self,
        operand: Option<Expr>,
        arms: Vec<(Expr, Expr)>,
        otherwise: Option<&Expression>,
        columns: &[Column],
    ) -> Result<Expr> {
        let otherwise = otherwise.map_or(Ok(null()), |otherwise| self.expression(otherwise, columns))?;
        if arms.is_empty() {
            return Ok(otherwise);
        }
        let arms = arms.into_iter().map(|(when, then)| (when.into(), then.into())).collect();
        Ok(Expr::Case(Case::new(operand.map(Box::new), arms, Some(otherwise.into()))))
    }

    fn field(&mut self, reference: &FieldReference, columns: &[Column]) -> Result<Column> {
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
            None | Some(RootType::RootReference(_)) => column_at(columns, position),
            Some(RootType::OuterReference(outer)) => {
                let (steps, enclosing) = (outer.steps_out as usize, self.outer.len());
                if !(1..=enclosing).contains(&steps) {
                    return wrong(format!("a reference goes {steps} steps out of {enclosing} subqueries"));
                }
                self.builder.outermost_used = self.builder.outermost_used.min(enclosing - steps);
                column_at(&self.outer[enclosing - steps], position)
            }
            Some(other) => lacking(format!("references into the kind {}", kind_of(other))),
        }
    }

    fn cast(&mut self, it: &Cast, columns: &[Column]) -> Result<Expr> {
        let (value, ty) =
            (self.operand(it.input.as_deref(), columns)?, required(it.r#type.as_ref(), "the type of a cast")?);
        let length = value.as_literal().and_then(|it| it.try_as_str()?).map(|text| text.chars().count() as i64);
        let is_null = value.as_literal().is_some_and(|it| it.is_null());
        let fits = match &ty.kind {
            Some(Kind::Varchar(limited)) => length.is_some_and(|length| length <= limited.length.into()),
            Some(Kind::FixedChar(fixed)) => length == Some(fixed.length.into()),
            Some(Kind::FixedBinary(_)) => false,
            _ => true,
        };
        match it.failure_behavior() {
            _ if !fits && !is_null => lacking("a cast to a string of limited length"),
            FailureBehavior::ReturnNull => Ok(try_cast(value, types::arrow(ty)?)),
            FailureBehavior::ThrowException | FailureBehavior::Unspecified => Ok(cast(value, &types::arrow(ty)?)),
        }
    }

    fn parameter(&mut self, parameter: &DynamicParameter) -> Result<Expr> {
        let anchor = parameter.parameter_reference;
        let value = match self.plan.parameter_bindings.iter().find(|binding| binding.parameter_anchor == anchor) {
            Some(binding) => literal::read(required(binding.value.as_ref(), "the value of a bound parameter")?)?,
            None => placeholder(format!("${anchor}")),
        };
        match &parameter.r#type {
            Some(ty) => Ok(cast(value, &types::arrow(ty)?)),
            None => Ok(value),
        }
    }

    fn subquery(&mut self, relation: Option<&Rel>, columns: &[Column]) -> Result<Subquery> {
        self.outer.push(columns.into());
        let rows = self.relation(relation)?;
        self.outer.pop();
        self.builder.subquery(rows)
    }

    fn of_subquery(&mut self, kind: &SubqueryType, columns: &[Column]) -> Result<Expr> {
        Ok(match kind {
            SubqueryType::Scalar(it) => Expr::ScalarSubquery(self.subquery(it.input.as_deref(), columns)?),
            SubqueryType::InPredicate(it) => {
                let [needle] = &it.needles[..] else {
                    return lacking(format!("IN with {} values on its left", it.needles.len()));
                };
                let needle = self.expression(needle, columns)?;
                Expr::InSubquery(InSubquery::new(needle.into(), self.subquery(it.haystack.as_deref(), columns)?, false))
            }
            SubqueryType::SetPredicate(it) => match it.predicate_op() {
                PredicateOp::Exists => Expr::Exists(datafusion_expr::expr::Exists::new(
                    self.subquery(it.tuples.as_deref(), columns)?,
                    false,
                )),
                other => return lacking(other.as_str_name()),
            },
            SubqueryType::SetComparison(it) => {
                let op = match it.comparison_op() {
                    ComparisonOp::Eq => Operator::Eq,
                    ComparisonOp::Ne => Operator::NotEq,
                    ComparisonOp::Lt => Operator::Lt,
                    ComparisonOp::Le => Operator::LtEq,
                    ComparisonOp::Gt => Operator::Gt,
                    ComparisonOp::Ge => Operator::GtEq,
                    ComparisonOp::Unspecified => return wrong("the operator of a set comparison is missing"),
                };
                let quantifier = match it.reduction_op() {
                    ReductionOp::Any => SetQuantifier::Any,
                    ReductionOp::All => SetQuantifier::All,
                    ReductionOp::Unspecified => return wrong("the reduction of a set comparison is missing"),
                };
                let expr = self.operand(it.left.as_deref(), columns)?.into();
                Expr::SetComparison(SetComparison {
                    expr,
                    subquery: self.subquery(it.right.as_deref(), columns)?,
                    op,
                    quantifier,
                })
            }
        })
    }
}
