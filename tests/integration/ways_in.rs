//! Queries that are not plain SQL: Substrait, DataFusion's plans, and calls of the user's functions.

mod cuda_functions;
#[cfg(feature = "datafusion")]
mod datafusion;
mod functions;
mod messages;
mod refusals;
mod substrait;

use arrow::array::record_batch;
use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use planfuse::{Error, ExecutionContext, Query, Session};
use planfuse_tests::{Mode, TestDevice, render_batches};

use crate::kernels::tests;

type Outcome = Result<(), Failed>;

/// Nearly all of this ends before a device is chosen, so the emulated one would add only time.
pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let tests = [
        #[cfg(feature = "datafusion")]
        datafusion::TESTS,
        functions::TESTS,
        refusals::TESTS,
        substrait::TESTS,
    ]
    .concat();
    let all = devices.iter().filter(|device| device.name != "emulated").cartesian_product(tests);
    let in_cuda = devices.iter().flat_map(|device| {
        let trial = |name: &str, test: fn(&ExecutionContext) -> Outcome| {
            device.trial(&format!("ways_in::cuda_functions::{name}"), test)
        };
        match device.name {
            "cpu" => vec![
                trial("refused", cuda_functions::a_cuda_function_is_refused_on_the_cpu),
                trial("wrong", cuda_functions::a_wrong_cuda_function_or_call_is_refused),
                device.with_nvrtc().trial("ways_in::cuda_functions::compiled", cuda_functions::nvrtc_judges_the_body),
            ],
            _ => vec![trial("runs", cuda_functions::a_cuda_function_runs_in_the_kernel)],
        }
    });
    all.map(|(device, (name, test))| device.trial(&format!("ways_in::{name}"), test)).chain(in_cuda).collect()
}

/// Tables `t(a, b, s)` and `u(a, x)`, with NULLs and repeats.
fn session() -> Session {
    let session = Mode::named("streamed").session();
    let t = record_batch!(
        ("a", Int32, [Some(1), Some(2), Some(2), Some(2), Some(3), None]),
        ("b", Int64, [Some(10), Some(-7), Some(5), Some(5), None, Some(4)]),
        ("s", Utf8, [Some("ab"), Some("b"), Some("A%"), Some("A%"), None, Some("ab")])
    );
    let u = record_batch!(
        ("a", Int64, [Some(2), Some(2), Some(4), None]),
        ("x", Float64, [Some(1.75), Some(-2.75), None, Some(8.0)])
    );
    session.register("t", t.unwrap()).and_then(|()| session.register("u", u.unwrap())).unwrap();
    session
}

fn rows(query: &Query, context: &ExecutionContext) -> planfuse::Result<Vec<String>> {
    Ok(render_batches(&query.collect(context)?).iter().map(|row| row.join(" ")).collect())
}

/// The result as text, with spaces between values and semicolons between rows.
fn answer(query: &Query, context: &ExecutionContext) -> planfuse::Result<String> {
    Ok(rows(query, context)?.join("; "))
}

/// Checks that a query gives the rows that the SQL does, and in its order if it has one.
fn assert_agrees(query: planfuse::Result<Query>, session: &Session, sql: &str, context: &ExecutionContext) {
    let [given, expected] = [query, session.sql(sql)].map(|query| {
        let rows = query.and_then(|query| rows(&query, context)).unwrap_or_else(|error| panic!("{sql}: {error}"));
        if sql.rsplit(')').next().is_some_and(|end| end.contains("ORDER BY")) {
            rows
        } else {
            rows.into_iter().sorted().collect()
        }
    });
    assert_eq!(given, expected, "{sql}");
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &str) -> Error {
    let error = outcome.expect_err(words);
    assert!(error.to_string().contains(words) && !matches!(error, Error::Internal(_)), "{error:?} for {words:?}");
    error
}
