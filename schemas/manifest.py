"""The JSON records that describe a dataset, a model and a release."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from qtag.schemas.errors import DamagedFileError, QtagError
from qtag.schemas.settings import ScoringSettings, TextSettings

FORMAT_VERSION = 2


def compute_digest(value: Any) -> str:
    """Return a 12-character hash of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class Record(BaseModel):
    """A JSON document with a format version and a checksum."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())

    format_version: int = FORMAT_VERSION

    def to_json(self) -> bytes:
        """Serialize the record with its checksum."""
        fields = self.model_dump(mode="json") | {"format_version": FORMAT_VERSION}
        return json.dumps({**fields, "checksum": compute_digest(fields)}, indent=1, ensure_ascii=False).encode()

    @classmethod
    def from_json(cls, content: bytes, source: str, remedy: str = "Restore it from a backup.") -> Self:
        """Parse and verify `content`. Raise QtagError, naming `source`, if it is corrupt or has a newer format."""
        corruption_error = DamagedFileError(f"{source} is truncated or was altered. {remedy}")
        try:
            fields = json.loads(content)
            version, checksum = int(fields["format_version"]), fields.pop("checksum", None)
        except (ValueError, KeyError, TypeError):
            raise corruption_error from None
        if version > FORMAT_VERSION:
            raise QtagError(
                f"{source} has format_version {version}; the maximum supported is {FORMAT_VERSION}. Upgrade qtag."
            )
        if checksum != compute_digest(fields):
            raise corruption_error
        try:
            return cls.model_validate(fields)
        except ValidationError:
            raise corruption_error from None


class Shard(BaseModel):
    file: str
    row_groups: list[int]  # the row count of each


class DatasetManifest(Record):
    version: str
    data_version: dict[str, int]
    text: TextSettings
    settings: dict[str, Any]
    shards: dict[str, list[Shard]]
    statistics: dict[str, Any]


class Calibration(BaseModel):
    """Platt scaling parameters, and the default threshold for `accepted`."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.3
    # (threshold, precision, fraction of questions with an accepted tag) on validation, by ascending threshold
    curve: list[tuple[float, float, float]] = []
    questions: int | None = None  # how many validation questions it was fitted on; format 1 lacks it


class ModelManifest(Record):
    version: str
    model: str
    created_at: str
    dataset: str
    data_version: dict[str, int]
    # The training datasets of this model, and of the models that it was warm-started from.
    seen_datasets: list[str]
    seed: int
    text: TextSettings
    settings: dict[str, Any]
    training_questions: int
    training_seconds: float
    tagger: dict[str, Any]
    calibration: Calibration
    validation: dict[str, float]
    notes: list[str]
    files: dict[str, str] = {}  # file name -> SHA-256


class Release(BaseModel):
    """A model version, with the digest of the catalogue and the scoring settings that it runs with."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())

    model_version: str
    catalogue: str
    scoring: ScoringSettings

    @property
    def scoring_key(self) -> str:
        """A hash of the fields whose change invalidates every stored prediction."""
        scoring = self.scoring
        return compute_digest([self.model_version, scoring.top_k, scoring.min_score, sorted(scoring.blocked_tags)])


class RegistryRecord(Record):
    """The live release, the model versions that were live `earlier`, and those that a rollback has `barred`."""

    live: Release | None = None
    earlier: list[str] = []
    barred: list[str] = []
    # True until a rollback has published its predictions, so that a retry does not roll back twice.
    rolling_back: bool = False
