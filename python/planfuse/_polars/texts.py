"""The nodes for text, in the terms that the string functions and casts are written in."""

from __future__ import annotations

import re

from . import nodes
from .nodes import BOOL, INT64, TEXT, Term


def text(value: Term | str | None) -> Term:
    return value if isinstance(value, Term) else nodes.literal(value, TEXT)


def number(value: Term | int) -> Term:
    return nodes.retype(value, INT64) if isinstance(value, Term) else nodes.literal(value, INT64)


def joined(*parts: Term | str) -> Term:
    given = [text(part) for part in parts if part != ""] or [text("")]
    return given[0] if len(given) == 1 else nodes.call("Concat", TEXT, *given)


def characters(value: Term) -> Term:
    return nodes.call("CharLength", INT64, value)


def octets(value: Term) -> Term:
    return nodes.call("OctetLength", INT64, value)


def after(value: Term, skipped: Term | int, count: Term | int | None = None) -> Term:
    """So many characters, or all the rest, after the first ones. Neither number is negative."""
    start = skipped + 1 if isinstance(skipped, int) else nodes.exact(skipped, "Add", 1, INT64)
    return nodes.call("Substring", TEXT, value, number(start), *([] if count is None else [number(count)]))


def position(value: Term, part: Term | str) -> Term:
    """From 1, or 0 if it does not occur."""
    return nodes.call("Position", nodes.INT32, value, text(part))


def replaced(value: Term, old: Term | str, new: Term | str) -> Term:
    return nodes.call("Replace", TEXT, value, text(old), text(new))


def occurrences(value: Term, part: Term) -> Term:
    """Of a part that is not empty, from the left and without overlaps."""
    removed = nodes.exact(octets(value), "Subtract", octets(replaced(value, part, "")))
    return nodes.exact(removed, "Divide", octets(part))


def repeated(part: str, times: Term) -> Term:
    return nodes.call("Repeat", TEXT, text(part), number(times))


def trimmed(value: Term, unwanted: Term | str, *, start: bool = True, end: bool = True) -> Term:
    return nodes.call({"Trim": {"start": start, "end": end}}, TEXT, value, text(unwanted))


def digits(value: Term, least: int = 1) -> Term:
    return nodes.call({"PadDigits": least}, TEXT, number(value))


def like(value: Term, *pieces: str) -> Term:
    """Whether the text is these pieces with anything between them."""
    return nodes.call("Like", BOOL, value, text("%".join(re.sub(r"[%_\\]", r"\\\g<0>", piece) for piece in pieces)))


def escaped(plain: str) -> str:
    """A regular expression that matches just this."""
    return "".join(it if it.isalnum() else f"\\x{{{ord(it):x}}}" for it in plain)


def is_ascii(value: Term) -> Term:
    return nodes.compare(characters(value), "==", octets(value))
