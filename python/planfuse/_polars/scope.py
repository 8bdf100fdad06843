"""Evaluates Polars' expressions over a frame, and has what functions are made of: totals, windows and views."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from . import dtypes, nodes
from .dtypes import DType
from .frame import ALL_ROWS, EDGE, WHOLE, Bounds, Frame, Value, View, expect_key, rows_away
from .nodes import INT64, Column, Key, Ordinal, Term
from .reader import Expr, Reader, series_of
from .refusal import Refusal, refuse_if
from .tables import Tables

Handler = Callable[["Call"], Term | Value]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Function:
    handler: Handler
    options: int
    # An aggregate gives a scalar of series, and an elementwise function a scalar of scalars.
    shape: str
    # How many of the first operands are series or scalars to evaluate. The handler sees to the rest.
    evaluated: int | None
    takes_opaque: bool


FUNCTIONS: dict[str, Function] = {}


def _register(shape: str) -> Callable[..., Callable[[H], H]]:
    def register(
        *names: str, options: int = 0, evaluated: int | None = None, takes_opaque: bool = False
    ) -> Callable[[H], H]:
        def add(handler: H) -> H:
            FUNCTIONS.update(dict.fromkeys(names, Function(handler, options, shape, evaluated, takes_opaque)))
            return handler

        return add

    return register


# Each takes Polars' names for a function, and the number of its options. Any other number is refused.
elementwise, aggregate, sequential, special = map(_register, ("elementwise", "aggregate", "sequential", "special"))


class Call:
    """One use of a function."""

    def __init__(self, scope: Scope, expr: Expr, values: list[Value], view: View | None) -> None:
        self.scope, self.expr, self.values, self._view = scope, expr, values, view
        self.name, self.options = expr.name, expr.options
        self.terms = [value.term for value in values]

    @property
    def view(self) -> View:
        """Of the operands, for a function that is not elementwise."""
        assert self._view is not None
        return self._view

    @functools.cached_property
    def dtype(self) -> DType:
        """Of the result, as Polars has it."""
        return self.scope.reader.dtype(self.expr, self.scope.relation)

    @property
    def type(self) -> nodes.Type:
        return dtypes.held_as(self.dtype)

    def kind(self, operand: int = 0) -> str:
        return dtypes.kind(self.values[operand].dtype)

    def is_constant(self, operand: int) -> bool:
        return self.expr.operands[operand].name == "lit" and series_of(self.expr.operands[operand]) is None

    def constant(self, operand: int, *types: object) -> Any:
        """The value of an operand that must be a literal of one of these Python types."""
        refuse_if(not self.is_constant(operand), f"`{self.name}` with an argument that is not a literal")
        value = self.expr.operands[operand].options[0]
        refuse_if(type(value) not in types, f"`{self.name}` with an argument of type {type(value).__name__}")
        return value

    def expect(self, holds: object) -> None:
        """Refuses the operands' types unless this holds."""
        if not holds:
            raise Refusal(f"`{self.name}` of {' and '.join(value.described() for value in self.values)}")

    def expect_arguments(self, holds: object) -> None:
        """As `expect`, where the types are not at fault, but an option, a literal or which operands are scalars."""
        refuse_if(not holds, f"`{self.name}` with these arguments")


