//! Makes ordered categoricals, such as low < medium < high, sort and compare in the order of their categories.
//!
//! Such a column is text to the rest of the compiler. This pass follows it through a bound plan, and wherever an order
//! is looked at, puts the value's *rank*, its position among the categories, in its place. An expression that picks one
//! of its operands, as `CASE` does, keeps the order. Any function of the text, and a written cast, gives plain text.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::node::{
    Aggregation, ColumnId, Comparison, Dag, Function, Node, NodeId, Op, Plan, Scalar, Type, Value, Window,
    WindowFunction,
};
use crate::{Diagnostic, Error, Result};

/// A rank is a `CASE` with a branch for each category.
const MOST_CATEGORIES: usize = 1000;

const AS_TEXT: &str = "to order it as text, write CAST(... AS VARCHAR)";

/// The categories of a column from the least to the greatest, or the reason why their order cannot be followed.
pub type Categories = Result<Arc<[String]>, String>;

/// What is known of a value that comes from an ordered categorical.
#[derive(Clone)]
struct Order {
    /// The name of the table's column, for messages.
    name: String,
    categories: Categories,
}

/// Rewrites a bound plan, and gives the categories of each of its outputs.
///
/// `categories_of` takes a table's name and a column's position in it, and gives nothing for an ordinary column.
pub fn order_by_categories(
    plan: &mut Plan,
    categories_of: impl Fn(&str, usize) -> Option<Categories>,
) -> Result<Vec<Option<Categories>>> {
    let (mut orders, mut problem) = (Orders::default(), None);
    for node in plan.dag.pre_order(plan.root) {
        let Op::Scan { table, columns, .. } = &plan.dag[node].op else { continue };
        for &(column, position) in columns {
            let order = |categories| Order { name: plan.dag[column].name.to_string(), categories };
            orders.of_columns.extend(categories_of(&plan.dag[*table].name, position).map(|it| (column, order(it))));
        }
    }
    if !orders.of_columns.is_empty() {
        plan.root = plan.dag.rewrite(plan.root, |dag, node| {
            orders.follow(dag, node);
            orders.ranked(dag, node).unwrap_or_else(|cause| {
                problem.get_or_insert(cause);
                node
            })
        });
    }
    // A cast of text to text only served to drop an order.
    plan.root = plan.dag.rewrite(plan.root, |dag, node| match dag[node].children[..] {
        [text] if dag[node].op == Op::Cast(Type::Text) && dag.type_of(text) == Some(Type::Text) => text,
        _ => node,
    });
    let of_outputs = plan.outputs().iter().map(|it| Some(orders.of_columns.get(&it.column)?.categories.clone()));
    problem.map_or_else(|| Ok(of_outputs.collect()), Err)
}

#[derive(Default)]
struct Orders {
    of_columns: FxHashMap<ColumnId, Order>,
    of_expressions: FxHashMap<NodeId, Order>,
}

/// The order of a value that may come from any of these.
fn common<'a>(orders: impl Iterator<Item = &'a Order>) -> Option<Order> {
    orders.cloned().reduce(|first, other| match (&first.categories, &other.categories) {
        (Ok(own), Ok(others)) if own != others => {
            Order { categories: Err(format!("it meets `{}`, which has other categories", other.name)), ..first }
        }
        (Ok(_), _) => other,
        (Err(_), _) => first,
    })
}

impl Orders {
    fn of_any(&self, expressions: &[NodeId]) -> Option<Order> {
        common(expressions.iter().filter_map(|it| self.of_expressions.get(it)))
    }

    fn inherit(&mut self, column: ColumnId, sources: impl IntoIterator<Item = ColumnId>) {
        let order = common(sources.into_iter().filter_map(|it| self.of_columns.get(&it)));
        self.of_columns.extend(order.map(|order| (column, order)));
    }

    /// Notes the order of an expression, or those of the columns that a node defines.
    fn follow(&mut self, dag: &Dag, node: NodeId) {
        let Node { op, children } = &dag[node];
        match op {
            Op::Column(column) | Op::ScalarSubquery(column) => {
                self.of_expressions.extend(self.of_columns.get(column).map(|order| (node, order.clone())));
            }
            Op::Case | Op::Coalesce => self.of_expressions.extend(self.of_any(children).map(|order| (node, order))),
            Op::Aggregation { function: Aggregation::Count | Aggregation::Sum, .. } => {}
            // The others pick one value of their first operand.
            Op::Aggregation { .. } => self.of_expressions.extend(self.of_any(&children[..1]).map(|it| (node, it))),
            Op::Define(column) => self.of_columns.extend(self.of_any(children).map(|order| (*column, order))),
            _ => op.copied_columns().into_iter().for_each(|(column, sources)| self.inherit(column, sources)),
        }
    }

