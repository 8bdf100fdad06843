//! Detaches any subquery, by evaluating it for all distinct bindings of its outer columns at once.
//!
//! Those bindings are the *domain*. The dependent join with the domain moves down through each operator, until
//! what lies below uses no outer column and it becomes a plain join.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Detached, Unnester};
use crate::node::{
    Arithmetic, ColumnId, Comparison, Function, JoinKind, Node, NodeId, Op, Rename, Scalar, Slice, SortOrder, Type,
    Value,
};
use crate::{Error, Result};

struct Domain {
    /// Shared: a row for each binding, with a column for each of `outer`.
    relation: NodeId,
    outer: Vec<ColumnId>,
    /// Whether the domain may be empty because no row reaches the subquery. It then moves below whatever may fail.
    guarded: bool,
    /// The shared relations that it has moved into.
    shared: FxHashMap<NodeId, Bound>,
}

/// A relation's rows for every binding, with the columns that say which binding a row is for.
#[derive(Clone)]
struct Bound {
    relation: NodeId,
    binding: Vec<ColumnId>,
}

fn targets(renames: &[Rename]) -> Vec<ColumnId> {
    renames.iter().map(|rename| rename.to).collect()
}

impl Unnester {
    pub(super) fn over_domain(
        &mut self,
        left: &mut NodeId,
        right: NodeId,
        guard: Option<NodeId>,
        as_groups: bool,
    ) -> Result<Detached> {
        let mut outer = self.traits(right).free.iter().copied().collect_vec();
        if self.traits(right).tells_zeros_apart {
            let inverses = outer.iter().filter_map(|&column| self.inverse(column)).collect_vec();
            outer.extend(inverses.iter().map(|(column, _)| column));
            *left = self.dag.map(*left, inverses);
        }
        if let Some(guard) = guard {
            let reached = self.dag.new_column("reached", Type::Bool);
            *left = self.dag.map(*left, [(reached, guard)]);
            outer.push(reached);
        }
        if !outer.iter().all(|column| self.outputs(*left).contains(column)) {
            return Err(Error::internal("a subquery uses a column that no enclosing query has"));
        }
        *left = self.dag.share(*left);
        let (rows, keys) = self.dag.refer_again(*left, &outer);
        let reached = guard.and(keys.last()).map(|&reached| self.dag.column(reached));
        let rows = self.dag.filter(rows, reached);
        let relation = self.dag.aggregate(rows, keys, []);
        let mut domain = Domain { relation, outer, guarded: guard.is_some(), shared: FxHashMap::default() };
        let bound = if as_groups { self.push_into_groups(right, &mut domain)? } else { self.push(right, &mut domain)? };
        Ok(Detached { relation: bound.relation, conjuncts: self.dag.all_same(&domain.outer, &bound.binding) })
    }

    /// For a float, a definition of 1 divided by it. That makes two bindings of -0.0 and 0.0, which are one key.
    fn inverse(&mut self, column: ColumnId) -> Option<(ColumnId, NodeId)> {
        let ty = Some(self.dag[column].ty).filter(|ty| ty.is_float())?;
        let operands = [self.dag.literal(Scalar { ty, value: Value::float(1.0) }), self.dag.column(column)];
        let value = self.dag.add(Op::Call(Function::Ieee(Arithmetic::Divide), ty), operands);
        Some((self.dag.new_column("inverse", ty), value))
    }

    fn depends(&mut self, relation: NodeId, domain: &Domain) -> bool {
        // Other queries may use a shared relation, so no guard covers it, nor a recursive query.
        let is_shared = matches!(self.dag[relation].op, Op::Reference(_) | Op::Recursive(_));
        let traits = self.traits(relation);
        domain.outer.iter().any(|column| traits.free.contains(column))
            || (domain.guarded && traits.may_fail && !is_shared)
    }

