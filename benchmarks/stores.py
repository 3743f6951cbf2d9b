"""Sets up stores for the benchmarks that run Spark jobs."""

from pathlib import Path

from synthetic import TAG_COUNT

from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.promote import promote
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.storage.delta_log import NO_VERSION
from qtag.jobs.synth import generate_site
from qtag.model.trained_model import TrainedModel


def get_site_inputs(directory: Path) -> Inputs:
    return Inputs([str(directory / "questions.parquet")], [str(directory / "tags.parquet")])


def generate_inputs(work_directory: Path, language: str, question_count: int, tag_count: int = TAG_COUNT) -> Inputs:
    """Write a synthetic site's files, unless they are cached."""
    directory = work_directory / f"files-{language}-{question_count}-{tag_count}"
    if not (directory / "questions.parquet/_SUCCESS").exists():
        generate_site(JobContext(str(directory)), str(directory), question_count, tag_count, language)
    return get_site_inputs(directory)


def open_synthetic_store(
    work_directory: Path, language: str, question_count: int, tag_count: int = TAG_COUNT
) -> JobContext:
    """Return a store that contains a synthetic site, ingesting it unless it is cached."""
    job = JobContext(str(work_directory / f"store-{language}-{question_count}-{tag_count}"))
    if job.tables.questions.read_version() == NO_VERSION:
        ingest(job, generate_inputs(work_directory, language, question_count, tag_count))
    return job


def deploy_model(job: JobContext, model_directory: str) -> None:
    """Copy the model into the store, and promote it without the gate."""
    model = TrainedModel.open(model_directory)
    version = model.manifest.version
    if version not in job.store.list_model_versions():
        model.save(job.store.models / version)
    promote(job, version, force=True)
