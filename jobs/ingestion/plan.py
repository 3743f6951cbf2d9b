"""Reads and validates the inputs, and computes what they would change. It writes nothing to the store."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.ingestion.feedback_files import IncomingFeedback, read_feedback_files
from qtag.jobs.ingestion.inputs import Inputs, InputSources
from qtag.jobs.ingestion.model_labels import mark_model_labels
from qtag.jobs.ingestion.question_files import IncomingQuestions, read_question_files
from qtag.jobs.ingestion.question_updates import WRITE_OUTCOMES, merge_questions
from qtag.jobs.ingestion.relabeling import UnknownLabelPolicy
from qtag.jobs.ingestion.staging import PersistFunction
from qtag.jobs.ingestion.tag_files import IncomingTags, read_tag_files
from qtag.jobs.ingestion.tag_updates import build_catalogue, retire_unlisted_tags
from qtag.jobs.ingestion.validation import check_deleted_share, check_rejected_share
from qtag.jobs.runtime.context import JobContext
from qtag.model.runtime import files
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.errors import QtagError

# An input that changes at least this many creation dates, and over this share of them, is from another site.
_MIN_CHANGED_DATE_COUNT, _MAX_CHANGED_DATE_SHARE = 5, 0.2


class QuestionCounts(NamedTuple):
    """Each row that was read is stored, superseded, not sampled or rejected."""

    read: int
    stored: int
    superseded: int
    not_sampled: int
    new: int
    updated: int
    unchanged: int
    deleted: int


@dataclass(frozen=True)
class IngestPlan:
    stored_catalogue: Catalogue
    catalogue: Catalogue
    changed_tag_count: int
    has_first_tag_files: bool
    changed_questions: (
        DataFrame | None
    )  # the rows to upsert, each with the values that it `replaced`; None if there are none
    new_verdicts: DataFrame | None
    rejects: DataFrame | None  # with the columns `source`, `reason` and `row`; None if there are none
    question_counts: QuestionCounts
    reject_counts: Mapping[str, int]
    tag_row_counts: Mapping[str, int]
    unknown_label_counts: Mapping[str, int]
    verdict_counts: Mapping[str, int]
    source_descriptions: tuple[dict[str, Any], ...]

    @property
    def has_changes(self) -> bool:
        """Whether it changes anything that `ingest --undo` restores."""
        has_rows = self.changed_questions is not None or self.new_verdicts is not None
        return has_rows or self.changed_tag_count > 0 or self.has_first_tag_files


def _validate_tags(incoming: IncomingTags, snapshot: bool, max_rejected_share: float) -> Catalogue:
    if incoming.rejects:
        source, _, example_row = incoming.rejects[0]
        check_rejected_share(
            incoming.reject_counts, incoming.row_counts["read"], max_rejected_share, source, example_row
        )
    tags: Iterable[Tag] = incoming.tags
    if snapshot and incoming.source_descriptions and not incoming.row_counts["read"]:
        source = incoming.source_descriptions[0]["source"]
        raise QtagError(f"--snapshot requires non-empty input; {source} has 0 rows. Fix the input.")
    if snapshot and incoming.listed_ids:
        tags = retire_unlisted_tags(tags, incoming.listed_ids)
    return build_catalogue(tags)


def _check_retired_share(stored: Catalogue, catalogue: Catalogue, max_share: float) -> None:
    active_ids = {tag_id for tag_id, is_active in zip(stored.ids, stored.active, strict=True) if is_active}
    retired_count = sum(tag.retired and not tag.merged_into for tag in catalogue.tags if tag.tag_id in active_ids)
    check_deleted_share(retired_count, len(active_ids), max_share, "retire", "active tags")


def validate_questions(incoming: IncomingQuestions, snapshot: bool, max_rejected_share: float) -> None:
    """Raise QtagError if too many rows were rejected."""
    source, row_count = incoming.source_name, incoming.read_count
    if incoming.rejects:
        example_row = incoming.rejects[0].select("row").take(1)[0].row
        check_rejected_share(incoming.reject_counts, row_count, max_rejected_share, source, example_row)
    if snapshot and (incoming.rejects or not row_count):
        raise QtagError(
            f"--snapshot requires valid, non-empty input; {source} has {row_count:,} rows, "
            f"{incoming.reject_counts.total():,} rejected. Fix the input."
        )


def _count_outcomes(merged: DataFrame, source: str, max_deleted_share: float) -> Counter[str]:
    """Return the row count of each outcome. Raise QtagError for too many deletions or changed creation dates."""
    groups = (
        merged.groupBy("outcome", "created_at_changed", (~F.col("replaced.deleted")).alias("was_live"))
        .count()
        .collect()
    )
    compared_count = sum(group["count"] for group in groups if group.created_at_changed is not None)
    changed_count = sum(group["count"] for group in groups if group.created_at_changed)
    if changed_count >= _MIN_CHANGED_DATE_COUNT and changed_count > _MAX_CHANGED_DATE_SHARE * compared_count:
        raise QtagError(
            f"{source} would change created_at of {changed_count:,} stored questions, so it is probably another "
            "site's data. Use another --store, or pass `--column created_at=` to ignore its dates."
        )
    live_groups = [group for group in groups if group.was_live]
    deleted_count = sum(group["count"] for group in live_groups if group.outcome in ("deleted", "unlisted"))
    check_deleted_share(
        deleted_count, sum(group["count"] for group in live_groups), max_deleted_share, "delete", "questions"
    )
    return sum((Counter({group.outcome: group["count"]}) for group in groups), Counter())


def _summarize_outcomes(incoming: IncomingQuestions, outcomes: Counter[str], is_sampled: bool) -> QuestionCounts:
    stored_count = sum(outcomes[outcome] for outcome in ("new", "updated", "deleted", "unchanged", "redated"))
    skipped_count = incoming.valid_count - stored_count
    superseded_count = outcomes["superseded"] if is_sampled else skipped_count
    return QuestionCounts(
        read=incoming.read_count,
        stored=stored_count,
        superseded=superseded_count,
        not_sampled=skipped_count - superseded_count,
        new=outcomes["new"],
        updated=outcomes["updated"],
        unchanged=outcomes["unchanged"] + outcomes["redated"],
        deleted=outcomes["deleted"] + outcomes["unlisted"],
    )


def _select_label_policy(job: JobContext, inputs: Inputs, has_tag_files: bool) -> UnknownLabelPolicy:
    """Default to adding unknown labels only in a store that has never had a tags file."""
    default_action = None if has_tag_files or files.exists(job.store.tags_given_file) else "add"
    return UnknownLabelPolicy(inputs.unknown_labels or default_action, job.settings.ingest.max_unknown_label_share)


def _select_changed_questions(job: JobContext, merged: DataFrame, catalogue: Catalogue) -> DataFrame:
    changed, pushed_tags = merged.where(F.col("outcome").isin(*WRITE_OUTCOMES)), job.tables.pushed_tags
    if job.settings.ingest.mark_pushed_tags and pushed_tags.exists():
        return mark_model_labels(changed, pushed_tags.read_snapshot().rows, catalogue)
    return changed


def _build_plan(job: JobContext, inputs: Inputs, sources: InputSources, persist: PersistFunction) -> IngestPlan:
    max_rejected_share = job.settings.ingest.max_rejected_share
    max_deleted_share = job.settings.ingest.max_deleted_share if inputs.snapshot and not inputs.allow_deletions else 1
    stored_catalogue, stored_questions = job.tables.read_catalogue(), job.tables.questions.read_snapshot().rows

    tags = read_tag_files(job.spark, sources.tags, stored_catalogue)
    catalogue, has_tag_files = _validate_tags(tags, inputs.snapshot, max_rejected_share), tags.row_counts["read"] > 0
    _check_retired_share(stored_catalogue, catalogue, max_deleted_share)

    policy = _select_label_policy(job, inputs, has_tag_files)
    questions = read_question_files(stored_questions, inputs, sources, catalogue, policy, persist)
    catalogue, outcomes, changed_questions = questions.catalogue, Counter[str](), None
    if questions.rows is not None:
        validate_questions(questions, inputs.snapshot, max_rejected_share)
        merged = merge_questions(questions.rows, stored_questions, inputs.snapshot, inputs.default_time)
        outcomes = _count_outcomes(merged, questions.source_name, max_deleted_share)
        if outcomes.keys() & WRITE_OUTCOMES:
            changed_questions = _select_changed_questions(job, merged, catalogue)
            if job.tables.questions.exists():  # the undo record and the merge both read them
                changed_questions = persist(changed_questions)

    feedback = IncomingFeedback()
    if sources.feedback:
        stored_feedback = job.tables.feedback.read_snapshot().rows
        feedback = read_feedback_files(
            stored_feedback, inputs, sources.feedback, catalogue, max_rejected_share, persist
        )

    reject_frames = questions.rejects + feedback.rejects
    if tags.rejects:
        reject_frames.append(job.spark.createDataFrame(tags.rejects, "source string, reason string, row string"))
    return IngestPlan(
        stored_catalogue=stored_catalogue,
        catalogue=catalogue,
        changed_tag_count=len(set(catalogue.tags) - set(stored_catalogue.tags)),
        has_first_tag_files=has_tag_files and not files.exists(job.store.tags_given_file),
        changed_questions=changed_questions,
        new_verdicts=feedback.new_rows,
        rejects=reduce(DataFrame.unionByName, reject_frames) if reject_frames else None,
        question_counts=_summarize_outcomes(questions, outcomes, bool(inputs.sample)),
        reject_counts=frozendict(questions.reject_counts + tags.reject_counts + feedback.reject_counts),
        tag_row_counts=frozendict(tags.row_counts),
        unknown_label_counts=frozendict(questions.unknown_label_counts + feedback.unknown_label_counts),
        verdict_counts=frozendict(feedback.verdict_counts),
        source_descriptions=(*tags.source_descriptions, *questions.source_descriptions, *feedback.source_descriptions),
    )


@contextmanager
def persist_frames() -> Iterator[PersistFunction]:
    """Yield a function that persists a DataFrame until the `with` block ends."""
    with ExitStack() as stack:

        def persist_frame(frame: DataFrame) -> DataFrame:
            stack.callback(frame.unpersist)
            return frame.persist(StorageLevel.DISK_ONLY)

        yield persist_frame


@contextmanager
def plan_ingest(job: JobContext, inputs: Inputs, sources: InputSources) -> Iterator[IngestPlan]:
    """Yield the plan, or raise QtagError for invalid input. Its DataFrames stay persisted inside the `with` block."""
    with persist_frames() as persist:
        yield _build_plan(job, inputs, sources, persist)
