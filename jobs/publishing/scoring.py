"""Scores the questions whose stored predictions are stale."""

import datetime
from collections import Counter
from contextlib import suppress
from enum import StrEnum, auto
from itertools import compress

from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.distribution import distribute_release
from qtag.jobs.spark.udf import score_questions
from qtag.model.release import read_release_catalogue
from qtag.model.runtime.progress import log
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.errors import DamagedFileError
from qtag.schemas.manifest import Release

_MAX_BROADCAST_IDS = 500_000
_ROWS_PER_TASK = 250_000


class PredictionState(StrEnum):
    NEW = auto()
    STALE = auto()
    DELETED = auto()
    SKIPPED = auto()
    UNCHANGED = auto()


def get_utc_date() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def _list_inactive_ids(job: JobContext, catalogue: Catalogue) -> list[str]:
    """Return the tags that are retired or merged, and those that an undone ingest had added."""
    tag_ids = set(catalogue.ids)
    with suppress(DamagedFileError):
        tag_ids.update(read_release_catalogue(job.store, job.registry.get_live_release()).ids)
    return sorted(tag_ids - set(compress(catalogue.ids, catalogue.active)))


def classify_predictions(
    questions: DataFrame, predictions: DataFrame, release: Release, inactive_ids: list[str], rescore_all: bool
) -> DataFrame:
    """Return each question's id and PredictionState, as `question_id` and `state`."""
    is_current = F.lit(not rescore_all) & (F.col("scoring_key") == release.scoring_key)
    if inactive_ids:
        is_current &= ~F.exists("predicted_ids", lambda tag_id: tag_id.isin(inactive_ids))
    stored = predictions.select(
        "question_id",
        F.when(is_current, F.col("text_hash")).alias("scored_hash"),
        F.col("skip_reason").isNotNull().alias("is_skipped"),
    )
    state = (
        F.when(F.col("text_hash").isNull(), PredictionState.DELETED.value)
        .when(F.col("is_skipped").isNull(), PredictionState.NEW.value)
        .when(~F.col("text_hash").eqNullSafe(F.col("scored_hash")), PredictionState.STALE.value)
        .when(F.col("is_skipped"), PredictionState.SKIPPED.value)
        .otherwise(PredictionState.UNCHANGED.value)
    )
    joined = questions.select("question_id", "text_hash").join(stored, "question_id", "full")
    return joined.select("question_id", state.alias("state"))


def _score_rows(
    job: JobContext, questions: DataFrame, row_count: int, release: Release, date: datetime.date
) -> DataFrame:
    log.info("Tagging %s questions with %s", f"{row_count:,}", release.model_version)
    core_count = job.spark.sparkContext.defaultParallelism
    # Otherwise the table's files already divide the work evenly.
    if questions.rdd.getNumPartitions() % core_count or row_count < _MAX_BROADCAST_IDS:
        questions = questions.repartition(core_count * (1 + row_count // (core_count * _ROWS_PER_TASK)))
    scored = questions.select(
        "question_id",
        "text_hash",
        F.lit(release.scoring_key).alias("scoring_key"),
        F.lit(release.model_version).alias("model_version"),
        F.lit(date).alias("tagged_on"),
        score_questions(distribute_release(job.spark, job.store, release)).alias("scored"),
    )
    return scored.select("*", "scored.*").drop("scored")


def update_predictions(
    job: JobContext,
    questions: DataFrame,
    release: Release,
    catalogue: Catalogue,
    date: datetime.date | None,
    rescore_all: bool,
) -> Counter[PredictionState]:
    """Bring the predictions table up to date in one commit. Return how many questions were in each state."""
    table = job.tables.predictions
    try:
        # An initial load is not a night's arrivals unless it is given a date, and a rebuild never is.
        predictions, records_arrivals = table.read_snapshot().rows, table.exists() or date is not None
    except DamagedFileError:
        log.info("The predictions table is damaged, so every question is scored again")
        table.drop_table()
        predictions, records_arrivals = table.read_snapshot().rows, False
    date = date or get_utc_date()
    states = classify_predictions(questions, predictions, release, _list_inactive_ids(job, catalogue), rescore_all)
    states = states.persist(StorageLevel.DISK_ONLY)

    def select_ids(*selected: PredictionState) -> DataFrame:
        return states.where(F.col("state").isin(*(state.value for state in selected))).select("question_id")

    counts = Counter({PredictionState(state): count for state, count in states.groupBy("state").count().collect()})
    score_count, deleted_count = (
        counts[PredictionState.NEW] + counts[PredictionState.STALE],
        counts[PredictionState.DELETED],
    )
    # Before the predictions, so that a killed job loses none.
    if counts[PredictionState.NEW] and records_arrivals:
        job.tables.arrivals.append_rows(select_ids(PredictionState.NEW).withColumn("date", F.lit(date)))
    if score_count == counts.total() - deleted_count:
        table.overwrite_rows(_score_rows(job, questions, score_count, release, date))
    elif score_count or deleted_count:
        ids = select_ids(PredictionState.NEW, PredictionState.STALE)
        ids = F.broadcast(ids) if score_count < _MAX_BROADCAST_IDS else ids
        scored = _score_rows(job, questions.join(ids, "question_id", "left_semi"), score_count, release, date)
        rows = scored.unionByName(select_ids(PredictionState.DELETED), allowMissingColumns=True)
        rows = rows.persist(StorageLevel.DISK_ONLY)  # a MERGE reads its source twice
        table.upsert_rows(rows, delete_condition="new.scoring_key is null")
        rows.unpersist()
    states.unpersist()
    if not records_arrivals:
        counts[PredictionState.STALE] += counts.pop(PredictionState.NEW, 0)
    return counts
