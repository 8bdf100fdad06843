//! Looking values up in a list, and replacing them.

use super::MOST_LISTED;
use super::prelude::*;
use crate::frontend::polars::plan::List;

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("is_in", 1, is_in).evaluating(1),
    Elementwise.of("replace replace_strict", 0, replace).evaluating(1),
];

fn list<'a>(call: &Call<'a>, operand: usize) -> Result<&'a List<'a>> {
    match &call.expr.operand(operand).get().literal {
        Some(Literal::List(list)) => list.as_ref().or_else(refuse),
        _ => refuse(format!("`{}` with values that are not a literal list", call.name)),
    }
}

/// The items of a literal list, which must have this type.
fn items<'a>(call: &Call<'a>, operand: usize, wanted: DType<'a>) -> Result<Vec<Expr<'a>>> {
    let List { dtype, items, .. } = list(call, operand)?;
    let fits =
        *dtype == wanted || matches!((dtype, wanted), (Null, _) | (Text, Categorical(_)) | (Categorical(_), Text));
    refuse_if!(!fits, "`{}` of {wanted} with {dtype}", call.name);
    items.iter().map(|item| item.literal(call.cx, wanted.held()?)).collect()
}

/// Whether a row has a match among some others. It is never NULL.
fn has_match<'a>(call: &Call<'a>, others: NodeId, condition: Expr<'a>) -> Expr<'a> {
    let mark = call.cx.new_column("found", Type::Bool);
    call.scope.frame().attach(JoinKind::Mark(mark), others, condition);
    call.cx.column(mark)
}

fn is_in(call: Call) -> Result<Value> {
    let (cx, needle, haystack, nulls_equal) = (call.cx, call.x(), call.expr.operand(1), call.expr.flag(0));
    if haystack.name == "implode" && haystack.operand(0).name != "lit" {
        return call.gives_boolean(is_in_series(&call, haystack.operand(0))?);
    }
    if haystack.literal.is_none() && call.values[0].is_series() {
        let lists = call.scope.aligned(call.scope.evaluate(haystack)?, call.view)?;
        return super::nested::contains(&call, lists, call.values[0], nulls_equal);
    }
    let list = list(&call, 1)?;
    let found = if let Some(table) = list.table.filter(|_| list.dtype == call.of(0) && call.values[0].is_series()) {
        let mut rows = cx.scan(table)?;
        has_match(&call, rows.node(), needle.eq(rows.columns[0].as_key()?.term)).only_if(needle.is_valid())
    } else {
        let items = items(&call, 1, call.of(0))?.into_iter().zip(&list.items).filter(|it| *it.1 != Constant::Null);
        match [needle].into_iter().chain(items.map(|it| it.0)).collect_vec() {
            alone if alone.len() == 1 => cx.literal(false).only_if(needle.is_valid()),
            operands => cx.add(Op::InList, operands),
        }
    };
    call.gives_boolean(if nulls_equal { found.or_else(cx.literal(list.has_null)) } else { found })
}

fn is_in_series<'a>(call: &Call<'a>, haystack: PolarsExpr<'a>) -> Result<Expr<'a>> {
    let (cx, scope, needle, nulls_equal) = (call.cx, &call.scope, call.x(), call.expr.flag(0));
    let haystack = scope.rowwise().evaluate(haystack)?.as_key()?;
    call.expect(haystack.dtype == call.of(0))?;
    let Some(View { mask, .. }) = haystack.view.filter(|_| call.values[0].is_series()) else {
        return call.wrong_arguments();
    };
    let (item, keys) = (scope.column(haystack.term), scope.partition());
    let (again, renames) = scope.frame().again(keys.iter().copied().chain([item]).chain(mask));
    let twin = |column| cx.column(renames.iter().find(|it| it.from == column).map_or(column, |it| it.to));
    let is_equal = if nulls_equal { needle.same(twin(item)) } else { needle.eq(twin(item)) };
    let same_group = keys.iter().map(|&key| cx.column(key).same(twin(key)));
    let found = has_match(call, again, cx.all([is_equal].into_iter().chain(same_group).chain(mask.map(twin))));
    Ok(if nulls_equal { found } else { found.only_if(needle.is_valid()) })
}

fn replace(call: Call) -> Result<Value> {
    let (name, value, keys) = (call.name, call.values[0], &list(&call, 1)?.items);
    // To Polars all NaNs are one key, and so are both zeros.
    let canonical = |key: &Constant| match key {
        &Constant::Float(bits) => Constant::Text((f64::from_bits(bits) + 0.0).to_string()),
        other => other.clone(),
    };
    refuse_if!(keys.len() > MOST_LISTED || !keys.iter().map(canonical).all_unique(), "`{name}` of these values");
    let (old, new) = (items(&call, 1, value.dtype)?, items(&call, 2, call.dtype()?)?);
    refuse_if!(new.len() != 1 && new.len() != old.len(), "`{name}` with lists of different lengths");
    let otherwise = match call.expr.operands().nth(3) {
        _ if name == "replace" => value.term,
        Some(default) => {
            let default = call.scope.evaluate(default)?;
            refuse_if!(default.origin.is_some(), "`{name}` with a default of type {}", default.described());
            call.expect_arguments(value.is_series() || !default.is_series())?;
            convert(call.cx, call.scope.aligned(default, call.view)?, call.dtype()?, Misfit::Fails)?
        }
        None => call.cx.null(call.ty()?).provided(value.term.is_null(), "a value without a replacement"),
    };
    call.gives(case(old.into_iter().map(|old| value.term.same(old)).zip(new.into_iter().cycle()), otherwise))
}
