"""Opens a store's release: a model version, the tag catalogue and the scoring settings."""

import pyarrow as pa

from qtag.model.predictor import Predictor
from qtag.model.runtime import files
from qtag.model.store_layout import StoreLayout
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import DamagedFileError, QtagError
from qtag.schemas.manifest import RegistryRecord, Release


def _describe_registry_remedy(store: StoreLayout) -> str:
    if files.exists(store.registry_backup_file):
        return f"Copy {store.registry_backup_file} over it."
    return "Restore it from a backup, or run `qtag promote --force --model-version V` to make a model live again."


def read_registry(store: StoreLayout) -> RegistryRecord:
    """Return the registry, which is empty until the first promotion."""
    uri = store.registry_file
    if files.exists(uri):
        return RegistryRecord.from_json(files.read_bytes(uri), uri, _describe_registry_remedy(store))
    if files.exists(store.registry_backup_file) or files.exists(store.tables / "predictions"):
        raise DamagedFileError(f"{uri} is missing, but a model has been live. {_describe_registry_remedy(store)}")
    return RegistryRecord()


def read_live_release(store: StoreLayout) -> Release:
    if not (release := read_registry(store).live):
        raise QtagError(f"No model is live in {store.uri}. Run `qtag run`, or `qtag train` and then `qtag promote`.")
    return release


def read_release_catalogue(store: StoreLayout, release: Release) -> Catalogue:
    uri = store.get_catalogue_file(release.catalogue)
    try:
        return Catalogue.from_table(files.read_table(uri))
    except (FileNotFoundError, pa.ArrowInvalid):
        raise DamagedFileError(f"{uri} is missing or truncated. Run `qtag tag`, which writes it again.") from None


def open_release(store: StoreLayout, release: Release) -> Predictor:
    model = TrainedModel.open(store.models / release.model_version, read_release_catalogue(store, release))
    return Predictor(model, release.scoring)


def open_predictor(path: str) -> Predictor:
    """Open the live release if `path` is a store, and otherwise the model directory `path`."""
    store = StoreLayout(path)
    if store.is_store():
        return open_release(store, read_live_release(store))
    return Predictor(TrainedModel.open(store.uri))
