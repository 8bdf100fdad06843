"""Sources that call back into Python while Polars plans, often from its own threads."""

import datetime as dt
import faulthandler
import http.server
import io
import threading
import warnings

import planfuse
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from polars import col
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

ROWS = pl.DataFrame({"n": [1, 2, 3, 4], "shop": ["a b", "c/d", None, "a b"], "day": [dt.date(2024, 2, 29)] * 4})


@pytest.fixture(autouse=True)
def watchdog():
    """A thread that hangs with the GIL can be ended only with its process."""
    faulthandler.dump_traceback_later(300, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def check(source, total):
    """Whoever runs them, queries give Polars' answers: also where the source's own queries come to the engine."""
    engine = planfuse.PolarsEngine()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", planfuse.FallbackWarning)
        assert source().select(col("n").sum()).collect(engine=engine).item() == total
        assert engine.explain(source()).startswith("planfuse ")
        for query in (
            lambda: source().filter(col("n") > 1),
            lambda: source().select(pl.len()),
            lambda: source().join(ROWS.lazy(), on="n"),
        ):
            expected = query().collect(engine="in-memory")
            assert_frame_equal(query().collect(engine=engine), expected, check_row_order=False)
            with pl.Config():
                pl.Config.set_engine_affinity(engine)
                try:
                    assert_frame_equal(query().collect(), expected, check_row_order=False)
                finally:
                    pl.Config.set_engine_affinity(None)


@pytest.mark.parametrize("partition_by", [None, ["shop", "day"]])
def test_a_delta_table_through_its_changes(tmp_path, partition_by):
    deltalake = pytest.importorskip("deltalake")
    ROWS.write_delta(tmp_path, delta_write_options={"partition_by": partition_by})
    check(lambda: pl.scan_delta(tmp_path), 10)
    deltalake.DeltaTable(tmp_path).delete("n = 4")
    check(lambda: pl.scan_delta(tmp_path), 6)
    more = ROWS.with_columns(col("n") * 10, added=1.5)
    more.write_delta(tmp_path, mode="append", delta_write_options={"schema_mode": "merge"})
    check(lambda: pl.scan_delta(tmp_path), 106)
    check(lambda: pl.scan_delta(tmp_path, version=0), 10)
    check(lambda: pl.scan_delta(tmp_path, use_pyarrow=True), 106)
    deltalake.DeltaTable(tmp_path).delete()
    check(lambda: pl.scan_delta(tmp_path), 0)


@pytest.mark.parametrize("reader", [None, "pyiceberg"])
def test_an_iceberg_table_through_its_changes(tmp_path, reader):
    catalogs = pytest.importorskip("pyiceberg.catalog.sql")
    catalog = catalogs.SqlCatalog("local", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.sales", schema=ROWS.to_arrow().schema)
    table.append(ROWS.to_arrow())
    check(lambda: pl.scan_iceberg(table, reader_override=reader), 10)
    table.delete("n = 4")
    with table.update_schema() as update:
        update.rename_column("shop", "store")
    check(lambda: pl.scan_iceberg(table.metadata_location, reader_override=reader), 6)


def plugin(columns, predicate, rows, batch_size):
    found = ROWS.lazy().filter(True if predicate is None else predicate).select(columns or pl.all())
    yield found.head(ROWS.height if rows is None else rows).collect()


def written(method):
    file = io.BytesIO()
    getattr(ROWS, method)(file)
    file.seek(0)
    return file


SOURCES = {
    "plugin": lambda: register_io_source(plugin, schema=ROWS.schema),
    "plugin with a late schema": lambda: register_io_source(plugin, schema=lambda: ROWS.schema),
    "deferred": lambda: pl.defer(lambda: ROWS.lazy().sort("n").collect(), schema=ROWS.schema),
    "pyarrow": lambda: pl.scan_pyarrow_dataset(pyarrow.dataset.dataset(pa.table(ROWS.to_arrow()))),
    "piped": lambda: ROWS.lazy().pipe_with_schema(lambda frame, _: frame.sort("n").collect().lazy()),
    "parquet in memory": lambda: pl.scan_parquet(written("write_parquet")),
    "csv in memory": lambda: pl.scan_csv(written("write_csv")),
    "json in memory": lambda: pl.scan_ndjson(written("write_ndjson").getvalue()),
    "ipc in memory": lambda: pl.scan_ipc(written("write_ipc")),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=list(SOURCES))
def test_a_source_in_python(source):
    check(source, 10)


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_an_open_file(tmp_path, format):
    getattr(ROWS, f"write_{format}")(tmp_path / "rows")
    with open(tmp_path / "rows", "rb") as file:
        check(lambda: getattr(pl, f"scan_{format}")(file), 10)


class Bucket(http.server.BaseHTTPRequestHandler):
    """Every object is the same Parquet file."""

    contents = written("write_parquet").getvalue()

    def do_GET(self):
        size = len(self.contents)
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        start, end = (int(first), min(int(last or size) + 1, size)) if first else (max(size - int(last), 0), size)
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", str(end - start))
        self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
        self.send_header("Last-Modified", "Thu, 29 Feb 2024 00:00:00 GMT")
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(self.contents[start:end] if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def test_a_provider_of_credentials(monkeypatch):
    def credentials():
        calls.append(1)
        return {"aws_access_key_id": "test", "aws_secret_access_key": "test"}, None

    calls = []
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # With a region and an endpoint, Polars asks no other host.
        options = {"aws_endpoint_url": f"http://127.0.0.1:{server.server_port}", "aws_region": "us-east-1"}
        options["aws_allow_http"] = "true"
        try:
            check(
                lambda: pl.scan_parquet("s3://b/t.parquet", storage_options=options, credential_provider=credentials),
                10,
            )
        finally:
            server.shutdown()
    assert calls


def test_ctrl_c_stops_the_planning_of_a_source(run_python):
    script = """
import os, signal, time
import planfuse, polars as pl

def slow(frame, schema):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(1)
    return frame

try:
    pl.LazyFrame({"n": [1]}).pipe_with_schema(slow).select(pl.col("n") + 1).collect(engine=planfuse.PolarsEngine())
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_python(script).stdout == "stopped\n"
