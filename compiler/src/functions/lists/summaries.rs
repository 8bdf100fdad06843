//! Functions that sum up the items of one list, or of two vectors.

use arrow::datatypes::DataType;

use super::{LIST, TWO_LISTS, join, sort};
use crate::Result;
use crate::build::arithmetic::{nearest_ratio, operate};
use crate::build::cast::coerce;
use crate::build::fluent::{Expr, fluently};
use crate::build::interval::{Term, value_of};
use crate::build::nested::loops::{find_item, fold, fold_items};
use crate::build::nested::{as_list, item, item_type, length, written_parts};
use crate::build::operand::{as_condition, as_double, constant_text};
use crate::build::{Builder, Typed};
use crate::functions::signature::Parameter;
use crate::functions::signature::Takes::Text;
use crate::functions::{self, Entry, scalar};
use crate::node::nested::arrow_list;
use crate::node::{Arithmetic, Math, NodeId, SortOrder, Type, Value};

const ONE_LIST: &[Parameter] = &[LIST];
const LIKE_AGGREGATE: &str = "As the aggregate, over the list's items.";
const OF_VECTORS: &str = "Of two lists of numbers, which must be equally long. It is NULL if an item is.";

pub const ENTRIES: &[Entry] = &[
    scalar("list_count", ONE_LIST, LIKE_AGGREGATE, |cx, args| count(cx, &args[0])),
    scalar("list_sum", ONE_LIST, LIKE_AGGREGATE, |cx, args| {
        let total = total(cx, &args[0], false)?;
        unless_all_null(cx, total, &args[0])
    }),
    scalar("list_avg list_mean", ONE_LIST, LIKE_AGGREGATE, |cx, args| average(cx, &args[0])),
    scalar("list_min", ONE_LIST, LIKE_AGGREGATE, |cx, args| extreme(cx, &args[0], false)),
    scalar("list_max", ONE_LIST, LIKE_AGGREGATE, |cx, args| extreme(cx, &args[0], true)),
    scalar("list_median", ONE_LIST, LIKE_AGGREGATE, |cx, args| median(cx, &args[0])),
    scalar("list_product", ONE_LIST, LIKE_AGGREGATE, product),
    scalar("list_var_samp", ONE_LIST, LIKE_AGGREGATE, |cx, args| spread(cx, &args[0], 1, false)),
    scalar("list_var_pop", ONE_LIST, LIKE_AGGREGATE, |cx, args| spread(cx, &args[0], 0, false)),
    scalar("list_stddev_samp", ONE_LIST, LIKE_AGGREGATE, |cx, args| spread(cx, &args[0], 1, true)),
    scalar("list_stddev_pop", ONE_LIST, LIKE_AGGREGATE, |cx, args| spread(cx, &args[0], 0, true)),
    scalar("list_bool_and", ONE_LIST, LIKE_AGGREGATE, |cx, args| logical(cx, &args[0], false)),
    scalar("list_bool_or", ONE_LIST, LIKE_AGGREGATE, |cx, args| logical(cx, &args[0], true)),
    scalar("list_first", ONE_LIST, LIKE_AGGREGATE, |cx, args| at_end(cx, &args[0], 1)),
    scalar("list_last", ONE_LIST, LIKE_AGGREGATE, |cx, args| at_end(cx, &args[0], -1)),
    scalar("list_any_value", ONE_LIST, LIKE_AGGREGATE, |cx, args| {
        let list = as_list(cx, &args[0], "list_any_value")?;
        first_present(cx, &list).map(|position| item(cx, &list, position))
    }),
    scalar(
        "list_aggregate list_aggr array_aggregate array_aggr aggregate",
        &[LIST, Text.named("name"), Text.optional("separator")],
        "One of those, or `string_agg`, by the aggregate's name.",
        by_name,
    ),
    scalar(
        "list_dot_product list_inner_product array_dot_product array_inner_product",
        TWO_LISTS,
        OF_VECTORS,
        |cx, args| Vectors::of(cx, args)?.sum(cx, |a, b| a * b),
    ),
    scalar(
        "list_negative_dot_product list_negative_inner_product array_negative_dot_product array_negative_inner_product",
        TWO_LISTS,
        OF_VECTORS,
        |cx, args| Vectors::of(cx, args)?.sum(cx, |a, b| a * b).map(|dot| cx.formula([dot.node], |[dot]| -dot)),
    ),
    scalar("list_distance array_distance", TWO_LISTS, OF_VECTORS, |cx, args| {
        let squares = Vectors::of(cx, args)?.sum(cx, |a, b| (a - b) * (a - b))?;
        Ok(fluently(cx, |cx| cx.expr(squares.node).sqrt().typed()))
    }),
    scalar("list_cosine_similarity array_cosine_similarity", TWO_LISTS, OF_VECTORS, cosine),
    scalar("list_cosine_distance array_cosine_distance", TWO_LISTS, OF_VECTORS, |cx, args| {
        cosine(cx, args).map(|it| fluently(cx, |cx| (-cx.expr(it.node) + 1).typed()))
    }),
];

