"""Measures the live model on a user's own labelled files. It writes nothing to the store."""

from collections import Counter
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.experiments.evaluation import Measurement, measure_accuracy
from qtag.jobs.experiments.held_out import rank_tags, require_seen_keys
from qtag.jobs.ingestion.inputs import Inputs, open_inputs
from qtag.jobs.ingestion.plan import persist_frames, validate_questions
from qtag.jobs.ingestion.question_files import IncomingQuestions, read_question_files
from qtag.jobs.ingestion.relabeling import UnknownLabelPolicy
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.seen_keys import mark_copies
from qtag.jobs.spark.splits import compute_key, has_text
from qtag.model.release import open_release, read_release_catalogue
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.errors import QtagError
from qtag.schemas.manifest import Release

_MAX_UNKNOWN_LABEL_SHARE = 0.5


class FileMeasurement(NamedTuple):
    measurement: Measurement
    threshold: float | None
    incoming: IncomingQuestions
    unknown_label_count: int


def _count_unknown_labels(questions: DataFrame, incoming: IncomingQuestions, catalogue: Catalogue) -> int:
    """Raise QtagError if most labels are of tags that reading the files added to `catalogue`."""
    added_names = {tag.tag_id: tag.name for tag in incoming.catalogue.tags if tag.tag_id not in catalogue.index_by_id}
    if not added_names:
        return 0
    counts = Counter[str](dict(questions.select(F.explode("tag_ids").alias("id")).groupBy("id").count().collect()))
    unknown_count = sum(counts[tag_id] for tag_id in added_names)
    if unknown_count > _MAX_UNKNOWN_LABEL_SHARE * counts.total():
        examples = ", ".join(repr(name[:40]) for name in list(added_names.values())[:3])
        raise QtagError(
            f"{incoming.source_name}: {unknown_count:,} of {counts.total():,} labels match no live tag, such as "
            f"{examples}. Check --store, --column tag_ids=NAME and --label-separator."
        )
    return unknown_count


def measure_files(job: JobContext, release: Release, inputs: Inputs) -> FileMeasurement:
    """A label that matches no tag counts as a miss. The ids may be another system's, so only text identifies a copy."""
    sources, predictor = open_inputs(inputs), open_release(job.store, release)
    catalogue = read_release_catalogue(job.store, release)
    seen_keys = require_seen_keys(job, predictor.model.manifest.seen_datasets)
    stored = job.tables.questions.read_snapshot().rows
    with persist_frames() as persist:
        policy = UnknownLabelPolicy("add", max_share=1)
        incoming = read_question_files(stored, inputs, sources, catalogue, policy, persist)
        validate_questions(incoming, False, job.settings.ingest.max_rejected_share)
        assert incoming.rows is not None
        questions = incoming.rows.where(~F.col("deleted") & has_text() & (F.size("tag_ids") > 0))
        unknown_label_count = _count_unknown_labels(questions, incoming, catalogue)
        measurement = measure_accuracy(
            mark_copies(questions.withColumn("key", compute_key()), seen_keys, stored),
            rank_tags(job, release.model_version, catalogue),
            incoming.catalogue,
            predictor.build_policy(incoming.catalogue),
            "Pass a file with other questions, and name its labels with --column tag_ids=NAME.",
        )
    return FileMeasurement(measurement, predictor.threshold, incoming, unknown_label_count)
