"""Random queries over lists and structs, on DuckDB and on planfuse. Their results also go through files and back."""

from __future__ import annotations

import json
import math
import tempfile
from pathlib import Path
from random import Random
from typing import Any

import duckdb
import planfuse
import pyarrow as pa
import pyarrow.parquet as pq

from . import sql, tables
from .tree import Finding

# The name of a plain kind, a list of one type, or the fields of a struct.
Shape = str | list[Any] | dict[str, Any]
Names = list[tuple[str, Shape]]

ARROW = {"int": pa.int64(), "float": pa.float64(), "text": pa.string(), "bool": pa.bool_(), "date": pa.date32()}
SPELLED = {"int": "BIGINT", "float": "DOUBLE", "text": "TEXT", "bool": "BOOLEAN", "date": "DATE"}
LITERALS = {"int": ["1", "2", "-1"], "float": ["0.5", "-2"], "text": ["'a'", "''"], "bool": ["true"]}


def random_shape(random: Random, depth: int) -> Shape:
    if depth == 0 or random.random() < 0.2:
        return random.choices(list(ARROW), [5, 2, 3, 1, 1])[0]
    if random.random() < 0.7:
        return [random_shape(random, depth - 1)]
    return {name: random_shape(random, depth - 1) for name in "pqr"[: random.randint(1, 3)]}


def arrow_type(shape: Shape) -> pa.DataType:
    if isinstance(shape, dict):
        return pa.struct({name: arrow_type(part) for name, part in shape.items()})
    return pa.list_(arrow_type(shape[0])) if isinstance(shape, list) else ARROW[shape]


def random_value(random: Random, shape: Shape, nulls: float) -> Any:
    if random.random() < nulls:
        return None
    if isinstance(shape, dict):
        return {name: random_value(random, part, nulls) for name, part in shape.items()}
    if isinstance(shape, list):
        return [random_value(random, shape[0], nulls) for _ in range(random.choice([0, 1, 1, 2, 2, 3, 9]))]
    return tables.value(random, shape, ARROW[shape], random.randint(-1, 3), shape != "int" and random.random() < 0.3)


def plain(value: Any) -> Any:
    """In a form that sorts, and in which floats that are nearly equal are equal."""
    if isinstance(value, dict | list | tuple):
        return [plain(part) for part in (value.values() if isinstance(value, dict) else value)]
    return f"{value + 0.0:.9e}" if isinstance(value, float) else value


class Generator:
    def __init__(self, random: Random, names: Names) -> None:
        self.random, self.names = random, names

    def any_shape(self) -> Shape:
        return self.random.choice(self.names)[1] if self.random.random() < 0.7 else random_shape(self.random, 2)

    def item_shape(self) -> Shape:
        return self.random.choice([shape[0] for _, shape in self.names if isinstance(shape, list)] + ["int", "text"])

    def lambda_over(self, item: Shape, result: Shape, depth: int) -> str:
        name = f"x{len(self.names)}"
        return f"lambda {name}: {Generator(self.random, self.names + [(name, item)] * 3).of(result, depth)}"

    def leaf(self, shape: Shape) -> str:
        if names := [name for name, own in self.names if own == shape]:
            return self.random.choice(names)
        if isinstance(shape, dict):
            return "{" + ", ".join(f"'{name}': {self.leaf(part)}" for name, part in shape.items()) + "}"
        if isinstance(shape, list):
            return f"[{self.leaf(shape[0])}]"
        return f"CAST({self.random.choice([*LITERALS.get(shape, []), 'NULL'])} AS {SPELLED[shape]})"

    def of(self, shape: Shape, depth: int) -> str:
        if depth == 0:
            return self.leaf(shape)

        def part(wanted: Shape) -> str:
            return self.of(wanted, self.random.randrange(depth))

        item = shape[0] if isinstance(shape, list) else self.item_shape()
        other, index = self.item_shape(), self.random.choice(["1", "2", "-1", "id % 4 - 1"])
        forms = [
            lambda: f"({part([shape])})[{index}]",
            lambda: f"CASE WHEN {part('bool')} THEN {part(shape)} ELSE {part(shape)} END",
            lambda: f"coalesce({part(shape)}, {part(shape)})",
            lambda: f"list_{self.random.choice(['min', 'max'])}({part([shape])})",
        ]
        for _, whole in self.names:
            if isinstance(whole, dict):
                forms += [lambda it=(whole, name): f"({part(it[0])}).{it[1]}" for name in whole if whole[name] == shape]
        if isinstance(shape, dict):
            forms += [lambda: "{" + ", ".join(f"'{name}': {part(own)}" for name, own in shape.items()) + "}"] * 3
        elif isinstance(shape, list):
            forms += [
                lambda: f"[{part(item)}, {part(item)}]",
                lambda: f"({part(shape)})[{index}:{self.random.choice(['', '2', '-2'])}]",
                lambda: f"list_transform({part([other])}, {self.lambda_over(other, item, depth - 1)})",
                lambda: f"list_filter({part(shape)}, {self.lambda_over(item, 'bool', depth - 1)})",
                lambda: f"list_concat([{part(item)}], {part(shape)})",
                lambda: f"list_sort({part(shape)}, '{self.random.choice(['ASC', 'DESC'])}', 'NULLS LAST')",
                lambda: f"flatten({part([shape])})",
            ]
            forms += [lambda: f"string_split({part('text')}, {part('text')})"] * (3 * (item == "text"))
        elif shape == "int":
            forms += [lambda: f"len({part([item])})", lambda: f"list_sum({part(['int'])})::BIGINT"] * 2
            forms += [lambda: f"list_unique({part([item])})::BIGINT", lambda: f"({part('int')} + {part('int')})"]
        elif shape == "bool":
            compared = self.any_shape()
            forms += [
                lambda: f"({part(compared)} IS NOT DISTINCT FROM {part(compared)})",
                lambda: f"({part(compared)} IS NULL)",
                lambda: f"list_contains({part(['int'])}, {part('int')})",
                lambda: f"({part('int')} > {part('int')})",
            ] * 2
        elif shape == "text":
            forms += [lambda: f"({part('text')} || {part('text')})", lambda: f"({part(['int'])})::TEXT"]
        return self.random.choice(forms)()

    def query(self) -> str:
        """Its rows have one order."""
        a, b, c = (self.of(self.any_shape(), self.random.randint(0, 3)) for _ in range(3))
        items, test = self.of([self.item_shape()], 2), self.of("bool", 2)
        rows = f"(SELECT id, {a} AS a, {b} AS b, {items} AS l, {test} AS t FROM t)"
        return self.random.choice(
            [
                f"SELECT {a}, {b}, {c} FROM t ORDER BY id",
                f"SELECT * FROM {rows} WHERE t ORDER BY id",
                f"SELECT id, b FROM {rows} ORDER BY a{self.random.choice(['', ' DESC'])}, id LIMIT 30",
                f"SELECT a, count(DISTINCT b), max(l), list(b ORDER BY id) FROM {rows} GROUP BY a ORDER BY min(id)",
                f"SELECT list(a ORDER BY b, id) FILTER (WHERE t), string_agg(id, '' ORDER BY l, id) FROM {rows}",
                f"SELECT id, a, u, n FROM {rows}, unnest(l) WITH ORDINALITY AS items(u, n) ORDER BY id, n",
                f"SELECT u, count(*) FROM (SELECT unnest(l) AS u FROM {rows}) GROUP BY u ORDER BY u",
                f"SELECT x.id, y.id, y.b FROM {rows} x LEFT JOIN {rows} y ON x.a IS NOT DISTINCT FROM y.a ORDER BY 1, 2",
                f"SELECT lag(a) OVER w, list(b) OVER w FROM {rows} WINDOW w AS (PARTITION BY l ORDER BY id) ORDER BY id",
            ]
        )


