"""Sinks inside a plan, which `sink_parquet(lazy=True)` and `sink_csv(lazy=True)` make."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import polars as pl

from .reader import Reader
from .refusal import Refusal, refuse_if

Sink = Callable[[pl.LazyFrame], pl.LazyFrame]


def _parquet_options(written: dict[str, Any]) -> dict[str, Any]:
    compression = written["compression"]
    ((codec, level),) = compression.items() if isinstance(compression, dict) else [(compression, None)]
    names = {"min": "min_value", "max": "max_value", "distinct_count": "distinct_count", "null_count": "null_count"}
    return {
        "compression": codec.lower().removesuffix("raw"),
        "compression_level": level,
        "statistics": {name: written["statistics"][field] for name, field in names.items()},
        "row_group_size": written["row_group_size"],
        "data_page_size": written["data_page_size"],
    }


def _csv_options(written: dict[str, Any]) -> dict[str, Any]:
    options = {name: written[name] for name in ("include_bom", "include_header", "batch_size", "check_extension")}
    options |= written["serialize_options"]
    options["null_value"] = options.pop("null")
    options["quote_style"] = options["quote_style"].replace("NonNumeric", "non_numeric").lower()
    return options | {name: chr(options[name]) for name in ("separator", "quote_char")}


def split(reader: Reader) -> tuple[int, Sink | None]:
    """The relation whose rows the plan yields or writes, and what puts the same sink on another frame."""
    try:
        view = reader.relation(reader.root)
    except Refusal:
        return reader.root, None
    if type(view).__name__ != "Sink":
        return reader.root, None
    try:
        file = json.loads(view.payload)["File"]
        ((format, written),) = file["file_format"].items()
        method, read = {"Parquet": ("sink_parquet", _parquet_options), "Csv": ("sink_csv", _csv_options)}[format]
        options = read(written) | {name: file["unified_sink_args"][name] for name in ("mkdir", "maintain_order")}

        def sink(frame: pl.LazyFrame) -> pl.LazyFrame:
            plan: pl.LazyFrame = getattr(frame, method)(file["target"]["inner"], lazy=True, **options)
            return plan

        # Whatever was overlooked above shows as a difference here.
        copy = Reader(sink(pl.LazyFrame(schema=reader.schema(view.input))))
        refuse_if(copy.relation(copy.root).payload != view.payload, "a lazy sink with these options")
    except (KeyError, TypeError, ValueError):
        raise Refusal("a lazy sink other than to one Parquet or CSV file") from None
    return view.input, sink
