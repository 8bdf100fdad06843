//! Scans the fields of a table's structs as columns of their own, so that a field costs what a column does.
//!
//! A table may offer each such field as a hidden column, a *member*, which is NULL wherever its struct is.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::node::{ColumnId, Dag, Field, NestedFunction, NodeId, Op, Plan, TableId, Type};

/// The name of the member for a field of a column, as PostgreSQL would write that field.
pub fn member_name(column: &str, field: &str) -> String {
    format!("({column}).{field}")
}

/// Has the plan scan members where it takes fields of a scanned struct. They are added to the ends of its tables' schemas.
/// `offered` gives the type of a table's member, by the names of both, if there is one.
pub fn scan_members(mut plan: Plan, offered: impl Fn(&str, &str) -> Option<Type>) -> Plan {
    let is_struct = |dag: &Dag, column: ColumnId| !dag[column].ty.fields().is_empty();
    if !plan.dag.column_ids().any(|column| is_struct(&plan.dag, column)) {
        return plan;
    }
    // Each round takes one more level of fields.
    loop {
        let (origins, mut members) = (origins(&plan), FxHashMap::<(ColumnId, u32), (ColumnId, usize)>::default());
        let root = plan.dag.rewrite(plan.root, |dag, node| {
            let Some(NestedFunction::Field(number)) = dag[node].op.nested_function() else { return node };
            let Some(origin) = dag[dag[node].children[0]].op.column().and_then(|it| origins.get(&it)) else {
                return node;
            };
            let (field, ty) = &dag[origin.column].ty.fields()[number as usize];
            let (table, ty) = (&dag[origin.table], ty.stored());
            let name = member_name(&table.fields[origin.position].name, field);
            if offered(&table.name, &name) != Some(ty) {
                return node;
            }
            let (member, _) = *members.entry((origin.column, number)).or_insert_with(|| {
                let label = format!("{}.{field}", dag[origin.column].name);
                (dag.new_column(label, ty), dag.add_field(origin.table, Field { name, ty: Some(ty) }))
            });
            dag.column(member)
        });
        if members.is_empty() {
            return plan;
        }
        plan.root = plan.dag.rewrite(root, |dag, node| with_members(dag, node, &members));
    }
}

/// A column of a scan.
#[derive(Clone, Copy)]
struct Origin {
    column: ColumnId,
    table: TableId,
    position: usize,
}

/// The scanned columns and their plain copies. A key of a grouping is left out, since its members would end there.
fn origins(plan: &Plan) -> FxHashMap<ColumnId, Origin> {
    let (dag, mut origins) = (&plan.dag, FxHashMap::default());
    let nodes = dag.post_order(plan.root);
    let keys_of = |&node: &NodeId| if let Op::Aggregate { keys } = &dag[node].op { &keys[..] } else { &[] };
    let keys: FxHashSet<ColumnId> = nodes.iter().flat_map(keys_of).copied().collect();
    for node in nodes {
        let found: Vec<_> = match &dag[node].op {
            &Op::Scan { table, ref columns, .. } => {
                columns.iter().map(|&(column, position)| (column, Origin { column, table, position })).collect()
            }
            Op::Map => {
                let copy = |(column, value): (_, NodeId)| Some((column, *origins.get(&dag[value].op.column()?)?));
                dag.definitions(dag[node].children[1]).filter_map(copy).collect()
            }
            _ => vec![],
        };
        origins.extend(found.into_iter().filter(|(column, _)| !keys.contains(column)));
    }
    origins
}

/// If the node is a scan, one that also has the members of its columns.
fn with_members(dag: &mut Dag, node: NodeId, members: &FxHashMap<(ColumnId, u32), (ColumnId, usize)>) -> NodeId {
    let Op::Scan { table, mut columns, ordinal } = dag[node].op.clone() else { return node };
    let fields = columns.iter().flat_map(|&(it, _)| (0..dag[it].ty.fields().len() as u32).map(move |at| (it, at)));
    let added: Vec<_> = fields.filter_map(|field| members.get(&field).copied()).collect();
    columns.extend(added);
    let scan = dag.add(Op::Scan { table, columns, ordinal }, []);
    dag.set_span(scan, dag.span(node));
    scan
}
