//! The relational operators.

use std::mem;

use datafusion_common::{DFSchema, JoinType, NullEquality};
use datafusion_expr::{Distinct, Expr, Join as JoinPlan, LogicalPlan, SortExpr};
use itertools::Itertools;

use super::{Input, Reader, Scope, as_column, find_in, shown};
use crate::build::join::{Join, join};
use crate::build::relation::{Projected, Relation, SortKey, row_count};
use crate::build::set::{except, intersect, union_all, values};
use crate::build::share::{free_columns, refer};
use crate::node::{Slice, SortOrder};
use crate::{Error, Result};

fn is_lateral(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            _ => return matches!(plan, LogicalPlan::Subquery(_)),
        };
    }
}

pub fn has_lateral(plan: &LogicalPlan) -> bool {
    crate::deeper(|| match plan {
        LogicalPlan::SubqueryAlias(alias) => has_lateral(&alias.input),
        LogicalPlan::Join(join) => has_lateral(&join.left) || has_lateral(&join.right),
        _ => is_lateral(plan),
    })
}

impl Input {
    /// What an expression over it can name. `schema` is that of its plan.
    pub fn scope(&self, schema: &DFSchema) -> Scope {
        schema
            .columns()
            .into_iter()
            .zip(self.rows.fields.iter().cloned().map(Some))
            .chain(self.behind.clone())
            .collect()
    }
}

