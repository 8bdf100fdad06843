"""The command line. The exit status is 1 if an answer is wrong or missing, and 2 if nothing could be compared."""

import argparse
import importlib
import math
import os
import re
import subprocess
import sys
from pathlib import Path

from . import chart, report, workload
from .everyday.record import OURS
from .record import ABLATIONS, H100_BANDWIDTH, Comparison


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ValueError(text)
    return number


def count(text: str) -> int:
    return int(positive(str(int(text))))


def parser() -> argparse.ArgumentParser:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "planfuse" / "bench-data"
    top = argparse.ArgumentParser(prog="bench", description="Time planfuse against a peer, and check its answers.")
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
    add = commands.add_parser("polars", help="TPC-H as LazyFrames, on PolarsEngine and on Polars").add_argument
    add("--scale", type=positive, default=1.0, metavar="N", help="1 is 6 million rows of lineitem")
    add("--device", action="append", metavar="D", help="cpu, cuda or cuda:N; may be repeated; default: a GPU if any")
    add("--layout", choices=workload.LAYOUTS, default="default", help="how the Parquet is written")
    add("--only", type=re.compile, default="", metavar="REGEX", help="run the queries whose names match")
    add("--runs", type=count, default=3, metavar="N", help="timed runs after the first (default: 3)")
    add("--column-cache", choices=("off", "warm"), help="time only this (default: both)")
    add("--peer-runs", type=count, default=1, metavar="N", help="runs on each of Polars' engines (default: 1)")
    add("--peer-engine", choices=("in-memory", "streaming"), help="time only this (default: both)")
    add("--data", type=Path, default=cache, metavar="DIR", help=f"holds the tables, or keeps them (default: {cache})")
    add("--json", type=Path, metavar="OUT", help="write every figure")
    add("--chart", type=Path, metavar="OUT.svg", help="draw the times")
    add = commands.add_parser("shuffles", help="the bytes that TPC-H moves between Dask's workers").add_argument
    add("--scale", type=positive, default=1.0, metavar="N", help="1 is 6 million rows of lineitem")
    add("--workers", type=count, nargs="+", default=[1, 2, 4], metavar="N", help="the clusters' sizes (default: 1 2 4)")
    add("--memory-limit", type=positive, default=80.0, metavar="MiB", help="of each worker (default: 80)")
    add("--device", default="cpu", metavar="D", help="of every worker (default: cpu)")
    add("--only", type=re.compile, default="", metavar="REGEX", help="run the queries whose names match")
    add("--data", type=Path, default=cache, metavar="DIR", help=f"keeps the tables (default: {cache})")
    add = commands.add_parser("soak", help="the memory of one session over many queries").add_argument
    add("--queries", type=count, default=10_000, metavar="N", help="how many (default: 10000)")
    add("--device", default="cpu", metavar="D", help="cpu, cuda or cuda:N (default: cpu)")
    add = commands.add_parser("growth", help="what ten times the size of a query costs").add_argument
    add("--device", default="cpu", metavar="D", help="cpu, cuda or cuda:N (default: cpu)")
    add("--only", type=re.compile, default="", metavar="REGEX", help="time the shapes whose names match")
    add = commands.add_parser("first", help="new queries on small tables, beside DuckDB and Polars").add_argument
    add("--device", default="cpu", metavar="D", help="cpu, cuda or cuda:N (default: cpu)")
    add("--rows", type=count, default=1000, metavar="N", help="of the larger table (default: 1000)")
    add = commands.add_parser("everyday", help="whole jobs as first runs, beside DuckDB and Polars").add_argument
    add("--scale", type=positive, default=1.0, metavar="N", help="1 has a CSV of 1.9 GB and frames of 50 million rows")
    add("--device", action="append", metavar="D", help="cpu, cuda or cuda:N; may be repeated; default: a GPU if any")
    add("--interface", action="append", choices=OURS, help="may be repeated; default: all")
    add("--only", type=re.compile, default="", metavar="REGEX", help="run the jobs whose names match, such as ^whole/")
    add("--growth", action="store_true", help="also run each job on a tenth of the data")
    add("--bin", type=Path, metavar="PATH", help="the plan-compile to time (default: the Python package's)")
    add("--timeout", type=positive, default=120.0, metavar="S", help="for one run and its check (default: 120)")
    add("--data", type=Path, default=cache, metavar="DIR", help=f"keeps the tables (default: {cache})")
    add("--json", type=Path, metavar="OUT", help="write every figure")
    add = commands.add_parser("show", help="print or draw what --json wrote").add_argument
    add("json", type=Path)
    add("--chart", type=Path, metavar="OUT.svg")
    return top


def compare(options: argparse.Namespace) -> Comparison:
    for path in filter(None, (options.json, options.chart)):
        path.parent.mkdir(parents=True, exist_ok=True)
    # Imported here, so that neither comparison needs the other's packages.
    if options.command == "polars":
        from . import against_polars

        return against_polars.compare(options)
    from . import against_duckdb

    return against_duckdb.compare(options)


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    try:
        if options.command in ("shuffles", "soak", "growth", "first"):
            print(importlib.import_module(f"{__package__}.{options.command}").report(options))
            return 0
        if options.command == "everyday":
            from .everyday import run as everyday

            return everyday.main(options)
        if options.command == "show":
            comparison = Comparison.load(options.json)
            print(report.heading(comparison), *(report.table(comparison, run) for run in comparison.runs), sep="\n\n")
        else:
            comparison = compare(options)
        if any(run.without for run in comparison.runs):
            print(f"\n{report.ablation(comparison)}")
        print(f"\n{report.legend(comparison)}")
        if options.chart:
            options.chart.write_text(chart.draw(comparison))
    except (OSError, ValueError, ImportError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return int(any(timing.error is not None for run in comparison.runs for timing in run.queries.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
