//! How alike two texts are, character by character. A thread holds both in its private memory, which limits their length.

use super::signature::Parameter;
use super::signature::Takes::Text;
use super::{Entry, Primitive, formula, named};
use crate::build::fluent;
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Expr, Prim, Space};
use crate::lower::context::{Context, View, count_bytes};
use crate::lower::expr::Site;
use crate::lower::expr::strings::string_of;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, character_len, position};
use crate::node::{Type, Value};

/// In characters, as in PostgreSQL. The primitives ignore any more.
const LONGEST: u32 = 255;
const PAIR: &[Parameter] = &[Text.named("text"), Text.named("other")];
/// Winkler's bonus goes to similarities above the first, and is the second for each of so many equal first characters.
const BONUS: (f64, f64, u32) = (0.7, 0.1, 4);

pub const ENTRIES: &[Entry] = &[
    formula(
        "levenshtein editdist3",
        PAIR,
        "The fewest characters to insert, delete or replace. For these three, a text has at most 255.",
        |args| limited(args, args[0].call(named("levenshtein"), Type::Int32, [args[1]])),
    )
    .around(&LEVENSHTEIN),
    formula("jaro_similarity", PAIR, "From 0 to 1, by the characters that they share nearby.", |args| {
        jaro_of(args, false)
    })
    .around(&JARO),
    formula("jaro_winkler_similarity", PAIR, "The same, with a bonus for a common start.", |args| jaro_of(args, true)),
];

fn limited<'a>(texts: &[fluent::Expr<'a>], result: fluent::Expr<'a>) -> fluent::Expr<'a> {
    let are_short = result.cx.all(texts.iter().map(|text| text.characters().le(i128::from(LONGEST))));
    result.provided(are_short, "texts that are compared for similarity may have at most 255 characters")
}

fn jaro_of<'a>(args: &[fluent::Expr<'a>], has_bonus: bool) -> fluent::Expr<'a> {
    limited(args, args[0].call(named("jaro_similarity"), Type::Float64, [args[1], args[0].cx.literal(has_bonus)]))
}

fn characters_of(it: &Values) -> Outcome<[Vec<char>; 2]> {
    Ok([it.text(0)?, it.text(1)?].map(|text| text.chars().take(LONGEST as usize).collect()))
}

/// A private array of a text's characters, each as its bytes, and their number.
fn unpacked(k: &mut Context, text: &View) -> (Expr, Expr) {
    let characters = k.array("characters", Prim::U32, LONGEST, Space::Private);
    let (count, at) = (k.variable("count", position(0)), k.variable("at", position(0)));
    k.repeat(|k| {
        k.leave_if(at.at_least(&text.len) | count.equals(i128::from(LONGEST)));
        let word = k.bind("word", text.bytes.word_at(&at).to(Prim::U32));
        let len = k.bind("character_len", character_len(&(&word & 0xFF)));
        k.store(&characters, &count, word << (position(32) - &len * 8));
        k.set(&at, at.get() + len);
        k.set(&count, count.get() + 1);
    });
    (characters, k.bind("all", count.get()))
}

/// Both operands as [`unpacked`], and whether they are valid.
fn operands(k: &mut Lowerer, it: &Site) -> ([(Expr, Expr); 2], Expr) {
    let [(a, a_valid), (b, b_valid)] = [0, 1].map(|at| string_of(k, it.operands[at]));
    let both = [unpacked(k, &a), unpacked(k, &b)];
    count_bytes(k, &(&both[0].1 * &both[1].1));
    (both, a_valid & b_valid)
}

/// `[text, other]`
const LEVENSHTEIN: Primitive =
    Primitive { prove: |it| it.count(), ..Primitive::new("levenshtein", &["ss e"], eval_levenshtein, levenshtein) };

fn eval_levenshtein(it: &Values) -> Outcome {
    let [a, b] = characters_of(it)?;
    let mut row: Vec<_> = (0..=b.len() as i128).collect();
    for own in &a {
        let above = row.clone();
        row[0] += 1;
        for (at, other) in b.iter().enumerate() {
            row[at + 1] = (above[at] + i128::from(own != other)).min(above[at + 1].min(row[at]) + 1);
        }
    }
    Ok(Value::Exact(row[b.len()]))
}

