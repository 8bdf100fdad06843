//! Lists, structs and maps: making them, taking them apart, and looping over their items.

pub mod cast;
pub mod loops;
pub mod unnest;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::cast::coerce;
use super::coerce::unify;
use super::logic::compare;
use super::operand::as_whole;
use super::{Builder, Typed};
use crate::Result;
use crate::node::nested::{arrow_list, arrow_parts, part_field};
use crate::node::{Comparison, Function, NestedFunction, NodeId, Op, Type};

/// A call of a primitive on nested values, whose result has this Arrow type.
pub fn apply(cx: &mut Builder, function: NestedFunction, arrow: DataType, operands: &[NodeId]) -> Typed {
    let ty = Type::from_arrow(&arrow).unwrap_or(Type::Bool);
    Typed { node: cx.apply(Function::Nested(function), ty, operands).node, arrow }
}

pub fn is_list(arrow: &DataType) -> bool {
    matches!(arrow, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..))
}

pub fn is_map(arrow: &DataType) -> bool {
    matches!(arrow, DataType::Map(..))
}

/// The Arrow type of a list's items, or of a map's entries.
pub fn item_type(list: &DataType) -> DataType {
    arrow_parts(list).first().map_or(DataType::Null, |item| item.data_type().clone())
}

/// An operand that must be a list. `name` is the operation's, for the error.
pub fn as_list(cx: &mut Builder, value: &Typed, name: &str) -> Result<Typed> {
    match &value.arrow {
        DataType::Null => {
            cx.check_typed(value.node)?;
            coerce(cx, value.clone(), &arrow_list(&DataType::Null))
        }
        arrow if is_list(arrow) => Ok(value.clone()),
        _ => cx.invalid(format!("{name} needs a list, not {}", value.ty())),
    }
}

/// The list or the struct of this type that has these parts. It is a literal if they are constants.
pub fn make(cx: &mut Builder, arrow: DataType, parts: &[NodeId]) -> Typed {
    let made = apply(cx, NestedFunction::Make, arrow, parts);
    match cx.constant_value(made.node) {
        Some(value) => cx.literal_as(value, made.arrow),
        None => made,
    }
}

pub fn make_list(cx: &mut Builder, items: Vec<Typed>) -> Result<Typed> {
    let (nodes, item) = unify(cx, items)?;
    Ok(make(cx, arrow_list(&item), &nodes))
}

pub fn make_struct(cx: &mut Builder, fields: Vec<(String, Typed)>) -> Result<Typed> {
    if let Some(name) = fields.iter().map(|(name, _)| name).duplicates().next() {
        return cx.invalid(format!("a struct has two fields named `{name}`"));
    }
    if fields.is_empty() {
        return Ok(cx.lacking("a struct without fields"));
    }
    let arrow = DataType::Struct(fields.iter().map(|(name, value)| part_field(name, &value.arrow)).collect());
    Ok(make(cx, arrow, &fields.iter().map(|(_, value)| value.node).collect_vec()))
}

/// The same bytes as a value of another type, which is laid out alike.
pub fn retype(cx: &mut Builder, value: &Typed, arrow: DataType) -> Typed {
    match cx.literal_of(value.node) {
        _ if Type::from_arrow(&arrow) == Some(value.ty().stored()) => Typed { node: value.node, arrow },
        Some(literal) => cx.literal_as(literal.value.clone(), arrow),
        None => apply(cx, NestedFunction::Retype, arrow, &[value.node]),
    }
}

/// The items or the fields of a value that is written out in the query.
pub fn written_parts(cx: &mut Builder, value: &Typed) -> Option<Vec<Typed>> {
    let types = arrow_parts(&value.arrow).iter().map(|part| part.data_type().clone()).cycle();
    match cx.dag[value.node].op.clone() {
        Op::Literal(scalar) if scalar.value != crate::node::Value::Null => {
            Some(scalar.value.parts(scalar.ty).into_iter().zip(types).map(|(it, ty)| cx.literal_as(it, ty)).collect())
        }
        Op::Call(Function::Nested(NestedFunction::Make), _) => {
            Some(cx.dag[value.node].children.iter().zip(types).map(|(&node, arrow)| Typed { node, arrow }).collect())
        }
        _ => None,
    }
}

/// The number of a list's items or of a map's entries, as an `Int64`.
pub fn length(cx: &mut Builder, list: &Typed) -> NodeId {
    apply(cx, NestedFunction::Length, DataType::Int64, &[list.node]).node
}

/// The item at a position, from 0, or NULL if there is none.
pub fn item(cx: &mut Builder, list: &Typed, position: NodeId) -> Typed {
    apply(cx, NestedFunction::Item, item_type(&list.arrow), &[list.node, position])
}

/// A struct's field at this position.
pub fn field_at(cx: &mut Builder, whole: &Typed, position: usize) -> Typed {
    if let Some(mut parts) = written_parts(cx, whole) {
        return parts.swap_remove(position);
    }
    let arrow = arrow_parts(&whole.arrow)[position].data_type().clone();
    apply(cx, NestedFunction::Field(position as u32), arrow, &[whole.node])
}

