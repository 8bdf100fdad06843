//! Functions that make, search, cut and order lists. Each is a loop or two of [`crate::build::nested::loops`].

pub mod collect;
pub mod maps;
pub mod summaries;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::signature::Parameter;
use super::signature::Takes::{Any, Text, Whole};
use super::{Entry, scalar};
use crate::Result;
use crate::build::cast::coerce;
use crate::build::coerce::unify;
use crate::build::fluent::fluently;
use crate::build::logic::compare;
use crate::build::nested::loops::{self, any_item, filter, find_item, fold, tabulate, tabulate_where, transform};
use crate::build::nested::{apply, as_list, is_list, item, item_type, length, make_list, retype, slice, subscript};
use crate::build::operand::{as_condition, constant_text};
use crate::build::{Builder, Typed};
use crate::node::nested::{arrow_list, part_field};
use crate::node::{Comparison, NestedFunction, NodeId, SortOrder, Type};

const LIST: Parameter = Any.named("list");
const TWO_LISTS: &[Parameter] = &[LIST, Any.named("other")];
const WITH_VALUE: &[Parameter] = &[LIST, Any.named("x")];
const WITH_LAMBDA: &[Parameter] = &[LIST, Any.named("lambda")];
const BOUNDS: &[Parameter] = &[Whole.optional("start"), Whole.named("end"), Whole.optional("step")];
const SPLIT: &[Parameter] = &[Text.named("text"), Text.named("separator")];

