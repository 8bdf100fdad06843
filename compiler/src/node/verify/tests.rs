use crate::eval::random::for_all;
use crate::node::{ColumnId, Dag, Function, JoinKind, NodeId, Op, OutputColumn, Plan, Scalar, Type, Value};

#[test]
fn random_plans_pass() {
    for_all(300, |random| assert_eq!(random.plan(4).verify(), Ok(())));
}

/// `make` gets one row of the text `s`, and a column of numbers that nothing defines.
#[track_caller]
fn check(complaint: &str, make: impl Fn(&mut Dag, NodeId, [ColumnId; 2]) -> NodeId) {
    let mut dag = Dag::default();
    let [s, n] = [("s", Type::Text), ("n", Type::Int64)].map(|(name, ty)| dag.new_column(name, ty));
    let row = dag.add(Op::Values { columns: vec![s], rows: [vec![Value::bytes("a")]].into() }, []);
    let relation = make(&mut dag, row, [s, n]);
    let columns = vec![OutputColumn { column: s, name: "s".into(), arrow: Type::Text.to_arrow() }];
    let root = dag.add(Op::Output { columns, order: None }, [relation]);
    let found = Plan { dag, root }.verify().unwrap_err();
    assert!(found.contains(complaint), "{found}");
}

#[test]
fn each_kind_of_fault_is_refused() {
    check("a node, column or table that there is not", |dag, row, _| dag.add(Op::Filter, [row, 7.into()]));
    check("Filter, does not fit", |dag, row, _| dag.add(Op::Filter, [row, row]));
    check("Filter, does not fit", |dag, row, [s, _]| {
        let text = dag.column(s);
        dag.add(Op::Filter, [row, text])
    });
    check("Call(Upper, Text), does not fit", |dag, _, _| {
        let number = dag.literal(1_i64);
        dag.add(Op::Call(Function::Upper, Type::Text), [number])
    });
    check("does not fit", |dag, row, _| {
        let two = dag.add(Op::Literal(Scalar::exact(Type::Bool, 2)), []);
        dag.add(Op::Filter, [row, two])
    });
    check("n#1 is used where it is not defined", |dag, row, [_, n]| {
        let number = dag.column(n);
        let test = dag.add(Op::IsNull, [number]);
        dag.add(Op::Filter, [row, test])
    });
    check("names s#0, which its input lacks", |dag, row, _| dag.add(Op::Reference(vec![]), [row]));
    check("has a column twice", |dag, row, _| {
        let always = dag.literal(true);
        dag.add(Op::Join(JoinKind::Inner), [row, row, always])
    });
}
