"""Casts to and from text."""

from __future__ import annotations

from . import dtypes, nodes
from .dtypes import DType, kind
from .frame import Value
from .nodes import TEXT, Term
from .refusal import Refusal


def convert(value: Value, to: DType, is_strict: bool) -> Term:
    if kind(to) == "String" and dtypes.is_integer(value.dtype):
        return nodes.call("Print", TEXT, value.term)
    raise Refusal(f"a cast from {kind(value.dtype)} to {kind(to)}")