impl Reader<'_> {
    pub fn relation(&mut self, plan: &LogicalPlan) -> Result<Input> {
        let known = if self.repeated.is_empty() { None } else { self.repeated.get(plan).cloned() };
        let Input { rows, mut behind } = match known {
            None => return crate::deeper(|| self.operator(plan)),
            Some(Some(shared)) => shared,
            Some(None) => {
                let input = crate::deeper(|| self.operator(plan))?;
                if !free_columns(&self.cx.dag, input.rows.node).is_empty() {
                    return Ok(input);
                }
                self.repeated.insert(plan.clone(), Some(input.clone()));
                input
            }
        };
        behind.retain(|(_, field)| field.is_none());
        Ok(Input { rows: refer(self.cx, rows), behind })
    }

    pub fn input(&mut self, plan: &LogicalPlan) -> Result<(Input, Scope)> {
        let input = self.relation(plan)?;
        let scope = input.scope(plan.schema());
        Ok((input, scope))
    }

    fn operator(&mut self, plan: &LogicalPlan) -> Result<Input> {
        let names = || plan.schema().fields().iter().map(|field| shown(field.name()).to_string()).collect_vec();
        Ok(match plan {
            LogicalPlan::TableScan(scan) => {
                let (name, schema) = (scan.table_name.to_string(), scan.source.schema());
                Relation::scan(self.cx, &name, &schema, 0..schema.fields().len()).into()
            }
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Relation::one_row(self.cx).into(),
            LogicalPlan::Values(listed) => {
                // A bare cast is DataFusion's coercion, which the builder does itself.
                let mut value =
                    |it: &Expr| self.expression(if let Expr::Cast(cast) = it { &cast.expr } else { it }, &vec![]);
                let rows = listed.values.iter().map(|row| row.iter().map(&mut value).collect()).try_collect()?;
                values(self.cx, &names(), rows)?.into()
            }
            LogicalPlan::Projection(projection) => {
                let (input, scope) = self.input(&projection.input)?;
                self.project(input.rows, scope, &projection.expr, names())?
            }
            LogicalPlan::Filter(filter) => {
                let (input, scope) = self.input(&filter.input)?;
                let condition = self.condition(&filter.predicate, &scope)?;
                Input { rows: input.rows.filter(self.cx, condition), ..input }
            }
            LogicalPlan::SubqueryAlias(alias) => self.relation(&alias.input)?.rows.into(),
            LogicalPlan::Subquery(subquery) => self.relation(&subquery.subquery)?,
            LogicalPlan::Join(join) => self.join(join, &vec![])?.into(),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Window(window) => self.window(window)?,
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let Input { rows, mut behind } = self.relation(input)?;
                let keys = rows.columns();
                for (_, field) in &mut behind {
                    field.take_if(|field| field.column.is_none_or(|column| !keys.contains(&column)));
                }
                Input { rows: rows.distinct(self.cx), behind }
            }
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                let (input, scope) = self.input(&distinct.input)?;
                let on = self.expressions(&distinct.on_expr, &scope)?;
                let keys = self.sort_keys(distinct.sort_expr.as_deref().unwrap_or_default(), &scope)?;
                let firsts = input.rows.distinct_on(self.cx, on, keys);
                self.project(firsts, scope, &distinct.select_expr, names())?
            }
            LogicalPlan::Sort(sort) => {
                let (input, scope) = self.input(&sort.input)?;
                let (keys, fetch) = (self.sort_keys(&sort.expr, &scope)?, sort.fetch.map(|rows| rows as u64));
                Input { rows: input.rows.sort(self.cx, keys).limit(self.cx, Slice { offset: 0, fetch }), ..input }
            }
            LogicalPlan::Limit(limit) => {
                let input = self.relation(&limit.input)?;
                let offset = self.row_count(limit.skip.as_deref(), "OFFSET")?.unwrap_or(0);
                let slice = Slice { offset, fetch: self.row_count(limit.fetch.as_deref(), "LIMIT")? };
                Input { rows: input.rows.limit(self.cx, slice), ..input }
            }
            LogicalPlan::Union(union) => {
                // The binder nests a run of UNION ALL, and a flat one copies each row once.
                let (mut inputs, mut stack) = (vec![], union.inputs.iter().rev().collect_vec());
                while let Some(input) = stack.pop() {
                    match &**input {
                        LogicalPlan::Union(inner) => stack.extend(inner.inputs.iter().rev()),
                        input => inputs.push(self.relation(input)?.rows),
                    }
                }
                union_all(self.cx, inputs)?.into()
            }
            other => {
                other.inputs().into_iter().try_for_each(|input| self.relation(input).map(drop))?;
                self.stand_in(&other.display().to_string(), other.schema()).into()
            }
        })
    }

    /// Takes the place of a relation that we lack, so that the rest of the query can be checked.
    fn stand_in(&mut self, what: &str, schema: &DFSchema) -> Relation {
        let null = self.cx.lacking(what);
        let items = schema.fields().iter().map(|_| ("".into(), Projected::Value(null.clone()))).collect();
        Relation::one_row(self.cx).project(self.cx, items)
    }

    fn project(&mut self, rows: Relation, scope: Scope, items: &[Expr], names: Vec<String>) -> Result<Input> {
        let mut projected = vec![];
        for (item, name) in items.iter().zip(names) {
            projected.push(match as_column(item).and_then(|column| find_in(&scope, column)) {
                Some(Some(field)) => (name.into(), Projected::Field(field.clone())),
                _ => (name.into(), Projected::Value(self.expression(item, &scope)?)),
            });
        }
        Ok(Input { rows: rows.project(self.cx, projected), behind: scope })
    }

    pub fn sort_keys(&mut self, keys: &[SortExpr], scope: &Scope) -> Result<Vec<SortKey>> {
        keys.iter().map(|key| Ok((self.expression(&key.expr, scope)?.node, direction(key)))).collect()
    }

    fn row_count(&mut self, count: Option<&Expr>, clause: &str) -> Result<Option<u64>> {
        let Some(count) = count else { return Ok(None) };
        let count = self.expression(count, &vec![])?;
        row_count(self.cx, &count, clause)
    }

    /// A query that may use the columns of `scope`.
    pub fn subquery(&mut self, plan: &LogicalPlan, scope: &Scope) -> Result<Relation> {
        self.outer.push(scope.clone());
        let around = mem::take(&mut self.recent);
        let input = self.relation(plan);
        self.recent = around;
        self.outer.pop();
        Ok(input?.rows)
    }

    /// An input of a join. `before` has the columns of the tables before it in `FROM`, which only `LATERAL` can see.
    fn side(&mut self, plan: &LogicalPlan, before: &Scope) -> Result<(Relation, Scope)> {
        let input = Input::from(crate::deeper(|| match plan {
            _ if is_lateral(plan) => self.subquery(plan, before),
            LogicalPlan::Join(join) => self.join(join, before),
            _ => Ok(self.relation(plan)?.rows),
        })?);
        let scope = input.scope(plan.schema());
        Ok((input.rows, scope))
    }

    fn join(&mut self, plan: &JoinPlan, before: &Scope) -> Result<Relation> {
        // No join that a user can write has this equality. Its left side is distinct unless the operation has `ALL`.
        if plan.null_equality == NullEquality::NullEqualsNull {
            let (left, all) = if let LogicalPlan::Distinct(Distinct::All(left)) = &*plan.left {
                (left, false)
            } else {
                (&plan.left, true)
            };
            let (left, right) = (self.relation(left)?.rows, self.relation(&plan.right)?.rows);
            return if plan.join_type == JoinType::LeftSemi {
                intersect(self.cx, left, right, all)
            } else {
                except(self.cx, left, right, all)
            };
        }
        if !plan.on.is_empty() {
            return Err(Error::internal("a join has keys beside its condition"));
        }
        let (left, scope) = self.side(&plan.left, before)?;
        let sees_left = !matches!(plan.join_type, JoinType::Right | JoinType::Full) && has_lateral(&plan.right);
        let (right, more) =
            self.side(&plan.right, &[&before[..], if sees_left { &scope[..] } else { &[] }].concat())?;
        let condition = plan.filter.as_ref().map(|it| self.condition(it, &[scope, more].concat())).transpose()?;
        let (kind, left, right) = match plan.join_type {
            JoinType::Inner => (Join::Inner, left, right),
            JoinType::Left => (Join::Left, left, right),
            JoinType::Right => (Join::Right, left, right),
            JoinType::Full => (Join::Full, left, right),
            JoinType::LeftSemi => (Join::Semi, left, right),
            JoinType::RightSemi => (Join::Semi, right, left),
            JoinType::LeftAnti => (Join::Anti, left, right),
            JoinType::RightAnti => (Join::Anti, right, left),
            JoinType::LeftMark | JoinType::RightMark => return Ok(self.stand_in("mark joins", &plan.schema)),
        };
        Ok(join(self.cx, kind, left, right, condition))
    }
}

pub fn direction(key: &SortExpr) -> SortOrder {
    SortOrder { descending: !key.asc, nulls_first: key.nulls_first }
}
