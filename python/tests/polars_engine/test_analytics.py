"""Bins, ranges, overlapping windows, the first rows of groups, and matches of regular expressions."""

import datetime as dt
import itertools
import random

import planfuse
import polars as pl
import pytest
from against_polars import DATA, check, check_each
from left_to_polars import check_falls_back, check_polars_raises
from polars import col

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]

TEXTS = pl.DataFrame({"s": ["", None, "abc", "ab12 x٣ é_7", "k=v&key=välue", "a\nb", "aaa", "<a><b>"]})


def test_regular_expressions_with_groups():
    s = col("s").str
    patterns = [r"(\d+)", r"(\w+)=(?<value>\w+)$", r"(x)?b*", r"<(.*?)>", r"(?m)^(.)", r"(a|ab)(c)?"]
    check_each([s.extract(it, group) for it in patterns for group in (0, 1, 2)], TEXTS)
    check_each([find(it) for it in patterns for find in (s.find, s.count_matches, s.extract_all)], TEXTS)
    news = ["", "$1", "[${1}a$$ $value$1a]"]
    check_each(
        [replace(it, new) for it in patterns[:4] for new in news for replace in (s.replace, s.replace_all)], TEXTS
    )
    check_each([s.replace_all("[ab]", col("s").str.head(1).fill_null("")), s.count_matches("")], TEXTS)


def test_json_path_match():
    rows = [
        '{"a": "x\\n\\u00e9", "b": [1, {"c": true}]}',
        '{"a": null}',
        "{",
        None,
        '{"a": 1, "a": -2.5}',
        "[0.001]",
        "1.0",
    ]
    paths = ["$.a", "$.b[1].c", "$.b[0]", "$[0]", "$.none"]
    check_each([col("j").str.json_path_match(path) for path in paths], pl.DataFrame({"j": rows}))
    for value in ["1.50", "1e2", "[1, 2]", "-0"]:
        check_falls_back(pl.LazyFrame({"j": [f'{{"a": {value}}}']}).select(col("j").str.json_path_match("$.a")))


def test_times_without_leading_zeros():
    days = pl.DataFrame(
        {"s": ["2024-2-9", "2024-02-09", "1999-12-1", None, "2024-13-1", "2023-2-29", "2024-0-00", "soon"]}
    )
    check_each([col("s").str.to_date("%Y-%m-%d", strict=False)], days)
    times = pl.DataFrame({"s": ["9 February 2024 7:5", "31 May 1999 23:59", "01 September 2000 0:00"]})
    check_each([col("s").str.to_datetime("%d %B %Y %H:%M")], times)


def test_bins():
    x, labels = col("x"), list("abcd")
    cuts = [x.cut([-1, 0.1, 1.5]), col("i").cut([0, 2, 7], labels=labels, left_closed=True), col("odd").cut([0])]
    check_each(
        [*cuts, x.qcut(4, labels=labels), col("id").qcut([0.1, 0.5]), col("id").qcut(3, left_closed=True).over("g")]
    )
    check_each([col("b").cast(pl.Int8).qcut(4, labels=labels, allow_duplicates=True)])
    check_polars_raises(DATA.lazy().select(col("b").cast(pl.Int8).qcut(4, labels=labels)))


@pytest.mark.skipif(not hasattr(pl.Expr, "bin_intervals"), reason="older releases lack these")
@pytest.mark.parametrize("right_closed", [False, True])
def test_newer_bins(right_closed):
    options = {"labels": False, "right_closed": right_closed}
    intervals = [col(name).bin_intervals([-1, 0, 7], **options) for name in ("i", "x", "odd", "f")]
    quantiles = [col(name).bin_quantiles(3, **options) for name in ("i", "x", "odd")]
    check_each(
        [*intervals, *quantiles, col("x").bin_quantiles(2, labels=["a", "b"], right_closed=right_closed).over("g")]
    )


@pytest.mark.parametrize("closed", ["both", "left", "right", "none"])
def test_ranges(closed):
    start, end = dt.date(2024, 1, 31), dt.date(2024, 3, 31)
    for series in [
        *(pl.date_range(start, end, step, closed=closed) for step in ("1d", "1mo", "2w1d")),
        *(
            pl.datetime_range(start, end, step, closed=closed, time_zone="America/New_York")
            for step in ("7h", "1d", "1mo")
        ),
        pl.datetime_range(pl.date(2024, 1, 1), dt.datetime(2024, 1, 2, 3), "1h30m", closed=closed, time_unit="ms"),
        pl.time_range(dt.time(1), dt.time(3), "20m", closed=closed),
        *(pl.linear_space(-1, 2.5, count, closed=closed) for count in (0, 1, 7)),
        pl.linear_space(start, end, 4, closed=closed),
    ]:
        check(pl.LazyFrame().select(series))


