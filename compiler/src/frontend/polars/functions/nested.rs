//! The namespaces `list`, `arr` and `struct`, and the functions that make such values.

use super::prelude::*;
use super::strings::{count_parts, get_field, get_part};
use crate::build::fluent::fluently;
use crate::build::nested::{self, loops};
use crate::build::{Builder, Typed};
use crate::functions::lists::{self, summaries};
use crate::node::SortOrder;

pub const FUNCTIONS: &[Function] = &[
    on_lists("list.length arr.length", 0, |call| call.gives_number(length(call.x()))).after_trying(count_parts),
    on_lists("list.get arr.get", 1, get).after_trying(get_part),
    on_lists("list.slice", 0, slice),
    on_lists("list.sum arr.sum", 0, sum),
    on_lists("list.mean arr.mean", 0, |call| statistic(&call, summaries::average)),
    on_lists("list.median arr.median", 0, |call| statistic(&call, summaries::median)),
    on_lists("list.std list.var arr.std arr.var", 1, |call| {
        let (lost_degrees, is_root) = (call.expr.option::<u8>(0)?.into(), call.name.ends_with("std"));
        statistic(&call, |cx, list| summaries::spread(cx, list, lost_degrees, is_root))
    }),
    on_lists("list.min list.max arr.min arr.max", 0, |call| call.gives(extreme(&call)?)),
    on_lists("list.arg_min list.arg_max arr.arg_min arr.arg_max", 0, |call| {
        let best = extreme(&call)?;
        let found = position_of(call.x(), best, |item, best| item.eq(best))?;
        call.gives_number(found)
    }),
    on_lists("list.contains arr.contains", 1, |call| {
        contains(&call, call.values[0], call.values[1], call.expr.flag(0))
    }),
    on_lists("list.count_matches arr.count_matches", 0, |call| {
        let wanted = as_item(&call, call.values[0], call.values[1])?;
        call.gives_number(length(kept(call.x(), wanted, |item, wanted| item.same(wanted))?))
    }),
    on_lists("list.drop_nulls", 0, |call| call.gives(kept(call.x(), call.x(), |item, _| item.is_valid())?)),
    on_lists("list.sort arr.sort", 2, |call| {
        call.expect(!item_type(call.x()).is_nested())?;
        let order = SortOrder { descending: call.expr.flag(0), nulls_first: !call.expr.flag(1) };
        gives_list(&call, built(call.x(), |cx, list| lists::sort(cx, list, order))?)
    }),
    on_lists("list.reverse arr.reverse", 0, |call| gives_list(&call, built(call.x(), lists::reverse)?)),
    on_lists("list.join arr.join", 1, |call| {
        call.expect(item_type(call.x()) == Type::Text && call.of(1) == Text)?;
        call.gives(joined(call.x(), call.term(1), call.expr.flag(0))?)
    }),
    on_lists("arr.to_list", 0, |call| gives_list(&call, call.x())),
    on_lists("list.to_array", 1, |call| {
        let size = i128::from(call.expr.option::<u32>(0)?);
        gives_list(&call, call.x().provided(length(call.x()).eq(size), "a list of another size"))
    }),
    Elementwise.of("list.concat", 0, concatenate).taking_nested(),
    Elementwise.of("str.split", 1, split),
    Elementwise.of("int_ranges", 1, int_ranges),
    Elementwise.of("repeat_by", 0, repeat_by).taking_nested(),
    Elementwise.of("as_struct", 0, as_struct).taking_nested(),
    Elementwise
        .of("struct.field_by_name", 1, |call| {
            let name: String = call.expr.option(0)?;
            let position = call.x().ty().fields().iter().position(|(own, _)| *own == name);
            position.map_or_else(|| call.wrong_arguments(), |position| call.gives(field(call.x(), position)))
        })
        .after_trying(get_field)
        .taking_nested(),
    Elementwise
        .of("struct.rename_fields struct.prefix_fields struct.suffix_fields", 1, |call| gives_list(&call, call.x()))
        .taking_nested(),
    Aggregate.of("implode", 1, |call| gives_list(&call, implode(&call))).taking_nested(),
    Aggregate.of("str.concat_vertical", 2, |call| {
        call.expect(call.of(0) == Text)?;
        call.gives(joined(implode(&call), call.cx.literal(call.expr.option::<String>(0)?.as_str()), call.expr.flag(1))?)
    }),
];

/// An entry whose first operand is a list or an array.
const fn on_lists(names: &'static str, options: usize, expand: fn(Call) -> Result<Value>) -> Function {
    Elementwise.of(names, options, expand).taking_lists()
}

/// What the builder makes of a nested value.
fn built<'a>(value: Expr<'a>, build: impl FnOnce(&mut Builder, &Typed) -> crate::Result<Typed>) -> Result<Expr<'a>> {
    let typed = value.typed();
    Ok(value.cx.expr(value.cx.with(|cx| build(cx, &typed))?.node))
}

