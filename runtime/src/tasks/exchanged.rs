//! The rows that earlier tasks have made, as a source.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Type, Value};

use super::Block;
use crate::Result;
use crate::stress::Stress;
use crate::table::{Residence, Snapshot, Source};

const SAMPLED_ROWS: usize = 256;

struct Exchanged {
    schema: SchemaRef,
    blocks: Vec<Block>,
    rows: Vec<u64>,
    is_measured: bool,
}

impl Snapshot {
    /// The host holds a column whole while it measures it, so a table of over `most_measured_bytes` goes without facts.
    pub fn of_blocks(schema: SchemaRef, blocks: Vec<Block>, most_measured_bytes: u64, stress: Stress) -> Arc<Self> {
        let is_measured = blocks.iter().map(|block| block.bytes).sum::<u64>() <= most_measured_bytes;
        let rows = blocks.iter().map(|block| block.rows).collect();
        Arc::new(Self::new(Arc::new(Exchanged { schema, blocks, rows, is_measured }), Residence::Streamed, stress))
    }
}

impl Source for Exchanged {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.blocks[piece].column(field)?])
    }

    fn claims(&self, field: usize) -> Result<Option<ColumnFacts>> {
        if self.is_measured {
            return Ok(None);
        }
        // A scan sizes its nodes by the lengths of the sampled strings.
        let is_string = Type::from_arrow(self.schema.field(field).data_type()).is_some_and(Type::is_string);
        let first = self.blocks.first().filter(|_| is_string).map(|block| block.column(field)).transpose()?;
        let sample = first.and_then(|array| Value::from_array(&array.slice(0, array.len().min(SAMPLED_ROWS))).ok());
        Ok(Some(ColumnFacts { sample: sample.unwrap_or_default().into(), ..ColumnFacts::default() }))
    }
}
