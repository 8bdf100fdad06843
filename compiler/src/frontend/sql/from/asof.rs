//! `ASOF JOIN`, whose condition is one inequality between the two sides, and any number of equalities.

use itertools::Itertools;

use crate::build::asof::{AsOf, Direction, as_of_condition};
use crate::build::relation::Relation;
use crate::build::share::free_columns;
use crate::build::{Builder, Typed};
use crate::frontend::sql::Binder;
use crate::node::{Comparison, NodeId, Op};
use crate::{Diagnostic, Error, Result};

/// A comparison of a value of the left side with one of the right, turned so that the left's comes first.
fn across(cx: &Builder, sides: [&Relation; 2], test: NodeId) -> Option<(Comparison, [Typed; 2])> {
    let (Op::Compare(comparison), &[a, b]) = (&cx.dag[test].op, &cx.dag[test].children[..]) else { return None };
    let uses = |value| {
        let used = free_columns(&cx.dag, value);
        sides.map(|side| side.columns().iter().any(|column| used.contains(column)))
    };
    match [a, b].map(uses) {
        [[true, false], [false, true]] => Some((*comparison, [cx.typed(a), cx.typed(b)])),
        [[false, true], [true, false]] => Some((comparison.mirrored(), [cx.typed(b), cx.typed(a)])),
        _ => None,
    }
}

impl Binder<'_> {
    /// In place of the written condition, one that holds only for the closest of each left row's matches.
    pub(super) fn closest_match(
        &mut self,
        left: &mut Relation,
        right: &mut Relation,
        condition: NodeId,
    ) -> Result<NodeId> {
        use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual, Same};
        let place = self.source.find("asof");
        let (mut inequalities, mut equalities) = (vec![], vec![]);
        for test in self.cx.dag.conjuncts(condition) {
            match across(&self.cx, [left, right], test) {
                Some((Equal, pair)) => equalities.push(pair),
                Some((it @ (Greater | GreaterOrEqual | Less | LessOrEqual), pair)) => inequalities.push((it, pair)),
                Some((NotEqual | Same, _)) | None => {
                    let problem = Diagnostic::new("ASOF JOIN on a test other than =, <, <=, > or >= between its sides");
                    let help = "filter a side in a subquery, or the joined rows in WHERE";
                    return Err(Error::Unsupported(vec![problem.at(place).with_help(help)]));
                }
            }
        }
        let Ok((comparison, ordered)) = inequalities.into_iter().exactly_one() else {
            let problem = Diagnostic::new("ASOF JOIN needs exactly one inequality between its sides").at(place);
            return Err(Error::Invalid(
                problem.with_help("write one such as `a.time >= b.time`, and any other in WHERE"),
            ));
        };
        let keys = [0, 1].map(|side| [&ordered].into_iter().chain(&equalities).map(|it| it[side].clone()).collect());
        let direction =
            if matches!(comparison, Greater | GreaterOrEqual) { Direction::Backward } else { Direction::Forward };
        let allows_equal = matches!(comparison, GreaterOrEqual | LessOrEqual);
        as_of_condition(
            &mut self.cx,
            left,
            right,
            &AsOf { keys, direction, allows_equal, tolerance: None, unsorted: None },
        )
    }
}
