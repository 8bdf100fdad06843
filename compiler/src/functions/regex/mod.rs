//! The functions that extract, replace, count and locate the matches of a regular expression.

mod search;

use regex_syntax::ast::{self, Ast, RepetitionKind, RepetitionRange};
use regex_syntax::hir::{Hir, HirKind, Look};

pub use self::search::Query;
use super::pattern::{Dialect, refused_pattern, rewritten};
use super::signature::Parameter;
use super::signature::Takes::{Any, Text, Whole};
use super::text::TEXT;
use super::{Entry, named, scalar};
use crate::Result;
use crate::build::fluent::Expr;
use crate::build::nested::make_list;
use crate::build::operand::{as_text, as_whole, constant_text};
use crate::build::{Builder, Typed};
use crate::kernel::{PatternError, Preference, TaggedAutomaton};
use crate::node::{Scalar, Type, Value};

const PATTERN: Parameter = Text.named("pattern");
const START: Parameter = Whole.optional("start");
const NUMBER: Parameter = Whole.optional("number");
const FLAGS: Parameter = Text.optional("flags");
const GROUP: Parameter = Whole.optional("group");
const WITH_FLAGS: &[Parameter] = &[TEXT, PATTERN, FLAGS];

pub const ENTRIES: &[Entry] = &[
    scalar(
        "regexp_extract",
        &[TEXT, PATTERN, Any.optional("group"), FLAGS],
        "The first match or its group, or else the empty text, as in DuckDB.",
        |cx, args| or_null(extract(cx, args), cx, Type::Text),
    )
    .around(&search::EXTRACT),
    scalar(
        "regexp_substr",
        &[TEXT, PATTERN, START, NUMBER, FLAGS, GROUP],
        "The match of that number or its group, or else NULL. Also `substring(text FROM pattern)`, for the first group.",
        |cx, args| or_null(substr(cx, args), cx, Type::Text),
    ),
    scalar(
        "regexp_instr",
        &[TEXT, PATTERN, START, NUMBER, Whole.optional("after"), FLAGS, GROUP],
        "Where that starts, from 1, or else 0. If `after` is 1, the position after its end.",
        |cx, args| or_null(instr(cx, args), cx, Type::Int32),
    )
    .around(&search::BEFORE),
    scalar("regexp_count", &[TEXT, PATTERN, START, FLAGS], "The matches, which do not overlap.", |cx, args| {
        or_null(count(cx, args), cx, Type::Int32)
    })
    .around(&search::COUNT),
    scalar(
        "regexp_replace",
        &[TEXT, PATTERN, Text.named("new"), FLAGS],
        "The first match, or with the flag `g` all. In `new`, `\\1` to `\\9` are groups, `\\&` the match and `\\\\` a backslash.",
        |cx, args| or_null(replace(cx, args), cx, Type::Text),
    )
    .around(&search::REPLACE),
    scalar("regexp_match", WITH_FLAGS, "The list of the first match's groups, or of itself, or else NULL.", |cx, args| {
        or_null(groups(cx, args), cx, Type::list_of(Type::Text))
    }),
    scalar(
        "regexp_extract_all",
        &[TEXT, PATTERN, GROUP, FLAGS],
        "The list of the matches, or of that group in each, as in DuckDB.",
        |cx, args| or_null(extract_all(cx, args), cx, Type::list_of(Type::Text)),
    )
    .around(&search::EXTRACT_ALL),
    scalar("regexp_split_to_array", WITH_FLAGS, "The list of the parts between the matches.", |cx, args| {
        or_null(split(cx, args, Dialect::Postgres), cx, Type::list_of(Type::Text))
    })
    .around(&search::SPLIT),
    scalar("string_split_regex str_split_regex", WITH_FLAGS, "The same, with a pattern of DuckDB's.", |cx, args| {
        or_null(split(cx, args, Dialect::DuckDb), cx, Type::list_of(Type::Text))
    }),
];

impl Query {
    /// Its methods that give expressions need this to have passed.
    pub fn check(&self) -> Result<(), PatternError> {
        TaggedAutomaton::of(&self.search()).map(drop)
    }

