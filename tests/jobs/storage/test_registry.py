import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from job_support import train_version

from qtag.jobs.promote import promote
from qtag.jobs.upkeep import run_upkeep
from qtag.model.release import read_release_catalogue
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import ScoringSettings


@pytest.fixture
def catalogue(live_job):
    return read_release_catalogue(live_job.store, live_job.registry.get_live_release())


def publish_settings(registry, catalogue, **values):
    registry.mark_published(registry.build_release(registry.get_live_version(), catalogue, ScoringSettings(**values)))
    return registry.get_live_release().scoring


def test_scoring_settings_hold_through_a_rename_until_they_are_changed(live_job, catalogue):
    registry = live_job.registry
    publish_settings(registry, catalogue, blocked_tags=["camera"], tag_thresholds={"t2": 0.9}, max_accepted=1)
    renamed = [replace(tag, name="photography") if tag.tag_id == "t1" else tag for tag in catalogue.tags]
    catalogue = Catalogue([*renamed, Tag("reused", "camera")])
    scoring = publish_settings(registry, catalogue, tag_thresholds={"t3": 0.8})
    assert (scoring.blocked_tags, scoring.tag_thresholds, scoring.max_accepted) == (["t1"], {"t2": 0.9, "t3": 0.8}, 1)
    scoring = publish_settings(registry, catalogue, blocked_tags=[], tag_thresholds={"t2": "none"}, max_accepted="none")
    assert (scoring.blocked_tags, scoring.tag_thresholds, scoring.max_accepted) == ([], {"t3": 0.8}, None)


def test_interrupted_rollback_keeps_its_target_through_a_publication(live_job, catalogue):
    registry, versions = live_job.registry, [train_version(live_job, "matching") for _ in range(2)]
    for version in versions:
        registry.promote(registry.build_release(version, catalogue, ScoringSettings()))
    registry.begin_rollback(catalogue, ScoringSettings())
    publish_settings(registry, catalogue)
    barred_version, target = registry.begin_rollback(catalogue, ScoringSettings())
    assert [target.release.model_version, barred_version] == versions
    registry.finish_rollback()
    assert registry.get_rollback_target() == live_job.store.list_model_versions()[0]


def test_missing_registry_is_refused_until_its_backup_is_copied(live_job, catalogue):
    store, scoring = live_job.store, publish_settings(live_job.registry, catalogue, blocked_tags=["t2"])
    Path(store.registry_file).unlink()
    for command in (run_upkeep, promote):
        with pytest.raises(QtagError, match=r"registry\.json is missing.*Copy .*registry\.backup\.json"):
            command(live_job)
    shutil.copy(store.registry_backup_file, store.registry_file)
    assert live_job.registry.get_live_release().scoring == scoring
