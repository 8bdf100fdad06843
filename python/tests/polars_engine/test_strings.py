"""String functions and the casts of text, against Polars."""

import itertools

import polars as pl
from against_polars import check_each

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
