"""The manual's examples run, and print what it says. Those in Rust are in `tests/src/manual.rs`."""

import datetime
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import planfuse
import pytest

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
# What a page takes for granted.
GIVEN = {
    "README.md": "import planfuse, polars; lazy_frame = polars.scan_parquet('sf1/nation.parquet').select(polars.len())",
    "docs/device-data.md": """
import numpy, planfuse, sys
session, torch, shop_tensor, price_array = planfuse.Session(), numpy, numpy.arange(3), numpy.ones(3)
if sys.argv[1] == "cuda":
    import cupy, torch
    shop_tensor, price_array = torch.arange(3, device="cuda"), cupy.ones(3)
""",
}
# It reads region's keys.
SUBSTRAIT_JSON = """{"relations": [{"root": {"names": ["key"], "input": {"read": {"namedTable": {"names": ["region"]},
  "baseSchema": {"names": ["r_regionkey"], "struct": {"types": [{"i64": {"nullability": 1}}]}}}}}}]}"""


def field(number, *parts):
    contents = b"".join(parts)
    return bytes([number << 3 | 2, len(contents)]) + contents


SCHEMA = field(2, field(1, b"r_regionkey"), field(2, field(1, field(7, b"\x10\x01"))))
SUBSTRAIT_BINARY = field(3, field(2, field(1, field(1, SCHEMA, field(7, field(1, b"region")))), field(2, b"key")))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)])


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line for line in lines if line.startswith(("plan-compile ", "tpch-data "))]


@pytest.fixture
def files(tmp_path, tpch_data):
    """The files that examples name."""
    for name in ("sf1", "sf100", "tables"):
        shutil.copytree(tpch_data, tmp_path / name)
    shutil.copy(tpch_data / "q18.sql", tmp_path)
    (tmp_path / "scratch").mkdir()
    (tmp_path / "q.sql").write_text("SELECT count(*) FROM orders WHERE o_totalprice > $floor")
    (tmp_path / "q.json").write_text(SUBSTRAIT_JSON)
    (tmp_path / "q.pb").write_bytes(SUBSTRAIT_BINARY)
    return tmp_path


@pages_with("python")
def test_python(run_python, files, device, page):
    script = "\n".join([GIVEN.get(page, ""), *blocks(page, "python")])
    script = script.replace('device_context("cuda:0")', f'device_context("{device}")')
    script = script.replace("local_cluster()", f'local_cluster(["{device}"] * 2)')
    (files / "examples.py").write_text(script)
    ended = run_python(
        "import runpy; runpy.run_path('examples.py', run_name='__main__')", device, PLANFUSE_DEVICE=device
    )
    assert ended.stdout == "".join(blocks(page, "text"))


@pytest.fixture
def shell(run_python, files):
    """Runs a line in bash, and gives what it prints."""
    main = "import sys; from planfuse._command import main; sys.exit(main())"
    script = f"""
        plan-compile() {{ "{sys.executable}" -c '{main}' "$@"; }}
        pytest() {{ "{sys.executable}" -m pytest "$@"; }}
        tpch-data() {{ rm -r "$3"; "${{PLANFUSE_TPCH_DATA_BIN:-$(type -P tpch-data)}}" "$1" 0.01 "$3"; }}
    """
    bash = "import os, sys; os.execvp('bash', ['bash', '-ec', sys.argv[1]])"

    def run(line, device="cpu"):
        ended = run_python(bash, script + line, check=False, PLANFUSE_DEVICE=device)
        assert ended.returncode == 0, f"{line}\n{ended.stderr}"
        return ended.stdout

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands(shell, device, page):
    for line in commands(page):
        shell(line, device)


def test_a_suite_runs_under_the_plugin(shell, files):
    (line,) = (block for block in blocks("docs/polars.md", "sh") if block.startswith("pytest "))
    (files / "test_suite.py").write_text(
        "import polars\ndef test_sum(): assert polars.LazyFrame({'x': [1, 2]}).sum().collect().item() == 3"
    )
    shell(line)
    assert json.loads((files / "planfuse.json").read_text())["native"] == 1


def test_bash_takes_the_completions(shell):
    (line,) = re.findall(r"`(source <.*)`", (ROOT / "docs/cli.md").read_text())
    assert shell(f"{line}; complete -p").endswith(" plan-compile\n")


def test_bench_prints_the_keys_that_are_shown(shell):
    (sample,) = blocks("docs/cli.md", "json")
    shown = json.loads(sample.replace(", ...", ""))
    found = json.loads(shell("plan-compile bench sf1/q01.sql --data sf1 --mode resident --runs 2 --format json"))
    assert {key: type(found[key]) for key in shown} == {key: type(value) for key, value in shown.items()}
    assert (found["query"], found["rows"], len(found["ms"])) == (shown["query"], shown["rows"], len(shown["ms"]))


@pytest.mark.parametrize("stage", ["optimized", "pipelines"])
def test_the_worked_example_is_what_explain_prints(shell, stage):
    (sql,), page = blocks("docs/architecture.md", "sql"), (ROOT / "docs/architecture.md").read_text()
    (shown,) = re.findall(rf"\(`{stage}`\):\n\n```\n(.*?)```", page, re.DOTALL)
    assert shown in shell(f"plan-compile explain -c {shlex.quote(sql)} --data sf1 --resident --stage {stage}")


@pages_with("sql")
def test_sql(tpch_data, device, page):
    session, values = planfuse.Session(), {"since": datetime.date(1995, 1, 1), "floor": 100}
    for path in tpch_data.glob("*.parquet"):
        session.register(path.stem, path)
    for query in map(session.sql, blocks(page, "sql")):
        assert query.bind({name: values[name] for name in query.parameters}).to_polars().row(0)[0]


@pages_with("rust")
def test_rust_is_copied_to_where_it_runs(page):
    copies = (ROOT / "tests/src/manual.rs").read_text().replace("//! ", "").replace("//!", "")
    for block in blocks(page, "rust"):
        assert block.replace("cuda(0)?", "cpu()") in copies