/// All of a struct's fields, with their names.
pub fn fields(cx: &mut Builder, whole: &Typed) -> Vec<(String, Typed)> {
    let names = whole.ty().fields().iter().map(|(name, _)| name.clone());
    names.enumerate().map(|(position, name)| (name, field_at(cx, whole, position))).collect()
}

/// The position of the field that has this name, or else of the only one that has it in another case.
pub fn field_position(whole: Type, name: &str) -> Option<usize> {
    let names = || whole.fields().iter().map(|(own, _)| own);
    let in_any_case = || names().positions(|own| own.to_lowercase() == name.to_lowercase()).exactly_one().ok();
    names().position(|own| own == name).or_else(in_any_case)
}

/// `whole.name`, of a struct or of a map whose keys are text.
pub fn field(cx: &mut Builder, whole: &Typed, name: &str) -> Result<Typed> {
    match (field_position(whole.ty(), name), whole.ty().fields()) {
        (Some(position), _) => Ok(field_at(cx, whole, position)),
        _ if whole.arrow.is_null() => Ok(whole.clone()),
        _ if is_map(&whole.arrow) => {
            let key = cx.literal(name);
            look_up(cx, whole, &key)
        }
        (_, []) => cx.invalid(format!("cannot take the field `{name}` of {}, which is not a struct", whole.ty())),
        _ => cx.invalid(format!("{} has no field `{name}`", whole.ty())),
    }
}

/// The position of a map's entry that has this key, or NULL.
pub fn key_position(cx: &mut Builder, map: &Typed, key: &Typed) -> Result<NodeId> {
    loops::find_item(cx, map, |cx, entry| {
        let own = field_at(cx, &entry, 0);
        compare(cx, Comparison::Equal, own, key.clone())
    })
}

/// A map's value for a key, or NULL.
pub fn look_up(cx: &mut Builder, map: &Typed, key: &Typed) -> Result<Typed> {
    let position = key_position(cx, map, key)?;
    let entry = item(cx, map, position);
    Ok(field_at(cx, &entry, 1))
}

/// `whole[index]`. Items and characters count from 1, or back from -1.
pub fn subscript(cx: &mut Builder, whole: &Typed, index: &Typed) -> Result<Typed> {
    match &whole.arrow {
        DataType::Null => Ok(whole.clone()),
        DataType::Map(..) => look_up(cx, whole, index),
        DataType::Struct(_) => match cx.text_of(index.node) {
            Some(name) => field(cx, whole, &name),
            None => cx.invalid("the field of a struct must be named by a literal"),
        },
        _ if whole.ty() == Type::Text => slice(cx, whole, Some(index), Some(index)),
        arrow if is_list(arrow) => {
            let (index, count) = (as_whole(cx, index.clone(), "a subscript")?, length(cx, whole));
            let position = super::fluent::fluently(cx, |cx| {
                let [index, count] = [index, count].map(|node| cx.expr(node));
                index.lt(0).choose(index + count, index - 1).node
            });
            Ok(item(cx, whole, position))
        }
        _ => cx.invalid(format!("{} takes no subscript", whole.ty())),
    }
}

/// `whole[first:last]` of a list or of text, with both ends. They count as a [`subscript`] does.
pub fn slice(cx: &mut Builder, whole: &Typed, first: Option<&Typed>, last: Option<&Typed>) -> Result<Typed> {
    let is_text = whole.ty() == Type::Text;
    let whole = &if is_text { whole.clone() } else { as_list(cx, whole, "a slice")? };
    let count =
        if is_text { cx.apply(Function::CharLength, Type::Int32, &[whole.node]).node } else { length(cx, whole) };
    let mut bound = |end: Option<&Typed>, absent: i64| match end {
        Some(end) => as_whole(cx, end.clone(), "a slice"),
        None => Ok(cx.dag.literal(absent)),
    };
    let (first, last) = (bound(first, 1)?, bound(last, -1)?);
    let [start, taken] = super::fluent::fluently(cx, |cx| {
        let count = cx.expr(count) + 0;
        let [first, last] = [first, last].map(|end| cx.expr(end)).map(|end| end.lt(0).choose(end + count + 1, end + 0));
        let within = |end| {
            let end: super::fluent::Expr = end;
            let zero = cx.number(0, end.ty());
            super::fluent::case([(end.lt(0), zero), (end.gt(count), count)], end).wrap(Type::Int32).cast(Type::Int64)
        };
        let start = within(first - 1);
        [start, within(last - start).int64()].map(|it| it.node)
    });
    if is_text {
        let from = cx.formula([start], |[start]| start + 1).node;
        return Ok(cx.apply(Function::Substring, Type::Text, &[whole.node, from, taken]));
    }
    sublist(cx, whole, start, taken)
}

/// So many items from a position on, or as many as there are. Both are `Int64` that are not negative.
pub fn sublist(cx: &mut Builder, list: &Typed, start: NodeId, count: NodeId) -> Result<Typed> {
    let all = length(cx, list);
    let count = cx.formula([start, count, all], |[start, count, all]| {
        let left = all - start;
        count.lt(left).choose(count, left.only_if(count.is_valid()))
    });
    loops::tabulate(cx, count.node, |cx, position| {
        let position = cx.formula([start, position], |[start, position]| start + position).node;
        Ok(item(cx, list, position))
    })
}
