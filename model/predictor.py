"""Inference from raw text to calibrated tags, shared by the Spark UDF, `suggest` and `serve`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

import numpy as np

from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.calibration import calibrate_logits, calibrate_ranking
from qtag.model.evaluation.precision import PrecisionEstimate, PrecisionEstimator
from qtag.model.numeric.jit import kernel
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking, select_top_k, sigmoid
from qtag.model.question_texts import Question, extract_texts
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.memory import raise_malloc_trim_threshold
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.text.batch import Batch
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import ScoringSettings

NO_TEXT = "no usable text"


class Suggestion(TypedDict):
    tag_id: str
    tag_name: str
    score: float
    accepted: bool


class Prediction(NamedTuple):
    ranking: Ranking
    word_counts: Array
    unknown_word_counts: Array
    label_scores: Array  # one per label passed to `predict`; NaN where the model cannot score it
    is_scorable: Array  # per question; False if it has no known word


@kernel
def _apply_merges_and_exclusions(scores: Array, merged_tags: Array, successors: Array, excluded_tags: Array) -> None:
    for row in range(len(scores)):
        for tag in merged_tags:
            scores[row, successors[tag]] = max(scores[row, successors[tag]], scores[row, tag])
        for tag in excluded_tags:
            scores[row, tag] = -np.inf


class Predictor:
    """Applies a trained model with the scoring settings. It never suggests a retired, merged or blocked tag."""

    def __init__(self, model: TrainedModel, scoring: ScoringSettings | None = None) -> None:
        raise_malloc_trim_threshold()
        self.model, self.scoring = model, scoring or ScoringSettings()
        self.context = model.tagger.context
        self.catalogue = catalogue = self.context.catalogue
        policy = AcceptancePolicy.from_settings(self.scoring, catalogue, None)
        self._estimator = PrecisionEstimator(model.manifest.calibration, model.validation, policy, catalogue.successors)
        # None if the model cannot be shown to meet `scoring.target_precision`. Nothing is accepted then.
        self.threshold = self._estimator.select_threshold(self.scoring.target_precision)
        self.acceptance = replace(policy, threshold=self.threshold)
        is_excluded = ~policy.is_suggestible[:-1]
        self._excluded_tags = np.flatnonzero(is_excluded)
        # A low score is informative only for a tag with training questions. The extra last entry is for NO_TAG (-1).
        trained_count = self.context.trained_tag_count
        self._is_reviewable = np.zeros(len(catalogue) + 1, bool)
        self._is_reviewable[:trained_count] = (self.context.label_counts > 0) & ~is_excluded[:trained_count]

    def build_policy(self, catalogue: Catalogue) -> AcceptancePolicy:
        """Return `acceptance` for the tag indices of another catalogue."""
        return AcceptancePolicy.from_settings(self.scoring, catalogue, self.threshold)

    def estimate_precision(self) -> PrecisionEstimate | None:
        """Return the expected precision and coverage of accepted tags, or None if validation has none."""
        return None if self.threshold is None else self._estimator.estimate_at(self.threshold)

    def describe_unmet_target(self) -> str:
        """Return why `threshold` is None."""
        return (
            f"scoring.target_precision={self.scoring.target_precision} exceeds the highest target that model "
            f"{self.model.manifest.version} can be shown to meet, {self._estimator.compute_max_target():.2f}"
        )

    def require_threshold(self) -> float:
        """Return the threshold. Raise QtagError if `scoring.target_precision` cannot be met."""
        if self.threshold is None:
            remedy = "Lower it, clear it with the value `none`, or train on more labelled questions."
            raise QtagError(f"{self.describe_unmet_target()}. {remedy}")
        return self.threshold

    def compute_raw_scores(self, batch: Batch) -> Array:
        """Return uncalibrated scores, in which a successor has the best score of its merged tags, and excluded tags -inf."""
        scores = self.model.tagger.scores(batch)
        if len(self._excluded_tags):  # every merged tag is also excluded
            if new_tag_count := len(self.catalogue) - scores.shape[1]:
                scores = np.pad(scores, ((0, 0), (0, new_tag_count)), constant_values=-np.inf)
            catalogue = self.catalogue
            _apply_merges_and_exclusions(scores, catalogue.merged_indices, catalogue.successors, self._excluded_tags)
        return scores

    def _score_labels(self, batch: Batch, raw_scores: Array, labels: Ragged, is_scorable: Array) -> Array:
        """Return the probability of each label, or NaN if its tag is not reviewable or its question is not scorable."""
        rows = labels.row_indices
        is_scored = self._is_reviewable[labels.values] & is_scorable[rows]
        indices = rows[is_scored], labels.values[is_scored]
        review_logits = self.model.tagger.compute_review_logits(batch)
        if review_logits is None:
            logits = calibrate_logits(raw_scores[indices], self.model.manifest.calibration)
        else:
            logits = review_logits[indices]
        probabilities = np.full(len(rows), np.nan, np.float32)
        probabilities[is_scored] = sigmoid(logits)
        return probabilities

    def predict(
        self, titles: Sequence[str | None], descriptions: Sequence[str | None], labels: Ragged | None = None
    ) -> Prediction:
        """Rank the tags of one or more questions, and score their `labels`. One without a known word gets no tags."""
        batch = self.context.tokenizer.tokenize_batch(titles, descriptions)
        rankings, word_counts, unknown_word_counts, label_scores = [], [], [], [np.zeros(0, np.float32)]
        scorable_masks, start = [], 0
        for chunk in batch.iter_chunks(self.context.chunk_size):
            raw_scores = self.compute_raw_scores(chunk)
            rankings.append(select_top_k(raw_scores, self.scoring.top_k))
            word_counts.append(chunk.word_counts)
            unknown_word_counts.append(self.context.vocabulary.count_unknown_words(chunk))
            scorable_masks.append(self.model.tagger.find_scorable_questions(chunk))
            if labels is not None:
                chunk_labels = labels.take_rows(np.arange(start, start + len(chunk)))
                label_scores.append(self._score_labels(chunk, raw_scores, chunk_labels, scorable_masks[-1]))
            start += len(chunk)
        ranking = calibrate_ranking(Ranking.concatenate(rankings), self.model.manifest.calibration)
        is_scorable = np.concatenate(scorable_masks)
        ranking.tags[(ranking.scores < self.scoring.min_score) | ~is_scorable[:, None]] = NO_TAG
        return Prediction(
            ranking,
            np.concatenate(word_counts),
            np.concatenate(unknown_word_counts),
            np.concatenate(label_scores),
            is_scorable,
        )

    def _build_suggestion(self, tag_index: int, score: float, accepted: bool) -> Suggestion:
        tag = self.catalogue.tags[tag_index]
        return Suggestion(tag_id=tag.tag_id, tag_name=tag.name, score=score, accepted=accepted)

    def suggest_many(self, questions: Iterable[Question] | Any) -> list[list[Suggestion]]:
        """Return the suggestions for each title, (title, description), dict or DataFrame row, by descending score."""
        if not (texts := extract_texts(questions)):
            return []
        titles, descriptions = zip(*texts, strict=True)
        ranking = self.predict(titles, descriptions).ranking
        rows = zip(
            ranking.tags.tolist(), ranking.scores.tolist(), self.acceptance.accept(ranking).tolist(), strict=True
        )
        return [
            [self._build_suggestion(*entry) for entry in zip(*row, strict=True) if entry[0] != NO_TAG] for row in rows
        ]

    def suggest(self, title: str | None, description: str | None = None) -> list[Suggestion]:
        """Return the suggestions for one question, by descending score."""
        return self.suggest_many([(title, description)])[0]
