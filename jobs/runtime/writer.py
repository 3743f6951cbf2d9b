"""The decorator for commands that write to a store. It imports nothing heavy, because `--help` loads it."""

import time
from collections.abc import Callable
from enum import StrEnum, auto
from functools import wraps
from typing import TYPE_CHECKING, Concatenate

from qtag.jobs.runtime.result import Result

if TYPE_CHECKING:
    from qtag.jobs.runtime.context import JobContext

type JobFunction[**Parameters, Output] = Callable[Concatenate[JobContext, Parameters], Output]


class Lease(StrEnum):
    """The parts of a store that can be written independently."""

    TABLES = auto()
    DATASETS = auto()
    TRAINING = auto()
    EVALUATION = auto()
    RELEASE = auto()


class Writer:
    """Runs a function on an existing store under `leases`, and then writes its completion record as `job_name`."""

    def __init__(self, job_name: str, *leases: Lease) -> None:
        self._job_name, self._leases = job_name, leases

    def __call__[**P, Output: Result](self, function: JobFunction[P, Output]) -> JobFunction[P, Output]:
        @wraps(function)
        def run_job(job: JobContext, /, *args: P.args, **kwargs: P.kwargs) -> Output:
            job.store.check_exists()
            start_time = time.monotonic()
            with job.hold_leases(*self._leases):
                job.store.create_or_upgrade()
                result = function(job, *args, **kwargs)
                job.record_run(self._job_name, result, start_time)
            return result

        return run_job
