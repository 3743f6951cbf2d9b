"""Copies NumPy arrays to a torch device."""

import numpy as np
import torch
from torch import Tensor

from qtag.model.runtime.arrays import Array


def copy_to_device(values: Array, device: torch.device) -> Tensor:
    """Return `values` as a tensor on `device`, without waiting for a GPU. A CPU tensor may share their memory."""
    tensor = torch.from_numpy(np.ascontiguousarray(values))
    if device.type != "cuda":
        return tensor
    # A copy from pageable memory waits for all queued kernels. NumPy fills the buffer without waking OpenMP threads.
    pinned = torch.empty_like(tensor, pin_memory=True)
    pinned.numpy()[...] = values
    return pinned.to(device, non_blocking=True)
