//! The e-graph as rules see it.
//!
//! A rewrite may remove a failure, so equality here has a direction: a rule can mark the node that it matched as
//! *replaced*. Such a node still finds its class for hash-consing, but rules and the extractor pass over it. Rules see
//! an operand as the oldest live node of its class, which keeps the graph about as large as the plan's history.

use std::sync::Arc;

use egg::{DidMerge, EGraph, Id};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::prune::Sharing;
use crate::Span;
use crate::analysis::{Columns, Deriver, Expression, Properties, Relation};
use crate::node::{ColumnId, Dag, Node, NodeId, Op, Rename, Scalar, Value};

#[derive(Debug)]
pub(super) struct Class {
    /// E-nodes, by the id that each was added under, oldest first. `live` is never empty.
    pub live: Vec<Id>,
    pub replaced: Vec<Id>,
    /// Whether the relation has several parents. No rule looks inside it from above, so it stays one relation.
    pub shared: bool,
}

struct Member {
    properties: Properties,
    /// What `properties` was derived from.
    inputs: Vec<Properties>,
    span: Option<Span>,
}

struct Context<'a, 'f> {
    dag: &'a mut Dag,
    deriver: &'a mut Deriver<'f>,
    members: Vec<Member>,
    /// The properties of the e-node that is being added, if they need not be derived.
    known: Option<Properties>,
}

impl egg::Analysis<Node> for Context<'_, '_> {
    type Data = Class;

    fn make(egraph: &mut EGraph<Node, Self>, node: &Node, id: Id) -> Class {
        let inputs = node.children.iter().map(|&child| properties(egraph, child).clone()).collect_vec();
        let Context { dag, deriver, members, known } = &mut egraph.analysis;
        let properties = known.take().unwrap_or_else(|| deriver.derive(dag, &node.op, &inputs));
        members.push(Member { properties, inputs, span: None });
        Class { live: vec![id], replaced: vec![], shared: false }
    }

    /// Any member's properties hold for its class, so parents need not hear of this. `Graph::refresh` tightens theirs.
    fn merge(&mut self, class: &mut Class, other: Class) -> DidMerge {
        class.live.extend(other.live);
        class.live.sort_unstable();
        class.replaced.extend(other.replaced);
        class.shared |= other.shared;
        DidMerge(false, false)
    }
}

fn properties<'g>(egraph: &'g EGraph<Node, Context>, class: Id) -> &'g Properties {
    &egraph.analysis.members[usize::from(egraph[class].data.live[0])].properties
}

pub(super) struct Graph<'a, 'f> {
    egraph: EGraph<Node, Context<'a, 'f>>,
    /// The properties of the plan's nodes before any rule.
    analysed: FxHashMap<NodeId, Properties>,
    sharing: Sharing,
    /// Columns whose values are used, and not only the order that they give.
    valued: Columns,
    /// What rules have derived, or derived from, and would otherwise derive again each time that it moves.
    derived: FxHashSet<Id>,
}

impl<'a, 'f> Graph<'a, 'f> {
    /// An empty graph for the plan under `root`.
    pub fn new(dag: &'a mut Dag, root: NodeId, deriver: &'a mut Deriver<'f>) -> Self {
        let analysed = deriver.analyse(dag, root);
        let (sharing, valued) = (Sharing::of(dag, root), super::prune::valued_columns(dag, root));
        let egraph =
            EGraph::new(Context { dag, deriver, members: Vec::with_capacity(2 * analysed.len()), known: None });
        Self { egraph, analysed, sharing, valued, derived: FxHashSet::default() }
    }

    /// Adds a node of the plan, given the classes of its children.
    pub fn load(&mut self, node: NodeId, classes: &FxHashMap<NodeId, Id>) -> Id {
        let (Node { op, children }, span) = (self.dag()[node].clone(), self.dag().span(node));
        let is_unchanged = |child| properties(&self.egraph, classes[child]).is(&self.analysed[child]);
        self.egraph.analysis.known = children.iter().all(is_unchanged).then(|| self.analysed[&node].clone());
        let class = self.add_at(span, op, children.iter().map(|child| classes[child]));
        self.egraph.analysis.known = None;
        self.egraph[class].data.shared |= self.sharing.shared.contains(&node);
        class
    }

    pub fn dag(&self) -> &Dag {
        self.egraph.analysis.dag
    }

    pub fn dag_mut(&mut self) -> &mut Dag {
        self.egraph.analysis.dag
    }

