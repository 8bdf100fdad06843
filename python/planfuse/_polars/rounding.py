"""Divisions and roundings that the nodes lack, since SQL has others."""

from __future__ import annotations

from . import nodes
from .nodes import INT64, Term, compare, exact


def _sign(value: Term) -> Term:
    return nodes.case(compare(value, "<", 0), nodes.literal(-1, INT64), nodes.literal(1, INT64))


def _one_if(condition: Term) -> Term:
    return nodes.cast(condition, INT64)


def _rounded_up(a: Term, b: Term | int) -> Term:
    """Whether truncating the quotient raised it."""
    remainder = exact(a, "Remainder", b)
    if isinstance(b, int):
        return compare(remainder, "<" if b > 0 else ">", 0)
    return nodes.all_of(compare(remainder, "!=", 0), compare(compare(remainder, "<", 0), "!=", compare(b, "<", 0)))


def divide_down(a: Term, b: Term | int) -> Term:
    return exact(exact(a, "Divide", b), "Subtract", _one_if(_rounded_up(a, b)))


def modulo(a: Term, b: Term | int) -> Term:
    """With the sign of `b`."""
    return exact(exact(a, "Remainder", b), "Add", exact(_one_if(_rounded_up(a, b)), "Multiply", b))


def drop_digits(value: Term, digits: int, type: nodes.Type = nodes.WIDE) -> Term:
    """Ties go to even. The type must hold every value of 37 digits."""
    return nodes.call({"DropDigits": digits}, type, value) if digits else nodes.retype(value, type)


def divide_to_even(a: Term, b: Term) -> Term:
    """The nearest integer to the quotient, or the even one of two."""
    quotient, remainder = exact(a, "Divide", b), exact(a, "Remainder", b)
    size = nodes.call("Abs", nodes.WIDE, nodes.retype(b, nodes.WIDE))
    # An odd quotient turns a tie into a win.
    odd = nodes.call("Abs", nodes.WIDE, exact(quotient, "Remainder", 2))
    twice = exact(exact(nodes.call("Abs", nodes.WIDE, remainder), "Multiply", 2), "Add", odd)
    away = exact(_sign(a), "Multiply", _sign(b))
    return exact(quotient, "Add", exact(_one_if(compare(twice, ">", size)), "Multiply", away))


def round_to_even(value: Term) -> Term:
    """Of a float."""
    nearest = nodes.math("Round", value)
    is_tie = compare(nodes.call("Abs", value.type, nodes.ieee(nearest, "Subtract", value)), "==", 0.5)
    return nodes.case(
        is_tie, nodes.ieee(nodes.math("Round", nodes.ieee(value, "Multiply", 0.5)), "Multiply", 2.0), nearest
    )
