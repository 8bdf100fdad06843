"""Registers tables whose columns may be on a GPU: tensors of DLPack, and objects of Arrow's C Device interface."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from planfuse import _device, _native
from planfuse._errors import TableError

# DLPack's and Arrow's numbers for the types of device.
_CUDA, _CUDA_HOST, _CUDA_MANAGED = 2, 3, 13


class Tensor(Protocol):
    def __dlpack__(self) -> object: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


class ArrowDeviceArray(Protocol):
    def __arrow_c_device_array__(self) -> tuple[object, object]: ...


class ArrowDeviceStream(Protocol):
    def __arrow_c_device_stream__(self) -> object: ...


DeviceInput: TypeAlias = Mapping[str, Tensor] | ArrowDeviceArray | ArrowDeviceStream


def register(session: _native.Session, name: str, table: Any) -> bool:
    """False if the table is of another kind."""
    if hasattr(table, "__arrow_c_device_stream__"):
        _native.register_device_stream(session, name, table.__arrow_c_device_stream__(), _context_for)
    elif hasattr(table, "__arrow_c_device_array__"):
        schema, array = table.__arrow_c_device_array__()
        _native.register_device_array(session, name, schema, array, _context_for)
    elif isinstance(table, Mapping):
        _register_tensors(session, name, table)
    else:
        return False
    return True


def _context_for(kind: int, number: int) -> _native.Context:
    """That of the innermost block if it is for the data's device, and otherwise the device's own."""
    return _device.current_context(max(number, 0) if kind in (_CUDA, _CUDA_HOST, _CUDA_MANAGED) else "cpu")


def _register_tensors(session: _native.Session, name: str, columns: Mapping[str, Any]) -> None:
    gpus = {column: _gpu_of(column, tensor) for column, tensor in columns.items()}
    if len(set(gpus.values())) > 1:
        places = ", ".join(f"{column!r} on {'cpu' if gpu is None else f'cuda:{gpu}'}" for column, gpu in gpus.items())
        raise TableError(f"the columns must be on one device, and are: {places}")
    gpu = next(iter(gpus.values()), None)
    context = _device.current_context("cpu" if gpu is None else gpu)
    stream = _native.dlpack_stream(context)
    capsules = [(column, _capsule(column, tensor, stream)) for column, tensor in columns.items()]
    _native.register_tensors(session, name, capsules, context)


def _gpu_of(column: str, tensor: Any) -> int | None:
    if not isinstance(column, str):
        raise TypeError(f"the name of a column is a str, not {column!r}")
    if not (hasattr(tensor, "__dlpack__") and hasattr(tensor, "__dlpack_device__")):
        found = type(tensor).__name__
        raise TypeError(f"column {column!r} must have __dlpack__, as an array of NumPy or CuPy does, and is a {found}")
    if isinstance(tensor, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TableError(f"column {column!r} has a mask, which DLPack would drop; register a pyarrow table instead")
    try:
        kind, number = tensor.__dlpack_device__()
    except (BufferError, TypeError, ValueError) as cause:
        raise TableError(f"column {column!r}: {cause}") from cause
    return int(number) if kind in (_CUDA, _CUDA_MANAGED) else None


def _capsule(column: str, tensor: Any, stream: int | None) -> object:
    """The producer makes the stream wait for its own work on the tensor."""
    options = {} if stream is None else {"stream": stream}
    try:
        try:
            return tensor.__dlpack__(**options, max_version=(1, 0))
        except TypeError:
            # The producer is older than DLPack 1.
            return tensor.__dlpack__(**options)
    except BufferError as cause:
        raise TableError(f"column {column!r}: {cause}") from cause
