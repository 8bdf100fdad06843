//! `PIVOT` and `UNPIVOT`, which turn a table's rows into columns, and back.

use itertools::Itertools;
use sqlparser::ast::{self, Expr, ExprWithAlias, Ident};

use crate::build::group::Call;
use crate::build::grouping_sets::{Measure, group_by};
use crate::build::join::{Join, join};
use crate::build::logic::{compare, switch};
use crate::build::relation::{Projected, Relation};
use crate::build::set::values;
use crate::frontend::sql::Binder;
use crate::frontend::sql::call::Callee;
use crate::frontend::sql::scope::{Column, Meaning, Name};
use crate::frontend::sql::syntax::{bare, name_in, normalized};
use crate::functions::Kind;
use crate::node::Comparison;
use crate::{Error, Result};

/// The name of the column for a value of `PIVOT`.
fn label(ExprWithAlias { expr, alias }: &ExprWithAlias) -> String {
    match (alias, bare(expr)) {
        (Some(alias), _) => normalized(alias),
        (_, Expr::Value(it)) if let ast::Value::SingleQuotedString(text) = &it.value => text.clone(),
        (_, Expr::TypedString(it)) if let ast::Value::SingleQuotedString(text) = &it.value.value => text.clone(),
        (_, Expr::Identifier(word)) => word.value.clone(),
        (_, other) => other.to_string(),
    }
}

impl<'q> Binder<'q> {
    /// The columns of the last item of `FROM` that some expressions name.
    fn named_in(&mut self, expressions: impl IntoIterator<Item = &'q Expr>) -> Vec<Column> {
        let mut found = vec![];
        for expression in expressions {
            _ = ast::visit_expressions(expression, |inner| {
                if let Some(Ok(Meaning::Column(column, 0))) = name_in(inner).map(|parts| self.scope.meaning(parts)) {
                    found.push(column.clone());
                }
                std::ops::ControlFlow::<()>::Continue(())
            });
        }
        found
    }

    /// Takes the last item off `FROM`. Gives its rows, with a field for each of its columns but these.
    fn last_rows_without(&mut self, dropped: &[Column]) -> Result<Relation> {
        let (item, mut kept) = (self.last_item()?, vec![]);
        for column in item.columns.iter().filter(|column| !dropped.contains(column)) {
            kept.push(match column.origins[..] {
                [only] => (column.name.exact.clone(), Projected::Field(self.scope.level.fields[only].clone())),
                _ => (column.name.exact.clone(), Projected::Value(self.scope.read(&mut self.cx, column, 0)?)),
            });
        }
        self.scope.level.fields.truncate(item.start);
        Ok(Relation { node: item.node, fields: vec![], order: item.order }.project(&mut self.cx, kept))
    }

    /// Groups the last item of `FROM` by all the columns that are not named, with each aggregate for each listed value.
    pub(super) fn pivot(
        &mut self,
        aggregates: &'q [ExprWithAlias],
        key: &'q Expr,
        listed: &'q [ExprWithAlias],
    ) -> Result<()> {
        let (mut measures, mut names) = (vec![], vec![]);
        let used = self.seeing(1, |this| {
            let own = this.value(key)?;
            for (wanted, aggregate) in listed.iter().cartesian_product(aggregates) {
                let parts = match bare(&aggregate.expr) {
                    Expr::Function(call) if call.over.is_none() => this.parts_of(call)?,
                    _ => None,
                };
                let call = match parts {
                    Some(ref parts)
                        if let Callee::BuiltIn(entry) = parts.callee
                            && matches!(entry.kind, Kind::OverRows(_)) =>
                    {
                        this.at(this.spans.get(&aggregate.expr), |this| this.call_over_rows(entry, parts))?
                    }
                    _ => {
                        this.refuse_clauses([(true, "PIVOT of anything but plain calls of aggregates")]);
                        continue;
                    }
                };
                let value = match &wanted.expr {
                    Expr::Identifier(word) => this.cx.literal(word.value.as_str()),
                    other => this.value(other)?,
                };
                if !this.cx.dag.columns_used(value.node).is_empty() {
                    this.refuse_clauses([(true, "PIVOT on values that are not constants")]);
                }
                let matches =
                    this.cx.at(this.spans.get(&wanted.expr), |cx| compare(cx, Comparison::Same, own.clone(), value))?;
                let filter = Some(this.cx.dag.and([matches].into_iter().chain(call.filter)));
                measures.push(Measure::Call(Call { filter, ..call }));
                let is_named = aggregate.alias.is_some() || aggregates.len() > 1;
                names.push([wanted].into_iter().chain(is_named.then_some(aggregate)).map(label).join("_"));
            }
            Ok::<_, Error>(this.named_in(aggregates.iter().map(|it| &it.expr).chain([key])))
        })?;
        let rows = self.last_rows_without(&used)?;
        let (keys, names) = (rows.values(&mut self.cx), [rows.names(), names].concat());
        let mut groups = group_by(&mut self.cx, rows, &keys, None, measures)?;
        groups.fields.iter_mut().zip(names).for_each(|(field, name)| field.name = name.into());
        self.add_table(Name::new(""), groups);
        Ok(())
    }

    /// Gives each row of the last item of `FROM` once for each listed column, with that column's name and its value.
    pub(super) fn unpivot(
        &mut self,
        [name, value]: [&Ident; 2],
        listed: &'q [ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<()> {
        let (mut labels, mut arms, mut dropped) = (vec![], vec![], vec![]);
        self.seeing(1, |this| {
            for (ExprWithAlias { expr, alias }, number) in listed.iter().zip(0_i64..) {
                let Some(Meaning::Column(column, 0)) = name_in(expr).map(|it| this.scope.meaning(it)).transpose()?
                else {
                    this.refuse_clauses([(true, "UNPIVOT of anything but single columns")]);
                    continue;
                };
                let label = alias.as_ref().map_or(column.name.to_string(), |alias| alias.value.clone());
                dropped.push(column.clone());
                labels.push(vec![this.cx.literal(number), this.cx.literal(label.as_str())]);
                arms.push((this.cx.literal(number), this.value(expr)?));
            }
            Ok::<_, Error>(())
        })?;
        let mut rows = self.last_rows_without(&dropped)?;
        if !arms.is_empty() {
            let labels = values(&mut self.cx, &["number".into(), normalized(name)], labels)?;
            let (number, at) = (labels.fields[0].read(&mut self.cx), rows.fields.len());
            let chosen = self.cx.at(self.source.find("unpivot"), |cx| switch(cx, Some(number), arms, None))?;
            rows = join(&mut self.cx, Join::Inner, rows, labels, None);
            rows.fields.remove(at);
            if !keeps_nulls {
                let has_value = self.cx.formula([chosen.node], |[chosen]| chosen.is_valid()).node;
                rows = rows.filter(&mut self.cx, has_value);
            }
            rows = rows.extend(&mut self.cx, vec![(normalized(value).into(), Projected::Value(chosen))]);
        }
        self.add_table(Name::new(""), rows);
        Ok(())
    }
}
