"""`qtag ingest`: adds and updates questions and tags by id, and records feedback. All validation precedes the first write."""

import time
from argparse import ArgumentParser
from collections import Counter
from dataclasses import dataclass
from typing import Any

from qtag.jobs.console.arguments import add_read_arguments, parse_iso_date, parse_positive_integer
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result, format_counts
from qtag.jobs.runtime.writer import Lease
from qtag.model.runtime.formatting import format_value
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.ingestion.apply import apply_plan
lazy from qtag.jobs.ingestion.inputs import Inputs, open_inputs
lazy from qtag.jobs.ingestion.plan import IngestPlan, plan_ingest
lazy from qtag.jobs.ingestion.readers.columns import ReadOptions
lazy from qtag.jobs.ingestion.tag_changes import describe_tag_changes, format_tag_changes
lazy from qtag.jobs.ingestion.undo import apply_undo, plan_undo
lazy from qtag.jobs.runtime.context import JobContext

_MAX_PRINTED_SOURCES = 10
_MAX_REPORTED_LABELS = 20


@dataclass(frozen=True)
class IngestResult(Result):
    dry_run: bool
    questions: int
    tags: int
    active_tags: int
    read: int
    stored: int
    rejected: int
    superseded: int
    not_sampled: int
    new: int
    updated: int
    unchanged: int
    deleted: int
    rejected_by_reason: dict[str, int]
    tags_changed: int
    tag_changes: dict[str, Any]
    tag_rows: dict[str, int]
    verdicts: dict[str, int]
    unknown_labels: int
    commonest_unknown_labels: dict[str, int]
    sources: list[dict[str, Any]]

    def format_text(self) -> str:
        lines = [_format_source(source) for source in self.sources[:_MAX_PRINTED_SOURCES]]
        count_names = ("read", "new", "updated", "unchanged", "deleted", "superseded")
        lines.append(f"Questions: {format_counts(**{name: getattr(self, name) for name in count_names})}.")
        if self.tag_rows:
            lines.append(f"Tag rows: {format_counts(**self.tag_rows)}.")
        lines += format_tag_changes(self.tag_changes)
        if self.verdicts:
            lines.append(f"Verdicts: {format_counts(**self.verdicts)}.")
        if self.rejected:
            lines.append(f"Rejected (see tables/rejects): {format_value(self.rejected_by_reason)}.")
        if self.unknown_labels:
            lines.append(f"{self.unknown_labels:,} labels match no tag: {format_value(self.commonest_unknown_labels)}.")
        totals = _format_totals(self.dry_run, self.questions, self.tags)
        lines.append(f"{format_counts(tags_changed=self.tags_changed)}. {totals}")
        return "\n".join(lines)


@dataclass(frozen=True)
class UndoResult(Result):
    dry_run: bool
    undone_ingest: str
    questions: int
    tags: int
    restored_questions: int
    removed_questions: int
    removed_verdicts: int
    removed_tags: int
    tag_changes: dict[str, Any]

    def format_text(self) -> str:
        count_names = ("restored_questions", "removed_questions", "removed_verdicts", "removed_tags")
        counts = format_counts(**{name: getattr(self, name) for name in count_names})
        totals = _format_totals(self.dry_run, self.questions, self.tags)
        return "\n".join(
            [f"Undo of ingest {self.undone_ingest}: {counts}.", *format_tag_changes(self.tag_changes), totals]
        )


def _format_totals(dry_run: bool, question_count: int, tag_count: int) -> str:
    status = "Dry run: nothing was written. The store still holds" if dry_run else "The store holds"
    return f"{status} {format_counts(questions=question_count, tags=tag_count)}."


def _format_source(source: dict[str, Any]) -> str:
    details = [source["format"]]
    if "encoding" in source:
        details.append(source["encoding"])
    if "labels" in source:
        details.append(f"labels: {source['labels']}")
    columns = (
        canonical_name if canonical_name == source_name else f"{source_name} as {canonical_name}"
        for canonical_name, source_name in source["columns"].items()
    )
    lines = [f"{source['source']} ({', '.join(details)})", f"  {', '.join(columns)}"]
    if source["unread"]:
        lines.append(f"  not read: {format_value(source['unread'])}")
    return "\n".join(lines)


