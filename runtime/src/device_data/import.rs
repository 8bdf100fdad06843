//! Registers tables whose columns another library holds.

use std::ffi::c_void;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;

use super::{ArrowDeviceArray, Device, Tensor, host, layouts, suits_tensors, vectors};
use crate::isolate::{guard, isolate};
use crate::table::{Imported, Part};
use crate::{Error, ExecutionContext, Result, Session, Table};

impl Session {
    /// Names a table whose batches are struct arrays, all on the context's GPU or all in host memory.
    ///
    /// On a GPU, the context's stream waits for their events, and then copies them into a resident table: stored narrow,
    /// with exact statistics, and counted against the context's limit. That needs NVRTC. The arrays are released when
    /// it has finished, before this returns. Arrays in host memory are kept instead, as record batches are.
    ///
    /// It replaces any table of that name as [`Self::register`] does, unless it fails.
    ///
    /// # Safety
    /// Each array is what the C Device Data Interface defines for this schema, on the device that it names.
    pub unsafe fn register_device_arrays(
        &self,
        name: &str,
        schema: SchemaRef,
        arrays: impl IntoIterator<Item = ArrowDeviceArray>,
        context: &ExecutionContext,
    ) -> Result<()> {
        let arrays = arrays.into_iter().collect_vec();
        let table = guard(|| {
            for (position, array) in arrays.iter().enumerate() {
                check_batch(array, &schema).map_err(in_batch(position))?;
            }
            let is_on_host = is_on_host(arrays.iter().map(ArrowDeviceArray::device), context)?;
            for array in arrays.iter().filter(|it| it.device_type != Device::CPU && !it.sync_event.is_null()) {
                // SAFETY: the caller promises that an array of CUDA's has one of CUDA's events.
                unsafe { wait_for(array.sync_event, context) }?;
                if is_on_host {
                    context.wait()?;
                }
            }
            if is_on_host {
                let mut batches = vec![];
                for (position, ArrowDeviceArray { array, .. }) in arrays.into_iter().enumerate() {
                    // SAFETY: as the caller promises.
                    batches.push(unsafe { host::batch(array, &schema) }.map_err(in_batch(position))?);
                }
                return Ok(Table::from_batches(schema, batches));
            }
            let mut parts = vec![];
            for (position, field) in schema.fields().iter().enumerate() {
                let of_column = arrays.iter().map(|it| layouts::of_child(&it.array, position, field.data_type()));
                parts.push(of_column.try_collect().map_err(in_column(field.name()))?);
            }
            self.import(&schema, arrays.iter().map(|batch| batch.array.len() as u64).sum(), &parts, context)
        })?;
        self.register(name, table)
    }

    /// Names a table whose columns are copies of tensors, all on the context's GPU or all in host memory.
    ///
    /// On a GPU they are read on the context's stream, as in [`Self::register_device_arrays`]. They may be changed or
    /// freed once this returns.
    ///
    /// # Safety
    /// Each tensor's rows are memory of the device that it names, and work that writes them is finished or comes
    /// earlier on the context's stream.
    pub unsafe fn register_tensors(
        &self,
        name: &str,
        columns: &[(&str, Tensor)],
        context: &ExecutionContext,
    ) -> Result<()> {
        let table = guard(|| {
            let schema = schema_of(columns)?;
            if is_on_host(columns.iter().map(|(_, tensor)| tensor.device), context)? {
                let mut arrays = vec![];
                for (name, tensor) in columns {
                    // SAFETY: as the caller promises.
                    arrays.push(unsafe { host::column(tensor) }.map_err(in_column(name))?);
                }
                let batch = RecordBatch::try_new(schema, arrays);
                return batch.map(Table::from).map_err(Error::internal);
            }
            let (engine, mut parts, mut lists) = (&self.0.engine, vec![], vec![]);
            for (name, tensor) in columns {
                let mut part = layouts::of_tensor(tensor).map_err(in_column(name))?;
                if let Some(items) = tensor.items {
                    let pack = || vectors::pack(tensor, items, &engine.kernels, context);
                    let (packed, memory) = isolate(|| engine.column_cache.making_room(context, None, pack))?;
                    part = packed;
                    lists.push(memory);
                }
                parts.push(vec![part]);
            }
            self.import(&schema, columns[0].1.rows as u64, &parts, context)
        })?;
        self.register(name, table)
    }

