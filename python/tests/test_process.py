"""Imports, signals, the GIL, forks and the command, each in an interpreter of its own."""

import os

import pytest

# Only an interrupt ends the query, and only a thread that gets the GIL meanwhile can send one.
INTERRUPTED = """
import os, signal, sys, threading, time
import planfuse, pyarrow as pa
{before}
session = planfuse.Session()
session.register("t", pa.table({{"x": range(100_000)}}))
query = session.sql("SELECT count(*) FROM t a, t b, t c WHERE (a.x + b.x + c.x) % 7 = 3")

def interrupt():
    while sum(session._native.cache_stats()) == 0:
        time.sleep(0.05)
    time.sleep(1)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=interrupt, daemon=True).start()
try:
    query.to_arrow()
except BaseException as error:
    print(type(error).__name__)
print(session.sql("SELECT count(*) FROM t WHERE x >= 10").to_arrow()[0][0])
"""
# A shell ignores SIGINT in the jobs that it puts in the background.
USUAL = "signal.signal(signal.SIGINT, signal.default_int_handler)"


@pytest.mark.parametrize("before", [USUAL, f"{USUAL}; import polars"], ids=["alone", "with the handler of Polars"])
def test_ctrl_c_stops_a_kernel_and_the_session_lives(run_python, device, before):
    ended = run_python(INTERRUPTED.format(before=before), PLANFUSE_DEVICE=device)
    assert ended.stdout.split() == ["KeyboardInterrupt", "99990"]


def test_a_handler_that_raises_nothing_still_runs(run_python):
    ended = run_python(INTERRUPTED.format(before="signal.signal(signal.SIGINT, lambda *_: print('handled'))"))
    assert ended.stdout.split() == ["handled", "CancelledError", "99990"]


# LLVM and NVRTC take many seconds over these kernels, and start on them after 50 ms.
EXIT = """
import sys, time, planfuse, pyarrow as pa
session = planfuse.Session()
session.register("t", pa.table({"x": [1, 2, 3]}))
query = session.sql("SELECT " + ", ".join(f"max((x * {n}.5e0)::text)" for n in range(200)) + " FROM t")
print(query.to_arrow()[0][0], query.to_arrow()[199][0])
time.sleep(float(sys.argv[1]))
sys.exit(7)
"""


@pytest.mark.parametrize("pause", [0, 0.1, 0.5])
def test_the_process_exits_while_kernels_compile(run_python, device, pause):
    ended = run_python(EXIT, pause, check=False, PLANFUSE_DEVICE=device)
    assert (ended.returncode, ended.stdout, ended.stderr) == (7, "1.5 598.5\n", "")


FORK = """
import os, planfuse, pyarrow as pa
session = planfuse.Session()

def report():
    try:
        print(session.sql("SELECT 6 * 7").to_arrow()[0][0], flush=True)
    except planfuse.Error as error:
        print(type(error).__name__, "spawn" in str(error), flush=True)

def in_a_fork():
    if os.fork() == 0:
        report()
        os._exit(0)
    os.wait()

in_a_fork()
report()
in_a_fork()
report()
"""


def test_a_fork_works_before_the_first_use_and_says_why_not_after(run_python, device):
    ended = run_python(FORK, PLANFUSE_DEVICE=device)
    assert ended.stdout.splitlines() == ["42", "42", "DeviceUnavailableError True", "42"]


def test_importing_brings_no_other_library(run_python):
    script = "import sys; from planfuse import *; print({'numpy', 'pandas', 'polars', 'pyarrow'} & set(sys.modules))"
    assert run_python(script).stdout == "set()\n"


def test_polars_needs_no_pyarrow(run_python):
    script = """
import sys
sys.modules["pyarrow"] = None
import planfuse, polars as pl
session = planfuse.Session()
session.register("t", pl.DataFrame({"x": ["a", "b"]}))
query = session.sql("SELECT max(x) FROM t")
print(query.to_polars().item())
query.to_arrow()
"""
    ended = run_python(script, check=False)
    assert ended.stdout == "b\n"
    assert ended.stderr.endswith("to_arrow needs pyarrow; install it with: pip install 'planfuse[pyarrow]'\n")


def test_the_engine_says_that_it_needs_polars(run_python):
    ended = run_python("import sys, planfuse; sys.modules['polars'] = None; planfuse.PolarsEngine", check=False)
    assert "pip install 'planfuse[polars]'" in ended.stderr


COMMAND = "import sys; from planfuse._command import main; sys.exit(main())"


def test_the_command(run_python, tmp_path):
    (tmp_path / "t.csv").write_bytes(b"name,n\ncaf\xe9,1\n")
    ended = run_python(COMMAND, "run", "-c", "SELECT name FROM t", "--data", ".", "--format", "csv")
    assert ended.stdout == "name\ncafé\n"
    assert ended.stderr.startswith("warning: ")
    assert run_python(COMMAND, "run", "-c", "SELECT nothing", check=False).returncode == 1
    assert run_python(COMMAND, "run", "--nothing", check=False).returncode == 2


@pytest.mark.parametrize("place", ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"])
def test_nvrtc_is_found_in_a_wheel_on_the_import_path(run_python, tmp_path, place):
    script = "import planfuse; planfuse.Session().sql('SELECT 1').compile(); print(open('/proc/self/maps').read())"
    library = next(word for word in run_python(script).stdout.split() if "/libnvrtc.so" in word)
    folder = tmp_path / "site" / place
    folder.parent.mkdir(parents=True)
    folder.symlink_to(os.path.dirname(library))
    command = f"import sys; sys.path.insert(0, 'site'); {COMMAND}"
    assert f"from {folder}/libnvrtc.so" in run_python(command, "doctor", check=False, PLANFUSE_NVRTC=None).stdout
