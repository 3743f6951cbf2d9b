"""A model's calibrated ranking of its validation questions, from which any policy's precision can be estimated."""

from typing import NamedTuple

import numpy as np

from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.runtime.arrays import Array, Arrays


class ValidationRanking(NamedTuple):
    """It keeps the labels instead of the hits, because a later merge turns misses into hits. It has no text or ids."""

    ranking: Ranking
    labels: Ragged

    @staticmethod
    def from_arrays(arrays: Arrays) -> "ValidationRanking":
        return ValidationRanking(
            Ranking(arrays["tags"], arrays["scores"]), Ragged(arrays["labels"], arrays["label_offsets"])
        )

    def to_arrays(self) -> Arrays:
        return {**self.ranking._asdict(), "labels": self.labels.values, "label_offsets": self.labels.offsets}

    def apply_merges(self, successors: Array) -> "ValidationRanking":
        """Replace each tag with its successor, which keeps its best rank only."""
        successors = np.append(successors, NO_TAG).astype(np.int32)
        tags = successors[self.ranking.tags]
        for rank in range(1, tags.shape[1]):
            tags[(tags[:, :rank] == tags[:, rank, None]).any(1), rank] = NO_TAG
        labels = Ragged(successors[self.labels.values], self.labels.offsets)
        return ValidationRanking(Ranking(tags, self.ranking.scores), labels)
