"""Scans of files, the column cache, and sinks."""

import os

import planfuse
import polars as pl
import pytest
from against_polars import DATA, check
from planfuse._polars import translation
from polars import col
from polars.testing import assert_frame_equal

STORED = DATA.drop("span", "clock", "items")
STRICT = planfuse.PolarsEngine(raise_on_fail=True)


@pytest.fixture
def parts(tmp_path):
    """Not in the order of their names."""
    paths = [tmp_path / name for name in ("z.parquet", "a [1].csv", "m.parquet")]
    for path, part in zip(paths, STORED.iter_slices(30)):
        part.write_parquet(path, row_group_size=16)
    return paths


def test_parquet_files_keep_their_types_and_their_order(device, parts):
    check(pl.scan_parquet(parts, glob=False))
    check(pl.scan_parquet(parts, glob=False, row_index_name="row", row_index_offset=3).filter(col("colour") < "blue"))
    check(pl.scan_parquet(parts, glob=False, include_file_paths="file").select("id", "file").slice(25, 10))
    check(pl.scan_parquet(parts, glob=False).tail(15).filter(col("i") > 0))
    check(pl.scan_parquet(parts, glob=False).select(pl.len()))


def test_statistics_that_polars_writes_lose_no_rows(device, tmp_path):
    """Before 2.1 they are false for each of these columns."""
    n = col("n")
    frame = pl.DataFrame({"n": range(4000)}).select(
        nan=pl.when(n == 3).then(float("nan")).otherwise(n),
        wide=(n - 5).cast(pl.Decimal(38, 2)),
        unsigned=n.cast(pl.UInt64) * 2**52,
    )
    frame.write_parquet(tmp_path / "t.parquet", data_page_size=512, row_group_size=3000)
    for predicate in (col("nan") < 2, col("wide") < 0, col("unsigned") == 0):
        found = pl.scan_parquet(tmp_path / "t.parquet").filter(predicate).collect(engine=STRICT)
        assert_frame_equal(found, frame.filter(predicate))


def test_statistics_can_be_switched_off(device, tmp_path):
    """The footer gives false bounds for the second row group, which nothing else would show."""
    path = tmp_path / "t.parquet"
    pl.DataFrame({"n": [1, 2, 3, 77777]}).write_parquet(path, row_group_size=2)
    data = path.read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    path.write_bytes(data[:footer] + data[footer:].replace((77777).to_bytes(8, "little"), (4).to_bytes(8, "little")))
    pl.scan_parquet(path).filter(col("n") > 9).collect(engine=STRICT)
    found = pl.scan_parquet(path, use_statistics=False).filter(col("n") > 9).collect(engine=STRICT)
    assert found["n"].to_list() == [77777]


@pytest.mark.parametrize("predicate", [col("g") > 2, col("g").is_null() | col("b"), col("g") == 99], ids=str)
def test_hive_partitions(device, tmp_path, predicate):
    for (g,), part in STORED.group_by("g"):
        (tmp_path / (folder := f"g={'__HIVE_DEFAULT_PARTITION__' if g is None else g}")).mkdir()
        part.drop("g").write_parquet(tmp_path / folder / "part.parquet")
    check(pl.scan_parquet(tmp_path).filter(predicate).select("id", "g", y=col("x") * 2))


def test_a_partitions_value_comes_from_its_folder_even_if_the_files_have_it(device, tmp_path):
    STORED.write_parquet(tmp_path / "written", partition_by="g")
    check(pl.scan_parquet(tmp_path / "written").filter(col("g") > 1).select("id", "g", y=col("x") * 2))
    (tmp_path / "other/i=5").mkdir(parents=True)
    STORED.select("i", "id").write_parquet(tmp_path / "other/i=5/part.parquet")
    check(pl.scan_parquet(tmp_path / "other").select(col("i") + col("id")))


def test_a_path_goes_up_from_where_a_link_leads(device, tmp_path, monkeypatch):
    (tmp_path / "far/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far/inner")
    pl.DataFrame({"n": [1]}).write_parquet(tmp_path / "far/t.parquet")
    pl.DataFrame({"n": [2]}).write_parquet(tmp_path / "t.parquet")
    monkeypatch.chdir(tmp_path)
    assert pl.scan_parquet("link/../t.parquet").select(col("n").sum()).collect(engine=STRICT).item() == 1


