//! Accumulators: a few words that start at zero and merge by addition, by taking the greater, or as bits or factors do.
//!
//! A row's contribution has the same form as an accumulator, so one merge serves rows, threads and blocks.

use crate::kernel::{Atomic, Build, Expr, Prim, Ty, Variable};
use crate::lower::context::{Context, Lane, Region, from_words};
use crate::lower::expr::{Bounded, Guard, check, evaluate, fit};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, at_distance, distance_in, float_of_rank, float_rank, register, register_for};
use crate::node::{Aggregation, NodeId, Range, Type};
use crate::pipeline::Format;
use crate::program::FailureKind;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Count,
    /// Whether the group has had any value.
    Seen,
    /// A sum in two's complement, the lowest word first, with so many words that it cannot overflow.
    Sum(usize),
    FloatSum,
    /// The rank of the greatest value, or the complement of the least value's rank. A rank is a `U64` in SQL's order.
    Extreme {
        greatest: bool,
    },
    BitOr,
    BitXor,
    /// The bits of a double, in which those of 1 are flipped.
    Product,
}

const BITS_OF_ONE: i128 = 1_f64.to_bits() as i128;

fn factor_in(word: &Expr) -> Expr {
    (word ^ BITS_OF_ONE).reinterpret(Prim::F64)
}

fn word_of_factor(factor: &Expr) -> Expr {
    factor.reinterpret(Prim::U64) ^ BITS_OF_ONE
}

/// What an accumulator takes in. Equal inputs share one accumulator.
#[derive(Clone, Copy, PartialEq)]
pub struct Input {
    pub kind: Kind,
    /// The aggregated expression, or `None` to count every row.
    pub value: Option<NodeId>,
    pub distinct: bool,
}

pub struct Accumulator {
    pub input: Input,
    /// A lane for each word, with an element for each group.
    pub lanes: Vec<Lane>,
}

/// Where one word of an accumulator lives.
pub enum Cell {
    Register(Variable),
    /// At an address that no other thread uses.
    Owned(Expr),
    /// In a GPU block's shared memory.
    Shared(Expr),
    Contended(Expr),
}

impl Kind {
    /// The sum of at most `rows` values from a range, and the range of that sum if it fits 128 bits.
    pub fn sum_of(range: Range, rows: u64) -> (Self, Option<Range>) {
        // No run lasts long enough to see more rows than this.
        let total = range.checked_mul(Range::new(0, rows.min(1 << 62).into()));
        (Self::Sum(total.map_or(3, |total| if register_for(total) == Prim::I128 { 2 } else { 1 })), total)
    }

    /// That of an aggregation whose one word holds a value of its operand's type.
    pub fn combining(function: Aggregation) -> Self {
        match function {
            Aggregation::BitOr => Self::BitOr,
            Aggregation::BitXor => Self::BitXor,
            _ => Self::Product,
        }
    }

    /// The value in the word of a [`Self::combining`].
    pub fn combined_value(self, word: &Expr, format: &Format, valid: Expr) -> Val {
        Val::number(
            if self == Self::Product { factor_in(word) } else { word.to(Prim::I64).to(register(format)) },
            valid,
        )
    }

    pub fn words(self) -> Vec<Prim> {
        match self {
            Self::Seen => vec![Prim::U32],
            Self::FloatSum => vec![Prim::F64],
            Self::Sum(words) => vec![Prim::U64; words],
            Self::Count | Self::Extreme { .. } | Self::BitOr | Self::BitXor | Self::Product => vec![Prim::U64],
        }
    }

    /// A number as the words of a sum, or of a [`Self::combining`].
    pub fn addends(self, number: &Expr) -> Vec<Expr> {
        let words = match self {
            Self::Sum(words) => words,
            Self::BitOr | Self::BitXor => return vec![number.to(Prim::I64).to(Prim::U64)],
            Self::Product => return vec![word_of_factor(number)],
            _ => return vec![number.to(Prim::F64)],
        };
        let wide = number.to(Prim::I128);
        [number.clone(), &wide >> 64, wide >> 127].iter().take(words).map(|word| word.to(Prim::U64)).collect()
    }

