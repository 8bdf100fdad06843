"""Polars' relations with one input."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

from . import dtypes, nodes
from .basics import fixed_height
from .frame import Frame, Value, View
from .reader import Expr
from .refusal import Refusal, refuse_if
from .scope import Scope
from .selections import each, length_or_none
from .stacking import unpivot
from .walk import Walk, translates


def sliced(frame: Frame, bounds: tuple[Any, ...] | None) -> Frame:
    if bounds is not None:
        frame.slice(bounds[0], length_or_none(bounds[1]))
    return frame


def keep_where(scope: Scope, predicate: Expr) -> None:
    (value,) = scope.full_length([predicate])
    refuse_if(dtypes.kind(value.dtype) != "Boolean", f"a filter of type {dtypes.kind(value.dtype)}")
    if value.term is not nodes.TRUE:
        scope.frame.keep(value.term)


def add_row_index(frame: Frame, name: str, offset: int) -> None:
    index = Value(nodes.exact(frame.positions(), "Add", offset, dtypes.held_as(dtype := pl.get_index_type())), dtype)
    frame.columns |= frame.named([(name, index)])


@translates("SimpleProjection")
def _projection(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    return inputs[0]


@translates("Filter")
def _filter(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    keep_where(walk.scope(inputs[0], view.input), *walk.expressions([view.predicate]))
    return inputs[0]


@translates("Slice")
def _slice(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    return sliced(inputs[0], (view.offset, view.len))


@translates("HStack")
def _with_columns(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    (frame,), scope = inputs, walk.scope(inputs[0], view.input)
    refuse_if(not frame.columns and frame.height == 0, "new columns for an empty frame")
    values = [scope.aligned(value, View()) for value in scope.evaluate_all(walk.expressions(view.exprs))]
    refuse_if(not view.should_broadcast and not all(value.view for value in values), "columns of different lengths")
    frame.columns |= frame.named(zip((item.output_name for item in view.exprs), values))
    return frame


def _parts(exprs: list[Expr]) -> Iterator[Expr]:
    seen, stack = set(), list(exprs)
    while stack:
        if (expr := stack.pop()) not in seen:
            seen.add(expr)
            stack += expr.operands
            yield expr


@translates("Select")
def _select(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    (frame,), exprs, names = inputs, walk.expressions(view.expr), [item.output_name for item in view.expr]
    refuse_if(not exprs, "a selection of no columns")
    if not any(part.name in ("col", "len") for part in _parts(exprs)):
        height = next((it for it in map(fixed_height, _parts(exprs)) if it is not None), None)
        frame = frame if height is None else walk.tables.of_series([], height)
    scope = walk.scope(frame, view.input)
    if all(map(scope.is_scalar, exprs)):
        scope = scope.finishing()
        values = scope.evaluate_all(exprs)
        frame = Frame.single_row(
            nodes.aggregated(frame.node, [], scope.finished) if scope.finished else nodes.one_row()
        )
        frame.columns = frame.named(zip(names, values))
        return frame
    values = scope.evaluate_all(exprs)
    refuse_if(not view.should_broadcast and not all(value.view for value in values), "columns of different lengths")
    views = [value.view for value in values if value.view]
    common = View() if View() in views or not views else views[0]
    frame.columns = frame.named(zip(names, [scope.aligned(value, common) for value in values]))
    if common.mask:
        frame.keep(common.mask)
    if common.backwards:
        frame.reverse()
    if common.keys:
        frame.sort(common.keys)
    return frame


@translates("Sort")
def _sort(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    """Always stable, which Polars' own sort mostly is even where it does not promise to be."""
    scope = walk.scope(inputs[0], view.input)
    keys = [value.term for value in scope.full_length(walk.expressions(view.by_column))]
    _, nulls_last, descending = view.sort_options
    flags = each(descending, len(keys)), each(nulls_last, len(keys))
    refuse_if(any(len(it) != len(keys) for it in flags), "a sort with more or fewer flags than keys")
    inputs[0].sort(scope.sorted(View(), zip(keys, *flags)).keys)
    return sliced(inputs[0], view.slice)


@translates("MapFunction")
def _map_function(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    match view.function:
        case ("rechunk",) | ("hint_sorted", _):
            return inputs[0]
        case ("row_index", name, offset):
            add_row_index(inputs[0], name, offset)
            return inputs[0]
        case ("unpivot", index, on, variable, value):
            return unpivot(inputs[0], index, on, variable, value, walk.reader.schema(node)[value])
    raise Refusal(f"`{view.function[0]}`")
