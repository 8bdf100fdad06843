//! Functions that look for something in a string.

use super::prelude::*;
use crate::build::fluent::text::escaped;
use crate::functions::json;
use crate::functions::regex::Query;
use crate::kernel::{Automaton, PatternError, Preference};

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
        let (text, finds_bytes) = (call.strings(2)?, call.cx.is_so("finds_bytes"));
        let Some(part) = sought(&call, call.expr.flag(0))? else {
            let before = checked(query(&call)?)?.before(text);
            return call.gives_number(if finds_bytes { before.octets() } else { before.characters() });
        };
        let before = text.position(part) - 1;
        let place = if finds_bytes { text.slice(0, before).octets() } else { before };
        call.gives(place.retype(call.ty()?).only_if(before.ge(0)))
    }),
    Elementwise.of("str.count_matches", 1, |call| {
        let text = call.strings(2)?;
        refuse_if!(call.broadcasts_first(), "`str.count_matches` of a scalar with a series");
        let Some(part) = sought(&call, call.expr.flag(0))? else {
            return call.gives_number(checked(Query { takes_all: true, ..query(&call)? })?.count(text));
        };
        // Polars finds an empty string between all characters.
        call.gives_number(text.occurrences(part.provided(part.ne(""), "an empty string to count or to replace")))
    }),
    Elementwise.of("str.extract", 1, |call| {
        let groups = vec![call.expr.option(0)?];
        call.gives(checked(Query { groups, ..query(&call)? })?.extract(call.strings(2)?))
    }),
    Elementwise.of("str.extract_all", 0, |call| {
        call.gives(checked(Query { takes_all: true, ..query(&call)? })?.extract_all(call.strings(2)?))
    }),
    Elementwise.of("str.replace", 2, replace),
    Elementwise.of("str.json_path_match", 0, json_path_match),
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
        text.cx.with(|cx| cx.lacking(refused(pattern, cause)));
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

/// The second operand as plain text, if it `is_literal` or is a regular expression without operators.
fn sought<'a>(call: &Call<'a>, is_literal: bool) -> Result<Option<Expr<'a>>> {
    if is_literal {
        return Ok(Some(call.term(1)));
    }
    let pattern = call.text(1)?;
    let is_plain = regex!("^({PLAIN}|{ESCAPED})+$").is_match(pattern);
    Ok(is_plain.then(|| call.cx.literal(characters(pattern).map(|it| it.0).join("").as_str())))
}

/// For the first match of the second operand.
fn query(call: &Call) -> Result<Query> {
    Ok(Query::new(call.text(1)?, Preference::First))
}

fn checked(query: Query) -> Result<Query> {
    match query.check() {
        Ok(()) => Ok(query),
        Err(cause) => refuse(refused(&query.pattern, cause)),
    }
}

fn refused(pattern: &str, cause: PatternError) -> String {
    match cause {
        PatternError::Syntax(why) => format!("the regular expression {pattern:?}: {why}"),
        PatternError::TooLarge => format!("the regular expression {pattern:?}, whose automaton is too large"),
    }
}

/// The plain strings of a replacement, and the group between each two, which is written as `$1`, `$name` or `${1}`.
fn replacement(pattern: &str, written: &str) -> (Vec<String>, Vec<usize>) {
    let regex = regex_automata::meta::Regex::new(pattern).ok();
    let index_of = |name: &str| regex.as_ref()?.group_info().to_index(regex_automata::PatternID::ZERO, name);
    let (mut whole, mut groups, mut ends) = (String::new(), vec![], vec![0]);
    let note = |group, so_far: &mut String| {
        groups.push(group);
        ends.push(so_far.len());
    };
    regex_automata::util::interpolate::string(written, note, index_of, &mut whole);
    (
        ends.into_iter().chain([whole.len()]).tuple_windows().map(|(start, end)| whole[start..end].into()).collect(),
        groups,
    )
}

/// Polars prints a value that is no string anew, which is as it was written only for the simplest.
fn json_path_match(call: Call) -> Result<Value> {
    let (text, path) = (call.strings(2)?, call.text(1)?);
    let is_plain = regex!(r"^\$(\.[A-Za-z_][A-Za-z0-9_]*|\[(0|[1-9][0-9]{{0,8}})\])*$").is_match(path);
    let Some(steps) = json::steps_of(path).filter(|_| is_plain) else {
        return refuse("`str.json_path_match` with more than keys and indexes");
    };
    let value = json::follow(text.only_if(json::is_json(text)), &steps, json::Repeated::Last);
    let is_simple = value.matches(r#"^(["tfn]|(0|-?[1-9][0-9]{0,17})$)"#)
        | (value.matches(r"^-?(0\.0{0,3}[1-9]|[1-9][0-9]*\.)[0-9]*$")
            & value.octets().le(16)
            & !value.matches(r"\.[0-9]+0$"));
    let is_usual = is_simple.or_else(call.cx.literal(true)) & !text.matches(r"[:,\[]\s*-?[0-9.]+[eE]\+?[0-9]{3}");
    call.gives(json::as_text(value).provided(is_usual, "a JSON value that Polars prints in its own way"))
}

fn without_groups(new: Expr) -> Expr {
    new.provided(new.is_valid() & !new.like(&["", "$", ""]), "a replacement that is NULL or has a `$`")
}

fn replace(call: Call) -> Result<Value> {
    let (text, new, times, is_literal) =
        (call.strings(3)?, call.term(2), call.expr.option::<i64>(0)?, call.expr.flag(1));
    let pattern = call.expr.operand(1).text().unwrap_or_default();
    refuse_if!(pattern.is_empty(), "`str.replace` of what is empty or not a literal");
    refuse_if!(times == 0 || times > 1, "`str.replace` of a number of matches other than one");
    refuse_if!(call.broadcasts_first(), "`str.replace` in a scalar by a series");
    let Some(old) = sought(&call, is_literal)? else {
        let (strings, groups) = match call.expr.operand(2).text() {
            Some(written) => {
                let (strings, groups) = replacement(pattern, written);
                (strings.iter().map(|plain| call.cx.literal(plain.as_str())).collect(), groups)
            }
            None => (vec![without_groups(new)], vec![]),
        };
        return call.gives(checked(Query { takes_all: times < 0, groups, ..query(&call)? })?.replace(text, strings));
    };
    let new = if is_literal { new.provided(new.is_valid(), "a replacement that is NULL") } else { without_groups(new) };
    let before = text.position(old) - 1;
    let once =
        before.ge(0).choose(text.slice(0, before).append(new).append(text.skip(before + old.characters())), text);
    call.gives(if times < 0 { text.replace(old, new) } else { once })
}
