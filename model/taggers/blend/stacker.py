"""The stacker: a logistic regression, fitted on validation, that adds the members' signals to the re-ranker's logits."""

__lazy_modules__ = ["scipy.optimize", "scipy.special"]

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from qtag.model.numeric.ranking import Ranking
from qtag.model.runtime.arrays import Array, Arrays
from qtag.model.taggers.blend.features import FEATURES_PER_SIGNAL, write_signal_features

_L2_PENALTY = 30.0


def build_stacker_features(
    logits: Array, tags: Array, log_label_counts: Array, is_unseen: Array, signals: list[Array], rankings: list[Ranking]
) -> Array:
    """Return the stacker's features for the candidates `tags`. Feature 0 is the re-ranker's `logits`."""
    signal_features = np.zeros((*tags.shape, FEATURES_PER_SIGNAL * len(signals)), np.float32)
    write_signal_features(signals, rankings, tags, is_unseen, signal_features)
    member_scores = signal_features[..., ::FEATURES_PER_SIGNAL]
    # Interaction terms let a member's weight depend on the tag's frequency in training.
    frequency = (log_label_counts / (log_label_counts + 3))[tags][..., None]
    logits = logits[..., None]
    return np.concatenate([logits, logits * frequency, frequency, signal_features, member_scores * frequency], 2)


def fit_stacker(features: Array, targets: Array) -> Arrays:
    """Return a layer for `run_mlp`, regularized towards feature 0 so that a small validation set changes little."""
    mean, std = features.mean(0, dtype=np.float64), np.maximum(features.std(0, dtype=np.float64), 1e-3)
    inputs = np.column_stack([(features - mean) / std, np.ones(len(features))])

    def compute_loss_and_gradient(weights: Array) -> tuple[float, Array]:
        logits = features[:, 0] + inputs @ weights
        loss = np.logaddexp(0, logits).sum() - logits[targets].sum() + _L2_PENALTY * weights @ weights / 2
        return loss, inputs.T @ (expit(logits) - targets) + _L2_PENALTY * weights

    solution = minimize(compute_loss_and_gradient, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
    weights = solution[:-1] / std
    bias = solution[-1] - mean @ weights
    weights[0] += 1
    return {"0": weights[:, None].astype(np.float32), "1": np.array([bias], np.float32)}
