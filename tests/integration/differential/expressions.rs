//! Random expressions, as SQL.

use itertools::Itertools;

use super::queries;
use super::random::{COLUMNS, Random, TEXTS};

/// A family of types that mix in an expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bool,
    Integer,
    Decimal,
    Float,
    Text,
    Date,
    Moment,
}

use Kind::*;

impl Kind {
    /// The kinds with more operations come more often.
    pub const ALL: [Self; 12] =
        [Bool, Bool, Integer, Integer, Integer, Decimal, Decimal, Float, Text, Text, Date, Moment];
}

/// The columns that an expression may name.
#[derive(Clone, Default)]
pub struct Scope {
    pub columns: Vec<(String, Kind)>,
    /// How deeply subqueries may still nest.
    pub subqueries: usize,
    /// Operands are never literals.
    columns_only: bool,
}

impl Scope {
    pub fn new(columns: Vec<(String, Kind)>, subqueries: usize) -> Self {
        Self { columns, subqueries, columns_only: false }
    }

    pub fn of_row() -> Self {
        Self::new(COLUMNS.iter().map(|&(name, _, kind)| (format!("t.{name}"), kind)).collect(), 0)
    }

    /// An operation that evaluates all its operands, which are columns.
    pub fn strict_operation(&self, random: &mut Random, kind: Kind) -> String {
        Self { columns_only: true, ..self.clone() }.function(random, kind, 0)
    }

    pub fn column(&self, random: &mut Random, kind: Kind) -> Option<String> {
        let fitting = self.columns.iter().filter(|column| column.1 == kind).collect_vec();
        (!fitting.is_empty()).then(|| random.pick(&fitting).0.clone())
    }

    pub fn expression(&self, random: &mut Random, kind: Kind, depth: usize) -> String {
        if depth > 0 && !random.one_in(3) {
            return self.operation(random, kind, depth - 1);
        }
        let column = self.column(random, kind).filter(|_| self.columns_only || !random.one_in(4));
        column.unwrap_or_else(|| literal(random, kind))
    }

    /// `depth` is that of the operands.
    pub fn operation(&self, random: &mut Random, kind: Kind, depth: usize) -> String {
        if self.subqueries > 0 && random.one_in(if kind == Bool { 4 } else { 12 }) {
            return queries::subquery(random, self, kind);
        }
        let conditionals = [
            "CASE WHEN {b} THEN {_} ELSE {_} END",
            "CASE WHEN {b} THEN {_} WHEN {b} THEN {_} END",
            "coalesce({_}, {_})",
            "nullif({_}, {_})",
            "greatest({_}, {_})",
        ];
        let logic = ["{b} AND {b}", "{b} OR {b}", "NOT {b}", "{b} IS NOT TRUE", "({b} AND {b}) OR ({b} AND {b})"];
        let form = match random.below(6) {
            0 => random.pick(&conditionals),
            1 if kind == Bool && random.one_in(3) => {
                let bounded = random.pick(&self.columns).1;
                return self.fill(random, "{_} BETWEEN {literal} AND {_}", bounded, depth);
            }
            1 | 2 if kind == Bool && depth > 0 => random.pick(&logic),
            _ => return self.function(random, kind, depth),
        };
        self.fill(random, form, kind, depth)
    }

    fn function(&self, random: &mut Random, kind: Kind, depth: usize) -> String {
        let forms: &[&str] = match kind {
            Bool => &[
                "{_} {<} {_}",
                "{_} {<} {_}",
                "{_} {<} {literal}",
                "{_} {<} {literal}",
                "{n} {<} {n}",
                "{t} {<} {t}",
                "{_} IS NULL",
                "{_} IS DISTINCT FROM {_}",
                "{_} IN ({list})",
                "{_} NOT IN ({list})",
                "{s} LIKE {s}",
                "{s} LIKE {pattern}",
            ],
            Integer => &[
                "{i} {+} {i}",
                "{i} {+} {i}",
                "{i} {/} {i}",
                "{i} {+} {literal}",
                "{i} {/} {literal}",
                "-(CAST({i} AS INT))",
                "abs({i})",
                "CAST({n} AS {integer})",
                "CAST({n} AS {integer})",
                "CAST({b} AS INT)",
                "char_length({s})",
                "octet_length({s})",
                "extract({part} FROM {t})",
                "{d} - {d}",
            ],
            Decimal => {
                &["{c} {+} {c}", "{c} {+} {i}", "{c} {+} {literal}", "{c} % {c}", "abs({c})", "CAST({n} AS {decimal})"]
            }
            Float => &[
                "{f} {+} {f}",
                "{f} {+} {n}",
                "{f} / {n}",
                "{c} / {n}",
                "-({f})",
                "CAST({n} AS DOUBLE)",
                "CAST({n} AS REAL)",
            ],
            Text => &["{s} || {s}", "concat({s}, {s}, {s})", "substr({s}, {i})", "substr({s}, {i}, {i})"],
            Date => &["{d} + {i}", "{d} - {i}", "{d} + INTERVAL {months}", "CAST({m} AS DATE)"],
            Moment => &[
                "{t} - INTERVAL '25 hours'",
                "{m} + INTERVAL {months}",
                "date_trunc('{unit}', {t})",
                "CAST({t} AS {timestamp})",
            ],
        };
        let (form, operands) = (random.pick(forms), if kind == Bool { random.pick(&self.columns).1 } else { kind });
        self.fill(random, form, operands, depth)
    }

