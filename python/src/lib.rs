//! The extension module of the Python package.

#[pyo3::pymodule]
mod _native {}
