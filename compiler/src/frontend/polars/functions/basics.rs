//! The leaves of expressions, and `over`.

use super::prelude::*;
use super::ranges::spaced;

pub const FUNCTIONS: &[Function] = &[
    Special.of("col", 1, |call| Ok(call.scope.frame().get(call.expr.option(0)?)?.seen(call.scope.root))),
    Special.of("lit", 0, literal),
    Special.of("len", 0, |call| call.gives_cast(call.scope.count(None, call.scope.root))),
    Special.of("int_range", 2, int_range),
    Special.of("repeat", 0, repeat),
    Special.of("over", 4, over),
];

fn literal(call: Call) -> Result<Value> {
    match &call.expr.literal {
        Some(Literal::Scalar(_, value)) => call.gives(value.literal(call.cx, call.ty().unwrap_or(Type::Bool))?),
        &Some(Literal::Series(table)) => {
            expect_height(&call, "a literal series")?;
            let (mut frame, mut rows) = (call.scope.frame(), call.cx.scan(table)?);
            let same = call.cx.column(frame.positions()).eq(call.cx.column(rows.positions()));
            frame.attach(JoinKind::Inner, rows.node(), same);
            Ok(rows.columns[0])
        }
        _ => refuse("a literal of type List"),
    }
}

/// The length of a series that takes nothing from the frame.
pub fn fixed_height<'a>(cx: &'a Context<'a>, expr: PolarsExpr<'a>) -> Option<u64> {
    match (&expr.literal, &*expr.name) {
        (&Some(Literal::Series(table)), _) => cx.document.tables[table].height,
        (_, "int_range") => {
            let (length, step) = (expr.operand(1).int()? - expr.operand(0).int()?, expr.option::<i64>(0).ok()?);
            let length = u64::try_from((length * i128::from(step.signum())).max(0)).ok()?;
            (step != 0).then(|| length.div_ceil(step.unsigned_abs()))
        }
        (_, "date_range" | "datetime_range" | "time_range" | "linear_space") => Some(spaced(cx, expr).ok()?.length),
        (_, "repeat") => expr.operand(1).int()?.try_into().ok(),
        _ => None,
    }
}

pub fn expect_height(call: &Call, what: &str) -> Result<()> {
    let height = fixed_height(call.cx, call.expr);
    refuse_if!(!call.scope.partition().is_empty(), "{what} in a group");
    refuse_if!(height.is_none() || height != call.scope.frame().height, "{what} that may not be as long as the frame");
    Ok(())
}

fn is_len(expr: PolarsExpr) -> bool {
    match &*expr.name {
        "cast" => matches!(expr.option(0), Ok(Int64)) && is_len(expr.operand(0)),
        "count" => expr.flag(0) && expr.operand(0).name == "col",
        name => name == "len",
    }
}

fn int_range(call: Call) -> Result<Value> {
    let (start, step, dtype) = (call.int(0)?, call.expr.option::<i64>(0)?, call.expr.option::<DType>(1)?);
    if !(start == 0 && step == 1 && is_len(call.expr.operand(1))) {
        expect_height(&call, "a range")?;
    }
    let number = call.scope.position(call.scope.root) * i128::from(step) + start;
    Ok(Value::new(number.retype(dtype.held()?), dtype).seen(call.scope.root))
}

fn repeat(call: Call) -> Result<Value> {
    if !is_len(call.expr.operand(1)) {
        expect_height(&call, "`repeat`")?;
    }
    refuse_if!(!call.expr.operand(0).is_scalar, "`repeat` of a series");
    Ok(call.scope.evaluate(call.expr.operand(0))?.seen(call.scope.root))
}

/// The operands are the function, perhaps the order, and the keys.
fn over(Call { scope: outer, expr, .. }: Call) -> Result<Value> {
    let (mapping, has_order, descending) = (expr.option::<&str>(0)?, expr.flag(1), expr.flag(2));
    refuse_if!(mapping != "groups_to_rows", "`over` with the mapping '{mapping}'");
    // Inside groups, Polars breaks ties in one way to evaluate, and in another to put the values back.
    let is_doubtful = has_order && !expr.operand(0).is_scalar && (descending || outer.root != View::ALL);
    refuse_if!(is_doubtful && !outer.partition().is_empty(), "`over` with this order inside a group");
    let order = if has_order { expr.operand(1).sort_keys(descending, expr.flag(3))? } else { vec![] };
    let values =
        outer.full_length(order.iter().map(|key| key.0).chain(expr.operands().skip(1 + usize::from(has_order))))?;
    let root = outer.sorted(outer.root, values.iter().zip(&order).map(|(value, key)| (value.term, key.1, key.2)));
    let inner = outer.within(values[order.len()..].iter().map(|key| outer.frame().column(key.term, "key")), root);
    Ok(inner.aligned(inner.evaluate(expr.operand(0))?, root)?.seen(outer.root))
}
