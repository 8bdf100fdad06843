//! The typed builder, through which every front end makes its plan. It knows no syntax.
//!
//! A front end calls [`plan`], and builds from the leaves up. An expression is a [`Typed`] node, and a table a
//! [`relation::Relation`]. Each operation is a function over the small [`Builder`] context: it checks its operands,
//! coerces them, and gives the true type of its result at once. [`crate::functions`] has those that are called by name.

pub mod arithmetic;
pub mod asof;
pub mod cast;
pub mod coerce;
pub mod fluent;
pub mod group;
pub mod grouping_sets;
pub mod interval;
pub mod join;
pub mod logic;
pub mod nested;
pub mod operand;
pub mod quotients;
pub mod recursion;
pub mod relation;
pub mod sample;
pub mod series;
pub mod set;
pub mod share;
pub mod shift;
pub mod slice;
pub mod subquery;
pub mod time_of_day;
pub mod window;
pub mod zone;

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use itertools::Itertools;

use self::relation::Relation;
use crate::node::{ColumnId, Dag, Function, NodeId, Op, OutputColumn, Plan, Scalar, TimeZone, Type, Value};
use crate::{Diagnostic, Error, Result, Span, eval};

/// An expression with its Arrow type. That is `Null` for what takes its type from its surroundings: a NULL, a
/// parameter of no known type, and the stand-in for something unsupported.
#[derive(Clone)]
pub struct Typed {
    pub node: NodeId,
    pub arrow: DataType,
}

impl Typed {
    pub fn ty(&self) -> Type {
        Type::from_arrow_zoned(&self.arrow).unwrap_or(Type::Bool)
    }

    pub fn zone(&self) -> TimeZone {
        self.ty().zone()
    }

    /// The same ticks, taken to be in another zone.
    pub fn with_zone(self, zone: TimeZone) -> Self {
        Self { arrow: zone::with_zone(&self.arrow, zone), ..self }
    }

    /// Whether it is an integer, or a decimal without places, as a sum of integers may be.
    pub fn is_whole(&self) -> bool {
        self.arrow.is_integer() || matches!(self.ty(), Type::Decimal { scale: 0, .. })
    }
}

/// What every operation needs: the DAG in the making, and what it takes to report a problem.
#[derive(Default)]
pub struct Builder {
    pub dag: Dag,
    /// The place in the query's text of what is being built. Errors point there, now and while the query runs.
    pub span: Option<Span>,
    /// What the query needs and we lack. Building goes on past each, so that all can be listed.
    pub unsupported: Vec<Diagnostic>,
    /// The type of each parameter that has one so far.
    pub parameters: BTreeMap<String, DataType>,
    /// The scanned columns that have the mark [`coerce::DIGITS_KEY`].
    digit_columns: Vec<ColumnId>,
    /// Where each parameter is first used.
    parameter_spans: BTreeMap<String, Option<Span>>,
}

/// Builds the plan whose result is the relation that `query` gives, under the names of its fields.
///
/// A later use of a parameter may give it the type that an earlier use lacked, so `query` may be called again.
pub fn plan(mut query: impl FnMut(&mut Builder) -> Result<Relation>) -> Result<Plan> {
    let mut parameters = BTreeMap::new();
    loop {
        let known = parameters.len();
        let mut cx = Builder { parameters, ..Builder::default() };
        let root = query(&mut cx).and_then(|relation| output(&mut cx, relation));
        if cx.parameters.len() > known {
            parameters = cx.parameters;
            continue;
        }
        if let Err(Error::Unsupported(more)) = &root {
            cx.unsupported.extend_from_slice(more);
        }
        if !cx.unsupported.is_empty() {
            return Err(Error::Unsupported(cx.unsupported.into_iter().unique().collect()));
        }
        let root = root?;
        return cx.check_typed(root).map(|()| Plan { root, dag: cx.dag });
    }
}

fn output(cx: &mut Builder, mut relation: Relation) -> Result<NodeId> {
    let (values, names) = (relation.values(cx), relation.names());
    let ids = relation.materialize(cx, names.iter().map(String::as_str).zip(values.iter().cloned()));
    let column = |((column, name), value): (_, Typed)| OutputColumn {
        column,
        name,
        arrow: if value.arrow.is_null() {
            DataType::Boolean
        } else {
            zone::with_zone(&value.arrow, value.zone().shown())
        },
    };
    let columns = ids.into_iter().zip(names).zip(values).map(column).collect();
    Ok(cx.dag.add(Op::Output { columns, order: relation.order }, [relation.node]))
}

impl Builder {
    /// Does some work with errors pointing at this place, if it is known.
    pub fn at<T>(&mut self, span: Option<Span>, work: impl FnOnce(&mut Self) -> T) -> T {
        let around = self.span;
        self.span = span.or(around);
        let outcome = work(self);
        self.span = around;
        outcome
    }

