//! Checks every proof against the interpreter, and that the proofs are tight where kernels need them to be.

use itertools::Itertools;

use super::*;
use crate::eval::random::{for_all, order_rows};
use crate::eval::{Failure, Inputs, Row, evaluate, evaluate_expression};
use crate::facts::{ColumnFacts, TableFacts};
use crate::node::*;

fn admits(facts: &ValueFacts, value: &Value) -> bool {
    let within_type = facts.range.zip(facts.ty.range()).is_none_or(|(range, all)| all.covers(range));
    within_type
        && match value {
            Value::Null => facts.nullable,
            Value::Exact(value) => facts.range.is_some_and(|range| range.contains(*value)),
            _ => facts.range.is_none(),
        }
}

fn check_relation(plan: &Plan, analysis: &Analysis, relation: NodeId, rows: &[Row]) {
    let (dag, name) = (&plan.dag, plan.dag.relation_text(relation));
    assert!(rows.len() as u64 <= analysis.max_rows(relation), "too many rows in {name}\n{plan}");
    assert!(!rows.is_empty() || !analysis.nodes[&relation].relation().never_empty, "{name} is empty\n{plan}");
    assert!(analysis.rows(relation).is_finite(), "no estimate for {name}\n{plan}");
    for (&column, value) in rows.iter().flatten() {
        assert!(admits(analysis.column(column), value), "{} is {value:?}\n{plan}", dag.column_text(column));
    }
    let columns = dag.output_columns(relation);
    let pairs = columns.iter().copied().array_combinations().step_by(5).map(|[a, b]| vec![a, b]);
    for key in columns.iter().map(|&column| vec![column]).chain(pairs).filter(|key| analysis.is_unique(relation, key)) {
        let values = rows.iter().map(|row| key.iter().map(|column| row[column].clone()).collect_vec());
        let values = values.filter(|values| !values.contains(&Value::Null)).sorted_by(|a, b| order_rows(a, b));
        let unique = values.tuple_windows().all(|(a, b)| order_rows(&a, &b).is_ne());
        assert!(unique, "{} repeats in {name}\n{plan}", dag.columns_text(&key));
    }
}

fn check_expressions(plan: &Plan, analysis: &Analysis, root: NodeId, rows: &[Row], inputs: &Inputs) {
    for node in plan.dag.post_order(root).into_iter().filter(|&node| plan.dag[node].op != Op::List) {
        let (facts, text) = (analysis.value(node), plan.dag.expression_text(node));
        assert_eq!(Some(facts.ty), plan.dag.type_of(node), "{text}");
        for row in rows {
            match evaluate_expression(&plan.dag, node, row, inputs) {
                Ok(value) => assert!(admits(facts, &value), "{text} is {value:?}, against {facts:?}"),
                Err(failure) => {
                    assert!(facts.may_fail && !matches!(failure, Failure::Malformed(_)), "{text}: {failure}")
                }
            }
        }
    }
}

#[test]
fn proofs_hold_on_random_plans() {
    for_all(1500, |random| {
        let (inputs, plan) = (random.tables(), random.plan(3));
        let (dag, analysis) = (&plan.dag, Analysis::of(&plan, &random.facts(&plan, &inputs)));
        for relation in dag.post_order(plan.root).into_iter().filter(|&node| dag[node].op.is_relation()) {
            let Node { op, children } = &dag[relation];
            let outcome = evaluate(dag, relation, &inputs);
            match (op, children.first().map(|&input| evaluate(dag, input, &inputs))) {
                (Op::Filter | Op::Map, Some(Ok(rows))) => {
                    check_expressions(&plan, &analysis, children[1], &rows, &inputs)
                }
                (Op::Aggregate { .. }, Some(Ok(_))) if outcome.is_err() => {
                    assert!(dag[children[1]].children.iter().any(|&item| analysis.value(item).may_fail), "{plan}");
                }
                _ => {}
            }
            outcome.into_iter().for_each(|rows| check_relation(&plan, &analysis, relation, &rows));
        }
    });
}

/// A scan of columns that are never NULL, each given by its type, range and number of distinct values.
fn scan(dag: &mut Dag, facts: &mut Facts, rows: u64, columns: &[(Type, Range, u64)]) -> (NodeId, Vec<ColumnId>) {
    let fields = columns.iter().map(|(ty, ..)| Field { name: "c".into(), ty: Some(*ty) }).collect();
    let table = dag.add_table(TableSchema { name: format!("t{}", facts.len()), fields });
    let known = |&(_, range, distinct): &(Type, Range, u64)| ColumnFacts {
        never_null: true,
        range: Some(range),
        unique: distinct == rows,
        distinct: Some(distinct as f64),
        ..ColumnFacts::default()
    };
    let columns = columns.iter().map(known).enumerate().collect();
    facts.insert(table, TableFacts { rows: Some(rows), resident: true, typical_rows: None, columns });
    dag.scan(table)
}

fn equijoin(dag: &mut Dag, left: NodeId, right: NodeId, keys: &[(ColumnId, ColumnId)]) -> NodeId {
    let keys = keys.iter().map(|&(a, b)| [dag.column(a), dag.column(b)]).collect_vec();
    let keys = keys.into_iter().map(|[a, b]| dag.compare(Comparison::Equal, a, b)).collect_vec();
    let predicate = dag.and(keys);
    dag.join(JoinKind::Inner, left, right, predicate)
}

