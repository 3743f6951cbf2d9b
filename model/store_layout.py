"""Every path in a store, with its retention policy. No other module builds a store path from a name."""

from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from typing import NamedTuple

from qtag.model.runtime import files


class Retention(Enum):
    """When an artifact's entries are removed. `qtag.jobs.storage.retention` applies these policies."""

    PERMANENT = auto()
    TEMPORARY = auto()  # by the job that wrote them
    VACUUM = auto()  # by Delta, after `retention.hours`
    EXPORT = auto()  # by `retention.exports` and `retention.hours`
    DATASET = auto()  # by `retention.datasets` and `retention.hours`
    MODEL = auto()  # by `retention.models` and `retention.hours`, unless the registry needs the model
    TRAINING_RECORD = auto()  # once the dataset, and every model trained on it, is removed


class StorePath(str):
    """An absolute local path or a URI."""

    def __truediv__(self, name: str) -> "StorePath":
        return StorePath(f"{self}/{name}")


@dataclass(frozen=True)
class Artifact:
    """A top-level file or directory. Read from a `StoreLayout` instance, it gives its path in that store."""

    name: str
    retention: Retention
    # The file that is written last in each subdirectory, and so marks it as complete.
    completion_file: str | None = None

    def __get__(self, layout: "StoreLayout", owner: type) -> StorePath:
        return layout.uri / self.name


class EvaluationPaths(NamedTuple):
    directory: StorePath
    metrics: StorePath
    cases: StorePath
    tags: StorePath
    attention: StorePath
    top_words: StorePath


EXPORT_RECORD = "export.json"


class StoreLayout:
    marker_file = Artifact("store.json", Retention.PERMANENT)
    registry_file = Artifact("registry.json", Retention.PERMANENT)
    registry_backup_file = Artifact("registry.backup.json", Retention.PERMANENT)
    undo_file = Artifact("undo.json", Retention.TEMPORARY)  # what `ingest --undo` needs besides the `undo` table
    tags_given_file = Artifact("tags_given", Retention.PERMANENT)  # exists once a tags file has been ingested
    report_file = Artifact("report.html", Retention.PERMANENT)
    tables = Artifact("tables", Retention.VACUUM)
    datasets = Artifact("datasets", Retention.DATASET, "dataset.json")
    seen_keys = Artifact("seen", Retention.TRAINING_RECORD)
    models = Artifact("models", Retention.MODEL, "manifest.json")
    evaluations = Artifact("evaluations", Retention.MODEL, "metrics.json")
    catalogues = Artifact("catalogues", Retention.PERMANENT)
    exports = Artifact("exports", Retention.EXPORT, EXPORT_RECORD)
    nightly_metrics = Artifact("metrics", Retention.PERMANENT)
    runs = Artifact("runs", Retention.PERMANENT)
    gate_verdicts = Artifact("gate", Retention.PERMANENT)
    alarms = Artifact("alarms", Retention.PERMANENT)
    tuning = Artifact("tuning", Retention.PERMANENT)
    comparisons = Artifact("comparisons", Retention.PERMANENT)
    synthetic_input = Artifact("synthetic", Retention.PERMANENT)  # the demo's questions
    leases = Artifact("leases", Retention.PERMANENT)
    checkpoints = Artifact("checkpoints", Retention.TEMPORARY)
    export_drafts = Artifact("drafts", Retention.TEMPORARY)

    def __init__(self, uri: str) -> None:
        self.uri = StorePath(files.to_absolute_uri(uri))

    def is_store(self) -> bool:
        """Return whether a store exists here, even if its marker file has been lost."""
        return any(map(files.exists, (self.marker_file, self.tables / "questions", self.tables / "tags")))

    @staticmethod
    def list_artifacts() -> list[Artifact]:
        return [value for value in vars(StoreLayout).values() if isinstance(value, Artifact)]

    @property
    def views_file(self) -> StorePath:
        return self.exports / "views.sql"

    @property
    def trial_checkpoints(self) -> StorePath:
        return self.checkpoints / "trials"

    @property
    def latest_comparison_file(self) -> StorePath:
        return self.comparisons / "latest.json"

    @staticmethod
    def get_latest_pointer(directory: StorePath) -> StorePath:
        """Return the file that holds the newest complete version in `datasets` or `exports`."""
        return directory / "LATEST"

    def get_catalogue_file(self, digest: str) -> StorePath:
        return self.catalogues / f"{digest}.parquet"

    def get_evaluation_paths(self, model_version: str) -> EvaluationPaths:
        directory = self.evaluations / model_version
        names = ("metrics.json", "cases.json", "tags.parquet", "attention.parquet", "top_words.parquet")
        return EvaluationPaths(directory, *(directory / name for name in names))

    def get_nightly_metrics_file(self, day: date, model_version: str) -> StorePath:
        return self.nightly_metrics / f"{day}_{model_version}.parquet"

    def get_gate_verdict_file(self, day: date) -> StorePath:
        return self.gate_verdicts / f"{day}.json"

    def get_alarms_file(self, day: date) -> StorePath:
        return self.alarms / f"{day}.json"

    def get_model_seen_keys(self, model_version: str) -> StorePath:
        """Return the directory with a model's own copy of `seen_keys`, which goes with it to another store."""
        return self.models / model_version / "seen"

    def get_run_record_file(self, job_name: str, run_id: str) -> StorePath:
        return self.runs / job_name / f"{run_id}.json"

    def get_tuning_journal_file(self, digest: str) -> StorePath:
        return self.tuning / f"{digest}.journal"

    def get_comparison_run_file(self, digest: str) -> StorePath:
        return self.comparisons / f"{digest}.json"
