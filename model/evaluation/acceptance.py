"""Decides which suggestions are `accepted`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.runtime.arrays import Array
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.settings import ScoringSettings


def _find_successors(catalogue: Catalogue, ids_or_names: list[str], key: str) -> Array:
    """Return the active tags that a setting's entries refer to, after merges."""
    successors = catalogue.successors[catalogue.find_tags(ids_or_names, f"scoring.{key}")]
    return successors[successors != NO_TAG]


@dataclass(frozen=True, eq=False)
class AcceptancePolicy:
    """The scoring settings, resolved against one catalogue. Its arrays have an extra last entry, for NO_TAG (-1)."""

    threshold: float | None  # None accepts nothing
    tag_thresholds: Array  # NaN where `threshold` applies, and infinite for a suggest-only tag
    is_suggestible: Array
    scoring: ScoringSettings

    @classmethod
    def from_settings(cls, scoring: ScoringSettings, catalogue: Catalogue, threshold: float | None) -> Self:
        """A setting on a merged tag applies to its successor. Of several thresholds for one tag, the highest applies."""
        is_suggestible = np.append(catalogue.active, False)
        is_suggestible[_find_successors(catalogue, scoring.blocked_tags, "blocked_tags")] = False
        tag_thresholds = np.full(len(is_suggestible), np.nan)
        for id_or_name, tag_threshold in scoring.tag_thresholds.items():
            if tag_threshold is not None:
                tags = _find_successors(catalogue, [id_or_name], "tag_thresholds")
                tag_thresholds[tags] = np.fmax(tag_thresholds[tags], tag_threshold)
        tag_thresholds[_find_successors(catalogue, scoring.suggest_only_tags, "suggest_only_tags")] = np.inf
        return cls(threshold, tag_thresholds, is_suggestible, scoring)

    def select_suggested(self, ranking: Ranking) -> Array:
        """Return which entries a predictor would suggest. `ranking` may be deeper than `top_k`, and have blocked tags."""
        is_suggested = self.is_suggestible[ranking.tags] & (ranking.scores >= self.scoring.min_score)
        return np.asarray(is_suggested & (is_suggested.cumsum(1) <= self.scoring.top_k))

    def accept(self, ranking: Ranking) -> Array:
        """Return a boolean matrix shaped like `ranking`, whose scores are calibrated."""
        if self.threshold is None:
            return np.zeros(ranking.tags.shape, bool)
        tag_thresholds = self.tag_thresholds[ranking.tags]
        thresholds = np.where(np.isnan(tag_thresholds), self.threshold, tag_thresholds)
        accepted: Array = self.select_suggested(ranking) & (ranking.scores >= thresholds)
        if self.scoring.max_accepted:
            accepted &= accepted.cumsum(1) <= self.scoring.max_accepted
        return accepted
