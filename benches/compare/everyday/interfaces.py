"""The ways to run a job: the two peers, and each of planfuse's interfaces. An instance is one new session."""

import json
import os
import subprocess
import sys
import time
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import planfuse
import polars as pl
import pyarrow as pa
from planfuse._polars import translation

from .. import answer
from .jobs import Job
from .record import Measurement
from .tables import COPY_OPTIONS, Table, connect, literal

# Rows in memory, or the file or folder that holds them.
Rows: TypeAlias = pa.Table | pl.DataFrame | Path


@dataclass(frozen=True)
class Task:
    """A job with the data of its tables, and an empty folder for what it writes."""

    job: Job
    sources: list[pl.DataFrame | Path]
    folder: Path

    @property
    def tables(self) -> list[tuple[str, Table, Any]]:
        """The name, the description and the data of each."""
        return [(f"{self.folder.name}{at}", *pair) for at, pair in enumerate(zip(self.job.tables, self.sources))]

    @property
    def statements(self) -> list[str]:
        return [query.sql.format(*(name for name, _, _ in self.tables)) for query in self.job.queries]

    @property
    def target(self) -> Path:
        sink = self.job.sink
        return self.folder / ("out" if sink and sink.partition_by else f"out.{sink.format if sink else 'arrow'}")


@dataclass(frozen=True)
class Setting:
    device: str
    command: list[str]
    kernel_cache: Path


class Interface(ABC):
    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @staticmethod
    def takes(job: Job) -> bool:
        return True

    @abstractmethod
    def run(self, task: Task) -> list[Rows]:
        """The result of each query."""

    def settle(self) -> None:
        """Waits for work in the background, which would slow the next run down."""

    def measure(self, warm_up: Task, task: Task, into: Measurement) -> list[Rows]:
        self.run(warm_up)
        self.settle()
        start = time.perf_counter()
        results = self.run(task)
        into.ms = (time.perf_counter() - start) * 1e3
        self.settle()
        return results


def pattern(table: Table, path: Path) -> Path:
    return path / f"*.{table.form}" if table.files > 1 else path


def zero_copy(frame: pl.DataFrame) -> pa.Table:
    return frame.to_arrow(compat_level=pl.CompatLevel.newest())


class DuckDB(Interface):
    def __init__(self, setting: Setting) -> None:
        self.database = connect()

    def statements(self, task: Task) -> list[str]:
        names = []
        for name, table, source in task.tables:
            # DuckDB reads no Arrow files without an extension.
            if table.form in ("frame", "arrow"):
                self.database.register(name, zero_copy(source) if table.form == "frame" else answer.read(source))
                names.append(name)
            else:
                names.append(literal(pattern(table, source)))
        return [query.sql.format(*names) for query in task.job.queries]

    def run(self, task: Task) -> list[Rows]:
        statements, sink = self.statements(task), task.job.sink
        if not sink:
            return [self.database.sql(sql).to_arrow_table() for sql in statements]
        options = COPY_OPTIONS[sink.format].replace("snappy", sink.compression)
        options += f", partition_by {sink.partition_by}" if sink.partition_by else ""
        self.database.execute(f"copy ({statements[0]}) to {literal(task.target)} ({options})")
        return [task.target]


class Polars(Interface):
    engine: Any = "streaming"

    @staticmethod
    def scan(table: Table, source: Any) -> pl.LazyFrame:
        if isinstance(source, pl.DataFrame):
            return source.lazy()
        scans: dict[str, Any] = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "arrow": pl.scan_ipc}
        rows: pl.LazyFrame = scans.get(table.form.partition(".")[0], pl.scan_parquet)(pattern(table, source))
        return rows

    def run(self, task: Task) -> list[Rows]:
        scans, sink = [self.scan(table, source) for _, table, source in task.tables], task.job.sink
        frames = [query.lazy(*scans) for query in task.job.queries]
        if not sink:
            return [frame.collect(engine=self.engine) for frame in frames]
        if sink.format == "parquet":
            target = pl.PartitionBy(task.target, key=sink.partition_by) if sink.partition_by else task.target
            frames[0].sink_parquet(target, compression=sink.compression, engine=self.engine)
        else:
            (frames[0].sink_csv if sink.format == "csv" else frames[0].sink_ndjson)(task.target, engine=self.engine)
        return [task.target]


