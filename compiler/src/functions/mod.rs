//! Every function that a query can call. Each is one [`Entry`], in the file of its family.
//!
//! An entry has the function's names, its parameters, its line of docs/functions.md, and either its expansion into
//! nodes or its [`Primitive`]. The front ends, their error messages and the manual all read it, so a new function needs
//! nothing else.

mod aggregates;
mod bits;
pub mod calendar;
mod characters;
mod choice;
mod digest;
mod edit;
mod encodings;
mod integers;
pub mod json;
pub mod lists;
#[cfg(test)]
mod manual;
pub mod moments;
mod numbers;
pub mod operators;
pub mod pattern;
mod pieces;
mod primitives;
mod printf;
pub mod regex;
mod regression;
mod sha;
mod signature;
mod similarity;
mod statistics;
pub mod strptime;
pub mod text;
mod times;
mod windows;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub use self::primitives::Primitive;
use self::signature::{Parameter, filled_by, usage};
use crate::build::fluent::Formula;
use crate::build::group::{Call, ExpandInFrame, ExpandInGroups, Expansion};
use crate::build::interval::{Term, value_of};
use crate::build::{Builder, Typed};
use crate::node::{Function, Named, NodeId, Type};
use crate::{Diagnostic, Error, Result};

/// The families, under their titles in the manual.
const FAMILIES: &[(&str, &[&[Entry]])] = &[
    ("Choice", &[choice::ENTRIES]),
    ("Numbers", &[numbers::ENTRIES, integers::ENTRIES, bits::ENTRIES]),
    (
        "Text",
        &[
            text::ENTRIES,
            edit::ENTRIES,
            characters::ENTRIES,
            printf::ENTRIES,
            pattern::ENTRIES,
            regex::ENTRIES,
            similarity::ENTRIES,
        ],
    ),
    ("JSON", &[json::ENTRIES]),
    ("Hashes and encodings", &[digest::ENTRIES, sha::ENTRIES, encodings::ENTRIES]),
    ("Dates and times", &[calendar::ENTRIES, times::ENTRIES, strptime::ENTRIES]),
    ("Lists", &[lists::ENTRIES, lists::summaries::ENTRIES]),
    ("Structs and maps", &[lists::maps::ENTRIES]),
    (
        "Aggregates",
        &[aggregates::ENTRIES, lists::collect::ENTRIES, statistics::ENTRIES, moments::ENTRIES, regression::ENTRIES],
    ),
    ("Windows", &[windows::ENTRIES]),
];

pub struct Entry {
    /// Its main name, and then any others, with spaces between.
    names: &'static str,
    parameters: Parameters,
    /// What it gives, in Markdown. Neighbours that have the same text and parameters share a row of the manual.
    pub manual: &'static str,
    pub kind: Kind,
    /// The clauses that a call may have beside its arguments.
    pub clauses: Clauses,
    /// The primitive that a plan holds under its main name.
    pub primitive: Option<&'static Primitive>,
}

/// How a function becomes nodes. Its arguments have been counted and converted as its parameters say.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A scalar function that needs no more than operators on its arguments.
    Formula(Formula),
    /// A scalar function that needs the builder, as to coerce or to refuse an argument.
    Scalar(ExpandValues),
    /// A scalar function that is one call of its primitive, with the type of its result.
    Primitive(fn(&[Typed]) -> Type),
    /// A scalar function that may take or give an interval.
    Temporal(ExpandTerms),
    /// An aggregate or a window function.
    OverRows(Expansion),
    /// `grouping`, whose arguments are keys rather than values. It becomes a [`crate::build::grouping_sets::Measure`].
    Grouping,
}

type Parameters = &'static [Parameter];
type ExpandValues = fn(&mut Builder, &[Typed]) -> Result<Typed>;
type ExpandTerms = fn(&mut Builder, &[Term]) -> Result<Term>;

#[derive(Clone, Copy)]
pub struct Clauses {
    /// `DISTINCT`.
    pub distinct: bool,
    /// `ORDER BY` among its arguments.
    pub order_by: bool,
    /// `WITHIN GROUP (ORDER BY x)`, which gives its first argument.
    pub within_group: bool,
    /// `IGNORE NULLS`, in a window.
    pub ignore_nulls: bool,
    /// `*` as its argument, which counts rows.
    pub star: bool,
}

impl Clauses {
    pub const NONE: Self =
        Self { distinct: false, order_by: false, within_group: false, ignore_nulls: false, star: false };
}

const fn entry(names: &'static str, parameters: Parameters, manual: &'static str, kind: Kind) -> Entry {
    Entry { names, parameters, manual, kind, clauses: Clauses::NONE, primitive: None }
}

const fn formula(names: &'static str, parameters: Parameters, manual: &'static str, write: Formula) -> Entry {
    entry(names, parameters, manual, Kind::Formula(write))
}

const fn scalar(names: &'static str, parameters: Parameters, manual: &'static str, expand: ExpandValues) -> Entry {
    entry(names, parameters, manual, Kind::Scalar(expand))
}

const fn primitive(
    names: &'static str,
    parameters: Parameters,
    manual: &'static str,
    primitive: &'static Primitive,
    result: fn(&[Typed]) -> Type,
) -> Entry {
    entry(names, parameters, manual, Kind::Primitive(result)).around(primitive)
}

const fn temporal(names: &'static str, parameters: Parameters, manual: &'static str, expand: ExpandTerms) -> Entry {
    entry(names, parameters, manual, Kind::Temporal(expand))
}

