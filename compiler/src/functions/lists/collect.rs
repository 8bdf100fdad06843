//! The aggregates that gather a group's values: into a list, or into text.
//!
//! A window sorts each group's rows, and the first of them builds the list, which the group then takes.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::join;
use crate::Result;
use crate::build::cast::coerce;
use crate::build::group::{Call, ExpandInFrame, ExpandInGroups, Expansion, Groups};
use crate::build::interval::Term;
use crate::build::relation::{Projected, Relation, SortKey};
use crate::build::window::Frame;
use crate::build::{Builder, Typed};
use crate::functions::aggregates::passes_with;
use crate::functions::signature::Parameter;
use crate::functions::signature::Takes::{Any, Text};
use crate::functions::{Clauses, Entry, Kind, call_over_rows, entry};
use crate::node::nested::arrow_list;
use crate::node::{Bound, ColumnId, NodeId, Op, SortOrder, Type, Window, WindowCall, WindowFunction};

pub const ENTRIES: &[Entry] = &[
    gathering(
        "list array_agg",
        &[Any.named("x")],
        "The values, with NULLs. It takes `DISTINCT`, and `ORDER BY` in place of the input's order.",
        list_in_groups,
        list_in_frame,
    ),
    gathering(
        "string_agg group_concat listagg",
        &[Any.named("x"), Text.optional("separator")],
        "Likewise as text, without NULLs, and with a constant separator or a comma between them.",
        |cx, call, groups| joined(cx, call, |cx, call| list_in_groups(cx, call, groups)),
        |cx, call, frame| joined(cx, call, |cx, call| list_in_frame(cx, call, frame)),
    ),
];

const fn gathering(
    names: &'static str,
    parameters: &'static [Parameter],
    manual: &'static str,
    grouped: ExpandInGroups,
    framed: ExpandInFrame,
) -> Entry {
    let expansion = Expansion { grouped: Some(grouped), framed: Some(framed), picks_a_row: true, reuses_sums: false };
    entry(names, parameters, manual, Kind::OverRows(expansion)).taking(Clauses {
        distinct: true,
        order_by: true,
        ..Clauses::NONE
    })
}

fn joined(cx: &mut Builder, call: &Call, list: impl FnOnce(&mut Builder, &Call) -> Result<Typed>) -> Result<Typed> {
    let separator = call.arguments.get(1).map_or_else(|| cx.dag.literal(","), |separator| separator.node);
    if !cx.dag.columns_used(separator).is_empty() {
        return Ok(cx.lacking(format!("a separator of {} that is not a constant", call.name)));
    }
    let text = coerce(cx, call.arguments[0].clone(), &DataType::Utf8)?;
    let filter = Some(passes_with(cx, call, &[text.node]));
    let texts = list(cx, &Call { arguments: vec![text], filter, ..call.clone() })?;
    let separator = cx.formula([separator], |[separator]| separator.or_else("")).node;
    Ok(join(cx, &texts, separator))
}

/// The columns that a window needs, of which some are still to be computed.
struct Operands {
    own: Vec<ColumnId>,
    computed: Vec<(ColumnId, NodeId)>,
}

impl Operands {
    fn column(&mut self, cx: &mut Builder, value: NodeId) -> ColumnId {
        let own = cx.dag[value].op.column().filter(|column| self.own.contains(column));
        let column = own.map_or_else(|| cx.dag.column_for(&mut self.computed, "listed", value), |_| value);
        cx.dag[column].op.column().expect("both are columns")
    }

    fn compute(&mut self, cx: &mut Builder, input: NodeId) -> NodeId {
        self.own.extend(self.computed.iter().map(|(column, _)| *column));
        cx.dag.map(input, std::mem::take(&mut self.computed))
    }
}

pub fn list_in_groups(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    first_values(cx, call, groups, None)
}

