//! Random tables, true facts about them, and random plans over them, for property tests.

use std::cmp::Ordering;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{Inputs, order};
use crate::facts::{ColumnFacts, Facts, TableFacts};
use crate::node::*;

const CENTS: Type = Type::Decimal { precision: 5, scale: 2 };
const WIDE: Type = Type::Decimal { precision: 38, scale: 4 };
const MOMENT: Type = Type::timestamp(TimeUnit::Millisecond);
const NUMBERS: [Type; 7] = [Type::Int32, Type::Int8, Type::Int64, CENTS, WIDE, Type::Float64, Type::Float32];

pub const TABLES: [&str; 3] = ["t", "u", "v"];
/// The columns of every table. `k` is unique and never NULL, `q` is unique, and `n` is never NULL.
pub const FIELDS: [(&str, Type); 9] = [
    ("k", Type::Int32),
    ("q", Type::Int32),
    ("n", Type::Int32),
    ("a", Type::Int32),
    ("b", Type::Int8),
    ("d", CENTS),
    ("f", Type::Float64),
    ("s", Type::Text),
    ("w", Type::Date),
];

/// Runs a check with the same random choices on every run. A failure shrinks towards the first of each choice.
pub fn for_all(cases: u32, check: impl Fn(&mut Random)) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 300, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::XorShift));
    let outcome = runner.run(&prop::collection::vec(any::<u8>(), 900), |draws| {
        check(&mut Random { draws: draws.into_iter(), dag: Dag::default(), earlier: vec![] });
        Ok(())
    });
    if let Err(proptest::test_runner::TestError::Fail(reason, _) | proptest::test_runner::TestError::Abort(reason)) =
        outcome
    {
        panic!("{reason}");
    }
}

