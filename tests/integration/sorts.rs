//! Sorts of every method, against rows that the test sorts itself.

use std::cmp::Ordering;

use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use planfuse::internals::Tuning;
use planfuse::{ExecutionContext, Session, Stage};
use planfuse_compiler::node::{Type, Value};
use planfuse_tests::{Database, Mode, Rows, TestDevice, rows_of};

type Outcome = Result<(), Failed>;
type Test = fn(&ExecutionContext, Mode) -> Outcome;

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let tests: [(&str, Test); 8] = [
        ("sizes", sizes),
        ("widths", widths),
        ("wide_keys", wide_keys),
        ("types", types),
        ("several_keys", several_keys),
        ("limits", limits),
        ("input_order", input_order),
        ("failing_key", failing_key),
    ];
    let mut trials = vec![];
    for device in devices {
        for (name, test) in tests {
            // The widths of keys follow from facts.
            let applies =
                |(_, mode): &(_, Mode)| !mode.stress.without_facts || !["widths", "wide_keys"].contains(&name);
            for (label, mode) in modes().into_iter().filter(applies) {
                trials.push(device.trial(&format!("sorts::{name}::{label}"), move |context| test(context, mode)));
            }
        }
        trials.push(device.trial("sorts::by_size", by_size));
        trials.push(device.trial("sorts::packed_strings", packed_strings));
    }
    trials
}

