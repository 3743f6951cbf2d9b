"""This process's device, rank and process group in a training job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from qtag.model.runtime.gpus import check_gpu_count
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import TrainSettings


@dataclass
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1
    process_group: Any = None  # for gradients: NCCL on GPUs
    control_group: Any = None  # always Gloo, since reading the result of an NCCL broadcast waits for the GPU

    def broadcast_from_rank_zero[T](self, value: T) -> T:
        """Return rank 0's `value` on every rank, so that all ranks take the same branch."""
        objects = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects, 0, self.control_group)
        return objects[0]

    def broadcast_float(self, value: float) -> float:
        """Return rank 0's `value` on every rank. It sends one message without pickling, so it suits every step."""
        if self.world_size == 1:
            return value
        tensor = torch.tensor(value, dtype=torch.float64)
        distributed.broadcast(tensor, 0, self.control_group)
        return tensor.item()

    @property
    def uses_bfloat16(self) -> bool:
        """Whether the device is a GPU with native bfloat16. Older ones, such as the T4, emulate it slowly."""
        return self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    def describe_device(self) -> str:
        """Return the device's name and the data type that it trains in."""
        if self.device.type != "cuda":
            return "the CPU"
        return f"{torch.cuda.get_device_name(self.device)} in {'bfloat16' if self.uses_bfloat16 else 'float32'}"


def _select_device(setting: str) -> torch.device:
    if setting == "cuda" and not torch.cuda.is_available():
        raise QtagError("train.device = 'cuda', but torch finds no GPU. Use 'auto' or 'cpu'.")
    if setting == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    check_gpu_count(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count())
    # A launcher other than torchrun may show each process only its own GPU.
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


@contextmanager
def join_process_group(settings: TrainSettings) -> Iterator[DistributedContext]:
    """Join the job that torchrun or TorchDistributor describes in the environment, if there is one."""
    device = _select_device(settings.device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(device)
        return
    timeout = timedelta(seconds=settings.worker_timeout_seconds)
    owns_default_group = not distributed.is_initialized()
    if owns_default_group:
        distributed.init_process_group("gloo", timeout=timeout)
    control_group = distributed.new_group(timeout=timeout, backend="gloo")
    group = distributed.new_group(timeout=timeout, backend="nccl" if device.type == "cuda" else "gloo")
    yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size(), group, control_group)
    for owned_group in [None] if owns_default_group else [group, control_group]:  # None destroys every group
        distributed.destroy_process_group(owned_group)
