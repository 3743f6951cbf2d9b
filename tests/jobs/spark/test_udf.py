import pytest
from support import read_export

from qtag.jobs import tag_questions
from qtag.model import load
from qtag.schemas.errors import QtagError


def test_udf_suggest_and_export_agree(finished_run, site, spark):
    store = finished_run.job.store.uri
    questions = site.questions.slice(0, 40).select(["question_id", "title", "description"])
    predictions, predictor = read_export(store, "predictions").sort_values("rank"), load(store)
    for row in tag_questions(spark.createDataFrame(questions), finished_run.result.train.folder).collect():
        exported = predictions[predictions.question_id == row.question_id]
        suggested = predictor.suggest(row.title, row.description)
        for field in ("tag_id", "tag_name", "accepted"):
            assert [tag[field] for tag in row.tags] == [tag[field] for tag in suggested] == exported[field].tolist()
        assert [tag["score"] for tag in suggested] == pytest.approx(exported.score.tolist(), abs=1e-4)


def test_missing_title_column_is_refused(finished_run, spark):
    with pytest.raises(QtagError, match="no column 'title'"):
        tag_questions(spark.range(1), finished_run.job.store.uri)
