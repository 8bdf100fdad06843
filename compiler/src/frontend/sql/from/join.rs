//! Joins, and the columns that `USING` and `NATURAL` merge.

use itertools::Itertools;
use sqlparser::ast;
use sqlparser::ast::{Ident, JoinConstraint, JoinOperator, ObjectName, TableFactor, TableWithJoins};

use crate::build::join::{Join, join};
use crate::build::logic::compare;
use crate::build::relation::{Field, Relation};
use crate::build::share::free_columns;
use crate::frontend::sql::Binder;
use crate::frontend::sql::scope::{Column, FromItem};
use crate::frontend::sql::syntax::idents;
use crate::node::Comparison;
use crate::{Diagnostic, Error, Result};

/// Words that name a kind of join in other dialects, and that the parser takes for an alias of the table before them.
const FOREIGN_KINDS: [&str; 6] = ["POSITIONAL", "PASTE", "ANY", "ALL", "EXCEPTION", "SPLICE"];

/// The kind of a join that we have, whether its sides are to be exchanged, and its condition.
pub fn kind_of(operator: &JoinOperator) -> Option<(Join, bool, &JoinConstraint)> {
    Some(match operator {
        JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => (Join::Inner, false, on),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Join::Left, false, on),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (Join::Right, false, on),
        JoinOperator::FullOuter(on) => (Join::Full, false, on),
        JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (Join::Semi, false, on),
        JoinOperator::RightSemi(on) => (Join::Semi, true, on),
        JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (Join::Anti, false, on),
        JoinOperator::RightAnti(on) => (Join::Anti, true, on),
        _ => return None,
    })
}

/// What we lack in a join, by its form.
fn lacking_in(operator: &JoinOperator, is_lateral: bool) -> Option<&'static str> {
    Some(match (operator, kind_of(operator)) {
        (JoinOperator::CrossJoin(JoinConstraint::None), _) => return None,
        (JoinOperator::CrossJoin(_), _) => "CROSS JOIN with a condition",
        (JoinOperator::AsOf { .. }, _) => "ASOF JOIN with MATCH_CONDITION: write the inequality in ON",
        (_, None) => "JOIN of a kind other than CROSS, INNER, LEFT, RIGHT, FULL, SEMI or ANTI",
        (_, Some((Join::Right | Join::Full, ..))) if is_lateral => LATERAL_ON_KEPT_SIDE,
        (_, Some((Join::Left | Join::Right | Join::Full, _, JoinConstraint::None))) => {
            "JOIN that is outer and has no condition"
        }
        (_, Some((_, _, JoinConstraint::None))) if !is_lateral => {
            "JOIN without a condition: write ON, USING or CROSS JOIN"
        }
        _ => return None,
    })
}

const LATERAL_ON_KEPT_SIDE: &str = "LATERAL in a RIGHT or FULL JOIN";

/// The alias that ends a table, if it is a single word without `AS` or quotes.
fn bare_alias(table: &TableFactor) -> Option<&Ident> {
    let (TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } | TableFactor::NestedJoin { alias, .. }) =
        table
    else {
        return None;
    };
    let alias = alias.as_ref().filter(|alias| !alias.explicit && alias.columns.is_empty())?;
    alias.name.quote_style.is_none().then_some(&alias.name)
}

impl FromItem {
    /// Adds the names of the right side of a join. The merged columns come first.
    fn merge(&mut self, right: Self, pairs: &[[Column; 2]], kind: Join) {
        self.tables.extend(right.tables);
        self.columns.extend(right.columns);
        if !pairs.is_empty() {
            self.columns.retain(|column| !pairs.as_flattened().contains(column));
            let merged = pairs.iter().map(|[left, right]| match kind {
                Join::Right => Column { name: left.name.clone(), ..right.clone() },
                Join::Full => Column { origins: [&left.origins[..], &right.origins].concat(), ..left.clone() },
                _ => left.clone(),
            });
            self.columns.splice(..0, merged);
        }
    }
}

impl<'q> Binder<'q> {
    /// Adds one item to the level's `FROM`.
    pub(super) fn joins(&mut self, TableWithJoins { relation, joins }: &'q TableWithJoins) -> Result<()> {
        self.factor(relation)?;
        let mut previous = relation;
        for ast::Join { relation, global, join_operator } in joins {
            let is_as_of = *global && !self.source.has_global_join();
            self.refuse_clauses([(*global && !is_as_of, "GLOBAL JOIN")]);
            let is_lateral = matches!(
                relation,
                TableFactor::Derived { lateral: true, .. } | TableFactor::UNNEST { .. } | TableFactor::Function { .. }
            );
            if !bare_alias(previous).is_some_and(|word| self.foreign_kind(word))
                && let Some(what) = lacking_in(join_operator, is_lateral)
            {
                self.refuse_clauses([(true, what)]);
            }
            self.factor(relation)?;
            let (kind, exchanges, constraint) =
                kind_of(join_operator).unwrap_or((Join::Inner, false, &JoinConstraint::None));
            self.join_last_two(kind, exchanges, is_as_of, constraint)?;
            previous = relation;
        }
        Ok(())
    }

