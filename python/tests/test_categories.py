"""Ordered categoricals and Enums keep their order in SQL."""

import random

import pandas as pd
import planfuse
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SIZES = ["small", "medium", "large", "é;huge", "giant"]
_chance = random.Random(17)
# No row is a giant.
ROWS = {name: [None, *_chance.choices([*SIZES[:-1], None], k=39)] for name in ("size", "other")}
IDS = {"id": list(range(40)), "g": [at % 3 for at in range(40)]}


def from_pandas():
    return pd.DataFrame(IDS | {name: pd.Categorical(it, SIZES, ordered=True) for name, it in ROWS.items()})


def from_polars():
    return pl.DataFrame(IDS | ROWS, schema_overrides=dict.fromkeys(ROWS, pl.Enum(SIZES)))


def ordered(values, labels):
    codes = pa.array([None if it is None else labels.index(it) for it in values], pa.int8())
    return pa.DictionaryArray.from_arrays(codes, labels, ordered=True)


def from_pyarrow():
    """The first chunks list only some of the categories."""
    chunks = {name: [ordered(it[:20], SIZES[:-1]), ordered(it[20:], SIZES)] for name, it in ROWS.items()}
    return pa.table(IDS | {name: pa.chunked_array(it) for name, it in chunks.items()})


def rows(session, sql, **parameters):
    return session.sql(sql, parameters).to_polars().rows()


def numbered(label):
    """A text that sorts as the category does."""
    return label if label not in SIZES else f"{SIZES.index(label)}{label}"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT size, other FROM t ORDER BY size DESC NULLS LAST, other",
        "SELECT size FROM t ORDER BY size, id LIMIT 7 OFFSET 5",
        "SELECT DISTINCT size FROM t ORDER BY 1",
        "SELECT g, min(size), max(other), max(size) FILTER (WHERE id < 5) FROM t GROUP BY ROLLUP (g) ORDER BY 2, 3, 1",
        "SELECT min(size), count(*) FROM t WHERE id < 0",
        "SELECT size, count(*) FROM t GROUP BY size HAVING max(other) > 'medium' ORDER BY size",
        "SELECT size < other, size >= 'large', 'giant' > size, size BETWEEN 'small' AND 'medium' FROM t",
        "SELECT greatest(size, other), least(size, other, 'medium') FROM t ORDER BY 1, id",
        "SELECT coalesce(size, other, 'small') AS s FROM t ORDER BY s, nullif(other, 'large')",
        "SELECT id FROM t ORDER BY CASE WHEN g = 0 THEN size ELSE other END, id",
        "SELECT rank() OVER (PARTITION BY g ORDER BY size), max(other) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t ORDER BY id",
        "SELECT lag(size) OVER (ORDER BY id) AS a, first_value(other) OVER (ORDER BY size, id) FROM t ORDER BY a, id",
        "SELECT DISTINCT ON (g) g, size FROM t ORDER BY g, size",
        "SELECT arg_min(id, size) FILTER (WHERE id < 4), first(size ORDER BY size), last(size ORDER BY size NULLS FIRST) FROM t",
        "SELECT g, arg_max(size, id) AS s, arg_max(size, size), arg_min(size, size) FROM t GROUP BY g ORDER BY s, g",
        "SELECT percentile_disc(0.3) WITHIN GROUP (ORDER BY size) FROM t",
        "SELECT size FROM t UNION SELECT other FROM t EXCEPT SELECT 'large' ORDER BY 1",
        "SELECT b.size FROM t a LEFT JOIN t b ON a.id = b.id + 3 ORDER BY 1",
        "SELECT size, count(*) FROM t a FULL JOIN t b USING (size) GROUP BY 1 ORDER BY 1",
        "SELECT count(*) FROM t a JOIN t b ON a.size < b.other",
        "WITH m AS (SELECT g, min(size) AS s FROM t WHERE id > 33 GROUP BY g) SELECT a.s, b.s AS u FROM m a, m b ORDER BY 1, 2",
        "SELECT id FROM t WHERE size = (SELECT max(size) FROM t) OR size < (SELECT other FROM t WHERE id = 2) ORDER BY id",
        "SELECT id, size > ALL (SELECT other FROM t u WHERE u.id < t.id AND other IS NOT NULL AND u.id > t.id - 3) FROM t ORDER BY id",
    ],
)
def test_queries_follow_the_categories(session, device, sql):
    session.register("t", from_pandas())
    found = [tuple(map(numbered, row)) for row in rows(session, sql)]
    session.register("t", pa.table(IDS | {name: list(map(numbered, it)) for name, it in ROWS.items()}))
    for label in SIZES:
        sql = sql.replace(f"'{label}'", f"'{numbered(label)}'")
    assert found == rows(session, sql)


def as_folder(path):
    path.mkdir()
    from_pandas()[:20].to_parquet(path / "0.parquet")
    from_polars()[20:].write_parquet(path / "1.parquet")