fn modes() -> [(&'static str, Mode); 4] {
    let large = |mut mode: Mode| {
        mode.stress.tuning = Tuning { large_sorts: true, ..mode.stress.tuning };
        mode
    };
    [
        ("small", Mode::named("resident")),
        ("large", large(Mode::named("large_scans"))),
        ("large_general", large(Mode::named("general"))),
        ("large_chunks", large(Mode::named("chunks").for_many_rows())),
    ]
}

/// Numbers that look random.
fn scatter(row: usize) -> u64 {
    let mixed = (row as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ (mixed >> 31)).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_left(29)
}

fn exact(value: impl Into<i128>) -> Value {
    Value::Exact(value.into())
}

/// A key column's position, whether it descends, and whether its NULLs come first.
#[derive(Clone, Copy)]
struct Key(usize, bool, bool);

const UP: Key = Key(0, false, false);
const DOWN: Key = Key(0, true, true);

impl Key {
    fn sql(self) -> String {
        format!(
            "{} {} NULLS {}",
            self.0 + 1,
            if self.1 { "DESC" } else { "ASC" },
            if self.2 { "FIRST" } else { "LAST" }
        )
    }

    fn compare(self, a: &[Value], b: &[Value]) -> Ordering {
        let Self(at, descends, nulls_first) = self;
        let order = match (&a[at], &b[at]) {
            (Value::Exact(a), Value::Exact(b)) => a.cmp(b),
            (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
            (Value::Float(a), Value::Float(b)) => {
                a.get().partial_cmp(&b.get()).unwrap_or(a.get().is_nan().cmp(&b.get().is_nan()))
            }
            (a, b) => return ((*a == Value::Null) != nulls_first).cmp(&((*b == Value::Null) != nulls_first)),
        };
        if descends { order.reverse() } else { order }
    }
}

/// A table `t` of keys `k0`, `k1` and so on, and last the row's number, `id`.
struct Rig<'a> {
    context: &'a ExecutionContext,
    mode: Mode,
    session: Session,
    rows: Rows,
}

impl<'a> Rig<'a> {
    fn new(context: &'a ExecutionContext, mode: Mode) -> Self {
        Self { context, mode, session: mode.session(), rows: vec![] }
    }

    fn fill(&mut self, types: &[Type], count: usize, keys: impl Fn(usize) -> Vec<Value>) -> Outcome {
        self.rows = (0..count).map(|row| [keys(row), vec![exact(row as u64)]].concat()).collect();
        let names = types.iter().enumerate().map(|(at, &ty)| (format!("k{at}"), ty));
        let mut database = Database::default();
        database.define("t", names.chain([("id".into(), Type::Int64)]).collect(), self.rows.clone());
        Ok(self.mode.register(&self.session, "t", database.table("t", &self.mode))?)
    }

    fn run(&self, sql: &str) -> Result<Rows, Failed> {
        Ok(rows_of(&self.session.sql(sql)?.collect(self.context)?))
    }

    fn check(&self, keys: &[Key]) -> Result<String, Failed> {
        self.check_slice(keys, 0, None, 1)
    }

    /// Sorts every `step`th row, and yields the pipelines. Tied rows may come in any order, so each row must have the
    /// keys that its place calls for, be a row of the table, and come once.
    fn check_slice(&self, keys: &[Key], offset: usize, fetch: Option<usize>, step: usize) -> Result<String, Failed> {
        let filter = if step > 1 { format!("WHERE id % {step} = 0") } else { String::new() };
        let (order, limit) = (keys.iter().map(|key| key.sql()).join(", "), fetch.map(|rows| format!("LIMIT {rows}")));
        let sql = format!("SELECT * FROM t {filter} ORDER BY {order} {} OFFSET {offset}", limit.unwrap_or_default());
        let compare = |a: &Vec<Value>, b: &Vec<Value>| {
            keys.iter().fold(Ordering::Equal, |order, key| order.then_with(|| key.compare(a, b)))
        };
        let sorted = self.rows.iter().step_by(step).sorted_by(|a, b| compare(a, b));
        let (expected, query) =
            (sorted.skip(offset).take(fetch.unwrap_or(usize::MAX)).collect_vec(), self.session.sql(&sql)?);
        let (found, case) = (rows_of(&query.collect(self.context)?), format!("{sql} on {} rows", self.rows.len()));
        assert_eq!(found.len(), expected.len(), "{case}");
        let mut seen = vec![false; self.rows.len()];
        for (place, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert!(compare(found, expected).is_eq(), "{case}: row {place} is {found:?}, not {expected:?}");
            let id = found.last().and_then(Value::as_exact).unwrap() as usize;
            assert_eq!(found, &self.rows[id], "{case}");
            assert!(id.is_multiple_of(step) && !std::mem::replace(&mut seen[id], true), "{case}: row {id}");
        }
        Ok(query.explain(Stage::Pipelines)?)
    }
}

/// Around the tiles of both sorts on both targets, for entries of each size.
fn sizes(context: &ExecutionContext, mode: Mode) -> Outcome {
    let mut rig = Rig::new(context, mode);
    for count in [0, 1, 2, 33, 1023, 1024, 1025, 2049, 4095, 4096, 4097, 8192, 16_385] {
        rig.fill(&[Type::Int32], count, |row| vec![exact(scatter(row) % 60_000)])?;
        rig.check(&[UP])?;
        rig.check_slice(&[DOWN], 0, None, 3)?;
    }
    for count in [3071, 3072, 3073] {
        rig.fill(&[Type::Int64], count, |row| vec![exact(scatter(row) >> 30)])?;
        rig.check(&[UP])?;
    }
    Ok(())
}

/// Keys that just fit a number of digits, and that just do not.
fn widths(context: &ExecutionContext, mode: Mode) -> Outcome {
    let mut rig = Rig::new(context, mode);
    for bits in [1, 7, 8, 9, 16, 17, 25, 31, 32, 33, 57, 63, 64] {
        let key = |row| [0, u64::MAX].get(row % 100).copied().unwrap_or(scatter(row)) >> (64 - bits);
        rig.fill(&[Type::UInt64], 700, |row| vec![exact(key(row))])?;
        let pipelines = rig.check(&[DOWN])?;
        let method = if mode.stress.tuning.large_sorts { format!("(radix, {bits} bits)") } else { "(merge)".into() };
        assert!(pipelines.contains(&method), "{pipelines}");
        rig.check_slice(&[UP], 0, Some(10), 1)?;
        rig.check_slice(&[DOWN], 0, Some(698), 1)?;
        let alone = rig.run("SELECT k0 FROM t ORDER BY k0")?;
        assert_eq!(alone, (0..700).map(key).sorted().map(|key| vec![exact(key)]).collect_vec());
    }
    Ok(())
}

/// Two keys, of which the second just fits the prefix or just does not.
fn wide_keys(context: &ExecutionContext, mode: Mode) -> Outcome {
    let mut rig = Rig::new(context, mode);
    for (bits, count) in [(1, 1791), (33, 1792), (64, 1793), (65, 1100)] {
        let edge = |row: usize, value: u128| [0, u128::MAX].get(row % 50).copied().unwrap_or(value);
        rig.fill(&[Type::UInt64, Type::Decimal { precision: 38, scale: 0 }], count, |row| {
            let second = edge(row / 2, u128::from(scatter(row) >> 60) << 124 | u128::from(row as u64 % 2) << 63);
            vec![exact(edge(row, scatter(row % 9).into()) as u64), exact((second >> (128 - bits)) as i128)]
        })?;
        let keys = [UP, Key(1, true, true)];
        let is_radix = rig.check(&keys)?.contains(&format!("(radix, {} bits)", 64 + bits));
        assert_eq!(is_radix, mode.stress.tuning.large_sorts && bits <= 64);
        rig.check_slice(&keys, 0, Some(70), 1)?;
    }
    Ok(())
}

/// Too many strings for a dictionary, which after a shared start just fit the prefix or just do not.
fn packed_strings(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context, modes()[1].1);
    for (rest, method) in [(7, "(radix, 61 bits)"), (15, "(radix, 125 bits)"), (16, "(merge)")] {
        rig.fill(&[Type::Binary], 19_000, |row| {
            let (mut bytes, distinct) = (vec![0; rest], (scatter(row) as u32).to_le_bytes());
            match row % 100 {
                0 => return vec![Value::Null],
                1 => bytes.truncate(row / 100 % (rest + 1)),
                2..50 => bytes[..4].copy_from_slice(&distinct),
                _ => bytes[rest - 4..].copy_from_slice(&distinct),
            }
            vec![Value::bytes([b"shared start", &bytes[..]].concat())]
        })?;
        let pipelines = rig.check(&[if rest == 7 { UP } else { DOWN }])?;
        assert!(pipelines.contains(method), "{pipelines}");
        rig.check_slice(&[UP], 0, Some(100), 1)?;
    }
    Ok(())
}

