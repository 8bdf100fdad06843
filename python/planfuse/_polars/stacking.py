"""Frames on top of each other, and side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from . import dtypes, nodes
from .casts import convert
from .frame import Frame, Value, column_of, expect_key
from .nodes import INT64, Column, Key, Ordinal
from .refusal import Refusal, refuse_if
from .running import expect_sorted
from .selections import length_or_none
from .walk import Walk, translates


def stacked(frames: Sequence[Frame], *, in_order: bool) -> Frame:
    """They have the same columns."""
    first = frames[0].columns
    for frame in frames[1:]:
        refuse_if(list(frame.columns) != list(first), "`concat` of frames with different columns")
        for mine, theirs in zip(first.values(), frame.columns.values()):
            refuse_if(mine.dtype != theirs.dtype, "`concat` of columns of different types")
            if mine.origin is not theirs.origin:
                raise Refusal(f"`concat` of columns of {dtypes.described(mine.dtype, is_held=False)}")
    columns = [Column(name, value.term.type) for name, value in first.items()]
    sources = [[column_of(value) for value in frame.columns.values()] for frame in frames]
    order = [Key(Column("part", INT64)), Key(Ordinal())] if in_order else []
    for number, (frame, source) in enumerate(zip(frames, sources) if in_order else ()):
        source.append(frame.column(nodes.literal(number, INT64), "part"))
        source.append(frame.ordinal() if frame.order else frame.column(nodes.literal(0, INT64), "row"))
    union = {"Union": {"columns": columns + [key.column for key in order], "sources": sources}}
    result = Frame(
        nodes.relation(union, *(it.node for it in frames)),
        order,
        is_total=in_order and all(it.is_total for it in frames),
    )
    result.columns = {name: replace(value, term=column) for (name, value), column in zip(first.items(), columns)}
    heights = [frame.height for frame in frames if frame.height is not None]
    result.height = sum(heights) if len(heights) == len(frames) else None
    return result


@translates("Union")
def _concat(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    frame = stacked(inputs, in_order=view.maintain_order)
    if view.slice is not None:
        frame.slice(view.slice[0], length_or_none(view.slice[1]))
    return frame


def unpivot(frame: Frame, index: list[str], on: list[str], variable: str, value: str, dtype: dtypes.DType) -> Frame:
    refuse_if(not on, "`unpivot` of no columns")
    frame.sequence()
    parts = [frame.copy() for _ in on]
    for name, part in zip(on, parts):
        refuse_if(part.columns[name].origin is not None, f"`unpivot` of columns of {part.columns[name].described()}")
        label, cell = (
            Value(nodes.literal(name, nodes.TEXT), pl.String()),
            Value(convert(part.columns[name], dtype), dtype),
        )
        part.columns = part.named([*((it, part.columns[it]) for it in index), (variable, label), (value, cell)])
    return stacked(parts, in_order=True)


def null_extended(frame: Frame) -> object:
    """Gives new ids to the columns of a side that a joined row may lack."""
    twins = {column: Column(column.name, column.type) for column in frame.visible()}
    frame.rename(twins)
    return nodes.renames(twins.items())


@translates("HConcat")
def _side_by_side(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    (_, is_strict, broadcasts), frame = view.options, inputs[0]
    are_even = frame.height is not None and all(it.height == frame.height for it in inputs)
    refuse_if(broadcasts and not are_even, "a horizontal `concat` that may broadcast")
    for other in inputs[1:]:
        same = nodes.compare(frame.positions(), "==", other.positions())
        if are_even:
            frame.node = nodes.relation({"Join": "Inner"}, frame.node, other.node, same)
            frame.columns |= other.columns
            continue
        kind = {"Full": {"left": null_extended(frame), "right": null_extended(other)}}
        joined, numbers = nodes.relation({"Join": kind}, frame.node, other.node, same), Ordinal()
        left, right = frame.positions(), other.positions()
        if is_strict:
            both = nodes.all_of(nodes.is_valid(left), nodes.is_valid(right))
            joined = nodes.relation("Filter", joined, nodes.require(both, "a horizontal `concat` of different heights"))
        columns = frame.columns | other.columns
        frame = Frame(nodes.mapped(joined, [(numbers, nodes.coalesce(left, right))]), [Key(numbers)], is_total=True)
        frame.columns, frame.numbers = columns, numbers
    return frame


@translates("MergeSorted")
def _merge_sorted(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    """Of keys that are not sorted, Polars makes an order of its own, so those fail."""
    names = [view.key] if isinstance(view.key, str) else view.key
    refuse_if(len(names) != 1, "`merge_sorted` by several keys")
    for side in inputs:
        expect_key(side.columns[names[0]])
        expect_sorted(walk.scope(side, node), side.columns[names[0]].term, "`merge_sorted`")
    frame = stacked(inputs, in_order=True)
    frame.sort([Key(column_of(frame.columns[names[0]]), nulls_first=True)])
    return frame
