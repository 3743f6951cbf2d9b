"""Text, the tag graph, taggers, training and metrics. Nothing here imports Spark."""

__lazy_modules__ = ["qtag.model.predictor", "qtag.model.release"]

from os import PathLike, fspath

from qtag.model.predictor import Predictor
from qtag.model.release import open_predictor


def load(path: str | PathLike[str]) -> Predictor:
    """Open a model directory, or a store's live release."""

    return open_predictor(fspath(path))
