"""One part of a split string, or the number of parts. planfuse has no lists or structs, so the split is never made."""

from __future__ import annotations

import re

import polars as pl

from . import dtypes, nodes, texts
from .frame import Value
from .nodes import TEXT, Term, compare, exact
from .refusal import refuse_if
from .scope import Call, special


def _split(call: Call, *names: str) -> tuple[Value, str]:
    """The strings and the separator, if the first operand is one of these functions."""
    split = call.expr.operands[0]
    refuse_if(split.name not in names, f"the function `{call.name}`")
    value, separator = call.scope.evaluate(split.operands[0]), Call(call.scope, split, [], None).constant(1, str)
    refuse_if(
        dtypes.kind(value.dtype) != "String" or value.view is None, f"`{split.name}` of other than a string column"
    )
    refuse_if(not separator or split.options[-1] is True, f"`{split.name}` that keeps its separator or has none")
    return value, separator


def _count(text: Term, separator: str) -> Term:
    return exact(texts.occurrences(text, texts.text(separator)), "Add", 1)


def _part(text: Term, separator: str, index: int) -> Term:
    """From 0, or from the end if it is negative. NULL if there is no such part."""
    count = _count(text, separator)
    # Counting from the start finds the same separators as Polars does where they overlap.
    number = texts.number(index + 1) if index >= 0 else exact(count, "Add", index + 1, nodes.INT64)
    part = nodes.call("SplitPart", TEXT, text, texts.text(separator), number)
    return nodes.only_if(compare(count, ">", index if index >= 0 else -index - 1), part)


@special("list.length")
def _length(call: Call) -> Value:
    value, separator = _split(call, "str.split")
    return Value(nodes.retype(_count(value.term, separator), call.type), call.dtype, value.view)


@special("list.get", options=1)
def _get(call: Call) -> Value:
    (value, separator), (allows_missing,), index = _split(call, "str.split"), call.options, call.constant(1, int)
    refuse_if(abs(index) >= 2**31, "`list.get` with a huge index")
    part = _part(value.term, separator, index)
    is_there = nodes.any_of(nodes.is_valid(part), nodes.is_null(value.term))
    return Value(
        part if allows_missing else nodes.provided(is_there, "an index past a list's end", part),
        pl.String(),
        value.view,
    )


@special("struct.field_by_name", options=1)
def _field(call: Call) -> Value:
    (value, separator), split = _split(call, "str.split_exact", "str.split_n"), call.expr.operands[0]
    refuse_if(not re.fullmatch("field_[0-9]+", call.options[0]), f"the function `{call.name}`")
    index = int(call.options[0].removeprefix("field_"))
    part = _part(value.term, separator, index)
    if split.name == "str.split_n" and index == split.options[0] - 1:
        # The last field has all the rest.
        before = texts.joined(*(it for at in range(index) for it in (_part(value.term, separator, at), separator)))
        part = nodes.only_if(nodes.is_valid(part), texts.after(value.term, texts.characters(before)))
    return Value(part, pl.String(), value.view)
