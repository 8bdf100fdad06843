"""Walks Polars' relations, and gathers all the reasons for which it cannot translate them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import polars as pl

from . import dtypes
from .basics import stand_in
from .frame import Frame
from .reader import Expr, Reader
from .refusal import Refusal, refuse_if
from .scope import Scope
from .tables import Tables

# It gets the relation's number, Polars' view of it, and its inputs.
Translator = Callable[["Walk", int, Any, list[Frame]], Frame]
T = TypeVar("T", bound=Translator)

RELATIONS: dict[str, Translator] = {}
# These are cheaper to work out again, under the filters of each use, than to keep.
_CHEAP = ("Scan", "DataFrameScan", "SimpleProjection", "Select", "HStack", "Filter", "Cache")


def translates(name: str) -> Callable[[T], T]:
    def register(translator: T) -> T:
        RELATIONS[name] = translator
        return translator

    return register


class Walk:
    def __init__(self, reader: Reader) -> None:
        self.reader, self.tables = reader, Tables()
        self.refusals: list[Refusal] = []
        self.has_join, self.cells_in_memory = False, 0
        self._shared: dict[int, Frame] = {}

    def scope(self, frame: Frame, relation: int) -> Scope:
        return Scope(self.reader, self.tables, frame, relation)

    def expressions(self, items: Iterable[Any]) -> list[Expr]:
        return [self.reader.expression(item.node) for item in items]

    def frame(self, node: int) -> Frame:
        schema, inputs = self.reader.schema(node), None
        try:
            view = self.reader.relation(node)
            name = type(view).__name__
            if name == "Cache":
                return self._cached(view)
            inputs = [self.frame(child) for child in self.reader.inputs(node)]
            refuse_if(name not in RELATIONS, f"Polars' {name} node")
            frame = RELATIONS[name](self, node, view, inputs)
            _conform(frame, schema, name)
        except Refusal as refusal:
            for child in self.reader.inputs(node) if inputs is None else ():
                self.frame(child)
            self.refusals.append(refusal)
            return stand_in(schema)
        return frame

    def _cached(self, view: Any) -> Frame:
        if view.id_ not in self._shared:
            if self._is_cheap(view.input):
                return self.frame(view.input)
            self._shared[view.id_] = self.frame(view.input)
            # Even where Polars promises no order, it gives every use the same one.
            self._shared[view.id_].sequence()
        return self._shared[view.id_].copy()

    def _is_cheap(self, node: int) -> bool:
        try:
            return type(self.reader.relation(node)).__name__ in _CHEAP and all(
                map(self._is_cheap, self.reader.inputs(node))
            )
        except Refusal:
            return False


def _conform(frame: Frame, schema: dict[str, dtypes.DType], relation: str) -> None:
    """Keeps the columns that Polars expects, which checks the translation too."""
    for name, dtype in schema.items():
        value = frame.columns.get(name)
        # Polars 1.44 declares some quotients with the precision of an operand, but gives them the full one.
        is_widened = value and dtypes.kind(dtype) == "Decimal" and value.dtype == pl.Decimal(38, dtype.scale)
        if value is None or value.dtype != dtype and not is_widened:
            raise Refusal(f"a column of type {dtypes.kind(dtype)} from this {relation} node")
    frame.columns = {name: frame.columns[name] for name in schema}
