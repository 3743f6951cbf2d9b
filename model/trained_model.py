"""A model directory: the manifest, the feature context, the tagger's arrays and the validation ranking."""

import hashlib
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import pyarrow as pa

from qtag.model.data.feature_context import FeatureContext
from qtag.model.evaluation.validation import ValidationRanking
from qtag.model.runtime import files
from qtag.model.taggers import get_tagger_class
from qtag.model.taggers.base import State, Tagger
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.errors import DamagedFileError
from qtag.schemas.manifest import ModelManifest

MODEL_MANIFEST = "manifest.json"
_ARRAYS_FILE = "model.safetensors"
_VALIDATION_FILE = "validation.safetensors"
_REMEDY = "Restore it from a backup, or replace the model with `qtag train` and `qtag promote`."


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=256)
def _hash_file_version(path: Path, size: int, mtime_ns: int) -> str:
    """Hash a file once. `size` and `mtime_ns` are part of the cache key, so a modified file is hashed again."""
    return _hash_file(path)


def _verify_files(local_directory: str, checksums: Iterable[tuple[str, str]], source_directory: str) -> None:
    """Raise QtagError, naming the file in `source_directory`, unless each (name, SHA-256) matches."""
    for name, expected in checksums:
        path = Path(local_directory, name)
        status = path.stat() if path.is_file() else None
        if status is None or _hash_file_version(path, status.st_size, status.st_mtime_ns) != expected:
            raise DamagedFileError(f"{source_directory}/{name} is missing, truncated or altered. {_REMEDY}")


@cache
def _download_model(directory: str, version: str, checksums: tuple[tuple[str, str], ...]) -> str:
    """Download a remote model once. `version` and `checksums` are part of the cache key, so a replaced one is fetched."""
    filesystem, path = files.get_filesystem(directory)
    local_directory = files.create_temporary_directory()
    for name in {MODEL_MANIFEST, *dict(checksums)} & set(files.list_names(directory)):
        filesystem.get_file(f"{path}/{name}", f"{local_directory}/{name}")
    _verify_files(local_directory, checksums, directory)  # raising here keeps a corrupt download out of the cache
    return local_directory


def read_manifest(directory: str) -> ModelManifest:
    """Read the manifest of the model in `directory`. Raise QtagError if it is missing or corrupt."""
    uri = f"{directory}/{MODEL_MANIFEST}"
    if not files.exists(uri):
        raise DamagedFileError(
            f"{directory} has no {MODEL_MANIFEST}, so it is not a model directory, or it is damaged. {_REMEDY}"
        )
    return ModelManifest.from_json(files.read_bytes(uri), uri, _REMEDY)


def fetch_verified_model(directory: str) -> str:
    """Return a local directory that contains the model, after verifying each file against the manifest's checksum."""
    manifest = read_manifest(directory)
    checksums = tuple(manifest.files.items())
    uri = files.to_absolute_uri(directory)
    local_directory = uri if files.is_local(uri) else _download_model(uri, manifest.version, checksums)
    _verify_files(local_directory, checksums, directory)
    return local_directory


def read_model_tags(directory: str) -> pa.Table:
    """Return a model's tags with their `training_questions`, without reading its other files."""
    try:
        return files.read_table(f"{directory}/tags.parquet")
    except (FileNotFoundError, pa.ArrowInvalid):
        raise DamagedFileError(f"{directory}/tags.parquet is missing or truncated. {_REMEDY}") from None


@dataclass
class TrainedModel:
    manifest: ModelManifest
    tagger: Tagger
    validation: ValidationRanking | None = None  # None for format 1, and for a model that was not calibrated

    @staticmethod
    def open(directory: str, current_catalogue: Catalogue | None = None) -> "TrainedModel":
        """Verify and load a model. With `current_catalogue`, it uses those tags instead of its training tags."""
        local_directory = fetch_verified_model(directory)
        manifest = read_manifest(local_directory)
        context = FeatureContext.load(local_directory, manifest.text)
        if current_catalogue:
            context = context.with_catalogue(current_catalogue)
        state = State(manifest.tagger, files.map_arrays(f"{local_directory}/{_ARRAYS_FILE}"))
        validation = None
        if _VALIDATION_FILE in manifest.files:
            validation = ValidationRanking.from_arrays(files.map_arrays(f"{local_directory}/{_VALIDATION_FILE}"))
        return TrainedModel(manifest, get_tagger_class(manifest.model)(context, state), validation)

    def save(self, directory: str) -> None:
        """Write the model. The manifest is written last, so an interrupted save does not leave a loadable model."""
        with tempfile.TemporaryDirectory() as staging_directory:
            self.tagger.context.save(staging_directory)
            files.write_arrays(f"{staging_directory}/{_ARRAYS_FILE}", self.tagger.state.arrays)
            if self.validation:
                files.write_arrays(f"{staging_directory}/{_VALIDATION_FILE}", self.validation.to_arrays())
            for path in sorted(Path(staging_directory).iterdir()):
                self.manifest.files[path.name] = _hash_file(path)
                files.write_bytes(f"{directory}/{path.name}", path.read_bytes())
        files.write_bytes(f"{directory}/{MODEL_MANIFEST}", self.manifest.to_json())
