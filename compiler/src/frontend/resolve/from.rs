//! The tables of `FROM`, their aliases, and the columns that their joins merge.

use std::rc::Rc;

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins, Value,
};
use itertools::Itertools;

use super::scope::{Column, Field, Name, Origin, Part, Relation, Table};
use super::{Resolver, quoted};
use crate::frontend::binder::unknown_table;
use crate::frontend::limits::balanced;
use crate::frontend::note::HIDDEN;
use crate::frontend::syntax::normalized;
use crate::{Diagnostic, Error, Result};

/// Which sides of a join give its merged columns their value, or are shown at all.
#[derive(Clone, Copy)]
enum Sides {
    Left,
    Right,
    Both,
}

/// A join's condition, the sides of its merged columns, and the sides that it shows.
fn parts_of(join: &mut JoinOperator) -> Option<(&mut JoinConstraint, Sides, Sides)> {
    use JoinOperator as Op;
    Some(match join {
        Op::Join(on) | Op::Inner(on) | Op::CrossJoin(on) | Op::Left(on) | Op::LeftOuter(on) => {
            (on, Sides::Left, Sides::Both)
        }
        Op::Right(on) | Op::RightOuter(on) => (on, Sides::Right, Sides::Both),
        Op::FullOuter(on) => (on, Sides::Both, Sides::Both),
        Op::LeftSemi(on) | Op::LeftAnti(on) => (on, Sides::Left, Sides::Left),
        Op::RightSemi(on) | Op::RightAnti(on) => (on, Sides::Right, Sides::Right),
        _ => return None,
    })
}

pub(super) fn idents(name: &ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(|part| part.as_ident().cloned()).collect()
}

impl Part {
    fn of(table: Table) -> Self {
        Self { columns: table.columns.clone(), tables: vec![table] }
    }

    /// The merged columns come first.
    fn joined(mut self, right: Self, pairs: &[[Column; 2]], sides: Sides) -> Self {
        self.tables.extend(right.tables);
        self.columns.extend(right.columns);
        if !pairs.is_empty() {
            self.columns.retain(|column| !pairs.as_flattened().contains(column));
            let merged = pairs.iter().map(|[left, right]| {
                let origins = match sides {
                    Sides::Left => left.origins.clone(),
                    Sides::Right => right.origins.clone(),
                    Sides::Both => [&left.origins[..], &right.origins].concat(),
                };
                Column { name: left.name.clone(), origins }
            });
            self.columns.splice(..0, merged);
        }
        self
    }
}