fn types(context: &ExecutionContext, mode: Mode) -> Outcome {
    let float = |row: usize| {
        let edges = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, f32::from_bits(1).into()];
        Value::float(edges.get(row % 40).copied().unwrap_or((scatter(row) as i16).into()))
    };
    let text = |row: usize| Value::bytes(&"é\0z".repeat(9).into_bytes()[..scatter(row) as usize % 9 * 4]);
    let cases: [(Type, &dyn Fn(usize) -> Value); 9] = [
        (Type::Bool, &|row| exact(scatter(row) % 2)),
        (Type::Int8, &|row| exact(scatter(row) as i8)),
        (Type::Date, &|row| exact(scatter(row) as i16)),
        (Type::Int64, &|row| exact(scatter(row) as i64)),
        (Type::Decimal { precision: 38, scale: 2 }, &|row| {
            exact((i128::from(scatter(row) as i8) << 100) + row as i128)
        }),
        (Type::Float32, &float),
        (Type::Float64, &float),
        (Type::Text, &text),
        (Type::Binary, &|row| Value::bytes(&[[0xFF; 8], scatter(row).to_le_bytes()].concat()[row % 2 * 7..])),
    ];
    let mut rig = Rig::new(context, mode);
    for (ty, value) in cases {
        rig.fill(&[ty], 500, |row| vec![if row % 11 == 10 { Value::Null } else { value(row) }])?;
        for (descends, nulls_first) in [(false, false), (false, true), (true, false), (true, true)] {
            rig.check(&[Key(0, descends, nulls_first)])?;
            if descends != nulls_first {
                rig.check_slice(&[Key(0, descends, nulls_first)], 40, Some(20), 1)?;
            }
        }
    }
    Ok(())
}

