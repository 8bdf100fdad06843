//! A query's result that stays on its device.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};

use super::{Device, Tensor, suits_tensors};
use crate::isolate::{guard, isolate};
use crate::profiling::nvtx_range;
use crate::run::Contents;
use crate::{Error, ExecutionContext, Query, Result};

impl Query {
    /// Runs the query to its end, and leaves the result on the context's device. It is not run in parts, so it
    /// has to fit.
    pub fn to_device(&self, context: &ExecutionContext) -> Result<DeviceTable> {
        let _range = nvtx_range(context.query_id().unwrap_or("query"));
        let result = isolate(|| {
            let query = self.current(Some(context))?;
            query.run_whole(&query.parameter_values()?, context)
        })?;
        let contents = guard(|| result.into_device(&self.executor().engine.kernels))?;
        Ok(DeviceTable(Arc::new(contents), Device::of(context)))
    }
}

/// Columns in Arrow's layout on a device. All work on them has finished, so any stream may read them at once.
///
/// Clones and exported arrays share the memory, which counts against the limit of the query's context. When the last is
/// dropped, it is freed after all the work that any stream of the device has been given by then. The host does not wait.
#[derive(Clone)]
pub struct DeviceTable(pub(super) Arc<Contents>, Device);

impl DeviceTable {
    /// The query's schema, except that strings are always views.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// The length of each column.
    pub fn num_rows(&self) -> usize {
        self.0.rows
    }

    /// Where its columns are.
    pub fn device(&self) -> Device {
        self.1
    }

    /// The column at a position, which stays valid while this table or a clone of it lives.
    ///
    /// Fails with [`Error::Table`] unless it holds numbers, booleans or vectors, and no NULL.
    pub fn tensor(&self, position: usize) -> Result<Tensor> {
        let Contents { schema, rows, columns, .. } = &*self.0;
        let missing = || Error::Table(format!("there is no column {position}: the result has {}", columns.len()));
        let (column, field) = columns.get(position).zip(schema.fields().get(position)).ok_or_else(missing)?;
        let (name, data_type) = (field.name(), field.data_type().clone());
        let (holds, instead) = match data_type {
            DataType::FixedSizeList(..) if column.nulls > 0 => ("NULLs", "WHERE x IS NOT NULL"),
            DataType::FixedSizeList(item, count) => {
                let tensor = Tensor::new(self.1, item.data_type().clone(), column.values, *rows, count as isize);
                return Ok(tensor.with_items(count as usize, 1));
            }
            DataType::Decimal128(..) => ("decimals", "CAST(x AS DOUBLE)"),
            DataType::Date32 | DataType::Timestamp(..) => ("dates or timestamps", "epoch_us(x) for microseconds"),
            _ if data_type.is_temporal() => ("durations or times", "epoch(x)::DOUBLE for seconds"),
            _ if !suits_tensors(&data_type) => ("strings", "dense_rank() OVER (ORDER BY x) for codes"),
            DataType::Boolean if column.nulls > 0 => ("NULLs", "coalesce(x, false) or WHERE x IS NOT NULL"),
            _ if column.nulls > 0 => ("NULLs", "coalesce(x, 0) or WHERE x IS NOT NULL"),
            _ => return Ok(Tensor::new(self.1, data_type, column.values, *rows, 1)),
        };
        Err(Error::Table(format!(
            "column {name:?} holds {holds}, which a tensor cannot; write {instead}, or take the table as Arrow"
        )))
    }
}

impl std::fmt::Debug for DeviceTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Contents { schema, rows, .. } = &*self.0;
        f.debug_struct("DeviceTable").field("schema", schema).field("device", &self.1).field("rows", rows).finish()
    }
}
