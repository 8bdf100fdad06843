//! Tells whether two expressions of a query are the same one, as a select item and a key of `GROUP BY` may be.

use std::convert::Infallible;
use std::ops::ControlFlow::{self, Continue};

use itertools::Itertools;
use sqlparser::ast;
use sqlparser::ast::{CastKind, Expr, Ident, ObjectName, Query, VisitMut, VisitorMut};

use super::Scope;
use super::lookup::Meaning;
use crate::frontend::sql::literal::Target;
use crate::frontend::sql::syntax::{dotted, name_in, normalized, operands, take};
use crate::functions;

/// An expression without its parentheses and spelling, and with what each name means in place of the name.
///
/// Nodes would not serve: two columns of a subquery may have one id, and yet be different keys of a `ROLLUP`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Fingerprint(Expr);

impl Fingerprint {
    /// That of a column which merges several is that of their `coalesce`.
    pub fn of_column(origins: &[usize], distance: usize) -> Self {
        let origin = |at: &usize| Expr::value(ast::Value::Placeholder(format!("field {at} of level {distance}")));
        Self(origins.iter().map(origin).exactly_one().unwrap_or_else(|all| Expr::Tuple(all.collect())))
    }

    /// Whether it has more than so many expressions in it.
    pub fn is_larger_than(&self, mut parts: usize) -> bool {
        let count = |_: &Expr| {
            parts.checked_sub(1).map_or(ControlFlow::Break(()), |left| {
                parts = left;
                Continue(())
            })
        };
        ast::visit_expressions(&self.0, count).is_break()
    }

    pub fn syntax(&self) -> &Expr {
        &self.0
    }
}

impl Scope<'_> {
    /// A name that means nothing stays as it is, for the binding of the expression to report.
    pub fn fingerprint(&self, expression: &Expr) -> Fingerprint {
        let mut copy = expression.clone();
        let Continue(()) = VisitMut::visit(&mut copy, &mut Normalize { scope: self, subqueries: 0 });
        Fingerprint(copy)
    }
}

struct Normalize<'s, 'q> {
    scope: &'s Scope<'q>,
    /// How many subqueries the walk is in. Their names are compared as they are written.
    subqueries: usize,
}

impl VisitorMut for Normalize<'_, '_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.subqueries += 1;
        Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.subqueries -= 1;
        Continue(())
    }

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Infallible> {
        if self.subqueries > 0 {
            *ident = Ident::new(normalized(ident));
        }
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        match expression {
            Expr::Nested(inner) | Expr::Named { expr: inner, .. } => *expression = take(inner),
            Expr::Cast { kind, data_type, .. } => {
                if *kind == CastKind::DoubleColon {
                    *kind = CastKind::Cast;
                }
                if let Ok(target) = Target::of(data_type) {
                    *data_type = ast::DataType::Custom(ObjectName(vec![]), vec![format!("{target:?}")]);
                }
            }
            Expr::Function(call) => {
                let written = dotted(&call.name);
                let name = functions::find(&written).map_or(&*written, |entry| entry.name());
                call.name = vec![Ident::new(name)].into();
                if name == "coalesce" {
                    *expression = Expr::Tuple(operands(expression).into_iter().cloned().collect());
                }
            }
            _ if self.subqueries > 0 => {}
            _ => match name_in(expression).map(|parts| self.scope.meaning(parts)) {
                Some(Ok(Meaning::Column(column, distance))) => {
                    *expression = Fingerprint::of_column(&column.origins, distance).0
                }
                Some(Ok(Meaning::Item(at))) => *expression = self.scope.level.items[at].fingerprint.0.clone(),
                _ => {}
            },
        }
        Continue(())
    }
}
