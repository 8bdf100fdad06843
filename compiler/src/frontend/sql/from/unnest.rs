//! `unnest` in `FROM`, and the series whose bounds come from the tables before it.

use itertools::Itertools;
use sqlparser::ast::{Expr, TableAlias};

use crate::Result;
use crate::build::Typed;
use crate::build::nested::unnest::{repeat_rows, unnest};
use crate::build::operand::as_whole;
use crate::build::relation::{Projected, Relation};
use crate::frontend::sql::Binder;
use crate::frontend::sql::scope::Name;
use crate::functions::lists::{count_steps, stepped};

impl<'q> Binder<'q> {
    /// Adds a table with a column for each list, whose items go side by side. It may use the tables before it.
    pub(super) fn add_unnest(
        &mut self,
        lists: &'q [Expr],
        with_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<()> {
        let lists: Vec<_> = self.seeing(self.scope.level.from.len(), |this| {
            lists.iter().map(|list| this.at(this.spans.get(list), |this| this.list_to_unnest(list))).try_collect()
        })?;
        let one_row = Relation::one_row(&mut self.cx);
        let copies = unnest(&mut self.cx, one_row, &lists, false);
        // As in PostgreSQL, the alias names an only column too.
        let name = alias.filter(|_| lists.len() == 1).map_or("unnest".into(), |alias| Name::of(&alias.name).exact);
        let mut items = copies.items.into_iter().map(|item| (name.clone(), Projected::Value(item))).collect_vec();
        if with_ordinality {
            items.push(("ordinality".into(), Projected::Value(self.cx.formula([copies.position], |[at]| at + 1))));
        }
        let rows = copies.rows.project(&mut self.cx, items);
        self.add_table(Name::new("unnest"), rows);
        Ok(())
    }

    /// Whole numbers from a start to an end by a step, which need not be constants.
    pub(super) fn varying_series(&mut self, name: &str, arguments: [Typed; 3], includes_end: bool) -> Result<Relation> {
        let cx = &mut self.cx;
        let [start, end, step] = arguments.map(|argument| as_whole(cx, argument, name));
        let (start, end, step) = (start?, end?, step?);
        let (count, one_row) = (count_steps(cx, [start, end, step], includes_end), Relation::one_row(cx));
        let (rows, number) = repeat_rows(cx, one_row, count);
        let value = stepped(cx, [start, step, number]);
        Ok(rows.project(cx, vec![(name.into(), Projected::Value(value))]))
    }
}
