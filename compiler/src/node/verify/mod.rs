//! Checks that a plan keeps the rules of [`Op`], on which every pass rests. A plan file's query may be anything.

mod scopes;
#[cfg(test)]
mod tests;
mod types;

use super::{Aggregation, Dag, Function, Node, NodeId, Op, Plan};

impl Plan {
    /// Says what is wrong with the first node that breaks a rule.
    pub fn verify(&self) -> Result<(), String> {
        let Self { dag, root } = self;
        dag.check_ids(*root)?;
        if let Some(column) = dag.column_ids().find(|&column| !types::exists(dag[column].ty)) {
            return Err(format!("column {} has a type that there is not", column.0));
        }
        let order = dag.post_order(*root);
        for &node in &order {
            if !has_its_shape(dag, node) || !types::agree(dag, node) {
                let Node { op, children } = &dag[node];
                let operands: Vec<_> = children.iter().map(|&child| dag.type_of(child)).collect();
                let op: String = format!("{op:?}").chars().take(200).collect();
                return Err(format!("node {node}, {op}, does not fit its operands, of the types {operands:?}"));
            }
        }
        match dag[*root].op {
            _ if !dag.free_work_tables(*root).is_empty() => Err("a work table is outside its recursive query".into()),
            Op::Output { .. } => scopes::check(dag, &order).and_then(|()| scopes::check_loops(dag, *root)),
            _ => Err("it has no output".into()),
        }
    }
}

/// Whether its children are as many, and of such sorts, as its operator takes.
fn has_its_shape(dag: &Dag, node: NodeId) -> bool {
    let Node { op, children } = &dag[node];
    let is_relation = |&it: &NodeId| dag[it].op.is_relation() && !matches!(dag[it].op, Op::Output { .. });
    let is_value = |&it: &NodeId| {
        !matches!(dag[it].op, Op::Define(_) | Op::Aggregation { .. } | Op::SortKey(_)) && dag.type_of(it).is_some()
    };
    let is_aggregation = |&it: &NodeId| matches!(dag[it].op, Op::Aggregation { .. });
    let lists = |list: &NodeId, is_item: &dyn Fn(&Node) -> bool| {
        dag[*list].op == Op::List && dag[*list].children.iter().all(|&item| is_item(&dag[item]))
    };
    let defines = |list, is_defined: &dyn Fn(&NodeId) -> bool| {
        lists(list, &|item| matches!(item.op, Op::Define(_)) && is_defined(&item.children[0]))
    };
    match (op, &children[..]) {
        (Op::Literal(_) | Op::Parameter(..) | Op::Column(_) | Op::Scan { .. } | Op::Values { .. }, []) => true,
        (Op::List, _) | (Op::Series { .. } | Op::WorkTable(_) | Op::Call(Function::Nested(_), _), []) => true,
        (Op::Recursive(_), [_, _]) => children.iter().all(is_relation) && dag.free_work_tables(node).is_empty(),
        (Op::Define(_), [value]) => is_value(value) || is_aggregation(value),
        (Op::Aggregation { function: Aggregation::First, distinct, .. }, operands) => {
            let is_key = |&it: &NodeId| matches!(dag[it].op, Op::SortKey(_));
            !distinct
                && operands.split_at_checked(2).is_some_and(|it| it.0.iter().all(is_value) && it.1.iter().all(is_key))
        }
        (Op::Cast(_) | Op::Not | Op::IsNull | Op::SortKey(_), [_])
        | (Op::Arithmetic(..) | Op::Compare(_), [_, _])
        | (Op::Aggregation { .. }, [] | [_])
        | (Op::And | Op::Or, _)
        | (Op::InList | Op::Case | Op::Coalesce | Op::Call(..), [_, ..]) => children.iter().all(is_value),
        (Op::AnyRow | Op::Filter | Op::Repeat { .. }, [input, predicate]) => is_relation(input) && is_value(predicate),
        (Op::Join(_), [left, right, predicate]) => is_relation(left) && is_relation(right) && is_value(predicate),
        (Op::Map, [input, list]) => is_relation(input) && defines(list, &is_value),
        (Op::Aggregate { .. }, [input, list]) => is_relation(input) && defines(list, &is_aggregation),
        (Op::Sort { .. }, [input, list]) => is_relation(input) && lists(list, &|it| matches!(it.op, Op::SortKey(_))),
        (Op::Union { sources, .. }, [_, ..]) => sources.len() == children.len() && children.iter().all(is_relation),
        (Op::Exists | Op::ScalarSubquery(_) | Op::Limit { .. } | Op::Reference(_), [input])
        | (Op::Output { .. } | Op::Window(_), [input]) => is_relation(input),
        _ => false,
    }
}
