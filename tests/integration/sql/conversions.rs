//! Casts and quotients of many values, against Rust's own conversions and the interpreter's.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float32Array, Float64Array, RecordBatch, StringArray};
use itertools::{Itertools, iproduct};
use libtest_mimic::Failed;
use planfuse::ExecutionContext;
use planfuse_compiler::eval::operate;
use planfuse_compiler::node::{Function, Op, Scalar, Type, Value};
use planfuse_tests::{Mode, rows_of};

use crate::kernels::tests;

tests![
    floats_print_shortest_and_read_back,
    numerals_round_to_the_nearest_float,
    damaged_text_is_read_as_the_interpreter_does,
    floats_become_decimals_by_their_digits,
    exact_quotients_are_the_nearest_doubles,
];

/// The same well-mixed bits in every run.
fn scattered(count: u64) -> impl Iterator<Item = u64> + Clone {
    (1..=count).map(|at| (0..3).fold(at, |bits, _| (bits ^ bits >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15)))
}

/// Checks a cast of each value against the interpreter, whose floats are those of Rust's library, and gives the results.
fn check(context: &ExecutionContext, values: ArrayRef, to: &str) -> Result<Vec<Value>, Failed> {
    let session = Mode::named("streamed").session();
    session.register("t", vec![RecordBatch::try_from_iter([("x", values.clone())])?])?;
    let query = session.sql(&format!("SELECT TRY_CAST(x AS {to}) FROM t"))?;
    let [from, to] = [values.data_type(), query.schema().field(0).data_type()].map(|it| Type::from_arrow(it).unwrap());
    let function = match (from, to) {
        (_, Type::Text) => Function::Print,
        (Type::Float32 | Type::Float64, Type::Decimal { .. }) => Function::ToDecimal { lenient: true },
        (Type::Decimal { .. }, Type::Float64) => Function::NearestDouble,
        _ => Function::TryCast,
    };
    let op = Op::Call(function, to);
    let results = rows_of(&query.collect(context)?).concat();
    for (value, result) in Value::from_array(&values)?.into_iter().zip_eq(&results) {
        let spelled = Scalar { ty: from, value: value.clone() };
        assert_eq!(Ok(result), operate(&op, from, 1, &mut |_| Ok(value.clone())).as_ref(), "{spelled} as {to}");
    }
    Ok(results)
}

fn texts(texts: impl IntoIterator<Item = String>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(texts))
}

/// Bits of floats: both ends of every power of two, values with few bits, and others.
fn patterns(fraction_bits: u32, exponent_bits: u32) -> impl Iterator<Item = u64> {
    let edges =
        iproduct!(1..1_u64 << exponent_bits, 0..3).map(move |(power, step)| (power << fraction_bits) + step - 1);
    let random = scattered(20_000).map(move |bits| bits >> (63 - fraction_bits - exponent_bits));
    edges
        .chain(1..100)
        .chain(random.clone().map(move |bits| bits & u64::MAX << (bits % u64::from(fraction_bits))))
        .chain(random)
}

fn floats_print_shortest_and_read_back(context: &ExecutionContext) -> Result<(), Failed> {
    let round = || iproduct!(-325..309, [1, 5, 125]).map(|(power, digits)| format!("{digits}e{power}"));
    let quarters = scattered(2000).map(|bits| (bits >> 11) as f64 / 16.0);
    let doubles = patterns(52, 11).map(f64::from_bits).chain(round().map(|it| it.parse().unwrap())).chain(quarters);
    let singles = patterns(23, 8).map(|bits| f32::from_bits(bits as u32)).chain(round().map(|it| it.parse().unwrap()));
    let columns: [(ArrayRef, _); 2] = [
        (Arc::new(Float64Array::from_iter_values(doubles.filter(|it| !it.is_nan()))), "DOUBLE"),
        (Arc::new(Float32Array::from_iter_values(singles.filter(|it| !it.is_nan()))), "REAL"),
    ];
    for (floats, ty) in columns {
        let printed = check(context, floats.clone(), "TEXT")?.into_iter().map(|text| match text {
            Value::Bytes(bytes) => String::from_utf8(bytes.to_vec()).unwrap(),
            other => panic!("{other:?} is not text"),
        });
        assert!(check(context, texts(printed), ty)? == Value::from_array(&floats)?, "a {ty} did not read back");
    }
    Ok(())
}

