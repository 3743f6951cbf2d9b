from pathlib import Path

from support import write_jsonl

from qtag.jobs.ingestion.inputs import Inputs, open_inputs
from qtag.jobs.ingestion.plan import QuestionCounts, plan_ingest


def test_plan_combines_questions_and_labels_without_writing(job, tmp_path):
    questions = [{"id": 1, "title": "a", "tags": ["wok"]}, {"id": 2, "title": "b"}, {"id": 3, "title": ""}]
    labels = [{"id": 2, "tag": "wok"}, {"id": 2, "tag": "pan"}, {"id": 4, "tag": "pan"}]
    inputs = Inputs(
        questions=[write_jsonl(tmp_path / "questions.jsonl", questions)],
        tags=[write_jsonl(tmp_path / "tags.jsonl", [{"id": "pan", "name": "wok"}, {"id": "x", "retired": "maybe"}])],
        labels=[write_jsonl(tmp_path / "labels.jsonl", labels)],
        unknown_labels="add",
    )
    with plan_ingest(job, inputs, open_inputs(inputs)) as plan:
        tag_ids = {row.question_id: row.tag_ids for row in plan.changed_questions.collect()}
        assert {row.reason for row in plan.rejects.collect()} == {"no text", "unparsable retired"}
    # Question labels match by name and label rows by id, where `wok` is still its tag's name.
    assert tag_ids == {"1": ["pan"], "2": ["pan"], "4": ["pan"]}
    assert (plan.catalogue.ids, plan.changed_tag_count) == (["pan"], 1)
    assert plan.question_counts == QuestionCounts(
        read=4, stored=3, superseded=0, not_sampled=0, new=3, updated=0, unchanged=0, deleted=0
    )
    assert plan.reject_counts == {"no text": 1, "unparsable retired": 1}
    assert plan.tag_row_counts == {"read": 2, "rejected": 1}
    assert not Path(job.store.uri).exists()
