//! Seeded choices, and tables of every type.

use itertools::Itertools;
use planfuse_compiler::node::{TimeUnit, Type, Value};
use planfuse_tests::{Mode, Rows};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::expressions::Kind;

/// The columns of every table. `id` is unique and never NULL.
pub const COLUMNS: [(&str, Type, Kind); 23] = [
    ("id", Type::Int32, Kind::Integer),
    ("i8", Type::Int8, Kind::Integer),
    ("i16", Type::Int16, Kind::Integer),
    ("i32", Type::Int32, Kind::Integer),
    ("i64", Type::Int64, Kind::Integer),
    ("u8", Type::UInt8, Kind::Integer),
    ("u32", Type::UInt32, Kind::Integer),
    ("u64", Type::UInt64, Kind::Decimal),
    ("cents", Type::Decimal { precision: 9, scale: 2 }, Kind::Decimal),
    ("long", Type::Decimal { precision: 19, scale: 4 }, Kind::Decimal),
    ("whole", Type::Decimal { precision: 38, scale: 0 }, Kind::Decimal),
    ("wide", Type::Decimal { precision: 38, scale: 3 }, Kind::Decimal),
    ("f32", Type::Float32, Kind::Float),
    ("f64", Type::Float64, Kind::Float),
    ("g64", Type::Float64, Kind::Float),
    ("s1", Type::Text, Kind::Text),
    ("s2", Type::Text, Kind::Text),
    ("d1", Type::Date, Kind::Date),
    ("d2", Type::Date, Kind::Date),
    ("ms", Type::timestamp(TimeUnit::Millisecond), Kind::Moment),
    ("ns", Type::timestamp(TimeUnit::Nanosecond), Kind::Moment),
    ("b1", Type::Bool, Kind::Bool),
    ("b2", Type::Bool, Kind::Bool),
];

pub const TEXTS: [&str; 14] = [
    "",
    "a",
    "ab",
    "b",
    "é",
    "a%",
    "_b",
    "%",
    "a\\",
    "ab€😀ab",
    "abababab",
    "ababababa",
    "abababababab%é",
    "abababababab%e",
];

pub fn columns() -> Vec<(String, Type)> {
    COLUMNS.iter().map(|&(name, ty, _)| (name.into(), ty)).collect()
}

pub struct Random(TestRng);

/// How the values of a column are spread. Each gives the compiler other facts.
#[derive(Clone, Copy)]
enum Spread {
    Small,
    Unique,
    /// Within a few of this value.
    Around(i128),
    /// Small values among extreme ones.
    Wide,
    Nulls,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.0.next_u64() % bound as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// One of the usual modes, with switches in combinations that those lack.
    pub fn mode(&mut self) -> Mode {
        let mut mode = self.pick(&Mode::all());
        mode.resident ^= self.one_in(4);
        let tuning = &mut mode.stress.tuning;
        for switch in [&mut tuning.large_scans, &mut tuning.large_sorts, &mut tuning.sparse_keys] {
            *switch ^= self.one_in(4);
        }
        tuning.size_estimate = tuning.size_estimate.or(self.one_in(4).then_some(0.0));
        mode
    }

    /// All but one in `calm` of the columns are free of the extreme values that make arithmetic fail.
    pub fn rows(&mut self, count: usize, calm: usize) -> Rows {
        let mut columns = vec![(0..count as i128).map(Value::Exact).collect_vec()];
        for &(_, ty, _) in &COLUMNS[1..] {
            let spread = match self.below(calm) {
                0 => Spread::Wide,
                1 if self.one_in(2) => Spread::Around(self.edge(ty)),
                1 => Spread::Wide,
                _ if self.one_in(20) => Spread::Nulls,
                _ => self.pick(&[Spread::Small, Spread::Small, Spread::Unique]),
            };
            let nullable = self.one_in(2);
            let mut value = |row| if nullable && self.one_in(5) { Value::Null } else { self.value(ty, spread, row) };
            columns.push((0..count as i128).map(&mut value).collect());
        }
        (0..count).map(|row| columns.iter().map(|column| column[row].clone()).collect()).collect()
    }

    /// A number at which some width or type ends, or one of any length.
    fn edge(&mut self, ty: Type) -> i128 {
        let Some(range) = ty.range() else { return 0 };
        let bits = range.max.ilog2() as usize + 1;
        let magnitude = match self.below(5) {
            0 => range.max,
            1 => 1 << self.pick(&[7, 8, 15, 16, 31, 32, 53, 63, 64, 126]).min(bits - 1),
            2 => 5 * 10_i128.pow(self.below(range.max.ilog10().max(1) as usize) as u32),
            _ => (i128::from(self.0.next_u64() >> 1) << 64 | i128::from(self.0.next_u64())) >> (126 - self.below(bits)),
        };
        if self.one_in(2) && range.min < 0 { -magnitude } else { magnitude }
    }

    fn value(&mut self, ty: Type, spread: Spread, row: i128) -> Value {
        let is_extreme = matches!(spread, Spread::Wide) && !self.one_in(3);
        let (small, unit) =
            (self.below(6) as i128 - 1, ty.per_day().map_or(10_i128.pow(ty.scale().into()), i128::from));
        let number = match spread {
            Spread::Nulls => return Value::Null,
            Spread::Unique => (row * 7 % 41) * unit,
            Spread::Around(centre) => centre + small - 2,
            _ if is_extreme => self.edge(ty).saturating_add(self.below(3) as i128 - 1),
            _ => small * unit + if self.one_in(4) { unit / 2 } else { 0 },
        };
        match ty.range() {
            _ if ty == Type::Bool => Value::Exact(self.below(2) as i128),
            Some(range) => Value::Exact(number.clamp(range.min, range.max)),
            None if ty.is_string() && matches!(spread, Spread::Unique) => Value::bytes(format!("ab{number}")),
            None if ty.is_string() => {
                Value::bytes(self.pick(&TEXTS[..if matches!(spread, Spread::Small) { 5 } else { 14 }]))
            }
            None => {
                let edge = self.edge(Type::Decimal { precision: 38, scale: 0 }) as f64;
                let largest = if ty == Type::Float32 { f32::MAX.into() } else { f64::MAX };
                let extremes = [f64::NAN, -f64::NAN, -0.0, f64::INFINITY, -f64::INFINITY, largest, 1e-320, 0.1];
                let wild = if self.one_in(2) { self.pick(&extremes) } else { edge + self.pick(&[0.0, 0.5, -0.5]) };
                let value = if is_extreme { wild } else { number as f64 / self.pick(&[1.0, 1.0, 2.0]) };
                Value::float(if ty == Type::Float32 { f64::from(value as f32) } else { value })
            }
        }
    }
}
