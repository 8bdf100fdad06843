"""Polars' relations as plain data, in the form that `compiler/src/frontend/polars/plan.rs` reads."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any

import polars as pl

from . import dtypes, scans
from .expressions import Expressions
from .reader import Reader, known
from .refusal import Refusal, refuse_if
from .tables import Tables

_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
_WINDOW = ("index_column", "offset", "period", "closed_window")
# Serialising so many cells takes about as long as asking the streaming engine for its plan.
_LARGE_FRAMES = 10_000


def _bounds(slice: Any) -> object:
    return slice and slice[:2]


def _fields(options: Any, *names: str) -> Any:
    return options and {name: getattr(known(options), name) for name in names}


class Relations:
    """Gives each relation a number, which is its position in the plain data."""

    def __init__(self, reader: Reader, holds_nested: bool) -> None:
        self._reader, self._types = reader, dtypes.Types()
        self.tables = Tables(self._types, holds_nested)
        self._expressions = Expressions(reader, self._types, self.tables)
        self._plain: list[object] = []
        self._caches: dict[object, int] = {}
        self.has_join, self.cells_in_memory = False, 0

    def document(self, root: int) -> str:
        """Equal plans give equal text."""
        self._read(root)
        index_type = self._types.plain(pl.get_index_type())
        checks_zones = os.environ.get("POLARS_IGNORE_TIMEZONE_PARSE_ERROR") != "1"
        lists = self._plain, self._expressions.plain, self.tables.plain
        validated = (
            self._reader.validated_sides(self.cells_in_memory > _LARGE_FRAMES) if self.has_join else (False, False)
        )
        return _ENCODER.encode((*lists, self._types.categories, index_type, checks_zones, validated))

    def _read(self, node: int) -> int:
        schema, name, view = self._reader.schema(node), "", None
        children = self._reader.inputs(node)
        try:
            view = self._reader.relation(node)
            name = type(view).__name__
            if name == "Cache" and view.id_ in self._caches:
                return self._caches[view.id_]
            if name == "Cache" and view.id_ in self._reader.computed:
                name, step, children = "DataFrameScan", self._scan(self._reader.computed[view.id_], schema), []
            elif name == "MapFunction" and (exploded := self._exploded_groups(view)):
                step, children = exploded
            else:
                step = self._step(node, view, schema)
        except Refusal as refusal:
            step = {"Refused": refusal.reasons[0]}
        inputs = [self._read(child) for child in children]
        self._plain.append((name, step, inputs, [(column, self._types.plain(it)) for column, it in schema.items()]))
        if name == "Cache":
            self._caches[getattr(view, "id_", None)] = len(self._plain) - 1
        return len(self._plain) - 1

    def _expression(self, item: Any, node: int) -> int | None:
        return None if item is None else self._expressions.read(item.node, node)

    def _named(self, items: Iterable[Any], node: int) -> object:
        return [(item.output_name, self._expression(item, node)) for item in items]

    def _scan(self, rows: pl.DataFrame, columns: Iterable[str]) -> object:
        self.cells_in_memory += rows.height * rows.width
        return {"Scan": {"table": self.tables.of_series(((it, rows.get_column(it)) for it in columns), rows.height)}}

    def _step(self, node: int, view: Any, schema: dict[str, dtypes.DType]) -> object:
        match name := type(view).__name__:
            case "DataFrameScan":
                refuse_if(view.selection is not None, "a frame with a filter in its scan")
                return self._scan(pl.DataFrame._from_pydf(view.df), schema)
            case "Scan":
                table, files = scans.table_of(self._reader, view, schema, self.tables), view.file_options
                return {name: (table, files.row_index, _bounds(files.n_rows), self._expression(view.predicate, node))}
            case "ArrowScan":
                return {"Scan": {"table": scans.arrow_table_of(self._reader, schema, self.tables)}}
            case "Cache":
                return name
            case "SimpleProjection":
                return "Unchanged"
            case "Filter":
                return {name: self._expression(view.predicate, view.input)}
            case "Slice":
                return {name: (view.offset, view.len)}
            case "HStack":
                return {"WithColumns": (self._named(view.exprs, view.input), view.should_broadcast)}
            case "Select":
                return {name: (self._named(view.expr, view.input), view.should_broadcast)}
            case "Sort":
                keys = [self._expression(key, view.input) for key in view.by_column]
                return {name: (keys, *view.sort_options[1:], _bounds(view.slice))}
            case "GroupBy":
                options, items = known(view.options), (self._named(it, view.input) for it in (view.keys, view.aggs))
                dynamic = _fields(options.dynamic, *_WINDOW, "every", "include_boundaries", "label", "start_by")
                rolling = _fields(options.rolling, *_WINDOW)
                return {name: (*items, view.maintain_order, rolling, dynamic, _bounds(options.slice))}
            case "Distinct":
                keep, subset, maintain_order, bounds = view.options
                return {"Unique": (keep, subset, maintain_order, _bounds(bounds))}
            case "Join":
                return {name: self._join(node, view)}
            case "Union":
                return {name: (view.maintain_order, _bounds(view.slice))}
            case "HConcat":
                return {"SideBySide": view.options[1:]}
            case "MergeSorted":
                return {name: [view.key] if isinstance(view.key, str) else view.key}
            case "MapFunction":
                return self._function(view.function)
        raise Refusal(f"Polars' {name} node")

    def _exploded_groups(self, view: Any) -> tuple[object, list[int]] | None:
        """The step and the input of an `explode` that takes apart just the lists which a `group_by` has made."""
        if view.function[0] != "explode" or len(view.function) != 4:
            return None
        _, columns, empty_as_null, _ = view.function
        groups = self._reader.relation(view.input)
        while type(groups).__name__ == "SimpleProjection":
            groups = self._reader.relation(groups.input)
        if type(groups).__name__ != "GroupBy" or any(_fields(groups.options, "dynamic", "rolling", "slice").values()):
            return None
        found = {item.output_name: self._reader.expression(item.node) for item in groups.aggs}
        lists = {
            name: it.arguments[0] for name, it in found.items() if type(it).__name__ == "Agg" and it.name == "implode"
        }
        if lists.keys() != set(columns):
            return None
        aggregates = [
            (item.output_name, self._expressions.read(lists.get(item.output_name, item.node), groups.input))
            for item in groups.aggs
        ]
        step = self._named(groups.keys, groups.input), aggregates, groups.maintain_order, None, None, None
        return {"ExplodedGroups": (step, empty_as_null)}, [groups.input]

    def _function(self, function: tuple[Any, ...]) -> object:
        match function:
            case ("rechunk",) | ("hint_sorted", _):
                return "Unchanged"
            case ("row_index", name, offset):
                return {"RowIndex": (name, offset)}
            case ("unpivot", _, on, _, _):
                return {"Unpivot": on}
            case ("explode", names, empty_as_null, keep_nulls):
                return {"Explode": (names, (empty_as_null, keep_nulls))}
            case ("unnest", names, separator):
                return {"Unnest": (names, separator)}
        raise Refusal(f"`{function[0]}`")

    def _join(self, node: int, view: Any) -> object:
        how, nulls_equal, bounds, suffix, merges_keys, maintain_order = view.options
        how, *details = how if isinstance(how, tuple) else (how,)
        self.has_join |= how in ("Inner", "Left", "Right", "Full")
        # Such a join merges no keys. Asking about any other would copy its frames for nothing.
        if how in ("Left", "Right") and not (merges_keys and view.left_on):
            refuse_if(self._reader.hides_a_join_condition(), "an outer `join_where` before Polars 2.1")
        return {
            "how": how,
            "details": self._expressions.option(details),
            "keys": (self._named(view.left_on, view.input_left), self._named(view.right_on, view.input_right)),
            "predicate": self._expression(getattr(view, "predicate", None), node),
            "nulls_equal": nulls_equal,
            "suffix": suffix,
            "merges_keys": merges_keys,
            "maintain_order": maintain_order,
            "bounds": _bounds(bounds),
        }