/// The list of a group's values, or of the first `most` of them.
pub fn first_values(cx: &mut Builder, call: &Call, groups: &mut Groups, most: Option<u64>) -> Result<Typed> {
    let (value, arrow) = (call.arguments[0].node, arrow_list(&call.arguments[0].arrow));
    let mut operands = Operands { own: cx.dag.output_columns(groups.input), computed: vec![] };
    let mut where_kept = |cx: &mut Builder, value: NodeId| {
        let value = match call.filter {
            Some(passes) if cx.dag[value].op.column().is_none() => cx.only_if(passes, value),
            _ => value,
        };
        operands.column(cx, value)
    };
    let value = where_kept(cx, value);
    let order = call.order.iter().map(|&(key, order)| (where_kept(cx, key), order)).unique_by(|it| it.0).collect_vec();
    let mut keep = call.filter.map(|passes| cx.dag.is_true(passes)).map(|passes| operands.column(cx, passes));
    if call.distinct {
        let keys = order.iter().copied().chain(groups.order.map(|ties| (ties, SortOrder::default())));
        let keys: Vec<SortKey> = keys.map(|(key, order)| (cx.dag.column(key), order)).collect();
        let partition = groups.keys.iter().copied().chain(keep).chain([value]).unique().collect_vec();
        let (input, number) = (operands.compute(cx, groups.input), cx.dag.new_column("number", Type::Int64));
        groups.input = cx.dag.number_rows(input, &partition, keys, number);
        let number = cx.dag.column(number);
        let is_first =
            cx.formula([number], |[it]| it.cx.all(keep.map(|keep| it.cx.column(keep)).into_iter().chain([it.eq(0)])));
        keep = Some(operands.column(cx, is_first.node));
    }
    let function = WindowFunction::List { value, keep, most, once: true };
    let column = cx.dag.new_column("list", Type::from_arrow(&arrow).unwrap_or(Type::Bool));
    // Lists in the same order share a sort.
    let (input, mut window) = match (cx.dag[groups.input].op.clone(), &cx.dag[groups.input].children[..]) {
        (Op::Window(last), &[input])
            if (&last.partition, &last.order, last.ties) == (&groups.keys, &order, groups.order)
                && last.calls.iter().all(|call| matches!(call.function, WindowFunction::List { once: true, .. })) =>
        {
            (input, *last)
        }
        _ => {
            let (partition, ordinal) = (groups.keys.clone(), cx.dag.new_column("rank", Type::Int64));
            (groups.input, Window { partition, order, ties: groups.order, ordinal, calls: vec![] })
        }
    };
    window.calls.push(WindowCall::new(column, function, [Bound::Unbounded; 2]));
    let input = operands.compute(cx, input);
    groups.input = cx.dag.add(Op::Window(window.into()), [input]);
    let list = cx.dag.column(column);
    let is_built = cx.formula([list], |[list]| list.is_valid()).node;
    let first = cx.dag.first(list, is_built, &[]);
    Ok(Typed { node: cx.dag.column_for(&mut groups.aggregations, "list", first), arrow })
}

/// One row, whose only field is the list of a value in all the rows.
pub fn list_of_all(cx: &mut Builder, rows: Relation, value: Typed) -> Result<Relation> {
    let call = call_over_rows(cx, "list", vec![Term::Value(value)], false)?;
    let mut groups = Groups::new(rows.node, rows.order, [].into_iter());
    let list = list_in_groups(cx, &call, &mut groups)?;
    let all = Relation { node: groups.finish(cx), fields: vec![], order: None };
    Ok(all.project(cx, vec![("list".into(), Projected::Value(list))]))
}

/// `max(x, n)` and its kin: the list of the first argument in the first so many rows by a key. Rows without either are skipped.
pub fn best_values(cx: &mut Builder, call: &Call, groups: &mut Groups, key: SortKey, count: &Typed) -> Result<Typed> {
    let Some(most @ 1..) = cx.constant_value(count.node).and_then(|count| u64::try_from(count.as_exact()?).ok()) else {
        return cx.invalid(format!("the count of {} must be a positive constant", call.name));
    };
    let filter = Some(passes_with(cx, call, &[call.arguments[0].node, key.0]));
    first_values(cx, &Call { filter, order: vec![key], ..call.clone() }, groups, Some(most))
}

fn list_in_frame(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    if call.distinct {
        return Ok(cx.lacking(format!("DISTINCT in {} over a window", call.name)));
    }
    let (bounds, value, arrow) = (frame.bounds(cx)?, call.arguments[0].node, arrow_list(&call.arguments[0].arrow));
    let value = call.filter.map_or(value, |passes| cx.only_if(passes, value));
    let (value, keep) = (frame.operand(cx, value), call.filter.map(|passes| frame.operand(cx, passes)));
    let function = WindowFunction::List { value, keep, most: None, once: false };
    Ok(Typed { node: frame.add(cx, function, bounds, Type::from_arrow(&arrow).unwrap_or(Type::Bool)), arrow })
}
