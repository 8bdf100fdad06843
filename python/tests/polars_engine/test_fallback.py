"""What the engine does with a query that it cannot run."""

import warnings

import numpy as np
import planfuse
import polars as pl
import pytest
from against_polars import DATA, check
from left_to_polars import check_polars_raises
from planfuse._polars import reader
from polars import col
from polars.testing import assert_frame_equal

ENGINE, STRICT = planfuse.PolarsEngine(), planfuse.PolarsEngine(raise_on_fail=True)
ROWS = DATA.lazy()
BEYOND = ROWS.select(col("x").rolling_skew(3), col("items").list.sample(fraction=1.0, seed=0)).filter(
    col("x").hash() > 0
)
REASONS = ["the function `rolling_skew`", "the function `list.sample`", "the function `hash`"]


def falls_back(query, reason):
    with pytest.warns(planfuse.FallbackWarning, match=reason) as caught:
        assert_frame_equal(query.collect(engine=ENGINE), query.collect(), check_row_order=False)
    return caught


def test_one_warning_at_the_users_line_lists_every_reason():
    (warning,) = falls_back(BEYOND, "Polars ran this query")
    assert warning.filename == __file__
    assert sorted(str(warning.message).split("\n- ")[1:]) == sorted(REASONS)


def test_raise_on_fail_forbids_it():
    with pytest.raises(planfuse.UnsupportedError) as caught:
        BEYOND.collect(engine=STRICT)
    assert sorted(caught.value.reasons) == sorted(REASONS)


def test_explain_needs_no_device():
    engine = planfuse.PolarsEngine(device="cuda:99")
    assert all(reason in engine.explain(BEYOND) for reason in REASONS)
    query = ROWS.group_by("g").len()
    assert "Aggregate" in engine.explain(query)
    with pytest.raises(planfuse.DeviceUnavailableError, match="cuda:99"):
        query.collect(engine=engine)


@pytest.mark.parametrize(
    ("query", "error"),
    [
        (ROWS.select(col("big").cast(pl.Int8)), pl.exceptions.InvalidOperationError),
        (ROWS.select(col("s").cast(DATA.schema["colour"])), pl.exceptions.InvalidOperationError),
        (ROWS.select(col("m") / col("m")), pl.exceptions.ComputeError),
        (ROWS.select(col("i").get(1000)), pl.exceptions.OutOfBoundsError),
        (ROWS.join_asof(ROWS, on="i"), pl.exceptions.InvalidOperationError),
    ],
)
def test_a_failure_on_the_data_is_polars_own_error(device, query, error):
    with warnings.catch_warnings(), pytest.raises(error):
        warnings.simplefilter("error")
        query.collect(engine=ENGINE)
    with pytest.raises(planfuse.QueryFailedError):
        query.collect(engine=STRICT)


def test_a_value_that_only_polars_can_hold_is_left_to_it(device):
    falls_back(ROWS.select(col("big").cast(pl.Int128) ** 3), "overflow")


def test_a_query_past_the_memory_limit_is_left_to_polars(device):
    query = pl.LazyFrame({"n": range(100_000)}).sort(col("n") % 977, "n")
    with pytest.warns(planfuse.FallbackWarning, match="limit"):
        assert_frame_equal(query.collect(engine=planfuse.PolarsEngine(memory_limit=100)), query.collect())


def test_nanoseconds_that_the_traverser_drops_are_noticed():
    times = pl.LazyFrame({"t": pl.Series([1000, 1001, 1002]).cast(pl.Datetime("ns"))})
    falls_back(times.filter(col("t") > np.datetime64(1001, "ns")), "nanoseconds")
    check(times.filter(col("t") > np.datetime64(1000, "ns")))


def test_an_unknown_release_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "_VERSIONS", {1: "0.20"})
    falls_back(ROWS.select(col("i") + 1), "the plans of Polars")


def test_an_unknown_field_is_refused(monkeypatch):
    monkeypatch.setitem(reader._FIELDS, "Join", "input_left input_right left_on predicate right_on")
    monkeypatch.setattr(reader, "_unknown_fields", reader._unknown_fields.__wrapped__)
    falls_back(ROWS.select("id").join(ROWS.select("id"), on="id"), "the field 'options' of Polars' Join")


