//! The variables of loops.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::NestedFunction;
use crate::node::{Dag, Function, NodeId, Op};

impl Op {
    pub fn nested_function(&self) -> Option<NestedFunction> {
        if let Self::Call(Function::Nested(function), _) = *self { Some(function) } else { None }
    }

    /// Whether it is a variable of a loop, and so has a value only there.
    pub fn is_variable(&self) -> bool {
        self.nested_function().is_some_and(|function| function.as_variable().is_some())
    }
}

impl Dag {
    /// For each node under `root`, the numbers of the loops whose variables it uses without containing the loop.
    pub(crate) fn free_variables(&self, root: NodeId) -> FxHashMap<NodeId, Vec<u32>> {
        let mut free = FxHashMap::<NodeId, Vec<u32>>::default();
        for node in self.post_order(root) {
            let function = self[node].op.nested_function();
            // The first operand of a loop lies outside it, as does the start of a fold.
            let outside = if matches!(function, Some(NestedFunction::Fold(_))) { 2 } else { 1 };
            let own = function.and_then(NestedFunction::as_loop);
            let used = self[node].children.iter().enumerate().flat_map(|(at, child)| {
                free[child].iter().copied().filter(move |&number| at < outside || Some(number) != own)
            });
            let used = used.chain(function.and_then(NestedFunction::as_variable)).unique().collect();
            free.insert(node, used);
        }
        free
    }
}
