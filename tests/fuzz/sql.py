"""Random SQL on DuckDB, and on planfuse in several ways: as it is, unoptimised, stressed, and with little memory."""

import math
import tempfile
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import duckdb
import planfuse
import pyarrow as pa
import pyarrow.parquet as pq

from . import tables as random_tables
from .sql_queries import PLAINEST, Generator
from .tree import Finding, check_and_shrink

SWITCHES = ["without_facts", "chunks", "undersized", "collisions", "large_scans", "large_sorts", "sparse_keys"]
SECONDS = 30
OVERFLOWS = ["overflow", "out of range", "does not fit"]


@dataclass(frozen=True)
class Way:
    device: str
    storage: str
    switches: tuple = ()
    memory_limit: int | None = None

    def run(self, sql, tables, schemas):
        session = planfuse.Session()
        session._native = planfuse._native.stressed_session(list(self.switches))
        with tempfile.TemporaryDirectory() as folder:
            for name, table in tables.items():
                if self.storage == "parquet":
                    pq.write_table(table, path := Path(folder, f"{name}.parquet"), row_group_size=9)
                session.register(name, path if self.storage == "parquet" else table.cast(schemas[name]))
                if self.storage == "resident":
                    session.keep_resident(name)
            with planfuse.device_context(self.device, memory_limit=self.memory_limit, timeout=SECONDS):
                return rows_of(session.sql(sql).to_arrow())


def ways(random, devices):
    """The first runs as a user's query would. The others take turns."""

    def way(device, **options):
        return Way(device, random.choice(["batches", "parquet", "resident", "resident"]), **options)

    switches = tuple(switch for switch in SWITCHES if random.random() < 0.35)
    others = [{"switches": ("unoptimised",)}] * 2 + [{"switches": ("interpreted", *switches)}] * 3
    others += [{"switches": ("partitions",)}, {"memory_limit": random.choice([16, 32, 64]) << 10}]
    other = random.choice(others)
    # A user's query on a few rows is interpreted. Compiling takes most of the time of a case that has it.
    compiled = {"switches": (random.choice(["compiled", "compiled", "alternating"]), *switches)}
    is_compiled = random.random() < 0.3
    return [
        way(device, **options)
        for device in devices
        for options in [{}, other] + [compiled] * (is_compiled or device != "cpu")
    ]


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


class Peer:
    """DuckDB, with the tables of the last case, and the last question and its answer."""

    def __init__(self):
        self.database, self.tables, self.question, self.answer = None, {}, None, None

    def run(self, tree, tables, optimised=True):
        question = tree.text(for_peer=True), optimised
        if tables is not self.tables or question != self.question:
            self.question = None
            self.question, self.answer = question, self.ask(*question, tables)
        return rows_of(self.answer)

    def ask(self, sql, optimised, tables):
        settings = {"threads": 1, "default_null_order": "NULLS_LAST_ON_ASC_FIRST_ON_DESC"}
        self.database = self.database or duckdb.connect(config=settings)
        try:
            for name, table in tables.items():
                if self.tables.get(name) is not table:
                    self.database.register("given", table).execute(f"CREATE OR REPLACE TABLE {name} AS FROM given")
            self.tables = tables
            self.database.execute(f"PRAGMA {'enable' if optimised else 'disable'}_optimizer")
            return self.database.sql(sql).to_arrow_table()
        except (duckdb.InternalException, duckdb.FatalException):
            self.database, self.tables = None, {}
            raise

    def has_rows(self, tree, tables):
        try:
            return any(value is not None for row in self.run(tree, tables) for value in row)
        except duckdb.Error:
            return False


PEER = Peer()


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def place(value):
    """Sorts values of one kind, so that those which are nearly equal stay together."""
    if value is None or is_nan(value):
        return (1 + (value is None), 0)
    return (0, float(f"{value:.7e}") if isinstance(value, float) else value)


def is_same(a, b):
    if isinstance(a, float) or isinstance(b, float):
        numbers = all(isinstance(it, float | int | Decimal) for it in (a, b))
        return numbers and (is_nan(a) and is_nan(b) or math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9))
    return a == b


def difference(found, expected, is_ordered):
    if not is_ordered:
        found, expected = (sorted(rows, key=lambda row: [*map(place, row)]) for rows in (found, expected))
    for at, (ours, theirs) in enumerate(zip(found, expected, strict=False)):
        if len(ours) != len(theirs) or not all(map(is_same, ours, theirs)):
            return f"row {at} of {len(found)} is {ours}, but of {len(expected)} should be {theirs}"
    return None if len(found) == len(expected) else f"{len(found)} rows, not {len(expected)}"


def has_dropped_places(schema, rows):
    """Where a union's decimals would need over 38 digits, DuckDB rounds some away. We keep them, or overflow."""
    widest = [(at, ty.scale) for at, ty in enumerate(schema.types) if pa.types.is_decimal(ty) and ty.precision == 38]
    values = ((row[at], places) for row in rows for at, places in widest if isinstance(row[at], Decimal))
    return any(value.as_tuple().exponent < -places for value, places in values)


def answers(sql, tables, schemas, chosen):
    """Of the ways that gave one. The types of results differ from DuckDB's, so an overflow is no fault."""
    found = {}
    for way in chosen:
        try:
            found[way] = way.run(sql, tables, schemas)
        except planfuse.Error as error:
            lacks_memory = isinstance(error, planfuse.OutOfMemoryError) and way.memory_limit
            overflows = isinstance(error, planfuse.QueryFailedError) and any(it in str(error) for it in OVERFLOWS)
            if not (lacks_memory or overflows):
                words = "".join(filter(str.isalpha, str(error)))[:24]
                found[way] = Finding(f"{type(error).__name__} ({words})", f"{way}: {error}")
    return found


def check(tree, tables, schemas, chosen, is_ordered):
    try:
        expected = PEER.run(tree, tables)
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException):
        return "refused by the peer"
    except duckdb.Error:
        expected = None
    found = answers(tree.text(), tables, schemas, chosen)
    for way, rows in list(found.items()):
        if isinstance(rows, Finding):
            if expected is not None or not rows.sort.startswith("QueryFailedError"):
                raise rows
            del found[way]
    if not found:
        return "failed on its data"
    (first, rows), *others = found.items()
    for way, other in others:
        if problem := difference(other, rows, is_ordered):
            raise Finding("two ways differ", f"{way} against {first}: {problem}")
    if expected is None:
        return "compared without the peer"
    if not (problem := difference(rows, expected, is_ordered)):
        return "compared" if rows else "compared, without rows"
    if has_dropped_places(PEER.answer.schema, rows):
        return "compared without the peer"
    try:
        if not difference(rows, PEER.run(tree, tables, optimised=False), is_ordered):
            return "the peer agrees only without its optimiser"
    except duckdb.Error as error:
        problem += f" (unoptimised, the peer fails: {type(error).__name__})"
    raise Finding("the peer differs", f"{first}: {problem}")


def case(random, devices):
    made = {f"t{number}": random_tables.table(random) for number in range(3)}
    tables, schemas = ({name: pair[at] for name, pair in made.items()} for at in range(2))
    # Half of all queries would find nothing.
    for _ in range(3):
        tree, is_ordered = Generator(random, tables).whole()
        if PEER.has_rows(tree, tables):
            break
    chosen = ways(random, devices)
    return check_and_shrink(lambda *case: check(*case, schemas, chosen, is_ordered), tree, tables, PLAINEST)
