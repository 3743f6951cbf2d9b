"""Trains any tagger into a calibrated model."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from qtag.model.data.dataset import Dataset
from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.calibration import MIN_VALIDATION_ROWS, calibrate_ranking, fit_calibration
from qtag.model.evaluation.metrics import EVALUATION_DEPTH, MetricAccumulator
from qtag.model.evaluation.validation import ValidationRanking
from qtag.model.runtime.runner import Runner
from qtag.model.taggers import get_tagger_class
from qtag.model.taggers.base import FitContext, Tagger
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import QtagError
from qtag.schemas.manifest import Calibration, ModelManifest
from qtag.schemas.settings import ScoringSettings, Settings
from qtag.schemas.versions import generate_version

MIN_TRAINING_ROWS = 10


def _calibrate_tagger(
    tagger: Tagger, dataset: Dataset, notes: list[str]
) -> tuple[Calibration, dict[str, float], ValidationRanking | None]:
    """Return the calibration, and the validation metrics and ranking. With too little data, append to `notes` instead."""
    validation = dataset.read_validation()
    labels = validation.given_labels
    if labels.row_count:
        raw_ranking = tagger.rank_tags(validation.batch, EVALUATION_DEPTH)
        if calibration := fit_calibration(raw_ranking, labels):
            ranking = calibrate_ranking(raw_ranking, calibration)
            catalogue = dataset.context.catalogue
            accepted = AcceptancePolicy.from_settings(ScoringSettings(), catalogue, calibration.threshold).accept(
                ranking
            )
            accumulator = MetricAccumulator.from_ranking(ranking, labels, accepted, len(catalogue))
            return calibration, accumulator.compute_metrics(), ValidationRanking(ranking, labels)
    notes.append(
        f"Skipped early stopping, calibration and threshold selection: they require {MIN_VALIDATION_ROWS} validation "
        f"questions, with both correct and incorrect predictions. The dataset has {labels.row_count}."
    )
    return Calibration(), {}, None


def train_model(
    dataset: Dataset,
    runner: Runner,
    settings: Settings,
    checkpoint_directory: str,
    open_model: Callable[[str], TrainedModel] = TrainedModel.open,
) -> TrainedModel:
    """Fit and calibrate the tagger that `train.model` names. `open_model` resolves `train.warm_start`."""
    dataset_manifest, row_count = dataset.manifest, dataset.count_rows()
    if row_count < MIN_TRAINING_ROWS:
        raise QtagError(
            f"The dataset has {row_count} labelled training questions; training requires {MIN_TRAINING_ROWS}. "
            "Ingest more questions with tags."
        )
    seen_datasets = {dataset_manifest.version}

    def open_source_model(version: str) -> tuple[str, Tagger]:
        source_model = open_model(version)
        seen_datasets.update(source_model.manifest.seen_datasets)
        return source_model.manifest.model, source_model.tagger

    fit_context = FitContext(settings, checkpoint_directory, open_source_model)
    tagger_class = get_tagger_class(settings.train.model)
    tagger = tagger_class(dataset.context, tagger_class.fit(dataset, runner, fit_context))
    calibration, metrics, validation = _calibrate_tagger(tagger, dataset, fit_context.notes)
    # The dataset's settings are those of `qtag prepare`, except for the seed, which training also uses.
    effective_settings = {
        **settings.dump_without_secrets(),
        **dataset_manifest.settings,
        "seed": settings.seed,
        "text": dataset_manifest.text.model_dump(),
    }
    manifest = ModelManifest(
        version=generate_version(),
        model=settings.train.model,
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        dataset=dataset_manifest.version,
        data_version=dataset_manifest.data_version,
        seen_datasets=sorted(seen_datasets),
        seed=settings.seed,
        text=dataset_manifest.text,
        settings=effective_settings,
        training_questions=row_count,
        training_seconds=round(time.monotonic() - fit_context.start_time, 1),
        tagger=tagger.state.config,
        calibration=calibration,
        validation=metrics,
        notes=fit_context.notes,
    )
    return TrainedModel(manifest, tagger, validation)
