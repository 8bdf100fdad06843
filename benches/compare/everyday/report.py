"""Prints the measurements as text. A run whose answer is wrong or missing counts in no total."""

import math
from collections import defaultdict

from .record import PEERS, Measurement

LEGEND = """\
Times are wall milliseconds of one first run. ratio: the faster peer's time over planfuse's, so under 1 planfuse loses.
size: the bytes written, over DuckDB's. The command is timed as a whole process, and the others in one that has started."""
NAME_WIDTH = 44


def _row(name: str, *cells: str) -> str:
    return (name.ljust(NAME_WIDTH) + "".join(cell.rjust(10) for cell in cells)).rstrip()


def _one_line(text: str) -> str:
    return " ".join(text.split())[:300]


class Report:
    HEADER = _row("job", "planfuse", *PEERS, "ratio", "size", "peak MiB")

    def __init__(self, scale: float) -> None:
        self.scale = scale
        self.runs: list[Measurement] = []

    def peers(self, run: Measurement) -> dict[str, Measurement]:
        same = (it for it in self.runs if (it.job, it.scale) == (run.job, run.scale) and it.error is None)
        return {it.interface: it for it in same if it.interface in PEERS}

    def ratio(self, run: Measurement) -> float:
        return 0 if run.error else min(peer.ms for peer in self.peers(run).values()) / run.ms

    def line(self, run: Measurement) -> str:
        name = f"{run.job} {run.label}" + ("" if run.scale == self.scale else f" at {run.scale:g}")
        if run.error:
            return f"{name:{NAME_WIDTH}}  FAILED: {_one_line(run.error)}"
        if run.interface in PEERS:
            return _row(name, "", *(f"{run.ms:.1f}" if peer == run.interface else "" for peer in PEERS))
        peers = self.peers(run)
        size = f"{run.written_bytes / (peers['DuckDB'].written_bytes or math.nan):.2f}x" if run.written_bytes else "-"
        peak = f"{run.peak_bytes / 2**20:.0f}" if run.peak_bytes else "-"
        times = (f"{peers[peer].ms:.1f}" if peer in peers else "-" for peer in PEERS)
        line = _row(name, f"{run.ms:.1f}", *times, f"{self.ratio(run):.2f}x", size, peak)
        return f"{line}  FALLBACK: {_one_line(run.fallback)}" if run.fallback else line

    def _totals(self, ours: list[Measurement]) -> list[str]:
        suites = defaultdict(list)
        for run in ours:
            if run.error is None and len(self.peers(run)) == len(PEERS):
                suites[run.job.partition("/")[0], run.label].append(run)
        lines = [_row("total", "planfuse", *PEERS, "ratio", "jobs", "fallbacks")]
        for (suite, label), runs in suites.items():
            total = sum(run.ms for run in runs)
            theirs = [sum(self.peers(run)[peer].ms for run in runs) for peer in PEERS]
            counts = len(runs), sum(run.fallback is not None for run in runs)
            times = (f"{ms:.1f}" for ms in (total, *theirs))
            lines.append(_row(f"{suite} {label}", *times, f"{min(theirs) / total:.2f}x", *map(str, counts)))
        return lines

    def _growth(self, ours: list[Measurement]) -> list[str]:
        right = {(it.job, it.label): it for it in self.runs if it.scale != self.scale and it.error is None}
        pairs = [(right[it.job, it.label], it) for it in ours if (it.job, it.label) in right and it.error is None]
        lines = []
        for small, large in sorted(pairs, key=lambda pair: pair[0].ms / pair[1].ms):
            peaks = (f"{it.peak_bytes / 2**20:.0f}" if it.peak_bytes else "-" for it in (small, large))
            figures = f"{small.ms:.1f}", f"{large.ms:.1f}", f"{large.ms / small.ms:.1f}x", *peaks
            lines.append(_row(f"{large.job} {large.label}", *figures))
        return lines and [_row("ten times the data", "ms", "then", "growth", "peak MiB", "then"), *lines]

    def summary(self) -> str:
        """Failures come first, and then the worst ratio."""
        ours = [run for run in self.runs if run.scale == self.scale and run.interface not in PEERS]
        listed = [run for run in self.runs if run.error or run in ours]
        ranking = [self.HEADER, *map(self.line, sorted(listed, key=self.ratio))]
        count = [f"right answers: {sum(run.error is None for run in self.runs)} of {len(self.runs)}", LEGEND]
        return "\n\n".join("\n".join(part) for part in (ranking, self._totals(ours), self._growth(ours), count) if part)
