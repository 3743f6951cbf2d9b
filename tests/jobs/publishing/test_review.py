from job_support import ingest_rows
from support import read_export

from qtag.jobs.tag import tag


def test_review_tables_find_planted_errors_and_follow_merges(live_job):
    title = "camera camera camera: which camera?"
    questions = [{"id": "wrong", "title": title, "tags": ["t22"]}, {"id": "merged", "title": title, "tags": ["old"]}]
    ingest_rows(live_job, questions, [{"id": "twin", "name": "Cameras"}, {"id": "old", "merged_into": "t1"}])
    tag(live_job)
    review = read_export(live_job.store.uri, "review_questions")
    findings = set(zip(review.question_id, review.tag_id, review.finding, strict=True))
    assert findings >= {("wrong", "t22", "doubted"), ("wrong", "t1", "missing")}
    assert ("merged", "t1", "missing") not in findings
    duplicates = read_export(live_job.store.uri, "review_tags")
    assert ["t1", "twin", "same name"] in duplicates.iloc[:, :3].to_numpy().tolist()
