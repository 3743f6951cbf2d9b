"""PROFIT as its paper specifies it, for a Spark UDF: eager float32, padded to 30 + 150 words, in batches of 128."""

from functools import cache

import numpy as np
import pyarrow as pa

from qtag.model.taggers.base import Tagger
from qtag.model.trained_model import TrainedModel

_BATCH_SIZE = 128


@cache
def _load_tagger(model_directory: str) -> Tagger:
    tagger = TrainedModel.open(model_directory).tagger
    tagger.use_device("cpu")
    return tagger


def predict_tags(model_directory: str, top_k: int, titles: pa.Array, descriptions: pa.Array) -> list[list[int]]:
    """Return each question's top tag indices. The model is loaded once per process."""
    tagger = _load_tagger(model_directory)
    batch = tagger.context.tokenizer.tokenize_batch(titles.to_pylist(), descriptions.to_pylist())
    return np.concatenate([tagger.rank_tags(chunk, top_k).tags for chunk in batch.iter_chunks(_BATCH_SIZE)]).tolist()
