"""Functions that filter or reorder a series, and those that tell its repeats."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from . import dtypes, nodes
from .frame import Value, View, expect_key
from .nodes import INT64, Term, compare, exact
from .reader import Expr, sort_keys
from .scope import Call, Scope, sequential

# Polars' length for "all the rest".
_NO_END = 2**32 - 1


def length_or_none(length: int | None) -> int | None:
    return None if length is None or length >= _NO_END else length


def _kept(call: Call, condition: Term, view: View | None = None) -> Value:
    """The other rows become NULL, so that nothing later fails on them."""
    value, view = call.values[0], call.scope.narrowed(view or call.view, condition)
    return replace(value, term=nodes.only_if(view.mask, value.term), view=view)


@sequential("filter", takes_opaque=True)
def _filter(call: Call) -> Value:
    call.expect(call.kind(1) == "Boolean")
    return _kept(call, call.terms[1])


@sequential("drop_nulls")
def _drop_nulls(call: Call) -> Value:
    return _kept(call, nodes.is_valid(call.terms[0]))


@sequential("drop_nans")
def _drop_nans(call: Call) -> Value:
    (x,) = call.terms
    return _kept(call, nodes.negated(nodes.is_true(nodes.is_nan(x)))) if x.type.is_float else call.values[0]


@sequential("slice", evaluated=1, takes_opaque=True)
def _slice(call: Call) -> Value:
    offset, length = call.constant(1, int), call.constant(2, int, type(None))
    call.expect_arguments(length is None or length >= 0)
    if offset < 0:
        place = exact(nodes.literal(-1, INT64), "Subtract", call.scope.position(call.view.reversed()))
    else:
        place, length = call.scope.position(call.view), length_or_none(length)
    ends = None if length is None else compare(place, "<", offset + length)
    return _kept(call, nodes.all_of(compare(place, ">=", offset), ends))


@sequential("gather_every", options=2, takes_opaque=True)
def _gather_every(call: Call) -> Value:
    (offset, step), position = call.options, call.scope.position(call.view)
    call.expect_arguments(step > 0)
    is_on_step = compare(exact(position, "Remainder", step), "==", offset % step)
    return _kept(call, nodes.all_of(compare(position, ">=", offset), is_on_step))


@sequential("gather", takes_opaque=True)
def _gather(call: Call) -> Value:
    """With an index for each row."""
    call.expect(dtypes.is_integer(call.values[1].dtype))
    call.expect_arguments(call.values[1].view)
    (value, index), count = call.terms, call.scope.count(call.view)
    index = nodes.case(compare(index, "<", 0), exact(index, "Add", count), nodes.retype(index, nodes.WIDE))
    is_inside = nodes.all_of(compare(index, ">=", 0), compare(index, "<", count))
    index = nodes.provided(is_inside, "an index out of bounds", index)
    return replace(call.values[0], term=call.scope.at(value, call.view, index))


@sequential("reverse", takes_opaque=True)
def _reverse(call: Call) -> Value:
    return replace(call.values[0], view=call.view.reversed())


@sequential("sort", options=3)
def _sort(call: Call) -> Value:
    _, nulls_last, descending = call.options
    return replace(call.values[0], view=call.scope.sorted(call.view, [(call.terms[0], descending, nulls_last)]))


def each(flags: list[bool], count: int) -> list[bool]:
    """One flag stands for all."""
    return flags * count if len(flags) == 1 else flags


@sequential("sort_by", options=3, evaluated=1, takes_opaque=True)
def _sort_by(call: Call) -> Value:
    by = call.expr.operands[1:]
    nulls_last, descending = (each(flags, len(by)) for flags in call.options[1:])
    call.expect_arguments(len(by) == len(descending) == len(nulls_last))
    return replace(call.values[0], view=sorted_by(call, zip(by, descending, nulls_last)))


def sorted_by(call: Call, packed: Iterable[tuple[Expr, bool, bool]]) -> View:
    keys = [key for it in packed for key in sort_keys(*it)]
    values = [call.scope.aligned(it, call.view) for it in call.scope.rowwise.evaluate_all(key[0] for key in keys)]
    for value in values:
        expect_key(value)
        call.expect_arguments(value.view)
    return call.scope.sorted(call.view, [(value.term, *key[1:]) for value, key in zip(values, keys)])


@sequential("arg_sort", options=2)
def _arg_sort(call: Call) -> Value:
    position = nodes.cast(call.scope.position(call.view), call.type)
    return Value(
        position, call.dtype, call.scope.sorted(call.view, [(call.terms[0], call.options[0], call.options[1])])
    )


@sequential("argwhere")
def _arg_true(call: Call) -> Value:
    call.expect(call.kind() == "Boolean")
    position = nodes.cast(call.scope.position(call.view), call.type)
    return Value(position, call.dtype, call.scope.narrowed(call.view, call.terms[0]))


@sequential("top_k", "top_k_by", options=1)
def _top_k(call: Call) -> Value:
    keys, reverse = (call.terms[:1], call.options) if call.name == "top_k" else (call.terms[2:], call.options[0])
    call.expect_arguments(
        len(keys) == len(reverse) and all(value.view for value in call.values[2:]) and call.constant(1, int) >= 0
    )
    view = call.scope.sorted(call.view, [(key, not flag, True) for key, flag in zip(keys, reverse)])
    return _kept(call, compare(call.scope.position(view), "<", call.constant(1, int)), view)


def _equals(call: Call) -> Scope:
    """Groups of equal values."""
    return call.scope.within([call.scope.frame.column(call.terms[0], "key")], call.scope.root)


@sequential("is_first_distinct", "is_last_distinct")
def _is_first_distinct(call: Call) -> Term:
    return _equals(call).is_first(call.view if call.name == "is_first_distinct" else call.view.reversed())


@sequential("is_unique", "is_duplicated")
def _is_unique(call: Call) -> Term:
    return compare(_equals(call).count(call.view), "==" if call.name == "is_unique" else ">", 1)


@sequential("unique", options=1)
def _unique(call: Call) -> Value:
    return _kept(call, _equals(call).is_first(call.view))


@sequential("arg_unique", "unique_counts")
def _of_firsts(call: Call) -> Value:
    equals = _equals(call)
    number = call.scope.position(call.view) if call.name == "arg_unique" else equals.count(call.view)
    return Value(nodes.cast(number, call.type), call.dtype, call.scope.narrowed(call.view, equals.is_first(call.view)))