/// Compares rows as SQL does, so that -0.0 equals 0.0.
pub fn order_rows(a: &[Value], b: &[Value]) -> Ordering {
    a.iter().zip(b).map(|(a, b)| order(a, b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Every promise that holds for a table.
pub fn true_facts(rows: &[Vec<Value>]) -> TableFacts {
    let column = |at: usize| {
        let sample = rows.iter().map(|row| row[at].clone()).collect_vec();
        let present = sample.iter().filter(|value| **value != Value::Null).collect_vec();
        let facts = ColumnFacts {
            never_null: present.len() == rows.len(),
            range: sample.iter().filter_map(Value::as_exact).map(Range::point).reduce(Range::hull),
            unique: present.iter().array_combinations().all(|[a, b]| order(a, b).is_ne()),
            sample: sample.as_slice().into(),
            ..ColumnFacts::default()
        };
        (at, facts)
    };
    let columns = (0..FIELDS.len()).map(column).collect();
    TableFacts { rows: Some(rows.len() as u64), resident: true, typical_rows: None, columns }
}

pub struct Random {
    draws: std::vec::IntoIter<u8>,
    dag: Dag,
    earlier: Vec<Part>,
}

/// A relation, and those of its columns whose values do not depend on how ties are broken.
type Part = (NodeId, Vec<ColumnId>);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        usize::from(self.draws.next().unwrap_or(0)) * bound / 256
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Mostly one of a few small values, so that rows match; otherwise NULL or a boundary.
    fn value(&mut self, ty: Type) -> Value {
        match (self.below(16), ty.range()) {
            (13 | 14, _) => Value::Null,
            (15, Some(range)) => Value::Exact(self.pick(&[range.min, range.max, range.max - 1, range.min.max(-1)])),
            (_, Some(range)) if ty.scale() == 2 => Value::Exact(self.pick(&[0, 100, 150, 200, -50]).min(range.max)),
            (_, Some(range)) => Value::Exact((self.below(4) as i128).min(range.max)),
            _ if ty.is_string() => Value::bytes(self.pick(&["", "a", "ab", "é%"])),
            (12 | 15, _) => {
                let largest = if ty == Type::Float32 { f32::MAX.into() } else { f64::MAX };
                Value::float(self.pick(&[f64::NAN, -0.0, f64::INFINITY, largest]))
            }
            _ => Value::float(self.pick(&[0.0, 1.0, 2.0, -1.5])),
        }
    }

    pub fn tables(&mut self) -> Inputs {
        let mut table = |name: &str| {
            let row = |number: i128, this: &mut Self| {
                let mut row = FIELDS.map(|(_, ty)| this.value(ty)).to_vec();
                row[0] = Value::Exact(number);
                row[1] = if this.one_in(3) { Value::Null } else { Value::Exact(3 - number) };
                row[2] = Value::Exact(this.below(3) as i128);
                row
            };
            (name.to_string(), (0..self.pick(&[3, 4, 5, 4, 2, 5, 1, 0])).map(|number| row(number, self)).collect())
        };
        let tables = TABLES.map(&mut table).into();
        Inputs { tables, parameters: [("p".to_string(), self.value(Type::Int32))].into() }
    }

    /// Some of the facts that hold for a plan's tables.
    pub fn facts(&mut self, plan: &Plan, inputs: &Inputs) -> Facts {
        let known = |table: TableId| {
            let mut facts = true_facts(&inputs.tables[&plan.dag[table].name]);
            facts.rows = facts.rows.filter(|_| !self.one_in(4));
            facts.columns.retain(|_, _| !self.one_in(6));
            // Hints need not be true, and wrong ones lead to other plans.
            for column in facts.columns.values_mut() {
                column.distinct = self.pick(&[None, Some(1.0), Some(1e5), Some(0.0)]);
            }
            (table, facts)
        };
        plan.scanned_fields().into_keys().map(known).collect()
    }

    pub fn plan(&mut self, depth: usize) -> Plan {
        let (relation, columns) = self.relation(depth);
        let outputs = (0..=self.below(4)).map(|_| self.pick(&columns)).collect_vec();
        std::mem::take(&mut self.dag).into_plan(relation, &outputs, None)
    }

    fn literal(&mut self, ty: Type) -> NodeId {
        let value = self.value(ty);
        self.dag.literal(Scalar { ty, value })
    }

    fn some(&mut self, count: usize, ty: Type, columns: &[ColumnId], depth: usize) -> Vec<NodeId> {
        (0..count).map(|_| self.expression(ty, columns, depth)).collect()
    }

    fn expression(&mut self, ty: Type, columns: &[ColumnId], depth: usize) -> NodeId {
        let typed = columns.iter().copied().filter(|&column| self.dag[column].ty == ty).collect_vec();
        let choice = if depth == 0 { self.below(4) } else { self.below(12) };
        let depth = depth.saturating_sub(1);
        let (op, operands) = match (choice, ty) {
            (0..3, _) if !typed.is_empty() => (Op::Column(self.pick(&typed)), vec![]),
            (3, Type::Int32) if self.one_in(4) => (Op::Parameter("p".into(), ty), vec![]),
            (0..3 | 6.., Type::Bool) => return self.test(columns, depth),
            (0..4, _) if depth == 0 || choice == 3 => return self.literal(ty),
            (4, _) => (Op::Case, [self.some(1, Type::Bool, columns, depth), self.some(2, ty, columns, depth)].concat()),
            (5, _) => (Op::Coalesce, self.some(2, ty, columns, depth)),
            (6 | 7, Type::Text) => (Op::Call(Function::Concat, ty), self.some(2, ty, columns, depth)),
            (_, Type::Text) => {
                let operands = [self.some(1, ty, columns, depth), self.some(2, Type::Int32, columns, 0)];
                (Op::Call(Function::Substring, ty), operands.concat())
            }
            (6 | 7, Type::Date | MOMENT) => {
                let operands = [self.some(1, ty, columns, depth), self.some(1, Type::Int32, columns, 0)];
                (Op::Call(Function::AddMonths, ty), operands.concat())
            }
            (8, Type::Date | MOMENT) => {
                let part = self.pick(&[DatePart::Year, DatePart::Quarter, DatePart::Week, DatePart::Hour]);
                (Op::Call(Function::Truncate(part), ty), self.some(1, ty, columns, depth))
            }
            (_, Type::Date | MOMENT) => {
                (Op::Cast(ty), self.some(1, if ty == MOMENT { Type::Date } else { MOMENT }, columns, depth))
            }
            (6, Type::Int32) => {
                let part = self.pick(&[DatePart::Year, DatePart::Week, DatePart::DayOfWeek, DatePart::Second]);
                let from = self.pick(&[Type::Date, MOMENT]);
                (Op::Call(Function::Extract(part), ty), self.some(1, from, columns, depth))
            }
            (7, _) => (Op::Call(self.pick(&[Function::Negate, Function::Abs]), ty), self.some(1, ty, columns, depth)),
            (8, Type::Int8 | Type::Int32) if self.one_in(2) => {
                let bits = Function::Bits(self.pick(&[Bitwise::And, Bitwise::Or, Bitwise::Xor]));
                let (function, from, count) =
                    self.pick(&[(Function::Wrap, Type::Int64, 1), (Function::DropDigits(1), ty, 1), (bits, ty, 2)]);
                (Op::Call(function, ty), self.some(count, from, columns, depth))
            }
            (8, Type::Float64) => {
                let operation = self.pick(&[Arithmetic::Multiply, Arithmetic::Divide, Arithmetic::Remainder]);
                (Op::Call(Function::Ieee(operation), ty), self.some(2, ty, columns, depth))
            }
            (8..11, _) => {
                use Arithmetic::*;
                let operation =
                    self.pick(&[Add, Subtract, Multiply, Divide, if ty.is_exact() { Remainder } else { Add }]);
                (Op::Arithmetic(operation, ty), self.some(2, ty, columns, depth))
            }
            _ => {
                let from = self.pick(&NUMBERS);
                (Op::Cast(ty), self.some(1, from, columns, depth))
            }
        };
        self.dag.add(op, operands)
    }

    fn test(&mut self, columns: &[ColumnId], depth: usize) -> NodeId {
        use Comparison::*;
        let (column, choice) = (self.pick(columns), self.below(if depth == 0 { 7 } else { 12 }));
        let (mut ty, mut value) = (self.dag[column].ty, self.dag.column(column));
        if ty != Type::Bool && self.one_in(4) {
            value = self.expression(ty, columns, depth + 1);
        }
        if matches!(ty, Type::Int8 | Type::Int32 | Type::Date) && self.one_in(5) {
            ty = if ty == Type::Date { MOMENT } else { self.pick(&[CENTS, Type::Int64]) };
            value = self.dag.cast(value, ty);
        }
        let comparison = self.pick(&[Equal, Less, GreaterOrEqual, NotEqual, LessOrEqual, Greater, Same, Equal]);
        let (op, operands) = match choice {
            0..3 if ty == Type::Bool => return value,
            0..3 => (Op::Compare(comparison), vec![value, self.literal(ty)]),
            3 | 4 if ty != Type::Bool => (Op::Compare(comparison), vec![self.expression(ty, columns, 0), value]),
            3..6 => (Op::IsNull, vec![value]),
            6 => (Op::InList, vec![value, self.literal(ty), self.literal(ty)]),
            7 => (Op::Not, vec![self.test(columns, depth - 1)]),
            8 | 9 => (self.pick(&[Op::And, Op::Or]), self.some(2, Type::Bool, columns, depth)),
            _ => {
                let tests = (0..3).map(|_| self.test(columns, 0)).collect_vec();
                let mut arm = || {
                    let conjuncts = [self.pick(&tests), self.test(columns, 0)];
                    self.dag.and(conjuncts)
                };
                (Op::Or, vec![arm(), arm()])
            }
        };
        self.dag.add_flat(op, &operands)
    }

    fn predicate(&mut self, columns: &[ColumnId]) -> NodeId {
        let conjuncts = (0..=self.below(3) / 2).map(|_| self.test(columns, 1)).collect_vec();
        self.dag.and(conjuncts)
    }

    fn relation(&mut self, depth: usize) -> Part {
        let part = match if depth == 0 { self.below(2) } else { self.below(20) } {
            1 if !self.earlier.is_empty() && self.one_in(3) => {
                let (shared, columns) = self.pick(&self.earlier.clone());
                let renames = self.dag.rename(columns);
                (self.dag.add(Op::Reference(renames.clone()), [shared]), targets(&renames))
            }
            0 | 1 => {
                let fields = FIELDS.map(|(name, ty)| Field { name: name.into(), ty: Some(ty) }).to_vec();
                let name = self.pick(&TABLES).into();
                let table = self.dag.add_table(TableSchema { name, fields });
                self.dag.scan(table)
            }
            2..10 => self.join(depth - 1),
            choice => {
                let input = self.relation(depth - 1);
                self.above(choice, input, depth - 1)
            }
        };
        self.earlier.push(part.clone());
        part
    }

    fn above(&mut self, choice: usize, (input, columns): Part, depth: usize) -> Part {
        match choice {
            10..13 => {
                let predicate = self.predicate(&columns);
                (self.dag.filter(input, [predicate]), columns)
            }
            13 | 14 => {
                let ty = self.pick(&[&NUMBERS[..], &[Type::Int32, Type::Bool, Type::Text, Type::Date]].concat());
                let (column, value) = (self.dag.new_column("m", ty), self.expression(ty, &columns, 3));
                (self.dag.map(input, [(column, value)]), [vec![column], columns].concat())
            }
            15..18 => {
                let keys = (0..self.pick(&[1, 2, 0, 3])).map(|_| self.pick(&columns)).unique().collect_vec();
                let definitions = (0..=self.below(2)).map(|_| self.aggregation(&columns)).collect_vec();
                let outputs = definitions.iter().map(|(column, _)| *column).chain(keys.clone()).collect();
                (self.dag.aggregate(input, keys, definitions), outputs)
            }
            18 => {
                let order = SortOrder { descending: self.one_in(2), nulls_first: self.one_in(2) };
                let keys = columns.iter().map(|&column| (self.dag.column(column), order)).collect_vec();
                let mut slice = || Slice { offset: self.below(2) as u64, fetch: self.pick(&[None, Some(3), Some(1)]) };
                let (inner, outer) = (slice(), slice());
                let (sorted, ordinal) = self.dag.sort(input, keys, inner);
                (self.dag.add(Op::Limit { slice: outer, order: Some(ordinal) }, [sorted]), columns)
            }
            _ => {
                let (other, others) = self.relation(depth);
                let mate = |&column: &ColumnId| {
                    let alike =
                        others.iter().copied().filter(|&at| self.dag[at].ty == self.dag[column].ty).collect_vec();
                    (!alike.is_empty()).then(|| (column, self.pick(&alike)))
                };
                let (first, second): (Vec<_>, Vec<_>) = columns.iter().filter_map(mate).unzip();
                if first.is_empty() {
                    return (input, columns);
                }
                let columns = targets(&self.dag.rename(first.clone()));
                (
                    self.dag.add(Op::Union { columns: columns.clone(), sources: vec![first, second] }, [input, other]),
                    columns,
                )
            }
        }
    }

    fn aggregation(&mut self, columns: &[ColumnId]) -> (ColumnId, NodeId) {
        let column = self.pick(columns);
        let (from, argument) = (self.dag[column].ty, Some(self.dag.column(column)));
        if self.one_in(6) {
            // With the value as the last key, rows that tie are alike.
            let order = SortOrder { descending: self.one_in(2), nulls_first: self.one_in(2) };
            let (key, tested) = (self.pick(columns), self.pick(columns));
            let [value, key, tested] = [column, key, tested].map(|column| self.dag.column(column));
            let condition = if self.one_in(2) { self.dag.is_null(tested) } else { self.dag.literal(true) };
            let first = self.dag.first(value, condition, &[(key, order), (value, order)]);
            return (self.dag.new_column("g", from), first);
        }
        let (function, argument, ty) = match self.below(6) {
            0 => (Aggregation::Count, None, Type::Int64),
            1 | 2 if from.is_exact() && NUMBERS.contains(&from) => {
                (Aggregation::Sum, argument, if from.scale() == 0 { self.pick(&[Type::Int64, from]) } else { from })
            }
            3 | 4 => (self.pick(&[Aggregation::Min, Aggregation::Max]), argument, from),
            _ => (Aggregation::Count, argument, Type::Int64),
        };
        let distinct = argument.is_some() && self.one_in(5);
        (self.dag.new_column("g", ty), self.dag.add(Op::Aggregation { function, distinct, ty }, argument))
    }

    fn join(&mut self, depth: usize) -> Part {
        let (left, lefts) = self.relation(depth);
        let right_depth = self.below(depth + 1);
        let (right, rights) = self.relation(right_depth);
        let both = [&lefts[..], &rights].concat();
        let mut conjuncts = vec![];
        for _ in 0..self.pick(&[1, 1, 1, 2, 0]) {
            let ty = self.pick(&[Type::Int32, Type::Int32, Type::Int32, Type::Int32, Type::Float64]);
            let operands = [self.expression(ty, &lefts, 0), self.expression(ty, &rights, 0)];
            let comparison = if self.one_in(6) { Comparison::Same } else { Comparison::Equal };
            conjuncts.push(self.dag.add(Op::Compare(comparison), operands));
        }
        if self.one_in(3) {
            conjuncts.push(self.predicate(&both));
        }
        let predicate = self.dag.and(conjuncts);
        let (first, second) = (self.dag.rename(lefts.clone()), self.dag.rename(rights));
        let (mark, padded) = (self.dag.new_column("mark", Type::Bool), [lefts.clone(), targets(&second)].concat());
        let (kind, columns) = match self.below(12) {
            0..5 => (JoinKind::Inner, both),
            5 => (JoinKind::Semi, lefts),
            6 => (JoinKind::Anti, lefts),
            7 => (JoinKind::Mark(mark), [vec![mark], lefts].concat()),
            8 | 9 => (JoinKind::Left(second), padded),
            10 => (JoinKind::Single(second), padded),
            _ => {
                let columns = [targets(&first), targets(&second)].concat();
                (JoinKind::Full { left: first, right: second }, columns)
            }
        };
        (self.dag.join(kind, left, right, predicate), columns)
    }
}

fn targets(renames: &[Rename]) -> Vec<ColumnId> {
    renames.iter().map(|rename| rename.to).collect()
}
