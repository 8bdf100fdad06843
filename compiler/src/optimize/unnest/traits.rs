//! What unnesting needs to know about a node, from the plan's types alone.

use std::collections::BTreeSet;

use crate::node::{
    Aggregation, Arithmetic, ColumnId, Dag, Function, JoinKind, Node, NodeId, Op, Type, Value, Visit, WindowFunction,
};

/// A sum counts as safe if its type holds this many of its argument's largest value.
const SAFE_SUM_ROWS: i128 = 1 << 32;

#[derive(Clone, Default)]
pub(super) struct Traits {
    /// The columns that the node uses and nothing under it yields. For a relation, its outer columns.
    pub free: BTreeSet<ColumnId>,
    pub has_subquery: bool,
    /// Whether it has a subquery or a lateral join.
    pub has_dependent_join: bool,
    pub may_fail: bool,
    /// Whether something in it can give unequal values for -0.0 and 0.0.
    pub tells_zeros_apart: bool,
}

pub(super) struct FindTraits;

impl Visit for FindTraits {
    type Output = Traits;

    fn visit(&mut self, dag: &Dag, node: NodeId, children: &[&Traits]) -> Traits {
        let op = &dag[node].op;
        let mut free: BTreeSet<_> = children.iter().flat_map(|child| &child.free).copied().collect();
        if let Op::Column(column) = op {
            free.insert(*column);
        }
        for input in dag.inputs(node) {
            if !free.is_empty() {
                dag.output_columns(input).iter().for_each(|column| _ = free.remove(column));
            }
        }
        let is_subquery = matches!(op, Op::Exists | Op::ScalarSubquery(_) | Op::AnyRow);
        let sees_sign = matches!(op, Op::Call(function, _) if function.tells_zeros_apart())
            && dag[node].children.iter().any(|&operand| dag.type_of(operand).is_some_and(Type::is_float));
        let is_lateral = matches!(op, Op::Join(_)) && !children[1].free.is_subset(&free);
        Traits {
            free,
            has_dependent_join: is_subquery || is_lateral || children.iter().any(|child| child.has_dependent_join),
            tells_zeros_apart: sees_sign || children.iter().any(|child| child.tells_zeros_apart),
            has_subquery: is_subquery || children.iter().any(|child| child.has_subquery),
            may_fail: fails_itself(dag, node) || children.iter().any(|child| child.may_fail),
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

fn fails_itself(dag: &Dag, node: NodeId) -> bool {
    let Node { op, children } = &dag[node];
    let literal = |at: usize| match &dag[children[at]].op {
        Op::Literal(scalar) => Some(&scalar.value),
        _ => None,
    };
    let size = |at: usize| match literal(at) {
        Some(Value::Exact(value)) => value.checked_abs(),
        _ => largest(dag.type_of(children[at])?),
    };
    let fits = |size: Option<i128>, ty: Type| {
        let signed = !matches!(ty, Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64);
        size.zip(largest(ty)).is_some_and(|(size, room)| signed && size < room)
    };
    let sizes = || size(0).zip(size(1));
    match *op {
        Op::Arithmetic(Arithmetic::Add | Arithmetic::Subtract, ty) => {
            !fits(sizes().and_then(|(a, b)| a.checked_add(b)), ty)
        }
        Op::Arithmetic(Arithmetic::Multiply, ty) => !fits(sizes().and_then(|(a, b)| a.checked_mul(b)), ty),
        Op::Arithmetic(..) | Op::Call(Function::Quotient(_), _) => !matches!(literal(1), Some(Value::Exact(1..))),
        Op::Cast(Type::Float64 | Type::Bool | Type::Binary) => false,
        Op::Cast(to) => dag.type_of(children[0]).is_none_or(|from| {
            let factor = 10_i128.pow(to.scale().saturating_sub(from.scale()).into());
            let factor = to.per_day().zip(from.per_day()).map_or(factor, |(to, from)| (to / from).max(1).into());
            !fits(size(0).and_then(|size| size.checked_mul(factor)), to)
        }),
        Op::Call(Function::Negate | Function::Abs, ty) => !ty.is_float() && !matches!(ty, Type::Decimal { .. }),
        Op::Call(Function::Substring, _) => children.len() > 2 && !matches!(literal(2), Some(Value::Exact(0..))),
        Op::Call(Function::SplitPart, _) => !matches!(literal(2), Some(Value::Exact(..=-1 | 1..))),
        Op::Call(function, _) => function.may_fail(),
        Op::Join(JoinKind::Single(_)) => true,
        Op::Aggregation { function: Aggregation::Sum, ty, .. } => {
            let total = size(0).and_then(|size| size.checked_mul(SAFE_SUM_ROWS));
            ty.is_exact() && total.zip(largest(ty)).is_none_or(|(total, room)| total > room)
        }
        Op::Window(ref window) => window
            .calls
            .iter()
            .any(|call| matches!(call.function, WindowFunction::Sum(_)) && dag[call.column].ty.is_exact()),
        Op::ScalarSubquery(_) => !has_at_most_one_row(dag, children[0]),
        _ => false,
    }
}

/// The greatest magnitude among the values of an exact type.
fn largest(ty: Type) -> Option<i128> {
    ty.range().map(|range| range.max.max(-range.min))
}
