//! Scalar SQL expressions over typed variables, bound outside any query.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Catalog, bind_sql};
use crate::node::{ColumnId, Dag, NodeId, Op, Plan};
use crate::{Error, Result, Span};

pub(super) struct Formulas {
    pub dag: Dag,

    pub roots: Vec<NodeId>,
}

struct Variables(SchemaRef);

impl Catalog for Variables {
    fn schema(&self, _: &str) -> Result<Option<SchemaRef>> {
        Ok(Some(self.0.clone()))
    }

    fn names(&self) -> Vec<String> {
        vec![]
    }
}

impl Formulas {
    pub fn bind(variables: &[(&str, DataType)], texts: &[&str]) -> Result<Self> {
        let fields = variables.iter().map(|(name, ty)| Field::new(*name, ty.clone(), true)).collect_vec();
        let items = texts.iter().enumerate().map(|(at, text)| format!("(\n{text}\n) AS \"formula {at}\"")).join(", ");
        let plan = bind_sql(&format!("SELECT {items} FROM variables"), &Variables(Arc::new(Schema::new(fields))))?;
        let (outputs, Plan { mut dag, root }) = (plan.outputs().iter().map(|it| it.column).collect_vec(), plan);
        let is_allowed = |op: &Op| match op {
            Op::Output { .. } | Op::Map | Op::Scan { .. } => true,
            Op::Parameter(..) | Op::Exists | Op::ScalarSubquery(_) | Op::AnyRow => false,
            other => !other.is_relation(),
        };
        if outputs.len() != texts.len() || !dag.pre_order(root).all(|node| is_allowed(&dag[node].op)) {
            return Err(Error::invalid(
                "each side must be one expression, without aggregates, subqueries or parameters",
            ));
        }

        let value = |column: ColumnId| {
            let definition = dag.pre_order(root).find(|&node| dag[node].op == Op::Define(column));
            definition.map(|node| dag[node].children[0]).unwrap_or_else(|| dag.column(column))
        };
        let roots = outputs.into_iter().map(value).collect();
        Ok(Self { dag, roots })
    }
}

/// Copies a formula into another DAG, with values for its variables.
pub(super) fn instantiate(
    from: &Dag,
    formula: NodeId,
    values: &FxHashMap<ColumnId, NodeId>,
    span: Option<Span>,
    into: &mut Dag,
) -> NodeId {
    let mut made = FxHashMap::<NodeId, NodeId>::default();
    for part in from.post_order(formula) {
        let operands = from[part].children.iter().map(|operand| made[operand]).collect_vec();
        let node = match &from[part].op {
            Op::Column(variable) => values[variable],
            op => into.add_flat(op.clone(), &operands),
        };
        into.set_span(node, span);
        made.insert(part, node);
    }
    made[&formula]
}
