"""Durations, intervals and times of day, from and to Arrow and files."""

import datetime
from pathlib import Path

import planfuse
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

TYPES = [*map(pa.duration, ["s", "ms", "us", "ns"]), pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")]
INTERVALS = [pa.MonthDayNano(it) for it in [(14, 3, 1000), (0, -1, 0), (1, -31, 7_200_000_000_000)]]


def query_of(table: pa.Table | Path, sql: str) -> planfuse.Query:
    session = planfuse.Session()
    session.register("t", table)
    return session.sql(sql)


@pytest.mark.parametrize("arrow", TYPES, ids=str)
def test_columns_keep_their_values(arrow: pa.DataType, tmp_path: Path) -> None:
    table = pa.table({"x": pa.array([5000, None, 0, 86_000], arrow)})
    expected = table.sort_by("x")
    assert query_of(table, "FROM t ORDER BY x").to_arrow() == expected
    pq.write_table(table, tmp_path / "in.parquet")
    query_of(tmp_path / "in.parquet", "FROM t ORDER BY x").write_parquet(tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").cast(table.schema) == expected


def test_files_with_different_units_meet_in_the_finer(tmp_path: Path) -> None:
    for unit, ticks in [("s", 2), ("ms", 1500)]:
        pq.write_table(pa.table({"x": pa.array([ticks], pa.duration(unit))}), tmp_path / f"{unit}.parquet")
    found = query_of(tmp_path, "SELECT x FROM t WHERE x > INTERVAL '1.6 seconds'").to_arrow()
    assert found["x"].to_pylist() == [datetime.timedelta(seconds=2)]


def test_intervals_sort_by_their_length_and_keep_their_fields(tmp_path: Path) -> None:
    table = pa.table({"x": pa.array([*INTERVALS, None], pa.month_day_nano_interval())})
    assert query_of(table, "FROM t ORDER BY x").to_arrow()["x"].to_pylist() == [*INTERVALS[1:], INTERVALS[0], None]
    assert query_of(table, "SELECT list(x) AS all FROM t").to_arrow()["all"].to_pylist() == [[*INTERVALS, None]]
    with pytest.raises(planfuse.UnsupportedError, match="intervals in a Parquet file"):
        query_of(table, "FROM t").write_parquet(tmp_path / "out.parquet")
    with pytest.raises(planfuse.Error, match="nanoseconds"):
        query_of(pa.table({"x": [pa.MonthDayNano((0, 0, 1))]}), "FROM t").to_arrow()


def test_text_is_read_back_by_a_cast(tmp_path: Path) -> None:
    spans = pa.array([90_061_500, -1, 0], pa.duration("ms"))
    table = pa.table({"a": spans, "b": INTERVALS, "c": pa.array([0, 3_600_001, 86_399_000], pa.time32("ms"))})
    query_of(table, "FROM t").write_csv(tmp_path / "out.csv", escape_formulas=False)
    written = pyarrow.csv.read_csv(
        tmp_path / "out.csv", convert_options=pyarrow.csv.ConvertOptions(column_types={"c": pa.string()})
    )
    assert written["a"].to_pylist() == ["1 day 01:01:01.5", "-00:00:00.001", "00:00:00"]
    assert written.to_pydict() == query_of(table, "SELECT COLUMNS(*)::TEXT FROM t").to_arrow().to_pydict()
    back = query_of(written, "SELECT b::INTERVAL AS b, c::TIME AS c FROM t").to_arrow()
    assert back.to_pydict() == table.select(["b", "c"]).to_pydict()
