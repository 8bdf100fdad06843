"""Polars' joins."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from . import asof, dtypes, nodes
from .casts import WRAPPING
from .frame import Frame, Value
from .logic import COMPARISONS, comparable
from .nodes import Key, Term
from .reader import Expr, spelled
from .refusal import Refusal, refuse_if
from .relations import sliced
from .stacking import null_extended
from .walk import Walk, translates

_KINDS = ("Inner", "Left", "Right", "Full", "Semi", "Anti", "Cross", "IEJoin", "AsOf")


def _is_column(key: Expr) -> bool:
    """Polars wraps a key in a cast to the type of the other side's."""
    return (key.operands[0] if key.name == "cast" and key.options[1] == WRAPPING else key).name == "col"


def _side_by_side(left: dict[str, Value], right: dict[str, Value], suffix: str) -> dict[str, Value]:
    return left | {name + suffix if name in left else name: value for name, value in right.items()}


def _columns(how: str, left: Frame, right: Frame, merged: list[tuple[str, str]], suffix: str) -> dict[str, Value]:
    """`merged` has the pairs of keys that become one column."""
    mine, theirs = dict(left.columns), dict(right.columns)
    for name, other in merged:
        if how == "Right":
            mine.pop(name, None)
            continue
        theirs.pop(other, None)
        if how == "Full":
            refuse_if(mine[name].dtype != right.columns[other].dtype, "a full join that merges keys of different types")
            mine[name] = replace(mine[name], term=nodes.coalesce(mine[name].term, right.columns[other].term))
    return _side_by_side(mine, theirs, suffix)


def _comparisons(details: list[Any], keys: int, nulls_equal: bool) -> list[str]:
    if details in ([], ["fused_predicate"], ["cross_and_filter"]):
        return ["same" if nulls_equal else "=="] * keys
    operators = [COMPARISONS.get(spelled(str(it))) for it in details if it is not None]
    refuse_if(len(operators) != keys or None in operators, "this kind of join")
    return [str(operator) for operator in operators]


def _residual(walk: Walk, node: int, predicate: Any, columns: dict[str, Value]) -> Term:
    pairs = Frame(rows := nodes.one_row())
    pairs.columns = columns
    (value,) = walk.scope(pairs, node).full_length(walk.expressions([predicate]))
    refuse_if(pairs.node is not rows, "a join's predicate that is not elementwise")
    refuse_if(dtypes.kind(value.dtype) != "Boolean", "a join's predicate that is not Boolean")
    return value.term


@translates("Join")
def _join(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    (left, right), (how, nulls_equal, bounds, suffix, coalesces, maintain_order) = inputs, view.options
    how, *details = how if isinstance(how, tuple) else (how,)
    refuse_if(how not in _KINDS, f"a join of the kind {how}")
    walk.has_join |= how in ("Inner", "Left", "Right", "Full")
    # Such a join merges no keys. Asking about any other would copy its frames for nothing.
    if how in ("Left", "Right") and not (coalesces and view.left_on):
        refuse_if(walk.reader.hides_a_join_condition(), "an outer `join_where` before Polars 2.1")
    left_on, right_on = walk.expressions(view.left_on), walk.expressions(view.right_on)
    left_keys = walk.scope(left, view.input_left).full_length(left_on)
    right_keys = walk.scope(right, view.input_right).full_length(right_on)
    merged = [(a.output_name, b.output_name) for a, b in zip(view.left_on, view.right_on)] if coalesces else []
    refuse_if(merged and not all(map(_is_column, left_on + right_on)), "a join that merges computed keys")
    predicate = getattr(view, "predicate", None)

    if how == "AsOf":
        refuse_if(predicate is not None or len(left_keys) != 1, "this form of `join_asof`")
        match, merged_by = asof.match(left, left_keys[0], right, right_keys[0], details)
        how, maintain_order, merged = "Left", "left", [pair for pair in merged if pair[0] == pair[1]] + merged_by
    else:
        comparisons = _comparisons(details, len(left_keys), nulls_equal)
        pairs = [comparable(a, b) for a, b in zip(left_keys, right_keys, strict=True)]
        tests = [nodes.compare(a, comparison, b) for (a, b), comparison in zip(pairs, comparisons)]
        if predicate is not None:
            visible = _columns("Right" if how == "Right" else "Inner", left, right, merged, suffix)
            tests.append(_residual(walk, node, predicate, visible))
        match = nodes.all_of(*tests)

    if how in ("Semi", "Anti"):
        left.node = nodes.relation({"Join": how}, left.node, right.node, match)
        left.height = left.numbers = None
        return sliced(left, bounds)
    # A product comes out row by row of its left side, as people expect even where Polars does not promise it.
    ordering = [left, right] if (how, maintain_order) == ("Cross", "none") else _ordering(maintain_order, left, right)
    kind: object = "Inner"
    if how in ("Left", "Right"):
        kind = {"Left": null_extended(right if how == "Left" else left)}
    elif how == "Full":
        kind = {"Full": {"left": null_extended(left), "right": null_extended(right)}}
    sides = (right.node, left.node) if how == "Right" else (left.node, right.node)
    order: list[Key] = [key for side in ordering for key in side.order]
    frame = Frame(nodes.relation({"Join": kind}, *sides, match), order)
    frame.columns = frame.named(_columns(how, left, right, merged, suffix).items())
    return sliced(frame, bounds)


def _ordering(maintain_order: str, left: Frame, right: Frame) -> list[Frame]:
    """The sides whose orders decide that of the result. A row that lacks one of them comes last."""
    if maintain_order == "none":
        return []
    if maintain_order not in ("left", "right", "left_right", "right_left"):
        raise Refusal(f"a join with maintain_order={maintain_order!r}")
    sides = [left, right] if maintain_order.startswith("left") else [right, left]
    # Unasked, the second side settles ties only if that costs no sort.
    sides = sides if "_" in maintain_order or sides[1].plain_ordinal() else sides[:1]
    for side in sides:
        side.ordinal()
    return sides
