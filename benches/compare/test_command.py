"""Runs the whole comparison, with a script in planfuse's place that answers from DuckDB and errs where it is told to."""

import contextlib
import io
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import duckdb

from . import peer, report, shop, workload
from .__main__ import main
from .record import Comparison, PeerTiming, Run, Timing

ENGINE = """
import json, os, pathlib, sys, time
import duckdb, pyarrow as pa

option = lambda name: pathlib.Path(sys.argv[sys.argv.index(name) + 1])
assert not os.listdir(os.environ["PLANFUSE_CACHE_DIR"])
files = [pathlib.Path(word) for word in sys.argv if word.endswith(".sql")]
for file in files:
    if FAULTS.get(file.stem) == "refuse":
        sys.exit(f"error: {file.stem}: refused")
for table in option("--data").iterdir():
    duckdb.read_parquet(f"{table}/*.parquet").create_view(table.name)
for file in files:
    fault, rows = FAULTS.get(file.stem), duckdb.sql(file.read_text()).to_arrow_table()
    if fault == "crash":
        os._exit(9)
    if fault == "hang":
        time.sleep(600)
    for folder, spoiled_by in ((option("--save"), "wrong"), (option("--save-first"), "wrong at first")):
        folder.mkdir(exist_ok=True)
        with pa.ipc.new_file(folder / f"{file.stem}.arrow", rows.schema) as writer:
            writer.write_table(rows.take(list(reversed(range(rows.num_rows)))) if fault == spoiled_by else rows)
    ms = 6.0 if os.environ.get("PLANFUSE_WITHOUT") == "fusion" else 2.0
    print(json.dumps({"query": file.stem, "rows": rows.num_rows, "first_ms": 50.0, "ms": [9.0, ms]}), flush=True)
"""


class Command(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.json = self.folder / "out.json"

    def call(self, options: str, **faults: str) -> tuple[int, str]:
        engine, printed = self.folder / "engine", io.StringIO()
        engine.write_text(f"#!{sys.executable}\nFAULTS = {faults!r}\n{ENGINE}")
        engine.chmod(0o755)
        paths = ["--bin", str(engine), "--data", str(self.folder), "--json", str(self.json)]
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = main(["mixed", *paths, "--scale", "0.0001", "--device", "cpu", "--runs", "1", *options.split()])
        return status, printed.getvalue()

    def test_the_first_run_is_checked_too(self) -> None:
        status, printed = self.call("--only anti_join", anti_join="wrong at first")
        self.assertEqual(status, 1)
        self.assertIn("wrong answer of the first run", printed)

    def test_each_fault_costs_only_its_own_query(self) -> None:
        faults = {"anti_join": "wrong", "anti_not_in": "crash", "distinct_strings": "refuse", "time_range": "hang"}
        status, _ = self.call(f"--only anti|distinct|time|top --timeout 8 --chart {self.folder}/chart.svg", **faults)
        errors = {name: timing.error for name, timing in Comparison.load(self.json).runs[0].queries.items()}
        self.assertEqual(status, 1)
        self.assertEqual(
            [name for name in errors if not errors[name]], ["distinct_global", "distinct_grouped", "top_rows"]
        )
        for name, words in zip(faults, ["wrong answer", "status 9", "refused", "after 8 s"], strict=True):
            self.assertIn(words, str(errors[name]))
        self.assertEqual(list(ElementTree.parse(self.folder / "chart.svg").getroot().itertext()).count("failed"), 4)

    def test_reused_times_are_marked_and_answers_are_still_checked(self) -> None:
        self.assertEqual(self.call("--only anti_join")[0], 0)
        before = Comparison.load(self.json).peer["anti_join"].ms
        status, printed = self.call(f"--only anti --peer-from {self.json}")
        theirs = Comparison.load(self.json).peer
        self.assertEqual((status, theirs["anti_join"].ms), (0, before))
        self.assertEqual([timing.reused for timing in theirs.values()], [True, False])
        self.assertIn("reused from an earlier run", printed)
        self.assertEqual(self.call(f"--only anti --peer-from {self.json}", anti_join="wrong")[0], 1)
        self.assertEqual(self.call(f"--only anti --peer-from {self.json} --scale 0.0002")[0], 2)

    def test_an_ablation_reaches_the_engine(self) -> None:
        _, printed = self.call("--only anti --ablate")
        self.assertRegex(printed, r"cpu without fusion +12.000 ms +3.00x")
        self.assertRegex(printed, r"cpu without rules +4.000 ms +1.00x")

    def test_the_data_is_the_same_each_time_and_every_query_finds_rows(self) -> None:
        for name in "ab":
            workload.generate("mixed", 0.001, "default", self.folder / name)
        with duckdb.connect() as database:
            for table in shop.COLUMNS:
                one, other = (database.read_parquet(f"{self.folder}/{name}/{table}/*") for name in "ab")
                self.assertTrue(one.to_arrow_table().equals(other.to_arrow_table()), table)
                one.create_view(table)
            for query in workload.queries("mixed", 0.001):
                self.assertGreater(database.sql(query.sql).to_arrow_table().num_rows, 0, query.name)


class Figures(unittest.TestCase):
    def test_summaries_leave_out_wrong_answers(self) -> None:
        timings = {
            "a": Timing([2.0, 1.0], 101.0, input_bytes=10**9, peak_state_bytes=10**8, session_resident_bytes=10**8),
            "b": Timing([4.0], 304.0, peak_state_bytes=0, session_resident_bytes=4 * 10**8),
            "c": Timing([0.1], 1.0, error="wrong answer"),
        }
        run = Run("cuda", None, 2000.0, timings)
        theirs = {name: PeerTiming("", [99.0, 16.0]) for name in timings}
        text = " ".join(report.table(Comparison("tpch", 1, "", "", "", theirs, [run]), run).split())
        for figures in [
            "a 1.000 16.0 16.00x 101.0 1000.0 50%",
            "total 5.000 32.0 6.40x",
            "geometric mean 8.00x, least 4.00x (b)",
            "median of 200 ms",
            "500 MB, 1.25 times",
            "2 of 3",
        ]:
            self.assertIn(figures, text)

    def test_equal_quotients_of_decimals_tie_in_the_reference(self) -> None:
        pairs = "(values (0.1, 0.3), (0.3, 0.9), (0.7, 2.1), (1.1, 3.3)) as pairs(a, b)"
        sql = f"select distinct a / b as third, 7 / 2 as whole from {pairs}"
        with duckdb.connect() as database:
            self.assertGreater(len(database.sql(sql).fetchall()), 1)
            self.assertEqual(peer.reference(database, sql).rows.to_pylist(), [{"third": 1 / 3, "whole": 3}])

    def test_constants_follow_the_scale(self) -> None:
        self.assertIn("* 0.000001\n", workload.queries("tpch", 100)[10].sql)
