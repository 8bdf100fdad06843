//! Drops what nothing uses, and the renamings that are not needed to tell two uses of a relation apart.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Columns;
use crate::node::{ColumnId, Dag, JoinKind, Node, NodeId, Op, Plan, Rename, Slice};

/// The plan must have no subqueries.
pub(super) fn prune(mut plan: Plan) -> Plan {
    // Dropping one use of a relation can leave another as its only one, and inlining that can free more columns.
    loop {
        plan.root = drop_unused(&mut plan.dag, plan.root);
        let inlined = inline_renamings(&mut plan.dag, plan.root);
        if std::mem::replace(&mut plan.root, inlined) == inlined {
            return plan;
        }
    }
}

/// Which relations of a plan have several parents.
pub(super) struct Sharing {
    pub shared: FxHashSet<NodeId>,
    /// Columns of shared relations that some parent takes without renaming. Only the nodes that hide them keep the
    /// two sides of a join from both having them.
    pub pinned: Columns,
}

impl Sharing {
    pub fn of(dag: &Dag, root: NodeId) -> Self {
        let uses = dag.relations(root).into_iter().flat_map(|parent| dag.inputs(parent).map(move |at| (at, parent)));
        let mut sharing = Self { shared: FxHashSet::default(), pinned: Columns::new() };
        for (input, parents) in uses.into_group_map().into_iter().filter(|(_, parents)| parents.len() > 1) {
            sharing.shared.insert(input);
            if parents.iter().any(|&parent| !matches!(dag[parent].op, Op::Reference(_))) {
                sharing.pinned.extend(dag.output_columns(input));
            }
        }
        sharing
    }
}

/// The columns whose values a plan uses. An ordinal that only ranks rows for a limit or the output is not one.
pub(super) fn valued_columns(dag: &Dag, root: NodeId) -> Columns {
    let mut valued = Columns::new();
    for node in dag.pre_order(root) {
        match &dag[node].op {
            Op::Limit { .. } | Op::Define(_) | Op::Values { .. } => {}
            Op::Output { columns, .. } => valued.extend(columns.iter().map(|output| output.column)),
            op => visit_columns(&mut op.clone(), &mut |column| _ = valued.insert(*column)),
        }
    }
    valued
}

fn drop_unused(dag: &mut Dag, root: NodeId) -> NodeId {
    let mut needed = FxHashMap::from_iter([(root, Columns::new())]);
    let mut narrowed = vec![];
    for relation in dag.relations(root).into_iter().rev() {
        let Some(columns) = needed.remove(&relation) else { continue };
        let node = narrow(dag, relation, &columns);
        match &node {
            Some(node) => {
                for (at, &input) in node.children.iter().enumerate().filter(|(_, input)| dag[**input].op.is_relation())
                {
                    needed.entry(input).or_default().extend(needs(dag, node, at, &columns));
                }
            }
            None => needed.entry(dag[relation].children[0]).or_default().extend(columns),
        }
        narrowed.push((relation, node));
    }
    let mut rebuilt = FxHashMap::default();
    for (relation, node) in narrowed.into_iter().rev() {
        let new = match node {
            Some(Node { op, children }) => dag.add(op, children.iter().map(|at| *rebuilt.get(at).unwrap_or(at))),
            None => rebuilt[&dag[relation].children[0]],
        };
        dag.set_span(new, dag.span(relation));
        rebuilt.insert(relation, new);
    }
    rebuilt[&root]
}

/// The relation with no more definitions than `needed`, or `None` if its first input serves in its place.
fn narrow(dag: &mut Dag, relation: NodeId, needed: &Columns) -> Option<Node> {
    let Node { mut op, mut children } = dag[relation].clone();
    let retain = |renames: &mut Vec<Rename>| renames.retain(|rename| needed.contains(&rename.to));
    let positions = |columns: &[ColumnId]| {
        (0..columns.len()).filter(|&at| needed.contains(&columns[at])).unique_by(|&at| columns[at]).collect_vec()
    };
    fn pick<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
        positions.iter().map(|&at| items[at].clone()).collect()
    }
    let mut narrow_list = |taken: &[ColumnId]| {
        let wanted =
            |item: &NodeId| matches!(dag[*item].op, Op::Define(at) if needed.contains(&at) && !taken.contains(&at));
        let items = dag[children[1]].children.iter().copied().filter(wanted).unique().collect_vec();
        children[1] = dag.add(Op::List, items.iter().copied());
        items.len()
    };
    match &mut op {
        Op::Scan { columns, ordinal, .. } => {
            columns.retain(|(column, _)| needed.contains(column));
            *ordinal = ordinal.filter(|ordinal| needed.contains(ordinal));
        }
        Op::Values { columns, rows } => {
            let kept = positions(columns);
            if kept.len() < columns.len() {
                (*columns, *rows) = (pick(columns, &kept), rows.iter().map(|row| pick(row, &kept)).collect());
            }
        }
        Op::Union { columns, sources } => {
            let kept = positions(columns);
            (*columns, *sources) = (pick(columns, &kept), sources.iter().map(|source| pick(source, &kept)).collect());
        }
        Op::Map => {
            let defined = narrow_list(&[]);
            return (defined > 0).then_some(Node { op, children });
        }
        Op::Aggregate { keys } => {
            let defined = narrow_list(keys);
            if defined == 0 && keys.is_empty() {
                return Some(Node { op: Op::Values { columns: vec![], rows: [vec![]].into() }, children: vec![] });
            }
        }
        Op::Sort { ordinal, slice } if *slice == Slice::default() && !needed.contains(ordinal) => return None,
        Op::Window(window) => {
            window.calls.retain(|call| needed.contains(&call.column));
            if window.calls.is_empty() && !needed.contains(&window.ordinal) {
                return None;
            }
        }
        Op::Join(JoinKind::Mark(mark)) if !needed.contains(mark) => return None,
        Op::Join(JoinKind::Left(renames) | JoinKind::Single(renames)) | Op::Reference(renames) => retain(renames),
        Op::Join(JoinKind::Full { left, right }) => [left, right].into_iter().for_each(retain),
        _ => {}
    }
    Some(Node { op, children })
}

