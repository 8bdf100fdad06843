"""A process that runs the jobs, so that one which hangs or crashes costs only its own figure."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")


class Lost(Exception):
    """The process ended, or was stopped, before it answered."""


def _lead_a_group() -> int:
    """The group lets the commands that this process starts end with it."""

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent, "only a worker calls this"
        parent.join()
        os.killpg(0, signal.SIGKILL)

    os.setpgid(0, 0)
    threading.Thread(target=end_with_parent, daemon=True).start()
    return os.getpid()


class Worker:
    def __init__(self) -> None:
        self._running: tuple[ProcessPoolExecutor, int] | None = None

    def call(self, work: Callable[[], Result], timeout: float | None = None) -> Result:
        if not self._running:
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._running = pool, pool.submit(_lead_a_group).result()
        try:
            return self._running[0].submit(work).result(timeout)
        except (TimeoutError, BrokenExecutor) as error:
            self.close()
            raise Lost(f"stopped after {timeout:g} s" if isinstance(error, TimeoutError) else "it crashed") from None

    def close(self) -> None:
        if self._running:
            (pool, group), self._running = self._running, None
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
            pool.shutdown()
