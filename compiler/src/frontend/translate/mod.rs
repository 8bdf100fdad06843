//! Turns DataFusion's logical plan into nodes.
//!
//! The plan arrives with its names resolved but its types not coerced. Types are worked out here, from the leaves
//! up, because DataFusion's own coercion would cast floats to decimals and whole columns to their literals' types.

mod aggregate;
mod arithmetic;
mod coerce;
mod expression;
mod function;
mod grouping;
mod hoist;
mod join;
mod math;
mod relation;
mod scope;
mod set;
mod statistics;
mod subquery;
mod text;
mod window;
mod window_call;

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_expr::LogicalPlan;
use rustc_hash::FxHashMap;

use self::coerce::zone::unmarked;
pub(super) use self::function::lacking_function;
pub(super) use self::function::substrait::SUBSTRAIT_PREFIX;
pub(super) use self::join::has_lateral;
use self::scope::{Relation, Scope};
use self::subquery::Recent;
use super::note::{HIDDEN, Note};
use super::source::Source;
use crate::node::{Dag, NodeId, Op, OutputColumn, Plan, Scalar, Type};
use crate::{Diagnostic, Error, Result, Span};

/// An expression with its Arrow type. That is `Null` for what takes its type from its surroundings: a NULL, a
/// parameter of no known type, and the stand-in for something unsupported.
#[derive(Clone)]
struct Typed {
    node: NodeId,
    arrow: DataType,
}

impl Typed {
    fn ty(&self) -> Type {
        Type::from_arrow(&self.arrow).unwrap_or(Type::Bool)
    }

    /// A sum of integers may be a decimal without places.
    fn is_whole(&self) -> bool {
        self.arrow.is_integer() || matches!(self.ty(), Type::Decimal { scale: 0, .. })
    }
}

struct Translator<'a> {
    dag: Dag,
    source: &'a Source<'a>,
    /// The innermost expression being translated.
    span: Option<Span>,
    /// The queries that enclose the current one, outermost first.
    outer: Vec<Scope>,
    /// The outermost of them whose columns have been used.
    outermost_used: usize,
    /// The sub-plans that occur more than once, each with its translation once that is known.
    repeated: FxHashMap<LogicalPlan, Option<Relation>>,
    recent: Recent,
    parameters: BTreeMap<String, DataType>,
    unsupported: Vec<Diagnostic>,
}

pub(super) fn translate(plan: &LogicalPlan, source: &Source) -> Result<Plan> {
    let repeated = repeated_plans(plan)?;
    let mut parameters = BTreeMap::new();
    // A later use of a parameter may give it the type that an earlier use lacked.
    loop {
        let known = parameters.len();
        let mut translator = Translator {
            dag: Dag::default(),
            source,
            span: None,
            outer: vec![],
            outermost_used: usize::MAX,
            repeated: repeated.clone(),
            recent: Recent::default(),
            parameters,
            unsupported: vec![],
        };
        let root = translator.output(plan);
        parameters = translator.parameters;
        if parameters.len() > known {
            continue;
        }
        if !translator.unsupported.is_empty() {
            return Err(Error::Unsupported(translator.unsupported));
        }
        let plan = Plan { root: root?, dag: translator.dag };
        return match plan.parameters().into_keys().find(|name| !parameters.contains_key(name)) {
            Some(name) => Err(untyped_parameter(&name, source)),
            None => Ok(plan),
        };
    }
}

fn untyped_parameter(name: &str, source: &Source) -> Error {
    let problem = Diagnostic::new(format!("cannot tell the type of parameter ${name}"));
    let problem = problem.with_help(format!("give it one, as in CAST(${name} AS BIGINT)"));
    Error::Invalid(problem.at(source.find(&format!("${name}"))))
}