    fn call<'a>(&self, name: &'static str, ty: Type, text: Expr<'a>, more: Vec<Expr<'a>>) -> Expr<'a> {
        text.call(named(name), ty, [text.cx.literal(self.to_string().as_str())].into_iter().chain(more))
    }

    /// The text of its one group, or of the whole match, or else NULL.
    pub fn extract<'a>(&self, text: Expr<'a>) -> Expr<'a> {
        self.call("regexp_extract", Type::Text, text, vec![])
    }

    /// The list of that in every match.
    pub fn extract_all<'a>(&self, text: Expr<'a>) -> Expr<'a> {
        self.call("regexp_extract_all", Type::list_of(Type::Text), text, vec![])
    }

    /// The text before the group that [`Self::extract`] gives.
    pub fn before<'a>(&self, text: Expr<'a>) -> Expr<'a> {
        self.call("regexp_instr", Type::Text, text, vec![])
    }

    pub fn count<'a>(&self, text: Expr<'a>) -> Expr<'a> {
        self.call("regexp_count", Type::Int32, text, vec![])
    }

    /// Puts the strings in the place of each match, with one of its groups between each two.
    pub fn replace<'a>(&self, text: Expr<'a>, strings: Vec<Expr<'a>>) -> Expr<'a> {
        self.call("regexp_replace", Type::Text, text, strings)
    }

    /// How many groups its pattern has, beside the whole match.
    pub fn groups_in_pattern(&self) -> usize {
        regex_syntax::parse(&self.pattern).map_or(0, |hir| hir.properties().explicit_captures_len())
    }
}

/// Why a call is not expanded.
enum Stop {
    /// A constant is NULL, or has been refused.
    Null,
    Error(crate::Error),
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Self {
        Self::Error(error)
    }
}

fn or_null(outcome: Result<Typed, Stop>, cx: &mut Builder, ty: Type) -> Result<Typed> {
    match outcome {
        Ok(value) => Ok(value),
        Err(Stop::Null) => Ok(cx.literal(Scalar::null(ty))),
        Err(Stop::Error(error)) => Err(error),
    }
}

fn flags_of(cx: &mut Builder, flags: Option<&Typed>) -> Result<String, Stop> {
    flags.map_or(Ok(String::new()), |it| constant_text(cx, it, "a regular expression with a flag")?.ok_or(Stop::Null))
}

/// A constant argument that is at least `least`, which is also its default.
fn whole(cx: &mut Builder, value: Option<&Typed>, least: u32, name: &str) -> Result<u32, Stop> {
    let Some(value) = value else { return Ok(least) };
    let node = as_whole(cx, value.clone(), "a regular expression")?;
    match cx.constant_value(node) {
        Some(Value::Exact(number)) if number >= least.into() => Ok(number.min(i32::MAX.into()) as u32),
        Some(Value::Exact(number)) => Ok(cx.invalid(format!("`{name}` must be at least {least}, not {number}"))?),
        Some(_) => Err(Stop::Null),
        None => {
            cx.lacking(format!("a regular expression whose `{name}` is not a constant"));
            Err(Stop::Null)
        }
    }
}

/// PostgreSQL takes the longest match, unless the first repeat is lazy and no alternatives lie around it.
fn preference_of(tree: &Ast) -> Option<Preference> {
    match tree {
        Ast::Alternation(_) => Some(Preference::Longest),
        Ast::Concat(concat) => concat.asts.iter().find_map(preference_of),
        Ast::Group(group) => preference_of(&group.ast),
        Ast::Repetition(repeat) => match repeat.op.kind {
            RepetitionKind::Range(RepetitionRange::Exactly(_)) => preference_of(&repeat.ast),
            _ => Some(if repeat.greedy { Preference::Longest } else { Preference::Shortest }),
        },
        _ => None,
    }
}

fn query_of(cx: &mut Builder, pattern: &Typed, flags: &str, dialect: Dialect) -> Result<Query, Stop> {
    let pattern = constant_text(cx, pattern, "a regular expression")?.ok_or(Stop::Null)?;
    let pattern = rewritten(&pattern, flags, dialect).map_err(|it| refused_pattern(cx, PatternError::Syntax(it)))?;
    let preference = match ast::parse::Parser::new().parse(&pattern) {
        Ok(tree) if dialect == Dialect::Postgres => preference_of(&tree).unwrap_or(Preference::Longest),
        _ => Preference::First,
    };
    Ok(Query::new(&pattern, preference))
}

/// Whether one of these groups could keep the text of an earlier turn of a repeat, which PostgreSQL forgets.
fn may_be_stale(hir: &Hir, groups: &[usize], is_repeated: bool) -> bool {
    let is_optional = match hir.kind() {
        HirKind::Repetition(repeat) => repeat.min == 0,
        kind => matches!(kind, HirKind::Alternation(_)),
    };
    let repeats = matches!(hir.kind(), HirKind::Repetition(repeat) if repeat.max != Some(1));
    match is_repeated && is_optional {
        true => has_group(hir, groups),
        false => hir.kind().subs().iter().any(|part| may_be_stale(part, groups, is_repeated || repeats)),
    }
}

