"""Polars' functions that measure, cut, join and convert strings."""

from __future__ import annotations

import functools
import itertools

import polars as pl

from . import dtypes, nodes, probes, text_casts, texts
from .casts import convert
from .nodes import INT64, TEXT, Term, compare, exact
from .patterns import has_affix, strings_of
from .refusal import refuse_if
from .scope import Call, elementwise

# No string has so many characters, and sums of such numbers cannot overflow.
_FAR = 2**40
_WHITE_SPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
# All but the letters and signs of the commonest scripts, each of which stands alone.
_MAY_JOIN = r"\r\n|[^\x00-\u02ff\u0370-\u0482\u2010-\u2027\u20a0-\u20bf\u3041-\u3096\u30a0-\u30ff\u4e00-\u9fff]"


def _known_count(call: Call, operand: int) -> int | None:
    """The operand's value, if it is a literal that is neither negative nor huge."""
    value = call.expr.operands[operand].options[0] if call.is_constant(operand) else None
    return value if type(value) is int and 0 <= value <= _FAR else None


def _count(call: Call, operand: int, dtype: type[pl.DataType] = pl.Int64) -> Term:
    value = call.values[operand]
    call.expect(dtypes.is_integer(value.dtype) or call.kind(operand) == "Null")
    return convert(value, dtype())


def _clamped(place: Term) -> Term:
    low, high = nodes.literal(0, INT64), nodes.literal(_FAR, INT64)
    return nodes.case(compare(place, "<", 0), low, compare(place, ">", _FAR), high, nodes.retype(place, INT64))


def _from_either_end(text: Term, place: Term) -> Term:
    """A negative place counts from the end."""
    return nodes.case(compare(place, "<", 0), exact(texts.characters(text), "Add", place), exact(place, "Add", 0))


@elementwise("str.slice")
def _slice(call: Call) -> Term:
    (text,), skipped, count = strings_of(call, 1), _known_count(call, 1), _known_count(call, 2)
    if skipped is not None and (count is not None or call.kind(2) == "Null"):
        return texts.after(text, skipped, count)
    start = _from_either_end(text, _count(call, 1))
    if call.kind(2) == "Null":
        return texts.after(text, _clamped(start))
    end = nodes.coalesce(_clamped(exact(start, "Add", _count(call, 2, pl.UInt64))), texts.number(_FAR))
    return texts.after(text, _clamped(start), exact(end, "Subtract", _clamped(start)))


@elementwise("str.head")
def _head(call: Call) -> Term:
    (text,), count = strings_of(call, 1), _known_count(call, 1)
    return texts.after(text, 0, _clamped(_from_either_end(text, _count(call, 1))) if count is None else count)


@elementwise("str.tail")
def _tail(call: Call) -> Term:
    (text,), count = strings_of(call, 1), _count(call, 1)
    origin = nodes.case(compare(count, "<", 0), texts.number(0), texts.characters(text))
    return texts.after(text, _clamped(exact(origin, "Subtract", count)))


@elementwise("str.concat_horizontal", options=2)
def _concat(call: Call) -> Term:
    (separator, skips_nulls), parts = call.options, [convert(value, pl.String()) for value in call.values]
    call.expect(parts)
    if not skips_nulls:
        return texts.joined(*[it for part in parts for it in (separator, part)][1:])
    # Each part that is there brings a separator, and the first one is cut off.
    whole = texts.joined(*(nodes.coalesce(texts.joined(separator, part), texts.text("")) for part in parts))
    return texts.after(whole, len(separator)) if separator else whole


@elementwise("str.format", options=2)
def _format(call: Call) -> Term:
    template, places = call.options[0].encode(), call.options[1]
    plain = [template[start:end].decode() for start, end in itertools.pairwise([0, *places, len(template)])]
    values = [convert(value, pl.String()) for value in call.values]
    return texts.joined(*itertools.chain(*zip(plain, values)), plain[-1])


@elementwise("str.len_bytes", "str.len_chars")
def _length(call: Call) -> Term:
    measure = texts.octets if call.name == "str.len_bytes" else texts.characters
    return nodes.retype(measure(*strings_of(call)), call.type)


