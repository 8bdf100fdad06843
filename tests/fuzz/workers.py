"""Runs seeds in worker processes, so that a crash or a hang is a finding like any other."""

import faulthandler
import importlib
import multiprocessing
import multiprocessing.connection
import random
import time
import traceback
import warnings

from .tree import Finding

SUBJECTS = {
    "sql": "sql",
    "names": "names",
    "nested": "nested",
    "polars": "lazy",
    "files": "files",
    "saved": "saved",
    "scanned": "scanned",
    "zones": "zones",
    "written": "written",
}
# Shrinking counts too.
HANG_SECONDS = 600


def work(subject, seeds, devices, pipe):
    case = importlib.import_module(f"{__package__}.{SUBJECTS[subject]}").case
    faulthandler.enable()
    warnings.simplefilter("ignore")
    for seed in seeds:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            pipe.send((case(random.Random(seed), devices), None))
        except Finding as finding:
            pipe.send(("finding", str(finding)))
        except BaseException:  # noqa: BLE001
            pipe.send(("finding", traceback.format_exc()))


def outcomes(options):
    """Yields each seed with its outcome, and its finding if it has one."""
    context, workers, end = multiprocessing.get_context("spawn"), {}, time.monotonic() + options.seconds

    def start(seeds):
        if seeds:
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=work, args=(options.subject, seeds, options.device, theirs), daemon=True)
            process.start()
            workers[ours] = process, seeds

    for job in range(options.jobs):
        start(options.seeds[job :: options.jobs])
    while workers and time.monotonic() < end:
        for pipe in multiprocessing.connection.wait(list(workers), 1):
            process, seeds = workers.pop(pipe)
            try:
                yield seeds[0], *pipe.recv()
            except EOFError:
                process.join()
                yield seeds[0], "finding", f"the process ended with status {process.exitcode}"
                start(seeds[1:])
            else:
                workers |= {pipe: (process, seeds[1:])} if seeds[1:] else {}
