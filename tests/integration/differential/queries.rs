//! Random queries, as SQL. Each has only one right answer: a limit follows a sort by every column, and no sum is of
//! floats.

use itertools::Itertools;

use super::expressions::{Kind, Scope};
use super::random::{COLUMNS, Random};

pub const TABLES: [&str; 3] = ["t", "u", "v"];

const KEY: &str = "/*key*/";
const END_OF_KEY: &str = "/*end*/";

/// What follows `FROM`, and its columns.
struct Source {
    sql: String,
    columns: Vec<(String, Kind)>,
}

/// A query, and whether its rows have an order.
pub fn query(random: &mut Random) -> (String, bool) {
    let (kinds, depth) = (some_kinds(random), 1 + random.below(2));
    if random.one_in(8) {
        let (shared, [a, b]) = (select(random, &kinds, depth - 1), ["a", "b"].map(|alias| named(alias, &kinds)));
        let joined =
            join(random, Source { sql: "shared a".into(), columns: a }, Source { sql: "shared b".into(), columns: b });
        return (format!("WITH shared AS ({shared}) {}", select_from(random, &kinds, joined)), false);
    }
    let sql = select(random, &kinds, depth);
    if random.one_in(3) { (sorted(random, &sql, &kinds), true) } else { (sql, false) }
}

/// A subquery, which may use the columns around it, as a value of this kind.
pub fn subquery(random: &mut Random, outer: &Scope, kind: Kind) -> String {
    let depth = usize::from(random.one_in(5));
    let source = source(random, depth);
    let own = Scope::new(source.columns.clone(), 0);
    let both = Scope::new([source.columns, outer.columns.clone()].concat(), outer.subqueries - 1);
    let mut conditions = vec![];
    conditions.extend((!random.one_in(4)).then(|| equality(random, &own, outer)));
    conditions.extend((conditions.is_empty() || random.one_in(2)).then(|| both.operation(random, Kind::Bool, 0)));
    let rest = format!("FROM {} WHERE {}", source.sql, conditions.join(" AND "));
    let compared = random.pick(&outer.columns).1;
    match random.below(5) {
        0 | 1 if kind == Kind::Bool => format!("({}EXISTS (SELECT 1 {rest}))", random.pick(&["", "NOT "])),
        _ if kind == Kind::Bool => {
            let test = random.pick(&["IN", "NOT IN", "IN", "NOT IN", "> ALL", "<= ANY"]);
            let [left, right] = [outer, &own].map(|scope| scope.expression(random, compared, 0));
            format!("({left} {test} (SELECT {right} {rest}))")
        }
        0 => format!("(SELECT {} AS c0 {rest} ORDER BY 1 LIMIT 1)", own.expression(random, kind, 0)),
        1 if random.one_in(2) => format!("(SELECT {} {rest})", own.expression(random, kind, 1)),
        _ => format!("(SELECT {} {rest})", aggregate(random, &own, kind)),
    }
}

/// Whether this byte lies in a join's key. A hash join computes its keys even if the other side has no rows, and so
/// may fail where the interpreter's nested loops do not.
pub fn is_in_key(sql: &str, position: usize) -> bool {
    sql[..position].rfind(KEY) > sql[..position].rfind(END_OF_KEY)
}

fn some_kinds(random: &mut Random) -> Vec<Kind> {
    [Kind::Integer].into_iter().chain((0..random.below(4)).map(|_| random.pick(&Kind::ALL))).collect()
}

fn named(alias: &str, kinds: &[Kind]) -> Vec<(String, Kind)> {
    kinds.iter().enumerate().map(|(at, kind)| (format!("{alias}.c{at}"), *kind)).collect()
}

fn select(random: &mut Random, kinds: &[Kind], depth: usize) -> String {
    if depth > 0 && random.one_in(6) {
        let operator =
            random.pick(&["UNION ALL", "UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT", "EXCEPT ALL"]);
        return format!("({}) {operator} ({})", select(random, kinds, depth - 1), select(random, kinds, depth - 1));
    }
    let source = source(random, depth);
    select_from(random, kinds, source)
}

