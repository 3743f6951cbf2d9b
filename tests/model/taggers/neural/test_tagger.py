from types import SimpleNamespace

import numpy as np
import pytest

from qtag.model.taggers.neural.tagger import NeuralTagger


@pytest.mark.parametrize(
    ("row_count", "expected"),
    [
        (1999, (128, 256, 0.3, 0.25, 0.4, 10, 16)),
        (2000, (128, 256, 0.3, 0.25, 0.4, 6, 64)),
        (10_000, (128, 256, 0.3, 0.25, 0.4, 5, 64)),
        (50_000, (256, 512, 0.35, 0.1, 0.03, 6, 256)),
        (500_000, (256, 512, 0.1, 0.1, 0.03, 3, 512)),
    ],
)
def test_get_default_config_scales_with_row_count(row_count, expected):
    dataset = SimpleNamespace(count_rows=lambda: row_count, read_word_vectors=lambda: np.zeros((1, 8)))
    config = NeuralTagger.get_default_config(dataset)
    names = ("filters", "hidden", "dropout", "word_dropout", "weight_decay", "epochs", "batch_size")
    assert tuple(getattr(config, name) for name in names) == expected
