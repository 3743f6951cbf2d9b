"""The interface that every tagger implements. Code outside a tagger uses nothing else of it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ranking import Ranking, select_top_k
from qtag.model.numeric.sparse import SparseRows
from qtag.model.runtime.arrays import Array, Arrays
from qtag.model.runtime.runner import Runner
from qtag.model.text.batch import Batch
from qtag.schemas.settings import Settings

TrainingHistory = list[dict[str, float]]  # one entry for each epoch


@dataclass
class State:
    """A tagger's trained parameters. The model directory stores `config` as JSON and `arrays` as safetensors."""

    config: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)


@dataclass
class FitContext:
    """What `Tagger.fit` receives besides the data."""

    settings: Settings
    checkpoint_directory: str
    # Opens a trained model by version or directory, and returns its model name and tagger.
    open_model: Callable[[str], tuple[str, "Tagger"]]
    # Messages for the user about steps that were skipped or shortened.
    notes: list[str] = field(default_factory=list)
    start_time: float = field(default_factory=time.monotonic)

    @property
    def is_over_budget(self) -> bool:
        return time.monotonic() - self.start_time > (self.settings.train.time_budget_seconds or np.inf)


class FloatRange(NamedTuple):
    """The values that `qtag tune` may give a numeric setting."""

    low: float
    high: float
    log: bool = False
    step: float | None = None


# Setting key -> its range, or a list of its choices.
SearchSpace = dict[str, FloatRange | list[Any]]


class AttentionWeights(NamedTuple):
    """Parallel arrays: tag `targets[i]` takes the share `weights[i]` of its vector from tag `sources[i]`."""

    targets: Array
    sources: Array
    weights: Array


class Tagger(ABC):
    """A subclass implements `fit` and `scores`. Every other method is optional."""

    def __init__(self, context: FeatureContext, state: State) -> None:
        self.context, self.state = context, state

    @classmethod
    @abstractmethod
    def fit(cls, dataset: Dataset, runner: Runner, fit_context: FitContext) -> State:
        """Train on `dataset`, distributing work through `runner`."""

    @abstractmethod
    def scores(self, batch: Batch) -> Array:
        """Return a new float32 [questions, tags] matrix, higher for likelier tags.

        A row depends on its question alone. There is a column for each trained tag, and optionally for each tag added since.
        """

    def rank_tags(self, batch: Batch, k: int) -> Ranking:
        """Return each question's `k` best tags, with uncalibrated scores."""
        chunks = batch.iter_chunks(self.context.chunk_size)
        return Ranking.concatenate([select_top_k(self.scores(chunk), k) for chunk in chunks])

    def score_candidates(self, batch: Batch, candidates: Array) -> Array:
        """Return the score of each entry of `candidates`, a [questions, n] matrix of tag indices."""
        return np.take_along_axis(self.scores(batch), candidates, 1)

    def get_members(self) -> list[tuple[str, "Tagger"]]:
        """Return the model name and tagger of each ensemble member."""
        return []

    def find_scorable_questions(self, batch: Batch) -> Array:
        """Return whether each question has text that this tagger or a member knows. The others get no tags."""
        masks = [member.find_scorable_questions(batch) for _, member in self.get_members()]
        return np.any([batch.get_cached(self.context.find_scorable_questions), *masks], 0)

    def use_device(self, device: str) -> None:
        """Score on this torch device from now on, if the tagger uses torch."""
        for _, member in self.get_members():
            member.use_device(device)

    def prepare_for_bulk_scoring(self) -> None:
        """Trade start-up time for throughput, without changing any score. Call it once, before scoring many batches."""
        for _, member in self.get_members():
            member.prepare_for_bulk_scoring()

    def compute_signals(self, batch: Batch) -> list[Array]:
        """Return the matrices, shaped like `scores`, that this tagger contributes to a blend."""
        return [self.scores(batch)]

    def compute_review_logits(self, batch: Batch) -> Array | None:
        """Return logits for judging users' labels, or None to use the calibrated `scores`."""
        return None

    def get_label_logits(self, batch: Batch) -> Array | None:
        """Return `scores` if they are logits that do not overfit training labels, so that a blend can review with them."""
        return None

    def get_tag_centroids(self) -> SparseRows | None:
        """Return a unit-length sparse row for each trained tag: the centroid of its questions."""
        return None

    def get_cooccurrence(self, tag: int) -> dict[int, float]:
        """Return, for the tags most often used with `tag`, the share of its questions that carry each."""
        return {}

    def get_attention_weights(self) -> AttentionWeights | None:
        """Return the attention over the tag graph: by default, that of the first member that has any."""
        return next(filter(None, (member.get_attention_weights() for _, member in self.get_members())), None)

    def get_top_words(self) -> dict[str, list[str]]:
        """Return each tag's most characteristic words, by tag id."""
        return {}

    @classmethod
    def get_training_histories(cls, name: str, config: dict[str, Any]) -> dict[str, TrainingHistory]:
        """Return the learning curves in a `State.config`, by model name. `name` is this tagger's."""
        return {}

    @classmethod
    def get_search_space(cls, settings: Settings) -> SearchSpace:
        """Return the settings that `qtag tune` searches."""
        return {}
