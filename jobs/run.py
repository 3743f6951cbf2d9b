"""`qtag run`: the whole pipeline, in one Spark session."""

from argparse import ArgumentParser
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from qtag.jobs.console.arguments import add_training_arguments
from qtag.jobs.console.command import Command
from qtag.jobs.evaluate import EvaluateResult, evaluate
from qtag.jobs.ingest import IngestResult, add_ingest_arguments, build_inputs, ingest
from qtag.jobs.prepare import PrepareResult, prepare
from qtag.jobs.promote import PromoteResult, promote
from qtag.jobs.report import ReportResult, write_report
from qtag.jobs.runtime.result import OPTIONAL, Result
from qtag.jobs.tag import tag
from qtag.jobs.train import TrainResult, train
from qtag.schemas.errors import NoTestQuestionsError, QtagError
lazy from qtag.jobs.ingestion.inputs import Inputs
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.storage.titles import read_titles
lazy from qtag.model.runtime import files
lazy from qtag.model.runtime.progress import log
lazy from qtag.model.taggers import get_tagger_class

if TYPE_CHECKING:  # a dataclass evaluates its annotations, which would resolve a lazy import
    from qtag.jobs.publishing.publish import PublishResult

_EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class Example(Result):
    title: str
    given: list[str]
    predicted: list[tuple[str, float]]

    def format_text(self) -> str:
        predicted = ", ".join(f"{name} {score:.2f}" for name, score in self.predicted)
        return f"{' '.join(self.title.split())}\n  qtag:  {predicted}\n  users: {', '.join(self.given)}"


@dataclass(frozen=True)
class DryRunResult(Result):
    ingest: IngestResult

    def format_text(self) -> str:
        return self.ingest.format_text()


@dataclass(frozen=True)
class RunResult(Result):
    ingest: IngestResult
    prepare: PrepareResult
    train: TrainResult
    evaluate: EvaluateResult | None = field(metadata=OPTIONAL)
    examples: list[Example] | None = field(metadata=OPTIONAL)
    promote: PromoteResult
    tag: PublishResult
    report: ReportResult

    def format_text(self) -> str:
        sections = [result.format_text() for result in (self.train, self.evaluate, *(self.examples or ())) if result]
        ending = [self.promote.format_text(), self.tag.format_text(), f"Report: {self.report.report}"]
        return "\n\n".join([*sections, "\n".join(ending)])


def _read_examples(job: JobContext, model_version: str) -> list[Example]:
    names = {entry.tag_id: entry.name for entry in job.tables.read_catalogue().tags}
    cases = files.read_json(job.store.get_evaluation_paths(model_version).cases)[:_EXAMPLE_COUNT]
    titles = read_titles(job.store, [case["question_id"] for case in cases])
    return [
        Example(
            titles[case["question_id"]],
            [names[tag_id] for tag_id in case["labels"]],
            [(names[tag_id], score) for tag_id, score in zip(case["predicted"], case["scores"], strict=True)],
        )
        for case in cases
        if case["question_id"] in titles
    ]


def run_pipeline(job: JobContext, inputs: Inputs) -> RunResult:
    ingested = ingest(job, inputs)
    log.info("%s", ingested.format_for_terminal())
    prepared = prepare(job)
    log.info("%s", prepared.format_for_terminal())
    trained, evaluated, examples = train(job), None, None
    version = trained.model_version
    try:
        evaluated, examples = evaluate(job, version), _read_examples(job, version)
    except NoTestQuestionsError as error:
        trained = replace(trained, notes=[*trained.notes, f"Skipped the evaluation. {error}"])
    verdict = promote(job, version)
    if not verdict.promoted and not verdict.previous:
        raise QtagError(f"{verdict.reason}. Lower it, and run `qtag promote` and `qtag tag`.")
    return RunResult(ingested, prepared, trained, evaluated, examples, verdict, tag(job), write_report(job))


def _run_command(job: JobContext, **flags: Any) -> Result:
    get_tagger_class(job.settings.train.model)  # an unknown model fails before anything is written
    inputs = build_inputs(**flags)
    return DryRunResult(ingest(job, inputs)) if inputs.dry_run else run_pipeline(job, inputs)


def _add_arguments(parser: ArgumentParser) -> None:
    add_ingest_arguments(parser)
    add_training_arguments(parser)


COMMAND = Command(
    "run",
    "ingest, prepare, train, evaluate, promote, tag, export and report",
    _run_command,
    _add_arguments,
    "--questions q.csv --tags t.csv",
)

if __name__ == "__main__":
    COMMAND.run_as_script()
