//! Relations that take several operators to say, and the renaming that they rest on.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    Bound, ColumnId, Comparison, Dag, JoinKind, NodeId, Op, Rename, SortOrder, Type, Window, WindowCall, WindowFunction,
};

impl Op {
    /// The columns of a relation that take their values from its inputs' columns under new ids, each with its sources.
    pub(crate) fn copied_columns(&self) -> Vec<(ColumnId, Vec<ColumnId>)> {
        let renamed = |it: &Rename| (it.to, vec![it.from]);
        match self {
            Self::Reference(renames) | Self::Join(JoinKind::Left(renames) | JoinKind::Single(renames)) => {
                renames.iter().map(renamed).collect()
            }
            Self::Join(JoinKind::Full { left, right }) => left.iter().chain(right).map(renamed).collect(),
            Self::Union { columns, sources } => columns
                .iter()
                .enumerate()
                .map(|(at, &column)| (column, sources.iter().map(|it| it[at]).collect()))
                .collect(),
            Self::Recursive(it) => {
                let sources = it.sources[0].iter().zip(&it.sources[1]).map(|(&initial, &step)| vec![initial, step]);
                it.columns.iter().copied().zip(sources).collect()
            }
            Self::WorkTable(it) => it.columns.iter().zip(&it.bound_from).map(|(&to, &from)| (to, vec![from])).collect(),
            Self::Window(window) => {
                window.calls.iter().map(|call| (call.column, call.picks().into_iter().collect())).collect()
            }
            _ => vec![],
        }
    }

    /// Every column id in the operator's own data.
    pub(crate) fn column_ids_mut(&mut self) -> Vec<&mut ColumnId> {
        fn both(renames: &mut [Rename]) -> impl Iterator<Item = &mut ColumnId> {
            renames.iter_mut().flat_map(|rename| [&mut rename.from, &mut rename.to])
        }
        match self {
            Self::Column(id) | Self::ScalarSubquery(id) | Self::Define(id) | Self::Repeat { number: id } => vec![id],
            Self::Join(JoinKind::Mark(id)) | Self::Sort { ordinal: id, .. } | Self::Series { ordinal: id, .. } => {
                vec![id]
            }
            Self::Recursive(it) => {
                it.columns.iter_mut().chain(it.sources.iter_mut().flatten()).chain([&mut it.ordinal]).collect()
            }
            Self::WorkTable(table) => table.columns.iter_mut().collect(),
            Self::Scan { columns, ordinal, .. } => columns.iter_mut().map(|(id, _)| id).chain(ordinal).collect(),
            Self::Values { columns, .. } | Self::Aggregate { keys: columns } => columns.iter_mut().collect(),
            Self::Join(JoinKind::Left(renames) | JoinKind::Single(renames)) | Self::Reference(renames) => {
                both(renames).collect()
            }
            Self::Join(JoinKind::Full { left, right }) => both(left).chain(both(right)).collect(),
            Self::Limit { order, .. } => order.iter_mut().collect(),
            Self::Union { columns, sources } => columns.iter_mut().chain(sources.iter_mut().flatten()).collect(),
            Self::Output { columns, order } => columns.iter_mut().map(|out| &mut out.column).chain(order).collect(),
            Self::Window(window) => {
                let (inputs, outputs) = window.columns_mut();
                inputs.into_iter().chain(outputs).collect()
            }
            _ => vec![],
        }
    }
}

/// A conjunct of a join's predicate that compares a value of the left side with a value of the right.
pub(crate) struct Link {
    pub conjunct: NodeId,
    /// Among the conjuncts.
    pub position: usize,
    pub comparison: Comparison,
    pub sides: [NodeId; 2],
}

impl Dag {
    pub(crate) fn links(&self, join: NodeId) -> Vec<Link> {
        let children = &self[join].children;
        let columns = [0, 1].map(|side| BTreeSet::from_iter(self.output_columns(children[side])));
        let side_of = |operand: NodeId| {
            let used = self.columns_used(operand);
            columns.iter().position(|side| !used.is_empty() && used.is_subset(side))
        };
        let link = |(position, conjunct): (usize, NodeId)| {
            let (&Op::Compare(comparison), &[a, b]) = (&self[conjunct].op, &self[conjunct].children[..]) else {
                return None;
            };
            match (side_of(a)?, side_of(b)?) {
                (0, 1) => Some(Link { conjunct, position, comparison, sides: [a, b] }),
                (1, 0) => Some(Link { conjunct, position, comparison: comparison.mirrored(), sides: [b, a] }),
                _ => None,
            }
        };
        self.conjuncts(children[2]).into_iter().enumerate().filter_map(link).collect()
    }

