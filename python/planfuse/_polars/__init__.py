"""The Polars engine: reads Polars' plan into plain data, which `compiler/src/frontend/polars` translates."""
