//! Substrait plans, in both forms, give the answers of the SQL that they stand for.

use planfuse::Stage;
use serde_json::{Value, json};

use super::messages::*;
use super::*;

tests![
    substrait_relations_mean_what_sql_does,
    substrait_joins_and_sets_mean_what_sql_does,
    substrait_expressions_mean_what_sql_does,
    substrait_windows_mean_what_sql_does,
    substrait_functions_follow_its_own_definitions,
    a_substrait_plan_has_names_parameters_and_shared_parts,
];

fn check(cases: Vec<(Value, &str)>, context: &ExecutionContext) -> Outcome {
    let session = session();
    for (relation, sql) in cases {
        let plan = plan(relation);
        let [from_text, from_binary] = [text(&plan), binary(&plan)].map(|bytes| session.substrait(&bytes));
        assert_agrees(from_text.clone(), &session, sql, context);
        assert_eq!(from_text?.explain(Stage::Logical)?, from_binary?.explain(Stage::Logical)?);
    }
    Ok(())
}

fn substrait_relations_mean_what_sql_does(context: &ExecutionContext) -> Outcome {
    let sorts = json!([
        {"expr": field(0), "direction": "SORT_DIRECTION_ASC_NULLS_FIRST"},
        {"expr": field(1), "direction": "SORT_DIRECTION_DESC_NULLS_LAST"},
    ]);
    let mask = json!({"select": {"structItems": [{"field": 2}, {}]}});
    let (b, positive) = ([field(1)], call("gt", &[field(1), int(0)]));
    let measures = [
        measure("count", &[]),
        with(measure("sum", &b), "invocation", "AGGREGATION_INVOCATION_DISTINCT".into()),
        json!({"measure": function("max", &b), "filter": call("lt", &[field(1), int(0)])}),
        measure("sum0", &b),
        with(measure("avg", &b), "outputType", ty("i64")),
        option(measure("variance", &b), "distribution", &["POPULATION"]),
    ];
    let old_groupings = json!([{"groupingExpressions": [field(2)]}, {"groupingExpressions": [field(0), field(2)]}]);
    let schema = json!({"names": ["n"], "struct": {"types": [ty("i64")]}});
    let values = |table: Value| json!({"read": {"baseSchema": schema, "virtualTable": table}});
    check(
        vec![
            (emit(t(), &[2, 0, 0]), "SELECT s, a, a FROM t"),
            (with(with(t(), "filter", positive), "projection", mask), "SELECT s, a FROM t WHERE b > 0"),
            (json!({"project": {"input": u(), "expressions": [int(1)]}}), "SELECT *, 1 FROM u"),
            (
                json!({"fetch": {"input": {"sort": {"input": t(), "sorts": sorts}}, "count": 4}}),
                "SELECT * FROM t ORDER BY a NULLS FIRST, b DESC NULLS LAST LIMIT 4",
            ),
            (json!({"fetch": {"input": t(), "offset": 4, "count": -1}}), "SELECT * FROM t OFFSET 4"),
            (json!({"fetch": {"input": t(), "count": 0}}), "SELECT * FROM t LIMIT 0"),
            (
                json!({"fetch": {"input": t(), "offsetExpr": int(1), "countExpr": int(2)}}),
                "SELECT * FROM t LIMIT 2 OFFSET 1",
            ),
            (
                aggregate(t(), &[field(0)], &[&[0]], &measures),
                "SELECT a, count(*), sum(DISTINCT b), max(b) FILTER (WHERE b < 0), coalesce(sum(b), 0), \
                 sum(b) / count(b), var_pop(b) FROM t GROUP BY a",
            ),
            (aggregate(t(), &[], &[], &measures[4..5]), "SELECT 3"),
            (aggregate(t(), &[field(2), field(2)], &[&[0, 1]], &[]), "SELECT DISTINCT s, s FROM t"),
            (
                aggregate(t(), &[field(0), field(2)], &[&[1], &[], &[0]], &measures[..1]),
                "SELECT NULL, s, count(*), 0 FROM t GROUP BY s UNION ALL SELECT NULL, NULL, 6, 1 \
                 UNION ALL SELECT a, NULL, count(*), 2 FROM t GROUP BY a",
            ),
            (
                json!({"aggregate": {"input": t(), "groupings": old_groupings}}),
                "SELECT s, a, 1 - grouping(a) FROM t GROUP BY GROUPING SETS ((s), (a, s))",
            ),
            (
                values(json!({"values": [{"fields": [{"i64": 7}]}, {"fields": [{"null": ty("i64")}]}]})),
                "VALUES (7), (NULL)",
            ),
            (values(json!({"expressions": [{"fields": [call("add", &[int(1), int(2)])]}]})), "VALUES (3)"),
            (values(json!({})), "SELECT 1 WHERE false"),
        ],
        context,
    )
}

