"""Polars' functions that look for something in a string."""

from __future__ import annotations

import functools
import re
import string

import polars as pl

from . import nodes, probes, texts
from .nodes import BOOL, Term, compare, exact
from .reader import series_of
from .refusal import refuse_if
from .scope import Call, elementwise

# One character of a regular expression that stands for itself.
_PLAIN = r"(?:[^\\.+*?()|\[\]{}^$]|\\[\\.+*?()|\[\]{}^$#&~-])"
# A class that only lists a few characters, such as `[$,]`.
_LISTED = re.compile(r"\[((?:[^\\\[\]^&~\n-]|\\[\\.+*?()|\[\]{}^$#&~-]){1,16})\]\+?")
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


@elementwise("str.contains_any", options=1, evaluated=1)
def _contains_any(call: Call) -> Term:
    (text,), (ignores_case,), listed = strings_of(call), call.options, call.expr.operands[1]
    series = series_of(listed.operands[0] if listed.name == "implode" else listed)
    if series is None:
        parts = call.constant(1, list)
    else:
        lists = [series.to_list()] if listed.name == "implode" else series.to_list()
        parts = lists[0] if len(lists) == 1 else None
    is_plain = isinstance(parts, list) and parts and all(isinstance(part, str) for part in parts)
    refuse_if(not is_plain, "`str.contains_any` with other than a list of strings")

    def one(letter: str) -> str:
        return f"(?i-u:{letter})" if ignores_case and letter in string.ascii_letters else texts.escaped(letter)

    return nodes.matches(text, "|".join("".join(map(one, part)) for part in parts))


def _sought(call: Call, is_literal: bool) -> Term:
    """The second operand as plain text."""
    if is_literal:
        return call.terms[1]
    plain = plain_text(call.constant(1, str))
    refuse_if(plain is None, f"`{call.name}` with a regular expression")
    return texts.text(plain)


def _not_empty(part: Term) -> Term:
    """Polars finds an empty string between all characters."""
    return nodes.provided(compare(part, "!=", ""), "an empty string to count or to replace", part)


@functools.cache
def _finds_bytes() -> bool:
    return bool(probes.ask(pl.lit("éa").str.find("a"))[0] == 2)


@elementwise("str.find", options=2)
def _find(call: Call) -> Term:
    text, _ = strings_of(call)
    before = exact(texts.position(text, _sought(call, call.options[0])), "Subtract", 1)
    place = texts.octets(texts.after(text, 0, before)) if _finds_bytes() else before
    return nodes.only_if(compare(before, ">=", 0), nodes.retype(place, call.type))


@elementwise("str.count_matches", options=1)
def _count_matches(call: Call) -> Term:
    (text, _), part = strings_of(call), _not_empty(_sought(call, call.options[0]))
    refuse_if(call.values[0].view is None and call.values[1].view, "`str.count_matches` of a scalar with a series")
    return nodes.retype(texts.occurrences(text, part), call.type)


@elementwise("str.replace", options=2)
def _replace(call: Call) -> Term:
    (text, _, new), (times, is_literal) = strings_of(call), call.options
    refuse_if(not known_text(call, 1), "`str.replace` of what is empty or not a literal")
    refuse_if(times == 0 or times > 1, "`str.replace` of a number of matches other than one")
    refuse_if(call.values[0].view is None and call.values[2].view, "`str.replace` in a scalar by a series")
    removes_all = times < 0 and known_text(call, 2) == ""
    if removes_all and not is_literal and (listed := _LISTED.fullmatch(call.constant(1, str))):
        for character in re.findall(r"\\?(.)", listed[1]):
            text = texts.replaced(text, character, "")
        return text
    old = _sought(call, is_literal)
    has_no_group = None if is_literal else nodes.negated(texts.like(new, "", "$", ""))
    new = nodes.provided(
        nodes.all_of(nodes.is_valid(new), has_no_group), "a replacement that is NULL or has a `$`", new
    )
    if times < 0:
        return texts.replaced(text, old, new)
    before = exact(texts.position(text, old), "Subtract", 1)
    rest = texts.after(text, exact(before, "Add", texts.characters(old)))
    return nodes.case(compare(before, ">=", 0), texts.joined(texts.after(text, 0, before), new, rest), text)
