//! The tables of `FROM`, their aliases, and their joins.

mod asof;
mod join;
mod reshape;
mod sample;
mod stored;
mod unnest;

use itertools::Itertools;
use sqlparser::ast::{
    Expr, FunctionArg, NullInclusion, ObjectName, PivotValueSource, Spanned, TableAlias, TableAliasColumnDef,
    TableFactor, TableFunctionArgs, TableWithJoins,
};

pub use self::stored::StoredTables;
use super::Binder;
use super::scope::{Column, FromItem, Level, Name, Table};
use super::syntax::{dotted, plain_argument};
use crate::build::interval::Term;
use crate::build::join::Join;
use crate::build::relation::Relation;
use crate::build::series::series;
use crate::functions::wrong_count;
use crate::{Diagnostic, Error, Result, build};

impl<'q> Binder<'q> {
    /// The product of the items of `FROM`, with all the level's fields.
    pub fn product(&mut self, from: &'q [TableWithJoins]) -> Result<Relation> {
        from.iter().try_for_each(|joined| self.joins(joined))?;
        self.check_distinct(self.scope.level.tables())?;
        let Level { from, fields, .. } = &self.scope.level;
        let items = from.iter().map(|item| Relation { node: item.node, fields: vec![], order: item.order });
        let product = items.reduce(|left, right| build::join::join(&mut self.cx, Join::Inner, left, right, None));
        Ok(Relation { fields: fields.clone(), ..product.unwrap_or_else(|| Relation::one_row(&mut self.cx)) })
    }

