//! Rewrites the syntax tree so that DataFusion's binder takes it and keeps its meaning and its spans.

mod items;
mod keys;
mod names;

use std::mem;
use std::ops::ControlFlow::{self, Continue};

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    GroupByExpr, Ident, Interval, OrderBy, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, TableAlias,
    TableFactor, UnaryOperator, Value, ValueWithSpan, VisitMut, VisitorMut, WindowType,
};
use rustc_hash::FxHashSet;

pub(super) use self::keys::bounded_sets;
pub(super) use self::names::respell;
use super::binder::is_aggregate_function;
use super::note::{
    BARE, HIDDEN, INPUT_COLUMN, INPUT_FIRST, INPUT_ONLY, NEGATED, Note, QUALIFIED, note_on, operator_of,
};
use super::source::Source;
use super::star;
use super::using::{merged_names, merges_columns};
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

/// Names the select items, settles the types of literals, and puts on expressions the notes that it returns.
/// Also returns the names of the CTEs.
pub(super) fn prepare(query: &mut Query, source: &Source) -> (Vec<Note>, FxHashSet<String>) {
    let mut pass =
        Prepare { source, notes: vec![], open: vec![], queries: vec![], ctes: FxHashSet::default(), unnamed: 0 };
    let Continue(()) = query.visit(&mut pass);
    (pass.notes, pass.ctes)
}

/// What has been seen of an expression's operands.
#[derive(Default)]
struct Covered {
    span: Option<Span>,
    height: usize,
    /// Whether it is in a sort key, and the binder computes it before the select items.
    precedes_items: bool,
}

#[derive(Default)]
struct OpenQuery {
    /// The number of expressions around it.
    depth: usize,
    /// Whether it has a join that [`merges_columns`].
    merges: bool,
    /// From [`merged_names`].
    merged: Vec<Option<String>>,
    has_lateral: bool,
    aliases: Vec<String>,
    /// The names of the select items that the binder sees with an alias, ours included.
    items: Vec<String>,
    /// Whether a sort key may have to be matched with a group key that is more than a column.
    groups_by_expression: bool,
    /// From [`keys::computed`].
    computed_keys: Vec<Expr>,
    /// The number of calls of aggregates that the walk is in.
    aggregates: usize,
    /// Whether the walk is in a sort key that is more than a name.
    in_sort_expression: bool,
}

impl OpenQuery {
    /// How many of its joins may have merged a name.
    fn joins_merging(&self, name: &Ident) -> usize {
        let name = normalized(name);
        self.merged.iter().filter(|it| it.as_ref().is_none_or(|it| *it == name)).count()
    }
}

struct Prepare<'a> {
    source: &'a Source<'a>,
    notes: Vec<Note>,
    /// The expressions that have been entered and not left.
    open: Vec<Covered>,
    queries: Vec<OpenQuery>,
    ctes: FxHashSet<String>,
    /// The number of subqueries in `FROM` that have been given an alias.
    unnamed: usize,
}

impl Prepare<'_> {
    fn merges(&self) -> bool {
        self.queries.iter().any(|query| query.merges)
    }

    fn sorts_by_alias(&self, name: &Ident) -> bool {
        self.queries.last().is_some_and(|query| query.in_sort_expression && query.aliases.contains(&normalized(name)))
    }

    /// Whether a qualified column in a sort key has the name of a select item, and must be kept from the binder.
    fn sorts_by_hidden_input(&self, name: &Ident) -> bool {
        self.queries.last().is_some_and(|query| {
            let is_matched = query.aggregates > 0 || (query.groups_by_expression && self.open.len() > query.depth);
            query.in_sort_expression && !is_matched && query.items.contains(&normalized(name))
        })
    }

    /// The label of a select item's name within a sort key.
    fn input_label(&self, name: &Ident) -> String {
        match self.queries.last().filter(|query| self.open.iter().skip(query.depth).any(|it| it.precedes_items)) {
            Some(query) => format!("{INPUT_ONLY}{}", query.joins_merging(name)),
            None => INPUT_FIRST.into(),
        }
    }

    /// The [`BARE`] label of a name, if it needs one.
    fn bare_label(&self, name: &Ident) -> Option<String> {
        let (own, outer) = self.queries.split_last()?;
        let joins = |query: &OpenQuery| query.joins_merging(name);
        // The binder puts the tables before a LATERAL in one scope with those of the enclosing query.
        let is_mixed = outer.iter().skip(1).any(|query| query.has_lateral);
        let outside = if is_mixed || outer.iter().any(|query| joins(query) > 0) { "^" } else { "" };
        (joins(own) > 0 || !outer.is_empty()).then(|| format!("{BARE}{}{outside}", joins(own)))
    }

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

