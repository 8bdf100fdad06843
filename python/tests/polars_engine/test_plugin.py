"""Runs small suites under the pytest plugin, each in a process of its own."""

import json
from pathlib import Path

import planfuse
import pytest

pytest_plugins = ["pytester"]

PRELUDE = """
from concurrent.futures import ThreadPoolExecutor
import polars as pl
import pytest
from polars import collect_all

FRAME = pl.DataFrame({"x": [1, 2]})
NATIVE = FRAME.lazy().select(pl.col("x") + 1)

def with_udf(function=lambda column: column + 1):
    return FRAME.lazy().select(pl.col("x").map_batches(function, pl.Int64))

def check(frame):
    assert frame.rows() == [(2,), (3,)]
"""

MIXED = """
check(NATIVE.collect())

def test_native():
    check(NATIVE.collect())

@pytest.mark.parametrize("again", range(2))
def test_fallback(again):
    check(with_udf().collect())

def test_nothing():
    assert FRAME.height == 2
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(planfuse.__file__).parents[1]), prepend=":")

    def run(suite, *options):
        pytester.makepyfile(test_suite=PRELUDE + suite)
        plugin = ["-p", "planfuse.pytest_plugin", "--planfuse-device=cpu", "--planfuse-report=out/report.json"]
        result = pytester.runpytest_subprocess(*plugin, "-W", "error::planfuse.FallbackWarning", *options)
        path = pytester.path / "out/report.json"
        return result, json.loads(path.read_text()) if path.exists() else None

    return run


def plans(report):
    """The native runs and fallbacks of each test."""
    return {name.partition("::test_")[2]: (test["native"], test["fallbacks"]) for name, test in report["tests"].items()}


@pytest.mark.parametrize(("options", "imports"), [([], 1), (["-n", "2"], 2)], ids=["one process", "xdist"])
def test_plans_are_counted_for_each_test_and_in_all(run, options, imports):
    result, report = run(MIXED, *options)
    result.assert_outcomes(passed=4, warnings=0)
    assert plans(report) == {"native": (1, 0), "fallback[0]": (0, 1), "fallback[1]": (0, 1), "nothing": (0, 0)}
    assert (report["native"], report["fallbacks"]) == (1 + imports, 2)
    assert set(report["reasons"].values()) == {2}
    share = f"{1 + imports} of {3 + imports} plans ran natively ({(1 + imports) / (3 + imports):.1%}), in 1 of 4 tests"
    assert share in result.outlines
    assert all(f"       2  {reason}" in result.outlines for reason in report["reasons"])


def test_every_way_to_run_a_plan_is_taken(run):
    result, report = run("""
def test_collect_all():
    for frame in collect_all([NATIVE]) + pl.collect_all([NATIVE]):
        check(frame)

def test_sinks(tmp_path):
    for kind in ("parquet", "csv", "ipc", "ndjson"):
        getattr(NATIVE, f"sink_{kind}")(tmp_path / kind)
        check(getattr(pl, f"read_{kind}")(tmp_path / kind))

def test_lazy_sink(tmp_path):
    NATIVE.sink_parquet(tmp_path / "out", lazy=True).collect()
    check(pl.read_parquet(tmp_path / "out"))

def test_threads():
    with ThreadPoolExecutor(4) as pool:
        for frame in pool.map(pl.LazyFrame.collect, [NATIVE] * 8):
            check(frame)

def test_within_a_udf():
    check(with_udf(lambda column: NATIVE.collect().to_series()).collect())

def test_after_the_configuration_is_reset():
    pl.Config.restore_defaults()
    check(NATIVE.collect())

def test_an_error_is_polars_own():
    with pytest.raises(pl.exceptions.ColumnNotFoundError):
        NATIVE.select("y").collect()
""")
    result.assert_outcomes(passed=7)
    counts = plans(report)
    assert (sum(counts["sinks"]), sum(counts["lazy_sink"])) == (4, 1)
    assert counts["collect_all"] == (2, 0)
    assert counts["threads"] == (8, 0)
    assert counts["within_a_udf"] == (1, 1)
    assert counts["after_the_configuration_is_reset"] == (1, 0)


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ([], {}),
        (["--planfuse-named"], {"named": 2, "named_fallback": 1}),
        (["--planfuse-eager"], {"eager": 1, "eager_fallback": 1}),
    ],
    ids=["neither", "named", "eager"],
)
def test_options_take_more_plans_but_never_the_engines_own(run, options, taken):
    suite = """
def test_named():
    check(NATIVE.collect(engine="in-memory"))
    check(NATIVE.collect(engine="streaming"))

def test_named_fallback():
    check(with_udf().collect(engine="in-memory"))

def test_eager():
    check(FRAME.select(pl.col("x") + 1))

def test_eager_fallback():
    check(FRAME.select(pl.col("x").map_batches(lambda column: column + 1, pl.Int64)))

def test_writers(tmp_path):
    FRAME.write_parquet(tmp_path / "out")
    assert (tmp_path / "out").read_bytes().startswith(b"PAR1")
    assert FRAME.write_csv().split() == ["x", "1", "2"]

def test_an_engine_object():
    check(NATIVE.collect(engine=pl.InMemoryEngine()))
    with pl.Config(engine_affinity=pl.InMemoryEngine()):
        check(NATIVE.collect())
"""
    result, report = run(suite, *options)
    result.assert_outcomes(passed=6)
    assert {name: sum(counts) for name, counts in plans(report).items() if any(counts)} == taken


def test_a_failing_test_still_fails_and_is_counted(run):
    result, report = run("def test_wrong():\n    assert NATIVE.collect().height == 3\n")
    result.assert_outcomes(failed=1)
    assert plans(report) == {"wrong": (1, 0)}


def test_an_unknown_device_is_a_usage_error(run):
    result, _ = run(MIXED, "--planfuse-device=abacus")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--planfuse-device: *abacus*"])
