"""Queries on a real cluster of two worker processes. On a GPU the two share it."""

import contextlib
import datetime
import os
import signal
import stat
import time
from decimal import Decimal

import dask
import distributed
import planfuse
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import DEVICES, require
from planfuse.dask import _graph, _worker, collect, local_cluster, write_parquet
from polars.testing import assert_frame_equal

# Tasks are sized for an eighth of it, so TPC-H's larger joins are shuffled.
LIMIT = 8 << 20
ROWS = 60_000
SORT = "SELECT x, name FROM t ORDER BY x % 977, x"
ENDLESS = "SELECT count(*) FROM t a, t b, t c WHERE (a.x + b.x * c.x) % 1009 = 1"
SORTED = sorted(range(ROWS), key=lambda x: (x % 977, x))


@pytest.fixture(scope="module", params=DEVICES)
def cluster(request):
    require(request.param)
    with local_cluster([request.param] * 2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2)
    return cluster


@pytest.fixture
def session():
    session = planfuse.Session()
    session.register("t", pa.table({"x": range(ROWS), "name": [f"the name of row {x}" for x in range(ROWS)]}))
    return session


@pytest.fixture
def graphs(monkeypatch):
    """The stages of each graph that the test submits."""
    seen, build = [], _graph.Graph

    def note(tables, plan, stages, settings):
        seen.append(stages)
        return build(tables, plan, stages, settings)

    monkeypatch.setattr(_graph, "Graph", note)
    return seen


@pytest.fixture
def on_task(client):
    """Has the workers call a function with the name of each task that they start."""

    def register(action):
        class Watch(distributed.WorkerPlugin):
            def transition(self, key, start, finish, **_):
                if finish == "executing":
                    action(key[0])

        client.register_plugin(Watch(), name="watch")

    yield register
    client.wait_for_workers(2)
    client.unregister_worker_plugin("watch")


def shuffles(stages):
    return sum(fan_out is not None and fan_out > 1 for fan_out, _ in stages)


def column(table, name):
    return table[name].to_pylist()


@pytest.mark.parametrize("number", range(1, 23))
def test_tpch(client, tpch_data, graphs, number):
    session = planfuse.Session()
    for path in tpch_data.glob("*.parquet"):
        session.register(path.stem, path)
    query = session.sql((tpch_data / f"q{number:02}.sql").read_text())
    want = query.to_polars()
    assert want.height > 0
    assert_frame_equal(pl.DataFrame(collect(query, client, memory_limit=LIMIT)), want, rel_tol=1e-9)
    assert max(len(tasks) for _, tasks in graphs[-1]) > 1 or number == 2
    assert shuffles(graphs[-1]) > 0 or number not in (13, 18, 21)


def test_nested_values_cross_workers(client, session, graphs):
    sql = """SELECT {'k': [x % 20011]} AS key, list({'x': x, 'words': string_split(name, ' ')} ORDER BY x) AS rows
             FROM t GROUP BY 1 ORDER BY 1"""
    rows = [
        {"key": {"k": [k]}, "rows": [{"x": x, "words": f"the name of row {x}".split()} for x in range(k, ROWS, 20011)]}
        for k in range(20011)
    ]
    assert collect(session.sql(sql), client, memory_limit=LIMIT).to_pylist() == rows
    assert shuffles(graphs[-1]) > 0


def test_a_sort_across_workers(client, session, graphs):
    with distributed.get_task_stream(client) as stream:
        result = collect(session.sql(SORT), client, memory_limit=LIMIT)
    assert column(result, "x") == SORTED
    assert column(result, "name") == [f"the name of row {x}" for x in SORTED]
    assert shuffles(graphs[-1]) == 1
    assert len({task["worker"] for task in stream.data}) == 2


def test_rows_are_numbered_across_partitions(client, session, graphs):
    query = session.sql("SELECT x, name, row_number() OVER (ORDER BY x % 977, x) AS place FROM t")
    result = collect(query, client, memory_limit=LIMIT).sort_by("place")
    assert (column(result, "x"), column(result, "place")) == (SORTED, list(range(1, ROWS + 1)))
    assert shuffles(graphs[-1]) > 0


