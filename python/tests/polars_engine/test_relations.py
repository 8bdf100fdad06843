"""Operations on frames keep Polars' rows, and the order that it promises."""

import datetime as dt

import polars as pl
import pytest
from against_polars import DATA, check
from left_to_polars import check_falls_back
from polars import col

VERSION = tuple(map(int, pl.__version__.split(".")[:2]))
ROWS = DATA.lazy().select("id", "g", "i", "odd", "s", "colour", "tag")
OTHER = DATA.lazy().select("id", "j", "s", i=col("j") * 2, g="g").head(25)


@pytest.mark.parametrize(
    "query",
    [
        ROWS.with_columns(i=col("i") + 1, k=1).filter(col("i") > col("i").mean()).with_row_index(offset=5),
        ROWS.sort(
            "odd", "colour", "tag", descending=[True, False, True], nulls_last=[False, True, True], maintain_order=True
        ),
        ROWS.sort(col("i") % 3, maintain_order=True).slice(5, 20).with_row_index().tail(7),
        ROWS.top_k(5, by=["i", "id"], reverse=[False, True]).sort("id"),
        ROWS.filter(col("g") > 1).slice(-10, 4),
        ROWS.filter(col("g") > 1).slice(-1000, 970),
        ROWS.filter(col("g") > 1).slice(3),
        ROWS.reverse().drop_nulls(),
        ROWS.group_by(col("i") % 2, "colour", maintain_order=True).len().head(6),
        ROWS.select("s", "odd").unique(maintain_order=True),
        *(ROWS.unique(["i", "g"], keep=it, maintain_order=True) for it in ("first", "last", "none")),
        pl.concat([ROWS.sort("s", "id"), ROWS.filter(col("g") == 1)]).with_row_index(),
        pl.concat([ROWS.select("id", "g"), OTHER.select("j", "id")], how="diagonal_relaxed").slice(60, 20),
        pl.concat([ROWS.select("g").reverse(), DATA.lazy().select("x")], how="horizontal_extend"),
        pl.concat([ROWS.select("g").filter(col("g") > 2), OTHER.select("j")], how="horizontal_extend"),
        ROWS.unpivot(["g", "i", "odd"], index="s"),
        ROWS.select(pl.lit(1) + 2, n=pl.len()),
    ],
    ids=lambda query: query.explain(optimized=False)[:50],
)
def test_rows_in_order(device, query):
    check(query)


@pytest.mark.parametrize("how", ["inner", "left", "right", "full", "semi", "anti"])
@pytest.mark.parametrize("options", [{}, {"nulls_equal": True, "coalesce": True, "suffix": "2"}, {"coalesce": False}])
def test_joins(device, how, options):
    if how in ("semi", "anti"):
        options = {name: value for name, value in options.items() if name != "coalesce"}
    check(ROWS.join(OTHER, left_on=["i", "g"], right_on=["j", "g"], how=how, **options), in_order=False)


@pytest.mark.parametrize("how", ["inner", "left", "full"])
@pytest.mark.parametrize("order", ["left_right", "right_left"])
def test_joins_keep_the_order_asked_for(device, how, order):
    check(ROWS.sort("s", "id").join(OTHER, on="i", how=how, maintain_order=order))


@pytest.mark.parametrize(
    "query",
    [
        ROWS.join(OTHER.head(3), how="cross"),
        ROWS.join(OTHER, left_on=col("i") + 1, right_on=col("j").abs()),
        ROWS.join(ROWS.group_by("tag", "odd").len(), on=["tag", "odd"]),
        ROWS.join_where(OTHER, col("i") < col("j"), col("id") >= col("id_right")),
        ROWS.join_where(OTHER, col("g") == col("g_right"), col("i") != col("j")),
        (totals := ROWS.group_by("g").agg(col("i").sum())).join(totals.select("i", h="g"), on="i"),
    ],
    ids=["cross", "computed keys", "categories", "inequalities", "residual", "shared input"],
)
def test_other_joins(device, query):
    check(query, in_order=False)


