"""Fits the re-ranker's multilayer perceptrons."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from qtag.model.runtime.arrays import Array, Arrays

_BATCH_SIZE = 1024
_MIN_STEP_COUNT, _EPOCH_COUNT = 600, 6


def _train_network(network: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> None:
    step_count = max(_MIN_STEP_COUNT, _EPOCH_COUNT * len(inputs) // _BATCH_SIZE)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=step_count, pct_start=0.1)
    for _ in range(step_count):
        rows = torch.randint(len(inputs), (_BATCH_SIZE,))
        logits = network(inputs.index_select(0, rows))[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(logits, targets[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()


def fit_mlp(features: Array, targets: Array, hidden_sizes: tuple[int, ...], seed: int) -> Arrays:
    """Return layers for `run_mlp` that predict the log-odds of the boolean `targets`."""
    torch.manual_seed(seed)
    mean, std = features.mean(0, dtype=np.float64), features.std(0, dtype=np.float64)
    # A feature that is constant in training gets zero weight, since it may vary at inference.
    scale = np.where(std > 1e-6, 1 / np.maximum(std, 0.05), 0).astype(np.float32)
    inputs = torch.from_numpy((features - mean.astype(np.float32)) * scale)

    layers = [nn.Linear(*sizes) for sizes in pairwise((features.shape[1], *hidden_sizes, 1))]
    network = nn.Sequential(*(module for layer in layers[:-1] for module in (layer, nn.ReLU())), layers[-1])
    prior_log_odds = np.log((targets.sum() + 1) / ((~targets).sum() + 1))
    nn.init.constant_(layers[-1].bias, float(prior_log_odds))
    _train_network(network, inputs, torch.from_numpy(targets.astype(np.float32)))

    arrays = [parameter.detach().numpy() for layer in layers for parameter in (layer.weight.T, layer.bias)]
    # Fuse the standardization into the first layer.
    arrays[0] = arrays[0] * scale[:, None]
    arrays[1] = arrays[1] - mean @ arrays[0]
    return {str(index): np.ascontiguousarray(values, np.float32) for index, values in enumerate(arrays)}
