//! Rewrites the syntax tree so that DataFusion's binder takes it and keeps its meaning and its spans.

mod file_functions;
mod longhand;

use std::mem;
use std::ops::ControlFlow::{self, Continue};

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    Ident, Interval, Query, Select, UnaryOperator, Value, ValueWithSpan, VisitMut, VisitorMut, WindowType,
};

pub(super) use self::longhand::write_out;
use super::binder::is_aggregate_function;
use super::note::{NEGATED, Note, note_on, operator_of};
use super::source::Source;
use crate::Span;

/// Each note under an operator doubles the binder's work in typing it, so a taller expression goes without its span.
const MAX_NOTED_HEIGHT: usize = 6;

pub(super) fn take(expression: &mut Expr) -> Expr {
    mem::replace(expression, Expr::value(Value::Null))
}

/// The name that an identifier stands for.
pub(super) fn normalized(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

/// Settles the types of literals, and puts on expressions the notes that it returns.
pub(super) fn prepare(query: &mut Query, source: &Source) -> Vec<Note> {
    let mut pass = Prepare { source, notes: vec![], open: vec![] };
    let Continue(()) = query.visit(&mut pass);
    pass.notes
}

/// What has been seen of an expression's operands.
#[derive(Default)]
struct Covered {
    span: Option<Span>,
    height: usize,
}

struct Prepare<'a> {
    source: &'a Source<'a>,
    notes: Vec<Note>,
    /// The expressions that have been entered and not left.
    open: Vec<Covered>,
}

impl Prepare<'_> {
    fn cover(&mut self, span: Option<Span>) {
        if let (Some(Covered { span: open, .. }), Some(span)) = (self.open.last_mut(), span) {
            *open = Some(open.map_or(span, |it| Span { start: it.start.min(span.start), end: it.end.max(span.end) }));
        }
    }

    fn wrap(&mut self, expression: &mut Expr, span: Option<Span>, label: String) {
        let (left, right) = (take(expression).into(), Expr::value(Value::Null).into());
        *expression = Expr::BinaryOp { left, op: operator_of(self.notes.len()), right };
        self.notes.push(Note { span, label });
    }

    /// The parser keeps the places of names and values, but not of keywords, operators or parentheses.
    fn whole_span(&self, expression: &Expr, covered: Span) -> Span {
        let source = self.source;
        match expression {
            Expr::Nested(_) | Expr::Subquery(_) => source.balanced(covered, 1),
            Expr::Cast { kind: CastKind::DoubleColon, .. } => source.with_next(source.with_next(covered)),
            Expr::Cast { .. } | Expr::Substring { .. } | Expr::Extract { .. } | Expr::Exists { .. } => {
                source.with_previous(source.balanced(covered, 1))
            }
            Expr::Function(call) => match call.name.0.last().and_then(|name| source.span(name.as_ident()?.span)) {
                Some(name) if call.args != FunctionArguments::None => source.with_next(name),
                _ => covered,
            },
            Expr::Interval(interval) if interval.leading_field.is_some() => {
                source.with_next(source.with_previous(covered))
            }
            Expr::UnaryOp { .. } | Expr::TypedString(_) | Expr::Interval(_) => source.with_previous(covered),
            _ => source.balanced(covered, 0),
        }
    }
}

/// The binder's timestamps have nanoseconds, which cannot reach the year 2263.
fn settle_timestamp(ty: &mut DataType) {
    if let DataType::Timestamp(precision, _) = ty {
        precision.get_or_insert(6);
    }
}

/// In a frame the binder takes only the quoted form, and leaves one without a unit as if it were a plain number.
fn settle_interval(interval: &mut Interval) {
    let Expr::Value(ValueWithSpan { value, .. }) = &mut *interval.value else { return };
    if let Value::Number(digits, _) = value {
        *value = Value::SingleQuotedString(mem::take(digits));
    }
    if matches!(value, Value::SingleQuotedString(text) if text.trim().parse::<f64>().is_ok()) {
        interval.leading_field.get_or_insert(DateTimeField::Second);
    }
}

/// Without its parentheses.
pub(super) fn bare(mut expression: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expression {
        expression = inner;
    }
    expression
}

/// As [`bare`].
pub(super) fn unwrapped(mut expression: Expr) -> Expr {
    while let Expr::Nested(inner) = expression {
        expression = *inner;
    }
    expression
}

