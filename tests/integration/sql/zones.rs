//! Columns with a time zone, and the clock. Results are PostgreSQL's, in a session whose zone is the column's.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::{ArrayRef, Date32Array, RecordBatch, TimestampMillisecondArray};
use itertools::Itertools;
use libtest_mimic::Failed;
use planfuse::ExecutionContext;
use planfuse_tests::{Mode, render_batches, rows_of};

use crate::kernels::tests;

tests![
    the_calendar_of_a_column_is_that_of_its_zone,
    local_times_take_the_zone_that_they_meet,
    each_run_reads_the_clock
];

fn the_calendar_of_a_column_is_that_of_its_zone(context: &ExecutionContext) -> Result<(), Failed> {
    // The evening before New York's clocks go forward in 2024, and both runs of the hour that they repeat.
    let seconds = [Some(1_710_039_600), Some(1_730_611_800), Some(1_730_615_400), None];
    let column = |zone: &str| -> ArrayRef {
        Arc::new(TimestampMillisecondArray::from_iter(seconds.map(|it| it.map(|it| it * 1000))).with_timezone(zone))
    };
    let columns = [("t", column("America/New_York")), ("fixed", column("+05:30")), ("lost", column("Nowhere"))];
    let cases = [
        ("t", "2024-03-09 22:00:00-05; 2024-11-03 01:30:00-04; 2024-11-03 01:30:00-05"),
        ("fixed", "2024-03-10 08:30:00+05:30; 2024-11-03 11:00:00+05:30; 2024-11-03 12:00:00+05:30"),
        ("t::DATE", "2024-03-09; 2024-11-03; 2024-11-03"),
        ("hour(t) * 100 + extract(timezone FROM t) / 3600", "2195; 96; 95"),
        ("extract(epoch FROM t)", "1710039600.000; 1730611800.000; 1730615400.000"),
        ("date_trunc('day', t)", "2024-03-09 00:00:00-05; 2024-11-03 00:00:00-04; 2024-11-03 00:00:00-04"),
        ("date_trunc('hour', t)", "2024-03-09 22:00:00-05; 2024-11-03 01:00:00-04; 2024-11-03 01:00:00-05"),
        (
            "date_trunc('hour', fixed)",
            "2024-03-10 08:00:00+05:30; 2024-11-03 11:00:00+05:30; 2024-11-03 12:00:00+05:30",
        ),
        ("t + INTERVAL '1 day'", "2024-03-10 22:00:00-04; 2024-11-04 01:30:00-05; 2024-11-04 01:30:00-05"),
        ("t + INTERVAL '24 hours'", "2024-03-10 23:00:00-04; 2024-11-04 00:30:00-05; 2024-11-04 01:30:00-05"),
        ("t + INTERVAL '1 month'", "2024-04-09 22:00:00-04; 2024-12-03 01:30:00-05; 2024-12-03 01:30:00-05"),
        ("t + second(t) * INTERVAL '1 day'", "2024-03-09 22:00:00-05; 2024-11-03 01:30:00-04; 2024-11-03 01:30:00-05"),
        ("t AT TIME ZONE 'Asia/Tokyo'", "2024-03-10 12:00:00; 2024-11-03 14:30:00; 2024-11-03 15:30:00"),
        ("strftime(t, '%d %H')", "09 22; 03 01; 03 01"),
        ("date_diff('day', t, fixed)", "1; 0; 0"),
    ];
    for mode in ["streamed", "resident"].map(Mode::named) {
        let session = mode.session();
        mode.register(&session, "z", vec![RecordBatch::try_from_iter(columns.clone())?])?;
        for (expression, expected) in cases {
            let result = session.sql(&format!("SELECT ({expression})::TEXT FROM z"))?.collect(context)?;
            assert_eq!(render_batches(&result).concat().join("; "), format!("{expected}; NULL"), "{expression}");
        }
        let error = session.sql("SELECT year(lost) FROM z").unwrap_err().to_string();
        assert!(error.contains("unknown time zone 'Nowhere'"), "{error}");
    }
    Ok(())
}

