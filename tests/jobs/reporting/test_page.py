from datetime import date
from pathlib import Path

import pyarrow as pa
from support import MARKUP

from qtag.jobs.report import write_report
from qtag.model.runtime import files
from qtag.schemas.tables import METRICS


def test_report_describes_the_latest_night_of_the_live_model(live_job):
    def render_night(day, version=None, **figures):
        row = {"date": date(2030, 1, day), "model_version": version or live_job.registry.get_live_version(), **figures}
        uri = live_job.store.get_nightly_metrics_file(row["date"], row["model_version"])
        files.write_table(uri, pa.Table.from_pylist([row], METRICS))
        return Path(write_report(live_job).report).read_text()

    alarms = [{"kind": "accuracy", "message": MARKUP}]
    page = render_night(1, new_questions=40, questions=40, f_rank=0, f_rank_interval=[0, 0.02], alarms=alarms)
    assert "accuracy:</b> &lt;script&gt;" in page.partition("<h1>")[0]
    assert "F_rank was 0.000 (0.000 to 0.020) on 40 new questions, against" in page
    render_night(2, new_questions=0, questions=0, alarms=[])
    page = render_night(2, "9-candidate", new_questions=0, questions=0, alarms=alarms)
    assert 'id="alarms"' not in page and "2030-01-02 had no labelled new question" in page
