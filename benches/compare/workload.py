"""A workload's queries, and its data, which is generated once and kept."""

import hashlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import shop
from .progress import step

NAMES = {
    "tpch": "TPC-H's 22 queries",
    "tpcds": "the queries in a folder, on TPC-DS's tables",
    "mixed": "queries on less regular data",
}
# How TPC-H is written: the options of each run of its generator.
LAYOUTS: dict[str, list[list[str]]] = {
    "default": [[]],
    "large": [["--row-group-bytes=128MB", "--parts=16"]],
    "zstd": [["--compression=ZSTD(3)"]],
    "small-files": [
        ["--tables=lineitem", "--parts=2000"],
        ["--tables=region,nation,supplier,customer,part,partsupp,orders"],
    ],
}
FOLDER = Path(__file__).resolve().parent.parent / "workload"


@dataclass(frozen=True)
class Query:
    name: str
    sql: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.sql.encode()).hexdigest()[:16]


def queries(workload: str, scale: float, folder: Path | None = None) -> list[Query]:
    """In the order of their names, without comments, and with the constants that depend on the scale filled in."""
    constants = {":fraction": f"{0.0001 / scale:.12f}".rstrip("0"), ":half": str(shop.rows("events", scale) // 2)}

    def read(path: Path) -> Query:
        sql = re.sub(r"^--.*\n", "", path.read_text(), flags=re.MULTILINE)
        for name, value in constants.items():
            sql = sql.replace(name, value)
        return Query(path.stem, sql.strip().removesuffix(";"))

    return [read(path) for path in sorted((folder or FOLDER / workload).glob("*.sql"))]


def dataset(workload: str, scale: float) -> str:
    """A name that changes whenever the data would."""
    return f"mixed-{scale:g}-{shop.digest()}" if workload == "mixed" else f"{workload}-{scale:g}"


def data(workload: str, scale: float, layout: str, store: Path) -> Path:
    """The folder of the tables within `store`. They are generated if it is missing."""
    folder = store / (dataset(workload, scale) + ("" if layout == "default" else f"-{layout}"))
    if not folder.exists():
        with step(f"generating {folder}"):
            generate(workload, scale, layout, folder)
    return folder


def generate(workload: str, scale: float, layout: str, folder: Path) -> None:
    """Makes `folder`, which exists only once it is complete."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    if workload != "mixed":
        command = ["tpcgen-cli", workload, "parquet", "-q", "-s", f"{scale:g}", "-o", str(partial)]
        for options in LAYOUTS[layout]:
            subprocess.run(command + options, check=True)
    else:
        shop.write(scale, partial)
    partial.rename(folder)
