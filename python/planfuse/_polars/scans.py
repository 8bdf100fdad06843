"""Polars' sources. planfuse reads Parquet itself; Polars parses text, since only it knows its own dialect."""

from __future__ import annotations

import glob
import json
from typing import Any

import polars as pl

from . import dtypes
from .reader import known
from .refusal import Refusal, refuse_if
from .tables import Tables

# These options only tune how Polars reads.
_TUNING = ("parallel", "low_memory", "rechunk", "n_threads", "chunk_size")


def _expect_no_more(options: dict[str, Any], format: str) -> None:
    for name, value in options.items():
        refuse_if(name not in _TUNING and value not in (None, []), f"the option {name!r} of a {format} scan")


def _csv(paths: list[str], options: dict[str, Any], schema: dict[str, dtypes.DType]) -> pl.LazyFrame:
    parsing = options.pop("parse_options")
    characters = {name: parsing.pop(name) for name in ("separator", "quote_char", "eol_char")}
    arguments: dict[str, Any] = {name: None if code is None else chr(code) for name, code in characters.items()}
    arguments |= {name: parsing.pop(name) for name in ("truncate_ragged_lines", "try_parse_dates", "decimal_comma")}
    plain = ("has_header", "skip_rows", "skip_lines", "skip_rows_after_header", "infer_schema_length", "raise_if_empty")
    arguments |= {name: options.pop(name) for name in (*plain, "ignore_errors")}
    arguments["encoding"] = "utf8" if parsing.pop("encoding") == "Utf8" else "utf8-lossy"
    refuse_if(not parsing.pop("missing_is_null"), "a CSV scan in which empty strings are not NULL")
    if nulls := parsing.pop("null_values"):
        ((form, values),) = nulls.items()
        arguments["null_values"] = dict(values) if form == "Named" else values
    if comment := parsing.pop("comment_prefix"):
        (prefix,) = comment.values()
        arguments["comment_prefix"] = chr(prefix) if isinstance(prefix, int) else prefix
    # The types are those that Polars has already found.
    for name in ("schema_overwrite", "dtype_overwrite", "infer_schema_files"):
        options.pop(name, None)
    _expect_no_more(options | parsing, "CSV")
    return pl.scan_csv(paths, glob=False, schema_overrides=schema, **arguments)


def _text(view: Any, options: dict[str, Any], schema: dict[str, dtypes.DType]) -> pl.DataFrame:
    if view.scan_type[0] == "csv":
        source = _csv(view.paths, options, schema)
    else:
        ignore_errors = options.pop("ignore_errors")
        _expect_no_more(options | dict.fromkeys(("infer_schema_length", "schema", "schema_overwrite")), "JSON")
        refuse_if(not schema, "a JSON scan of no columns")
        # This reader takes every path for a pattern.
        source = pl.scan_ndjson([glob.escape(it) for it in view.paths], schema=schema, ignore_errors=ignore_errors)
    head = view.file_options.n_rows
    source = source.head(head[0] + head[1]) if head and head[0] >= 0 and head[0] + head[1] < 2**31 else source
    try:
        return source.select(
            pl.nth([at for at, name in enumerate(source.collect_schema()) if name in schema] or 0)
        ).collect(engine=pl.InMemoryEngine())
    except pl.exceptions.PolarsError as error:
        raise Refusal(f"a scan that fails: {error}") from None


def table_of(view: Any, schema: dict[str, dtypes.DType], tables: Tables) -> int:
    """Adds the table that a scan of files reads."""
    format, files, paths = view.scan_type[0], known(view.file_options), view.paths
    refuse_if(format not in ("parquet", "csv", "ndjson"), f"a scan of {format}")
    refuse_if(any("://" in path for path in paths), "files that are not local")
    for name in ("deletion_files", "column_mapping", "default_values"):
        refuse_if(getattr(files, name, None) is not None, "a scan of a table format, such as Iceberg or Delta")
    partitions = {} if view.hive_parts is None else pl.DataFrame._from_pydf(view.hive_parts).to_dict()
    if files.include_file_paths in schema:
        partitions[files.include_file_paths] = pl.Series(paths, dtype=pl.String)
    stored = {name: dtype for name, dtype in schema.items() if not files.row_index or name != files.row_index[0]}
    options = json.loads(view.scan_type[1])
    if not paths:
        return tables.of_series(((name, pl.Series(dtype=dtype)) for name, dtype in stored.items()), 0)
    if format == "parquet":
        statistics = options.pop("use_statistics")
        _expect_no_more(options, "Parquet")
        return tables.of_parquet(paths, partitions, stored, statistics)
    refuse_if(partitions, "partitions or file names in a scan of text")
    rows = _text(view, options, stored)
    return tables.of_series(((name, rows.get_column(name)) for name in stored), rows.height)