/// The point halfway between two floats, written out, and numerals just to either side.
fn around_halfway(low: f64, high: f64) -> [String; 4] {
    // The sum of their digits times five, with one more place.
    let [low, high] = [low, high].map(|float| format!("{float:01400.1080}").replace('.', ""));
    let (mut digits, mut carry) = (vec![], 0);
    for (a, b) in low.bytes().zip(high.bytes()).rev() {
        carry += (a + b - 2 * b'0') * 5;
        digits.push(char::from(b'0' + carry % 10));
        carry /= 10;
    }
    let digits = digits.iter().rev().collect::<String>();
    let (kept, zeros) = (digits.trim_matches('0'), digits.len() - digits.trim_end_matches('0').len());
    let spell = |digits: &str| format!("0.{digits}e{}", (kept.len() + zeros) as i32 - 1081);
    [kept, &format!("{kept}0001"), &kept[..kept.len() - 1], &kept[..kept.len().min(21)]].map(spell)
}

fn numerals_round_to_the_nearest_float(context: &ExecutionContext) -> Result<(), Failed> {
    let numerals =
        scattered(20_000).map(|bits| format!("{}.{}e{}", bits >> (bits % 64), bits % 977, (bits % 701) as i32 - 360));
    let doubles = scattered(1500).map(|bits| bits % (0x7FE << 52)).chain([0, 1, (1 << 52) - 1, (0x7FF << 52) - 2]);
    let doubles = doubles.flat_map(|bits| around_halfway(f64::from_bits(bits), f64::from_bits(bits + 1)));
    let singles = scattered(1500).map(|bits| bits as u32 % (0xFE << 23)).chain([0, 1, (1 << 23) - 1, (0xFF << 23) - 2]);
    let singles = singles.flat_map(|bits| around_halfway(f32::from_bits(bits).into(), f32::from_bits(bits + 1).into()));
    let largest = ["1.7976931348623158e308", "1.7976931348623159e308", "3.4028235677e38", "3.4028235678e38"];
    let all = texts(numerals.chain(doubles).chain(singles).chain(largest.map(String::from)));
    for ty in ["DOUBLE", "REAL"] {
        let read = check(context, all.clone(), ty)?.into_iter().filter(|value| *value != Value::Null).count();
        assert!(read > 8000, "only {read} numerals are in the range of {ty}");
    }
    Ok(())
}

/// Each text that one deleted, inserted or replaced character makes of a valid one.
fn damaged_text_is_read_as_the_interpreter_does(context: &ExecutionContext) -> Result<(), Failed> {
    let valid = [
        "-127",
        "+0.0995e+3",
        "99999999999999999999999999999999999999.4",
        "1e-99999999999999999999",
        "-Infinity",
        "nan",
        "off",
        "True",
        "1",
        "20240229 24:00",
        "2023-12-31T23:59:59.9999995 -01:30:15",
        "0001-2-9 1:2:3 utc BC",
        "294247-01-10 04:00:54.775807Z",
    ];
    let mut damaged = vec![];
    for text in valid {
        for (at, put, cut) in
            iproduct!(0..=text.len(), " \t\0\x11019.-+:eEtZé".chars().map(String::from).chain([String::new()]), 0..2)
        {
            damaged.push(format!("{}{put}{}", &text[..at], &text[text.len().min(at + cut)..]));
        }
    }
    let numbers = ["BOOLEAN", "TINYINT", "BIGINT UNSIGNED", "DECIMAL(4,2)", "DECIMAL(38,0)", "REAL", "DOUBLE"];
    for ty in numbers.into_iter().chain(["DATE", "TIMESTAMP(0)", "TIMESTAMP", "TIMESTAMP(9)"]) {
        let read =
            check(context, texts(damaged.clone()), ty)?.into_iter().filter(|value| *value != Value::Null).count();
        assert!(read > 20 && read < damaged.len() / 2, "{read} texts are a {ty}");
    }
    Ok(())
}

