//! Seeded tables of every type that a GPU encodes, with the values that encoders get wrong.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;

use crate::scans::noise;

/// What strings are made of: all that is quoted, escaped or taken for a formula.
const WORDS: [&str; 36] = [
    "a",
    "b",
    "Z9",
    "é",
    "日本",
    "かな",
    "😀",
    "\u{10ffff}",
    " ",
    " ",
    ",",
    "\"",
    "\n",
    "\r",
    "\t",
    ";",
    "\\",
    "\0",
    "\u{8}",
    "\u{b}",
    "\u{c}",
    "\u{1f}",
    "\u{7f}",
    "\u{85}",
    "\u{a0}",
    "\u{1680}",
    "\u{2003}",
    "\u{3000}",
    "\u{feff}",
    "=",
    "+",
    "-",
    "@",
    "＝",
    "SUM(A1)",
    "2+3",
];
/// The days from 0000-01-01 to 9999-12-31.
const FIRST_DAY: i64 = -719_528;
const DAYS: u64 = 3_652_425;

/// A number of any magnitude, often at an end of its range.
fn integer(seed: u64, bits: u32) -> i64 {
    match noise(seed) % 16 {
        0 => i64::MIN >> (64 - bits),
        1 => i64::MAX >> (64 - bits),
        _ => seed as i64 >> (64 - bits) >> (noise(seed) / 16 % u64::from(bits)),
    }
}

pub fn double(seed: u64) -> f64 {
    let special =
        [f64::NAN, -f64::NAN, 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN_POSITIVE, 5e-324];
    match noise(seed) % 8 {
        0 => special[seed as usize % special.len()],
        1 => f64::from_bits(seed >> 52 << 52),
        2 | 3 => f64::from_bits(seed),
        _ => format!("{}e{}", integer(seed, 60), (noise(seed) >> 8) as i64 % 40 - 25).parse().unwrap(),
    }
}

pub fn single(seed: u64) -> f32 {
    match seed % 8 {
        0 => f32::from_bits((seed >> 55 << 23) as u32),
        1 | 2 => f32::from_bits((seed >> 32) as u32),
        _ => double(noise(seed)) as f32,
    }
}

pub fn text(seed: u64) -> String {
    let words = (0..seed % 7).map(|at| WORDS[noise(seed ^ at) as usize % WORDS.len()]).collect::<String>();
    match noise(seed) % 24 {
        0 => words.repeat(30),
        1..4 => format!("\u{10ffff}a long start, which is the same until statistics have cut it off: {words}"),
        _ => words,
    }
}

/// A seed for each row: all different, few, in runs, or all the same.
fn seeds(seed: u64, rows: u64) -> impl Iterator<Item = u64> {
    (0..rows).map(move |row| {
        let choice = match seed % 7 {
            0 => noise(row) % 3,
            1 => noise(row) % (rows / 5 + 1),
            2 => row / (seed / 7 % 90 + 1),
            3 if seed.is_multiple_of(3) => 0,
            _ => row,
        };
        noise(choice ^ seed)
    })
}

/// With no NULL, a few, half, long stretches of them, or nothing else.
pub fn with_nulls(array: &ArrayRef, seed: u64) -> ArrayRef {
    let is_null = |row: u64| match seed % 9 {
        0 => noise(row ^ seed).is_multiple_of(50),
        1 | 2 => noise(row ^ seed).is_multiple_of(2),
        3 => (row + seed % 700) % 700 < 350,
        4 => seed.is_multiple_of(2),
        _ => false,
    };
    nullif(array, &(0..array.len() as u64).map(|row| Some(is_null(row))).collect()).unwrap()
}

pub fn column(data_type: &DataType, seed: u64, rows: u64) -> ArrayRef {
    let seeds = seeds(seed, rows);
    let day =
        |seed: u64| FIRST_DAY + [0, DAYS - 1, 719_527].get(seed as usize % 20).unwrap_or(&(seed % DAYS)).cast_signed();
    let array: ArrayRef = match *data_type {
        DataType::Boolean => Arc::new(seeds.map(|it| Some(it % 3 == 0)).collect::<BooleanArray>()),
        DataType::Float32 => Arc::new(Float32Array::from_iter_values(seeds.map(single))),
        DataType::Float64 => Arc::new(Float64Array::from_iter_values(seeds.map(double))),
        DataType::Date32 => Arc::new(Date32Array::from_iter_values(seeds.map(|it| day(it) as i32))),
        DataType::Decimal128(precision, scale) => {
            let bound = 10_i128.pow(precision.into());
            let value = |it| match it % 20 {
                0 => bound - 1,
                1 => 1 - bound,
                _ => i128::from(integer(it, 64)) * i128::from(integer(noise(it), 64)) % bound,
            };
            let values = Decimal128Array::from_iter_values(seeds.map(value));
            Arc::new(values.with_precision_and_scale(precision, scale).unwrap())
        }
        DataType::Timestamp(unit, _) => {
            let per_day = 86_400 * 1000_i64.pow(unit as u32);
            let time =
                |it: u64| (noise(it) >> 1) as i64 % per_day / 10_i64.pow(it as u32 % 10) * 10_i64.pow(it as u32 % 10);
            let ticks = |it| if unit == TimeUnit::Nanosecond { integer(it, 64) } else { day(it) * per_day + time(it) };
            let ticks = Int64Array::from_iter_values(seeds.map(ticks)).into_data();
            return make_array(ticks.into_builder().data_type(data_type.clone()).build().unwrap());
        }
        DataType::Binary => {
            let bytes =
                |it: u64| (it | it << 4).to_le_bytes().repeat(12)[..[0, 3, 12, 13, 90][it as usize % 5]].to_vec();
            Arc::new(BinaryArray::from_iter_values(seeds.map(bytes)))
        }
        _ => match data_type.primitive_width().map(|bytes| 8 * bytes as u32) {
            Some(bits) if data_type.is_unsigned_integer() => Arc::new(UInt64Array::from_iter_values(
                seeds.map(|it| integer(it, bits) as u64 & u64::MAX >> (64 - bits)),
            )),
            Some(bits) => Arc::new(Int64Array::from_iter_values(seeds.map(|it| integer(it, bits)))),
            None => Arc::new(StringArray::from_iter_values(seeds.map(text))),
        },
    };
    cast(&array, data_type).unwrap()
}

pub fn batch(columns: impl IntoIterator<Item = ArrayRef>) -> RecordBatch {
    let named = columns.into_iter().enumerate().map(|(at, array)| (format!("c\"{at}é"), array, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

pub fn table(seed: u64, rows: u64) -> RecordBatch {
    use DataType::*;
    let types = [
        vec![Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64, Date32],
        vec![Decimal128(9, 2), Decimal128(15, 0), Decimal128(19, 4), Decimal128(38, 38), Decimal128(38, 3)],
        vec![Timestamp(TimeUnit::Millisecond, Some("UTC".into()))],
        vec![Timestamp(TimeUnit::Microsecond, None), Timestamp(TimeUnit::Nanosecond, None)],
        vec![Utf8, Utf8View, LargeUtf8, Binary],
    ];
    let own = |(data_type, at): (&DataType, u64)| {
        let seed = noise(seed << 8 | at);
        with_nulls(&column(data_type, seed, rows), noise(seed))
    };
    batch(types.iter().flatten().zip(0..).map(own).collect_vec())
}
