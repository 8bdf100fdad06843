//! A user's own rewrite rule: a pattern and its replacement, both SQL expressions over typed variables.

use arrow::datatypes::DataType;
use rustc_hash::FxHashMap;

use super::formula::{Formulas, instantiate};
use crate::node::{ColumnId, Dag, NodeId, Op, Plan};
use crate::{Diagnostic, Error, Result};

/// A rule that replaces one scalar expression by another, wherever a query has it.
///
/// It runs on the plan as it was bound, since the built-in rules would change the very shapes that it looks for.
#[derive(Clone, Debug)]
pub struct Rewrite {
    name: String,
    /// Each variable is a column.
    dag: Dag,
    pattern: NodeId,
    replacement: NodeId,
}

impl Rewrite {
    pub fn bind(name: &str, variables: &[(&str, DataType)], pattern: &str, replacement: &str) -> Result<Self> {
        let refuse = |why: &str| Error::Invalid(Diagnostic::new(format!("rule {name:?}: {why}")));
        let Formulas { dag, roots, .. } =
            Formulas::bind(variables, &[pattern, replacement]).map_err(|cause| refuse(&cause.to_string()))?;
        let (pattern, replacement) = (roots[0], roots[1]);
        if dag[pattern].children.is_empty() {
            return Err(refuse("the pattern must be more than a variable or a constant"));
        }
        if let Some(&unbound) = dag.columns_used(replacement).difference(&dag.columns_used(pattern)).next() {
            return Err(refuse(&format!("the replacement has `{}`, which the pattern lacks", dag[unbound].name)));
        }
        if let (Some(before), Some(after)) = (dag.type_of(pattern), dag.type_of(replacement))
            && before != after
        {
            return Err(refuse(&format!("the pattern is {before} but the replacement {after}; add a CAST")));
        }
        Ok(Self { name: name.into(), dag, pattern, replacement })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns how often the rule fired.
    pub fn apply(&self, plan: &mut Plan) -> usize {
        let mut fired = 0;
        plan.root = plan.dag.rewrite(plan.root, |dag, node| {
            // An operand may have become an `And` or an `Or`.
            let (op, children) = (dag[node].op.clone(), dag[node].children.clone());
            let node = if matches!(op, Op::And | Op::Or) { dag.add_flat(op, &children) } else { node };
            let Some(bound) = self.matches(dag, node) else { return node };
            fired += 1;
            instantiate(&self.dag, self.replacement, &bound, dag.span(node), dag)
        });
        fired
    }

    fn matches(&self, dag: &Dag, node: NodeId) -> Option<FxHashMap<ColumnId, NodeId>> {
        let (mut bound, mut pairs) = (FxHashMap::default(), vec![(self.pattern, node)]);
        while let Some((wanted, found)) = pairs.pop() {
            let (wanted, operands) = (&self.dag[wanted], &dag[found].children);
            let agrees = match wanted.op {
                Op::Column(variable) => {
                    dag.type_of(found) == Some(self.dag[variable].ty)
                        && *bound.entry(variable).or_insert(found) == found
                }
                _ => wanted.op == dag[found].op && wanted.children.len() == operands.len(),
            };
            if !agrees {
                return None;
            }
            pairs.extend(wanted.children.iter().copied().zip(operands.iter().copied()));
        }
        Some(bound)
    }
}
