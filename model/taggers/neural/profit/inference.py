"""PROFIT inference without padding: a convolution over word vectors is a sum of precomputed int8 table rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qtag.model.numeric.jit import kernel, prefetch
from qtag.model.numeric.mlp import run_mlp
from qtag.model.numeric.pooling import compute_word_means
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array, Arrays, select_prefix
from qtag.model.taggers.neural.config import NetworkConfig, NetworkInputs
from qtag.model.taggers.neural.profit.quantized_linear import QuantizedLinear
from qtag.model.text.name_matching import NameMatches

_Values = Any  # an array, or a tensor in `GpuProfit`
Layer = Callable[[_Values], _Values]
_MAX_FLOAT_WEIGHTS = 400_000  # up to this size, the speedup of int8 does not justify its rounding error
_CACHE_LINE_BYTES = 64


class PreparedInputs(NamedTuple):
    fields: list[Ragged]
    word_means: list[_Values]  # terms of the question vectors
    match_increments: tuple[_Values, _Values] | None  # flat indices into the logits, and the value to add at each


@kernel
def round_to_int8(values: Array) -> Array:
    """Round the matrix `values`, and clip it to [-127, 127]."""
    quantized = np.empty(values.shape, np.int8)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            quantized[row, column] = min(max(np.int32(np.rint(values[row, column])), np.int32(-127)), np.int32(127))
    return quantized


class QuantizedProfit:
    """Runs the `arrays` that `quantize_network` returns. `use_torch` selects the back end of the int8 layers."""

    def __init__(self, arrays: Arrays, config: NetworkConfig, use_torch: bool = False) -> None:
        self._arrays, self._widths, self._filter_count = arrays, np.array(config.widths), config.filters
        self._use_torch = use_torch
        self._towers = [select_prefix(f"tower{index}", arrays) for index in range(config.field_count)]
        self._gain, self._shift = (
            self._convert_array(np.concatenate([tower[name] for tower in self._towers])) for name in ("gain", "shift")
        )
        # Quantize all layers or none, since rounding would amplify a float product's variation between batches.
        is_large = arrays["dense"].size + arrays["tags"].size > _MAX_FLOAT_WEIGHTS
        build_layer = self._build_int8_layer if is_large else self._build_float_layer
        self._rare_word_layers = [build_layer(tower["projection"]) for tower in self._towers]
        self._dense_layer = build_layer(arrays["dense"], arrays["dense_shift"])
        self._projection_layer = build_layer(arrays["projection"])
        self._output_layer = build_layer(arrays["tags"][:-1], arrays["tags"][-1])
        self._match_mlp = select_prefix("match", arrays)
        self._parents = Ragged(**select_prefix("parents", arrays)) if config.name_matches else Ragged.from_rows([])

    def _convert_array(self, values: Array) -> _Values:
        """Return `values` in the array type that the layers compute with."""
        return values

    def _build_float_layer(self, weights: Array, bias: Array | float = 0) -> Layer:
        matrix, shift = self._convert_array(weights), self._convert_array(np.asarray(bias, np.float32))
        return lambda values: values @ matrix + shift

    def _build_int8_layer(self, weights: Array, bias: Array | float = 0) -> Layer:
        return QuantizedLinear(weights, bias, self._use_torch)

    def _max_pool_field(self, tower: Arrays, rare_word_layer: Layer, words: Ragged) -> Array:
        table, rows = tower["table"], words.values.copy()
        # The table holds the most frequent words. Compute the rows of the others now.
        is_rare = rows >= len(table)
        rare_words, inverse = np.unique(rows[is_rare], return_inverse=True)
        rows[is_rare] = len(table) + inverse
        rare_table = round_to_int8(rare_word_layer(self._arrays["vectors"][rare_words]))
        row_shape = (self._widths.sum(), self._filter_count)
        table, rare_table = table.reshape(len(table), *row_shape), rare_table.reshape(len(rare_table), *row_shape)
        return _convolve_and_pool(table, rare_table, rows, words.offsets, self._widths).reshape(words.row_count, -1)

    def _max_pool_fields(self, fields: list[Ragged]) -> _Values:
        return np.hstack(list(map(self._max_pool_field, self._towers, self._rare_word_layers, fields)))

    def _add_at(self, values: _Values, indices: _Values, increments: _Values) -> None:
        np.add.at(values, indices, increments)

    def _compute_match_increments(self, matches: NameMatches) -> tuple[_Values, _Values]:
        rows, columns = np.nonzero(matches.tags >= 0)
        tags = matches.tags[rows, columns]
        features = np.column_stack([matches.features[rows, columns], self._arrays["rarity"][tags]])
        tag_logits, parent_logits = run_mlp(self._match_mlp, features, outputs=2).T
        parents, row_starts = self._parents.take_rows(tags), rows * self._arrays["tags"].shape[1]
        match_by_parent = parents.row_indices
        flat_indices = np.append(row_starts + tags, row_starts[match_by_parent] + parents.values)
        increments = np.append(tag_logits, parent_logits[match_by_parent])
        return self._convert_array(flat_indices), self._convert_array(increments)

    def prepare_inputs(self, inputs: NetworkInputs) -> PreparedInputs:
        """Return the input of `run_layers`. This part runs on the CPU for any device, and is thread-safe."""
        arrays = self._arrays
        word_means = [
            self._convert_array(gain * compute_word_means(arrays["vectors"], arrays["word_weights"], words))
            for gain, words in zip(arrays.get("mean_gain", ()), inputs.fields, strict=False)
        ]
        fields = [Ragged(*map(self._convert_array, words)) for words in inputs.fields]
        match_increments = None if inputs.matches is None else self._compute_match_increments(inputs.matches)
        return PreparedInputs(fields, word_means, match_increments)

    def run_layers(self, inputs: PreparedInputs) -> _Values:
        """Return a [questions, trained tags] matrix that approximates `ProfitNetwork.compute_logits`."""
        features = (self._max_pool_fields(inputs.fields) * self._gain + self._shift).clip(min=0)
        question_vectors = self._projection_layer(self._dense_layer(features).clip(min=0))
        for word_mean in inputs.word_means:
            question_vectors += word_mean
        logits = self._output_layer(question_vectors)
        if inputs.match_increments is not None:
            self._add_at(logits.reshape(-1), *inputs.match_increments)
        return logits


@kernel
def _convolve_and_pool(table: Array, rare_table: Array, words: Array, offsets: Array, widths: Array) -> Array:
    """Return each filter's maximum. Read each word's row once, adding its slices to the windows that contain the word."""
    filter_count, row_bytes = table.shape[2], table.shape[1] * table.shape[2]
    max_pooled = np.zeros((len(offsets) - 1, len(widths), filter_count), np.int16)
    # A ring buffer of the incomplete windows, which stays in the L1 cache for a text of any length.
    windows = np.empty((len(widths), widths.max(), filter_count), np.int16)
    for question in range(len(max_pooled)):
        start, length = offsets[question], offsets[question + 1] - offsets[question]
        if length:
            max_pooled[question] = -32768
        for token in range(length):
            word, prefetch_word = words[start + token], np.int64(words[min(start + token + 2, len(words) - 1)])
            if prefetch_word < len(table):
                for byte in range(0, row_bytes, _CACHE_LINE_BYTES):
                    prefetch(table, prefetch_word * row_bytes + byte)
            source, row = (table, word) if word < len(table) else (rare_table, word - len(table))
            first_slice = 0
            for width_index in range(len(widths)):
                width = widths[width_index]
                slot = token % width
                for channel in range(filter_count):
                    windows[width_index, slot, channel] = source[row, first_slice, channel]
                for position in range(1, min(width, token + 1)):
                    slot = slot - 1 if slot else width - 1
                    for channel in range(filter_count):
                        windows[width_index, slot, channel] += source[row, first_slice + position, channel]
                # The oldest window is now complete. At the last token, all windows are.
                if token + 1 >= width or token + 1 == length:
                    for complete_slot in range(min(width, length)) if token + 1 == length else range(slot, slot + 1):
                        for channel in range(filter_count):
                            max_pooled[question, width_index, channel] = max(
                                max_pooled[question, width_index, channel], windows[width_index, complete_slot, channel]
                            )
                first_slice += width
    return max_pooled
