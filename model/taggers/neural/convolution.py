"""A text CNN with max-pooling: on padded tensors, or without padding through a lookup table of the distinct words."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx
from torch.nn import functional

from qtag.model.numeric.jit import kernel
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array
from qtag.model.taggers.neural.config import NetworkConfig
from qtag.model.taggers.neural.padding import pad_rows
from qtag.model.taggers.neural.transfer import copy_to_device
from qtag.model.text.vocabulary import PADDING


class PaddedWords(NamedTuple):
    words: Tensor  # [texts, length]
    mask: Tensor


class PackedWords(NamedTuple):
    words: Tensor
    offsets: Tensor  # into `words`, per text


def find_distinct_words(words: Ragged, vocabulary_size: int) -> tuple[Array, Ragged]:
    """Return the sorted distinct values of `words`, starting with PADDING, and `words` as indices into them."""
    is_present = np.zeros(vocabulary_size, bool)
    is_present[PADDING] = is_present[words.values] = True
    distinct_words, index_by_word = np.flatnonzero(is_present), np.empty(vocabulary_size, np.int64)
    index_by_word[distinct_words] = np.arange(len(distinct_words))
    return distinct_words, Ragged(index_by_word[words.values], words.offsets)


class Convolution(nn.Module):
    """A window starts at every word, and reads zeros past the end of the text."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.widths, self.pool_first = config.widths, config.pool_first
        # [sum of window widths, filters, word vector width]: one slice for each position of each window.
        bounds = np.repeat(np.array(self.widths) * config.width, self.widths) ** -0.5
        uniform = torch.rand(sum(self.widths), config.filters, config.width) * 2 - 1
        self.weight = nn.Parameter(uniform * torch.tensor(bounds, dtype=torch.float32)[:, None, None])
        self.norm = nn.BatchNorm1d(len(self.widths) * config.filters)

    def _convolve_and_pool(self, vectors: Tensor, mask: Tensor) -> Tensor:
        channels = vectors.transpose(1, 2)
        outputs = [
            functional.conv1d(functional.pad(channels, (0, len(window) - 1)), window.permute(1, 2, 0))
            for window in self.weight.split(list(self.widths))
        ]
        feature_maps = torch.cat(outputs, dim=1)
        if not self.pool_first:
            feature_maps = self.norm(feature_maps)
        return feature_maps.masked_fill(~mask[:, None], -torch.inf).max(2).values

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        """Encode padded [texts, length, width] `vectors`, whose valid positions are in `mask`."""
        max_pooled = self._convolve_and_pool(vectors, mask)
        return (self.norm(max_pooled) if self.pool_first else max_pooled).relu()

    def prepare_words(self, words: Ragged, padded_length: int | None = None) -> PaddedWords | PackedWords:
        """Return `words` on this module's device, in the layout that `encode_prepared` reads. It is thread-safe."""
        device = self.weight.device
        if self.pool_first:
            return PackedWords(copy_to_device(words.values, device), copy_to_device(words.offsets, device))
        rows, mask = pad_rows(words, padded_length or int(words.lengths.max(initial=1)), device)
        return PaddedWords(copy_to_device(rows, device), mask)

    def encode_prepared(self, vectors: Tensor, texts: PaddedWords | PackedWords) -> Tensor:
        """Encode `texts`, whose words are row indices of `vectors`. Row 0 of `vectors` must be zero."""
        if isinstance(texts, PaddedWords):
            return self(functional.embedding(texts.words, vectors), texts.mask)
        if vectors.is_cuda:
            from qtag.model.taggers.neural.gpu_pooling import GpuConvolution  # only torch's GPU builds have Triton

            max_pooled = GpuConvolution.apply(vectors, self.weight, *texts, self.widths)
        else:
            words = Ragged(texts.words.numpy(), texts.offsets.numpy())
            max_pooled = _UnpaddedConvolution.apply(vectors, self.weight, words, np.array(self.widths))
        return self.norm(max_pooled).relu()


