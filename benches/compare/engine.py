"""Times planfuse through `plan-compile bench`. After a query fails or hangs, a new process runs the others."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, fields
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from .record import Timing
from .workload import Query


@dataclass(frozen=True)
class Engine:
    binary: Path
    data: Path
    mode: str
    device: str
    without: str | None
    runs: int
    timeout: float

    def measure(self, queries: list[Query], folder: Path) -> dict[str, Timing]:
        """Leaves each result in `folder` as NAME.arrow, and that of the first run as first/NAME.arrow."""
        for query in queries:
            (folder / f"{query.name}.sql").write_text(query.sql)
        timings: dict[str, Timing] = {}
        while left := [query.name for query in queries if query.name not in timings]:
            done, error = self.attempt(left, folder)
            timings |= done
            if error is not None:
                # All queries are bound before any runs, so the one at fault need not be the next.
                left = [name for name in left if name not in done] or left[-1:]
                named = (name for name in left if re.search(rf"\b{re.escape(name)}(\.sql|:)", error))
                timings[next(named, left[0])] = Timing(error=error)
        return {query.name: timings[query.name] for query in queries}

    def attempt(self, names: list[str], folder: Path) -> tuple[dict[str, Timing], str | None]:
        """The times that one process reported, and why it stopped, unless it ran every query and ended well."""
        command = [str(self.binary), "bench", "--mode", self.mode, "--format", "json", "--data", str(self.data)]
        command += ["--device", self.device, "--runs", str(self.runs), "--save", str(folder)]
        command += ["--save-first", str(folder / "first")]
        command += [str(folder / f"{name}.sql") for name in names]
        timings: dict[str, Timing] = {}
        with (
            tempfile.TemporaryDirectory() as cache,
            tempfile.TemporaryFile("w+", errors="replace") as errors,
            subprocess.Popen(
                command, env=self.environment(cache), stdout=subprocess.PIPE, stderr=errors, text=True
            ) as process,
        ):
            lines: SimpleQueue[str] = SimpleQueue()
            Thread(target=forward, args=(process, lines), daemon=True).start()
            try:
                while line := lines.get(timeout=self.timeout):
                    report = json.loads(line)
                    known = {field.name: report[field.name] for field in fields(Timing) if field.name in report}
                    timings[report["query"]] = Timing(**known)
                status = process.wait(self.timeout)
            except (Empty, subprocess.TimeoutExpired):
                return timings, f"stopped after {self.timeout:g} s"
            finally:
                process.kill()
            if status == 0 and len(timings) == len(names):
                return timings, None
            errors.seek(0)
            return timings, f"exit status {status}: {errors.read().strip()}"

    def environment(self, cache: str) -> dict[str, str]:
        # CUDA keeps a cache of compiled code too, which would flatter first runs.
        variables = dict(os.environ, PLANFUSE_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
        variables.pop("PLANFUSE_WITHOUT", None)
        return variables | ({"PLANFUSE_WITHOUT": self.without} if self.without else {})


def forward(process: "subprocess.Popen[str]", lines: SimpleQueue[str]) -> None:
    """An empty string marks the end."""
    for line in process.stdout or ():
        lines.put(line)
    lines.put("")
