"""Random SQL whose names hide one another on planfuse, and the same with no name twice on DuckDB."""

import duckdb
import planfuse
import pyarrow as pa

from .names_queries import PLAINEST, TABLES, Generator
from .sql import PEER, Way, difference
from .tree import Finding, check_and_shrink


def check(tree, tables, devices):
    try:
        expected = PEER.run(tree, tables)
    except duckdb.Error:
        return "refused by the peer"
    for device in devices:
        try:
            rows = Way(device, "batches").run(tree.text(), tables, {name: it.schema for name, it in tables.items()})
        except planfuse.Error as error:
            raise Finding(type(error).__name__, str(error)) from error
        if problem := difference(rows, expected, is_ordered=False):
            raise Finding("the peer differs", f"{problem}\n{tree.text(for_peer=True)}")
    return "compared" if expected else "compared, without rows"


def case(random, devices):
    def column():
        return pa.array(random.choices([None, 0, 1, 1, 2, 2, 3, 4, 5], k=6), pa.int64())

    tree = Generator(random).whole()
    tables = {table: pa.table({name: column() for name in names}) for table, names in TABLES.items()}
    return check_and_shrink(lambda *case: check(*case, devices), tree, tables, PLAINEST)
