"""`qtag prepare`: segments the labelled questions, completes their tag paths, and writes a dataset."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

lazy from pyspark.sql import DataFrame
lazy from pyspark.sql import functions as F

from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import INLINE, Result, format_copies
from qtag.jobs.runtime.writer import Lease, Writer
from qtag.model.runtime.formatting import format_value
from qtag.schemas.errors import DamagedFileError
lazy from qtag.jobs.experiments.datasets import (
    compute_label_statistics,
    exclude_validation_copies,
    select_rejections,
    write_examples,
    write_rejections,
)
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.spark.labels import apply_ground_truth
lazy from qtag.jobs.spark.seen_keys import write_seen_keys
lazy from qtag.jobs.spark.splits import add_split_and_key, select_labelled
lazy from qtag.jobs.storage.integrity import write_inventory
lazy from qtag.model.data.dataset import Dataset
lazy from qtag.model.preparation.builder import DatasetBuilder
lazy from qtag.model.runtime import files
lazy from qtag.model.runtime.progress import log
lazy from qtag.schemas.versions import generate_version


@dataclass(frozen=True)
class PrepareResult(Result):
    dataset: str
    folder: str
    statistics: dict[str, Any] = field(metadata=INLINE)  # as in the dataset's manifest

    def format_text(self) -> str:
        values = {key: format_value(value) for key, value in self.statistics.items()}
        return (
            f"Dataset {self.dataset}: {values['splits']}; {values['vocabulary']} words.\n"
            f"  {values['labels']} labels, {values['completed_labels']} with paths completed. Graph: {values['graph']}."
            f"{format_copies(self.statistics['copies'], 'validation')}"
        )


def _open_if_up_to_date(job: JobContext, builder: DatasetBuilder, data_version: dict[str, int]) -> Dataset | None:
    with suppress(DamagedFileError):
        if (version := job.store.read_latest(job.store.datasets)) and files.exists(job.store.seen_keys / version):
            dataset = job.store.open_latest_dataset()
            excludes_copies = "copies" in dataset.manifest.statistics  # format 1 does not
            return dataset if excludes_copies and builder.is_up_to_date(dataset, data_version) else None
    return None


def _build_dataset(
    job: JobContext, questions: DataFrame, builder: DatasetBuilder, data_version: dict[str, int]
) -> Dataset:
    version, settings = generate_version(), job.settings.dataset
    labelled, directory = select_labelled(questions, settings), job.store.datasets / version
    seen, rejections = labelled, None
    if "feedback" in data_version:
        rejections = select_rejections(add_split_and_key(questions, settings))
        seen = labelled.unionByName(rejections.where(F.size("tag_ids") == 0))
    labelled = exclude_validation_copies(labelled, write_seen_keys(seen, job.store.seen_keys / version))
    statistics = compute_label_statistics(labelled, builder.catalogue)
    log.info("Segmenting %s labelled questions", f"{statistics.labelled_questions:,}")
    write_examples(labelled, builder, directory, statistics.splits)
    if rejections is not None:
        write_rejections(rejections, builder, directory)
    dataset = builder.finalize_dataset(directory, job.create_runner(), asdict(statistics), data_version)
    write_inventory(directory)
    return dataset


@Writer("prepare", Lease.DATASETS)
def prepare(job: JobContext) -> PrepareResult:
    """Write a new dataset, unless the latest one is intact and up to date."""
    store, tables = job.store, job.tables
    questions, questions_version = tables.read_questions()
    data_version = {"questions": questions_version, "tags": tables.tags.read_version()}
    if tables.feedback.exists():
        data_version["feedback"] = tables.feedback.read_version()
    catalogue = tables.read_catalogue(data_version["tags"])
    builder = DatasetBuilder(catalogue, job.settings)
    if dataset := _open_if_up_to_date(job, builder, data_version):
        log.info("The dataset is up to date")
    else:
        dataset = _build_dataset(job, apply_ground_truth(questions, tables, catalogue), builder, data_version)
    store.write_latest(store.datasets, dataset.manifest.version)
    return PrepareResult(dataset.manifest.version, dataset.directory, dataset.manifest.statistics)


COMMAND = Command(
    "prepare",
    "segment, complete tag paths, and build the vocabulary and splits",
    prepare,
    example="--set text.dictionary=words.txt",
)

if __name__ == "__main__":
    COMMAND.run_as_script()
