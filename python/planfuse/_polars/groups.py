"""`group_by` and `unique`."""

from __future__ import annotations

from typing import Any

from . import nodes, time_groups
from .frame import Frame, View, column_of, expect_key
from .nodes import INT64, Key, Ordinal, Term
from .reader import known
from .refusal import Refusal, refuse_if
from .relations import sliced
from .scope import Scope
from .walk import Walk, translates


def _grouped(scope: Scope, first_row: Term | None) -> Frame:
    """The finished groups, in the order of their first rows if those are given."""
    assert scope.finished is not None
    order = [] if first_row is None else [Key(Ordinal())]
    scope.finished += [(key.column, nodes.aggregation("Min", INT64, first_row)) for key in order]
    return Frame(nodes.aggregated(scope.frame.node, scope.keys, scope.finished), order, is_total=bool(order))


@translates("GroupBy")
def _group_by(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    (frame,), options, scope = inputs, known(view.options), walk.scope(inputs[0], view.input)
    key_exprs, exprs, names = (
        walk.expressions(view.keys),
        walk.expressions(view.aggs),
        [it.output_name for it in view.aggs],
    )
    is_plain = options.dynamic is None and options.rolling is None
    refuse_if((is_plain or key_exprs) and all(map(scope.is_scalar, key_exprs)), "groups by scalars alone")
    keys = frame.named(zip((item.output_name for item in view.keys), scope.full_length(key_exprs)))
    scope = scope.within(map(column_of, keys.values()), View())
    if not all(map(scope.is_scalar, exprs)):
        scope.evaluate_all(exprs)
        raise Refusal("a list for each group")
    if options.rolling is not None:
        frame.columns = keys | time_groups.rolling(scope, known(options.rolling), names, exprs)
        return sliced(frame, options.slice)
    if options.dynamic is not None:
        keys |= time_groups.tumbling(scope, known(options.dynamic))
    scope = scope.within(map(column_of, keys.values()), View()).finishing()
    first_row = frame.ordinal() if view.maintain_order and is_plain else None
    values = scope.evaluate_all(exprs)
    groups = _grouped(scope, first_row)
    if not is_plain:
        groups.sort([Key(key, nulls_first=True) for key in scope.keys])
    groups.columns = keys | groups.named(zip(names, values))
    return sliced(groups, options.slice)


@translates("Distinct")
def _unique(walk: Walk, node: int, view: Any, inputs: list[Frame]) -> Frame:
    (frame,), (keep, subset, maintain_order, bounds) = inputs, view.options
    keys = [frame.columns[name] for name in (frame.columns if subset is None else subset)]
    refuse_if(not keys or keep not in ("any", "first", "last", "none"), "this form of `unique`")
    for key in keys:
        expect_key(key)
    scope = walk.scope(frame, view.input).within(map(column_of, keys), View())
    if keep in ("any", "first") and all(value.term in scope.keys for value in frame.columns.values()):
        groups = _grouped(scope.finishing(), frame.ordinal() if maintain_order else None)
        groups.columns = frame.columns
        return sliced(groups, bounds)
    if keep == "none":
        frame.keep(nodes.compare(scope.count(View()), "==", 1))
    else:
        frame.keep(scope.is_first(View(backwards=keep == "last")))
    return sliced(frame, bounds)