def test_files_that_disagree_get_polars_own_error(tmp_path):
    STORED.select("i").write_parquet(tmp_path / "a.parquet")
    STORED.select(i="x").write_parquet(tmp_path / "b.parquet")
    with pytest.raises(pl.exceptions.SchemaError):
        pl.scan_parquet(tmp_path / "*.parquet").select(col("i").sum()).collect(engine=planfuse.PolarsEngine())


@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_arrow_files(device, tmp_path, compression):
    DATA.write_ipc(tmp_path / "a [1].parquet", compression=compression, record_batch_size=16)
    pl.DataFrame({"g": [1, 2], "name": ["one", "two"]}).cast({"g": pl.Int32}).write_ipc(tmp_path / "names")
    rows, names = (pl.scan_ipc(tmp_path / name, glob=False) for name in ("a [1].parquet", "names"))
    check(rows.select(STORED.columns).filter(col("colour") < "blue"))
    check(rows.select("id", y=col("x") * 2).slice(25, 10))
    check(rows.select("id", "s").top_k(3, by="id"), in_order=False)
    check(rows.select(pl.len()))
    check(rows.join(names, on="g").filter(col("i") > 0).group_by("name").agg(col("x").sum()), in_order=False)


def test_a_scan_of_arrow_that_is_not_known_exactly_is_left_to_polars(tmp_path):
    (tmp_path / "n=5").mkdir()
    for at, name in enumerate(["a", "b", "n=5/c"]):
        pl.DataFrame({"n": [at, 7, 8]}).write_ipc(tmp_path / name)
    pl.DataFrame({"file": ["x"]}).write_ipc(tmp_path / "other")
    a, b, other = tmp_path / "a", tmp_path / "b", tmp_path / "other"
    for rows in [
        pl.scan_ipc([a, b]),
        pl.concat([pl.scan_ipc(a), pl.scan_ipc(b)]),
        pl.scan_ipc(a, n_rows=2),
        pl.scan_ipc(a, row_index_name="row", row_index_offset=3),
        pl.scan_ipc(a, include_file_paths="file"),
        pl.concat([pl.scan_ipc(a, include_file_paths="file").select("file"), pl.scan_ipc(other)]),
        pl.scan_ipc(tmp_path / "n=5/c", hive_partitioning=True),
    ]:
        query = rows.sort(pl.all())
        with pytest.warns(planfuse.FallbackWarning):
            assert_frame_equal(query.collect(engine=planfuse.PolarsEngine()), query.collect())


def test_text_files_are_read_in_polars_dialect(device, tmp_path):
    (tmp_path / "t.csv").write_text("title\nn;when;^a.*$\n1;2020-02-29;'x;y'\n# no\nNA;;z\n3;1969-12-31;\n")
    options = {"separator": ";", "quote_char": "'", "skip_rows": 1, "comment_prefix": "#", "null_values": "NA"}
    check(pl.scan_csv(tmp_path / "t.csv", try_parse_dates=True, **options).sort("when"))
    check(pl.scan_csv(tmp_path / "t.csv", schema_overrides={"n": pl.Float32}, **options).head(2).select(col("n") / 3))
    STORED.select("i", "s", "x").write_ndjson(tmp_path / "t.jsonl")
    check(pl.scan_ndjson(tmp_path / "t.jsonl").group_by("s").agg(col("x").sum()), in_order=False)


PLAIN_TEXT = {
    "a.csv": 'n,x,b,s, day\n1,0.5,true,"a,""b""",2024-01-31\n-2,1e-3,FALSE,"",NA\r\n,,,,\n3,7,,"two\nlines", x \n6,1,,Total,y',
    "b.jsonl": '{"n": 1, "x": 0.5, "s": "007", "b": true}\n\n{}\n{"x": 2, "s": "\\u00e9", "n": null}\n',
}
# Polars has found the types before it comes to the last lines.
ODD_TEXT = {
    "blank.csv": "\n3,z\n",
    "zeros.csv": "007,z\n",
    "plus.csv": "+7,z\n",
    "short.csv": "7\n",
    "spaced.csv": '7, "z"\n',
    "return.csv": "7,y\rz\n",
    "twice.jsonl": '{"n": 7, "n": 8}\n',
    "zero.jsonl": '{"n": -0}\n',
    "case.jsonl": '{"N": 7}\n',
}


