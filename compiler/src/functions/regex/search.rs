//! The primitives that find the matches of a regular expression. The automaton is an argument of the kernel.
//!
//! Each has the operands `[text, query, ...]`, of which the second is the literal text of a [`Query`].

use std::fmt;
use std::rc::Rc;

use itertools::Itertools;

use crate::analysis::Proof;
use crate::eval::scalar::WRONG_OPERANDS;
use crate::eval::{Outcome, Values};
use crate::functions::Primitive;
use crate::functions::pieces::{Emit, Piece, built_if, list_of_texts, measure, write_pieces};
use crate::kernel::{Build, Expr, Preference, Prim, Search, Space, TaggedAutomaton, Ty, Variable};
use crate::lower::context::{Context, View, count_bytes};
use crate::lower::expr::strings::string_of;
use crate::lower::expr::{Site, known_text};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, position, word_of};
use crate::node::Value;

const NOWHERE: u32 = TaggedAutomaton::NOWHERE;
const PREFERENCES: [(Preference, &str); 3] =
    [(Preference::First, "first"), (Preference::Longest, "longest"), (Preference::Shortest, "shortest")];

/// Which matches of a pattern are wanted, and which of their groups.
#[derive(Clone)]
pub struct Query {
    pub pattern: String,
    pub preference: Preference,
    /// How many matches are passed over.
    pub skipped: u32,
    /// Whether all the matches after those are wanted, or only the first.
    pub takes_all: bool,
    /// Whether an empty match at the end of another counts.
    pub counts_adjacent: bool,
    pub groups: Vec<usize>,
}

/// As a plan holds it, such as `longest 0 all adjacent 2,1 (a)(b)`.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let preference = PREFERENCES.iter().find(|it| it.0 == self.preference).map_or("", |it| it.1);
        let count = if self.takes_all { "all" } else { "one" };
        let empties = if self.counts_adjacent { "adjacent" } else { "apart" };
        write!(f, "{preference} {} {count} {empties} {} {}", self.skipped, self.groups.iter().format(","), self.pattern)
    }
}

impl Query {
    /// For the whole of the first match. Of those that follow, it would count as PostgreSQL or as Rust does.
    pub fn new(pattern: &str, preference: Preference) -> Self {
        let counts_adjacent = preference != Preference::First;
        Self { pattern: pattern.into(), preference, skipped: 0, takes_all: false, counts_adjacent, groups: vec![] }
    }

    fn parse(text: &str) -> Option<Self> {
        let (preference, skipped, count, empties, groups, pattern) = text.splitn(6, ' ').collect_tuple()?;
        Some(Self {
            pattern: pattern.into(),
            preference: PREFERENCES.iter().find(|it| it.1 == preference)?.0,
            skipped: skipped.parse().ok()?,
            takes_all: count == "all",
            counts_adjacent: empties == "adjacent",
            groups: groups.split_terminator(',').map(|group| group.parse().ok()).collect::<Option<_>>()?,
        })
    }

    pub fn search(&self) -> Search {
        let repeats = self.takes_all || self.skipped > 0;
        Search { pattern: self.pattern.clone(), preference: self.preference, repeats, groups: self.groups.clone() }
    }
}

/// A query with its automaton.
struct Finder(Query, Rc<TaggedAutomaton>);

/// The start and the end of the whole match, and then of each of the query's groups.
type Spans<T> = Vec<[T; 2]>;

impl Finder {
    fn parse(text: &str) -> Option<Self> {
        let query = Query::parse(text)?;
        TaggedAutomaton::of(&query.search()).ok().map(|automaton| Self(query, automaton))
    }

    fn of_site(k: &Context, it: &Site) -> Self {
        Self::parse(&known_text(k, it.operands[1])).expect("a plan's patterns have been checked")
    }

    fn spans<T: Clone>(&self, tags: &[T]) -> Spans<T> {
        let first_tag = |group| 2 * self.1.groups.iter().position(|own| own == group).unwrap_or(0);
        [0].iter().chain(&self.0.groups).map(first_tag).map(|at| [tags[at].clone(), tags[at + 1].clone()]).collect()
    }