@functools.cache
def _longer_in_capitals() -> str:
    """A class of the characters that become several, but for the common "ß". All are in the first plane."""
    return f"[{''.join(it for it in map(chr, range(0x100, 0x10000)) if len(it.upper()) > 1)}]"


@elementwise("str.lowercase", "str.uppercase")
def _change_case(call: Call) -> Term:
    """The nodes map each character to one other, whatever stands around it."""
    (text,) = strings_of(call)
    if call.name == "str.uppercase":
        node, special, expanded = "Upper", _longer_in_capitals(), texts.replaced(text, "ß", "SS")
    else:
        node, special, expanded = "Lower", "Σ", texts.replaced(text, "İ", "i\u0307")
    is_simple = nodes.negated(nodes.matches(text, special))
    expanded = nodes.provided(is_simple, "a letter with special rules for its case", expanded)
    return nodes.call(node, TEXT, nodes.case(texts.is_ascii(text), text, expanded))


@elementwise("str.reverse")
def _reverse(call: Call) -> Term:
    """Polars keeps together what is seen as one character."""
    (text,) = strings_of(call)
    is_simple = nodes.negated(nodes.matches(text, _MAY_JOIN))
    return nodes.provided(
        is_simple, "characters to reverse that may belong together", nodes.call("Reverse", TEXT, text)
    )


@elementwise("str.strip_chars", "str.strip_chars_start", "str.strip_chars_end")
def _strip_chars(call: Call) -> Term:
    call.expect(call.kind(0) == "String" and call.kind(1) in ("String", "Null"))
    unwanted = nodes.coalesce(convert(call.values[1], pl.String()), texts.text(_WHITE_SPACE))
    return texts.trimmed(
        call.terms[0], unwanted, start=not call.name.endswith("end"), end=not call.name.endswith("start")
    )


@elementwise("str.strip_prefix", "str.strip_suffix")
def _strip_affix(call: Call) -> Term:
    (text, affix), at_start = strings_of(call), call.name == "str.strip_prefix"
    size, is_there = texts.characters(affix), has_affix(call, at_start=at_start)
    rest = (
        texts.after(text, size) if at_start else texts.after(text, 0, exact(texts.characters(text), "Subtract", size))
    )
    return nodes.case(is_there, rest, nodes.only_if(nodes.is_valid(affix), text))


def _filling(call: Call, character: str, size: Term) -> Term:
    call.expect(call.kind(1) == "UInt64")
    return texts.repeated(character, exact(call.terms[1], "Subtract", size))


@elementwise("str.pad_start", "str.pad_end", options=1)
def _pad(call: Call) -> Term:
    (text,) = strings_of(call, 1)
    filling = _filling(call, call.options[0], texts.characters(text))
    return texts.joined(filling, text) if call.name == "str.pad_start" else texts.joined(text, filling)


@functools.cache
def _zfill_counts_bytes() -> bool:
    return bool(probes.ask(pl.lit("é").str.zfill(2))[0] == "é")


@elementwise("str.zfill")
def _zfill(call: Call) -> Term:
    (text,) = strings_of(call, 1)
    zeros = _filling(call, "0", texts.octets(text) if _zfill_counts_bytes() else texts.characters(text))
    sign = nodes.cast(nodes.any_of(texts.like(text, "-", ""), texts.like(text, "+", "")), INT64)
    return texts.joined(texts.after(text, 0, sign), zeros, texts.after(text, sign))


@elementwise("str.to_integer", options=1)
def _to_integer(call: Call) -> Term:
    refuse_if(call.constant(1, int) != 10, "`str.to_integer` in a base other than 10")
    call.expect(dtypes.is_integer(call.dtype))
    return text_casts.number(strings_of(call, 1)[0], call.dtype, is_strict=call.options[0])


@elementwise("str.to_decimal", options=1)
def _to_decimal(call: Call) -> Term:
    return text_casts.number(strings_of(call)[0], call.dtype, is_strict=False)
