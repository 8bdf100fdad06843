"""Runs a workload's SQL on DuckDB and then on planfuse, and checks the answers."""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import duckdb

from . import answer, machine, peer, report, workload
from .engine import Engine
from .progress import step
from .record import ABLATIONS, H100_BANDWIDTH, Comparison, PeerTiming, Run
from .workload import Query


def reusable(
    path: Path, dataset: str, setting: tuple[str, str], queries: list[Query], answers: Path
) -> dict[str, PeerTiming]:
    old = Comparison.load(path)
    if (old.dataset, old.peer_name) != (dataset, peer.NAME):
        raise ValueError(f"{path} is of {old.peer_name} on {old.dataset}, not {peer.NAME} on {dataset}")
    if (old.mode, old.layout) != setting:
        raise ValueError(f"{path} is of --mode {old.mode} --layout {old.layout}")
    return {
        query.name: replace(timing, reused=True)
        for query in queries
        if (timing := old.peer.get(query.name)) and timing.ms and timing.digest == query.digest
        if peer.answer_path(answers, query).exists()
    }


def run_and_check(engine: Engine, queries: list[Query], theirs: dict[str, PeerTiming], answers: Path) -> Run:
    run = Run(engine.device, engine.without, H100_BANDWIDTH if engine.device.startswith("cuda") else None, {})
    with tempfile.TemporaryDirectory(dir=answers) as folder:
        with step(f"running planfuse on {run.label}"):
            run.queries = engine.measure(queries, Path(folder))
        with step("checking its answers"):
            for query in queries:
                timing = run.queries[query.name]
                if timing.error is None and theirs[query.name].error is not None:
                    timing.error = f"not checked, since DuckDB failed: {theirs[query.name].error}"
                if timing.error is None:
                    reference = answer.Reference.load(peer.answer_path(answers, query))
                    for place, which in ((".", "answer"), ("first", "answer of the first run")):
                        fault = answer.fault(answer.read(Path(folder, place, f"{query.name}.arrow")), reference)
                        timing.error = timing.error or fault and f"wrong {which}: {fault}"
    return run


def compare(options: argparse.Namespace) -> Comparison:
    try:
        return measure(options)
    except duckdb.Error as error:
        raise ValueError(error) from error


def measure(options: argparse.Namespace) -> Comparison:
    queries = workload.queries(options.command, options.scale, options.queries)
    queries = [query for query in queries if options.only.search(query.name)]
    if not queries:
        raise ValueError(f"no query's name matches {options.only.pattern}")
    if not (options.bin.is_file() and os.access(options.bin, os.X_OK)):
        raise ValueError(f"{options.bin} is not a program")
    dataset = workload.dataset(options.command, options.scale)
    answers, setting = options.data / f"{dataset}-answers", (options.mode, options.layout)
    theirs = reusable(options.peer_from, dataset, setting, queries, answers) if options.peer_from else {}
    if options.answers_only:
        if options.chart:
            raise ValueError("a chart needs DuckDB's times, which --answers-only leaves out")
        theirs = {
            query.name: PeerTiming(query.digest) for query in queries if peer.answer_path(answers, query).exists()
        }
    data = workload.data(options.command, options.scale, options.layout, options.data)
    if fresh := [query for query in queries if query.name not in theirs]:
        with step(f"running {len(fresh)} queries on {peer.NAME}"):
            runs = 0 if options.answers_only else options.peer_runs or options.runs
            theirs |= peer.measure(fresh, data, answers, runs, options.mode)

    theirs = {query.name: theirs[query.name] for query in queries}
    comparison = Comparison(
        options.command, options.scale, dataset, machine.describe(), peer.NAME, theirs, [], *setting
    )
    print(report.heading(comparison), flush=True)
    for device in options.device or [machine.default_device()]:
        for without in [None, *(ABLATIONS if options.ablate else options.without)]:
            # Saved before and after, so that an interrupted comparison keeps what it has measured.
            if options.json:
                comparison.save(options.json)
            engine = Engine(options.bin.resolve(), data, options.mode, device, without, options.runs, options.timeout)
            run = run_and_check(engine, queries, theirs, answers)
            run.bandwidth = options.bandwidth or (None if options.mode == "files" else run.bandwidth)
            comparison.runs.append(run)
            print(f"\n{report.table(comparison, run)}", flush=True)
    if options.json:
        comparison.save(options.json)
    return comparison
