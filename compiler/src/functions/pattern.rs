//! `LIKE`, and the regular expressions and `SIMILAR TO`, which are rewritten into the syntax that [`Automaton`] takes.

use super::signature::Parameter;
use super::signature::Takes::Text;
use super::{Entry, scalar};
use crate::build::operand::{as_text, constant_text};
use crate::build::{Builder, Typed};
use crate::kernel::{Automaton, PatternError};
use crate::node::{Function, NodeId, Op, Scalar, Type};
use crate::{Diagnostic, Error, Result};

const PATTERN: &[Parameter] = &[Text.named("text"), Text.named("pattern"), Text.optional("flags")];

pub const ENTRIES: &[Entry] = &[
    scalar("regexp_like", PATTERN, "Whether there is a match, as in PostgreSQL.", |cx, args| {
        regexp(cx, Dialect::Postgres, args)
    }),
    scalar("regexp_matches", PATTERN, "Whether there is a match, as in DuckDB.", |cx, args| {
        regexp(cx, Dialect::DuckDb, args)
    }),
    scalar("regexp_full_match", PATTERN, "Whether the whole text matches, as in DuckDB.", |cx, args| {
        regexp(cx, Dialect::DuckDbWhole, args)
    }),
];

fn regexp(cx: &mut Builder, dialect: Dialect, args: &[Typed]) -> Result<Typed> {
    let flags = match args.get(2) {
        Some(flags) => constant_text(cx, flags, "a regular expression with a flag")?,
        None => Some(String::new()),
    };
    let Some(flags) = flags else { return Ok(cx.literal(Scalar::null(Type::Bool))) };
    search_pattern(cx, args[0].clone(), &args[1], &flags, dialect).map(|node| cx.typed(node))
}

/// `LIKE` or `ILIKE`. The usual escape character is a backslash, and there may be none.
pub fn like(cx: &mut Builder, text: Typed, pattern: Typed, escape: Option<char>, ignores_case: bool) -> Result<NodeId> {
    let (mut text, mut pattern) = (as_text(cx, text)?.node, as_text(cx, pattern)?.node);
    pattern = match (escape, cx.text_of(pattern)) {
        (Some('\\'), _) => pattern,
        (_, Some(written)) => match with_backslashes(&written, escape) {
            Some(normal) => cx.dag.literal(normal.as_str()),
            None => return cx.invalid("a LIKE pattern must not end with its escape character"),
        },
        (None, None) => {
            let operands = [pattern, cx.dag.literal("\\"), cx.dag.literal("\\\\")];
            cx.apply(Function::Replace, Type::Text, &operands).node
        }
        (Some(_), None) => return Ok(cx.lacking("ESCAPE with a pattern that is not a literal").node),
    };
    if ignores_case {
        [text, pattern] = [text, pattern].map(|side| cx.dag.add(Op::Call(Function::Lower, Type::Text), [side]));
    }
    Ok(cx.dag.add(Op::Call(Function::Like, Type::Bool), [text, pattern]))
}

/// The pattern with a backslash as its escape character, or `None` if it ends with its own.
fn with_backslashes(pattern: &str, escape: Option<char>) -> Option<String> {
    let (mut normal, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => normal.extend(['\\', characters.next()?]),
            '\\' => normal.push_str("\\\\"),
            _ => normal.push(character),
        }
    }
    Some(normal)
}

pub fn similar_to(
    cx: &mut Builder,
    text: Typed,
    pattern: &Typed,
    escape: Option<char>,
    ignores_case: bool,
) -> Result<NodeId> {
    let (pattern, flags) =
        (constant_text(cx, pattern, "a pattern of SIMILAR TO")?, if ignores_case { "i" } else { "" });
    match_pattern(cx, text, pattern.map(|it| rewritten(&from_similar(&it, escape), flags, Dialect::Postgres)))
}

/// Whether the text has a match of a constant regular expression.
pub fn search_pattern(cx: &mut Builder, text: Typed, pattern: &Typed, flags: &str, dialect: Dialect) -> Result<NodeId> {
    let pattern = constant_text(cx, pattern, "a regular expression")?;
    match_pattern(cx, text, pattern.map(|pattern| rewritten(&pattern, flags, dialect)))
}

fn match_pattern(cx: &mut Builder, text: Typed, pattern: Option<Result<String, String>>) -> Result<NodeId> {
    let text = as_text(cx, text)?.node;
    let Some(pattern) = pattern else { return Ok(cx.dag.literal(Scalar::null(Type::Bool))) };
    match pattern.map_err(PatternError::Syntax).and_then(|pattern| Automaton::new(&pattern).map(|_| pattern)) {
        Ok(pattern) => {
            let pattern = cx.dag.literal(pattern.as_str());
            Ok(cx.dag.add(Op::Call(Function::Matches, Type::Bool), [text, pattern]))
        }
        Err(problem) => Err(refused_pattern(cx, problem)),
    }
}

