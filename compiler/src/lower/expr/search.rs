//! Finding one string in another. In UTF-8 a match of bytes is a match of whole characters.

use crate::kernel::{Build, Builder, Expr, Prim, Unary};
use crate::lower::context::{BYTES_PER_POLL, Context, View, count_bytes};
use crate::lower::value::{bytes_equal, position};

/// Past the end of any string.
pub const NOT_FOUND: i128 = u32::MAX as i128;
/// The search for a part of up to this many bytes takes time in proportion to the text, whatever they both hold.
pub const SHORT_PART: usize = 64;
const EACH_BYTE: i128 = 0x0101_0101_0101_0101;

/// The position after the first occurrence, within `from..end`, of a part that is not empty.
pub fn skip_past_short(k: &mut Context, text: &Expr, from: &Expr, end: &Expr, part: &View) -> Expr {
    let arguments = [("text", text), ("from", from), ("end", end), ("piece", &part.bytes), ("size", &part.len)];
    k.call("skip_past", arguments, search_by_words)
}

/// As [`skip_past_short`], for a part of any length. It finds no empty part, and nothing once the run is
/// cancelled.
pub fn skip_past(k: &mut Context, text: &Expr, from: &Expr, end: &Expr, part: &View) -> Expr {
    let (at, after) = (k.variable("searched", from.clone()), k.variable("after", position(u32::MAX)));
    // Each try at a long part may compare all of it.
    let tries = part.len.at_most(SHORT_PART as i128).select(&Expr::int(Prim::U32, BYTES_PER_POLL), 8);
    let tries = k.bind("tries", tries);
    k.repeat(|k| {
        k.leave_if(part.len.equals(0) | (at.get() + &part.len).above(end));
        let stop = k.bind("stop", at.get() + (end - &at).lesser(&tries + &part.len - 1));
        let found = skip_past_short(k, text, &at, &stop, part);
        let cancelled = count_bytes(k, &(found.lesser(&stop) - &at));
        k.leave_if(cancelled);
        k.set(&after, &found);
        k.leave_if(found.not_equals(NOT_FOUND) | stop.equals(end));
        k.set(&at, at.get() + &tries);
    });
    k.bind("found", after.get())
}

/// Tries eight positions at once, by looking for the piece's first and last bytes the right distance apart.
fn search_by_words(k: &mut Builder, [text, from, end, piece, size]: [Expr; 5]) -> Expr {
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
