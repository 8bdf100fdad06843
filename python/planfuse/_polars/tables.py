"""The tables that a plan reads."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from planfuse import _frames, _native

from . import dtypes
from .refusal import Refusal

# A table's rows or else those of its partitions, its key, its files, and their read options.
Source = tuple[_native.Batches | None, str, list[str], list[tuple[str, str]]]


@dataclass(frozen=True)
class Rows:
    """A frame in memory."""

    height: int
    # Each column's series, with its name in planfuse's table if planfuse can hold it.
    columns: Sequence[tuple[pl.Series, str | None]] = ()

    def source(self) -> Source:
        held = [(series, field) for series, field in self.columns if field is not None]
        if held and self.height >= _frames.MANY_ROWS:
            return _frames.from_series(dtypes.uncopied(series.alias(field)) for series, field in held), "", [], []
        sent = {field: dtypes.for_device(series) for series, field in held}
        return _frames.to_batches(pl.DataFrame(sent or {"": pl.Series(dtype=pl.Null).clear(self.height)})), "", [], []


@dataclass(frozen=True)
class Files:
    """Parquet or Arrow files."""

    paths: list[str]
    # The columns that have one value for each file.
    partitions: pl.DataFrame | None
    options: dict[str, str]
    # The same for the same files, read in the same way.
    key: str

    def source(self) -> Source:
        partitions = None if self.partitions is None else _frames.to_batches(self.partitions)
        return partitions, self.key, self.paths, list(self.options.items())

    def version(self) -> object:
        """Equal as long as the rows are."""
        try:
            return self.key, *((it.st_ino, it.st_size, it.st_ctime_ns) for it in map(os.stat, self.paths))
        except OSError as error:
            raise Refusal(f"a file that cannot be read: {error}") from None


class Tables:
    """Gives each table a number, which is its position in both lists."""

    def __init__(self, types: dtypes.Types, holds_nested: bool) -> None:
        self._types, self._holds_nested = types, holds_nested
        # Whether some nested column of a frame stays on the host, though planfuse could hold it.
        self.leaves_nested = False
        self.all: list[Rows | Files] = []
        self.plain: list[object] = []

    def _add(self, table: Rows | Files, name: str, columns: list[tuple[str, dtypes.DType, str | None]]) -> int:
        # Scans of the same files may differ in their columns, and are still one table to the runtime.
        key = getattr(table, "key", None)
        first = next((at for at, it in enumerate(self.all) if key and getattr(it, "key", None) == key), len(self.all))
        described = [(column, self._types.plain(dtype), field) for column, dtype, field in columns]
        self.plain.append((name, first, getattr(table, "height", None), described))
        self.all.append(table)
        return len(self.all) - 1

    def _holds(self, series: pl.Series) -> bool:
        is_nested = dtypes.nested_type(series.dtype) is not None
        self.leaves_nested |= is_nested and not self._holds_nested
        return self._holds_nested if is_nested else dtypes.can_hold(series)

    def of_series(self, columns: Iterable[tuple[str, pl.Series]], height: int) -> int:
        # Arrow's C interface cannot pass every name.
        fields = [
            (name, series, (name if name.isidentifier() else f"column {at}") if self._holds(series) else None)
            for at, (name, series) in enumerate(columns)
        ]
        rows = Rows(height, [(series, field) for _, series, field in fields])
        return self._add(rows, "frame", [(name, series.dtype, field) for name, series, field in fields])

    def of_files(
        self, paths: list[str], partitions: dict[str, pl.Series], schema: dict[str, dtypes.DType], **options: str
    ) -> int:
        # Normalising would take `link/..` for the folder that has the link.
        paths = [path if os.path.isabs(path) else os.path.join(os.getcwd(), path) for path in paths]
        # The files that Polars writes have their partitions' columns too, but it reads the folders' values.
        fields = {name: f"{name} of the folder" for name in partitions}
        held = {
            fields[name]: it.cast(pl.String) if dtypes.kind(it.dtype) == "Enum" else dtypes.for_device(it)
            for name, it in partitions.items()
        }
        values = pl.DataFrame(held) if held else None
        key = repr((paths, values is not None and (values.schema, values.rows()), options))
        stem = os.path.basename(paths[0]).partition(".")[0]
        columns = [(name, dtype, fields.get(name, name)) for name, dtype in schema.items()]
        return self._add(Files(paths, values, options, key), stem, [*columns])
