//! What can be proved or estimated about each node and column of a plan.
//!
//! `Deriver::derive` computes a node's properties from its operator and its children's properties alone, so the same
//! code serves a [`Dag`], through [`Analysis`], and the optimiser's e-graph. Proofs and estimates
//! never mix: nothing that is proved reads a hint.

mod columns;
mod dependencies;
pub(crate) mod estimate;
mod expression;
mod proof;
mod ranges;
mod relation;
mod selectivity;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use columns::Deriver;
#[cfg(feature = "sql")]
pub(crate) use estimate::UNKNOWN_ROWS;
pub(crate) use expression::Expression;
pub(crate) use proof::{Operands, Proof};
pub(crate) use relation::Relation;

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::facts::Facts;
use crate::node::{ColumnId, Dag, NodeId, Op, Plan, Range, Type};

pub(crate) type Columns = BTreeSet<ColumnId>;

/// Facts about an expression or a column. All are proved.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueFacts {
    pub ty: Type,
    pub nullable: bool,
    /// Holds every value that is not NULL, and lies within the type's range. `Some` exactly for exact types.
    pub range: Option<Range>,
    /// Whether evaluating the expression, with its operands, can raise an error. False for a column.
    pub may_fail: bool,
}

impl ValueFacts {
    /// What holds for any column of the type.
    fn unknown(ty: Type) -> Self {
        Self { ty, nullable: true, range: ty.range(), may_fail: false }
    }

    /// An operator's own facts, with the failures of its operands.
    fn over(self, operands: &[Arc<Expression>]) -> Self {
        Self { may_fail: self.may_fail || operands.iter().any(|operand| operand.value.may_fail), ..self }
    }

    /// What holds for a value that is one or the other.
    fn hull(&self, other: &Self) -> Self {
        Self {
            ty: self.ty,
            nullable: self.nullable || other.nullable,
            range: self.range.zip(other.range).map(|(a, b)| a.hull(b)).or(self.ty.range()),
            may_fail: self.may_fail || other.may_fail,
        }
    }
}

/// All that is known about one node. Cloning is cheap.
#[derive(Clone, Debug)]
pub(crate) enum Properties {
    Expression(Arc<Expression>),
    Relation(Arc<Relation>),
}

impl Properties {
    /// What holds for an expression whatever its columns hold. Of a relation it tells nothing.
    pub(crate) fn by_types(dag: &Dag, op: &Op, children: &[Self]) -> Self {
        match op.is_relation() {
            true => Self::Relation(Relation::opaque().clone()),
            false => Deriver::new(&Facts::default()).derive(dag, op, children),
        }
    }

    /// Lists, definitions, aggregations and sort keys count as expressions.
    pub(crate) fn expression(&self) -> &Arc<Expression> {
        match self {
            Self::Expression(expression) => expression,
            Self::Relation(_) => Expression::opaque(),
        }
    }

    pub(crate) fn relation(&self) -> &Arc<Relation> {
        match self {
            Self::Relation(relation) => relation,
            Self::Expression(_) => Relation::opaque(),
        }
    }

    /// Whether both come from the same derivation.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.expression(), other.expression()) && Arc::ptr_eq(self.relation(), other.relation())
    }
}

/// The facts about every node that a plan's root reaches. Asking about any other node is a bug, and panics.
pub struct Analysis {
    nodes: FxHashMap<NodeId, Properties>,
    /// An aggregation's facts depend on its aggregate's input, which is not beneath it.
    aggregations: FxHashMap<NodeId, ValueFacts>,
    columns: Vec<ValueFacts>,
}

impl Analysis {
    pub fn of(plan: &Plan, facts: &Facts) -> Self {
        Self::derived(plan, Deriver::new(facts))
    }

    /// As [`Self::of`], for sizing what cannot grow: strings that nobody counted form as many groups as they well may.
    pub(crate) fn cautious(plan: &Plan, facts: &Facts) -> Self {
        let mut deriver = Deriver::new(facts);
        deriver.is_cautious = true;
        Self::derived(plan, deriver)
    }

    fn derived(plan: &Plan, mut deriver: Deriver) -> Self {
        let dag = &plan.dag;
        let nodes = deriver.analyse(dag, plan.root);
        let mut aggregations = FxHashMap::<NodeId, ValueFacts>::default();
        for node in dag.pre_order(plan.root) {
            let Op::Aggregate { keys } = &dag[node].op else { continue };
            let input = nodes[&dag[node].children[0]].relation();
            for &definition in &dag[dag[node].children[1]].children {
                let aggregation = dag[definition].children[0];
                let here = ranges::aggregated(nodes[&aggregation].expression(), input.max_rows, !keys.is_empty());
                for node in [definition, aggregation] {
                    aggregations.entry(node).and_modify(|known| *known = known.hull(&here)).or_insert(here.clone());
                }
            }
        }
        let columns = dag.column_ids().map(|column| deriver.value_of(dag, column)).collect();
        Self { nodes, aggregations, columns }
    }

    /// Of an expression, an `Aggregation`, a `Define` or a `SortKey`. Aggregates that share an `Aggregation` node
    /// share its facts too, so those of its `Define` can be tighter.
    pub fn value(&self, expression: NodeId) -> &ValueFacts {
        self.aggregations.get(&expression).unwrap_or_else(|| &self.nodes[&expression].expression().value)
    }

    pub fn column(&self, column: ColumnId) -> &ValueFacts {
        &self.columns[column.0 as usize]
    }

    /// Estimate: the number of rows.
    pub fn rows(&self, relation: NodeId) -> f64 {
        self.nodes[&relation].relation().estimate.rows
    }

    /// Estimate: the number of rows if its joins turn out as badly as they may.
    pub fn feared_rows(&self, relation: NodeId) -> f64 {
        self.nodes[&relation].relation().estimate.feared_rows
    }

    /// Proved: no more rows than this. `u64::MAX` if nothing is known.
    pub fn max_rows(&self, relation: NodeId) -> u64 {
        self.nodes[&relation].relation().max_rows
    }

    /// Proved: no two rows are equal on all these columns, leaving out rows where one of them is NULL.
    pub fn is_unique(&self, relation: NodeId, columns: &[ColumnId]) -> bool {
        self.nodes[&relation].relation().is_unique(columns)
    }

    /// Estimate: the number of distinct values of one of the relation's columns.
    pub fn distinct(&self, relation: NodeId, column: ColumnId) -> f64 {
        self.nodes[&relation].relation().estimate.distinct(column)
    }
}