    /// Runs `visit` on each match that is wanted.
    fn for_each(&self, k: &mut Context, text: &View, visit: impl FnOnce(&mut Context, Spans<Expr>)) {
        let Self(query, automaton) = self;
        let (table, dead) = (Table::new(k, automaton), i128::from(TaggedAutomaton::DEAD));
        let (state, at) = (k.variable("state", position(TaggedAutomaton::START)), k.variable("at", position(0)));
        let tags = (0..2 * automaton.groups.len()).map(|_| k.variable("tag", position(NOWHERE))).collect_vec();
        let skipped = if query.skipped > 0 { k.number("skipped", Prim::U32, query.skipped) } else { position(0) };
        let (seen, last_end) = (k.variable("matches", position(0)), k.variable("last_end", position(NOWHERE)));
        k.repeat(|k| {
            let restart = k.variable("restart", position(0));
            k.repeat(|k| {
                let word = word_of(k, &text.bytes, &text.len, &at);
                let (word, word_end) = (k.variable("word", word), k.bind("word_end", at.get() + 8));
                k.repeat(|k| {
                    let column = table.columns.at(word.to(Prim::U32) & 0xFF).to(Prim::U32);
                    let column = at.below(&text.len).select(&column, &table.width - 1);
                    let step = k.bind("step", table.steps.at(state.get() * &table.width + column));
                    k.when(step.above(0xFFFF), |k| table.act(k, &step >> 16, &at, &restart, &tags));
                    k.set(&state, step & 0xFFFF);
                    k.set(&word, word.get() >> 8);
                    k.set(&at, at.get() + 1);
                    k.leave_if(state.equals(dead) | at.equals(word_end));
                });
                let cancelled = count_bytes(k, &position(8));
                k.when(cancelled.clone(), |k| k.set(&restart, 0));
                k.leave_if(state.equals(dead) | cancelled);
            });
            k.leave_if(restart.equals(0));
            let spans = self.spans(&tags.iter().map(|tag| tag.get()).collect_vec());
            if !query.search().repeats {
                visit(k, spans);
                return k.leave();
            }
            k.when(Expr::bool(query.counts_adjacent) | tags[1].not_equals(&last_end), |k| {
                k.when(seen.at_least(&skipped), |k| visit(k, spans));
                k.set(&seen, seen.get() + 1);
            });
            k.leave_if(Expr::bool(!query.takes_all) & seen.above(&skipped));
            k.set(&state, restart.get() - 1);
            k.set(&at, &tags[1]);
            k.set(&last_end, &tags[1]);
        });
    }

    /// The one match that is wanted. Without one, every position is [`NOWHERE`].
    fn find(&self, k: &mut Context, text: &View) -> Spans<Expr> {
        let mut new = || ["start", "end"].map(|name| k.variable(name, position(NOWHERE)));
        let found = (0..=self.0.groups.len()).map(|_| new()).collect_vec();
        self.for_each(k, text, |k, spans| {
            found.iter().flatten().zip(spans.into_iter().flatten()).for_each(|(kept, tag)| k.set(kept, tag))
        });
        found.iter().map(|span| span.each_ref().map(|it| it.get())).collect()
    }
}

/// An automaton in a kernel.
struct Table {
    columns: Expr,
    width: Expr,
    steps: Expr,
    actions: Expr,
    registers: Expr,
}

impl Table {
    fn new(k: &mut Context, automaton: &TaggedAutomaton) -> Self {
        let steps = automaton.steps.iter().flat_map(|step| step.to_le_bytes()).collect_vec();
        let actions = automaton.actions.iter().flat_map(|word| word.to_le_bytes()).collect_vec();
        // The size is rounded up, so that most patterns share a kernel.
        let registers =
            k.array("registers", Prim::U32, automaton.registers.next_multiple_of(16) as u32, Space::Private);
        k.store(&registers, i128::from(TaggedAutomaton::UNSET), position(NOWHERE));
        Self {
            columns: k.constant_bytes("byte_columns", &automaton.columns),
            width: k.number("width", Prim::U32, automaton.width as u64),
            steps: k.constant_bytes("steps", &steps).reinterpret(Ty::Ptr(Prim::U32)),
            actions: k.constant_bytes("actions", &actions).reinterpret(Ty::Ptr(Prim::U16)),
            registers,
        }
    }

    /// Does the action that starts at `first`, as [`TaggedAutomaton::actions`] says.
    fn act(&self, k: &mut Context, first: Expr, at: &Expr, restart: &Variable, tags: &[Variable]) {
        let next = k.variable("action", first);
        let word = |ahead: i128| self.actions.at(next.get() + ahead).to(Prim::U32);
        k.store(&self.registers, i128::from(TaggedAutomaton::HERE), at);
        k.when(word(0).not_equals(0), |k| {
            k.set(restart, word(0));
            (1..).zip(tags).for_each(|(ahead, tag)| k.set(tag, self.registers.at(word(ahead))));
            k.set(&next, next.get() + tags.len() as i128);
        });
        let moves = k.bind("moves", word(1));
        k.stride("number", position(0), moves, 1, |k, _| {
            k.set(&next, next.get() + 2);
            k.store(&self.registers, word(0), self.registers.at(word(1)));
        });
    }
}

