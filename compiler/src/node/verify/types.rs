//! The types that each operator takes and gives.

use itertools::Itertools;

use crate::node::{
    Aggregation, Bound, ColumnId, Dag, Function, JoinKind, Kind, Node, NodeId, Op, Rename, Steps, Type, Value,
    WindowCall, WindowFunction,
};

pub(super) fn exists(ty: Type) -> bool {
    !matches!(ty, Type::Decimal { precision: 0 | 39.., .. } | Type::Decimal { scale: 39.., .. })
        && ty.parts().all(exists)
}

fn holds(ty: Type, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Exact(value) => ty.range().is_some_and(|range| range.contains(*value)),
        Value::Float(_) => ty.is_float(),
        Value::Bytes(_) if ty.is_nested() => {
            value.parts(ty).iter().zip(ty.parts().collect_vec().into_iter().cycle()).all(|(part, ty)| holds(ty, part))
        }
        Value::Bytes(bytes) => ty == Type::Binary || ty == Type::Text && str::from_utf8(bytes).is_ok(),
    }
}

fn is_numeric(ty: Type) -> bool {
    ty.is_exact() || ty.is_float()
}

fn comparable(a: Type, b: Type) -> bool {
    a == b || a.is_exact() && b.is_exact() || are_strings(a, b)
}

fn are_strings(a: Type, b: Type) -> bool {
    [a.kind(), b.kind()] == [Kind::String; 2]
}

fn is_sum(total: Type, value: Type) -> bool {
    if value.is_float() { total == Type::Float64 } else { value.is_exact() && total.is_exact() }
}

/// The node has its shape, and its children have been verified.
pub(super) fn agree(dag: &Dag, node: NodeId) -> bool {
    let Node { op, children } = &dag[node];
    let operands = children.iter().filter_map(|&child| dag.type_of(child)).collect_vec();
    let (of, result) = (|column: &ColumnId| dag[*column].ty, dag.type_of(node));
    let keep_types = |renames: &[Rename]| renames.iter().all(|it| of(&it.from) == of(&it.to));
    let are_logical = operands.iter().all(|&ty| ty == Type::Bool);
    result.is_none_or(exists)
        && match (op, &operands[..]) {
            (Op::Literal(scalar), _) => holds(scalar.ty, &scalar.value),
            (Op::Call(Function::Parse | Function::TryCast, to), _)
                if matches!(to.kind(), Kind::Length | Kind::TimeOfDay) =>
            {
                false
            }
            (Op::Cast(to), [from]) => are_strings(*from, *to) || is_numeric(*from) && is_numeric(*to),
            (Op::Arithmetic(_, ty), [a, b]) => is_numeric(*ty) && comparable(*ty, *a) && comparable(*ty, *b),
            (Op::Compare(_) | Op::InList, [first, others @ ..]) => others.iter().all(|it| comparable(*first, *it)),
            (Op::Case, [arms @ .., otherwise]) => arms.chunks(2).all(|arm| arm == [Type::Bool, *otherwise]),
            (Op::Coalesce, _) => operands.iter().all_equal(),
            (Op::Call(function, ty), _) => function.ask(|it| it.accepts(&operands, *ty)),
            (Op::Define(column), [value]) => of(column) == *value,
            (Op::Aggregation { function: Aggregation::Count, ty, .. }, _) => *ty == Type::Int64,
            (Op::Aggregation { function: Aggregation::Sum, ty, .. }, [value]) => is_sum(*ty, *value),
            (Op::Aggregation { function, .. }, [value]) if !takes(*function, *value) => false,
            (Op::Aggregation { function: Aggregation::First, ty, .. }, _) => operands[..2] == [*ty, Type::Bool],
            (Op::Aggregation { ty, .. }, _) => operands == [*ty],
            (Op::Scan { table, columns, ordinal }, _) => {
                columns.iter().all(|(column, field)| dag[*table].fields[*field].ty == Some(of(column)))
                    && ordinal.iter().all(|it| of(it) == Type::Int64)
            }
            (Op::Values { columns, rows }, _) => rows.iter().all(|row| {
                row.len() == columns.len() && columns.iter().zip(row).all(|(column, value)| holds(of(column), value))
            }),
            (Op::Join(JoinKind::Mark(mark)), _) => are_logical && of(mark) == Type::Bool,
            (Op::Join(JoinKind::Left(right) | JoinKind::Single(right)), _) => are_logical && keep_types(right),
            (Op::Join(JoinKind::Full { left, right }), _) => are_logical && keep_types(left) && keep_types(right),
            (Op::And | Op::Or | Op::Not | Op::AnyRow | Op::Filter | Op::Join(_), _) => are_logical,
            (Op::Repeat { number }, _) => of(number) == Type::Int64 && operands == [Type::Int64],
            (Op::Sort { ordinal, .. } | Op::Limit { order: Some(ordinal), .. }, _) => of(ordinal) == Type::Int64,
            (Op::Union { columns, sources }, _) => {
                sources.iter().all(|it| it.iter().map(of).eq(columns.iter().map(of)))
            }
            (Op::Series { ordinal, rows }, _) => of(ordinal) == Type::Int64 && i64::try_from(*rows).is_ok(),
            (Op::Recursive(recursion), _) => {
                let [initial, step] = [0, 1].map(|input| dag.free_work_tables(dag[node].children[input]));
                let mut alike = recursion.sources.iter().chain(step.iter().map(|table| &table.columns));
                initial.is_empty()
                    && of(&recursion.ordinal) == Type::Int64
                    && alike.all(|it| it.iter().map(of).eq(recursion.columns.iter().map(of)))
            }
            (Op::Reference(renames), _) => keep_types(renames),
            (Op::Output { columns, order }, _) => {
                columns.iter().all(|it| Type::from_arrow(&it.arrow) == Some(of(&it.column)))
                    && order.iter().all(|it| of(it) == Type::Int64)
            }
            (Op::Window(window), _) => {
                of(&window.ordinal) == Type::Int64 && window.calls.iter().all(|call| is_window_call(dag, call))
            }
            _ => true,
        }
}

