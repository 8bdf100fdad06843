"""What a comparison measured, as it is written to JSON. Tables and charts are made from this alone."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

ABLATIONS = ("fusion", "rules", "narrowing")
H100_BANDWIDTH = 3140.0


@dataclass
class PeerTiming:
    digest: str
    ms: list[float] = field(default_factory=list)
    reused: bool = False
    error: str | None = None
    # Where the peer has several engines, the times on each. `ms` are those of the fastest.
    engines: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class Timing:
    """`error` is None only if the query ran and its answer is right."""

    ms: list[float] = field(default_factory=list)
    first_ms: float = 0.0
    rows: int = 0
    input_bytes: int | None = None
    resident_bytes: int | None = None
    peak_state_bytes: int | None = None
    session_resident_bytes: int | None = None
    file_bytes: int | None = None
    host_decoded_columns: int | None = None
    error: str | None = None


@dataclass
class Run:
    """The workload on one device, perhaps with one part of the engine switched off."""

    device: str
    without: str | None
    bandwidth: float | None
    queries: dict[str, Timing]
    column_cache: str | None = None

    @property
    def label(self) -> str:
        cache = f", column cache {self.column_cache}" if self.column_cache else ""
        return self.device + (f" without {self.without}" if self.without else "") + cache


@dataclass
class Comparison:
    workload: str
    scale: float
    dataset: str
    machine: str
    peer_name: str
    peer: dict[str, PeerTiming]
    runs: list[Run]
    mode: str = "resident"
    layout: str = "default"

    def pairs(self, run: Run) -> dict[str, tuple[float, float]]:
        """The best times of planfuse and of its peer, for the queries with right answers. NaN if it was not timed."""
        right = {name: timing for name, timing in run.queries.items() if timing.error is None}
        return {name: (min(timing.ms), min(self.peer[name].ms, default=math.nan)) for name, timing in right.items()}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Comparison":
        try:
            whole = json.loads(path.read_text())
            whole["peer"] = {name: PeerTiming(**timing) for name, timing in whole["peer"].items()}
            for run in whole["runs"]:
                run["queries"] = {name: Timing(**timing) for name, timing in run["queries"].items()}
            return Comparison(**whole | {"runs": [Run(**run) for run in whole["runs"]]})
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"{path} was not written by --json: {error!r}") from error
