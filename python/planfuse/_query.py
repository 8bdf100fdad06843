"""A prepared query, and the forms in which it gives its result."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from planfuse import _device, _frames, _messages, _native, _parameters
from planfuse._device_table import DeviceTable
from planfuse._errors import FileError, InvalidQueryError
from planfuse._stream import BatchStream

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Stage = Literal["logical", "rules", "optimized", "partitions", "pipelines", "kernel", "cuda", "llvm"]

_ARCHITECTURES = ("sm_80", "sm_90")


def _names(columns: str | Sequence[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else [] if columns is None else list(columns)


class Query:
    """A checked query, from a `Session`. It never changes, and any thread may run it.

    Each call that gives a result runs it, on the device of the innermost `device_context`. It is compiled once for
    each device, and the queries that `bind` and `pin` make of it share that code.
    """

    def __init__(self, native: _native.Query, *, pinned: str | None = None, needs_compiler: bool = True) -> None:
        self._native = native
        self._pinned = pinned
        self._needs_compiler = needs_compiler

    @property
    def columns(self) -> list[str]:
        """The names of the result's columns. `pyarrow.schema(query)` and `polars.Schema(query)` give their types."""
        return self._native.columns()

    @property
    def parameters(self) -> list[str]:
        """The names of the parameters, without `$`."""
        return self._native.parameters()

    def bind(self, parameters: _parameters.Parameters = (), /, **named: object) -> Query:
        """This query with values for its parameters: keywords, a mapping, or a sequence for `$1`, `$2` and so on.

        A value is None, a bool, int, float, Decimal, str, bytes, date or datetime, or for `x = ANY($name)` a list of
        them. One that does not fit its parameter's type without rounding is an error of the run.
        """
        native, known = self._native, self.parameters
        for name, value in (*_parameters.by_name(parameters), *named.items()):
            if name not in known:
                names = ", ".join(f"${name}" for name in known)
                raise InvalidQueryError(f"the query has no parameter ${name}; it has {names or 'none'}")
            native = native.bind(name, _parameters.to_native(name, value))
        return Query(native, pinned=self._pinned, needs_compiler=self._needs_compiler)

    def pin(self, device: _device.Device) -> Query:
        """This query, to run only on one device. In a block for another it raises `DeviceMismatchError`."""
        name = _device.device_name(device)
        if name == "auto":
            raise ValueError('a query is pinned to one device, so not to "auto"')
        return Query(self._native, pinned=name, needs_compiler=self._needs_compiler)

    def to_arrow(self) -> pyarrow.Table:
        """Runs the query. No string is a view, so pyarrow can sort, filter and join the table."""
        return _frames.to_arrow(self._collect_for_pyarrow())

    def to_polars(self) -> polars.DataFrame:
        """Runs the query. It needs no pyarrow."""
        # A run settles the columns over files of text sooner than asking for them would.
        batches, names = self._collect(), self.columns
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InvalidQueryError(f"Polars cannot hold two columns named {twice!r}; rename one with AS")
        return _frames.to_polars(batches)

    def to_pandas(self, **options: Any) -> pandas.DataFrame:
        """Runs the query. Integers and booleans with a NULL get pandas' nullable types, such as `Int64`.

        The options are those of `pyarrow.Table.to_pandas`, such as `types_mapper`.
        """
        return _frames.to_pandas(self._collect_for_pyarrow(), **options)

    def to_device(self) -> DeviceTable:
        """Runs the query to its end. The result stays on the device, for DLPack and Arrow's C Device interface."""
        return DeviceTable(_native.DeviceTable(self._native, self._context()))

    def batches(self) -> BatchStream:
        """Runs the query to its end. The result waits on the device, and comes to the host a batch at a time."""
        return BatchStream(self._native.stream(self._context()))

    def write_parquet(
        self,
        path: str | os.PathLike[str],
        partition_by: str | Sequence[str] | None = None,
        compression: Literal["snappy", "zstd", "none"] = "snappy",
    ) -> None:
        """Runs the query, and writes its result. The file appears only once it is complete, in place of any older one.

        Args:
            path: The file, or with `partition_by` a new or empty folder.
            partition_by: Columns whose values name the folders inside, as in `year=2024/`. The files lack them.
            compression: "zstd" makes smaller files, more slowly.
        """
        self._write(path, _native.Writing("parquet", _names(partition_by), compression))

    def write_csv(
        self,
        path: str | os.PathLike[str],
        partition_by: str | Sequence[str] | None = None,
        *,
        escape_formulas: bool = True,
    ) -> None:
        """As `write_parquet`, with a header and a line for each row. NULL is an empty cell, and "" is quoted.

        Text that a spreadsheet would run as a formula gets a `'` in front, with a warning. `escape_formulas=False`
        writes the exact text.
        """
        writing = _native.Writing("csv", _names(partition_by), escape_formulas=escape_formulas)
        self._write(path, writing, "; escape_formulas=False writes the exact text")

    def write_jsonl(self, path: str | os.PathLike[str], partition_by: str | Sequence[str] | None = None) -> None:
        """As `write_parquet`, with an object of JSON on a line for each row."""
        self._write(path, _native.Writing("jsonl", _names(partition_by)))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._collect_for_pyarrow().with_offsets().__arrow_c_stream__()

    def __arrow_c_schema__(self) -> object:
        return self._native.export_schema()

    def wait_for_kernels(self) -> None:
        """Compiles the query for the current device and waits for that, so that no later run there is interpreted."""
        self._native.wait_for_kernels(self._context())

    def explain(
        self,
        stage: Stage | None = None,
        *,
        analyze: bool = False,
        format: Literal["text", "html", "svg", "dot"] = "text",
        memory_limit: int | None = None,
        workers: int | None = None,
    ) -> str:
        """Describes the query for people. The text may change between releases.

        Args:
            stage: One step of compiling, as text. By default, the optimised plan and the rules that made it.
            analyze: Runs the query three times, and adds each pipeline's rows and time. Only this needs a device.
            format: Text, a page that needs no other file, or a drawing of the plan.
            memory_limit: For the stage "partitions", which needs it: the bytes that each device has.
            workers: For the stage "partitions": how many devices share the query. By default, one.
        """
        if stage != "partitions" and (memory_limit is not None or workers is not None):
            raise ValueError('memory_limit and workers are only for the stage "partitions"')
        if stage is None:
            return self._native.explain(format, self._context() if analyze else None)
        if analyze or format != "text":
            raise ValueError("a stage is shown only as text and without analyze; leave the stage out")
        if stage != "partitions":
            return self._native.explain_stage(stage)
        if memory_limit is None:
            raise ValueError('the stage "partitions" needs memory_limit, the bytes that each device has')
        count = 1 if workers is None else _device.worker_count(workers)
        return self._native.explain_partitions(_device.byte_count(memory_limit), count)

    def compile(self, architectures: Sequence[str] = _ARCHITECTURES) -> bytes:
        """The bytes of a plan file, for `Session.load`. It needs NVRTC but no GPU. Bound values are not stored."""
        return self._native.compile([architectures] if isinstance(architectures, str) else list(architectures))

    def save(self, path: str | os.PathLike[str], architectures: Sequence[str] = _ARCHITECTURES) -> None:
        """Compiles the query into a `.plan` file."""
        path = os.fspath(path)
        plan = self.compile(architectures)
        try:
            with open(path, "wb") as file:
                file.write(plan)
        except OSError as cause:
            raise FileError(f"{path}: {cause.strerror}") from cause

    def __repr__(self) -> str:
        return f"<planfuse.Query of {', '.join(self.columns)}>"

    def _context(self) -> _native.Context:
        if self._pinned is not None:
            return _device.pinned_context(self._pinned)
        return _device.current_context(needs_compiler=self._needs_compiler)

    def _write(self, path: str | os.PathLike[str], writing: _native.Writing, advice: str = "") -> None:
        for note in self._native.write(os.fspath(path), writing, self._context()):
            _messages.warn(note + advice)

    def _collect_for_pyarrow(self) -> _native.Batches:
        return self._native.collect_for_pyarrow(self._context())

    def _collect(self, context: _native.Context | None = None) -> _native.Batches:
        return self._native.collect(context or self._context())
