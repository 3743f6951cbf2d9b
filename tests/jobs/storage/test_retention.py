import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from job_support import train_version

from qtag.jobs.storage.retention import (
    find_expired_exports,
    find_expired_models,
    find_expired_seen_keys,
    remove_versions,
)
from qtag.model.release import read_release_catalogue
from qtag.model.store_layout import Retention
from qtag.schemas.settings import ScoringSettings
from qtag.schemas.versions import generate_version

FUTURE = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture
def replaced_export_id(live_job):
    store = live_job.store
    first_id, second_id = store.read_latest(store.exports), generate_version()
    shutil.copytree(store.exports / first_id, store.exports / second_id)
    store.write_latest(store.exports, second_id)
    return first_id


def test_every_entry_of_a_store_is_declared(finished_run):
    store = finished_run.job.store
    assert {path.name for path in Path(store.uri).iterdir()} <= {artifact.name for artifact in store.list_artifacts()}


def test_export_expires_by_the_time_of_its_replacement(live_job, replaced_export_id):
    assert find_expired_exports(live_job.store, datetime.now(UTC) - timedelta(seconds=2), 1) == []
    assert find_expired_exports(live_job.store, FUTURE, 2) == []
    assert find_expired_exports(live_job.store, FUTURE, 1) == [replaced_export_id]


@pytest.mark.parametrize("content", [None, "", "2027", "20270101-000000-000000"])
def test_no_export_expires_without_an_intact_pointer(live_job, replaced_export_id, content):
    pointer = Path(live_job.store.exports, "LATEST")
    pointer.unlink() if content is None else pointer.write_text(content)
    assert find_expired_exports(live_job.store, FUTURE, 1) == []


def test_users_directories_never_expire(live_job, replaced_export_id):
    for name in ("20200101-for-finance", "20200101-000000-000000", replaced_export_id):
        Path(live_job.store.exports, name).mkdir(exist_ok=True)
        Path(live_job.store.exports, name, "notes.txt").touch()
    assert find_expired_exports(live_job.store, FUTURE, 1) == []


def test_seen_keys_of_a_damaged_model_do_not_expire(live_job):
    store = live_job.store
    shutil.rmtree(store.datasets)
    model_directory = store.models / live_job.registry.get_live_version()
    Path(model_directory, "manifest.json").write_text("{")
    assert find_expired_seen_keys(store, FUTURE) == []
    shutil.rmtree(model_directory)
    assert len(find_expired_seen_keys(store, FUTURE)) == 1


def test_expired_model_is_removed_with_its_evaluation(live_job):
    store, registry = live_job.store, live_job.registry
    catalogue, first_version = read_release_catalogue(store, registry.get_live_release()), registry.get_live_version()
    for expected in ([], [first_version]):  # at first, rollback still needs it
        registry.promote(registry.build_release(train_version(live_job, "matching"), catalogue, ScoringSettings()))
        assert find_expired_models(store, registry, FUTURE, 1) == expected
    assert Path(store.evaluations, first_version).is_dir()
    remove_versions(store, Retention.MODEL, [first_version])
    assert not list(Path(store.uri).glob(f"*/{first_version}")) and len(store.list_model_versions()) == 2
