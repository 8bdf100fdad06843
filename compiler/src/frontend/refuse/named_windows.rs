//! Puts the definitions of a `WINDOW` clause into the calls that name them.

use std::convert::Infallible;
use std::mem;
use std::ops::ControlFlow::{self, Continue};

use datafusion_sql::sqlparser::ast::{
    Expr, Ident, NamedWindowExpr, OrderBy, Query, SetExpr, VisitMut, VisitorMut, WindowSpec, WindowType,
};

use crate::Diagnostic;
use crate::frontend::source::Source;
use crate::frontend::syntax::normalized;

/// Does so for the selects of one query, but not for its subqueries. Returns what is wrong.
pub(super) fn write_out(query: &mut Query, source: &Source) -> Vec<Diagnostic> {
    let mut pass = Definitions { source, known: vec![], depth: 0, problems: vec![] };
    pass.body(&mut query.body, query.order_by.as_mut());
    pass.problems
}

struct Definitions<'a> {
    source: &'a Source<'a>,
    known: Vec<(String, WindowSpec)>,
    /// The number of subqueries that the walk is in.
    depth: usize,
    problems: Vec<Diagnostic>,
}

fn naming(name: Ident) -> WindowSpec {
    WindowSpec { window_name: Some(name), partition_by: vec![], order_by: vec![], window_frame: None }
}

impl Definitions<'_> {
    fn body(&mut self, body: &mut SetExpr, order: Option<&mut OrderBy>) {
        match body {
            SetExpr::SetOperation { left, right, .. } => {
                [left, right].into_iter().for_each(|side| self.body(side, None))
            }
            SetExpr::Select(select) => {
                self.known.clear();
                for definition in mem::take(&mut select.named_window) {
                    let spec = self.complete(match definition.1 {
                        NamedWindowExpr::NamedWindow(other) => naming(other),
                        NamedWindowExpr::WindowSpec(spec) => spec,
                    });
                    if self.known.iter().any(|(name, _)| *name == normalized(&definition.0)) {
                        self.problem(&definition.0, "is defined twice");
                    }
                    self.known.push((normalized(&definition.0), spec));
                }
                let Continue(()) = select.projection.visit(self);
                let Continue(()) = select.distinct.visit(self);
                let Continue(()) = select.qualify.visit(self);
                order.into_iter().for_each(|order| _ = order.visit(self));
            }
            _ => {}
        }
    }

    fn problem(&mut self, name: &Ident, what: &str) {
        self.problems.push(Diagnostic::new(format!("window `{}` {what}", name.value)).at(self.source.span(name.span)));
    }

    /// Adds what a window takes over from the one that it names.
    fn complete(&mut self, mut own: WindowSpec) -> WindowSpec {
        let Some(name) = own.window_name.take() else { return own };
        let Some((_, base)) = self.known.iter().find(|(known, _)| *known == normalized(&name)).cloned() else {
            self.problem(&name, "is not defined");
            return own;
        };
        let adds_frame = own.window_frame.is_some() && base.window_frame.is_some();
        if !own.partition_by.is_empty() || (!own.order_by.is_empty() && !base.order_by.is_empty()) || adds_frame {
            self.problem(&name, "can only be given an ORDER BY or a frame that it lacks");
        }
        let order_by = if own.order_by.is_empty() { base.order_by } else { own.order_by };
        WindowSpec { order_by, window_frame: own.window_frame.or(base.window_frame), ..base }
    }
}

impl VisitorMut for Definitions<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        if let (Expr::Function(call), 0) = (expression, self.depth) {
            call.over = call.over.take().map(|over| {
                WindowType::WindowSpec(self.complete(match over {
                    WindowType::NamedWindow(name) => naming(name),
                    WindowType::WindowSpec(spec) => spec,
                }))
            });
        }
        Continue(())
    }
}
