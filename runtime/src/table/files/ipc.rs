//! An Arrow IPC file, a record batch to a piece. The stream form has no index, so it is held in memory.

use std::io::BufReader;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use itertools::Itertools;

use super::Reader;
use super::bytes::DataFile;
use crate::Result;

struct Ipc {
    file: DataFile,
    schema: SchemaRef,
    rows: Vec<u64>,
    streamed: Option<Vec<RecordBatch>>,
}

pub(super) fn open(file: DataFile) -> Result<Box<dyn Reader>> {
    let bytes = file.open()?;
    let read = || -> Result<_, ArrowError> {
        if bytes.range(0..bytes.len.min(6))? == b"ARROW1" {
            let schema = FileReader::try_new(bytes.clone(), None)?.schema();
            let rows =
                FileReader::try_new(bytes, Some(vec![]))?.map_ok(|batch| batch.num_rows() as u64).try_collect()?;
            return Ok((schema, rows, None));
        }
        let reader = StreamReader::try_new(BufReader::new(bytes), None)?;
        let (schema, batches): (_, Vec<RecordBatch>) = (reader.schema(), reader.try_collect()?);
        Ok((schema, batches.iter().map(|batch| batch.num_rows() as u64).collect(), Some(batches)))
    };
    let (schema, rows, streamed) = read().map_err(|cause| file.problem(format!("cannot be read as Arrow: {cause}")))?;
    Ok(Box::new(Ipc { file, schema, rows, streamed }))
}

impl Reader for Ipc {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize, _: Option<usize>) -> Result<Vec<ArrayRef>> {
        if let Some(batches) = &self.streamed {
            return Ok(vec![batches[piece].column(field).clone()]);
        }
        let arrays = FileReader::try_new(self.file.open()?, Some(vec![field])).and_then(|mut reader| {
            reader.set_index(piece)?;
            reader.take(1).map_ok(|batch| batch.column(0).clone()).try_collect()
        });
        arrays.map_err(|cause| {
            self.file.problem(format!("column {:?}, batch {piece}: {cause}", self.schema.field(field).name()))
        })
    }
}
