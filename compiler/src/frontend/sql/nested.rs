//! The syntax of nested values: literals, subscripts, fields, lambdas, and `unnest` in the select list.

use std::ops::ControlFlow::{Break, Continue};

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use itertools::Itertools;
use sqlparser::ast;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, Subscript,
};

use super::Binder;
use super::aggregates::calls_in;
use super::scope::{Meaning, Name};
use super::syntax::{bare, dotted, name_in, plain_argument};
use crate::build::Typed;
use crate::build::interval::{Term, value_of};
use crate::build::nested::unnest::unnest;
use crate::build::nested::{self, as_list, field, is_list, loops, make_list, make_struct, slice, subscript};
use crate::build::relation::Relation;
use crate::build::subquery::scalar_subquery;
use crate::functions::lists::collect::list_of_all;
use crate::functions::lists::maps::make_map;
use crate::functions::{self, Entry, lists};
use crate::{Error, Result};

/// The expressions directly within one that makes a nested value, or takes one apart.
pub fn operands(expression: &Expr) -> Vec<&Expr> {
    match expression {
        Expr::Array(list) => list.elem.iter().collect(),
        Expr::Dictionary(fields) => fields.iter().map(|field| &*field.value).collect(),
        Expr::Map(map) => map.entries.iter().flat_map(|entry| [&*entry.key, &*entry.value]).collect(),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let within = access_chain.iter().flat_map(|access| match access {
                AccessExpr::Subscript(Subscript::Index { index }) => vec![index],
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    [lower_bound, upper_bound, stride].into_iter().flatten().collect()
                }
                AccessExpr::Dot(_) => vec![],
            });
            [&**root].into_iter().chain(within).collect()
        }
        _ => vec![],
    }
}

/// An argument `name := value`.
pub fn named_argument(argument: &FunctionArg) -> Option<(&Ident, &Expr)> {
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ }
        | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg: FunctionArgExpr::Expr(value), operator: _ } => {
            Some((name, value))
        }
        _ => None,
    }
}

/// The arguments of a call that has nothing else.
fn bare_arguments(call: &ast::Function) -> Option<&[FunctionArg]> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let has_clauses = call.filter.is_some() || call.over.is_some() || call.null_treatment.is_some();
    let has_more = list.duplicate_treatment.is_some() || !list.clauses.is_empty() || !call.within_group.is_empty();
    (!has_clauses && !has_more && call.parameters == FunctionArguments::None).then_some(&list.args)
}

/// The argument of a call of `unnest`.
pub fn unnested(call: &ast::Function) -> Option<&Expr> {
    let [argument] = bare_arguments(call).filter(|_| dotted(&call.name) == "unnest")? else { return None };
    plain_argument(argument)
}

/// The parameters and the body of a lambda, as [`super::source`] has spelled it.
fn lambda_in(expression: &Expr) -> Option<(Vec<&Ident>, &Expr)> {
    let Expr::BinaryOp { left, op: BinaryOperator::Arrow, right } = expression else { return None };
    let names = match &**left {
        Expr::Nested(name) => std::slice::from_ref(&**name),
        Expr::Tuple(names) => names,
        _ => return None,
    };
    let names = names.iter().map(|name| if let Expr::Identifier(name) = name { Some(name) } else { None });
    Some((names.collect::<Option<_>>()?, right))
}