pub(super) fn refused_pattern(cx: &Builder, problem: PatternError) -> Error {
    match problem {
        PatternError::Syntax(reason) => {
            Error::Invalid(Diagnostic::new(format!("the pattern cannot be used: {reason}")).at(cx.span))
        }
        PatternError::TooLarge => Error::Limit(format!(
            "the automaton of a regular expression is too large: the limit is {} states; lower its counts of \
             repeats, or split it",
            Automaton::MOST_STATES
        )),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    DuckDb,
    /// The same, for the whole text.
    DuckDbWhole,
}

const SPECIAL: &str = r"\.+*?()|[]{}^$";

fn plain(character: char) -> String {
    if SPECIAL.contains(character) { format!("\\{character}") } else { character.into() }
}

/// What follows a backslash. Classes and word boundaries are ASCII's, which keeps automata small.
fn escaped(character: char, dialect: Dialect) -> Result<String, String> {
    let is_postgres = dialect == Dialect::Postgres;
    Ok(String::from(match character {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[[:word:]]",
        'W' => "[[:^word:]]",
        's' => "[[:space:]]",
        'S' => "[[:^space:]]",
        'b' if is_postgres => return Err("\\b is a backspace in PostgreSQL, and \\y is the edge of a word".into()),
        'b' => r"(?-u:\b)",
        'y' if is_postgres => r"(?-u:\b)",
        'm' if is_postgres => r"(?-u:\b{start})",
        'M' if is_postgres => r"(?-u:\b{end})",
        'Z' if is_postgres => r"\z",
        'B' | 'Y' => return Err(format!("\\{character} is not supported")),
        _ if character.is_ascii_alphanumeric() => return Ok(format!("\\{character}")),
        _ => return Ok(format!("\\x{{{:x}}}", u32::from(character))),
    }))
}

/// Escapes what is special only to the `regex` crate: nested classes, operations on classes, and a lone brace.
fn normalized(pattern: &str, dialect: Dialect, sees_lines: bool) -> Result<String, String> {
    let (mut normal, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(character) = rest.chars().next() {
        let next = rest[character.len_utf8()..].chars().next();
        let through = |end: &str| rest.find(end).map(|at| at + end.len()).ok_or(format!("{end} is missing"));
        let copied = |len: usize| (rest[..len].to_owned(), len);
        let (piece, len) = match (character, next) {
            ('\\', Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => copied(through("}")?),
            ('\\', Some(next)) => (escaped(next, dialect)?, 1 + next.len_utf8()),
            ('[', Some(':')) if in_class => copied(through(":]")?),
            ('[', Some('.' | '=')) if in_class && dialect == Dialect::Postgres => {
                return Err("collating elements are not supported".into());
            }
            ('[' | '&' | '~', _) if in_class => (format!("\\{character}"), 1),
            ('-', Some('-')) if in_class => return Err("`--` in a class needs a backslash".into()),
            ('[', _) => {
                in_class = true;
                let opening = if next == Some('^') { 2 } else { 1 };
                let (mut piece, len) = copied(opening + usize::from(rest[opening..].starts_with(']')));
                if sees_lines && opening == 2 {
                    piece = format!("[^[\\n]{}", &rest[2..len].replace(']', "\\]"));
                }
                (piece, len)
            }
            ('{', next) if !in_class && !next.is_some_and(|it| it.is_ascii_digit()) => ("\\{".into(), 1),
            _ => {
                in_class &= character != ']';
                copied(character.len_utf8())
            }
        };
        normal += &piece;
        rest = &rest[len..];
    }
    Ok(normal)
}

/// The pattern with its flags in it.
pub(super) fn rewritten(pattern: &str, flags: &str, dialect: Dialect) -> Result<String, String> {
    let is_postgres = dialect == Dialect::Postgres;
    let (mut ignores_case, mut dot_takes_all, mut is_plain) = (false, is_postgres, false);
    for flag in flags.chars() {
        match flag {
            'i' | 'c' => ignores_case = flag == 'i',
            's' | 'n' | 'm' => dot_takes_all = flag == 's',
            'q' if is_postgres => is_plain = true,
            'l' if !is_postgres => is_plain = true,
            _ => return Err(format!("there is no flag `{flag}`")),
        }
    }
    let sees_lines = is_postgres && !dot_takes_all;
    let body = if is_plain { pattern.chars().map(plain).collect() } else { normalized(pattern, dialect, sees_lines)? };
    if let Err(PatternError::Syntax(reason)) = Automaton::check(&body) {
        return Err(reason);
    }
    let on = [(ignores_case, "i"), (dot_takes_all, "s"), (sees_lines, "m")];
    let group = format!("(?{}:{body})", on.map(|(is_on, flag)| if is_on { flag } else { "" }).concat());
    Ok(if dialect == Dialect::DuckDbWhole { format!(r"\A{group}\z") } else { group })
}

/// A pattern of `SIMILAR TO` as one of PostgreSQL's regular expressions.
fn from_similar(pattern: &str, escape: Option<char>) -> String {
    let (mut normal, mut characters, mut depth) = (String::new(), pattern.chars().peekable(), 0);
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => {
                normal.extend(characters.next().into_iter().flat_map(|next| ['\\', next]))
            }
            '\\' => normal += r"\\",
            '[' if depth == 0 || characters.peek() == Some(&':') => {
                depth += 1;
                normal.push('[');
                normal.extend(['^', ']'].map(|first| characters.next_if_eq(&first)).into_iter().flatten());
            }
            _ if depth > 0 => {
                depth -= i32::from(character == ']');
                normal.push(character);
            }
            '%' => normal += ".*",
            '_' => normal += ".",
            '(' => normal += "(?:",
            '.' | '^' | '$' => normal += &plain(character),
            _ => normal.push(character),
        }
    }
    format!("^(?:{normal})$")
}
