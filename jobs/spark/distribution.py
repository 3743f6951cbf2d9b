"""Sends a predictor to Spark's Python workers, each of which opens it once."""

import zipfile
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import SparkContext, SparkFiles, TaskContext
from pyspark.sql import SparkSession
lazy import torch

from qtag.jobs.spark.runner import is_local_master
from qtag.model.predictor import Predictor
from qtag.model.release import read_release_catalogue
from qtag.model.runtime import files
from qtag.model.store_layout import StoreLayout
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.trained_model import MODEL_MANIFEST, TrainedModel, fetch_verified_model, read_manifest
from qtag.schemas.manifest import Release
from qtag.schemas.settings import ScoringSettings


@dataclass(frozen=True)
class PredictorSpec:
    """What a worker needs to open the same predictor as the driver."""

    location: str  # a directory under a local master; on a cluster, the name of an archive that Spark distributes
    model_version: str
    catalogue_parquet: bytes | None
    scoring_json: str
    is_local: bool


@cache
def _add_archive(context: SparkContext, model_directory: str, version: str) -> str:
    archive_path = Path(files.create_temporary_directory(), f"qtag-{version}.zip")
    with zipfile.ZipFile(archive_path, "w") as archive:
        for name in (MODEL_MANIFEST, *read_manifest(model_directory).files):  # not `seen/`, which grows with the corpus
            archive.write(Path(model_directory, name), name)
    context.addArchive(str(archive_path))
    return archive_path.name


def distribute_model(
    spark: SparkSession, model_directory: str, scoring: ScoringSettings, catalogue_file: str | None = None
) -> PredictorSpec:
    """Make a model available to the workers. Without `catalogue_file`, it keeps the tags that it was trained with."""
    local_directory, is_local = fetch_verified_model(model_directory), is_local_master(spark)
    version = read_manifest(local_directory).version
    return PredictorSpec(
        local_directory if is_local else _add_archive(spark.sparkContext, local_directory, version),
        version,
        files.read_bytes(catalogue_file) if catalogue_file else None,
        scoring.model_dump_json(),
        is_local,
    )


def distribute_release(spark: SparkSession, store: StoreLayout, release: Release) -> PredictorSpec:
    model_directory = store.models / release.model_version
    read_release_catalogue(store, release)  # a damaged file fails here, with its remedy, and not in a task
    return distribute_model(spark, model_directory, release.scoring, store.get_catalogue_file(release.catalogue))


def _select_gpu() -> str | None:
    """Return the GPU that Spark assigned to this task. Without an assignment, every worker would open the same GPU."""
    assigned = task.resources().get("gpu") if (task := TaskContext.get()) else None
    return f"cuda:{assigned.addresses[0]}" if assigned and torch.cuda.is_available() else None


@lru_cache(maxsize=1)
def open_worker_predictor(spec: PredictorSpec) -> Predictor:
    """Return this worker's predictor, opening it on the first call."""
    directory = spec.location if spec.is_local else SparkFiles.get(spec.location)
    catalogue = None
    if spec.catalogue_parquet:
        catalogue = Catalogue.from_table(pq.read_table(pa.BufferReader(spec.catalogue_parquet)))
    model = TrainedModel.open(directory, catalogue)
    if device := _select_gpu():
        model.tagger.use_device(device)
    model.tagger.prepare_for_bulk_scoring()
    return Predictor(model, ScoringSettings.model_validate_json(spec.scoring_json))