pub const ENTRIES: &[Entry] = &[
    scalar("list_value list_pack make_array", &[Any.any_number("x")], "The same as `[x, ...]`.", |cx, args| {
        make_list(cx, args.to_vec())
    }),
    scalar("array_value", &[Any.repeated("x")], "The same, as a list of a fixed size.", |cx, args| {
        let list = make_list(cx, args.to_vec())?;
        Ok(retype(cx, &list, DataType::FixedSizeList(part_field("item", &item_type(&list.arrow)), args.len() as i32)))
    }),
    scalar("range", BOUNDS, "The whole numbers from `start`, or 0, up to but without `end`.", numbers::<false>),
    scalar("generate_series", BOUNDS, "The same, with `end`.", numbers::<true>),
    scalar(
        "list_extract list_element array_extract",
        &[LIST, Any.named("position")],
        "The same as `list[position]`.",
        |cx, args| subscript(cx, &args[0], &args[1]),
    ),
    scalar(
        "list_slice array_slice",
        &[LIST, Whole.named("first"), Whole.named("last")],
        "The same as `list[first:last]`.",
        |cx, args| slice(cx, &args[0], Some(&args[1]), Some(&args[2])),
    ),
    scalar(
        "array_length",
        &[LIST, Whole.optional("1")],
        "The number of items, as `len` gives. With the dimension it is NULL for an empty list.",
        array_length,
    ),
    scalar("list_contains list_has array_contains array_has", WITH_VALUE, "Whether an item equals `x`.", |cx, args| {
        contains(cx, &args[0], &args[1])
    }),
    scalar(
        "list_position list_indexof array_position array_indexof",
        WITH_VALUE,
        "Of the first item that is not distinct from `x`, or NULL.",
        |cx, args| {
            let list = as_list(cx, &args[0], "list_position")?;
            let found = find_item(cx, &list, |cx, item| compare(cx, Comparison::Same, item, args[1].clone()))?;
            Ok(cx.formula([found], |[found]| (found + 1).wrap(Type::Int32)))
        },
    ),
    scalar("list_has_any array_has_any", TWO_LISTS, "Whether they share an item. Also `&&`.", |cx, args| {
        shares_items(cx, &args[0], &args[1], false)
    }),
    scalar("list_has_all array_has_all", TWO_LISTS, "Whether it has all the other's items. Also `@>`.", |cx, args| {
        shares_items(cx, &args[0], &args[1], true)
    }),
    scalar(
        "list_concat list_cat array_concat array_cat",
        &[Any.repeated("list")],
        "Skips NULL lists. Also `\\|\\|`.",
        concatenate,
    ),
    scalar("list_append array_append array_push_back", WITH_VALUE, "With `x` at its end.", |cx, args| {
        let last = make_list(cx, vec![args[1].clone()])?;
        concatenate(cx, &[args[0].clone(), last])
    }),
    scalar("list_prepend array_prepend", &[Any.named("x"), LIST], "With `x` at its start.", |cx, args| {
        let first = make_list(cx, vec![args[0].clone()])?;
        concatenate(cx, &[first, args[1].clone()])
    }),
    scalar("array_remove", WITH_VALUE, "Without the items that are not distinct from `x`.", |cx, args| {
        let list = as_list(cx, &args[0], "array_remove")?;
        filter(cx, &list, |cx, item| compare(cx, Comparison::Same, item, args[1].clone()).map(|it| cx.dag.not(it)))
    }),
    scalar("flatten", &[Any.named("lists")], "The items of all the lists in a list.", |cx, args| flatten(cx, &args[0])),
    scalar("list_reverse array_reverse", &[LIST], "From its end.", |cx, args| reverse(cx, &args[0])),
    scalar(
        "list_sort array_sort",
        &[LIST, Text.optional("'DESC'"), Text.optional("'NULLS FIRST'")],
        "Ascending and with NULLs last, unless the options say otherwise.",
        |cx, args| sort_as_told(cx, &args[0], false, &args[1..]),
    ),
    scalar(
        "list_reverse_sort array_reverse_sort",
        &[LIST, Text.optional("'NULLS FIRST'")],
        "Descending.",
        |cx, args| sort_as_told(cx, &args[0], true, &args[1..]),
    ),
    scalar("list_distinct array_distinct", &[LIST], "The first of each item that is not NULL.", |cx, args| {
        distinct(cx, &args[0], false)
    }),
    scalar("list_unique array_unique", &[LIST], "How many those are.", |cx, args| {
        let firsts = first_positions(cx, &args[0], false)?;
        let count = length(cx, &firsts);
        Ok(cx.typed(count))
    }),
    scalar("list_intersect array_intersect", TWO_LISTS, "The distinct items that both have.", |cx, args| {
        let own = distinct(cx, &args[0], false)?;
        let both = filter(cx, &own, |cx, item| contains(cx, &args[1], &item).map(|found| found.node))?;
        Ok(unless_null(cx, both, &args[1]))
    }),
    scalar("list_select array_select", &[LIST, Any.named("positions")], "The items at those positions.", |cx, args| {
        let positions = as_list(cx, &args[1], "list_select")?;
        transform(cx, &positions, |cx, position| subscript(cx, &args[0], &position))
            .map(|it| unless_null(cx, it, &args[0]))
    }),
    scalar(
        "list_transform list_apply array_transform array_apply apply",
        WITH_LAMBDA,
        "What `x -> ...` gives for each item. `(x, i) -> ...` also gets its position.",
        |cx, args| {
            let list = as_list(cx, &args[0], "list_transform")?;
            let count = length(cx, &list);
            tabulate(cx, count, |cx, position| call_on_item(cx, &args[1], &list, position))
        },
    ),
    scalar("list_filter array_filter filter", WITH_LAMBDA, "The items for which such a lambda is true.", |cx, args| {
        let list = as_list(cx, &args[0], "list_filter")?;
        let count = length(cx, &list);
        tabulate_where(cx, count, |cx, position| {
            let passes = call_on_item(cx, &args[1], &list, position)?;
            Ok((as_condition(cx, passes)?, item(cx, &list, position)))
        })
    }),
    scalar(
        "list_reduce array_reduce reduce",
        &[LIST, Any.named("lambda"), Any.optional("initial")],
        "Combines the items from the left by `(total, x) -> ...`, in the type of the items or of `initial`.",
        reduce,
    ),
    scalar(
        "string_split str_split split",
        SPLIT,
        "The parts between the separators, or the characters if it is empty.",
        |cx, args| {
            let (parts, whole) = (split(cx, args[0].node, args[1].node), make_list(cx, vec![args[0].clone()])?);
            let nodes = [parts.node, whole.node, args[0].node];
            let parts = cx.formula(nodes, |[parts, whole, text]| parts.or_else(whole.only_if(text.is_valid())));
            Ok(if cx.text_of(args[1].node).is_some() { split(cx, args[0].node, args[1].node) } else { parts })
        },
    ),
    scalar(
        "string_to_array",
        SPLIT,
        "The same, but empty text has no parts, and only NULL splits characters.",
        string_to_array,
    ),
    scalar(
        "array_to_string list_string_agg",
        &[LIST, Text.named("separator"), Text.optional("null_text")],
        "Its items as text, without NULLs unless they have a text.",
        |cx, args| {
            let (list, null) = (as_list(cx, &args[0], "array_to_string")?, args.get(2));
            let texts = match null {
                None => coerce(cx, list, &arrow_list(&DataType::Utf8))?,
                Some(null) => transform(cx, &list, |cx, item| {
                    let text = coerce(cx, item, &DataType::Utf8)?;
                    Ok(cx.formula([text.node, null.node], |[text, null]| text.or_else(null)))
                })?,
            };
            Ok(join(cx, &texts, args[1].node))
        },
    ),
];