fn levenshtein(k: &mut Lowerer, it: &Site) -> Val {
    let ([(a, a_len), (b, b_len)], valid) = operands(k, it);
    // The distances from what has been read of the first text to each start of the second that is not empty.
    let row = k.array("distances", Prim::U8, LONGEST, Space::Private);
    k.stride("column", position(0), &b_len, 1, |k, column| k.store(&row, &column, (&column + 1).to(Prim::U8)));
    let left = k.variable("distance", b_len.clone());
    k.stride("line", position(0), a_len, 1, |k, line| {
        let (own, diagonal) = (k.bind("own", a.at(&line)), k.variable("diagonal", line.clone()));
        k.set(&left, line + 1);
        k.stride("column", position(0), &b_len, 1, |k, column| {
            let above = k.bind("above", row.at(&column).to(Prim::U32));
            let replaced = diagonal.get() + own.not_equals(b.at(&column)).to(Prim::U32);
            k.set(&left, replaced.lesser(left.lesser(&above) + 1));
            k.store(&row, column, left.to(Prim::U8));
            k.set(&diagonal, above);
        });
    });
    Val::number(left.get(), valid)
}

/// `[text, other, has_bonus]`. It is 0 if they share nothing, also if both are empty.
const JARO: Primitive = Primitive::new("jaro_similarity", &["sse f"], eval_jaro, jaro).never_failing();

fn eval_jaro(it: &Values) -> Outcome {
    let [a, b] = characters_of(it)?;
    let (reach, mut is_taken) = ((a.len().max(b.len()) / 2).max(1) - 1, vec![false; b.len()]);
    let mut take = |at: usize| {
        let found = (at.saturating_sub(reach)..b.len().min(at + reach + 1)).find(|&it| !is_taken[it] && b[it] == a[at]);
        found.inspect(|&it| is_taken[it] = true).map(|_| a[at])
    };
    let shared: Vec<_> = (0..a.len()).filter_map(&mut take).collect();
    let theirs = b.iter().zip(is_taken).filter(|(_, is_taken)| *is_taken);
    let swaps = shared.iter().zip(theirs).filter(|(own, (other, _))| own != other).count() / 2;
    let [count, a_len, b_len, in_order] = [shared.len(), a.len(), b.len(), shared.len() - swaps].map(|it| it as f64);
    let plain = if shared.is_empty() { 0.0 } else { (count / a_len + count / b_len + in_order / count) / 3.0 };
    let start = a.iter().zip(&b).take(BONUS.2 as usize).take_while(|(own, other)| own == other).count() as f64;
    Ok(Value::float(if it.exact(2)? == 1 && plain > BONUS.0 { plain + start * BONUS.1 * (1.0 - plain) } else { plain }))
}

fn jaro(k: &mut Lowerer, it: &Site) -> Val {
    let ([(a, a_len), (b, b_len)], valid) = operands(k, it);
    let (has_bonus, _) = crate::lower::expr::arithmetic::bounded(k, it.operands[2]);
    let [start, count, next, unequal] =
        ["start", "shared", "next", "unequal"].map(|name| k.variable(name, position(0)));
    k.stride("at", position(0), a_len.lesser(&b_len).lesser(i128::from(BONUS.2)), 1, |k, at| {
        k.leave_if(a.at(&at).not_equals(b.at(&at)));
        k.set(&start, at + 1);
    });
    let is_taken = k.array("is_taken", Prim::Bool, LONGEST, Space::Private);
    k.stride("at", position(0), &b_len, 1, |k, at| k.store(&is_taken, at, Expr::bool(false)));
    let reach = k.bind("reach", (a_len.greater(&b_len) / 2).greater(1) - 1);
    // The shared characters gather at the start of the first array.
    k.stride("at", position(0), &a_len, 1, |k, at| {
        let own = k.bind("own", a.at(&at));
        k.stride("near", at.greater(&reach) - &reach, (&at + &reach + 1).lesser(&b_len), 1, |k, near| {
            k.when(!is_taken.at(&near) & b.at(&near).equals(&own), |k| {
                k.store(&is_taken, &near, Expr::bool(true));
                k.store(&a, &count, &own);
                k.set(&count, count.get() + 1);
                k.leave();
            })
        });
    });
    k.stride("at", position(0), &b_len, 1, |k, at| {
        k.when(is_taken.at(&at), |k| {
            k.set(&unequal, unequal.get() + a.at(&next).not_equals(b.at(at)).to(Prim::U32));
            k.set(&next, next.get() + 1);
        })
    });
    let share = |part: &Expr, whole: &Expr| part.to(Prim::F64) / whole.greater(1).to(Prim::F64);
    let in_order = count.get() - unequal.get() / 2;
    let plain = k.bind("similarity", (share(&count, &a_len) + share(&count, &b_len) + share(&in_order, &count)) / 3);
    let [least, each, one] = [BONUS.0, BONUS.1, 1.0].map(|it| Expr::float(Prim::F64, it));
    let raised = &plain + start.to(Prim::F64) * each * (one - &plain);
    Val::number((has_bonus.value.to(Prim::Bool) & plain.above(least)).select(&raised, plain), valid)
}
