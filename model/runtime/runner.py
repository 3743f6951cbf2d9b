"""The interface through which taggers distribute work. This runner is in-process; `qtag.jobs` has the Spark one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from qtag.schemas.errors import QtagError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Runner:
    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Apply `function` to each item, yielding the results lazily and in order."""
        return map(function, items)

    def shuffle(
        self,
        emit: Callable[[Item], Iterable[tuple[int, Any]]],
        items: Sequence[Item],
        combine: Callable[[int, list[Any]], Result],
        groups: int,
    ) -> list[Result]:
        """Group the (group, value) pairs from `emit(item)`, and return `combine(group, values)` for each non-empty group.

        A group is an integer in `range(groups)`. Results are ordered by group, and `values` by item.
        """
        values_by_group = defaultdict(list)
        for item in items:
            for group, value in emit(item):
                values_by_group[group].append(value)
        return [combine(group, values_by_group.pop(group)) for group in sorted(values_by_group)]

    def launch_workers(self, worker: Callable[[], None], workers: int, use_gpu: bool | None) -> None:
        """Run `worker` in each process of one torch.distributed job. `use_gpu=None` uses a GPU if available."""
        if workers > 1:
            raise QtagError(f"train.workers = {workers} requires Spark or torchrun. See docs/cluster.md.")
        worker()
