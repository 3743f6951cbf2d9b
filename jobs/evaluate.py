"""`qtag evaluate`: measures a model on the test split or on a labelled file, or records the live model's nightly figures."""

import datetime
from argparse import ArgumentParser
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

lazy import pyarrow as pa

from qtag.jobs.console.arguments import add_read_arguments, parse_iso_date
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import INLINE, Result, format_copies, format_counts
from qtag.jobs.runtime.writer import Lease, Writer
from qtag.model.runtime.formatting import format_table, format_value
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.experiments.evaluation import measure_accuracy, write_evaluation_tables
lazy from qtag.jobs.experiments.held_out import rank_tags, select_held_out
lazy from qtag.jobs.experiments.labelled_files import measure_files
lazy from qtag.jobs.experiments.night_alarms import find_alarms
lazy from qtag.jobs.experiments.night_questions import measure_night
lazy from qtag.jobs.ingestion.inputs import Inputs
lazy from qtag.jobs.ingestion.readers.columns import ReadOptions
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.storage.registry import VerifiedRelease
lazy from qtag.model.analysis.breakdown import build_tag_table, compute_reliability, compute_slices
lazy from qtag.model.runtime import files
lazy from qtag.model.runtime.progress import log
lazy from qtag.model.trained_model import TrainedModel
lazy from qtag.schemas.tables import METRICS

if TYPE_CHECKING:  # a dataclass evaluates its annotations, which would resolve a lazy import
    from qtag.model.evaluation.alarms import Alarm

_METRIC_TITLES = {
    "f_rank": "F_rank",
    "precision_rank": "Precision_rank",
    "recall": "Recall@5",
    "p_at_1": "P@1",
    "p_at_5": "P@5",
    "p_at_10": "P@10",
    "ndcg_at_5": "nDCG@5",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
}


def _format_metrics(given: dict[str, float], completed: dict[str, float]) -> str:
    return format_table(
        [
            {"labels": name, **{title: metrics[key] for key, title in _METRIC_TITLES.items()}}
            for name, metrics in (("as given", given), ("completed", completed))
        ]
    )


@dataclass(frozen=True)
class EvaluateResult(Result):
    model_version: str
    model: str
    questions: int
    copies: int  # left out, because the model was fitted on their text
    metrics: dict[str, float] = field(metadata=INLINE)
    threshold: float | None  # None if `scoring.target_precision` cannot be met
    completed: dict[str, float]
    slices: list[dict[str, Any]]
    reliability: list[dict[str, float]]
    folder: str

    def format_text(self) -> str:
        headline = (
            f"Model {self.model_version} on {self.questions:,} test questions:{format_copies(self.copies, 'test')}"
        )
        return "\n\n".join([headline, _format_metrics(self.metrics, self.completed), format_table(self.slices)])


@dataclass(frozen=True)
class FileEvaluationResult(Result):
    model_version: str
    read: int  # rows
    rejected: int
    questions: int
    copies: int
    unknown_labels: int  # each counts as a miss
    metrics: dict[str, float] = field(metadata=INLINE)
    threshold: float | None
    completed: dict[str, float]

    def format_text(self) -> str:
        counts = format_counts(read=self.read, rejected=self.rejected, unknown_labels=self.unknown_labels)
        headline = f"Model {self.model_version} on {self.questions:,} labelled questions ({counts}):"
        return f"{headline}{format_copies(self.copies, 'labelled')}\n\n{_format_metrics(self.metrics, self.completed)}"


@dataclass(frozen=True)
class NightlyResult(Result):
    alarms: list[Alarm]
    date: datetime.date
    model_version: str
    new_questions: int
    questions: int  # those of the new ones that have labels, and that the model was not fitted on
    copies: int
    metrics: dict[str, Any] = field(metadata=INLINE)
    drift: dict[str, float | None] = field(metadata=INLINE)
    notes: list[str]

    def format_text(self) -> str:
        lines = [f"ALARM ({alarm.kind}): {alarm.message}" for alarm in self.alarms] or ["No alarm."]
        figures = {key: value for key, value in self.to_json().items() if key not in ("alarms", "notes")}
        lines += [f"{key.replace('_', ' ')}: {format_value(value)}" for key, value in figures.items()]
        return "\n".join([*lines, *self.notes])


def _open_release(job: JobContext, version: str) -> VerifiedRelease:
    """Open `version` with the live scoring settings, except for those that this job sets."""
    log.info("Evaluating %s", version)
    return job.registry.build_release(version, job.tables.read_catalogue(), job.settings.scoring)


