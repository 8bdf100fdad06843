//! A user's own rewrite rule: a pattern and its replacement, both SQL expressions over typed variables.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Catalog, bind_sql};
use crate::node::{ColumnId, Dag, NodeId, Op, Plan};
use crate::{Diagnostic, Error, Result, Span};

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
        let (dag, [pattern, replacement]) =
            bind_sides(variables, pattern, replacement).map_err(|cause| refuse(&cause.to_string()))?;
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
            self.instantiate(&bound, dag.span(node), dag)
        });
        fired
    }

    /// Copies the replacement into a query's DAG, with these values for its variables.
    fn instantiate(&self, values: &FxHashMap<ColumnId, NodeId>, span: Option<Span>, into: &mut Dag) -> NodeId {
        let mut made = FxHashMap::<NodeId, NodeId>::default();
        for part in self.dag.post_order(self.replacement) {
            let operands = self.dag[part].children.iter().map(|operand| made[operand]).collect_vec();
            let node = match &self.dag[part].op {
                Op::Column(variable) => values[variable],
                op => into.add_flat(op.clone(), &operands),
            };
            into.set_span(node, span);
            made.insert(part, node);
        }
        made[&self.replacement]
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

/// A catalog whose one table has a column for each variable.
struct Variables(SchemaRef);

impl Catalog for Variables {
    fn schema(&self, _: &str) -> Result<Option<SchemaRef>> {
        Ok(Some(self.0.clone()))
    }

    fn names(&self) -> Vec<String> {
        vec![]
    }
}

/// Binds the two sides of a rule, as the items of a query over its variables.
fn bind_sides(variables: &[(&str, DataType)], pattern: &str, replacement: &str) -> Result<(Dag, [NodeId; 2])> {
    let fields = variables.iter().map(|(name, ty)| Field::new(*name, ty.clone(), true)).collect_vec();
    let sql = format!("SELECT (\n{pattern}\n) AS \"side 0\", (\n{replacement}\n) AS \"side 1\" FROM variables");
    let plan = bind_sql(&sql, &Variables(Arc::new(Schema::new(fields))))?;
    let (outputs, Plan { mut dag, root }) = (plan.outputs().iter().map(|it| it.column).collect_array(), plan);
    let is_allowed = |op: &Op| match op {
        Op::Output { .. } | Op::Map | Op::Scan { .. } => true,
        Op::Parameter(..) | Op::Exists | Op::ScalarSubquery(_) | Op::AnyRow => false,
        other => !other.is_relation(),
    };
    let Some(outputs) = outputs.filter(|_| dag.pre_order(root).all(|node| is_allowed(&dag[node].op))) else {
        return Err(Error::invalid("each side must be one expression, without aggregates, subqueries or parameters"));
    };
    let sides = outputs.map(|column| {
        let definition = dag.pre_order(root).find(|&node| dag[node].op == Op::Define(column));
        definition.map(|node| dag[node].children[0]).unwrap_or_else(|| dag.column(column))
    });
    Ok((dag, sides))
}