impl<'q> Binder<'q> {
    /// The value of an expression, if it has one of the forms of this module.
    pub fn nested_form(&mut self, expression: &'q Expr) -> Result<Option<Typed>> {
        use BinaryOperator::{ArrowAt, AtArrow, LtDashGt, PGOverlap};
        Ok(Some(match expression {
            _ if let Some(parts) = name_in(expression) => return self.part_of_named(parts, false),
            Expr::Array(list) => self.values(&list.elem).and_then(|items| make_list(&mut self.cx, items))?,
            Expr::Dictionary(fields) => self.structure(fields.iter().map(|field| (&field.key, &*field.value)))?,
            Expr::Map(map) => {
                let keys = self.values(map.entries.iter().map(|entry| &*entry.key))?;
                let values = self.values(map.entries.iter().map(|entry| &*entry.value))?;
                let (keys, values) = (make_list(&mut self.cx, keys)?, make_list(&mut self.cx, values)?);
                make_map(&mut self.cx, &keys, &values)?
            }
            Expr::CompoundFieldAccess { root, access_chain } => self.accessed(root, access_chain)?,
            Expr::BinaryOp { left, op: op @ (AtArrow | ArrowAt | PGOverlap | LtDashGt), right } => {
                let (name, operands) = match op {
                    AtArrow => ("list_has_all", [left, right]),
                    ArrowAt => ("list_has_all", [right, left]),
                    PGOverlap => ("list_has_any", [left, right]),
                    _ => ("list_distance", [left, right]),
                };
                self.call_named(name, operands.map(|it| &**it)).map(|term| value_of(&mut self.cx, term))?
            }
            Expr::Function(call) => return self.special_call(expression, call),
            _ => return Ok(None),
        }))
    }

