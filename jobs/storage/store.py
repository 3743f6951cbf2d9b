"""Reads and writes a store's small records. A derived record that is damaged is rebuilt."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from qtag.jobs.storage.integrity import check_intact, find_damaged_file, read_optional_json, read_optional_table
from qtag.jobs.storage.migration import migrate_format_1
from qtag.model.data.dataset import DATASET_MANIFEST, Dataset
from qtag.model.runtime import files
from qtag.model.store_layout import EXPORT_RECORD, StoreLayout, StorePath
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.trained_model import MODEL_MANIFEST, read_manifest
from qtag.schemas.errors import DamagedFileError, QtagError
from qtag.schemas.manifest import FORMAT_VERSION, ModelManifest, Record
from qtag.schemas.versions import generate_version, is_version


def list_versions(directory: StorePath) -> list[str]:
    """Return the entries that qtag named, oldest first. Anything else belongs to the user."""
    return list(filter(is_version, files.list_names(directory)))


class Store(StoreLayout):
    def __init__(self, uri: str) -> None:
        if not files.is_local(uri) and glob.has_magic(uri):  # fsspec would remove every match of such a path
            raise QtagError(
                f"--store {files.redact_uri(uri)} contains *, ? or [, which only a local path may. Rename it."
            )
        try:
            super().__init__(uri)
            self.exists = self.is_store()
        except (ImportError, ValueError) as error:
            raise QtagError(f'Cannot open the store {uri}: {error}. S3 needs `pip install ".[s3]"`.') from None
        self._format_version: int | None = None
        with suppress(FileNotFoundError, NotADirectoryError, DamagedFileError):  # a newer format is refused here
            self._format_version = Record.from_json(files.read_bytes(self.marker_file), self.marker_file).format_version

    def create_or_upgrade(self) -> None:
        """Prepare for writing: create the store, migrate it from an older format, or rewrite a damaged marker."""
        if self._format_version != FORMAT_VERSION:
            if self.exists:
                migrate_format_1(self)
            files.write_bytes(self.marker_file, Record().to_json())
            self.exists, self._format_version = True, FORMAT_VERSION

    def check_exists(self) -> None:
        if not self.exists:
            raise QtagError(f"{self.uri} is not a qtag store. Check --store, or create one with `qtag ingest`.")

    def read_pointer(self, directory: StorePath) -> str | None:
        """Return the version in the LATEST file of `datasets` or `exports`, or None if it is missing or truncated."""
        pointer = self.get_latest_pointer(directory)
        version = files.read_bytes(pointer).decode(errors="replace").strip() if files.exists(pointer) else ""
        return version if is_version(version) else None

    def read_latest(self, directory: StorePath) -> str | None:
        """Return the latest version in `datasets` or `exports`: the pointer's, or else the newest complete one."""
        if version := self.read_pointer(directory):
            return version
        record = EXPORT_RECORD if directory == self.exports else DATASET_MANIFEST
        return max((name for name in list_versions(directory) if files.exists(directory / name / record)), default=None)

    def write_latest(self, directory: StorePath, version: str) -> None:
        files.write_bytes(self.get_latest_pointer(directory), version.encode())

    def open_latest_dataset(self) -> Dataset:
        """Raise DamagedFileError if a file of the dataset is missing or truncated."""
        if not (version := self.read_latest(self.datasets)):
            raise QtagError(f"{self.uri} has no dataset. Run `qtag prepare`.")
        for directory in (self.datasets / version, self.seen_keys / version):
            check_intact(directory, "Run `qtag prepare`, which builds a new dataset.")
        return Dataset.open(self.datasets / version)

    def find_seen_keys(self, dataset_version: str) -> StorePath | None:
        """Return an intact record of a dataset's questions: the store's own, or a copy inside a model."""
        copies = (self.get_model_seen_keys(version) for version in files.list_names(self.models))
        directories = (parent / dataset_version for parent in (self.seen_keys, *copies))
        return next((path for path in directories if files.exists(path) and not find_damaged_file(path)), None)

    def copy_seen_keys(self, manifest: ModelManifest) -> None:
        """Copy into a model's directory the records of the questions that it was fitted on."""
        filesystem, _ = files.get_filesystem(self.uri)
        for version in manifest.seen_datasets:
            if source := self.find_seen_keys(version):
                target = self.get_model_seen_keys(manifest.version) / version
                for path in filesystem.find(source):  # `copy` would expand `[` and `?` in the store's path
                    files.write_bytes(target / path.rpartition("/")[2], filesystem.cat_file(path))

    def list_model_versions(self) -> list[str]:
        """Return the complete models, oldest first."""
        return [name for name in files.list_names(self.models) if files.exists(self.models / name / MODEL_MANIFEST)]

    def read_model_manifest(self, version: str) -> ModelManifest:
        return read_manifest(self.models / version)

    def read_model_manifests(self) -> dict[str, ModelManifest | None]:
        """Return each model's manifest by version, oldest first, with None for a damaged one."""
        manifests: dict[str, ModelManifest | None] = dict.fromkeys(self.list_model_versions())
        for version in manifests:
            with suppress(DamagedFileError):
                manifests[version] = self.read_model_manifest(version)
        return manifests

    def save_catalogue(self, catalogue: Catalogue) -> str:
        """Save an immutable copy of the tags that opens without Spark, and return its digest."""
        if read_optional_table(uri := self.get_catalogue_file(catalogue.digest)) is None:
            files.write_table(uri, catalogue.to_table())
        return catalogue.digest

    def write_run_record(self, job_name: str, record: dict[str, Any]) -> None:
        files.write_json(self.get_run_record_file(job_name, generate_version()), {"job": job_name, **record})

    def iter_run_results(self, job_name: str) -> Iterator[dict[str, Any]]:
        """Yield the results of a job's completed runs, newest first."""
        for name in reversed(files.list_names(self.runs / job_name)):
            if record := read_optional_json(self.runs / job_name / name):
                yield record["result"]