@pytest.mark.parametrize(
    ("how", "test"), [("left", col("a") > col("b")), ("right", col("a") > col("b")), ("left", col("a") + col("b") > 4)]
)
def test_an_outer_join_where_keeps_its_condition(device, how, test):
    left, right = pl.LazyFrame({"a": [1, 2, 3]}), pl.LazyFrame({"b": [2, 9]})
    query = left.join_where(right, test, how=how).sort("a", "b")
    (check_falls_back if VERSION < (2, 1) else check)(query)
    check(left.join(right, left_on="a", right_on="b", how=how, coalesce=False), in_order=False)


def test_a_running_sum_of_the_widest_integers_keeps_their_type(device):
    query = pl.LazyFrame({"a": [1, 2]}, schema={"a": pl.UInt128}).select(col("a").cum_sum())
    (check_falls_back if VERSION < (2, 2) else check)(query)


@pytest.mark.parametrize("strategy", ["backward", "forward", "nearest"])
@pytest.mark.parametrize(
    "options", [{}, {"by": "g", "check_sortedness": False}, {"tolerance": 2, "allow_exact_matches": False}]
)
def test_join_asof(device, strategy, options):
    left, right = (
        ROWS.select("id", "g", "i").sort("i", "id"),
        DATA.lazy().select("id", "g", i=col("j") * 3).sort("i", "id"),
    )
    check(left.join_asof(right, on="i", strategy=strategy, **options))


@pytest.mark.parametrize("tolerance", ["1d", dt.timedelta(hours=30)])
def test_join_asof_on_times(device, tolerance):
    left = DATA.lazy().select("id", at=col("at") + dt.timedelta(hours=25)).sort("at", "id")
    check(
        left.join_asof(
            DATA.lazy().select("x", then="at").sort("then", "x"), left_on="at", right_on="then", tolerance=tolerance
        )
    )


TIMED = DATA.lazy().select("g", "i", "x", n=col("id") // 3 - 5, day=(col("id") // 2 * 5 - 40).cast(pl.Date))
TIMED = TIMED.with_columns(at=col("day").cast(pl.Datetime("ms")) + dt.timedelta(hours=7))
TOTALS = [pl.len(), col("i").sum(), (col("x") * 2).mean(), col("i").max().alias("most")]


@pytest.mark.parametrize("group_by", [None, "g"])
@pytest.mark.parametrize(
    ("index", "options"),
    [
        ("n", {"every": "4i", "offset": "1i", "closed": "right", "include_boundaries": True}),
        ("day", {"every": "1mo", "label": "right"}),
        ("day", {"every": "9d"}),
        ("at", {"every": "1w", "include_boundaries": True}),
        ("at", {"every": "200h", "offset": "-3h"}),
    ],
)
def test_dynamic_groups(device, group_by, index, options):
    check(TIMED.group_by_dynamic(index, group_by=group_by, **options).agg(*TOTALS, first=col("x").first()))


@pytest.mark.parametrize("group_by", [None, "g"])
@pytest.mark.parametrize(
    ("index", "options"),
    [
        ("n", {"period": "2i"}),
        ("day", {"period": "10d", "offset": "5d", "closed": "both"}),
        ("at", {"period": "1w", "closed": "none"}),
    ],
)
def test_rolling_groups(device, group_by, index, options):
    check(TIMED.rolling(index, group_by=group_by, **options).agg(TOTALS))
    check(TIMED.select(col("i").sum().rolling(index, **options)))


def test_merge_sorted(device):
    check(ROWS.sort("i", "id").merge_sorted(ROWS.sort("i", "id").with_columns(-col("id")), "i"))


def test_the_uses_of_shared_groups_agree_on_their_order(device):
    groups = pl.LazyFrame({"k": [n * 7919 % 50_000 for n in range(100_000)]}).group_by("k").len().cache()
    check(pl.concat([groups.head(25_000), groups.tail(25_000)]).select(col("k").n_unique()))
    pairs = pl.concat([groups.select("k"), groups.reverse().select(other="k")], how="horizontal_extend")
    check(pairs.select((col("k") == col("other")).sum()))


def test_join_asof_takes_any_names(device):
    names = ["key", "\0key", "by 0", "row", "is_left"]
    left = pl.LazyFrame({name: [1, 2, 2] for name in names})
    check(left.join_asof(left.head(2), on="row", by="key", check_sortedness=False))