fn select_from(random: &mut Random, kinds: &[Kind], source: Source) -> String {
    let plain = Scope::new(source.columns, 0);
    let nesting = Scope::new(plain.columns.clone(), random.pick(&[0, 0, 1, 1, 2]));
    let mut rest = format!("FROM {}", source.sql);
    if random.one_in(2) {
        let depth = random.below(2);
        rest += &format!(" WHERE {}", nesting.operation(random, Kind::Bool, depth));
    }
    let (aggregates, mut keys) = (random.one_in(3), vec![]);
    let mut item = |(at, &kind): (usize, &Kind)| {
        let depth = random.pick(&[0, 0, 1]);
        let value = match plain.column(random, kind) {
            _ if !aggregates => nesting.expression(random, kind, depth),
            Some(column) if random.one_in(2) => {
                keys.push(column.clone());
                column
            }
            _ => aggregate(random, &plain, kind),
        };
        format!("{value} AS c{at}")
    };
    let items = kinds.iter().enumerate().map(&mut item).join(", ");
    if aggregates && random.one_in(2) {
        keys.push(random.pick(&plain.columns).0);
    }
    if !keys.is_empty() {
        rest += &format!(" GROUP BY {}", keys.iter().unique().join(", "));
    }
    if aggregates && random.one_in(5) {
        rest += &format!(" HAVING {} > 1", aggregate(random, &plain, Kind::Integer));
    }
    format!("SELECT {}{items} {rest}", if random.one_in(10) { "DISTINCT " } else { "" })
}

fn aggregate(random: &mut Random, scope: &Scope, kind: Kind) -> String {
    let (function, of) = match (random.below(5), kind) {
        (0, Kind::Integer) => return "count(*)".into(),
        (1, Kind::Integer) => ("count", random.pick(&scope.columns).1),
        (0..4, Kind::Integer | Kind::Decimal) => ("sum", kind),
        (0 | 1, Kind::Float) => ("avg", random.pick(&[Kind::Integer, Kind::Decimal])),
        _ => (random.pick(&["min", "max"]), kind),
    };
    let depth = random.pick(&[0, 0, 0, 1]);
    let call =
        format!("{function}({}{})", random.pick(&["", "", "", "DISTINCT "]), scope.expression(random, of, depth));
    // The sum of unsigned integers is a UInt64, which does not mix with signed ones as an integer.
    if (function, kind) == ("sum", Kind::Integer) { format!("CAST({call} AS BIGINT)") } else { call }
}

fn sorted(random: &mut Random, sql: &str, kinds: &[Kind]) -> String {
    let first = random.below(kinds.len());
    let mut key = |at: usize| {
        let order = random.pick(&["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]);
        format!("{}{order}", (first + at) % kinds.len() + 1)
    };
    let keys = (0..kinds.len()).map(&mut key).join(", ");
    format!("{sql} ORDER BY {keys}{}", random.pick(&["", " LIMIT 1", " LIMIT 4", " LIMIT 3 OFFSET 2", " OFFSET 1"]))
}

fn source(random: &mut Random, depth: usize) -> Source {
    let alias = format!("r{}", random.below(1 << 30));
    match random.below(3) {
        _ if depth == 0 => {
            let columns = COLUMNS.iter().map(|&(name, _, kind)| (format!("{alias}.{name}"), kind)).collect();
            Source { sql: format!("{} {alias}", random.pick(&TABLES)), columns }
        }
        0 => {
            let kinds = some_kinds(random);
            let sql = select(random, &kinds, depth - 1);
            let sql = if random.one_in(4) { sorted(random, &sql, &kinds) } else { sql };
            Source { sql: format!("({sql}) {alias}"), columns: named(&alias, &kinds) }
        }
        _ => {
            let depths = [depth - 1, random.below(depth)];
            let [left, right] = depths.map(|depth| source(random, depth));
            join(random, left, right)
        }
    }
}

fn join(random: &mut Random, left: Source, right: Source) -> Source {
    let columns = [left.columns.clone(), right.columns.clone()].concat();
    let [a, b] = [left.columns, right.columns].map(|columns| Scope::new(columns, 0));
    let mut conditions = (0..random.pick(&[1, 1, 1, 1, 2, 0])).map(|_| equality(random, &a, &b)).collect_vec();
    if conditions.is_empty() || random.one_in(3) {
        conditions.push(Scope::new(columns.clone(), 0).operation(random, Kind::Bool, 0));
    }
    let kind = random.pick(&["INNER", "INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL"]);
    Source { sql: format!("({} {kind} JOIN {} ON {})", left.sql, right.sql, conditions.join(" AND ")), columns }
}

fn equality(random: &mut Random, a: &Scope, b: &Scope) -> String {
    let kind = if random.one_in(2) { Kind::Integer } else { random.pick(&a.columns).1 };
    let mut side = |scope: &Scope| match scope.column(random, kind) {
        Some(column) if !random.one_in(8) => column,
        _ => Scope::new(scope.columns.clone(), 0).expression(random, kind, 1),
    };
    let (a, b) = (side(a), side(b));
    format!("({KEY}{a} {} {b}{END_OF_KEY})", if random.one_in(8) { "IS NOT DISTINCT FROM" } else { "=" })
}
