//! Rewrites the syntax tree so that DataFusion's binder takes it and keeps its meaning and its spans.

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    JoinConstraint, JoinOperator, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, UnaryOperator,
    Value, ValueWithSpan, VisitMut, VisitorMut,
};
use rustc_hash::FxHashMap;

use super::MAX_DEPTH;
use super::note::{HIDDEN, Note, QUALIFIED};
use super::source::{Source, too_deep};
use crate::{Result, Span};

/// Each note under an operator doubles the binder's work in typing it, so a taller expression goes without its span.
const MAX_NOTED_HEIGHT: usize = 6;

pub(super) fn take(expression: &mut Expr) -> Expr {
    mem::replace(expression, Expr::value(Value::Null))
}

/// The name that an identifier stands for.
pub(super) fn normalized(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

/// Balances each run of `AND` or `OR`, and then refuses a tree that is too deep.
pub(super) fn limit_depth(query: &mut Query) -> Result<()> {
    if query.visit(&mut Depth { levels: vec![0] }).is_break() { Err(too_deep()) } else { Ok(()) }
}

struct Depth {
    levels: Vec<usize>,
}

impl Depth {
    fn enter(&mut self, more: usize) -> ControlFlow<()> {
        let depth = self.levels.last().unwrap_or(&0) + more;
        self.levels.push(depth);
        if depth > MAX_DEPTH { Break(()) } else { Continue(()) }
    }

    fn leave(&mut self) -> ControlFlow<()> {
        self.levels.pop();
        Continue(())
    }
}

impl VisitorMut for Depth {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let (mut body, mut depth) = (&*query.body, 1 + query.with.as_ref().map_or(0, |with| with.cte_tables.len()));
        while let SetExpr::SetOperation { left, .. } = body {
            (body, depth) = (left, depth + 1);
        }
        self.enter(depth)
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.enter(select.from.iter().map(|from| 1 + from.joins.len()).sum::<usize>().saturating_sub(1))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<()> {
        self.leave()
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        if let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expression {
            let (run, mut operands, mut stack) = (op.clone(), vec![], vec![]);
            stack.push(take(expression));
            while let Some(next) = stack.pop() {
                match next {
                    Expr::BinaryOp { left, op, right } if op == run => stack.extend([*right, *left]),
                    operand => operands.push(operand),
                }
            }
            *expression = balanced(&mut operands, &run);
        }
        self.enter(1)
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.leave()
    }
}

fn balanced(operands: &mut [Expr], op: &BinaryOperator) -> Expr {
    if let [only] = operands {
        return take(only);
    }
    let (left, right) = operands.split_at_mut(operands.len() / 2);
    Expr::BinaryOp { left: balanced(left, op).into(), op: op.clone(), right: balanced(right, op).into() }
}

/// Names the select items, settles the types of literals, and puts on expressions the notes that it returns. An
/// expression with note `n` is the left operand of an operator named [`HIDDEN`] and `n`.
pub(super) fn prepare(query: &mut Query, source: &Source) -> Vec<Note> {
    let mut pass = Prepare { source, notes: vec![], open: vec![], merging: vec![] };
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
    /// For each open query, whether it has had a join that [`merges_columns`].
    merging: Vec<bool>,
}

/// Whether a `USING` or `NATURAL` join here can give a bare name another value than a qualified one.
pub(super) fn merges_columns(from: &TableWithJoins) -> bool {
    let nested = |factor: &TableFactor| matches!(factor, TableFactor::NestedJoin { table_with_joins, .. } if merges_columns(table_with_joins));
    nested(&from.relation)
        || from.joins.iter().any(|join| {
            use JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
            nested(&join.relation)
                || matches!(
                    &join.join_operator,
                    Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
                        if matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural)
                )
        })
}

