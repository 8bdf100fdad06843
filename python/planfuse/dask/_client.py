"""Submits a query's graph to a cluster, and submits it again if that can help."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from distributed import Client

from planfuse import _device, _extras, _frames, _messages, _native
from planfuse._errors import (
    DeadlineExceededError,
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
# A worker that takes longer to hear that its tasks are cancelled is left to finish them.
_CANCEL_SECONDS = 5


def collect(
    query: Query, client: Client, *, device: _device.Device | None = None, memory_limit: int | None = None
) -> pyarrow.Table:
    """Runs the query on the client's workers, and brings the whole result here.

    Args:
        query: With its parameters bound. Every worker must find its files at the same paths.
        client: A synchronous `distributed.Client`.
        device: What every worker uses. By default each uses its own `PLANFUSE_DEVICE`, or else "auto".
        memory_limit: The most bytes that each worker may hold on its device. By default, the limit of the
            innermost `device_context`, whose timeout holds too.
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

    The folder must be new or empty, in one that the client and the workers share. It gets all its files at once,
    and keeps its permissions.
    """
    settings, folder = _settings(query, client, device, memory_limit), os.path.realpath(folder)
    if twice := [name for name in query.columns if query.columns.count(name) > 1]:
        raise InvalidQueryError(f"a Parquet file cannot hold two columns named {twice[0]!r}; rename one with AS")
    drafts: list[_native.Draft] = []

    def write(graph: _graph.Graph) -> None:
        # Each try has its own folder, since a cancelled task may still be writing to the last.
        drafts.append(_on_folder(folder, lambda: _native.Draft(folder, is_folder=True)))
        graph.write_to(str(drafts[-1].path))

    try:
        _compute(_native.Run(query._native), client, settings, write)
        names = sorted(_on_folder(folder, os.listdir, str(drafts[-1].path)))
        # A worker that died may have left half a file.
        for name in names:
            if name.startswith("."):
                (drafts[-1].path / name).unlink(missing_ok=True)
        _on_folder(folder, drafts[-1].publish)
    finally:
        for draft in drafts:
            draft.discard()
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
        raise FileError(f"{folder}: {cause.strerror or cause}") from cause


def _settings(query: Query, client: Client, device: _device.Device | None, memory_limit: int | None) -> Settings:
    if not isinstance(query, Query):
        raise TypeError(f"query is a planfuse.Query, such as session.sql(...), not {type(query).__name__}")
    check_client(client)
    name = None if device is None else _device.device_name(device)
    if query._pinned is not None and name not in (None, query._pinned):
        raise DeviceMismatchError(f"the query is pinned to {query._pinned}, but the workers were told to use {name}")
    limit = _device.block_limits()[0] if memory_limit is None else _device.byte_count(memory_limit)
    return Settings(query._pinned or name, limit)


def _ask(client: Any, deadline: float | None, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Calls a method of the client, and gives up at a time of `time.monotonic`."""

    async def ask() -> Any:
        seconds = None if deadline is None else deadline - time.monotonic()
        # A `gather` that is cut short logs a traceback. So it ends when its futures are cancelled, and its error is dropped.
        call = asyncio.ensure_future(method(*arguments, **options))
        call.add_done_callback(lambda it: it.cancelled() or it.exception())
        return await asyncio.wait_for(asyncio.shield(call), seconds)

    try:
        return client.sync(ask)
    except asyncio.TimeoutError:
        if deadline is None or time.monotonic() < deadline:
            raise
        raise DeadlineExceededError("the query ran past its deadline") from None


def _gather(client: Any, graph: _graph.Graph, settings: Settings, deadline: float | None) -> list[Part]:
    """Runs the graph. However that ends, the cluster stops working on it."""
    futures = client.get(graph.nodes, graph.results, sync=False)
    try:
        parts: list[Part] = _ask(client, deadline, client.gather, futures)
    except BaseException:
        # A traceback would keep the futures alive, and the cluster at work on them.
        for method, argument in ((client.cancel, [futures]), (client.run, [_worker.cancel, settings.graph])):
            with contextlib.suppress(Exception):
                _ask(client, time.monotonic() + _CANCEL_SECONDS, method, *argument)
        raise
    return parts


def _memories(client: Any, settings: Settings, deadline: float | None) -> list[int]:
    """Of each worker's device. One that cannot be reached is dying, and the scheduler will do without it."""
    answers = _ask(client, deadline, client.run, _worker.memory, settings, on_error="return").values()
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
    timeout = _device.block_limits()[1]
    deadline = None if timeout is None else time.monotonic() + timeout
    memories, tables = _memories(client, settings, deadline), run.tables()
    attempt, restarts, shortage = 0, 0, ""
    while split := run.split(min(memories), len(memories), attempt):
        settings = replace(settings, graph=uuid.uuid4().hex)
        graph = _graph.Graph(tables, *split, settings)
        finish(graph)
        try:
            parts = _gather(client, graph, settings, deadline)
        except OutOfMemoryError as cause:
            attempt, shortage = attempt + 1, str(cause)
            _messages.note(f"starting again with smaller partitions: {cause}")
            continue
        if _graph.is_consistent(parts):
            return parts
        if (restarts := restarts + 1) > _MOST_RESTARTS:
            raise DeviceUnavailableError(f"the cluster lost a worker in each of {restarts} runs of the query")
        _messages.note("starting again, since a lost task gave other bytes the second time")
    raise OutOfMemoryError(f"{shortage}, and splitting the query further does not help")
