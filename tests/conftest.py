# The model's tests also run on Python 3.12, which cannot parse qtag.jobs, so its fixtures import it themselves.
import os
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from support import QUICK_SETTINGS, generate_site, train_test_model

from qtag.model.preparation.builder import prepare_in_memory
from qtag.schemas.settings import SparkSettings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Test data is tiny, so the JVM's optimising compiler only takes a core away.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # OpenMP's spin-wait starves Spark on two cores
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


@pytest.fixture(scope="session")
def site():
    return generate_site(1500, 30)


@pytest.fixture(scope="session")
def dataset(site, tmp_path_factory):
    return prepare_in_memory(site.questions, site.catalogue, QUICK_SETTINGS, str(tmp_path_factory.mktemp("dataset")))


@pytest.fixture(scope="session")
def blend_directory(dataset, tmp_path_factory):
    directory = tmp_path_factory.mktemp("blend")
    train_test_model(dataset, tmp_path_factory.mktemp("work"), "blend").save(str(directory))
    return str(directory)


@pytest.fixture(scope="session")
def spark():
    from qtag.jobs.spark.session import start_spark

    return start_spark(SparkSettings(master="local[2]", conf={"spark.sql.shuffle.partitions": "2"}))


@pytest.fixture(scope="session")
def create_job(spark):
    from qtag.jobs.runtime.context import JobContext

    return lambda store: JobContext(str(store), QUICK_SETTINGS)


@pytest.fixture
def job(create_job, tmp_path):
    return create_job(tmp_path / "store")


@pytest.fixture(scope="session")
def finished_run(create_job, site, tmp_path_factory):
    """The `job` and `result` of one `qtag run`. A test that writes uses `live_job`, which is a copy."""
    from qtag.jobs.ingestion.inputs import Inputs
    from qtag.jobs.run import run_pipeline

    directory = tmp_path_factory.mktemp("run")
    questions, tags = site.write_files(directory)
    job = create_job(directory / "the site's 标签 store")
    return SimpleNamespace(job=job, questions=questions, result=run_pipeline(job, Inputs([questions], [tags])))


@pytest.fixture
def live_job(create_job, finished_run, tmp_path):
    return create_job(shutil.copytree(finished_run.job.store.uri, tmp_path / "live"))


@pytest.fixture
def page():
    """A Chromium page. The test fails if a script raises, or if the markup in the site's text runs."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors and page.evaluate("window.hacked") is None
