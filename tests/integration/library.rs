//! The `planfuse` crate as an application uses it.

mod analysis;
mod bounded_work;
mod built_strings;
mod files;
mod frames;
mod parameters;
mod plans;
mod sessions;
mod shapes;
mod statements;
mod stopping;
mod streams;
mod tiers;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use planfuse::{Error, ExecutionContext, Query, Session};
use planfuse_tests::{Mode, TestDevice, render_batches};

use crate::kernels::tests;

type Outcome = Result<(), Failed>;

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let mut trials = vec![Trial::test(
        "library::plans::every_operator_keeps_its_stored_form",
        plans::every_operator_keeps_its_stored_form,
    )];
    for device in devices {
        for (name, test) in [
            analysis::TESTS,
            bounded_work::TESTS,
            built_strings::TESTS,
            files::TESTS,
            frames::TESTS,
            parameters::TESTS,
            sessions::TESTS,
            shapes::TESTS,
            statements::TESTS,
        ]
        .concat()
        {
            trials.push(device.trial(&format!("library::{name}"), test));
        }
        for (name, test) in plans::TESTS {
            trials.push(device.with_nvrtc().trial(&format!("library::plans::{name}"), test));
        }
        // The emulated device compiles nothing in the background.
        for (name, test) in tiers::TESTS.iter().filter(|_| device.name != "emulated") {
            trials.push(device.trial(&format!("library::tiers::{name}"), test));
        }
        let own = if device.name == "cuda" { streams::TESTS } else { &[] };
        for (name, test) in stopping::TESTS.iter().chain(own) {
            trials.push(device.trial_alone(&format!("library::{name}"), test));
        }
    }
    trials
}

fn session() -> Session {
    Mode::named("streamed").session()
}

fn streamed_and_resident() -> [Mode; 2] {
    ["streamed", "resident"].map(Mode::named)
}

/// One column, `n`.
fn numbers(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_iter_values(values)) as ArrayRef)]).unwrap()
}

/// The result as text, with spaces between values and semicolons between rows.
fn answer(query: &Query, context: &ExecutionContext) -> planfuse::Result<String> {
    Ok(render_batches(&query.collect(context)?).iter().map(|row| row.join(" ")).join("; "))
}

fn ask(session: &Session, sql: &str, context: &ExecutionContext) -> planfuse::Result<String> {
    answer(&session.sql(sql)?, context)
}

/// A result that stays on its device is never computed in parts, so the whole query must fit.
fn within(bytes: usize, session: &Session, sql: &str, context: &ExecutionContext) -> planfuse::Result<String> {
    let limited = context.clone().with_memory_limit(bytes);
    session.sql(sql)?.to_device(&limited).map(drop)?;
    ask(session, sql, &limited)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &str) -> Error {
    let error = outcome.expect_err(words);
    assert!(error.to_string().contains(words), "{error:?} does not say {words:?}");
    error
}
