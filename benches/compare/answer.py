"""Decides whether a result is one that SQL allows, given DuckDB's.

Rows may come in any order that ORDER BY leaves open, and LIMIT and OFFSET may cut through tied rows anywhere. So the
reference holds every row that ties with the first or last one returned. Only floats are compared with a tolerance.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

RELATIVE_TOLERANCE = 1e-9
ABSOLUTE_TOLERANCE = 1e-12

Column = Any


@dataclass(frozen=True)
class Ending:
    """The ORDER BY, LIMIT and OFFSET that end a query."""

    unlimited: str
    keys: list[str]
    limit: int | None
    offset: int

    @staticmethod
    def of(sql: str) -> "Ending":
        window = re.search(r"(?:\s+limit\s+(\d+))?(?:\s+offset\s+(\d+))?\s*$", sql, re.IGNORECASE)
        assert window, "the pattern matches at the end of any text"
        unlimited = outermost = sql[: window.start()]
        while (flatter := re.sub(r"\([^()]*\)", "?", outermost)) != outermost:
            outermost = flatter
        order = re.search(r"\border\s+by\s+(.*)", outermost, re.IGNORECASE | re.DOTALL)
        direction = re.compile(r"(\s+(asc|desc))?(\s+nulls\s+(first|last))?$", re.IGNORECASE)
        keys = [direction.sub("", key.strip()) for key in order[1].split(",")] if order else []
        return Ending(unlimited, keys, int(window[1]) if window[1] else None, int(window[2] or 0))

    def columns(self, names: list[str]) -> list[str] | None:
        """The result's column for each key, if each is a position, a name, or a column that the query renames."""
        known = {name.lower(): name for name in names} | {str(at): name for at, name in enumerate(names, 1)}

        def column(key: str) -> str | None:
            aliases = re.findall(rf"(?:select|,)\s*{re.escape(key)}\s+(?:as\s+)?(\w+)", self.unlimited.lower())
            return next((known[name] for name in (key, *aliases, key.rpartition(".")[2]) if name in known), None)

        found = [name for key in self.keys if (name := column(key.lower()))]
        return found if len(found) == len(self.keys) else None


@dataclass(frozen=True)
class Reference:
    """`rows[start : start + count]` is one right answer. With no keys and no limit, `rows` is in canonical order."""

    rows: pa.Table
    keys: list[str]
    start: int
    count: int

    @staticmethod
    def compute(sql: str, fetch: Callable[[str], pa.Table]) -> "Reference":
        ending = Ending.of(sql)
        margin = 100
        while True:
            start = min(margin, ending.offset)
            skipped = ending.offset - start
            wanted = None if ending.limit is None else start + ending.limit + margin
            limit = "" if wanted is None else f" limit {wanted}"
            rows = named_apart(fetch(ending.unlimited + limit + (f" offset {skipped}" if skipped else "")))
            keys = ending.columns(rows.column_names)
            if keys is None:
                # Ties cannot be told, so only DuckDB's own rows in its own order will do.
                rows = named_apart(fetch(sql))
                return Reference(rows, rows.column_names, 0, rows.num_rows)
            rest = max(0, rows.num_rows - start)
            count = rest if ending.limit is None else min(rest, ending.limit)
            if not ending.keys and count == rows.num_rows:
                return Reference(canonical(rows), [], 0, count)
            reference = Reference(rows, list(dict.fromkeys(keys)), start, count)
            open_before = count and skipped and reference.ties(start)[0] == 0
            open_after = count and rows.num_rows == wanted and reference.ties(start + count - 1)[1] == wanted
            if not open_before and not open_after:
                return reference
            margin *= 16

    def ties(self, row: int) -> tuple[int, int]:
        """The range of rows whose keys equal those of `row`."""
        start, end = 0, self.rows.num_rows
        for key in self.keys:
            column = self.rows[key].slice(start, end - start)
            same = agree(column, pa.repeat(column[row - start], len(column)))
            start += pc.index(same, True).as_py()
            end = start + pc.sum(same).as_py()
        return start, end

    def save(self, path: Path) -> None:
        notes = {"keys": ",".join(self.keys), "start": str(self.start), "count": str(self.count)}
        partial = path.with_suffix(".partial")
        with pa.ipc.new_file(str(partial), self.rows.schema.with_metadata(notes)) as writer:
            writer.write_table(self.rows)
        partial.rename(path)

    @staticmethod
    def load(path: Path) -> "Reference":
        rows = read(path)
        notes = {key.decode(): value.decode() for key, value in rows.schema.metadata.items()}
        return Reference(rows, list(filter(None, notes["keys"].split(","))), int(notes["start"]), int(notes["count"]))