fn substrait_joins_and_sets_mean_what_sql_does(context: &ExecutionContext) -> Outcome {
    let (ta, ua, three) = (emit(t(), &[0]), emit(u(), &[0]), select(u(), 2, &[int(3)]));
    let (two, all) = ([ta.clone(), ua.clone()], [ta, ua, three]);
    let less = call("lt", &[field(1), field(3)]);
    check(
        vec![
            (json!({"cross": {"left": u(), "right": u()}}), "SELECT * FROM u p, u q"),
            (join("INNER"), "SELECT * FROM t JOIN u ON t.a = u.a"),
            (join("RIGHT"), "SELECT * FROM t RIGHT JOIN u ON t.a = u.a"),
            (join("OUTER"), "SELECT * FROM t FULL JOIN u ON t.a = u.a"),
            (
                with(join("LEFT"), "postJoinFilter", call("is_null", &[field(4)])),
                "SELECT * FROM t LEFT JOIN u ON t.a = u.a WHERE x IS NULL",
            ),
            (join("LEFT_SEMI"), "SELECT * FROM t WHERE a = 2"),
            (join("LEFT_ANTI"), "SELECT * FROM t WHERE a IS DISTINCT FROM 2"),
            (join("RIGHT_SEMI"), "SELECT * FROM u WHERE a = 2"),
            (join("RIGHT_ANTI"), "SELECT * FROM u WHERE a IS DISTINCT FROM 2"),
            (join("LEFT_MARK"), "SELECT *, a IN (SELECT a FROM u) FROM t"),
            (join("RIGHT_MARK"), "SELECT *, a IN (SELECT a FROM t) FROM u"),
            (with(join("LEFT_MARK"), "expression", less), "SELECT *, b < ANY (SELECT a FROM u) FROM t"),
            (set("UNION_ALL", &two), "SELECT a FROM t UNION ALL SELECT a FROM u"),
            (set("UNION_DISTINCT", &two), "VALUES (1), (2), (3), (4), (NULL)"),
            (set("MINUS_PRIMARY", &all), "VALUES (1)"),
            (set("MINUS_PRIMARY_ALL", &all), "VALUES (1), (2)"),
            (set("INTERSECTION_PRIMARY", &all), "VALUES (2), (3), (NULL)"),
            (set("INTERSECTION_MULTISET", &two), "VALUES (2), (NULL)"),
            (set("INTERSECTION_MULTISET", &all), "SELECT 1 WHERE false"),
            (set("INTERSECTION_MULTISET_ALL", &two), "VALUES (2), (2), (NULL)"),
        ],
        context,
    )
}

