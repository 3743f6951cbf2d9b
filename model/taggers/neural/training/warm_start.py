"""Initializes a network from a source model's weights, aligning rows by word and by tag id."""

from collections.abc import Sequence

import numpy as np
import torch

from qtag.model.data.feature_context import FeatureContext
from qtag.model.runtime.arrays import Array, Arrays, add_prefix, select_prefix
from qtag.model.taggers.neural.network import Network

_ALIGNED_PREFIXES = ("per_word", "per_tag")


def _find_source_rows(target_keys: Sequence[str], source_keys: Sequence[str]) -> Array:
    """Return the index of each of `target_keys` in `source_keys`, or -1."""
    row_by_key = {key: row for row, key in enumerate(source_keys)}
    return np.array([row_by_key.get(key, -1) for key in target_keys])


def build_warm_start_arrays(weights: Arrays, source: FeatureContext, target: FeatureContext) -> Arrays:
    """Return the input of `apply_warm_start`: `weights`, and the source row of each target word and tag."""
    word_rows = _find_source_rows(target.vocabulary.words, source.vocabulary.words)
    tag_rows = _find_source_rows(target.catalogue.ids, source.catalogue.ids[: source.trained_tag_count])
    return {"per_word": word_rows, "per_tag": tag_rows, **add_prefix("weights", weights)}


def apply_warm_start(network: Network, arrays: Arrays) -> None:
    """Copy the source weights into `network`. A parameter whose shape has changed keeps its initial values."""
    state_dict = network.state_dict()
    for name, source in select_prefix("weights", arrays).items():
        if name not in state_dict:
            continue
        target = state_dict[name].numpy()
        source_rows = next((arrays[prefix] for prefix in _ALIGNED_PREFIXES if name.startswith(prefix)), None)
        if source_rows is None and target.shape == source.shape:
            target[...] = source
        elif source_rows is not None and target.shape[1:] == source.shape[1:]:
            is_shared = source_rows >= 0
            shared_values = source[source_rows[is_shared]]
            if name == "per_word_vector":
                # Each word2vec run has its own basis, so map the new words into the source's by least squares.
                mapping = torch.linalg.lstsq(torch.from_numpy(target[is_shared]), torch.from_numpy(shared_values))
                target[...] = target @ mapping.solution.numpy()
            target[is_shared] = shared_values
