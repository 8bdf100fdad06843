"""Parquet as pyarrow and Polars write it."""

import datetime as dt
import uuid

import planfuse
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def rows(session, table, sql, **options):
    session.register("t", table, **options)
    return [tuple(row.values()) for row in session.sql(sql).to_arrow().to_pylist()]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
def test_no_flipped_bit_in_a_page_with_a_checksum_reaches_an_answer(device, session, tmp_path, codec, version):
    path, values = tmp_path / "t.parquet", [None if n % 9 == 0 else n * n % 1009 for n in range(3000)]
    options = {"compression": codec, "data_page_version": version, "data_page_size": 500, "write_statistics": False}
    pq.write_table(pa.table({"x": values}), path, write_page_checksum=True, **options)
    sound, expected = path.read_bytes(), [(sum(filter(None, values)),)]
    assert rows(session, path, "SELECT sum(x) FROM t") == expected
    size = pq.read_metadata(path).row_group(0).column(0).total_compressed_size
    for at in (100, size // 3, size):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 2]) + sound[at + 1 :])
        with pytest.raises(planfuse.FileError, match="checksum"):
            rows(session, path, "SELECT sum(x) FROM t")


@pytest.mark.parametrize(("unit", "version"), [("s", "2.6"), ("ns", "1.0")])
def test_a_zone_survives_the_unit_that_pyarrow_stores(session, tmp_path, unit, version):
    table = pa.table({"at": pa.array([0], pa.timestamp(unit, "Asia/Tokyo"))})
    pq.write_table(table, tmp_path / "t.parquet", version=version)
    assert rows(session, tmp_path, 'SELECT hour("at") FROM t') == [(9,)]


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_reaches_both_ends_of_time(session, tmp_path, store_schema):
    ends = [dt.datetime.min, dt.datetime.max]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    pq.write_table(pa.table({"x": ends}), tmp_path / "t.parquet", **options)
    assert rows(session, tmp_path, "SELECT min(x), max(x) FROM t") == [tuple(ends)]


def test_uuids_are_text_in_files_and_in_memory(session, tmp_path):
    one = uuid.UUID("0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d")
    table = pa.table({"id": pa.array([one.bytes, None], pa.uuid())})
    pq.write_table(table, tmp_path / "t.parquet", store_schema=False)
    for source in (table, tmp_path):
        assert rows(session, source, f"SELECT id FROM t WHERE id = '{one.hex.upper()}'") == [(str(one),)]