class Scope:
    """The groups of a frame. Without keys, all its rows are one."""

    def __init__(
        self,
        reader: Reader,
        tables: Tables,
        frame: Frame,
        relation: int,
        keys: Iterable[Column] = (),
        root: View = ALL_ROWS,
    ) -> None:
        self.reader, self.tables, self.frame, self.relation = reader, tables, frame, relation
        self.keys = tuple(dict.fromkeys(keys))
        # That of a plain column.
        self.root = root
        # If it is a list, scalars are for the finished groups, and it has their aggregates. Otherwise they are on each row.
        self.finished: list[tuple[Column, Term]] | None = None
        self.rowwise = self
        self._known: dict[object, Any] = {}

    def within(self, keys: Iterable[Column], root: View) -> Scope:
        return Scope(self.reader, self.tables, self.frame, self.relation, (*self.keys, *keys), root)

    def finishing(self) -> Scope:
        scope = self.within((), self.root)
        scope.finished, scope.rowwise = [], self
        return scope

    def partition(self) -> tuple[Column, ...]:
        """The keys, for a function that finds the other rows of a group by itself."""
        return self.keys

    def is_scalar(self, expr: Expr) -> bool:
        if ("scalar", expr) not in self._known:
            shape = FUNCTIONS[expr.name].shape if expr.name in FUNCTIONS else "sequential"
            if expr.name == "lit":
                answer = series_of(expr) is None
            elif expr.name == "is_in":
                answer = self.is_scalar(expr.operands[0])
            elif shape == "elementwise":
                answer = all(map(self.is_scalar, expr.operands[: FUNCTIONS[expr.name].evaluated]))
            else:
                answer = shape == "aggregate" or expr.name == "len"
            self._known["scalar", expr] = answer
        return bool(self._known["scalar", expr])

    def evaluate(self, expr: Expr) -> Value:
        if expr not in self._known:
            try:
                self._known[expr] = self._apply(expr)
            except Refusal as refusal:
                self._known[expr] = refusal
        outcome: Value | Refusal = self._known[expr]
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def evaluate_all(self, exprs: Iterable[Expr]) -> list[Value]:
        """Its refusal has the reasons of all."""
        values, refusals = [], []
        for expr in exprs:
            try:
                values.append(self.evaluate(expr))
            except Refusal as refusal:
                refusals.append(refusal)
        if refusals:
            raise Refusal.of_all(refusals)
        return values

    def _apply(self, expr: Expr) -> Value:
        if expr.name == "refused":
            raise Refusal(*expr.options)
        function = FUNCTIONS.get(expr.name)
        if function is None or len(expr.options) != function.options:
            unknown = Refusal(f"the function `{expr.name}`" + (" with these options" if function else ""))
            try:
                self.rowwise.evaluate_all(it for it in expr.operands if it.name != "lit")
            except Refusal as refusal:
                raise Refusal.of_all([refusal, unknown]) from None
            raise unknown
        if function.shape == "special":
            call = Call(self, expr, [], None)
        else:
            is_elementwise = function.shape == "elementwise"
            values = (self if is_elementwise else self.rowwise).evaluate_all(expr.operands[: function.evaluated])
            refuse_if(not is_elementwise and values[0].view is None, f"`{expr.name}` of a scalar")
            view = next((value.view for value in values if value.view), None)
            call = Call(self, expr, [self.aligned(value, view) for value in values] if view else values, view)
            call.expect(all(value.origin is None for value in values[function.takes_opaque :]))
        result = function.handler(call)
        if isinstance(result, Term):
            call.expect(result.type == call.type)
            result = Value(result, call.dtype, call._view)
        return replace(result, view=None) if function.shape == "aggregate" else result

    def aligned(self, value: Value, view: View) -> Value:
        """The same series, with its values moved to the rows that another view has at their positions."""
        if value.view is None or value.view == view:
            return value
        refuse_if(value.view.mask is not view.mask, "series of different lengths side by side")
        return replace(value, term=self.at(value.term, value.view, self.position(view)), view=view)

    def total(self, function: str, type: nodes.Type, value: Term | None, view: View, *, distinct: bool = False) -> Term:
        """Count, Sum, Min or Max of the group's values that are not NULL, or the count of its rows."""
        key = (function, type, value, view.mask, distinct)
        if key not in self._known:
            value = nodes.only_if(view.mask, value or nodes.TRUE) if view.mask else value
            aggregation = nodes.aggregation(function, type, value, distinct=distinct)
            if self.finished is None:
                self._known[key] = self.frame.total(self.keys, aggregation)
            else:
                self._known[key] = Column(function.lower(), type)
                self.finished.append((self._known[key], aggregation))
        total: Term = self._known[key]
        return total

    def count(self, view: View, value: Term | None = None) -> Term:
        return self.total("Count", INT64, value, view)

    def pick(self, value: Term, condition: Term, view: View) -> Term:
        """The value on the group's one row that meets the condition, or NULL if there is none."""
        return self.total("Max", value.type, nodes.only_if(condition, value), view)

    def order(self, view: View) -> tuple[Key, ...]:
        ties = self.frame.sequence()
        return (*view.keys, *(key.flipped() if view.backwards else key for key in ties))

    def window(
        self, function: object, type: nodes.Type, view: View, bounds: Bounds = WHOLE, order: Sequence[Key] | None = None
    ) -> Term:
        """Over the rows of the view. The others are partitions of their own."""
        partition = (*self.keys, view.mask) if view.mask else self.keys
        return self.frame.window(partition, self.order(view) if order is None else order, function, type, bounds)

    def position(self, view: View) -> Term:
        """Of each row in its group, from 0."""
        known = self.rowwise._known
        if ("position", view) not in known:
            if view == View() and not self.keys:
                known["position", view] = self.frame.positions()
            else:
                known["position", view] = self.window({"Count": None}, INT64, view, (EDGE, rows_away(-1)))
        position: Term = known["position", view]
        return position

    def is_first(self, view: View) -> Term:
        """Whether a row is its group's first. Where one ordinal orders the rows, that takes no sort."""
        order = self.order(view)
        if len(order) != 1 or not isinstance(order[0].column, Ordinal):
            return nodes.compare(self.position(view), "==", 0)
        first = self.rowwise.total("Max" if order[0].descending else "Min", INT64, order[0].column, view)
        return nodes.compare(order[0].column, "==", first)

    def at(self, value: Term, view: View, position: Term) -> Term:
        """The value at a position of the row's group. It is NULL past the end, and the position is not negative."""
        number = {"Column": self.frame.column(nodes.exact(position, "Add", 1, INT64))}
        nth = {"value": self.frame.column(value), "number": number, "skips_nulls": False}
        return self.window({"Nth": nth}, value.type, view)

    def narrowed(self, view: View, condition: Term) -> View:
        """Only the rows on which the condition is true."""
        known = self.rowwise._known
        if (view.mask, condition) not in known:
            known[view.mask, condition] = self.frame.column(nodes.is_true(nodes.all_of(view.mask, condition)), "kept")
        return replace(view, mask=known[view.mask, condition])

    def sorted(self, view: View, keys: Iterable[tuple[Term, bool, bool]]) -> View:
        """By values, each with whether it descends and whether its NULLs come last. Ties keep their order."""
        first = tuple(Key(self.frame.column(term, "key"), descending, not last) for term, descending, last in keys)
        return replace(view, keys=first + view.keys)

    def full_length(self, exprs: Iterable[Expr]) -> list[Value]:
        """Values for each of the frame's rows, which planfuse can compare."""
        values = [self.aligned(value, self.root) for value in self.evaluate_all(exprs)]
        for value in values:
            expect_key(value)
        return values
