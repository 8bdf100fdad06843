//! Queries that are built without SQL, and the user's own rewrite rules.

use arrow::array::record_batch;
use arrow::datatypes::DataType;
use planfuse::Stage;
use planfuse::frame::{Expr, Frame, column, column_of, count_rows, parameter};

use super::*;

tests![
    a_frame_means_what_its_sql_does,
    a_frame_names_its_columns_and_shares_its_repeats,
    a_wrong_frame_is_refused,
    a_rule_rewrites_what_matches,
    a_wrong_rule_is_refused
];

fn shop() -> planfuse::Result<Session> {
    let session = session();
    let orders = record_batch!(
        ("Id", Int32, [1, 2, 3, 4]),
        ("price", Int64, [Some(5), Some(-7), None, Some(9)]),
        ("tag", Utf8, ["ab", "b", "ab", "ac"])
    );
    session.register("orders", orders.unwrap()).map(|()| session)
}

fn a_frame_means_what_its_sql_does(context: &ExecutionContext) -> Outcome {
    let (session, orders) = (shop()?, || Frame::scan("orders"));
    let (id, price, tag) = (|| column("Id"), || column("price"), || column("tag"));
    let cases = [
        (orders().limit(2), "1 5 ab; 2 -7 b"),
        (orders().select([tag()]).sort([price().ascending()]), "b; ab; ac; ab"),
        (
            (orders().aggregate([tag(), tag()], [price().sum().named("total")]))
                .select([column("total").named("raw"), (column("total") * -1).named("total")])
                .sort([column("total").ascending()]),
            "9 -9; 5 -5; -7 7",
        ),
        (
            (orders().select([(id() * 10).named("x")]).aggregate([(column("x") / 10).named("x")], []))
                .select([(column("x") / 10).named("x")])
                .aggregate([], [column("x").max()]),
            "0",
        ),
        (orders().limit(1).select([price() * Expr::from("0.9").cast(DataType::Decimal128(2, 1))]), "4.5"),
        (
            orders().filter(tag().like("a%").and(!price().is_null())).select([(price() * 2 + id()) % 7, price() / 2.0]),
            "4 2.5; 1 4.5",
        ),
        (orders().filter(price().at_least(parameter("least")).or(tag().equals("b"))).select([id()]), "2; 4"),
        (orders().select([tag()]).filter(price().less_than(0)), "b"),
        (orders().filter((5..3000).map(|n| price().equals(n)).reduce(Expr::or).unwrap()).select([id()]), "1; 4"),
        (orders().select([price()]).sort([price().descending()]), "NULL; 9; 5; -7"),
        (
            orders()
                .aggregate([], [price().avg().named("mean"), price().min(), tag().max(), count_rows()])
                .select([column("count")]),
            "4",
        ),
        (
            orders()
                .aggregate([tag()], [price().sum().named("total"), price().count()])
                .sort([column("total").ascending()]),
            "b -7 1; ab 5 1; ac 9 1",
        ),
        (
            (orders().named("a"))
                .left_join(orders().named("b"), column_of("a", "Id").equals(column_of("b", "price") - 4))
                .select([column_of("a", "Id").cast(DataType::Float64).named("x"), column_of("b", "tag")])
                .sort([column("x").ascending()])
                .limit(2),
            "1 ab; 2 NULL",
        ),
    ];
    for (frame, expected) in cases {
        let query = session.frame(&frame)?;
        let query = if query.parameters().is_empty() { query } else { query.bind("least", 6) };
        assert_eq!(answer(&query, context)?, expected);
    }
    assert_eq!(session.frame(&orders().select([price().named("price:usd")]))?.schema().field(0).name(), "price:usd");
    Ok(())
}