fn by_name(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let Some(name) = constant_text(cx, &args[1], "the name of an aggregate")? else { return Ok(cx.null()) };
    let name = functions::find(&name.to_lowercase()).map_or(name, |entry| entry.name().into());
    if name == "string_agg" {
        let list = as_list(cx, &args[0], "list_aggregate")?;
        let texts = coerce(cx, list, &arrow_list(&DataType::Utf8))?;
        let separator = args.get(2).map_or_else(|| cx.dag.literal(","), |separator| separator.node);
        let joined = join(cx, &texts, separator);
        return unless_all_null(cx, joined, &texts);
    }
    match ENTRIES.iter().find(|entry| entry.manual == LIKE_AGGREGATE && entry.name() == format!("list_{name}")) {
        Some(entry) if args.len() == 2 => entry.call(cx, vec![Term::Value(args[0].clone())]).map(|it| value_of(cx, it)),
        _ => Ok(cx.lacking(format!("list_aggregate with {name}"))),
    }
}

fn at_end(cx: &mut Builder, list: &Typed, index: i64) -> Result<Typed> {
    let (list, index) = (as_list(cx, list, "list_first")?, cx.literal(index));
    crate::build::nested::subscript(cx, &list, &index)
}

fn first_present(cx: &mut Builder, list: &Typed) -> Result<NodeId> {
    find_item(cx, list, |cx, item| Ok(cx.formula([item.node], |[item]| item.is_valid()).node))
}

fn unless_all_null(cx: &mut Builder, value: Typed, list: &Typed) -> Result<Typed> {
    let list = as_list(cx, list, "list_sum")?;
    let first = first_present(cx, &list)?;
    Ok(super::unless_null(cx, value, &cx.typed(first)))
}

/// The items that are not NULL.
pub fn count(cx: &mut Builder, list: &Typed) -> Result<Typed> {
    let (list, zero) = (as_list(cx, list, "list_count")?, cx.literal(0));
    fold_items(cx, &list, &zero, |cx, so_far, item| {
        Ok(fluently(cx, |cx| (cx.expr(so_far.node) + cx.expr(item.node).is_valid().indicator()).wrap(Type::Int64).node))
    })
}

/// The sum of the items, from zero. A `wide` one, for an average, has the widest type there is.
pub fn total(cx: &mut Builder, list: &Typed, wide: bool) -> Result<Typed> {
    let list = as_list(cx, list, "list_sum")?;
    let ty = match list.ty().item().unwrap_or(Type::Bool) {
        Type::Float32 | Type::Float64 => Type::Float64,
        Type::Decimal { scale, .. } => Type::Decimal { precision: 38, scale },
        own if own != Type::Bool && !item_type(&list.arrow).is_integer() => {
            return cx.invalid(format!("a sum needs a list of numbers, not {}", list.ty()));
        }
        _ if wide => Type::Decimal { precision: 38, scale: 0 },
        Type::UInt64 => Type::UInt64,
        _ => Type::Int64,
    };
    let zero = fluently(cx, |cx| cx.number(0, ty).typed());
    fold_items(cx, &list, &zero, |cx, so_far, item| {
        let item = coerce(cx, item, &ty.to_arrow())?;
        let item = cx.formula([item.node, zero.node], |[item, zero]| item.or_else(zero)).node;
        Ok(match ty.is_float() {
            true => fluently(cx, |cx| (cx.expr(so_far.node) + cx.expr(item)).node),
            false => operate(cx, Arithmetic::Add, ty, so_far.node, item),
        })
    })
}

pub fn average(cx: &mut Builder, list: &Typed) -> Result<Typed> {
    let (total, count) = (total(cx, list, true)?, count(cx, list)?);
    let count = cx.formula([count.node], |[count]| count.only_if(count.gt(0))).node;
    Ok(Typed { node: nearest_ratio(cx, total.node, count), arrow: DataType::Float64 })
}

pub fn extreme(cx: &mut Builder, list: &Typed, greatest: bool) -> Result<Typed> {
    let list = as_list(cx, list, if greatest { "list_max" } else { "list_min" })?;
    let none = cx.literal_as(Value::Null, item_type(&list.arrow));
    fold_items(cx, &list, &none, |cx, best, item| {
        let better = cx.formula([best.node, item.node], |[best, item]| {
            (best.is_null() | if greatest { item.gt(best) } else { item.lt(best) }).choose(item, best)
        });
        Ok(better.node)
    })
}

fn logical(cx: &mut Builder, list: &Typed, any: bool) -> Result<Typed> {
    let result = extreme(cx, list, any)?;
    as_condition(cx, result).map(|node| cx.typed(node))
}

fn product(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let (list, one) = (as_list(cx, &args[0], "list_product")?, cx.literal(1.0));
    let product = fold_items(cx, &list, &one, |cx, so_far, item| {
        let item = as_double(cx, item, "list_product")?;
        Ok(fluently(cx, |cx| (cx.expr(so_far.node) * cx.expr(item).or_else(1.0)).node))
    })?;
    unless_all_null(cx, product, &list)
}