fn local_times_take_the_zone_that_they_meet(context: &ExecutionContext) -> Result<(), Failed> {
    // In Tokyo: 23:00 on January 1 of 2024, midnight, and 01:00 on January 2, which is 16:00 on January 1 in UTC.
    let times =
        TimestampMillisecondArray::from_iter_values([14, 15, 16].map(|hour| 1_704_067_200_000 + hour * 3_600_000));
    let columns: [(_, ArrayRef); 3] = [
        ("t", Arc::new(times.clone().with_timezone("Asia/Tokyo"))),
        ("west", Arc::new(times.with_timezone("-05:00"))),
        ("d", Arc::new(Date32Array::from(vec![19_724; 3]))),
    ];
    let from_midnight = [
        "t >= DATE '2024-01-02'",
        "'2024-01-02' <= t",
        "t >= TIMESTAMP '2024-01-02 00:00:00'",
        "t >= TIMESTAMPTZ '2024-01-02 00:00:00'",
        "t >= '2024-01-01 15:00:00Z'",
        "t >= TIMESTAMP '2024-01-01 16:00:00+01'",
        "t >= TIMESTAMP '2024-01-01 14:00:00Z' + INTERVAL '1 hour'",
        "t >= TIMESTAMPTZ '2024-01-01 16:00:00 Europe/Paris'",
        "t >= epoch_ms(1704121200000)",
        "t::TIMESTAMPTZ >= DATE '2024-01-02' AND t::TIMESTAMPTZ::DATE = d",
        "t >= d::TIMESTAMP::TIMESTAMPTZ",
        "t IN (VALUES (TIMESTAMP '2024-01-02 00:00:00'), (NULL::TIMESTAMP), ('2024-01-02 01:00'))",
        "t IN (VALUES (TIMESTAMP '2024-01-01 15:00:00Z'), (TIMESTAMPTZ '2024-01-01 16:00:00Z'))",
        "t >= d AND t >= t::DATE AND t = t::TIMESTAMP AND hour(t::TIMESTAMP) = hour(t)",
        "t >= date_trunc('day', d) AND now() = greatest(t, localtimestamp)",
        "t >= d AND t + INTERVAL '1 nanosecond' BETWEEN DATE '0001-01-01' AND DATE '9999-12-31'",
        "t BETWEEN d AND '2024-01-02 01:00'",
        "t IN (DATE '2024-01-02', '2024-01-02 01:00')",
        "t IN (SELECT d FROM z UNION ALL SELECT TIMESTAMP '2024-01-02 01:00')",
        "t >= (SELECT min(u) FROM (SELECT d AS u FROM z INTERSECT SELECT t FROM z) v)",
        "t >= (SELECT min(a.t) FROM z a JOIN z b ON a.t = b.d)",
        "t >= coalesce(d, t) AND t >= CASE WHEN t < d THEN '2024-01-02' ELSE t END",
        "epoch(t - d) >= 0 AND date_diff('hour', d, t) >= 0",
        "hour(date_bin(INTERVAL '1 day', t, '2024-01-01')) = 0 AND hour(date_bin(INTERVAL '1 day', t)) = 9 AND t >= d",
    ];
    let with_parameter = [
        ("t >= $p", "2024-01-02"),
        ("t >= $p", "2024-01-01T15:00:00Z"),
        ("t >= $p", "2024-01-01 16:00:00 Europe/Paris"),
        ("t >= $p AND west < $p", "2024-01-02 00:00:00"),
        ("t >= CAST($p AS DATE)", "2024-01-02"),
        ("t >= CAST($p AS TIMESTAMPTZ)", "2024-01-02"),
        ("t >= CAST($p AS TIMESTAMP) AT TIME ZONE 'UTC'", "2024-01-01 15:00:00"),
        ("t >= $p + INTERVAL '1 day'", "2024-01-01"),
        ("t >= $p + INTERVAL '1 day'", "2023-12-31 16:00:00+01:00"),
        ("d = $p AND t >= $p", "2024-01-02"),
        ("t = ANY($p)", "{2024-01-02, 2024-01-01T16:00:00Z}"),
    ];
    for mode in ["streamed", "resident"].map(Mode::named) {
        let session = mode.session();
        mode.register(&session, "z", vec![RecordBatch::try_from_iter(columns.clone())?])?;
        for (test, value) in from_midnight.map(|test| (test, "")).into_iter().chain(with_parameter) {
            let mut query = session.sql(&format!("SELECT hour(t) FROM z WHERE {test} ORDER BY t"))?;
            if !value.is_empty() {
                assert_eq!(query.parameters().len(), 1);
                query = query.bind("p", value);
            }
            assert_eq!(render_batches(&query.collect(context)?).concat(), ["0", "1"], "{test} {value}");
        }
        for mixed in [
            "VALUES (TIMESTAMP '2024-01-01 15:00:00Z'), (TIMESTAMP '2024-01-02 01:00:00')",
            "SELECT TIMESTAMPTZ '2024-01-01 15:00:00Z' UNION SELECT d FROM z",
            "SELECT coalesce(d, localtimestamp)::TIMESTAMPTZ FROM z",
        ] {
            session.sql(mixed)?.collect(context)?;
            let error = session.sql(&format!("SELECT t FROM z WHERE t IN ({mixed})")).unwrap_err().to_string();
            assert!(error.contains("with and without an offset"), "{error}");
        }
    }
    Ok(())
}

fn each_run_reads_the_clock(context: &ExecutionContext) -> Result<(), Failed> {
    let query = Mode::named("streamed").session().sql("SELECT now(), localtimestamp, current_date")?;
    assert_eq!(query.parameters(), []);
    let clock = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros().cast_signed();
    for _ in 0..2 {
        let (before, row, after) = (clock(), rows_of(&query.collect(context)?).concat(), clock());
        let (now, local, date) = row.iter().filter_map(|value| value.as_exact()).collect_tuple().unwrap();
        assert!((before..=after).contains(&now), "{now} is not from {before} to {after}");
        assert_eq!((local, date), (now, now / 86_400_000_000));
    }
    Ok(())
}