/// The types of the parameters that the lambda of a function may have, if it takes one. `others` are its other arguments.
pub fn lambda_parameters(function: &Entry, others: &[Typed]) -> Option<Vec<DataType>> {
    let item = others.first().map_or(DataType::Null, |list| item_type(&list.arrow));
    match function.name() {
        "list_transform" | "list_filter" => Some(vec![item, DataType::Int64]),
        "list_reduce" => Some(vec![accumulator_type(&item, others.get(1)), item, DataType::Int64]),
        _ => None,
    }
}

fn accumulator_type(item: &DataType, initial: Option<&Typed>) -> DataType {
    let common =
        |initial: &Typed| crate::build::coerce::common_type(&initial.arrow, item).unwrap_or(initial.arrow.clone());
    initial.map_or(item.clone(), common)
}

fn call_on_item(cx: &mut Builder, lambda: &Typed, list: &Typed, position: NodeId) -> Result<Typed> {
    let arguments = [item(cx, list, position).node, cx.formula([position], |[position]| position + 1).node];
    loops::call(cx, lambda, &arguments)
}

fn reduce(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let list = as_list(cx, &args[0], "list_reduce")?;
    let (all, arrow) = (length(cx, &list), accumulator_type(&item_type(&list.arrow), args.get(2)));
    let (initial, skipped) = match args.get(2) {
        Some(initial) => (coerce(cx, initial.clone(), &arrow)?, 0),
        None => {
            let first = cx.formula([all], |[all]| all.cx.literal(0).provided(all.gt(0), "an empty list to reduce"));
            (item(cx, &list, first.node), 1)
        }
    };
    let count = cx.formula([all], |[all]| all - skipped).node;
    fold(cx, count, &initial, |cx, turn, so_far| {
        let [position, number] = [0, 1].map(|more| cx.formula([turn], |[turn]| turn + (skipped + more)).node);
        let arguments = [so_far.node, item(cx, &list, position).node, number];
        let next = loops::call(cx, &args[1], &arguments)?;
        let (from, to) = (next.ty(), initial.ty());
        if from.is_float() && from != to && to != Type::Float64 || to.is_exact() && from.scale() > to.scale() {
            let help = "give it an initial value of a wider type, such as 0::DOUBLE, or cast the lambda's value";
            return cx.invalid(format!("list_reduce would round each {from} to {to}; {help}"));
        }
        coerce(cx, next, &arrow).map(|next| next.node)
    })
}

/// The value, or NULL if the other is.
pub fn unless_null(cx: &mut Builder, value: Typed, other: &Typed) -> Typed {
    Typed { node: cx.formula([value.node, other.node], |[value, other]| value.only_if(other.is_valid())).node, ..value }
}

fn array_length(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let list = as_list(cx, &args[0], "array_length")?;
    let count = length(cx, &list);
    Ok(match args.get(1).map(|dimension| cx.constant_value(dimension.node).and_then(|it| it.as_exact())) {
        None => cx.typed(count),
        Some(Some(1)) => cx.formula([count], |[count]| count.only_if(count.gt(0))),
        Some(_) => cx.lacking("array_length of a dimension other than 1"),
    })
}

/// How many whole numbers lie from a start to an end by a step, as an `Int64` that may be negative. It fails on a step of zero.
pub fn count_steps(cx: &mut Builder, bounds: [NodeId; 3], includes_end: bool) -> NodeId {
    fluently(cx, |cx| {
        let [start, end, step] = bounds.map(|node| cx.expr(node));
        let step = step.provided(step.ne(0), "a step of zero");
        let slack = if includes_end { step + 0 } else { step.gt(0).choose(step - 1, step + 1) };
        ((end - start + slack) / step).int64().node
    })
}

/// The number that lies so many steps from a start.
pub fn stepped(cx: &mut Builder, nodes: [NodeId; 3]) -> Typed {
    fluently(cx, |cx| {
        let [start, step, steps] = nodes.map(|node| cx.expr(node));
        (start + step * steps).wrap(Type::Int64).typed()
    })
}