    fn special_call(&mut self, expression: &'q Expr, call: &'q ast::Function) -> Result<Option<Typed>> {
        let name = dotted(&call.name);
        if let Some(argument) = unnested(call) {
            return match self.scope.level.computed.get(&self.scope.fingerprint(expression)) {
                Some(item) => Ok(Some(item.clone())),
                None if self.has_stand_ins() => self.value(argument).map(|_| Some(self.cx.null())),
                None => self.cx.invalid("unnest is allowed only in the select list and in FROM"),
            };
        }
        if let (FunctionArguments::Subquery(query), "array") = (&call.args, name.as_str()) {
            return self.list_of_rows(query).map(Some);
        }
        let (Some(arguments), Some(entry)) = (bare_arguments(call), functions::find(&name)) else { return Ok(None) };
        if entry.name() == "struct_pack" {
            // A column gives its field its own name.
            let field = |argument: &'q FunctionArg| {
                named_argument(argument)
                    .or_else(|| plain_argument(argument).and_then(|it| Some((name_in(it)?.last()?, it))))
            };
            let fields: Option<Vec<_>> = arguments.iter().map(field).collect();
            return fields.filter(|it| !it.is_empty()).map(|fields| self.structure(fields.into_iter())).transpose();
        }
        let arguments: Option<Vec<_>> = arguments.iter().map(plain_argument).collect();
        match arguments.filter(|_| lists::lambda_parameters(entry, &[]).is_some()) {
            Some(arguments) if let Some(lambda) = arguments.get(1).and_then(|it| lambda_in(it)) => {
                self.call_with_lambda(entry, &arguments, lambda).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// `ARRAY(SELECT ...)`, which is empty without rows.
    fn list_of_rows(&mut self, query: &'q Query) -> Result<Typed> {
        let rows = self.query(query)?;
        let [value] = &rows.values(&mut self.cx)[..] else {
            return self.cx.invalid("the query of ARRAY must have one column");
        };
        let rows = list_of_all(&mut self.cx, rows, value.clone())?;
        let list = scalar_subquery(&mut self.cx, rows)?;
        let empty = nested::make(&mut self.cx, list.arrow.clone(), &[]);
        crate::build::logic::coalesce(&mut self.cx, vec![list, empty])
    }

    fn structure(&mut self, fields: impl Iterator<Item = (&'q Ident, &'q Expr)>) -> Result<Typed> {
        let fields =
            fields.map(|(name, value)| self.value(value).map(|value| (name.value.clone(), value))).try_collect()?;
        make_struct(&mut self.cx, fields)
    }

    fn call_with_lambda(
        &mut self,
        entry: &Entry,
        arguments: &[&'q Expr],
        lambda: (Vec<&Ident>, &'q Expr),
    ) -> Result<Typed> {
        let mut values = self.values(arguments[..1].iter().chain(&arguments[2..]).copied())?;
        values[0] = as_list(&mut self.cx, &values[0], entry.name())?;
        let ((names, body), types) = (lambda, lists::lambda_parameters(entry, &values).unwrap_or_default());
        if !(types.len() - 1..=types.len()).contains(&names.len()) {
            let (name, most) = (entry.name(), types.len());
            return self.cx.invalid(format!("the lambda of {name} must have {} or {most} parameters", most - 1));
        }
        let parameters = types.into_iter().take(names.len()).map(|it| loops::parameter(&mut self.cx, it)).collect_vec();
        let around = self.lambda_parameters.len();
        self.lambda_parameters.extend(names.into_iter().map(Name::of).zip(parameters.clone()));
        let body = self.value(body);
        self.lambda_parameters.truncate(around);
        let (body, dag) = (body?, &self.cx.dag);
        let free = dag.free_variables(body.node);
        if free.iter().any(|(&node, loops)| dag[node].op.is_relation() && !loops.is_empty()) {
            return Ok(self.refuse("a subquery that uses a parameter of a lambda"));
        }
        values.insert(1, loops::lambda(&mut self.cx, &parameters, body));
        entry.call(&mut self.cx, values.into_iter().map(Term::Value).collect()).map(|term| value_of(&mut self.cx, term))
    }

    fn lambda_parameter(&self, name: &Ident) -> Option<Typed> {
        let name = Name::of(name);
        self.lambda_parameters.iter().rfind(|(own, _)| *own == name).map(|(_, value)| value.clone())
    }

    /// Whether an expression has the name of a parameter of a lambda around it, which hides any column of that name.
    pub fn uses_lambda_parameter(&self, expression: &Expr) -> bool {
        let uses = |it: &Expr| match name_in(it).and_then(|parts| self.lambda_parameter(parts.first()?)) {
            Some(_) => Break(()),
            None => Continue(()),
        };
        !self.lambda_parameters.is_empty() && ast::visit_expressions(expression, uses).is_break()
    }

    /// The value of a name that starts with a lambda's parameter, or with a column and goes on with its fields. A name that is
    /// just a column's has one only if it is `wanted_whole`.
    fn part_of_named(&mut self, parts: &[Ident], wanted_whole: bool) -> Result<Option<Typed>> {
        let (whole, taken) = match parts.first().and_then(|first| self.lambda_parameter(first)) {
            Some(parameter) => (parameter, 1),
            None if parts.len() == 1 && !wanted_whole => return Ok(None),
            None => {
                match (1..=parts.len()).rev().find_map(|taken| Some((self.scope.meaning(&parts[..taken]).ok()?, taken)))
                {
                    None => return Ok(None),
                    Some((_, taken)) if taken == parts.len() && !wanted_whole => return Ok(None),
                    Some((Meaning::Column(column, distance), taken)) => {
                        (self.scope.read(&mut self.cx, column, distance)?, taken)
                    }
                    Some((Meaning::Item(at), taken)) => (self.item(at)?, taken),
                }
            }
        };
        // A table and a plain column may share a name, and the mistake is then in what follows it.
        if taken < parts.len()
            && !whole.ty().is_nested()
            && matches!(self.scope.table_named(&parts[..taken]), Ok(Some(_)))
        {
            return Ok(None);
        }
        parts[taken..].iter().try_fold(whole, |whole, name| field(&mut self.cx, &whole, &name.value)).map(Some)
    }

    fn accessed(&mut self, root: &'q Expr, chain: &'q [AccessExpr]) -> Result<Typed> {
        let dotted_name =
            |access: &'q AccessExpr| if let AccessExpr::Dot(name) = access { name_in(name) } else { None };
        // The names before the first subscript may start with a table's.
        let leading = name_in(root).map_or(0, |_| chain.iter().map_while(dotted_name).count());
        let mut value = match name_in(root).filter(|_| leading > 0) {
            Some(first) => {
                let parts = first
                    .iter()
                    .chain(chain[..leading].iter().filter_map(dotted_name).flatten())
                    .cloned()
                    .collect_vec();
                let (name, table) = parts.split_last().ok_or_else(|| Error::internal("a name without parts"))?;
                self.part_of_named(&parts, true)?.ok_or_else(|| self.scope.unknown_column(table, name))?
            }
            None if is_json(root) => {
                self.refuse("a subscript or a field of JSON; write `json -> 0` or `json -> 'key'`")
            }
            None => self.value(root)?,
        };
        for access in &chain[leading..] {
            value = match access {
                _ if let Some(names) = dotted_name(access) => {
                    names.iter().try_fold(value, |whole, name| field(&mut self.cx, &whole, &name.value))?
                }
                AccessExpr::Dot(_) => self.refuse("a call or a literal after a dot"),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    self.value(index).and_then(|index| subscript(&mut self.cx, &value, &index))?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                    let (first, last) = (self.values(lower_bound)?.pop(), self.values(upper_bound)?.pop());
                    slice(&mut self.cx, &value, first.as_ref(), last.as_ref())?
                }
                AccessExpr::Subscript(Subscript::Slice { .. }) => self.refuse("a slice with a step"),
            };
        }
        Ok(value)
    }

    /// Gives the rows a copy for each item of the lists that the select list unnests. Several lists go side by side, and one
    /// call around another comes after it.
    pub fn unnest_items(&mut self, mut rows: Relation) -> Result<Relation> {
        let is_unnest = |call: &ast::Function| unnested(call).is_some();
        let (mut layers, mut holders) = (vec![], self.written_items().collect_vec());
        while let calls @ [_, ..] = &calls_in(&holders, is_unnest)[..] {
            holders = calls.iter().filter_map(|&((_, rank), call)| Some((unnested(call)?, rank))).collect();
            layers.push(calls.to_vec());
        }
        // The calls without another inside come first.
        let mut waiting = layers.into_iter().flatten().collect_vec();
        while !waiting.is_empty() {
            let (mut lists, mut later) = (IndexMap::new(), vec![]);
            for written @ ((expression, rank), call) in waiting {
                let Some(argument) = unnested(call) else { continue };
                self.with_item_rank(rank, |this| {
                    let is_computed = |it: &Expr| this.scope.level.computed.contains_key(&this.scope.fingerprint(it));
                    if !calls_in(&[(argument, rank)], is_unnest).iter().all(|((inner, _), _)| is_computed(inner)) {
                        later.push(written);
                    } else if !is_computed(expression) {
                        let list = this.at(this.spans.get(expression), |this| this.list_to_unnest(argument))?;
                        lists.insert(this.scope.fingerprint(expression), list);
                    }
                    Ok::<_, Error>(())
                })?;
            }
            if !lists.is_empty() {
                let copies = unnest(&mut self.cx, rows, &lists.values().cloned().collect_vec(), false);
                self.scope.level.computed.extend(lists.into_keys().zip(copies.items));
                self.scope.level.end_clause();
                rows = copies.rows;
            }
            waiting = later;
        }
        Ok(rows)
    }

    pub fn list_to_unnest(&mut self, argument: &'q Expr) -> Result<Typed> {
        let mut list = self.value(argument)?;
        if let DataType::Struct(_) = list.arrow {
            list = self.refuse("unnest of a struct that is not a column, or not a whole select item");
        }
        as_list(&mut self.cx, &list, "unnest")
    }

    /// If the name is that of a struct column: the name of each of its fields, and an expression that reads it.
    pub fn fields_of_named(&mut self, parts: &[Ident]) -> Option<Vec<(Name, &'q Expr)>> {
        let whole = self.part_of_named(parts, true).ok()?.filter(|it| it.ty().is_nested() && !is_list(&it.arrow))?;
        let field = |(name, _): &(String, _)| {
            let path = parts.iter().cloned().chain([Ident::with_quote('"', name)]).collect();
            (Name::new(name), self.keep(Expr::CompoundIdentifier(path)))
        };
        Some(whole.ty().fields().iter().map(field).collect_vec()).filter(|fields| !fields.is_empty())
    }

    /// The same for the select item `unnest(column)`.
    pub fn unnested_fields(&mut self, item: &'q Expr) -> Option<Vec<(Name, &'q Expr)>> {
        let Expr::Function(call) = bare(item) else { return None };
        self.fields_of_named(name_in(bare(unnested(call)?))?)
    }
}

/// Whether it takes a part of JSON. That is text, of which a subscript would take a character.
fn is_json(expression: &Expr) -> bool {
    match bare(expression) {
        Expr::BinaryOp { op, .. } => matches!(op, BinaryOperator::Arrow | BinaryOperator::HashArrow),
        Expr::Function(call) => call.name.to_string().eq_ignore_ascii_case("json_extract"),
        _ => false,
    }
}
