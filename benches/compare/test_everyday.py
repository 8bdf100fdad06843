"""Runs a few everyday jobs on planfuse itself, and shows that the check and the time limit can fail."""

import contextlib
import io
import json
import os
import tempfile
import time
import unittest
from functools import partial
from pathlib import Path

import pyarrow as pa

from .__main__ import main
from .everyday.fingerprint import Fingerprint
from .everyday.record import Measurement
from .everyday.report import Report
from .everyday.worker import Lost, Worker


class Everyday(unittest.TestCase):
    def test_jobs_run_through_every_interface(self) -> None:
        folder, printed = Path(self.enterContext(tempfile.TemporaryDirectory())), io.StringIO()
        options = ["--only", "csv_quoted|small/csv_to_parquet|top_two", "--scale", "0.0001", "--device", "cpu"]
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = main(["everyday", *options, "--data", str(folder), "--json", str(folder / "out.json")])
        self.assertEqual(status, 0, printed.getvalue())
        runs = json.loads((folder / "out.json").read_text())["runs"]
        self.assertEqual(len(runs), 6 + 5 + 4)
        self.assertEqual([(run["job"], run["interface"]) for run in runs if run["fallback"]], [])
        self.assertRegex(printed.getvalue(), r"small/csv_to_parquet command cpu( +[\d.]+x?){6}\n")

    def test_a_fingerprint_takes_any_order_and_no_other_change(self) -> None:
        rows = pa.table({"n": range(5000), "s": ["a", "", None, "b"] * 1250, "x": [n / 7 for n in range(5000)]})
        want = Fingerprint.of(rows, {"n": "BIGINT", "s": "VARCHAR", "x": "DOUBLE"})

        def changed(name: str, values: dict[int, object]) -> pa.Table:
            column = [values.get(at, it) for at, it in enumerate(rows[name].to_pylist())]
            return rows.set_column(rows.column_names.index(name), name, pa.array(column))

        backwards = rows.take(list(range(4999, -1, -1)))
        self.assertIsNone(want.fault(backwards))
        self.assertIsNone(want.fault(changed("x", {7: 1 + 1e-14}), is_sorted=True))
        self.assertIn("order", str(want.fault(backwards, is_sorted=True)))
        for wrong in [
            rows.slice(1),
            rows.rename_columns(["n", "t", "x"]),
            changed("n", {3: 3.25}),
            changed("s", {1: None}),
            changed("s", {0: "b", 3: "a"}),
            changed("x", {0: None}),
            changed("x", {7: 1.001}),
            changed("x", {7: 2.0, 14: 1.0}),
        ]:
            self.assertIsNotNone(want.fault(wrong))

    def test_the_worker_outlives_a_hang_and_a_crash(self) -> None:
        with contextlib.closing(Worker()) as worker:
            self.assertRaisesRegex(Lost, "after 0.1 s", worker.call, partial(time.sleep, 600), 0.1)
            self.assertRaisesRegex(Lost, "crashed", worker.call, partial(os._exit, 9))
            self.assertEqual(worker.call(partial(abs, -1)), 1)

    def test_the_worst_comes_first_and_failures_count_in_no_total(self) -> None:
        report = Report(1)
        for job, ms, error in [("a/fast", 5, None), ("a/slow", 40, None), ("a/wrong", 1, "wrong answer")]:
            report.runs += [Measurement(job, 1, "DuckDB", "", 30), Measurement(job, 1, "Polars", "", 20)]
            report.runs.append(Measurement(job, 1, "sql", "cpu", ms, error=error))
        report.runs.append(Measurement("a/slow", 0.1, "sql", "cpu", 2))
        text = " ".join(report.summary().split())
        self.assertRegex(text, r"a/wrong sql cpu FAILED.* a/slow sql cpu 40.0 30.0 20.0 0.50x .* a/fast .* 4.00x")
        self.assertIn("a sql cpu 45.0 60.0 40.0 0.89x 2 0", text)
        self.assertIn("a/slow sql cpu 2.0 40.0 20.0x", text)

    def test_a_job_that_is_left_to_polars_counts_as_a_fallback(self) -> None:
        report = Report(1)
        report.runs += [Measurement("a/left", 1, "DuckDB", "", 30), Measurement("a/left", 1, "Polars", "", 20)]
        report.runs.append(Measurement("a/left", 1, "engine", "cpu", 20, fallback="a Python function"))
        self.assertIn("a engine cpu 20.0 30.0 20.0 1.00x 1 1", " ".join(report.summary().split()))
