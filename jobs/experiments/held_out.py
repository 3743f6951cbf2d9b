"""Selects the test questions that given models were not fitted on, and ranks tags for them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.distribution import distribute_release
from qtag.jobs.spark.labels import apply_ground_truth, resolve_label_ids
from qtag.jobs.spark.seen_keys import mark_copies, read_seen_keys, select_fitted
from qtag.jobs.spark.splits import has_text, select_labelled
from qtag.jobs.spark.udf import score_questions
from qtag.model.analysis.comparison import LabelledQuestions
from qtag.model.data.dataset import Dataset
from qtag.model.evaluation.metrics import EVALUATION_DEPTH
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.errors import NoTestQuestionsError
from qtag.schemas.manifest import Release
from qtag.schemas.settings import DatasetSettings, ScoringSettings


def read_ground_truth(job: JobContext, settings: DatasetSettings) -> DataFrame:
    """Return the questions, with the labels that a model trained with `settings` is measured against."""
    catalogue = job.tables.read_catalogue()
    questions = apply_ground_truth(job.tables.read_questions().rows, job.tables, catalogue)
    if not settings.drop_labels:
        return questions
    tag_ids = resolve_label_ids(catalogue, "tag_ids")
    return questions.withColumn("tag_ids", F.array_except(tag_ids, F.lit(settings.drop_labels)))


def require_seen_keys(job: JobContext, dataset_versions: Iterable[str]) -> DataFrame:
    if (seen_keys := read_seen_keys(job.spark, job.store, dataset_versions)) is None:
        raise NoTestQuestionsError(
            "The record of the model's training questions (seen/) is missing or truncated, so they cannot be excluded. "
            "Copy seen/ from the store that trained the model, or run `qtag prepare` and `qtag train`."
        )
    return seen_keys


def _select_unseen(job: JobContext, dataset_settings: dict[str, Any], dataset_versions: Iterable[str]) -> DataFrame:
    settings, seen_keys = DatasetSettings.model_validate(dataset_settings), require_seen_keys(job, dataset_versions)
    rows = select_labelled(read_ground_truth(job, settings), settings).where(has_text() & (F.col("split") == "test"))
    return mark_copies(
        rows.join(select_fitted(seen_keys), "key", "left_anti"), seen_keys, job.tables.read_questions().rows
    )


def select_held_out(job: JobContext, model_versions: Sequence[str]) -> DataFrame:
    """Return the test questions that none of the models was fitted on. The caller must exclude those with `is_copy`."""
    manifests = [job.store.read_model_manifest(version) for version in model_versions]
    dataset_versions = (*manifest.seen_datasets for manifest in manifests)
    rows = _select_unseen(job, manifests[0].settings["dataset"], dataset_versions)
    return rows.repartition(job.spark.sparkContext.defaultParallelism, "key")


def collect_test_questions(job: JobContext, dataset: Dataset, max_count: int) -> LabelledQuestions:
    """Return a fixed sample of the test questions that are outside `dataset`."""
    rows = _select_unseen(job, dataset.manifest.settings["dataset"], [dataset.manifest.version])
    table = (
        rows.where(~F.col("is_copy"))
        .orderBy("key")
        .limit(max_count)
        .select("title", "description", "tag_ids")
        .toArrow()
    )
    table, labels = filter_labelled(table, dataset.context.catalogue)
    return LabelledQuestions(table["title"].to_pylist(), table["description"].to_pylist(), labels)


def rank_tags(job: JobContext, model_version: str, catalogue: Catalogue) -> Column:
    """Return a SCORED column with EVALUATION_DEPTH tags, whatever the scoring settings are."""
    scoring = ScoringSettings(top_k=EVALUATION_DEPTH)
    release = Release(model_version=model_version, catalogue=job.store.save_catalogue(catalogue), scoring=scoring)
    return score_questions(distribute_release(job.spark, job.store, release))


def convert_to_ranking(scored: pa.StructArray, catalogue: Catalogue) -> Ranking:
    """Convert SCORED values to a ranking of width EVALUATION_DEPTH."""
    tags, offsets = catalogue.get_indices(scored.field("predicted_ids"))
    return Ranking(
        Ragged(tags - NO_TAG, offsets).to_padded(EVALUATION_DEPTH) + NO_TAG,  # the zero padding becomes NO_TAG
        Ragged(scored.field("scores").flatten().to_numpy(), offsets).to_padded(EVALUATION_DEPTH),
    )


def filter_labelled(batch: pa.RecordBatch, catalogue: Catalogue) -> tuple[pa.RecordBatch, Ragged]:
    """Return the questions that have at least one active label, and those labels."""
    labels = catalogue.resolve_labels(batch["tag_ids"])
    return batch.filter(labels.lengths > 0), labels.take_rows(np.flatnonzero(labels.lengths))