    pub fn deriver(&self) -> &Deriver<'f> {
        self.egraph.analysis.deriver
    }

    /// The number of e-nodes ever added.
    pub fn size(&self) -> usize {
        self.egraph.analysis.members.len()
    }

    pub fn find(&self, id: Id) -> Id {
        self.egraph.find(id)
    }

    pub fn class(&self, id: Id) -> &Class {
        &self.egraph[id].data
    }

    /// An e-node with canonical children.
    pub fn member(&self, member: Id) -> Node {
        let Node { op, children } = self.egraph.id_to_node(member);
        Node { op: op.clone(), children: children.iter().map(|&child| self.find(child)).collect() }
    }

    pub fn span(&self, member: Id) -> Option<Span> {
        self.egraph.analysis.members[usize::from(member)].span
    }

    /// Derives an e-node's properties again if those of its children have changed.
    pub fn refresh(&mut self, member: Id, node: &Node) {
        let inputs = node.children.iter().map(|&child| properties(&self.egraph, child));
        let before = &self.egraph.analysis.members[usize::from(member)].inputs;
        if !inputs.clone().zip(before).all(|(now, before)| now.is(before)) {
            let inputs = inputs.cloned().collect_vec();
            let Context { dag, deriver, members, .. } = &mut self.egraph.analysis;
            let member = &mut members[usize::from(member)];
            (member.properties, member.inputs) = (deriver.derive(dag, &node.op, &inputs), inputs);
        }
    }

    /// Records that `result` can stand for an e-node, and whether it should. Returns whether that is news.
    pub fn unite(&mut self, member: Id, result: Id, replace: bool) -> bool {
        self.inherit_span(result, self.span(member));
        let merged = self.egraph.union(member, result);
        let class = &mut self.egraph[member].data;
        let retire = replace && class.live.len() > 1;
        if retire {
            class.live.retain(|&other| other != member);
            class.replaced.push(member);
        }
        merged || retire
    }

    /// Restores congruence. A live e-node that has become equal to a replaced one is replaced too.
    pub fn rebuild(&mut self) {
        // egg times this for its log, with a clock whose first use would spin for up to 200 ms to calibrate itself.
        quanta::with_clock(&quanta::Clock::mock().0, || self.egraph.rebuild());
        let crowded = self.egraph.classes().filter(|class| class.data.live.len() > 1).map(|class| class.id);
        for class in crowded.collect_vec() {
            let Class { live, replaced, .. } = self.class(class);
            let mut seen: FxHashSet<_> = replaced.iter().map(|&member| self.member(member)).collect();
            let (live, repeats): (Vec<_>, Vec<_>) = live.iter().partition(|&&member| seen.insert(self.member(member)));
            if !live.is_empty() {
                self.egraph[class].data.live = live;
                self.egraph[class].data.replaced.extend(repeats);
            }
        }
    }

    fn inherit_span(&mut self, class: Id, span: Option<Span>) {
        let member = usize::from(self.class(class).live[0]);
        let known = &mut self.egraph.analysis.members[member].span;
        *known = known.or(span);
    }

    // Reading classes.

    pub fn node(&self, class: Id) -> Node {
        self.member(self.class(class).live[0])
    }

    pub fn op(&self, class: Id) -> &Op {
        &self.egraph.id_to_node(self.class(class).live[0]).op
    }

    /// A relation that a rule may take apart.
    pub fn input(&self, class: Id) -> Option<Node> {
        (!self.class(class).shared).then(|| self.node(class))
    }

    pub fn expression(&self, class: Id) -> Arc<Expression> {
        properties(&self.egraph, class).expression().clone()
    }

    pub fn relation(&self, class: Id) -> Arc<Relation> {
        properties(&self.egraph, class).relation().clone()
    }

    pub fn may_fail(&self, class: Id) -> bool {
        properties(&self.egraph, class).expression().value.may_fail
    }

    pub fn constant(&self, class: Id) -> Option<&Value> {
        if let Op::Literal(scalar) = self.op(class) { Some(&scalar.value) } else { None }
    }

    pub fn is(&self, class: Id, value: bool) -> bool {
        self.constant(class) == Some(&Value::Exact(value.into()))
    }

    pub fn is_null(&self, class: Id) -> bool {
        self.constant(class) == Some(&Value::Null)
    }

    /// The operands of an `op`, or else the expression itself.
    pub fn operands(&self, op: &Op, class: Id) -> Vec<Id> {
        if self.op(class) == op { self.node(class).children } else { vec![self.find(class)] }
    }

    pub fn conjuncts(&self, predicate: Id) -> Vec<Id> {
        if self.is(predicate, true) { vec![] } else { self.operands(&Op::And, predicate) }
    }

    pub fn definitions(&self, list: Id) -> Vec<(ColumnId, Id)> {
        let definition = |item| match self.node(item) {
            Node { op: Op::Define(column), children } => Some((column, children[0])),
            _ => None,
        };
        self.node(list).children.into_iter().filter_map(definition).collect()
    }

    /// Whether the node that hides this relation's columns may be removed.
    pub fn may_expose(&self, relation: Id) -> bool {
        !self.class(relation).shared && self.relation(relation).columns.is_disjoint(&self.sharing.pinned)
    }

    pub fn is_valued(&self, column: ColumnId) -> bool {
        self.valued.contains(&column)
    }

    /// Marks a class as derived. True only the first time.
    pub fn first_derivation(&mut self, class: Id) -> bool {
        self.derived.insert(self.egraph.find(class))
    }

    pub fn is_derived(&self, class: Id) -> bool {
        self.derived.contains(&self.find(class))
    }

    // Adding nodes.

    pub fn add(&mut self, op: Op, children: impl IntoIterator<Item = Id>) -> Id {
        self.egraph.add(Node { op, children: children.into_iter().collect() })
    }

    fn add_at(&mut self, span: Option<Span>, op: Op, children: impl IntoIterator<Item = Id>) -> Id {
        let class = self.add(op, children);
        self.inherit_span(class, span);
        class
    }

    /// A class's operator, with its source span, over other children.
    pub fn with_children(&mut self, class: Id, children: impl IntoIterator<Item = Id>) -> Id {
        self.add_like(class, self.op(class).clone(), children)
    }

    /// A node with the source span of a class.
    pub fn add_like(&mut self, class: Id, op: Op, children: impl IntoIterator<Item = Id>) -> Id {
        self.add_at(self.span(self.class(class).live[0]), op, children)
    }

    pub fn literal(&mut self, value: impl Into<Scalar>) -> Id {
        self.add(Op::Literal(value.into()), [])
    }

    pub fn column(&mut self, column: ColumnId) -> Id {
        self.add(Op::Column(column), [])
    }

    /// A flat `And` or `Or`, without repeated or neutral operands.
    pub fn connect(&mut self, op: Op, operands: impl IntoIterator<Item = Id>) -> Id {
        let flat = operands.into_iter().flat_map(|operand| self.operands(&op, operand));
        let flat = flat.filter(|&operand| !self.is(operand, op == Op::And)).unique().collect_vec();
        match flat[..] {
            [] => self.literal(op == Op::And),
            [only] => only,
            _ => self.add(op, flat),
        }
    }

    pub fn and(&mut self, operands: impl IntoIterator<Item = Id>) -> Id {
        self.connect(Op::And, operands)
    }

    /// The input itself if there is nothing to test.
    pub fn filter(&mut self, input: Id, conjuncts: impl IntoIterator<Item = Id>) -> Id {
        let predicate = self.and(conjuncts);
        if self.is(predicate, true) { input } else { self.add(Op::Filter, [input, predicate]) }
    }

    pub fn define(&mut self, definitions: impl IntoIterator<Item = (ColumnId, Id)>) -> Id {
        let items = definitions.into_iter().map(|(column, value)| self.add(Op::Define(column), [value])).collect_vec();
        self.add(Op::List, items)
    }

    /// The input itself if there is nothing to compute.
    pub fn map(&mut self, input: Id, definitions: Vec<(ColumnId, Id)>) -> Id {
        if definitions.is_empty() {
            return input;
        }
        let list = self.define(definitions);
        self.add(Op::Map, [input, list])
    }

    /// An expression with others in place of some columns.
    pub fn substitute(&mut self, expression: Id, values: &[(ColumnId, Id)]) -> Id {
        let mut done = values.iter().map(|&(column, value)| (self.column(column), value)).collect();
        self.substitute_into(self.find(expression), &mut done)
    }

    fn substitute_into(&mut self, expression: Id, done: &mut FxHashMap<Id, Id>) -> Id {
        if let Some(&result) = done.get(&expression) {
            return result;
        }
        let before = self.node(expression).children;
        let after = before.iter().map(|&child| crate::deeper(|| self.substitute_into(child, done))).collect_vec();
        let result = if after == before { expression } else { self.with_children(expression, after) };
        done.insert(expression, result);
        result
    }

    /// An expression over the `to` columns of some renames, in terms of their `from` columns.
    pub fn before_renames(&mut self, expression: Id, renames: impl IntoIterator<Item = Rename>) -> Id {
        let used = self.expression(expression);
        let renames = renames.into_iter().filter(|rename| used.columns.contains(&rename.to));
        let values = renames.map(|rename| (rename.to, self.column(rename.from))).collect_vec();
        self.substitute(expression, &values)
    }
}
