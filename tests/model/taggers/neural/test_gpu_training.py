"""Trains every network on a real GPU. These tests are skipped without one."""

import numpy as np
import pytest
import torch
from support import train_test_model

from qtag.model.analysis.comparison import measure_model
from qtag.model.taggers import TAGGERS
from qtag.model.trained_model import TrainedModel

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")

MODEL_NAMES = ["blend", *(name for name, class_path in TAGGERS.items() if class_path.startswith("neural."))]
# profit-paper's default hyperparameters converge too slowly for three epochs.
OVERRIDES = {"profit-paper": {"train__learning_rate": 0.01, "train__batch_size": 32}}


def assert_gpu_model_matches_cpu_model(name, site, dataset, directory):
    questions, overrides = site.get_split("test"), OVERRIDES.get(name, {})
    cpu_model = train_test_model(dataset, directory / "cpu", name, train__device="cpu", **overrides)
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    train_test_model(dataset, directory / "gpu", name, train__device="cuda", **overrides).save(str(directory / "model"))
    assert torch.cuda.max_memory_allocated() > initial_bytes
    model = TrainedModel.open(str(directory / "model"))
    # Dropout draws other random numbers on a GPU, so the two models differ as two seeds do.
    assert measure_model(model, questions)["f_rank"] > 0.9 * measure_model(cpu_model, questions)["f_rank"]

    batch = dataset.context.tokenizer.tokenize_batch(questions.titles, questions.descriptions)
    cpu_tags = model.tagger.rank_tags(batch, 5).tags
    model.tagger.use_device("cuda")
    gpu_tags = model.tagger.rank_tags(batch, 5).tags
    assert (np.sort(gpu_tags) == np.sort(cpu_tags)).all(1).mean() >= 0.99


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_gpu_model_is_as_accurate_as_cpu_model_and_scores_alike_on_both(name, site, dataset, tmp_path):
    assert_gpu_model_matches_cpu_model(name, site, dataset, tmp_path)


def test_training_without_native_bfloat16(site, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert_gpu_model_matches_cpu_model("profit", site, dataset, tmp_path)


def test_time_budget_stops_gpu_training(dataset, tmp_path):
    values = {"train__device": "cuda", "train__epochs": 10_000, "train__time_budget_seconds": 1}
    assert train_test_model(dataset, tmp_path, "profit", **values).tagger.state.config["stopped_by"] == "time budget"
