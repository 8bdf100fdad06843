"""Submits a query's graph to a cluster, and submits it again if that can help."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from distributed import Client

from planfuse import _device, _extras, _frames, _messages, _native
from planfuse._errors import (
    DeviceMismatchError,
    DeviceUnavailableError,
    FileError,
    InvalidQueryError,
    OutOfMemoryError,
)
from planfuse._query import Query
from planfuse.dask import _graph, _worker
from planfuse.dask._worker import Part, Settings

if TYPE_CHECKING:
    import pyarrow

_MOST_RESTARTS = 3


def collect(
    query: Query, client: Client, *, device: _device.Device | None = None, memory_limit: int | None = None
) -> pyarrow.Table:
    """Runs the query on the client's workers, and brings the whole result here.

    Args:
        query: With its parameters bound. Every worker must find its files at the same paths.
        client: A synchronous `distributed.Client`.
        device: What every worker uses. By default each uses its own `PLANFUSE_DEVICE`, or else "auto".
        memory_limit: The most bytes that each worker may hold on its device.
    """
    _extras.require("pyarrow", "planfuse.dask.collect", extra="dask")
    return _frames.to_arrow(batches(query, client, device, memory_limit))


def write_parquet(
    query: Query,
    client: Client,
    folder: str | os.PathLike[str],
    *,
    device: _device.Device | None = None,
    memory_limit: int | None = None,
) -> list[str]:
    """As `collect`, but the workers write the result. Gives the paths of the files, in the order of their rows.

    The folder must be new or empty, in one that the client and the workers share. It gets all its files at once.
    """
    settings, folder = _settings(query, client, device, memory_limit), os.path.realpath(folder)
    if twice := [name for name in query.columns if query.columns.count(name) > 1]:
        raise InvalidQueryError(f"a Parquet file cannot hold two columns named {twice[0]!r}; rename one with AS")
    drafts: list[str] = []

    def write(graph: _graph.Graph) -> None:
        # Each try has its own folder, since a cancelled task may still be writing to the last.
        drafts.append(os.path.join(os.path.dirname(folder), f".planfuse-{uuid.uuid4().hex}"))
        _on_folder(folder, os.mkdir, drafts[-1])
        graph.write_to(drafts[-1])

    if os.path.exists(folder) and _on_folder(folder, os.listdir, folder):
        raise FileError(f"{folder}: the folder is not empty; give a new one")
    try:
        _compute(_native.Run(query._native), client, settings, write)
        names = sorted(_on_folder(folder, os.listdir, drafts[-1]))
        # A worker that died may have left half a file.
        for name in names:
            if name.startswith("."):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(os.path.join(drafts[-1], name))
        _on_folder(folder, os.rename, drafts[-1], folder)
    finally:
        for draft in drafts:
            shutil.rmtree(draft, ignore_errors=True)
    return [os.path.join(folder, name) for name in names if not name.startswith(".")]


def batches(query: Query, client: Client, device: _device.Device | None, memory_limit: int | None) -> _native.Batches:
    settings = _settings(query, client, device, memory_limit)
    run = _native.Run(query._native)
    return run.result([part.stream for part in _compute(run, client, settings)])


def check_client(client: object) -> None:
    if not isinstance(client, Client):
        raise TypeError(f"client is a distributed.Client, such as Client(cluster), not {type(client).__name__}")
    if client.asynchronous:
        raise ValueError("the client is asynchronous; give one that was made without asynchronous=True")


def _on_folder(folder: str, action: Callable[..., Any], *paths: str) -> Any:
    try:
        return action(*paths)
    except OSError as cause:
        raise FileError(f"{folder}: {cause.strerror}") from cause


def _settings(query: Query, client: Client, device: _device.Device | None, memory_limit: int | None) -> Settings:
    if not isinstance(query, Query):
        raise TypeError(f"query is a planfuse.Query, such as session.sql(...), not {type(query).__name__}")
    check_client(client)
    name = None if device is None else _device.device_name(device)
    if query._pinned is not None and name not in (None, query._pinned):
        raise DeviceMismatchError(f"the query is pinned to {query._pinned}, but the workers were told to use {name}")
    return Settings(query._pinned or name, None if memory_limit is None else _device.byte_count(memory_limit))


def _memories(client: Any, settings: Settings) -> list[int]:
    """Of each worker's device. One that cannot be reached is dying, and the scheduler will do without it."""
    answers = client.run(_worker.memory, settings, on_error="return").values()
    for answer in answers:
        if isinstance(answer, BaseException) and not isinstance(answer, OSError):
            raise answer
    if memories := [answer for answer in answers if isinstance(answer, int)]:
        return memories
    causes = "".join(f" ({answer})" for answer in answers)
    raise DeviceUnavailableError(f"the cluster has no worker that answers{causes}; call client.wait_for_workers first")


def _compute(
    run: _native.Run, client: Any, settings: Settings, finish: Callable[[_graph.Graph], None] = lambda _: None
) -> list[Part]:
    memories, tables = _memories(client, settings), run.tables()
    attempt, restarts, shortage = 0, 0, ""
    while split := run.split(min(memories), len(memories), attempt):
        graph = _graph.Graph(tables, *split, settings)
        finish(graph)
        futures = client.get(graph.nodes, graph.results, sync=False)
        try:
            parts: list[Part] = client.gather(futures)
        except OutOfMemoryError as cause:
            attempt, shortage = attempt + 1, str(cause)
            _messages.note(f"starting again with smaller partitions: {cause}")
            continue
        finally:
            # A traceback would keep the futures alive, and the cluster at work on them.
            client.cancel(futures)
        if _graph.is_consistent(parts):
            return parts
        if (restarts := restarts + 1) > _MOST_RESTARTS:
            raise DeviceUnavailableError(f"the cluster lost a worker in each of {restarts} runs of the query")
        _messages.note("starting again, since a lost task gave other bytes the second time")
    raise OutOfMemoryError(f"{shortage}, and splitting the query further does not help")