fn a_frame_names_its_columns_and_shares_its_repeats(context: &ExecutionContext) -> Outcome {
    let (session, price) = (shop()?, || column("price"));
    let totals = Frame::scan("orders").aggregate([column("tag")], [((price() + 1) * 2).sum(), count_rows()]);
    let both =
        totals.clone().named("a").join(totals.named("b"), column_of("a", "tag").less_than(column_of("b", "tag")));
    let query = session.frame(&both.sort([column_of("a", "tag").ascending(), column_of("b", "tag").ascending()]))?;
    assert_eq!(answer(&query, context)?, "ab 12 2 ac 20 1; ab 12 2 b -12 1; ac 20 1 b -12 1");
    let (schema, names) = (query.schema(), ["tag", "sum((price + 1) * 2)", "count"]);
    assert_eq!(Vec::from_iter(schema.fields().iter().map(|field| field.name())), [names, names].concat());
    assert_eq!(query.explain(Stage::Pipelines)?.matches("scan orders").count(), 1);
    Ok(())
}

fn a_wrong_frame_is_refused(_: &ExecutionContext) -> Outcome {
    let (session, orders) = (shop()?, || Frame::scan("orders"));
    for (frame, words) in [
        (Frame::scan("order"), "did you mean `orders`?"),
        (orders().select([column("prize")]), "did you mean `price`?"),
        (orders().select([column_of("other", "price")]), "did you mean `orders.price`?"),
        (orders().select([column("tag")]).select([column("price")]), "unknown column `price`"),
        (orders().aggregate([column("tag")], []).sort([column("price").ascending()]), "unknown column `price`"),
        (orders().join(orders().named("b"), column("tag").equals("b")), "column `tag` is ambiguous"),
        (orders().aggregate([], [column("price").sum() + 1]), "the aggregate sum(price) + 1"),
        ((0..60).fold(orders(), |it, _| it.clone().join(it, true.into())), "over 1000000 operators"),
        (orders().filter(column("price")), "must be boolean"),
        (orders().aggregate([], [column("tag").sum()]), "sum"),
        (orders().filter(column("price").sum().greater_than(1)), "sum"),
    ] {
        assert!(!matches!(assert_fails(session.frame(&frame), words), Error::Internal(_)));
    }
    Ok(())
}

fn a_rule_rewrites_what_matches(context: &ExecutionContext) -> Outcome {
    let session = shop()?;
    let sql =
        r#"SELECT abs(abs(abs(price + 1))) a, abs(abs("Id")) b, price - price, price - abs(price) FROM orders LIMIT 2"#;
    let before = session.sql(sql)?;
    session.add_rule("abs-of-abs", &[("x", DataType::Int64)], "abs(abs(x))", "abs(x)")?;
    // Not sound, so that its effect shows.
    session.add_rule("self", &[("x", DataType::Int64)], "x - x", "x * 100")?;
    let after = session.sql(sql)?;
    assert!(after.explain(Stage::Rules)?.starts_with("your rules: abs-of-abs ×2, self ×1\n"));
    assert_eq!(
        [&before, &after].map(|query| query.explain(Stage::Logical).unwrap().matches("abs(abs(").count()),
        [2, 1]
    );
    assert_eq!(
        [answer(&before, context)?, answer(&after, context)?],
        ["6 1 0 0; 6 2 0 -14", "6 1 500 0; 6 2 -700 -14"]
    );

    session.add_rule("nested", &[("x", DataType::Int64)], "abs(x) < 6", "x < 6 AND x > -6")?;
    assert_eq!(ask(&session, "SELECT price FROM orders WHERE tag <> '' AND abs(price) < 6", context)?, "5");
    Ok(())
}

fn a_wrong_rule_is_refused(_: &ExecutionContext) -> Outcome {
    let variables = [("x", DataType::Int64), ("y", DataType::Int64)];
    for (pattern, replacement, words) in [
        ("x", "x + 0", "more than a variable"),
        ("x + 0", "y", "has `y`, which the pattern lacks"),
        ("x + 0", "x > 0", "the pattern is int64 but the replacement bool"),
        ("sum(x)", "sum(y)", "without aggregates"),
        ("x + z", "x", "unknown column `z`"),
        ("x +", "x", "syntax error"),
    ] {
        assert_fails(session().add_rule("mine", &variables, pattern, replacement), words);
    }
    Ok(())
}
