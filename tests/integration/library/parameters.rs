//! Parameters and literals, which are arguments of kernels and not part of them.

use arrow::array::Date32Array;
use planfuse::Parameter;

use super::*;

tests![
    parameters_have_every_type,
    unfit_parameters_are_refused,
    parameters_give_limits_lists_and_samples,
    other_parameters_compile_nothing,
    other_literals_and_data_compile_nothing,
];

fn parameters_have_every_type(context: &ExecutionContext) -> Outcome {
    let long = "more than twelve bytes, é";
    let cases: [(&str, Parameter, &str); 14] = [
        ("BOOLEAN", true.into(), "true"),
        ("TINYINT", (-128).into(), "-128"),
        ("INT", "12".into(), "12"),
        ("BIGINT", i64::MIN.into(), "-9223372036854775808"),
        ("BIGINT UNSIGNED", u64::MAX.into(), "18446744073709551615"),
        ("REAL", 1.5_f32.into(), "1.5"),
        ("DOUBLE", f64::NEG_INFINITY.into(), "-inf"),
        ("DECIMAL(5,2)", 0.25.into(), "0.25"),
        ("DECIMAL(38,2)", "-123456789012345678901234567890.12".into(), "-123456789012345678901234567890.12"),
        ("DATE", (Arc::new(Date32Array::from(vec![-1])) as ArrayRef).into(), "1969-12-31"),
        ("TIMESTAMP", "2020-02-29 01:02:03.000004".into(), "2020-02-29 01:02:03.000004"),
        ("TEXT", long.into(), long),
        ("TEXT", "".into(), "(empty)"),
        ("BYTEA", [0_u8, 255][..].into(), "x'00ff'"),
    ];
    let session = session();
    for (ty, value, expected) in cases {
        let query = session.sql(&format!("SELECT CAST($p AS {ty})"))?;
        assert_eq!(answer(&query.bind("p", value), context)?, expected, "{ty}");
        assert_eq!(answer(&query.bind("$p", None::<i64>), context)?, "NULL", "{ty}");
    }
    Ok(())
}

fn parameters_give_limits_lists_and_samples(context: &ExecutionContext) -> Outcome {
    let session = session();
    let page = session.sql("SELECT range FROM range(9) ORDER BY 1 DESC LIMIT $count OFFSET $skipped")?;
    for (count, skipped, expected) in [(Some(2), Some(3), "5; 4"), (None, Some(7), "1; 0"), (Some(1), None, "8")] {
        assert_eq!(answer(&page.bind("count", count).bind("skipped", skipped), context)?, expected);
    }
    assert_fails(answer(&page.bind("count", -1).bind("skipped", 0), context), "LIMIT must not be negative");
    let any = session.sql("SELECT count(*) FROM (SELECT DISTINCT range % 5 FROM range(9) LIMIT ?)")?;
    assert_eq!(answer(&any.bind("1", 3), context)?, "3");
    let listed = session.sql("SELECT range IN $ids, range NOT IN $ids, position('b' IN $text) FROM range(1, 3)")?;
    let listed = listed.bind("ids", "{0, 1}").bind("text", "ab");
    assert_eq!(answer(&listed, context)?, "true false 2; false true 2");
    let sampled = session.sql("SELECT count(*) FROM range(9) TABLESAMPLE BERNOULLI ($share)")?;
    assert_eq!(answer(&sampled.bind("share", 100), context)?, "9");
    assert_fails(answer(&sampled.bind("share", 101), context), "from 0 to 100");
    Ok(())
}

