"""TPC-H's LazyFrames against Polars, and the benchmark that times them."""

import importlib
import json
from decimal import Decimal
from pathlib import Path

import planfuse
import polars as pl
import pytest
from polars.testing import assert_frame_equal

BENCHES = Path(__file__).resolve().parents[3] / "benches"


def benchmark(module):
    with pytest.MonkeyPatch.context() as patches:
        patches.syspath_prepend(BENCHES)
        return importlib.import_module(f"compare.{module}")


lazyframes = benchmark("lazyframes")


@pytest.fixture
def data(tpch_data):
    return tpch_data


@pytest.mark.parametrize("name", [f"q{number:02}" for number in range(1, 23)])
def test_a_query_gives_polars_rows_and_dtypes(name, data, device):
    query = lazyframes.QUERIES[name](lazyframes.Tables(data))
    want = query.collect()
    assert want.height > 0
    got = query.collect(engine=planfuse.PolarsEngine(raise_on_fail=True, device=device))
    assert_frame_equal(got, want, rel_tol=1e-9, abs_tol=1e-12)


def bench(data, report, *options):
    arguments = ["polars", "--data", str(data), "--device", "cpu", "--json", str(report), "--runs", "2", *options]
    return benchmark("__main__").main(arguments), json.loads(report.read_text())


def test_the_benchmark_times_both_caches_against_the_faster_of_polars_engines(data, tmp_path, capsys):
    status, report = bench(data, tmp_path / "out.json", "--only", "q06", "--peer-runs", "2")
    assert status == 0
    assert [(run["column_cache"], len(run["queries"]["q06"]["ms"])) for run in report["runs"]] == [
        ("off", 2),
        ("warm", 2),
    ]
    peer = report["peer"]["q06"]
    assert {engine: len(times) for engine, times in peer["engines"].items()} == {"in-memory": 2, "streaming": 2}
    assert min(peer["ms"]) == min(map(min, peer["engines"].values()))
    printed = capsys.readouterr().out
    assert printed.count("right answers: 1 of 1") == 2
    assert benchmark("__main__").main(["show", str(tmp_path / "out.json")]) == 0
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (pl.col("revenue") + Decimal("0.01"), "wrong answer"),
        (pl.col("revenue").cast(pl.Float64), "wrong answer"),
        (pl.col("missing"), "ColumnNotFoundError"),
    ],
    ids=["value", "dtype", "exception"],
)
def test_a_fault_fails_the_benchmark_and_only_its_own_query(data, tmp_path, monkeypatch, spoil, error):
    class Spoiling(planfuse.PolarsEngine):
        def collect(self, *arguments, **options):
            answer = super().collect(*arguments, **options)
            return answer.with_columns(spoil) if "revenue" in answer.columns else answer

    monkeypatch.setattr(planfuse, "PolarsEngine", Spoiling)
    status, report = bench(data, tmp_path / "out.json", "--only", "q06|q12", "--column-cache", "off")
    (run,) = report["runs"]
    assert status == 1
    assert run["queries"]["q06"]["error"].startswith(error)
    assert run["queries"]["q12"]["error"] is None
