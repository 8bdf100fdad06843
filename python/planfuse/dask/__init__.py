"""Runs queries on the workers of a Dask cluster, each on its own GPU or on the CPU."""

from planfuse import _extras

_extras.require("distributed", "planfuse.dask", extra="dask")

from planfuse.dask._client import collect, write_parquet
from planfuse.dask._local import local_cluster

__all__ = ["collect", "local_cluster", "write_parquet"]
