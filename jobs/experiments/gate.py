"""Scores a candidate and the live model on the promotion gate's questions."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.experiments.held_out import convert_to_ranking, filter_labelled, rank_tags, select_held_out
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.runner import sum_over_batches
from qtag.jobs.spark.splits import hash_to_fraction
from qtag.jobs.storage.registry import VerifiedRelease
from qtag.model.evaluation.gate import GateComparison, GatePredictions, compare_predictions
from qtag.model.numeric.ragged import Ragged, compute_offsets
from qtag.model.numeric.ranking import Ranking
from qtag.schemas.errors import NoTestQuestionsError

_MAX_QUESTIONS = 100_000


def _score_sample(job: JobContext, sample: DataFrame, verified: VerifiedRelease) -> tuple[GatePredictions, Ragged]:
    catalogue = verified.catalogue

    def convert_batch(batch: pa.RecordBatch) -> list[tuple[Ranking, Ragged]]:
        batch, labels = filter_labelled(batch, catalogue)
        return [(convert_to_ranking(batch["scored"], catalogue), labels)]

    rows = sample.where(~F.col("is_copy")).select(
        "tag_ids", rank_tags(job, verified.release.model_version, catalogue).alias("scored")
    )
    parts = sum_over_batches(rows, convert_batch) or []
    if not any(labels.row_count for _, labels in parts):
        raise NoTestQuestionsError(
            "There is no held-out question to compare it on. Ingest more labelled questions, or some with split = 'test'."
        )
    ranking = Ranking.concatenate([ranking for ranking, _ in parts])
    labels = Ragged(
        np.concatenate([labels.values for _, labels in parts]),
        compute_offsets(np.concatenate([labels.lengths for _, labels in parts])),
    )
    return GatePredictions(ranking.tags, verified.predictor.build_policy(catalogue).accept(ranking)), labels


def compare_with_live(job: JobContext, candidate: VerifiedRelease, live: VerifiedRelease) -> tuple[GateComparison, int]:
    """Compare on one half of the test split, by hash, and count the copies that are excluded from it.

    Raise NoTestQuestionsError if it is empty or cannot be selected.
    """
    held_out = select_held_out(job, [live.release.model_version, candidate.release.model_version])
    sample = held_out.where(hash_to_fraction("half") < 0.5).orderBy("key").limit(_MAX_QUESTIONS)
    # Persisted in one order, so that the two models' rows pair up.
    sample = sample.repartition(job.spark.sparkContext.defaultParallelism, "key").sortWithinPartitions("key").persist()
    try:
        candidate_predictions, labels = _score_sample(job, sample, candidate)
        live_predictions, _ = _score_sample(job, sample, live)
        copy_count = sample.where("is_copy").count()
    finally:
        sample.unpersist()
    return compare_predictions(candidate_predictions, live_predictions, labels, candidate.catalogue), copy_count
