"""Times DuckDB on its own in-memory tables or on the files, and keeps its answers."""

import re
import tempfile
import time
from pathlib import Path

import duckdb

from .answer import Reference
from .record import PeerTiming
from .workload import Query

NAME = f"DuckDB {duckdb.__version__}"

# The second line gives DuckDB the meaning that planfuse has for `/` and for ORDER BY.
SETTINGS = """
set enable_progress_bar = false;
set integer_division = true; set default_null_order = 'nulls_last_on_asc_first_on_desc';
"""

# DuckDB rounds two decimals to doubles before it divides them, so quotients that are equal may differ in the last bit, and
# then rank or group apart. Its answers, but not its timed runs, divide in lowest terms instead. `//` is what `/` means here.
EXACT_QUOTIENTS = r"""
create temp macro plain_quotient(a, b) as system.main."//"(a, b);
create temp macro has_few_places(x) as regexp_matches(typeof(x), '^DECIMAL\(\d+,\d\)$');
create temp macro billionths(x) as (x::decimal(38, 9) * 1000000000)::hugeint;
create temp macro reduced(x, other) as plain_quotient(billionths(x), gcd(billionths(x), billionths(other)))::double;
create temp macro "//"(a, b) as case
    when has_few_places(a) and has_few_places(b)
    then cast_to_type(plain_quotient(reduced(a, b), reduced(b, a)), plain_quotient(a, b))
    else plain_quotient(a, b) end;
"""


def answer_path(answers: Path, query: Query) -> Path:
    return answers / f"{query.name}-{query.digest}.arrow"


def measure(queries: list[Query], data: Path, answers: Path, runs: int, mode: str) -> dict[str, PeerTiming]:
    """The tables are freed on return, so that they take no memory from planfuse."""
    answers.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=answers) as spill,
        duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": spill}) as database,
    ):
        database.execute(SETTINGS)
        # Like planfuse, it keeps footers between runs but no data.
        database.execute("set parquet_metadata_cache = true; set enable_external_file_cache = false")
        load(database, data, queries, mode)
        return {query.name: time_query(database, query, answers, runs) for query in queries}


def load(database: duckdb.DuckDBPyConnection, data: Path, queries: list[Query], mode: str) -> None:
    """Leaves out the tables and columns that no query names: all of TPC-H at scale 100 would not fit 128 GiB."""
    words = {word for query in queries for word in re.findall(r"\w+", query.sql.lower())}
    for path in sorted(data.iterdir()):
        if path.stem in words:
            table = database.read_parquet(str(path / "*.parquet" if path.is_dir() else path))
            table = table.select(*([name for name in table.columns if name in words] or table.columns[:1]))
            if mode == "files":
                table.create_view(path.stem)
            else:
                table.create(path.stem)


def reference(database: duckdb.DuckDBPyConnection, sql: str) -> Reference:
    with database.cursor() as cursor:
        cursor.execute(SETTINGS + EXACT_QUOTIENTS)
        return Reference.compute(sql, lambda text: cursor.sql(text).to_arrow_table())


def time_query(database: duckdb.DuckDBPyConnection, query: Query, answers: Path, runs: int) -> PeerTiming:
    timing = PeerTiming(query.digest)
    try:
        # This is also the warm-up.
        reference(database, query.sql).save(answer_path(answers, query))
        for _ in range(runs):
            start = time.perf_counter()
            result = database.sql(query.sql).to_arrow_table()
            timing.ms.append((time.perf_counter() - start) * 1e3)
            # Freed off the clock, as planfuse's result is.
            del result
    except (duckdb.Error, ValueError) as error:
        return PeerTiming(query.digest, error=str(error))
    return timing
