//! Reading a text byte by byte or character by character, and building one from pieces.

use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{Context, View, in_slices};
use crate::lower::expr::strings::{build_checked, copy_bytes};
use crate::lower::value::nested::{Push, build_list, part_format};
use crate::lower::value::{Data, Val, position};
use crate::node::{NodeId, Type};

pub enum Piece {
    /// Up to four bytes in a `U32`, the first lowest, and their number.
    Packed(Expr, Expr),
    /// Their address and their number.
    Bytes(Expr, Expr),
}

impl Piece {
    /// The bytes of a text from one position to another.
    pub fn between(text: &View, start: &Expr, end: &Expr) -> Self {
        Self::Bytes(text.bytes.offset(start), end - start)
    }
}

/// Takes the next piece of a new text.
pub type Emit<'a> = &'a dyn Fn(&mut Context, Piece);
/// A loop over the pieces of a new text.
pub type EachPiece<'a> = &'a dyn Fn(&mut Context, Emit);

/// Runs the loop twice: to measure the text, and then to write it.
pub fn from_pieces(k: &mut Context, node: NodeId, valid: Expr, each: EachPiece) -> Val {
    let total = measure(k, each);
    write_pieces(k, node, valid, &total, each)
}

/// The length of the pieces, as a `U64`.
pub fn measure(k: &mut Context, each: EachPiece) -> Expr {
    let total = k.variable("new_len", Expr::zero(Prim::U64));
    each(k, &|k, (Piece::Packed(_, len) | Piece::Bytes(_, len))| k.set(&total, total.get() + len.to(Prim::U64)));
    total.get()
}

pub fn write_pieces(k: &mut Context, node: NodeId, valid: Expr, total: &Expr, each: EachPiece) -> Val {
    build_checked(k, node, total, valid, |k, to| {
        let written = k.variable("written", position(0));
        each(k, &|k, piece| {
            let (Piece::Packed(_, len) | Piece::Bytes(_, len)) = &piece;
            let len = k.bind("piece_len", len.clone());
            // A cancelled search may give another piece than it did when they were measured.
            k.when((written.to(Prim::U64) + len.to(Prim::U64)).at_most(total), |k| {
                match &piece {
                    Piece::Packed(bytes, _) => k.stride("at", position(0), &len, 1, |k, at| {
                        k.store(to, written.get() + &at, (bytes >> (&at * 8)).to(Prim::U8))
                    }),
                    Piece::Bytes(start, _) => copy_bytes(k, &to.offset(&written), start, &len),
                }
                k.set(&written, written.get() + &len);
            });
        });
    })
}

/// A list of texts. The loop over them runs twice: to count them, and then to gather them.
pub fn list_of_texts(k: &mut Context, node: NodeId, valid: Expr, each: &dyn Fn(&mut Context, Push)) -> Val {
    let count = k.variable("items", Expr::zero(Prim::U64));
    each(k, &|k, _| k.set(&count, count.get() + 1));
    Val { data: Data::View(build_list(k, node, part_format(Type::Text), &count, each)), valid }
}

/// `kept`, which is not copied, unless the text has to be built.
pub fn built_if(k: &mut Context, needed: Expr, kept: &View, build: impl FnOnce(&mut Context) -> Val) -> View {
    let (bytes, len) = (k.variable("text", kept.bytes.clone()), k.variable("text_len", kept.len.clone()));
    k.when(needed, |k| {
        let Data::View(built) = build(k).data else { unreachable!("a built string is a view") };
        k.set(&bytes, built.bytes);
        k.set(&len, built.len);
    });
    View { bytes: bytes.get(), len: len.get(), transient: true }
}

/// Goes through a text in steps. `visit` gets the position of each, and gives its length, which is not 0.
pub fn for_each_step(k: &mut Context, text: &View, visit: impl FnOnce(&mut Context, &Expr) -> Expr) {
    let at = k.variable("next", position(0));
    in_slices(k, &text.len, |k, _, end| {
        k.repeat(|k| {
            k.leave_if(at.at_least(end));
            let len = visit(k, &at);
            k.set(&at, at.get() + len);
        })
    });
}

/// Gives `visit` each position and its byte, as a `U32`, until `is_done` holds at the end of a word. A warp's lanes read
/// different strings, so a load of a word costs a GPU no more than one of a byte.
pub fn scan_bytes(k: &mut Context, text: &View, is_done: &Expr, visit: impl FnOnce(&mut Context, Expr, Expr)) {
    in_slices(k, &text.len, |k, start, end| {
        k.stride("word_at", start, &end, 8, |k, first| {
            let (word, last) = (k.variable("word", text.bytes.word_at(&first)), (&first + 8).lesser(&end));
            let last = k.bind("word_end", last);
            k.stride("at", first, last, 1, |k, at| {
                let byte = k.bind("byte", word.to(Prim::U32) & 0xFF);
                k.set(&word, word.get() >> 8);
                visit(k, at, byte);
            });
            k.leave_if(is_done.clone());
        });
        k.leave_if(is_done.clone());
    });
}

/// The value of a hexadecimal digit in a `U32`, or 16 for any other byte.
pub fn hexadecimal_digit(k: &mut Context, byte: Expr) -> Expr {
    let byte = k.bind("byte", byte);
    let (decimal, letter) = (&byte - i128::from(b'0'), (&byte | 0x20) - i128::from(b'a'));
    k.bind("digit", decimal.below(10).select(&decimal, letter.lesser(6) + 10))
}

/// The UTF-8 of a code point, as in [`Piece::Packed`].
pub fn encoded(k: &mut Context, code: &Expr) -> (Expr, Expr) {
    let len =
        [0x80, 0x800, 0x10000].into_iter().fold(position(1), |len, least| len + code.at_least(least).to(Prim::U32));
    let len = k.bind("character_len", len);
    let bytes = k.variable("encoded", position(0));
    k.stride("at", position(1), &len, 1, |k, at| {
        k.set(&bytes, (bytes.get() | ((code >> ((at - 1) * 6)) & 0x3F) | 0x80) << 8)
    });
    let first = len.equals(1).select(code, (code >> ((&len - 1) * 6)) | ((position(0xFF00) >> &len) & 0xFF));
    (k.bind("character", bytes.get() | first), len)
}
