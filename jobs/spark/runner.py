"""Runs a tagger's work as Spark tasks."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import batched
from operator import add
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
lazy import torch
lazy from pyspark.ml.torch.distributor import TorchDistributor

from qtag.model.runtime.gpus import check_gpu_count
from qtag.model.runtime.progress import log
from qtag.model.runtime.runner import Runner
from qtag.schemas.errors import QtagError

_MAX_RESULTS_IN_MEMORY = 32
_GPUS_PER_TASK_KEY = "spark.task.resource.gpu.amount"


def is_local_master(spark: SparkSession) -> bool:
    """Return whether all tasks run on the driver's machine."""
    return str(spark.sparkContext.master).partition("[")[0] == "local"


def sum_over_batches[T](rows: DataFrame, measure: Callable[[pa.RecordBatch], T]) -> T | None:
    """Return the sum of `measure` over all batches, or None without rows. The driver gets one value per partition."""

    def sum_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        values = (measure(batch) for batch in batches if len(batch))
        if (first := next(values, None)) is not None:
            yield pa.record_batch({"sum": [pickle.dumps(reduce(add, values, first))]})

    coalesced = rows.coalesce(4 * rows.sparkSession.sparkContext.defaultParallelism)
    sums = [pickle.loads(row.sum) for row in coalesced.mapInArrow(sum_partition, "sum binary").collect()]
    return reduce(add, sums) if sums else None


def _should_use_task_gpus(task_gpu_amount: str | None, worker_count: int, use_gpu: bool | None) -> bool:
    """Return whether a cluster's workers train on the GPUs that Spark assigns. Raise QtagError if they must, but cannot."""
    if use_gpu is False:
        return False
    gpus_per_task = float(task_gpu_amount or 0)
    if not gpus_per_task:
        if use_gpu:
            raise QtagError(f"train.device=cuda requires {_GPUS_PER_TASK_KEY}=1 on a cluster. See docs/cluster.md.")
        log.info("Training the network on CPUs, because %s is not set", _GPUS_PER_TASK_KEY)
        return False
    if not str(task_gpu_amount).isdecimal():  # TorchDistributor parses it with int()
        raise QtagError(
            f"{_GPUS_PER_TASK_KEY}={task_gpu_amount} is not an integer, and each training worker needs a whole GPU. "
            "Set it to 1 in the training job, or set train.device=cpu."
        )
    if worker_count % gpus_per_task:
        raise QtagError(f"train.workers={worker_count} is not a multiple of {_GPUS_PER_TASK_KEY}={task_gpu_amount}.")
    log.info("Training the network on %d GPU(s) that Spark assigns", worker_count)
    return True


class SparkRunner(Runner):
    def __init__(self, spark: SparkSession) -> None:
        self._spark, self._context = spark, spark.sparkContext

    def map[Item, Output](self, function: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
        def call_function(item: Item) -> Output | QtagError:
            try:
                return function(item)
            except QtagError as error:  # returned, since a raised one reaches the driver only as a stack trace
                return error

        for chunk in batched(items, max(_MAX_RESULTS_IN_MEMORY, self._context.defaultParallelism), strict=False):
            for output in self._context.parallelize(chunk, len(chunk)).map(call_function).collect():
                if isinstance(output, QtagError):
                    raise output
                yield output

    def shuffle[Item, Output](
        self,
        emit: Callable[[Item], Iterable[tuple[int, Any]]],
        items: Sequence[Item],
        combine: Callable[[int, list[Any]], Output],
        group_count: int,
    ) -> list[Output]:
        if not items:
            return []

        def emit_with_index(indexed_item: tuple[int, Item]) -> Iterator[tuple[int, tuple[int, Any]]]:
            index, item = indexed_item
            return ((group, (index, value)) for group, value in emit(item))

        def combine_partition(pairs: Iterable[tuple[int, tuple[int, Any]]]) -> list[Output]:
            ordered = sorted(pairs, key=lambda pair: pair[1][0])
            return [combine(ordered[0][0], [value for _, (_, value) in ordered])] if ordered else []

        emitted = self._context.parallelize(list(enumerate(items)), len(items)).flatMap(emit_with_index)
        return emitted.partitionBy(group_count, int).mapPartitions(combine_partition).collect()

    def launch_workers(self, worker: Callable[[], None], worker_count: int, use_gpu: bool | None) -> None:
        is_local, core_count = is_local_master(self._spark), self._context.defaultParallelism
        if is_local and worker_count == 1:
            worker()
            return
        if is_local and worker_count > core_count:
            raise QtagError(f"train.workers={worker_count} exceeds the {core_count} cores of the local Spark master.")
        if is_local and use_gpu is not False:
            check_gpu_count(worker_count, torch.cuda.device_count())
        # A local master assigns no GPUs, so each worker selects its own.
        use_task_gpus = not is_local and _should_use_task_gpus(
            self._spark.conf.get(_GPUS_PER_TASK_KEY, None), worker_count, use_gpu
        )
        distributor = TorchDistributor(worker_count, local_mode=is_local, use_gpu=use_task_gpus)
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, core_count // worker_count)))
        try:
            distributor.run(worker)
        except Exception as error:
            raise RuntimeError("A training worker failed; its output is above. Run again to resume.") from error
