"""Tables go in, as files and as objects, and results come out."""

import datetime
import decimal
import gc

import planfuse
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = {"id": [1, 2, 3], "name": ["ab", None, "a name of more than twelve bytes"]}


def rows(session, sql="SELECT * FROM t"):
    return session.sql(sql).to_arrow().to_pydict()


class OnlyArray:
    def __init__(self, inner):
        self.inner = inner

    def __arrow_c_array__(self, requested_schema=None):
        return self.inner.__arrow_c_array__()


@pytest.mark.parametrize(
    "make",
    [
        pa.table,
        pa.record_batch,
        pl.DataFrame,
        lambda data: pa.table(data).to_reader(max_chunksize=1),
        lambda data: OnlyArray(pa.record_batch(data)),
        lambda data: OnlyArray(pa.concat_arrays([pa.record_batch(data).to_struct_array()] * 2).slice(3)),
        lambda data: pl.concat([pl.DataFrame(data)] * 2).slice(3),
    ],
    ids=["table", "batch", "polars", "reader", "array", "sliced array", "sliced polars"],
)
def test_an_arrow_object_is_a_table(session, device, make):
    session.register("t", make(ROWS))
    gc.collect()
    assert rows(session) == ROWS


def test_each_form_of_result(session, device):
    session.register("t", pa.table(ROWS))
    query = session.sql("SELECT * FROM t")
    assert query.columns == ["id", "name"]
    assert pa.schema(query).equals(query.to_arrow().schema)
    assert query.to_polars().equals(pl.DataFrame(ROWS))
    assert pa.table(query).to_pydict() == pl.DataFrame(query).to_dict(as_series=False) == ROWS


def test_no_rows_keep_their_types(session, device):
    session.register("t", pa.table(ROWS).schema.empty_table())
    query = session.sql("SELECT * FROM t")
    assert query.to_arrow().shape == query.to_polars().shape == (0, 2)
    assert query.to_polars().schema == pl.Schema(query) == pl.DataFrame(ROWS).schema


def test_the_types_of_polars_come_back(session, device):
    moment = datetime.datetime(2024, 2, 29, 12, 30, 1, 5, tzinfo=datetime.timezone.utc)
    frame = pl.DataFrame(
        {
            "flag": [True, None],
            "small": pl.Series([-1, None], dtype=pl.Int8),
            "large": pl.Series([2**64 - 1, None], dtype=pl.UInt64),
            "float": pl.Series([0.5, None], dtype=pl.Float32),
            "price": pl.Series([decimal.Decimal("1.25"), None], dtype=pl.Decimal(12, 2)),
            "day": [moment.date(), None],
            "moment": [moment, None],
            "bytes": [b"\x00\xff", None],
        }
    )
    session.register("t", frame)
    result = session.sql("SELECT * FROM t").to_polars()
    assert result.schema == frame.schema
    assert result.equals(frame)


def test_a_polars_column_of_the_type_null(session):
    session.register("t", pl.DataFrame({"nothing": [None, None]}))
    assert rows(session) == {"nothing": [None, None]}


def test_a_column_that_is_not_used_may_have_any_type(session):
    frame = pl.DataFrame({"id": [1], "kind": pl.Series(["a"], dtype=pl.Categorical)})
    either = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])])
    session.register("t", pa.table(frame).append_column("either", either))
    assert rows(session, "SELECT id, kind FROM t WHERE kind = 'a'") == {"id": [1], "kind": ["a"]}
    with pytest.raises(planfuse.UnsupportedError, match="either"):
        rows(session, "SELECT either FROM t")


def test_a_polars_frame_keeps_its_chunks(session):
    frame = pl.concat([pl.DataFrame(ROWS)] * 2, rechunk=False)
    session.register("t", frame)
    assert frame.n_chunks() == 2


def test_a_query_is_a_table(session):
    session.register("t", session.sql("SELECT 7 AS seven"))
    assert rows(session) == {"seven": [7]}


def test_paths_folders_and_globs(session, device, tmp_path):
    for part in "ab":
        pq.write_table(pa.table(ROWS), tmp_path / f"{part}.parquet")
    for path, count in [(tmp_path / "a.parquet", 3), (str(tmp_path), 6), (f"{tmp_path}/*.parquet", 6)]:
        session.register("t", path)
        assert rows(session, "SELECT count(id) AS n FROM t") == {"n": [count]}


