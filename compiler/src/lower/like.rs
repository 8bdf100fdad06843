//! `LIKE`. A constant pattern without `_` becomes a search for each of its pieces; any other is interpreted.

mod regex;

use super::lowerer::Lowerer;
use super::strings::{bytes_equal, skip_characters};
use super::value::{Val, View};
use crate::kernel::{Build, Builder, Expr, Prim, Unary};
use crate::node::{NodeId, Op, Scalar, Value};

const EACH_BYTE: i128 = 0x0101_0101_0101_0101;
const NOT_FOUND: i128 = u32::MAX as i128;

impl Lowerer<'_> {
    pub fn like(&mut self, text: NodeId, pattern: NodeId) -> Val {
        let (text, valid) = self.string(text);
        if let Op::Literal(Scalar { value: Value::Bytes(pattern), .. }) = &self.known.dag[pattern].op
            && let Some(pieces) = plain_pieces(pattern)
        {
            return Val::number(self.has_pieces(&text, &pieces), valid);
        }
        let (pattern, pattern_valid) = self.string(pattern);
        let arguments =
            [("text", &text.bytes), ("len", &text.len), ("pattern", &pattern.bytes), ("size", &pattern.len)];
        Val::number(self.call("like", arguments, interpret), valid & pattern_valid)
    }

    /// Whether the text starts with the first piece, ends with the last, and has the others in order between them.
    fn has_pieces(&mut self, text: &View, pieces: &[Vec<u8>]) -> Expr {
        let [first, between @ .., last] = pieces else {
            let whole = self.string_literal(&pieces.concat());
            return self.strings_equal(text, &whole);
        };
        let least = self.number("least_len", Prim::U32, pieces.concat().len() as u64);
        let matches = self.variable("matches", text.len.at_least(least));
        let (from, end) = (self.variable("from", Expr::zero(Prim::U32)), self.variable("end", text.len.clone()));
        let mut step = |piece: &[u8], find: &dyn Fn(&mut Self, View) -> Expr| {
            self.when(Expr::bool(!piece.is_empty()) & &matches, |k| {
                let piece = k.string_literal(piece);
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
            step(piece, &|k, piece| {
                let arguments = [
                    ("text", &text.bytes),
                    ("from", &from),
                    ("end", &end),
                    ("piece", &piece.bytes),
                    ("size", &piece.len),
                ];
                let after = k.call("skip_past", arguments, skip_past);
                k.set(&from, &after);
                after.not_equals(NOT_FOUND)
            });
        }
        matches.get()
    }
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

/// The position after the piece's first occurrence in `from..end`. Tries eight positions at once, by looking for
/// its first and last bytes the right distance apart.
fn skip_past(k: &mut Builder, [text, from, end, piece, size]: [Expr; 5]) -> Expr {
    let not_found = Expr::int(Prim::U32, NOT_FOUND);
    k.return_if((&from + &size).above(&end), not_found.clone());
    let (last_byte, starts) = (k.bind("last_byte", &size - 1), k.bind("starts", end - &size + 1));
    let firsts = k.bind("firsts", piece.at(0).to(Prim::U64) * EACH_BYTE);
    let lasts = k.bind("lasts", piece.at(&last_byte).to(Prim::U64) * EACH_BYTE);
    k.stride("at", from, &starts, 8, |k, at| {
        let differ = k.bind("differ", (text.word_at(&at) ^ &firsts) | (text.word_at(&at + &last_byte) ^ &lasts));
        // The top bit of each zero byte, and perhaps of some bytes after it.
        let candidates = k.variable("candidates", (&differ - EACH_BYTE) & !&differ & (EACH_BYTE << 7));
        k.repeat(|k| {
            k.leave_if(candidates.equals(0));
            let start = k.bind("start", &at + candidates.unary(Unary::TrailingZeros).to(Prim::U32) / 8);
            k.return_if(start.at_least(&starts), not_found.clone());
            let equal = bytes_equal(k, &text.offset(&start), &piece, &size);
            k.return_if(equal, start + &size);
            k.set(&candidates, candidates.get() & (candidates.get() - 1));
        });
    });
    not_found
}

/// Matches greedily. On a mismatch it goes back to the last `%`, which takes one more character.
fn interpret(k: &mut Builder, [text, len, pattern, size]: [Expr; 4]) -> Expr {
    let (zero, one) = (Expr::zero(Prim::U32), Expr::int(Prim::U32, 1));
    let [at, step, retry_at, retry_step] =
        ["at", "step", "retry_at", "retry_step"].map(|name| k.variable(name, zero.clone()));
    let is = |byte: &Expr, symbol: u8| byte.equals(i128::from(symbol));
    k.repeat(|k| {
        k.leave_if(at.at_least(&len));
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
