"""Reads the feedback inputs of one ingest, and selects the verdicts that are not stored yet."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.ingestion.labels import count_label_names, match_labels
from qtag.jobs.ingestion.parsing import count_rows, parse_staged_feedback, select_rejects
from qtag.jobs.ingestion.readers.sources import Source
from qtag.jobs.ingestion.readers.spark_sources import load_readers
from qtag.jobs.ingestion.relabeling import replace_labels
from qtag.jobs.ingestion.staging import PersistFunction, stage_input
from qtag.jobs.ingestion.validation import check_rejected_share
from qtag.model.taxonomy.catalogue import NAME_PREFIX, Catalogue
from qtag.schemas.tables import VERDICTS

_VERDICT_KEY = ("question_id", "tag_id", "verdict", "updated_at")


@dataclass(frozen=True)
class IncomingFeedback:
    """The defaults describe an ingest without feedback."""

    new_rows: DataFrame | None = None  # without `ingest_id`; None if there are none
    verdict_counts: dict[str, int] = field(default_factory=dict)  # the result's `verdicts`
    rejects: list[DataFrame] = field(default_factory=list)
    reject_counts: Counter[str] = field(default_factory=Counter)
    unknown_label_counts: Counter[str] = field(default_factory=Counter)
    source_descriptions: list[dict[str, Any]] = field(default_factory=list)


def _select_new_verdicts(rows: DataFrame, stored: DataFrame) -> DataFrame:
    # A verdict that was stored before its tag arrived has the label as given, not the tag's id.
    given_label = F.col("new.given_label")
    is_stored = F.col("old.tag_id").isin(F.col("new.tag_id"), given_label, F.concat(F.lit(NAME_PREFIX), given_label))
    for name in ("question_id", "verdict", "updated_at"):
        is_stored &= F.col(f"old.{name}") == F.col(f"new.{name}")
    return rows.alias("new").join(stored.alias("old"), is_stored, "left_anti").select(*_VERDICT_KEY).distinct()


def read_feedback_files(
    stored: DataFrame,
    inputs: Inputs,
    source_groups: list[list[Source]],
    catalogue: Catalogue,
    max_rejected_share: float,
    persist: PersistFunction,
) -> IncomingFeedback:
    """Raise QtagError if over `max_rejected_share` of an input's rows are invalid. An unknown tag is kept."""
    spark, default_time = stored.sparkSession, inputs.default_time or datetime.now(UTC)
    frames, rejects, descriptions = [], [], []
    valid_count, reject_counts, unknown_counts = 0, Counter[str](), Counter[str]()
    for sources in source_groups:
        readers = load_readers(spark, sources)
        source = readers[0].name
        rows = parse_staged_feedback(stage_input(spark, readers, persist), inputs.options, source)
        counts = count_rows(rows, F.col("tag_ids"), source)
        if counts.reject_counts:
            rejects.append(select_rejects(rows))
            row_count = counts.valid_count + counts.reject_counts.total()
            check_rejected_share(
                counts.reject_counts, row_count, max_rejected_share, source, rejects[-1].take(1)[0].row
            )
        matches = match_labels(counts.label_counts, catalogue, allow_mixed=True)
        frames.append(replace_labels(rows.where(F.col("reject_reason").isNull()), matches.stored_by_label))
        valid_count += counts.valid_count
        reject_counts += counts.reject_counts
        unknown_counts += count_label_names(matches.unknown_counts)
        descriptions += [reader.describe_source() for reader in readers]

    verdicts = reduce(DataFrame.unionByName, frames).withColumns(
        {"tag_id": F.get("tag_ids", 0), "updated_at": F.coalesce("updated_at", F.lit(default_time))}
    )
    new_rows = persist(_select_new_verdicts(verdicts, stored))
    new_counts = Counter({group.verdict: group["count"] for group in new_rows.groupBy("verdict").count().collect()})
    verdict_counts = {
        "read": valid_count + reject_counts.total(),
        **{verdict: new_counts[verdict] for verdict in VERDICTS},
        "duplicate": valid_count - new_counts.total(),
        "invalid": reject_counts.total(),
    }
    return IncomingFeedback(
        new_rows if new_counts else None, verdict_counts, rejects, reject_counts, unknown_counts, descriptions
    )
