"""Times a workload on planfuse and on DuckDB, and checks planfuse's answers against DuckDB's."""
