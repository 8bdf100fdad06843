"""The command line. The exit status is 1 if an answer is wrong or missing, and 2 if nothing could be compared."""

import argparse
import math
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from . import answer, chart, peer, report, workload
from .engine import Engine
from .record import Comparison, PeerTiming, Run
from .workload import Query

ABLATIONS = ("fusion", "rules", "narrowing")
H100_BANDWIDTH = 3140.0


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ValueError(text)
    return number


def count(text: str) -> int:
    return int(positive(str(int(text))))


def parser() -> argparse.ArgumentParser:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "planfuse" / "bench-data"
    top = argparse.ArgumentParser(prog="bench", description="Time planfuse against DuckDB, and check its answers.")
    commands = top.add_subparsers(dest="command", required=True)
    for name, about in workload.NAMES.items():
        add = commands.add_parser(name, help=about).add_argument
        add(
            "--scale",
            type=positive,
            default=1.0,
            metavar="N",
            help="1 is 6 million facts in tpch, 5 in tpcds, 60 in mixed",
        )
        add(
            "--device", action="append", metavar="D", help="cpu, cuda or cuda:N; may be repeated; default: a GPU if any"
        )
        add("--bin", type=Path, required=True, metavar="PATH", help="the plan-compile to time")
        add("--mode", choices=("resident", "files", "cached"), default="resident", help="as in plan-compile bench")
        layouts = workload.LAYOUTS if name == "tpch" else ["default"]
        add("--layout", choices=layouts, default="default", help="how the Parquet is written")
        add("--queries", type=Path, required=name == "tpcds", metavar="DIR", help="take the .sql files in this folder")
        add("--only", type=re.compile, default="", metavar="REGEX", help="run the queries whose names match")
        add("--runs", type=count, default=5, metavar="N", help="timed runs after the first (default: 5)")
        add("--peer-runs", type=count, metavar="N", help="the same for DuckDB (default: --runs)")
        add("--peer-from", type=Path, metavar="OLD.json", help="reuse DuckDB's times, where its answers are in --data")
        add("--answers-only", action="store_true", help="do not time DuckDB; reuse its answers where they exist")
        add("--without", action="append", choices=ABLATIONS, default=[], help="also run with this switched off")
        add("--ablate", action="store_true", help="also run without each of those, and print the totals")
        add("--bandwidth", type=positive, metavar="GB/s", help=f"of memory (default: {H100_BANDWIDTH:g} for cuda)")
        add(
            "--timeout", type=positive, default=300.0, metavar="S", help="for a query's loading and runs (default: 300)"
        )
        add("--data", type=Path, default=cache, metavar="DIR", help=f"keeps data and answers (default: {cache})")
        add("--json", type=Path, metavar="OUT", help="write every figure")
        add("--chart", type=Path, metavar="OUT.svg", help="draw the times")
    add = commands.add_parser("show", help="print or draw what --json wrote").add_argument
    add("json", type=Path)
    add("--chart", type=Path, metavar="OUT.svg")
    return top


@contextmanager
def step(doing: str) -> Iterator[None]:
    start = time.perf_counter()
    print(f"{doing} ...", end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        print(f" {time.perf_counter() - start:.1f} s", file=sys.stderr, flush=True)


def gpu() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    found = subprocess.run(command, capture_output=True, text=True, check=False)
    return found.stdout.partition("\n")[0] if found.returncode == 0 else None


def processor() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"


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
                    got = answer.read(Path(folder) / f"{query.name}.arrow")
                    fault = answer.fault(got, answer.Reference.load(peer.answer_path(answers, query)))
                    timing.error = fault and f"wrong answer: {fault}"
    return run


def compare(options: argparse.Namespace) -> Comparison:
    queries = workload.queries(options.command, options.scale, options.queries)
    queries = [query for query in queries if options.only.search(query.name)]
    if not queries:
        raise ValueError(f"no query's name matches {options.only.pattern}")
    if not (options.bin.is_file() and os.access(options.bin, os.X_OK)):
        raise ValueError(f"{options.bin} is not a program")
    for path in filter(None, (options.json, options.chart)):
        path.parent.mkdir(parents=True, exist_ok=True)
    dataset = workload.dataset(options.command, options.scale)
    data = options.data / (dataset if options.layout == "default" else f"{dataset}-{options.layout}")
    answers, setting = options.data / f"{dataset}-answers", (options.mode, options.layout)
    theirs = reusable(options.peer_from, dataset, setting, queries, answers) if options.peer_from else {}
    if options.answers_only:
        if options.chart:
            raise ValueError("a chart needs DuckDB's times, which --answers-only leaves out")
        theirs = {
            query.name: PeerTiming(query.digest) for query in queries if peer.answer_path(answers, query).exists()
        }
    if not data.exists():
        with step(f"generating {data}"):
            workload.generate(options.command, options.scale, options.layout, data)
    if fresh := [query for query in queries if query.name not in theirs]:
        with step(f"running {len(fresh)} queries on {peer.NAME}"):
            runs = 0 if options.answers_only else options.peer_runs or options.runs
            theirs |= peer.measure(fresh, data, answers, runs, options.mode)

    card = gpu()
    machine = ", ".join(filter(None, (card, processor())))
    theirs = {query.name: theirs[query.name] for query in queries}
    comparison = Comparison(options.command, options.scale, dataset, machine, peer.NAME, theirs, [], *setting)
    print(report.heading(comparison), flush=True)
    for device in options.device or ["cuda" if card else "cpu"]:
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


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    try:
        if options.command == "show":
            comparison = Comparison.load(options.json)
            print(report.heading(comparison), *(report.table(comparison, run) for run in comparison.runs), sep="\n\n")
        else:
            comparison = compare(options)
        if any(run.without for run in comparison.runs):
            print(f"\n{report.ablation(comparison)}")
        print(f"\n{report.LEGEND}")
        if options.chart:
            options.chart.write_text(chart.draw(comparison))
    except (OSError, ValueError, subprocess.CalledProcessError, duckdb.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return int(any(timing.error is not None for run in comparison.runs for timing in run.queries.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