    pub fn invalid<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Error::Invalid(Diagnostic::new(message).at(self.span)))
    }

    /// Records something that we lack, and returns a stand-in so that the rest can be checked.
    pub fn lacking(&mut self, what: impl Into<String>) -> Typed {
        self.unsupported.push(Diagnostic::new(what).at(self.span));
        self.null()
    }

    /// A NULL that has no type yet.
    pub fn null(&mut self) -> Typed {
        Typed { node: self.dag.literal(Scalar::null(Type::Bool)), arrow: DataType::Null }
    }

    /// A literal of the usual Arrow type.
    pub fn literal(&mut self, value: impl Into<Scalar>) -> Typed {
        let node = self.dag.literal(value);
        self.typed(node)
    }

    /// A literal of a given Arrow type.
    pub fn literal_as(&mut self, value: Value, arrow: DataType) -> Typed {
        match Type::from_arrow(&arrow) {
            Some(ty) => Typed { node: self.dag.literal(Scalar { ty, value }), arrow },
            None => self.lacking(format!("values of type {arrow}")),
        }
    }

    /// `$name`, which takes its type from what it meets.
    pub fn parameter(&mut self, name: &str) -> Typed {
        self.parameter_spans.entry(name.into()).or_insert(self.span);
        let arrow = self.parameters.get(name).cloned().unwrap_or(DataType::Null);
        let ty = Type::from_arrow(&arrow).unwrap_or(Type::Bool);
        Typed { node: self.dag.add(Op::Parameter(name.into(), ty), []), arrow }
    }

    /// Fails if a parameter under the node has no type. What has none is taken to be NULL, which it need not be.
    pub fn check_typed(&self, node: NodeId) -> Result<()> {
        let untyped = |node: NodeId| match &self.dag[node].op {
            Op::Parameter(name, _) if !self.parameters.contains_key(&**name) => Some(name),
            _ => None,
        };
        let Some(name) = self.dag.pre_order(node).find_map(untyped) else { return Ok(()) };
        let problem = Diagnostic::new(format!("cannot tell the type of parameter ${name}"));
        let problem = problem.with_help(format!("give it one, as in CAST(${name} AS BIGINT)"));
        Err(Error::Invalid(problem.at(self.parameter_spans.get(&**name).copied().flatten())))
    }

    /// A node with the usual Arrow type, which has no zone.
    pub fn typed(&self, node: NodeId) -> Typed {
        Typed { node, arrow: self.dag.type_of(node).map_or(DataType::Null, Type::to_arrow) }
    }

    /// Adds a node that may fail at run time, with the place to blame.
    pub fn add_fallible(&mut self, op: Op, children: impl IntoIterator<Item = NodeId>) -> NodeId {
        let node = self.dag.add(op, children);
        self.dag.set_span(node, self.span);
        node
    }

    /// A call of a primitive operation that may fail.
    pub fn apply(&mut self, function: Function, ty: Type, operands: &[NodeId]) -> Typed {
        let node = self.add_fallible(Op::Call(function, ty), operands.iter().copied());
        self.typed(node)
    }

    pub fn choose(&mut self, condition: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        self.dag.add(Op::Case, [condition, then, otherwise])
    }

    /// The condition, or its opposite if it is `negated`.
    pub fn not_if(&mut self, negated: bool, condition: NodeId) -> Typed {
        Typed { node: if negated { self.dag.not(condition) } else { condition }, arrow: DataType::Boolean }
    }

    /// NULL unless the condition is true.
    pub fn only_if(&mut self, condition: NodeId, value: NodeId) -> NodeId {
        let null = self.dag.literal(Scalar::null(self.typed(value).ty()));
        self.choose(condition, value, null)
    }

    pub fn literal_of(&self, node: NodeId) -> Option<&Scalar> {
        match &self.dag[node].op {
            Op::Literal(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// A name for a column that holds this value.
    pub fn name_of(&self, value: NodeId) -> String {
        if let Op::Column(column) = self.dag[value].op { self.dag[column].name.clone() } else { "value".into() }
    }

    /// The text of a literal.
    pub fn text_of(&self, node: NodeId) -> Option<String> {
        match self.literal_of(node)? {
            Scalar { ty: Type::Text, value: Value::Bytes(bytes) } => Some(String::from_utf8_lossy(bytes).into()),
            _ => None,
        }
    }

    /// The value of an expression that needs no row and no parameter.
    pub fn constant_value(&self, node: NodeId) -> Option<Value> {
        eval::evaluate_expression(&self.dag, node, &eval::Row::new(), &eval::Inputs::default()).ok()
    }

    /// A literal in place of an expression that has a [`Self::constant_value`].
    pub fn folded(&mut self, value: Typed) -> Typed {
        match self.constant_value(value.node).filter(|_| !value.arrow.is_null()) {
            Some(constant) => self.literal_as(constant, value.arrow),
            None => value,
        }
    }

    pub fn has_subquery(&self, value: NodeId) -> bool {
        self.dag.pre_order(value).any(|node| self.dag[node].op.is_subquery())
    }
}
