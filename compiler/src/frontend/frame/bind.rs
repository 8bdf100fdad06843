//! Resolves a frame's names, and builds its steps in turn.

use std::sync::Arc;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::{Expr, Form, Frame, SortKey, Step};
use crate::build::grouping_sets::{Measure, group_by};
use crate::build::interval::{Term, cast_term, value_of};
use crate::build::join::join;
use crate::build::operand::as_condition;
use crate::build::relation::{Field, Projected, Relation};
use crate::build::share::{Repeats, plan_with_repeats};
use crate::build::{Builder, Typed};
use crate::frontend::catalog::{Catalog, schema_of, suggest};
use crate::frontend::{MAX_SIZE, too_large};
use crate::node::{NodeId, Plan, Slice, Type};
use crate::{Diagnostic, Error, Result, functions};

/// A frame's table and its first few steps.
type Prefix<'f> = (&'f str, &'f [Arc<Step>]);

/// Fields that an expression can name, each with its table if it has one.
type Scope<'f> = Vec<(Option<&'f str>, Field)>;

struct Bound<'f> {
    rows: Relation,
    /// The table of each field, if it has one.
    tables: Vec<Option<&'f str>>,
    /// The input of each `select` and `aggregate` so far. A filter or a sort may still use its columns.
    dropped: Vec<Scope<'f>>,
}

impl<'f> Bound<'f> {
    /// Rows whose fields all belong to one table.
    fn of_table(rows: Relation, table: &'f str) -> Self {
        Self { tables: vec![Some(table); rows.fields.len()], rows, dropped: vec![] }
    }

    fn scope(&self) -> Scope<'f> {
        self.tables.iter().copied().zip(self.rows.fields.iter().cloned()).collect()
    }

    /// Does some work with the dropped scopes, and then its own.
    fn with_dropped<T>(&mut self, work: impl FnOnce(&[Scope]) -> T) -> T {
        self.dropped.push(self.scope());
        let outcome = work(&self.dropped);
        self.dropped.pop();
        outcome
    }
}

pub fn bind(frame: &Frame, catalog: &dyn Catalog) -> Result<Plan> {
    if frame.size > MAX_SIZE {
        return Err(too_large());
    }
    plan_with_repeats(|cx, repeats| Ok(Binder { cx, repeats, catalog }.frame(frame)?.rows))
}

struct Binder<'b, 'f> {
    cx: &'b mut Builder,
    repeats: &'b mut Repeats<Prefix<'f>>,
    catalog: &'b dyn Catalog,
}

