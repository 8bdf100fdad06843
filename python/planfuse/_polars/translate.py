"""From a LazyFrame to the nodes that planfuse runs, and from their result back to a DataFrame."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

# Importing these registers their functions and relations.
from . import (  # noqa: F401
    aggregates,
    arithmetic,
    dtypes,
    groups,
    joins,
    logic,
    maths,
    nodes,
    periods,
    running,
    scans,
    selections,
    splits,
    statistics,
    strings,
    temporal,
)
from .frame import Frame, Value, column_of
from .nodes import Key
from .reader import Reader
from .refusal import Refusal, refuse_if
from .tables import Tables
from .walk import Walk

# Serialising so many cells takes about as long as asking the streaming engine for its plan.
_LARGE_FRAMES = 10_000


@dataclass(frozen=True)
class Translation:
    # None if the result is only columns of a frame in memory, so that nothing has to run.
    document: str | None
    tables: Tables
    # A series is a column of a frame in memory that is still as it was, and so never leaves the host.
    columns: dict[str, Value | pl.Series]
    # The first key of the result's order, which lets Polars take short cuts later.
    leading: Key | None

    def finish(self, result: pl.DataFrame | None) -> pl.DataFrame:
        """From the query's result, which has a column for each value."""
        computed, finished = iter([] if result is None else result.get_columns()), {}
        for name, column in self.columns.items():
            if isinstance(column, pl.Series):
                series = column
            elif column.origin is not None:
                series = column.origin.gather(next(computed))
            else:
                series = dtypes.from_device(next(computed), column.dtype)
                if self.leading and self.leading.column is column.term:
                    series = series.set_sorted(descending=self.leading.descending)
            finished[name] = series
        return pl.DataFrame(finished)


def translate(reader: Reader, root: int) -> Translation:
    walk = Walk(reader)
    try:
        frame = walk.frame(root)
    except RecursionError:
        raise Refusal("a plan that nests this deeply") from None
    if walk.refusals:
        raise Refusal.of_all(walk.refusals)
    refuse_if(not frame.columns, "a result without columns")
    refuse_if(walk.has_join and reader.validates_a_join(walk.cells_in_memory > _LARGE_FRAMES), "a join with `validate`")
    columns: dict[str, Value | pl.Series] = {}
    for name, value in frame.columns.items():
        series = _original(frame, value, walk.tables)
        columns[name] = value if series is None else series
    values = {name: value for name, value in columns.items() if isinstance(value, Value)}
    leading = next(iter(frame.order), None)
    return Translation(_document(frame, values) if values else None, walk.tables, columns, leading)


def _original(frame: Frame, value: Value, tables: Tables) -> pl.Series | None:
    ordinal, series = tables.originals.get(value.term, (value.term, value.origin))
    is_whole = series is not None and ordinal is frame.numbers and len(series) == frame.height
    return series if is_whole and series is not None and series.dtype == value.dtype else None


def _document(frame: Frame, values: dict[str, Value]) -> str:
    order = frame.ordinal() if frame.order else None
    names = (name if name.isidentifier() else f"column {at}" for at, name in enumerate(values))
    outputs = [
        {"column": column_of(it), "name": name, "arrow": it.term.type.arrow()}
        for name, it in zip(names, values.values())
    ]
    return nodes.document(nodes.relation({"Output": {"columns": outputs, "order": order}}, frame.node))
