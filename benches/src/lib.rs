//! Data and queries for benchmarks, tests and the demo.

pub mod tpch;
