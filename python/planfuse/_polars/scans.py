"""Polars' sources. planfuse reads files itself, except that Polars parses any text that is not plain."""

from __future__ import annotations

import glob
import json
import os
import re
from typing import Any

import polars as pl

from planfuse import _native

from . import dtypes
from .reader import Reader, known
from .refusal import Refusal, refuse_if
from .tables import Tables

# These options only tune how Polars reads.
_TUNING = ("parallel", "low_memory", "rechunk", "n_threads", "chunk_size")
_TEXT_TYPES = (pl.Int64, pl.Float64, pl.Boolean, pl.String)
# A scan of Arrow as Polars describes it: its sources, and then its details on lines that are indented alike.
_ARROW_SCAN = re.compile(r"^( *)Ipc SCAN \[(.*)\]\n?((?:\1\S.*\n?)*)", re.MULTILINE)
NARROWED_ARROW_SCAN = "a scan of Arrow that filters, slices or numbers its rows"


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


def table_of(reader: Reader, view: Any, schema: dict[str, dtypes.DType], tables: Tables) -> int:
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
        statistics = {} if options.pop("use_statistics") else {"statistics": "false"}
        _expect_no_more(options, "Parquet")
        return tables.of_files(paths, partitions, stored, **statistics)
    refuse_if(partitions, "partitions or file names in a scan of text")
    own = _native.PolarsPlan.text_options(format, view.scan_type[1])
    if own and reader.may_parse_text and not files.n_rows and all(it in _TEXT_TYPES for it in stored.values()):
        reader.parses_text = True
        return tables.of_files(paths, {}, stored, **dict(own))
    rows = _text(view, options, stored)
    return tables.of_series(((name, rows.get_column(name)) for name in stored), rows.height)


def _arrow_files(reader: Reader) -> set[str]:
    """The files of all the plan's scans of Arrow, each of which must be of one whole file."""
    scans = _ARROW_SCAN.findall(reader.description)
    is_local = len(scans) == reader.description.count("Ipc SCAN") and all(os.path.isfile(it) for _, it, _ in scans)
    refuse_if(not is_local, "a scan of Arrow that is not of one local file")
    for _, path, details in scans:
        refuse_if("=" in os.path.dirname(path), "a scan of Arrow in what may be a partition's folder")
        is_whole = all(line.lstrip().startswith(("PROJECT ", "ESTIMATED ROWS")) for line in details.splitlines())
        refuse_if(not is_whole, NARROWED_ARROW_SCAN)
    return {path for _, path, _ in scans}


def arrow_table_of(reader: Reader, schema: dict[str, dtypes.DType], tables: Tables) -> int:
    """Adds the table that a scan of Arrow reads.

    The traverser shows only the columns of such a scan. The plan's description names the files, so the scan's own is known
    if no other has those columns.
    """
    paths = list(_arrow_files(reader))
    if len(paths) > 1:
        refuse_if(reader.includes_file_paths(), "`include_file_paths` beside scans of several Arrow files")
        paths = [it for it in paths if schema.items() <= pl.scan_ipc(it, glob=False).collect_schema().items()]
    refuse_if(len(paths) != 1, "scans of several Arrow files that their columns do not tell apart")
    return tables.of_files(paths, {}, schema, format="arrow")
