//! What unnesting needs to know about a node, from the plan's types alone.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::analysis::Properties;
use crate::node::{ColumnId, Dag, JoinKind, Node, NodeId, Op, Type, Visit, WindowFunction};

/// A sum counts as safe if its type holds this many of its argument's largest value.
const SAFE_SUM_ROWS: u64 = 1 << 32;

#[derive(Clone)]
pub(super) struct Traits {
    /// The columns that the node uses and nothing under it yields. For a relation, its outer columns.
    pub free: BTreeSet<ColumnId>,
    pub has_subquery: bool,
    /// Whether it has a subquery or a lateral join.
    pub has_dependent_join: bool,
    pub may_fail: bool,
    /// Whether something in it can give unequal values for -0.0 and 0.0.
    pub tells_zeros_apart: bool,
    properties: Properties,
}

pub(super) struct FindTraits;

impl Visit for FindTraits {
    type Output = Traits;

    fn visit(&mut self, dag: &Dag, node: NodeId, children: &[&Traits]) -> Traits {
        let op = &dag[node].op;
        let mut free: BTreeSet<_> = children.iter().flat_map(|child| &child.free).copied().collect();
        free.extend(op.column());
        for input in dag.inputs(node) {
            if !free.is_empty() {
                dag.output_columns(input).iter().for_each(|column| _ = free.remove(column));
            }
        }
        let is_subquery = op.is_subquery();
        let sees_sign = op.tells_zeros_apart()
            && dag[node].children.iter().any(|&operand| dag.type_of(operand).is_some_and(Type::is_float));
        let is_lateral = matches!(op, Op::Join(_)) && !children[1].free.is_subset(&free);
        let operands = children.iter().map(|child| child.properties.clone()).collect_vec();
        let properties = Properties::by_types(dag, op, &operands);
        Traits {
            free,
            has_dependent_join: is_subquery || is_lateral || children.iter().any(|child| child.has_dependent_join),
            tells_zeros_apart: sees_sign || children.iter().any(|child| child.tells_zeros_apart),
            has_subquery: is_subquery || children.iter().any(|child| child.has_subquery),
            may_fail: may_fail_itself(dag, node, &properties) || children.iter().any(|child| child.may_fail),
            properties,
        }
    }
}

/// Whether a relation has at most one row for each binding of its outer columns.
pub(super) fn has_at_most_one_row(dag: &Dag, mut relation: NodeId) -> bool {
    loop {
        match &dag[relation].op {
            Op::Aggregate { keys } if keys.is_empty() => return true,
            Op::Values { rows, .. } => return rows.len() <= 1,
            Op::Limit { slice, .. } | Op::Sort { slice, .. } if slice.fetch.is_some_and(|rows| rows <= 1) => {
                return true;
            }
            Op::Filter
            | Op::Map
            | Op::Limit { .. }
            | Op::Sort { .. }
            | Op::Aggregate { .. }
            | Op::Reference(_)
            | Op::Window(_) => {
                relation = dag[relation].children[0];
            }
            _ => return false,
        }
    }
}

/// The analysis judges expressions. The failures of relations, and of a subquery's number of rows, are added here.
fn may_fail_itself(dag: &Dag, node: NodeId, properties: &Properties) -> bool {
    let Node { op, children } = &dag[node];
    match op {
        Op::Join(JoinKind::Single(_)) => true,
        Op::ScalarSubquery(_) => !has_at_most_one_row(dag, children[0]),
        Op::Window(window) => window
            .calls
            .iter()
            .any(|call| matches!(call.function, WindowFunction::Sum(_)) && dag[call.column].ty.is_exact()),
        _ => properties.expression().may_fail_itself(SAFE_SUM_ROWS),
    }
}
