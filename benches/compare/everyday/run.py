"""Takes each job through the peers and then through planfuse, and prints each figure as it comes."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

from .. import machine
from ..progress import step
from .interfaces import INTERFACES
from .jobs import JOBS
from .measure import Bench
from .record import OURS, PEERS, Measurement
from .report import Report
from .tables import Store
from .worker import Lost, Worker

PACKAGES_COMMAND = [sys.executable, "-c", "import sys, planfuse._command as it; sys.exit(it.main())"]


def measurements(options: argparse.Namespace, names: list[str], scratch: Path) -> Iterator[Measurement]:
    devices = options.device or [machine.default_device()]
    command = [str(options.bin.resolve())] if options.bin else PACKAGES_COMMAND
    with closing(Worker()) as worker:
        for scale in [options.scale / 10] * options.growth + [options.scale]:
            bench = Bench(Store(options.data.resolve(), scale), command, scratch)
            with step(f"generating the missing files of scale {scale:g}"):
                bench.store.generate(
                    it for name in names for job in (JOBS[name], JOBS[name].warm_up()) for it in job.tables
                )
            for name in names:
                ours = [it for it in options.interface or OURS if INTERFACES[it].takes(JOBS[name])]
                runs = [Measurement(name, scale, peer, "") for peer in PEERS if ours]
                runs += [Measurement(name, scale, interface, device) for device in devices for interface in ours]
                want, is_loaded = None, False
                for run in runs:
                    try:
                        if not is_loaded:
                            worker.call(partial(bench.load, name))
                        (run, want), is_loaded = worker.call(partial(bench.measure, run, want), options.timeout), True
                    except Lost as error:
                        run.error, is_loaded = str(error), False
                    yield run


def main(options: argparse.Namespace) -> int:
    names = [name for name in JOBS if options.only.search(name)]
    if not names:
        raise ValueError(f"no job's name matches {options.only.pattern}; they are {', '.join(JOBS)}")
    peers = f"DuckDB {duckdb.__version__} and Polars {pl.__version__}"
    heading, report = (
        f"everyday at scale {options.scale:g} against {peers}; {machine.describe()}",
        Report(options.scale),
    )
    print(heading, Report.HEADER, sep="\n", flush=True)
    for folder in (options.data, *([options.json.parent] if options.json else [])):
        folder.mkdir(parents=True, exist_ok=True)
    is_whole = False
    with tempfile.TemporaryDirectory(dir=options.data.resolve()) as scratch:
        try:
            for run in measurements(options, names, Path(scratch)):
                report.runs.append(run)
                print(report.line(run), flush=True)
                if options.json:
                    record = {"heading": heading, "runs": [asdict(it) for it in report.runs]}
                    options.json.write_text(json.dumps(record, indent=1) + "\n")
            is_whole = True
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
    print(f"\n{report.summary()}")
    return int(not is_whole or any(run.error for run in report.runs))