pub fn median(cx: &mut Builder, list: &Typed) -> Result<Typed> {
    let list = as_list(cx, list, "list_median")?;
    let (sorted, count) = (sort(cx, &list, SortOrder::default())?, count(cx, &list)?.node);
    let [low, high] = [1, 0].map(|less| {
        let position = cx.formula([count], |[count]| (count - less) / 2).node;
        let item = item(cx, &sorted, position);
        as_double(cx, item, "list_median")
    });
    let (low, high) = (low?, high?);
    Ok(fluently(cx, |cx| {
        let [low, high] = [low, high].map(|node| cx.expr(node));
        low.eq(high).choose(low, low * 0.5 + high * 0.5).typed()
    }))
}

/// The variance, or its `root`, when the mean has taken so many degrees of freedom.
pub fn spread(cx: &mut Builder, list: &Typed, lost_degrees: i128, root: bool) -> Result<Typed> {
    let (list, zero) = (as_list(cx, list, "a variance")?, cx.literal(0.0));
    let (mean, count) = (average(cx, &list)?, count(cx, &list)?);
    let squares = fold_items(cx, &list, &zero, |cx, so_far, item| {
        let item = coerce(cx, item, &DataType::Float64)?;
        Ok(fluently(cx, |cx| {
            let distance = cx.expr(item.node) - cx.expr(mean.node);
            (cx.expr(so_far.node) + (distance * distance).or_else(0.0)).node
        }))
    })?;
    Ok(fluently(cx, |cx| {
        let variance = cx.expr(squares.node).share_of(cx.expr(count.node).double() - lost_degrees);
        if root { variance.sqrt() } else { variance }.typed()
    }))
}

/// Two lists of numbers, which are calculated with as floats of one type.
struct Vectors {
    lists: [Typed; 2],
    ty: Type,
    /// The length of both. It fails if they differ.
    count: NodeId,
}

impl Vectors {
    fn of(cx: &mut Builder, args: &[Typed]) -> Result<Self> {
        let items = [0, 1].map(|at| item_type(&args[at].arrow));
        let is_single = items.contains(&DataType::Float32) && !items.contains(&DataType::Float64);
        let ty = if is_single { Type::Float32 } else { Type::Float64 };
        let mut vector =
            |value: &Typed, item: &DataType| match value.arrow.is_null() || cx.text_of(value.node).is_some() {
                true => coerce(cx, value.clone(), &arrow_list(&ty.to_arrow())),
                false if !item.is_numeric() && !item.is_null() => {
                    cx.invalid(format!("a vector is a list of numbers, not {}", value.ty()))
                }
                // Any other is converted an item at a time.
                false if written_parts(cx, value).is_some() => coerce(cx, value.clone(), &arrow_list(&ty.to_arrow())),
                false => as_list(cx, value, "a distance"),
            };
        let lists = [vector(&args[0], &items[0])?, vector(&args[1], &items[1])?];
        let counts = [0, 1].map(|at| length(cx, &lists[at]));
        let count =
            cx.formula(counts, |[a, b]| a.only_if(b.is_valid()).provided(a.eq(b), "vectors of different lengths"));
        Ok(Self { lists, ty, count: count.node })
    }

    /// The sum of a term for each pair of items.
    fn sum(&self, cx: &mut Builder, term: for<'a> fn(Expr<'a>, Expr<'a>) -> Expr<'a>) -> Result<Typed> {
        let zero = fluently(cx, |cx| cx.number(0, self.ty).typed());
        fold(cx, self.count, &zero, |cx, position, so_far| {
            let [a, b] = [0, 1].map(|at| {
                let item = item(cx, &self.lists[at], position);
                coerce(cx, item, &self.ty.to_arrow())
            });
            let (a, b) = (a?.node, b?.node);
            Ok(fluently(cx, |cx| (cx.expr(so_far.node) + term(cx.expr(a), cx.expr(b))).node))
        })
    }
}

/// It is kept from -1 to 1, whatever the rounding. As in DuckDB, it is -1 if a vector is zero, and NULL if they are empty.
fn cosine(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let vectors = Vectors::of(cx, args)?;
    let sums = [vectors.sum(cx, |a, b| a * b)?, vectors.sum(cx, |a, _| a * a)?, vectors.sum(cx, |_, b| b * b)?];
    Ok(fluently(cx, |cx| {
        let [dot, left, right] = sums.map(|sum| cx.expr(sum.node));
        let ratio = dot / (left * right).math(Math::Sqrt, []);
        let [least, most] = [-1.0, 1.0].map(|end| cx.float(end, vectors.ty));
        let kept =
            crate::build::fluent::case([(ratio.is_nan() | ratio.lt(least), least), (ratio.gt(most), most)], ratio);
        kept.only_if(cx.expr(vectors.count).gt(0)).typed()
    }))
}
