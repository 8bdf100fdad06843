//! Calls of functions.

use sqlparser::ast;
use sqlparser::ast::{
    DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments, NullTreatment, OrderByExpr, Spanned,
};

use super::Binder;
use super::missing::missing_kind;
use super::scope::Merged;
use super::syntax::{dotted, operands, plain_argument};
use crate::build::Typed;
use crate::build::group::Call;
use crate::build::interval::Term;
use crate::build::relation::sort_keys;
use crate::frontend::CudaFunction;
use crate::frontend::catalog::suggest;
use crate::functions::{self, Clauses, Entry};
use crate::node::SortOrder;
use crate::{Diagnostic, Error, Result};

pub enum Callee {
    BuiltIn(&'static Entry),
    Cuda(CudaFunction),
}

/// A call whose function and clauses we have.
pub struct Parts<'q> {
    pub callee: Callee,
    /// There are none for `*`.
    pub arguments: Vec<&'q Expr>,
    distinct: bool,
    filter: Option<&'q Expr>,
    order_by: &'q [OrderByExpr],
    skips_nulls: bool,
}

impl<'q> Binder<'q> {
    /// Takes a call apart. Gives nothing if it refuses the function or a clause.
    pub fn parts_of(&mut self, call: &'q ast::Function) -> Result<Option<Parts<'q>>> {
        let ast::Function { name, uses_odbc_syntax: _, parameters, args, within_group, filter, null_treatment, over } =
            call;
        let (called, place) = (dotted(name), self.source.span(name.span()));
        let (callee, called) = match called.strip_prefix('.') {
            Some(own) => (self.tables.catalog.cuda_function(own).map(Callee::Cuda), own.into()),
            None => (functions::find(&called).map(Callee::BuiltIn), called),
        };
        let Some(callee) = callee else {
            if let Some(kind) = missing_kind(&called) {
                self.refuse(format!("the {kind} {called}"));
            } else {
                // A slip of the pen seldom changes the first letter.
                let is_likely = |known: &&str| known.get(..1) == called.get(..1);
                let known = functions::entries().flat_map(Entry::names).filter(is_likely).map(String::from);
                self.unknown
                    .push(suggest(Diagnostic::new(format!("unknown function `{called}`")), &called, known).at(place));
            }
            return Ok(None);
        };
        let (takes, is_scalar, is_aggregate) = match &callee {
            Callee::BuiltIn(entry) => (entry.clauses, entry.is_scalar(), entry.is_aggregate()),
            Callee::Cuda(_) => (Clauses::NONE, true, false),
        };
        let (treatment, listed, clauses) = match args {
            FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                (*duplicate_treatment, &args[..], &clauses[..])
            }
            FunctionArguments::None | FunctionArguments::Subquery(_) => (None, &[][..], &[][..]),
        };
        let (mut nulls, mut order_by, mut has_other_clause) = (*null_treatment, &within_group[..], false);
        for clause in clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                FunctionArgumentClause::OrderBy(keys) if takes.order_by && over.is_none() => order_by = keys,
                _ => has_other_clause = true,
            }
        }
        let is_star = |it: &FunctionArg| *it == FunctionArg::Unnamed(FunctionArgExpr::Wildcard);
        let is_unnamed = |it: &FunctionArg| matches!(it, FunctionArg::Unnamed(_));
        let lacking = [
            (within_group.len() > usize::from(takes.within_group && over.is_none()), "WITHIN GROUP"),
            (nulls.is_some() && !(takes.ignore_nulls && over.is_some()), "IGNORE NULLS and RESPECT NULLS in this call"),
            (*parameters != FunctionArguments::None, "a second list of arguments"),
            (matches!(args, FunctionArguments::Subquery(_)), "a query as the list of arguments"),
            (has_other_clause, "ORDER BY or another clause among a function's arguments"),
            (!listed.iter().all(is_unnamed), "named arguments"),
            (
                listed.iter().any(|it| is_unnamed(it) && !is_star(it) && plain_argument(it).is_none()),
                "a table's `*` as an argument",
            ),
            (
                is_scalar && (filter.is_some() || treatment.is_some()),
                "DISTINCT or FILTER in a call that is not an aggregate",
            ),
        ];
        if lacking.iter().any(|(present, _)| *present) {
            self.refused.extend(lacking.into_iter().filter(|it| it.0).map(|(_, what)| Diagnostic::new(what).at(place)));
            return Ok(None);
        }
        let distinct = treatment == Some(DuplicateTreatment::Distinct);
        let mistake = if listed.iter().any(is_star) && (!takes.star || distinct || listed.len() > 1) {
            "`*` is an argument only in count(*)".into()
        } else if is_scalar && over.is_some() {
            format!("{called} is not an aggregate or a window function")
        } else if !is_scalar && !is_aggregate && over.is_none() {
            format!("{called} needs OVER")
        } else {
            let arguments =
                within_group.iter().map(|key| &key.expr).chain(listed.iter().filter_map(plain_argument)).collect();
            let (filter, skips_nulls) = (filter.as_deref(), nulls == Some(NullTreatment::IgnoreNulls));
            return Ok(Some(Parts { callee, arguments, distinct, filter, order_by, skips_nulls }));
        };
        Err(Error::Invalid(Diagnostic::new(mistake).at(place)))
    }

    /// A call within an expression. The aggregates and window calls that may stand there have been computed.
    pub fn call(&mut self, expression: &'q Expr, call: &'q ast::Function) -> Result<Term> {
        if let Some(number) = super::random::number_of(call) {
            return self.draw(expression, number).map(Term::Value);
        }
        let Some(Parts { callee, arguments, .. }) = self.parts_of(call)? else {
            // The arguments may hold more that we lack.
            self.terms(operands(expression))?;
            return Ok(Term::Value(self.cx.null()));
        };
        match callee {
            Callee::Cuda(function) => {
                self.values(arguments).and_then(|it| function.call(&mut self.cx, it)).map(Term::Value)
            }
            Callee::BuiltIn(entry) if entry.is_scalar() => {
                self.terms(arguments).and_then(|it| entry.call(&mut self.cx, it))
            }
            Callee::BuiltIn(entry) => match self.scope.level.computed.get(&self.scope.fingerprint(expression)) {
                Some(value) => Ok(Term::Value(value.clone())),
                None if self.scope.level.merged == Some(Merged::ByDistinct) => Err(self.scope.not_selected()),
                None => self.cx.invalid(format!("{} is not allowed here", entry.name())),
            },
        }
    }

    /// Calls a function for which SQL has syntax of its own.
    pub fn call_named(&mut self, name: &str, arguments: impl IntoIterator<Item = &'q Expr>) -> Result<Term> {
        let arguments = self.terms(arguments)?;
        functions::call(&mut self.cx, name, arguments)
    }

    /// A call of an aggregate or a window function, with its operands over the rows as they are now.
    pub fn call_over_rows(&mut self, entry: &Entry, parts: &Parts<'q>) -> Result<Call> {
        let arguments = self.terms(parts.arguments.iter().copied())?;
        let filter = parts.filter.map(|filter| self.condition(filter)).transpose()?;
        let order = sort_keys(self.ordering(parts.order_by)?);
        Ok(Call {
            filter,
            order,
            skips_nulls: parts.skips_nulls,
            ..entry.call_over_rows(&mut self.cx, arguments, parts.distinct)?
        })
    }

    /// The keys of an `ORDER BY` within a call, which are plain expressions.
    pub fn ordering(&mut self, keys: &'q [OrderByExpr]) -> Result<Vec<(Typed, SortOrder)>> {
        keys.iter().map(|key| Ok((self.value(&key.expr)?, self.direction(key)))).collect()
    }
}