    /// A copy of `root` with other ids in place of some columns, wherever they are defined or used.
    pub(crate) fn with_columns_renamed(&mut self, root: NodeId, renames: &[Rename]) -> NodeId {
        let renames: FxHashMap<_, _> = renames.iter().map(|rename| (rename.from, rename.to)).collect();
        self.rewrite(root, |dag, node| {
            let mut op = dag[node].op.clone();
            op.column_ids_mut().into_iter().for_each(|id| *id = *renames.get(id).unwrap_or(id));
            let renamed = dag.add(op, dag[node].children.clone());
            dag.set_span(renamed, dag.span(node));
            renamed
        })
    }

    /// Makes a relation available to further uses. Returns a reference that yields its columns under the ids that
    /// they had, which takes its place.
    pub(crate) fn share(&mut self, relation: NodeId) -> NodeId {
        let renames = self.rename(self.output_columns(relation));
        let shared = self.with_columns_renamed(relation, &renames);
        let back = renames.iter().map(|rename| Rename { from: rename.to, to: rename.from }).collect();
        self.add(Op::Reference(back), [shared])
    }

    /// Another use of what a `Reference` refers to, with new ids for some of that reference's columns.
    pub(crate) fn refer_again(&mut self, reference: NodeId, columns: &[ColumnId]) -> (NodeId, Vec<ColumnId>) {
        let renames = self.rename(columns.iter().copied());
        (self.refer_again_as(reference, &renames), renames.iter().map(|rename| rename.to).collect())
    }

    /// The same, with the ids given.
    pub(crate) fn refer_again_as(&mut self, reference: NodeId, renames: &[Rename]) -> NodeId {
        let Op::Reference(known) = &self[reference].op else {
            unreachable!("only the result of `share` is used again");
        };
        let sources: FxHashMap<_, _> = known.iter().map(|rename| (rename.to, rename.from)).collect();
        let renames = renames.iter().map(|rename| Rename { from: sources[&rename.from], ..*rename }).collect();
        self.add(Op::Reference(renames), [self[reference].children[0]])
    }

    /// For each pair of columns, the test that they are not distinct.
    pub(crate) fn all_same(&mut self, left: &[ColumnId], right: &[ColumnId]) -> Vec<NodeId> {
        let same = |(&a, &b): (&ColumnId, &ColumnId)| {
            let (a, b) = (self.column(a), self.column(b));
            self.compare(Comparison::Same, a, b)
        };
        left.iter().zip(right).map(same).collect()
    }

    /// A join of the rows whose keys are not distinct.
    pub(crate) fn join_on_same(&mut self, kind: JoinKind, sides: [NodeId; 2], keys: [&[ColumnId]; 2]) -> NodeId {
        let same = self.all_same(keys[0], keys[1]);
        let predicate = self.and(same);
        self.join(kind, sides[0], sides[1], predicate)
    }

    /// Gives each row of a [`Self::share`] some aggregations of all the rows that have its keys.
    pub(crate) fn with_totals(&mut self, shared: NodeId, keys: &[ColumnId], totals: Vec<(ColumnId, NodeId)>) -> NodeId {
        // A subquery's columns and an enclosing query's are not the input's.
        let own = self.output_columns(shared);
        let used = totals.iter().flat_map(|&(_, total)| self.columns_used(total)).filter(|column| own.contains(column));
        let renames = self.rename(keys.iter().copied().chain(used).unique().collect_vec());
        let (again, twins) = (self.refer_again_as(shared, &renames), renames[..keys.len()].iter().map(|it| it.to));
        let totals = totals.into_iter().map(|(id, it)| (id, self.with_columns_renamed(it, &renames))).collect_vec();
        let groups = self.aggregate(again, twins.clone().collect(), totals);
        self.join_on_same(JoinKind::Inner, [shared, groups], [keys, &twins.collect_vec()])
    }

    /// Adds the column `number`, which counts the rows of each partition from 0 in key order.
    pub(crate) fn number_rows(
        &mut self,
        input: NodeId,
        partition: &[ColumnId],
        keys: Vec<(NodeId, SortOrder)>,
        number: ColumnId,
    ) -> NodeId {
        let (mut order, mut computed) = (vec![], vec![]);
        for (key, direction) in keys {
            let column = self.new_column("key", self.type_of(key).unwrap_or(Type::Bool));
            computed.push((column, key));
            order.push((column, direction));
        }
        let (input, ordinal) = (self.map(input, computed), self.new_column("rank", Type::Int64));
        let frame = [Bound::Unbounded, Bound::Rows(-1)];
        let calls = vec![WindowCall::new(number, WindowFunction::Count(None), frame)];
        let window = Window { partition: partition.into(), order, ties: None, ordinal, calls };
        self.add(Op::Window(window.into()), [input])
    }

    /// Whether a boolean is true. Never NULL.
    pub(crate) fn is_true(&mut self, value: NodeId) -> NodeId {
        let no = self.literal(false);
        self.add(Op::Coalesce, [value, no])
    }
}