def test_read_options(session, tmp_path):
    (tmp_path / "t.txt").write_text("a title\n1;x\n2;?\n3;-\n")
    options = {"format": "csv", "skip": 1, "separator": ";", "header": False, "empty_rows": "skip"}
    session.register("t", tmp_path / "t.txt", null=["?", "-"], **options)
    assert rows(session) == {"column1": [1, 2, 3], "column2": ["x", None, None]}


def test_sql_reads_files_only_if_allowed(session, tmp_path):
    pq.write_table(pa.table(ROWS), tmp_path / "t.parquet")
    sql = f"SELECT * FROM '{tmp_path}/t.parquet'"
    assert rows(planfuse.Session(allow_files=True), sql) == ROWS
    with pytest.raises(planfuse.InvalidQueryError):
        session.sql(sql)


def failing_reader():
    def batches():
        yield pa.record_batch(ROWS)
        raise RuntimeError("the source went away")

    return pa.RecordBatchReader.from_batches(pa.table(ROWS).schema, batches())


@pytest.mark.parametrize(
    ("make", "options", "error", "words"),
    [
        (lambda: [ROWS], {}, TypeError, "__arrow_c_stream__.* not list"),
        (lambda: ROWS, {}, TypeError, "must have __dlpack__"),
        (lambda: pl.LazyFrame(ROWS), {}, TypeError, "collect it first"),
        (lambda: pa.array([1]), {}, planfuse.TableError, "a single column of Int64"),
        (lambda: pl.Series([1]), {}, planfuse.TableError, "a single column of Int64"),
        (lambda: pl.select(wide=pl.lit(1, pl.Int128)), {}, planfuse.TableError, 'column "wide" has a type'),
        (lambda: pa.array([{"a": 1}, None]), {}, planfuse.TableError, "structs are null"),
        (lambda: pl.DataFrame({"o": [object()]}), {}, planfuse.TableError, "'o' holds Python objects"),
        (failing_reader, {}, planfuse.TableError, "the source went away"),
        (lambda: pa.table(ROWS), {"header": False}, planfuse.TableError, "only a table of files"),
        (lambda: "no/such.parquet", {}, planfuse.FileError, "no/such.parquet"),
        (lambda: "t.csv", {"colour": "red"}, planfuse.TableError, "colour"),
        (lambda: "t.csv", {"null": None}, TypeError, "read option null"),
    ],
)
def test_what_is_no_table_is_refused(session, make, options, error, words):
    with pytest.raises(error, match=words):
        session.register("t", make(), **options)
    assert session.table_names() == []


def test_repeated_names_suit_arrow_but_not_polars(session):
    query = session.sql("SELECT 1 AS a, 2 AS a")
    assert query.to_arrow().column_names == ["a", "a"]
    with pytest.raises(planfuse.InvalidQueryError, match="two columns named 'a'"):
        query.to_polars()


def test_a_name_that_arrow_cannot_pass_is_an_error(session):
    query = session.sql('SELECT 1 AS "a\0b"')
    for export in (query.to_arrow, query.to_polars, query.__arrow_c_schema__):
        with pytest.raises(planfuse.LimitError):
            export()


def test_a_query_keeps_the_table_that_it_was_prepared_on(session):
    session.register("t", pa.table(ROWS))
    session.register("other", pa.table(ROWS))
    query = session.sql("SELECT * FROM t")
    session.deregister("t")
    assert session.table_names() == ["other"]
    assert query.to_arrow().to_pydict() == ROWS
    with pytest.raises(planfuse.TableError, match="there are: other"):
        session.deregister("t")


def resident_bytes(session):
    return session._native.resident_bytes(planfuse._device.current_context())


@pytest.mark.parametrize("column_cache", [True, False])
def test_the_column_cache_and_its_release(device, tmp_path, column_cache):
    pq.write_table(pa.table({"id": range(1000)}), tmp_path / "t.parquet")
    session = planfuse.Session(column_cache=column_cache)
    session.register("t", tmp_path / "t.parquet")
    for _ in range(2):
        assert rows(session, "SELECT sum(id) AS s FROM t") == {"s": [499500]}
    assert (resident_bytes(session) > 0) == column_cache
    session.release_memory()
    assert resident_bytes(session) == 0


