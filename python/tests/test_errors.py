"""Exceptions and warnings."""

import pickle

import planfuse
import pyarrow as pa
import pytest


def test_a_message_shows_the_place(session, device):
    session.register("t", pa.table({"profit": [1], "units": [0]}))
    with pytest.raises(planfuse.QueryFailedError) as raised:
        session.sql("SELECT 'é',\r\n\t'日本', profit / units\nFROM t").to_arrow()
    message, place, line, mark = str(raised.value).splitlines()[:4]
    assert message.startswith("division by zero")
    assert place == "  at line 2, column 8:"
    assert line == "    '日本', profit / units"
    assert mark == "            ^^^^^^^^^^^^^^"


def test_a_long_line_is_cut_around_the_place(session):
    with pytest.raises(planfuse.InvalidQueryError) as raised:
        session.sql(f"SELECT {'1, ' * 200}missing{', 1' * 200}")
    line, mark = str(raised.value).splitlines()[2:4]
    assert len(line) < 150
    assert line[mark.index("^") : len(mark)] == "missing"


def test_all_that_is_unsupported_is_listed(session):
    session.register("t", pa.table({"a": [1]}))
    with pytest.raises(planfuse.UnsupportedError) as raised:
        session.sql("SELECT a FROM t PREWHERE a > 0 FOR UPDATE")
    assert len(raised.value.reasons) == str(raised.value).count("not supported: ") == 2
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.reasons) == (type(raised.value), str(raised.value), raised.value.reasons)


def test_a_query_past_a_limit(session):
    with pytest.raises(planfuse.LimitError):
        session.sql("SELECT " + "1 + " * 100_000 + "1")


@pytest.mark.parametrize("kind", planfuse.Error.__subclasses__())
def test_each_exception_is_public_and_also_a_built_in_one(kind):
    assert kind.__name__ in planfuse.__all__
    assert kind.__bases__[1].__module__ == "builtins"
    copy = pickle.loads(pickle.dumps(kind("why")))
    assert (type(copy), str(copy)) == (kind, "why")


def test_the_librarys_warnings_point_at_the_callers_line(session, tmp_path):
    (tmp_path / "t.csv").write_bytes(b"name,n\ncaf\xe9,1\n")
    session.register("t", tmp_path / "t.csv")
    with pytest.warns(planfuse.PlanfuseWarning, match="t.csv") as caught:
        assert session.sql("SELECT name FROM t").to_polars().item() == "café"
    assert caught[0].filename == __file__


def test_the_librarys_notes_go_to_a_logger(session, caplog):
    session.register("t", pa.table({"x": range(100_000)}))
    caplog.set_level("INFO", "planfuse")
    with planfuse.device_context("cpu", memory_limit=10_000), pytest.raises(planfuse.OutOfMemoryError):
        session.sql("SELECT lag(x) OVER (ORDER BY x % 977) FROM t").to_arrow()
    assert "compiling again" in caplog.text


def test_a_lost_context_is_an_error_of_its_own(run_python, gpu):
    script = """
import planfuse, pyarrow as pa
session = planfuse.Session()
session.register("t", pa.table({"n": [8, 16]}))
session.add_cuda_function("peek", {"x": "int64"}, "int64", "return *(volatile long long *)x;")
for sql in ("SELECT peek(n) FROM t", "SELECT sum(n) FROM t"):
    try:
        session.sql(sql).to_arrow()
    except planfuse.ContextLostError as error:
        print("a new process" in str(error))
with planfuse.device_context("cpu"):
    print(session.sql("SELECT sum(n) FROM t").to_arrow()[0][0])
"""
    assert run_python(script, PLANFUSE_DEVICE=gpu).stdout.split() == ["True", "True", "24"]


def test_every_exception_has_its_public_name():
    classes = [it for it in vars(planfuse._errors).values() if isinstance(it, type) and issubclass(it, Exception)]
    assert {(it.__module__, it.__name__ in planfuse.__all__) for it in classes} == {("planfuse", True)}
