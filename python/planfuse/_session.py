"""A session: named tables and functions, and the ways to prepare a query over them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from planfuse import _device_input, _frames, _native
from planfuse._errors import TableError
from planfuse._parameters import Parameters
from planfuse._query import Query

Path: TypeAlias = str | os.PathLike[str]
ReadOption: TypeAlias = str | int | bool | Sequence[str]


class Session:
    """Holds tables and compiled kernels, and prepares queries. Any number of threads may use one.

    Args:
        column_cache: Whether columns that queries read from files and frames stay on the device for later queries.
        allow_files: Whether SQL may read any file that the process can, with `FROM 'file.parquet'`.
        kernel_cache: The folder that keeps compiled CUDA kernels between processes. True is `$PLANFUSE_CACHE_DIR`, or
            else one in the user's cache folder. False or None keeps them only in memory.
    """

    def __init__(
        self, *, column_cache: bool = True, allow_files: bool = False, kernel_cache: Path | bool | None = True
    ) -> None:
        cache = bool(kernel_cache) if isinstance(kernel_cache, bool | None) else os.fspath(kernel_cache)
        if cache == "":
            raise ValueError("kernel_cache is an empty path; give a folder, or False for none")
        self._native = _native.Session(column_cache, allow_files, cache)

    def register(
        self,
        name: str,
        table: Path | _frames.ArrowStream | _frames.ArrowArray | _device_input.DeviceInput,
        **options: ReadOption,
    ) -> None:
        """Names a table, in place of any other of that name. Queries that are already prepared keep the old one.

        Args:
            name: What SQL calls it.
            table: A file, a folder or a glob, or an object of Arrow's PyCapsule interface, such as a table of
                pyarrow, Polars or pandas. A stream is read to its end now. Its buffers are shared, and must not change.
                Or a mapping of names to tensors, or a table of Arrow's C Device interface. Tensors, and all that is on
                a GPU, are copied on their device.
            options: How to read files, such as `separator=";"`, `header=False` or `null=["NA", "-"]`.
        """
        if isinstance(table, str | os.PathLike):
            spelled = [pair for option in options.items() for pair in _spell(*option)]
            self._native.register_files(name, os.fsdecode(table), spelled)
        elif options:
            raise TableError(f"only a table of files has read options, and this one was given {', '.join(options)}")
        elif not _device_input.register(self._native, name, table):
            self._native.register_batches(name, _frames.to_batches(table))

    def declare(self, statements: str) -> list[str]:
        """Names a table without data for each `CREATE TABLE`. Queries over them can be explained and compiled."""
        return self._native.declare(statements)

    def persist(self, name: str, query: Query) -> None:
        """Runs the query, and names its result as a table that is resident on the device where it ran."""
        if not isinstance(query, Query):
            raise TypeError(f"persist takes a Query, such as session.sql(...), not {type(query).__name__}")
        self._native.persist(name, query._native, query._context())

    def keep_resident(self, name: str) -> None:
        """For queries prepared from now on, keeps each column of the table on a device once it has been used there."""
        self._native.keep_resident(name)

    def deregister(self, name: str) -> None:
        """Removes a table's name. Its memory is freed with the last query that was prepared on it."""
        self._native.deregister(name)

    def wait_for_kernels(self) -> None:
        """Waits for the kernels that earlier runs have left to be compiled in the background."""
        self._native.wait_for_kernels()

    def release_memory(self) -> None:
        """Drops the column cache and the remembered statements, and frees unused memory. Resident tables stay."""
        self._native.release_memory()

    def table_names(self) -> list[str]:
        """The names of the tables, sorted."""
        return self._native.table_names()

    def add_sql_function(self, name: str, parameters: Sequence[str], body: str) -> None:
        """Defines a scalar function for SQL that is prepared from now on. The body is one expression."""
        if isinstance(parameters, str):
            raise TypeError(f"the parameters are a list of names, such as [{parameters!r}]")
        self._native.add_sql_function(name, list(parameters), body)

    def add_cuda_function(self, name: str, parameters: Mapping[str, str], result: str, body: str) -> None:
        """Defines a scalar function by the statements of a CUDA C function. A query that calls it needs a GPU.

        A type is "bool", "int8" to "int64", "uint8" to "uint64", "float32", "float64" or "date".
        """
        self._native.add_cuda_function(name, list(dict(parameters).items()), result, body)

    def sql(self, text: str, parameters: Parameters | None = None) -> Query:
        """Parses and checks one query, and binds any parameters as `Query.bind` does. Nothing runs yet.

        The session remembers its latest statements, so the same text over the same tables is not planned again.
        """
        query = Query(self._native.sql(text))
        return query if parameters is None else query.bind(parameters)

    def substrait(self, plan: bytes | str) -> Query:
        """Checks a Substrait plan, in protobuf's binary form or as JSON text."""
        return Query(self._native.substrait(plan.encode() if isinstance(plan, str) else bytes(memoryview(plan))))

    def load(self, plan: Path | bytes) -> Query:
        """Prepares the query of a plan file, or of its bytes, over this session's tables of the same names."""
        native = self._native.plan_from(plan) if isinstance(plan, bytes) else self._native.plan_at(os.fspath(plan))
        return Query(native, needs_compiler=False)

    def __repr__(self) -> str:
        return f"<planfuse.Session with tables {self.table_names()}>"


def _spell(name: str, value: ReadOption) -> list[tuple[str, str]]:
    """A read option as the library takes it: once for each item of a list."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | int) for item in items):
        raise TypeError(f"the read option {name} is text, a number, a bool or a list of text, not {value!r}")
    return [(name.replace("_", "-"), str(item).lower() if isinstance(item, bool) else str(item)) for item in items]