def test_a_worker_dies_in_mid_query(client, session, on_task, tmp_path):
    def die_once(name):
        # The first worker to cut up a shuffle holds the only copy of it.
        if name.startswith("split-stage"):
            try:
                os.symlink(str(os.getpid()), tmp_path / "victim")
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    workers = set(client.run(os.getpid).values())
    on_task(die_once)
    assert column(collect(session.sql(SORT), client, memory_limit=LIMIT), "x") == SORTED
    assert workers - set(client.run(os.getpid).values()) == {int(os.readlink(tmp_path / "victim"))}


def wait_until_idle(client):
    """No worker may still be running a task, even a cancelled one. The limit only keeps a hang from stopping the suite."""
    for _ in range(600):
        if not any(client.run(lambda dask_worker: len(dask_worker.state.executing)).values()):
            return
        time.sleep(0.1)
    pytest.fail("a task is still running")


def test_ctrl_c_stops_the_tasks(client, session, on_task, tmp_path):
    def interrupt(name):
        if name.startswith("planfuse_stage"):
            with contextlib.suppress(FileExistsError):
                os.mkdir(tmp_path / "started")
                # A terminal signals the workers too.
                os.kill(os.getpid(), signal.SIGINT)
                os.kill(own, signal.SIGINT)

    own, workers = os.getpid(), client.run(os.getpid)
    on_task(interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_parquet(session.sql(ENDLESS), client, tmp_path / "out")
    wait_until_idle(client)
    assert os.listdir(tmp_path) == ["started"]
    assert client.run(os.getpid) == workers
    assert column(collect(session.sql("SELECT count(*) AS n FROM t"), client), "n") == [ROWS]


def test_a_blocks_limits_hold_on_the_workers(client, session, graphs, tmp_path):
    endless = session.sql(ENDLESS)
    for run in (lambda: collect(endless, client), lambda: write_parquet(endless, client, tmp_path / "out")):
        with planfuse.device_context("cpu", timeout=1), pytest.raises(planfuse.DeadlineExceededError):
            run()
        wait_until_idle(client)
    with planfuse.device_context("cpu", timeout=0), pytest.raises(planfuse.DeadlineExceededError):
        pl.LazyFrame({"n": [1]}).select(pl.col("n") + 1).collect(engine=planfuse.PolarsEngine(client=client))
    with planfuse.device_context("cpu", timeout=600, memory_limit=LIMIT):
        assert column(collect(session.sql(SORT), client), "x") == SORTED
    assert shuffles(graphs[-1]) == 1


def test_a_result_that_mixes_two_runs_of_a_task_is_noticed(session):
    run = planfuse._native.Run(session.sql(SORT)._native)
    plan, stages = run.split(LIMIT, 2, 0)
    graph = _graph.Graph(run.tables(), plan, stages, _worker.Settings("cpu", None))
    assert _graph.is_consistent(dask.get(graph.nodes, graph.results))

    # One reader of the first task gets what a second run made, over the same rows in another order.
    session.register("t", session.sql("SELECT * FROM t ORDER BY x DESC").to_arrow())
    other = _graph.Graph(
        planfuse._native.Run(session.sql(SORT)._native).tables(), plan, stages, _worker.Settings("cpu", None)
    )
    shuffle = next(number for number, (fan_out, _) in enumerate(stages) if fan_out)
    key = graph.part(shuffle, 0, 1)
    graph.nodes[key] = dask.task_spec.DataNode(key, dask.get(other.nodes, other.part(shuffle, 0, 1)))
    assert not _graph.is_consistent(dask.get(graph.nodes, graph.results))


def test_a_mixed_result_is_computed_again_but_not_for_ever(client, session, graphs, monkeypatch):
    verdicts, query = iter([False, True]), session.sql("SELECT max(x) AS x FROM t")
    monkeypatch.setattr(_graph, "is_consistent", lambda _: next(verdicts, False))
    assert (column(collect(query, client), "x"), len(graphs)) == ([ROWS - 1], 2)
    with pytest.raises(planfuse.DeviceUnavailableError, match="lost a worker in each of 4 runs"):
        collect(query, client)


def test_tables_in_memory_keep_their_types(client, session):
    rows = {
        "flag": [True, None],
        "price": [Decimal("1.25"), None],
        "day": [datetime.date(2024, 2, 29), None],
        "kind": pa.array(["a", None]).dictionary_encode(),
        "unused": [[1], [2]],
    }
    session.register("u", pa.table(rows))
    for sql in ["SELECT flag, price, day, kind FROM u", "SELECT count(*) FROM u", "SELECT day FROM u WHERE false"]:
        query = session.sql(sql)
        assert collect(query, client).equals(query.to_arrow()), sql


def test_files_keep_their_read_options_and_relative_paths(client, session, tmp_path, monkeypatch):
    for year in (2023, 2024):
        (tmp_path / f"sales/year={year}").mkdir(parents=True)
        (tmp_path / f"sales/year={year}/0.csv").write_text("n;m\n1;-\n2;5\n")
    monkeypatch.chdir(tmp_path)
    session.register("sales", "sales", separator=";", null="-")
    result = collect(session.sql("SELECT year, sum(n + m) AS s FROM sales GROUP BY 1 ORDER BY 1"), client)
    assert result.to_pydict() == {"year": [2023, 2024], "s": [7, 7]}


def test_parameters_and_one_clock_for_all_tasks(client, session, graphs):
    query = session.sql("SELECT name, now() AS at FROM t WHERE x >= $floor AND x <> ALL($left)")
    result = collect(query.bind(floor=10, left=[11, 12]), client, memory_limit=LIMIT)
    assert (result.num_rows, len(result["at"].unique())) == (ROWS - 12, 1)
    assert len(graphs[-1][-1][1]) > 1
    with pytest.raises(planfuse.InvalidQueryError, match=r"\$floor.*has no value"):
        collect(query.bind(left=[]), client)


def test_a_workers_error_keeps_its_class_and_place(client, session):
    with pytest.raises(planfuse.QueryFailedError, match=r"division by zero(.|\n)*line 1, column 12"):
        collect(session.sql("SELECT sum(600 / (x - 40)) FROM t"), client)
    with pytest.raises(planfuse.DeviceUnavailableError, match="cannot use cuda:99"):
        collect(session.sql("SELECT 1"), client, device="cuda:99")


def test_a_lack_of_memory_is_tried_with_smaller_partitions(client, session, graphs):
    session.register("wide", pa.table({"x": range(200), "text": [f"{x:03}" * 7000 for x in range(200)]}))
    # The estimate of a string's size is far too low for these.
    query = session.sql("SELECT x, text FROM wide ORDER BY text DESC")
    assert column(collect(query, client, memory_limit=1 << 20), "x") == list(range(200))[::-1]
    assert len(graphs) > 1


def test_what_cannot_be_made_to_fit_is_an_error(client, session):
    session.register("one", pa.table({"text": ["a" * 100_000]}))
    with pytest.raises(planfuse.OutOfMemoryError, match="splitting the query further does not help"):
        collect(session.sql("SELECT text FROM one ORDER BY 1"), client, memory_limit=10_000)


def test_each_run_sees_the_files_as_they_are(client, session, tmp_path):
    pq.write_table(pa.table({"n": [1, 2]}), tmp_path / "0.parquet")
    session.register("files", tmp_path)
    query = session.sql("SELECT sum(n) AS n FROM files")
    assert column(collect(query, client), "n") == [3]
    pq.write_table(pa.table({"n": [4]}), tmp_path / "1.parquet")
    assert column(collect(query, client), "n") == [7]


def test_files_that_differ_on_a_worker_are_refused(client, session, tmp_path):
    """The client's table is a snapshot, and the file that the workers find has the same size and footer."""
    pq.write_table(pa.table({"n": [1, 2, 9]}), tmp_path / "0.parquet", compression="none")
    session.register("files", tmp_path)
    session.keep_resident("files")
    query = session.sql("SELECT sum(n) AS n FROM files")
    assert column(collect(query, client), "n") == [12]
    pq.write_table(pa.table({"n": [1, 3, 9]}), tmp_path / "0.parquet", compression="none")
    with pytest.raises(planfuse.TableError, match=r'table "files" on a worker \(1 files.*3 rows.*checksum'):
        collect(query, client)


def test_bad_arguments(client, session):
    query = session.sql("SELECT 1")
    session.declare("CREATE TABLE bare (x BIGINT)")
    for error, words, call in [
        (TypeError, "planfuse.Query", lambda: collect("SELECT 1", client)),
        (TypeError, "distributed.Client", lambda: collect(query, client.cluster)),
        (TypeError, "distributed.Client", lambda: planfuse.PolarsEngine(client="here")),
        (ValueError, "positive", lambda: collect(query, client, memory_limit=0)),
        (planfuse.DeviceMismatchError, "pinned to cpu", lambda: collect(query.pin("cpu"), client, device=0)),
        (planfuse.TableError, "no data", lambda: collect(session.sql("SELECT x FROM bare"), client)),
        (TypeError, "a list", lambda: local_cluster("cpu")),
        (ValueError, "empty", lambda: local_cluster([])),
    ]:
        with pytest.raises(error, match=words):
            call()
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "fork"}),
        pytest.raises(ValueError, match="fork"),
    ):
        local_cluster(["cpu"])


