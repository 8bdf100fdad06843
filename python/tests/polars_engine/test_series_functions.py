"""Aggregates and functions of whole series, over a frame, in groups and under `over`."""

import polars as pl
import pytest
from against_polars import DATA, check, check_each
from polars import col

AGGREGATES = {
    "sums": [it for c in ("i", "big", "tiny", "u", "x", "f", "b", "m", "span") for it in (col(c).sum(), col(c).count())]
    + [col(c).mean() for c in ("i", "x", "f", "b", "m", "day", "span")]
    + [pl.len(), col("i").null_count(), col("i").has_nulls(), col("x").sum() / pl.len() + 1],
    "extremes": [
        function(col(c))
        for c in ("i", "odd", "s", "b", "day", "colour", "tag", "m")
        for function in (pl.Expr.min, pl.Expr.max)
    ]
    + [col("odd").nan_min(), col("odd").nan_max(), col("x").arg_min(), col("i").arg_max(), col("id").max_by("x")],
    "distinct": [col(c).n_unique() for c in ("i", "odd", "s")] + [col("i").unique().sum()],
    "truth": [
        it for flag in (True, False) for it in (col("b").any(ignore_nulls=flag), col("b").all(ignore_nulls=flag))
    ],
    "picks": [col(c).first() for c in ("i", "s", "items")]
    + [
        col("i").index_of(7),
        col("odd").index_of(None),
        col("b").bitwise_or(),
        col("x").last(),
        col("id").sort_by(-col("id")).last(),
        col("x").drop_nulls().first(),
        col("id").sort_by("x", "id", descending=True).first(),
    ],
    "spread": [
        col("x").var(),
        col("i").std(0),
        col("f").std(),
        (col("x") + 1e9).var(),
        pl.corr("x", "i"),
        pl.cov("x", "i"),
    ]
    + [it for bias in (True, False) for it in (col("x").skew(bias=bias), col("i").kurtosis(bias=bias))],
    "quantiles": [col("x").median(), col("i").median(), col("span").median()]
    + [col("x").quantile(0.3, how) for how in ("nearest", "lower", "higher", "midpoint", "linear", "equiprobable")],
    "of parts": [
        col("i").filter("b").sum(),
        col("i").filter(col("x") > col("x").mean()).len(),
        col("i").filter(col("i") > 1000).max(),
        (col("i") - col("i").min()).max(),
        col("i").head(3).sum(),
        col("i").tail(3).first(),
        col("x").top_k(2).sum(),
        col("i").cum_sum().max(),
        col("i").filter(col("i").abs() < 100).cast(pl.Int8).mul(2).min(),
    ],
}

RUNNING = {
    "shifts": [col("i").shift(), col("s").shift(-2), col("items").shift(1), col("i").shift(2, fill_value=9)]
    + [col("i").diff(), col("byte").diff(-1), col("day").diff(), col("x").pct_change(), col("b").rle_id()],
    "cumulative": [
        function(col(c), reverse=reverse)
        for c in ("big", "tiny", "odd")
        for function in (pl.Expr.cum_sum, pl.Expr.cum_min, pl.Expr.cum_max, pl.Expr.cum_count)
        for reverse in (False, True)
    ],
    "fills": [col("i").fill_null(strategy=it) for it in ("forward", "backward", "min", "max", "mean", "zero", "one")]
    + [col("b").forward_fill(1), col("i").interpolate()],
    "ranks": [col("odd").rank(it) for it in ("average", "min", "max", "dense", "ordinal")]
    + [col("s").rank("ordinal", descending=True)],
    "rolling": [
        getattr(col(c), f"rolling_{name}")(size, min_samples=least, center=is_centred)
        for name in ("sum", "mean", "min", "max", "var", "std")
        for c, size, least, is_centred in [("x", 3, None, False), ("i", 4, 1, True)]
    ]
    + [col("odd").rolling_max(2), col("odd").rolling_min(2)],
    "rolling by": [col("i").rolling_sum_by(col("id") // 3, "2i", closed=it) for it in ("left", "right", "both", "none")]
    + [col("x").rolling_mean_by(col("day").fill_null(strategy="forward").fill_null(strategy="backward"), "2d")],
    "repeats": [
        col("odd").is_first_distinct(),
        col("s").is_last_distinct(),
        col("x").is_unique(),
        col("i").is_duplicated(),
    ],
    "orders": [col("i").reverse(), col("x").sort(descending=True), col("s").sort(nulls_last=True) + col("s")]
    + [col("id").sort_by("i", "id", descending=[True, False]), col("id").gather(pl.int_range(pl.len()).reverse())],
    "scalars": [col("x") - col("x").mean(), col("i").max(), pl.len(), col("s").last(), col("id").get(-1)],
}


@pytest.mark.parametrize("group", AGGREGATES)
def test_aggregates_of_a_frame(device, group):
    check_each(AGGREGATES[group])


@pytest.mark.parametrize("group", ["sums", "extremes", "distinct", "truth", "picks", "spread", "quantiles"])
def test_aggregates_of_no_rows(device, group):
    check_each(AGGREGATES[group], DATA.clear())


@pytest.mark.parametrize("group", AGGREGATES)
def test_aggregates_of_groups(device, group):
    check_each(AGGREGATES[group], context=lambda rows, items: rows.group_by("g", "c", maintain_order=True).agg(items))


@pytest.mark.parametrize("group", RUNNING)
def test_running_functions(device, group):
    check_each(RUNNING[group])


@pytest.mark.parametrize("group", RUNNING)
def test_running_functions_over_partitions(device, group):
    check_each([it.over("g") for it in RUNNING[group]])


def test_over_takes_an_order(device):
    check_each(
        [
            col("i").cum_sum().over("g", order_by="x"),
            col("i").shift().over("g", "b", order_by=["s", "id"]),
            col("i").shift().over("g", order_by=["s", "id"], descending=True),
            col("id").first().over(col("i") % 2, order_by="id", descending=True),
            col("id").rank().over("g").max().over("b"),
        ]
    )


@pytest.mark.parametrize(
    "series",
    [
        col("i").unique(maintain_order=True),
        col("i").filter("b").shift() * 2,
        col("odd").drop_nans().sort().slice(-9, 4),
        col("s").gather_every(3, 4).reverse(),
        col("b").arg_true(),
        col("i").arg_sort(descending=True, nulls_last=True),
        col("i").unique_counts(),
    ],
    ids=str,
)
def test_a_selection_may_change_the_height(device, series):
    check(DATA.lazy().select(series.alias("series"), col("id").max()))


def test_covariances_of_groups_with_few_whole_pairs(device):
    rows = pl.LazyFrame({"g": [1, 2, 3, 3, 4, 4], "a": [1.0, None, 1.0, None, None, None], "b": [2.0] * 6})
    spreads = {"biased": pl.cov("a", "b", ddof=0), "unbiased": pl.cov("a", "b"), "corr": pl.corr("a", "b")}
    check(rows.group_by("g", maintain_order=True).agg(**spreads))


def test_a_long_slice_from_far_before_the_start_still_ends(device):
    check_each([col("id").slice(-(2**40), 2**40 - 2)])