    pub fn merge(self, k: &mut Context, cells: &[Cell], words: &[Expr]) {
        match self {
            Self::Seen | Self::Extreme { .. } => return cells[0].combine(k, Atomic::Max, &words[0]),
            Self::BitOr => return cells[0].combine(k, Atomic::Or, &words[0]),
            Self::BitXor => return cells[0].update(k, &words[0], |a, b| a ^ b),
            Self::Product => {
                return cells[0].update(k, &words[0], |a, b| word_of_factor(&(factor_in(a) * factor_in(b))));
            }
            Self::Count | Self::Sum(_) | Self::FloatSum => {}
        }
        let mut carry = Expr::bool(false);
        for (position, (cell, word)) in cells.iter().zip(words).enumerate() {
            let addend = k.bind("addend", word + carry.to(word.prim()));
            if position + 1 == cells.len() {
                return cell.combine(k, Atomic::Add, &addend);
            }
            let wrapped = carry & addend.equals(0);
            let before = cell.fetch_add(k, &addend);
            carry = k.bind("carry", wrapped | (before + &addend).below(&addend));
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Seen => "seen",
            Self::BitOr => "bit_or",
            Self::BitXor => "bit_xor",
            Self::Product => "product",
            Self::Sum(_) | Self::FloatSum => "sum",
            Self::Extreme { greatest: true } => "max",
            Self::Extreme { greatest: false } => "min",
        }
    }
}

/// Whether the values of a format can be ranked in a word.
pub fn has_rank(format: &Format) -> bool {
    format.ty.is_float() || format.domain().is_some_and(|range| range.span() <= u64::MAX.into())
}

/// The value that a sum holds, whose range is known if it fits 128 bits. `node` fails unless it fits the type.
pub fn sum_value(k: &mut Context, node: NodeId, words: &[Expr], range: Option<Range>, ty: Type, valid: Expr) -> Val {
    if ty.is_float() {
        return Val::number(words[0].clone(), valid);
    }
    let guard = Guard { node, kind: FailureKind::Overflow(ty), valid };
    let total = match words {
        [low, high, ..] => from_words(low, high).to(Prim::I128),
        _ => words[0].to(Prim::I64),
    };
    if let [_, high, top] = words {
        check(k, &guard, top.to(Prim::I64).not_equals(high.to(Prim::I64) >> 63));
    }
    fit(k, &guard, Bounded::new(&total, range.unwrap_or(Range::signed(128))), ty)
}

/// The value that an `Extreme` holds.
pub fn extreme_value(k: &mut Context, word: Expr, greatest: bool, format: &Format, valid: Expr) -> Val {
    let rank = k.bind("rank", if greatest { word } else { !word });
    if format.ty.is_float() { Val::number(float_of_rank(&rank), valid) } else { at_distance(k, &rank, format, valid) }
}

impl Accumulator {
    pub fn new(k: &mut Context, region: Region, input: Input) -> Self {
        let (kind, name) = (input.kind, format!("{}s", input.kind.name()));
        let stored = |prim| if kind == Kind::Seen { Prim::Bool } else { prim };
        Self { input, lanes: kind.words().into_iter().map(|prim| k.add_lane(region, &name, stored(prim))).collect() }
    }

