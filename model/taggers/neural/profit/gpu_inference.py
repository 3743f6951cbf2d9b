"""Runs a quantized PROFIT network on a GPU, with the CPU's arithmetic, so that both suggest the same tags."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.runtime.arrays import Array, Arrays
from qtag.model.taggers.neural.config import NetworkConfig, NetworkInputs
from qtag.model.taggers.neural.gpu_pooling import max_pool_windows
from qtag.model.taggers.neural.prefetching import GPU_PREFETCH_THREADS, map_in_threads
from qtag.model.taggers.neural.profit.inference import Layer, PreparedInputs, QuantizedProfit
from qtag.model.taggers.neural.profit.quantized_linear import MIN_MAGNITUDE, quantize_columns
from qtag.model.taggers.neural.transfer import copy_to_device
from qtag.model.text.batch import Batch

_WORDS_PER_CHUNK = 8192
_MAX_QUESTIONS_PER_CHUNK = 4096
_MAX_SCORES_PER_CHUNK = 2**26


class GpuProfit(QuantizedProfit):
    """`run_layers` returns a tensor on `device`, which holds an int8 table row for every word of the vocabulary."""

    def __init__(self, arrays: Arrays, config: NetworkConfig, device: str) -> None:
        self._device = torch.device(device)
        super().__init__(arrays, config)
        self._tables = [self._build_full_table(index) for index in range(config.field_count)]
        self._thread_pools = ThreadpoolController()

    def _convert_array(self, values: Array) -> Tensor:
        # torch warns about the read-only arrays of a memory-mapped model.
        return copy_to_device(np.require(values, requirements="W"), self._device)

    def _build_full_table(self, tower_index: int) -> Tensor:
        table = self._towers[tower_index]["table"]
        rare_vectors = torch.tensor(self._arrays["vectors"][len(table) :], device=self._device)
        rare_rows = [
            self._rare_word_layers[tower_index](chunk).round().clamp(-127, 127).to(torch.int8)
            for chunk in rare_vectors.split(_WORDS_PER_CHUNK)
        ]
        return torch.cat([torch.tensor(table, device=self._device), *rare_rows])

    def _build_int8_layer(self, weights: Array, bias: Array | float = 0) -> Layer:
        quantized, scales = quantize_columns(weights)
        # float32 products of these integers are exact while a sum is below 2**24.
        matrix, column_scales, shift = map(
            self._convert_array, (quantized.astype(np.float32), scales, np.full_like(scales, bias))
        )

        def apply_layer(values: Tensor) -> Tensor:
            row_scales = (values.abs().amax(1, keepdim=True).double().clamp(min=MIN_MAGNITUDE) / 127).float()
            products = (values * row_scales.reciprocal()).round_() @ matrix
            return products.mul_(row_scales).mul_(column_scales).add_(shift)

        return apply_layer

    def _max_pool_fields(self, fields: list[Ragged]) -> Tensor:
        tables_and_fields: Any = zip(self._tables, fields, strict=True)
        widths = tuple(self._widths.tolist())
        return torch.hstack(
            [max_pool_windows(table, words, offsets, widths) for table, (words, offsets) in tables_and_fields]
        )

    def _add_at(self, values: Tensor, indices: Tensor, increments: Tensor) -> None:
        values.index_add_(0, indices, increments)

    def rank_tags(self, batch: Batch, encode: Callable[[Batch], NetworkInputs], k: int) -> Ranking:
        """Return each question's `k` best tags. Threads run `encode`, and only the top `k` scores leave the GPU."""

        def prepare_chunk(chunk: Batch) -> PreparedInputs:
            return self.prepare_inputs(encode(chunk))

        tag_count = self._arrays["tags"].shape[1]
        chunks = batch.iter_chunks(min(_MAX_SCORES_PER_CHUNK // tag_count, _MAX_QUESTIONS_PER_CHUNK))
        with self._thread_pools.limit(limits=1, user_api="blas"):  # the prefetching threads already use the cores
            parts = [
                self.run_layers(inputs).topk(min(k, tag_count))
                for inputs in map_in_threads(prepare_chunk, chunks, GPU_PREFETCH_THREADS)
            ]
        scores, tags = (torch.cat(tensors).cpu().numpy() for tensors in zip(*parts, strict=True))
        padding = ((0, 0), (0, k - tags.shape[1]))
        return Ranking(
            np.pad(tags.astype(np.int32), padding, constant_values=NO_TAG),
            np.pad(scores, padding, constant_values=-np.inf),
        )