impl VisitorMut for Prepare<'_> {
    type Break = std::convert::Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        self.cover(self.source.span(select.select_token.0.span));
        Continue(())
    }

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Self::Break> {
        self.cover(self.source.span(ident.span));
        Continue(())
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<Self::Break> {
        self.cover(self.source.span(value.span));
        Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Self::Break> {
        self.open.push(Covered::default());
        if let Expr::Case { case_token, end_token, .. } = expression {
            self.cover(self.source.span(case_token.0.span.union(&end_token.0.span)));
        }
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Self::Break> {
        let Covered { span, height } = self.open.pop().unwrap_or_default();
        let span = span.map(|covered| self.whole_span(expression, covered));
        if let Some(parent) = self.open.last_mut() {
            parent.height = parent.height.max(height + usize::from(!matches!(expression, Expr::Nested(_))));
        }
        self.cover(span);
        if let Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } = expression
            && !matches!(**operand, Expr::Value(_) | Expr::Interval(_))
        {
            self.wrap(operand, None, NEGATED.into());
        }
        let label = match expression {
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) if digits.contains(['e', 'E']) => {
                let expr = Expr::value(Value::SingleQuotedString(digits.clone())).into();
                *expression =
                    Expr::Cast { kind: CastKind::Cast, expr, data_type: DataType::DoublePrecision, format: None };
                "float".into()
            }
            Expr::Cast { kind, data_type, .. } => {
                settle_timestamp(data_type);
                let is_lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                format!("{}{data_type}", if is_lenient { "try " } else { "" })
            }
            Expr::TypedString(literal) => {
                settle_timestamp(&mut literal.data_type);
                literal.data_type.to_string()
            }
            Expr::Subquery(_)
            | Expr::Exists { .. }
            | Expr::InSubquery { .. }
            | Expr::AnyOp { .. }
            | Expr::AllOp { .. } => {
                // The operand of ANY or ALL must stay a bare subquery.
                if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expression
                    && let Some((_, subquery)) = note_on(right)
                {
                    **right = take(subquery);
                }
                span.map(|span| self.source.text(span).to_string()).unwrap_or_default()
            }
            // The binder moves such a call away from what surrounds it, so its argument carries the note.
            Expr::Function(Function { name, args: FunctionArguments::List(list), over, .. })
                if over.is_some() || is_aggregate_function(&name.to_string()) =>
            {
                if matches!(list.args[..], [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)])
                    && over.is_some()
                    && name.to_string().eq_ignore_ascii_case("count")
                {
                    list.args = vec![FunctionArg::Unnamed(Expr::value(Value::Number("1".into(), false)).into())];
                }
                // The binder's own default rests on its guess of whether the key is unique.
                if let Some(WindowType::WindowSpec(window)) = over
                    && !window.order_by.is_empty()
                {
                    window.window_frame.get_or_insert_default();
                }
                if let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) = list.args.first_mut() {
                    self.wrap(argument, span, String::new());
                }
                return Continue(());
            }
            // The binder gives these a meaning by their form: aliases, positions, intervals and negative numbers.
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_) | Expr::Nested(_) => return Continue(()),
            Expr::Interval(interval) => {
                settle_interval(interval);
                return Continue(());
            }
            Expr::Tuple(_) | Expr::Wildcard(_) | Expr::QualifiedWildcard(..) => return Continue(()),
            Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => return Continue(()),
            Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, expr }
                if matches!(**expr, Expr::Value(_) | Expr::Interval(_)) =>
            {
                return Continue(());
            }
            // The binder's names have no parentheses, so `a AND (b OR c)` would have that of `a AND b OR c`.
            Expr::BinaryOp { left, op: BinaryOperator::And, right } if height <= MAX_NOTED_HEIGHT => {
                for operand in [left, right] {
                    if matches!(bare(operand), Expr::BinaryOp { op: BinaryOperator::Or, .. }) {
                        self.wrap(operand, None, String::new());
                    }
                }
                return Continue(());
            }
            Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. } => return Continue(()),
            _ if height > MAX_NOTED_HEIGHT => return Continue(()),
            _ => String::new(),
        };
        self.wrap(expression, span, label);
        Continue(())
    }
}
