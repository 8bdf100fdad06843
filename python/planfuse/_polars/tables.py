"""The tables that a plan reads."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from . import dtypes, nodes
from .frame import Frame, Value
from .nodes import Column, Key, Node, Ordinal
from .refusal import Refusal


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    # The rows or, for files, the columns that have one value for each.
    rows: pl.DataFrame | None
    paths: tuple[str, ...] = ()
    # The same for the same files, read in the same way.
    key: str = ""
    use_statistics: bool = True


class Tables:
    def __init__(self) -> None:
        self.all: list[Table] = []
        # For each column of a frame in memory, the ordinal of its scan and its series.
        self.originals: dict[nodes.Term, tuple[Ordinal, pl.Series]] = {}

    def version(self) -> object | None:
        """Equal as long as the rows are, or None if that cannot be told."""
        if not all(table.paths for table in self.all):
            return None
        try:
            states = [os.stat(path) for table in self.all for path in table.paths]
        except OSError as error:
            raise Refusal(f"a file that cannot be read: {error}") from None
        return tuple(it.key for it in self.all), tuple((it.st_ino, it.st_size, it.st_ctime_ns) for it in states)

    def _name(self, stem: str) -> str:
        return f"{stem} {len(self.all)}" if any(table.name == stem for table in self.all) else stem

    def of_series(self, columns: Iterable[tuple[str, pl.Series]], height: int) -> Frame:
        ordinal, values = Ordinal(), {}
        sent: dict[str, tuple[Column, pl.Series]] = {}
        for name, series in columns:
            if dtypes.can_hold(series):
                field = name if name.isidentifier() else f"column {len(sent)}"
                sent[field] = (Column(name, dtypes.held_as(series.dtype)), dtypes.for_device(series))
                values[name] = Value(sent[field][0], series.dtype)
                self.originals[sent[field][0]] = (ordinal, series)
            else:
                values[name] = Value(ordinal, series.dtype, origin=series)
        rows = {field: series for field, (_, series) in sent.items()}
        table = Table(self._name("frame"), pl.DataFrame(rows or {"": pl.Series(dtype=pl.Null).clear(height)}))
        self.all.append(table)
        frame = self._scan(table, [(column, field) for field, (column, _) in sent.items()], ordinal)
        frame.columns, frame.height = values, height
        return frame

    def of_parquet(
        self, paths: list[str], partitions: pl.DataFrame | None, schema: dict[str, dtypes.DType], use_statistics: bool
    ) -> Frame:
        # Normalising would take `link/..` for the folder that has the link.
        paths = [path if os.path.isabs(path) else os.path.join(os.getcwd(), path) for path in paths]
        # The files that Polars writes have their partitions' columns too, but it reads the folders' values.
        fields = {name: f"{name} of the folder" for name in (() if partitions is None else partitions.columns)}
        partitions = None if partitions is None else partitions.rename(fields)
        key = repr((paths, partitions is not None and (partitions.schema, partitions.rows()), use_statistics))
        table = next((table for table in self.all if table.key == key), None)
        if table is None:
            stem = os.path.basename(paths[0]).partition(".")[0]
            table = Table(self._name(stem), partitions, tuple(paths), key, use_statistics)
            self.all.append(table)
        types = {name: nodes.TEXT if dtypes.kind(it) == "Enum" else dtypes.held_as(it) for name, it in schema.items()}
        columns = {name: Column(name, type) for name, type in types.items()}
        frame = self._scan(table, [(column, fields.get(name, name)) for name, column in columns.items()], Ordinal())
        frame.columns = {name: Value(column, schema[name]) for name, column in columns.items()}
        return frame

    def _scan(self, table: Table, columns: list[tuple[Column, str]], ordinal: Ordinal) -> Frame:
        scan = {"table": self.all.index(table), "columns": columns, "ordinal": ordinal}
        frame = Frame(Node({"Scan": scan}), [Key(ordinal)], is_total=True)
        frame.numbers = ordinal
        return frame
