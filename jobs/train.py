"""`qtag train`: trains a new, immutable model version on the latest dataset."""

import os
from argparse import ArgumentParser
from dataclasses import dataclass

from qtag.jobs.console.arguments import add_no_spark_argument, add_training_arguments
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result
from qtag.jobs.runtime.writer import Lease, Writer
lazy from qtag.jobs.experiments.tracking import check_mlflow_installed, log_to_mlflow
lazy from qtag.jobs.experiments.trials import fit_model
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.model.runtime import files
lazy from qtag.model.runtime.runner import Runner
lazy from qtag.model.taggers import get_tagger_class
lazy from qtag.model.taggers.neural.training.torchrun import join_torchrun


@dataclass(frozen=True)
class TrainResult(Result):
    model_version: str
    folder: str
    model: str
    training_questions: int
    training_seconds: float
    validation: dict[str, float]
    notes: list[str]

    def format_text(self) -> str:
        score = f", validation F_rank {self.validation['f_rank']:.3f}" if self.validation else ""
        headline = f"Trained {self.model} {self.model_version} in {self.training_seconds:.0f} s{score}."
        return "\n".join([headline, *self.notes])


@Writer("train", Lease.TRAINING)
def train(job: JobContext, runner: Runner | None = None) -> TrainResult:
    """Train and save a model, on Spark unless another `runner` is given."""
    settings, store = job.settings, job.store
    # These fail before Spark starts.
    get_tagger_class(settings.train.model)
    store.open_latest_dataset()
    if settings.mlflow_uri:
        check_mlflow_installed()
    model = fit_model(job, settings, runner or job.create_runner(), store.checkpoints)
    manifest = model.manifest
    store.copy_seen_keys(manifest)
    model.save(store.models / manifest.version)
    files.remove_path(store.checkpoints)
    if settings.mlflow_uri:
        log_to_mlflow(settings.mlflow_uri, manifest)
    return TrainResult(
        manifest.version,
        store.models / manifest.version,
        manifest.model,
        manifest.training_questions,
        manifest.training_seconds,
        manifest.validation,
        manifest.notes,
    )


def _run_command(job: JobContext, no_spark: bool) -> TrainResult | None:
    """Under torchrun, rank 0 trains and saves, and the other ranks join each network's training."""
    if not (worker_count := int(os.environ.get("WORLD_SIZE", 0))):
        return train(job, Runner() if no_spark else None)
    job.settings = job.settings.with_overrides({"train.workers": worker_count})
    with join_torchrun() as runner:
        return train(job, runner) if runner else None


def _add_arguments(parser: ArgumentParser) -> None:
    add_training_arguments(parser)
    add_no_spark_argument(parser)


COMMAND = Command(
    "train", "write a new model version", _run_command, _add_arguments, "--model profit --set train.workers=4"
)

if __name__ == "__main__":
    COMMAND.run_as_script()