def test_the_polars_engine(client, graphs, tmp_path):
    sales = pl.DataFrame({"shop": [x % 50 for x in range(ROWS)], "year": [2023, 2024] * (ROWS // 2), "n": range(ROWS)})
    sales.write_parquet(tmp_path, partition_by="year")
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop("year").write_parquet(path)
    shops = pl.LazyFrame({"shop": range(50), "town": [f"town {x % 7}" for x in range(50)]})
    query = pl.scan_parquet(tmp_path).join(shops, on="shop").group_by("town", "year").agg(pl.col("n").sum())
    engine = planfuse.PolarsEngine(client=client, memory_limit=LIMIT, raise_on_fail=True)
    for frame in (query.sort("town", "year"), sales.lazy().filter(pl.col("shop") < 40).with_row_index()):
        assert_frame_equal(frame.collect(engine=engine), frame.collect())
    assert len(graphs) == 2


def test_workers_write_a_result(client, session, tmp_path):
    paths = write_parquet(session.sql(SORT), client, tmp_path / "out", memory_limit=LIMIT)
    assert len(paths) > 1
    assert sorted(map(str, tmp_path.rglob("*"))) == [str(tmp_path / "out"), *paths]
    assert [x for path in paths for x in column(pq.read_table(path), "x")] == SORTED
    with pytest.raises(planfuse.FileError, match="not empty"):
        write_parquet(session.sql(SORT), client, tmp_path / "out")


@pytest.mark.parametrize("mode", [0o700, 0o2770])
def test_a_folder_keeps_its_permissions_while_and_after_it_is_written(client, session, tmp_path, monkeypatch, mode):
    def write_to(graph, folder):
        modes.append(stat.S_IMODE(os.stat(folder).st_mode))
        original(graph, folder)

    modes, original = [], _graph.Graph.write_to
    monkeypatch.setattr(_graph.Graph, "write_to", write_to)
    (tmp_path / "out").mkdir()
    (tmp_path / "out").chmod(mode)
    write_parquet(session.sql("SELECT x FROM t"), client, tmp_path / "out")
    assert modes == [mode] == [stat.S_IMODE((tmp_path / "out").stat().st_mode)]


def test_an_empty_result_is_written_with_its_columns_and_a_failed_one_not_at_all(client, session, tmp_path):
    with pytest.raises(planfuse.QueryFailedError):
        write_parquet(session.sql("SELECT name, 1 / (x - 59999) FROM t"), client, tmp_path / "out", memory_limit=LIMIT)
    with pytest.raises(planfuse.FileError, match="No such file"):
        write_parquet(session.sql("SELECT 1"), client, tmp_path / "missing" / "out")
    assert os.listdir(tmp_path) == []
    (path,) = write_parquet(session.sql("SELECT * FROM t WHERE x < 0"), client, tmp_path / "out")
    assert pq.read_table(path).to_pydict() == {"x": [], "name": []}


def test_a_local_cluster_listens_only_to_this_machine(client):
    for pid in (os.getpid(), *client.run(os.getpid).values()):
        sockets = psutil.Process(pid).net_connections("tcp")
        assert {it.laddr.ip for it in sockets if it.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_dask_is_imported_only_when_it_is_used(run_python):
    script = "import sys, planfuse; print('dask' in sys.modules, planfuse.dask.collect.__name__, 'dask' in sys.modules)"
    assert run_python(script).stdout == "False collect True\n"
