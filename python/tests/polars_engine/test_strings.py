"""String functions and the casts of text, against Polars."""

import itertools
import math
import random

import polars as pl
import pytest
from against_polars import check_each
from left_to_polars import check_falls_back, check_polars_raises

TEXTS = ["", "a", "ab", "aXbXc", "a\nb", "é漢😀é", " \t pad\u2003", "50%_\\", "-12", "+7", "a.b", "aaa", "b" * 40, None]
PARTS = ["", "a", "aa", "X", "é", "%", None]
COUNTS = [0, 1, 3, 50, -1, -2, -50, None]
DATA = pl.DataFrame(list(itertools.product(TEXTS, PARTS, COUNTS)), schema=["s", "part", "n"], orient="row")
s, part, n = pl.col("s"), pl.col("part"), pl.col("n")


def test_affixes_and_literal_parts():
    parts = ["", "a", "é", "%", "_", "\\", "50%_\\", ".", part, pl.lit(None, pl.String)]
    tests = [s.str.starts_with, s.str.ends_with, lambda it: s.str.contains(it, literal=True)]
    check_each([test(it) for test in tests for it in parts], DATA)


def test_regular_expressions():
    chains = ["", "a.*b", "^a.*c$", "^a", "b$", "^$", ".*", "^.*$", r"a\.b", r"a\.*b", r"%_\\", "X.*X.*", "a\nb"]
    others = ["a.b", r"^\w+$", r"\d\d", "(?i)axb", r"\s$", "a|é", "a.*?b", "b{40}"]
    check_each([s.str.contains(it) for it in chains + others], DATA)


def test_slices():
    offsets, lengths = [0, 2, -2, -50, 2**62, -(2**62), n], [None, 0, 2, 2**62 + 1, n.abs()]
    check_each([s.str.slice(offset, length) for offset in offsets for length in lengths], DATA)
    check_each([cut(it) for cut in (s.str.head, s.str.tail) for it in (0, 2, -2, 99, -99, n)], DATA)


def test_concatenation():
    options = itertools.product(["", "é,"], [False, True], [[s], [s, part, n], [part, pl.lit("!"), s]])
    joined = [pl.concat_str(parts, separator=separator, ignore_nulls=skips) for separator, skips, parts in options]
    check_each([*joined, s + part], DATA)


def test_any_of_several_parts():
    lists = [["a"], ["x", "é", "%_"], ["", "q"], ["É", "a.B"], pl.lit(pl.Series(["X", "+"])).implode()]
    check_each(
        [s.str.contains_any(it, ascii_case_insensitive=ignores) for it in lists for ignores in (False, True)], DATA
    )


def test_finding_counting_and_replacing():
    found = [s.str.find(it, literal=True) for it in ("", "b", "😀", ".", part)] + [s.str.find(r"\.")]
    counts = [s.str.count_matches(it, literal=True) for it in ("aa", "é", ".", part + "a")] + [s.str.count_matches("X")]
    replaced = [
        replace(old, new, literal=is_literal)
        for replace in (s.str.replace, s.str.replace_all)
        for old, new, is_literal in [("aa", "é", False), (r"\.", "", False), (".", "$0", True), ("é", "$$", True)]
    ]
    check_each([*found, *counts, *replaced, s.str.replace("X", part.fill_null("?"))], DATA)


def test_lengths_stripping_and_padding():
    strips = [s.str.strip_chars, s.str.strip_chars_start, s.str.strip_chars_end, s.str.strip_prefix, s.str.strip_suffix]
    stripped = [strip(it) for strip in strips for it in ("", "a", "éca", part)] + [strip() for strip in strips[:3]]
    padded = [
        it for size in (0, 6, n.abs()) for it in (s.str.pad_start(size), s.str.pad_end(size, "é"), s.str.zfill(size))
    ]
    check_each([s.str.len_bytes(), s.str.len_chars(), *stripped, *padded, pl.format("é{}-{}{}!", s, n, part)], DATA)


def test_removing_listed_characters():
    check_each([s.str.replace_all(it, "") for it in ("[aé]", r"[%.\\]+", r"[\-+ ]")], DATA)


