"""Shared by the benchmarks: a site's data, and the models and peers trained on it. Must not import Spark or qtag.jobs."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from qtag.model.analysis.comparison import LabelledQuestions
from qtag.model.data.dataset import DATASET_MANIFEST, Dataset
from qtag.model.evaluation.metrics import compute_question_statistics, compute_sample_f_rank
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG
from qtag.model.predictor import Predictor
from qtag.model.preparation.builder import prepare_in_memory
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.runner import Runner
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.model.trained_model import MODEL_MANIFEST, TrainedModel
from qtag.model.training import train_model
from qtag.schemas.manifest import compute_digest
from qtag.schemas.settings import Settings

TOP_K = 5
QTAG_EXECUTABLE = str(Path(sys.executable).with_name("qtag"))
_BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
# -E ignores the PYTHONPATH that Spark sets for its own Python version.
PEER_COMMAND = (
    str(_BENCHMARK_DIRECTORY.parent / ".venv-peers/bin/python"),
    "-E",
    str(_BENCHMARK_DIRECTORY / "peers.py"),
)


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the shared flags --data and --work."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, help="has a directory per data set, with questions.parquet and tags.parquet"
    )
    parser.add_argument(
        "--work", type=Path, default=Path("build/benchmarks"), help="caches datasets, models and stores"
    )
    return parser


def log_progress(*values: object) -> None:
    print(*values, file=sys.stderr, flush=True)


def measure_seconds(function: Callable[[], Any]) -> float:
    """Call `function`, and return the elapsed time."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


class Site:
    """A site's questions and tags. Everything trained on them is cached in `work_directory / name`."""

    def __init__(self, name: str, questions: pa.Table, catalogue: Catalogue, work_directory: Path) -> None:
        self.name, self.questions, self.catalogue = name, questions, catalogue
        self.cache_directory = (work_directory / name).resolve()
        self.cache_directory.mkdir(parents=True, exist_ok=True)

    @staticmethod
    def from_directory(directory: Path, work_directory: Path) -> "Site":
        """Read `questions.parquet` and `tags.parquet` from `directory`."""
        catalogue = Catalogue(Tag(**row) for row in pq.read_table(directory / "tags.parquet").to_pylist())
        return Site(directory.name, pq.read_table(directory / "questions.parquet"), catalogue, work_directory)

    def create_variant(self, suffix: str, catalogue: Catalogue | None = None, **columns: Any) -> "Site":
        """Return a copy with its own cache, in which the catalogue or the named question columns are replaced."""
        questions = self.questions
        for name, values in columns.items():
            questions = questions.set_column(questions.column_names.index(name), name, pa.array(values))
        return Site(f"{self.name}-{suffix}", questions, catalogue or self.catalogue, self.cache_directory.parent)

    @cached_property
    def labels(self) -> Ragged:
        """The tag indices of every question."""
        return self.catalogue.resolve_labels(self.questions["tag_ids"])

    def select_split(self, split: str) -> LabelledQuestions:
        rows = self.questions.filter(pc.field("split") == split)
        labels = self.catalogue.resolve_labels(rows["tag_ids"])
        return LabelledQuestions(rows["title"].to_pylist(), rows["description"].to_pylist(), labels)

    def prepare_dataset(self, settings: Settings | None = None) -> Dataset:
        """Return the dataset for `settings`, preparing it unless it is cached."""
        settings = settings or Settings()
        digest = compute_digest(settings.model_dump(include={"text", "dataset", "vectors"}))
        directory = self.cache_directory / f"dataset-{digest}"
        if (directory / DATASET_MANIFEST).exists():
            return Dataset.open(str(directory))
        return prepare_in_memory(self.questions, self.catalogue, settings, str(directory))

    def train_model(self, model_name: str, overrides: dict[str, Any] | None = None) -> str:
        """Train a model unless it is cached, and return its directory."""
        settings = Settings().with_overrides({"train.model": model_name, **(overrides or {})})
        directory = self.cache_directory / f"{model_name}-{compute_digest(settings.dump_without_secrets())}"
        if not (directory / MODEL_MANIFEST).exists():
            log_progress(f"{self.name}: training {model_name}")
            checkpoint_directory = str(self.cache_directory / "checkpoints")
            train_model(self.prepare_dataset(settings), Runner(), settings, checkpoint_directory).save(str(directory))
        return str(directory)

    def load_model(self, model_name: str, overrides: dict[str, Any] | None = None) -> TrainedModel:
        """Open a model, training it unless it is cached."""
        return TrainedModel.open(self.train_model(model_name, overrides))

    def load_blend(self, *extra_members: str, overrides: dict[str, Any] | None = None) -> TrainedModel:
        """Open the default model, with any `extra_members`. It reuses the cached `profit` model."""
        members = [self.train_model("profit"), *extra_members]
        return self.load_model("blend", {"blend.members": members, **(overrides or {})})

    def train_peer(self, peer_name: str, grid: list[dict[str, Any]] | None = None) -> list[dict[str, Any]]:
        """Return the runs of `peers.train_grid` for `grid`, or for the peer's default grid. They are cached."""
        directory = self.cache_directory / f"{peer_name}-{compute_digest(grid)}"
        if not (runs_file := directory / "runs.json").exists():
            log_progress(f"{self.name}: training {peer_name}")
            questions_file = self.cache_directory / "peer-questions.parquet"
            labels = pa.ListArray.from_arrays(pa.array(self.labels.offsets, pa.int32()), self.labels.values)
            questions = self.questions.select(["title", "description", "split"]).append_column("labels", labels)
            pq.write_table(questions, questions_file)
            command = [*PEER_COMMAND, "train", peer_name, str(questions_file), str(directory), json.dumps(grid)]
            with open(self.cache_directory / f"{peer_name}.log", "w") as log_file:
                subprocess.run(command, check=True, stdout=log_file, stderr=log_file)
        return json.loads(runs_file.read_text())

    def tune_peer(self, peer_name: str) -> dict[str, Any]:
        """Return the run in the peer's default grid that has the best validation F_rank."""
        labels = self.select_split("validation").labels
        return max(self.train_peer(peer_name), key=lambda run: measure_f_rank(to_tag_matrix(run["validation"]), labels))


def predict_top_tags(model: TrainedModel, questions: LabelledQuestions) -> Array:
    """Return a [questions, TOP_K] matrix of tag indices."""
    return Predictor(model).predict(questions.titles, questions.descriptions).ranking.tags


def to_tag_matrix(rows: list[list[int]]) -> Array:
    """Pad a peer's predictions with NO_TAG to a [questions, TOP_K] matrix."""
    return np.array([row + [NO_TAG] * (TOP_K - len(row)) for row in rows], np.int32)


def measure_f_rank(tags: Array, labels: Ragged) -> float:
    return compute_sample_f_rank(compute_question_statistics(tags, labels))
