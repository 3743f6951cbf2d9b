"""Latency of a warm and a cold `suggest`, of `--help`, and of `serve` under load on loopback during a model switch.

Pass a copy of a store that has two models, because this promotes the one that is not live.
"""

import gc
import http.client
import json
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow.parquet as pq
from common import QTAG_EXECUTABLE, create_parser, measure_seconds

from qtag.jobs.runtime.context import JobContext
from qtag.jobs.runtime.writer import Lease
from qtag.jobs.storage.registry import VerifiedRelease
from qtag.model import load
from qtag.model.release import read_release_catalogue
from qtag.model.runtime.formatting import format_table

REQUESTS_PER_SECOND = 200
REQUEST_COUNT = 20 * REQUESTS_PER_SECOND


def measure_cold_start(*arguments: str) -> float:
    """Return the median seconds of five runs of `qtag` with `arguments`."""
    run_command = partial(subprocess.run, [QTAG_EXECUTABLE, *arguments], check=True, capture_output=True)
    return float(np.median([measure_seconds(run_command) for _ in range(5)]))


def build_other_release(job: JobContext) -> VerifiedRelease:
    """Return a release that differs from the live one only in its model."""
    live = job.registry.get_live_release()
    other_versions = [version for version in job.store.list_model_versions() if version != live.model_version]
    assert other_versions, f"--store must have two models; {job.store.uri} has only {live.model_version}"
    catalogue = read_release_catalogue(job.store, live)
    return job.registry.build_release(other_versions[0], catalogue, live.scoring)


def measure_under_load(job: JobContext, questions: list[dict[str, str]], port: int) -> dict[str, float]:
    """Send requests at a fixed rate. Each is timed from its scheduled time, so latency includes queueing delay."""
    thread_state, next_release = threading.local(), build_other_release(job)

    def send_request(index: int, scheduled_time: float) -> tuple[str | None, float]:
        if not hasattr(thread_state, "connection"):
            thread_state.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
        body = json.dumps(questions[index % len(questions)]).encode()
        thread_state.connection.request("POST", "/suggest", body, {"Content-Type": "application/json"})
        response = json.load(thread_state.connection.getresponse())
        return response.get("model_version"), time.perf_counter() - scheduled_time

    send_request(0, 0)  # waits for the server to start
    gc.freeze()  # keeps the client's garbage collection pauses out of the latencies
    with job.hold_leases(Lease.RELEASE), ThreadPoolExecutor(8) as pool:
        start_time, futures = time.perf_counter(), []
        for index in range(REQUEST_COUNT):
            scheduled_time = start_time + index / REQUESTS_PER_SECOND
            time.sleep(max(0, scheduled_time - time.perf_counter()))
            futures.append(pool.submit(send_request, index, scheduled_time))
            if index == REQUEST_COUNT // 3:
                job.registry.promote(next_release)
    versions, latencies = zip(*(future.result() for future in futures), strict=True)
    results = {f"serve p{percentile} ms": float(np.percentile(latencies, percentile)) * 1000 for percentile in (50, 99)}
    return results | {"errors": versions.count(None), "distinct versions": len(set(versions) - {None})}


def measure_server(store_uri: str, questions: list[dict[str, str]]) -> dict[str, float]:
    """Start `qtag serve` on a free port, and measure it under load."""
    command = [QTAG_EXECUTABLE, "serve", "--port", "0", "--store", store_uri]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            first_line = server.stderr.readline()
            port_match = re.search(r"http://127\.0\.0\.1:(\d+)$", first_line)
            assert port_match, f"expected the server's URL, got {first_line!r}"
            return measure_under_load(JobContext(store_uri), questions, int(port_match[1]))
        finally:
            server.terminate()


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--store", required=True)
    parser.add_argument("--questions", required=True, help="a Parquet file with titles and descriptions")
    arguments = parser.parse_args()
    questions = pq.read_table(arguments.questions, columns=["title", "description"]).slice(0, 2000).to_pylist()
    predictor = load(arguments.store)
    warm_latencies = [measure_seconds(partial(predictor.suggest, **question)) for question in questions]
    results = {
        "warm suggest, median ms": float(np.median(warm_latencies)) * 1000,
        "cold suggest s": measure_cold_start("suggest", questions[0]["title"], "--store", arguments.store),
        "--help s": measure_cold_start("--help"),
    }
    print(format_table([results | measure_server(arguments.store, questions)]))


if __name__ == "__main__":
    main()
