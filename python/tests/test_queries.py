"""Parameters, functions, plan files, Substrait and explaining."""

import datetime
import json
from decimal import Decimal

import numpy as np
import planfuse
import polars as pl
import pyarrow as pa
import pytest

UTC = datetime.timezone.utc
DAY = datetime.date(2024, 2, 29)
MOMENT = datetime.datetime(2024, 2, 29, 12, 30, 1, 5, tzinfo=UTC)


@pytest.fixture
def session(session):
    session.register("orders", pa.table({"id": [1, 2, 3], "price": [40, 150, 300]}))
    return session


def only(query):
    return query.to_arrow().column(0).to_pylist()


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (pa.array([1, -(2**63)]), -(2**63)),
        (pa.array([1, 2**64 - 1], pa.uint64()), 2**64 - 1),
        (pa.array([1, 7], pa.int8()), np.int64(7)),
        (pa.array([1, 7]), Decimal("7.00")),
        (pa.array([1, 7]), pa.scalar(7)),
        (pa.array([1, 0.5]), 0.5),
        (pa.array([1, 0.5]), np.float32(0.5)),
        (pa.array([1, float("inf")]), Decimal("Infinity")),
        (pa.array([False, True]), True),
        (pa.array([False, True]), np.True_),
        (pa.array(["a", "é"]), "é"),
        (pa.array([b"a", b"\x00\xff"]), b"\x00\xff"),
        (pa.array([Decimal(1), Decimal("-0.05")]), Decimal("-0.050")),
        (pa.array([Decimal(1), Decimal("0.05")]), 0.05),
        (pa.array([Decimal(1), Decimal(0)]), Decimal("0E-50")),
        (pa.array([Decimal(1), Decimal(10**30)]), Decimal("1E+30")),
        (pa.array([Decimal(1), Decimal(10**30 + 1)]), 10**30 + 1),
        (pa.array([datetime.date.min, DAY]), DAY),
        (pa.array([datetime.date.min, DAY]), "2024-02-29"),
        (pa.array([datetime.date.min, DAY]), np.datetime64("2024-02-29")),
        (pa.array([0, MOMENT], pa.timestamp("us")), MOMENT.replace(tzinfo=None)),
        (pa.array([0, MOMENT], pa.timestamp("us", "UTC")), MOMENT.astimezone(datetime.timezone.max)),
        (pa.array([0, 1000], pa.timestamp("ns")), np.datetime64(1000, "ns")),
    ],
    ids=lambda it: str(it.type) if isinstance(it, pa.Array) else repr(it),
)
def test_a_value_finds_its_row(session, device, column, value):
    session.register("t", pa.table({"id": [0, 1], "x": column}))
    assert only(session.sql("SELECT id FROM t WHERE x = $x").bind(x=value)) == [1]


@pytest.mark.parametrize("null", [None, np.datetime64("NaT", "ns")], ids=repr)
def test_null(session, null):
    assert only(session.sql("SELECT coalesce(CAST($x AS BIGINT), 9)", {"x": null})) == [9]


@pytest.mark.parametrize("make", [list, tuple, set, np.array, pl.Series, pa.array])
def test_lists(session, device, make):
    query = session.sql("SELECT id FROM orders WHERE price = ANY($prices)")
    assert only(query.bind(prices=make([300, 40]))) == [1, 3]
    assert only(query.bind(prices=[])) == []


def test_binding_leaves_the_query_and_compiles_nothing(session, device):
    query = session.sql("SELECT id FROM orders WHERE price BETWEEN $low AND $high")
    assert query.parameters == ["high", "low"]
    above = query.bind({"$low": 100})
    assert only(above.bind(high=200)) == [2]
    above.bind(high=200).wait_for_kernels()
    kernels = session._native.cache_stats()
    assert sum(kernels) > 0
    assert only(above.bind(high=300)) == [2, 3]
    assert session._native.cache_stats() == kernels
    with pytest.raises(planfuse.InvalidQueryError, match=r"\$high.* has no value"):
        above.to_arrow()


def test_a_sequence_binds_by_position(session):
    assert only(session.sql("SELECT id FROM orders WHERE price > $1 AND id < $2", [100, 3])) == [2]