/// The matches that the interpreter's operands ask for.
fn wanted(it: &Values) -> Outcome<Vec<Spans<u32>>> {
    let finder = Finder::parse(it.text(1)?).ok_or(WRONG_OPERANDS)?;
    let Finder(query, automaton) = &finder;
    let all = automaton.matches(it.bytes(0)?).dedup_by(|a, b| !query.counts_adjacent && a[1] == b[1]);
    let wanted = all.skip(query.skipped as usize).take(if query.takes_all { usize::MAX } else { 1 });
    Ok(wanted.map(|tags| finder.spans(&tags)).collect())
}

/// The span of the last of the query's groups, or else of the whole match, if it was found.
fn last_span(it: &Values) -> Outcome<Option<[u32; 2]>> {
    Ok(wanted(it)?.first().and_then(|spans| spans.last().copied()).filter(|span| span[1] != NOWHERE))
}

/// A group that has no part in a match is empty.
fn part_of(k: &mut Context, text: &View, [start, end]: &[Expr; 2]) -> View {
    let is_found = k.bind("is_found", end.not_equals(i128::from(NOWHERE)));
    let bytes = k.bind("group", text.bytes.offset(is_found.select(start, 0)));
    View { bytes, len: k.bind("group_len", is_found.select(&(end - start), 0)), ..text.clone() }
}

/// The text of the query's one group, or NULL if there is no match or the group has no part in it.
pub const EXTRACT: Primitive =
    Primitive { prove: |_| Proof::MAY_BE_NULL, ..Primitive::new("regexp_extract", &["ss s"], eval_extract, extract) };

fn eval_extract(it: &Values) -> Outcome {
    let text = it.bytes(0)?;
    Ok(last_span(it)?.map_or(Value::Null, |[start, end]| Value::bytes(&text[start as usize..end as usize])))
}

fn extract(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), finder) = (string_of(k, it.operands[0]), Finder::of_site(k, it));
    let span = &finder.find(k, &text)[finder.0.groups.len()];
    Val { data: Data::View(part_of(k, &text, span)), valid: valid & span[1].not_equals(i128::from(NOWHERE)) }
}

/// The text before the query's one group, or NULL as for [`EXTRACT`].
pub const BEFORE: Primitive =
    Primitive { prove: |_| Proof::MAY_BE_NULL, ..Primitive::new("regexp_instr", &["ss s"], eval_before, before) };

fn eval_before(it: &Values) -> Outcome {
    let text = it.bytes(0)?;
    Ok(last_span(it)?.map_or(Value::Null, |[start, _]| Value::bytes(&text[..start as usize])))
}

fn before(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), finder) = (string_of(k, it.operands[0]), Finder::of_site(k, it));
    let [start, end] = &finder.find(k, &text)[finder.0.groups.len()];
    let is_found = k.bind("is_found", end.not_equals(i128::from(NOWHERE)));
    Val { data: Data::View(View { len: is_found.select(start, 0), ..text }), valid: valid & is_found }
}

/// The list of the query's one group in each match.
pub const EXTRACT_ALL: Primitive = Primitive {
    builds_string: true,
    ..Primitive::new("regexp_extract_all", &["ss ."], eval_extract_all, extract_all).never_failing()
};

fn eval_extract_all(it: &Values) -> Outcome {
    let text = it.bytes(0)?;
    let group = |spans: &Spans<u32>| spans.last().and_then(|&[start, end]| text.get(start as usize..end as usize));
    Ok(Value::of_parts(it.ty, &wanted(it)?.iter().map(|it| group(it).map_or(Value::Null, Value::bytes)).collect_vec()))
}

fn extract_all(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), finder) = (string_of(k, it.operands[0]), Finder::of_site(k, it));
    list_of_texts(k, it.node, valid, &|k, push| {
        finder.for_each(k, &text, |k, spans| {
            let span = &spans[finder.0.groups.len()];
            let group = Data::View(part_of(k, &text, span));
            push(k, &Val { data: group, valid: span[1].not_equals(i128::from(NOWHERE)) });
        })
    })
}

/// The list of the parts between the matches. An empty match does not count at an end of the text, nor after another.
pub const SPLIT: Primitive = Primitive {
    builds_string: true,
    ..Primitive::new("regexp_split_to_array", &["ss ."], eval_split, split).never_failing()
};

