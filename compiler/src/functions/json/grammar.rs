//! Whether a text is JSON, as RFC 8259 has it: one step of a table for each byte, and a stack of bits for the brackets.

use std::sync::LazyLock;

use crate::eval::{Outcome, Values};
use crate::functions::Primitive;
use crate::functions::pieces::scan_bytes;
use crate::kernel::{Build, Expr, Prim};
use crate::lower::expr::Site;
use crate::lower::expr::strings::string_of;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, position};
use crate::node::Value;

/// `[text]`: 1 if it is JSON and 0 if it is not, or [`TOO_DEEP`].
pub const CHECK: Primitive =
    Primitive { prove: |it| it.count(), ..Primitive::new("json_valid", &["s e"], eval, check) };

/// The stack has a bit for each open bracket, which is set for an object, beneath one bit that marks its top.
pub const MOST_DEPTH: u32 = 63;
/// This and the next are states that no step leaves.
pub const TOO_DEEP: u8 = 2;
const WRONG: u8 = 0;
/// The states between tokens, by what may come next.
const VALUE: u8 = 1;
const VALUE_OR_END: u8 = 3;
const KEY: u8 = 4;
const KEY_OR_END: u8 = 5;
const COLON: u8 = 6;
const AFTER_VALUE: u8 = 7;
/// These are no states, but what to do with the stack.
const OPEN_ARRAY: u8 = 250;
const OPEN_OBJECT: u8 = 251;
const CLOSE_ARRAY: u8 = 252;
const CLOSE_OBJECT: u8 = 253;
const COMMA: u8 = 254;

const SPACES: &[u8] = b" \t\r\n";
const DIGITS: &[u8] = b"0123456789";
const HEXADECIMAL: &[u8] = b"0123456789abcdefABCDEF";

/// A row for each state, with what follows each byte.
struct Table(Vec<[u8; 256]>);

impl Table {
    fn add(&mut self, row: [u8; 256]) -> u8 {
        self.0.push(row);
        (self.0.len() - 1) as u8
    }

    fn link(&mut self, from: u8, bytes: &[u8], to: u8) {
        bytes.iter().for_each(|&byte| self.0[usize::from(from)][usize::from(byte)] = to);
    }

    /// A new state from which a byte of each set in turn leads to `end`.
    fn path(&mut self, sets: &[&[u8]], end: u8) -> u8 {
        sets.iter().rev().fold(end, |to, set| {
            let from = self.add([WRONG; 256]);
            self.link(from, set, to);
            from
        })
    }

    /// The state after an opening quote. Surrogates must come in pairs.
    fn string(&mut self, end: u8) -> u8 {
        let inside = self.add([WRONG; 256]);
        let escape = self.path(&[b"\"\\/bfnrt"], inside);
        let [first, second] = [4, 3].map(|digits| self.path(&vec![HEXADECIMAL; digits], inside));
        let low =
            self.path(&[HEXADECIMAL, HEXADECIMAL, b"\\", b"u", b"dD", b"cdefCDEF", HEXADECIMAL, HEXADECIMAL], inside);
        self.link(second, b"89abAB", low);
        self.link(second, b"cdefCDEF", WRONG);
        self.link(first, b"dD", second);
        self.link(escape, b"u", first);
        self.0[usize::from(inside)][usize::from(b' ')..].fill(inside);
        self.link(inside, b"\\", escape);
        self.link(inside, b"\"", end);
        inside
    }

    /// Adds the numbers to [`VALUE`]. One ends at whatever may follow a value.
    fn numbers(&mut self) {
        let [zero, whole, fraction, exponent] = [(); 4].map(|()| self.add(self.0[usize::from(AFTER_VALUE)]));
        [whole, fraction, exponent].into_iter().for_each(|state| self.link(state, DIGITS, state));
        let [minus, point, letter, sign] = [whole, fraction, exponent, exponent].map(|to| self.path(&[DIGITS], to));
        self.link(letter, b"+-", sign);
        [zero, whole, fraction].into_iter().for_each(|state| self.link(state, b"eE", letter));
        [zero, whole].into_iter().for_each(|state| self.link(state, b".", point));
        self.link(VALUE, DIGITS, whole);
        self.link(VALUE, b"-", minus);
        [VALUE, minus].into_iter().for_each(|state| self.link(state, b"0", zero));
    }
}

