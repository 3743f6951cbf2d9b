from unittest.mock import Mock

import pytest
import torch

from qtag.model.taggers.neural.training import distributed
from qtag.model.taggers.neural.training.distributed import DistributedContext, join_process_group
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import TrainSettings


@pytest.fixture
def collectives(monkeypatch):
    """A mock of torch.distributed, in the second of two workers on a machine with two mock GPUs."""
    for name, value in {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", Mock())
    mock = Mock(get_world_size=lambda: 2, new_group=lambda timeout, backend: backend)
    monkeypatch.setattr(distributed, "distributed", mock)
    return mock


def test_join_process_group_rejects_more_workers_than_gpus(collectives, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with pytest.raises(QtagError, match="3 training workers run on a machine with 2 GPU"):
        join_process_group(TrainSettings()).__enter__()
    with join_process_group(TrainSettings(device="cpu")) as context:
        assert context.device.type == "cpu"


def test_gpu_workers_use_nccl_for_gradients_only(collectives):
    with join_process_group(TrainSettings()) as context:
        assert (context.device, context.process_group) == (torch.device("cuda:1"), "nccl")
        assert context.broadcast_float(0.1) == 0.1
        assert not collectives.broadcast_object_list.called
        context.broadcast_from_rank_zero({})
    tensor, _, group = collectives.broadcast.call_args.args
    assert (tensor.device.type, group, collectives.broadcast_object_list.call_args.args[2]) == ("cpu", "gloo", "gloo")


@pytest.mark.parametrize(("is_native", "expected"), [(True, "Card in bfloat16"), (False, "Card in float32")])
def test_bfloat16_requires_native_support(monkeypatch, is_native, expected):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or is_native
    )
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Card")
    context = DistributedContext(torch.device("cuda"))
    assert (context.uses_bfloat16, context.describe_device()) == (is_native, expected)
    assert not DistributedContext(torch.device("cpu")).uses_bfloat16
