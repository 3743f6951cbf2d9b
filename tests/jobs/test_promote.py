import shutil
from datetime import date

import pytest
from job_support import override_settings, train_version
from support import read_export

from qtag.jobs.models import list_models
from qtag.jobs.promote import promote
from qtag.jobs.rollback import rollback
from qtag.jobs.tag import tag
from qtag.model.runtime import files
from qtag.schemas.errors import QtagError


def test_gate_refuses_a_worse_model_and_rollback_bars_it(live_job):
    job, good_version = live_job, live_job.registry.get_live_version()
    with pytest.raises(QtagError, match="no earlier live model"):
        rollback(job)
    bad_version = train_version(job, "matching")
    verdict = promote(job, date=date(2030, 1, 1))
    assert not verdict.promoted and verdict.comparison.difference_interval[1] < 0
    assert 100 < verdict.comparison.questions < 200 and job.registry.get_live_version() == good_version
    assert files.read_json(f"{job.store.uri}/gate/2030-01-01.json")["promoted"] is False
    promote(job, force=True)
    tag(job)
    assert set(read_export(job.store.uri, "predictions").model_version) == {bad_version}
    assert rollback(job).barred == bad_version
    assert set(read_export(job.store.uri, "predictions").model_version) == {good_version}
    assert [row["status"] for row in list_models(job).to_json()] == ["live", "barred"]
    assert "barred" in promote(job).reason


def test_gate_holds_for_approval_and_refuses_what_it_cannot_show(live_job):
    job, good_version = live_job, live_job.registry.get_live_version()
    bad_version = train_version(job, "matching")
    promote(job, force=True)
    override_settings(job, gate__require_approval=True, scoring__target_precision=0.999)
    assert "highest target" in promote(job, good_version, approve=True).reason
    override_settings(job, scoring__target_precision="none")
    held = promote(job, good_version)
    assert not held.promoted and "--approve" in held.reason and job.registry.get_live_version() == bad_version
    assert held.to_json()["changed_share"] > 0.1
    assert promote(job, good_version, approve=True).promoted
    refused = promote(job, bad_version, approve=True)
    assert not refused.promoted and not refused.awaiting_approval and refused.to_json()["losing_tags"][0]["labels"] >= 5
    for directory in (job.store.seen_keys, *map(job.store.get_model_seen_keys, (good_version, bad_version))):
        shutil.rmtree(directory)
    verdict = promote(job, bad_version)
    assert not verdict.promoted and "seen/" in verdict.reason