def test_resident_tables_outlast_a_release(session, device):
    session.register("t", pa.table({"id": range(1000)}))
    session.keep_resident("t")
    session.persist("even", session.sql("SELECT id FROM t WHERE id % 2 = 0"))
    held = resident_bytes(session)
    session.release_memory()
    assert resident_bytes(session) == held
    session.deregister("t")
    assert 0 < resident_bytes(session) < held
    assert rows(session, "SELECT count(*) AS n, max(id) AS top FROM even") == {"n": [500], "top": [998]}


def test_batches_come_one_at_a_time(session, device):
    session.register("t", pl.select(id=pl.int_range(2**20 + 5)))
    query = session.sql("SELECT id FROM t")
    assert [batch.num_rows for batch in query.batches()] == [2**20, 5]

    stream = query.batches()
    next(stream)
    assert pl.DataFrame(stream)["id"].to_list() == list(range(2**20, 2**20 + 5))
    with pytest.raises(ValueError, match="handed to another library"):
        pl.DataFrame(stream)

    with query.batches() as stream:
        assert next(stream)["id"][0].as_py() == 0
    with pytest.raises(ValueError, match="closed"):
        next(stream)


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_column_of_arrow_is_found_behind_columns_of_every_layout(tmp_path, compression):
    texts, numbers = pa.array(ROWS["name"], pa.string_view()), pa.array(ROWS["id"])
    members, lists = pa.array([0, 1, 0], pa.int8()), [ROWS["name"], None, []]
    others = [
        pa.nulls(3),
        texts,
        pa.array(ROWS["name"]).dictionary_encode(),
        pa.array(lists, pa.list_(pa.string_view())),
        pa.array(lists, pa.list_view(pa.string())),
        pa.array([[1], [2], None], pa.list_(pa.int8(), 1)),
        pa.array([{"k": 1}, {}, None], pa.map_(pa.string(), pa.int8())),
        pa.StructArray.from_arrays([texts, numbers], ["a", "b"]),
        pa.UnionArray.from_sparse(members, [texts, numbers]),
        pa.UnionArray.from_dense(members, pa.array([0, 0, 1], pa.int32()), [texts, numbers]),
        pa.RunEndEncodedArray.from_arrays([3], ["same"]),
    ]
    table = pa.table({f"c{at}": column for at, column in enumerate(others)} | {"id": numbers, "name": texts})
    options, session = pa.ipc.IpcWriteOptions(compression=compression), planfuse.Session()
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema, options=options) as writer:
        writer.write_table(table)
    session.register("t", tmp_path / "t.arrow")
    assert rows(session, "SELECT id, name FROM t") == ROWS


@pytest.mark.parametrize("library", ["polars", "pyarrow", "pandas"])
def test_a_gpu_packs_a_large_frame_itself(gpu, session, library, caplog):
    rows = pl.select(n=pl.int_range(1_100_003)).with_columns(
        few=pl.format("id{}", pl.col("n") % 97),
        many=pl.when(pl.col("n") % 7 != 3).then(pl.format("a long name {}", pl.col("n") * 7919 % 50_021)),
        flag=pl.when(pl.col("n") % 5 != 1).then(pl.col("n") % 3 == 0),
        x=pl.col("n") / 8,
    )
    rows = pl.concat([rows[5:600_001], rows[600_001:]], rechunk=False).with_columns(
        tag=pl.col("few").cast(pl.Categorical)
    )
    table = {"polars": lambda: rows, "pyarrow": rows.to_arrow, "pandas": rows.to_pandas}[library]()
    with planfuse.device_context(gpu), caplog.at_level("INFO", "planfuse"):
        # The host packs the first, unless the kernels for that are in the cache.
        for _ in range(2):
            caplog.clear()
            session.register("t", table)
            found = session.sql("SELECT * FROM t").to_polars()
            assert found.equals(rows.with_columns(pl.col("tag").cast(pl.String)))
            session.wait_for_kernels()
    assert not [message for message in caplog.messages if "the host packs" in message]
