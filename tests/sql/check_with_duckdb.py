#!/usr/bin/env python3
"""Checks the expected results in .slt files against DuckDB, so that none of them rests on planfuse alone.

    pip install duckdb
    tests/sql/check_with_duckdb.py [--write] tests/sql/*.slt
    tests/sql/check_with_duckdb.py [--write] --tpch=FOLDER tests/sql/tpch/answers.slt

FOLDER is what `tpch-data --scale 0.015 FOLDER` wrote.

With --write it puts DuckDB's results in the files. A query that must fail only has to fail in DuckDB too. Where
DuckDB's semantics differ from ours, a record says `skipif duckdb` and its result is worked out from the semantics.
"""

import argparse
import hashlib
import re
import sys
from decimal import Decimal
from pathlib import Path

import duckdb


def translate(sql):
    sql = re.sub(r"\b(TINYINT|SMALLINT|INTEGER|BIGINT) UNSIGNED\b", r"U\1", sql)
    sql = re.sub(r"\bX'([0-9a-f]*)'", r"from_hex('\1')", sql)
    return re.sub(r"\bnumbers_(\d+)\b", r"(FROM range(\1) _(i))", sql)


def render(value):
    """As tests/src/render.rs does."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{','.join(map(render, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(map(render, value.values()))}}}"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if isinstance(value, float):
        text = repr(float(f"{value:.11e}") + 0.0).replace("nan", "NaN").removesuffix(".0")
        return re.sub(r"e\+?(-?)0*", r"e\1", text)
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return str(value) or "(empty)"


def answer(database, sql, sort, threshold):
    """The letters for the columns' types, and the lines of the result."""
    result = database.sql(translate(sql))
    types = ["NESTED" if re.search(r"\]$|^STRUCT|^MAP", str(ty)) else str(ty) for ty in result.types]
    letters = "".join("I" if "INT" in ty else "R" if re.match("DOUBLE|FLOAT|DECIMAL", ty) else "T" for ty in types)
    columns = [f"#{at}::TEXT" if re.match("DATE|TIME", ty) else f"#{at}" for at, ty in enumerate(types, 1)]
    rows = [[render(value) for value in row] for row in result.project(", ".join(columns)).fetchall()]
    rows = sorted(rows) if sort else rows
    values = [value for row in rows for value in row]
    if 0 < threshold < len(values):
        digest = hashlib.md5("".join(value + "\n" for value in values).encode()).hexdigest()
        return letters, [f"{len(values)} values hashing to {digest}"]
    return letters, [" ".join(" ".join(row).split()) for row in rows]


def records(text, tpch):
    """Yields each record as it is written and as DuckDB would have it."""
    database, threshold = duckdb.connect(), 0
    database.execute("SET integer_division = true; SET default_null_order = 'NULLS_LAST_ON_ASC_FIRST_ON_DESC'")
    database.execute("SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")
    for table in tpch.glob("*.parquet") if tpch else []:
        database.read_parquet(str(table)).create_view(table.stem)
    for record in text.strip().split("\n\n"):
        lines = record.split("\n")
        comments = [line for line in lines if line.startswith(("# ", "skipif reference"))]
        header, *body = lines[len(comments) :] or [""]
        sql = "\n".join(body).split("\n----")[0]
        try:
            if header.startswith("hash-threshold"):
                threshold = int(header.split()[1])
            elif header == "statement ok":
                database.execute(translate(sql))
            elif header.startswith("query error"):
                answer(database, sql, False, 0)
                lines.append("(DuckDB does not fail)")
            elif header.startswith("query"):
                query = (tpch / f"{sql}.sql").read_text() if tpch else sql
                letters, rows = answer(database, query, "rowsort" in header, threshold)
                lines = [*comments, " ".join(["query", letters, *header.split()[2:]]), sql, "----", *rows]
        except duckdb.Error as error:
            if not header.startswith("query error"):
                lines.append(f"(DuckDB fails: {str(error).splitlines()[0]})")
        yield record, "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--tpch", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    options, differences = parser.parse_args(), 0
    for path in options.files:
        pairs = list(records(path.read_text(), options.tpch))
        if options.write:
            path.write_text("\n\n".join(theirs for _, theirs in pairs) + "\n")
        for ours, theirs in pairs:
            if "(DuckDB " in theirs or (ours != theirs and not options.write):
                differences += 1
                print(f"{path}: DuckDB gives\n{theirs}\n")
    return differences > 0


if __name__ == "__main__":
    sys.exit(main())
