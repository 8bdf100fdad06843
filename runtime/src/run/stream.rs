//! A result as the user reads it.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{DeviceResult, Metrics};
use crate::isolate::guard;
use crate::sink::Sink;
use crate::tasks::Block;
use crate::{ExecutionContext, Result};

/// The batches of a result, in order. It holds the result's memory, or its place on disk, until it is dropped.
pub struct BatchStream {
    schema: SchemaRef,
    metrics: Metrics,
    rows: Rows,
}

enum Rows {
    OnDevice(Box<DeviceResult>),
    /// The rows of a query that ran in tasks.
    Blocks(VecDeque<Block>, Box<ExecutionContext>),
}

impl From<DeviceResult> for BatchStream {
    fn from(result: DeviceResult) -> Self {
        Self { schema: result.schema(), metrics: result.metrics(), rows: Rows::OnDevice(result.into()) }
    }
}

impl BatchStream {
    pub(crate) fn of_blocks(
        schema: SchemaRef,
        blocks: VecDeque<Block>,
        metrics: Metrics,
        context: &ExecutionContext,
    ) -> Self {
        Self { schema, metrics, rows: Rows::Blocks(blocks, context.clone().into()) }
    }

    /// The columns of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The bytes that the run read and held.
    pub fn metrics(&self) -> Metrics {
        self.metrics
    }

    /// Writes all its rows. None may have been read.
    pub(crate) fn write_into(self, sink: &mut Sink) -> Result<()> {
        match self.rows {
            Rows::OnDevice(result) => sink.write(&*result),
            Rows::Blocks(..) => sink.write_batches(self),
        }
    }

    /// The batches that are left.
    pub(crate) fn into_batches(self) -> Result<Vec<RecordBatch>> {
        match self.rows {
            Rows::OnDevice(result) => result.into_batches(),
            Rows::Blocks(..) => self.collect(),
        }
    }
}

/// The schema and batches of a whole result. Where that saves work later, large strings take the place of views.
pub fn collect_for_pyarrow(mut stream: BatchStream) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    if let Rows::OnDevice(result) = &mut stream.rows {
        result.avoid_views();
        stream.schema = result.schema();
    }
    Ok((stream.schema(), stream.into_batches()?))
}

impl Iterator for BatchStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.rows {
            Rows::OnDevice(result) => result.next(),
            Rows::Blocks(blocks, context) => {
                let block = blocks.pop_front()?;
                Some(guard(|| context.check().and_then(|()| block.batch(&self.schema))).inspect_err(|_| blocks.clear()))
            }
        }
    }
}

impl std::fmt::Debug for BatchStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BatchStream").field("metrics", &self.metrics).finish_non_exhaustive()
    }
}
