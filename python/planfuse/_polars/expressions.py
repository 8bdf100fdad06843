"""Polars' expressions as plain data, in the form that `compiler/src/frontend/polars/plan.rs` reads."""

from __future__ import annotations

import datetime as dt
import functools
import re
import sys
from typing import Any

import polars as pl

from planfuse import _native

from . import dtypes
from .dtypes import kind
from .reader import Reader
from .refusal import Refusal, refuse_if
from .tables import Tables

_NAMESPACES = {
    "String": "str.",
    "Temporal": "dt.",
    "Boolean": "",
    "Range": "",
    "Array": "arr.",
    "RollingBy": "rolling_",
}
# The positions of the operands that these functions take as lists.
_LISTS = {"is_in": (1,), "str.contains_any": (1,), "replace": (1, 2), "replace_strict": (1, 2)}


@functools.cache
def _spelled(member: str) -> str:
    """`StringFunction.StartsWith` is "str.starts_with", and `Operator.Plus` "operator.plus"."""
    family, _, name = member.rpartition(".")
    family = family.replace("Function", "")
    prefix = _NAMESPACES.get(family, family.lower() + ("_" if family in ("Rolling", "Ewm", "Bitwise") else "."))
    return prefix + re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _parts(view: Any) -> tuple[str, Any, list[int]]:
    """The function's name, its options, and the positions of its operands."""
    match type(view).__name__:
        case "Column":
            return "col", [view.name], []
        case "Literal":
            return "lit", [], []
        case "BinaryExpr":
            return _spelled(str(view.op)), [], [view.left, view.right]
        case "Cast":
            return "cast", [view.dtype, view.options], [view.expr]
        case "Ternary":
            return "when", [], [view.predicate, view.truthy, view.falsy]
        case "Len":
            return "len", [], []
        case "Agg":
            return view.name, [view.options], view.arguments
        case "Function":
            data = view.function_data
            name, *options = data if isinstance(data, tuple) else (data,)
            refuse_if(view.options is not None, f"options of the function {name}")
            name = name if isinstance(name, str) else _spelled(str(name))
            # The traverser calls `arg_sort` "arg_max" too.
            name = "arg_sort" if name == "arg_max" and options else name
            if name == "corr" and options[:1] == ["covariance"]:
                name, options = "cov", options[1:]
            elif name == "corr" and options[:1] == ["spearman_rank"]:
                name, options = "spearman", options[1:]
            # Its id is new in each plan, which could then not be remembered.
            return name, [None] * len(options) if name == "dynamic_pred" else options, view.input
        case "Window":
            order = [] if view.order_by is None else [view.order_by]
            options = [view.options.kind, bool(order), view.order_by_descending, view.order_by_nulls_last]
            return "over", options, [view.function, *order, *view.partition_by]
        case "Rolling":
            return "rolling", [view.offset, view.period, view.closed_window], [view.function, view.index_column]
        case "Filter":
            return "filter", [], [view.input, view.by]
        case "Slice":
            return "slice", [], [view.input, view.offset, view.length]
        case "Sort":
            return "sort", view.options, [view.expr]
        case "SortBy":
            return "sort_by", view.sort_options, [view.expr, *view.by]
        case "Gather":
            return "get" if view.scalar else "gather", [], [view.expr, view.idx]
    raise Refusal(f"Polars' {type(view).__name__} expression")


