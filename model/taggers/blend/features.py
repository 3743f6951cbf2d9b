"""Generates a question's candidate tags, and the features that the re-ranker scores them by."""

import copy
from typing import NamedTuple, Self

import numpy as np

from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.jit import kernel
from qtag.model.numeric.ranking import NO_TAG, Ranking, select_top_k, sigmoid
from qtag.model.runtime.arrays import Array, Arrays
from qtag.model.taggers.blend.relations import build_relations, compute_relation_features, find_related_tags
from qtag.model.text.batch import Batch

FEATURES_PER_SIGNAL = 3
_SVM_CANDIDATE_COUNT, _CENTROID_CANDIDATE_COUNT = 20, 8
# The second stage keeps the first stage's top tags, and adds tags related to the top few (the seeds).
_RETAINED_CANDIDATE_COUNT, _SEED_COUNT, _RELATED_CANDIDATE_COUNT = 16, 8, 10
_FIRST_STAGE_FEATURE_COUNT = 3  # features that summarize the first stage's probabilities
_LENGTH_FEATURE_COUNT = 2  # title and description


class Candidates(NamedTuple):
    tags: Array  # [questions, candidates], padded with NO_TAG
    features: Array  # [questions, candidates, features]


@kernel
def _remove_duplicates(tags: Array, tag_count: int) -> Array:
    """Replace repeated tags within each row with NO_TAG, in place."""
    last_row_by_tag = np.full(tag_count, -1, np.int32)
    for row in range(len(tags)):
        for column in range(tags.shape[1]):
            tag = tags[row, column]
            if tag != NO_TAG:
                tags[row, column] = NO_TAG if last_row_by_tag[tag] == row else tag
                last_row_by_tag[tag] = row
    return tags


@kernel
def _write_signal(scores: Array, top_scores: Array, tags: Array, is_unseen: Array, out: Array, start: int) -> None:
    for row in range(len(tags)):
        first_score = top_scores[row, 0] if np.isfinite(top_scores[row, 0]) else 0
        fifth_score = top_scores[row, 4] if np.isfinite(top_scores[row, 4]) else first_score
        for column in range(tags.shape[1]):
            tag = tags[row, column]
            if 0 <= tag < scores.shape[1] and not is_unseen[tag] and np.isfinite(scores[row, tag]):
                score = scores[row, tag]
                out[row, column, start] = score
                out[row, column, start + 1] = score - first_score
                out[row, column, start + 2] = score - fifth_score


def write_signal_features(
    signals: list[Array], rankings: list[Ranking], tags: Array, is_unseen: Array, out: Array, start: int = 0
) -> None:
    """Write to `out[..., start:]` each signal's score for each candidate, and its margins to ranks 1 and 5."""
    for index, (signal, ranking) in enumerate(zip(signals, rankings, strict=True)):
        _write_signal(signal, ranking.scores, tags, is_unseen, out, start + FEATURES_PER_SIGNAL * index)


@kernel
def _write_base_features(name_features: Array, tag_features: Array, tags: Array, lengths: Array, out: Array) -> None:
    tag_start = name_features.shape[2]
    length_start = tag_start + tag_features.shape[1]
    for row in range(len(tags)):
        for column in range(tags.shape[1]):
            tag = tags[row, column]
            if tag != NO_TAG:
                for feature in range(tag_start):
                    out[row, column, feature] = name_features[row, column, feature]
                for feature in range(length_start - tag_start):
                    out[row, column, tag_start + feature] = tag_features[tag, feature]
                out[row, column, length_start] = lengths[row, 0]
                out[row, column, length_start + 1] = lengths[row, 1]


