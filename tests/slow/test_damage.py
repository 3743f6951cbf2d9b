"""Each file of a store is removed, and truncated, in turn."""

import re
import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from job_support import ingest_rows, train_version
from support import read_export

from qtag.jobs.evaluate import evaluate, evaluate_night
from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.models import list_models
from qtag.jobs.prepare import prepare
from qtag.jobs.promote import promote
from qtag.jobs.reporting.data import collect_report_data
from qtag.jobs.spark.tables import StoreTable
from qtag.jobs.storage import retention
from qtag.jobs.suggest import suggest
from qtag.jobs.tag import tag
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import EXPORTS

NIGHT = date(2030, 1, 1)
DAMAGES = {
    "removed": Path.unlink,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
}


@pytest.fixture(scope="module")
def original_store(create_job, finished_run, tmp_path_factory):
    """A store with every kind of file that a night writes."""
    job = create_job(shutil.copytree(finished_run.job.store.uri, tmp_path_factory.mktemp("damage") / "store"))
    verdict = {"question_id": "3", "tag_id": "t1", "verdict": "reject"}
    ingest_rows(job, [{"id": "new", "title": "camera", "tags": ["t1"]}, {"id": "bad", "title": ""}], feedback=[verdict])
    tag(job, NIGHT)
    evaluate_night(job, NIGHT)
    return Path(job.store.uri)


def list_files(store):
    return {path.relative_to(store) for path in store.rglob("*") if path.is_file()}


def list_expired(job):
    cutoff, store = datetime.now(UTC) + timedelta(days=30), job.store
    return {
        *retention.find_expired_exports(store, cutoff, 2),
        *retention.find_expired_models(store, job.registry, cutoff, 1),
        *retention.find_expired_datasets(store, cutoff, 1),
        *retention.find_expired_seen_keys(store, cutoff),
    }


def list_tables(job):
    return [table for table in vars(job.tables).values() if isinstance(table, StoreTable)]


READERS = [
    lambda job: list_models(job).format_text(),
    lambda job: suggest(job, "camera"),
    lambda job: collect_report_data(job.store, job.registry),
    lambda job: job.store.open_latest_dataset().context,
    lambda job: [table.read_version() for table in list_tables(job)],
]


@pytest.mark.parametrize("damage", DAMAGES)
def test_any_damaged_file_gives_a_result_or_a_remedy_and_expires_nothing(original_store, create_job, tmp_path, damage):
    store = Path(shutil.copytree(original_store, tmp_path / "store"))
    paths, refused_paths = list_files(store), set()
    for path in sorted(paths):
        DAMAGES[damage](store / path)
        for read in (*READERS, list_expired):
            try:
                result = read(create_job(store))
            except QtagError as error:
                assert re.search("Run `|Copy |Restore ", str(error)), (path, error)
                refused_paths.add(path)
            else:
                assert read is not list_expired or not result, path
        assert list_files(store) >= paths - {path}, path
        shutil.copy2(original_store / path, store / path)
    assert len(paths) > 100 and Path("registry.json") in refused_paths


def follow_remedy(job, message, site, tmp_path):
    if match := re.search(r"Copy (.*) over it", message):
        shutil.copy(match[1], job.store.registry_file)
    elif match := re.search(r"remove the directory (\S+/tables/\w+)", message):
        shutil.rmtree(match[1])
        if "the site's files" in message:
            ingest(job, Inputs(*([path] for path in site.write_files(tmp_path))))
    elif "`qtag train` and `qtag promote`" in message:
        train_version(job, "naive-bayes")
        assert promote(job).promoted
    else:
        {"prepare": prepare, "tag": tag}[re.search(r"Run `qtag (\w+)`", message)[1]](job)


def publish_and_read(job):
    tag(job)
    tables = {name: read_export(job.store.uri, name) for name in EXPORTS}
    assert len(tables["predictions"]) == 5 * len(tables["questions"]) >= 5 * 1500
    assert len(tables["question_tags"]) > 1500


def train_and_evaluate(job):
    assert evaluate(job, train_version(job, "naive-bayes")).questions == 300


def evaluate_live(job):
    assert evaluate(job, "live").questions == 300


def suggest_tags(job):
    assert len(suggest(job, "camera").tags) == 5


# The Spark commands take seconds each, so they run on one file of each kind.
@pytest.mark.parametrize(
    ("pattern", "damage", "command"),
    [
        ("store.json", "truncated", publish_and_read),
        ("registry.json", "truncated", publish_and_read),
        ("tables/questions/_delta_log/*.json", "removed", publish_and_read),
        ("tables/tags/*.parquet", "truncated", publish_and_read),
        ("tables/feedback/.*.crc", "truncated", publish_and_read),
        ("tables/predictions/_delta_log/*.json", "truncated", publish_and_read),
        ("tables/predictions/_inventory.json", "truncated", publish_and_read),
        ("exports/LATEST", "truncated", publish_and_read),
        ("exports/*/export.json", "truncated", publish_and_read),
        ("exports/*/predictions/*.parquet", "truncated", publish_and_read),
        ("models/*/manifest.json", "removed", publish_and_read),
        ("models/*/vocabulary.parquet", "truncated", publish_and_read),
        ("catalogues/*", "truncated", suggest_tags),
        ("datasets/LATEST", "truncated", prepare),
        ("datasets/*/vocabulary.parquet", "removed", train_and_evaluate),
        ("seen/*/*.parquet", "truncated", evaluate_live),
    ],
)
def test_command_succeeds_at_once_or_after_its_remedy(
    original_store, create_job, site, tmp_path, pattern, damage, command
):
    store = Path(shutil.copytree(original_store, tmp_path / "store"))
    DAMAGES[damage](max(store.glob(pattern)))
    try:
        command(create_job(store))
    except QtagError as error:
        follow_remedy(create_job(store), str(error), site, tmp_path)
        command(create_job(store))
    for directory in ("exports", "models", "datasets"):
        assert all((store / directory / path.name).exists() for path in (original_store / directory).iterdir())


def test_imported_model_is_not_evaluated_on_its_training_questions(live_job, job, site, tmp_path):
    version = live_job.registry.get_live_version()
    questions, tags = site.write_files(tmp_path)
    ingest(job, Inputs([questions], [tags]))
    ingest_rows(job, [{"id": str(index), "split": "test"} for index in range(200)])
    shutil.copytree(live_job.store.models / version, job.store.models / version)
    assert evaluate(job).questions == 300
    shutil.rmtree(job.store.get_model_seen_keys(version))
    with pytest.raises(QtagError, match="cannot be excluded"):
        evaluate(job)
