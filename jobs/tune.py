"""`qtag tune`: searches a model's settings on validation, and prints the best as a config file."""

from argparse import ArgumentParser
from dataclasses import dataclass
from typing import Any

lazy import tomli_w

from qtag.jobs.console.arguments import (
    add_model_argument,
    add_no_spark_argument,
    parse_duration,
    parse_positive_integer,
)
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result
from qtag.jobs.runtime.writer import Lease, Writer
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.experiments.trials import fit_trial
lazy from qtag.jobs.experiments.tuning import TrialResult, run_search
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.model.runtime.progress import log
lazy from qtag.model.taggers import get_tagger_class
lazy from qtag.schemas.manifest import compute_digest


@dataclass(frozen=True)
class TuneResult(Result):
    trials: int
    f_rank: float
    values: dict[str, Any]
    config: str

    def format_text(self) -> str:
        return self.config


@Writer("tune", Lease.TRAINING)
def tune(job: JobContext, budget_seconds: float, max_trials: int | None = None, no_spark: bool = False) -> TuneResult:
    """The first trial uses the settings as they are, so the result is never worse than those."""
    settings = job.settings
    if not (space := get_tagger_class(settings.train.model).get_search_space(settings)):
        log.info("The model %r declares no search space, so only the given settings are measured", settings.train.model)

    def run_trial(overrides: dict[str, Any]) -> TrialResult:
        manifest = fit_trial(job, settings.with_overrides(overrides), job.create_runner(no_spark)).manifest
        if not manifest.validation:
            raise QtagError("There are too few validation questions. Label more, or raise dataset.validation_share.")
        return TrialResult(overrides, manifest.validation["f_rank"], manifest.training_seconds)

    digest = compute_digest([job.store.open_latest_dataset().manifest.version, settings.dump_without_secrets()])
    journal_file = job.store.get_tuning_journal_file(digest)
    trials = run_search(run_trial, space, journal_file, settings.seed, budget_seconds, max_trials)
    best = max(trials, key=lambda trial: trial.f_rank)
    config = settings.with_overrides(best.overrides).model_dump(
        exclude_unset=True, exclude_none=True, exclude={"spark", "mlflow_uri"}
    )
    heading = f"# Best of {len(trials)} trials: validation F_rank {best.f_rank:.4f}, from {trials[0].f_rank:.4f}\n"
    return TuneResult(len(trials), best.f_rank, best.overrides, heading + tomli_w.dumps(config))


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_model_argument(parser)
    add("--time-budget", dest="budget_seconds", type=parse_duration, default=1800, metavar="T", help="default: 30m")
    add(
        "--trials",
        dest="max_trials",
        type=parse_positive_integer,
        metavar="N",
        help="stop at this many, earlier runs included",
    )
    add_no_spark_argument(parser)


COMMAND = Command(
    "tune",
    "search the main settings on validation, and print a config file",
    tune,
    _add_arguments,
    "--time-budget 1h > tuned.toml",
)

if __name__ == "__main__":
    COMMAND.run_as_script()
