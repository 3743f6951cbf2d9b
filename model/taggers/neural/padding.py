"""Converts rows of unequal length to padded tensors."""

import numpy as np
import torch
from torch import Tensor

from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array
from qtag.model.taggers.neural.transfer import copy_to_device


def pad_rows(words: Ragged, length: int, device: torch.device) -> tuple[Array, Tensor]:
    """Return `words` as a zero-padded [rows, length] matrix, and the mask of its valid positions on `device`.

    An empty row has one valid position, so that pooling over it is defined.
    """
    mask = np.arange(length) < np.maximum(words.lengths, 1)[:, None]
    return words.to_padded(length), copy_to_device(mask, device)