    /// The current row's contribution, which is zero for a NULL or unless `counts`.
    pub fn contribution(&self, k: &mut Lowerer, counts: &Expr) -> Vec<Expr> {
        let Input { kind, value: node, .. } = self.input;
        let value = node.map_or(Val::certain(Expr::bool(true)), |node| evaluate(k, node));
        let number = value.scalar();
        let words = match kind {
            Kind::Count | Kind::Seen => vec![Expr::int(kind.words()[0], 1)],
            Kind::FloatSum | Kind::Sum(_) | Kind::BitOr | Kind::BitXor | Kind::Product => kind.addends(number),
            Kind::Extreme { greatest } => {
                let rank = match node.and_then(|node| k.known.expression(node).domain()) {
                    Some(range) => distance_in(k, &value, range).to(Prim::U64),
                    None => float_rank(k, number),
                };
                vec![if greatest { rank } else { !rank }]
            }
        };
        words.iter().map(|word| k.bind("addend", (counts & &value.valid).select(word, 0))).collect()
    }

    pub fn merge_into_table(&self, k: &mut Context, slot: &Expr, words: &[Expr]) {
        let cells: Vec<Cell> = self.lanes.iter().map(|lane| Cell::Contended(k.address_mut(lane, slot))).collect();
        self.input.kind.merge(k, &cells, words);
    }

    pub fn read(&self, k: &mut Context, slot: &Expr) -> Vec<Expr> {
        self.lanes.iter().map(|lane| k.get(lane, slot)).collect()
    }
}

impl Cell {
    fn combine(&self, k: &mut Context, op: Atomic, word: &Expr) {
        let combined = |old: &Expr| match op {
            Atomic::Add => old + word,
            Atomic::Or => old | word,
            _ => old.greater(word),
        };
        match self {
            Self::Register(variable) => k.set(variable, combined(variable)),
            Self::Owned(address) => k.store(address, 0, combined(&address.at(0))),
            // Only 32-bit atomics are native there, and wider ones retry for each lane that collides.
            Self::Shared(address) if op == Atomic::Add && word.prim() == Prim::U64 => {
                let (halves, low) = (address.reinterpret(Ty::Ptr(Prim::U32)), word.to(Prim::U32));
                let before = k.fetch("before", Atomic::Add, halves.clone(), &low);
                let high = k.bind("high", (word >> 32).to(Prim::U32) + (before + &low).below(low).to(Prim::U32));
                k.when(high.not_equals(0), |k| k.atomic(Atomic::Add, halves.offset(1), high));
            }
            Self::Shared(address) if op == Atomic::Max => {
                let so_far = k.load_relaxed("so_far", address.clone());
                k.when(word.above(so_far), |k| k.atomic(op, address.clone(), word));
            }
            Self::Shared(address) | Self::Contended(address) => k.when(word.to(Prim::Bool), |k| match address.prim() {
                // Every thread stores the same value, so no atomic is needed.
                Prim::Bool => k.store(address, 0, 1),
                _ => k.atomic(op, address.clone(), word),
            }),
        }
    }

    /// Merges by an operation that no atomic does. A word of zero changes nothing.
    fn update(&self, k: &mut Context, word: &Expr, merged: impl Fn(&Expr, &Expr) -> Expr) {
        match self {
            Self::Register(variable) => k.set(variable, merged(variable, word)),
            Self::Owned(address) => k.store(address, 0, merged(&address.at(0), word)),
            Self::Shared(address) | Self::Contended(address) => k.when(word.not_equals(0), |k| {
                let seen = k.load_relaxed("seen", address.clone());
                let expected = k.variable("expected", seen);
                k.repeat(|k| {
                    let before = k.compare_swap("before", address.clone(), &expected, merged(&expected, word));
                    k.leave_if(before.equals(&expected));
                    k.set(&expected, before);
                });
            }),
        }
    }

    fn fetch_add(&self, k: &mut Context, word: &Expr) -> Expr {
        let before = match self {
            Self::Register(variable) => variable.get(),
            Self::Owned(address) => address.at(0),
            Self::Shared(address) | Self::Contended(address) => {
                return k.fetch("before", Atomic::Add, address.clone(), word);
            }
        };
        let before = k.bind("before", before);
        self.combine(k, Atomic::Add, word);
        before
    }
}
