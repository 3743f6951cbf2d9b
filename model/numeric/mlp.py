"""Inference for a small ReLU network, stored as alternating weights and biases under the names 0, 1, 2, ..."""

import numpy as np

from qtag.model.numeric.jit import kernel
from qtag.model.runtime.arrays import Array, Arrays


def run_mlp(layers: Arrays, features: Array, outputs: int = 1) -> Array:
    """Apply the network to the last axis of `features`. With several `outputs`, return [rows, outputs]."""
    activations = features.reshape(-1, features.shape[-1])
    for index in range(0, len(layers), 2):
        weights, bias = layers[str(index)], layers[str(index + 1)]
        is_hidden = index + 2 < len(layers)
        activations = activations @ weights
        _add_bias_and_clamp(activations, bias, np.float32(0 if is_hidden else -np.inf))
    return activations.reshape(features.shape[:-1]) if outputs == 1 else activations


@kernel
def _add_bias_and_clamp(values: Array, bias: Array, minimum: np.float32) -> None:
    for row in range(len(values)):
        for column in range(len(bias)):
            values[row, column] = max(values[row, column] + bias[column], minimum)
