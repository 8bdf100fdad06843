//! Takes a tree of joins apart into its inputs and predicates.

use rustc_hash::FxHashMap;

use super::{Known, Set};
use crate::analysis::Columns;
use crate::node::{ColumnId, Dag, JoinKind, Node, NodeId, Op};

pub(super) struct Input {
    pub relation: NodeId,
    /// The semi, anti, mark or left join of which this is the right side.
    pub attached_by: Option<NodeId>,
}

#[derive(Default)]
pub(super) struct Region {
    /// An attached input comes after those that it tests.
    pub inputs: Vec<Input>,
    /// The input that each column comes from.
    pub owners: FxHashMap<ColumnId, usize>,
    /// For each attached input: its join's kind, left side and predicate.
    pub attachments: FxHashMap<usize, (JoinKind, NodeId, NodeId)>,
    /// Conjuncts that cannot fail, and so may go anywhere.
    pub conjuncts: Vec<NodeId>,
    /// The top join's conjuncts that may fail. They stay at the top, in order, after all others, unless that leaves a
    /// large cross product.
    pub last: Vec<NodeId>,
    /// All the top join's conjuncts as written, if it is an inner join.
    pub top: Vec<NodeId>,
}

impl Region {
    /// The region whose top is this relation, if it may have an order of joins or of conjuncts to choose.
    pub fn at(dag: &Dag, known: &Known, top: NodeId) -> Option<Self> {
        let mut region = Self::default();
        if !region.open(dag, known, top, true, &mut (Set::BITS as usize - 1)) {
            return None;
        }
        // Two uses of one relation are kept apart only by the joins between them.
        let (mut seen, mut hidden) = (Columns::new(), Columns::new());
        for input in &region.inputs {
            let columns = &known.properties[&input.relation].relation().columns;
            if !columns.is_disjoint(&seen) || (input.attached_by.is_none() && !columns.is_disjoint(&hidden)) {
                return None;
            }
            if input.attached_by.is_some() { &mut hidden } else { &mut seen }.extend(columns);
        }
        (region.inputs.len() > 2 || region.last.iter().any(|&conjunct| conjunct != region.top[0])).then_some(region)
    }

    /// Takes a relation apart if it can be. `joins_left` keeps the inputs within a `Set`.
    fn open(&mut self, dag: &Dag, known: &Known, relation: NodeId, is_top: bool, joins_left: &mut usize) -> bool {
        let Node { op, children } = &dag[relation];
        let may_fail = |node: &NodeId| known.properties[node].expression().value.may_fail;
        let safe = !children.last().is_some_and(may_fail);
        if *joins_left == 0 || (!is_top && known.usages[&relation].is_shared) {
            return false;
        }
        match op {
            Op::Filter if safe && matches!(dag[children[0]].op, Op::Join(_)) => {
                let opened = self.open(dag, known, children[0], false, joins_left);
                self.conjuncts.extend(dag.conjuncts(children[1]).into_iter().filter(|_| opened));
                return opened;
            }
            Op::Join(JoinKind::Inner) if safe || is_top => {
                *joins_left -= 1;
                self.descend(dag, known, children[0], joins_left);
                self.descend(dag, known, children[1], joins_left);
                if is_top {
                    self.top = dag.conjuncts(children[2]);
                }
                for conjunct in dag.conjuncts(children[2]) {
                    if may_fail(&conjunct) { &mut self.last } else { &mut self.conjuncts }.push(conjunct);
                }
            }
            Op::Join(kind @ (JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) | JoinKind::Left(_))) if safe => {
                *joins_left -= 1;
                self.descend(dag, known, children[0], joins_left);
                let columns = |relation| &known.properties[&relation].relation().columns;
                self.attachments.insert(self.inputs.len(), (kind.clone(), children[0], children[2]));
                self.push(children[1], Some(relation), &(columns(relation) - columns(children[0])));
            }
            _ => return false,
        }
        true
    }

    fn descend(&mut self, dag: &Dag, known: &Known, relation: NodeId, joins_left: &mut usize) {
        if !crate::deeper(|| self.open(dag, known, relation, false, joins_left)) {
            self.push(relation, None, &known.properties[&relation].relation().columns);
        }
    }

    fn push(&mut self, relation: NodeId, attached_by: Option<NodeId>, columns: &Columns) {
        self.owners.extend(columns.iter().map(|&column| (column, self.inputs.len())));
        self.inputs.push(Input { relation, attached_by });
    }

    /// The inputs that these columns come from.
    pub fn owning(&self, columns: &Columns) -> Set {
        columns.iter().filter_map(|column| self.owners.get(column)).fold(0, |set, owner| set | 1 << owner)
    }
}