    fn bindings(&mut self, domain: &Domain) -> Bound {
        let (relation, renames) = self.dag.reference(domain.relation);
        Bound { relation, binding: targets(&renames) }
    }

    /// `node` with the columns of a binding in place of the outer ones.
    fn bind(&mut self, node: NodeId, domain: &Domain, binding: &[ColumnId]) -> NodeId {
        self.dag.with_columns_renamed(node, &Rename::pairs(&domain.outer, binding))
    }

    fn push(&mut self, relation: NodeId, domain: &mut Domain) -> Result<Bound> {
        crate::deeper(|| self.push_one(relation, domain))
    }

    fn push_one(&mut self, relation: NodeId, domain: &mut Domain) -> Result<Bound> {
        if !self.depends(relation, domain) {
            let (bindings, always) = (self.bindings(domain), self.dag.literal(true));
            let relation = self.dag.join(JoinKind::Inner, relation, bindings.relation, always);
            return Ok(Bound { relation, ..bindings });
        }
        let Node { op, children } = self.dag[relation].clone();
        match op {
            Op::Filter | Op::Map | Op::Repeat { .. } => {
                let Bound { relation: input, binding } = self.push(children[0], domain)?;
                let expression = self.bind(children[1], domain, &binding);
                Ok(Bound { relation: self.dag.add(op, [input, expression]), binding })
            }
            Op::Join(kind) => self.push_into_join(kind, &children, domain),
            Op::Aggregate { keys } if keys.is_empty() => {
                let groups = self.push_into_groups(relation, domain)?;
                let Bound { relation: all, binding } = self.bindings(domain);
                let same = self.dag.all_same(&binding, &groups.binding);
                let groups = Detached { relation: groups.relation, conjuncts: same };
                Ok(Bound { relation: self.join_groups(all, groups, children[1]), binding })
            }
            Op::Aggregate { .. } => self.push_into_groups(relation, domain),
            Op::Sort { ordinal, slice } => {
                let input = self.push(children[0], domain)?;
                let list = self.bind(children[1], domain, &input.binding);
                let keys = self.dag.sort_keys(&self.dag[list].children);
                Ok(self.sort_each(input, keys, ordinal, slice))
            }
            Op::Window(mut window) => {
                let Bound { relation: input, binding } = self.push(children[0], domain)?;
                window.partition.splice(0..0, binding.clone());
                Ok(Bound { relation: self.dag.add(Op::Window(window), [input]), binding })
            }
            Op::Limit { slice, order } => {
                let input = self.push(children[0], domain)?;
                let keys = order.map(|order| (self.dag.column(order), SortOrder::default())).into_iter().collect();
                let number = self.dag.new_column("number", Type::Int64);
                Ok(self.sort_each(input, keys, number, slice))
            }
            Op::Union { mut columns, mut sources } => {
                let mut inputs = vec![];
                for (input, source) in children.into_iter().zip(&mut sources) {
                    let bound = self.push(input, domain)?;
                    source.extend(bound.binding);
                    inputs.push(bound.relation);
                }
                let binding = targets(&self.dag.rename(domain.outer.clone()));
                columns.extend(&binding);
                Ok(Bound { relation: self.dag.add(Op::Union { columns, sources }, inputs), binding })
            }
            Op::Reference(renames) => {
                let shared = match domain.shared.get(&children[0]) {
                    Some(shared) => shared.clone(),
                    None => self.push(children[0], domain)?,
                };
                domain.shared.insert(children[0], shared.clone());
                let added = self.dag.rename(shared.binding);
                let binding = targets(&added);
                Ok(Bound {
                    relation: self.dag.add(Op::Reference([renames, added].concat()), [shared.relation]),
                    binding,
                })
            }
            _ => Err(Error::internal(format!("cannot unnest {}", self.dag.relation_text(relation)))),
        }
    }

