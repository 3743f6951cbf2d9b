import pytest
import torch


@pytest.fixture
def triton_device(monkeypatch):
    """The device that runs the Triton kernel: a GPU, or else the CPU through Triton's interpreter."""
    if torch.cuda.is_available():
        return "cuda"
    interpreter = pytest.importorskip("triton.runtime.interpreter")
    from qtag.model.taggers.neural import gpu_pooling

    interpreted_kernel = interpreter.InterpretedFunction(gpu_pooling._max_pool_kernel.fn)
    monkeypatch.setattr(gpu_pooling, "_max_pool_kernel", interpreted_kernel)
    return "cpu"
