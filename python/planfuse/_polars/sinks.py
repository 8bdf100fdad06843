"""Polars' sinks: reading those inside a plan, which `lazy=True` makes, and finding those that planfuse can write."""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from planfuse import _drafts, _native

from . import dtypes
from .reader import Reader
from .refusal import Refusal, refuse_if


@dataclass(frozen=True)
class Sink:
    """A call of a method such as `sink_parquet`."""

    method: str
    path: Any
    options: dict[str, Any]

    def lazily(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """The plan in which Polars writes this frame."""
        plan: pl.LazyFrame = getattr(frame, self.method)(self.path, lazy=True, **self.options)
        return plan

    def writing(self, schema: pl.Schema) -> _native.Writing | None:
        """How planfuse writes a local file with the contents that Polars would give it, if it can."""
        if not isinstance(self.path, str | Path) or "://" in str(self.path) or _is_special(self.path):
            return None
        kinds = [dtypes.kind(dtype) for dtype in schema.values() if not dtype.is_integer()]
        is_packed = str(self.path).endswith((".gz", ".zst", ".zstd"))
        is_trimmed = "Decimal" in kinds and pl.Config.state().get("set_trim_decimal_zeros")
        if str(self.path).startswith(("~", "file:")) or (self.method != "sink_parquet" and (is_packed or is_trimmed)):
            return None
        options = json.dumps(self.options, default=lambda _: "an object", skipkeys=True)
        writing = _native.PolarsPlan.sink_options(self.method, options, kinds)
        if writing and self.options.get("mkdir"):
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        return writing


def _is_special(path: str | Path) -> bool:
    """A pipe cannot take back what it was given, if Polars has to run the query after all."""
    return os.path.exists(path) and not os.path.isfile(path)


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
    """The relation whose rows the plan yields or writes, and its sink if it has one."""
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
        sink = Sink(method, file["target"]["inner"], options)
        # Whatever was overlooked above shows as a difference here.
        copy = Reader(sink.lazily(pl.LazyFrame(schema=reader.schema(view.input))))
        refuse_if(copy.relation(copy.root).payload != view.payload, "a lazy sink with these options")
    except (KeyError, TypeError, ValueError):
        raise Refusal("a lazy sink other than to one Parquet or CSV file") from None
    return view.input, sink


def _older_file(frame: pl.LazyFrame) -> str | None:
    """The file that the plan's lazy sink would write over."""
    try:
        if not frame._ldf.describe_plan().startswith("SINK (file)"):
            return None
        reader = Reader(frame)
        path: str = json.loads(reader.relation(reader.root).payload)["File"]["target"]["inner"]
    except (Refusal, KeyError, TypeError, AttributeError, pl.exceptions.PolarsError):
        return None
    return path if os.path.isfile(path) else None


def _target(path: str) -> bytes:
    """A sink's target in a serialised plan, which is MessagePack."""
    size = len(name := os.fsencode(path))
    header = (
        bytes([0xA0 + size]) if size < 32 else bytes([0xD9, size]) if size < 256 else b"\xda" + size.to_bytes(2, "big")
    )
    return b"\xa6target\x81\xa5inner" + header + name


def _redirected(frame: pl.LazyFrame, old: str, new: str) -> pl.LazyFrame | None:
    """The plan with another target. A copy of one that calls Python would call copies of its functions, so it has none."""
    try:
        before, target, after = frame.serialize().rpartition(_target(old))
        is_plain = target and not any(b"cloudpickle" in part for part in (before, after))
        return pl.LazyFrame.deserialize(io.BytesIO(before + _target(new) + after)) if is_plain else None
    except (pl.exceptions.PolarsError, ImportError):
        return None


@contextlib.contextmanager
def drafted(frame: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
    """Gives the plan for Polars to run, so that an older file outlives a lazy sink that fails."""
    if (old := _older_file(frame)) is None:
        yield frame
        return
    failure = None
    with _drafts.replacing(old) as draft:
        if (plan := frame if draft == old else _redirected(frame, old, draft)) is not None:
            yield plan
            return
        # Polars has to write in place, so the draft keeps the older file, and is published only to undo that.
        shutil.copyfile(old, draft)
        try:
            yield frame
        except BaseException as error:  # noqa: BLE001  It is raised below.
            failure = error
        else:
            raise _drafts.Abandoned
    if failure is not None:
        raise failure