fn eval_split(it: &Values) -> Outcome {
    let (text, mut parts, mut from) = (it.bytes(0)?, vec![], 0);
    for [start, end] in wanted(it)?.iter().map(|spans| spans[0].map(|at| at as usize)) {
        if start < text.len() && end > from {
            parts.push(Value::bytes(&text[std::mem::replace(&mut from, end)..start]));
        }
    }
    parts.push(Value::bytes(&text[from..]));
    Ok(Value::of_parts(it.ty, &parts))
}

fn split(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), finder) = (string_of(k, it.operands[0]), Finder::of_site(k, it));
    list_of_texts(k, it.node, valid, &|k, push| {
        let from = k.variable("from", position(0));
        let push_until = |k: &mut Context, end: &Expr| {
            let part = Data::View(part_of(k, &text, &[from.get(), end.clone()]));
            push(k, &Val { data: part, valid: Expr::bool(true) });
        };
        finder.for_each(k, &text, |k, spans| {
            let [start, end] = &spans[0];
            k.when(start.below(&text.len) & end.above(&from), |k| {
                push_until(k, start);
                k.set(&from, end);
            })
        });
        push_until(k, &text.len);
    })
}

/// The number of matches.
pub const COUNT: Primitive =
    Primitive { prove: |it| it.count(), ..Primitive::new("regexp_count", &["ss e"], eval_count, count) };

fn eval_count(it: &Values) -> Outcome {
    it.fit(wanted(it)?.len() as i128)
}

fn count(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), finder) = (string_of(k, it.operands[0]), Finder::of_site(k, it));
    let count = k.variable("count", position(0));
    finder.for_each(k, &text, |k, _| k.set(&count, count.get() + 1));
    Val::number(count.get(), valid)
}

/// `[text, query, string, ...]`: each match gives way to those strings, with one of the query's groups between each two.
pub const REPLACE: Primitive = Primitive {
    builds_string: true,
    ..Primitive::new("regexp_replace", &["ssss* s"], eval_replace, replace).never_failing()
};

fn eval_replace(it: &Values) -> Outcome {
    it.unless_quadratic()?;
    let (text, mut new, mut copied) = (it.bytes(0)?, vec![], 0);
    for spans in wanted(it)? {
        let before = [copied, spans[0][0]];
        for (at, &[start, end]) in [before].iter().chain(&spans[1..]).enumerate() {
            new.extend(text.get(start as usize..end as usize).unwrap_or_default());
            new.extend(it.bytes(2 + at)?);
        }
        copied = spans[0][1];
    }
    Ok(Value::bytes([&new, &text[copied as usize..]].concat()))
}

fn replace(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, mut valid), finder) = (string_of(k, it.operands[0]), Finder::of_site(k, it));
    let mut strings = vec![];
    for &operand in &it.operands[2..] {
        let (string, is_valid) = string_of(k, operand);
        valid = valid & is_valid;
        strings.push(string);
    }
    let valid = k.bind("all_valid", valid);
    let only = (!finder.0.takes_all).then(|| finder.find(k, &text));
    let is_found = k.variable("is_found", Expr::bool(false));
    let each = |k: &mut Context, emit: Emit| {
        let copied = k.variable("copied", position(0));
        let rewrite = |k: &mut Context, spans: Spans<Expr>| {
            let before = [copied.get(), spans[0][0].clone()];
            for (span, string) in [&before].into_iter().chain(&spans[1..]).zip(&strings) {
                for View { bytes, len, .. } in [part_of(k, &text, span), string.clone()] {
                    emit(k, Piece::Bytes(bytes, len));
                }
            }
            k.set(&copied, &spans[0][1]);
            k.set(&is_found, Expr::bool(true));
        };
        match &only {
            Some(spans) => k.when(spans[0][1].not_equals(i128::from(NOWHERE)), |k| rewrite(k, spans.clone())),
            None => finder.for_each(k, &text, rewrite),
        }
        emit(k, Piece::between(&text, &copied, &text.len));
    };
    let total = measure(k, &each);
    // Nothing is copied if nothing matches, or if the result is no more than one group.
    let mut kept = (text.clone(), !is_found.get());
    if let Some([_, span]) = only.as_deref() {
        let group = part_of(k, &text, span);
        let is_all = k.bind("is_all", is_found.get() & group.len.to(Prim::U64).equals(&total));
        let (bytes, len) = (is_all.select(&group.bytes, &text.bytes), is_all.select(&group.len, &text.len));
        kept = (View { bytes, len, ..group }, kept.1 | is_all);
    }
    let new = built_if(k, !kept.1, &kept.0, |k| write_pieces(k, it.node, valid.clone(), &total, &each));
    Val { data: Data::View(new), valid }
}
