//! Writes a query's result to files.

use std::io::Write;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::isolate::isolate;
use crate::profiling::nvtx_range;
use crate::sink::{Destination, Sink};
use crate::tasks::conversion::convert;
use crate::{ExecutionContext, Metrics, Query, Result, WriteOptions};

/// What [`Query::write`] has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The rows of the result.
    pub rows: u64,
    /// The files that hold them.
    pub files: Vec<PathBuf>,
    /// For people: each way in which the files differ from the result, such as a column that had to be renamed.
    pub notes: Vec<String>,
    /// The bytes that the run read and held, and where its rows were encoded.
    pub metrics: Metrics,
}

impl Query {
    /// Runs the query and writes its result to a file, or to a folder if the options partition it.
    ///
    /// Either appears only once it is complete, and nothing is left after an error or a cancellation. A file replaces
    /// any older one and keeps its permissions. A folder must be new or empty.
    ///
    /// ```
    /// use planfuse::{Compression, ExecutionContext, Session, WriteOptions};
    ///
    /// let folder = tempfile::tempdir()?;
    /// let query = Session::builder().kernel_cache(None).build().sql("SELECT 2024 AS year, 1.5 AS price")?;
    /// let options = WriteOptions::parquet().with_compression(Compression::Zstd).with_partition_by(["year"]);
    /// let written = query.write(folder.path().join("prices"), &options, &ExecutionContext::cpu())?;
    /// assert!(written.files[0].ends_with("prices/year=2024/part-00000.parquet"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn write(&self, path: impl AsRef<Path>, options: &WriteOptions, context: &ExecutionContext) -> Result<Written> {
        self.write_into(Destination::Path(path.as_ref()), options, context)
    }

    /// As [`Self::write`], to a stream such as standard output. After an error it may have some of the rows.
    pub fn write_to(
        &self,
        stream: impl Write + Send,
        options: &WriteOptions,
        context: &ExecutionContext,
    ) -> Result<Written> {
        self.write_into(Destination::Stream(Box::new(stream)), options, context)
    }

    fn write_into(&self, to: Destination, options: &WriteOptions, context: &ExecutionContext) -> Result<Written> {
        let _range = nvtx_range(context.query_id().unwrap_or("query"));
        isolate(|| {
            let query = self.current(Some(context))?;
            let parameters = query.parameter_values()?;
            let (executor, engine) = (query.executor(), &query.executor().engine);
            let mut sink = Sink::new(to, query.schema(), options, context, engine.stress, Some(&engine.kernels))?;
            let whole = |context: &ExecutionContext| query.run_whole(&parameters, context);
            if let Some(metrics) = convert(executor, &parameters, context, &mut sink, whole)? {
                return finish(sink, metrics);
            }
            let result =
                query.prepared.partitioning.run(executor, &parameters, context, || whole(context), Some(&mut sink))?;
            let metrics = result.metrics();
            result.write_into(&mut sink)?;
            finish(sink, metrics)
        })
    }
}

/// As [`Query::write`], for a result that is on the host already.
pub fn write_batches(
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    path: &Path,
    options: &WriteOptions,
    context: &ExecutionContext,
) -> Result<Written> {
    isolate(|| {
        let mut sink = Sink::new(Destination::Path(path), schema, options, context, Default::default(), None)?;
        sink.write_batches(batches.into_iter().map(Ok))?;
        finish(sink, Metrics::default())
    })
}

fn finish(sink: Sink, run: Metrics) -> Result<Written> {
    let (files, notes, tally) = sink.finish()?;
    let metrics = Metrics { device_encoded_rows: tally.device_rows, host_encoded_rows: tally.host_rows, ..run };
    Ok(Written { rows: tally.device_rows + tally.host_rows, files, notes, metrics })
}
