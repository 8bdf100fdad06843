//! Tables that come from other libraries, and results that go to them, without leaving the device.
//!
//! Whole tables cross in the structures of Arrow's C Device Data Interface, and single columns as [`Tensor`]s.
//!
//! ```
//! use planfuse::arrow::array::record_batch;
//! use planfuse::{ExecutionContext, Session};
//!
//! let session = Session::builder().kernel_cache(None).build();
//! let context = ExecutionContext::cuda(0).unwrap_or_else(|_| ExecutionContext::cpu());
//! session.register("orders", record_batch!(("price", Int64, [40, 150, 300]))?)?;
//! let large = session.sql("SELECT price FROM orders WHERE price > 100")?.to_device(&context)?;
//! // SAFETY: the array is a valid batch of this schema.
//! unsafe { session.register_device_arrays("large", large.schema(), [large.to_array()], &context) }?;
//! assert_eq!(session.sql("SELECT * FROM large")?.collect(&context)?[0].num_rows(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod abi;
mod export;
mod host;
mod import;
mod layouts;
mod result;
mod vectors;

use std::fmt;

use arrow::datatypes::DataType;
use planfuse_compiler::kernel::Target;

pub use self::abi::{ArrowDeviceArray, ArrowDeviceArrayStream};
pub use self::result::DeviceTable;
use crate::ExecutionContext;

/// Where some memory is, in the numbers that Arrow and DLPack share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    /// 1 for host memory, 2 for a GPU's, 3 for pinned host memory and 13 for CUDA's managed memory.
    pub device_type: i32,
    /// The ordinal of a GPU. It means nothing for host memory.
    pub device_id: i64,
}

impl Device {
    const CPU: i32 = 1;
    const CUDA: i32 = 2;
    const CUDA_HOST: i32 = 3;
    const CUDA_MANAGED: i32 = 13;

    /// Where a context's queries run.
    pub fn of(context: &ExecutionContext) -> Self {
        match context.queue().target() {
            Target::Cpu => Self { device_type: Self::CPU, device_id: -1 },
            Target::Cuda => Self { device_type: Self::CUDA, device_id: context.queue().device().ordinal as i64 },
        }
    }

    fn is_host(self) -> bool {
        matches!(self.device_type, Self::CPU | Self::CUDA_HOST)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device_type {
            Self::CPU | Self::CUDA_HOST => f.write_str("cpu"),
            Self::CUDA | Self::CUDA_MANAGED => write!(f, "cuda:{}", self.device_id),
            other => write!(f, "a device of type {other}"),
        }
    }
}

/// Describes a strided column without NULLs, as DLPack does. It owns nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tensor {
    /// Where its memory is.
    pub device: Device,
    /// A number, or a boolean, which takes a byte here.
    pub data_type: DataType,
    /// The address of the first row.
    pub address: u64,
    /// The number of rows.
    pub rows: usize,
    /// The elements from one row to the next. It may be zero or negative.
    pub stride: isize,
    /// A second dimension, which makes each row a list: the number of its items, and the elements from one to the next.
    pub items: Option<(usize, isize)>,
}

impl Tensor {
    /// A tensor of one dimension with these fields.
    pub fn new(device: Device, data_type: DataType, address: u64, rows: usize, stride: isize) -> Self {
        Self { device, data_type, address, rows, stride, items: None }
    }

    /// Gives it a second dimension: see [`Self::items`].
    #[must_use]
    pub fn with_items(self, count: usize, stride: isize) -> Self {
        Self { items: Some((count, stride)), ..self }
    }
}

fn suits_tensors(data_type: &DataType) -> bool {
    data_type.is_integer() || data_type.is_floating() || *data_type == DataType::Boolean
}