static STEPS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut table = Table(vec![[WRONG; 256]; usize::from(AFTER_VALUE) + 1]);
    table.0[usize::from(TOO_DEEP)].fill(TOO_DEEP);
    let (value, key) = (table.string(AFTER_VALUE), table.string(COLON));
    let words = ["true", "false", "null"].map(|word| {
        let letters: Vec<_> = word.as_bytes().chunks(1).collect();
        (VALUE, word.as_bytes()[0], table.path(&letters[1..], AFTER_VALUE))
    });
    let signs = [
        (VALUE, b'"', value),
        (VALUE, b'[', OPEN_ARRAY),
        (VALUE, b'{', OPEN_OBJECT),
        (KEY, b'"', key),
        (COLON, b':', VALUE),
        (AFTER_VALUE, b',', COMMA),
        (AFTER_VALUE, b']', CLOSE_ARRAY),
        (AFTER_VALUE, b'}', CLOSE_OBJECT),
    ];
    words.into_iter().chain(signs).for_each(|(from, byte, to)| table.link(from, &[byte], to));
    [VALUE, KEY, COLON, AFTER_VALUE].into_iter().for_each(|state| table.link(state, SPACES, state));
    table.numbers();
    for (state, like, bracket, close) in
        [(VALUE_OR_END, VALUE, b']', CLOSE_ARRAY), (KEY_OR_END, KEY, b'}', CLOSE_OBJECT)]
    {
        table.0[usize::from(state)] = table.0[usize::from(like)];
        table.link(state, SPACES, state);
        table.link(state, &[bracket], close);
    }
    table.0.into_flattened()
});

fn eval(it: &Values) -> Outcome {
    let (mut state, mut open) = (VALUE, vec![]);
    // A space ends any number.
    for &byte in it.bytes(0)?.iter().chain(b" ") {
        state = match (STEPS[usize::from(state) << 8 | usize::from(byte)], open.last()) {
            (OPEN_ARRAY | OPEN_OBJECT, _) if open.len() == MOST_DEPTH as usize => TOO_DEEP,
            (step @ (OPEN_ARRAY | OPEN_OBJECT), _) => {
                open.push(step);
                if step == OPEN_OBJECT { KEY_OR_END } else { VALUE_OR_END }
            }
            (CLOSE_ARRAY, Some(&OPEN_ARRAY)) | (CLOSE_OBJECT, Some(&OPEN_OBJECT)) => {
                open.pop();
                AFTER_VALUE
            }
            (COMMA, Some(&OPEN_ARRAY)) => VALUE,
            (COMMA, Some(_)) => KEY,
            (OPEN_ARRAY.., _) => WRONG,
            (next, _) => next,
        };
    }
    Ok(Value::Exact(if state == TOO_DEEP { state.into() } else { (state == AFTER_VALUE && open.is_empty()).into() }))
}

fn check(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, valid), steps) = (string_of(k, it.operands[0]), k.constant_bytes("json_steps", &STEPS));
    let code = |state: u8| position(state.into());
    let (state, stack) = (k.variable("state", code(VALUE)), k.variable("brackets", Expr::int(Prim::U64, 1)));
    let after = |byte: Expr| steps.at((state.get() << 8) | byte).to(Prim::U32);
    scan_bytes(k, &text, &state.equals(code(WRONG)), |k, _, byte| {
        k.set(&state, after(byte));
        k.when(state.at_least(code(OPEN_ARRAY)), |k| {
            let (kind, top) = (k.bind("is_object", state.get() & 1), k.bind("in_object", stack.to(Prim::U32) & 1));
            let (opens, is_comma) = (k.bind("opens", state.below(code(CLOSE_ARRAY))), state.equals(code(COMMA)));
            let is_comma = k.bind("is_comma", is_comma);
            let opened = kind.equals(1).select(&code(KEY_OR_END), code(VALUE_OR_END));
            let opened = (stack.get() >> i128::from(MOST_DEPTH)).equals(0).select(&opened, code(TOO_DEEP));
            let closed = kind.equals(&top).select(&code(AFTER_VALUE), code(WRONG));
            let inner = is_comma.select(&top.equals(1).select(&code(KEY), code(VALUE)), closed);
            k.set(&state, opens.select(&opened, stack.equals(1).select(&code(WRONG), inner)));
            let pushed = (stack.get() << 1) | kind.to(Prim::U64);
            k.set(&stack, opens.select(&pushed, is_comma.select(&stack, stack.get() >> 1)));
        });
    });
    let is_json = after(code(b' ')).equals(code(AFTER_VALUE)) & stack.equals(1);
    Val::number(state.equals(code(TOO_DEEP)).select(&state, is_json.to(Prim::U32)), valid)
}