fn substrait_expressions_mean_what_sql_does(context: &ExecutionContext) -> Outcome {
    let of_t = |values: &[Value]| select(t(), 3, values);
    let (string, sunday) = (|text: &str| literal("string", text), literal("date", 18_630));
    let part =
        |words: &[&str]| call("extract", &words.iter().map(|it| json!(it)).chain([sunday.clone()]).collect_vec());
    let exists =
        |rows: Value| json!({"subquery": {"setPredicate": {"predicateOp": "PREDICATE_OP_EXISTS", "tuples": rows}}});
    let innermost =
        filter(t(), call("and", &[call("equal", &[field(0), outer(1, 0)]), call("lt", &[field(1), outer(2, 1)])]));
    let matches = aggregate(filter(u(), call("equal", &[field(0), outer(1, 0)])), &[], &[], &[measure("count", &[])]);
    let above_all =
        json!({"reductionOp": 2, "comparisonOp": "COMPARISON_OP_GT", "left": field(1), "right": emit(u(), &[0])});
    check(
        vec![
            (
                of_t(&[
                    option(call("multiply", &[field(0), literal("i32", i32::MAX)]), "overflow", &["SATURATE", "ERROR"]),
                    call("divide", &[field(1), int(2)]),
                    with(call("divide", &[field(1), int(2)]), "outputType", ty("fp64")),
                    json!({"cast": {"input": field(1), "type": {"decimal": {"precision": 5, "scale": 1}}}}),
                ]),
                "SELECT a * 2147483647, b / 2, b / 2e0, b FROM t",
            ),
            (
                of_t(&[
                    call("like", &[field(2), string("a%")]),
                    option(
                        call("like", &[field(2), string("a!%"), string("!")]),
                        "case_sensitivity",
                        &["CASE_INSENSITIVE"],
                    ),
                    call("concat", &[field(2), string("x")]),
                    option(call("concat", &[field(2), string("x")]), "null_handling", &["IGNORE_NULLS"]),
                    call("substring", &[field(2), int(2), int(1)]),
                ]),
                "SELECT s LIKE 'a%', s = 'A%', s || 'x', concat(s, 'x'), substring(s, 2, 1) FROM t",
            ),
            (
                of_t(&[
                    json!({"ifThen": {"ifs": [{"if": call("gt", &[field(1), int(4)]), "then": field(0)}]}}),
                    json!({"switchExpression": {"match": field(0), "ifs": [{"if": {"i64": 2}, "then": int(9)}], "else": int(0)}}),
                    json!({"singularOrList": {"value": field(0), "options": [int(1), int(3)]}}),
                    call("or", &[]),
                ]),
                "SELECT CASE WHEN b > 4 THEN a END, CASE a WHEN 2 THEN 9 ELSE 0 END, a IN (1, 3), false FROM t",
            ),
            (
                of_t(&[
                    literal("decimal", json!({"value": "hf///////////////////w==", "precision": 3, "scale": 2})),
                    literal("precisionTimestamp", json!({"precision": 3, "value": 1500})),
                    call("add", &[sunday.clone(), literal("intervalYearToMonth", json!({"years": 1, "months": 1}))]),
                    call(
                        "add",
                        &[
                            sunday.clone(),
                            literal("intervalDayToSecond", json!({"days": 1, "precision": 1, "subseconds": 5})),
                        ],
                    ),
                    option(call("round", &[literal("fp64", 2.5), int(0)]), "rounding", &["TIE_AWAY_FROM_ZERO"]),
                ]),
                "SELECT -1.23, TIMESTAMP '1970-01-01 00:00:01.5', DATE '2022-02-03', TIMESTAMP '2021-01-04 00:00:00.5', 3 FROM t",
            ),
            (
                of_t(&[
                    part(&["YEAR"]),
                    part(&["MONTH", "ZERO"]),
                    part(&["DAY", "ONE"]),
                    part(&["SUNDAY_DAY_OF_WEEK", "ONE"]),
                    part(&["MONDAY_DAY_OF_WEEK", "ZERO"]),
                ]),
                "SELECT 2021, 0, 3, 1, 6 FROM t",
            ),
            (
                of_t(&[
                    exists(filter(u(), exists(innermost))),
                    json!({"subquery": {"scalar": {"input": matches}}}),
                    json!({"subquery": {"inPredicate": {"needles": [field(0)], "haystack": emit(u(), &[0])}}}),
                    json!({"subquery": {"setComparison": above_all}}),
                ]),
                "SELECT (b > -7) IS TRUE, (SELECT count(*) FROM u WHERE u.a = t.a), a IN (SELECT a FROM u), \
                 b > ALL (SELECT a FROM u) FROM t",
            ),
        ],
        context,
    )
}

fn substrait_functions_follow_its_own_definitions(context: &ExecutionContext) -> Outcome {
    let session = session();
    // The arguments are columns, so that a kernel works the value out.
    let over = |kind: &str, rows: &[&[Value]]| {
        let (names, types) = (&["a", "b", "c"][..rows[0].len()], vec![ty(kind); rows[0].len()]);
        let cell = |value: &Value| if value.is_null() { json!({"null": ty(kind)}) } else { json!({kind: value}) };
        let rows = rows.iter().map(|row| json!({"fields": row.iter().map(cell).collect_vec()})).collect_vec();
        json!({"read": {"baseSchema": {"names": names, "struct": {"types": types}}, "virtualTable": {"values": rows}}})
    };
    let run = |relation: Value| answer(&session.substrait(&text(&plan(relation)))?, context);
    let apply = |name: &str, kind: &str, rows: &[&[Value]]| {
        let value = call(name, &(0..rows[0].len() as i32).map(field).collect_vec());
        run(select(over(kind, rows), rows[0].len(), &[json!({"cast": {"input": value, "type": ty("string")}})]))
    };
    let power =
        |base: i64, exponent: i64| apply("power", "i64", &[&[json!(base), json!(exponent)], &[json!(null), json!(1)]]);
    for (base, exponent, expected) in
        [(3, 39, 4_052_555_153_018_976_267), (-2, 63, i64::MIN), (0, 0, 1), (-1, i64::MAX, -1), (2, -1, 0), (1, -5, 1)]
    {
        assert_eq!(power(base, exponent)?, format!("{expected}; NULL"));
    }
    assert!(power(2, 63).is_err() && power(7, i64::MAX).is_err() && power(0, -1).is_err());
    assert_eq!(apply("power", "fp64", &[&[json!(2), json!(-1)]])?, "0.5");
    let floats: [&[Value]; 5] = [&[json!("NaN")], &[json!(-0.5)], &[json!(0)], &[json!("Infinity")], &[json!(null)]];
    assert_eq!(apply("sign", "fp64", &floats)?, "NaN; -1; 0; 1; NULL");
    let bounds: [&[Value]; 4] = [
        &[json!(5), json!(null), json!(1)],
        &[json!(5), json!(9), json!(null)],
        &[json!(5), json!(1), json!(5)],
        &[json!(5), json!(6), json!(9)],
    ];
    assert_eq!(apply("between", "i64", &bounds)?, "NULL; NULL; true; false");
    let between = call("between", &[field(0), field(1), field(2)]);
    assert_eq!(run(filter(over("i64", &bounds), between.clone()))?, "5 1 5");
    assert_eq!(run(filter(over("i64", &bounds), call("not", &[between])))?, "5 6 9");
    let (large, average) = (over("i64", &[&[json!(i64::MAX)], &[json!(i64::MAX - 3)]]), measure("avg", &[field(0)]));
    assert_eq!(run(aggregate(large, &[], &[], &[with(average, "outputType", ty("i64"))]))?, (i64::MAX - 2).to_string());
    Ok(())
}