fn numbers<const INCLUDES_END: bool>(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let [zero, one] = [0_i64, 1].map(|number| cx.dag.literal(number));
    let [start, end, step] = match args {
        [end] => [zero, end.node, one],
        _ => [args[0].node, args[1].node, args.get(2).map_or(one, |step| step.node)],
    };
    let count = count_steps(cx, [start, end, step], INCLUDES_END);
    tabulate(cx, count, |cx, position| Ok(stepped(cx, [start, step, position])))
}

/// Whether an item equals the value. It is NULL if the list or the value is.
pub fn contains(cx: &mut Builder, list: &Typed, value: &Typed) -> Result<Typed> {
    let list = as_list(cx, list, "list_contains")?;
    let found = any_item(cx, &list, |cx, item| compare(cx, Comparison::Equal, item, value.clone()))?;
    let value = crate::build::coerce::adapt(cx, value.clone(), &item_type(&list.arrow))?;
    Ok(unless_null(cx, found, &value))
}

/// `value op ANY(list)`, or `ALL`, in three-valued logic.
pub fn quantified(
    cx: &mut Builder,
    value: &Typed,
    comparison: Comparison,
    list: &Typed,
    is_all: bool,
) -> Result<Typed> {
    let (list, initial) = (as_list(cx, list, "ANY or ALL")?, cx.literal(is_all));
    loops::fold_items(cx, &list, &initial, |cx, so_far, item| {
        let holds = compare(cx, comparison, value.clone(), item)?;
        Ok(if is_all { cx.dag.and([so_far.node, holds]) } else { cx.dag.or([so_far.node, holds]) })
    })
}

/// Whether a list has any of another's items, or all of them. NULL items do not count.
pub fn shares_items(cx: &mut Builder, list: &Typed, other: &Typed, needs_all: bool) -> Result<Typed> {
    let other = as_list(cx, other, "list_has_any")?;
    let found =
        any_item(cx, &other, |cx, item| contains(cx, list, &item).map(|it| cx.not_if(needs_all, it.node).node))?;
    let found = cx.not_if(needs_all, found.node);
    Ok(unless_null(cx, found, list))
}

/// The items of all the lists. It is NULL only if they all are.
pub fn concatenate(cx: &mut Builder, lists: &[Typed]) -> Result<Typed> {
    let lists: Vec<_> = lists.iter().map(|list| as_list(cx, list, "list_concat")).try_collect()?;
    let unsized_lists = lists.iter().map(|list| retype(cx, list, arrow_list(&item_type(&list.arrow)))).collect();
    let (nodes, arrow) = unify(cx, unsized_lists)?;
    let all = make_list(cx, nodes.into_iter().map(|node| Typed { node, arrow: arrow.clone() }).collect())?;
    let (all, missing) = (flatten(cx, &all)?, lists.iter().map(|list| cx.dag.is_null(list.node)).collect_vec());
    let are_null = cx.dag.and(missing);
    Ok(Typed { node: cx.formula([all.node, are_null], |[all, are_null]| all.only_if(!are_null)).node, ..all })
}

/// `||`, where an operand that is not a list stands for a list of one item.
pub fn concatenate_any(cx: &mut Builder, parts: Vec<Typed>) -> Result<Typed> {
    let as_part =
        |part: Typed| if is_list(&part.arrow) || part.arrow.is_null() { Ok(part) } else { make_list(cx, vec![part]) };
    let lists: Vec<_> = parts.into_iter().map(as_part).try_collect()?;
    concatenate(cx, &lists)
}

pub fn flatten(cx: &mut Builder, lists: &Typed) -> Result<Typed> {
    let lists = as_list(cx, lists, "flatten")?;
    match item_type(&lists.arrow) {
        DataType::Null => filter(cx, &lists, |cx, _| Ok(cx.dag.literal(false))),
        inner if is_list(&inner) => {
            Ok(apply(cx, NestedFunction::Flatten, arrow_list(&item_type(&inner)), &[lists.node]))
        }
        _ => cx.invalid(format!("flatten needs a list of lists, not {}", lists.ty())),
    }
}

