"""Measures a model on the questions that were new on one night, and on a reference sample for drift."""

import datetime
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.experiments.held_out import convert_to_ranking, filter_labelled, rank_tags, read_ground_truth
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.runner import sum_over_batches
from qtag.jobs.spark.seen_keys import mark_copies, read_seen_keys, select_fitted
from qtag.jobs.spark.splits import add_split_and_key, has_text
from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.nightly import AccuracyCounts, TextCounts
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.manifest import ModelManifest
from qtag.schemas.settings import DatasetSettings
from qtag.schemas.tables import SCORED

_MAX_REFERENCE_QUESTIONS = 2000
_SCORED_ROWS = pa.schema(
    {
        **dict.fromkeys(("is_reference", "is_held_out", "is_copy"), pa.bool_()),
        "tag_ids": pa.list_(pa.string()),
        "scored": pa.struct(SCORED),
    }
)


@dataclass(frozen=True)
class NightMeasurement:
    accuracy: AccuracyCounts
    text: TextCounts
    reference_text: TextCounts
    copy_count: int

    def __add__(self, other: NightMeasurement) -> NightMeasurement:
        return NightMeasurement(
            self.accuracy + other.accuracy,
            self.text + other.text,
            self.reference_text + other.reference_text,
            self.copy_count + other.copy_count,
        )


def _select_questions(job: JobContext, date: datetime.date, manifest: ModelManifest, notes: list[str]) -> DataFrame:
    """Return the night's questions, followed by a sample of the model's validation questions."""
    settings = DatasetSettings.model_validate(manifest.settings["dataset"])
    questions = add_split_and_key(read_ground_truth(job, settings), settings)
    arrivals = job.tables.arrivals.read_snapshot().rows.where(F.col("date") == F.lit(date))
    night = questions.join(arrivals, "question_id", "left_semi")
    reference = questions.where(F.col("split") == "validation")
    if (seen_keys := read_seen_keys(job.spark, job.store, manifest.seen_datasets)) is None:
        notes.append(
            "The record of the model's training questions (seen/) is missing or truncated, so the metrics may include "
            "some of them."
        )
        night = night.withColumns({"is_held_out": has_text(), "is_copy": F.lit(False)})
        reference = reference.join(arrivals, "question_id", "left_anti")
    else:
        fitted = select_fitted(seen_keys).select("key").distinct().withColumn("is_fitted", F.lit(True))
        night = night.join(fitted, "key", "left").withColumn("is_held_out", has_text() & F.col("is_fitted").isNull())
        night = mark_copies(night, seen_keys, job.tables.read_questions().rows)
        reference = reference.join(select_fitted(seen_keys), "key", "left_semi")
    columns = ("key", "title", "description", "tag_ids")
    reference = reference.orderBy("key").limit(_MAX_REFERENCE_QUESTIONS)
    rows = night.select(*columns, "is_held_out", "is_copy", F.lit(False).alias("is_reference")).union(
        reference.select(*columns, F.lit(False), F.lit(False), F.lit(True))
    )
    return rows.repartition(job.spark.sparkContext.defaultParallelism, "key")


def measure_night(
    job: JobContext,
    date: datetime.date,
    manifest: ModelManifest,
    catalogue: Catalogue,
    policy: AcceptancePolicy,
    notes: list[str],
) -> NightMeasurement:
    """Score the questions again, so that the figures are those of this model, whichever one tagged them."""

    def count_text(batch: pa.RecordBatch) -> TextCounts:
        scored = batch["scored"]
        word_counts, unknown_word_counts = (np.array(scored.field(name)) for name in ("words", "unknown_words"))
        return TextCounts.from_ranking(convert_to_ranking(scored, catalogue), word_counts, unknown_word_counts, policy)

    def measure_batch(batch: pa.RecordBatch) -> NightMeasurement:
        held_out, _ = filter_labelled(batch.filter(batch["is_held_out"]), catalogue)
        labelled, labels = filter_labelled(held_out.filter(pc.invert(held_out["is_copy"])), catalogue)
        ranking, is_reference = convert_to_ranking(labelled["scored"], catalogue), np.array(batch["is_reference"], bool)
        return NightMeasurement(
            AccuracyCounts.from_ranking(ranking, labels, policy, len(catalogue)),
            count_text(batch.filter(~is_reference)),
            count_text(batch.filter(is_reference)),
            len(held_out) - len(labelled),
        )

    rows = _select_questions(job, date, manifest, notes).withColumn(
        "scored", rank_tags(job, manifest.version, catalogue)
    )
    measurement = sum_over_batches(rows.select(_SCORED_ROWS.names), measure_batch)
    return measurement or measure_batch(pa.RecordBatch.from_pylist([], _SCORED_ROWS))
