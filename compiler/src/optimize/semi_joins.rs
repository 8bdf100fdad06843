//! Spares a plan the repeats of a join whose duplicates are ignored.
//!
//! Under `EXISTS`, `IN`, `DISTINCT` or `max`, a joined table that gives no column only says whether there is a match. If it
//! is linked to one other table alone, an *ear* of the join graph, it becomes a semi join on that one, which may make that
//! an ear in turn (Yannakakis, 1981).

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::usage::{Usage, usages};
use crate::analysis::{Columns, Deriver, Properties};
use crate::node::{Dag, JoinKind, NodeId, Op, Rename};

/// A tree of more inner joins than this is taken in parts, since the search for ears is quadratic.
const MOST_INPUTS: usize = 64;
/// A join is too large to be made whole if it has so many rows for each row of all the tables around it.
const PAIRS_PER_ROW: f64 = 8.0;

/// With `keeps_order`, only the two sides of each join are tried, as is right once the joins are in their final order.
pub(super) fn to_semi_joins(dag: &mut Dag, root: NodeId, deriver: &mut Deriver, keeps_order: bool) -> NodeId {
    let usages = usages(dag, root);
    let is_candidate = |(relation, usage): (&NodeId, &Usage)| {
        usage.ignores_duplicates && matches!(dag[*relation].op, Op::Join(JoinKind::Inner | JoinKind::Left(_)))
    };
    if !usages.iter().any(is_candidate) {
        return root;
    }
    let properties = deriver.analyse(dag, root);
    Reducer { dag, deriver, properties, usages, keeps_order, done: FxHashMap::default() }.reduce(root)
}

struct Reducer<'a, 'f> {
    dag: &'a mut Dag,
    deriver: &'a Deriver<'f>,
    /// Of the plan as it was, as is the next.
    properties: FxHashMap<NodeId, Properties>,
    usages: FxHashMap<NodeId, Usage>,
    keeps_order: bool,
    done: FxHashMap<NodeId, NodeId>,
}

/// A tree of inner joins, taken apart.
#[derive(Default)]
struct Tree {
    joins: Vec<NodeId>,
    inputs: Vec<NodeId>,
    conjuncts: Vec<NodeId>,
}

/// An input that becomes the right side of a semi join on another.
struct Ear {
    input: NodeId,
    host: NodeId,
    conjuncts: Vec<NodeId>,
}

impl Reducer<'_, '_> {
    fn reduce(&mut self, node: NodeId) -> NodeId {
        if !self.dag[node].op.is_relation() {
            return node;
        } else if let Some(&done) = self.done.get(&node) {
            return done;
        }
        let reduced = crate::deeper(|| match self.dag[node].op {
            Op::Join(JoinKind::Left(ref added)) if added.is_empty() && self.usages[&node].ignores_duplicates => {
                self.reduce(self.dag[node].children[0])
            }
            _ => self.without_ears(node).unwrap_or_else(|| {
                let mut children = self.dag[node].children.clone().into_iter().map(|it| self.reduce(it)).collect_vec();
                if self.searches_a_large_join(node) && self.dag[children[1]].op == Op::Join(JoinKind::Inner) {
                    children = self.start_from_the_left(node, &children).into();
                }
                self.dag.reuse_if_unchanged(node, &children)
            }),
        });
        self.done.insert(node, reduced);
        reduced
    }

