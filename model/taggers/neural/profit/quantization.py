"""Converts a trained PROFIT network to the arrays that `QuantizedProfit` runs."""

import numpy as np
import torch
from torch import Tensor, nn

from qtag.model.runtime.arrays import Arrays, add_prefix
from qtag.model.taggers.neural.convolution import Convolution
from qtag.model.taggers.neural.profit.inference import round_to_int8
from qtag.model.taggers.neural.profit.network import MATCH_GAIN, ProfitNetwork
from qtag.model.taggers.neural.training.checkpoint import to_arrays

_WORDS_PER_CHUNK = 4096


def _compute_affine(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    """Return the gain and the shift that `norm` applies in evaluation mode."""
    assert norm.running_mean is not None and norm.running_var is not None
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    return gain, norm.bias - gain * norm.running_mean


def _quantize_tower(tower: Convolution, vectors: Tensor, table_bytes: int) -> Arrays:
    """Precompute int8 filter activations for as many of the most frequent words as fit in `table_bytes`."""
    gain, shift = _compute_affine(tower.norm)
    widths, weight = torch.tensor(tower.widths), tower.weight.data

    def repeat_for_positions(filter_values: Tensor) -> Tensor:
        return filter_values.view(len(widths), -1).repeat_interleave(widths, dim=0)[..., None]

    if not tower.pool_first:  # a negative gain does not commute with max-pooling, so move its sign into the weights
        weight, gain = weight * repeat_for_positions(gain.sign()), gain.abs()
    chunk_maxima = [(chunk @ weight.flatten(0, 1).T).abs().amax(0) for chunk in vectors.split(_WORDS_PER_CHUNK)]
    maxima_by_window = torch.stack(chunk_maxima).amax(0).view(weight.shape[:2]).split(list(tower.widths))
    # All positions of a window share one scale, so that they can be summed as integers.
    scales = torch.cat([maxima.amax(0) for maxima in maxima_by_window]).clamp(min=1e-12) / 127
    projection = (weight / repeat_for_positions(scales)).flatten(0, 1).T.contiguous()
    table_vectors = vectors[: table_bytes // projection.shape[1]]
    table = np.concatenate(
        [round_to_int8((chunk @ projection).numpy()) for chunk in table_vectors.split(_WORDS_PER_CHUNK)]
    )
    return {"table": table, **to_arrays({"projection": projection, "gain": gain * scales, "shift": shift})}


def _factorize_output_layer(network: ProfitNetwork) -> tuple[Tensor, Tensor]:
    """Return a [hidden, rank] projection of question vectors, and the [tags, rank] tag matrix."""
    tag_matrix = network.get_tag_matrix()
    if network.config.narrow_tags:
        return network.projection.weight.T, tag_matrix
    # Attention combines tag vectors linearly, so their rank is at most the input width of `tag_dense`, plus its shift.
    rank = tag_matrix.shape[1] if network.mixer.is_gcn else network.config.width + 1
    projection = torch.linalg.eigh((tag_matrix.T @ tag_matrix).double()).eigenvectors[:, -rank:].float()
    return projection, tag_matrix @ projection


def _export_name_matching(network: ProfitNetwork) -> Arrays:
    hidden_weight, hidden_bias, output_weight, output_bias = network.match.parameters()
    layers = [hidden_weight.T, hidden_bias, output_weight.T * MATCH_GAIN, output_bias * MATCH_GAIN]
    tensors = {f"match/{index}": layer for index, layer in enumerate(layers)} | {"rarity": network.tag_rarity}
    return to_arrays(tensors) | add_prefix("parents", network.parents._asdict())


def quantize_network(network: ProfitNetwork, table_bytes: int) -> Arrays:
    """Fuse the batch norms and build the convolution tables, which together take at most `table_bytes`."""
    vectors = network.embed_words(np.arange(len(network.per_word_vector)))
    gain, shift = _compute_affine(network.dense_norm)
    projection, tag_matrix = _factorize_output_layer(network)
    tensors = {
        "vectors": vectors,
        "dense": (network.dense.weight * gain[:, None]).T,
        "dense_shift": shift,
        "projection": projection,
        "tags": torch.cat([tag_matrix, network.per_tag_bias[:, None]], dim=1).T,  # the last row is the bias
    }
    arrays = to_arrays(tensors)
    if network.config.name_matches:
        arrays |= _export_name_matching(network)
    if network.config.word_mean:
        arrays |= {"word_weights": network.word_weights, "mean_gain": network.mean_gain.numpy()}
    tower_bytes = table_bytes // len(network.towers)
    for index, tower in enumerate(network.towers):
        arrays |= add_prefix(f"tower{index}", _quantize_tower(tower, vectors, tower_bytes))  # type: ignore[arg-type]
    return arrays


def export_attention_weights(network: ProfitNetwork) -> Arrays:
    """Return the fields of `AttentionWeights`, so that reading them from a saved model needs no torch."""
    attention = network.mixer
    weights = attention.compute_edge_weights(network.embed_tags())
    return to_arrays({"targets": attention.targets, "sources": attention.sources, "weights": weights})
