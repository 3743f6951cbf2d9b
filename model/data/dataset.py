"""A prepared dataset: Parquet shards of tokenized questions, and the feature context that produced them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime import files
from qtag.model.runtime.arrays import Array
from qtag.model.text.batch import Batch
from qtag.schemas.errors import DamagedFileError
from qtag.schemas.manifest import DatasetManifest
from qtag.schemas.tables import EXAMPLES

# A split of training questions whose `given_labels` are the tags that moderators rejected.
REJECTIONS = "rejections"
DATASET_MANIFEST = "dataset.json"
VECTORS_FILE = "vectors.safetensors"
MAX_VALIDATION_ROWS = 20_000
_FOLD_BUCKET_COUNT = 10_000


class Examples(NamedTuple):
    """Labelled questions in memory."""

    batch: Batch
    labels: Ragged  # with paths completed
    given_labels: Ragged  # without path completion
    keys: Array  # a hash of each question

    @staticmethod
    def from_table(table: pa.Table) -> "Examples":
        columns = table.to_pydict()
        batch = Batch(columns["title_tokens"], columns["description_tokens"], columns.get("text", ()))
        return Examples(
            batch,
            Ragged.from_packed(columns["labels"]),
            Ragged.from_packed(columns["given_labels"]),
            table["key"].to_numpy(),
        )


class Fold(NamedTuple):
    """The training rows whose key, mapped to [0, 1), is in [start, end)."""

    start: float
    end: float

    def contains(self, keys: Array) -> Array:
        """Return whether each key belongs to this fold."""
        position = keys % _FOLD_BUCKET_COUNT / _FOLD_BUCKET_COUNT
        return (self.start <= position) & (position < self.end)


# These caches are outside Dataset, so that they are not pickled with it, and all its copies in a process share them.
@lru_cache(maxsize=16)
def _parse_manifest(directory: str, manifest_json: bytes) -> DatasetManifest:
    return DatasetManifest.from_json(manifest_json, f"{directory}/{DATASET_MANIFEST}", "Run `qtag prepare`.")


@lru_cache(maxsize=2)
def _load_context(directory: str, manifest_json: bytes) -> FeatureContext:
    return FeatureContext.load(directory, _parse_manifest(directory, manifest_json).text)


@dataclass(frozen=True)
class Dataset:
    """A handle to a prepared dataset. It is cheap to pickle, and each task reads only the files that it needs."""

    directory: str
    manifest_json: bytes
    excluded_fold: Fold | None = None

    @staticmethod
    def open(directory: str) -> "Dataset":
        """Open the dataset in `directory`. Raise QtagError if it has no manifest."""
        manifest_uri = f"{directory}/{DATASET_MANIFEST}"
        if not files.exists(manifest_uri):
            raise DamagedFileError(
                f"{directory} is not a prepared dataset: it has no {DATASET_MANIFEST}. Run `qtag prepare`."
            )
        return Dataset(files.to_absolute_uri(directory), files.read_bytes(manifest_uri))

    @property
    def manifest(self) -> DatasetManifest:
        """The parsed manifest. It is shared, so callers must not modify it."""
        return _parse_manifest(self.directory, self.manifest_json)

    @property
    def context(self) -> FeatureContext:
        return _load_context(self.directory, self.manifest_json)

    def exclude_fold(self, fold: Fold) -> "Dataset":
        """Return a copy whose `read_shard` omits the rows in `fold`."""
        return replace(self, excluded_fold=fold)

    def list_shards(self, split: str = "train") -> list[str]:
        """Return the URI of each shard of `split`."""
        return [f"{self.directory}/{shard.file}" for shard in self.manifest.shards.get(split, ())]

    def list_row_group_sizes(self, split: str = "train") -> list[int]:
        return list(chain.from_iterable(shard.row_groups for shard in self.manifest.shards[split]))

    def count_rows(self, split: str = "train") -> int:
        """Return the number of rows in `split`, including those in `excluded_fold`."""
        return sum(self.list_row_group_sizes(split))

    def read_word_vectors(self) -> Array:
        """Return the [words, width] vectors, in vocabulary order."""
        return files.read_arrays(f"{self.directory}/{VECTORS_FILE}")["vectors"]

    def read_shard(self, shard: str, fold: Fold | None = None, with_text: bool = False) -> Examples:
        """Read one shard. `fold` restricts its rows, and `with_text` also reads the cleaned text."""
        table = files.read_table(shard, [name for name in EXAMPLES.names if with_text or name != "text"])
        if self.excluded_fold:
            table = table.filter(~self.excluded_fold.contains(table["key"].to_numpy()))
        if fold:
            table = table.filter(fold.contains(table["key"].to_numpy()))
        return Examples.from_table(table)

    def iter_tables(self, split: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield `columns` of each shard of `split`, including the rows in `excluded_fold`."""
        return (files.read_table(shard, list(columns)) for shard in self.list_shards(split))

    def read_validation(self) -> Examples:
        """Read the validation split, up to MAX_VALIDATION_ROWS rows."""
        tables = [EXAMPLES.empty_table()]
        for table in self.iter_tables("validation", EXAMPLES.names):
            tables.append(table.cast(EXAMPLES))
            if sum(map(len, tables)) >= MAX_VALIDATION_ROWS:
                break
        return Examples.from_table(pa.concat_tables(tables).slice(0, MAX_VALIDATION_ROWS))
