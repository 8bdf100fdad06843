//! `LIKE`. A constant pattern without `_` becomes a search for each of its pieces; any other is interpreted.

use super::Primitive;
use super::strings::character_starts;
use crate::eval::scalar::boolean;
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Builder, Expr, Prim};
use crate::lower::context::{BYTES_PER_POLL, Context, View, count_bytes, reads_cancelled};
use crate::lower::expr::search::{NOT_FOUND, SHORT_PART, skip_past, skip_past_short};
use crate::lower::expr::strings::string_of;
use crate::lower::expr::{Site, string_literal};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, bytes_equal, skip_characters, strings_equal};
use crate::node::{Op, Scalar, Value};

/// `[text, pattern]`. `_` is one character. A backslash makes the next character plain; at the end of the pattern it
/// stands for itself.
pub const LIKE: Primitive = Primitive::new("like", &["ss e"], eval, like).never_failing();

fn eval(it: &Values) -> Outcome {
    it.unless_quadratic()?;
    Ok(boolean(is_like(it.bytes(0)?, it.bytes(1)?)))
}

fn is_like(text: &[u8], pattern: &[u8]) -> bool {
    let next_character = |at: usize| character_starts(&text[at + 1..]).next().map_or(text.len(), |len| at + 1 + len);
    // After a mismatch only the latest `%` needs to take one more character.
    let (mut at, mut step, mut retry) = (0, 0, None);
    while at < text.len() {
        let escaped = usize::from(pattern.get(step) == Some(&b'\\') && step + 1 < pattern.len());
        match (pattern.get(step), retry) {
            (Some(b'%'), _) => (step, retry) = (step + 1, Some((at, step + 1))),
            (Some(b'_'), _) => (at, step) = (next_character(at), step + 1),
            (Some(_), _) if pattern[step + escaped] == text[at] => (at, step) = (at + 1, step + escaped + 1),
            (_, Some((from, resume))) => {
                (at, step) = (next_character(from), resume);
                if let Some(&next) = pattern.get(step).filter(|next| next.is_ascii() && !b"%_\\".contains(next)) {
                    at = memchr::memchr(next, &text[at..]).map_or(text.len(), |skipped| at + skipped);
                }
                retry = Some((at, resume));
            }
            (_, None) => return false,
        }
    }
    pattern[step..].iter().all(|&byte| byte == b'%')
}

fn like(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), pattern) = (string_of(k, it.operands[0]), it.operands[1]);
    if let Op::Literal(Scalar { value: Value::Bytes(pattern), .. }) = &k.known.dag[pattern].op
        && let Some(pieces) = plain_pieces(pattern)
    {
        return Val::number(has_pieces(k, &text, &pieces), valid);
    }
    let (pattern, pattern_valid) = string_of(k, pattern);
    let cancelled = count_bytes(k, &text.len.greater(&pattern.len));
    let [len, size] = [&text.len, &pattern.len].map(|len| (!&cancelled).select(len, 0));
    let halt = k.halt_flag();
    let arguments =
        [("text", &text.bytes), ("len", &len), ("pattern", &pattern.bytes), ("size", &size), ("halt", &halt)];
    Val::number(k.call("like", arguments, interpret), valid & pattern_valid)
}

/// Whether the text starts with the first piece, ends with the last, and has the others in order between them.
fn has_pieces(k: &mut Context, text: &View, pieces: &[Vec<u8>]) -> Expr {
    let [first, between @ .., last] = pieces else {
        let whole = string_literal(k, &pieces.concat());
        return strings_equal(k, text, &whole);
    };
    let least = k.number("least_len", Prim::U32, pieces.concat().len() as u64);
    let matches = k.variable("matches", text.len.at_least(least));
    let (from, end) = (k.variable("from", Expr::zero(Prim::U32)), k.variable("end", text.len.clone()));
    let mut step = |piece: &[u8], find: &dyn Fn(&mut Context, View) -> Expr| {
        k.when(Expr::bool(!piece.is_empty()) & &matches, |k| {
            let piece = string_literal(k, piece);
            let found = find(k, piece);
            k.set(&matches, found);
        });
    };
    step(first, &|k, piece| {
        k.set(&from, &piece.len);
        bytes_equal(k, &text.bytes, &piece.bytes, &piece.len)
    });
    step(last, &|k, piece| {
        k.set(&end, &text.len - &piece.len);
        bytes_equal(k, &text.bytes.offset(&end), &piece.bytes, &piece.len)
    });
    for piece in between {
        let search = if piece.len() <= SHORT_PART { skip_past_short } else { skip_past };
        step(piece, &|k, piece| {
            let after = search(k, &text.bytes, &from, &end, &piece);
            k.set(&from, &after);
            after.not_equals(NOT_FOUND)
        });
    }
    matches.get()
}

