"""Makes Petastorm 0.12.1 run on current pyarrow and NumPy and yield Arrow tables, by patching names inside it only."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUPS_IN_FLIGHT = 16
_DECODING_THREADS = 4


class _LegacyPiece:
    """Replaces pyarrow's removed ParquetDatasetPiece: a file, or one row group of it."""

    def __init__(
        self, path: str, open_file_func: Callable[[str], Any], row_group: int | None = None, partition_keys: Any = ()
    ) -> None:
        self.path, self.row_group, self.partition_keys = path, row_group, partition_keys
        self._open_file = open_file_func

    def get_metadata(self) -> pq.FileMetaData:
        with self._open_file(self.path) as file:
            return pq.read_metadata(file)

    def read(self, columns: set[str], partitions: Any = None) -> pa.Table:
        with self._open_file(self.path) as file:
            return pq.ParquetFile(file).read_row_group(self.row_group, sorted(columns), use_threads=False)


class _LegacyDataset:
    """Replaces pyarrow's removed legacy ParquetDataset, for a list of percent-encoded file paths."""

    metadata = common_metadata = partitions = None

    def __init__(self, paths: list[str], filesystem: Any, **_: Any) -> None:
        self.paths, self.fs = list(map(unquote, paths)), filesystem
        self.pieces = [_LegacyPiece(path, filesystem.open) for path in self.paths]


class _LegacyNumpy:
    """NumPy, with the aliases that version 2 removed."""

    unicode_, string_ = np.str_, np.bytes_

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def _create_stub_module(name: str, *class_names: str) -> ModuleType:
    module = ModuleType(name)
    for class_name in class_names:
        setattr(module, class_name, type(class_name, (), {}))
    return module


def _import_petastorm() -> Any:
    stub_modules = [
        _create_stub_module("pyarrow.filesystem", "LocalFileSystem"),
        _create_stub_module("petastorm.hdfs.namenode", "HdfsNamenodeResolver", "HdfsConnector"),
    ]
    sys.modules.update({module.__name__: module for module in stub_modules})
    try:
        petastorm = import_module("petastorm")
    finally:
        for module in stub_modules:
            del sys.modules[module.__name__]
    parquet = SimpleNamespace(ParquetDataset=_LegacyDataset, ParquetDatasetPiece=_LegacyPiece)
    for name in ("reader", "arrow_reader_worker", "etl.dataset_metadata"):
        vars(import_module(f"petastorm.{name}"))["pq"] = parquet
    for name in ("unischema", "arrow_reader_worker"):
        vars(import_module(f"petastorm.{name}"))["np"] = _LegacyNumpy()
    _patch_thread_pool()
    _patch_results_reader()
    # Petastorm schedules row groups every 10 ms, so its default of 3 at a time limits the throughput.
    vars(import_module("petastorm.reader"))["_VENTILATE_EXTRA_ROWGROUPS"] = ROW_GROUPS_IN_FLIGHT
    return petastorm


def _patch_thread_pool() -> None:
    thread_pool = import_module("petastorm.workers_pool.thread_pool")

    class ThreadPool(thread_pool.ThreadPool):  # type: ignore[name-defined]
        def get_results(self) -> Any:
            while True:
                try:
                    return super().get_results()
                except thread_pool.EmptyResultError:
                    # Race: Petastorm checks for pending items before it checks that the ventilator has finished,
                    # so it drops an item that is submitted between the two checks.
                    if self._ventilated_items == self._ventilated_items_processed:
                        raise

        def join(self) -> None:
            super().join()
            for thread in self._workers:  # Petastorm calls this hook only in its process pool
                thread._worker_impl.shutdown()

    vars(import_module("petastorm.reader"))["ThreadPool"] = ThreadPool


def _patch_results_reader() -> None:
    """Skip Petastorm's conversion of each row group to fixed-width NumPy strings, which holds the GIL."""
    worker_module, workers_pool = (
        import_module("petastorm.arrow_reader_worker"),
        import_module("petastorm.workers_pool"),
    )

    class TableReader:
        batched_output = True

        def read_next(self, pool: Any, *_: Any) -> pa.Table:
            try:
                return pool.get_results().result()
            except workers_pool.EmptyResultError:
                raise StopIteration from None

    class TableWorker(worker_module.ArrowReaderWorker):  # type: ignore[name-defined]
        """Publishes futures, so that row groups are decoded in parallel but keep the order of a single worker."""

        new_results_queue_reader = TableReader

        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            self._decoders = ThreadPoolExecutor(_DECODING_THREADS)

        def _load_rows(self, *arguments: Any) -> Future[pa.Table]:
            return self._decoders.submit(super()._load_rows, *arguments)

        def shutdown(self) -> None:
            self._decoders.shutdown(cancel_futures=True)

    vars(import_module("petastorm.reader"))["ArrowReaderWorker"] = TableWorker


make_batch_reader = _import_petastorm().make_batch_reader