    /// Groups by the binding too, so a binding without input rows has no output row.
    fn push_into_groups(&mut self, aggregate: NodeId, domain: &mut Domain) -> Result<Bound> {
        let Node { op: Op::Aggregate { keys }, children } = self.dag[aggregate].clone() else {
            return Err(Error::internal("expected an aggregate"));
        };
        let Bound { relation: input, binding } = self.push(children[0], domain)?;
        let (keys, list) = ([keys, binding.clone()].concat(), self.bind(children[1], domain, &binding));
        Ok(Bound { relation: self.dag.add(Op::Aggregate { keys }, [input, list]), binding })
    }

    /// Sorts and slices the rows of each binding. Without a slice a binding's ordinals are consecutive but need not
    /// start at 0, which neither their order nor their differences show.
    fn sort_each(&mut self, input: Bound, keys: Vec<(NodeId, SortOrder)>, ordinal: ColumnId, slice: Slice) -> Bound {
        let Bound { relation: input, binding } = input;
        if slice == Slice::default() {
            let leading = binding.iter().map(|&column| (self.dag.column(column), SortOrder::default())).collect_vec();
            let keys = leading.into_iter().chain(keys).map(|(key, order)| self.dag.add(Op::SortKey(order), [key]));
            let keys = keys.collect_vec();
            let list = self.dag.add(Op::List, keys);
            let relation = self.dag.add(Op::Sort { ordinal, slice }, [input, list]);
            return Bound { relation, binding };
        }
        let (numbered, number) = (self.dag.number_rows(input, &binding, keys, ordinal), self.dag.column(ordinal));
        let bounds = [(Comparison::GreaterOrEqual, Some(slice.offset)), (Comparison::Less, slice.end())];
        let test = |(comparison, bound): (Comparison, Option<u64>)| {
            let bound = self.dag.literal(i64::try_from(bound?).unwrap_or(i64::MAX));
            Some(self.dag.compare(comparison, number, bound))
        };
        let tests = bounds.into_iter().filter_map(test).collect_vec();
        Bound { relation: self.dag.filter(numbered, tests), binding }
    }

    fn push_into_join(&mut self, mut kind: JoinKind, children: &[NodeId], domain: &mut Domain) -> Result<Bound> {
        let (left, right, predicate) = (children[0], children[1], children[2]);
        let is_lateral = self.traits(right).free.iter().any(|column| !domain.outer.contains(column));
        if kind == JoinKind::Inner && !is_lateral && !self.depends(left, domain) && self.depends(right, domain) {
            let Bound { relation: right, binding } = self.push(right, domain)?;
            let predicate = self.bind(predicate, domain, &binding);
            return Ok(Bound { relation: self.dag.join(kind, left, right, predicate), binding });
        }
        let Bound { relation: left, mut binding } = self.push(left, domain)?;
        let predicate = self.bind(predicate, domain, &binding);
        if is_lateral || !(matches!(kind, JoinKind::Full { .. }) || self.depends(right, domain)) {
            let right = self.bind(right, domain, &binding);
            return Ok(Bound { relation: self.dag.join(kind, left, right, predicate), binding });
        }
        let right = self.push(right, domain)?;
        let same = self.dag.all_same(&binding, &right.binding);
        let predicate = self.dag.and(same.into_iter().chain([predicate]));
        let mut merged = vec![];
        if let JoinKind::Full { left: left_renames, right: right_renames } = &mut kind {
            let (of_left, of_right) = (self.dag.rename(binding.clone()), self.dag.rename(right.binding));
            binding = targets(&self.dag.rename(binding));
            for ((&column, a), b) in binding.iter().zip(&of_left).zip(&of_right) {
                let sides = [self.dag.column(a.to), self.dag.column(b.to)];
                merged.push((column, self.dag.add(Op::Coalesce, sides)));
            }
            left_renames.extend(of_left);
            right_renames.extend(of_right);
        }
        let joined = self.dag.join(kind, left, right.relation, predicate);
        Ok(Bound { relation: self.dag.map(joined, merged), binding })
    }
}