impl Prepare<'_> {
    fn cover(&mut self, span: Option<Span>) {
        if let (Some(Covered { span: open, .. }), Some(span)) = (self.open.last_mut(), span) {
            *open = Some(open.map_or(span, |it| Span { start: it.start.min(span.start), end: it.end.max(span.end) }));
        }
    }

    fn wrap(&mut self, expression: &mut Expr, span: Option<Span>, label: String) {
        let (left, right) = (take(expression).into(), Expr::value(Value::Null).into());
        *expression =
            Expr::BinaryOp { left, op: BinaryOperator::Custom(format!("{HIDDEN}{}", self.notes.len())), right };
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

impl VisitorMut for Prepare<'_> {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.merging.push(false);
        Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.merging.pop();
        Continue(())
    }

    /// The binder refuses two items of one name, so a repeated name gets a hidden suffix.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        self.cover(self.source.span(select.select_token.0.span));
        if let Some(merging) = self.merging.last_mut() {
            *merging = select.from.iter().any(merges_columns);
        }
        let is_wildcard =
            |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        let may_repeat_wildcard = self.merging.len() == 1 && select.projection.iter().any(is_wildcard);
        let mut qualifiers = FxHashMap::<String, Vec<Option<String>>>::default();
        for (position, item) in select.projection.iter_mut().enumerate() {
            let (name, qualifier, is_column, expression) = match item {
                SelectItem::ExprWithAlias { expr, alias } => (normalized(alias), None, false, expr),
                SelectItem::UnnamedExpr(expression) => match expression {
                    Expr::Identifier(name) => (normalized(name), None, true, expression),
                    Expr::CompoundIdentifier(parts) if parts.len() > 1 => {
                        let part = |back: usize| normalized(&parts[parts.len() - back]);
                        let is_bare = !self.merging.contains(&true);
                        (part(1), is_bare.then(|| part(2)), is_bare, expression)
                    }
                    _ => (expression.to_string(), None, false, expression),
                },
                _ => continue,
            };
            let earlier = qualifiers.entry(name.clone()).or_default();
            let repeats = earlier.iter().any(|other| other.is_none() || qualifier.is_none() || *other == qualifier);
            earlier.push(qualifier);
            let alias = match (repeats || (is_column && may_repeat_wildcard), is_column) {
                (true, _) => format!("{name}{HIDDEN}{position}"),
                (false, false) => name,
                (false, true) => continue,
            };
            *item = SelectItem::ExprWithAlias { expr: take(expression), alias: Ident::with_quote('"', alias) };
        }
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
        let label = match expression {
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) if digits.contains(['e', 'E']) => {
                let expr = Expr::value(Value::SingleQuotedString(digits.clone())).into();
                *expression =
                    Expr::Cast { kind: CastKind::Cast, expr, data_type: DataType::DoublePrecision, format: None };
                "float".into()
            }
            Expr::Cast { data_type, .. } => {
                settle_timestamp(data_type);
                data_type.to_string()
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
                if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expression {
                    unwrap(right);
                }
                span.map(|span| self.source.text(span).to_string()).unwrap_or_default()
            }
            // The binder moves an aggregate away from what surrounds it, so its argument carries the note.
            Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
                if super::binder::is_aggregate_function(&name.to_string()) =>
            {
                if let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) = list.args.first_mut() {
                    self.wrap(argument, span, String::new());
                }
                return Continue(());
            }
            Expr::CompoundIdentifier(_) if self.merging.contains(&true) => QUALIFIED.into(),
            // The binder gives these a meaning by their form: aliases, positions, intervals and negative numbers.
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_) | Expr::Nested(_) => return Continue(()),
            Expr::Interval(_) | Expr::Tuple(_) | Expr::Wildcard(_) | Expr::QualifiedWildcard(..) => return Continue(()),
            Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => return Continue(()),
            Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, expr }
                if matches!(**expr, Expr::Value(_) | Expr::Interval(_)) =>
            {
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

/// Takes the note off an expression.
fn unwrap(expression: &mut Expr) {
    if let Expr::BinaryOp { left: inner, op: BinaryOperator::Custom(name), .. } = expression
        && name.starts_with(HIDDEN)
    {
        *expression = take(inner);
    }
}
