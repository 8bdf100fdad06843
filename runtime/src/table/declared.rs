//! A schema without data as a source. A query over it can be compiled and explained, but not run.

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::frontend::Declaration;

use super::Source;
use crate::Result;

impl Source for Declaration {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &[]
    }

    fn read(&self, _: usize, _: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![])
    }

    fn claims(&self, field: usize) -> Result<Option<ColumnFacts>> {
        Ok(Some(self.facts[field].clone()))
    }

    fn has_data(&self) -> bool {
        false
    }
}