def test_rolling_correlations_and_other_statistics():
    pairs = [("x", "id"), ("id", "i")]
    rolled = [pl.rolling_cov(*pair, window_size=5, min_samples=1, ddof=ddof) for pair in pairs for ddof in (0, 1)]
    check_each([it.fill_nan(None) for it in rolled[::2]])
    wavy = (col("id") * 0.7).sin()
    check_each([pl.rolling_corr(wavy, "id", window_size=4).over("g"), pl.rolling_cov(wavy, "id", window_size=3)])
    totals = [pl.corr("x", "i", method="spearman"), (col("id") + 1).entropy(base=2), col("x").mode().max()]
    check_each(totals)
    check(DATA.lazy().group_by("g").agg(it.alias(str(at)) for at, it in enumerate(totals)), in_order=False)
    check_each(
        [col("x").truncate(1), col("m").truncate(1), *(col(it).interpolate("nearest") for it in ("i", "x", "day"))]
    )


def test_the_first_rows_of_groups():
    rows = DATA.lazy().select("g", "id", "x", "s")
    check(rows.sort("x", "id").group_by("g", maintain_order=True).head(3))
    check(rows.group_by("g", maintain_order=True).tail(2))
    check(rows.group_by("g").agg(col("x").top_k(2), pl.len()).explode("x"), in_order=False)
    check(
        rows.group_by("g", maintain_order=True).agg(col("id").sort_by("x", "id", descending=True).head(2)).explode("id")
    )
    for empty_as_null in (False, True):
        few = rows.group_by("g", maintain_order=True).agg(col("id").filter(col("id") < 3))
        check(few.explode("id", empty_as_null=empty_as_null))


def _ticks(zone=None):
    chance = random.Random(1)
    minutes = sorted(chance.choice([0, 30, chance.randrange(60)]) + 60 * chance.randrange(24 * 80) for _ in range(150))
    times = pl.Series([dt.datetime(2024, 2, 1) + dt.timedelta(minutes=it) for it in minutes])
    times = times if zone is None else times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return pl.LazyFrame({"t": times, "n": minutes, "g": [it % 3 for it in minutes]}).with_columns(
        day=col("t").dt.date()
    )


def _check_windows(rows, index, **options):
    aggregates = pl.len(), col("n").sum().alias("total"), col("n").last().alias("last")
    check(rows.group_by_dynamic(index, group_by="g", **options).agg(aggregates).sort("g", maintain_order=True))


@pytest.mark.parametrize(("closed", "lengths"), list(itertools.product(["left", "right", "both", "none"], range(3))))
def test_dynamic_groups_that_overlap_or_leave_gaps(closed, lengths):
    every, period, offset = [("1h", "150m", "-30m"), ("2d", "1d", "5d"), ("1mo", "2mo", "1d")][lengths]
    _check_windows(_ticks(), "t", every=every, period=period, offset=offset, closed=closed, include_boundaries=True)
    _check_windows(
        _ticks(), "n", every="30i", period=f"{30 * lengths + 30}i", offset="-70i", closed=closed, label="right"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"every": "1d", "period": "3d", "start_by": "datapoint"},
        {"every": "1d", "start_by": "datapoint", "closed": "right"},
        {"every": "2w", "period": "3w", "label": "datapoint"},
        {"every": "1w", "start_by": "thursday"},
        {"every": "2w", "period": "4w", "start_by": "sunday", "closed": "right"},
        {"every": "1mo", "period": "10d"},
    ],
)
def test_dynamic_groups_that_follow_the_data(options):
    _check_windows(_ticks(), "t", **options)
    _check_windows(_ticks(), "day", **options)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize(
    "options",
    [
        {"every": "1d", "offset": "9h"},
        {"every": "5h", "period": "11h"},
        {"every": "1w", "period": "2w"},
        {"every": "1mo"},
    ],
)
def test_dynamic_groups_in_a_time_zone(zone, options):
    _check_windows(_ticks(zone), "t", include_boundaries=True, **options)


@pytest.mark.parametrize("rows", [3, 30_000])
def test_a_joins_validation_is_never_skipped(rows):
    unique, twice = pl.LazyFrame({"k": [*range(rows), None, None]}), pl.LazyFrame({"k": [1, -1, -1]})
    check(twice.join(unique, on="k", how="left", validate="m:1"), in_order=False)
    check(unique.join(twice, on="k", validate="1:m"))
    check(unique.join(twice.with_columns(validation=1), on="k"))
    for wrong in [
        unique.join(twice, on="k", validate="1:1"),
        twice.join(unique, on="k", how="left", validate="1:m").select(pl.len()),
        twice.join(unique, on="k", validate="m:1", nulls_equal=True),
    ]:
        with pytest.raises(pl.exceptions.ComputeError, match="validation"):
            wrong.collect(engine=planfuse.PolarsEngine())