    /// Replaces each name in braces by a random choice. `{_}` and `{literal}` are of the given kind.
    fn fill(&self, random: &mut Random, form: &str, kind: Kind, depth: usize) -> String {
        let mut choose = |name: &str| {
            let words = |random: &mut Random, all: &str| random.pick(&all.split('|').collect_vec()).to_owned();
            let kinds: &[Kind] = match name {
                "_" => &[kind],
                "b" => &[Bool],
                "i" => &[Integer],
                "c" => &[Decimal],
                "f" => &[Float],
                "n" => &[Integer, Decimal, Float],
                "s" => &[Text],
                "d" => &[Date],
                "m" => &[Moment],
                "t" => &[Date, Moment],
                "literal" => return literal(random, kind),
                "list" => return (0..random.pick(&[1, 2, 3, 30])).map(|_| literal(random, kind)).join(", "),
                "pattern" => {
                    return format!("'{}'", (0..random.below(5)).map(|_| words(random, "%|%|_|a|b|ab|é|\\%")).join(""));
                }
                _ => return words(random, alternatives(name)),
            };
            let kind = random.pick(kinds);
            self.expression(random, kind, depth)
        };
        let mut piece = |piece: &str| piece.split_once('}').map_or(piece.into(), |(name, rest)| choose(name) + rest);
        format!("({})", form.split('{').map(&mut piece).join(""))
    }
}

fn alternatives(name: &str) -> &'static str {
    match name {
        "<" => "=|=|<>|<|<=|>|>=",
        "+" => "+|-|*",
        "/" => "/|%",
        "integer" => "TINYINT|SMALLINT|INT|BIGINT|BIGINT|SMALLINT UNSIGNED|INTEGER UNSIGNED",
        "decimal" => "DECIMAL(3,1)|DECIMAL(9,0)|DECIMAL(18,2)|DECIMAL(20,4)|DECIMAL(38,0)|DECIMAL(38,4)",
        "timestamp" => "TIMESTAMP(0)|TIMESTAMP(3)|TIMESTAMP(6)|TIMESTAMP(9)",
        "part" => "year|quarter|month|week|day|dow|doy|hour|minute|second",
        "unit" => "year|quarter|month|week|day|hour|minute|second",
        "months" => "'1 month'|'-13 months'|'400 years'",
        _ => panic!("no choice is named {name}"),
    }
}

fn literal(random: &mut Random, kind: Kind) -> String {
    let (usual, rare, ty): (&[&str], &[&str], _) = match kind {
        Bool => (&["true", "false"], &["true"], "BOOLEAN"),
        Integer => (
            &["0", "1", "2", "3", "7", "(-1)"],
            &["127", "256", "(-2147483648)", "4294967296", "9223372036854775807"],
            "INT",
        ),
        Decimal => (
            &["0.0", "1.0", "1.5", "2.00", "(-0.5)"],
            &["0.005", "18446744073709551616.0", "9999999.99"],
            "DECIMAL(5,1)",
        ),
        Float => (
            &["0e0", "1e0", "1.5e0", "(-2e0)"],
            &["1e308", "(-0e0)", "CAST('NaN' AS DOUBLE)", "CAST('inf' AS REAL)"],
            "DOUBLE",
        ),
        Date => (&["DATE '1970-01-01'", "DATE '1970-01-03'"], &["DATE '1969-12-31'", "DATE '2000-02-29'"], "DATE"),
        Moment => (
            &["TIMESTAMP '1970-01-02 00:00:00'", "TIMESTAMP '1970-01-01 12:00:00'"],
            &["TIMESTAMP '1969-12-31 23:59:59.9995'"],
            "TIMESTAMP",
        ),
        Text if random.one_in(15) => return "CAST(NULL AS TEXT)".into(),
        Text => return format!("'{}'", random.pick(&TEXTS)),
    };
    match random.below(15) {
        0 => format!("CAST(NULL AS {ty})"),
        1 | 2 => random.pick(rare).into(),
        _ => random.pick(usual).into(),
    }
}