fn unfit_parameters_are_refused(context: &ExecutionContext) -> Outcome {
    let session = session();
    let cases: [(&str, Parameter, &str); 12] = [
        ("BIGINT", 1.5.into(), "1.5 would have to be rounded"),
        ("BIGINT", u64::MAX.into(), "18446744073709551615 is not one"),
        ("BIGINT", f64::NAN.into(), "NaN is not one"),
        ("BIGINT", "ten".into(), "'ten' is not one"),
        ("BIGINT", true.into(), "it was given one of type Boolean"),
        ("BIGINT", numbers(0..2).column(0).clone().into(), "an array of 2 values"),
        ("DECIMAL(5,2)", "0.125".into(), "would have to be rounded"),
        ("DECIMAL(38,2)", "123456789012345678901234567890.125".into(), "would have to be rounded"),
        ("DECIMAL(5,2)", 1000.into(), "1000 is not one"),
        ("DATE", "2020-01-01 12:00:00".into(), "would have to be rounded"),
        ("TIMESTAMP", "2020-01-01 12:00:00.0000001".into(), "would have to be rounded"),
        ("TEXT", [255_u8][..].into(), "is not one"),
    ];
    for (ty, value, words) in cases {
        let query = session.sql(&format!("SELECT CAST($p AS {ty})"))?.bind("p", value);
        assert!(matches!(assert_fails(answer(&query, context), words), Error::Invalid(_)));
    }
    let query = session.sql("SELECT $floor + 1")?;
    assert_eq!(query.parameters(), [("floor".to_owned(), arrow::datatypes::DataType::Int64)]);
    assert_fails(answer(&query, context), "parameter $floor, of type int64, has no value");
    assert_fails(answer(&query.bind("floor", 1).bind("flor", 1), context), "no parameter $flor (it has $floor)");
    Ok(())
}

/// `n` counts from `first`, and `word` repeats.
fn words(first: i64) -> RecordBatch {
    let words = (0..1000).map(|row| ["apple", "banana", "cherry", "date"][row % 4]);
    let words = Arc::new(arrow::array::StringArray::from_iter_values(words));
    RecordBatch::try_from_iter([("n", numbers(first..first + 1000).column(0).clone()), ("word", words)]).unwrap()
}

fn other_parameters_compile_nothing(context: &ExecutionContext) -> Outcome {
    for mode in streamed_and_resident().map(Mode::compiled) {
        let session = mode.session();
        mode.register(&session, "t", words(0))?;
        let query = session.sql("SELECT count(*), max(n * $by) FROM t WHERE n < $end AND word LIKE $pattern")?;
        let run = |end: Option<i64>, pattern: &str| {
            answer(&query.bind("by", 2).bind("end", end).bind("pattern", pattern), context)
        };
        assert_eq!(run(Some(8), "%a%")?, "6 14");
        let before = session.cache_stats();
        assert_eq!(run(Some(i64::MAX), "c_erry")?, "250 1996");
        assert_eq!(run(None, "%")?, "0 NULL");
        assert_fails(answer(&query.bind("by", i64::MAX).bind("end", 3).bind("pattern", "%"), context), "overflow");
        assert!(before.compiled > 0);
        assert_eq!(session.cache_stats(), before);
    }
    Ok(())
}

fn other_literals_and_data_compile_nothing(context: &ExecutionContext) -> Outcome {
    for mode in streamed_and_resident().map(Mode::compiled) {
        let session = mode.session();
        let run = |factor, end, word, limit| {
            let groups =
                format!("SELECT word, max(n * {factor}) FROM t WHERE n < {end} AND word <> '{word}' GROUP BY 1");
            ask(&session, &format!("{groups} ORDER BY 2 DESC LIMIT {limit}"), context)
        };
        mode.register(&session, "t", words(0))?;
        assert_eq!(run(2, 500, "date", 1)?, "cherry 996");
        let compiled = session.cache_stats().compiled;
        assert_eq!(run(3, 600, "banana", 2)?, "date 1797; cherry 1794");
        mode.register(&session, "t", words(100))?;
        assert_eq!(run(3, 600, "banana", 2)?, "date 1797; cherry 1794");
        assert!(compiled > 0);
        assert_eq!(session.cache_stats().compiled, compiled);
    }
    Ok(())
}
