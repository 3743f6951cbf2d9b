"""`profit-paper`, the network as published, and `profit`, the same network with hyperparameters that suit the dataset."""

__lazy_modules__ = [
    "qtag.model.taggers.neural.profit.network",
    "qtag.model.taggers.neural.profit.quantization",
]

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ranking import Ranking
from qtag.model.runtime.arrays import Array, add_prefix, select_prefix
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import AttentionWeights, FitContext, State
from qtag.model.taggers.neural.config import NetworkConfig, create_thread_safe_encoder, encode_inputs
from qtag.model.taggers.neural.profit.inference import QuantizedProfit
from qtag.model.taggers.neural.profit.int8_matmul import has_vnni
from qtag.model.taggers.neural.profit.network import ProfitNetwork
from qtag.model.taggers.neural.profit.quantization import export_attention_weights, quantize_network
from qtag.model.taggers.neural.tagger import SMALL_DATASET_ROWS, NeuralTagger
from qtag.model.text.batch import Batch

if TYPE_CHECKING:
    from qtag.model.taggers.neural.profit.gpu_inference import GpuProfit


class Profit(NeuralTagger):
    """Scores with the quantized network, on the CPU or a GPU. `use_device("cpu")` selects the float32 torch network."""

    def __init__(self, context: FeatureContext, state: State) -> None:
        super().__init__(context, state)
        # Importing torch takes seconds, so scoring uses it only if it is loaded or after `prepare_for_bulk_scoring`.
        self._may_use_torch = "torch" in sys.modules
        self._quantized_network: QuantizedProfit | None = None
        self._gpu_network: GpuProfit | None = None

    @classmethod
    def build_network(cls, context: FeatureContext, config: NetworkConfig) -> "ProfitNetwork":
        return ProfitNetwork(context, config)

    @classmethod
    def get_default_config(cls, dataset: Dataset) -> NetworkConfig:
        is_small = dataset.count_rows() < SMALL_DATASET_ROWS
        return replace(super().get_default_config(dataset), name_matches=True, word_mean=is_small)

    @classmethod
    def fit(cls, dataset: Dataset, runner: Runner, fit_context: FitContext) -> State:
        state = super().fit(dataset, runner, fit_context)
        network = cast("ProfitNetwork", cls(dataset.context, state).network)
        table_bytes = fit_context.settings.network.table_megabytes * 2**20
        state.arrays |= add_prefix("fast", quantize_network(network, table_bytes))
        state.arrays |= add_prefix("attention", export_attention_weights(network))
        return state

    def _get_quantized_network(self) -> QuantizedProfit:
        if self._quantized_network is None:
            arrays = select_prefix("fast", self.state.arrays)
            self._quantized_network = QuantizedProfit(arrays, self.config, use_torch=self._may_use_torch and has_vnni())
        return self._quantized_network

    def prepare_for_bulk_scoring(self) -> None:
        """Let the int8 layers use torch's matrix product, on a CPU where it is faster."""
        if not self._may_use_torch:
            self._may_use_torch, self._quantized_network = True, None

    def use_device(self, device: str) -> None:
        if device == "cpu":
            self._gpu_network = None
            super().use_device(device)
            return
        from qtag.model.taggers.neural.profit.gpu_inference import GpuProfit  # only torch's GPU builds have Triton

        self.device = device
        self._gpu_network = GpuProfit(select_prefix("fast", self.state.arrays), self.config, device)

    def scores(self, batch: Batch) -> Array:
        if self.device == "cpu":
            return super().scores(batch)
        network = self._gpu_network or self._get_quantized_network()
        logits = network.run_layers(network.prepare_inputs(encode_inputs(batch, self.context, self.config)))
        return logits.cpu().numpy() if self._gpu_network else logits

    def rank_tags(self, batch: Batch, k: int) -> Ranking:
        if not self._gpu_network:
            return super().rank_tags(batch, k)
        return self._gpu_network.rank_tags(batch, create_thread_safe_encoder(self.context, self.config), k)

    def get_label_logits(self, batch: Batch) -> Array | None:
        # Blend caches each member's signals under the same key, so the network runs once for each batch.
        return batch.get_cached(self.compute_signals)[0]

    def get_attention_weights(self) -> AttentionWeights:
        return AttentionWeights(**select_prefix("attention", self.state.arrays))


class PaperProfit(Profit):
    @classmethod
    def get_default_config(cls, dataset: Dataset) -> NetworkConfig:
        return NetworkConfig(width=dataset.read_word_vectors().shape[1])

    def get_label_logits(self, batch: Batch) -> None:
        """Return None: a blend reviews labels with `profit` only."""
