"""The Polars engine: reads Polars' plan, and builds planfuse's nodes with Polars' meaning."""
