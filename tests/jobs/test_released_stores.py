"""`released/format-1.tar.xz` is a synthetic store that commit 59a241b wrote. Never regenerate it.

A `linear` model is live over an earlier `blend`. Question 10 is deleted, one row was rejected, and tag t2 is blocked.
"""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from job_support import ingest_rows
from support import read_export

from qtag.jobs.report import write_report
from qtag.jobs.rollback import rollback
from qtag.jobs.tag import tag
from qtag.model import load


@pytest.fixture
def expected(tmp_path):
    """Unpack the store into `tmp_path`, and return what 59a241b suggested with it."""
    shutil.unpack_archive(Path(__file__).with_name("released") / "format-1.tar.xz", tmp_path)
    return json.loads((tmp_path / "suggestions.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["live", "blend", "linear"])
def test_format_1_store_gives_the_same_suggestions(name, expected, tmp_path):
    path = tmp_path / "store" if name == "live" else tmp_path / "store/models" / expected[f"{name}_version"]
    suggestions = load(path).suggest_many(expected["questions"])
    actual = [{tag["tag_id"]: tag["score"] for tag in tags} for tags in suggestions]
    assert list(map(list, actual)) == list(map(list, expected[name]))
    assert actual == [pytest.approx(scores, abs=1e-4) for scores in expected[name]]


def test_format_1_store_supports_ingest_tag_rollback_and_report(expected, create_job, tmp_path):
    job = create_job(tmp_path / "store")
    assert [model.status for model in job.registry.list_models()] == ["earlier", "live"]
    result = ingest_rows(job, [{"id": "10", "title": "a backfill"}, {"id": "new", "title": "garden camera"}])
    assert (result.questions, result.new, result.superseded) == (401, 1, 1)
    assert job.tables.rejects.read_snapshot().rows.count() == 1
    tagged = tag(job)
    assert (tagged.tagged, tagged.unchanged, tagged.model_version) == (1, 400, expected["linear_version"])
    assert set(read_export(job.store.uri, "changes").question_id) <= {"new"}
    assert Counter(read_export(job.store.uri, "questions").split.dropna()) == {"train": 280, "validation": 40}

    assert rollback(job).barred == expected["linear_version"]
    predictions = read_export(job.store.uri, "predictions")
    assert set(predictions.model_version) == {expected["blend_version"]}
    assert predictions.question_id.nunique() == 401 and "10" not in set(predictions.question_id)
    assert "t2" not in set(predictions.tag_id)
    page = Path(write_report(job).report).read_text()
    assert f"Live model: blend {expected['blend_version']}" in page and "Signs of drift" in page
    cases = json.loads(Path(job.store.get_evaluation_paths(expected["blend_version"]).cases).read_text())
    assert len(cases) == 79 and not any("title" in case for case in cases), "the deleted question's case is dropped"