/// Replaces a sort key that repeats a select item by its position. The binder loses track of such a key under
/// `DISTINCT`, and where an alias hides a column in it.
fn order_by_position(query: &mut Query) {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        (&*query.body, &mut query.order_by)
    else {
        return;
    };
    // A lone name or number already means an item.
    for key in keys.iter_mut().filter(|key| !matches!(bare(&key.expr), Expr::Identifier(_) | Expr::Value(_))) {
        if let Some(at) = positioned(&select.projection).position(|item| item == bare(&key.expr)) {
            key.expr = Expr::value(Value::Number((at + 1).to_string(), false));
        }
    }
}

/// The select items whose positions are known, which are those before any `*`.
fn positioned(items: &[SelectItem]) -> impl Iterator<Item = &Expr> {
    items.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(bare(expr)),
        _ => None,
    })
}

fn aliases(items: &[SelectItem]) -> Vec<String> {
    let alias = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(normalized(alias)),
        _ => None,
    };
    items.iter().filter_map(alias).collect()
}

fn is_aggregate(expression: &Expr) -> bool {
    matches!(expression, Expr::Function(call) if call.over.is_none() && is_aggregate_function(&call.name.to_string()))
}

/// Without its parentheses.
pub(super) fn bare(mut expression: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expression {
        expression = inner;
    }
    expression
}

impl VisitorMut for Prepare<'_> {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        order_by_position(query);
        self.ctes.extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| normalized(&cte.alias.name)));
        self.queries.push(OpenQuery { depth: self.open.len(), ..OpenQuery::default() });
        Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.queries.pop();
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        self.cover(self.source.span(select.select_token.0.span));
        if let Some(query) = self.queries.last_mut() {
            let is_column = |key: &Expr| matches!(bare(key), Expr::Identifier(_) | Expr::CompoundIdentifier(_));
            query.groups_by_expression =
                !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.iter().all(is_column));
            query.computed_keys = keys::computed(select);
            query.merged = merged_names(select);
            query.merges = select.from.iter().any(merges_columns);
            query.aliases = aliases(&select.projection);
        }
        star::mark_joins(select);
        let items = items::name(select, self.queries.len() > 1, self.merges());
        if let Some(query) = self.queries.last_mut() {
            query.aliases.extend(items.iter().cloned());
            query.items = items;
        }
        Continue(())
    }

    /// Without an alias, the binder lets the tables within a subquery hide those of enclosing queries.
    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        if let (TableFactor::Derived { lateral: true, .. }, Some(query)) = (&*factor, self.queries.last_mut()) {
            query.has_lateral = true;
        }
        if let TableFactor::Derived { alias: alias @ None, .. } = factor {
            self.unnamed += 1;
            let name = Ident::with_quote('"', format!("(subquery {})", self.unnamed));
            *alias = Some(TableAlias { explicit: true, name, columns: vec![], at: None });
        }
        Continue(())
    }

    fn pre_visit_order_by_expr(&mut self, key: &mut OrderByExpr) -> ControlFlow<Self::Break> {
        // An aggregate or a window may have an order of its own.
        if let Some(query) = self.queries.last_mut().filter(|query| query.depth == self.open.len()) {
            query.in_sort_expression = !matches!(bare(&key.expr), Expr::Identifier(_));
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
        let precedes_items = self.queries.last().filter(|query| query.in_sort_expression).is_some_and(|query| {
            let is_window = matches!(expression, Expr::Function(call) if call.over.is_some());
            is_window || is_aggregate(expression) || query.computed_keys.contains(expression)
        });
        self.open.push(Covered { precedes_items, ..Covered::default() });
        if let Some(query) = self.queries.last_mut() {
            query.aggregates += usize::from(is_aggregate(expression));
        }
        if let Expr::Case { case_token, end_token, .. } = expression {
            self.cover(self.source.span(case_token.0.span.union(&end_token.0.span)));
        }
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Self::Break> {
        let Covered { span, height, .. } = self.open.pop().unwrap_or_default();
        let span = span.map(|covered| self.whole_span(expression, covered));
        if let Some(parent) = self.open.last_mut() {
            parent.height = parent.height.max(height + usize::from(!matches!(expression, Expr::Nested(_))));
        }
        self.cover(span);
        if let Some(query) = self.queries.last_mut() {
            query.aggregates -= usize::from(is_aggregate(expression));
        }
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
            Expr::Identifier(name) if self.sorts_by_alias(name) => self.input_label(name),
            Expr::Identifier(name) if let Some(label) = self.bare_label(name) => label,
            Expr::CompoundIdentifier(parts)
                if let [table, name] = &parts[..]
                    && self.sorts_by_hidden_input(name) =>
            {
                let label = format!("{INPUT_COLUMN}{}{HIDDEN}{}", normalized(table), normalized(name));
                take(expression);
                label
            }
            Expr::CompoundIdentifier(_) if self.merges() => QUALIFIED.into(),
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
