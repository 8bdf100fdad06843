"""Chooses the device, stream and limits under which a query runs."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import numbers
import operator
import os
import re
import sys
import weakref
from collections.abc import Iterator
from typing import Any, Protocol, SupportsIndex, TypeAlias

from planfuse import _messages
from planfuse._errors import DeviceMismatchError, DeviceUnavailableError
from planfuse._native import Context


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...
    @property
    def index(self) -> int | None: ...


Device: TypeAlias = str | int | TorchDevice

_NAMES = '"cpu", "cuda", "cuda:N", "auto"'
_block: contextvars.ContextVar[Context | None] = contextvars.ContextVar("planfuse.device_context", default=None)
# A limit counts what earlier queries left on the device, so its context must be the same from one query to the next.
_limited: weakref.WeakKeyDictionary[Context, dict[int, Context]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def device_context(
    device: Device,
    stream: object = None,
    *,
    memory_limit: int | None = None,
    timeout: float | None = None,
    spill_dir: str | os.PathLike[str] | None = None,
) -> Iterator[None]:
    """Runs the queries of a `with` block on a device.

    A block holds for its own thread or asyncio task. An inner block takes nothing from an outer one.

    Args:
        device: "cpu", "cuda", "cuda:N", "auto", the number of a GPU, or a `torch.device`.
        stream: The CUDA stream on which all work is ordered: PyTorch's, CuPy's, an object with `__cuda_stream__`, or
            a handle that stays valid while the block and its results live.
        memory_limit: The most bytes that the block's queries may hold on the device together.
        timeout: The seconds after which each query is stopped.
        spill_dir: Where a query that runs in parts keeps the rows for which the host has no room. By default, the
            system's folder for temporary files.
    """
    name = device_name(device)
    handle = None if stream is None else stream_handle(stream)
    limit = None if memory_limit is None else byte_count(memory_limit)
    seconds = None if timeout is None else _seconds(timeout)
    folder = None if spill_dir is None else os.path.abspath(os.fsdecode(spill_dir))
    context = _open(name)
    if handle is not None:
        if context.device == "cpu":
            raise ValueError("a CUDA stream was given, but the device is the CPU")
        context = context.with_stream(handle, stream)
    if limit is not None:
        context = context.with_memory_limit(limit)
    if seconds is not None:
        context = context.with_timeout(seconds)
    if folder is not None:
        context = context.with_spill_dir(folder)
    token = _block.set(context)
    try:
        yield
    finally:
        _block.reset(token)


def current_context(
    device: Device | None = None, memory_limit: int | None = None, *, needs_compiler: bool = True
) -> Context:
    """The context of the innermost block, or else the default one, with the arguments in place of its own.

    Of a block for another device than `device`, only the timeout holds. The same arguments give the same context, so
    this is cheap.
    """
    context, timeout = _block.get(), block_limits()[1]
    name = None if device is None else device_name(device)
    if context is None or name not in (None, "auto", context.device):
        context = _open(name or _default_name(os.environ.get("PLANFUSE_DEVICE")), needs_compiler)
    if memory_limit is not None:
        limit, known = byte_count(memory_limit), _limited.setdefault(context, {})
        context = known.get(limit) or known.setdefault(limit, context.with_memory_limit(limit))
    return context if timeout is None or context.timeout is not None else context.with_timeout(timeout)


def block_limits() -> tuple[int | None, float | None]:
    """The memory limit and the timeout of the innermost block, for queries that run elsewhere. It opens no device."""
    context = _block.get()
    return (None, None) if context is None else (context.memory_limit, context.timeout)


def pinned_context(name: str) -> Context:
    """The context for a query that runs only on the device of this name."""
    context = _block.get() or _open(name)
    if context.device != name:
        raise DeviceMismatchError(f"the query is pinned to {name}, but this device_context is for {context.device}")
    return context


def device_name(device: Device) -> str:
    """One of "cpu", "cuda:N" and "auto"."""
    if isinstance(device, str):
        text = device
    elif hasattr(device, "type") and hasattr(device, "index"):
        text = device.type if device.index is None or device.type == "cpu" else f"{device.type}:{device.index}"
    elif _is_integer(device):
        text = f"cuda:{operator.index(device)}"
    else:
        raise TypeError(f"a device is {_NAMES}, the number of a GPU or a torch.device, not {device!r}")
    if text in ("cpu", "auto"):
        return text
    if gpu := re.fullmatch(r"cuda(?::([0-9]{1,9}))?", text):
        return f"cuda:{int(gpu[1] or 0)}"
    raise ValueError(f"there is no device {device!r}; give {_NAMES} or the number of a GPU")


def stream_handle(stream: Any) -> int:
    """The `CUstream` of an object. It is 0 for the default stream, which is PyTorch's unless told otherwise."""
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        # The protocol began as an attribute.
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise ValueError(f"the stream has version {version} of __cuda_stream__, and planfuse knows only version 0")
    elif hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr") and hasattr(stream, "wait_event"):
        handle = stream.ptr
    else:
        handle = stream
    if not _is_integer(handle):
        raise TypeError(f"a stream is PyTorch's, CuPy's, an object with __cuda_stream__ or a handle, not {stream!r}")
    # Beyond the three default streams a handle is an address, which the driver would follow.
    if not (0 <= handle <= 2 or 4096 <= handle < 2**64):
        raise ValueError(f"{handle} is not the handle of a CUDA stream")
    return operator.index(handle)


def _is_integer(value: object) -> bool:
    return isinstance(value, int | numbers.Integral) and not isinstance(value, bool)


def byte_count(limit: SupportsIndex) -> int:
    if not _is_integer(limit):
        raise TypeError(f"memory_limit is a whole number of bytes, not {limit!r}")
    if operator.index(limit) <= 0:
        raise ValueError(f"memory_limit must be positive, and is {limit}")
    return min(operator.index(limit), sys.maxsize)


def worker_count(workers: int) -> int:
    if not _is_integer(workers):
        raise TypeError(f"workers is a whole number, not {workers!r}")
    if workers <= 0:
        raise ValueError(f"workers must be positive, and is {workers}")
    return min(operator.index(workers), sys.maxsize)


def _seconds(timeout: float) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, float | numbers.Real):
        raise TypeError(f"timeout is a number of seconds, not {timeout!r}")
    if not timeout >= 0:
        raise ValueError(f"timeout must be zero or more seconds, and is {timeout}")
    return float(timeout)


@functools.cache
def _default_name(variable: str | None) -> str:
    try:
        return device_name(variable or "auto")
    except ValueError:
        raise ValueError(f"PLANFUSE_DEVICE is {variable!r}, but takes only {_NAMES}") from None


def _open(name: str, needs_compiler: bool = True) -> Context:
    return _automatic(needs_compiler) if name == "auto" else _shared(name)


@functools.cache
def _shared(name: str) -> Context:
    """A context has streams, which are slow to make, so each device has one from which the others derive."""
    if name == "cpu":
        return Context(None)
    try:
        return Context(int(name.removeprefix("cuda:")))
    except DeviceUnavailableError as cause:
        raise DeviceUnavailableError(f"cannot use {name}: {cause}") from None


@functools.cache
def _automatic(needs_compiler: bool) -> Context:
    try:
        context = _shared("cuda:0")
        if needs_compiler:
            context.load_compiler()
    except DeviceUnavailableError as cause:
        return _fall_back(str(cause))
    return context


@functools.cache
def _fall_back(cause: str) -> Context:
    context = _shared("cpu")
    _messages.warn(f"running on the CPU: {cause}. PLANFUSE_DEVICE=cpu chooses it without this warning")
    return context