    /// Refuses a word before a join if it names a kind of join, unless the query shows that it is an alias by using it.
    fn foreign_kind(&mut self, word: &Ident) -> bool {
        let kind = word.value.to_ascii_uppercase();
        let is_kind = FOREIGN_KINDS.contains(&kind.as_str()) && !self.source.has_qualifier(&kind);
        if is_kind {
            let problem = Diagnostic::new(format!("{kind} JOIN")).at(self.source.span(word.span));
            self.refused.push(problem.with_help(format!("if `{word}` is the table's alias, write AS before it")));
        }
        is_kind
    }

    fn join_last_two(
        &mut self,
        kind: Join,
        exchanges: bool,
        is_as_of: bool,
        constraint: &'q JoinConstraint,
    ) -> Result<()> {
        let on = if let JoinConstraint::On(on) = constraint {
            Some(self.seeing(2, |this| this.condition(on))?)
        } else {
            None
        };
        let (right, left) = (self.last_item()?, self.last_item()?);
        let names = match constraint {
            JoinConstraint::Using(names) => self.listed_keys(names)?,
            JoinConstraint::Natural if is_as_of => return self.cx.invalid("an ASOF JOIN cannot be NATURAL"),
            JoinConstraint::Natural => self.shared_names(&left, &right)?,
            JoinConstraint::On(_) | JoinConstraint::None => vec![],
        };
        let (mut pairs, mut conditions) = (vec![], Vec::from_iter(on));
        for name in &names {
            let pair = [self.key_of(&left, "left", name)?, self.key_of(&right, "right", name)?];
            if pairs.contains(&pair) {
                return Err(Error::Invalid(self.scope.problem(name, format!("USING has `{}` twice", name.value))));
            }
            let is_ordered = is_as_of && pairs.len() + 1 == names.len();
            conditions.push(self.cx.at(self.source.span(name.span), |cx| {
                let [a, b] = pair.each_ref().map(|column| self.scope.read(cx, column, 0));
                compare(cx, if is_ordered { Comparison::GreaterOrEqual } else { Comparison::Equal }, a?, b?)
            })?);
            pairs.push(pair);
        }
        let (start, mut condition) = (left.start, self.cx.dag.and(conditions));
        let [mut right_rows, mut left_rows] = [&right, &left].map(|item| Relation {
            node: item.node,
            fields: self.scope.level.fields.split_off(item.start),
            order: item.order,
        });
        if is_as_of || exchanges || matches!(kind, Join::Right | Join::Full) {
            let free = free_columns(&self.cx.dag, right.node);
            let what = if is_as_of { "LATERAL in an ASOF JOIN" } else { LATERAL_ON_KEPT_SIDE };
            self.refuse_clauses([(left_rows.columns().iter().any(|it| free.contains(it)), what)]);
        }
        if is_as_of && !self.has_stand_ins() && self.cx.unsupported.is_empty() {
            condition = self.closest_match(&mut left_rows, &mut right_rows, condition)?;
        }
        let (mut item, rows) = if exchanges {
            // The left side's fields keep their places, though nothing can name them any more.
            self.scope.level.fields.extend(left_rows.fields.iter().map(|it| Field { column: None, ..it.clone() }));
            (right, join(&mut self.cx, kind, right_rows, left_rows, Some(condition)))
        } else {
            let mut item = left;
            if !matches!(kind, Join::Semi | Join::Anti) {
                item.merge(right, &pairs, kind);
            }
            (item, join(&mut self.cx, kind, left_rows, right_rows, Some(condition)))
        };
        (item.node, item.order, item.start) = (rows.node, rows.order, start);
        self.scope.level.fields.extend(rows.fields);
        self.scope.level.from.push(item);
        Ok(())
    }

    fn listed_keys(&self, names: &[ObjectName]) -> Result<Vec<Ident>> {
        let only = |name: &ObjectName| {
            idents(name).into_iter().exactly_one().map_err(|_| {
                let problem = Diagnostic::new(format!("USING takes a column's name without its table, not `{name}`"));
                Error::Invalid(problem.at(self.source.find("using")))
            })
        };
        names.iter().map(only).collect()
    }

    /// The keys of a `NATURAL` join, in the left side's order.
    fn shared_names(&self, left: &FromItem, right: &FromItem) -> Result<Vec<Ident>> {
        let (others, mut shared) = (right.columns.iter().map(|it| &it.name).into_group_map_by(|it| &it.folded), vec![]);
        for Column { name, .. } in &left.columns {
            match others.get(&name.folded) {
                None => {}
                Some(spellings) if spellings.contains(&name) => shared.push(Ident::with_quote('"', &*name.exact)),
                Some(spellings) => {
                    let what =
                        format!("NATURAL between \"{name}\" and \"{}\", which differ in letter case", spellings[0]);
                    let problem = Diagnostic::new(what).at(self.source.find("natural"));
                    return Err(Error::Unsupported(vec![problem.with_help("list the columns in USING")]));
                }
            }
        }
        Ok(shared)
    }

    fn key_of(&self, item: &FromItem, side: &str, name: &Ident) -> Result<Column> {
        let count = match self.scope.matching(name, &item.columns)?[..] {
            [only] => return Ok(only.clone()),
            [] => "no column",
            _ => "several columns",
        };
        let problem = Diagnostic::new(format!("the {side} side of the join has {count} named `{}`", name.value));
        Err(Error::Invalid(problem.at(self.source.span(name.span).or_else(|| self.source.find("natural")))))
    }
}
