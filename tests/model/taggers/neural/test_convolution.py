import numpy as np
import torch

from qtag.model.numeric.ragged import Ragged
from qtag.model.taggers.neural.config import NetworkConfig
from qtag.model.taggers.neural.convolution import Convolution, find_distinct_words


def test_ragged_convolution_matches_padded_outputs_and_gradients():
    torch.manual_seed(0)
    tower = Convolution(NetworkConfig(width=8, filters=5, widths=(1, 2, 4), pool_first=True))
    vectors = torch.randn(20, 8).index_fill(0, torch.tensor([0]), 0).requires_grad_()
    words, grad_output = Ragged.from_rows([[1, 2, 3, 4, 5, 6], [7], [], [8, 9, 10]]), torch.randn(4, 15)
    mask = torch.from_numpy(np.arange(6) < np.maximum(words.lengths, 1)[:, None])
    results = []
    unpadded_output = tower.encode_prepared(vectors, tower.prepare_words(words))
    for output in (unpadded_output, tower(vectors[torch.from_numpy(words.to_padded(6))], mask)):
        grad_vectors, grad_weight = torch.autograd.grad((output * grad_output).sum(), [vectors, tower.weight])
        results.append([output, grad_vectors[1:], grad_weight])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_find_distinct_words_starts_with_padding():
    distinct_words, rows = find_distinct_words(Ragged.from_rows([[7, 3], [], [7, 9]]), 10)
    assert (distinct_words.tolist(), rows.values.tolist()) == ([0, 3, 7, 9], [2, 1, 2, 3])