@pytest.mark.parametrize("separator", ["X", "aa", "é"])
def test_parts_of_a_split(separator):
    parts = s.str.split(separator)
    items = [parts.list.get(it, null_on_oob=True) for it in (0, 1, 2, 3, -1, -2, -4)]
    structs = [s.str.split_exact(separator, 1), s.str.splitn(separator, 2), s.str.splitn(separator, 3)]
    fields = [*(struct.struct[it] for struct in structs for it in (0, -1)), s.str.splitn(separator, 1).struct[0]]
    check_each([parts.list.len(), parts.list.get(0), *items, *fields], DATA)


def column(*values, dtype=None):
    return pl.DataFrame({"s": pl.Series([*values, None], dtype=dtype)})


def test_every_character():
    characters = [chr(it) for it in range(0x20000) if not 0xD800 <= it < 0xE000]
    simple = [it for it in characters if len(it.upper()) == 1 and it != "Σ"]
    check_each([s.str.to_uppercase(), s.str.to_lowercase(), s.str.strip_chars()], column(*simple, "Straße", "İz", "aB"))


def test_reversal():
    check_each([s.str.reverse()], column("", "abc", "é漢ж\n€", "a\rb"))


NUMBERS = [
    *[
        "1",
        "+1",
        "-1",
        "-0",
        "01",
        "127",
        "128",
        "-128",
        "-129",
        "255",
        "256",
        "18446744073709551615",
        "9223372036854775808",
        "1.0",
        "1.",
        ".5",
        "-.25",
        "1.256",
        "999.999",
    ],
    *[".", "-", "+", "+-1", "-+1", "--1", "inf", "-Infinity", "+NaN", "infin", "1_0", "0x1", "1,5", "١", "1.2.3", "e5"],
    *["", " 1", "1 ", "1\n", "0" * 50 + "1"],
]


def test_text_as_numbers():
    types = [pl.Int8, pl.UInt8, pl.Int64, pl.UInt64]
    casts = [s.cast(it, strict=False) for it in (*types, pl.Float32, pl.Float64, pl.Decimal(5, 2))]
    integers = [s.str.to_integer(dtype=it, strict=False) for it in types]
    check_each([*casts, *integers, s.str.to_decimal(scale=4)], column(*NUMBERS))
    check_each([s.cast(pl.Float64, strict=False)], column("1e2", "1E+2", "1.e-2", "1e", "1e+"))
    check_each([s.cast(pl.Int8), s.cast(pl.Float64), s.str.to_integer(), s.cast(pl.Decimal(9, 1))], column("1", "-12"))


def test_values_as_text():
    names = ["big", "u", "tiny", "b", "m", "n", "day", "at", "clock"]
    check_each([*(pl.col(it).cast(pl.String) for it in names), s.cast(pl.Binary), s.cast(pl.Binary).cast(pl.String)])


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_floats_as_text(dtype):
    chance = random.Random(0)
    digits = [1, -1, 1.5, 9.999999, *(chance.uniform(-10, 10) for _ in range(50))]
    values = [it * 10.0**power for it in digits for power in (*range(-12, 25), -310, -40, 100)]
    check_each([s.cast(pl.String)], column(*values, 0.0, -0.0, math.nan, math.inf, -math.inf, dtype=dtype))


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (s.str.to_lowercase(), "ΟΔΟΣ"),
        (s.str.to_uppercase(), "ﬁn"),
        (s.str.reverse(), "e\u0301a"),
        (s.str.reverse(), "a\r\n"),
        (s.str.replace("a", "$0$0"), "ab"),
        (s.str.replace(r"\ba", "b"), "aa"),
        (s.str.count_matches("", literal=True), "ab"),
        (s.cast(pl.Float64), "1e400"),
        (s.cast(pl.Decimal(5, 2)), "1.245"),
        (s.cast(pl.Decimal(5, 2)), "1245e-3"),
    ],
)
def test_what_is_left_to_polars(expression, text):
    check_falls_back(column(text).lazy().select(expression))


@pytest.mark.parametrize(
    "expression",
    [s.cast(pl.Int8), s.cast(pl.Float32), s.str.to_integer(), s.str.contains("("), s.str.split(" ").list.get(1)],
)
def test_polars_raises_its_errors(expression):
    check_polars_raises(column("1", " 2").lazy().select(expression))
