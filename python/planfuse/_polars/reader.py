"""Reads Polars' plan through its private traverser, and refuses whatever has a shape that is not known here."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

import polars as pl

from .dtypes import DType
from .refusal import Refusal, refuse_if

T = TypeVar("T")

# Polars raises the major version when a field changes its meaning. A new field is caught by the table below.
_VERSIONS = {14: "1.44", 15: "2.0", 16: "2.1 and 2.2"}

_FIELDS = {
    "Cache": "id_ input",
    "DataFrameScan": "df projection selection",
    "Distinct": "input options",
    "GroupBy": "aggs apply input keys maintain_order options",
    "GroupbyOptions": "dynamic rolling slice",
    "DynamicGroupOptions": "closed_window every include_boundaries index_column label offset period start_by",
    "RollingGroupOptions": "closed_window index_column offset period",
    "Rolling": "closed_window function index_column offset period",
    "HConcat": "inputs options",
    "HStack": "exprs input should_broadcast",
    "Join": "input_left input_right left_on options predicate right_on",
    "MapFunction": "function input",
    "MergeSorted": "input_left input_right key maintain_order",
    "PyFileOptions": "cache cast_columns_policy column_mapping default_values deletion_files extra_columns_policy "
    "hive_options include_file_paths missing_columns_policy n_rows rechunk row_count row_index table_statistics "
    "with_columns",
    "Scan": "file_info file_options hive_parts paths predicate scan_type source_sizes",
    "Select": "expr input should_broadcast",
    "SimpleProjection": "input",
    "Sink": "input payload",
    "Union": "inputs maintain_order rows slice",
    "Agg": "arguments name options",
    "BinaryExpr": "left op right",
    "Cast": "dtype expr options",
    "Column": "name",
    "Function": "function_data input options",
    "Gather": "expr idx scalar",
    "Len": "",
    "Literal": "dtype value",
    "SortBy": "by expr sort_options",
    "Ternary": "falsy predicate truthy",
    "Window": "function options order_by order_by_descending order_by_nulls_last partition_by",
    # A relation and an expression share each of these names.
    "Filter": "by input predicate",
    "Slice": "input len length offset",
    "Sort": "by_column expr input options slice sort_options",
}


@functools.cache
def _unknown_fields(cls: type) -> list[str]:
    known = _FIELDS[cls.__name__].split()
    return [field for field in dir(cls) if not field.startswith("_") and field not in known]


def known(item: T) -> T:
    cls: type = type(item)
    refuse_if(cls.__name__ not in _FIELDS, f"Polars' {cls.__name__} node")
    if unknown := _unknown_fields(cls):
        raise Refusal(f"the field {unknown[0]!r} of Polars' {cls.__name__} node")
    return item


def _traverser_of(frame: pl.LazyFrame) -> Any:
    """Has Polars optimise the plan, and stops it before it runs.

    `visit` would give the same, but holds the GIL and is deaf to Ctrl-C. Sources written in Python, such as Delta's and
    Iceberg's, are expanded on Polars' own threads, which would then wait for the GIL for ever.
    """
    found: list[Any] = []

    def take(traverser: Any, *_: object) -> None:
        found.append(traverser)
        # After a callback that fails, Polars leaves the plan with the traverser.
        raise StopIteration

    try:
        frame._ldf.collect("in-memory", take)
    except pl.exceptions.ComputeError:
        if not found:
            raise
    return found.pop()


class ArrowScan:
    """Stands for a scan of Arrow files, which the traverser does not show."""


class Reader:
    """Polars' errors in planning pass through, and what its traverser cannot show is a refusal."""

    def __init__(self, frame: pl.LazyFrame, may_parse_text: bool = False) -> None:
        self._frame = frame
        # Whether planfuse may read the plan's files of text itself, and whether it does.
        self.may_parse_text, self.parses_text = may_parse_text, False
        # The rows of those caches of the plan that have been run already, by their ids.
        self.computed: dict[object, pl.DataFrame] = {}
        self._traverser: Any = _traverser_of(frame)
        self.root: int = self._traverser.get_node()
        self.version: tuple[int, int] = self._traverser.version()
        refuse_if(
            self.version[0] not in _VERSIONS,
            f"the plans of Polars {pl.__version__}; those known are of {', '.join(_VERSIONS.values())}",
        )

    def _ask(self, node: int, question: Callable[..., T], *arguments: object) -> T:
        self._traverser.set_node(node)
        try:
            return question(*arguments)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # noqa: BLE001  A panic in Polars is no Exception.
            raise Refusal(f"what Polars does not show to other engines: {str(error).partition('{')[0][:80]}") from None

    def relation(self, node: int) -> Any:
        try:
            return known(self._ask(node, self._traverser.view_current_node))
        except Refusal as refusal:
            if refusal.reasons[0].endswith(": ipc scan"):
                return ArrowScan()
            raise

    def inputs(self, node: int) -> list[int]:
        return self._ask(node, self._traverser.get_inputs)  # type: ignore[no-any-return]

    def schema(self, node: int) -> dict[str, DType]:
        return self._ask(node, self._traverser.get_schema)  # type: ignore[no-any-return]

    def dtype(self, position: int, node: int) -> DType:
        """Of an expression over the columns of a relation."""
        return self._ask(node, self._traverser.get_dtype, position)

    def expression(self, position: int) -> Any:
        return known(self._ask(self.root, self._traverser.view_expression, position))

    @functools.cached_property
    def description(self) -> str:
        return self._frame._ldf.describe_optimized_plan()

    @functools.cached_property
    def has_nanoseconds(self) -> bool:
        """Whether some literal time has them."""
        return re.search(r":\d\d\.\d{6}(?!000)\d{3}", self.description) is not None

    def validated_sides(self, has_large_frames: bool) -> tuple[bool, bool]:
        """Whether some join has `validate=` for its left side, and for its right, which only the serialised plan says.

        That copies the frames in it, so first the streaming engine is asked, which leaves such joins to the other.
        """
        plan = self._frame._ldf
        if has_large_frames and "in-memory-join" not in self._ask(self.root, plan.to_dot_streaming_phys, True):
            return False, False
        found = re.findall(rb"\xaavalidation[\xa8-\xaa](One|Many)To(One|Many)", self._serialised)
        return any(left == b"One" for left, _ in found), any(right == b"One" for _, right in found)

    def hides_a_join_condition(self) -> bool:
        """Before 2.1, Polars shows an outer `join_where` as an ordinary join, without its comparisons."""
        kinds = rb"(?s)\xa9condition\x81\xa7NonEqui.*?\xa4args.\xa3how.(....)"
        return self.version[0] < 16 and any(kind != b"Inne" for kind in re.findall(kinds, self._serialised))

    def includes_file_paths(self) -> bool:
        """Whether some scan adds a column of its files' paths."""
        return re.search(rb"\xb2include_file_paths(?!\xc0)", self._serialised) is not None

    @functools.cached_property
    def _serialised(self) -> bytes:
        return self._ask(self.root, self._frame.serialize)
