"""Convolution and max-pooling without padding on a GPU, in Triton. Training and int8 scoring share the kernel."""

from functools import cache
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor
from triton import language as tl

# One warp reads this many 2-byte activations with one 16-byte load in each thread.
_CHANNELS_PER_PROGRAM = 256


@triton.jit
def _max_pool_kernel(
    table: tl.tensor,
    words: tl.tensor,
    offsets: tl.tensor,
    slice_offsets: tl.tensor,
    max_pooled: tl.tensor,
    argmax_indices: tl.tensor,
    window_count: tl.constexpr,
    slice_count: tl.constexpr,
    filter_count: tl.constexpr,
    max_width: tl.constexpr,
    block_size: tl.constexpr,
) -> None:
    """Compute one block of filters of one window width, for one text."""
    text, width_index = (tl.program_id(0) // window_count).to(tl.int64), tl.program_id(0) % window_count
    channels = tl.program_id(1) * block_size + tl.arange(0, block_size)
    is_channel = channels < filter_count
    row = words + tl.load(offsets + text)
    length = (tl.load(offsets + text + 1) - tl.load(offsets + text)).to(tl.int32)
    first_slice = tl.load(slice_offsets + width_index)
    width = tl.load(slice_offsets + width_index + 1) - first_slice
    maxima, argmax_starts = tl.full([block_size], float("-inf"), tl.float32), tl.full([block_size], 0, tl.int32)
    for start in range(length):
        window = tl.full([block_size], 0, tl.float32)
        for position in tl.static_range(max_width):
            is_word = (position < width) & (start + position < length)
            word = tl.load(row + start + position, is_word, 0).to(tl.int64)
            activations = table + (word * slice_count + first_slice + position) * filter_count + channels
            window += tl.load(activations, channels < tl.where(is_word, filter_count, 0), 0).to(tl.float32)
        argmax_starts = tl.where(window > maxima, start, argmax_starts)
        maxima = tl.maximum(window, maxima)
    outputs = max_pooled + (text * window_count + width_index) * filter_count + channels
    tl.store(outputs, tl.where(length > 0, maxima, 0), is_channel)
    if argmax_indices is not None:
        for position in range(width):
            argmax_words = tl.load(row + argmax_starts + position, argmax_starts + position < length, 0)
            indices = argmax_indices + (text * slice_count + first_slice + position) * filter_count + channels
            tl.store(indices, argmax_words, is_channel)


@cache
def _build_slice_indices(widths: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the offsets of each window's slices, and the window index of each slice."""
    with torch.inference_mode(False):  # training may reuse the result of a call in inference mode
        slice_offsets = torch.tensor(np.cumsum([0, *widths]), dtype=torch.int32, device=device)
        return slice_offsets, torch.tensor(np.repeat(np.arange(len(widths)), widths), device=device)


def max_pool_windows(
    table: Tensor, words: Tensor, offsets: Tensor, widths: tuple[int, ...], argmax_indices: Tensor | None = None
) -> Tensor:
    """Return each filter's maximum as float32 [texts, windows * filters], from a [words, slices * filters] `table`.

    `argmax_indices`, of shape [texts, slices * filters], receives the word at each position of the argmax window.
    """
    text_count, filter_count = len(offsets) - 1, table.shape[1] // sum(widths)
    max_pooled = table.new_empty(text_count, len(widths) * filter_count, dtype=torch.float32)
    slice_offsets, _ = _build_slice_indices(widths, table.device)
    grid = (text_count * len(widths), triton.cdiv(filter_count, _CHANNELS_PER_PROGRAM))
    sizes = (len(widths), sum(widths), filter_count, max(widths), _CHANNELS_PER_PROGRAM)
    with torch.cuda.device_of(table):  # Triton launches on the current device
        _max_pool_kernel[grid](table, words, offsets, slice_offsets, max_pooled, argmax_indices, *sizes, num_warps=1)
    return max_pooled


class GpuConvolution(torch.autograd.Function):
    """Convolution and max-pooling through a table of the distinct words, in the data type that autocast selects."""

    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, weight: Tensor, words: Tensor, offsets: Tensor, widths: tuple[int, ...]
    ) -> Tensor:
        table = vectors @ weight.flatten(0, 1).T
        argmax_indices = table.new_empty(len(offsets) - 1, table.shape[1], dtype=torch.int64)
        max_pooled = max_pool_windows(table, words, offsets, widths, argmax_indices)
        ctx.save_for_backward(vectors, weight, argmax_indices)
        ctx.widths, ctx.table_dtype = widths, table.dtype
        return max_pooled

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        vectors, weight, argmax_indices = ctx.saved_tensors
        _, window_indices = _build_slice_indices(ctx.widths, vectors.device)
        grad_slices = grad_output.unflatten(1, (len(ctx.widths), -1))[:, window_indices].flatten(1)
        # Accumulate in float32, because a frequent word receives thousands of terms.
        grad_table = grad_slices.new_zeros(len(vectors), grad_slices.shape[1])
        grad_table = grad_table.scatter_add_(0, argmax_indices, grad_slices).to(ctx.table_dtype)
        grad_vectors = grad_table @ weight.flatten(0, 1).to(ctx.table_dtype)
        grad_weight = grad_table.T @ vectors.to(ctx.table_dtype)
        return grad_vectors, grad_weight.view_as(weight), None, None, None