fn substrait_windows_mean_what_sql_does(context: &ExecutionContext) -> Outcome {
    let sorts = json!([{"expr": field(1), "direction": "SORT_DIRECTION_ASC_NULLS_LAST"}]);
    let over =
        |name, arguments: &[Value]| with(json!({"windowFunction": function(name, arguments)}), "sorts", sorts.clone());
    let framed = |call, kind: &str, lower, upper| {
        with(
            with(with(call, "boundsType", format!("BOUNDS_TYPE_{kind}").into()), "lowerBound", lower),
            "upperBound",
            upper,
        )
    };
    let (b, back, current) =
        ([field(1)], |rows: i64| json!({"preceding": {"offset": rows}}), json!({"currentRow": {}}));
    let values = [
        field(1),
        call("add", &[with(over("rank", &[]), "partitions", json!([field(2)])), int(1)]),
        over("sum", &b),
        framed(over("sum0", &b), "ROWS", back(2), back(1)),
        framed(over("count", &[]), "RANGE", back(5), current),
        over("lag", &b),
        json!({"ifThen": {"ifs": [{"if": call("gt", &[over("rank", &[]), int(1)]), "then": over("max", &b)}]}}),
    ];
    let functions = [function("rank", &[]), function("max", &b)];
    check(
        vec![
            (
                select(t(), 3, &values),
                "SELECT b, rank() OVER (PARTITION BY s ORDER BY b) + 1, sum(b) OVER (), \
                 coalesce(sum(b) OVER (ORDER BY b ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING), 0), \
                 count(*) OVER (ORDER BY b RANGE 5 PRECEDING), lag(b) OVER (ORDER BY b), \
                 CASE WHEN rank() OVER (ORDER BY b) > 1 THEN max(b) OVER () END FROM t",
            ),
            (
                json!({"window": {"input": t(), "windowFunctions": functions, "partitionExpressions": [field(0)], "sorts": sorts}}),
                "SELECT *, rank() OVER (PARTITION BY a ORDER BY b), max(b) OVER (PARTITION BY a) FROM t",
            ),
        ],
        context,
    )
}

fn a_substrait_plan_has_names_parameters_and_shared_parts(context: &ExecutionContext) -> Outcome {
    let session = session();
    let parameter = |anchor: u32| json!({"dynamicParameter": {"parameterReference": anchor, "type": ty("i64")}});
    let total = aggregate(filter(t(), call("gt", &[field(1), parameter(1)])), &[], &[], &[measure("sum", &[field(1)])]);
    let reference = json!({"reference": {"subtreeOrdinal": 1}});
    let hint =
        json!({"hint": {"stats": {"rowCount": 1}}, "advancedExtension": {"optimization": [{"@type": "x/y", "z": 1}]}});
    let both = json!({"cross": {"left": reference, "right": reference, "common": hint}});
    let mut whole = plan(select(both, 2, &[field(0), call("add", &[field(1), parameter(2)]), field(1)]));
    whole["relations"].as_array_mut().unwrap().push(json!({"rel": total}));
    whole["relations"][0]["root"]["names"] = json!(["Total", "a\"; b", "Total"]);
    whole["parameterBindings"] = json!([{"parameterAnchor": 2, "value": {"i64": 100}}]);
    let query = session.substrait(&[b"\xef\xbb\xbf\n", &text(&whole)[..]].concat())?;
    assert_eq!(answer(&query.bind("1", 4), context)?, "20 120 20");
    assert_eq!(query.schema().fields().iter().map(|field| field.name()).collect_vec(), ["Total", "a\"; b", "Total"]);
    assert_eq!(query.explain(Stage::Pipelines)?.matches("scan t").count(), 1);

    // An earlier version's list of extensions comes first. At this length it starts with a line break and a brace.
    let uri = [b"\n{\x08\x07\x12\x77".as_slice(), &[b'x'; 0x77], &binary(&plan(emit(u(), &[0])))].concat();
    assert_eq!(answer(&session.substrait(&uri)?, context)?, "2; 2; 4; NULL");
    Ok(())
}
