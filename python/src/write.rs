//! Writes results to files.

use std::path::PathBuf;

use parking_lot::Mutex;
use planfuse::internals;
use planfuse::{Compression, Formulas, WriteOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The format of a result's files, and how they are laid out.
#[pyclass(frozen, module = "planfuse._native")]
pub struct Writing(pub WriteOptions);

#[pymethods]
impl Writing {
    #[new]
    #[pyo3(signature = (format, partition_by = vec![], compression = "none", escape_formulas = false))]
    fn new(format: &str, partition_by: Vec<String>, compression: &str, escape_formulas: bool) -> PyResult<Self> {
        let options = match format {
            "parquet" => WriteOptions::parquet(),
            "csv" => WriteOptions::csv(),
            "jsonl" => WriteOptions::jsonl(),
            _ => return Err(PyValueError::new_err(format!("there is no format {format:?}"))),
        };
        let compression = match compression {
            "snappy" => Compression::Snappy,
            "zstd" => Compression::Zstd,
            "none" => Compression::None,
            _ => {
                let message = format!("there is no compression {compression:?}; there are snappy, zstd and none");
                return Err(PyValueError::new_err(message));
            }
        };
        let formulas = if escape_formulas { Formulas::Escaped } else { Formulas::Kept };
        let options = options.with_partition_by(partition_by).with_compression(compression).with_formulas(formulas);
        Ok(Self(options.without_views()))
    }
}

/// A hidden file or folder that is to take the place of its target. Its errors are `OSError`s.
#[pyclass(frozen, module = "planfuse._native")]
pub struct Draft {
    draft: Mutex<Option<internals::Draft>>,
    #[pyo3(get)]
    path: PathBuf,
}

#[pymethods]
impl Draft {
    #[new]
    fn new(py: Python<'_>, target: PathBuf, is_folder: bool) -> PyResult<Self> {
        let make = if is_folder { internals::Draft::of_folder } else { internals::Draft::of_file };
        let draft = py.detach(|| make(&target))?;
        Ok(Self { path: draft.path().unwrap_or(&target).into(), draft: Mutex::new(Some(draft)) })
    }

    fn publish(&self, py: Python<'_>) -> PyResult<()> {
        Ok(py.detach(|| self.draft.lock().take().map_or(Ok(()), internals::Draft::publish))?)
    }

    /// Removes it, unless it has been published.
    fn discard(&self, py: Python<'_>) {
        py.detach(|| drop(self.draft.lock().take()));
    }
}
