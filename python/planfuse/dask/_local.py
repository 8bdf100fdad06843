"""A cluster on this machine, with a worker process for each device."""

from __future__ import annotations

import ctypes
import logging
import signal
from collections.abc import Sequence
from typing import Any

import dask.config
import distributed
import distributed.system

from planfuse import _device
from planfuse._errors import DeviceUnavailableError

# Dask serves health checks over HTTP even without a dashboard, and by default on every interface.
_PRIVATE = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def local_cluster(devices: Sequence[_device.Device] | None = None) -> distributed.SpecCluster:
    """Starts a cluster that listens only on 127.0.0.1. Give it to `distributed.Client`, and close both afterwards.

    Workers are spawned, so a script must start the cluster under `if __name__ == "__main__":`.

    Args:
        devices: One for each worker, such as `["cuda:0", "cuda:1"]` or `["cpu", "cpu"]`. By default, every GPU.
    """
    if isinstance(devices, str) or not isinstance(devices, Sequence | None):
        raise TypeError(f"devices is a list with one device for each worker, such as [{devices!r}]")
    names = [_device.device_name(device) for device in (range(_gpu_count()) if devices is None else devices)]
    if not names:
        raise ValueError("devices is empty; give one for each worker")
    if dask.config.get("distributed.worker.multiprocessing-method") == "fork":
        raise ValueError('planfuse cannot run in a fork; set distributed.worker.multiprocessing-method to "spawn"')
    # Dask's own default is a share of the host's memory for each core, and these workers have one thread.
    options = {
        "nthreads": 1,
        "memory_limit": distributed.system.MEMORY_LIMIT // len(names),
        "preload": [__name__],
        **_PRIVATE,
    }
    workers = {
        number: {
            "cls": distributed.Nanny,
            "options": {**options, "env": {"PLANFUSE_DEVICE": name}, "silence_logs": logging.WARNING},
        }
        for number, name in enumerate(names)
    }
    scheduler = {"cls": distributed.Scheduler, "options": {"port": 0, **_PRIVATE}}
    start: Any = distributed.SpecCluster
    cluster: distributed.SpecCluster = start(workers, scheduler, silence_logs=logging.WARNING)
    return cluster


def dask_setup(worker: object) -> None:
    """Dask calls this in each new worker. A terminal sends Ctrl-C to them too, but it is meant for the client's query."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _gpu_count() -> int:
    """Asks the driver, since opening each card would take memory there for as long as the client lives."""
    count, advice = ctypes.c_int(), 'for workers on the CPU give devices=["cpu", "cpu"]'
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as cause:
        raise DeviceUnavailableError(f"there is no NVIDIA driver ({cause}); {advice}") from None
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status or not count.value:
        raise DeviceUnavailableError(f"the NVIDIA driver finds no GPU (its status is {status}); {advice}")
    return count.value