impl<'f> Binder<'_, 'f> {
    fn frame(&mut self, Frame { table, steps, size: _ }: &'f Frame) -> Result<Bound<'f>> {
        let (schema, mark) = (schema_of(table, self.catalog)?, self.repeats.mark());
        let mut bound = Bound::of_table(Relation::scan(self.cx, table, &schema, 0..schema.fields().len()), table);
        for (at, step) in steps.iter().enumerate() {
            bound = crate::deeper(|| self.step(bound, step))?;
            // What SQL computes once if it is written twice: a subquery with a name, groups, and a filtered join.
            let filters_join = matches!(**step, Step::Filter(_)) && at > 0 && matches!(*steps[at - 1], Step::Join(..));
            let is_named = steps.get(at + 1).is_some_and(|next| matches!(**next, Step::Named(_)));
            if is_named || filters_join || matches!(**step, Step::Aggregate { .. }) {
                bound.rows = self.repeats.share(self.cx, (table, &steps[..=at]), mark, bound.rows, false);
                let kept = self.cx.dag.output_columns(bound.rows.node);
                let is_kept = |(_, field): &(_, Field)| field.column.is_some_and(|column| kept.contains(&column));
                bound.dropped.iter_mut().for_each(|scope| scope.retain(is_kept));
            }
        }
        Ok(bound)
    }

    fn step(&mut self, mut input: Bound<'f>, step: &'f Step) -> Result<Bound<'f>> {
        let own = &[input.scope()];
        Ok(match step {
            Step::Filter(condition) => {
                let condition = input.with_dropped(|scopes| self.condition(condition, scopes))?;
                Bound { rows: input.rows.filter(self.cx, condition), ..input }
            }
            Step::Sort(keys) => {
                let mut key = |key: &SortKey, scopes: &[Scope]| self.value(&key.0, scopes).map(|it| (it.node, key.1));
                let keys = input.with_dropped(|scopes| keys.iter().map(|it| key(it, scopes)).try_collect())?;
                Bound { rows: input.rows.sort(self.cx, keys), ..input }
            }
            Step::Limit(rows) => {
                Bound { rows: input.rows.limit(self.cx, Slice { offset: 0, fetch: Some(*rows as u64) }), ..input }
            }
            Step::Named(name) => Bound::of_table(input.rows, name),
            Step::Select(columns) => {
                let mut items = vec![];
                for column in columns {
                    let item = match &column.form {
                        Form::Column { table, name } => Projected::Field(find(own, table, name)?.1.clone()),
                        _ => Projected::Value(self.value(column, own)?),
                    };
                    items.push((column.result_name(), item));
                }
                let tables = columns.iter().map(|column| table_of(column, own)).collect();
                input.dropped.extend_from_slice(own);
                Bound { rows: input.rows.project(self.cx, items), tables, ..input }
            }
            Step::Aggregate { keys, aggregates } => {
                let values: Vec<_> = keys.iter().map(|key| self.value(key, own)).try_collect()?;
                let measures = aggregates.iter().map(|aggregate| self.measure(aggregate, own)).try_collect()?;
                let mut rows = group_by(self.cx, input.rows, &values, None, measures)?;
                let columns = keys.iter().chain(aggregates);
                rows.fields.iter_mut().zip(columns.clone()).for_each(|(field, it)| field.name = it.result_name());
                Bound { rows, tables: columns.map(|column| table_of(column, own)).collect(), dropped: own.into() }
            }
            Step::Join(kind, right, condition) => {
                let right = self.frame(right)?;
                let condition = self.condition(condition, &[[input.scope(), right.scope()].concat()])?;
                let rows = join(self.cx, *kind, input.rows, right.rows, Some(condition));
                Bound { rows, tables: [input.tables, right.tables].concat(), dropped: vec![] }
            }
        })
    }

    fn measure(&mut self, aggregate: &Expr, scopes: &[Scope]) -> Result<Measure> {
        let Form::Aggregate(name) = aggregate.form else {
            let problem = Diagnostic::new(format!("the aggregate {aggregate}"));
            return Err(Error::Unsupported(vec![
                problem.with_help("calculate with aggregates in a `select` afterwards"),
            ]));
        };
        let arguments = self.operands(aggregate, scopes)?;
        functions::call_over_rows(self.cx, name, arguments, false).map(Measure::Call)
    }

    fn condition(&mut self, expression: &Expr, scopes: &[Scope]) -> Result<NodeId> {
        let value = self.value(expression, scopes)?;
        as_condition(self.cx, value)
    }

    fn value(&mut self, expression: &Expr, scopes: &[Scope]) -> Result<Typed> {
        self.term(expression, scopes).map(|term| value_of(self.cx, term))
    }

    fn operands(&mut self, expression: &Expr, scopes: &[Scope]) -> Result<Vec<Term>> {
        expression.operands.iter().map(|operand| crate::deeper(|| self.term(operand, scopes))).collect()
    }

    fn term(&mut self, expression: &Expr, scopes: &[Scope]) -> Result<Term> {
        let mut operands = self.operands(expression, scopes)?;
        Ok(Term::Value(match &expression.form {
            Form::Column { table, name } => find(scopes, table, name)?.1.read(self.cx),
            Form::Parameter(name) => self.cx.parameter(name),
            Form::Literal(text) if text.ty == Type::Text => self.cx.literal_as(text.value.clone(), DataType::Utf8),
            Form::Literal(value) => self.cx.literal(value.clone()),
            Form::Cast(to) => return cast_term(self.cx, operands.remove(0), to, false),
            Form::Operator(operator, _) => return operator.apply(self.cx, operands),
            Form::Aggregate(name) => return self.cx.invalid(format!("{name} is not allowed here")),
        }))
    }
}

/// A column that is passed on under its own name stays in its table.
fn table_of<'f>(column: &Expr, scopes: &[Scope<'f>]) -> Option<&'f str> {
    match (&column.form, &column.name) {
        (Form::Column { table, name }, None) => find(scopes, table, name).ok()?.0,
        _ => None,
    }
}

/// The column of this name in the last scope that has one.
fn find<'s, 'f>(scopes: &'s [Scope<'f>], table: &Option<String>, name: &str) -> Result<&'s (Option<&'f str>, Field)> {
    for scope in scopes.iter().rev() {
        let named = scope.iter().filter(|(own, it)| *it.name == *name && (table.is_none() || *own == table.as_deref()));
        match named.dedup().at_most_one() {
            Ok(Some(only)) => return Ok(only),
            Ok(None) => {}
            Err(_) => {
                let problem = Diagnostic::new(format!("column `{name}` is ambiguous"));
                return Err(Error::Invalid(problem.with_help("name its table with `column_of`")));
            }
        }
    }
    let full = |table: Option<&str>| table.into_iter().chain([name]).join(".");
    let problem = Diagnostic::new(format!("unknown column `{}`", full(table.as_deref())));
    let known = scopes.last().into_iter().flatten();
    Err(Error::Invalid(match known.clone().find(|(_, field)| *field.name == *name) {
        Some((own, _)) => problem.with_help(format!("did you mean `{}`?", full(*own))),
        None => suggest(problem, name, known.map(|(_, field)| field.name.to_string())),
    }))
}
