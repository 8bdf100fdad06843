"""Polars' functions that look for something in a string."""

from __future__ import annotations

import re

from . import nodes, texts
from .nodes import BOOL, Term, compare
from .scope import Call, elementwise

# One character of a regular expression that stands for itself.
_PLAIN = r"(?:[^\\.+*?()|\[\]{}^$]|\\[\\.+*?()|\[\]{}^$#&~-])"
_CHAIN = re.compile(rf"(\^?)((?:{_PLAIN}|\.\*)*)(\$?)")


def strings_of(call: Call, count: int | None = None) -> list[Term]:
    """The first operands, which must be strings."""
    call.expect(all(call.kind(at) == "String" for at in range(len(call.terms[:count]))))
    return call.terms[:count]


def known_text(call: Call, operand: int) -> str | None:
    """The operand's value, if it is a literal string."""
    value = call.expr.operands[operand].options[0] if call.is_constant(operand) else None
    return value if isinstance(value, str) else None


def plain_text(pattern: str) -> str | None:
    """The only text that a regular expression matches, if it is written without operators."""
    return re.sub(r"\\(.)", r"\1", pattern) if re.fullmatch(f"{_PLAIN}*", pattern) else None


def has_affix(call: Call, *, at_start: bool) -> Term:
    (text, part), known = strings_of(call), known_text(call, 1)
    if known is None:
        return nodes.sql("starts_with(a, b)" if at_start else "ends_with(a, b)", BOOL, text, part)
    return texts.like(text, known, "") if at_start else texts.like(text, "", known)


@elementwise("str.starts_with", "str.ends_with")
def _has_affix(call: Call) -> Term:
    return has_affix(call, at_start=call.name == "str.starts_with")


def _matches(text: Term, pattern: str) -> Term:
    """`Like` is much faster than an automaton, so it does the work for literals that are joined by `.*`."""
    chain = _CHAIN.fullmatch(pattern)
    if chain is None:
        return nodes.matches(text, pattern)
    start, body, end = chain.groups()
    pieces = [""]
    for token in re.findall(rf"{_PLAIN}|\.\*", body):
        if token == ".*":
            pieces.append("")
        else:
            pieces[-1] += token[-1]
    roughly = texts.like(text, *([] if start else [""]), *pieces, *([] if end else [""]))
    # A dot does not match a newline, which `Like` cannot say.
    return roughly if len(pieces) == 1 else nodes.all_of(roughly, nodes.matches(text, pattern))


@elementwise("str.contains", options=2)
def _contains(call: Call) -> Term:
    (text, part), known, (is_literal, _) = strings_of(call), known_text(call, 1), call.options
    if not is_literal:
        return _matches(text, call.constant(1, str))
    return compare(texts.position(text, part), ">", 0) if known is None else texts.like(text, "", known, "")
