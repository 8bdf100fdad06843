//! Polars' joins.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::prelude::*;
use super::{exprs, names};
use crate::build::asof::{AsOf, Direction, as_of_condition};
use crate::build::join::Join as Kind;
use crate::frontend::polars::functions::{comparable, comparison_named};
use crate::frontend::polars::plan::Join;
use crate::node::Comparison;

/// The names of keys, one of each side, that become one column.
type Merged = Vec<(String, String)>;

/// Polars wraps a key in a cast to the type of the other side's.
fn is_column(key: &PolarsExpr) -> bool {
    let is_wrapped = key.name == "cast" && key.options[1] == Misfit::Wraps as u8;
    (if is_wrapped { key.operand(0) } else { *key }).name == "col"
}

pub fn join<'a>(sides: [Scope<'a>; 2], step: &Join) -> Result<Frame<'a>> {
    let (cx, how) = (sides[0].cx, step.how.as_str());
    let kind = match how {
        "Inner" | "Cross" | "IEJoin" => Kind::Inner,
        "Left" | "AsOf" => Kind::Left,
        "Right" => Kind::Right,
        "Full" => Kind::Full,
        "Semi" => Kind::Semi,
        "Anti" => Kind::Anti,
        _ => return refuse(format!("a join of the kind {how}")),
    };
    let on = step.keys.each_ref().map(|keys| exprs(cx, keys));
    let keys = [sides[0].full_length(on[0].clone())?, sides[1].full_length(on[1].clone())?];
    let mut merged: Merged =
        names(&step.keys[0]).cloned().zip(names(&step.keys[1]).cloned()).filter(|_| step.merges_keys).collect();
    refuse_if!(!merged.is_empty() && !on.iter().flatten().all(is_column), "a join that merges computed keys");
    let [mut left, mut right] = sides.map(Scope::into_frame);
    for (side, frame) in [&mut left, &mut right].into_iter().enumerate() {
        if cx.document.validated_sides[side] && matches!(how, "Inner" | "Left" | "Right" | "Full") {
            expect_unique(frame, &keys[side], step.nulls_equal);
        }
    }
    let condition = if how == "AsOf" {
        refuse_if!(step.predicate.is_some() || keys[0].len() != 1, "this form of `join_asof`");
        merged.retain(|(mine, theirs)| mine == theirs);
        let (condition, by) = as_of([&mut left, &mut right], [keys[0][0], keys[1][0]], &step.details)?;
        merged.extend(by);
        condition
    } else {
        let mut tests = vec![];
        for (comparison, (a, b)) in comparisons(step)?.into_iter().zip(keys[0].iter().zip(&keys[1])) {
            let (a, b) = comparable(cx, *a, *b)?;
            tests.push(a.compare(comparison, b));
        }
        if let Some(predicate) = step.predicate {
            let kind = if kind == Kind::Right { kind } else { Kind::Inner };
            tests.push(residual(cx, predicate, columns(kind, &left, &right, &merged, &step.suffix)?)?);
        }
        cx.all(tests)
    };
    if let Kind::Semi | Kind::Anti = kind {
        let mut frame = left.join(kind, &mut right, condition);
        (frame.columns, frame.order, frame.is_total) = (left.columns, left.order, left.is_total);
        return Ok(frame);
    }
    let ordering = ordering(step, [&mut left, &mut right])?;
    let mut frame = left.join(kind, &mut right, condition);
    frame.order = ordering.into_iter().flat_map(|side| [&left, &right][side].order.clone()).collect();
    frame.extend(columns(kind, &left, &right, &merged, &step.suffix)?);
    Ok(frame)
}

