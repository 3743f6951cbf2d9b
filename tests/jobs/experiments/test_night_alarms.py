from datetime import date

from qtag.jobs.experiments.night_alarms import sum_volumes
from qtag.model.evaluation.alarms import NightVolume


def build_result(day, questions, new, removed, added_count, release_changed=False):
    counts = {"questions": questions, "new": new, "removed": removed, "changes": {"add": added_count, "remove": 1}}
    return {"date": day, "release_changed": release_changed, **counts}


def test_volumes_add_up_runs_and_skip_release_changes_and_format_1_records():
    results = [
        build_result("2030-01-02", 113, 3, 0, 500, release_changed=True),
        build_result("2030-01-02", 110, 12, 2, 20),
        build_result("2030-01-01", 100, 100, 0, 150, release_changed=True),
        {"questions": 50, "tagged": 50},
    ]
    assert sum_volumes(results) == {
        date(2030, 1, 2): NightVolume(15, 2, 21, 100),
        date(2030, 1, 1): NightVolume(100, 0, None, 0),
    }
