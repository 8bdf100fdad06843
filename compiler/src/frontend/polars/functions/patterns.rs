//! Functions that look for something in a string.

use super::prelude::*;
use crate::build::fluent::text::escaped;
use crate::kernel::{Automaton, PatternError};

/// In a regular expression: an operator that a backslash has made plain, and any character that stands for itself.
const ESCAPED: &str = r"\\[\\.+*?()|\[\]{}^$#&~-]";
const PLAIN: &str = r"[^\\.+*?()|\[\]{}^$]";

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("str.starts_with str.ends_with", 0, |call| {
        call.gives(call.cx.sql(&call.name["str.".len()..], [call.strings(2)?, call.term(1)])?)
    }),
    Elementwise.of("str.contains", 2, |call| match (call.strings(2)?, call.expr.operand(1).text()) {
        (text, _) if !call.expr.flag(0) => call.gives(search(text, call.text(1)?)),
        (text, Some(part)) => call.gives(text.like(&["", part, ""])),
        (text, None) => call.gives(call.cx.sql("contains", [text, call.term(1)])?),
    }),
    Elementwise.of("str.contains_any", 1, contains_any).evaluating(1),
    Elementwise.of("str.find", 2, |call| {
        let text = call.strings(2)?;
        let before = text.position(sought(&call, call.expr.flag(0))?) - 1;
        let place = if call.cx.is_so("finds_bytes") { text.slice(0, before).octets() } else { before };
        call.gives(place.retype(call.ty()?).only_if(before.ge(0)))
    }),
    Elementwise.of("str.count_matches", 1, |call| {
        let (text, part) = (call.strings(2)?, sought(&call, call.expr.flag(0))?);
        refuse_if!(call.broadcasts_first(), "`str.count_matches` of a scalar with a series");
        // Polars finds an empty string between all characters.
        call.gives_number(text.occurrences(part.provided(part.ne(""), "an empty string to count or to replace")))
    }),
    Elementwise.of("str.replace", 2, replace),
];

/// Each character of a regular expression, and whether a backslash has made it plain.
fn characters(pattern: &str) -> impl Iterator<Item = (char, bool)> {
    pattern
        .chars()
        .batching(|rest| rest.next().and_then(|it| Some(if it == '\\' { (rest.next()?, true) } else { (it, false) })))
}

/// Whether the text has a match of a user's regular expression.
fn matches<'a>(text: Expr<'a>, pattern: &str) -> Expr<'a> {
    if let Err(cause) = Automaton::new(pattern) {
        let why = if let PatternError::Syntax(it) = cause {
            format!(": {it}")
        } else {
            ", whose automaton is too large".into()
        };
        text.cx.with(|cx| cx.lacking(format!("the regular expression {pattern:?}{why}")));
    }
    text.matches(pattern)
}

/// `Like` is much faster than an automaton, so it does the work for literals that are joined by `.*`.
fn search<'a>(text: Expr<'a>, pattern: &str) -> Expr<'a> {
    if !regex!(r"^\^?({PLAIN}|{ESCAPED}|\.\*)*\$?$").is_match(pattern) {
        return matches(text, pattern);
    }
    let (mut pieces, mut is_open) = (vec![String::new()], [true, true]);
    for character in characters(pattern) {
        match character {
            ('^', false) => is_open[0] = false,
            ('$', false) => is_open[1] = false,
            ('.', false) => pieces.push(String::new()),
            ('*', false) => {}
            (plain, _) => pieces.last_mut().into_iter().for_each(|piece| piece.push(plain)),
        }
    }
    let [start, end] = is_open.map(|is_open| is_open.then_some(""));
    let roughly = text.like(&start.into_iter().chain(pieces.iter().map(String::as_str)).chain(end).collect_vec());
    // A dot does not match a newline, which `Like` cannot say.
    if pieces.len() == 1 { roughly } else { roughly & matches(text, pattern) }
}

fn contains_any(call: Call) -> Result<Value> {
    let (text, ignores_case) = (call.strings(1)?, call.expr.flag(0));
    let one = |letter: char| {
        if ignores_case && letter.is_ascii_alphabetic() { format!("(?i-u:{letter})") } else { escaped(letter) }
    };
    let pattern =
        |item: &Constant| if let Constant::Text(part) = item { Some(part.chars().map(one).join("")) } else { None };
    let parts = call.constant(1, |list| match &list.literal {
        Some(Literal::List(list)) => {
            Some(list.as_ref().ok().and_then(|it| it.items.iter().map(pattern).collect::<Option<Vec<_>>>()))
        }
        _ => None,
    })?;
    match parts.filter(|parts| !parts.is_empty()) {
        Some(parts) => call.gives(matches(text, &parts.join("|"))),
        None => refuse("`str.contains_any` with other than a list of strings"),
    }
}

/// The second operand as plain text. Unless it `is_literal`, it must be a regular expression without operators.
fn sought<'a>(call: &Call<'a>, is_literal: bool) -> Result<Expr<'a>> {
    if is_literal {
        return Ok(call.term(1));
    }
    let pattern = call.text(1)?;
    refuse_if!(!regex!("^({PLAIN}|{ESCAPED})*$").is_match(pattern), "`{}` with a regular expression", call.name);
    Ok(call.cx.literal(characters(pattern).map(|it| it.0).join("").as_str()))
}

fn replace(call: Call) -> Result<Value> {
    let (text, new, times, is_literal) =
        (call.strings(3)?, call.term(2), call.expr.option::<i64>(0)?, call.expr.flag(1));
    let pattern = call.expr.operand(1).text().unwrap_or_default();
    refuse_if!(pattern.is_empty(), "`str.replace` of what is empty or not a literal");
    refuse_if!(times == 0 || times > 1, "`str.replace` of a number of matches other than one");
    refuse_if!(call.broadcasts_first(), "`str.replace` in a scalar by a series");
    // A class that only lists a few characters, such as `[$,]`, can be removed one by one.
    let is_list = !is_literal && regex!(r"^\[([^\\\[\]^&~\n-]|{ESCAPED}){{1,16}}\]\+?$").is_match(pattern);
    if is_list && times < 0 && call.expr.operand(2).text() == Some("") {
        let listed = characters(pattern).skip(1).take_while(|&it| it != (']', false));
        return call.gives(listed.fold(text, |text, (character, _)| text.replace(character.to_string().as_str(), "")));
    }
    let old = sought(&call, is_literal)?;
    let is_plain = if is_literal { new.is_valid() } else { new.is_valid() & !new.like(&["", "$", ""]) };
    let new = new.provided(is_plain, "a replacement that is NULL or has a `$`");
    let before = text.position(old) - 1;
    let once =
        before.ge(0).choose(text.slice(0, before).append(new).append(text.skip(before + old.characters())), text);
    call.gives(if times < 0 { text.replace(old, new) } else { once })
}
