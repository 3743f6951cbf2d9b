"""What a command runs with: the store, the settings, leases, and Spark once it is needed."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

lazy from pyspark.sql import SparkSession

from qtag.jobs.runtime.result import Result
from qtag.jobs.runtime.writer import Lease
from qtag.jobs.storage.lease import hold_lease
from qtag.jobs.storage.registry import Registry
from qtag.jobs.storage.store import Store
from qtag.model.runtime.runner import Runner
from qtag.schemas.errors import BusyError
from qtag.schemas.settings import Settings
lazy from qtag.jobs.spark.runner import SparkRunner
lazy from qtag.jobs.spark.session import start_spark
lazy from qtag.jobs.spark.tables import DeltaTables


class JobContext:
    def __init__(self, store_uri: str, settings: Settings | None = None) -> None:
        self.store, self.settings = Store(store_uri), settings or Settings()
        self.registry = Registry(self.store)
        self._held_leases: set[Lease] = set()

    @cached_property
    def spark(self) -> SparkSession:
        return start_spark(self.settings.spark, self.store.uri)

    @cached_property
    def tables(self) -> DeltaTables:
        return DeltaTables(self.spark, self.store)

    def create_runner(self, no_spark: bool = False) -> Runner:
        return Runner() if no_spark else SparkRunner(self.spark)

    @contextmanager
    def hold_leases(self, *leases: Lease) -> Iterator[None]:
        """Hold the leases inside a `with` block. It is reentrant, and holds none of them while it waits for one."""
        missing, deadline = sorted(set(leases) - self._held_leases), time.monotonic() + self.settings.lease_wait_seconds
        while True:
            with ExitStack() as stack:
                try:
                    for index, lease in enumerate(missing):
                        wait_seconds = 0 if index else max(deadline - time.monotonic(), 0)
                        stack.enter_context(hold_lease(self.store.leases / lease, wait_seconds))
                except BusyError:
                    if time.monotonic() >= deadline:
                        raise
                    missing.insert(0, missing.pop(index))  # release the others, and wait for this one
                    continue
                self._held_leases.update(missing)
                stack.callback(self._held_leases.difference_update, missing)
                yield
                return

    def record_run(self, job_name: str, result: Result, start_time: float) -> None:
        """Write a job's completion record. `start_time` is from `time.monotonic`."""
        record = {
            "seconds": round(time.monotonic() - start_time, 1),
            "result": result.to_record(),
            "settings": self.settings.dump_without_secrets(),
        }
        self.store.write_run_record(job_name, record)