    fn check_distinct<'t>(&self, tables: impl Iterator<Item = &'t Table>) -> Result<()> {
        let mut twins = tables.filter(|table| !table.name.exact.is_empty()).duplicates_by(|it| (&it.name, &it.path));
        let Some(Table { name, .. }) = twins.next() else { return Ok(()) };
        let problem = Diagnostic::new(format!("FROM has two tables named `{name}`")).at(self.source.find(&name.exact));
        Err(Error::Invalid(problem.with_help("give each table an alias of its own")))
    }

    /// Does some work while only the last few items of `FROM` can be seen.
    fn seeing<T>(&mut self, items: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        self.scope.level.hidden = self.scope.level.from.len() - items;
        let outcome = work(self);
        self.scope.level.hidden = 0;
        self.scope.level.end_clause();
        outcome
    }

    fn last_item(&mut self) -> Result<FromItem> {
        self.scope.level.from.pop().ok_or_else(|| Error::internal("a join lacks a side"))
    }

    /// Adds one item to the level's `FROM`.
    fn factor(&mut self, factor: &'q TableFactor) -> Result<()> {
        let alias = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                self.refuse_clauses([
                    (!with_hints.is_empty() || !index_hints.is_empty(), "table hints"),
                    (version.is_some(), "table versions"),
                    (*with_ordinality, "ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION after a table"),
                    (json_path.is_some(), "a path after a table"),
                ]);
                match self.scope.cte_named(name) {
                    _ if let Some(TableFunctionArgs { args, settings }) = args => {
                        self.refuse_clauses([(settings.is_some(), "SETTINGS in a call")]);
                        self.table_function(name, args, alias.as_ref())?;
                    }
                    Some(at) => self.cte(at).map(|rows| self.add_table(self.scope.ctes[at].name.clone(), rows))?,
                    None => self.add_stored_table(name)?,
                }
                sample.iter().try_for_each(|sample| self.sample_last_item(sample))?;
                alias
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                let before = if *lateral { self.scope.level.from.len() } else { 0 };
                let rows = self.seeing(before, |this| this.table_query(subquery))?;
                self.add_table(Name::new(""), rows);
                sample.iter().try_for_each(|sample| self.sample_last_item(sample))?;
                alias
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality,
            } => {
                self.add_unnest(array_exprs, *with_ordinality, alias.as_ref())?;
                alias
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                let arguments: Option<Vec<_>> = args.iter().map(plain_argument).collect();
                match (dotted(name).as_str(), arguments.as_deref()) {
                    ("unnest", Some([list])) => {
                        self.add_unnest(std::slice::from_ref(list), *with_ordinality, alias.as_ref())?
                    }
                    _ if *with_ordinality => self.refuse_table(format!("`{factor}` in FROM"), factor),
                    _ => self.table_function(name, args, alias.as_ref())?,
                }
                alias
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                crate::deeper(|| self.joins(table_with_joins))?;
                alias
            }
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null: None,
                alias,
            } if let ([key], PivotValueSource::List(listed)) = (&value_column[..], value_source) => {
                crate::deeper(|| self.factor(table))?;
                self.pivot(aggregate_functions, key, listed)?;
                alias
            }
            TableFactor::Unpivot { table, value: Expr::Identifier(value), name, columns, null_inclusion, alias } => {
                crate::deeper(|| self.factor(table))?;
                self.unpivot([name, value], columns, *null_inclusion == Some(NullInclusion::IncludeNulls))?;
                alias
            }
            other => {
                self.refuse_table(format!("`{other}` in FROM"), other);
                &None
            }
        };
        alias.iter().try_for_each(|alias| self.rename_last_item(alias))
    }

    /// Adds the rows of `generate_series` or `range`.
    fn table_function(&mut self, name: &ObjectName, args: &'q [FunctionArg], alias: Option<&TableAlias>) -> Result<()> {
        let called = dotted(name);
        let arguments: Option<Vec<_>> = args.iter().map(plain_argument).collect();
        let (Some(arguments), "generate_series" | "range") = (arguments, called.as_str()) else {
            self.refuse_table(format!("the table function {called}"), name);
            return Ok(());
        };
        let mut rows = self.at(self.source.span(name.span()), |this| {
            let (bounds, step) = match arguments[..] {
                [end] => ([this.cx.literal(0), this.value(end)?], None),
                [start, end] | [start, end, _] => ([this.value(start)?, this.value(end)?], arguments.get(2)),
                _ => return Err(Error::Invalid(wrong_count(&this.cx, &called, arguments.len()))),
            };
            let step = step.map(|step| this.term(step)).transpose()?.unwrap_or_else(|| Term::Value(this.cx.literal(1)));
            if let Term::Value(step) = &step
                && bounds.iter().chain([step]).all(|it| it.is_whole() || it.arrow.is_null())
                && bounds.iter().chain([step]).any(|it| this.cx.constant_value(it.node).is_none())
            {
                let [start, end] = bounds;
                return this.varying_series(&called, [start, end, step.clone()], called != "range");
            }
            series(&mut this.cx, &called, bounds, step, called != "range")
        })?;
        // In PostgreSQL, which has no `range`, the alias names the column too.
        if let Some(alias) = alias.filter(|_| called != "range") {
            rows.fields[0].name = Name::of(&alias.name).exact;
        }
        self.add_table(Name::new(&called), rows);
        Ok(())
    }

    /// Adds a stand-in without columns.
    fn refuse_table(&mut self, what: String, place: &impl Spanned) {
        self.refused.push(Diagnostic::new(what).at(self.source.span(place.span())));
        let rows = Relation::one_row(&mut self.cx);
        self.add_table(Name::new(""), rows);
    }

    /// Adds a table whose columns are the relation's fields.
    pub fn add_table(&mut self, name: Name, rows: Relation) {
        let columns = rows.fields.iter().enumerate().map(|(at, field)| (Name::new(&field.name), Some(at))).collect();
        self.add_item(name, vec![], columns, rows);
    }

    /// Each column comes with the position of its field in the relation.
    fn add_item(&mut self, name: Name, path: Vec<String>, columns: Vec<(Name, Option<usize>)>, rows: Relation) {
        let (level, table) = (&mut self.scope.level, usize::from(rows.node));
        let start = level.fields.len();
        let column = |(name, at): (Name, Option<usize>)| Column {
            name,
            table,
            origins: at.iter().map(|at| start + at).collect(),
        };
        let columns = columns.into_iter().map(column).collect_vec();
        let tables = vec![Table { name, path, columns: columns.clone() }];
        level.from.push(FromItem { node: rows.node, order: rows.order, start, tables, columns });
        level.fields.extend(rows.fields);
    }

    /// The alias hides the tables within the item.
    fn rename_last_item(&mut self, alias: &TableAlias) -> Result<()> {
        let mut item = self.last_item()?;
        self.check_distinct(item.tables.iter())?;
        let names = self.listed_names(alias, item.columns.len())?;
        item.columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name);
        item.tables = vec![Table { name: Name::of(&alias.name), path: vec![], columns: item.columns.clone() }];
        self.scope.level.from.push(item);
        Ok(())
    }

    /// The names that an alias gives to the first of so many columns.
    pub fn listed_names(
        &mut self,
        TableAlias { explicit: _, name, columns, at }: &TableAlias,
        width: usize,
    ) -> Result<Vec<Name>> {
        let has_types = columns.iter().any(|TableAliasColumnDef { name: _, data_type }| data_type.is_some());
        self.refuse_clauses([(at.is_some(), "AT in an alias"), (has_types, "column types in an alias")]);
        if columns.len() > width && !self.has_stand_ins() {
            let problem = format!("`{}` is given {} names for {width} columns", name.value, columns.len());
            return Err(Error::Invalid(self.scope.problem(name, problem)));
        }
        Ok(columns.iter().map(|column| Name::of(&column.name)).collect())
    }
}