@pytest.mark.parametrize("name", PLAIN_TEXT | ODD_TEXT)
def test_plain_text_is_parsed_by_planfuse_and_any_other_by_polars(device, tmp_path, caplog, monkeypatch, name):
    is_csv = name.endswith(".csv")
    start = "n,s\n" + "1,a\n" * 200 if is_csv else '{"n": 1}\n' * 200
    (tmp_path / name).write_bytes((PLAIN_TEXT.get(name) or start + ODD_TEXT[name]).encode())
    parsed, parse = [], planfuse._polars.scans._text
    monkeypatch.setattr(planfuse._polars.scans, "_text", lambda *given: parsed.append(name) or parse(*given))
    with caplog.at_level("INFO", "planfuse"):
        check((pl.scan_csv if is_csv else pl.scan_ndjson)(tmp_path / name).with_columns(twice=col("n") * 2))
    assert bool(parsed) == ("Polars parses this query's text" in caplog.text) == (name in ODD_TEXT)


@pytest.mark.usefixtures("compiling")
@pytest.mark.parametrize("last", ["[]", ",", '{"n": 2}{"n": 3}', '[{"n": 2}, {"n": 3}]', '{"n": 2},', '{"n":\n2}'])
def test_json_lines_are_counted_as_polars_counts_them(device, tmp_path, last):
    (tmp_path / "t").write_text('{"n": 1}\n' * 200 + last + "\n")
    count = pl.scan_ndjson(tmp_path / "t").select(pl.len())
    with pytest.warns(planfuse.FallbackWarning):
        assert_frame_equal(count.collect(engine=planfuse.PolarsEngine()), count.collect())


def test_a_comma_before_the_end_of_an_object_is_polars_error(device, tmp_path):
    (tmp_path / "t").write_text('{"n": 1}\n' * 200 + '{"n": 2, }\n')
    with pytest.raises(pl.exceptions.ComputeError):
        pl.scan_ndjson(tmp_path / "t").select(col("n").sum()).collect(engine=planfuse.PolarsEngine())


def test_a_refused_file_is_surveyed_once_until_it_changes(device, tmp_path, monkeypatch):
    tried, query = [], planfuse._polars.translation.Translation.query
    record = lambda self, session: tried.append(self.parses_text) or query(self, session)
    monkeypatch.setattr(planfuse._polars.translation.Translation, "query", record)
    (tmp_path / "t.csv").write_text("n\n" + "1\n" * 200 + "\n2\n")
    for factor in (2, 2, 3):
        check(pl.scan_csv(tmp_path / "t.csv").select(col("n").sum() * factor))
    assert tried == [True, False, False, False]
    (tmp_path / "t.csv").write_text("n\n1\n")
    check(pl.scan_csv(tmp_path / "t.csv").select(col("n").sum() * 2))
    assert tried[4:] == [True]


def test_keys_of_other_files_keep_their_letter_case(device, tmp_path):
    (tmp_path / "a").write_text('{"id": 1}\n')
    (tmp_path / "b").write_text('{"ID": 2}\n')
    check(pl.scan_ndjson([tmp_path / "a", tmp_path / "b"]).select(col("id") + 1))


def test_engines_share_columns_and_kernels_until_a_file_changes(device, tmp_path):
    def total(engine):
        return pl.scan_parquet(tmp_path / "t.parquet").select(col("n").sum()).collect(engine=engine).item()

    def resident():
        return STRICT.session._native.resident_bytes(planfuse._device.current_context())

    STRICT.session.release_memory()
    pl.DataFrame({"n": range(1000)}).write_parquet(tmp_path / "t.parquet")
    assert total(STRICT) == 499_500
    held, kernels = resident(), STRICT.session._native.cache_stats()
    assert held >= 2000
    assert total(planfuse.PolarsEngine()) == 499_500
    assert (resident(), STRICT.session._native.cache_stats()) == (held, kernels)
    pl.DataFrame({"n": range(1, 1001)}).write_parquet(tmp_path / "new.parquet")
    os.replace(tmp_path / "new.parquet", tmp_path / "t.parquet")
    assert total(STRICT) == 500_500
    STRICT.session.release_memory()
    assert resident() == 0
    assert total(planfuse.PolarsEngine(session=planfuse.Session(column_cache=False))) == 500_500
    assert resident() == 0


