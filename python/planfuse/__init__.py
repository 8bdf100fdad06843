"""Runs SQL and Polars queries as fused CUDA kernels, or on the CPU through LLVM."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from planfuse import _extras, _native, _nvrtc
from planfuse._device import device_context
from planfuse._device_table import DeviceColumn, DeviceTable
from planfuse._errors import (
    CancelledError,
    ContextLostError,
    DeadlineExceededError,
    DeviceError,
    DeviceMismatchError,
    DeviceUnavailableError,
    Error,
    FallbackWarning,
    FileError,
    InternalError,
    InvalidQueryError,
    LimitError,
    OutOfMemoryError,
    PlanFileError,
    PlanfuseWarning,
    QueryFailedError,
    TableError,
    UnsupportedError,
)
from planfuse._query import Query
from planfuse._session import Session
from planfuse._stream import BatchStream

if TYPE_CHECKING:
    from planfuse import dask as dask
    from planfuse._polars.engine import PolarsEngine as PolarsEngine

__version__: str = _native.VERSION

# PolarsEngine and dask are left out, since `import *` must work without their libraries.
__all__ = [
    "BatchStream",
    "CancelledError",
    "ContextLostError",
    "DeadlineExceededError",
    "DeviceColumn",
    "DeviceError",
    "DeviceMismatchError",
    "DeviceTable",
    "DeviceUnavailableError",
    "Error",
    "FallbackWarning",
    "FileError",
    "InternalError",
    "InvalidQueryError",
    "LimitError",
    "OutOfMemoryError",
    "PlanFileError",
    "PlanfuseWarning",
    "Query",
    "QueryFailedError",
    "Session",
    "TableError",
    "UnsupportedError",
    "device_context",
]

# Tracebacks and pickles then give the exceptions their public names.
for _name in __all__:
    if isinstance(_class := globals()[_name], type) and issubclass(_class, Exception):
        _class.__module__ = __name__

_nvrtc.seek_in_wheels()


def _import_lazily(name: str) -> Any:
    if name == "dask":
        return importlib.import_module("planfuse.dask")
    if name != "PolarsEngine":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _extras.require("polars", "planfuse.PolarsEngine")
    return importlib.import_module("planfuse._polars.engine").PolarsEngine


# A type checker that saw this would take any misspelt name for one of the package's.
if not TYPE_CHECKING:
    __getattr__ = _import_lazily
