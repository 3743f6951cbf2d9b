"""The inputs of one ingest, and the sources that they resolve to."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qtag.jobs.ingestion.readers.columns import InputKind, ReadOptions
from qtag.jobs.ingestion.readers.discovery import find_dump_file
from qtag.jobs.ingestion.readers.input_file import get_extension
from qtag.jobs.ingestion.readers.sources import Source, open_sources
from qtag.jobs.ingestion.readers.training_files import PecosReader
from qtag.schemas.errors import QtagError


@dataclass(frozen=True)
class Inputs:
    """Each item of `questions`, `tags`, `labels` and `feedback` is a file, a directory, a glob or a JDBC URL."""

    questions: Sequence[str] = ()
    tags: Sequence[str] = ()
    labels: Sequence[str] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    unknown_labels: str | None = None
    snapshot: bool = False
    sample: int | None = None
    dry_run: bool = False
    feedback: Sequence[str] = ()
    date: datetime.date | None = None
    allow_deletions: bool = False

    @property
    def default_time(self) -> datetime.datetime | None:
        """The `updated_at` of rows that have none: the start of `date` in UTC."""
        return datetime.datetime.combine(self.date, datetime.time.min, datetime.UTC) if self.date else None


class InputSources(NamedTuple):
    """All but `tags` have one list for each input, because separators and date order are inferred per input."""

    questions: list[list[Source]]
    labels: list[list[Source]]
    tags: list[Source]
    feedback: list[list[Source]]


def open_inputs(inputs: Inputs) -> InputSources:
    """Validate the flags, list the files and read their headers. This needs no JVM."""
    if not (inputs.questions or inputs.tags or inputs.labels or inputs.feedback):
        raise QtagError("There is nothing to ingest. Pass --questions, --tags, --labels or --feedback.")
    if inputs.snapshot and (inputs.sample or (not inputs.questions and (inputs.labels or not inputs.tags))):
        raise QtagError(
            "--snapshot deletes the questions that are not in the input, so it requires --questions, without --sample."
        )

    def open_locations(
        locations: Sequence[str], kind: InputKind, has_label_indices: bool = False
    ) -> list[list[Source]]:
        options = replace(inputs.options, has_label_indices=has_label_indices)
        return [open_sources(location, kind, options) for location in locations]

    # Before a text, one number is a question id, unless a PECOS labels file comes with it.
    has_label_list = not inputs.labels and any(get_extension(location) == "txt" for location in inputs.tags)
    questions, labels = (
        open_locations(inputs.questions, "questions", has_label_list),
        open_locations(inputs.labels, "labels"),
    )
    tag_locations = inputs.tags or [uri for location in inputs.questions if (uri := find_dump_file(location, "tags"))]
    has_label_indices = any(isinstance(source, PecosReader) for sources in questions for source in sources)
    tags = [source for sources in open_locations(tag_locations, "tags", has_label_indices) for source in sources]
    return InputSources(questions, labels, tags, open_locations(inputs.feedback, "feedback"))
