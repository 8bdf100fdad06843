//! Functions that measure, cut, join, split and convert strings.

use std::sync::LazyLock;

use super::prelude::*;
use super::{FAR, text_casts};
use crate::frontend::polars::call::constant;

const WHITE_SPACE: &str = " \t\n\x0b\x0c\r\u{85}\u{a0}\u{1680}\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}\
    \u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\u{2008}\u{2009}\u{200a}";

/// All but the letters and signs of the commonest scripts, each of which stands alone.
const MAY_JOIN: &str =
    r"\r\n|[^\x00-\u02ff\u0370-\u0482\u2010-\u2027\u20a0-\u20bf\u3041-\u3096\u30a0-\u30ff\u4e00-\u9fff]";

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("str.slice", 0, slice),
    Elementwise.of("str.head", 0, |call| match (call.strings(1)?, known_count(&call, 1)) {
        (text, Some(count)) => call.gives(text.slice(0, count)),
        (text, None) => call.gives(call.cx.sql("left", [text, count(&call, 1, Int64)?])?),
    }),
    Elementwise.of("str.tail", 0, |it| it.gives(it.cx.sql("right", [it.strings(1)?, count(&it, 1, Int64)?])?)),
    Elementwise.of("str.concat_horizontal", 2, concat),
    Elementwise.of("str.format", 2, format),
    Elementwise.of("str.len_bytes", 0, |call| call.gives_number(call.strings(1)?.octets())),
    Elementwise.of("str.len_chars", 0, |call| call.gives_number(call.strings(1)?.characters())),
    Elementwise.of("str.lowercase str.uppercase", 0, change_case),
    Elementwise.of("str.reverse", 0, |call| {
        // Polars keeps together what is seen as one character.
        let (text, complaint) = (call.strings(1)?, "characters to reverse that may belong together");
        call.gives(call.cx.sql("reverse", [text])?.provided(!text.matches(MAY_JOIN), complaint))
    }),
    Elementwise.of("str.strip_chars", 0, |call| strip_characters(call, "btrim")),
    Elementwise.of("str.strip_chars_start", 0, |call| strip_characters(call, "ltrim")),
    Elementwise.of("str.strip_chars_end", 0, |call| strip_characters(call, "rtrim")),
    Elementwise.of("str.strip_prefix str.strip_suffix", 0, strip_affix),
    Elementwise.of("str.pad_start str.pad_end", 1, |call| {
        let text = call.strings(1)?;
        let filling = filling(&call, call.expr.option(0)?, text.characters())?;
        call.gives(if call.name == "str.pad_start" { filling.append(text) } else { text.append(filling) })
    }),
    Elementwise.of("str.zfill", 0, |call| {
        let text = call.strings(1)?;
        let zeros =
            filling(&call, "0", if call.cx.is_so("zfill_counts_bytes") { text.octets() } else { text.characters() })?;
        let sign = (text.like(&["-", ""]) | text.like(&["+", ""])).indicator();
        call.gives(text.slice(0, sign).append(zeros).append(text.skip(sign)))
    }),
    Elementwise.of("str.to_integer", 1, |call| {
        refuse_if!(call.int(1)? != 10, "`str.to_integer` in a base other than 10");
        call.expect(call.dtype()?.is_integer())?;
        call.gives(text_casts::number(call.strings(1)?, call.dtype()?, call.expr.flag(0))?)
    }),
    Elementwise.of("str.to_decimal", 1, |call| call.gives(text_casts::number(call.strings(1)?, call.dtype()?, false)?)),
];

impl<'a> Call<'a> {
    /// The first operand, if so many of the first are strings.
    pub fn strings(&self, count: usize) -> Result<Expr<'a>> {
        self.expect(self.values[..count].iter().all(|value| value.dtype == Text))?;
        Ok(self.x())
    }
}

/// The operand's value, if it is a literal that is neither negative nor huge.
fn known_count(call: &Call, operand: usize) -> Option<i128> {
    call.expr.operand(operand).int().filter(|count| (0..=FAR).contains(count))
}

fn count<'a>(call: &Call<'a>, operand: usize, dtype: DType<'a>) -> Result<Expr<'a>> {
    call.expect(call.of(operand).is_integer() || call.of(operand) == Null)?;
    call.operand_as(operand, dtype)
}

fn clamped(place: Expr) -> Expr {
    place.lt(0).choose(0, place.gt(FAR).choose(FAR, place.int64()))
}

fn slice(call: Call) -> Result<Value> {
    let (text, has_end) = (call.strings(1)?, call.of(2) != Null);
    match (known_count(&call, 1), known_count(&call, 2)) {
        (Some(skipped), Some(count)) => return call.gives(text.slice(skipped, count)),
        (Some(skipped), _) if !has_end => return call.gives(text.skip(skipped)),
        _ => {}
    }
    let offset = count(&call, 1, Int64)?;
    let start = offset.lt(0).choose(text.characters() + offset, offset.retype(WIDE));
    let end = clamped(start + count(&call, 2, UInt64)?).or_else(FAR);
    call.gives(if has_end { text.slice(clamped(start), end - clamped(start)) } else { text.skip(clamped(start)) })
}

fn concat(call: Call) -> Result<Value> {
    let (cx, parts, text) = (call.cx, call.all_as(Text)?, call.expr.option::<&str>(0)?);
    call.expect(!parts.is_empty())?;
    let separator = cx.literal(text);
    if !call.expr.flag(1) {
        return call.gives(cx.concat(Itertools::intersperse(parts.into_iter(), separator)));
    }
    // Each part that is there brings a separator, and the first one is cut off.
    let whole = cx.concat(parts.into_iter().map(|part| separator.append(part).or_else("")));
    call.gives(if text.is_empty() { whole } else { whole.skip(text.chars().count() as i128) })
}

