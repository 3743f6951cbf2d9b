from datetime import date

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import DATA, QUICK_SETTINGS, needs_data, read_export

from qtag.jobs.graph import describe_graph
from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.prepare import prepare
from qtag.jobs.promote import promote
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.tag import tag
from qtag.jobs.train import train
from qtag.model.runtime.runner import Runner
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import QtagError

pytestmark = needs_data
FORMATS = DATA / "formats"


@pytest.mark.parametrize(
    ("questions", "labels", "count", "title", "names"),
    [
        ("se-dump-angle", None, 164, None, None),
        ("se-dump-pipe", None, 148, None, None),
        ("sede-csv", None, 352, "Faster HashMap for sequential keys", {"rust"}),
        ("bigquery-csv/posts_questions.csv", None, 100, "az acr login raises", {"azure-container-registry"}),
        ("facebook-recruiting-iii", None, 93, "How to check if an uploaded file", {"php", "image-processing"}),
        (
            "stacksample/Questions.csv",
            "stacksample/Tags.csv",
            4,
            "SQLStatement.execute()",
            {"flex", "actionscript-3", "air"},
        ),
        ("se-api-json", None, 100, "Can we make 1 == 2 true?", {"python", "cpython", "python-internals"}),
        ("fasttext", None, 5001, "How much does potato starch", {"sauce", "cheese"}),
    ],
)
def test_each_sample_loads_without_flags(job, questions, labels, count, title, names):
    result = ingest(job, Inputs([str(FORMATS / questions)], labels=[str(FORMATS / labels)] if labels else []))
    assert (
        result.read,
        result.questions + result.superseded,
        result.rejected,
        result.unknown_labels,
    ) == (count, count, 0, 0)
    rows, tags = (
        job.tables.read_questions().rows.toArrow().to_pylist(),
        {tag.tag_id: tag for tag in job.tables.read_catalogue().tags},
    )
    assert not any("&#39;" in row["title"] for row in rows)
    row = next(row for row in rows if (row["title"].startswith(title) if title else row["question_id"] == "1"))
    assert {tags[tag_id].name for tag_id in row["tag_ids"]} >= (names or {"discussion"})
    if not title:
        assert row["created_at"].year < 2013 and any(tag.description for tag in tags.values())


def test_unknown_labels_are_refused(job):
    with pytest.raises(QtagError, match=r"--unknown-labels add\|drop"):
        ingest(
            job, Inputs([str(FORMATS / "bigquery-csv/posts_questions.csv")], [str(FORMATS / "bigquery-csv/tags.csv")])
        )


def test_graph_statistics_match_the_papers_table_1(job):
    contest = FORMATS / "zhihu-cup-2017"
    ingest(
        job,
        Inputs(tags=[str(contest / "topic_info.txt.gz")], labels=[str(contest / "question_topic_train_set.head.txt")]),
    )
    expected = {"tags": 1999, "edges": 2655, "internal": 831, "leaves": 1168, "max_depth": 15, "mean_depth": 5.16}
    expected |= {"labelled_questions": 10_000, "labels": 23_783, "completed_labels": 26_511}
    figures = describe_graph(job).to_json()
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=0.005)


def test_full_zhihu_graph_prepares(job):
    ingest(job, Inputs(tags=[str(DATA / "zhihu-dag-2017/tags.parquet")]))
    figures = prepare(job).statistics["graph"]
    assert (figures["tags"], figures["edges"], figures["max_depth"]) == (37_054, 57_393, 24)


def test_twelve_monthly_runs_equal_one_full_run(job, tmp_path):
    questions, tags = (
        pq.read_table(DATA / "se-physics-titles/questions.parquet"),
        [str(DATA / "se-physics-titles/tags.parquet")],
    )
    year = questions.filter(pc.year(questions["created_at"]).to_numpy() == 2012)
    job.settings = QUICK_SETTINGS.with_overrides({"train.epochs": 1})
    for month in range(1, 13):
        pq.write_table(
            year.filter(pc.month(year["created_at"]).to_numpy() == month), tmp_path / f"month-{month}.parquet"
        )
        new = ingest(job, Inputs([str(tmp_path / f"month-{month}.parquet")], tags if month == 1 else [])).new
        if retrains := month % 4 == 1:
            prepare(job)
            train(job, Runner())
            retrains = promote(job).promoted
            job.settings = job.settings.with_overrides({"train.warm_start": "live"})
        result = tag(job, date(2012, month, 28))
        assert result.tagged + result.skipped >= (result.questions if retrains else new)
        assert retrains or result.tagged <= new
    assert "earlier" in [model.status for model in job.registry.list_models()]

    control_job, version = JobContext(str(tmp_path / "once"), QUICK_SETTINGS), job.registry.get_live_version()
    ingest(control_job, Inputs([str(tmp_path / "month-*.parquet")], tags))
    TrainedModel.open(job.store.models / version).save(control_job.store.models / version)
    promote(control_job)
    assert tag(control_job).questions == len(year)
    replayed, expected = (
        read_export(each.store.uri, "predictions")
        .drop(columns="tagged_on")
        .sort_values(["question_id", "rank"], ignore_index=True)
        for each in (job, control_job)
    )
    pd.testing.assert_frame_equal(replayed, expected, atol=1e-4, rtol=0)
