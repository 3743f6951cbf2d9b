"""Logging and progress reporting: a progress bar on a terminal, and periodic log lines elsewhere."""

__lazy_modules__ = ["tqdm"]

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TextIO

from tqdm import tqdm

log = logging.getLogger("qtag")

_LOG_INTERVAL_SECONDS = 30


class _StderrHandler(logging.StreamHandler):
    """Writes to the current `sys.stderr`, which may have been replaced since the handler was created."""

    def __init__(self) -> None:
        logging.Handler.__init__(self)  # StreamHandler's constructor would bind `stream`

    @property
    def stream(self) -> TextIO:  # type: ignore[override]
        return sys.stderr


def configure_logging() -> None:
    """Send the `qtag` logger's messages to stderr, unless it already has a handler."""
    if not log.handlers:
        handler = _StderrHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False


def track_progress[T](items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """Yield `items`, reporting how many of `total` are complete."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        yield from tqdm(items, label, total, leave=False)
        return
    start_time = last_log_time = time.monotonic()
    for completed_count, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last_log_time > _LOG_INTERVAL_SECONDS:
            remaining_seconds = (now - start_time) * (total - completed_count) / completed_count
            log.info("%s: %d of %d, about %.0f s remaining", label, completed_count, total, remaining_seconds)
            last_log_time = now
