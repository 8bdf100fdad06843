//! Scans of files: decoding, leaving pieces out, and keeping columns for later queries.

mod cache;
mod changes;
mod checksums;
mod damage;
mod decoding;
mod dictionaries;
mod nested;
mod pruning;
mod statistics;
mod text;
mod types;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use planfuse::{ExecutionContext, Metrics, Query, Session, Table};
use planfuse_compiler::kernel::Target;
use planfuse_tests::{Mode, TestDevice, render_batches};
use tempfile::tempdir;

use crate::kernels::tests;

type Outcome = Result<(), Failed>;

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let all = [
        cache::TESTS,
        changes::TESTS,
        checksums::TESTS,
        damage::TESTS,
        decoding::TESTS,
        dictionaries::TESTS,
        nested::TESTS,
        pruning::TESTS,
        statistics::TESTS,
        text::TESTS,
        types::TESTS,
    ]
    .concat();
    let trial = |(device, (name, test)): (&TestDevice, _)| device.trial(&format!("scans::{name}"), test);
    let mut trials = devices.iter().cartesian_product(all).map(trial).collect_vec();
    trials.push(Trial::test("scans::snapshots::nodes", pruning::nodes_are_as_recorded));
    trials
}

fn write(path: &Path, batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Outcome {
    std::fs::create_dir_all(path.parent().unwrap())?;
    let mut writer = ArrowWriter::try_new(File::create(path)?, batch.schema(), Some(properties.build()))?;
    writer.write(batch)?;
    Ok(writer.close().map(drop)?)
}

fn in_groups_of(rows: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_max_row_group_row_count(Some(rows))
}

/// One column, `n`.
fn numbers(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_iter_values(values)) as ArrayRef)]).unwrap()
}

/// The result as text, with spaces between values and semicolons between rows.
fn run(query: &Query, context: &ExecutionContext) -> planfuse::Result<(String, Metrics)> {
    let batches = query.stream(context)?;
    let (metrics, batches): (_, Vec<_>) = (batches.metrics(), batches.try_collect()?);
    Ok((render_batches(&batches).iter().map(|row| row.join(" ")).join("; "), metrics))
}

fn has_decoders(context: &ExecutionContext) -> bool {
    planfuse::internals::queue(context).target() == Target::Cuda
}

/// The same for the same number.
pub fn noise(number: u64) -> u64 {
    let once = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let twice = (once ^ once >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
    twice ^ twice >> 32
}
