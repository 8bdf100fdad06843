//! Record batches in host memory as a source.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;

use super::Source;
use crate::formats::{Categories, categories, uuid};
use crate::{Error, Result};

/// Larger batches are cut, so that threads can share them.
const PIECE_ROWS: usize = 1 << 17;

pub(super) struct Batches {
    schema: SchemaRef,
    pieces: Vec<RecordBatch>,
    rows: Vec<u64>,
}

impl Batches {
    pub fn new(schema: Option<SchemaRef>, batches: &[RecordBatch]) -> Result<Self> {
        let nothing = || Error::Table("a table without batches needs a schema; use Table::from_batches".into());
        let schema = schema.or(batches.first().map(RecordBatch::schema)).ok_or_else(nothing)?;
        let describe = |schema: &SchemaRef| {
            schema.fields().iter().map(|field| format!("{:?} {}", field.name(), field.data_type())).join(", ")
        };
        let columns = describe(&schema);
        let differs = |batch: &&RecordBatch| *batch.schema_ref() != schema && describe(batch.schema_ref()) != columns;
        if let Some((position, batch)) = batches.iter().find_position(differs) {
            let found = describe(batch.schema_ref());
            let problem = format!("batch {position} has the columns ({found}), but the table has ({columns})");
            return Err(Error::Table(problem));
        }
        let cut = |batch: &RecordBatch| {
            let starts = (0..batch.num_rows()).step_by(PIECE_ROWS);
            starts.map(|start| batch.slice(start, PIECE_ROWS.min(batch.num_rows() - start))).collect_vec()
        };
        let pieces = batches.iter().flat_map(cut).collect_vec();
        let rows = pieces.iter().map(|piece| piece.num_rows() as u64).collect();
        Ok(Self { schema: uuid::text_schema(&schema), pieces, rows })
    }
}

impl Source for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![uuid::converted_for(self.pieces[piece].column(field).clone(), self.schema.field(field))])
    }

    fn claims(&self, _: usize) -> Result<Option<ColumnFacts>> {
        Ok(None)
    }

    fn categories(&self, field: usize) -> Option<Categories> {
        let arrays = || Ok(self.pieces.iter().map(|it| it.column(field).clone()).collect());
        categories::of_field(self.schema.field(field), arrays)
    }
}
