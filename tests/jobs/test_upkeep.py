from datetime import UTC, datetime, timedelta

import pytest
from job_support import override_settings, train_version

from qtag.jobs.runtime.writer import Lease
from qtag.jobs.tag import tag
from qtag.jobs.upkeep import run_upkeep
from qtag.schemas.errors import BusyError


def test_upkeep_keeps_the_rows_and_the_live_model(live_job):
    rows_before = live_job.tables.read_questions().rows.orderBy("question_id").collect()
    live_version = live_job.registry.get_live_version()
    older_version, newest_version = (train_version(live_job, "matching") for _ in range(2))
    override_settings(live_job, retention__models=1)
    result = run_upkeep(live_job, datetime.now(UTC) + timedelta(days=30))
    assert (result.compacted, result.removed_models) == (
        ["questions", "tags", "predictions", "pushed_tags"],
        [older_version],
    )
    assert live_job.store.list_model_versions() == [live_version, newest_version]
    assert live_job.tables.read_questions().rows.orderBy("question_id").collect() == rows_before
    assert tag(live_job).unchanged == len(rows_before)


def test_busy_error_while_another_job_holds_a_lease(live_job, create_job):
    with create_job(live_job.store.uri).hold_leases(Lease.TABLES), pytest.raises(BusyError):
        run_upkeep(live_job)