@pytest.mark.parametrize(
    ("parameters", "error", "words"),
    [
        ({"flor": 1}, planfuse.InvalidQueryError, r"no parameter \$flor; it has \$floor"),
        ({"floor": 1.5}, planfuse.InvalidQueryError, "would have to be rounded"),
        ({"floor": DAY}, planfuse.InvalidQueryError, "given one of type Date"),
        ({"floor": [1]}, planfuse.InvalidQueryError, "was given a list"),
        ({"floor": 10**38}, planfuse.InvalidQueryError, "more than 38 digits"),
        ({"floor": [[1]]}, TypeError, r"\$floor cannot be \[1\]"),
        ({"floor": np.timedelta64(1, "ns")}, TypeError, r"\$floor cannot be"),
        ({"floor": np.datetime64(1, "ns")}, TypeError, r"\$floor cannot be"),
        ("100", TypeError, "a mapping, or a sequence"),
    ],
)
def test_wrong_parameters(session, parameters, error, words):
    with pytest.raises(error, match=words):
        session.sql("SELECT id FROM orders WHERE price > $floor", parameters).to_arrow()


def test_a_function_in_sql(session, device):
    session.add_sql_function("twice", ["x"], "x * 2")
    assert only(session.sql("SELECT twice(price) FROM orders")) == [80, 300, 600]


def test_a_function_in_cuda(session, device):
    session.add_cuda_function("bits", {"x": "int64"}, "int32", "return __popcll(x);")
    query = session.sql("SELECT bits(price) FROM orders")
    assert pa.schema(query).types == [pa.int32()]
    if device == "cuda":
        assert only(query) == [2, 4, 4]
    else:
        with pytest.raises(planfuse.UnsupportedError, match="bits"):
            query.to_arrow()


def test_a_function_in_cuda_has_few_types(session):
    with pytest.raises(ValueError, match='no type "text"; there are bool, int8, .*, float64, date'):
        session.add_cuda_function("f", {"x": "text"}, "int32", "return 0;")


def test_a_plan_file_runs_in_another_session(session, device, tmp_path):
    author = planfuse.Session()
    assert author.declare("CREATE TABLE orders (id BIGINT, price BIGINT)") == ["orders"]
    author.sql("SELECT sum(600 / (price - $less)) FROM orders").save(tmp_path / "q.plan")

    for plan in (tmp_path / "q.plan", (tmp_path / "q.plan").read_bytes()):
        assert only(session.load(plan).bind(less=0)) == [21]
    with pytest.raises(planfuse.QueryFailedError, match=r"600 / \(price - \$less\)\) FROM orders\n +\^"):
        session.load(plan).bind(less=40).to_arrow()
    with pytest.raises(planfuse.PlanFileError):
        session.load(plan[:-1])


def test_plan_files_in_wrong_places(session, tmp_path):
    with pytest.raises(planfuse.FileError, match="missing.plan"):
        session.load(tmp_path / "missing.plan")
    with pytest.raises(planfuse.FileError, match="missing/q.plan: No such file"):
        session.sql("SELECT 1").save(tmp_path / "missing/q.plan", ["sm_90"])


def test_substrait(session, device):
    number = {"i64": {"nullability": "NULLABILITY_NULLABLE"}}
    schema = {"names": ["price"], "struct": {"types": [number]}}
    read = {"read": {"namedTable": {"names": ["orders"]}, "baseSchema": schema}}
    plan = json.dumps({"relations": [{"root": {"input": read, "names": ["p"]}}]})
    for form in (plan, plan.encode()):
        assert session.substrait(form).to_arrow().to_pydict() == {"p": [40, 150, 300]}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "rewrite rules"),
        ({"stage": "logical"}, "Scan orders"),
        ({"stage": "rules"}, "saturated"),
        ({"stage": "optimized"}, "Scan orders [price"),
        ({"stage": "pipelines"}, "pipeline 1"),
        ({"stage": "kernel"}, "kernel"),
        ({"stage": "cuda"}, "__global__"),
        ({"stage": "llvm"}, "define "),
        ({"format": "html"}, "</html>"),
        ({"format": "svg"}, "</svg>"),
        ({"format": "dot"}, "digraph"),
    ],
    ids=str,
)
def test_explain_needs_no_device(session, arguments, words):
    query = session.sql("SELECT sum(price) FROM orders WHERE price > 100").pin("cuda:99")
    assert words in query.explain(**arguments)


