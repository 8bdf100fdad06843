"""Reads Polars' plan through its private traverser, and refuses whatever has a shape that is not known here."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl

from .dtypes import DType, kind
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
# Two calls of one of these can look the same and give different types.
_HIDE_THEIR_TYPE = ("str.strptime", "str.to_integer", "replace_strict")
_NAMESPACES = {
    "String": "str.",
    "Temporal": "dt.",
    "Boolean": "",
    "Range": "",
    "Array": "arr.",
    "RollingBy": "rolling_",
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


@functools.cache
def spelled(member: str) -> str:
    """`StringFunction.StartsWith` is "str.starts_with", and `Operator.Plus` "operator.plus"."""
    family, _, name = member.rpartition(".")
    family = family.replace("Function", "")
    prefix = _NAMESPACES.get(family, family.lower() + ("_" if family in ("Rolling", "Ewm", "Bitwise") else "."))
    return prefix + re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


@dataclass(frozen=True, eq=False, slots=True)
class Expr:
    """Equal expressions are one object."""

    name: str
    options: tuple[Any, ...]
    operands: tuple[Expr, ...]
    position: int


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


class Reader:
    """Polars' errors in planning pass through, and what its traverser cannot show is a refusal."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame
        self._traverser: Any = _traverser_of(frame)
        self.root: int = self._traverser.get_node()
        self.version: tuple[int, int] = self._traverser.version()
        self._expressions: dict[object, Expr] = {}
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
        return known(self._ask(node, self._traverser.view_current_node))

    def inputs(self, node: int) -> list[int]:
        return self._ask(node, self._traverser.get_inputs)  # type: ignore[no-any-return]

    def schema(self, node: int) -> dict[str, DType]:
        return self._ask(node, self._traverser.get_schema)  # type: ignore[no-any-return]

    def dtype(self, expr: Expr, node: int) -> DType:
        """Over the columns of a relation."""
        return self._ask(node, self._traverser.get_dtype, expr.position)

    def expression(self, position: int) -> Expr:
        """One that cannot be read is named "refused", and has the reasons as its options."""
        try:
            view = known(self._ask(self.root, self._traverser.view_expression, position))
            name, options, positions = self._parts(view)
        except Refusal as refusal:
            name, options, positions = "refused", tuple(refusal.reasons), []
        operands = tuple(map(self.expression, positions))
        # Python takes 0.0 for -0.0, and a series prints its address, which it keeps while it is held here.
        key = (name, options[0] if name == "col" else repr(options), operands, name in _HIDE_THEIR_TYPE and position)
        return self._expressions.setdefault(key, Expr(name, options, operands, position))

    def _parts(self, view: Any) -> tuple[str, tuple[Any, ...], list[int]]:
        match type(view).__name__:
            case "Column":
                return "col", (view.name,), []
            case "Literal":
                return "lit", (self._literal(view.value, view.dtype), view.dtype), []
            case "BinaryExpr":
                return spelled(str(view.op)), (), [view.left, view.right]
            case "Cast":
                return "cast", (view.dtype, view.options), [view.expr]
            case "Ternary":
                return "when", (), [view.predicate, view.truthy, view.falsy]
            case "Len":
                return "len", (), []
            case "Agg":
                return view.name, (view.options,), view.arguments
            case "Function":
                data = view.function_data
                name, *options = data if isinstance(data, tuple) else (data,)
                refuse_if(view.options is not None, f"options of the function {name}")
                # The traverser calls `arg_sort` "arg_max" too.
                name = "arg_sort" if name == "arg_max" and options else name
                if name == "corr" and options[:1] == ["covariance"]:
                    name, options = "cov", options[1:]
                return name if isinstance(name, str) else spelled(str(name)), tuple(options), view.input
            case "Window":
                order = [] if view.order_by is None else [view.order_by]
                options = [view.options.kind, len(order), view.order_by_descending, view.order_by_nulls_last]
                return "over", tuple(options), [view.function, *order, *view.partition_by]
            case "Rolling":
                return "rolling", (view.offset, view.period, view.closed_window), [view.function, view.index_column]
            case "Filter":
                return "filter", (), [view.input, view.by]
            case "Slice":
                return "slice", (), [view.input, view.offset, view.length]
            case "Sort":
                return "sort", tuple(view.options), [view.expr]
            case "SortBy":
                return "sort_by", tuple(view.sort_options), [view.expr, *view.by]
            case "Gather":
                return "get" if view.scalar else "gather", (), [view.expr, view.idx]
        raise Refusal(f"Polars' {type(view).__name__} expression")

    def _literal(self, value: Any, dtype: DType) -> Any:
        if type(value).__name__ == "PySeries":
            return _Series(pl.Series._from_pyseries(value))
        item = getattr(dtype, "inner", dtype)
        # Python's times stop at microseconds, so the traverser drops the rest.
        if value is not None and (kind(item) == "Time" or getattr(item, "time_unit", None) == "ns"):
            refuse_if(item is not dtype, "a list of times in nanoseconds")
            refuse_if(kind(item) != "Duration" and self._has_nanoseconds, "a literal time with nanoseconds")
        return value

    @functools.cached_property
    def _has_nanoseconds(self) -> bool:
        return re.search(r":\d\d\.\d{6}(?!000)\d{3}", self._frame._ldf.describe_optimized_plan()) is not None

    def validates_a_join(self, has_large_frames: bool) -> bool:
        """Whether some join has `validate=`, which only the serialised plan says.

        That copies the frames in it, so first the streaming engine is asked, which leaves such joins to the other.
        """
        plan = self._frame._ldf
        if has_large_frames and "in-memory-join" not in self._ask(self.root, plan.to_dot_streaming_phys, True):
            return False
        return re.search(rb"\xaavalidation(\xa8OneToOne|\xa9OneToMany|\xa9ManyToOne)", self._serialised) is not None

    def hides_a_join_condition(self) -> bool:
        """Before 2.1, Polars shows an outer `join_where` as an ordinary join, without its comparisons."""
        kinds = rb"(?s)\xa9condition\x81\xa7NonEqui.*?\xa4args.\xa3how.(....)"
        return self.version[0] < 16 and any(kind != b"Inne" for kind in re.findall(kinds, self._serialised))

    @functools.cached_property
    def _serialised(self) -> bytes:
        return self._ask(self.root, self._frame.serialize)


@dataclass(frozen=True, eq=False, repr=False)
class _Series:
    series: pl.Series


def series_of(expr: Expr) -> pl.Series | None:
    """The values of a literal series."""
    return expr.options[0].series if expr.name == "lit" and isinstance(expr.options[0], _Series) else None


def sort_keys(expr: Expr, descending: bool, nulls_last: bool) -> list[tuple[Expr, bool, bool]]:
    """Polars packs several keys into one value. Each comes with whether it descends and has its NULLs last."""
    if expr.name == "row_encode_ordered" and expr.options[3:] == (None, False):
        keys = zip(expr.operands, expr.options[0], expr.options[1], strict=True)
        return [(key, down != descending, last != descending) for key, down, last in keys]
    if expr.name == "as_struct" and not nulls_last:
        return [(operand, descending, descending) for operand in expr.operands]
    return [(expr, descending, nulls_last)]