fn item_type(list: Expr) -> Type {
    list.ty().item().unwrap_or(Type::Bool)
}

pub fn length(list: Expr) -> Expr {
    let typed = list.typed();
    list.cx.build(|cx| nested::length(cx, &typed))
}

pub fn item<'a>(list: Expr<'a>, position: Expr<'a>) -> Expr<'a> {
    let typed = list.typed();
    list.cx.build(|cx| nested::item(cx, &typed, position.node).node)
}

pub fn field(whole: Expr, position: usize) -> Expr {
    let typed = whole.typed();
    whole.cx.build(|cx| nested::field_at(cx, &typed, position).node)
}

type Test = for<'a> fn(Expr<'a>, Expr<'a>) -> Expr<'a>;

/// The items that pass a test against another value.
fn kept<'a>(list: Expr<'a>, other: Expr<'a>, test: Test) -> Result<Expr<'a>> {
    built(list, |cx, list| {
        loops::filter(cx, list, |cx, it| Ok(cx.formula([it.node, other.node], |[a, b]| test(a, b)).node))
    })
}

/// The position of the first such item.
fn position_of<'a>(list: Expr<'a>, other: Expr<'a>, test: Test) -> Result<Expr<'a>> {
    built(list, |cx, list| {
        let found =
            loops::find_item(cx, list, |cx, it| Ok(cx.formula([it.node, other.node], |[a, b]| test(a, b)).node))?;
        Ok(cx.typed(found))
    })
}

/// The result, whose bytes are those of a value that may have other names or sizes in its type.
fn gives_list<'a>(call: &Call<'a>, value: Expr<'a>) -> Result<Value<'a>> {
    let ty = call.ty()?;
    call.expect(value.ty().is_laid_out_as(ty))?;
    call.gives(built(value, |cx, value| Ok(nested::retype(cx, value, ty.to_arrow())))?)
}

fn get(call: Call) -> Result<Value> {
    call.expect(call.of(1).is_integer() && !call.broadcasts_first())?;
    let (index, count) = (call.term(1), length(call.x()));
    let position = index + index.lt(0).choose(count, 0);
    let is_inside = position.ge(0) & position.lt(count);
    let item = item(call.x(), position);
    call.gives(if call.expr.flag(0) { item } else { item.provided(is_inside, "an index that is out of bounds") })
}

fn slice(call: Call) -> Result<Value> {
    call.expect(
        call.of(1).is_integer() && (call.of(2).is_integer() || call.of(2) == Null) && !call.broadcasts_first(),
    )?;
    let wanted = if call.of(2) == Null { call.cx.literal(i64::MAX) } else { call.term(2) };
    let (offset, wanted, count) = (call.term(1).retype(WIDE), wanted.retype(WIDE), length(call.x()).retype(WIDE));
    let wanted = wanted.provided((wanted.ge(0) & offset.is_valid()).is_true(), "a slice of a NULL or negative length");
    let start = offset.lt(0).choose(offset + count, offset);
    let zero = call.cx.number(0, WIDE);
    let [start, end] =
        [start, start + wanted].map(|end| case([(end.lt(0), zero), (end.gt(count), count)], end).wrap(Type::Int32));
    let (start, taken) = (start.int64(), (end - start).int64());
    gives_list(&call, built(call.x(), |cx, list| nested::sublist(cx, list, start.node, taken.node))?)
}

/// Whether the items are numbers, by the result's type too, since a date is held as one.
fn has_numbers(call: &Call) -> Result<bool> {
    let item = item_type(call.x());
    Ok(call.dtype()?.is_number() && (item.is_float() || item == Type::Bool || item.to_arrow().is_integer()))
}

fn sum(call: Call) -> Result<Value> {
    call.expect(has_numbers(&call)?)?;
    let total = built(call.x(), |cx, list| summaries::total(cx, list, true))?;
    call.gives(if total.is_float() { total.cast(call.ty()?) } else { total.wrap(call.ty()?) })
}

fn statistic<'a>(call: &Call<'a>, of: impl FnOnce(&mut Builder, &Typed) -> crate::Result<Typed>) -> Result<Value<'a>> {
    call.expect(has_numbers(call)? && item_type(call.x()) != Type::Bool)?;
    call.gives_cast(built(call.x(), of)?)
}

/// It is NaN only if every item is.
fn extreme<'a>(call: &Call<'a>) -> Result<Expr<'a>> {
    call.expect(!item_type(call.x()).is_nested())?;
    let (is_greatest, list) = (call.name.ends_with("max"), call.x());
    let of = |list| built(list, |cx, list| summaries::extreme(cx, list, is_greatest));
    match is_greatest && item_type(list).is_float() {
        true => Ok(of(kept(list, list, |item, _| !item.is_nan())?)?.or_else(of(list)?)),
        false => of(list),
    }
}

