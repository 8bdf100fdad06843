//! Sessions that take a few rows down the paths of large or unlucky data, for the project's fuzzer.

use planfuse::internals::{Budget, Stress, with_stress};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::session::Session;

#[pyfunction]
pub fn stressed_session(switches: Vec<String>) -> PyResult<Session> {
    let mut stress = Stress::default();
    for switch in switches {
        match switch.as_str() {
            "unoptimised" => stress.skip_optimizer = true,
            "without_facts" => stress.without_facts = true,
            "chunks" => (stress.chunk_rows, stress.scan_bytes) = (Some(7), Some(1)),
            "partitions" => stress.partitions = Some(Budget { bytes: 200, workers: 1, most_partitions: 3 }),
            "undersized" => stress.tuning.size_estimate = Some(0.0),
            "collisions" => stress.tuning.colliding_hashes = true,
            "large_scans" => stress.tuning.large_scans = true,
            "large_sorts" => stress.tuning.large_sorts = true,
            "thorough" => stress.tuning.thorough = true,
            "sparse_keys" => stress.tuning.sparse_keys = true,
            _ => return Err(PyValueError::new_err(format!("there is no switch {switch:?}"))),
        }
    }
    Ok(Session { inner: with_stress(planfuse::Session::builder().kernel_cache(None), stress).build() })
}
