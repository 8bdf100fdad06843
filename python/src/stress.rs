//! Sessions that take a few rows down the paths of large or unlucky data, for the project's fuzzer.

use std::sync::LazyLock;

use planfuse::internals::{Budget, Stress, Tier, stressed_beside};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::session::Session;

/// They share their kernels, so that one which the cache mistook for another would show.
static KERNELS: LazyLock<planfuse::Session> = LazyLock::new(|| planfuse::Session::builder().kernel_cache(None).build());

#[pyfunction]
pub fn stressed_session(switches: Vec<String>) -> PyResult<Session> {
    let mut stress = Stress::default();
    for switch in switches {
        match switch.as_str() {
            "unoptimised" => stress.skip_optimizer = true,
            "without_facts" => stress.without_facts = true,
            "chunks" => (stress.chunk_rows, stress.scan_bytes) = (Some(7), Some(1)),
            "text_blocks" => stress.text_block_bytes = Some(100),
            "partitions" => stress.partitions = Some(Budget { bytes: 200, workers: 1, most_partitions: 3 }),
            "undersized" => stress.tuning.size_estimate = Some(0.0),
            "collisions" => stress.tuning.colliding_hashes = true,
            "large_scans" => stress.tuning.large_scans = true,
            "large_sorts" => stress.tuning.large_sorts = true,
            "compiled" => stress.tier = Tier::Compiled,
            "interpreted" => stress.tier = Tier::Interpreted,
            "alternating" => stress.tier = Tier::Alternating,
            "device_encoders" => stress.always_encode_on_device = true,
            "sparse_keys" => stress.tuning.sparse_keys = true,
            _ => return Err(PyValueError::new_err(format!("there is no switch {switch:?}"))),
        }
    }
    // Only a table that is not in the column cache comes in chunks.
    let builder = planfuse::Session::builder().column_cache(stress.chunk_rows.is_none());
    Ok(Session { inner: stressed_beside(&KERNELS, builder, stress) })
}