@pytest.mark.parametrize(("adjust", "ignore_nulls"), list(itertools.product([False, True], repeat=2)))
def test_exponential_weights(adjust, ignore_nulls):
    options, x = {"adjust": adjust, "ignore_nulls": ignore_nulls}, col("x")
    means = [x.ewm_mean(span=5, **options), col("i").ewm_mean(alpha=1, min_samples=3, **options).over("g")]
    spreads = [(x + 1e6).ewm_var(com=2, **options), x.ewm_std(half_life=3, bias=True, **options).over("g")]
    check_each([*means, *spreads])


def test_exponential_weights_of_many_rows_and_by_time():
    rows = pl.DataFrame({"n": range(5000)}).with_columns(x=(col("n") * 0.37).sin() + 2, t=col("n") * 7919 % 5003)
    x = pl.when(col("n") % 11 > 0).then("x")
    check_each([x.ewm_mean(alpha=0.001, adjust=False), x.ewm_mean_by("t", half_life="40i").over(col("n") % 3)], rows)
    if hasattr(pl.Expr, "ewm_sum"):
        check_each([x.ewm_sum(alpha=0.01, min_samples=2), x.ewm_sum_by("t", half_life="9i")], rows)
    check_falls_back(DATA.lazy().select(col("odd").ewm_mean(span=2)))


def test_products():
    odd, growth = col("id") * 2 + 1, col("x") / 2000 + 1
    running = [odd.cum_prod(), col("tiny").cum_prod().over("g"), col("b").cum_prod(), growth.cum_prod(reverse=True)]
    check_each([*running, col("x").cum_prod().over("g"), (col("u") | 1).cum_prod()])
    totals = odd.product().alias("a"), growth.product(), col("i").filter(col("id") < 0).product()
    check(DATA.lazy().group_by("g").agg(totals), in_order=False)
    check_falls_back(pl.LazyFrame({"n": [2, 3]}, {"n": pl.UInt128}).select(col("n").cum_prod()))
    check_falls_back(pl.LazyFrame({"x": [1e300, 1e300, 1e-300]}).select(col("x").cum_prod()))


@pytest.mark.parametrize("closed", ["right", "both"])
def test_rolling_over_months_and_local_days(closed):
    check(_ticks().with_columns(col("n").rolling_sum_by("day", "1mo", closed=closed).over("g")))
    check(_ticks().rolling("day", period="2mo", closed=closed).agg(col("n").sum()))
    afternoons = _ticks("America/New_York").filter(col("t").dt.hour() > 3)
    check(afternoons.with_columns(col("n").rolling_mean_by("t", "7d", closed=closed)))
    check(afternoons.rolling("t", period="1w", closed=closed).agg(pl.len()))


def test_slices_and_shifts_by_scalars_of_each_group():
    half, back = pl.len() // 2, -col("j").max()
    sums = [col("id").head(half).sum(), col("id").slice(back).sum(), col("id").slice(back - 20, half).sum()]
    check(DATA.lazy().group_by("g").agg(it.alias(str(at)) for at, it in enumerate(sums)), in_order=False)
    check_each([col("id").shift(half).over("g"), col("s").shift(back, fill_value="z")])


def test_inverse_hyperbolic_functions_and_bits():
    inverses = [getattr(col(name), f"arc{kind}h")() for name in ("x", "f") for kind in ("sin", "cos", "tan")]
    check_each([*inverses, col("odd").arctanh(), *(col(name).bitwise_count_ones() for name in ("tiny", "big", "u"))])


def test_aggregates_of_bits():
    names = ["tiny", "big", "u", "byte", "b"]
    totals = [getattr(col(name), f"bitwise_{way}")().name.suffix(way) for name in names for way in ("and", "or", "xor")]
    check(DATA.lazy().group_by(col("id") // 3).agg(totals), in_order=False)


def test_rolling_medians_and_quantiles():
    methods = ["nearest", "lower", "higher", "midpoint", "linear", "equiprobable"]
    check_each([col("x").rolling_quantile(0.3, method, window_size=6, min_samples=2) for method in methods])
    medians = [
        col("i").rolling_median(4, min_samples=1, center=True).over("g"),
        col("f").rolling_median(30, min_samples=1),
    ]
    check_each([*medians, (col("id") * 37 % 11).rolling_median_by("id", "5i").over("g")])
