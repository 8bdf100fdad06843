//! Regular expressions and `SIMILAR TO`, rewritten into the syntax that [`Automaton`] takes.

use datafusion_expr::Like;

use crate::frontend::translate::scope::Scope;
use crate::frontend::translate::{Translator, Typed};
use crate::kernel::{Automaton, PatternError};
use crate::node::{Function, NodeId, Op, Scalar, Type};
use crate::{Error, Result};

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
fn rewritten(pattern: &str, flags: &str, dialect: Dialect) -> Result<String, String> {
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
fn from_similar(pattern: &str, escape: char) -> String {
    let (mut normal, mut characters, mut depth) = (String::new(), pattern.chars().peekable(), 0);
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => normal.extend(characters.next().into_iter().flat_map(|next| ['\\', next])),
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

impl Translator<'_> {
    /// Nothing unless one of them has this name, and takes so many arguments.
    pub fn pattern_call(&mut self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        let dialect = match name {
            "regexp_like" => Dialect::Postgres,
            "regexp_matches" => Dialect::DuckDb,
            "regexp_full_match" => Dialect::DuckDbWhole,
            _ => return Ok(None),
        };
        let flags = match arguments {
            [_, _] => Some(String::new()),
            [_, _, flags] => self.constant_text(flags, "a regular expression with a flag")?,
            _ => return Ok(None),
        };
        let node = match flags {
            Some(flags) => self.search(arguments[0].clone(), &arguments[1], &flags, dialect)?,
            None => self.dag.literal(Scalar::null(Type::Bool)),
        };
        Ok(Some(self.typed(node)))
    }

    pub fn search(&mut self, text: Typed, pattern: &Typed, flags: &str, dialect: Dialect) -> Result<NodeId> {
        let pattern = self.constant_text(pattern, "a regular expression")?;
        self.matches(text, pattern.map(|pattern| rewritten(&pattern, flags, dialect)))
    }

    pub fn similar_to(&mut self, like: &Like, scope: &Scope) -> Result<NodeId> {
        let (text, pattern) = (self.expression(&like.expr, scope)?, self.expression(&like.pattern, scope)?);
        let pattern = self.constant_text(&pattern, "a pattern of SIMILAR TO")?;
        let pattern = pattern.map(|pattern| from_similar(&pattern, like.escape_char.unwrap_or('\\')));
        self.matches(
            text,
            pattern.map(|it| rewritten(&it, if like.case_insensitive { "i" } else { "" }, Dialect::Postgres)),
        )
    }

    fn matches(&mut self, text: Typed, pattern: Option<Result<String, String>>) -> Result<NodeId> {
        let text = self.text(text)?.node;
        let Some(pattern) = pattern else { return Ok(self.dag.literal(Scalar::null(Type::Bool))) };
        match pattern.map_err(PatternError::Syntax).and_then(|pattern| Automaton::new(&pattern).map(|_| pattern)) {
            Ok(pattern) => {
                let pattern = self.dag.literal(pattern.as_str());
                Ok(self.dag.add(Op::Call(Function::Matches, Type::Bool), [text, pattern]))
            }
            Err(PatternError::Syntax(reason)) => self.invalid(format!("the pattern cannot be used: {reason}")),
            Err(PatternError::TooLarge) => Err(Error::Limit(format!(
                "the automaton of a regular expression is too large: the limit is {} states; lower its counts of \
                 repeats, or split it",
                Automaton::MOST_STATES
            ))),
        }
    }
}
