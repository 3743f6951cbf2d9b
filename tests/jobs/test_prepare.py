from job_support import ingest_rows

from qtag.jobs.prepare import prepare
from qtag.model.data.dataset import Dataset


def test_spark_dataset_equals_in_process_dataset(finished_run, dataset):
    result = finished_run.result.prepare
    spark_dataset = Dataset.open(result.folder)
    assert spark_dataset.context.vocabulary.table.equals(dataset.context.vocabulary.table)
    assert (spark_dataset.count_rows(), spark_dataset.count_rows("validation")) == (1050, 150)
    assert result.statistics["completed_labels"] > result.statistics["labels"]


def test_dataset_is_rebuilt_only_after_a_change(live_job, finished_run):
    assert prepare(live_job).dataset == finished_run.result.prepare.dataset
    ingest_rows(live_job, [{"id": "4", "deleted": True}])
    statistics = prepare(live_job).statistics
    assert (statistics["labelled_questions"], statistics["splits"]["train"]) == (1499, 1049)
