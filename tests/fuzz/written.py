"""Tables that planfuse writes, in any format and layout. Other readers must find the values that the query gives."""

import math
import tempfile
from collections import Counter
from pathlib import Path

import duckdb
import planfuse
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json
import pyarrow.parquet as pq

from . import tables
from .tree import Finding

TEXTS = ['"', 'say "hi", twice', "two\nlines\r\n", "=1+1", "a;=b", "back\\slash\x01", "a/b=c%41 ..", "null", "é" * 30]


def wide_values(random, rows):
    """Columns with more kinds of value than `tables` makes: any float, and text that repeats more or less."""
    floats = [random.uniform(-1, 1) * 10.0 ** random.choice([0, 3, random.randint(-300, 300)]) for _ in range(rows)]
    words = [random.choice(TEXTS) + str(random.random())[: random.choice([0, 4, 20])] for _ in range(rows)]
    words = words[: random.choice([3, 300, rows])]
    return {
        "float": pa.array(floats, pa.float64()),
        "text": pa.array([random.choice(words) if random.random() < 0.9 else None for _ in range(rows)], pa.string()),
        "int": pa.array([random.getrandbits(random.choice([4, 64])) for _ in range(rows)], pa.uint64()),
        "time": pa.array([random.getrandbits(31) * 10**6 for _ in range(rows)], pa.timestamp("us", "Asia/Kolkata")),
    }


def table(random):
    """A table in plain types, and the types that it is to be given in. Some have enough rows for several pages."""
    made, schema = tables.table(random)
    if len(made) and random.random() < 0.15:
        made = made.take([random.randrange(len(made)) for _ in range(random.choice([300, 5000, 25_000]))])
        made = made.drop_columns("id").append_column("id", pa.array(range(len(made)), pa.int32()))
    for kind, values in wide_values(random, len(made)).items():
        if random.random() < 0.5:
            made, schema = made.append_column(f"{kind}99", values), schema.append(pa.field(f"{kind}99", values.type))
    return made, schema


def comparable(rows):
    """Rows in any order, in which NaN equals NaN and the zeros differ."""
    columns = [[repr(it) if isinstance(it, float) else it for it in column.to_pylist()] for column in rows.columns]
    return Counter(zip(*columns))


def readers(path, format, expected, keys):
    """Each reader's name, and what it finds."""
    key_types = pa.schema([expected.schema.field(key) for key in keys])
    own_types = pa.schema([field for field in expected.schema if field.name not in keys])
    # JSON spells NaN as a string, and pyarrow cannot parse a date from it, so its values are compared between devices.
    if format == "jsonl":
        simple = [field for field in own_types if tables.kind_of(field.name) in ("text", "bool", "int")]
        options = pyarrow.json.ParseOptions(pa.schema(simple), unexpected_field_behavior="ignore")
        for file in [] if keys or not len(expected) else [path]:
            yield "pyarrow", pyarrow.json.read_json(file, parse_options=options)
        return
    if format == "csv":
        nulls = {"null_values": [""], "strings_can_be_null": True, "quoted_strings_can_be_null": False}
        parsing = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
        format = pyarrow.dataset.CsvFileFormat(
            parsing, convert_options=pyarrow.csv.ConvertOptions(column_types=expected.schema, **nulls)
        )
    hive = pyarrow.dataset.partitioning(key_types, flavor="hive") if keys and len(expected) else None
    yield "pyarrow", pyarrow.dataset.dataset(path, format=format, partitioning=hive).to_table()
    if format == "parquet":
        files = f"{path}/**/*.parquet" if keys else str(path)
        as_text = ", hive_partitioning = true, hive_types_autocast = false" if keys else ""
        yield "DuckDB", duckdb.sql(f"FROM read_parquet('{files}'{as_text})").to_arrow_table()
        hive = {"hive_partitioning": True, "hive_schema": pl.Schema(key_types)} if keys and len(expected) else {}
        yield "Polars", pl.read_parquet(files, **hive).to_arrow()
        session = planfuse.Session()
        session.register("t", path, **({"text": keys} if keys and len(expected) else {}))
        with planfuse.device_context("cpu"):
            yield "planfuse", session.sql("SELECT * FROM t").to_arrow()


def check_statistics(path):
    file = pq.ParquetFile(path)
    for number in range(file.num_row_groups):
        for position, column in enumerate(file.read_row_group(number).columns):
            stated = file.metadata.row_group(number).column(position).statistics
            values = [
                it for it in column.to_pylist() if it is not None and not (isinstance(it, float) and math.isnan(it))
            ]
            if stated is None:
                continue
            is_outside = stated.has_min_max and values and not stated.min <= min(values) <= max(values) <= stated.max
            if is_outside or stated.has_null_count and stated.null_count != column.null_count:
                raise Finding("parquet: false statistics", f"{stated}\n{column}")


def case(random, devices):
    (made, schema), format = table(random), random.choice(["parquet", "parquet", "csv", "jsonl"])
    keys = [name for name in made.column_names if name != "id" and tables.kind_of(name) in ("int", "text", "date")]
    keys = random.sample(keys, min(len(keys), random.choice([0, 0, 0, 1, 2]) if len(made) <= 300 else 0))
    # Readers differ on whether the empty string in a folder's name is NULL.
    keys = [key for key in keys if "" not in made[key].to_pylist()]
    options = {
        "parquet": {"compression": random.choice(["snappy", "snappy", "zstd", "none"])},
        "csv": {"escape_formulas": False},
    }
    switches = [it for it in ("chunks", "partitions") if len(made) < 100 and random.random() < 0.3]
    sql = "SELECT * FROM t" + random.choice(["", "", " WHERE id % 3 > 0", " ORDER BY id DESC"])
    is_file = random.random() < 0.5
    about, texts = f"{sql}, by {keys}, under {switches}, {options.get(format)}\n{made}", set()
    for device in dict.fromkeys(["cpu", *devices]):
        session = planfuse.Session()
        session._native = planfuse._native.stressed_session([*switches, "device_encoders"])
        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(made, source := Path(folder, "in.parquet"), row_group_size=max(5, len(made) // 4))
            session.register("t", source if is_file else made.cast(schema))
            path, query = Path(folder, f"out.{format}"), session.sql(sql)
            with planfuse.device_context(device, timeout=120):
                expected = query.to_arrow()
                getattr(query, f"write_{format}")(path, keys, **options.get(format, {}))
            files = sorted(path.rglob("part-*")) if keys else [path]
            if format == "parquet":
                for file in files:
                    check_statistics(file)
            else:
                texts.add(tuple((str(file.relative_to(folder)), file.read_bytes()) for file in files))
            if format == "jsonl" and sum(file.read_bytes().count(b"\n") for file in files) != len(expected):
                raise Finding("jsonl: another number of lines", about)
            for reader, found in readers(path, format, expected, keys):
                wanted = expected.select(found.column_names) if format == "jsonl" else expected
                found = found.select(wanted.column_names).cast(wanted.schema)
                is_in_order = keys or found["id"].equals(wanted["id"])
                if comparable(found) != comparable(wanted) or not is_in_order:
                    raise Finding(f"{format}: {reader} reads other values than {device} wrote", f"{about}\n{found}")
    if len(texts) > 1:
        raise Finding(f"{format}: the devices write different text", about)
    return f"compared: {format}" + " in partitions" * bool(keys)