#[test]
fn a_join_on_a_unique_key_keeps_sums_and_years_tight() {
    let (mut dag, mut facts) = (Dag::default(), Facts::new());
    let key = |distinct| (Type::Int64, Range::new(1, 100), distinct);
    let (sales, sale) = scan(&mut dag, &mut facts, 1000, &[key(100), (Type::Int32, Range::new(-2, 5), 8)]);
    let (days, day) = scan(&mut dag, &mut facts, 100, &[key(100), (Type::Date, Range::new(0, 800), 50)]);
    let joined = equijoin(&mut dag, sales, days, &[(sale[0], day[0])]);
    let [year, total] = [Type::Int32, Type::Int64].map(|ty| dag.new_column("x", ty));
    let (date, amount) = (dag.column(day[1]), dag.column(sale[1]));
    let extracted = dag.add(Op::Call(Function::Extract(DatePart::Year), Type::Int32), [date]);
    let (dated, sum) =
        (dag.map(joined, [(year, extracted)]), dag.aggregation(Aggregation::Sum, Some(amount), Type::Int64));
    let grouped = dag.aggregate(dated, vec![year], [(total, sum)]);
    let analysis = Analysis::of(&dag.into_plan(grouped, &[total], None), &facts);
    assert_eq!([joined, grouped].map(|relation| analysis.max_rows(relation)), [1000, 3]);
    assert_eq!(analysis.column(year).range, Some(Range::new(1970, 1972)));
    let range = Some(Range::new(-2000, 5000));
    assert_eq!(analysis.value(sum), &ValueFacts { ty: Type::Int64, nullable: false, range, may_fail: false });
    assert!(analysis.is_unique(grouped, &[year]) && !analysis.is_unique(joined, &[day[0]]));
}

#[test]
fn a_composite_foreign_key_gives_a_row_for_each_referring_row() {
    let (mut dag, mut facts) = (Dag::default(), Facts::new());
    let keys = [(Type::Int64, Range::new(1, 200_000), 200_000), (Type::Int64, Range::new(1, 10_000), 10_000)];
    let (items, item) = scan(&mut dag, &mut facts, 6_000_000, &keys);
    let (offers, offer) = scan(&mut dag, &mut facts, 800_000, &keys);
    let joined = equijoin(&mut dag, items, offers, &[(item[0], offer[0]), (item[1], offer[1])]);
    assert_eq!(Analysis::of(&dag.into_plan(joined, &[], None), &facts).rows(joined).round(), 6e6);
}

#[test]
fn a_table_without_columns_joined_with_itself_gives_all_pairs() {
    let (mut dag, mut facts) = (Dag::default(), Facts::new());
    let (table, _) = scan(&mut dag, &mut facts, 7, &[]);
    let pairs = equijoin(&mut dag, table, table, &[]);
    assert_eq!(Analysis::of(&dag.into_plan(pairs, &[], None), &facts).max_rows(pairs), 49);
}

#[test]
fn samples_steer_estimates_but_never_to_zero() {
    let (mut dag, mut facts) = (Dag::default(), Facts::new());
    let (table, columns) = scan(&mut dag, &mut facts, 1_000_000, &[(Type::Int64, Range::new(0, 99), 100)]);
    let skewed = (0..1000).map(|row| Value::Exact(if row % 2 == 0 { 7 } else { 8 })).collect_vec();
    facts
        .values_mut()
        .flat_map(|table| table.columns.values_mut())
        .for_each(|column| column.sample = skewed[..].into());
    let [common, absent] = [7, 50].map(|value| {
        let (column, value) = (dag.column(columns[0]), dag.literal(value));
        let test = dag.compare(Comparison::Equal, column, value);
        let filtered = dag.filter(table, [test]);
        Analysis::of(&dag.clone().into_plan(filtered, &[], None), &facts).rows(filtered)
    });
    assert!((400e3..600e3).contains(&common), "{common}");
    assert!((10.0..2000.0).contains(&absent), "{absent}");
}

#[test]
fn huge_strings_are_not_built_for_a_sample() {
    let (mut dag, mut facts) = (Dag::default(), Facts::new());
    let (table, columns) = scan(&mut dag, &mut facts, 3000, &[(Type::Int64, Range::new(0, 1 << 20), 100)]);
    let sample = vec![Value::Exact(1 << 20); 100];
    facts
        .values_mut()
        .flat_map(|table| table.columns.values_mut())
        .for_each(|column| column.sample = sample[..].into());
    let operands = [dag.literal("a"), dag.column(columns[0])];
    let repeated = dag.add(Op::Call(Function::Repeat, Type::Text), operands);
    let test = dag.compare(Comparison::Greater, repeated, operands[0]);
    let filtered = dag.filter(table, [test]);
    // Every row of the sample would pass, where any inequality is taken to keep a third.
    assert_eq!(Analysis::of(&dag.into_plan(filtered, &[], None), &facts).rows(filtered).round(), 1000.0);
}