/// A value that is compared with a list's items.
fn as_item<'a>(call: &Call<'a>, list: Value<'a>, value: Value<'a>) -> Result<Expr<'a>> {
    let item = item_type(list.term);
    if value.dtype == Null {
        return Ok(call.cx.null(item));
    }
    let is_plain = value.dtype.is_numeric() || matches!(value.dtype, Text | Binary | Date | Datetime(..));
    let are_integers = value.dtype.is_integer() && item.to_arrow().is_integer();
    call.expect(is_plain && (value.term.ty() == item || are_integers) && !matches!(item, Type::Timestamp(..)))?;
    Ok(value.term)
}

/// `list.contains`, and `is_in` with a column of lists.
pub fn contains<'a>(call: &Call<'a>, list: Value<'a>, value: Value<'a>, nulls_equal: bool) -> Result<Value<'a>> {
    call.expect(list.origin.is_none() && list.term.ty().item().is_some())?;
    let value = as_item(call, list, value)?;
    let found = position_of(list.term, value, |item, value| item.same(value))?.is_valid().only_if(list.term.is_valid());
    call.gives_boolean(if nulls_equal { found } else { found.only_if(value.is_valid()) })
}

fn joined<'a>(texts: Expr<'a>, separator: Expr<'a>, ignores_nulls: bool) -> Result<Expr<'a>> {
    let text = built(texts, |cx, texts| Ok(lists::join(cx, texts, separator.node)))?;
    Ok(if ignores_nulls { text } else { text.only_if(position_of(texts, texts, |item, _| item.is_null())?.is_null()) })
}

/// An operand that is not a list is one item. A NULL list makes the result NULL.
fn concatenate(call: Call) -> Result<Value> {
    let (ty, mut parts, mut present) = (call.ty()?, vec![], vec![]);
    for value in &call.values {
        let is_list = matches!(value.dtype, Nested("List" | "Array", ..));
        call.expect(if is_list { value.term.ty().item() } else { Some(value.term.ty()) } == ty.item())?;
        call.expect(!matches!(value.dtype, Categorical(_) | Enum(_) | Null) && !value.dtype.is_wide())?;
        present.extend(is_list.then(|| value.term.is_valid()));
        parts.push((is_list, value.term.typed()));
    }
    let all = built(call.x(), |cx, _| {
        if present.is_empty() {
            return Ok(nested::make(cx, ty.to_arrow(), &parts.iter().map(|(_, part)| part.node).collect_vec()));
        }
        let as_list =
            |(is_list, part): (bool, Typed)| if is_list { Ok(part) } else { nested::make_list(cx, vec![part]) };
        let parts: Vec<_> = parts.into_iter().map(as_list).try_collect()?;
        lists::concatenate(cx, &parts)
    })?;
    gives_list(&call, if present.is_empty() { all } else { all.only_if(call.cx.all(present)) })
}

fn split(call: Call) -> Result<Value> {
    call.expect_all(|dtype| dtype == Text)?;
    call.expect_arguments(!call.expr.flag(0))?;
    let (text, separator) = (call.x(), call.term(1));
    call.gives(built(text, |cx, _| Ok(lists::split(cx, text.node, separator.node)))?)
}

fn empty_like(list: Expr) -> Expr {
    let arrow = list.ty().to_arrow();
    list.cx.build(|cx| nested::make(cx, arrow, &[]).node)
}

fn int_ranges(call: Call) -> Result<Value> {
    call.expect_all(|dtype| dtype.is_integer())?;
    let (bounds, item) = ([0, 1, 2].map(|at| call.term(at).int64().node), call.ty()?.item().unwrap_or(Type::Int64));
    let list = built(call.x(), |cx, _| {
        let count = lists::count_steps(cx, bounds, false);
        loops::tabulate(cx, count, |cx, position| {
            let number = lists::stepped(cx, [bounds[0], bounds[2], position]);
            Ok(fluently(cx, |cx| cx.expr(number.node).retype(item).typed()))
        })
    })?;
    call.gives(list)
}

fn repeat_by(call: Call) -> Result<Value> {
    call.expect(call.of(1).is_integer())?;
    let count = call.term(1).provided(call.term(1).ge(0), "a negative count").int64();
    call.gives(built(call.x(), |cx, value| loops::tabulate(cx, count.node, |_, _| Ok(value.clone())))?)
}

fn as_struct(call: Call) -> Result<Value> {
    let (ty, fields) = (call.ty()?, call.values.iter().map(|value| value.term));
    call.expect(ty.is_nested() && ty.parts().eq(fields.clone().map(Expr::ty)))?;
    let fields = fields.map(|field| field.node).collect_vec();
    call.gives(call.cx.build(|cx| nested::make(cx, ty.to_arrow(), &fields).node))
}

/// The first row of each group builds its list.
fn implode<'a>(call: &Call<'a>) -> Expr<'a> {
    let Call { scope, view, .. } = call;
    scope.partition();
    let function = WindowFunction::List { value: scope.column(call.x()), keep: None, most: None, once: true };
    let list = scope.window(function, Type::list_of(call.x().ty()), *view);
    scope.extreme(list, true, *view).or_else(empty_like(list))
}