    /// The node, with ranks in place of the categories whose order it looks at.
    fn ranked(&self, dag: &mut Dag, node: NodeId) -> Result<NodeId> {
        use Comparison::{Greater, GreaterOrEqual, Less, LessOrEqual};
        let Node { op, children } = dag[node].clone();
        match op {
            Op::SortKey(_) | Op::Compare(Less | LessOrEqual | Greater | GreaterOrEqual) => {
                let Some(order) = self.of_any(&children) else { return Ok(node) };
                let ranks: Vec<_> = children.iter().map(|&value| order.rank(dag, value)).try_collect()?;
                Ok(dag.reuse_if_unchanged(node, &ranks))
            }
            Op::Aggregate { .. } => self.ranked_aggregate(dag, node),
            Op::Window(window) => self.ranked_window(dag, node, *window),
            _ => Ok(node),
        }
    }

    /// The least category is the category of the least rank.
    fn ranked_aggregate(&self, dag: &mut Dag, node: NodeId) -> Result<NodeId> {
        let (input, mut labels) = (dag[node].children[0], vec![]);
        let mut results = dag.definitions(dag[node].children[1]).collect_vec();
        for (column, result) in &mut results {
            if let Op::Aggregation { function: function @ (Aggregation::Min | Aggregation::Max), .. } = dag[*result].op
                && let Some(order) = self.of_expressions.get(result)
            {
                let value = dag[*result].children[0];
                let rank = order.rank(dag, value)?;
                *result = dag.aggregation(function, Some(rank), Type::Int64);
                labels.push(order.defer(dag, column)?);
            }
        }
        let results = dag.define(results);
        let aggregate = dag.reuse_if_unchanged(node, &[input, results]);
        Ok(dag.map(aggregate, labels))
    }

    fn ranked_window(&self, dag: &mut Dag, node: NodeId, mut window: Window) -> Result<NodeId> {
        let (mut operands, mut labels, mut ranks) =
            (window.order.iter_mut().map(|key| &mut key.0).collect_vec(), vec![], vec![]);
        for call in &mut window.calls {
            if let WindowFunction::Extreme { value, .. } = &mut call.function
                && let Some(order) = self.of_columns.get(value)
            {
                labels.push(order.defer(dag, &mut call.column)?);
                operands.push(value);
            }
        }
        for column in operands {
            let Some(order) = self.of_columns.get(column) else { continue };
            let value = dag.column(*column);
            *column = dag.new_column("rank", Type::Int64);
            ranks.push((*column, order.rank(dag, value)?));
        }
        let input = dag[node].children[0];
        let input = dag.map(input, ranks);
        let ranked = dag.add(Op::Window(window.into()), [input]);
        dag.set_span(ranked, dag.span(node));
        Ok(dag.map(ranked, labels))
    }
}

impl Order {
    fn labels(&self) -> Result<&[String]> {
        let reason = match &self.categories {
            Ok(labels) if labels.len() <= MOST_CATEGORIES => return Ok(labels),
            Ok(_) => &format!("it has over {MOST_CATEGORIES} categories"),
            Err(reason) => reason,
        };
        let problem = Diagnostic::new(format!("the order of the categorical `{}`, since {reason}", self.name));
        Err(Error::Unsupported(vec![problem.with_help(AS_TEXT)]))
    }

    /// The position of a value among the categories. It fails on any other text.
    fn rank(&self, dag: &mut Dag, value: NodeId) -> Result<NodeId> {
        let (labels, name) = (self.labels()?, &self.name);
        if let Op::Literal(Scalar { value: Value::Bytes(text), .. }) = &dag[value].op {
            let text = String::from_utf8_lossy(text).into_owned();
            let stranger = || Diagnostic::new(format!("'{text}' is not among the ordered categories of `{name}`"));
            let position = labels.iter().position(|label| *label == text);
            return Ok(dag.literal(position.ok_or_else(|| Error::Invalid(stranger().with_help(AS_TEXT)))? as i64));
        }
        let mut arms = vec![];
        for (rank, label) in (0_i64..).zip(labels) {
            let label = dag.literal(label.as_str());
            arms.extend([dag.compare(Comparison::Equal, value, label), dag.literal(rank)]);
        }
        let complaint = format!("a value is not among the ordered categories of `{name}`; {AS_TEXT}");
        let operands = [dag.literal(complaint.as_str()), dag.is_null(value)];
        let is_null = dag.add(Op::Call(Function::Require, Type::Bool), operands);
        arms.extend([is_null, dag.literal(Scalar::null(Type::Int64)), dag.literal(0_i64)]);
        Ok(dag.add(Op::Case, arms))
    }

    /// Replaces a result's column by a new one for its rank, and gives the old one's definition in terms of that.
    fn defer(&self, dag: &mut Dag, column: &mut ColumnId) -> Result<(ColumnId, NodeId)> {
        let (own, mut arms) = (std::mem::replace(column, dag.new_column("rank", Type::Int64)), vec![]);
        for (rank, label) in (0_i64..).zip(self.labels()?) {
            let (found, rank) = (dag.column(*column), dag.literal(rank));
            arms.extend([dag.compare(Comparison::Equal, found, rank), dag.literal(label.as_str())]);
        }
        arms.push(dag.literal(Scalar::null(Type::Text)));
        Ok((own, dag.add(Op::Case, arms)))
    }
}
