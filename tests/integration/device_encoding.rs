//! The encoders on a GPU, compared with the host's over seeded random tables.

mod faults;
mod offsets;
mod parquet;
mod random;
mod text;

use arrow::array::RecordBatch;
use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use planfuse::internals::{Stress, with_stress};
use planfuse::{ExecutionContext, Session, WriteOptions, Written};
use planfuse_tests::TestDevice;

type Outcome = Result<(), Failed>;

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let gpus = devices.iter().filter(|device| device.name != "cpu");
    let trial = |(device, (name, test)): (&TestDevice, _)| device.trial(&format!("device_encoding::{name}"), test);
    gpus.cartesian_product([faults::TESTS, offsets::TESTS, parquet::TESTS, text::TESTS].concat()).map(trial).collect()
}

/// A table's rows, to be written in slices of at most so many.
struct Writer(planfuse::Query);

impl Writer {
    fn new(table: &RecordBatch, slice_rows: Option<usize>) -> Result<Self, Failed> {
        let stress = Stress { always_encode_on_device: true, chunk_rows: slice_rows, ..Stress::default() };
        let session = with_stress(Session::builder().kernel_cache(None), stress).build();
        session.register("t", table.clone())?;
        Ok(Self(session.sql("SELECT * FROM t")?))
    }

    fn write(&self, options: &WriteOptions, context: &ExecutionContext) -> Result<(Vec<u8>, Written), Failed> {
        let mut bytes = vec![];
        let written = self.0.write_to(&mut bytes, options, context)?;
        Ok((bytes, written))
    }

    fn on_host(&self, options: &WriteOptions) -> Result<(Vec<u8>, Written), Failed> {
        self.write(options, &ExecutionContext::cpu())
    }

    /// The device must not leave any row to the host.
    fn on_device(&self, options: &WriteOptions, context: &ExecutionContext) -> Result<(Vec<u8>, Written), Failed> {
        let (bytes, written) = self.write(options, context)?;
        assert_eq!((written.metrics.device_encoded_rows, written.metrics.host_encoded_rows), (written.rows, 0));
        Ok((bytes, written))
    }
}

/// So many seeds or rows on a card, and fewer where it is emulated.
fn effort(context: &ExecutionContext, emulated: u64, real: u64) -> u64 {
    if context.architecture().is_some() { real } else { emulated }
}
