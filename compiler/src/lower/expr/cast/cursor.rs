//! Reads text from the left, inside a function of a kernel that returns early if the text has the wrong form.

use crate::kernel::{Build, Builder, Expr, Prim, Variable};
use crate::lower::value::{position, word_of};

/// Or-ing this bit into a letter makes it lower case, and makes a letter of nothing else.
pub const LOWER: i128 = 0x20;

pub struct Cursor {
    bytes: Expr,
    pub at: Variable,
    pub end: Variable,
    /// What the function returns for text of the wrong form.
    misspelled: Expr,
}

/// The value `0.digits * 10^magnitude`.
pub struct Numeral {
    /// From the first digit that is not zero to the last digit. A point may be among them.
    pub digits: Cursor,
    /// The power of ten, as an `I64`.
    pub magnitude: Expr,
}

/// Up to eight bytes as a number, the first lowest.
pub fn packed(bytes: impl DoubleEndedIterator<Item = u8>) -> i128 {
    bytes.rev().fold(0, |word, byte| word << 8 | i128::from(byte))
}

impl Cursor {
    /// A cursor over the text without the white space at its ends.
    pub fn new(k: &mut Builder, bytes: Expr, len: Expr, misspelled: Expr) -> Self {
        let cursor = Self { bytes, at: k.variable("at", position(0)), end: k.variable("end", len), misspelled };
        let is_space = |at: Expr| {
            let byte = cursor.bytes.at(at).to(Prim::U32);
            byte.equals(i128::from(b' ')) | (byte - i128::from(b'\t')).below(5)
        };
        k.repeat(|k| {
            cursor.require(k, cursor.end.above(0));
            k.leave_if(!is_space(cursor.end.get() - 1));
            k.set(&cursor.end, cursor.end.get() - 1);
        });
        cursor.skip_while(k, is_space(cursor.at.get()));
        cursor
    }

    pub fn require(&self, k: &mut Builder, condition: Expr) {
        k.return_if(!condition, self.misspelled.clone());
    }

    pub fn is_done(&self) -> Expr {
        self.at.at_least(&self.end)
    }

    /// The next byte as a `U32`, or zero at the end. The text is not empty, so its padding can be read.
    fn peek(&self) -> Expr {
        self.at.below(&self.end).select(&self.bytes.at(&self.at).to(Prim::U32), 0)
    }

    pub fn sees(&self, symbol: u8) -> Expr {
        (self.peek() | if symbol.is_ascii_lowercase() { LOWER } else { 0 }).equals(i128::from(symbol))
    }

    fn digit(&self) -> Expr {
        self.peek() - i128::from(b'0')
    }

    pub fn sees_digit(&self) -> Expr {
        self.digit().below(10)
    }

    pub fn skip_while(&self, k: &mut Builder, condition: Expr) {
        k.repeat(|k| {
            k.leave_if(!condition);
            k.set(&self.at, self.at.get() + 1);
        });
    }

    /// The next eight bytes, with zeros past the end.
    pub fn word(&self, k: &mut Builder) -> Expr {
        word_of(k, &self.bytes, &self.end, &self.at)
    }

    /// Moves past one symbol, or up to eight letters in either case, and says whether they were there.
    pub fn accept(&self, k: &mut Builder, text: &str) -> Expr {
        let each = |byte: u8| packed(text.bytes().map(|_| byte));
        let found = match text.as_bytes() {
            &[symbol] => self.sees(symbol),
            _ => ((self.word(k) & each(0xFF)) | each(LOWER as u8)).equals(packed(text.bytes())),
        };
        let found = k.bind("found", found);
        k.set(&self.at, self.at.get() + found.to(Prim::U32) * text.len() as i128);
        found
    }

    pub fn expect(&self, k: &mut Builder, text: &str) {
        let found = self.accept(k, text);
        self.require(k, found);
    }

    /// Whether there is a minus sign, rather than a plus sign or none.
    pub fn sign(&self, k: &mut Builder) -> Expr {
        let is_negative = k.bind("is_negative", self.sees(b'-'));
        k.set(&self.at, self.at.get() + (&is_negative | self.sees(b'+')).to(Prim::U32));
        is_negative
    }

    /// From one to `most` digits, as an `I64` that stops growing past any exponent or year.
    pub fn number(&self, k: &mut Builder, most: u32) -> Expr {
        let number = k.variable("number", Expr::zero(Prim::I64));
        self.require(k, self.sees_digit());
        k.stride("place", position(0), position(most), 1, |k, _| {
            k.leave_if(!self.sees_digit());
            k.set(&number, (number.get() * 10 + self.digit().to(Prim::I64)).lesser(1 << 50));
            k.set(&self.at, self.at.get() + 1);
        });
        number.get()
    }

    /// One or two digits.
    pub fn field(&self, k: &mut Builder, greatest: i128) -> Expr {
        let number = self.number(k, 2);
        self.require(k, number.at_most(greatest));
        number
    }

    /// Takes a digit as a `U32`, or gives zero if there is none.
    pub fn next_digit(&self, k: &mut Builder) -> Expr {
        let digit = k.bind("digit", self.sees_digit().select(&self.digit(), 0));
        k.set(&self.at, self.at.get() + self.sees_digit().to(Prim::U32));
        digit
    }

    /// The rest of the text as digits. Unless it has to be whole, it may have a point and an exponent.
    pub fn numeral(&self, k: &mut Builder, is_whole: bool) -> Numeral {
        let start = k.bind("start", self.at.get());
        self.skip_while(k, self.sees_digit());
        let point = k.bind("point", self.at.get());
        let has_point = if is_whole { Expr::bool(false) } else { self.accept(k, ".") };
        k.when(has_point.clone(), |k| self.skip_while(k, self.sees_digit()));
        self.require(k, (self.at.get() - &start).above(has_point.to(Prim::U32)));
        let digits = self.part(k, start, self.at.get());
        digits.skip_while(k, digits.sees(b'0') | digits.sees(b'.'));
        let before_point = point.to(Prim::I64) - digits.at.to(Prim::I64) + digits.at.above(&point).to(Prim::I64);
        let magnitude = k.variable("magnitude", before_point);
        let has_exponent = if is_whole { Expr::bool(false) } else { self.accept(k, "e") };
        k.when(has_exponent, |k| {
            let (is_negative, exponent) = (self.sign(k), self.number(k, u32::MAX));
            k.set(&magnitude, is_negative.select(&(magnitude.get() - &exponent), magnitude.get() + &exponent));
        });
        self.require(k, self.is_done());
        Numeral { digits, magnitude: magnitude.get() }
    }

    fn part(&self, k: &mut Builder, from: Expr, to: Expr) -> Self {
        let (at, end) = (k.variable("digits_at", from), k.variable("digits_end", to));
        Self { bytes: self.bytes.clone(), at, end, misspelled: self.misspelled.clone() }
    }
}

impl Numeral {
    /// Takes the next digit as a `U32`. After the last it gives zeros.
    pub fn next_digit(&self, k: &mut Builder) -> Expr {
        self.digits.accept(k, ".");
        self.digits.next_digit(k)
    }

    /// The number that the next digits make. `count` is an `I32`.
    pub fn take(&self, k: &mut Builder, count: Expr, prim: Prim) -> Expr {
        let number = k.variable("number", Expr::zero(prim));
        k.stride("place", Expr::zero(Prim::I32), count, 1, |k, _| {
            let digit = self.next_digit(k);
            k.set(&number, number.get() * 10 + digit.to(prim));
        });
        number.get()
    }
}
