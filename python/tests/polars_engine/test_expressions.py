"""Elementwise functions mean what they do in Polars."""

import datetime as dt
import operator
from decimal import Decimal

import polars as pl
import pytest
from against_polars import COLOURS, DATA, check, check_each
from polars import col

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.ge, pl.Expr.eq_missing, pl.Expr.ne_missing]
PAIRS = [("i", "j"), ("big", "j"), ("big", "big"), ("tiny", "tiny"), ("u", "u"), ("byte", "tiny"), ("x", "odd")]
INTEGERS = [pl.Int8, pl.Int32, pl.Int64, pl.UInt8, pl.UInt64]

GROUPS = {
    "arithmetic": [op(col(a), col(b)) for op in ARITHMETIC for a, b in [*PAIRS, ("f", "f"), ("i", "x")]],
    "arithmetic with scalars": [
        it for op in ARITHMETIC for it in (op(col("i"), -3), op(7, col("j")), op(col("x"), 0.1), op(col("tiny"), 0))
    ],
    "signs": [it for c in ("big", "tiny", "odd", "m", "span") for it in (-col(c), col(c).abs())]
    + [col(c).sign() for c in ("i", "byte", "odd")],
    "decimals": [op(col("m"), col("n")) for op in ARITHMETIC[:4] + COMPARISONS]
    + [col("m") * col("m"), col("m") * (1 - col("m")), col("m") / 7, col("m") * 0.5, col("m") > Decimal("0.249")],
    "times": [
        col("day") - col("day").min(),
        col("day") + col("span"),
        col("day") - dt.timedelta(days=3),
        col("at") + col("span"),
        col("at") - col("day"),
        col("span") * 3,
        col("span") + dt.timedelta(microseconds=1500),
        col("span") / col("span"),
        col("at") > dt.datetime(2020, 9, 14),
        col("clock") > dt.time(1),
    ],
    "comparisons": [op(col(a), col(b)) for op in COMPARISONS for a, b in [("i", "j"), ("odd", "x"), ("b", "c")]]
    + [op(col(c), "green") for op in COMPARISONS for c in ("s", "colour", "tag")]
    + [col("i").is_between(col("j"), 7, closed) for closed in ("both", "left", "right", "none")],
    "logic": [
        op(col(a), col(b)) for op in (operator.and_, operator.or_, operator.xor) for a, b in [("b", "c"), *PAIRS[:5]]
    ]
    + [~col("b"), ~col("big"), ~col("u"), pl.all_horizontal("b", "c"), pl.any_horizontal("b", "c", "i")],
    "nulls": [
        col("i").is_null(),
        col("s").is_not_null(),
        col("i").fill_null(col("x")),
        col("odd").fill_nan(None),
        pl.coalesce("i", "j", 5),
        pl.when("b").then("i").when("c").then("x"),
        pl.when(col("i") > 1).then(pl.lit("many")).otherwise("s"),
        pl.lit(None),
        *(test(col(c)) for c in ("odd", "i") for test in (pl.Expr.is_nan, pl.Expr.is_finite, pl.Expr.is_infinite)),
    ],
    "horizontal": [
        function(*columns)
        for function in (pl.min_horizontal, pl.max_horizontal, pl.sum_horizontal, pl.mean_horizontal)
        for columns in (("i", "j", "g"), ("odd", "x"), ("x", "odd"))
    ]
    + [pl.sum_horizontal("i", "j", ignore_nulls=False), pl.max_horizontal("s", pl.lit("aa"))],
    "lookups": [
        col("i").is_in([1, 7, None]),
        col("i").is_in([1, None], nulls_equal=True),
        col("i").is_in([]),
        col("s").is_in(pl.Series(["a", "é"]).implode()),
        col("colour").is_in(["red", "amber"]),
        col("odd").is_in([float("nan"), 0.0]),
        col("day").is_in([dt.date(2020, 2, 29)]),
        col("i").is_in(col("j").implode()),
        col("i").is_in(col("j").implode(), nulls_equal=True),
        col("i").replace({1: 100, None: 5}),
        col("s").replace_strict({"a": 1, "": 2}, default=col("i")),
        col("b").replace_strict({True: "yes", False: "no"}),
    ],
    "maths": [
        getattr(col(c), name)()
        for c in ("odd", "i")
        for name in ("sqrt", "cbrt", "exp", "log", "log10", "log1p", "arcsin", "tanh", "degrees", "floor", "ceil")
    ]
    + [col("x").sin(), col("f").cot(), pl.arctan2("x", "i"), col("x") ** 2, col("odd") ** 0.5, col("x") ** col("j")]
    + [col("big") ** 5, col("tiny") ** 0, col("m").floor(), col("m").ceil()],
    "rounding": [
        col(c).round(digits, mode)
        for c in ("x", "odd", "f", "m")
        for digits in (0, 1)
        for mode in ("half_to_even", "half_away_from_zero")
    ]
    + [col("i").clip(0, 5), col("odd").clip(col("x")), col("x").clip(upper_bound=col("odd"))],
    "casts of numbers": [col(c).cast(to, strict=False) for c in ("big", "u", "x", "odd", "m", "b") for to in INTEGERS]
    + [col(c).cast(to, wrap_numerical=True) for c in ("big", "u") for to in INTEGERS]
    + [col(c).cast(to) for c in ("big", "odd", "m") for to in (pl.Float32, pl.Float64)]
    + [col(c).cast(pl.Decimal(4, 1), strict=False) for c in ("big", "f", "m")]
    + [col("odd").cast(pl.Boolean), col("i").cast(pl.Boolean)],
    "casts of times": [col(c).cast(pl.Int64) for c in ("day", "at", "span", "clock")]
    + [col("at").cast(to) for to in (pl.Date, pl.Time, pl.Datetime("ms"), pl.Datetime("ns"))]
    + [
        col("day").cast(pl.Datetime),
        col("i").cast(pl.Date),
        col("span").cast(pl.Duration("us")),
        col("day").to_physical(),
    ],
    "wide integers": [
        col("u") > col("big"),
        col("u") - col("big"),
        col("big").cast(pl.Int128) ** 2 // 7,
        col("x").cast(pl.Int128),
        col("u").cast(pl.UInt128) * 3,
        col("big").reinterpret(signed=False),
    ],
    "closeness": [
        col("odd").is_close(col("x"), abs_tol=1.0),
        col("odd").is_close(col("odd"), nans_equal=True),
        col("x").is_close(2.4, rel_tol=0.1),
    ],
    "categories": [
        col("colour").cast(pl.String),
        col("colour").cast(pl.Categorical),
        col("colour").to_physical(),
        col("s").cast(pl.Categorical),
        col("tag").cast(COLOURS, strict=False),
        col("colour").cast(pl.String).cast(pl.Enum(sorted(COLOURS.categories))),
    ],
}