fn has_group(hir: &Hir, groups: &[usize]) -> bool {
    matches!(hir.kind(), HirKind::Capture(group) if groups.contains(&(group.index as usize)))
        || hir.kind().subs().iter().any(|part| has_group(part, groups))
}

fn checked(cx: &mut Builder, query: Query) -> Result<Query, Stop> {
    query.check().map_err(|problem| refused_pattern(cx, problem))?;
    let is_stale = |hir: Hir| may_be_stale(&hir, &query.groups, false);
    if query.preference != Preference::First && regex_syntax::parse(&query.pattern).is_ok_and(is_stale) {
        cx.lacking("a group of a regular expression that some turns of a repeat leave out");
    }
    Ok(query)
}

/// The query of one of PostgreSQL's functions, the text from its start on, and the characters before that.
fn from_start(cx: &mut Builder, args: &[Typed], flags: Option<&Typed>) -> Result<(Query, Typed, i128), Stop> {
    let flags = flags_of(cx, flags)?;
    let query = query_of(cx, &args[1], &flags, Dialect::Postgres)?;
    let passed = i128::from(whole(cx, args.get(2), 1, "start")? - 1);
    if passed == 0 {
        return Ok((query, args[0].clone(), 0));
    }
    let sees_context = |hir: Hir| {
        let anchors = hir.properties().look_set().remove(Look::End);
        !anchors.is_empty() || hir.properties().minimum_len() == Some(0)
    };
    if regex_syntax::parse(&query.pattern).is_ok_and(sees_context) {
        cx.lacking("a start other than 1 for a pattern that has `^` or the edge of a word, or may match nothing");
    }
    Ok((query, cx.formula([args[0].node], |[text]| text.skip(passed)), passed))
}

fn extract(cx: &mut Builder, args: &[Typed]) -> Result<Typed, Stop> {
    let has_only_flags = args.len() == 3 && args[2].ty() == Type::Text;
    let (group, flags) = if has_only_flags { (None, args.get(2)) } else { (args.get(2), args.get(3)) };
    let (groups, flags) = (vec![whole(cx, group, 0, "group")? as usize], flags_of(cx, flags)?);
    let query = Query { groups, ..query_of(cx, &args[1], &flags, Dialect::DuckDb)? };
    let query = checked(cx, query)?;
    Ok(cx.formula([args[0].node], |[text]| query.extract(text).or_else("").only_if(text.is_valid())))
}

/// Narrows a query to one group of one match. In a pattern without groups, the first is the whole match.
fn narrowed(cx: &mut Builder, query: Query, number: Option<&Typed>, group: Option<&Typed>) -> Result<Query, Stop> {
    let (skipped, group) = (whole(cx, number, 1, "number")? - 1, whole(cx, group, 0, "group")? as usize);
    let group = if (group, query.groups_in_pattern()) == (1, 0) { 0 } else { group };
    checked(cx, Query { skipped, groups: vec![group], ..query })
}

fn substr(cx: &mut Builder, args: &[Typed]) -> Result<Typed, Stop> {
    let (query, text, _) = from_start(cx, args, args.get(4))?;
    let query = narrowed(cx, query, args.get(3), args.get(5))?;
    Ok(cx.formula([text.node], |[text]| query.extract(text)))
}

/// `substring(text FROM pattern)`
pub fn substring(cx: &mut Builder, text: Typed, pattern: Typed) -> Result<Typed> {
    let (text, one, flags) = (as_text(cx, text)?, cx.literal(1), cx.literal(""));
    or_null(substr(cx, &[text, pattern, one.clone(), one.clone(), flags, one]), cx, Type::Text)
}

fn instr(cx: &mut Builder, args: &[Typed]) -> Result<Typed, Stop> {
    let (query, text, passed) = from_start(cx, args, args.get(5))?;
    let (query, after) = (narrowed(cx, query, args.get(3), args.get(6))?, whole(cx, args.get(4), 0, "after")?);
    if after > 1 {
        return Ok(cx.invalid(format!("`after` must be 0 or 1, not {after}"))?);
    }
    Ok(cx.formula([text.node], |[text]| {
        let start = query.before(text).characters() + (passed + 1);
        let place = if after == 1 { start + query.extract(text).characters() } else { start };
        place.or_else(0).cast(Type::Int32).only_if(text.is_valid())
    }))
}