impl Resolver<'_> {
    pub(super) fn tables(&mut self, from: &mut [TableWithJoins]) -> Result<()> {
        from.iter_mut().try_for_each(|joined| self.joins(joined))?;
        self.check_distinct(self.frame.tables())
    }

    fn check_distinct<'t>(&self, tables: impl Iterator<Item = &'t Table>) -> Result<()> {
        let mut twins = tables.filter(|table| !table.name.exact.is_empty()).duplicates_by(|it| (&it.name, &it.path));
        let Some(Table { name, .. }) = twins.next() else { return Ok(()) };
        let problem = Diagnostic::new(format!("FROM has two tables named `{name}`")).at(self.source.find(&name.exact));
        Err(Error::Invalid(problem.with_help("give each table an alias of its own")))
    }

    /// Does some work while only the last few parts of `FROM` can be seen.
    fn seeing<T>(&mut self, parts: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        self.frame.hidden = self.frame.parts.len() - parts;
        let outcome = work(self);
        self.frame.hidden = 0;
        outcome
    }

    fn last_part(&mut self) -> Result<Part> {
        self.frame.parts.pop().ok_or_else(|| Error::internal("a join lacks a side"))
    }

    /// Like `factor`, it adds one part to the frame.
    fn joins(&mut self, from: &mut TableWithJoins) -> Result<()> {
        self.factor(&mut from.relation)?;
        from.joins.iter_mut().try_for_each(|join| self.join(join))
    }

    fn join(&mut self, join: &mut Join) -> Result<()> {
        self.factor(&mut join.relation)?;
        let (constraint, merged, shown) =
            parts_of(&mut join.join_operator).ok_or_else(|| Error::invalid("a join of an unknown kind"))?;
        self.seeing(2, |resolver| resolver.walk(constraint))?;
        let (right, left) = (self.last_part()?, self.last_part()?);
        let names = match constraint {
            JoinConstraint::Using(names) => Some(self.listed_keys(names)?),
            JoinConstraint::Natural => Some(self.shared_names(&left, &right)?),
            _ => None,
        };
        let (mut pairs, mut equalities) = (vec![], vec![]);
        for name in names.iter().flatten() {
            let pair = [self.key_of(&left, "left", name)?, self.key_of(&right, "right", name)?];
            if pairs.contains(&pair) {
                return Err(Error::Invalid(self.problem(name, format!("USING has `{}` twice", name.value))));
            }
            let [left, right] = pair.each_ref().map(|column| self.read(column, 0, [name, name]).into());
            equalities.push(Expr::BinaryOp { left, op: BinaryOperator::Eq, right });
            pairs.push(pair);
        }
        if names.is_some() {
            equalities.extend(pairs.is_empty().then(|| Expr::value(Value::Boolean(true))));
            *constraint = JoinConstraint::On(balanced(&mut equalities, &BinaryOperator::And));
        }
        self.frame.parts.push(match shown {
            Sides::Left => left,
            Sides::Right => right,
            Sides::Both => left.joined(right, &pairs, merged),
        });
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
    fn shared_names(&self, left: &Part, right: &Part) -> Result<Vec<Ident>> {
        let (others, mut shared) = (right.columns.iter().map(|it| &it.name).into_group_map_by(|it| &it.folded), vec![]);
        for Column { name, .. } in &left.columns {
            match others.get(&name.folded) {
                None => {}
                Some(spellings) if spellings.contains(&name) => shared.push(quoted(&name.exact)),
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

    fn key_of(&self, part: &Part, side: &str, name: &Ident) -> Result<Column> {
        let count = match self.matching(name, &part.columns)?[..] {
            [only] => return Ok(only.clone()),
            [] => "no column",
            _ => "several columns",
        };
        let problem = Diagnostic::new(format!("the {side} side of the join has {count} named `{}`", name.value));
        Err(Error::Invalid(problem.at(self.source.span(name.span).or_else(|| self.source.find("natural")))))
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        let (relation, written, alias) = match factor {
            TableFactor::Table { name, alias, .. } => {
                let (relation, written) = self.named_relation(name)?;
                (relation, written, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                let before = if *lateral { self.frame.parts.len() } else { 0 };
                (self.seeing(before, |resolver| resolver.query(subquery))?, vec![], alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.joins(table_with_joins)?;
                return alias.take().map_or(Ok(()), |alias| self.rename_join(&alias));
            }
            _ => return Err(Error::invalid("a table of an unknown kind")),
        };
        let (name, path) = match (&alias, written.split_last()) {
            (Some(alias), _) => (Name::of(&alias.name), vec![]),
            (None, Some((name, path))) => (name.clone(), path.iter().map(|part| part.folded.to_string()).collect()),
            (None, None) => (Name::new(""), vec![]),
        };
        let alias = alias.get_or_insert(TableAlias { explicit: true, name: quoted(""), columns: vec![], at: None });
        let Relation { fields, height } = self.with_listed_names(relation, alias)?;
        let bound = self.bound_name(&name);
        alias.name = quoted(&bound);
        let column = |(position, field): (usize, &Field)| Column {
            name: field.name.clone(),
            origins: vec![Origin { table: bound.clone(), fields: fields.clone(), position }],
        };
        let columns = fields.iter().enumerate().map(column).collect();
        self.frame.height = self.frame.height.max(height);
        self.frame.parts.push(Part::of(Table { name, path, columns }));
        Ok(())
    }

    fn bound_name(&mut self, table: &Name) -> Rc<str> {
        let earlier = self.frame.names.iter().filter(|name| *name == table).count();
        self.frame.names.push(table.clone());
        let depthless = format!("{table}{HIDDEN}{earlier}");
        let bound: Rc<str> = format!("{depthless}_{}_", self.outer.len()).into();
        self.depthless.0.insert(bound.clone(), depthless.len());
        bound
    }

    /// A CTE or a stored table, and the parts of its name as it spells them.
    fn named_relation(&mut self, name: &mut ObjectName) -> Result<(Relation, Vec<Name>)> {
        let mut parts = idents(name);
        if let [only] = &parts[..]
            && let Some(cte) = self.ctes.iter().rfind(|cte| cte.name == Name::of(only))
        {
            *name = vec![Ident { span: only.span, ..quoted(&cte.bound) }].into();
            return Ok((cte.relation.clone(), vec![cte.name.clone()]));
        }
        let whole = |parts: &[Ident]| parts.iter().map(normalized).join(".");
        let mut relation = self.stored_relation(&whole(&parts))?;
        if let (None, [only]) = (&relation, &mut parts[..]) {
            let known = self.catalog.names().iter().map(|name| Name::new(name)).collect_vec();
            if let Some(spelled) = self.matching(only, &known)?.pop() {
                *only = Ident { span: only.span, ..quoted(&spelled.exact) };
                (*name, relation) = (vec![only.clone()].into(), self.stored_relation(&spelled.exact)?);
            }
        }
        let span = parts.iter().map(|part| part.span).reduce(|a, b| a.union(&b)).and_then(|it| self.source.span(it));
        let relation = relation.ok_or_else(|| Error::Invalid(unknown_table(&whole(&parts), self.catalog).at(span)))?;
        Ok((relation, parts.iter().map(Name::of).collect()))
    }

    fn stored_relation(&mut self, name: &str) -> Result<Option<Relation>> {
        if !self.stored.contains_key(name)
            && let Some(schema) = self.catalog.schema(name)?
        {
            let fields = schema.fields().iter().map(|field| Field::plain(field.name())).collect();
            self.stored.insert(name.into(), Relation { fields, height: 0 });
        }
        Ok(self.stored.get(name).cloned())
    }

    /// The names of some columns under an alias, which may rename the first of them.
    fn renamed<'n>(&self, names: impl ExactSizeIterator<Item = &'n Name>, alias: &TableAlias) -> Result<Vec<Name>> {
        let (width, listed) = (names.len(), alias.columns.len());
        if listed > width {
            let problem = format!("`{}` is given {listed} names for {width} columns", alias.name.value);
            return Err(Error::Invalid(self.problem(&alias.name, problem)));
        }
        Ok(alias.columns.iter().map(|column| Name::of(&column.name)).chain(names.skip(listed).cloned()).collect())
    }

    /// If an alias lists any names, the binder wants one for each column.
    pub(super) fn with_listed_names(&mut self, relation: Relation, alias: &mut TableAlias) -> Result<Relation> {
        if alias.columns.is_empty() {
            return Ok(relation);
        }
        let (names, height) = (self.renamed(relation.fields.iter().map(|it| &it.name), alias)?, relation.height + 1);
        let fields: Rc<[_]> = names.into_iter().enumerate().map(|(at, name)| Field::made(name, at, height)).collect();
        alias.columns =
            fields.iter().map(|field| TableAliasColumnDef { name: quoted(&field.bound), data_type: None }).collect();
        self.used.extend(relation.fields.iter().map(|field| field.bound.clone()));
        Ok(Relation { fields, height })
    }

    /// The alias hides the tables within, and the binder never sees it.
    fn rename_join(&mut self, alias: &TableAlias) -> Result<()> {
        let Part { tables, columns } = self.last_part()?;
        self.check_distinct(tables.iter())?;
        let names = self.renamed(columns.iter().map(|column| &column.name), alias)?;
        let columns = columns.into_iter().zip(names).map(|(column, name)| Column { name, ..column }).collect();
        self.frame.parts.push(Part::of(Table { name: Name::of(&alias.name), path: vec![], columns }));
        Ok(())
    }
}
