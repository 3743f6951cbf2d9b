"""Top-k selection over score matrices."""

from typing import NamedTuple

import numpy as np

from qtag.model.numeric.jit import kernel
from qtag.model.runtime.arrays import Array

NO_TAG = -1
_BLOCK_SIZE = 64


class Ranking(NamedTuple):
    """Two [questions, k] matrices, by descending score. Unused ranks contain NO_TAG."""

    tags: Array
    scores: Array

    @staticmethod
    def concatenate(parts: list["Ranking"]) -> "Ranking":
        return Ranking(np.concatenate([part.tags for part in parts]), np.concatenate([part.scores for part in parts]))


def select_top_k(scores: Array, k: int, floor: float = -np.inf) -> Ranking:
    """Return the `k` highest scores above `floor` in each row. On a tie, the lower column ranks first."""
    return Ranking(*_scan_top_k(np.ascontiguousarray(scores, np.float32), k, np.float32(floor)))


def sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-np.clip(logits, -60, 60)))


@kernel
def insert_sorted(tags: Array, scores: Array, tag: int, score: float) -> None:
    """Insert `tag` and `score` into parallel arrays sorted by descending score, dropping their last entry."""
    rank = len(tags) - 1
    while rank > 0 and scores[rank - 1] < score:
        tags[rank], scores[rank] = tags[rank - 1], scores[rank - 1]
        rank -= 1
    tags[rank], scores[rank] = tag, score


@kernel
def _scan_top_k(scores: Array, k: int, floor: np.float32) -> tuple[Array, Array]:
    tags = np.full((len(scores), k), NO_TAG, np.int32)
    top_scores = np.full((len(scores), k), floor, np.float32)
    for row in range(len(scores)):
        row_tags, row_scores, values = tags[row], top_scores[row], scores[row]
        threshold = floor
        for start in range(0, len(values), _BLOCK_SIZE):
            block = values[start : start + _BLOCK_SIZE]
            # This count is vectorized, and lets the scan skip most blocks.
            above_count = np.int32(0)
            for column in range(len(block)):
                above_count = np.int32(above_count + np.int32(block[column] > threshold))
            if above_count:
                for column in range(len(block)):
                    if block[column] > threshold:
                        insert_sorted(row_tags, row_scores, start + column, block[column])
                        threshold = row_scores[k - 1]
    return tags, top_scores