/// The options are the text without its placeholders, and the byte at which each stood.
fn format(call: Call) -> Result<Value> {
    let (template, places): (&str, Vec<usize>) = (call.expr.option(0)?, call.expr.option(1)?);
    let edges = [0].into_iter().chain(places).chain([template.len()]);
    let plain = edges.tuple_windows().map(|(start, end)| call.cx.literal(&template[start..end]));
    call.gives(call.cx.concat(plain.interleave(call.all_as(Text)?)))
}

/// Our nodes map each character to one other, whatever stands around it.
fn change_case(call: Call) -> Result<Value> {
    /// A class of the characters that become several, but for the common "ß". All are in the first plane.
    static LONGER_IN_CAPITALS: LazyLock<String> =
        LazyLock::new(|| format!("[{}]", ('\u{100}'..='\u{ffff}').filter(|it| it.to_uppercase().len() > 1).join("")));
    let text = call.strings(1)?;
    let (function, special, expanded) = match call.name {
        "str.uppercase" => ("upper", LONGER_IN_CAPITALS.as_str(), text.replace("ß", "SS")),
        _ => ("lower", "Σ", text.replace("İ", "i\u{307}")),
    };
    let expanded = expanded.provided(!text.matches(special), "a letter with special rules for its case");
    call.gives(call.cx.sql(function, [text.characters().eq(text.octets()).choose(text, expanded)])?)
}

fn strip_characters<'a>(call: Call<'a>, function: &str) -> Result<Value<'a>> {
    call.expect(call.of(0) == Text && matches!(call.of(1), Text | Null))?;
    call.gives(call.cx.sql(function, [call.x(), call.operand_as(1, Text)?.or_else(WHITE_SPACE)])?)
}

fn strip_affix(call: Call) -> Result<Value> {
    let (text, affix) = (call.strings(2)?, call.term(1));
    let (test, rest) = match call.name {
        "str.strip_prefix" => ("starts_with", text.skip(affix.characters())),
        _ => ("ends_with", text.slice(0, text.characters() - affix.characters())),
    };
    call.gives(call.cx.sql(test, [text, affix])?.choose(rest, text.only_if(affix.is_valid())))
}

/// What a text of this size lacks of the length in the second operand.
fn filling<'a>(call: &Call<'a>, character: &str, size: Expr<'a>) -> Result<Expr<'a>> {
    call.expect(call.of(1) == UInt64)?;
    Ok((call.term(1) - size).copies_of(character))
}

/// The strings and the separator, if the first operand is one of these functions.
fn split<'a>(call: &Call<'a>, names: &[&str]) -> Result<(Value<'a>, &'a str)> {
    let split = call.expr.operand(0);
    refuse_if!(!names.contains(&&*split.name), "the function `{}`", call.name);
    let (value, separator) = (call.scope.evaluate(split.operand(0))?, constant(split, 1, PolarsExpr::text)?);
    refuse_if!(value.dtype != Text || !value.is_series(), "`{}` of other than a string column", split.name);
    let is_inclusive = split.options.last().is_some_and(|option| option == true);
    refuse_if!(separator.is_empty() || is_inclusive, "`{}` that keeps its separator or has none", split.name);
    Ok((value, separator))
}

/// From 0, or from the end if the index is negative. NULL if there is no such part.
fn part<'a>(text: Expr<'a>, separator: &str, index: i128) -> Expr<'a> {
    let count = text.occurrences(separator) + 1;
    // Counting from the start finds the same separators as Polars does where they overlap.
    let part = if index >= 0 {
        text.split_part(separator, index + 1)
    } else {
        text.split_part(separator, count + (index + 1))
    };
    part.only_if(count.gt(index.max(-1 - index)))
}

pub fn get_part(call: Call) -> Result<Value> {
    let ((value, separator), index) = (split(&call, &["str.split"])?, call.int(1)?);
    refuse_if!(index.abs() >= 1 << 31, "`list.get` with a huge index");
    let part = part(value.term, separator, index);
    let is_there = part.is_valid() | value.term.is_null();
    Ok(value.with(if call.expr.flag(0) { part } else { part.provided(is_there, "an index past a list's end") }))
}

pub fn get_field(call: Call) -> Result<Value> {
    let ((value, separator), split) = (split(&call, &["str.split_exact", "str.split_n"])?, call.expr.operand(0));
    let index = call.expr.option::<&str>(0)?.strip_prefix("field_").and_then(|digits| digits.parse::<u32>().ok());
    let Some(index) = index.map(i128::from) else { return refuse(format!("the function `{}`", call.name)) };
    let (text, found) = (value.term, part(value.term, separator, index));
    if split.name != "str.split_n" || split.option::<i128>(0)? != index + 1 {
        return Ok(value.with(found));
    }
    // The last field has all the rest.
    let before = call.cx.concat((0..index).map(|at| part(text, separator, at).append(separator)));
    Ok(value.with(text.skip(before.characters()).only_if(found.is_valid())))
}

pub fn count_parts(call: Call) -> Result<Value> {
    let (value, separator) = split(&call, &["str.split"])?;
    Ok(call.gives_number(value.term.occurrences(separator) + 1)?.seen(value.view))
}
