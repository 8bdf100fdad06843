"""Fixtures for all tests of the package.

`PLANFUSE_TEST_DEVICES=cuda` picks devices, and makes a missing one a failure.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import planfuse
import pytest

DEVICES = ["cpu", "cuda"]


def require(device):
    chosen = [name.strip() for name in os.environ.get("PLANFUSE_TEST_DEVICES", "").split(",") if name.strip()]
    # The emulated GPU is only for the tests in Rust.
    if unknown := set(chosen) - {*DEVICES, "emulated"}:
        pytest.fail(f"PLANFUSE_TEST_DEVICES names unknown devices: {sorted(unknown)}")
    if chosen and device not in chosen:
        pytest.skip(f"PLANFUSE_TEST_DEVICES leaves out {device}")
    try:
        with planfuse.device_context(device):
            pass
    except planfuse.DeviceUnavailableError as cause:
        (pytest.fail if chosen else pytest.skip)(str(cause))


@pytest.fixture
def compiling(monkeypatch):
    """Every run waits for its kernels, so that the session's counts of them do not depend on timing."""
    monkeypatch.setenv("PLANFUSE_WITHOUT", "interpreter")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Outside any block queries run on the CPU, and no test writes to the user's kernel cache."""
    # A shell ignores SIGINT in the jobs that it puts in the background, and the tests of Ctrl-C would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANFUSE_DEVICE", "cpu")
        patch.setenv("PLANFUSE_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(params=DEVICES)
def device(request):
    """The name of each device in turn. The test runs inside a block for it."""
    require(request.param)
    with planfuse.device_context(request.param):
        yield request.param


@pytest.fixture
def gpu():
    """Skips the test if there is no GPU. It opens no block."""
    require("cuda")
    return "cuda:0"


@pytest.fixture
def session():
    return planfuse.Session()


@pytest.fixture(scope="session")
def tpch_data(tmp_path_factory):
    if given := os.environ.get("PLANFUSE_TPCH_DATA"):
        return Path(given)
    generator = os.environ.get("PLANFUSE_TPCH_DATA_BIN") or shutil.which("tpch-data")
    assert generator, "set PLANFUSE_TPCH_DATA_BIN to the tpch-data program, or PLANFUSE_TPCH_DATA to a folder it wrote"
    folder = tmp_path_factory.mktemp("tpch")
    # At smaller scales, Q11 or Q17 finds no rows.
    subprocess.run([generator, "--scale", "0.03", folder], check=True)
    return folder


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new interpreter, with these changes to its environment, and gives the ended process."""

    def run(script, *arguments, check=True, **variables):
        package = os.path.dirname(os.path.dirname(planfuse.__file__))
        path = os.pathsep.join([package, *(os.path.abspath(folder) for folder in sys.path if folder)])
        environment = {**os.environ, "PYTHONPATH": path, **variables}
        environment = {name: str(value) for name, value in environment.items() if value is not None}
        command = [sys.executable, "-c", script, *map(str, arguments)]
        # The limit only keeps a hang from stopping the suite.
        ended = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False
        )
        assert not check or ended.returncode == 0, ended.stderr
        return ended

    return run
