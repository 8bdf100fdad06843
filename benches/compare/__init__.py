"""Times a workload on planfuse and on DuckDB or Polars, and checks planfuse's answers against theirs."""