def test_a_deep_plan_is_left_to_polars():
    deep = col("i")
    # Polars 1.44 itself overflows its stack at twice this depth.
    for number in range(750):
        deep = deep + col("j") if number % 2 else deep * col("j")
    falls_back(ROWS.select(deep), "nests this deeply")


@pytest.mark.parametrize(
    ("options", "error"),
    [({"device": "tpu"}, ValueError), ({"session": 1}, TypeError), ({"memory_limit": "1GB"}, TypeError)],
)
def test_wrong_arguments(options, error):
    with pytest.raises(error, match=next(iter(options))):
        planfuse.PolarsEngine(**options)


def test_a_horizontal_mean_that_polars_wraps_or_widens_is_left_to_it(device):
    falls_back(ROWS.select(pl.mean_horizontal("tiny", "b")), "may wrap")
    falls_back(ROWS.select(pl.mean_horizontal("f", pl.lit(1.5))), "`mean_horizontal` of Float32")
    check(ROWS.select(pl.mean_horizontal("i", "j", "b", "x"), u=pl.mean_horizontal("u", "x")))


def test_a_scalar_clipped_by_a_series_is_left_to_polars():
    falls_back(ROWS.select(pl.lit(0).clip(col("i"))), "`clip`")


def test_ties_of_an_ordered_window_inside_a_group_are_left_to_polars(device):
    total = col("id").cum_sum()
    falls_back(ROWS.select(total.over("b", order_by="i", descending=True).over("g")), "inside a group")
    falls_back(ROWS.select(total.over("b", order_by="i").over("g", order_by="x")), "inside a group")
    check(ROWS.select(total.over("b", order_by="i").over("g")))


@pytest.mark.parametrize("series", [col("id").is_in((col("id") + 2).implode()), pl.int_range(len(DATA))], ids=str)
def test_a_rolling_group_never_looks_at_the_whole_frame(series):
    falls_back(ROWS.rolling("id", period="3i").agg(total=series.sum()), "a rolling group")


WIDE = pl.LazyFrame({"long": [1, 2**127 - 1, None], "short": [0, 1, 2]}, {"long": pl.Int128, "short": pl.Int128})


@pytest.mark.parametrize(
    "query",
    [
        WIDE.select(col("long") - 1),
        WIDE.select(col("short").is_in(col("long").implode())),
        WIDE.select(col("short").sort_by("long")),
        WIDE.select(col("short").max_by("long")),
        WIDE.sort("long"),
        WIDE.unique("long"),
        WIDE.unpivot(),
        pl.concat([WIDE.select(n="short"), WIDE.select(n="long")]),
        pl.LazyFrame({"s": ["1", str(2**127 - 1)]}).select(col("s").cast(pl.Int128, strict=False)),
        pl.LazyFrame({"s": ["1", f"+0{2**128 - 1}"]}).select(col("s").str.to_integer(dtype=pl.UInt128)),
    ],
)
def test_an_integer_of_39_digits_is_named_as_the_reason(query):
    falls_back(query, "over 38 digits")


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_text_is_read_as_a_wide_integer_only_if_it_is_whole(device, dtype):
    texts = ["1", "+2", "-3", "1.2", "1.", ".7", "1e2", "9" * 38, "0" * 50, "9" * 40, "", None]
    check(pl.LazyFrame({"s": texts}).select(col("s").cast(dtype, strict=False)))


def test_a_wide_column_of_a_file_matters_only_if_it_is_read(tmp_path):
    WIDE.with_row_index().sink_parquet(tmp_path / "t.parquet")
    check(pl.scan_parquet(tmp_path / "t.parquet").select(col("index").sum()))
    falls_back(pl.scan_parquet(tmp_path / "t.parquet").select(col("short").max()), "Decimal256")


@pytest.mark.parametrize(
    "expr",
    [col("x").rank("random", seed=1), col("x").round(30), pl.cov("x", "i", ddof=2)],
    ids=str,
)
def test_a_type_is_not_blamed_for_an_option(expr):
    falls_back(ROWS.select(expr), "with these arguments")


def test_what_polars_refuses_is_not_answered():
    check_polars_raises(WIDE.select(-col("short")))
    check_polars_raises(ROWS.select(col("x").replace([0.0, -0.0], [1.0, 2.0])))
    check_polars_raises(ROWS.with_row_index().group_by_dynamic("index", every="2i").agg(pl.len()))
