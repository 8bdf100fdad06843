//! The place in the text of each expression. The parser keeps those of names and values, but not of keywords,
//! operators or parentheses.

use std::convert::Infallible;
use std::ops::ControlFlow::{self, Continue};

use rustc_hash::FxHashMap;
use sqlparser::ast::{CastKind, Expr, FunctionArguments, Ident, Query, Select, ValueWithSpan, Visit, Visitor};

use super::source::Source;
use crate::Span;

/// An expression is known by its address, since equal ones may stand in several places.
pub struct Spans(FxHashMap<*const Expr, Span>);

impl Spans {
    pub fn of(query: &Query, source: &Source) -> Self {
        let mut pass = Measure { source, spans: FxHashMap::default(), open: vec![], calls: vec![] };
        let Continue(()) = Visit::visit(query, &mut pass);
        Self(pass.spans)
    }

    pub fn get(&self, expression: &Expr) -> Option<Span> {
        self.0.get(&std::ptr::from_ref(expression)).copied()
    }
}

struct Measure<'a> {
    source: &'a Source<'a>,
    spans: FxHashMap<*const Expr, Span>,
    /// What has been seen of each expression that has been entered and not left.
    open: Vec<Option<Span>>,
    /// For each mark of [`super::inline`] around the walk, the place of the call if it marks a function's body.
    calls: Vec<Option<Span>>,
}

impl Measure<'_> {
    fn cover(&mut self, span: Option<Span>) {
        if let (Some(open), Some(span)) = (self.open.last_mut(), span) {
            *open = Some(open.map_or(span, |it| Span { start: it.start.min(span.start), end: it.end.max(span.end) }));
        }
    }

    /// Widens the span of an expression's names and values over its own keywords.
    fn whole(&self, expression: &Expr, covered: Span) -> Span {
        let (source, inner) = (self.source, self.source.balanced(covered, 0));
        let words_after = |count| (0..count).fold(inner, |span, _| source.with_next(span));
        match expression {
            Expr::Nested(_) | Expr::Subquery(_) => source.balanced(covered, 1),
            Expr::Cast { kind: CastKind::DoubleColon, .. } => words_after(2),
            Expr::IsNull(_) | Expr::IsTrue(_) | Expr::IsFalse(_) | Expr::IsUnknown(_) => words_after(2),
            Expr::IsNotNull(_) | Expr::IsNotTrue(_) | Expr::IsNotFalse(_) | Expr::IsNotUnknown(_) => words_after(3),
            Expr::Cast { .. }
            | Expr::Substring { .. }
            | Expr::Extract { .. }
            | Expr::Exists { .. }
            | Expr::Trim { .. }
            | Expr::Position { .. }
            | Expr::Ceil { .. }
            | Expr::Floor { .. }
            | Expr::Overlay { .. } => source.with_previous(source.balanced(covered, 1)),
            Expr::Function(call) => match call.name.0.last().and_then(|name| source.span(name.as_ident()?.span)) {
                Some(name) if call.args != FunctionArguments::None => source.with_next(name),
                _ => covered,
            },
            Expr::Interval(interval) if interval.leading_field.is_some() => source.with_previous(words_after(1)),
            Expr::UnaryOp { .. } | Expr::TypedString(_) | Expr::Interval(_) => source.with_previous(covered),
            _ => inner,
        }
    }
}

impl Visitor for Measure<'_> {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        self.cover(self.source.span(select.select_token.0.span));
        Continue(())
    }

    fn pre_visit_ident(&mut self, ident: &Ident) -> ControlFlow<Infallible> {
        self.cover(self.source.span(ident.span));
        Continue(())
    }

    fn pre_visit_value(&mut self, value: &ValueWithSpan) -> ControlFlow<Infallible> {
        self.cover(self.source.span(value.span));
        Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Infallible> {
        self.open.push(None);
        match expression {
            Expr::Case { case_token, end_token, .. } => {
                self.cover(self.source.span(case_token.0.span.union(&end_token.0.span)))
            }
            Expr::Named { name, .. } => {
                self.calls.push(self.source.span(name.span).map(|it| self.source.with_next(it)))
            }
            _ => {}
        }
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Infallible> {
        let (covered, call) = (self.open.pop().flatten(), self.calls.last().copied().flatten());
        let span = call.or_else(|| Some(self.whole(expression, covered?)));
        self.calls.pop_if(|_| matches!(expression, Expr::Named { .. }));
        self.spans.extend(span.map(|span| (std::ptr::from_ref(expression), span)));
        self.cover(span);
        Continue(())
    }
}
