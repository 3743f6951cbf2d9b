import re
import subprocess
import time

import httpx
import pytest
from job_support import train_version
from playwright.sync_api import expect
from support import BIN, MARKUP

from qtag.jobs.promote import promote
from qtag.jobs.serving.app import MAX_BATCH_SIZE, MAX_REQUEST_BYTES
from qtag.model import load


@pytest.fixture
def client(live_job):
    command = [BIN / "qtag", "serve", "--port", "0", "--store", live_job.store.uri]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()


def test_service_answers_validates_and_reloads(page, client, live_job):
    expected = load(live_job.store.uri).suggest("bread camera")
    assert client.post("/suggest", json={"title": "bread camera"}).json()["tags"] == expected
    batch = client.post("/suggest/batch", json={"questions": [{"title": "bread camera"}, {"title": ""}]}).json()["tags"]
    assert [[tag["tag_id"] for tag in tags] for tags in batch] == [[tag["tag_id"] for tag in expected], []]
    assert {"/suggest", "/suggest/batch", "/health"} == set(client.get("/openapi.json").json()["paths"])
    headers = {"Content-Type": "application/json"}
    assert client.post("/suggest", content=iter([b" " * MAX_REQUEST_BYTES, b"{}"]), headers=headers).status_code == 413
    assert client.post("/suggest/batch", json={"questions": [{"title": "x"}] * (MAX_BATCH_SIZE + 1)}).status_code == 422
    assert client.post("/suggest", content=b'{"titel": "\\ud800"}', headers=headers).status_code == 422
    assert client.get("/health", headers={"Host": "rebound.example"}).status_code == 400

    page.goto(str(client.base_url))
    page.locator("#title").press_sequentially("bread")
    expect(page.locator("#tags")).to_contain_text(MARKUP)

    version = train_version(live_job, "linear")
    promote(live_job, force=True)
    deadline = time.monotonic() + 60
    while client.post("/suggest", json={"title": "camera"}).raise_for_status().json()["model_version"] != version:
        assert time.monotonic() < deadline
    assert client.get("/health").json() == {"status": "ok", "model_version": version}
