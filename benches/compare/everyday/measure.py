"""One first run and the check of its answer. All of this runs in the worker's process."""

import gc
import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from . import tables
from .fingerprint import Fingerprint, types_of
from .interfaces import INTERFACES, DuckDB, Setting, Task
from .jobs import JOBS, Job
from .record import Measurement
from .tables import Store, Table

_frames: dict[tuple[Table, float], pl.DataFrame] = {}
# The warm-ups that have put their fixed kernels in the shared kernel cache.
_primed: set[object] = set()


@dataclass(frozen=True)
class Bench:
    store: Store
    command: list[str]
    # Holds the shared kernel cache, and what the jobs write.
    scratch: Path

    def load(self, name: str) -> None:
        """Makes the job's frames, in place of any others, and has its files in the page cache."""
        job, scale = JOBS[name], self.store.scale
        needed = [*job.tables, *job.warm_up().tables]
        frames = {(table, scale) for table in needed if table.form == "frame"}
        for key in _frames.keys() - frames:
            del _frames[key]
        _frames.update({key: tables.frame(*key) for key in frames - _frames.keys()})
        with open(os.devnull, "wb") as nowhere:
            for path in (self.store.path(table) for table in needed if table.form != "frame"):
                for file in path.iterdir() if path.is_dir() else [path]:
                    with file.open("rb") as source:
                        while os.sendfile(nowhere.fileno(), source.fileno(), None, 2**30):
                            pass

    def measure(self, run: Measurement, want: list[Fingerprint] | None) -> tuple[Measurement, list[Fingerprint] | None]:
        """Fills in `run`. DuckDB's gives the fingerprints that the others must have."""
        # CUDA keeps a cache of compiled code too, which would flatter first runs.
        os.environ["CUDA_CACHE_DISABLE"] = "1"
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            try:
                want = self._measure(run, want, Path(folder))
            # A panic in an extension module is no Exception.
            except (Exception, pl.exceptions.PanicException) as error:  # noqa: BLE001
                run.error = f"{type(error).__name__}: {error}"
        gc.collect()
        return run, want

    def _task(self, job: Job, folder: Path) -> Task:
        folder.mkdir()
        scale = self.store.scale
        return Task(
            job, [_frames[it, scale] if it.form == "frame" else self.store.path(it) for it in job.tables], folder
        )

    def _setting(self, run: Measurement, warm_up: Job, folder: Path) -> Setting:
        """Its kernel cache is a copy of the shared one, which only warm-ups fill."""
        shared = Setting(run.device, self.command, self.scratch / "kernels")
        shared.kernel_cache.mkdir(exist_ok=True)
        if run.device and (key := (run.label, run.scale, warm_up.tables, warm_up.sink)) not in _primed:
            interface = INTERFACES[run.interface](shared)
            interface.run(self._task(warm_up, folder / "priming"))
            interface.settle()
            _primed.add(key)
        return replace(shared, kernel_cache=shutil.copytree(shared.kernel_cache, folder / "kernels"))

    def _measure(self, run: Measurement, want: list[Fingerprint] | None, folder: Path) -> list[Fingerprint] | None:
        job = JOBS[run.job]
        interface = INTERFACES[run.interface](self._setting(run, job.warm_up(), folder))
        task = self._task(job, folder / "job")
        results = interface.measure(self._task(job.warm_up(), folder / "warm_up"), task, run)
        if job.sink:
            run.written_bytes = sum(file.stat().st_size for file in task.folder.rglob("*") if file.is_file())
        if isinstance(interface, DuckDB):
            types = [types_of(interface.database.sql(sql)) for sql in interface.statements(task)]
            return list(map(Fingerprint.of, results, types))
        if want is None:
            run.error = "not checked, since DuckDB failed"
        for query, rows, fingerprint in zip(job.queries, results, want or []):
            if fault := fingerprint.fault(rows, query.is_sorted):
                run.error = f"wrong answer: {fault}"
        return want
