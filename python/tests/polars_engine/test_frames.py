"""Frames in memory: how they reach planfuse, and what the queries of `collect_all` share."""

import numpy as np
import planfuse
import polars as pl
import pyarrow as pa
import pytest
from against_polars import DATA, check
from planfuse import _frames
from polars import col
from polars.testing import assert_frame_equal


def in_chunks(series, cut):
    return pl.concat([series[:cut], series[cut:cut], series[cut:]], rechunk=False)


def addresses(column):
    return [
        it.buffers()[1].address + it.offset * it.type.bit_width // 8 for it in pa.chunked_array(column).chunks if it
    ]


@pytest.fixture
def large(monkeypatch):
    """Every type, in chunks that end in different rows. It is taken as a large frame is."""
    monkeypatch.setattr(_frames, "MANY_ROWS", 1)
    own = DATA["tag"].cast(pl.String).cast(pl.Categorical(pl.Categories.random(physical=pl.UInt8)))
    many = DATA["id"].cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    columns = DATA.with_columns(own=own, many=many, nothing=None).get_columns()
    return pl.DataFrame([in_chunks(series, 1 + at % 5) for at, series in enumerate(columns)])


class Recording(planfuse.PolarsEngine):
    """Notes the plan of each query that runs."""

    def __init__(self, **options):
        super().__init__(session=planfuse.Session(), **options)
        self.plans = []

    def _run(self, query):
        self.plans.append(query.explain("optimized"))
        return super()._run(query)


def test_columns_of_every_type_come_in_their_own_chunks(device, large):
    check(large.lazy().filter(col("id") % 3 != 1).reverse())
    check(large.lazy().group_by("own", "colour", "many").agg(col("i").sum()), in_order=False)


def test_sql_finds_the_same_rows_in_them(device, large, session):
    session.register("t", large.drop("items", "span", "clock"))
    query = "SELECT * FROM t ORDER BY colour, own, id"
    found = session.sql(query).to_polars()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_frames, "MANY_ROWS", 1000)
        session.register("t", large.drop("items", "span", "clock"))
    assert_frame_equal(found, session.sql(query).to_polars())


def test_no_chunk_is_copied(large):
    assert min(large.n_chunks("all")) > 1
    taken = pa.table(_frames.to_batches(pl.DataFrame([large["id"], large["own"]])))
    for name in taken.column_names:
        assert set(addresses(large[name].to_physical())) <= set(addresses(taken[name]))


def test_carried_columns_stay_on_the_host(device, large):
    engine = Recording(raise_on_fail=True)
    query = large.lazy().with_columns(sum=col("i") + col("j"))
    found = query.collect(engine=engine)
    assert_frame_equal(found, query.collect())
    assert addresses(found["x"]) == addresses(large["x"])
    assert "Scan frame [i#" in engine.plans[0] and "x#" not in engine.plans[0]


def test_each_query_sees_what_numpy_has_written(device):
    values, engine = np.arange(100_000), planfuse.PolarsEngine(raise_on_fail=True)
    frame = pl.DataFrame({"n": values}).lazy()
    queries = [frame.select(col("n").max()), frame.select(col("n").max() + 1)]
    for greatest in (10**6, 10**12):
        values[5] = greatest
        assert queries[0].collect(engine=engine).item() == greatest
        assert [it.item() for it in pl.collect_all(queries, engine=engine)] == [greatest, greatest + 1]


def test_collect_all_loads_a_column_once(device):
    values = np.arange(1000)
    frame = pl.DataFrame({"n": values, "other": values * 2}).lazy()

    class Writing(planfuse.PolarsEngine):
        """Only a query that loaded the column again would notice."""

        def _run(self, query):
            batches = super()._run(query)
            values[0] += 1
            return batches

    queries = [
        frame.select(col("n").sum()),
        frame.select((col("other") + col("n")).sum()),
        frame.select(col("n").min()),
    ]
    assert [it.item() for it in pl.collect_all(queries, engine=Writing())] == [499_500, 1_498_500, 0]


def test_collect_all_computes_a_common_grouping_once(device):
    rows, engine = DATA.lazy(), Recording(raise_on_fail=True)
    groups = rows.group_by("g", "colour").agg(col("i").sum(), col("s").max())
    queries = [
        groups.sort("g", "colour"),
        rows.select(col("j").sum()),
        groups.join(rows.select("g", "id"), on="g").sort("id", "colour"),
        groups.group_by("colour").agg(col("i").max()).sort("colour"),
    ]
    for found, query in zip(pl.collect_all(queries, engine=engine), queries, strict=True):
        assert_frame_equal(found, query.collect())
    assert len(engine.plans) == 5 and sum("max(s#" in plan for plan in engine.plans) == 1


def test_collect_all_leaves_only_what_it_must_to_polars(device):
    groups = DATA.lazy().group_by("g").agg(col("x").sum()).sort("g")
    queries = [groups.select(col("x") * 2), groups.select(col("x").rolling_skew(3)), groups.select(col("x") + 1)]
    with pytest.warns(planfuse.FallbackWarning, match="rolling_skew") as caught:
        results = pl.collect_all(queries, engine=planfuse.PolarsEngine())
    assert len(caught) == 1
    for found, query in zip(results, queries, strict=True):
        assert_frame_equal(found, query.collect())
    with pytest.raises(pl.exceptions.ColumnNotFoundError):
        pl.collect_all([groups, groups.select("missing")], engine=planfuse.PolarsEngine())


def test_collect_all_takes_equal_queries(device):
    query = pl.LazyFrame({"k": [1, 1, 2], "v": [1, 2, 3]}).group_by("k").agg(col("v").sum()).sort("k")
    results = pl.collect_all([query, query], engine=planfuse.PolarsEngine(raise_on_fail=True))
    assert [rows.rows() for rows in results] == [[(1, 3), (2, 3)]] * 2
