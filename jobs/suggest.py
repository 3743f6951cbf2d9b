"""`qtag suggest`: tags one question, a stream or a file with the live release and no JVM."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qtag.jobs.console.arguments import add_read_arguments
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.ingestion.inputs import Inputs
lazy from qtag.jobs.ingestion.readers.columns import ReadOptions
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.serving.file_tagging import tag_files
lazy from qtag.jobs.serving.stream import tag_stream
lazy from qtag.model.analysis.explanation import explain_suggestions
lazy from qtag.model.predictor import Predictor
lazy from qtag.model.release import open_release

_REASON_TITLES = {"phrases": "carried by", "names": "named in the text", "related": "supported by"}


@dataclass(frozen=True)
class SuggestResult(Result):
    tags: Sequence[Mapping[str, Any]]

    def to_json(self) -> Any:
        return self.tags

    def format_text(self) -> str:
        lines = []
        for tag in self.tags:
            lines.append(f"{tag['score']:.2f} {'*' if tag['accepted'] else ' '} {tag['tag_name']}")
            reasons = tag.get("why", {})
            lines += [
                f"         {title}: {', '.join(reasons[key])}"
                for key, title in _REASON_TITLES.items()
                if reasons.get(key)
            ]
        return "\n".join(lines) or "No tags."


@dataclass(frozen=True)
class StreamResult(Result):
    rows: Iterator[dict[str, Any]]

    def to_json(self) -> Any:
        return list(self.rows)

    def print_text(self) -> None:
        for row in self.rows:
            print(json.dumps(row, ensure_ascii=False), flush=True)


def _open_live_release(job: JobContext) -> Predictor:
    job.store.check_exists()
    predictor = open_release(job.store, job.registry.get_live_release(job.settings.scoring))
    if "target_precision" in job.settings.scoring.model_fields_set:
        predictor.require_threshold()
    return predictor


def suggest(job: JobContext, title: str | None, description: str | None = None, explain: bool = False) -> SuggestResult:
    predictor = _open_live_release(job)
    if explain:
        return SuggestResult(explain_suggestions(predictor, title, description))
    return SuggestResult(predictor.suggest(title, description))


def _run_command(
    job: JobContext,
    title: str | None,
    description: str | None,
    explain: bool,
    questions: list[str],
    output: str | None,
    **flags: Any,
) -> Result:
    has_text = title is not None or description is not None
    if questions or output:
        if not (questions and output) or has_text or explain:
            raise QtagError("To tag a file, pass both --questions and --output, and no title or --explain.")
        inputs = Inputs(questions, options=ReadOptions.pop_flags(flags))
        return tag_files(_open_live_release(job), inputs, output, job.settings.ingest.max_rejected_share)
    if has_text:
        return suggest(job, title, description, explain)
    if sys.stdin.isatty():
        raise QtagError("There is no question to tag. Pass its title or --questions, or pipe in JSON Lines.")
    columns = ReadOptions.pop_flags(flags).columns
    return StreamResult(tag_stream(_open_live_release(job), sys.stdin.buffer, explain, columns))  # type: ignore[arg-type]


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("title", nargs="?", help="without one, JSON Lines are read from standard input")
    parser.add_argument("--description", metavar="D")
    parser.add_argument("--explain", action="store_true", help="say why each tag was chosen")
    parser.add_argument("--questions", action="append", default=[], metavar="F", help="a file to tag; repeats")
    parser.add_argument("--output", metavar="OUT", help="for the tags of --questions: .csv, .jsonl or .parquet")
    add_read_arguments(parser)


COMMAND = Command(
    "suggest",
    "tag a question or a file, with no JVM",
    _run_command,
    _add_arguments,
    "'How do I season a wok?' --explain",
)