/// The text between the `%` signs of a pattern that has no `_`.
fn plain_pieces(pattern: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut pieces, mut piece, mut bytes) = (vec![], vec![], pattern.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            b'_' => return None,
            b'%' => pieces.push(std::mem::take(&mut piece)),
            b'\\' => piece.push(bytes.next().unwrap_or(byte)),
            _ => piece.push(byte),
        }
    }
    pieces.push(piece);
    Some(pieces)
}

/// Matches greedily. On a mismatch it goes back to the last `%`, which takes one more character.
fn interpret(k: &mut Builder, [text, len, pattern, size, halt]: [Expr; 5]) -> Expr {
    let (zero, one) = (Expr::zero(Prim::U32), Expr::int(Prim::U32, 1));
    let [at, step, retry_at, retry_step, turns] =
        ["at", "step", "retry_at", "retry_step", "turns"].map(|name| k.variable(name, zero.clone()));
    let is = |byte: &Expr, symbol: u8| byte.equals(i128::from(symbol));
    k.repeat(|k| {
        k.leave_if(at.at_least(&len));
        k.set(&turns, turns.get() + 1);
        k.when((turns.get() % BYTES_PER_POLL).equals(0), |k| {
            let cancelled = reads_cancelled(k, halt);
            k.return_if(cancelled, Expr::bool(false));
        });
        let advanced = k.variable("advanced", step.below(&size));
        k.when(advanced.get(), |k| {
            let symbol = k.bind("symbol", pattern.at(&step));
            k.set(&step, step.get() + 1);
            k.when(is(&symbol, b'%'), |k| {
                k.set(&retry_at, &at);
                k.set(&retry_step, &step);
            });
            k.when(is(&symbol, b'_'), |k| {
                let next = skip_characters(k, &text, &len, &at, &one);
                k.set(&at, next);
            });
            k.when(!is(&symbol, b'%') & !is(&symbol, b'_'), |k| {
                k.set(&step, step.get() + (is(&symbol, b'\\') & step.below(&size)).to(Prim::U32));
                k.set(&advanced, pattern.at(step.get() - 1).equals(text.at(&at)));
                k.set(&at, at.get() + 1);
            });
        });
        k.when(!advanced.get(), |k| {
            k.return_if(retry_step.equals(0), Expr::bool(false));
            let next = skip_characters(k, &text, &len, &retry_at, &one);
            k.set(&retry_at, &next);
            k.set(&at, next);
            k.set(&step, &retry_step);
        });
    });
    k.stride("rest", step.get(), size, 1, |k, rest| k.return_if(!is(&pattern.at(rest), b'%'), Expr::bool(false)));
    Expr::bool(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_counts_characters_and_honours_escapes() {
        let matches = |text: &str, pattern: &str| is_like(text.as_bytes(), pattern.as_bytes());
        for (text, pattern) in [("", "%"), ("é", "_"), ("abcabd", "%ab_"), ("a%", "a\\%"), ("a\\", "a\\")] {
            assert!(matches(text, pattern), "{text} LIKE {pattern}");
        }
        for (text, pattern) in [("", "_"), ("é", "__"), ("abc", "%b"), ("ab", "a\\%"), ("a", "a\\%")] {
            assert!(!matches(text, pattern), "{text} NOT LIKE {pattern}");
        }
    }
}
