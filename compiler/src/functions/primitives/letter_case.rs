//! Upper and lower case. Past ASCII a character is looked up in a sorted table, and its length in bytes may change.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, Hir, HirKind};

use super::Primitive;
use crate::eval::{Outcome, Values};
use crate::functions::pieces::{Piece, for_each_step, from_pieces};
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::context::{Context, View};
use crate::lower::expr::Site;
use crate::lower::expr::strings::string_of;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, character_len, position};
use crate::node::Value;

/// `[text]` in upper case if the setting is true, or else in lower. A character changes only if Unicode maps it to
/// exactly one other.
pub const CHANGE_CASE: Primitive<bool> = Primitive {
    builds_string: true,
    label: Some(|upper| if upper { "upper" } else { "lower" }.into()),
    ..Primitive::new("change_case", &["s s"], eval, change_case).never_failing()
};

/// `[text]`, with a character in upper case unless it follows a letter or a digit.
pub const INITCAP: Primitive =
    Primitive { builds_string: true, ..Primitive::new("initcap", &["s s"], eval_initcap, initcap).never_failing() };

/// The letters and digits, as the [`sortable`] first character of each run of them and the one after its last.
static WORD_EDGES: LazyLock<Vec<u32>> =
    LazyLock::new(|| match regex_syntax::parse(r"[\p{Alphabetic}\p{Nd}]").map(Hir::into_kind) {
        Ok(HirKind::Class(Class::Unicode(class))) => {
            class.iter().flat_map(|run| [sortable(run.start()), sortable(run.end()) + 1]).collect()
        }
        _ => unreachable!("the pattern is a class"),
    });

/// With the first byte highest, characters are in the order of their code points.
fn sortable(character: char) -> u32 {
    packed(character).swap_bytes()
}

fn eval_initcap(it: &Values) -> Outcome {
    let is_between = |own: char| WORD_EDGES.partition_point(|&edge| edge <= sortable(own)) % 2 == 0;
    let changed = |starts: &mut bool, own| Some(with_case(own, std::mem::replace(starts, is_between(own))));
    Ok(Value::bytes(it.text(0)?.chars().scan(true, changed).collect::<String>()))
}

fn eval(it: &Values<bool>) -> Outcome {
    Ok(Value::bytes(it.text(0)?.chars().map(|character| with_case(character, it.setting)).collect::<String>()))
}

fn with_case(character: char, upper: bool) -> char {
    let only = |mapped: &mut dyn Iterator<Item = char>| mapped.next().filter(|_| mapped.next().is_none());
    if upper { only(&mut character.to_uppercase()) } else { only(&mut character.to_lowercase()) }.unwrap_or(character)
}

/// No later character has another case.
const LAST_CASED: char = '\u{1ffff}';

/// A character's bytes as a number, the first lowest.
fn packed(character: char) -> u32 {
    let mut bytes = [0; 4];
    character.encode_utf8(&mut bytes);
    u32::from_le_bytes(bytes)
}

/// For lower case and then for upper: pairs of a packed character and what it becomes, in the order of the first.
static TABLES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    // These tests are quicker than changing the case. Letters in title case pass neither, and all come early.
    let may_change = |it: &char| *it < '\u{2000}' || it.is_lowercase() || it.is_uppercase();
    let cased: Vec<_> = ('\u{80}'..=LAST_CASED).filter(may_change).collect();
    [false, true].map(|upper| {
        let changes = cased.iter().map(|&character| [character, with_case(character, upper)].map(packed));
        let mut changes: Vec<_> = changes.filter(|[from, to]| from != to).collect();
        changes.sort_unstable();
        changes.into_iter().flatten().flat_map(u32::to_le_bytes).collect()
    })
});

