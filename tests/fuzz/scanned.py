"""CSV and JSON Lines under Polars' scans, most of them plain. The engine must read each as Polars does."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from random import Random

import planfuse
import polars as pl
from polars.testing import assert_frame_equal

from .tree import Finding

# Each kind of column's usual cells, as JSON.
USUAL = [
    ["0", "-7", "12345", "9223372036854775807"],
    ["0.5", "-2", "1.234", "1e-7", "0.30000000000000004", "12345678901234567890.5"],
    ["true", "false"],
    ['"a"', '"x,y"', '"say \\"hi\\""', '"two\\r\\nlines"', '""', '" "', '"Zoë"', '"NA"', '"#1"', '"2024-01-31"'],
]
ODD_CELLS = [
    "007",
    "+5",
    " 5",
    "5 ",
    "1.",
    ".5",
    "1E5",
    "NaN",
    "inf",
    "NA",
    "TRUE",
    '""',
    '"5"',
    ' "a"',
    '"a" ',
    "-0",
    "−1",
]
ODD_LINES = ["", " ", "#", ",,", "a,b,c", "1,2,3,4", "1\r2", "{}", '{"a":1,"a":2}', '{"A":1}', '{"d":[1]}']


def spelled(cell: str, is_csv: bool) -> str:
    if not is_csv or not cell.startswith('"'):
        return "" if is_csv and cell == "null" else cell
    text: str = json.loads(cell)
    return '"' + text.replace('"', '""') + '"' if not text or set(text) & set(',"\n') else text


def text(random: Random, is_csv: bool) -> str:
    kinds = [random.choice(USUAL) + ["null"] for _ in "abc"]
    rows = [[spelled(random.choice(kind), is_csv) for kind in kinds] for _ in range(random.choice([5, 130, 1500]))]
    if random.random() < 0.3:
        random.choice(rows)[random.randrange(3)] = random.choice(ODD_CELLS)
    lines = [",".join(row) if is_csv else '{{"a":{},"b":{},"c":{}}}'.format(*row) for row in rows]
    if random.random() < 0.2:
        lines.insert(random.randrange(len(lines) + 1), random.choice(ODD_LINES))
    end = random.choice(["\n", "\r\n"])
    return end.join(["a,b,c"] * is_csv + lines) + random.choice([end, end, ""])


def case(random: Random, devices: Sequence[str]) -> str:
    is_csv, session = random.random() < 0.6, planfuse.Session()
    session._native = planfuse._native.stressed_session(random.choice([[], ["text_blocks"]]))
    with tempfile.TemporaryDirectory() as folder:
        contents, path = text(random, is_csv), Path(folder, "t")
        path.write_bytes(contents.encode())
        rows = (pl.scan_csv(path) if is_csv else pl.scan_ndjson(path)).select(
            random.sample("abc", random.randint(1, 3))
        )
        try:
            expected = rows.collect()
        except pl.exceptions.PolarsError:
            return "Polars fails"
        for device in devices:
            try:
                assert_frame_equal(
                    rows.collect(engine=planfuse.PolarsEngine(session=session, device=device)),
                    expected,
                    check_exact=True,
                )
            except AssertionError as error:
                raise Finding("other values are read", f"{error}\n{contents[:3000]!r}") from None
    return "compared"
