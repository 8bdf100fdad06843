//! The rewrite rules, a topic to a file, and the stages that use them.
//!
//! A rule never changes an answer and never adds a failure. So an expression that may fail is never moved to where it
//! would meet more rows, nor ahead of a conjunct that guards it. Most operators have any number of children or carry
//! columns, which egg's patterns cannot express, so each rule is a function.

mod aggregates;
mod boolean;
mod casts;
mod constants;
mod derive;
mod eager;
mod empty;
mod existence;
mod first_rows;
mod joins;
mod nested;
mod ordering;
mod pushdown;

use std::ops::Range;

use egg::Id;

use super::graph::Graph;
use crate::node::{JoinKind, Op};

/// The e-node that a rule is tried on.
#[derive(Clone, Copy)]
pub(super) struct Match<'n> {
    pub id: Id,
    pub op: &'n Op,
    pub children: &'n [Id],
}

impl<'n> Match<'n> {
    fn parts(self) -> (&'n Op, &'n [Id]) {
        (self.op, self.children)
    }

    /// The sides of a join whose rows count only when they match, if it has any.
    fn matching_sides(self) -> Option<Range<usize>> {
        match self.op {
            Op::Join(JoinKind::Inner | JoinKind::Semi) => Some(0..2),
            Op::Join(JoinKind::Anti | JoinKind::Mark(_) | JoinKind::Left(_) | JoinKind::Single(_)) => Some(1..2),
            _ => None,
        }
    }
}

type Apply = fn(&mut Graph, Match) -> Option<Id>;

#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub name: &'static str,
    /// Returns a class that can stand for the node, if the rule applies.
    pub apply: Apply,
    /// Whether the result is always better. Otherwise both stay, and the extractor decides by cost.
    pub replaces: bool,
}

const fn rewrite(name: &'static str, apply: Apply) -> Rule {
    Rule { name, apply, replaces: true }
}

const fn alternative(name: &'static str, apply: Apply) -> Rule {
    Rule { name, apply, replaces: false }
}

/// The rules that pay wherever they apply. Of those that match a node, the first is used.
pub(super) fn simplifying() -> Vec<Rule> {
    let expressions = [constants::RULES, casts::RULES, boolean::RULES, nested::RULES];
    let relations =
        [empty::RULES, joins::RULES, pushdown::RULES, existence::RULES, first_rows::RULES, aggregates::RULES];
    [expressions.concat(), relations.concat()].concat()
}

/// Adds implied predicates. Runs once, since a later stage could not tell that they are already there.
pub(super) fn deriving() -> Vec<Rule> {
    [&simplifying(), derive::RULES].concat()
}

/// Adds the rules that need the joins to be in their final order.
pub(super) fn finishing() -> Vec<Rule> {
    [&simplifying(), aggregates::LATE_RULES, ordering::RULES, eager::RULES].concat()
}

/// The rules that bring equalities from `WHERE` to the joins that they belong to.
pub(super) fn exposing_keys() -> Vec<Rule> {
    let needed = [
        "flatten-connective",
        "factor-or",
        "merge-filters",
        "filter-into-join",
        "filter-below-map",
        "filter-below-left-side",
    ];
    simplifying().into_iter().filter(|rule| needed.contains(&rule.name)).collect()
}