def without_odd_values(value: Any) -> Any:
    """As JSON has it."""
    if isinstance(value, dict | list):
        return [without_odd_values(part) for part in (value.values() if isinstance(value, dict) else value)]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value.isoformat() if hasattr(value, "isoformat") else value


def check_files(query: str, table: pa.Table, device: str) -> None:
    session = planfuse.Session()
    session.register("t", table)
    with tempfile.TemporaryDirectory() as folder, planfuse.device_context(device):
        result = session.sql(query)
        result = session.sql(f"FROM ({query}) q({', '.join(f'c{at}' for at in range(len(result.to_arrow().columns)))})")
        expected = sql.rows_of(result.to_arrow())
        result.write_parquet(parquet := Path(folder, "out.parquet"))
        result.write_jsonl(lines := Path(folder, "out.jsonl"))
        if plain(sql.rows_of(pq.read_table(parquet))) != plain(expected):
            raise Finding("parquet: other values are read back", query)
        written = [without_odd_values(json.loads(line)) for line in lines.read_bytes().splitlines()]
        if written != [without_odd_values(list(row)) for row in expected]:
            raise Finding("jsonl: other values are read back", query)


def case(random: Random, devices: list[str]) -> str:
    names: Names = [("id", "int"), *((f"c{at}", random_shape(random, random.randint(1, 3))) for at in range(5))]
    rows, columns = random.choice([0, 1, 3, 8, 8, 20, 40]), {}
    for name, shape in names[1:]:
        nulls = random.choice([0, 0.1, 0.3])
        # A slice has offsets that do not start at zero.
        columns[name] = pa.array([random_value(random, shape, nulls) for _ in range(rows + 1)], arrow_type(shape))[1:]
    table, query = pa.table({"id": pa.array(range(rows), pa.int64()), **columns}), Generator(random, names).query()
    peer = duckdb.connect(config={"threads": 1, "default_null_order": "NULLS_LAST_ON_ASC_FIRST_ON_DESC"})
    try:
        peer.register("given", table).execute("CREATE TABLE t AS FROM given")
        expected = plain(sql.rows_of(peer.sql(query).to_arrow_table()))
    except duckdb.Error:
        return "refused by the peer"
    about = f"{query}\n{table.schema}\n{table.to_pylist()[:8]}"
    for way, found in sql.answers(query, {"t": table}, {"t": table.schema}, sql.ways(random, devices)).items():
        if isinstance(found, Finding):
            raise Finding(found.sort, f"{found}\n{about}")
        if plain(found) != expected:
            first = next(
                (pair for pair in zip(plain(found), expected, strict=False) if pair[0] != pair[1]), "more rows"
            )
            raise Finding("the peer differs", f"{way}: {first}\n{about}")
    if random.random() < 0.3:
        check_files(query, table, devices[-1])
    return "compared" if expected else "compared, without rows"
