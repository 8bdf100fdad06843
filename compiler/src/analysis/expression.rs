//! The properties of an expression. They include its structure, so that a relation can read its predicate alike in
//! a DAG and in an e-graph.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxBuildHasher;

use super::ranges::{self, Interval};
use super::{Columns, Deriver, Properties, ValueFacts};
use crate::node::{ColumnId, Comparison, Dag, Op, Type, Value};

#[derive(Debug)]
pub(crate) struct Expression {
    pub op: Op,
    pub operands: Vec<Arc<Expression>>,
    pub value: ValueFacts,
    fails_itself: bool,
    /// For a float: every value that is not NULL is finite and lies in here.
    pub(super) interval: Option<Interval>,
    pub columns: Columns,
    /// The columns of which a NULL makes the value NULL.
    pub strict: Columns,
    /// Whether rows that compare equal on `columns` give equal values. Floats are left out, since -0.0 equals 0.0.
    pub functional: bool,
    /// Whether it can give unequal values where a column is -0.0 and where that is 0.0.
    pub tells_zeros_apart: bool,
    /// The number of nodes if nothing were shared.
    pub size: u32,
    /// The number of nodes on the longest path to a leaf.
    pub height: u32,
    /// A hash of the structure. Only for caching hints, since it can collide.
    pub fingerprint: u64,
}

impl Expression {
    pub(super) fn derive(deriver: &Deriver, dag: &Dag, op: &Op, children: &[Properties]) -> Self {
        let operands: Vec<_> = children.iter().map(|child| child.expression().clone()).collect();
        let (value, interval) = match op {
            Op::Column(column) => (deriver.value_of(dag, *column), deriver.column(*column).and_then(|c| c.interval)),
            Op::ScalarSubquery(column) => (ValueFacts { may_fail: true, ..ValueFacts::unknown(dag[*column].ty) }, None),
            _ => ranges::of_operator(op, &operands),
        };
        let mut columns: Columns = operands.iter().flat_map(|operand| &operand.columns).copied().collect();
        let mut strict = match op {
            _ if op.is_strict() => operands.iter().flat_map(|operand| &operand.strict).copied().collect(),
            Op::InList if operands.len() > 1 => operands[0].strict.clone(),
            Op::And | Op::Or => common(operands.iter().map(|operand| operand.strict.clone())),
            _ => Columns::new(),
        };
        let mut functional = !op.is_variable() && operands.iter().all(|operand| operand.functional);
        if let Op::Column(column) = op {
            columns.insert(*column);
            strict.insert(*column);
            functional = !value.ty.is_float();
        }
        Self {
            tells_zeros_apart: !functional
                && (op.tells_zeros_apart() || operands.iter().any(|operand| operand.tells_zeros_apart)),
            size: operands.iter().fold(1, |size, operand| size.saturating_add(operand.size)),
            height: 1 + operands.iter().map(|operand| operand.height).max().unwrap_or(0),
            fingerprint: operands.iter().fold(FxBuildHasher.hash_one(op), |hash, operand| {
                FxBuildHasher.hash_one((hash.rotate_left(17), operand.fingerprint))
            }),
            op: op.clone(),
            fails_itself: value.may_fail,
            value: value.over(&operands),
            operands,
            interval,
            columns,
            strict,
            functional,
        }
    }

    /// Stands for the relation in a subquery, of which nothing is known.
    pub(super) fn opaque() -> &'static Arc<Self> {
        static OPAQUE: LazyLock<Arc<Expression>> = LazyLock::new(|| {
            Arc::new(Expression {
                op: Op::List,
                operands: vec![],
                value: ValueFacts { may_fail: true, ..ValueFacts::unknown(Type::Bool) },
                fails_itself: false,
                interval: None,
                columns: Columns::new(),
                strict: Columns::new(),
                functional: false,
                tells_zeros_apart: true,
                size: 1,
                height: 1,
                fingerprint: 0,
            })
        });
        &OPAQUE
    }

    pub fn column(&self) -> Option<ColumnId> {
        self.op.column()
    }

    pub fn literal(&self) -> Option<&Value> {
        if let Op::Literal(scalar) = &self.op { Some(&scalar.value) } else { None }
    }

    /// The most times that a row is repeated, if this is its count.
    pub(super) fn most_copies(&self) -> u64 {
        self.value.range.map_or(0, |range| range.max.max(0) as u64)
    }

    /// Estimate: the same for a usual row.
    pub(super) fn usual_copies(&self) -> f64 {
        const USUAL_ITEMS: u64 = 8;
        self.most_copies().clamp(1, if self.literal().is_some() { u64::MAX } else { USUAL_ITEMS }) as f64
    }

    /// Whether it is the same for every row of a run.
    pub fn is_constant(&self) -> bool {
        self.columns.is_empty() && self.functional
    }

    pub fn conjuncts(self: &Arc<Self>) -> &[Arc<Self>] {
        match &self.op {
            Op::And => &self.operands,
            Op::Literal(scalar) if *scalar == true.into() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The items of a `List` of `Define`.
    pub fn definitions(&self) -> impl Iterator<Item = (ColumnId, &Arc<Self>)> {
        self.operands.iter().filter_map(|item| match item.op {
            Op::Define(column) => Some((column, &item.operands[0])),
            _ => None,
        })
    }

    /// The operands of an `Equal` or a `Same`.
    pub fn equated(&self) -> Option<[&Arc<Self>; 2]> {
        matches!(self.op, Op::Compare(Comparison::Equal | Comparison::Same))
            .then(|| [&self.operands[0], &self.operands[1]])
    }

    /// The operands of an equality between a relation with these columns and another, that relation's first.
    pub fn join_key(&self, left: &Columns) -> Option<[&Arc<Self>; 2]> {
        let [a, b] = self.equated().filter(|sides| sides.iter().all(|side| !side.columns.is_empty()))?;
        [[a, b], [b, a]].into_iter().find(|[a, b]| a.columns.is_subset(left) && b.columns.is_disjoint(left))
    }

    /// Columns that are not NULL wherever this predicate is true.
    pub fn rejects_nulls(&self) -> Columns {
        self.rejects_within(4)
    }

    fn rejects_within(&self, depth: u32) -> Columns {
        let each = self.operands.iter().map(|operand| operand.rejects_within(depth - 1));
        match &self.op {
            Op::And if depth > 0 => each.flatten().collect(),
            Op::Or if depth > 0 => common(each),
            Op::Not if self.operands[0].op == Op::IsNull => self.operands[0].operands[0].strict.clone(),
            _ => self.strict.clone(),
        }
    }

    /// Whether the operator itself copies strings, which costs too much to do twice.
    pub fn builds_string(&self) -> bool {
        matches!(self.op, Op::Call(function, _) if function.ask(|it| it.builds_string()))
    }

    /// Whether the operator can raise an error where its operands do not. An aggregation has at most `max_rows` rows.
    pub fn may_fail_itself(&self, max_rows: u64) -> bool {
        match self.op {
            Op::Aggregation { .. } => ranges::of_aggregation(self, max_rows, false).may_fail,
            _ => self.fails_itself,
        }
    }
}

fn common(sets: impl Iterator<Item = Columns>) -> Columns {
    sets.reduce(|a, b| &a & &b).unwrap_or_default()
}

/// Dropping recurses through the operands.
impl Drop for Expression {
    fn drop(&mut self) {
        if self.size > 64 {
            crate::deeper(|| self.operands.clear());
        }
    }
}