class _UnpaddedConvolution(torch.autograd.Function):
    """Convolution and max-pooling. Only each filter's argmax window has a gradient, so the backward pass is sparse."""

    @staticmethod
    def forward(ctx: FunctionCtx, vectors: Tensor, weight: Tensor, words: Ragged, widths: Array) -> Tensor:
        table = (vectors @ weight.flatten(0, 1).T).view(len(vectors), *weight.shape[:2])
        max_pooled, argmax_indices = _max_pool_with_indices(table.numpy(), words, widths)
        ctx.save_for_backward(vectors, weight, torch.from_numpy(argmax_indices), torch.from_numpy(widths))
        return torch.from_numpy(max_pooled).flatten(1)

    @staticmethod
    def backward(ctx: FunctionCtx, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        vectors, weight, argmax_indices, widths = ctx.saved_tensors  # type: ignore[attr-defined]
        shape = (len(argmax_indices), weight.shape[0] * weight.shape[1])  # [questions, positions * filters]
        grad_table = grad_output.view(shape[0], len(widths), -1).repeat_interleave(widths, dim=1).view(shape)
        argmax_indices = argmax_indices.view(shape)
        # Both gradients are weighted sums of rows, which embedding_bag computes in parallel.
        grad_weight = functional.embedding_bag(
            argmax_indices.T.contiguous(), vectors, mode="sum", per_sample_weights=grad_table.T.contiguous()
        )
        grouped = _group_by_word(argmax_indices.numpy(), grad_table.numpy(), len(vectors))
        columns, offsets, gradients = map(torch.from_numpy, grouped)
        grad_vectors = functional.embedding_bag(
            columns, weight.flatten(0, 1), offsets, mode="sum", per_sample_weights=gradients
        )
        return grad_vectors, grad_weight.view_as(weight), None, None


@kernel
def _max_pool_with_indices(table: Array, words: Ragged, widths: Array) -> tuple[Array, Array]:
    """Return each filter's maximum, and the word at each position of its argmax window."""
    question_count, filter_count = len(words.offsets) - 1, table.shape[2]
    max_pooled = np.zeros((question_count, len(widths), filter_count), np.float32)
    argmax_indices = np.zeros((question_count, table.shape[1], filter_count), np.int32)
    window, argmax_starts = np.empty(filter_count, np.float32), np.empty(filter_count, np.int32)
    for question in range(question_count):
        row = words.values[words.offsets[question] : words.offsets[question + 1]]
        first_slice = 0
        for width_index, width in enumerate(widths):
            maxima = max_pooled[question, width_index]
            maxima[:] = -np.inf if len(row) else 0
            argmax_starts[:] = 0
            for start in range(len(row)):
                window[:] = 0
                for position in range(min(width, len(row) - start)):
                    activations = table[row[start + position], first_slice + position]
                    for channel in range(filter_count):
                        window[channel] += activations[channel]
                for channel in range(filter_count):
                    argmax_starts[channel] = start if window[channel] > maxima[channel] else argmax_starts[channel]
                    maxima[channel] = window[channel] if window[channel] > maxima[channel] else maxima[channel]
            for position in range(width):
                for channel in range(filter_count):
                    if argmax_starts[channel] + position < len(row):
                        argmax_indices[question, first_slice + position, channel] = row[
                            argmax_starts[channel] + position
                        ]
            first_slice += width
    return max_pooled, argmax_indices


@kernel
def _group_by_word(argmax_indices: Array, grad_table: Array, word_count: int) -> tuple[Array, Array, Array]:
    """Counting-sort the (column, gradient) pairs by argmax word, and return columns, start offsets and gradients."""
    offsets = np.zeros(word_count + 1, np.int32)
    for word in argmax_indices.ravel():
        offsets[word + 1] += 1
    offsets = np.cumsum(offsets).astype(np.int32)
    cursors = offsets.copy()
    columns, gradients = np.empty(argmax_indices.size, np.int32), np.empty(argmax_indices.size, np.float32)
    for question in range(len(argmax_indices)):
        for column in range(argmax_indices.shape[1]):
            word = argmax_indices[question, column]
            columns[cursors[word]], gradients[cursors[word]] = column, grad_table[question, column]
            cursors[word] += 1
    return columns, offsets[:-1], gradients
