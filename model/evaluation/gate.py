"""The promotion gate's rule: a paired non-inferiority test of a candidate against the live model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtag.model.evaluation.metrics import (
    RANK_CUTOFF,
    bootstrap_f_rank,
    compute_question_statistics,
    compute_sample_f_rank,
)
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG
from qtag.model.runtime.arrays import Array
from qtag.model.taxonomy.catalogue import Catalogue

# On fewer questions, two different models often tie on all of them, and the bootstrap interval has no width.
MIN_GATE_QUESTIONS = 10
_FREQUENT_TAG_COUNT, _MIN_TAG_LABELS, _REPORTED_TAG_COUNT = 50, 5, 5


class GatePredictions(NamedTuple):
    """One model's top tags for the gate's questions, and which of them it accepts."""

    tags: Array
    accepted: Array


@dataclass(frozen=True)
class TagLoss:
    tag_id: str
    tag_name: str
    labels: int
    live_recall: float
    candidate_recall: float


@dataclass(frozen=True)
class GateComparison:
    """The field names are JSON keys of `qtag promote`."""

    questions: int
    candidate_f_rank: float
    live_f_rank: float
    difference_interval: list[float]  # 95%, of the candidate's F_rank minus the live model's
    changed_share: float  # of questions whose set of accepted tags differs
    losing_tags: list[TagLoss]


def _find_losing_tags(candidate_tags: Array, live_tags: Array, labels: Ragged, catalogue: Catalogue) -> list[TagLoss]:
    label_counts = np.bincount(labels.values, minlength=len(catalogue))

    def compute_recalls(tags: Array) -> Array:
        top_tags = tags[:, :RANK_CUTOFF]
        return np.bincount(top_tags[labels.contains(top_tags)], minlength=len(catalogue)) / label_counts.clip(1)

    live_recalls, candidate_recalls = compute_recalls(live_tags), compute_recalls(candidate_tags)
    losses = [
        TagLoss(
            catalogue.ids[tag],
            catalogue.tags[tag].name,
            int(label_counts[tag]),
            float(live_recalls[tag]),
            float(candidate_recalls[tag]),
        )
        for tag in np.argsort(-label_counts, kind="stable")[:_FREQUENT_TAG_COUNT]
        if label_counts[tag] >= _MIN_TAG_LABELS and candidate_recalls[tag] < live_recalls[tag]
    ]
    return sorted(losses, key=lambda loss: loss.candidate_recall - loss.live_recall)[:_REPORTED_TAG_COUNT]


def compare_predictions(
    candidate: GatePredictions, live: GatePredictions, labels: Ragged, catalogue: Catalogue
) -> GateComparison:
    """Compare two models on the same questions, in the same order."""
    candidate_statistics, live_statistics = (
        compute_question_statistics(each.tags, labels) for each in (candidate, live)
    )
    candidate_sets, live_sets = (np.sort(np.where(each.accepted, each.tags, NO_TAG)) for each in (candidate, live))
    return GateComparison(
        labels.row_count,
        compute_sample_f_rank(candidate_statistics),
        compute_sample_f_rank(live_statistics),
        list(bootstrap_f_rank(candidate_statistics, live_statistics)),
        float((candidate_sets != live_sets).any(1).mean()),
        _find_losing_tags(candidate.tags, live.tags, labels, catalogue),
    )


def decide_promotion(comparison: GateComparison, margin: float) -> tuple[bool, str]:
    """Return whether the candidate passes, and why."""
    low, high = comparison.difference_interval
    if comparison.questions < MIN_GATE_QUESTIONS:
        return False, f"the gate requires {MIN_GATE_QUESTIONS} held-out questions; --force promotes it anyway"
    if high < 0:
        return False, "worse than the live model"
    if low <= -margin:
        return False, f"not shown to be within gate.margin={margin} of the live model"
    return True, "better than the live model" if low > 0 else f"within gate.margin={margin} of the live model"
