"""Trains the re-ranker's two stages on out-of-fold scores of the linear model."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from qtag.model.data.dataset import Dataset, Fold
from qtag.model.data.term_statistics import fit_vectorizer
from qtag.model.numeric.mlp import run_mlp
from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.runtime.arrays import Array, Arrays, add_prefix
from qtag.model.runtime.progress import track_progress
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext
from qtag.model.taggers.blend.features import CandidateFeaturizer, Candidates
from qtag.model.taggers.blend.label_statistics import compute_label_statistics
from qtag.model.taggers.blend.reranker import fit_mlp
from qtag.model.taggers.linear.tagger import Linear
from qtag.model.text.batch import Batch

_MAX_FOLD_COUNT = 5
# If a fold holds at most this fraction of the rows, the linear model is not refitted on all rows.
_NEGLIGIBLE_FOLD_FRACTION = 0.02
_FIRST_STAGE_HIDDEN_SIZES, _SECOND_STAGE_HIDDEN_SIZES = (32,), (64, 32)
# In every fourth chunk of questions, this fraction of the tags is masked to simulate tags added after training.
_MASKED_CHUNK_INTERVAL, _MASKED_TAG_FRACTION = 4, 0.15


def plan_folds(row_count: int, held_out_count: int) -> list[Fold]:
    """Return equal, disjoint folds that together hold about `held_out_count` of `row_count` rows."""
    held_out_fraction = held_out_count / row_count
    fold_fraction = max(min(1 / _MAX_FOLD_COUNT, held_out_fraction), 1e-4)
    fold_count = min(_MAX_FOLD_COUNT, ceil(held_out_fraction / fold_fraction - 1e-6))
    return [Fold(index * fold_fraction, (index + 1) * fold_fraction) for index in range(fold_count)]


@dataclass
class _HeldOutFold:
    """A fold, with the linear model and the label statistics of the rows outside it."""

    dataset: Dataset
    fold: Fold
    linear: Linear
    statistics: Arrays
    seed: int

    def iter_examples(self, first_stage_mlp: Arrays | None) -> Iterator[tuple[Array, Array]]:
        """Yield (features, targets) for the first stage or, given `first_stage_mlp`, for the second."""
        context = self.dataset.context
        rng = np.random.default_rng([self.seed, round(self.fold.start * 1e4)])
        unmasked_featurizer = CandidateFeaturizer(context, self.statistics)
        for shard in self.dataset.list_shards():
            examples = self.dataset.read_shard(shard, fold=self.fold)
            if not len(examples.batch):
                continue
            chunk_size = int(np.clip(len(examples.batch) // 32, 4, context.chunk_size))
            for index, chunk in enumerate(examples.batch.iter_chunks(chunk_size)):
                featurizer = unmasked_featurizer
                if index % _MASKED_CHUNK_INTERVAL == 1:
                    featurizer = featurizer.mask_tags(rng.random(context.trained_tag_count) < _MASKED_TAG_FRACTION)
                tags, features = self._build_candidates(chunk, featurizer, first_stage_mlp)
                labels = examples.given_labels.take_rows(index * chunk_size + np.arange(len(chunk)))
                is_candidate = tags != NO_TAG
                yield features[is_candidate], labels.contains(tags)[is_candidate]

    def _build_candidates(
        self, batch: Batch, featurizer: CandidateFeaturizer, first_stage_mlp: Arrays | None
    ) -> Candidates:
        signals = self.linear.compute_signals(batch)
        rankings = featurizer.rank_signals(signals)
        candidates = featurizer.generate_candidates(batch, signals, rankings)
        if first_stage_mlp is None:
            return candidates
        first_stage = Ranking(candidates.tags, run_mlp(first_stage_mlp, candidates.features))
        return featurizer.refine_candidates(batch, signals, rankings, first_stage, [])


def _fit_stage(
    held_out_folds: list[_HeldOutFold], first_stage_mlp: Arrays | None, hidden_sizes: tuple[int, ...], seed: int
) -> Arrays:
    chunks = [chunk for fold in held_out_folds for chunk in fold.iter_examples(first_stage_mlp)]
    features, targets = map(np.concatenate, zip(*chunks, strict=True))
    return fit_mlp(features, targets, hidden_sizes, seed)


def fit_reranker(dataset: Dataset, runner: Runner, fit_context: FitContext) -> Arrays:
    """Return the `linear` model, the label `statistics`, and the MLPs of the `first` and `second` stages."""
    settings = fit_context.settings
    folds = plan_folds(dataset.count_rows(), settings.blend.held_out_questions)
    statistics, *fold_statistics = compute_label_statistics(dataset, runner, [None, *folds])
    vectorizer = fit_vectorizer(dataset, runner)
    full_state = None
    if folds[0].end > _NEGLIGIBLE_FOLD_FRACTION:
        full_state = Linear.fit(dataset, runner, fit_context, vectorizer)

    held_out_folds: list[_HeldOutFold] = []
    for index, fold in track_progress(enumerate(folds), len(folds), "Held-out linear models"):
        if held_out_folds and fit_context.is_over_budget:
            fit_context.notes.append(
                f"The time budget limited the re-ranker to {len(held_out_folds)} of its {len(folds)} folds."
            )
            break
        linear = Linear(dataset.context, Linear.fit(dataset.exclude_fold(fold), runner, fit_context, vectorizer))
        held_out_folds.append(_HeldOutFold(dataset, fold, linear, fold_statistics[index], settings.seed))

    linear_state = full_state or held_out_folds[-1].linear.state
    first_stage_mlp = _fit_stage(held_out_folds, None, _FIRST_STAGE_HIDDEN_SIZES, settings.seed)
    second_stage_mlp = _fit_stage(held_out_folds, first_stage_mlp, _SECOND_STAGE_HIDDEN_SIZES, settings.seed)
    return (
        add_prefix("linear", linear_state.arrays)
        | add_prefix("statistics", statistics)
        | add_prefix("first", first_stage_mlp)
        | add_prefix("second", second_stage_mlp)
    )