class CandidateFeaturizer:
    """Builds the inputs of the re-ranker's two stages. `signals` are those of `Linear.compute_signals`."""

    def __init__(self, context: FeatureContext, statistics: Arrays) -> None:
        self.context = context
        self.relations = build_relations(context, statistics)
        self._statistics = statistics
        self._has_masked_tags = False
        self._set_unseen_tags(np.arange(len(context.catalogue)) >= context.trained_tag_count)

    def _set_unseen_tags(self, is_unseen: Array) -> None:
        context = self.context
        statistics_rows = np.where(is_unseen, context.trained_tag_count, np.arange(len(is_unseen)))
        child_counts, parent_counts = self.relations.children.lengths, self.relations.parents.lengths
        # A trained tag keeps its depth at training time, even if its ancestors have changed.
        depths = (context.training_context or context).catalogue.graph.depths
        depths = np.append(depths, context.catalogue.graph.depths[len(depths) :])
        graph_features = [np.log1p(depths), child_counts == 0, np.log1p(child_counts), np.log1p(parent_counts)]
        label_features = self._statistics["per_tag"][statistics_rows]
        self.is_unseen = is_unseen
        self.tag_features = np.column_stack([label_features, is_unseen, *graph_features]).astype(np.float32)

    def mask_tags(self, mask: Array) -> Self:
        """Return a copy that treats the tags in `mask` as added after training, so that the re-ranker learns that case."""
        masked = copy.copy(self)
        masked._has_masked_tags = True
        masked._set_unseen_tags(mask)
        return masked

    def rank_signals(self, signals: list[Array]) -> list[Ranking]:
        """Return the top tags by SVM score and by centroid cosine."""
        if self._has_masked_tags:
            signals = [np.where(self.is_unseen, -np.inf, signal) for signal in signals]
        counts = (_SVM_CANDIDATE_COUNT, _CENTROID_CANDIDATE_COUNT)
        return [select_top_k(signal, count) for signal, count in zip(signals, counts, strict=True)]

    def _compute_features(
        self, batch: Batch, signals: list[Array], rankings: list[Ranking], tags: Array, reserved_count: int = 0
    ) -> Array:
        """Return name, tag, length and signal features, followed by `reserved_count` zeros for the caller to fill."""
        name_features = self.context.name_index.compute_features(batch, tags)
        # The networks extrapolate badly, for example to a lone title when every training question has a description.
        min_lengths, max_lengths = self._statistics.get("length_range", (0, None))  # format 1 has no range
        lengths = np.log1p(np.clip(batch.field_lengths, min_lengths, max_lengths), dtype=np.float32)
        signal_start = name_features.shape[2] + self.tag_features.shape[1] + _LENGTH_FEATURE_COUNT
        feature_count = signal_start + FEATURES_PER_SIGNAL * len(signals) + reserved_count
        features = np.zeros((*tags.shape, feature_count), np.float32)
        _write_base_features(name_features, self.tag_features, tags, lengths, features)
        write_signal_features(signals, rankings, tags, self.is_unseen, features, signal_start)
        return features

    def generate_candidates(self, batch: Batch, signals: list[Array], rankings: list[Ranking]) -> Candidates:
        """Return the first stage's candidates: tags whose names match, and the tags in `rankings`."""
        matched_tags = batch.get_cached(self.context.name_index.find_best_tags)
        tags = _remove_duplicates(
            np.hstack([matched_tags, *(ranking.tags for ranking in rankings)]), len(self.is_unseen)
        )
        return Candidates(tags, self._compute_features(batch, signals, rankings, tags))

    def refine_candidates(
        self,
        batch: Batch,
        signals: list[Array],
        rankings: list[Ranking],
        first_stage: Ranking,
        member_tags: list[Array],
    ) -> Candidates:
        """Return the second stage's candidates: the top of `first_stage`, related tags, and `member_tags`."""
        logits = np.where(first_stage.tags == NO_TAG, -np.inf, first_stage.scores)
        columns, top_logits = select_top_k(logits, _RETAINED_CANDIDATE_COUNT)
        retained_tags = np.where(columns == NO_TAG, NO_TAG, np.take_along_axis(first_stage.tags, columns, 1))
        probabilities = sigmoid(top_logits)
        seeds = Ranking(retained_tags[:, :_SEED_COUNT].copy(), probabilities[:, :_SEED_COUNT].copy())
        related_tags = find_related_tags(self.relations, seeds, self.is_unseen, _RELATED_CANDIDATE_COUNT)
        tags = _remove_duplicates(np.hstack([retained_tags, related_tags, *member_tags]), len(self.is_unseen))

        relation_features = compute_relation_features(self.relations, seeds, self.is_unseen, tags)
        reserved_count = relation_features.shape[2] + _FIRST_STAGE_FEATURE_COUNT
        features = self._compute_features(batch, signals, rankings, tags, reserved_count)
        features[..., -reserved_count:-_FIRST_STAGE_FEATURE_COUNT] = relation_features
        features[:, :_RETAINED_CANDIDATE_COUNT, -3] = np.sqrt(probabilities)
        features[..., -2] = probabilities[:, :1]
        features[..., -1] = probabilities.sum(1, keepdims=True)
        return Candidates(tags, features)
