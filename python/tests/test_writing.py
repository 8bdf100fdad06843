"""Results written to files and folders. The fuzzer `written` reads all types back, with several readers."""

import datetime
import json
import os
import stat

import planfuse
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 300_000


@pytest.fixture(scope="module")
def large():
    numbers = pl.int_range(ROWS, eager=True)
    texts = "a string too long for a view, " + numbers.cast(pl.String)
    return pl.DataFrame({"n": numbers, "few": (numbers % 7).replace(3, None), "s": texts})


def query_of(frame, sql="SELECT * FROM t"):
    session = planfuse.Session()
    session.register("t", frame)
    return session.sql(sql)


@pytest.mark.parametrize("format", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("memory_limit", [None, 12 << 20])
def test_many_slices_keep_their_order(device, tmp_path, large, format, memory_limit):
    large.write_parquet(tmp_path / "in.parquet", row_group_size=10_000)
    with planfuse.device_context(device, memory_limit=memory_limit):
        getattr(query_of(tmp_path / "in.parquet"), f"write_{format}")(tmp_path / "out")
    read = {"parquet": pl.read_parquet, "csv": pl.read_csv, "jsonl": pl.read_ndjson}[format]
    assert read(tmp_path / "out").equals(large)


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_conversion_in_parts_gives_the_same_rows(tmp_path, large, format):
    # Row groups of 5 rows are taken two at a time.
    large.head(43).write_parquet(tmp_path / "in.parquet", row_group_size=5)
    session = planfuse.Session()
    session._native = planfuse._native.stressed_session(["chunks"])
    session.register("t", tmp_path / "in.parquet")
    for sql in [
        "SELECT * FROM t",
        "SELECT n + 1 AS m, s FROM t WHERE n > 21",
        "SELECT row_number() OVER () AS r FROM t",
    ]:
        getattr(session.sql(sql), f"write_{format}")(tmp_path / "out")
        assert getattr(pl, f"read_{format}")(tmp_path / "out").equals(session.sql(sql).to_polars())
    numbered = pl.scan_parquet(tmp_path / "in.parquet").with_row_index()
    getattr(numbered, f"sink_{format}")(tmp_path / "out", engine=planfuse.PolarsEngine(session=session))
    assert getattr(pl, f"read_{format}")(tmp_path / "out")["index"].to_list() == list(range(43))


@pytest.mark.parametrize(("compression", "codec"), [("snappy", "SNAPPY"), ("zstd", "ZSTD"), ("none", "UNCOMPRESSED")])
def test_only_values_that_repeat_get_a_dictionary(tmp_path, large, compression, codec):
    query_of(large, "SELECT *, n / 6 FROM t").write_parquet(tmp_path / "out", compression=compression)
    group = pq.read_metadata(tmp_path / "out").row_group(1)
    found = [(it.compression, it.has_dictionary_page) for it in map(group.column, range(4))]
    assert found == [(codec, False), (codec, True), (codec, False), (codec, compression == "none")]
    assert pq.read_schema(tmp_path / "out").field("s").type == pa.string()


def test_seconds_stay_timestamps_for_other_readers(device, tmp_path):
    query_of(pa.table({"t": pa.array([1, None], pa.timestamp("s", "UTC"))})).write_parquet(tmp_path / "out")
    assert pq.read_metadata(tmp_path / "out").schema.column(0).logical_type.type == "TIMESTAMP"
    assert pq.read_table(tmp_path / "out")["t"].to_pylist() == [
        datetime.datetime.fromtimestamp(1, datetime.timezone.utc),
        None,
    ]


def test_a_key_keeps_a_name_that_is_harmless(tmp_path):
    frame = pl.DataFrame({"n": [1], "größe in cm": [2]})
    query_of(frame).write_parquet(tmp_path / "out", "größe in cm")
    assert pl.read_parquet(tmp_path / "out", hive_partitioning=True).equals(frame)


def test_formulas_are_escaped_unless_asked(tmp_path):
    query = query_of(pl.DataFrame({"s": ["=1+1", "-5"]}))
    with pytest.warns(planfuse.PlanfuseWarning, match="guarded 1 cell.*escape_formulas=False"):
        query.write_csv(tmp_path / "out")
    assert (tmp_path / "out").read_text() == 's\n"\'=1+1"\n-5\n'
    query.write_csv(tmp_path / "out", escape_formulas=False)
    assert (tmp_path / "out").read_text() == "s\n=1+1\n-5\n"


def test_partition_values_stay_inside_their_folder(device, tmp_path):
    values = ["../..", "a/b=c", "50%", "é", "NULL", "__HIVE_DEFAULT_PARTITION__", "", None]
    frame = pl.DataFrame({"_k": values, "n": range(len(values))})
    query_of(frame).write_jsonl(tmp_path / "out", partition_by="_K")
    names = ["..%2F..", "a%2Fb%3Dc", "50%25", "%C3%A9", "%4EULL", "%5F_HIVE_DEFAULT_PARTITION__", ""]
    for n, name in enumerate([*names, "__HIVE_DEFAULT_PARTITION__"]):
        assert json.loads((tmp_path / "out" / f"%5Fk={name}" / "part-00000.jsonl").read_text()) == {"n": n}
    assert query_of(tmp_path / "out", "SELECT _k, n FROM t ORDER BY n").to_polars().equals(frame)


def test_partitions_need_few_descriptors(run_python, tmp_path):
    script = """
import os, resource, planfuse, polars as pl
session, numbers = planfuse.Session(), pl.int_range(6000, eager=True)
session.register("t", pl.DataFrame({"k": numbers % 1500, "n": numbers}))
most = len(os.listdir("/proc/self/fd")) + 50
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
session.sql("SELECT * FROM t").write_parquet("out", ["k"])
"""
    run_python(script, RAYON_NUM_THREADS=4)
    found = pl.read_parquet(tmp_path / "out", hive_partitioning=True)
    assert len(os.listdir(tmp_path / "out")) == 1500
    assert sorted(found.select("n", "k").rows()) == [(n, n % 1500) for n in range(6000)]


def test_a_folder_must_be_new_or_empty(tmp_path):
    query, out = query_of(pl.DataFrame({"k": [1], "n": [2]})), tmp_path / "out"
    out.mkdir(0o700)
    query.write_csv(out, "k")
    assert stat.S_IMODE(out.stat().st_mode) == 0o700
    with pytest.raises(planfuse.FileError, match="not empty"):
        query.write_parquet(out, "k")
    assert sorted(tmp_path.rglob("*")) == [out, out / "k=1", out / "k=1/part-00000.csv"]


@pytest.mark.parametrize(
    ("columns", "keys", "error", "words"),
    [
        ("k, n", ["x"], planfuse.InvalidQueryError, 'only the columns "k", "n"'),
        ("k, n", ["k", "n"], planfuse.InvalidQueryError, "every column"),
        ("k, n", ["k", "K"], planfuse.InvalidQueryError, "twice"),
        ("k, n AS k, n", ["k"], planfuse.InvalidQueryError, "several columns"),
        ("k::BYTEA AS k, n", ["k"], planfuse.InvalidQueryError, "bytes"),
        ("repeat(k, 1 + 300 * n) AS k, n", ["k"], planfuse.FileError, "too long"),
        ("k, 1 / n", ["k"], planfuse.QueryFailedError, "division by zero"),
    ],
)
def test_a_folder_that_fails_leaves_nothing(tmp_path, columns, keys, error, words):
    query = query_of(pl.DataFrame({"k": ["a", "b"], "n": [0, 1]}), f"SELECT {columns} FROM t")
    with pytest.raises(error, match=words):
        query.write_parquet(tmp_path / "out", keys)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("memory_limit", [None, 12 << 20])
def test_a_failure_in_the_last_row_spares_an_older_file(device, tmp_path, large, memory_limit):
    (tmp_path / "out").write_text("old")
    days = pl.when(pl.col("n") == ROWS - 1).then(2**31 - 1).otherwise(0).cast(pl.Date)
    query = query_of(large.with_columns(day=days))
    with planfuse.device_context(device, memory_limit=memory_limit):
        pytest.raises(planfuse.QueryFailedError, query.write_csv, tmp_path / "out").match("too distant")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_ctrl_c_leaves_nothing(run_python, tmp_path):
    script = """
import os, signal, threading, time, planfuse, polars as pl
def interrupt():
    while not any(files for _, _, files in os.walk("out")):
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)
os.mkdir("out")
session, numbers = planfuse.Session(), pl.int_range(200_000, eager=True)
session.register("t", pl.DataFrame({"k": numbers, "n": numbers}))
threading.Thread(target=interrupt).start()
try:
    session.sql("SELECT * FROM t").write_csv("out/folder", "k")
except KeyboardInterrupt:
    print(os.listdir("out"))
"""
    assert run_python(script).stdout == "[]\n"


def test_a_link_to_a_file_that_does_not_exist_yet_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to("out")
    planfuse.Session().sql("SELECT 1 AS n").write_csv(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "out").read_text() == "n\n1\n"


def test_the_working_folder_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(planfuse.FileError, match="working folder"):
        planfuse.Session().sql("SELECT 1 AS k, 2 AS n").write_csv(".", "k")


def test_redirected_output_keeps_its_other_lines(run_python, tmp_path):
    script = """
import os, planfuse
os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 1)
print("before", flush=True)
planfuse.Session().sql("SELECT 1 AS n").write_csv("/dev/stdout")
print("after")
"""
    run_python(script)
    assert (tmp_path / "log").read_text() == "before\nn\n1\nafter\n"


def test_wrong_arguments(tmp_path):
    query = planfuse.Session().sql("SELECT 1")
    with pytest.raises(ValueError, match="snappy, zstd and none"):
        query.write_parquet(tmp_path / "out", compression="lzma")
    for path in (tmp_path, tmp_path / "missing/out"):
        with pytest.raises(planfuse.FileError, match="cannot write"):
            query.write_jsonl(path)


@pytest.mark.skipif(os.environ.get("PLANFUSE_TEST_LARGE") != "1", reason="PLANFUSE_TEST_LARGE is not 1")
def test_a_large_conversion_holds_little_of_its_result(run_python, tmp_path, device):
    pq.write_table(pa.table({"v": pl.int_range(50_000_000, eager=True)}), tmp_path / "in.parquet")
    script = """
import planfuse, re
columns = ", ".join(f"(v + {n})::DECIMAL(30, 2) AS c{n}" for n in range(8))
planfuse.Session(allow_files=True).sql(f"SELECT {columns} FROM 'in.parquet'").write_parquet("out.parquet")
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    assert int(run_python(script, PLANFUSE_DEVICE=device).stdout) < 4 << 20
    assert pq.read_metadata(tmp_path / "out.parquet").num_rows == 50_000_000