pub fn reverse(cx: &mut Builder, list: &Typed) -> Result<Typed> {
    let list = as_list(cx, list, "list_reverse")?;
    let count = length(cx, &list);
    tabulate(cx, count, |cx, position| {
        let mirrored = cx.formula([count, position], |[count, position]| count - position - 1).node;
        Ok(item(cx, &list, mirrored))
    })
}

/// The positions of a list's items in an order. Ties keep theirs.
pub fn sorted_positions(cx: &mut Builder, list: &Typed, order: SortOrder) -> Result<Typed> {
    let key = NestedFunction::OrderKey { nulls_first: false };
    let keys = match list.ty().item().is_some_and(Type::is_nested) {
        true => transform(cx, list, |cx, item| Ok(apply(cx, key, DataType::Binary, &[item.node])))?,
        false => list.clone(),
    };
    Ok(apply(cx, NestedFunction::SortedPositions(order), arrow_list(&DataType::Int32), &[keys.node]))
}

/// The items at some positions, from 0.
fn gather(cx: &mut Builder, list: &Typed, positions: &Typed) -> Result<Typed> {
    transform(cx, positions, |cx, position| Ok(item(cx, list, position.node)))
}

pub fn sort(cx: &mut Builder, list: &Typed, order: SortOrder) -> Result<Typed> {
    let positions = sorted_positions(cx, list, order)?;
    gather(cx, list, &positions)
}

fn sort_as_told(cx: &mut Builder, list: &Typed, descending: bool, options: &[Typed]) -> Result<Typed> {
    let (list, mut order) = (as_list(cx, list, "list_sort")?, SortOrder { descending, nulls_first: false });
    for option in options {
        match constant_text(cx, option, "an order")?.unwrap_or_default().to_uppercase().as_str() {
            word @ ("ASC" | "DESC") if !descending => order.descending = word == "DESC",
            words @ ("NULLS FIRST" | "NULLS LAST") => order.nulls_first = words == "NULLS FIRST",
            other => return cx.invalid(format!("'{other}' is not ASC, DESC, NULLS FIRST or NULLS LAST")),
        }
    }
    sort(cx, &list, order)
}

/// The position at which each distinct item first occurs, in the order of those items.
pub fn first_positions(cx: &mut Builder, list: &Typed, keeps_null: bool) -> Result<Typed> {
    let list = as_list(cx, list, "list_distinct")?;
    let sorted = sorted_positions(cx, &list, SortOrder::default())?;
    let count = length(cx, &sorted);
    tabulate_where(cx, count, |cx, rank| {
        let earlier = cx.formula([rank], |[rank]| rank - 1).node;
        let [own, earlier] = [rank, earlier].map(|rank| item(cx, &sorted, rank));
        let [value, previous] = [&own, &earlier].map(|position| item(cx, &list, position.node).node);
        let is_first = cx.formula([value, previous, rank], |[value, previous, rank]| {
            let is_first = rank.eq(0) | !value.same(previous);
            if keeps_null { is_first } else { value.is_valid() & is_first }
        });
        Ok((is_first.node, own))
    })
}

/// The first occurrence of each item, in their order.
pub fn distinct(cx: &mut Builder, list: &Typed, keeps_null: bool) -> Result<Typed> {
    let list = as_list(cx, list, "list_distinct")?;
    let firsts = first_positions(cx, &list, keeps_null)?;
    let firsts = sort(cx, &firsts, SortOrder::default())?;
    gather(cx, &list, &firsts)
}

pub fn split(cx: &mut Builder, text: NodeId, separator: NodeId) -> Typed {
    apply(cx, NestedFunction::Split, arrow_list(&DataType::Utf8), &[text, separator])
}

/// The texts that are not NULL, with the separator between them.
pub fn join(cx: &mut Builder, texts: &Typed, separator: NodeId) -> Typed {
    apply(cx, NestedFunction::Join, DataType::Utf8View, &[texts.node, separator])
}

fn string_to_array(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let (text, separator) = (args[0].node, args[1].node);
    let or_empty = cx.formula([separator], |[separator]| separator.or_else("")).node;
    let (parts, whole) = (split(cx, text, or_empty), make_list(cx, vec![args[0].clone()])?);
    let none = crate::build::nested::make(cx, parts.arrow.clone(), &[]);
    Ok(cx.formula([text, separator, parts.node, whole.node, none.node], |[text, separator, parts, whole, none]| {
        crate::build::fluent::case([(text.eq(""), none), (separator.eq("") & text.is_valid(), whole)], parts)
    }))
}