def _build_result(job: JobContext, plan: IngestPlan, dry_run: bool) -> IngestResult:
    stored_catalogue = plan.stored_catalogue if dry_run else plan.catalogue
    unknown_label_counts = Counter(dict(plan.unknown_label_counts))
    return IngestResult(
        dry_run=dry_run,
        questions=job.tables.read_questions().rows.count(),
        tags=len(stored_catalogue),
        active_tags=int(stored_catalogue.active.sum()),
        **plan.question_counts._asdict(),
        rejected=sum(plan.reject_counts.values()),
        rejected_by_reason=dict(plan.reject_counts),
        tags_changed=plan.changed_tag_count,
        tag_changes=describe_tag_changes(plan.stored_catalogue, plan.catalogue),
        tag_rows=dict(plan.tag_row_counts),
        verdicts=dict(plan.verdict_counts),
        unknown_labels=unknown_label_counts.total(),
        commonest_unknown_labels=dict(unknown_label_counts.most_common(_MAX_REPORTED_LABELS)),
        sources=list(plan.source_descriptions),
    )


def ingest(job: JobContext, inputs: Inputs) -> IngestResult:
    """Validate `inputs` and, unless `inputs.dry_run`, write them to the store, creating it if necessary."""
    start_time, sources = time.monotonic(), open_inputs(inputs)
    _ = job.spark  # a missing JVM is reported before the lease creates the store's directory
    leases = [] if inputs.dry_run else [Lease.TABLES]
    with job.hold_leases(*leases), plan_ingest(job, inputs, sources) as plan:
        if inputs.dry_run:
            return _build_result(job, plan, dry_run=True)
        apply_plan(job, plan)
        result = _build_result(job, plan, dry_run=False)
        job.record_run("ingest", result, start_time)
        return result


def undo_ingest(job: JobContext, dry_run: bool = False) -> UndoResult:
    """Restore the questions, tags and feedback to their state before the last ingest that changed any of them."""
    job.store.check_exists()
    start_time, leases = time.monotonic(), [] if dry_run else [Lease.TABLES]
    with job.hold_leases(*leases):
        plan, stored_catalogue = plan_undo(job), job.tables.read_catalogue()
        if not dry_run:
            apply_undo(job, plan)
        result = UndoResult(
            dry_run=dry_run,
            undone_ingest=plan.record.ingest_ids[0],
            questions=job.tables.read_questions().rows.count(),
            tags=len(stored_catalogue if dry_run else plan.catalogue),
            restored_questions=plan.restored_count,
            removed_questions=plan.removed_count,
            removed_verdicts=plan.verdict_count,
            removed_tags=len(stored_catalogue) - len(plan.catalogue),
            tag_changes=describe_tag_changes(stored_catalogue, plan.catalogue),
        )
        if not dry_run:
            job.record_run("undo", result, start_time)
        return result


def build_inputs(**flags: Any) -> Inputs:
    """Convert the flags that `add_ingest_arguments` defines."""
    return Inputs(options=ReadOptions.pop_flags(flags), **flags)


def add_ingest_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    for flag, help_text in (
        ("--questions", "a file, directory, glob or JDBC URL"),
        ("--tags", "tags, edges, paths, synonyms or SKOS"),
        ("--labels", "a row for each (question, tag)"),
        ("--feedback", "rows of question_id, tag_id and verdict (accept or reject)"),
    ):
        add(flag, action="append", default=[], metavar="F", help=f"{help_text}; repeats")
    add_read_arguments(parser)
    add("--unknown-labels", choices=["add", "drop"], help="what to do with labels that match no tag")
    add("--snapshot", action="store_true", help="delete the questions and retire the tags that are not in the files")
    add("--allow-deletions", action="store_true", help="let --snapshot exceed ingest.max_deleted_share")
    add("--date", type=parse_iso_date, metavar="D", help="the updated_at of rows that have none, such as 2026-03-31")
    add("--sample", type=parse_positive_integer, metavar="N", help="keep only N questions")
    add("--dry-run", action="store_true", help="show what would change, and write nothing")


def _add_arguments(parser: ArgumentParser) -> None:
    add_ingest_arguments(parser)
    parser.add_argument("--undo", action="store_true", help="restore the state before the last ingest")


def _run_command(job: JobContext, undo: bool, **flags: Any) -> Result:
    if not undo:
        return ingest(job, build_inputs(**flags))
    if other_flags := [name for name, value in flags.items() if value and name != "dry_run"]:
        raise QtagError(f"--undo cannot be combined with --{other_flags[0].replace('_', '-')}. Run them separately.")
    return undo_ingest(job, flags["dry_run"])


COMMAND = Command(
    "ingest",
    "add and update questions and tags by id",
    _run_command,
    _add_arguments,
    "--questions 'dumps/*.jsonl.gz' --dry-run",
)

if __name__ == "__main__":
    COMMAND.run_as_script()