/// An aggregate, with its expansions for a group and for the frame of a window.
const fn aggregate(
    names: &'static str,
    parameters: Parameters,
    manual: &'static str,
    grouped: ExpandInGroups,
    framed: Option<ExpandInFrame>,
) -> Entry {
    let expansion = Expansion { grouped: Some(grouped), framed, picks_a_row: false, reuses_sums: false };
    entry(names, parameters, manual, Kind::OverRows(expansion))
}

/// A function that only a window can have.
const fn window(names: &'static str, parameters: Parameters, manual: &'static str, framed: ExpandInFrame) -> Entry {
    let expansion = Expansion { grouped: None, framed: Some(framed), picks_a_row: false, reuses_sums: false };
    entry(names, parameters, manual, Kind::OverRows(expansion))
}

/// Every function, in the manual's order.
pub fn entries() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().flat_map(|(_, files)| files.iter().copied().flatten())
}

/// The function that has this name, which is in lower case.
pub fn find(name: &str) -> Option<&'static Entry> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Entry>> =
        LazyLock::new(|| entries().flat_map(|entry| entry.names().map(move |name| (name, entry))).collect());
    BY_NAME.get(name).copied()
}

/// Calls the scalar function of this name, or records that we lack it.
pub fn call(cx: &mut Builder, name: &str, arguments: Vec<Term>) -> Result<Term> {
    match find(name) {
        Some(entry) => entry.call(cx, arguments),
        None => Ok(Term::Value(cx.lacking(format!("the function {name}")))),
    }
}

/// A call of the aggregate or window function of this name. If we lack it, that is recorded and it gets a stand-in.
pub fn call_over_rows(cx: &mut Builder, name: &str, arguments: Vec<Term>, distinct: bool) -> Result<Call> {
    let Some(entry) = find(name) else {
        let null = cx.lacking(format!("the aggregate function {name}"));
        return call_over_rows(cx, "min", vec![Term::Value(null)], false);
    };
    entry.call_over_rows(cx, arguments, distinct)
}

/// The error for a call with too many or too few arguments.
pub fn wrong_count(cx: &Builder, name: &str, count: usize) -> Diagnostic {
    let these = if count == 1 { "this argument".into() } else { format!("these {count} arguments") };
    Diagnostic::new(format!("{name} does not take {these}")).at(cx.span)
}

impl Entry {
    const fn taking(self, clauses: Clauses) -> Self {
        Self { clauses, ..self }
    }

    /// For one whose expansion calls a primitive of its own, as [`named`].
    const fn around(self, primitive: &'static Primitive) -> Self {
        Self { primitive: Some(primitive), ..self }
    }

    /// Its main name.
    pub fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.kind, Kind::Formula(_) | Kind::Scalar(_) | Kind::Primitive(..) | Kind::Temporal(_))
    }

    /// Whether it can be called for a group, without `OVER`.
    pub fn is_aggregate(&self) -> bool {
        matches!(self.kind, Kind::OverRows(Expansion { grouped: Some(_), .. }) | Kind::Grouping)
    }

    /// Calls a scalar function.
    pub fn call(&self, cx: &mut Builder, arguments: Vec<Term>) -> Result<Term> {
        match self.kind {
            Kind::Formula(write) => self.values(cx, arguments).map(|values| Term::Value(cx.formula_of(&values, write))),
            Kind::Scalar(expand) => {
                let values = self.values(cx, arguments)?;
                expand(cx, &values).map(Term::Value)
            }
            Kind::Primitive(result) => {
                let values = self.values(cx, arguments)?;
                let (function, ty) = (named(self.name()), result(&values));
                Ok(Term::Value(cx.apply(function, ty, &nodes(&values)).with_zone(ty.zone())))
            }
            Kind::Temporal(expand) => {
                let terms = self.converted(cx, arguments)?;
                expand(cx, &terms)
            }
            Kind::OverRows(_) | Kind::Grouping => cx.invalid(format!("{} is not allowed here", self.name())),
        }
    }

    /// A call of an aggregate or a window function, for `group_by` or `windows`. The caller may then add clauses to it.
    /// No arguments stand for `*`.
    pub fn call_over_rows(&self, cx: &mut Builder, mut arguments: Vec<Term>, distinct: bool) -> Result<Call> {
        let (name, span) = (self.name(), cx.span);
        let Kind::OverRows(expansion) = self.kind else {
            return cx.invalid(format!("{name} is not an aggregate or a window function"));
        };
        if distinct && !self.clauses.distinct {
            cx.lacking(format!("DISTINCT in {name}"));
        }
        if arguments.is_empty() && self.clauses.star {
            arguments.push(Term::Value(cx.literal(1)));
        }
        let arguments = self.values(cx, arguments)?;
        Ok(Call { name, expansion, arguments, distinct, filter: None, order: vec![], skips_nulls: false, span })
    }

    fn values(&self, cx: &mut Builder, arguments: Vec<Term>) -> Result<Vec<Typed>> {
        Ok(self.converted(cx, arguments)?.into_iter().map(|term| value_of(cx, term)).collect())
    }

    fn converted(&self, cx: &mut Builder, arguments: Vec<Term>) -> Result<Vec<Term>> {
        let (name, count) = (self.name(), arguments.len());
        let Some(parameters) = filled_by(self.parameters, count) else {
            let help = format!("write {name}({})", usage(self.parameters));
            return Err(Error::Invalid(wrong_count(cx, name, count).with_help(help)));
        };
        parameters.zip(arguments).map(|(parameter, argument)| parameter.convert(cx, argument, name)).collect()
    }
}

/// The primitive of the entry that has this main name.
fn named(name: &'static str) -> Function {
    Function::Named(Named(name))
}

fn nodes(values: &[Typed]) -> Vec<NodeId> {
    values.iter().map(|value| value.node).collect()
}
