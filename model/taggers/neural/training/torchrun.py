"""A runner for processes that torchrun has already started."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from torch import distributed

from qtag.model.runtime.runner import Runner

# The other ranks block while rank 0 works between networks. If a process dies, torchrun terminates the rest.
_PROCESS_GROUP_TIMEOUT = timedelta(days=2)

_Task = Callable[[], None]


def _broadcast_task(task: _Task | None) -> _Task | None:
    """Return rank 0's `task` on every rank. None tells the other ranks to exit."""
    objects = [task]
    distributed.broadcast_object_list(objects, 0)
    return objects[0]


class _RankZeroRunner(Runner):
    def launch_workers(self, worker: _Task, workers: int, use_gpu: bool | None) -> None:
        _broadcast_task(worker)
        worker()


@contextmanager
def join_torchrun() -> Iterator[Runner | None]:
    """Yield a runner on rank 0. The other ranks run the tasks that it launches, and yield None once it has finished."""
    distributed.init_process_group("gloo", timeout=_PROCESS_GROUP_TIMEOUT)
    if distributed.get_rank() == 0:
        yield _RankZeroRunner()
        _broadcast_task(None)
    else:
        while task := _broadcast_task(None):
            task()
        yield None
    distributed.destroy_process_group()