/// Makes the query fail if two rows have the same keys, whether or not those have a partner.
fn expect_unique<'a>(frame: &mut Frame<'a>, keys: &[Value<'a>], nulls_equal: bool) {
    let (cx, keys) = (frame.cx, keys.iter().map(|key| frame.column(key.term, "key")).collect_vec());
    let (rows, renames) = frame.again(keys);
    let rows = Scope::new(Frame::new(cx, rows));
    for key in renames.iter().filter(|_| !nulls_equal) {
        rows.frame().keep(cx.column(key.to).is_valid());
    }
    let groups = rows.within(renames.iter().map(|key| key.to), View::ALL).finishing();
    let size = groups.count(None, View::ALL);
    let all = Scope::new(groups.finish()).finishing();
    let is_unique = all.extreme(size, true, View::ALL).or_else(0).le(1);
    let mut verdict = all.finish();
    verdict.keep(is_unique.required("a join's keys are not unique, as `validate` may ask"));
    frame.attach(JoinKind::Inner, verdict.node(), cx.literal(true));
}

/// One for each pair of keys.
fn comparisons(step: &Join) -> Result<Vec<Comparison>> {
    let details =
        step.details.as_array().into_iter().flatten().filter(|it| !it.is_null()).map(Json::as_str).collect_vec();
    if let [] | [Some("fused_predicate" | "cross_and_filter")] = details[..] {
        return Ok(vec![if step.nulls_equal { Comparison::Same } else { Comparison::Equal }; step.keys[0].len()]);
    }
    let found = details.into_iter().map(|name| comparison_named(name?)).collect::<Option<Vec<_>>>();
    found.filter(|found| found.len() == step.keys[0].len()).map_or_else(|| refuse("this kind of join"), Ok)
}

fn columns<'a>(kind: Kind, left: &Frame<'a>, right: &Frame<'a>, merged: &Merged, suffix: &str) -> Result<Columns<'a>> {
    let (mut mine, mut theirs) = (left.columns.clone(), right.columns.clone());
    for (name, other) in merged {
        if kind == Kind::Right {
            mine.shift_remove(name);
            continue;
        }
        theirs.shift_remove(other);
        if let (Kind::Full, Some(key)) = (kind, mine.get_mut(name)) {
            refuse_if!(key.dtype != right.get(other)?.dtype, "a full join that merges keys of different types");
            key.term = key.term.or_else(right.get(other)?.term);
        }
    }
    let theirs =
        theirs.into_iter().map(|(name, value)| (if mine.contains_key(&name) { name + suffix } else { name }, value));
    Ok(mine.clone().into_iter().chain(theirs).collect())
}

/// The part of the condition that is not a comparison of keys.
fn residual<'a>(cx: &'a Context<'a>, predicate: usize, columns: Columns<'a>) -> Result<Expr<'a>> {
    let ids = columns.values().map(Value::column).unique().collect();
    let rows = cx.with(|cx| cx.dag.add(Op::Values { columns: ids, rows: [].into() }, []));
    let pairs = Scope::new(Frame::new(cx, rows));
    pairs.frame().columns = columns;
    let value = pairs.full_length([cx.document.expr(predicate)])?[0];
    refuse_if!(pairs.frame().node() != rows, "a join's predicate that is not elementwise");
    refuse_if!(value.dtype != Boolean, "a join's predicate that is not Boolean");
    Ok(value.term)
}

/// The sides, by their positions, whose orders decide that of the result. A row that lacks one of them comes last.
fn ordering(step: &Join, sides: [&mut Frame; 2]) -> Result<Vec<usize>> {
    let asked = if step.how == "AsOf" { "left" } else { &step.maintain_order };
    let mut ordering = match asked {
        // A product comes out row by row of its left side, as people expect even where Polars does not promise it.
        "none" => return Ok(if step.how == "Cross" { vec![0, 1] } else { vec![] }),
        "left" | "left_right" => vec![0, 1],
        "right" | "right_left" => vec![1, 0],
        _ => return refuse(format!("a join with maintain_order='{asked}'")),
    };
    // Unasked, the second side settles ties only if that costs no sort.
    ordering.truncate(if asked.contains('_') || sides[ordering[1]].plain_ordinal().is_some() { 2 } else { 1 });
    ordering.iter().for_each(|&side| _ = sides[side].ordinal());
    Ok(ordering)
}

