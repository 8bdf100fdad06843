"""planfuse's nodes as Python objects, and the JSON that the compiler reads them from.

`compiler/src/node/op.rs` says what each operator means. Nothing here knows Polars.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True)
class Type:
    name: str
    precision: int = 0
    scale: int = 0
    unit: str = ""

    @property
    def is_float(self) -> bool:
        return self.name.startswith("Float")

    @property
    def is_string(self) -> bool:
        return self.name in ("Text", "Binary")

    def encoded(self) -> object:
        if self.name == "Decimal":
            return {"Decimal": {"precision": self.precision, "scale": self.scale}}
        return {"Timestamp": self.unit} if self.unit else self.name

    def arrow(self) -> str:
        """The usual Arrow type, as the `arrow` crate spells it."""
        if self.name == "Decimal":
            return f"Decimal128({self.precision}, {self.scale})"
        if self.unit:
            return f"Timestamp({self.unit}, None)"
        renamed = {"Bool": "Boolean", "Date": "Date32", "Text": "Utf8View", "Binary": "BinaryView"}
        return renamed.get(self.name, self.name)


BOOL, INT32, INT64, UINT32 = Type("Bool"), Type("Int32"), Type("Int64"), Type("UInt32")
FLOAT32, FLOAT64, DATE, TEXT = Type("Float32"), Type("Float64"), Type("Date"), Type("Text")
# Holds any sum or product of two 64-bit integers. Kernels still use the narrowest register that the ranges allow.
WIDE = Type("Decimal", 38)

Constant = int | float | str | bytes | None


class Node:
    """A step, in the form that `compiler/src/frontend/steps.rs` reads, and its operands."""

    __slots__ = ("operands", "step")

    def __init__(self, step: object, operands: Sequence[Node] = ()) -> None:
        self.step, self.operands = step, operands


class Term(Node):
    """An expression."""

    __slots__ = ("type", "waits")

    def __init__(self, step: object, operands: Sequence[Term], type: Type) -> None:
        self.step, self.operands, self.type = step, operands, type
        # The columns that it uses which a frame has promised, and perhaps not yet computed.
        self.waits: frozenset[Column] = _NOTHING
        for operand in operands:
            if operand.waits:
                self.waits |= operand.waits


class Column(Term):
    """A column is known by its identity, and gets its id when the plan is written."""

    __slots__ = ("name",)

    def __init__(self, name: str, type: Type) -> None:
        super().__init__({"Op": {"Column": self}}, (), type)
        self.name = name

    def twin(self) -> Column:
        return Column(self.name, self.type)


class Ordinal(Column):
    """Numbers rows, and is never NULL."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__("row", INT64)

    def twin(self) -> Column:
        return Ordinal()


_NOTHING: frozenset[Column] = frozenset()


class Key(NamedTuple):
    column: Column
    descending: bool = False
    nulls_first: bool = False

    def flipped(self) -> Key:
        return Key(self.column, not self.descending, not self.nulls_first)

    def direction(self) -> object:
        return {"descending": self.descending, "nulls_first": self.nulls_first}


def term(op: object, type: Type, *operands: Term) -> Term:
    return Term({"Op": op}, operands, type)


def relation(op: object, *operands: Node) -> Node:
    return Node({"Op": op}, operands)


def literal(value: Constant, type: Type) -> Term:
    """An exact value is given as its underlying integer."""
    encoded: object
    if value is None:
        encoded = "Null"
    elif isinstance(value, (str, bytes)):
        encoded = {"Bytes": list(value.encode() if isinstance(value, str) else value)}
    elif type.is_float:
        encoded = {"Float": struct.unpack("Q", struct.pack("d", _single(value) if type == FLOAT32 else value))[0]}
    else:
        encoded = {"Exact": int(value)}
    return term({"Literal": {"ty": type, "value": encoded}}, type)


