//! Relations that take several operators to say, and the renaming that they rest on.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Aggregation, Arithmetic, ColumnId, Comparison, Dag, JoinKind, NodeId, Op, Rename, Slice, SortOrder, Type};

impl Op {
    /// Every column id in the operator's own data.
    fn column_ids_mut(&mut self) -> Vec<&mut ColumnId> {
        fn both(renames: &mut [Rename]) -> impl Iterator<Item = &mut ColumnId> {
            renames.iter_mut().flat_map(|rename| [&mut rename.from, &mut rename.to])
        }
        match self {
            Self::Column(id) | Self::ScalarSubquery(id) | Self::Define(id) => vec![id],
            Self::Join(JoinKind::Mark(id)) | Self::Sort { ordinal: id, .. } => vec![id],
            Self::Scan { columns, ordinal, .. } => columns.iter_mut().map(|(id, _)| id).chain(ordinal).collect(),
            Self::Values { columns, .. } | Self::Aggregate { keys: columns } => columns.iter_mut().collect(),
            Self::Join(JoinKind::Left(renames) | JoinKind::Single(renames)) | Self::Reference(renames) => {
                both(renames).collect()
            }
            Self::Join(JoinKind::Full { left, right }) => both(left).chain(both(right)).collect(),
            Self::Limit { order, .. } => order.iter_mut().collect(),
            Self::Union { columns, sources } => columns.iter_mut().chain(sources.iter_mut().flatten()).collect(),
            Self::Output { columns, order } => columns.iter_mut().map(|out| &mut out.column).chain(order).collect(),
            _ => vec![],
        }
    }
}

impl Dag {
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
        let Op::Reference(known) = self[reference].op.clone() else {
            unreachable!("only the result of `share` is used again");
        };
        let sources: FxHashMap<_, _> = known.iter().map(|rename| (rename.to, rename.from)).collect();
        let renames = self.rename(columns.iter().map(|column| sources[column]));
        let ids = renames.iter().map(|rename| rename.to).collect();
        (self.add(Op::Reference(renames), [self[reference].children[0]]), ids)
    }

    /// For each pair of columns, the test that they are not distinct.
    pub(crate) fn all_same(&mut self, left: &[ColumnId], right: &[ColumnId]) -> Vec<NodeId> {
        let same = |(&a, &b): (&ColumnId, &ColumnId)| {
            let (a, b) = (self.column(a), self.column(b));
            self.compare(Comparison::Same, a, b)
        };
        left.iter().zip(right).map(same).collect()
    }

    /// Adds the column `number`, which counts the rows of each partition from 0 in key order: a row's place in one
    /// sort of all the rows, less the place of its partition's first.
    pub(crate) fn number_rows(
        &mut self,
        input: NodeId,
        partition: &[ColumnId],
        keys: Vec<(NodeId, SortOrder)>,
        number: ColumnId,
    ) -> NodeId {
        let partition = partition.iter().copied().unique().collect_vec();
        let leading = partition.iter().map(|&column| (self.column(column), SortOrder::default())).collect_vec();
        let (sorted, place) = self.sort(input, leading.into_iter().chain(keys), Slice::default());
        let sorted = self.share(sorted);
        let (again, ids) = self.refer_again(sorted, &[&partition[..], &[place]].concat());
        let (groups, first) = (ids[..partition.len()].to_vec(), self.new_column("first", Type::Int64));
        let place_again = self.column(ids[partition.len()]);
        let least = self.aggregation(Aggregation::Min, Some(place_again), Type::Int64);
        let same = self.all_same(&partition, &groups);
        let (firsts, same) = (self.aggregate(again, groups, [(first, least)]), self.and(same));
        let joined = self.join(JoinKind::Inner, sorted, firsts, same);
        let operands = [self.column(place), self.column(first)];
        let difference = self.add(Op::Arithmetic(Arithmetic::Subtract, Type::Int64), operands);
        self.map(joined, [(number, difference)])
    }

    /// Whether a boolean is true. Never NULL.
    pub(crate) fn is_true(&mut self, value: NodeId) -> NodeId {
        let no = self.literal(false);
        self.add(Op::Coalesce, [value, no])
    }
}
