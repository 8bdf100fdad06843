//! `COLUMNS(...)`, which repeats the expression around it for each of some columns.

use std::cell::OnceCell;
use std::convert::Infallible;
use std::ops::ControlFlow::{self, Continue};

use itertools::Itertools;
use regex_automata::meta::Regex;
use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, Spanned, VisitMut,
    VisitorMut,
};
use sqlparser::tokenizer;

use super::Binder;
use super::aggregates::calls_in;
use super::limits::balanced;
use super::scope::{Column, ItemRank, Name};
use super::syntax::{dotted, idents};
use crate::build::operand::constant_text;
use crate::{Diagnostic, Error, Result};

/// Keeps expressions for as long as the syntax tree lives. It is a list, to whose end the binder points.
#[derive(Default)]
pub struct Arena(OnceCell<Box<(Expr, Arena)>>);

/// A column that `COLUMNS` has chosen.
struct Chosen {
    /// Its name, and then what each group of a regular expression has matched in that.
    captures: Vec<String>,
    value: Expr,
}

fn is_columns(call: &Function) -> bool {
    dotted(&call.name) == "columns"
}

pub fn columns_call(expression: &Expr) -> Option<&Function> {
    if let Expr::Function(call) = expression { Some(call).filter(|call| is_columns(call)) } else { None }
}

impl<'q> Binder<'q> {
    pub fn keep(&mut self, expression: Expr) -> &'q Expr {
        let (kept, rest) = &**self.arena.0.get_or_init(|| Box::new((expression, Arena::default())));
        self.arena = rest;
        kept
    }

    /// A named copy of the expression for each column, unless it has no `COLUMNS`.
    pub fn for_each_column(&mut self, whole: &'q Expr, alias: Option<&Ident>) -> Result<Option<Vec<(Name, &'q Expr)>>> {
        let calls = calls_in(&[(whole, ItemRank::Never)], is_columns);
        let Some(&(_, call)) = calls.first() else { return Ok(None) };
        let chosen = self.at(self.source.span(call.name.span()), |this| match this.chosen_by(call)? {
            _ if calls.iter().any(|(_, other)| other.args != call.args) => {
                this.cx.invalid("the COLUMNS of one expression must be the same")
            }
            chosen if chosen.is_empty() && !this.has_stand_ins() => this.cx.invalid("COLUMNS matches no column"),
            chosen => Ok(chosen),
        })?;
        // An alias that has no place in the text is only the expression's spelling.
        let template = alias.filter(|alias| alias.span != tokenizer::Span::empty()).map(Name::of);
        let copy = |Chosen { captures, value }: Chosen| {
            let mut copy = whole.clone();
            let Continue(()) = VisitMut::visit(&mut copy, &mut Substitute { value: &value, subqueries: 0 });
            let filled = |name: String, (number, text): (usize, &String)| name.replace(&format!("\\{number}"), text);
            let name = template.as_ref().map(|it| captures.iter().enumerate().fold(it.to_string(), filled));
            (Name::new(name.as_ref().unwrap_or(&captures[0])), self.keep(copy))
        };
        Ok(Some(chosen.into_iter().map(copy).collect()))
    }

    /// A condition that has `COLUMNS` must hold for each of them.
    pub fn for_all_columns(&mut self, condition: &'q Expr) -> Result<&'q Expr> {
        let Some(copies) = self.for_each_column(condition, None)?.filter(|it| !it.is_empty()) else {
            return Ok(condition);
        };
        let mut copies = copies.into_iter().map(|(_, copy)| copy.clone()).collect_vec();
        Ok(self.keep(balanced(&mut copies, &BinaryOperator::And)))
    }

    fn chosen_by(&mut self, call: &'q Function) -> Result<Vec<Chosen>> {
        let listed = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
        let [FunctionArg::Unnamed(argument)] = listed else { return self.cx.invalid("COLUMNS takes one argument") };
        let (all, place) = (self.scope.level.columns().cloned().collect_vec(), call.name.span());
        let whole = |this: &Self, column: &Column| Chosen {
            captures: vec![column.name.to_string()],
            value: this.spelling_of(column, place),
        };
        Ok(match argument {
            FunctionArgExpr::Wildcard => all.iter().map(|column| whole(self, column)).collect(),
            FunctionArgExpr::QualifiedWildcard(name) => match self.scope.table_named(&idents(name))? {
                Some((table, 0)) => table.columns.iter().map(|column| whole(self, column)).collect(),
                _ => return self.cx.invalid(format!("FROM has no table `{}`", dotted(name))),
            },
            FunctionArgExpr::WildcardWithOptions(options) => {
                let starred = self.starred(all, options)?.into_iter().map(|(column, replacement)| {
                    let own = whole(self, &column);
                    Chosen { value: replacement.cloned().unwrap_or(own.value), ..own }
                });
                starred.collect()
            }
            FunctionArgExpr::Expr(Expr::Array(names)) => {
                let mut listed = vec![];
                for name in &names.elem {
                    let name = Ident::with_span(place, self.text_in_columns(name)?.unwrap_or_default());
                    match self.scope.matching(&name, &all)? {
                        found if found.is_empty() => return Err(self.scope.unknown_column(&[], &name)),
                        found => listed.extend(found),
                    }
                }
                all.iter().filter(|column| listed.contains(column)).map(|column| whole(self, column)).collect()
            }
            FunctionArgExpr::Expr(pattern) => {
                let Some(pattern) = self.text_in_columns(pattern)? else { return Ok(vec![]) };
                let Ok(regex) = Regex::new(&pattern) else {
                    return self.cx.invalid(format!("'{pattern}' is not a valid regular expression"));
                };
                let mut found = regex.create_captures();
                let matching = all.iter().filter_map(|column| {
                    let (name, mut chosen) = (&*column.name.exact, whole(self, column));
                    regex.captures(name, &mut found);
                    chosen.captures.extend(found.iter().skip(1).map(|it| it.map_or("", |it| &name[it.range()]).into()));
                    found.is_match().then_some(chosen)
                });
                matching.collect()
            }
        })
    }

    fn text_in_columns(&mut self, written: &'q Expr) -> Result<Option<String>> {
        let value = self.value(written)?;
        if self.cx.constant_value(value.node).is_none() {
            let problem = Diagnostic::new("COLUMNS with other than `*`, a constant pattern or a list of names");
            return Err(Error::Unsupported(vec![problem.at(self.cx.span)]));
        }
        constant_text(&mut self.cx, &value, "an argument of COLUMNS")
    }

    /// The name of a column of `FROM`, with that of its table if it needs that.
    fn spelling_of(&self, column: &Column, place: tokenizer::Span) -> Expr {
        let quoted = |name: &Name| Ident::with_quote_and_span('"', place, &*name.exact);
        let own = quoted(&column.name);
        let is_clear = matches!(self.scope.column_named(&[], &own), Ok(Some((found, _))) if found == column);
        match self.scope.level.tables().find(|table| table.columns.contains(column) && !table.name.exact.is_empty()) {
            Some(table) if !is_clear => Expr::CompoundIdentifier(vec![quoted(&table.name), own]),
            _ => Expr::Identifier(own),
        }
    }
}

/// Puts a value in the place of each `COLUMNS` that is not a subquery's.
struct Substitute<'a> {
    value: &'a Expr,
    subqueries: usize,
}

impl VisitorMut for Substitute<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.subqueries += 1;
        Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.subqueries -= 1;
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        if self.subqueries == 0 && columns_call(expression).is_some() {
            *expression = self.value.clone();
        }
        Continue(())
    }
}