@Writer("evaluate", Lease.EVALUATION)
def evaluate(job: JobContext, model_version: str | None = None) -> EvaluateResult:
    """Measure a model, by default the newest, on the whole test split."""
    version = job.registry.resolve_version(model_version)
    verified = _open_release(job, version)
    catalogue = verified.catalogue
    model, policy = TrainedModel.open(job.store.models / version), verified.predictor.build_policy(catalogue)
    questions = select_held_out(job, [version])
    remedy = "Ingest more labelled questions, or some with split = 'test'."
    measurement = measure_accuracy(questions, rank_tags(job, version, catalogue), catalogue, policy, remedy)
    paths, accumulator = job.store.get_evaluation_paths(version), measurement.given_labels
    tag_table = build_tag_table(accumulator, catalogue, model.tagger.context)
    result = EvaluateResult(
        model_version=version,
        model=model.manifest.model,
        questions=accumulator.question_count,
        copies=measurement.copy_count,
        metrics=accumulator.compute_metrics(),
        threshold=policy.threshold,
        completed=measurement.completed_labels.compute_metrics(),
        slices=compute_slices(tag_table),
        reliability=compute_reliability(accumulator),
        folder=paths.directory,
    )
    job.tables.questions.update_inventory()  # the report reads the cases' titles through it
    write_evaluation_tables(paths, tag_table, model.tagger, measurement.cases)
    files.write_json(paths.metrics, result.to_json())
    return result


@Writer("evaluate", Lease.EVALUATION)
def evaluate_night(job: JobContext, date: datetime.date, model_version: str | None = None) -> NightlyResult:
    """Measure a model, by default the live one, on the questions that were new on `date`. An alarm is not an error."""
    version = job.registry.resolve_version(model_version or "live")
    verified = _open_release(job, version)
    manifest, policy = verified.predictor.model.manifest, verified.predictor.build_policy(verified.catalogue)
    notes: list[str] = []
    measurement = measure_night(job, date, manifest, verified.catalogue, policy, notes)
    result = NightlyResult(
        alarms=find_alarms(job, date, manifest, measurement, notes),
        date=date,
        model_version=version,
        new_questions=measurement.text.signals.count,
        questions=measurement.accuracy.metrics.question_count,
        copies=measurement.copy_count,
        metrics=measurement.accuracy.compute_figures(),
        drift=measurement.text.compute_figures(),
        notes=notes,
    )
    if version == job.registry.get_live_version():  # another model's alarms concern no site
        files.write_json(job.store.get_alarms_file(date), result.to_json())
    files.write_table(
        job.store.get_nightly_metrics_file(date, version), pa.Table.from_pylist([result.to_json()], METRICS)
    )
    return result


def evaluate_files(job: JobContext, inputs: Inputs, model_version: str | None = None) -> FileEvaluationResult:
    """Measure a model, by default the live one, on labelled files, with the live tags and scoring settings."""
    job.store.check_exists()
    version = job.registry.resolve_version(model_version or "live")
    release = job.registry.get_live_release(job.settings.scoring).model_copy(update={"model_version": version})
    measurement, threshold, incoming, unknown_label_count = measure_files(job, release, inputs)
    return FileEvaluationResult(
        model_version=version,
        read=incoming.read_count,
        rejected=incoming.reject_counts.total(),
        questions=measurement.given_labels.question_count,
        copies=measurement.copy_count,
        unknown_labels=unknown_label_count,
        metrics=measurement.given_labels.compute_metrics(),
        threshold=threshold,
        completed=measurement.completed_labels.compute_metrics(),
    )


def _run_command(
    job: JobContext, model_version: str | None, date: datetime.date | None, questions: list[str], **flags: Any
) -> Result:
    if questions and date:
        raise QtagError("--questions cannot be combined with --date. Run them separately.")
    if questions:
        return evaluate_files(job, Inputs(questions, options=ReadOptions.pop_flags(flags)), model_version)
    return evaluate_night(job, date, model_version) if date else evaluate(job, model_version)


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model-version", metavar="V", help="a version, `live` or `latest` (the default)")
    parser.add_argument(
        "--date", type=parse_iso_date, metavar="D", help="record the figures and alarms of this night's new questions"
    )
    help_text = "measure the live model on this labelled file instead, and store nothing; repeats"
    parser.add_argument("--questions", action="append", default=[], metavar="F", help=help_text)
    add_read_arguments(parser)


COMMAND = Command(
    "evaluate",
    "measure a model on the test split, or on a file",
    _run_command,
    _add_arguments,
    "--model-version live --json",
)

if __name__ == "__main__":
    COMMAND.run_as_script()
