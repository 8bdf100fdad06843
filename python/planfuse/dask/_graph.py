"""Turns the stages of a partition-aware plan into a graph of Dask's tasks."""

from __future__ import annotations

import operator
import uuid
from collections.abc import Iterable
from typing import Any

from dask.task_spec import DataNode, GraphNode, List, Task, TaskRef

from planfuse import _native
from planfuse.dask import _worker
from planfuse.dask._worker import Part, Sent, Settings


class Graph:
    """All that the client sends lies in the graph and is not scattered, so Dask can compute any lost key again."""

    def __init__(
        self, tables: list[tuple[int, bytes]], plan: bytes, stages: list[_native.Stage], settings: Settings
    ) -> None:
        self.nodes: dict[Any, GraphNode] = {}
        self._token, self._last = uuid.uuid4().hex, len(stages) - 1
        self._plan = self._add(DataNode(self._key("plan"), Sent(plan)))
        self._tables = {number: self._add(DataNode(self._key("table", number), Sent(it))) for number, it in tables}
        for stage, (fan_out, tasks) in enumerate(stages):
            for task, inputs in enumerate(tasks):
                run = _worker.run_whole if fan_out is None else _worker.run
                arguments = (self._plan, settings, stage, task, *map(self._input, inputs))
                made = self._add(Task(self.part(stage, task), run, *arguments))
                for partition in range(fan_out or 0):
                    self._add(Task(self.part(stage, task, partition), operator.getitem, made, partition))
        # The keys of the result's parts, in their order.
        self.results = [self.part(self._last, task) for task in range(len(stages[-1][1]))]

    def part(self, stage: int, task: int, partition: int | None = None) -> Any:
        if partition is None:
            # Dask learns how long tasks take by the letters that start their names.
            return self._key(f"stage_{stage}", task)
        # Dask knows tasks of this name to be trivial, and so leaves them where their input is.
        return f"split-stage-{self._token}", stage, task, partition

    def write_to(self, folder: str) -> None:
        """Has each part of the result written, and only its marks returned."""
        digits = max(5, len(str(len(self.results))))
        for task, key in enumerate(self.results):
            self.results[task] = self._key("write", task)
            self._add(
                Task(self.results[task], _worker.write, self._plan, self._last, task, TaskRef(key), folder, digits)
            )

    def _key(self, name: str, number: int = 0) -> Any:
        return f"planfuse_{name}-{self._token}", number

    def _add(self, node: GraphNode) -> TaskRef:
        self.nodes[node.key] = node
        return TaskRef(node.key)

    def _input(self, reads: _native.Reads) -> TaskRef | List:
        if isinstance(reads, int):
            return self._tables[reads]
        stage, start, end, partition = reads
        return List(*(TaskRef(self.part(stage, task, partition)) for task in range(start, end)))


def is_consistent(result: Iterable[Part]) -> bool:
    """False if the result mixes two runs of a task that differ.

    A task that is run again may give its rows in another order, or round a sum otherwise. A sort breaks ties by a
    row's place, so partitions from both runs could hold one row twice and another not at all.
    """
    marks = {mark for part in result for mark in part.marks}
    return len(marks) == len({(stage, task) for stage, task, _ in marks})
