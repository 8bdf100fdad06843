"""A relation under construction, with Polars' named columns and its order of rows.

An order is a list of keys, which cost nothing until a slice, a window or the result looks at them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from . import nodes
from .dtypes import DType, described
from .nodes import Column, Key, Node, Ordinal, Term
from .refusal import Refusal

# The ends of a window's frame.
EDGE = "Unbounded"
WHOLE = (EDGE, EDGE)
Bounds = tuple[object, object]


def rows_away(rows: int) -> object:
    return {"Rows": rows}


@dataclass(frozen=True)
class View:
    """Which of a frame's rows a series has, and in what order. Filtering or sorting a series moves no row."""

    mask: Column | None = None
    # Ties are in the frame's order, or its reverse.
    keys: tuple[Key, ...] = ()
    backwards: bool = False

    def reversed(self) -> View:
        return View(self.mask, tuple(key.flipped() for key in self.keys), not self.backwards)


ALL_ROWS = View()


@dataclass(frozen=True)
class Value:
    term: Term
    dtype: DType
    # None for a scalar, of which a group has one.
    view: View | None = ALL_ROWS
    # Values that planfuse cannot hold, such as lists, stay in this series, and the term is a position in it.
    origin: pl.Series | None = field(default=None, compare=False)

    def described(self) -> str:
        """Its type, for a refusal."""
        return described(self.dtype, is_held=self.origin is None)


def expect_key(value: Value) -> None:
    """Refuses a value that planfuse cannot compare, since it has only its position."""
    if value.origin is not None:
        raise Refusal(f"a key of type {value.described()}")