    fn import(
        &self,
        schema: &SchemaRef,
        rows: u64,
        columns: &[Vec<Part>],
        context: &ExecutionContext,
    ) -> Result<Table> {
        let copy = || Imported::new(schema, rows, columns, &self.0.engine.kernels, context);
        let table = isolate(|| self.0.engine.column_cache.making_room(context, None, copy));
        // Even after a failure, no kernel may be reading the producer's memory when it gets it back.
        let waited = context.wait();
        table.and_then(|table| waited.map(|()| Table::of_source(table)))
    }
}

fn in_batch<E: ToString>(position: usize) -> impl Fn(E) -> Error {
    move |cause| Error::Table(format!("batch {position}: {}", cause.to_string()))
}

fn in_column<E: ToString>(name: &str) -> impl Fn(E) -> Error {
    move |cause| Error::in_column(name, cause.to_string())
}

fn schema_of(columns: &[(&str, Tensor)]) -> Result<SchemaRef> {
    let (first, Tensor { rows, .. }) =
        columns.first().ok_or(Error::Table("a table of tensors needs a column".into()))?;
    let field = |(name, tensor): &(&str, Tensor)| match &tensor.data_type {
        other if !suits_tensors(other) => Err(format!("a tensor holds numbers or booleans, not {other}")),
        _ if tensor.rows != *rows => Err(format!("it has {} rows, but {first:?} has {rows}", tensor.rows)),
        element => {
            let of_rows = tensor.items.map_or(Ok(element.clone()), |(count, _)| vectors::type_of(element, count));
            of_rows.map(|data_type| Field::new(*name, data_type, false))
        }
    };
    let fields = columns.iter().map(|column| field(column).map_err(in_column(column.0)));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

fn check_batch(ArrowDeviceArray { array, .. }: &ArrowDeviceArray, schema: &Schema) -> Result<(), String> {
    if array.is_released() {
        Err("it has been released".into())
    } else if array.num_children() != schema.fields().len() {
        Err(format!("it has {} columns, but the schema has {}", array.num_children(), schema.fields().len()))
    } else if array.null_count_opt() != Some(0) && array.num_buffers() > 0 && !array.buffer(0).is_null() {
        Err("some of its structs are null or may be, and a table has no NULL rows".into())
    } else {
        Ok(())
    }
}

/// Whether all the data is in host memory. Fails unless it is, or all of it is on the context's GPU.
fn is_on_host(devices: impl Iterator<Item = Device>, context: &ExecutionContext) -> Result<bool> {
    let (ours, devices) = (Device::of(context), devices.collect_vec());
    let is_ours = |it: &Device| !ours.is_host() && (*it == ours || it.device_type == Device::CUDA_MANAGED);
    if devices.iter().all(|it| it.is_host()) || devices.iter().all(is_ours) {
        return Ok(devices.iter().all(|it| it.is_host()));
    }
    let places = devices.iter().map(Device::to_string).unique().collect_vec();
    Err(Error::Table(match (&places[..], devices[0].device_type) {
        ([place], Device::CUDA | Device::CUDA_MANAGED) => {
            format!("the data is on {place}, but the context is for {ours}")
        }
        ([place], _) => format!("the data is on {place}, and planfuse reads only host memory and CUDA's"),
        _ => format!("the data is on {}; move all of it to one device", places.join(" and ")),
    }))
}

/// # Safety
/// `event` points to a live `cudaEvent_t`.
unsafe fn wait_for(event: *const c_void, context: &ExecutionContext) -> Result<()> {
    context.check()?;
    let without = || Error::Table("the data has a CUDA event to wait for, which takes a CUDA context".into());
    // SAFETY: as the caller promises.
    unsafe { context.as_cuda().ok_or_else(without)?.wait_for(event) }
}