/// The sub-plans that are worth sharing and occur more than once. What lies within a repeat is counted once.
fn repeated_plans(root: &LogicalPlan) -> Result<FxHashMap<LogicalPlan, Option<Relation>>> {
    fn count(plan: &LogicalPlan, is_named: bool, uses: &mut FxHashMap<LogicalPlan, usize>) -> Result<()> {
        let is_costly = match plan {
            LogicalPlan::Aggregate(_) => true,
            LogicalPlan::Filter(filter) if matches!(*filter.input, LogicalPlan::Join(_)) => true,
            _ => is_named && !is_only_a_scan(plan),
        };
        if is_costly && *uses.entry(plan.clone()).and_modify(|uses| *uses += 1).or_insert(1) > 1 {
            return Ok(());
        }
        let mut subqueries = vec![];
        let listed = plan.apply_subqueries(|subquery| {
            subqueries.push(subquery.clone());
            Ok(TreeNodeRecursion::Continue)
        });
        listed.map_err(|error| Error::internal(error.to_string()))?;
        let names = matches!(plan, LogicalPlan::SubqueryAlias(_));
        plan.inputs().into_iter().chain(&subqueries).try_for_each(|input| crate::deeper(|| count(input, names, uses)))
    }
    let mut uses = FxHashMap::default();
    count(root, false, &mut uses)?;
    Ok(uses.into_iter().filter(|(_, uses)| *uses > 1).map(|(plan, _)| (plan, None)).collect())
}

/// Whether a plan only picks and renames the columns of a table.
fn is_only_a_scan(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::Projection(it) if it.expr.iter().all(|item| scope::as_column(item).is_some()) => &it.input,
            _ => return matches!(plan, LogicalPlan::TableScan(_)),
        };
    }
}

/// The name that the user gave, or would give.
fn shown(name: &str) -> &str {
    name.split(HIDDEN).next().unwrap_or(name)
}

impl Translator<'_> {
    fn output(&mut self, plan: &LogicalPlan) -> Result<NodeId> {
        let mut relation = self.relation(plan)?;
        let fields = relation.scope.fields.clone();
        let values = fields.iter().map(|field| self.read(field)).collect::<Result<Vec<_>>>()?;
        let names: Vec<String> = fields.iter().map(|field| shown(&field.name).into()).collect();
        let ids = self.materialize(&mut relation, names.iter().map(String::as_str).zip(values.iter().cloned()));
        let output = |((column, name), Typed { arrow, .. })| OutputColumn {
            column,
            name,
            arrow: if arrow.is_null() { DataType::Boolean } else { unmarked(&arrow) },
        };
        let columns = ids.into_iter().zip(names).zip(values).map(output).collect();
        Ok(self.dag.add(Op::Output { columns, order: relation.order }, [relation.node]))
    }

    fn invalid<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Error::Invalid(Diagnostic::new(message).at(self.span)))
    }

    /// Records something that we lack, and returns a stand-in so that the rest can be checked.
    fn lacking(&mut self, what: impl Into<String>) -> Typed {
        self.unsupported.push(Diagnostic::new(what).at(self.span));
        self.null()
    }

    fn null(&mut self) -> Typed {
        Typed { node: self.dag.literal(Scalar::null(Type::Bool)), arrow: DataType::Null }
    }

    fn typed(&self, node: NodeId) -> Typed {
        Typed { node, arrow: self.dag.type_of(node).map_or(DataType::Null, Type::to_arrow) }
    }

    /// Adds a node that may fail at run time, with the place to blame.
    fn add_fallible(&mut self, op: Op, children: impl IntoIterator<Item = NodeId>) -> NodeId {
        let node = self.dag.add(op, children);
        self.dag.set_span(node, self.span);
        node
    }

    fn choose(&mut self, condition: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        self.dag.add(Op::Case, [condition, then, otherwise])
    }

    /// NULL unless the condition is true.
    fn only_if(&mut self, condition: NodeId, value: NodeId) -> NodeId {
        let null = self.dag.literal(Scalar::null(self.typed(value).ty()));
        self.choose(condition, value, null)
    }

    fn literal_of(&self, node: NodeId) -> Option<&Scalar> {
        match &self.dag[node].op {
            Op::Literal(scalar) => Some(scalar),
            _ => None,
        }
    }

    fn text_of(&self, node: NodeId) -> Option<String> {
        match self.literal_of(node)? {
            Scalar { ty: Type::Text, value: crate::node::Value::Bytes(bytes) } => {
                Some(String::from_utf8_lossy(bytes).into())
            }
            _ => None,
        }
    }
}
