"""Trains a model on a store's latest dataset."""

from qtag.jobs.runtime.context import JobContext
from qtag.model.runtime import files
from qtag.model.runtime.progress import log
from qtag.model.runtime.runner import Runner
from qtag.model.trained_model import TrainedModel
from qtag.model.training import train_model
from qtag.schemas.settings import Settings


def fit_model(job: JobContext, settings: Settings, runner: Runner, checkpoint_directory: str) -> TrainedModel:
    """Train without saving. A killed run resumes from `checkpoint_directory`."""

    def open_model(name: str) -> TrainedModel:
        return TrainedModel.open(name if "/" in name else job.store.models / job.registry.resolve_version(name))

    dataset = job.store.open_latest_dataset()
    log.info("Training %s on %s questions", settings.train.model, f"{dataset.count_rows():,}")
    return train_model(dataset, runner, settings, checkpoint_directory, open_model)


def fit_trial(job: JobContext, settings: Settings, runner: Runner) -> TrainedModel:
    """Train a disposable model, without touching the checkpoints of a killed `train`."""
    model = fit_model(job, settings, runner, job.store.trial_checkpoints)
    files.remove_path(job.store.trial_checkpoints)
    return model