FILES = {
    "pandas.parquet": lambda path: from_pandas().to_parquet(path, row_group_size=7),
    "pandas.feather": lambda path: from_pandas().to_feather(path),
    "polars.parquet": lambda path: from_polars().write_parquet(path),
    "polars.arrow": lambda path: from_polars().write_ipc(path),
    "polars.arrows": lambda path: from_polars().write_ipc_stream(path),
    "folder": as_folder,
}


def check_order(session):
    assert rows(session, "SELECT DISTINCT size FROM t ORDER BY 1") == [(it,) for it in (*SIZES[:-1], None)]
    assert rows(session, "SELECT min(size), max(size) FROM t WHERE size > $floor", floor="small") == [
        ("medium", "é;huge")
    ]
    assert rows(session, "SELECT count(*) FROM t WHERE size >= 'giant'") == [(0,)]


@pytest.mark.parametrize("table", [from_pandas, from_polars, from_pyarrow, lambda: from_polars().to_arrow()])
def test_the_order_comes_from_each_library(session, device, table):
    session.register("t", table())
    check_order(session)
    session.keep_resident("t")
    check_order(session)


@pytest.mark.parametrize("name", FILES)
def test_the_order_comes_from_files(session, device, tmp_path, name):
    FILES[name](tmp_path / name)
    session.register("t", tmp_path / name)
    check_order(session)


def test_a_file_that_lost_the_order_is_not_believed(session, tmp_path):
    stars = pd.Categorical([3, 1, 2], [1, 2, 3], ordered=True)
    size = pd.Categorical(["large", "small", "medium"], SIZES, ordered=True)
    pd.DataFrame({"size": size, "stars": stars}).to_parquet(tmp_path / "t.parquet", use_dictionary=["stars"])
    session.register("t", tmp_path / "t.parquet")
    assert rows(session, "SELECT min(stars), max(stars) FROM t") == [(1, 3)]
    with pytest.raises(planfuse.Error, match="ordered categories of `size`"):
        rows(session, "SELECT size FROM t ORDER BY size")


def test_a_result_keeps_the_order_for_later_queries(session, tmp_path):
    session.register("source", from_polars())
    query = session.sql("SELECT max(size) AS size FROM source GROUP BY id")
    session.persist("t", query)
    check_order(session)
    pq.write_table(query.to_arrow(), tmp_path / "t.parquet")
    for table in (query.to_arrow(), tmp_path / "t.parquet"):
        session.register("t", table)
        check_order(session)


def test_text_is_ordered_as_text(session):
    session.register("t", from_pandas().assign(loose=pd.Categorical(ROWS["size"], SIZES)))
    for text in ("loose", "CAST(size AS VARCHAR)", "size::TEXT", "size || ''"):
        assert rows(session, f"SELECT min({text}), min(size) FROM t") == [("large", "small")]
        assert rows(session, f"SELECT {text} AS s FROM t GROUP BY 1 ORDER BY s LIMIT 1") == [("large",)]
    assert rows(session, "SELECT count(*) FROM t WHERE size = 'tiny' OR size LIKE 'x%'") == [(0,)]


def test_an_order_that_cannot_be_followed_is_refused_by_name(session):
    many = [str(n) for n in range(1001)]
    table = {
        "size": ordered(["small", None], SIZES),
        "back": ordered(["small", "large"], SIZES[::-1]),
        "mixed": pa.chunked_array([ordered(["small"], SIZES), ordered(["large"], SIZES[::-1])]),
        "grade": ordered([1, 2], [2, 1]),
        "stars": ordered([1, 2], [1, 2]),
        "many": pa.DictionaryArray.from_arrays([9, 10], many, ordered=True),
    }
    session.register("t", pa.table(table))
    for error, words, sql in [
        (planfuse.UnsupportedError, "`size`, since it meets `back`", "SELECT size < back FROM t"),
        (planfuse.UnsupportedError, "meets `back`", "SELECT size FROM t UNION ALL SELECT back FROM t ORDER BY 1"),
        (planfuse.UnsupportedError, "`mixed`, since .* different categories", "SELECT max(mixed) FROM t"),
        (planfuse.UnsupportedError, "`grade`, since .* not text", "SELECT grade FROM t ORDER BY 1"),
        (planfuse.UnsupportedError, "`many`, since .* over 1000", "SELECT min(many) FROM t"),
        (planfuse.InvalidQueryError, "'tiny' is not among .* `size`", "SELECT size < 'tiny' FROM t"),
        (planfuse.QueryFailedError, "not among .* `size`", "SELECT coalesce(size, 'none') FROM t ORDER BY 1"),
    ]:
        with pytest.raises(error, match=words):
            rows(session, sql)
    assert rows(session, "SELECT count(*), max(stars) FROM t WHERE size = back OR mixed = 'large'") == [(2, 2)]
