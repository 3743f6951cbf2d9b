"""Measures elapsed time, the Python driver's peak memory, and the peak private memory of any Python worker."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil
from common import measure_seconds

_SAMPLE_INTERVAL_SECONDS = 0.5


def _sample_memory(driver: psutil.Process) -> dict[str, float]:
    workers = [child for child in driver.children(recursive=True) if "python" in child.name()]
    private_bytes = [info.rss - info.shared for info in map(psutil.Process.memory_info, workers)]
    return {"driver MB": driver.memory_info().rss / 2**20, "worker MB": max(private_bytes, default=0) / 2**20}


def measure_usage(function: Callable[[], Any], driver_pid: int | None = None) -> dict[str, float]:
    """Call `function`, and return its seconds and peak memory. `driver_pid` defaults to this process."""
    peaks, finished, driver = {"driver MB": 0.0, "worker MB": 0.0}, threading.Event(), psutil.Process(driver_pid)

    def track_peaks() -> None:
        while not finished.wait(_SAMPLE_INTERVAL_SECONDS):
            with suppress(psutil.NoSuchProcess):
                peaks.update({name: max(peaks[name], size) for name, size in _sample_memory(driver).items()})

    threading.Thread(target=track_peaks, daemon=True).start()
    seconds = measure_seconds(function)
    finished.set()
    return {"s": seconds, **peaks}
