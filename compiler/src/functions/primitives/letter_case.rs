//! Upper and lower case. Past ASCII a character is looked up in a sorted table, and its length in bytes may change.

use std::sync::LazyLock;

use super::Primitive;
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::context::{Context, View, in_slices};
use crate::lower::expr::Site;
use crate::lower::expr::strings::{build_checked, string_of};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, character_len, position};
use crate::node::{NodeId, Value};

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

/// The blocks past ASCII that hold no letters, but punctuation, symbols and emoji, by the first and the last of each.
const BETWEEN_WORDS: [(char, char); 6] = [
    ('\u{80}', '¿'),
    ('×', '×'),
    ('÷', '÷'),
    ('\u{2000}', '\u{2bff}'),
    ('\u{3000}', '\u{303f}'),
    ('\u{1f000}', '\u{1faff}'),
];

fn eval_initcap(it: &Values) -> Outcome {
    let is_between = |own: char| match own.is_ascii() {
        true => !own.is_ascii_alphanumeric(),
        false => BETWEEN_WORDS.iter().any(|&(first, last)| (first..=last).contains(&own)),
    };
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
    with_characters_changed(k, it.node, valid, &|k, visit| {
        for_each_character(k, &text, |k, character| {
            let changed = change(k, &character);
            visit(k, changed);
        })
    })
}

fn initcap(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), [lower, upper]) = (string_of(k, it.operands[0]), [false, true].map(|upper| changer(k, upper)));
    with_characters_changed(k, it.node, valid, &|k, visit| {
        let starts_word = k.variable("starts_word", Expr::bool(true));
        for_each_character(k, &text, |k, character| {
            let (small, capital) = (lower(k, &character), upper(k, &character));
            let changed = k.bind("changed", starts_word.select(&capital, small));
            // With the first byte highest, characters are in the order of their code points.
            let swapped = (0..4).fold(position(0), |high, at| (high << 8) | ((&character >> (8 * at)) & 0xFF));
            let swapped = k.bind("swapped", swapped);
            let is_within = |first: char, last: char| {
                let [first, last] = [first, last].map(|it| i128::from(packed(it).swap_bytes()));
                swapped.at_least(first) & swapped.at_most(last)
            };
            let is_sign = character.below(0x80) & !(is_within('0', '9') | is_within('a', 'z') | is_within('A', 'Z'));
            k.set(&starts_word, BETWEEN_WORDS.iter().fold(is_sign, |any, &(first, last)| any | is_within(first, last)));
            visit(k, changed);
        })
    })
}

/// A loop over the characters of a new text, each [`packed`].
type EachChanged<'a> = &'a dyn Fn(&mut Context, &dyn Fn(&mut Context, Expr));

fn with_characters_changed(k: &mut Context, node: NodeId, valid: Expr, each_changed: EachChanged) -> Val {
    let total = k.variable("new_len", Expr::zero(Prim::U64));
    let each = |k: &mut Context, visit: &dyn Fn(&mut Context, Expr, Expr)| {
        each_changed(k, &|k, changed| {
            let len = k.bind("changed_len", character_len(&(&changed & 0xFF)));
            visit(k, changed, len);
        });
    };
    each(k, &|k, _, len| k.set(&total, total.get() + len.to(Prim::U64)));
    build_checked(k, node, &total, valid, |k, to| {
        let written = k.variable("written", position(0));
        each(k, &|k, changed, len| {
            k.stride("at", position(0), &len, 1, |k, at| {
                k.store(to, written.get() + &at, (&changed >> (&at * 8)).to(Prim::U8))
            });
            k.set(&written, written.get() + len);
        });
    })
}

/// Runs `visit` on each character, which it gets [`packed`].
fn for_each_character(k: &mut Context, text: &View, visit: impl FnOnce(&mut Context, Expr)) {
    let at = k.variable("next", position(0));
    in_slices(k, &text.len, |k, _, end| {
        k.repeat(|k| {
            k.leave_if(at.at_least(end));
            let word = k.bind("word", text.bytes.word_at(&at).to(Prim::U32));
            let len = k.bind("character_len", character_len(&(&word & 0xFF)));
            let character = k.bind("character", word & (position(u32::MAX) >> (position(32) - &len * 8)));
            visit(k, character);
            k.set(&at, at.get() + len);
        })
    });
}

fn changed(k: &mut Context, character: &Expr, table: &Expr, count: u32, upper: bool) -> Expr {
    let (name, first) = if upper { ("to_upper", b'a') } else { ("to_lower", b'A') };
    k.call(name, [("character", character), ("table", table)], |k, [character, table]| {
        let is_letter = (&character - i128::from(first)).below(26);
        k.return_if(character.below(0x80), is_letter.select(&(&character ^ 0x20), &character));
        let found = k.variable("found", position(0));
        k.stride("step", position(0), i128::from(count.ilog2() + 1), 1, |k, step| {
            let tried =
                k.bind("tried", (found.get() + (position(1 << count.ilog2()) >> step)).lesser(i128::from(count - 1)));
            k.when(table.at(&tried * 2).at_most(&character), |k| k.set(&found, tried));
        });
        table.at(found.get() * 2).equals(&character).select(&table.at(found.get() * 2 + 1), &character)
    })
}