def _single(value: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return value * float("inf")


TRUE, FALSE = literal(1, BOOL), literal(0, BOOL)


def _operand(value: Term | Constant, like: Term) -> Term:
    """A constant beside an exact term counts as its underlying integer, and need not fit its type."""
    if isinstance(value, Term):
        return value
    if isinstance(value, int) and not like.type.is_float:
        return literal(value, INT64 if abs(value) < 2**63 else WIDE)
    return literal(value, like.type)


def call(function: object, type: Type, *operands: Term) -> Term:
    return term({"Call": [function, type]}, type, *operands)


def sql(text: str, type: Type, *operands: Term) -> Term:
    """A scalar expression of planfuse's SQL, in which the operands are `a`, `b` and so on. No user's text goes in it."""
    return Term({"Sql": {"text": text, "types": [it.type.arrow() for it in operands], "result": type}}, operands, type)


def matches(text: Term, pattern: str) -> Term:
    return Term({"Matches": pattern}, (text,), BOOL)


def cast(value: Term, type: Type) -> Term:
    return value if value.type == type else term({"Cast": type}, type, value)


def exact(a: Term, operation: str, b: Term | int, type: Type = WIDE) -> Term:
    """Add, Subtract, Multiply, Divide or Remainder, on underlying integers. Fails unless the result fits."""
    return term({"Arithmetic": [operation, type]}, type, a, _operand(b, a))


def retype(value: Term, type: Type) -> Term:
    """The same underlying integer in another exact type. Fails unless it fits."""
    return value if value.type == type else exact(value, "Add", 0, type)


def wrap(value: Term, type: Type) -> Term:
    """Keeps the low bits. A wide type is not wrapped to, and fails unless the value fits."""
    return retype(value, type) if type in (value.type, WIDE) else call("Wrap", type, value)


def ieee(a: Term, operation: str, b: Term | float) -> Term:
    return call({"Ieee": operation}, a.type, a, _operand(b, a))


def to_float(value: Term, type: Type = FLOAT64) -> Term:
    return call("IeeeNarrow", type, value) if (value.type, type) == (FLOAT64, FLOAT32) else cast(value, type)


def math(function: str, *operands: Term) -> Term:
    """A function of C's library, worked out in doubles and given in the type of its first operand."""
    return to_float(call({"IeeeMath": function}, FLOAT64, *map(to_float, operands)), operands[0].type)


_COMPARISONS = {
    "==": "Equal",
    "!=": "NotEqual",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "same": "Same",
}


def compare(a: Term, comparison: str, b: Term | Constant) -> Term:
    return term({"Compare": _COMPARISONS[comparison]}, BOOL, a, _operand(b, a))


def all_of(*conditions: Term | None) -> Term:
    given = [condition for condition in conditions if condition is not None]
    return given[0] if len(given) == 1 else term("And", BOOL, *given)


def any_of(*conditions: Term) -> Term:
    return term("Or", BOOL, *conditions)


def negated(condition: Term) -> Term:
    return term("Not", BOOL, condition)


def is_null(value: Term) -> Term:
    return term("IsNull", BOOL, value)


def is_valid(value: Term) -> Term:
    return negated(is_null(value))


def is_nan(value: Term) -> Term:
    return compare(value, "==", float("nan"))


def is_finite(value: Term) -> Term:
    return compare(call("Abs", value.type, value), "<", float("inf"))


def is_true(condition: Term) -> Term:
    return coalesce(condition, FALSE)


def case(*arms: Term) -> Term:
    """Conditions and their values in turn, and last the value otherwise."""
    return arms[0] if len(arms) == 1 else term("Case", arms[-1].type, *arms)


def coalesce(*values: Term) -> Term:
    return values[0] if len(values) == 1 else term("Coalesce", values[0].type, *values)


def only_if(condition: Term | None, value: Term) -> Term:
    return value if condition is None else case(condition, value, literal(None, value.type))


def require(condition: Term, complaint: str) -> Term:
    """True, unless the condition is NULL. The query fails with the complaint if it is false."""
    return call("Require", BOOL, literal(complaint, TEXT), condition)


def provided(condition: Term, complaint: str, value: Term) -> Term:
    """The value. The query fails with the complaint where the condition is false."""
    holds = require(coalesce(condition, TRUE), complaint)
    return case(holds, value, literal("" if value.type.is_string else 0, value.type))


def aggregation(function: str, type: Type, value: Term | None, *, distinct: bool = False) -> Term:
    op = {"Aggregation": {"function": function, "distinct": distinct, "ty": type}}
    return term(op, type) if value is None else term(op, type, value)


def _definitions(items: Iterable[tuple[Column, Term]]) -> Node:
    return relation("List", *(relation({"Define": column}, value) for column, value in items))


def renames(pairs: Iterable[tuple[Column, Column]]) -> object:
    return [{"from": old, "to": new} for old, new in pairs]


def mapped(rows: Node, items: Iterable[tuple[Column, Term]]) -> Node:
    return relation("Map", rows, _definitions(items))


def aggregated(rows: Node, keys: Sequence[Column], items: Iterable[tuple[Column, Term]]) -> Node:
    return relation({"Aggregate": {"keys": keys}}, rows, _definitions(items))


def one_row() -> Node:
    return relation({"Values": {"columns": [], "rows": [[]]}})


def document(root: Node) -> str:
    """Equal plans give equal text."""
    positions: dict[int, int] = {}
    steps: list[object] = []
    stack = [root]
    while stack:
        node = stack[-1]
        missing = [operand for operand in node.operands if id(operand) not in positions]
        if missing:
            stack += missing
        elif id(stack.pop()) not in positions:
            positions[id(node)] = len(steps)
            steps.append((node.step, [positions[id(operand)] for operand in node.operands]))

    ids: dict[Column, int] = {}

    def encode(item: Any) -> object:
        return ids.setdefault(item, len(ids)) if isinstance(item, Column) else item.encoded()

    encoder = json.JSONEncoder(default=encode, check_circular=False, separators=(",", ":"))
    written = encoder.encode(steps)
    return f'{{"steps":{written},"columns":{encoder.encode([(it.name, it.type) for it in ids])}}}'
