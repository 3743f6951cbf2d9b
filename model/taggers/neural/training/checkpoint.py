"""The state of a training run, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import torch

from qtag.model.runtime import files
from qtag.model.runtime.arrays import Arrays, add_prefix, select_prefix


def to_arrays(tensors: dict[str, torch.Tensor]) -> Arrays:
    """Copy `tensors` to NumPy arrays."""
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    """Copy `arrays` to CPU tensors."""
    return {name: torch.from_numpy(np.array(values)) for name, values in arrays.items()}


@dataclass
class TrainerState:
    """Checkpoints and saved models store the field names."""

    history: list[dict[str, float]] = field(default_factory=list)
    steps: int = 0
    best_epoch: int = 0
    stopped_by: str | None = None

    @property
    def elapsed_seconds(self) -> float:
        """The training time of the completed epochs."""
        return sum(record["seconds"] for record in self.history)


@dataclass
class Checkpoint:
    trainer_state: TrainerState
    best_weights: Arrays
    weights: Arrays
    optimizer_state: Arrays

    @classmethod
    def from_training(
        cls,
        trainer_state: TrainerState,
        best_weights: Arrays,
        network: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
    ) -> Self:
        """Snapshot a run. A finished run keeps only `trainer_state` and `best_weights`."""
        if trainer_state.stopped_by:
            return cls(trainer_state, best_weights, {}, {})
        optimizer_state: Arrays = {}
        for parameter_index, tensors in optimizer.state_dict()["state"].items():
            optimizer_state |= add_prefix(str(parameter_index), to_arrays(tensors))
        return cls(trainer_state, best_weights, to_arrays(network.state_dict()), optimizer_state)

    def restore(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Load the latest weights into `network`, and the optimizer state into `optimizer`."""
        network.load_state_dict(to_tensors(self.weights))
        prefixes = {name.partition("/")[0] for name in self.optimizer_state}
        state = {int(prefix): to_tensors(select_prefix(prefix, self.optimizer_state)) for prefix in prefixes}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})

    def save(self, uri: str) -> None:
        arrays = {
            "progress": np.frombuffer(json.dumps(asdict(self.trainer_state)).encode(), np.uint8),
            **add_prefix("best", self.best_weights),
            **add_prefix("weights", self.weights),
            **add_prefix("optimizer", self.optimizer_state),
        }
        files.write_arrays(uri, arrays)

    @classmethod
    def load(cls, uri: str) -> Self:
        arrays = files.read_arrays(uri)
        trainer_state = TrainerState(**json.loads(arrays["progress"].tobytes()))
        return cls(trainer_state, *(select_prefix(prefix, arrays) for prefix in ("best", "weights", "optimizer")))