/// What a narrowed relation needs from one input. May name columns that the input lacks.
pub(super) fn needs(dag: &Dag, Node { op, children }: &Node, input: usize, needed: &Columns) -> Columns {
    let expressions = children.iter().filter(|&&child| !dag[child].op.is_relation());
    let mut columns: Columns = expressions.flat_map(|&expression| dag.columns_used(expression)).collect();
    match (op, input) {
        (Op::Reference(renames) | Op::Join(JoinKind::Full { left: renames, .. }), 0)
        | (Op::Join(JoinKind::Left(renames) | JoinKind::Single(renames) | JoinKind::Full { right: renames, .. }), 1) => {
            columns.extend(renames.iter().map(|rename| rename.from));
        }
        (Op::Join(JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)), 1) => {}
        (Op::Aggregate { keys }, _) => columns.extend(keys),
        (Op::Union { sources, .. }, _) => columns.extend(&sources[input]),
        (Op::Recursive(recursion), _) => columns.extend(&recursion.sources[input]),
        (Op::Output { columns: outputs, order }, _) => columns.extend(outputs.iter().map(|at| at.column).chain(*order)),
        (Op::Limit { order, .. }, _) => columns.extend(needed.iter().chain(order)),
        (Op::Window(window), _) => columns.extend(needed.iter().chain(&window.inputs())),
        _ => columns.extend(needed),
    }
    columns
}

/// Removes each `Reference` that is its input's only use, and each definition of one column as another.
fn inline_renamings(dag: &mut Dag, root: NodeId) -> NodeId {
    let Sharing { shared, pinned } = Sharing::of(dag, root);
    let (mut names, mut inlined) = (FxHashMap::<ColumnId, ColumnId>::default(), FxHashSet::default());
    for relation in dag.relations(root) {
        let Node { op, children } = &dag[relation];
        let mut alias = |to, from| names.insert(to, *names.get(&from).unwrap_or(&from));
        match op {
            Op::Reference(renames)
                if !shared.contains(&children[0])
                    && (pinned.is_empty() || dag.output_columns(children[0]).iter().all(|at| !pinned.contains(at))) =>
            {
                inlined.insert(relation);
                renames.iter().for_each(|rename| _ = alias(rename.to, rename.from));
            }
            Op::Map => {
                for &item in &dag[children[1]].children {
                    if let (Op::Define(to), Op::Column(from)) = (&dag[item].op, &dag[dag[item].children[0]].op)
                        && !pinned.contains(from)
                        && dag[*to].ty == dag[*from].ty
                    {
                        inlined.insert(item);
                        alias(*to, *from);
                    }
                }
            }
            _ => {}
        }
    }
    if inlined.is_empty() {
        return root;
    }
    let mut rebuilt = FxHashMap::<NodeId, NodeId>::default();
    for node in dag.post_order(root) {
        let Node { mut op, mut children } = dag[node].clone();
        if op == Op::List {
            children.retain(|item| !inlined.contains(item));
        }
        children.iter_mut().for_each(|child| *child = rebuilt[child]);
        visit_columns(&mut op, &mut |column| *column = *names.get(column).unwrap_or(column));
        if let Op::Aggregate { keys } = &mut op {
            *keys = keys.iter().copied().unique().collect();
        }
        let new = if inlined.contains(&node) { children[0] } else { dag.add_flat(op, &children) };
        dag.set_span(new, dag.span(node));
        rebuilt.insert(node, new);
    }
    rebuilt[&root]
}

/// Every mention of a column but where a scan, sort, window, union or mark join makes it.
fn visit_columns(op: &mut Op, visit: &mut impl FnMut(&mut ColumnId)) {
    fn both(rename: &mut Rename) -> [&mut ColumnId; 2] {
        [&mut rename.from, &mut rename.to]
    }
    match op {
        Op::Column(column) | Op::Define(column) => visit(column),
        Op::Values { columns, .. } | Op::Aggregate { keys: columns } => columns.iter_mut().for_each(visit),
        Op::Limit { order, .. } => order.iter_mut().for_each(visit),
        Op::Window(window) => window.columns_mut().0.into_iter().for_each(visit),
        Op::Union { sources, .. } => sources.iter_mut().flatten().for_each(visit),
        Op::Recursive(recursion) => recursion.sources.iter_mut().flatten().for_each(visit),
        Op::Join(JoinKind::Left(renames) | JoinKind::Single(renames)) | Op::Reference(renames) => {
            renames.iter_mut().flat_map(both).for_each(visit);
        }
        Op::Join(JoinKind::Full { left, right }) => left.iter_mut().chain(right).flat_map(both).for_each(visit),
        Op::Output { columns, order } => columns.iter_mut().map(|at| &mut at.column).chain(order).for_each(visit),
        _ => {}
    }
}
