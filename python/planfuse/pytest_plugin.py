"""Runs a test suite's Polars queries on `PolarsEngine`, and reports how many ran natively.

Load it with `pytest -p planfuse.pytest_plugin`. A test's counts travel on its last report, which is how they get from
pytest-xdist's workers to the process that prints them.
"""

import json
import threading
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

_REASONS_PRINTED = 10


@dataclass
class _Tally:
    """Counts of plans. One that fell back counts once for each of its reasons."""

    native: int = 0
    fallbacks: int = 0
    reasons: Counter[str] = field(default_factory=Counter)

    def add(self, counts: dict[str, Any]) -> None:
        self.native += counts["native"]
        self.fallbacks += counts["fallbacks"]
        self.reasons.update(counts["reasons"])

    def counts(self) -> dict[str, Any]:
        """As plain data, with the commonest reason first."""
        reasons = sorted(self.reasons.items(), key=lambda entry: (-entry[1], entry[0]))
        return {"native": self.native, "fallbacks": self.fallbacks, "reasons": dict(reasons)}


class _Recorder:
    """Takes the outcomes of plans from any thread."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.tally = _Tally()

    def record(self, reasons: list[str]) -> None:
        with self.lock:
            self.tally.add({"native": not reasons, "fallbacks": bool(reasons), "reasons": set(reasons)})

    def take(self) -> dict[str, Any]:
        """The counts since the last call."""
        with self.lock:
            taken, self.tally = self.tally, _Tally()
        return taken.counts()


class _Census:
    """The hooks that assign plans to tests, and report on them."""

    def __init__(self, config: pytest.Config, recorder: _Recorder) -> None:
        self.config = config
        self.recorder = recorder
        self.total = _Tally()
        self.outside_tests = _Tally()
        self.tests: dict[str, _Tally] = {}

    def pytest_runtest_logstart(self) -> None:
        self.outside_tests.add(self.recorder.take())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "teardown":
            report.planfuse = self.recorder.take()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if counts := getattr(report, "planfuse", None):
            self.tests.setdefault(report.nodeid, _Tally()).add(counts)
            self.total.add(counts)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        # A worker that crashed has no output.
        if counts := getattr(node, "workeroutput", {}).get("planfuse"):
            self.outside_tests.add(counts)

    def pytest_sessionfinish(self) -> None:
        self.outside_tests.add(self.recorder.take())
        if (to_controller := getattr(self.config, "workeroutput", None)) is not None:
            to_controller["planfuse"] = self.outside_tests.counts()
            return
        self.total.add(self.outside_tests.counts())
        if name := self.config.getoption("planfuse_report"):
            path = Path(self.config.invocation_params.dir, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            tests = {test: tally.counts() for test, tally in sorted(self.tests.items())}
            path.write_text(json.dumps(self.total.counts() | {"tests": tests}, indent=1) + "\n")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("planfuse")
        native, plans = self.total.native, self.total.native + self.total.fallbacks
        if not plans:
            terminalreporter.line("no plan was collected")
            return
        tests = sum(tally.native > 0 for tally in self.tests.values())
        terminalreporter.line(
            f"{native} of {plans} plans ran natively ({native / plans:.1%}), in {tests} of {len(self.tests)} tests"
        )
        reasons = list(self.total.counts()["reasons"].items())
        if reasons:
            terminalreporter.line("left to Polars, by reason:")
        for reason, count in reasons[:_REASONS_PRINTED]:
            terminalreporter.line(f"{count:8}  {reason}")
        if rest := reasons[_REASONS_PRINTED:]:
            terminalreporter.line(f"and {len(rest)} more, which --planfuse-report lists")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("planfuse", "running Polars queries on planfuse").addoption
    add("--planfuse-device", metavar="DEVICE", help="cpu, cuda or cuda:N (default: as for PolarsEngine)")
    add("--planfuse-named", action="store_true", help='also take queries that name "in-memory" or "streaming"')
    add("--planfuse-eager", action="store_true", help="also take eager operations on DataFrames and Series")
    add("--planfuse-report", metavar="OUT.json", help="write the counts and reasons, in all and for each test")


def pytest_configure(config: pytest.Config) -> None:
    # Not before now, since a conftest.py may set variables that Polars reads on import.
    from planfuse._polars.engine import PolarsEngine
    from planfuse._rerouting import reroute

    recorder, eager = _Recorder(), config.getoption("planfuse_eager")

    class CountingEngine(PolarsEngine):
        _takes_eager = eager

        def _record(self, reasons: list[str]) -> None:
            recorder.record(reasons)

    try:
        engine = CountingEngine(device=config.getoption("planfuse_device"))
    except ValueError as error:
        raise pytest.UsageError(f"--planfuse-device: {error}") from error
    patches = pytest.MonkeyPatch()
    config.add_cleanup(patches.undo)
    reroute(patches, engine, named=config.getoption("planfuse_named"), eager=eager)
    config.pluginmanager.register(_Census(config, recorder), "planfuse-census")