fn count(cx: &mut Builder, args: &[Typed]) -> Result<Typed, Stop> {
    let (query, text, _) = from_start(cx, args, args.get(3))?;
    let query = checked(cx, Query { takes_all: true, ..query })?;
    Ok(cx.formula([text.node], |[text]| query.count(text)))
}

fn groups(cx: &mut Builder, args: &[Typed]) -> Result<Typed, Stop> {
    let flags = flags_of(cx, args.get(2))?;
    let (whole, mut items) = (query_of(cx, &args[1], &flags, Dialect::Postgres)?, vec![]);
    for group in whole.groups_in_pattern().min(1)..=whole.groups_in_pattern() {
        let query = checked(cx, Query { groups: vec![group], ..whole.clone() })?;
        items.push(cx.formula([args[0].node], |[text]| query.extract(text)));
    }
    let (list, whole) = (make_list(cx, items)?, checked(cx, whole)?);
    Ok(cx.formula([list.node, args[0].node], |[list, text]| list.only_if(whole.extract(text).is_valid())))
}

fn extract_all(cx: &mut Builder, args: &[Typed]) -> Result<Typed, Stop> {
    let (group, flags) = (whole(cx, args.get(2), 0, "group")? as usize, flags_of(cx, args.get(3))?);
    let query = query_of(cx, &args[1], &flags, Dialect::DuckDb)?;
    if group > query.groups_in_pattern() {
        return Ok(cx.invalid(format!("the pattern has no group {group}"))?);
    }
    let query = checked(cx, Query { takes_all: true, counts_adjacent: true, groups: vec![group], ..query })?;
    Ok(cx.formula([args[0].node], |[text]| query.extract_all(text)))
}

fn split(cx: &mut Builder, args: &[Typed], dialect: Dialect) -> Result<Typed, Stop> {
    let flags = flags_of(cx, args.get(2))?;
    let query = query_of(cx, &args[1], &flags, dialect)?;
    let may_be_empty = |hir: Hir| hir.properties().minimum_len() == Some(0) && hir.kind() != &HirKind::Empty;
    if dialect == Dialect::DuckDb && regex_syntax::parse(&query.pattern).is_ok_and(may_be_empty) {
        cx.lacking("string_split_regex with a pattern that may match nothing");
    }
    let query = checked(cx, Query { takes_all: true, ..query })?;
    Ok(cx
        .formula([args[0].node], |[text]| query.call("regexp_split_to_array", Type::list_of(Type::Text), text, vec![])))
}

/// The plain strings of a replacement, and the group between each two.
fn replacement(cx: &Builder, written: &str) -> Result<(Vec<String>, Vec<usize>)> {
    let (mut strings, mut groups, mut plain, mut rest) = (vec![], vec![], String::new(), written.chars().peekable());
    while let Some(character) = rest.next() {
        match rest.next_if(|next| character == '\\' && matches!(next, '0'..='9' | '&' | '\\')) {
            None | Some('\\') => plain.push(character),
            Some('0') => return cx.invalid("\\0 is plain text in PostgreSQL, and \\& is the whole match"),
            Some(group) => {
                strings.push(std::mem::take(&mut plain));
                groups.push(group.to_digit(10).unwrap_or(0) as usize);
            }
        }
    }
    strings.push(plain);
    Ok((strings, groups))
}

fn replace(cx: &mut Builder, args: &[Typed]) -> Result<Typed, Stop> {
    let flags = flags_of(cx, args.get(3))?;
    let query = query_of(cx, &args[1], &flags.replace('g', ""), Dialect::Postgres)?;
    let (strings, groups) = match cx.constant_value(args[2].node) {
        Some(Value::Bytes(written)) => replacement(cx, &String::from_utf8_lossy(&written))?,
        Some(_) => return Err(Stop::Null),
        None => Default::default(),
    };
    let query = checked(cx, Query { takes_all: flags.contains('g'), groups, ..query })?;
    Ok(cx.formula([args[0].node, args[2].node], |[text, new]| {
        if strings.is_empty() {
            let complaint = "a replacement that is not a constant must have no backslash";
            return query.replace(text, vec![new.provided(!new.like(&["", "\\", ""]), complaint)]);
        }
        query.replace(text, strings.iter().map(|plain| text.cx.literal(plain.as_str())).collect())
    }))
}