def named_apart(rows: pa.Table) -> pa.Table:
    """Renames the columns whose names repeat or are more than a word."""
    names = rows.column_names
    plain = [names.count(name) == 1 and name.isidentifier() for name in names]
    return rows.rename_columns([name if plain[at] else f"column {at + 1}" for at, name in enumerate(names)])


def read(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def fault(got: pa.Table, reference: Reference) -> str | None:
    """What is wrong with `got`, if anything is."""
    want = reference.rows.slice(reference.start, reference.count)
    if got.shape != want.shape:
        return f"{got.num_rows} rows of {got.num_columns} columns, not {want.num_rows} of {want.num_columns}"
    for mine, theirs in zip(got.schema, want.schema, strict=True):
        if kind(mine.type) != kind(theirs.type):
            return f"{theirs.name} is {mine.type}, not {theirs.type}"
    try:
        got = got.rename_columns(want.column_names).cast(want.schema)
    except pa.ArrowInvalid as error:
        return f"a value does not fit DuckDB's type: {error}"
    if problem := difference(got.select(reference.keys), want.select(reference.keys)):
        return f"in the ORDER BY keys, {problem}"
    if not difference(got, want):
        return None
    if want.num_rows == reference.rows.num_rows:
        return difference(canonical(got), canonical(want) if reference.keys else want)

    # The keys are right, so only the rows tied with the first and with the last can be others than DuckDB's.
    first, last = reference.ties(reference.start), reference.ties(reference.start + reference.count - 1)
    for start, end in {first, last}:
        begin = max(start - reference.start, 0)
        chosen = got.slice(begin, end - reference.start - begin)
        if problem := stranger(chosen, reference.rows.slice(start, end - start)):
            return problem
    inner = first[1] - reference.start, max(0, last[0] - first[1])
    return difference(canonical(got.slice(*inner)), canonical(want.slice(*inner)))


def kind(type_: pa.DataType) -> str:
    """Types of one kind differ only in how they are stored."""
    if isinstance(type_, pa.DictionaryType):
        return kind(type_.value_type)
    if pa.types.is_integer(type_) or pa.types.is_decimal(type_):
        return "exact"
    if pa.types.is_floating(type_):
        return "float"
    if type_ in (pa.string(), pa.large_string(), pa.string_view()):
        return "text"
    return "timestamp" if pa.types.is_timestamp(type_) else str(type_)


def agree(got: Column, want: Column) -> Column:
    """For each row, whether the values are the same. NULL is the same as NULL, and NaN as NaN."""
    same: Column = pc.equal(got, want)
    if pa.types.is_floating(want.type) and not pc.all(same).as_py():
        allowed = pc.add(pc.multiply(pc.abs(want), RELATIVE_TOLERANCE), ABSOLUTE_TOLERANCE)
        near = pc.and_(pc.is_finite(want), pc.less_equal(pc.abs(pc.subtract(got, want)), allowed))
        same = pc.or_(pc.or_(same, near), pc.and_(pc.is_nan(got), pc.is_nan(want)))
    return pc.coalesce(same, pc.and_(pc.is_null(got), pc.is_null(want))) if same.null_count else same


def difference(got: pa.Table, want: pa.Table) -> str | None:
    """Compares row by row."""
    for name, mine, theirs in zip(want.column_names, got.columns, want.columns, strict=True):
        if (row := pc.index(agree(mine, theirs), False).as_py()) >= 0:
            return f"{name} is {mine[row].as_py()!r} where DuckDB has {theirs[row].as_py()!r}"
    return None


def canonical(rows: pa.Table) -> pa.Table:
    """Sorted by every column; floats come last, since rounding may change their order."""
    if rows.num_rows < 2:
        return rows
    order = sorted(range(rows.num_columns), key=lambda index: pa.types.is_floating(rows.field(index).type))
    with duckdb.connect() as database:
        database.execute("set enable_progress_bar = false")
        database.register("unsorted", rows)
        result = database.sql(f"from unsorted order by {', '.join(str(index + 1) for index in order)}")
        return result.to_arrow_table().rename_columns(rows.column_names).cast(rows.schema)


def stranger(chosen: pa.Table, tied: pa.Table) -> str | None:
    """Finds a row of `chosen` that is not in `tied`, or is there less often."""
    for index in range(chosen.num_rows):
        matches = pa.repeat(True, tied.num_rows)
        for mine, theirs in zip(chosen.columns, tied.columns, strict=True):
            matches = pc.and_(matches, agree(pa.repeat(mine[index], tied.num_rows), theirs))
        if (found := pc.index(matches, True).as_py()) < 0:
            return f"DuckDB has no such row, or fewer of them: {chosen.slice(index, 1).to_pylist()[0]}"
        tied = pa.concat_tables([tied.slice(0, found), tied.slice(found + 1)])
    return None
