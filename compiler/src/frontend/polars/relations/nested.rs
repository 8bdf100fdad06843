//! `explode`, which turns lists into rows, and `unnest`, which turns structs into columns.

use super::prelude::*;
use crate::frontend::polars::functions::nested::{field, item, length};

type Schema<'a> = [(String, DType<'a>)];

fn held<'a>(frame: &Frame<'a>, name: &str, verb: &str) -> Result<Expr<'a>> {
    let value = frame.get(name)?;
    refuse_if!(value.origin.is_some() || !value.term.ty().is_nested(), "`{verb}` of {}", value.described());
    Ok(value.term)
}

/// A value of the type that the schema has for it.
fn declared<'a>(schema: &Schema<'a>, name: &str, term: Expr<'a>) -> Result<Value<'a>> {
    match schema.iter().find(|(own, _)| own == name) {
        Some(&(_, dtype)) if dtype.held()? == term.ty() => Ok(Value::new(term, dtype)),
        _ => refuse(format!("the column '{name}' of a nested value")),
    }
}

/// An empty list, or a NULL, gives one row of NULL or else none.
pub fn explode<'a>(
    mut frame: Frame<'a>,
    names: &[String],
    [keeps_empty, keeps_null]: [bool; 2],
    schema: &Schema<'a>,
) -> Result<Frame<'a>> {
    let lists = names.iter().map(|name| held(&frame, name, "explode")).collect::<Result<Vec<_>>>()?;
    refuse_if!(lists.is_empty() || lists.iter().any(|list| list.ty().item().is_none()), "this form of `explode`");
    let (cx, count) = (frame.cx, length(lists[0]));
    let agree = cx.all(lists.iter().map(|&list| length(list).same(count)));
    let rows = |is_kept: bool| cx.literal(i64::from(is_kept));
    let count = case([(count.is_null(), rows(keeps_null)), (count.eq(0), rows(keeps_empty))], count);
    let position = frame.repeat(count.provided(agree, "lists of different lengths to explode"));
    let items = names.iter().zip(lists).map(|(name, list)| Ok((name, declared(schema, name, item(list, position))?)));
    let items = items.collect::<Result<Vec<_>>>()?;
    frame.extend(items);
    Ok(frame)
}

pub fn unnest<'a>(
    mut frame: Frame<'a>,
    names: &[String],
    separator: Option<&str>,
    schema: &Schema<'a>,
) -> Result<Frame<'a>> {
    let mut fields = vec![];
    for name in names {
        let whole = held(&frame, name, "unnest")?;
        for (position, (own, _)) in whole.ty().fields().iter().enumerate() {
            let own = separator.map_or(own.clone(), |separator| format!("{name}{separator}{own}"));
            fields.push((own.clone(), declared(schema, &own, field(whole, position))?));
        }
    }
    frame.extend(fields);
    Ok(frame)
}