fn takes(function: Aggregation, value: Type) -> bool {
    match function {
        Aggregation::BitOr | Aggregation::BitXor => value.to_arrow().is_integer(),
        Aggregation::Product => value == Type::Float64,
        _ => true,
    }
}

fn is_window_call(dag: &Dag, call: &WindowCall) -> bool {
    let (of, ty) = (|column: ColumnId| dag[column].ty, dag[call.column].ty);
    let is_bound =
        |bound: &Bound| !matches!(*bound, Bound::Value { measure, limit } if !comparable(of(measure), of(limit)));
    call.frame.iter().all(is_bound)
        && match call.function {
            WindowFunction::Count(_) | WindowFunction::PeerGroup => ty == Type::Int64,
            WindowFunction::Sum(value) => is_sum(ty, of(value)),
            WindowFunction::Recurrence { factor, term } => {
                matches!(ty, Type::Float64 | Type::Int64) && [of(factor), term.map_or(ty, of)] == [ty; 2]
            }
            WindowFunction::Combined(function, value) => {
                matches!(function, Aggregation::BitOr | Aggregation::BitXor | Aggregation::Product)
                    && ty == of(value)
                    && takes(function, ty)
            }
            WindowFunction::Quantile { value, rank, fraction, .. } => {
                ty == of(value)
                    && rank.is_none_or(|rank| of(rank) == Type::UInt32)
                    && (0.0..=1.0).contains(&fraction.get())
            }
            WindowFunction::CoMoment(x, y) => [ty, of(x), of(y)] == [Type::Float64; 3],
            WindowFunction::Extreme { value, .. } => ty == of(value),
            WindowFunction::List { value, keep, .. } => {
                ty == Type::list_of(of(value)) && keep.is_none_or(|keep| of(keep) == Type::Bool)
            }
            WindowFunction::Nth { value, number: steps, .. } | WindowFunction::Shifted { value, by: steps } => {
                ty == of(value) && !matches!(steps, Steps::Column(steps) if !of(steps).is_exact())
            }
        }
}
