import numpy as np
import pytest
import torch
from support import train_test_model

from qtag.model.runtime.arrays import select_prefix
from qtag.model.taggers.neural.training import loop
from qtag.model.taggers.neural.training.checkpoint import Checkpoint


def train_with_interruption(dataset, directory, monkeypatch, device):
    original_save, saved_epochs = Checkpoint.save, []

    def save_and_interrupt_once(checkpoint, uri):
        original_save(checkpoint, uri)
        saved_epochs.append(len(checkpoint.trainer_state.history))
        if saved_epochs == [1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_test_model(dataset, directory, "profit", train__device=device)
    state = train_test_model(dataset, directory, "profit", train__device=device).tagger.state
    assert saved_epochs == [1, 2, 3]
    return state


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")
def test_interrupted_gpu_training_resumes_to_same_losses(dataset, tmp_path, monkeypatch):
    expected = train_test_model(dataset, tmp_path / "uninterrupted", "profit", train__device="cuda").tagger.state
    resumed = train_with_interruption(dataset, tmp_path / "interrupted", monkeypatch, "cuda")
    losses, expected_losses = ([record["loss"] for record in state.config["history"]] for state in (resumed, expected))
    assert losses == pytest.approx(expected_losses, rel=0.005)  # a GPU adds gradients in a varying order


def test_interrupted_training_resumes_to_same_weights(dataset, tmp_path, monkeypatch):
    expected = train_test_model(dataset, tmp_path / "uninterrupted", "profit", train__device="cpu").tagger.state
    resumed = train_with_interruption(dataset, tmp_path / "interrupted", monkeypatch, "cpu")
    for name, weights in select_prefix("weights", expected.arrays).items():
        np.testing.assert_allclose(resumed.arrays[f"weights/{name}"], weights, atol=1e-5)


def test_early_stopping_keeps_best_epoch(dataset, tmp_path, monkeypatch):
    scores, biases = iter([0.1, 0.5, 0.4, 0.3, 0.9]), []

    def get_next_score(network, *_):
        biases.append(network.per_tag_bias.detach().cpu().numpy().copy())
        return next(scores)

    monkeypatch.setattr(loop, "compute_validation_f_rank", get_next_score)
    state = train_test_model(dataset, tmp_path, "profit-paper", train__epochs=9, train__patience=2).tagger.state
    assert (state.config["stopped_by"], len(biases)) == ("early stopping", 4)
    np.testing.assert_array_equal(state.arrays["weights/per_tag_bias"], biases[1])