fn floats_become_decimals_by_their_digits(context: &ExecutionContext) -> Result<(), Failed> {
    // Numerals of every length that end in a 5, and so are ties at some scale, with the floats on either side.
    let ties = scattered(6000).map(|bits| {
        let (digits, power) = ((bits >> 8) % 10_u64.pow(bits as u32 % 17), (bits >> 20) % 70);
        format!("{digits}5e{}", power as i64 - 45).parse::<f64>().unwrap()
    });
    let halves = scattered(2000).map(|bits| (bits >> 14) as f64 * [0.5, 0.25, 5.0, 50.0][bits as usize % 4]);
    let powers = (-40..40).map(|power| format!("1e{power}").parse().unwrap());
    let doubles = ties.chain(halves).chain(powers).flat_map(|it: f64| [it, -it, it.next_up(), it.next_down()]);
    let doubles = doubles.chain([0.0, f64::NAN, f64::INFINITY, f64::MAX, 5e-324]).collect_vec();
    let singles = Float32Array::from_iter_values(doubles.iter().map(|&it| it as f32));
    let columns: [ArrayRef; 2] = [Arc::new(Float64Array::from(doubles)), Arc::new(singles)];
    for (floats, ty) in iproduct!(columns, ["9, 2", "18, 6", "38, 0", "38, 20", "38, 38"]) {
        check(context, floats, &format!("DECIMAL({ty})"))?;
    }
    Ok(())
}

fn exact_quotients_are_the_nearest_doubles(context: &ExecutionContext) -> Result<(), Failed> {
    // Of every size, and among them odd numbers of 54 bits, which lie halfway between two doubles.
    let random = scattered(4000).map(|bits| (i128::from(bits.cast_signed()) * i128::from(bits >> 2)) >> (bits % 120));
    let ties = scattered(500).map(|bits| i128::from(bits >> 10 | 1 << 53 | 1) * 1000);
    let numbers = random.chain(ties.flat_map(|it| [it, it - 1, it + 1])).filter(|&it| it != 0).collect_vec();
    let column = |numbers: &[i128], scale| -> ArrayRef {
        Arc::new(Decimal128Array::from(numbers.to_vec()).with_precision_and_scale(38, scale).unwrap())
    };
    for scale in [3, 23, 38] {
        let parsed = numbers.iter().map(|number| Value::float(format!("{number}e-{scale}").parse().unwrap()));
        assert!(check(context, column(&numbers, scale), "DOUBLE")? == parsed.collect_vec(), "at scale {scale}");
    }
    let divisors = numbers.iter().copied().rev().collect_vec();
    for (above, below) in [(2, 2), (0, 17), (38, 0), (4, 9)] {
        let session = Mode::named("streamed").session();
        let columns = [("a", column(&numbers, above)), ("b", column(&divisors, below))];
        session.register("t", vec![RecordBatch::try_from_iter(columns)?])?;
        let results = rows_of(&session.sql("SELECT a / b FROM t")?.collect(context)?).concat();
        let op = Op::Call(Function::Quotient(below - above), Type::Float64);
        for ((a, b), result) in numbers.iter().zip(&divisors).zip_eq(results) {
            let expected = operate(&op, Type::Int64, 2, &mut |at| Ok(Value::Exact([*a, *b][at])));
            assert_eq!(Ok(result), expected, "{a}e-{above} / {b}e-{below}");
        }
    }
    Ok(())
}
