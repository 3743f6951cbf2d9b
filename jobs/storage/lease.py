"""Exclusive leases on parts of a store. A crash releases the lease."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import filelock

from qtag.model.runtime import files
from qtag.model.runtime.progress import log
from qtag.schemas.errors import BusyError

_HEARTBEAT_SECONDS = 5.0
_HEARTBEATS_UNTIL_EXPIRY = 12
_KEPT_GENERATIONS = 10
_RELEASED = b"free"


def hold_lease(uri: str, wait_seconds: float) -> AbstractContextManager[None]:
    """Hold the lease at `uri` inside a `with` block. Raise BusyError after `wait_seconds`."""
    return (_hold_file_lock if files.is_local(uri) else _hold_object_lease)(uri, wait_seconds)


def _build_busy_error(uri: str) -> BusyError:
    return BusyError(f"The store is busy: another job holds {uri}. Try later, or set lease_wait_seconds.")


@contextmanager
def _hold_file_lock(uri: str, wait_seconds: float) -> Iterator[None]:
    lock = filelock.FileLock(files.to_absolute_uri(uri))
    try:
        lock.acquire(wait_seconds)
    except filelock.Timeout:
        raise _build_busy_error(uri) from None
    try:
        yield
    finally:
        lock.release()


def _acquire_lease(uri: str, wait_seconds: float) -> str:
    """Acquire the lease by conditionally creating the next generation. Raise BusyError after `wait_seconds`."""
    filesystem, path = files.get_filesystem(uri)
    deadline, first_seen_times = time.monotonic() + wait_seconds, dict[bytes, float]()
    while True:
        generations = files.list_names(uri)
        heartbeat = files.read_bytes(f"{uri}/{generations[-1]}") if generations else _RELEASED
        # Timed on the local clock, so the machines' clocks need not agree.
        heartbeat_age = time.monotonic() - first_seen_times.setdefault(heartbeat, time.monotonic())
        if heartbeat == _RELEASED or heartbeat_age > _HEARTBEAT_SECONDS * _HEARTBEATS_UNTIL_EXPIRY:
            generation = f"{int(generations[-1]) + 1 if generations else 0:012}"
            with suppress(FileExistsError):
                filesystem.pipe_file(f"{path}/{generation}", uuid.uuid4().bytes, mode="create")
                for old_generation in generations[:-_KEPT_GENERATIONS]:
                    files.remove_path(f"{uri}/{old_generation}")
                return generation
        elif len(first_seen_times) > 1 and time.monotonic() > deadline:  # a second heartbeat proves a live holder
            raise _build_busy_error(uri)
        time.sleep(_HEARTBEAT_SECONDS / 5)


@contextmanager
def _hold_object_lease(uri: str, wait_seconds: float) -> Iterator[None]:
    generation, released = _acquire_lease(uri, wait_seconds), threading.Event()

    def send_heartbeats() -> None:
        last_success_time = time.monotonic()
        while not released.wait(_HEARTBEAT_SECONDS):
            with suppress(Exception):  # the next heartbeat retries, whatever the storage client raised
                if files.list_names(uri)[-1] == generation:
                    files.write_bytes(f"{uri}/{generation}", uuid.uuid4().bytes)
                    last_success_time = time.monotonic()
            if time.monotonic() - last_success_time > _HEARTBEAT_SECONDS * (_HEARTBEATS_UNTIL_EXPIRY - 2):
                log.error("Cannot renew the lease %s. Exiting before it expires. Run this job again.", uri)
                os._exit(BusyError.exit_status)

    heartbeat_thread = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat_thread.start()
    try:
        yield
    finally:
        released.set()
        heartbeat_thread.join()
        files.write_bytes(f"{uri}/{generation}", _RELEASED)
