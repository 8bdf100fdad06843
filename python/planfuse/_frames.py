"""Tables in host memory, from and to pyarrow, Polars and pandas."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

from planfuse import _extras
from planfuse._errors import TableError
from planfuse._native import Batches

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

# The export of a whole Polars frame copies its chunks into one. From this height on, its series are taken one by one.
MANY_ROWS = 1 << 15
# Listing one category takes as long as exporting about so many rows does.
_ROWS_PER_CATEGORY = 16


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


def to_batches(table: Any) -> Batches:
    """Reads an object of Arrow's PyCapsule interface, and leaves it as it was."""
    if _is_instance(table, "polars", "LazyFrame"):
        raise TypeError("a LazyFrame is not a table; collect it first, or register the files that it scans")
    if _is_instance(table, "polars", "DataFrame"):
        # Its export gives Python objects as the bytes of their addresses.
        if objects := [name for name, dtype in zip(table.columns, table.dtypes) if dtype.is_object()]:
            raise TableError(f"column {objects[0]!r} holds Python objects; drop it or convert it")
        if table.height >= MANY_ROWS and table.width:
            return from_series((series, None) for series in table.get_columns())
        # Its export rechunks it in place.
        table = table.clone()
    elif _is_instance(table, "pandas", "DataFrame"):
        _extras.require("pyarrow", "a table of pandas", extra="pandas")
        # Its export shares buffers that an assignment would change, under kernels that trust their statistics.
        table = table.copy()
    if hasattr(table, "__arrow_c_stream__"):
        return Batches.from_stream(table.__arrow_c_stream__())
    if hasattr(table, "__arrow_c_array__"):
        return Batches.from_array(*table.__arrow_c_array__())
    raise TypeError(
        "a table is a path, a mapping of names to tensors, or an object with __arrow_c_stream__ or __arrow_c_array__, "
        f"not {type(table).__name__}"
    )


def from_series(columns: Iterable[tuple[polars.Series, polars.Series | None]]) -> Batches:
    """Takes Polars' columns in the chunks that they have. One that comes with a dictionary has positions in that."""
    dictionaries: dict[polars.Categories, polars.Series] = {}
    streams = []
    for series, dictionary in columns:
        # Polars' export would number the categories anew, row by row on one thread.
        if _is_instance(series.dtype, "polars", "Categorical"):
            categories = series.dtype.categories  # type: ignore[attr-defined]
            if not _has_over(categories, len(series) // _ROWS_PER_CATEGORY):
                if categories not in dictionaries:
                    dictionaries[categories] = categories.to_series()
                series, dictionary = series.to_physical(), dictionaries[categories]
        values = None if dictionary is None else dictionary.rechunk().__arrow_c_stream__()
        streams.append((series.__arrow_c_stream__(), values))
    return Batches.from_columns(streams)


def _has_over(categories: polars.Categories, count: int) -> bool:
    try:
        return categories[count] is not None
    except IndexError:
        return False


def to_arrow(batches: Batches) -> pyarrow.Table:
    return _extras.require("pyarrow", "to_arrow").RecordBatchReader.from_stream(batches.with_offsets()).read_all()


def to_polars(batches: Batches) -> polars.DataFrame:
    """The names of the columns must differ."""
    # In Polars 1.44, `DataFrame(batches)` runs the lazy engine and takes seven times as long.
    frame: polars.DataFrame = _extras.require("polars", "to_polars").Series(batches).struct.unnest()
    return frame


def to_pandas(batches: Batches, **options: Any) -> pandas.DataFrame:
    pd, pa = (_extras.require(library, "to_pandas", extra="pandas") for library in ("pandas", "pyarrow"))
    table = to_arrow(batches)
    # NumPy has no NULL, so pyarrow makes floats of such integers, which rounds large ones, and objects of such booleans.
    nullable = {
        at: (column, "float64" if pa.types.is_integer(column.type) else "object")
        for at, column in enumerate(table.columns)
        if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type))
    }
    frame: pandas.DataFrame = table.to_pandas(**options)
    for at, (column, lossy) in nullable.items():
        # The options may have chosen another type.
        if frame.dtypes.iloc[at] == lossy:
            name = str(column.type).replace("uint", "UInt").replace("int", "Int").replace("bool", "boolean")
            frame.isetitem(at, pd.api.types.pandas_dtype(name).__from_arrow__(column))
    return frame


def _is_instance(value: object, library: str, name: str) -> bool:
    """Imports nothing, since no value can be of a library that has not been imported."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))