class InPython(Interface):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.session = planfuse.Session(kernel_cache=setting.kernel_cache)

    def settle(self) -> None:
        self.session.wait_for_kernels()

    def measure(self, warm_up: Task, task: Task, into: Measurement) -> list[Rows]:
        results = super().measure(warm_up, task, into)
        self.session.release_memory()
        return results


class Sql(InPython):
    def run(self, task: Task) -> list[Rows]:
        with planfuse.device_context(self.setting.device):
            for name, _, source in task.tables:
                self.session.register(name, source)
            if not (sink := task.job.sink):
                return [self.session.sql(sql).to_arrow() for sql in task.statements]
            keys = [sink.partition_by] if sink.partition_by else None
            options = {"partition_by": keys, "compression": sink.compression} if sink.format == "parquet" else {}
            getattr(self.session.sql(task.statements[0]), f"write_{sink.format}")(task.target, **options)
        return [task.target]


class Engine(InPython, Polars):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.engine = planfuse.PolarsEngine(session=self.session, device=setting.device)
        self.fallbacks: list[str] = []
        # Translations outlive a session.
        translation._nodes_of.cache_clear()

    def run(self, task: Task) -> list[Rows]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = super().run(task)
        self.fallbacks = [str(it.message) for it in caught if issubclass(it.category, planfuse.FallbackWarning)]
        return results

    def measure(self, warm_up: Task, task: Task, into: Measurement) -> list[Rows]:
        results = super().measure(warm_up, task, into)
        into.fallback = " ".join(self.fallbacks) or None
        return results


# A child inherits the peak memory of the process that starts it, so this small one starts the command.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print((time.perf_counter() - start) * 1e3, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Command(Interface):
    """`plan-compile run`, as a whole process."""

    @staticmethod
    def takes(job: Job) -> bool:
        return all(table.form != "frame" for table in job.tables)

    def call(self, arguments: list[str], *tasks: Task) -> list[str]:
        """The lines that it printed, and then its milliseconds and peak bytes."""
        command = [sys.executable, "-ISc", LAUNCHER, *self.setting.command, *arguments, "--device", self.setting.device]
        command += [f"--table={name}={path}" for task in tasks for name, _, path in task.tables]
        variables = dict(os.environ, PLANFUSE_CACHE_DIR=str(self.setting.kernel_cache))
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        if done.returncode:
            raise ValueError(f"exit status {done.returncode}: {done.stderr}")
        return done.stdout.splitlines()

    def write(self, task: Task) -> list[str]:
        (sql,), sink = task.statements, task.job.sink
        arguments = ["run", "-c", sql, "-o", str(task.target)]
        arguments += ["--compression", sink.compression] if sink and sink.compression != "snappy" else []
        arguments += ["--partition-by", sink.partition_by] if sink and sink.partition_by else []
        return self.call(arguments, task)

    def run(self, task: Task) -> list[Rows]:
        self.write(task)
        return [task.target]

    def measure(self, warm_up: Task, task: Task, into: Measurement) -> list[Rows]:
        ms, peak = self.write(task)[-1].split()
        into.ms, into.peak_bytes = float(ms), int(peak)
        return [task.target]


class Rust(Command):
    """The library, as `plan-compile bench` calls it."""

    @staticmethod
    def takes(job: Job) -> bool:
        return Command.takes(job) and not job.sink

    def measure(self, warm_up: Task, task: Task, into: Measurement) -> list[Rows]:
        files = [task.folder / "warm_up.sql", task.folder / "out.sql"]
        for file, each in zip(files, (warm_up, task)):
            file.write_text(each.statements[0])
        options = ["--mode=files", "--runs=1", "--format=json", f"--save={task.folder}"]
        into.ms = json.loads(self.call(["bench", *map(str, files), *options], warm_up, task)[1])["first_ms"]
        return [task.target]


INTERFACES: dict[str, type[Interface]] = {
    "DuckDB": DuckDB,
    "Polars": Polars,
    "sql": Sql,
    "engine": Engine,
    "command": Command,
    "rust": Rust,
}
