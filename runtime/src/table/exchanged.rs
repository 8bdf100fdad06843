//! The rows that earlier tasks have made, as a source.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use planfuse_compiler::facts::ColumnFacts;

use super::{Residence, Snapshot, Source};
use crate::Result;
use crate::session::Stress;
use crate::tasks::Block;

/// The host holds a column whole while it measures it, so larger tables go without facts.
const MOST_MEASURED_BYTES: u64 = 1 << 30;

struct Exchanged {
    schema: SchemaRef,
    blocks: Vec<Block>,
    rows: Vec<u64>,
}

impl Snapshot {
    pub fn of_blocks(schema: SchemaRef, blocks: Vec<Block>, stress: Stress) -> Arc<Self> {
        let rows = blocks.iter().map(|block| block.rows).collect();
        Arc::new(Self::new(Arc::new(Exchanged { schema, blocks, rows }), Residence::Streamed, stress))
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

    fn claims(&self, _: usize) -> Result<Option<ColumnFacts>> {
        Ok((self.blocks.iter().map(|block| block.bytes).sum::<u64>() > MOST_MEASURED_BYTES).then(ColumnFacts::default))
    }

    fn is_unchanged(&self) -> bool {
        true
    }
}