class Frame:
    def __init__(self, node: Node, order: Sequence[Key] = (), *, is_total: bool = False) -> None:
        self._node = node
        # Each term is a column.
        self.columns: dict[str, Value] = {}
        self.order = tuple(order)
        # Whether no two rows tie under the order.
        self.is_total = is_total
        self.height: int | None = None
        # Numbers the rows from 0 without a gap.
        self.numbers: Column | None = None
        # Calls wait here, so that those over the same groups or in the same order share one pass.
        self._totals: dict[tuple[Column, ...], list[tuple[Column, Term]]] = {}
        self._windows: dict[tuple[tuple[Column, ...], tuple[Key, ...]], list[object]] = {}
        self._promised: set[Column] = set()
        self._computed: dict[Term, Column] = {}

    @staticmethod
    def single_row(node: Node) -> Frame:
        frame = Frame(node, is_total=True)
        frame.height = 1
        return frame

    @property
    def node(self) -> Node:
        self._keep_promises()
        return self._node

    @node.setter
    def node(self, node: Node) -> None:
        self._node = node

    def column(self, term: Term, name: str = "value") -> Column:
        if self._promised and not self._promised.isdisjoint(term.waits):
            self._keep_promises()
        if isinstance(term, Column):
            return term
        if term not in self._computed:
            self._computed[term] = Column(name, term.type)
            self._node = nodes.mapped(self._node, [(self._computed[term], term)])
        return self._computed[term]

    def named(self, values: Iterable[tuple[str, Value]]) -> dict[str, Value]:
        """The values as columns."""
        columns, definitions = {}, []
        for name, value in values:
            column = value.term if isinstance(value.term, Column) else Column(name, value.term.type)
            if column is not value.term:
                definitions.append((column, value.term))
            columns[name] = Value(column, value.dtype, origin=value.origin)
        self.node = nodes.mapped(self.node, definitions) if definitions else self.node
        return columns

    def keep(self, condition: Term) -> None:
        self.node = nodes.relation("Filter", self.node, condition)
        self.height = self.numbers = None

    def sort(self, keys: Sequence[Key]) -> None:
        """Ties keep their order."""
        self.order, self.numbers = _distinct((*keys, *self.order)), None

    def reverse(self) -> None:
        self.order, self.numbers = tuple(key.flipped() for key in self.order), None

    def sequence(self) -> tuple[Key, ...]:
        """The order, with its ties settled once and for all."""
        if not self.is_total:
            self.positions()
        return self.order

    def ordinal(self) -> Column:
        """An Int64 that rises from row to row."""
        return self.plain_ordinal() or self.positions()

    def plain_ordinal(self) -> Column | None:
        key = self.order[0] if self.is_total and len(self.order) == 1 else None
        return key.column if key and key == Key(key.column) and isinstance(key.column, Ordinal) else None

    def positions(self) -> Column:
        if self.numbers is None:
            if self.order:
                self._number(0, None)
            else:
                self._ordered_by(Ordinal())
                self.node = _window(self.node, (), (), self.order[0].column, [])
        assert self.numbers is not None
        return self.numbers

    def _ordered_by(self, numbers: Column) -> None:
        self.order, self.is_total, self.numbers = (Key(numbers),), True, numbers

    def _number(self, offset: int, length: int | None) -> None:
        keys = (nodes.relation({"SortKey": key.direction()}, key.column) for key in self.order)
        op = {"Sort": {"ordinal": (ordinal := Ordinal()), "slice": {"offset": offset, "fetch": length}}}
        self.node = nodes.relation(op, self.node, nodes.relation("List", *keys))
        self._ordered_by(ordinal)

    def slice(self, offset: int, length: int | None) -> None:
        """A negative offset counts from the end."""
        if offset < 0:
            skipped = 0 if length is None else max(-offset - length, 0)
            self.reverse()
            self.slice(skipped, -offset - skipped)
            self.reverse()
            return
        ordinal = self.plain_ordinal()
        if ordinal or not self.order:
            op = {"Limit": {"slice": {"offset": offset, "fetch": length}, "order": ordinal}}
            self.node = nodes.relation(op, self.node)
        else:
            self._number(offset, length)
        self.numbers = None if offset else self.numbers
        if self.height is not None:
            self.height = max(self.height - offset, 0) if length is None else min(max(self.height - offset, 0), length)

    def total(self, keys: tuple[Column, ...], aggregation: Term) -> Column:
        """For each row, an aggregate of the rows that have its keys."""
        operands = [self.column(operand) for operand in aggregation.operands if isinstance(operand, Term)]
        column = self._promise("total", aggregation.type)
        self._totals.setdefault(keys, []).append((column, Term(aggregation.step, operands, aggregation.type)))
        return column

    def window(
        self, partition: Sequence[Column], order: Sequence[Key], function: object, type: nodes.Type, bounds: Bounds
    ) -> Column:
        """The function's operands must have come from `column`."""
        column = self._promise("window", type)
        calls = self._windows.setdefault((tuple(dict.fromkeys(partition)), _distinct(order)), [])
        calls.append({"column": column, "function": function, "frame": bounds})
        return column

    def _promise(self, name: str, type: nodes.Type) -> Column:
        column = Column(name, type)
        column.waits = frozenset([column])
        self._promised.add(column)
        return column

    def _keep_promises(self) -> None:
        if not self._promised:
            return
        totals, windows = self._totals, self._windows
        self._totals, self._windows, self._promised = {}, {}, set()
        for keys, items in totals.items():
            used = [operand for _, item in items for operand in item.operands if isinstance(operand, Column)]
            again, twins = self.again([*keys, *used])
            by_id: dict[Any, Column] = twins
            items = [(column, Term(it.step, [by_id[x] for x in it.operands], it.type)) for column, it in items]
            groups = nodes.aggregated(again, [twins[key] for key in keys], items)
            same = nodes.all_of(*(nodes.compare(key, "same", twins[key]) for key in keys))
            self._node = nodes.relation({"Join": "Inner"}, self._node, groups, same)
        for (partition, order), calls in windows.items():
            self._node = _window(self._node, partition, order, Ordinal(), calls)

    def again(self, columns: Iterable[Column]) -> tuple[Node, dict[Column, Column]]:
        """The same rows once more, and the twin there of each column."""
        if self.node.step != "Share":
            self._node = Node("Share", [self._node])
        twins = {column: column.twin() for column in dict.fromkeys(columns)}
        return Node({"Again": nodes.renames(twins.items())}, [self._node]), twins

    def copy(self) -> Frame:
        """Another use of the same rows, in the same order."""
        node, twins = self.again(self.visible())
        copy = Frame(node, self.order, is_total=self.is_total)
        copy.columns, copy.height, copy.numbers = self.columns, self.height, self.numbers
        copy.rename(twins)
        return copy

    def visible(self) -> list[Column]:
        return list(dict.fromkeys([*map(column_of, self.columns.values()), *(key.column for key in self.order)]))

    def rename(self, twins: dict[Column, Column]) -> None:
        self.columns = {name: replace(it, term=twins[column_of(it)]) for name, it in self.columns.items()}
        self.order = tuple(key._replace(column=twins[key.column]) for key in self.order)
        self.numbers, self._computed = self.numbers and twins[self.numbers], {}


def column_of(value: Value) -> Column:
    assert isinstance(value.term, Column)
    return value.term


def _distinct(keys: Iterable[Key]) -> tuple[Key, ...]:
    first: dict[Column, Key] = {}
    for key in keys:
        first.setdefault(key.column, key)
    return tuple(first.values())


def _window(rows: Node, partition: Sequence[Column], order: Sequence[Key], ordinal: Column, calls: object) -> Node:
    keys = [(key.column, key.direction()) for key in order]
    window = {"partition": partition, "order": keys, "ties": None, "ordinal": ordinal, "calls": calls}
    return nodes.relation({"Window": window}, rows)
