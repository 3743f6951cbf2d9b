"""Calls a peer from a Spark UDF, through one persistent subprocess per Python worker.

Spark requires its workers to run the driver's Python version, and the peers need an older one. The worker blocks while
its subprocess computes, so a peer still gets one core per task. Each request and response is one Arrow IPC stream.
"""

import subprocess
import weakref
from functools import lru_cache
from typing import IO

import pyarrow as pa


def write_message(pipe: IO[bytes], table: pa.Table) -> None:
    with pa.ipc.new_stream(pipe, table.schema) as writer:
        writer.write_table(table)
    pipe.flush()


def read_message(pipe: IO[bytes]) -> pa.Table:
    return pa.ipc.open_stream(pipe).read_all()


class _PeerProcess:
    def __init__(self, command: tuple[str, ...]) -> None:
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, self._process.communicate)  # closes its standard input, so that it exits

    def send_request(self, request: pa.Table) -> pa.Table:
        process = self._process
        assert process.stdin and process.stdout
        try:
            write_message(process.stdin, request)
            return read_message(process.stdout)
        except (OSError, pa.ArrowInvalid) as error:
            raise RuntimeError(f"The peer process {process.args!r} did not respond. See the Spark log.") from error


@lru_cache(maxsize=1)
def _start_process(command: tuple[str, ...]) -> _PeerProcess:
    return _PeerProcess(command)


def predict_tags(command: tuple[str, ...], titles: pa.Array, descriptions: pa.Array) -> list[list[int]]:
    """Return each question's top tag indices. `command` starts `peers.py serve`, and is reused until it changes."""
    response = _start_process(command).send_request(pa.table({"title": titles, "description": descriptions}))
    return response["tags"].to_pylist()
