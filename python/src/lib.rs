//! The extension module of the Python package: a thin layer over `planfuse`, which the package's Python wraps.
//!
//! Whatever may take time or a lock goes through [`call::call`].

mod call;
mod capsule;
mod columns;
mod context;
mod device_data;
mod dlpack;
mod error;
mod import;
mod interrupt;
mod messages;
mod offsets;
mod parameter;
mod polars;
mod process;
mod query;
mod remote;
mod session;
mod stream;
mod stress;
mod write;

/// Planning and decoding allocate a lot, on many threads, and the system's allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::capsule::Batches;
    #[pymodule_export]
    use crate::context::{Cancellation, Context};
    #[pymodule_export]
    use crate::device_data::{
        DeviceTable, dlpack_stream, register_device_array, register_device_stream, register_tensors,
    };
    #[pymodule_export]
    use crate::polars::PolarsPlan;
    #[pymodule_export]
    use crate::process::{command, seek_nvrtc_in};
    #[pymodule_export]
    use crate::query::Query;
    #[pymodule_export]
    use crate::remote::{Opened, Run, Stages};
    #[pymodule_export]
    use crate::session::Session;
    #[pymodule_export]
    use crate::stream::Stream;
    #[pymodule_export]
    use crate::stress::stressed_session;
    #[pymodule_export]
    use crate::write::{Draft, Writing};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