@pytest.mark.parametrize("group", GROUPS)
def test_elementwise(device, group):
    check_each(GROUPS[group])


def test_every_type_crosses_in_both_directions(device):
    zoned = col("at").dt.replace_time_zone("Asia/Kolkata")
    data = DATA.with_columns(zoned=zoned, nothing=None, raw=col("s").cast(pl.Binary)).rename({"i": "a name\nwith $1"})
    check(data.lazy().filter(col("id") % 3 > 0))
    check(data.lazy().filter(col("id") < 0))
    check(data.clear().lazy().sort("g"))


def test_series_and_ranges_line_up_with_the_rows(device):
    series = pl.Series("series", reversed(range(len(DATA))))
    check(DATA.lazy().sort("x").select(col("i") + series, pl.int_range(pl.len()).alias("n"), pl.repeat(2, pl.len())))
    check(DATA.lazy().select(pl.int_range(10, -5, -4).alias("n"), pl.lit(pl.Series([1, 2, 3, 4])) * 2))


def test_nanoseconds_move_a_date_as_they_do_in_polars(device):
    span = col("i").cast(pl.Duration("ns"))
    check_each([col("day") + span, col("day") - span, span + col("day")])


def test_a_decimal_that_does_not_fit_never_wraps(device):
    check_each([col("m").cast(pl.UInt8, wrap_numerical=True)])


def test_calls_that_differ_only_in_a_hidden_type_stay_apart(device):
    def replaced(dtype):
        return col("big").replace_strict([], [], default=col("big"), return_dtype=dtype).cast(pl.Int128)

    check(DATA.lazy().select(a=replaced(pl.Int64), b=replaced(pl.Float32)))


def test_long_lists_of_values(device):
    numbers, texts = [None, *range(1, 5000, 2)], [None, "ab", *map(str, range(5000))]
    floats = [float("nan"), -0.0, *map(float, range(5, 5000))]
    tests = [col("i").is_in(numbers), col("s").is_in(texts, nulls_equal=True), col("odd").is_in(floats)]
    check(DATA.lazy().select(tests))
    check(DATA.lazy().group_by("g", maintain_order=True).agg(tests[0].sum(), col("id").min().is_in(numbers)))
