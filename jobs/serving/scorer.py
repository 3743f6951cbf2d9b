"""Scores requests with the live release, in a separate process.

Loading a model holds the GIL for long periods, so a new release loads in a new process while the old one answers.
"""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from qtag.jobs.runtime.context import JobContext
from qtag.model.predictor import Predictor, Suggestion
from qtag.model.release import open_release
from qtag.model.runtime.progress import log
from qtag.model.store_layout import StoreLayout
from qtag.schemas.manifest import Release

type Questions = list[tuple[str | None, str | None]]

_POLL_SECONDS, _MAX_POLL_SECONDS = 1.0, 60.0


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


@cache
def _initialize_worker(store_uri: str, release_json: str) -> Predictor:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threadpool_limits(1)  # one question is too little work for several threads
    predictor = open_release(StoreLayout(store_uri), Release.model_validate_json(release_json))
    predictor.suggest("warm 预热")
    gc.freeze()  # a full collection over the tags and words would stall a request
    return predictor


def _suggest_in_worker(store_uri: str, release_json: str, questions: Questions) -> list[list[Suggestion]]:
    return _initialize_worker(store_uri, release_json).suggest_many(questions)


class _Worker(NamedTuple):
    release: Release
    pool: ProcessPoolExecutor


class Scorer:
    """Used from one event loop, so a request is never submitted to a worker that has been replaced."""

    def __init__(self, job: JobContext) -> None:
        self._job = job
        self._worker = self._start_worker(self._read_release())
        self.error_message: str | None = None

    @property
    def model_version(self) -> str:
        return self._worker.release.model_version

    def _read_release(self) -> Release:
        return self._job.registry.get_live_release(self._job.settings.scoring)

    def _start_worker(self, release: Release) -> _Worker:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            pool.submit(_suggest_in_worker, self._job.store.uri, release.model_dump_json(), []).result()
        except BaseException:
            pool.shutdown(wait=False)
            raise
        return _Worker(release, pool)

    async def suggest(self, questions: Questions) -> tuple[str, list[list[Suggestion]]]:
        """Return the model version, and each question's tags."""
        release, pool = self._worker
        future = pool.submit(_suggest_in_worker, self._job.store.uri, release.model_dump_json(), questions)
        return release.model_version, await asyncio.wrap_future(future)

    async def reload_forever(self) -> None:
        """Switch to each new release, and replace a worker that has died."""
        delay_seconds = _POLL_SECONDS
        while True:
            await asyncio.sleep(delay_seconds)
            try:
                release = await asyncio.to_thread(self._read_release)
                (probe,) = await asyncio.gather(self.suggest([]), return_exceptions=True)
                if release != self._worker.release or isinstance(probe, Exception):
                    new_worker = await asyncio.to_thread(self._start_worker, release)
                    old_worker, self._worker = self._worker, new_worker
                    old_worker.pool.shutdown(wait=False)  # it finishes its pending requests
                    log.info("Now serving %s", release.model_version)
                self.error_message, delay_seconds = None, _POLL_SECONDS
            except Exception as error:  # the loaded model still works, whatever failed
                log.warning("Keeping %s: %s", self.model_version, error)
                self.error_message = "the live release cannot be opened; see the log"
                delay_seconds = min(2 * delay_seconds, _MAX_POLL_SECONDS)

    def close(self) -> None:
        self._worker.pool.shutdown()
