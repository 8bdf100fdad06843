"""More rows and more bytes of text than 32 bits count. They take some 16 GB, so they need `PLANFUSE_TEST_LARGE=1`."""

import os

import numpy as np
import pyarrow as pa
import pytest

pytestmark = [
    pytest.mark.skipif(os.environ.get("PLANFUSE_TEST_LARGE") != "1", reason="PLANFUSE_TEST_LARGE is not 1"),
    pytest.mark.parametrize("resident", [False, True], ids=["streamed", "resident"]),
]


def register(session, resident, repeated, times, last):
    """The repeats share their memory on the host."""
    session.register("t", pa.table({"v": pa.chunked_array([repeated] * times + [last])}))
    if resident:
        session.keep_resident("t")


def rows(session, sql):
    return session.sql(sql).to_polars().rows()


def test_more_than_four_billion_rows(device, session, resident):
    size, times = 1 << 22, 1030
    register(session, resident, pa.array(np.arange(size) % 2, pa.int8()), times, pa.array([9, 7, 8], pa.int8()))
    half = size * times // 2
    assert rows(session, "SELECT count(*), sum(v) FROM t") == [(2 * half + 3, half + 24)]
    groups = rows(session, "SELECT v > 1, count(*) FROM t GROUP BY 1 ORDER BY 1")
    assert groups == [(False, 2 * half), (True, 3)]
    # They come in the order of their row numbers.
    assert rows(session, "SELECT v FROM t WHERE v > 1") == [(9,), (7,), (8,)]
    assert rows(session, "SELECT v FROM t ORDER BY v DESC LIMIT 4") == [(9,), (8,), (7,), (1,)]
    joined = "SELECT count(*), sum(w) FROM t JOIN (VALUES (0, 1), (1, 2), (8, 5)) k(v, w) USING (v)"
    assert rows(session, joined) == [(2 * half + 1, 3 * half + 5)]


def test_more_than_four_gibibytes_of_text(device, session, resident):
    size, times = 1 << 16, 68
    register(session, resident, pa.array(f"{n:05}" * 200 for n in range(size)), times, pa.array(["the last of them"]))
    assert size * times * 1000 > 1 << 32
    totals = rows(session, "SELECT sum(octet_length(v)), count(DISTINCT v), max(v) FROM t")
    assert totals == [(size * times * 1000 + 16, size + 1, "the last of them")]
    assert rows(session, "SELECT count(*) FROM t WHERE v LIKE '%6553565535'") == [(times,)]
    built = session.sql("SELECT v || '!' AS v FROM t").to_polars()["v"]
    assert (len(built), built[-2], built[-1]) == (size * times + 1, "65535" * 200 + "!", "the last of them!")


@pytest.mark.parametrize("text", ["v", "v || ''"])
def test_pyarrow_sorts_more_than_two_gibibytes_of_text(session, resident, text):
    register(session, resident, pa.array(f"{n:05}" * 20_000 for n in range(1000)), 22, pa.array(["the last"]))
    table = session.sql(f"SELECT {text} AS v FROM t").to_arrow().sort_by([("v", "descending")])
    assert (table.num_rows, table["v"][0].as_py()) == (22_001, "the last")
