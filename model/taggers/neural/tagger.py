"""The base class of taggers that are a torch network."""

__lazy_modules__ = [
    "qtag.model.taggers.neural.network",
    "qtag.model.taggers.neural.training.checkpoint",
    "qtag.model.taggers.neural.training.loader",
    "qtag.model.taggers.neural.training.loop",
    "qtag.model.taggers.neural.training.warm_start",
]

from abc import abstractmethod
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import FeatureContext
from qtag.model.runtime import files
from qtag.model.runtime.arrays import Array, add_prefix, select_prefix
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext, FloatRange, SearchSpace, State, Tagger, TrainingHistory
from qtag.model.taggers.neural.config import NetworkConfig, encode_inputs
from qtag.model.taggers.neural.network import Network
from qtag.model.taggers.neural.training.checkpoint import Checkpoint, to_tensors
from qtag.model.taggers.neural.training.loader import count_steps_per_epoch
from qtag.model.taggers.neural.training.loop import TrainingRun
from qtag.model.taggers.neural.training.warm_start import build_warm_start_arrays
from qtag.model.text.batch import Batch
from qtag.schemas.manifest import compute_digest
from qtag.schemas.settings import Settings

SMALL_DATASET_ROWS = 50_000
_LARGE_DATASET_ROWS = 500_000
_USE_GPU_BY_DEVICE = {"auto": None, "cpu": False, "cuda": True}


def _build_network(tagger_class: type["NeuralTagger"], context: FeatureContext, config: NetworkConfig) -> "Network":
    """cloudpickle would serialize the bound class method by value, and fail on its lazy imports."""
    return tagger_class.build_network(context, config)


class NeuralTagger(Tagger):
    """A subclass implements `build_network`, and may override `get_default_config`."""

    def __init__(self, context: FeatureContext, state: State) -> None:
        super().__init__(context, state)
        self.config = NetworkConfig(**state.config["design"])
        self.device: str | None = None

    @classmethod
    @abstractmethod
    def build_network(cls, context: FeatureContext, config: NetworkConfig) -> Network:
        """Return an untrained network."""

    @classmethod
    def get_default_config(cls, dataset: Dataset) -> NetworkConfig:
        """Return hyperparameters that suit the size of `dataset`. The user's settings override them."""
        row_count = dataset.count_rows()
        config = NetworkConfig(
            width=dataset.read_word_vectors().shape[1],
            widths=(1, 2),
            attention=32,
            title_words=64,
            pool_first=True,
            narrow_tags=True,
            subwords=True,
            learning_rate=4e-3,
            one_cycle=True,
        )
        if row_count >= SMALL_DATASET_ROWS:
            config = replace(config, filters=256, hidden=512, word_dropout=0.1, weight_decay=0.03)
            if row_count >= _LARGE_DATASET_ROWS:
                return replace(config, dropout=0.1, epochs=3, batch_size=512)
            return replace(config, dropout=0.35, epochs=6, batch_size=256)
        config = replace(config, filters=128, hidden=256, dropout=0.3, word_dropout=0.25, weight_decay=0.4)
        if row_count >= 2000:
            return replace(config, epochs=5 if row_count >= 10_000 else 6, batch_size=64)
        return replace(config, epochs=10, batch_size=16)

    @classmethod
    def fit(cls, dataset: Dataset, runner: Runner, fit_context: FitContext) -> State:
        settings = fit_context.settings
        config = cls.get_default_config(dataset).with_overrides(settings)
        # Reject a dataset that is too small here, not inside a worker.
        count_steps_per_epoch(dataset, config.batch_size, settings.train.workers)
        run_key = compute_digest(
            [cls.__name__, dataset.directory, asdict(config), settings.train.model_dump(), settings.seed]
        )
        run_directory = f"{fit_context.checkpoint_directory}/{run_key}"
        run = TrainingRun(
            partial(_build_network, cls),
            dataset,
            config,
            settings.train,
            settings.seed,
            checkpoint_uri=f"{run_directory}/last.safetensors",
            warm_start_uri=cls._write_warm_start(dataset, fit_context, f"{run_directory}/initial.safetensors"),
        )
        runner.launch_workers(run, settings.train.workers, _USE_GPU_BY_DEVICE[settings.train.device])
        checkpoint = Checkpoint.load(run.checkpoint_uri)
        trainer_state = checkpoint.trainer_state
        if trainer_state.stopped_by == "time budget":
            fit_context.notes.append(f"The time budget ended the network's training after {trainer_state.steps} steps.")
        return State(
            {"design": asdict(config), **asdict(trainer_state)}, add_prefix("weights", checkpoint.best_weights)
        )

    @classmethod
    def _write_warm_start(cls, dataset: Dataset, fit_context: FitContext, uri: str) -> str | None:
        """Write the weights of the `train.warm_start` model to `uri` and return it, or return None if there are none."""
        if not (version := fit_context.settings.train.warm_start):
            return None
        _, source = fit_context.open_model(version)
        for tagger in [source, *(member for _, member in source.get_members())]:
            if type(tagger) is cls:
                weights = select_prefix("weights", tagger.state.arrays)
                files.write_arrays(uri, build_warm_start_arrays(weights, tagger.context, dataset.context))
                return uri
        fit_context.notes.append(
            f"Model {version} has no {cls.__name__} network, so that network was trained from scratch."
        )
        return None

    @cached_property
    def network(self) -> Network:
        """The trained network, in evaluation mode."""
        network = self.build_network(self.context.training_context or self.context, self.config)
        network.load_state_dict(to_tensors(select_prefix("weights", self.state.arrays)))
        return network.requires_grad_(False).eval()

    def use_device(self, device: str) -> None:
        self.device = device
        self.network.to(device).eval()

    def scores(self, batch: Batch) -> Array:
        return self.network.compute_logits(encode_inputs(batch, self.context, self.config)).cpu().numpy()

    @classmethod
    def get_training_histories(cls, name: str, config: dict[str, Any]) -> dict[str, TrainingHistory]:
        return {name: config["history"]}

    @classmethod
    def get_search_space(cls, settings: Settings) -> SearchSpace:
        return {
            "train.learning_rate": FloatRange(5e-4, 1e-2, log=True),
            "network.dropout": FloatRange(0, 0.6, step=0.05),
            "network.word_dropout": FloatRange(0, 0.5, step=0.05),
            "network.filters": [64, 128, 256],
            "network.hidden": [128, 256, 512],
        }
