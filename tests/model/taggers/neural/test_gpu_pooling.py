import numpy as np
import pytest
import torch

from qtag.model.numeric.ragged import Ragged
from qtag.model.taggers.neural.convolution import _UnpaddedConvolution


@pytest.mark.parametrize("filter_count", [5, 300], ids=["part of a block", "two blocks"])
def test_gpu_convolution_matches_cpu_outputs_and_gradients(filter_count, triton_device):
    from qtag.model.taggers.neural.gpu_pooling import GpuConvolution

    torch.manual_seed(0)
    widths, words = (1, 2, 4), Ragged.from_rows([[1, 2, 3, 2, 0, 6], [7], [], [8, 9, 2]])
    vectors = torch.randn(20, 8).index_fill(0, torch.tensor([0]), 0).requires_grad_()
    weight, grad_output = torch.randn(7, filter_count, 8).requires_grad_(), torch.randn(4, 3 * filter_count)
    tensors = [tensor.to(triton_device) for tensor in (vectors, weight, *map(torch.from_numpy, words))]
    outputs = (
        GpuConvolution.apply(*tensors, widths).cpu(),
        _UnpaddedConvolution.apply(vectors, weight, words, np.array(widths)),
    )
    results = [[output, *torch.autograd.grad(output, [vectors, weight], grad_output)] for output in outputs]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
