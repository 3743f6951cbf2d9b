"""Reads the question and label inputs of one ingest into one row for each question id."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.ingestion.inputs import Inputs, InputSources
from qtag.jobs.ingestion.labels import collect_known_labels
from qtag.jobs.ingestion.parsing import RowCounts, count_rows, parse_staged_rows, select_rejects
from qtag.jobs.ingestion.question_updates import VALUE_COLUMNS, deduplicate_questions
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.jobs.ingestion.readers.spark_sources import Reader, load_readers
from qtag.jobs.ingestion.relabeling import LabelResolution, UnknownLabelPolicy, replace_labels, resolve_input_labels
from qtag.jobs.ingestion.staging import PersistFunction, stage_input
from qtag.model.runtime.progress import log
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import MAX_TAGS_PER_QUESTION


@dataclass(frozen=True)
class IncomingQuestions:
    """The defaults describe an ingest of tags only."""

    catalogue: Catalogue  # including the tags added for unknown labels
    rows: DataFrame | None = None
    source_name: str = ""  # of the first source, for messages
    valid_count: int = 0  # before deduplication and sampling
    rejects: list[DataFrame] = field(default_factory=list)  # with the columns `source`, `reason` and `row`
    reject_counts: Counter[str] = field(default_factory=Counter)
    unknown_label_counts: Counter[str] = field(default_factory=Counter)
    source_descriptions: list[dict[str, Any]] = field(default_factory=list)

    @property
    def read_count(self) -> int:
        return self.valid_count + self.reject_counts.total()


class _ParsedInput(NamedTuple):
    valid_rows: DataFrame
    rejects: DataFrame
    counts: RowCounts
    labels: LabelResolution
    has_single_labels: bool  # each row has at most one label, so several rows can describe one question
    source_descriptions: list[dict[str, Any]]


def _check_not_indicators(counts: RowCounts, source: str) -> None:
    """A vector such as `[0, 1, 0]` would otherwise give nearly every question the two labels `0` and `1`."""
    values = {label.lower().partition(".")[0] for label in counts.label_counts}
    if values in ({"0", "1"}, {"false", "true"}) and counts.label_counts.total() > 1.5 * counts.valid_count:
        raise QtagError(
            f"{source}: the labels are vectors of 0 and 1, which name no tags. Save each tag as a column, and pass "
            "--column tag_ids=FIRST..LAST, or save lists of tag names."
        )


def _parse_input(
    staged: DataFrame, readers: list[Reader], options: ReadOptions, catalogue: Catalogue, policy: UnknownLabelPolicy
) -> _ParsedInput:
    rows, separator, has_label_text = parse_staged_rows(staged, readers, options, collect_known_labels(catalogue))
    counts = count_rows(rows, F.when(~F.col("deleted"), F.col("tag_ids")), readers[0].name)
    _check_not_indicators(counts, readers[0].name)
    labels = resolve_input_labels(counts.label_counts, catalogue, policy, readers[0].name)
    label_description = {"labels": f"{separator}, by {labels.matched_by}"} if counts.label_counts else {}
    return _ParsedInput(
        replace_labels(rows.where(F.col("reject_reason").isNull()), labels.stored_by_label),
        select_rejects(rows),
        counts,
        labels,
        has_label_text and not counts.has_multiple_labels,
        [reader.describe_source() | label_description for reader in readers],
    )


def _check_label_counts(rows: DataFrame, column: str, source: str) -> None:
    """Raise QtagError if the rows of one question have more labels in total than the limit."""
    for row in rows.where(F.size(column) > MAX_TAGS_PER_QUESTION).select("question_id", F.size(column)).take(1):
        raise QtagError(
            f"{source}: question {row[0]!r:.80} has {row[1]:,} labels, and the limit is {MAX_TAGS_PER_QUESTION:,}. "
            "Check the question_id column."
        )


def _combine_label_rows(parsed: _ParsedInput, persist: PersistFunction) -> tuple[DataFrame, int]:
    """Give rows of one file that differ only in their label all of these labels. Also return the surplus row count."""
    if not parsed.has_single_labels:
        return parsed.valid_rows, 0
    rows = parsed.valid_rows.withColumn("content_hash", F.xxhash64("title", "description", "updated_at", "deleted"))
    groups = persist(
        rows.groupBy("question_id", "source", "content_hash")
        .agg(F.collect_set(F.get("tag_ids", 0)).alias("labels"))
        .where(F.size("labels") > 1)
    )
    _check_label_counts(groups, "labels", parsed.source_descriptions[0]["source"])
    surplus_count = groups.agg(F.sum(F.size("labels") - 1)).collect()[0][0] or 0
    rows = rows.join(groups, ["question_id", "source", "content_hash"], "left")
    rows = rows.withColumn("tag_ids", F.coalesce(F.array_sort("labels"), "tag_ids"))
    return rows.drop("content_hash", "labels"), surplus_count


def _union_frames(frames: Iterable[DataFrame]) -> DataFrame:
    ordered_frames = (
        frame.withColumn("row_order", F.struct(F.lit(index).alias("input_index"), "row_order"))
        for index, frame in enumerate(frames)
    )
    return reduce(DataFrame.unionByName, ordered_frames)


def _union_questions(question_inputs: list[_ParsedInput], persist: PersistFunction) -> tuple[DataFrame, int]:
    """Return one row for each id, and the valid row count, in which the label rows of one question count once."""
    rows = _union_frames(parsed.valid_rows for parsed in question_inputs)
    valid_count = sum(parsed.counts.valid_count for parsed in question_inputs)
    if rows.select("question_id").distinct().count() == valid_count:
        return rows.select("question_id", *VALUE_COLUMNS), valid_count
    frames, surplus_counts = zip(*(_combine_label_rows(parsed, persist) for parsed in question_inputs), strict=True)
    return deduplicate_questions(_union_frames(frames)), valid_count - sum(surplus_counts)


def _join_labels(
    questions: DataFrame, label_inputs: list[_ParsedInput], persist: PersistFunction
) -> tuple[DataFrame, int]:
    """Return the questions with their labels replaced, and the number of ids that occur only in `label_inputs`."""
    label_rows = reduce(DataFrame.unionByName, (parsed.valid_rows for parsed in label_inputs))
    all_labels = F.array_sort(F.array_distinct(F.flatten(F.collect_list("tag_ids"))))
    labels = label_rows.groupBy("question_id").agg(all_labels.alias("labels"))
    joined = persist(questions.join(labels, "question_id", "full"))
    _check_label_counts(joined, "labels", label_inputs[0].source_descriptions[0]["source"])
    label_only_count = joined.where(F.col("deleted").isNull()).count()
    columns = {"tag_ids": F.coalesce("labels", "tag_ids"), "deleted": F.coalesce("deleted", F.lit(False))}
    return joined.withColumns(columns).drop("labels"), label_only_count


def read_question_files(
    stored: DataFrame,
    inputs: Inputs,
    sources: InputSources,
    catalogue: Catalogue,
    policy: UnknownLabelPolicy,
    persist: PersistFunction,
) -> IncomingQuestions:
    """Read, parse and deduplicate the questions and labels. `stored` supplies the session and the schema."""
    spark, source_groups = stored.sparkSession, sources.questions + sources.labels
    if not source_groups:
        return IncomingQuestions(catalogue)
    source_name = source_groups[0][0].name
    log.info("Reading %s", source_name)
    reader_groups = [load_readers(spark, group) for group in source_groups]
    # Every input is staged before any is validated, so that no validation error hides an unreadable file.
    staged_frames = [stage_input(spark, readers, persist) for readers in reader_groups]
    parsed_inputs = []
    for staged, readers in zip(staged_frames, reader_groups, strict=True):
        parsed_inputs.append(_parse_input(staged, readers, inputs.options, catalogue, policy))
        catalogue = parsed_inputs[-1].labels.catalogue

    question_inputs, label_inputs = parsed_inputs[: len(sources.questions)], parsed_inputs[len(sources.questions) :]
    no_questions = stored.limit(0).select("question_id", *VALUE_COLUMNS)
    rows, valid_count = _union_questions(question_inputs, persist) if question_inputs else (no_questions, 0)
    if label_inputs:
        rows, label_only_count = _join_labels(rows, label_inputs, persist)
        valid_count += label_only_count  # a question counts once, however many label rows it has
    if inputs.sample:
        rows = rows.orderBy(F.xxhash64("question_id", F.lit("sample"))).limit(inputs.sample)
    return IncomingQuestions(
        catalogue=catalogue,
        rows=rows,
        source_name=source_name,
        valid_count=valid_count,
        rejects=[parsed.rejects for parsed in parsed_inputs if parsed.counts.reject_counts],
        reject_counts=sum((parsed.counts.reject_counts for parsed in parsed_inputs), Counter()),
        unknown_label_counts=sum((parsed.labels.unknown_label_counts for parsed in parsed_inputs), Counter()),
        source_descriptions=[description for parsed in parsed_inputs for description in parsed.source_descriptions],
    )