QUERY = STORED.lazy().filter(col("i") > 0).select("id", "s", "day", y=col("x") * 2)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("sink", "options"),
    [
        ("sink_parquet", {"statistics": False}),
        ("sink_csv", {}),
        ("sink_csv", {"float_precision": 0}),
        ("sink_parquet", {"compression": "lz4", "row_group_size": 8, "statistics": False}),
        ("sink_csv", {"separator": ";", "null_value": "-", "quote_style": "non_numeric", "date_format": "%d.%m.%Y"}),
    ],
)
def test_sinks_write_what_polars_does(device, tmp_path, sink, options, lazy):
    getattr(QUERY, sink)(tmp_path / "theirs", **options)
    plan = getattr(QUERY, sink)(tmp_path / "new/ours", engine=STRICT, lazy=lazy, mkdir=True, **options)
    if lazy:
        assert not (tmp_path / "new/ours").exists()
        assert pl.collect_all([plan], engine=STRICT)[0].is_empty()
    assert (tmp_path / "new/ours").read_bytes() == (tmp_path / "theirs").read_bytes()


@pytest.fixture
def own_writes(monkeypatch):
    """Whether planfuse wrote each file itself."""
    seen, original = [], planfuse.PolarsEngine._write
    monkeypatch.setattr(planfuse.PolarsEngine, "_write", lambda *given: seen.append(original(*given)) or seen[-1])
    return seen


ODD = pl.LazyFrame(
    {
        "n": [1, None, -3, 4, 5, 6],
        "s": ["", None, "=1+1", 'a,"b"', "é\t\x01;\r", " long enough to lie apart\n"],
        "b": [True, False, None] * 2,
        "day": pl.Series([0, -800_000, 3_000_000, None, 1, 2], dtype=pl.Int32).cast(pl.Date),
        "d": pl.Series(["-0.50", "1", None, "0", "100", "12.34"]).cast(pl.Decimal(9, 2)),
        "x": [1e16, 1.5e300, 1e-7, float("nan"), -float("inf"), 1e15],
        "t": pl.Series([0, 1, None, 10**15, 1000, -1]).cast(pl.Datetime("us")),
    }
).with_columns(f=col("x").cast(pl.Float32))


@pytest.fixture
def odd(tmp_path):
    ODD.sink_parquet(tmp_path / "odd.parquet")
    return pl.scan_parquet(tmp_path / "odd.parquet")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("options", [{}, {"compression": "snappy"}, {"compression": "uncompressed"}])
def test_planfuse_writes_parquet_with_the_usual_options(device, tmp_path, odd, own_writes, options, lazy):
    plan = odd.sink_parquet(tmp_path / "new/ours", engine=STRICT, lazy=lazy, mkdir=True, **options)
    assert plan.collect(engine=STRICT).is_empty() if lazy else plan is None
    assert own_writes == [True]
    assert_frame_equal(pl.read_parquet(tmp_path / "new/ours"), ODD.collect())


@pytest.mark.parametrize(
    ("sink", "query", "is_ours"),
    [
        ("sink_csv", lambda it: it.drop("t"), True),
        ("sink_csv", lambda it: it.select("s"), True),
        ("sink_csv", lambda it: it.drop("t").filter(col("n") > 9), True),
        ("sink_csv", lambda it: it, False),
        ("sink_csv", lambda it: it.select(col("n").alias("1 a")), False),
        ("sink_ndjson", lambda it: it.select("n", "s", "b", "day"), True),
        ("sink_ndjson", lambda it: it.select("d"), False),
        ("sink_ndjson", lambda it: it.select("x"), False),
        ("sink_parquet", lambda it: it.select(col("t") - col("t").min()), False),
    ],
)
def test_planfuse_writes_only_what_polars_would(device, tmp_path, odd, own_writes, sink, query, is_ours):
    getattr(query(odd), sink)(tmp_path / "theirs")
    getattr(query(odd), sink)(tmp_path / "ours", engine=STRICT)
    assert own_writes == [is_ours]
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


@pytest.mark.parametrize("sink", ["sink_csv", "sink_parquet", "sink_ipc"])
def test_a_sink_that_fails_on_polars_too_spares_an_older_file(tmp_path, odd, sink):
    (out := tmp_path / "out").write_text("old")
    with pytest.raises(pl.exceptions.InvalidOperationError):
        getattr(odd.select(col("s").cast(pl.Int64)), sink)(out, engine=planfuse.PolarsEngine())
    assert (out.read_text(), sorted(os.listdir(tmp_path))) == ("old", ["odd.parquet", "out"])


