"""What was measured, as it is written to JSON."""

from dataclasses import dataclass

# DuckDB comes first, since its answers are the reference.
PEERS = ("DuckDB", "Polars")
OURS = ("sql", "engine", "command", "rust")


@dataclass
class Measurement:
    """One first run. `error` is None only if the job ran and its answer is right."""

    job: str
    scale: float
    interface: str
    # Empty for a peer.
    device: str
    ms: float = 0.0
    written_bytes: int | None = None
    # The resident size of the command's process.
    peak_bytes: int | None = None
    # Why the Polars engine left the job to Polars.
    fallback: str | None = None
    error: str | None = None

    @property
    def label(self) -> str:
        return f"{self.interface} {self.device}".strip()
