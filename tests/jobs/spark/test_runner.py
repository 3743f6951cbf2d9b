from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from qtag.jobs.spark import runner
from qtag.jobs.spark.runner import SparkRunner
from qtag.schemas.errors import QtagError


def test_map_raises_a_tasks_error_on_the_driver(spark):
    def refuse_odd(value):
        if value % 2:
            raise QtagError(f"{value} is odd")
        return value

    outputs = SparkRunner(spark).map(refuse_odd, [2, 3])
    assert next(outputs) == 2
    with pytest.raises(QtagError, match=r"^3 is odd$"):
        next(outputs)


@pytest.fixture
def distributor(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # launch_workers would otherwise set it for later tests
    monkeypatch.setattr(runner, "log", Mock())
    monkeypatch.setitem(vars(runner), "TorchDistributor", mock := Mock())
    return mock


def launch_workers(master, task_gpu_amount, worker_count, use_gpu):
    context = SimpleNamespace(master=master, defaultParallelism=8)
    spark = SimpleNamespace(sparkContext=context, conf={"spark.task.resource.gpu.amount": task_gpu_amount})
    SparkRunner(spark).launch_workers(Mock(), worker_count, use_gpu)


@pytest.mark.parametrize(
    ("task_gpu_amount", "use_gpu", "message"),
    [
        ("0.25", None, r"gpu\.amount=0\.25 is not an integer"),
        ("1.0", True, r"gpu\.amount=1\.0 is not an integer"),
        ("2", None, r"train\.workers=3 is not a multiple of .*amount=2"),
        (None, True, r"train\.device=cuda requires spark\.task\.resource\.gpu\.amount=1"),
    ],
)
def test_launch_workers_rejects_unusable_gpu_scheduling(distributor, task_gpu_amount, use_gpu, message):
    with pytest.raises(QtagError, match=message):
        launch_workers("yarn", task_gpu_amount, 3, use_gpu)
    assert not distributor.called


@pytest.mark.parametrize(
    ("task_gpu_amount", "expected_use_gpu", "message"), [(None, False, "CPUs"), ("1", True, "GPU")]
)
def test_launch_workers_logs_device_that_auto_selects(distributor, task_gpu_amount, expected_use_gpu, message):
    launch_workers("yarn", task_gpu_amount, 2, None)
    distributor.assert_called_once_with(2, local_mode=False, use_gpu=expected_use_gpu)
    assert message in runner.log.info.call_args.args[0]


def test_launch_workers_on_cpus_ignores_fractional_gpu_amount(distributor):
    launch_workers("yarn", "0.25", 2, False)
    distributor.assert_called_once_with(2, local_mode=False, use_gpu=False)


def test_launch_workers_on_local_master_requires_a_gpu_for_each_worker(distributor, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(QtagError, match=r"3 training workers run on a machine with 2 GPU"):
        launch_workers("local[8]", None, 3, None)
    launch_workers("local[8]", None, 3, False)
    launch_workers("local[8]", "1", 2, None)
    assert [call.kwargs for call in distributor.call_args_list] == [{"local_mode": True, "use_gpu": False}] * 2