@pytest.mark.filterwarnings("ignore::planfuse.FallbackWarning")
@pytest.mark.parametrize("sink", ["sink_csv", "sink_parquet", "sink_ipc", "sink_ndjson"])
@pytest.mark.parametrize("calls_python", [False, True])
def test_a_lazy_sink_that_is_left_to_polars_spares_an_older_file(tmp_path, odd, sink, calls_python):
    (out := tmp_path / "out").write_text("old")
    calls = []
    rows = odd.map_batches(lambda it: calls.append(it.height) or it) if calls_python else odd
    with pytest.raises(pl.exceptions.PolarsError):
        getattr(rows.select(col("s").cast(pl.Int64)), sink)(out, lazy=True).collect(engine=planfuse.PolarsEngine())
    assert (out.read_text(), sorted(os.listdir(tmp_path))) == ("old", ["odd.parquet", "out"])
    older = out.stat().st_ino
    getattr(rows.select(col("n").hash()), sink)(out, lazy=True).collect(engine=planfuse.PolarsEngine())
    assert_frame_equal(
        getattr(pl, sink.replace("sink", "read"))(out), odd.select(col("n").hash()).collect(), check_dtypes=False
    )
    assert sorted(os.listdir(tmp_path)) == ["odd.parquet", "out"]
    assert (bool(calls), out.stat().st_ino == older) == (calls_python, calls_python)


def test_polars_replaces_a_file_whose_extension_it_checks(tmp_path, odd):
    (out := tmp_path / "out.csv.gz").write_text("old")
    odd.select("n").sink_csv(out, compression="gzip", engine=STRICT)
    assert_frame_equal(pl.read_csv(out), ODD.select("n").collect())


def test_polars_writes_decimals_that_it_is_set_to_trim(tmp_path, odd):
    with pl.Config(trim_decimal_zeros=True):
        odd.select("d").sink_csv(tmp_path / "ours", engine=STRICT)
        assert (tmp_path / "ours").read_text() == ODD.select("d").collect().write_csv()


def test_a_lazy_sink_that_cannot_be_copied_is_left_to_polars(tmp_path):
    plan = QUERY.sink_parquet(tmp_path / "out", metadata={"a": "b"}, lazy=True)
    with pytest.warns(planfuse.FallbackWarning, match="a lazy sink"):
        plan.collect(engine=planfuse.PolarsEngine())
    assert pl.read_parquet_metadata(tmp_path / "out")["a"] == "b"


def test_other_ways_to_collect(device):
    queries = [QUERY, QUERY.select(col("y").max())]
    for found, expected in zip(pl.collect_all(queries, engine=STRICT), pl.collect_all(queries), strict=True):
        assert_frame_equal(found, expected)
    assert_frame_equal(pl.concat(QUERY.collect_batches(engine=STRICT)), QUERY.collect())


@pytest.mark.parametrize("format", ["csv", "ndjson", "parquet"])
def test_the_name_of_a_file_that_was_found_is_no_pattern(tmp_path, format):
    for at, name in enumerate(["a[1]", "a1", "a?", "a*", "a]"]):
        getattr(pl.DataFrame({"n": [10**at]}), f"write_{format}")(tmp_path / f"{name}.{format}")
    found = getattr(pl, f"scan_{format}")(tmp_path / f"*.{format}")
    assert found.select(col("n").sum()).collect(engine=STRICT).item() == 11_111


def test_a_remembered_plan_reads_the_rows_that_it_is_given(device):
    def totals(numbers, extra):
        rows = pl.LazyFrame({"n": numbers}).with_columns(extra=pl.Series(extra))
        query = (
            rows.filter(col("n").is_in(range(numbers[0] - 1997, numbers[0] + 3)))
            .top_k(2, by="n")
            .select(pl.all().sum())
        )
        return query.collect(engine=STRICT).row(0)

    assert totals([1, 2, 3], [10, 20, 30]) == (5, 50)
    hits = translation._nodes_of.cache_info().hits
    assert totals([7, 5, 10], [1, 2, 3]) == (12, 3)
    assert translation._nodes_of.cache_info().hits == hits + 1


def test_plans_that_differ_only_in_a_type_or_a_listed_value_are_told_apart(device):
    rows = pl.LazyFrame({"s": ["7", "300"], "n": [1, 2]})
    for dtype in (pl.Int16, pl.Int8):
        check(rows.select(col("s").str.to_integer(dtype=dtype, strict=False).cast(pl.String)))
    for listed in ([1], [2]):
        check(rows.select(col("n").is_in(pl.Series(listed).implode())))
    for categories in (["7", "300"], ["300", "7"]):
        check(rows.select(col("s").cast(pl.Enum(categories)).to_physical()))
