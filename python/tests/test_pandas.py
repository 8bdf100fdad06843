"""Frames and values of pandas."""

import pyarrow as pa
import pytest

pd = pytest.importorskip("pandas")


def test_a_frame_comes_back(session, device):
    frame = pd.DataFrame({"id": [1, 2], "name": ["ab", None]})
    session.register("t", frame)
    pd.testing.assert_frame_equal(session.sql("SELECT * FROM t").to_pandas(), frame)
    assert session.sql("SELECT * FROM t WHERE id > 2").to_pandas().shape == (0, 2)


def test_integers_and_booleans_with_nulls_stay_exact(session, device):
    frame = pd.DataFrame(
        {
            "big": pd.array([2**53 + 1, None], "Int64"),
            "unsigned": pd.array([None, 2**64 - 1], "UInt64"),
            "small": pd.array([-1, None], "Int8"),
            "flag": pd.array([None, True], "boolean"),
            "whole": [2**53 + 1, 0],
        }
    )
    session.register("t", frame)
    pd.testing.assert_frame_equal(session.sql("SELECT * FROM t").to_pandas(), frame)
    twice = session.sql("SELECT big, big, small FROM t").to_pandas(types_mapper={pa.int8(): pd.Float32Dtype()}.get)
    assert twice.dtypes.tolist() == ["Int64", "Int64", "Float32"]


def test_options_reach_the_conversion(session):
    frame = session.sql("SELECT CAST(NULL AS BIGINT) AS id").to_pandas(types_mapper=pd.ArrowDtype)
    assert frame.dtypes.tolist() == [pd.ArrowDtype(pa.int64())]


def test_an_index_becomes_a_column(session):
    session.register("t", pd.DataFrame({"name": ["a"], "n": [1]}).set_index("name"))
    assert session.sql("SELECT * FROM t").columns == ["n", "name"]


def test_changing_a_frame_leaves_the_table(session):
    frame = pd.DataFrame({"id": [1, 2]})
    session.register("t", frame)
    frame.loc[0, "id"] = 10**12
    assert session.sql("SELECT id FROM t").to_pandas()["id"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("moments", "found"),
    [([pd.Timestamp(1001)], [1]), (pd.Series([pd.Timestamp(1000), pd.NaT]), [0]), ([pd.NA], [])],
    ids=["nanoseconds", "series", "null"],
)
def test_parameters(session, moments, found):
    session.register("t", pa.table({"id": [0, 1], "at": pa.array([1000, 1001], pa.timestamp("ns"))}))
    query = session.sql('SELECT id FROM t WHERE "at" = ANY($moments)', {"moments": moments})
    assert query.to_pandas()["id"].tolist() == found
