"""Sound tables as people save them: in several files, in any dialect. Each must read back with the values that it had."""

import csv
import datetime
import gzip
import io
import itertools
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import planfuse
import pyarrow as pa

from .tree import Finding

Cell = str | int | float | datetime.date | None
Row = dict[str, Cell]

WORDS = ["Zoë", "a,b", "x;y", 'say "hi"', '5"', "two\nlines", "#tag", "back\\slash", "plain", "Total Recall"]
CODES = ["0{:04}", "+4420794{:05}", "192.168.{0}.1{0}", "{}E3"]
DATES = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y"]
SWAPPED_MARKS = str.maketrans(".,", ",.")


def rows(random: Random) -> list[Row]:
    """Only the last row shows the decimal mark and the order of dates, so the other files must learn them from it."""
    code = random.choice(CODES)
    made: list[Row] = [
        {
            "n": random.randrange(10**9),
            "word": random.choice(WORDS),
            "code": code.format(random.randrange(10, 99)),
            "amount": random.choice([None, float(random.randrange(1000, 9999))]),
            "day": datetime.date(random.randrange(2020, 2024), random.randint(1, 12), random.randint(1, 12)),
        }
        for _ in range(random.randint(3, 30))
    ]
    made[-1] |= {"amount": 1234.5, "day": datetime.date(2024, 12, 31)}
    return made


def csv_writer(random: Random) -> Callable[[list[Row]], str]:
    dates, has_comma, separator = random.choice(DATES), random.random() < 0.5, random.choice(",;\t|")

    def spelled(value: Cell) -> Cell:
        if isinstance(value, float):
            text = f"{value:,}".removesuffix(".0")
            return text.translate(SWAPPED_MARKS) if has_comma else text
        return value.strftime(dates) if isinstance(value, datetime.date) else value

    def write(part: list[Row]) -> str:
        text = io.StringIO()
        details = f"Owner{separator}Ann\nYear{separator}2024\n\n"
        text.write(random.choice(["", "", "# made by a, b, c, d, e\n", "Report\n\n", details]))
        quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=random.choice(["\n", "\r\n"]))
        writer.writerow(random.choice([str.lower, str.upper])(name) for name in part[0])
        writer.writerows([spelled(value) for value in row.values()] for row in part)
        if len(part) > 2 and random.random() < 0.3:
            total = sum(row["n"] for row in part if isinstance(row["n"], int))
            writer.writerow([total, random.choice(["Total", "Jumla", ""]), "", "", ""])
        return text.getvalue()

    return write


def json_writer(random: Random) -> Callable[[list[Row]], str]:
    dates = random.choice(DATES)

    def write(part: list[Row]) -> str:
        indent = random.choice([None, 1])
        objects = [json.dumps(row, indent=indent, default=lambda day: day.strftime(dates)) for row in part]
        return random.choice(["\n".join(objects), f"[{','.join(objects)}]"])

    return write


def case(random: Random, devices: Sequence[str]) -> str:
    suffix, expected = random.choice(["csv", "csv", "json"]), rows(random)
    write = (csv_writer if suffix == "csv" else json_writer)(random)
    ends = [0, *sorted(random.sample(range(1, len(expected)), random.randrange(3))), len(expected)]
    texts = [write(expected[start:end]) for start, end in itertools.pairwise(ends)] + [""]
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            data = text.encode(random.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]))
            packing, data = random.choice(
                [("", data), (".gz", gzip.compress(data)), (".zst", pa.compress(data, "zstd", asbytes=True))]
            )
            Path(folder, f"{number}.{suffix}{packing}").write_bytes(data)
        for device in devices:
            session = planfuse.Session()
            if random.random() < 0.5:
                session._native = planfuse._native.stressed_session(["text_blocks"])
            session.register("t", folder)
            try:
                with planfuse.device_context(device, timeout=30):
                    found = session.sql("SELECT * FROM t").to_arrow().to_pylist()
            except planfuse.Error as error:
                raise Finding(f"{suffix}: a sound table is refused", f"{error}\n{texts}") from None
            if [list(row.values()) for row in found] != [list(row.values()) for row in expected]:
                raise Finding(f"{suffix}: other values are read", f"{found}\n{texts}")
    return f"compared: {suffix} saved"
