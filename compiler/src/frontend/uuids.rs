//! Lets a UUID column equal its text in any spelling.
//!
//! Such a column is text in lower case to the rest of the compiler. This pass follows it through a bound plan, and
//! brings whatever it is compared with into the same form.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::node::{Dag, Function, Node, NodeId, Op, Plan, Scalar, Type, Value};

/// `is_uuid` takes a table's name and a column's position in it.
pub fn compare_as_uuids(plan: &mut Plan, is_uuid: impl Fn(&str, usize) -> bool) {
    let mut uuids = FxHashSet::default();
    for node in plan.dag.pre_order(plan.root) {
        if let Op::Scan { table, columns, .. } = &plan.dag[node].op {
            uuids.extend(columns.iter().filter(|it| is_uuid(&plan.dag[*table].name, it.1)).map(|it| it.0));
        }
    }
    if uuids.is_empty() {
        return;
    }
    plan.root = plan.dag.rewrite(plan.root, |dag, node| {
        let Node { op, children } = dag[node].clone();
        let are_uuids =
            children.iter().map(|&it| matches!(dag[it].op, Op::Column(it) if uuids.contains(&it))).collect_vec();
        match op {
            Op::Compare(_) | Op::InList if are_uuids[0] || (op != Op::InList && are_uuids[1]) => {
                let operand = |(&value, is_uuid): (&NodeId, bool)| if is_uuid { value } else { respelled(dag, value) };
                let operands = children.iter().zip(are_uuids).map(operand).collect_vec();
                return dag.reuse_if_unchanged(node, &operands);
            }
            Op::Define(column) if are_uuids[0] => _ = uuids.insert(column),
            _ => {
                for (column, sources) in op.copied_columns() {
                    if !sources.is_empty() && sources.iter().all(|it| uuids.contains(it)) {
                        uuids.insert(column);
                    }
                }
            }
        }
        node
    });
}

/// A literal may also have braces, and hyphens anywhere or nowhere, as in PostgreSQL.
fn respelled(dag: &mut Dag, value: NodeId) -> NodeId {
    match &dag[value].op {
        Op::Literal(Scalar { ty: Type::Text, value: Value::Bytes(text) }) => {
            let text = String::from_utf8_lossy(text).to_ascii_lowercase();
            let digits = text.trim_matches(['{', '}']).replace('-', "");
            match digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                true => dag.literal([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-").as_str()),
                false => dag.literal(text.as_str()),
            }
        }
        _ if dag.type_of(value) == Some(Type::Text) => dag.add(Op::Call(Function::Lower, Type::Text), [value]),
        _ => value,
    }
}