/// Changes a [`packed`] character to one case.
fn changer(k: &mut Context, upper: bool) -> impl Fn(&mut Context, &Expr) -> Expr + use<> {
    let pairs = &TABLES[usize::from(upper)];
    let table = k.constant_bytes("cases", pairs).reinterpret(Ty::Ptr(Prim::U32));
    let (table, count) = (k.bind("cases", table), pairs.len() as u32 / 8);
    move |k, character| changed(k, character, &table, count, upper)
}

fn change_case(k: &mut Lowerer, it: &Site<bool>) -> Val {
    let ((text, valid), change) = (string_of(k, it.operands[0]), changer(k, it.setting));
    from_pieces(k, it.node, valid, &|k, emit| {
        for_each_character(k, &text, |k, character| {
            let changed = change(k, &character);
            emit(k, as_piece(changed));
        })
    })
}

fn initcap(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), [lower, upper]) = (string_of(k, it.operands[0]), [false, true].map(|upper| changer(k, upper)));
    let edges: Vec<_> = WORD_EDGES.iter().flat_map(|edge| edge.to_le_bytes()).collect();
    let edges = k.constant_bytes("word_edges", &edges).reinterpret(Ty::Ptr(Prim::U32));
    from_pieces(k, it.node, valid, &|k, emit| {
        let starts_word = k.variable("starts_word", Expr::bool(true));
        for_each_character(k, &text, |k, character| {
            let (small, capital) = (lower(k, &character), upper(k, &character));
            let changed = k.bind("changed", starts_word.select(&capital, small));
            let is_digit = (&character - i128::from(b'0')).below(10);
            k.set(&starts_word, !(is_digit | ((&character | 0x20) - i128::from(b'a')).below(26)));
            k.when(character.at_least(0x80), |k| {
                let swapped = (0..4).fold(position(0), |high, at| (high << 8) | ((&character >> (8 * at)) & 0xFF));
                let swapped = k.bind("swapped", swapped);
                let edge = last_at_most(k, WORD_EDGES.len() as u32, &swapped, |at| edges.at(at));
                k.set(&starts_word, (edge & 1).equals(1));
            });
            emit(k, as_piece(changed));
        })
    })
}

fn as_piece(character: Expr) -> Piece {
    let len = character_len(&(&character & 0xFF));
    Piece::Packed(character, len)
}

/// Runs `visit` on each character, which it gets [`packed`].
fn for_each_character(k: &mut Context, text: &View, visit: impl FnOnce(&mut Context, Expr)) {
    for_each_step(k, text, |k, at| {
        let word = k.bind("word", text.bytes.word_at(at).to(Prim::U32));
        let len = k.bind("character_len", character_len(&(&word & 0xFF)));
        let character = k.bind("character", word & (position(u32::MAX) >> (position(32) - &len * 8)));
        visit(k, character);
        len
    });
}

/// The position of the last of so many sorted keys that is at most `sought`, or else 0.
fn last_at_most(k: &mut impl Build, count: u32, sought: &Expr, key: impl FnOnce(&Expr) -> Expr) -> Expr {
    let found = k.variable("found", position(0));
    k.stride("step", position(0), i128::from(count.ilog2() + 1), 1, |k, step| {
        let tried =
            k.bind("tried", (found.get() + (position(1 << count.ilog2()) >> step)).lesser(i128::from(count - 1)));
        k.when(key(&tried).at_most(sought), |k| k.set(&found, tried));
    });
    found.get()
}

fn changed(k: &mut Context, character: &Expr, table: &Expr, count: u32, upper: bool) -> Expr {
    let (name, first) = if upper { ("to_upper", b'a') } else { ("to_lower", b'A') };
    k.call(name, [("character", character), ("table", table)], |k, [character, table]| {
        let is_letter = (&character - i128::from(first)).below(26);
        k.return_if(character.below(0x80), is_letter.select(&(&character ^ 0x20), &character));
        let found = last_at_most(k, count, &character, |at| table.at(at * 2));
        table.at(&found * 2).equals(&character).select(&table.at(found * 2 + 1), &character)
    })
}