fn several_keys(context: &ExecutionContext, mode: Mode) -> Outcome {
    let mut rig = Rig::new(context, mode);
    let small = |seed, count: u64| Some(scatter(seed) % count).filter(|&key| key > 0).map_or(Value::Null, exact);
    rig.fill(&[Type::Int8, Type::Int32, Type::Int64, Type::Text], 2500, |row| {
        let name = Value::bytes(format!("a long shared start {}", scatter(row) % 2000).as_bytes());
        vec![small(row, 4), small(row + 9000, 50), exact(scatter(row % 700) as i64), name]
    })?;
    let (a, b, wide, name) = (Key(0, true, false), Key(1, false, true), Key(2, true, true), Key(3, false, false));
    for keys in [&[a, b][..], &[b, a, Key(4, true, true)], &[a, wide, b], &[wide, a], &[b, name, a]] {
        rig.check(keys)?;
        rig.check_slice(keys, 5, Some(30), 2)?;
    }
    Ok(())
}

fn limits(context: &ExecutionContext, mode: Mode) -> Outcome {
    let mut rig = Rig::new(context, mode);
    let shapes: [fn(usize) -> u64; 5] =
        [|row| scatter(row) % 100_000, |row| row as u64, |row| 9000 - row as u64, |row| scatter(row) % 3, |_| 7];
    for shape in shapes {
        rig.fill(&[Type::Int32], 5200, |row| vec![exact(shape(row))])?;
        for (offset, fetch) in [(0, 1), (0, 2), (0, 10), (97, 3), (0, 1025), (5190, 20), (6000, 5), (0, 0)] {
            rig.check_slice(&[UP], offset, Some(fetch), 1)?;
        }
        rig.check(&[UP])?;
    }
    Ok(())
}

/// A filter and a limit keep the order of the table.
fn input_order(context: &ExecutionContext, mode: Mode) -> Outcome {
    let mut rig = Rig::new(context, mode);
    for count in [0, 1, 31, 32, 33, 4095, 4096, 4097, 20_000] {
        rig.fill(&[Type::Int32], count, |row| vec![exact(scatter(row) % 100)])?;
        for (below, limit) in [(1, usize::MAX), (97, usize::MAX), (50, 100)] {
            let kept = rig.rows.iter().filter(|row| row[0].as_exact() < Some(below)).take(limit).cloned().collect_vec();
            let limit = if limit == usize::MAX { String::new() } else { format!("LIMIT {limit}") };
            assert!(rig.run(&format!("SELECT * FROM t WHERE k0 < {below} {limit}"))? == kept, "{below} of {count}");
        }
    }
    Ok(())
}

/// A key fails on a row that is far beyond the bound.
fn failing_key(context: &ExecutionContext, mode: Mode) -> Outcome {
    let mut rig = Rig::new(context, mode);
    rig.fill(&[Type::UInt64], 5000, |row| vec![exact(row as u64 * (u64::MAX / 5000))])?;
    let error = rig.run("SELECT k0 FROM t ORDER BY k0, 1 / (id - 4990) LIMIT 1").unwrap_err();
    assert!(error.message().is_some_and(|message| message.contains("division by zero")), "{error:?}");
    Ok(())
}

/// With no switch set, size alone picks each method.
fn by_size(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context, Mode::named("resident"));
    rig.fill(&[Type::Int32, Type::Text], 210_000, |row| {
        vec![exact(scatter(row) % 50_000), Value::bytes(format!("Customer#{:09}", scatter(row) % 99_999).as_bytes())]
    })?;
    for (key, fetch, method) in [
        (UP, None, "(radix, 16 bits)"),
        (DOWN, Some(100_000), "(radix, 16 bits)"),
        (UP, Some(10), "(top-k under a bound)"),
        (Key(2, true, true), Some(10), "(top-k under a bound)"),
        (Key(1, true, true), Some(10), "(top-k under a bound)"),
    ] {
        let pipelines = rig.check_slice(&[key], 3, fetch, 1)?;
        assert!(pipelines.contains(method), "{pipelines}");
    }
    let query = rig.session.sql("SELECT * FROM t WHERE k0 >= 500")?;
    assert!(query.explain(Stage::Pipelines)?.contains("(direct)"));
    rig.rows.retain(|row| row[0].as_exact() >= Some(500));
    assert!(rows_of(&query.collect(context)?) == rig.rows);
    Ok(())
}
