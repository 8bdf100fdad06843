//! The joins that we lack, among them those that the parser takes for others.

use datafusion_sql::sqlparser::ast::{Ident, JoinConstraint, JoinOperator, TableFactor, TableWithJoins};

use super::{Refuse, cleared};
use crate::Diagnostic;

/// Words that name a kind of join in other dialects, and that the parser takes for an alias of the table before them.
const FOREIGN_KINDS: [&str; 6] = ["POSITIONAL", "PASTE", "ANY", "ALL", "EXCEPTION", "SPLICE"];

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

impl Refuse<'_> {
    pub(super) fn joins(&mut self, from: &mut TableWithJoins) {
        use JoinOperator::{
            CrossJoin, FullOuter, Inner, Join, Left, LeftAnti, LeftOuter, LeftSemi, Right, RightAnti, RightOuter,
            RightSemi,
        };
        let mut previous = &from.relation;
        for join in &mut from.joins {
            self.clauses([(cleared(&mut join.global), "GLOBAL JOIN")]);
            let is_lateral = matches!(join.relation, TableFactor::Derived { lateral: true, .. });
            let is_foreign = bare_alias(previous).is_some_and(|word| self.foreign_kind(word));
            previous = &join.relation;
            self.clauses(match &join.join_operator {
                _ if is_foreign => continue,
                CrossJoin(on) => [(*on != JoinConstraint::None, "CROSS JOIN with a condition")],
                Right(_) | RightOuter(_) | FullOuter(_) if is_lateral => [(true, "LATERAL in a RIGHT or FULL JOIN")],
                Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => {
                    [(*on == JoinConstraint::None, "JOIN that is outer and has no condition")]
                }
                Join(on) | Inner(on) | LeftSemi(on) | LeftAnti(on) | RightSemi(on) | RightAnti(on) => [(
                    *on == JoinConstraint::None && !is_lateral,
                    "JOIN without a condition: write ON, USING or CROSS JOIN",
                )],
                JoinOperator::AsOf { .. } => [(true, "ASOF JOIN")],
                _ => [(true, "JOIN of a kind other than CROSS, INNER, LEFT, RIGHT or FULL")],
            });
        }
    }

    /// Refuses a word before a join if it names a kind of join, unless the query shows that it is an alias by using it.
    fn foreign_kind(&mut self, word: &Ident) -> bool {
        let kind = word.value.to_ascii_uppercase();
        let is_kind = FOREIGN_KINDS.contains(&kind.as_str()) && !self.source.has_qualifier(&kind);
        if is_kind {
            let problem = Diagnostic::new(format!("{kind} JOIN")).at(self.source.span(word.span));
            self.found.push(problem.with_help(format!("if `{word}` is the table's alias, write AS before it")));
        }
        is_kind
    }
}
