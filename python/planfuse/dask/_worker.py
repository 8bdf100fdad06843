"""What runs on a worker, and the values that pass between tasks."""

from __future__ import annotations

import functools
import os
import threading
import zlib
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from planfuse import _device, _native
from planfuse._errors import FileError
from planfuse._session import Session

# A stage, one of its tasks, and a checksum of all that one run of it made.
Mark: TypeAlias = tuple[int, int, int]

_session = Session()._native
_opening = threading.Lock()
_cancelling = threading.Lock()
# A task is sized for a whole device, so the threads of a worker take turns.
_turns: dict[str, threading.Lock] = {}


@dataclass(frozen=True)
class Settings:
    device: str | None
    memory_limit: int | None
    # Names the graph that the tasks belong to, for `cancel`.
    graph: str = ""

    def context(self) -> _native.Context:
        return _device.current_context(self.device, self.memory_limit)


@dataclass(frozen=True)
class Part:
    """The rows that one task made for one partition."""

    stream: bytes
    # Those that it made for earlier partitions.
    rows_before: int
    # Of the runs that these rows rest on.
    marks: frozenset[Mark]

    def __sizeof__(self) -> int:
        return len(self.stream) + 100 * (1 + len(self.marks))


class Sent:
    """A table or the stages, from the client. Each worker opens it once, and that goes when Dask forgets the key."""

    def __init__(self, contents: bytes) -> None:
        self._contents = contents
        self._table: _native.Opened | None = None
        self._stages: _native.Stages | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Sent, (self._contents,)

    def __sizeof__(self) -> int:
        return len(self._contents)

    def as_table(self) -> _native.Opened:
        with _opening:
            self._table = self._table or _native.Opened(_session, self._contents)
            return self._table

    def as_stages(self) -> _native.Stages:
        with _opening:
            self._stages = self._stages or _native.Stages(self._contents)
            return self._stages


@functools.lru_cache(maxsize=4096)
def _cancellation(graph: str) -> _native.Cancellation:
    """It outlasts the graph's tasks, since the order to cancel may overtake one of them."""
    return _native.Cancellation()


def cancel(graph: str) -> None:
    """Stops the graph's tasks on this worker, in mid-kernel too. Dask itself only drops those that have not started."""
    with _cancelling:
        _cancellation(graph).cancel()


def memory(settings: Settings) -> int:
    return settings.context().memory()


def run(stages: Sent, settings: Settings, stage: int, task: int, *inputs: Sent | list[Part]) -> list[Part]:
    handed = [
        it.as_table() if isinstance(it, Sent) else ([part.stream for part in it], sum(part.rows_before for part in it))
        for it in inputs
    ]
    with _cancelling:
        cancellation = _cancellation(settings.graph)
    context = settings.context().with_cancellation(cancellation)
    with _turns.setdefault(context.device, threading.Lock()):
        made = stages.as_stages().run((stage, task), handed, _session, context)
    checksum = 0
    for stream, _ in made:
        checksum = zlib.crc32(stream, zlib.crc32(b"%d" % len(stream), checksum))
    own = frozenset([(stage, task, checksum)])
    inherited = own.union(*(part.marks for it in inputs if not isinstance(it, Sent) for part in it))
    parts, rows_before = [], 0
    for partition, (stream, rows) in enumerate(made):
        # Every partition is read, so one of them is enough to pass on the marks of earlier stages.
        parts.append(Part(stream, rows_before, inherited if partition == task % len(made) else own))
        rows_before += rows
    return parts


def run_whole(stages: Sent, settings: Settings, stage: int, task: int, *inputs: Sent | list[Part]) -> Part:
    (part,) = run(stages, settings, stage, task, *inputs)
    return part


def write(stages: Sent, stage: int, task: int, part: Part, folder: str, digits: int) -> Part:
    """Gives the part without its rows. The first task writes a file even if it has none, to hold the schema."""
    if part.stream or task == 0:
        path = os.path.join(folder, f"part-{task:0{digits}}.parquet")
        try:
            stages.as_stages().write(stage, part.stream, path, _native.Writing("parquet", compression="snappy"))
        except FileError as cause:
            raise FileError(
                f"a worker cannot write in the folder that it must share with the client: {cause}"
            ) from None
    return replace(part, stream=b"")