    /// Whether a join looks for a match in a join that is far larger than its tables.
    fn searches_a_large_join(&self, node: NodeId) -> bool {
        let (Op::Join(JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)), &[left, right, predicate]) =
            (&self.dag[node].op, &self.dag[node].children[..])
        else {
            return false;
        };
        let rows = |relation: &NodeId| self.properties[relation].relation().estimate.rows;
        let is_open = self.dag[right].op == Op::Join(JoinKind::Inner) && !self.usages[&right].is_shared;
        let may_move = !self.may_fail(node) && !self.properties[&predicate].expression().tells_zeros_apart;
        is_open
            && may_move
            && !self.keeps_order
            && self.tests(predicate, left)
            && rows(&right) > self.tree(right).inputs.iter().chain([&left]).map(rows).sum::<f64>() * PAIRS_PER_ROW
    }

    /// The children of such a join, with the distinct values that the left side looks for as one more table of the large
    /// join. The order of joins can then start from those, and end in a semi join.
    fn start_from_the_left(&mut self, join: NodeId, children: &[NodeId]) -> [NodeId; 3] {
        let (old_left, predicate) = (self.dag[join].children[0], children[2]);
        let sought = self.dag.columns_used(predicate).intersection(self.columns(old_left)).copied().collect_vec();
        let left = self.dag.share(children[0]);
        let (again, copies) = self.dag.refer_again(left, &sought);
        let renames = Rename::pairs(&sought, &copies);
        let (values, predicate) =
            (self.dag.aggregate(again, copies.clone(), []), self.dag.with_columns_renamed(predicate, &renames));
        let same = self.dag.all_same(&sought, &copies);
        [left, self.dag.join(JoinKind::Inner, children[1], values, predicate), self.dag.and(same)]
    }

    fn columns(&self, relation: NodeId) -> &Columns {
        &self.properties[&relation].relation().columns
    }

    fn tests(&self, conjunct: NodeId, input: NodeId) -> bool {
        !self.properties[&conjunct].expression().columns.is_disjoint(self.columns(input))
    }

    fn may_fail(&self, join: NodeId) -> bool {
        self.properties[&self.dag[join].children[2]].expression().value.may_fail
    }

    /// A predicate that may fail stays on the pairs that it has, so its join is a tree of its own.
    fn tree(&self, top: NodeId) -> Tree {
        let (mut tree, mut waiting) = (Tree::default(), vec![top]);
        while let Some(relation) = waiting.pop() {
            let node = &self.dag[relation];
            let opens = node.op == Op::Join(JoinKind::Inner)
                && !self.usages[&relation].is_shared
                && !self.may_fail(top)
                && !self.may_fail(relation)
                && !self.keeps_order
                && tree.joins.len() + 1 < MOST_INPUTS;
            if relation == top || opens {
                tree.joins.push(relation);
                tree.conjuncts.extend(self.dag.conjuncts(node.children[2]));
                waiting.extend(&node.children[..2]);
            } else {
                tree.inputs.push(relation);
            }
        }
        tree
    }

    fn without_ears(&mut self, top: NodeId) -> Option<NodeId> {
        if !self.usages[&top].ignores_duplicates || self.dag[top].op != Op::Join(JoinKind::Inner) {
            return None;
        }
        let (mut tree, mut ears) = (self.tree(top), vec![]);
        // A relation without columns can be two of the inputs.
        if !tree.inputs.iter().all_unique() {
            return None;
        }
        while let Some(ear) = tree.inputs.iter().find_map(|&input| self.as_ear(top, &tree, input)) {
            tree.inputs.retain(|&input| input != ear.input);
            tree.conjuncts.retain(|conjunct| !ear.conjuncts.contains(conjunct));
            ears.push(ear);
        }
        ears.iter().any(|ear| self.repeats_rows(ear)).then(|| self.rebuild(top, &tree, &ears))?
    }

    fn as_ear(&self, top: NodeId, tree: &Tree, input: NodeId) -> Option<Ear> {
        if !self.usages[&top].columns.is_disjoint(self.columns(input)) {
            return None;
        }
        let is_own = |conjunct: &NodeId| self.may_fail(top) || self.tests(*conjunct, input);
        let conjuncts = tree.conjuncts.iter().copied().filter(is_own).collect_vec();
        let mut others = tree.inputs.iter().copied().filter(|&other| other != input);
        let linked = others.clone().filter(|&other| conjuncts.iter().any(|&conjunct| self.tests(conjunct, other)));
        let host = linked.at_most_one().ok()?.or_else(|| others.next())?;
        Some(Ear { input, host, conjuncts })
    }

    /// Whether a row of the host may well have several matches. If none has, the joins are better left free to move.
    fn repeats_rows(&self, ear: &Ear) -> bool {
        let [rows, host] = [ear.input, ear.host].map(|it| self.properties[&it].relation());
        let conjuncts = ear.conjuncts.iter().map(|it| self.properties[it].expression().clone()).collect_vec();
        !rows.seems_unique(self.deriver, host, &conjuncts)
    }

    /// The part of the tree under `node`, less its ears. `None` if it has only those.
    fn rebuild(&mut self, node: NodeId, tree: &Tree, ears: &[Ear]) -> Option<NodeId> {
        if !tree.joins.contains(&node) {
            return tree.inputs.contains(&node).then(|| self.with_ears(node, ears));
        }
        let children = self.dag[node].children.clone();
        let kept = self.dag.conjuncts(children[2]).into_iter().filter(|it| tree.conjuncts.contains(it)).collect_vec();
        match [0, 1].map(|side| self.rebuild(children[side], tree, ears)) {
            [Some(left), Some(right)] => {
                let predicate = self.dag.and(kept);
                Some(self.dag.join(JoinKind::Inner, left, right, predicate))
            }
            [Some(only), None] | [None, Some(only)] => Some(self.dag.filter(only, kept)),
            [None, None] => None,
        }
    }

    fn with_ears(&mut self, host: NodeId, ears: &[Ear]) -> NodeId {
        let mut rows = self.reduce(host);
        for ear in ears.iter().filter(|ear| ear.host == host) {
            let (right, predicate) = (self.with_ears(ear.input, ears), self.dag.and(ear.conjuncts.iter().copied()));
            rows = self.dag.join(JoinKind::Semi, rows, right, predicate);
        }
        rows
    }
}
