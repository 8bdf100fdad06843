//! Walks and rewrites that serve every pass. None of them recurses, so depth costs no stack.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Dag, NodeId};

impl Dag {
    /// Each node under `root` once, after the parent through which it is first reached, left to right.
    ///
    /// ```
    /// # use planfuse_compiler::node::*;
    /// let mut dag = Dag::default();
    /// let one = dag.literal(1);
    /// let same = dag.compare(Comparison::Equal, one, one);
    /// assert_eq!(dag.pre_order(same).collect::<Vec<_>>(), [same, one]);
    /// ```
    pub fn pre_order(&self, root: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        let (mut stack, mut seen) = (vec![root], self.seen_under(root));
        std::iter::from_fn(move || {
            let node = std::iter::from_fn(|| stack.pop()).find(|&node| seen.insert(node))?;
            stack.extend(self[node].children.iter().rev());
            Some(node)
        })
    }

    /// Each node under `root` once, after all its children, left to right.
    ///
    /// ```
    /// # use planfuse_compiler::node::*;
    /// let mut dag = Dag::default();
    /// let (two, one) = (dag.literal(2), dag.literal(1));
    /// let less = dag.compare(Comparison::Less, one, two);
    /// assert_eq!(dag.post_order(less), [one, two, less]);
    /// ```
    pub fn post_order(&self, root: NodeId) -> Vec<NodeId> {
        self.post_order_until(root, |_| false)
    }

    /// The relations under `root`, with inputs before their parents.
    pub(crate) fn relations(&self, root: NodeId) -> Vec<NodeId> {
        self.pre_order(root).filter(|&node| self[node].op.is_relation()).sorted().collect()
    }

    /// The children of a node that are relations.
    pub(crate) fn inputs(&self, node: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        self[node].children.iter().copied().filter(|&child| self[child].op.is_relation())
    }

    /// An empty set with room for a usual walk from `root`, since growing it would take as long as the walk.
    fn seen_under(&self, root: NodeId) -> FxHashSet<NodeId> {
        FxHashSet::with_capacity_and_hasher(if self[root].op.is_relation() { 400 } else { 24 }, Default::default())
    }

    /// The post-order of what `root` reaches without passing through a node that is `done`.
    fn post_order_until(&self, root: NodeId, done: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let (mut order, mut stack, mut seen) = (vec![], vec![(root, false)], self.seen_under(root));
        while let Some((node, expanded)) = stack.pop() {
            if expanded {
                order.push(node);
            } else if !done(node) && seen.insert(node) {
                stack.push((node, true));
                stack.extend(self[node].children.iter().rev().map(|&child| (child, false)));
            }
        }
        order
    }

    /// `node` with other children, or `node` itself if they are the same. The new node keeps the source span.
    ///
    /// ```
    /// # use planfuse_compiler::node::*;
    /// let mut dag = Dag::default();
    /// let (yes, no) = (dag.literal(true), dag.literal(false));
    /// let not_yes = dag.not(yes);
    /// assert_eq!(dag.reuse_if_unchanged(not_yes, &[yes]), not_yes);
    /// assert_eq!(dag.reuse_if_unchanged(not_yes, &[no]), dag.not(no));
    /// ```
    pub fn reuse_if_unchanged(&mut self, node: NodeId, children: &[NodeId]) -> NodeId {
        if self[node].children == children {
            return node;
        }
        let changed = self.add_flat(self[node].op.clone(), children);
        self.set_span(changed, self.span(node));
        changed
    }

    /// Rewrites from the leaves up. `rule` sees each node once, with its children already rewritten.
    ///
    /// ```
    /// # use planfuse_compiler::node::*;
    /// let mut dag = Dag::default();
    /// let (one, two) = (dag.literal(1), dag.literal(2));
    /// let before = dag.is_null(one);
    /// let after = dag.rewrite(before, |_, node| if node == one { two } else { node });
    /// assert_eq!(dag.expression_text(after), "2 IS NULL");
    /// ```
    pub fn rewrite(&mut self, root: NodeId, mut rule: impl FnMut(&mut Dag, NodeId) -> NodeId) -> NodeId {
        let mut rewritten = FxHashMap::default();
        for node in self.post_order(root) {
            let children: Vec<NodeId> = self[node].children.iter().map(|child| rewritten[child]).collect();
            let rebuilt = self.reuse_if_unchanged(node, &children);
            rewritten.insert(node, rule(self, rebuilt));
        }
        rewritten[&root]
    }
}

/// Computes something for a node from the same for its children.
pub trait Visit {
    type Output;

    fn visit(&mut self, dag: &Dag, node: NodeId, children: &[&Self::Output]) -> Self::Output;
}

/// Runs a [`Visit`] once for each node, however many parents or calls ask for it.
///
/// ```
/// # use planfuse_compiler::node::*;
/// struct TreeSize;
/// impl Visit for TreeSize {
///     type Output = usize;
///     fn visit(&mut self, _: &Dag, _: NodeId, children: &[&usize]) -> usize {
///         1 + children.iter().copied().sum::<usize>()
///     }
/// }
/// let mut dag = Dag::default();
/// let one = dag.literal(1);
/// let same = dag.compare(Comparison::Equal, one, one);
/// assert_eq!(*CachingVisitor::new(TreeSize).get(&dag, same), 3);
/// ```
pub struct CachingVisitor<V: Visit> {
    visitor: V,
    cache: FxHashMap<NodeId, V::Output>,
}

impl<V: Visit> CachingVisitor<V> {
    pub fn new(visitor: V) -> Self {
        Self { visitor, cache: FxHashMap::default() }
    }

    /// The result for `root`, visiting whatever under it has not been visited.
    pub fn get(&mut self, dag: &Dag, root: NodeId) -> &V::Output {
        for node in dag.post_order_until(root, |node| self.cache.contains_key(&node)) {
            let children: Vec<_> = dag[node].children.iter().map(|child| &self.cache[child]).collect();
            let output = self.visitor.visit(dag, node, &children);
            self.cache.insert(node, output);
        }
        &self.cache[&root]
    }
}