/// The arguments of `join_asof`.
#[derive(Deserialize)]
struct AsOfArguments {
    strategy: String,
    tolerance: Json,
    tolerance_text: Json,
    left_by: Option<Vec<String>>,
    right_by: Option<Vec<String>>,
    allows_equal: bool,
    _checks_order: IgnoredAny,
}

fn tolerance<'a>(cx: &'a Context<'a>, given: &Json, key: Value<'a>) -> Result<Expr<'a>> {
    let (float, microseconds) = (given["Float"].as_u64().map(f64::from_bits), given["Microseconds"].as_i64());
    match (key.dtype, given.as_u64(), float, microseconds) {
        (Datetime(unit, _) | Duration(unit), .., Some(span)) => {
            Ok(cx.number((i128::from(span) * 1000).div_euclid(unit.tick()), WIDE))
        }
        (dtype, Some(whole), ..) if dtype.is_float() => Ok(cx.number(whole.into(), key.term.ty())),
        (dtype, Some(whole), ..) if dtype != Text => Ok(cx.number(whole.into(), WIDE)),
        (dtype, _, Some(float @ 0.0..), _) if dtype.is_float() => Ok(cx.float(float, key.term.ty())),
        _ => refuse("`join_asof` with this tolerance"),
    }
}

/// The condition of the left join that gives each row its match. With it come the `by` columns, which are merged.
fn as_of<'a>(mut sides: [&mut Frame<'a>; 2], keys: [Value<'a>; 2], details: &Json) -> Result<(Expr<'a>, Merged)> {
    let Ok(given) = AsOfArguments::deserialize(details) else { return refuse("this form of `join_asof`") };
    let direction = match &*given.strategy {
        "forward" => Direction::Forward,
        "nearest" => Direction::Nearest,
        _ => Direction::Backward,
    };
    let (cx, dtype) = (sides[0].cx, keys[0].dtype);
    let is_ordered = dtype.is_number() || dtype.is_temporal() || dtype == Text && direction != Direction::Nearest;
    refuse_if!(!is_ordered, "`join_asof` on this type");
    refuse_if!(given.tolerance.is_null() && !given.tolerance_text.is_null(), "`join_asof` with this tolerance");
    let (by, mut keys) = ([given.left_by, given.right_by].map(Option::unwrap_or_default), keys.map(|key| vec![key]));
    for ((side, by), keys) in sides.iter_mut().zip(&by).zip(&mut keys) {
        side.ordinal();
        keys.extend(by.iter().map(|name| side.get(name)?.as_key()).collect::<Result<Vec<_>>>()?);
    }
    let are_alike = keys[0].iter().map(|key| key.dtype).eq(keys[1].iter().map(|key| key.dtype));
    refuse_if!(!are_alike, "`concat` of columns of different types");
    let tolerance = (!given.tolerance.is_null()).then(|| tolerance(cx, &given.tolerance, keys[0][0])).transpose()?;
    let as_of = AsOf {
        keys: keys.map(|keys| keys.iter().map(|key| key.term.typed()).collect()),
        direction,
        allows_equal: given.allows_equal,
        tolerance: tolerance.map(|tolerance| tolerance.node),
        // Polars' answer for those is its own.
        unsorted: Some("`join_asof` on keys that are not sorted, or NaN"),
    };
    let [mut left, mut right] = sides.each_mut().map(|side| side.relation([]));
    let condition = cx.with(|cx| as_of_condition(cx, &mut left, &mut right, &as_of))?;
    sides.into_iter().zip([left, right]).for_each(|(side, relation)| side.widen(relation.node));
    Ok((cx.expr(condition), by[0].iter().cloned().zip(by[1].iter().cloned()).collect()))
}