def test_the_code_of_a_chain_of_joins_grows_as_the_chain(session):
    session.register("wide", pl.DataFrame({f"c{n}": [n, None, 7] for n in range(60)}))

    def code(count):
        joins = " ".join(f"JOIN wide r{n} ON r{n}.c0 = wide.c{n}" for n in range(count))
        return session.sql(f"SELECT count(*) FROM wide {joins}").explain("cuda")

    assert len(code(60)) < 12 * len(code(6))


def test_analyze_runs_on_the_device(session, device):
    query = session.sql("SELECT sum(price) FROM orders WHERE price > 100")
    assert device in query.explain(analyze=True)
    assert device in query.explain(analyze=True, format="html")


@pytest.mark.parametrize("arguments", [{"stage": "ptx"}, {"format": "pdf"}, {"stage": "cuda", "analyze": True}])
def test_wrong_ways_to_explain(session, arguments):
    with pytest.raises(ValueError, match="stage|format"):
        session.sql("SELECT 1").explain(**arguments)


def test_the_kernel_cache_is_where_it_is_told(gpu, tmp_path):
    with planfuse.device_context(gpu):
        assert only(planfuse.Session(kernel_cache=tmp_path / "kernels").sql("SELECT 1")) == [1]
    assert list((tmp_path / "kernels").rglob("*.cubin"))


def test_an_empty_path_is_no_kernel_cache():
    with pytest.raises(ValueError, match="empty path"):
        planfuse.Session(kernel_cache="")


def test_a_moment_that_python_cannot_hold_is_refused(session):
    query = session.sql("SELECT TIMESTAMP '1970-01-01 00:00:00.000001' = ANY($at)")
    assert query.bind(at=pl.Series([1000]).cast(pl.Datetime("ns"))).to_polars().item()
    for value in (pl.Series([1001]).cast(pl.Datetime("ns")), [np.datetime64("20000-01-01")]):
        with pytest.raises(TypeError, match="cannot be"):
            query.bind(at=value)


def test_pyarrow_can_work_on_the_strings_of_a_result(session, device):
    session.register("t", pa.table({"s": pa.array(["a text longer than a view", None, "b"], pa.string_view())}))
    query = session.sql("SELECT s, upper(s) AS loud, CAST(s AS BYTEA) AS raw FROM t")
    for table in (query.to_arrow(), pa.table(query), pa.table(query.batches()), pa.Table.from_batches(query.batches())):
        assert table.schema == pa.schema(query)
        assert table.sort_by([("loud", "descending")])["raw"].to_pylist() == [b"b", b"a text longer than a view", None]
        assert table.filter(pa.array([False, False, True]))["s"].to_pylist() == ["b"]
        assert table.join(table.select(["s", "raw"]), ["s", "raw"], join_type="inner").num_rows == 2


def test_a_parameter_without_a_zone_is_in_that_of_its_column(session, device):
    midnight = datetime.datetime(2024, 2, 28, 15, tzinfo=UTC)
    session.register("t", pa.table({"id": [0, 1], "x": pa.array([0, midnight], pa.timestamp("us", "Asia/Tokyo"))}))
    query = session.sql("SELECT id FROM t WHERE x = $x")
    for value in DAY, datetime.datetime.combine(DAY, datetime.time()), "2024-02-29", midnight:
        assert only(query.bind(x=value)) == [1]


def test_the_same_text_is_planned_again_only_for_another_table(session, device):
    text = "SELECT count(*) FROM orders WHERE id > $least"
    assert only(session.sql(text, {"least": 0})) == only(session.sql("SELECT count(*) FROM orders"))
    kernels = session._native.cache_stats()
    assert only(session.sql(text, {"least": 1000})) == [0]
    assert session._native.cache_stats() == kernels
    session.persist("orders", session.sql("SELECT 2000 AS id"))
    assert only(session.sql(text, {"least": 1000})) == [1]
