"""Applies the retention policy that `StoreLayout` declares for each artifact.

An entry is removed only if qtag named it, it is older than `retention.hours`, and nothing intact refers to it.
"""

from collections.abc import Collection
from datetime import datetime
from itertools import pairwise

from qtag.jobs.storage.registry import Registry
from qtag.jobs.storage.store import Store, list_versions
from qtag.model.runtime import files
from qtag.model.store_layout import EXPORT_RECORD, Retention, StorePath
from qtag.schemas.tables import EXPORTS
from qtag.schemas.versions import parse_creation_time


def list_older_versions(directory: StorePath, cutoff: datetime, kept: Collection[str | None] = ()) -> list[str]:
    return [name for name in list_versions(directory) if name not in kept and parse_creation_time(name) < cutoff]


def find_expired_exports(store: Store, cutoff: datetime, kept_count: int) -> list[str]:
    """Without an intact LATEST file, nothing proves which exports are in use, so none has expired."""
    if not (latest_id := store.read_pointer(store.exports)) or not files.exists(
        store.exports / latest_id / EXPORT_RECORD
    ):
        return []
    versions = list_versions(store.exports)
    complete = [name for name in versions if name <= latest_id and files.exists(store.exports / name / EXPORT_RECORD)]
    # A complete export's age counts from when the next one replaced it.
    replaced = {old for old, new in pairwise(complete) if parse_creation_time(new) < cutoff} - {*complete[-kept_count:]}
    # An export that has lost its record looks incomplete, so the newest few are kept whatever their state.
    expired = sorted([*replaced, *list_older_versions(store.exports, cutoff, {*complete, *versions[-kept_count:]})])
    return [name for name in expired if set(files.list_names(store.exports / name)) <= {*EXPORTS, EXPORT_RECORD}]


def find_expired_models(store: Store, registry: Registry, cutoff: datetime, kept_count: int) -> list[str]:
    kept = {*registry.list_required_versions(), *store.list_model_versions()[-kept_count:]}
    return list_older_versions(store.models, cutoff, kept)


def find_expired_datasets(store: Store, cutoff: datetime, kept_count: int) -> list[str]:
    kept = {store.read_latest(store.datasets), *list_versions(store.datasets)[-kept_count:]}
    return list_older_versions(store.datasets, cutoff, kept)


def find_expired_seen_keys(store: Store, cutoff: datetime) -> list[str]:
    """A damaged model may refer to any of them, so then none has expired."""
    manifests = store.read_model_manifests()
    if not all(manifests.get(version) for version in list_versions(store.models)):
        return []
    referenced = {*manifest.seen_datasets for manifest in manifests.values() if manifest}
    return list_older_versions(store.seen_keys, cutoff, {*referenced, *list_versions(store.datasets)})


def remove_versions(store: Store, retention: Retention, versions: Collection[str]) -> None:
    """Remove these versions from every artifact that has the policy `retention`."""
    for artifact in store.list_artifacts():
        for version in versions if artifact.retention == retention else ():
            directory = store.uri / artifact.name / version
            if artifact.completion_file:  # first, so that a partly removed directory never counts as complete
                files.remove_path(directory / artifact.completion_file)
            files.remove_path(directory)