class Expressions:
    """Gives each expression a number, which is its position in `plain` and the same for equal ones."""

    def __init__(self, reader: Reader, types: dtypes.Types, tables: Tables) -> None:
        self._reader, self._types, self._tables = reader, types, tables
        self._numbers: dict[str, int] = {}
        self.plain: list[object] = []

    def option(self, option: Any) -> object:
        if option is None or isinstance(option, (str, int)):
            return option
        if isinstance(option, (tuple, list)):
            return [self.option(item) for item in option]
        if isinstance(option, float):
            return dtypes.constant(option)
        if isinstance(option, dt.timedelta):
            return {"Microseconds": option // dt.timedelta(microseconds=1)}
        if type(option).__name__ == "PySeries" and dtypes.is_number((series := pl.Series._from_pyseries(option)).dtype):
            return [dtypes.constant(item) for item in series]
        if isinstance(option, pl.DataType):
            return self._types.plain(option)
        return _spelled(str(option)) if type(option).__name__ == "Operator" else type(option).__name__

    def _add(self, name: str, options: object, operands: list[int], dtype: object, literal: object = None) -> int:
        expression = name, options, operands, dtype, literal
        number = self._numbers.setdefault(repr(expression), len(self.plain))
        if number == len(self.plain):
            self.plain.append(expression)
        return number

    def read(self, position: int, node: int, depth: int = 0) -> int:
        """An expression over the columns of a relation."""
        # The limit must not depend on how many frames a level takes, which differs between releases of Python.
        if depth > sys.getrecursionlimit() // 3:
            raise RecursionError
        try:
            view = self._reader.expression(position)
            name, options, positions = _parts(view)
            if name == "lit":
                return self._add(name, [], [], {"Ok": self._types.plain(view.dtype)}, self._literal(view))
        except Refusal as refusal:
            return self._add("refused", refusal.reasons, [], {"Err": ""})
        operands = [
            self._list(name, positions, at, node) if at in _LISTS.get(name, ()) else self.read(operand, node, depth + 1)
            for at, operand in enumerate(positions)
        ]
        # Polars panics when it is asked for some types of its own, and its traverser is then of no more use.
        is_wanted = name != "col" and _native.PolarsPlan.knows(name)
        try:
            dtype = {"Ok": self._types.plain(self._reader.dtype(position, node))} if is_wanted else {"Err": ""}
        except Refusal as refusal:
            dtype = {"Err": refusal.reasons[0]}
        return self._add(name, self.option(options), operands, dtype)

    def _value(self, view: Any) -> Any:
        """Of a literal."""
        value, dtype = view.value, view.dtype
        if type(value).__name__ == "PySeries":
            return pl.Series._from_pyseries(value)
        item = getattr(dtype, "inner", dtype)
        # Python's times stop at microseconds, so the traverser drops the rest.
        if value is not None and (kind(item) == "Time" or getattr(item, "time_unit", None) == "ns"):
            refuse_if(item is not dtype, "a list of times in nanoseconds")
            refuse_if(kind(item) != "Duration" and self._reader.has_nanoseconds, "a literal time with nanoseconds")
        return value

    def _literal(self, view: Any) -> object:
        value = self._value(view)
        if isinstance(value, pl.Series):
            return {"Series": self._tables.of_series([("series", value)], len(value))}
        return {"Scalar": (type(value).__name__, dtypes.constant(value, view.dtype))}

    def _list(self, function: str, positions: list[int], at: int, node: int) -> int:
        """An operand that is read as its items if it is a literal list."""
        try:
            view = self._reader.expression(positions[at])
            is_imploded = type(view).__name__ == "Agg" and view.name == "implode"
            view = self._reader.expression(view.arguments[0]) if is_imploded else view
            value = self._value(view) if type(view).__name__ == "Literal" else None
        except Refusal:
            value = None
        if not isinstance(value, pl.Series) and (not isinstance(value, list) or is_imploded):
            return self.read(positions[at], node)
        try:
            if isinstance(value, pl.Series) and not is_imploded:
                is_one_list = kind(value.dtype) == "List" and len(value) == 1 and not value.has_nulls()
                refuse_if(not is_one_list, f"`{function}` with lists")
                value = value[0]
            needle = (positions[0], node) if function == "is_in" else None
            items = {"Ok": self._items(value, getattr(value, "dtype", None) or view.dtype.inner, needle)}
        except Refusal as refusal:
            items = {"Err": refusal.reasons[0]}
        return self._add("lit", [], [], {"Err": ""}, {"List": items})

    def _items(self, items: Any, dtype: dtypes.DType, needle: tuple[int, int] | None) -> object:
        """`needle` is the position and the relation of what `is_in` looks for."""
        table, has_null = None, items.has_nulls() if isinstance(items, pl.Series) else None in items
        if needle and len(items) > dtypes.MOST_LISTED and (dtypes.is_number(dtype) or kind(dtype) == "String"):
            series = pl.Series(items, dtype=dtype)
            table = self._tables.of_series([("item", series)], len(series)) if dtypes.can_hold(series) else None
            is_column = type(self._reader.expression(needle[0])).__name__ == "Column"
            items = [] if table is not None and is_column and self._reader.dtype(*needle) == dtype else items
        held = dtypes.constants(items) if isinstance(items, pl.Series) else [dtypes.constant(it, dtype) for it in items]
        return self._types.plain(dtype), held, has_null, table
