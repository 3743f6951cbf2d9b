import threading
import time

import fsspec
import pyarrow.parquet as pq
import pytest
from support import QUICK_FLAGS, run_qtag_json

from qtag.jobs.storage import lease
from qtag.model.runtime import files
from qtag.schemas.errors import BusyError


@pytest.fixture(scope="module")
def endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "http://{}:{}".format(*server.get_host_and_port())
    environment = {
        "AWS_ENDPOINT_URL": address,
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "never-recorded",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        fsspec.filesystem("s3").mkdir("bucket")
        yield address
    server.stop()


def test_pipeline_runs_with_its_store_on_s3(endpoint, site, tmp_path):
    s3a = {
        "endpoint": endpoint,
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": "local",
        "secret.key": "never-recorded",
    }
    flags = [
        "--store",
        "s3://bucket/store",
        *QUICK_FLAGS,
        *(f"--set=spark.conf.spark.hadoop.fs.s3a.{key}={value}" for key, value in s3a.items()),
    ]
    questions, tags = site.write_files(tmp_path)
    result = run_qtag_json("run", "--questions", questions, "--tags", tags, *flags)
    s3 = fsspec.filesystem("s3", use_listings_cache=False)
    latest = s3.cat("bucket/store/exports/LATEST").decode()
    assert len(pq.read_table(f"bucket/store/exports/{latest}/predictions", filesystem=s3)) == 5 * 1500
    assert result["evaluate"]["f_rank"] > 0.45
    assert "t1" in [tag["tag_id"] for tag in run_qtag_json("suggest", "Which camera?", *flags)]
    assert not any(b"never-recorded" in s3.cat(path) for path in s3.glob("bucket/store/**/*.json"))


def test_object_lease_is_exclusive_until_its_heartbeat_stops(endpoint, monkeypatch):
    monkeypatch.setattr(lease, "_HEARTBEAT_SECONDS", 0.3)
    uri = "s3://bucket/leases/test"
    with lease.hold_lease(uri, 0), pytest.raises(BusyError), lease.hold_lease(uri, 0):
        pass
    holders, holder_counts = [], []

    def acquire_and_release():
        with lease.hold_lease(uri, 60):
            holders.append(1)
            time.sleep(0.1)
            holder_counts.append(len(holders))
            holders.pop()

    threads = [threading.Thread(target=acquire_and_release) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert holder_counts == [1, 1, 1]
    files.write_bytes(f"{uri}/{files.list_names(uri)[-1]}", b"the last heartbeat of a holder that crashed")
    with lease.hold_lease(uri, 0):
        assert len(files.list_names(uri)) == 5
