"""Prepares batches in threads, so that a GPU does not wait for the CPU."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

# Hashing and name matching release the GIL, so they scale with the cores.
GPU_PREFETCH_THREADS = min(os.cpu_count() or 1, 12)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Yield `function(item)` in order, computed ahead by `thread_count` threads. Another thread iterates over `items`."""
    iterator = iter(items)
    with ThreadPoolExecutor(thread_count) as workers, ThreadPoolExecutor(1) as reader:

        def submit_next_item() -> Future[Result] | None:
            return next((workers.submit(function, item) for item in iterator), None)

        pending = deque(reader.submit(submit_next_item) for _ in range(2 * thread_count))
        while future := pending.popleft().result():
            pending.append(reader.submit(submit_next_item))
            yield future.result()
