"""Runs TPC-H's LazyFrames on Polars and then on `PolarsEngine`, all in this process, and checks the answers."""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import planfuse
import polars as pl
from polars.testing import assert_frame_equal

from . import machine, report, workload
from .lazyframes import QUERIES, Tables
from .progress import step
from .record import Comparison, PeerTiming, Run, Timing

PeerEngine = Literal["in-memory", "streaming"]
PEER_ENGINES: tuple[PeerEngine, ...] = ("in-memory", "streaming")
COLUMN_CACHES = ("off", "warm")
# A panic in an extension module is no Exception.
FAILURES = (Exception, pl.exceptions.PanicException)


def collect(name: str, tables: Tables, engine: pl.Engine | PeerEngine) -> tuple[pl.DataFrame, float]:
    """The answer, and the milliseconds that it took."""
    frame = QUERIES[name](tables)
    start = time.perf_counter()
    answer = frame.collect(engine=engine)
    return answer, (time.perf_counter() - start) * 1e3


def fault(got: pl.DataFrame, want: pl.DataFrame) -> str | None:
    """What is wrong with `got`, if anything is."""
    try:
        assert_frame_equal(got, want, rel_tol=1e-9, abs_tol=1e-12)
    except AssertionError as error:
        return str(error)
    return None


def time_polars(name: str, tables: Tables, engines: list[PeerEngine], runs: int) -> tuple[pl.DataFrame, PeerTiming]:
    times: dict[str, list[float]] = {engine: [] for engine in engines}
    for engine in engines * runs:
        answer, ms = collect(name, tables, engine)
        times[engine].append(ms)
    return answer, PeerTiming("", min(times.values(), key=min), engines=times)


def time_planfuse(name: str, tables: Tables, engine: planfuse.PolarsEngine, runs: int, want: pl.DataFrame) -> Timing:
    times = []
    for _ in range(1 + runs):
        try:
            got, ms = collect(name, tables, engine)
        except FAILURES as error:
            return Timing(error=f"{type(error).__name__}: {error}")
        if problem := fault(got, want):
            return Timing(error=f"wrong answer: {problem}")
        times.append(ms)
        engine.session.wait_for_kernels()
    return Timing(times[1:], times[0], want.height)


@contextmanager
def new_engine(device: str, column_cache: str) -> Iterator[planfuse.PolarsEngine]:
    """An engine that has opened its device, and has compiled none of the queries' kernels."""
    # CUDA keeps a cache of compiled code too, which would flatter first runs.
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    with tempfile.TemporaryDirectory() as kernels:
        try:
            session = planfuse.Session(column_cache=column_cache == "warm", kernel_cache=kernels)
            engine = planfuse.PolarsEngine(raise_on_fail=True, session=session, device=device)
            pl.LazyFrame({"x": [1, 2]}).select(pl.col("x") + 1).collect(engine=engine)
        except FAILURES as error:
            raise ValueError(f"planfuse cannot run on {device}: {error}") from error
        yield engine


def compare(options: argparse.Namespace) -> Comparison:
    names = [name for name in QUERIES if options.only.search(name)]
    if not names:
        raise ValueError(f"no query's name matches {options.only.pattern}")
    given = any(path.stem == "lineitem" for path in options.data.glob("*"))
    folder = options.data if given else workload.data("tpch", options.scale, options.layout, options.data)
    peer_name, peer, answers = f"Polars {pl.__version__}", {}, {}
    engines = [engine for engine in PEER_ENGINES if options.peer_engine in (None, engine)]
    try:
        tables = Tables(folder)
        with step(f"running {len(names)} queries on {peer_name}"):
            for name in names:
                answers[name], peer[name] = time_polars(name, tables, engines, options.peer_runs)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"Polars cannot run the queries on {folder}: {error}") from error

    dataset, layout = workload.dataset("tpch", tables.scale), "as given" if given else options.layout
    comparison = Comparison("tpch", tables.scale, dataset, machine.describe(), peer_name, peer, [], "files", layout)
    print(report.heading(comparison), flush=True)
    for device in options.device or [machine.default_device()]:
        for column_cache in [options.column_cache] if options.column_cache else COLUMN_CACHES:
            run = Run(device, None, None, {}, column_cache)
            with step(f"running planfuse on {run.label}"), new_engine(device, column_cache) as engine:
                run.queries = {name: time_planfuse(name, tables, engine, options.runs, answers[name]) for name in names}
            # Its session's memory is freed before the next one needs any.
            del engine
            comparison.runs.append(run)
            print(f"\n{report.table(comparison, run)}", flush=True)
            if options.json:
                comparison.save(options.json)
    return comparison
