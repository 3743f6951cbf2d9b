"""Which release is live. Every transition between releases is a method of `Registry`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from qtag.jobs.storage.integrity import read_optional_json
from qtag.jobs.storage.store import Store
from qtag.model.predictor import Predictor
from qtag.model.release import read_live_release, read_registry
from qtag.model.runtime import files
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.trained_model import TrainedModel, fetch_verified_model
from qtag.schemas.errors import DamagedFileError, QtagError
from qtag.schemas.manifest import RegistryRecord, Release
from qtag.schemas.settings import ScoringSettings


@dataclass(frozen=True)
class VerifiedRelease:
    """A release that has been opened, so that a damaged model or an invalid setting never goes live."""

    release: Release
    catalogue: Catalogue
    predictor: Predictor


@dataclass(frozen=True)
class ModelSummary:
    model_version: str
    status: str  # live, earlier, barred or candidate
    model: str = "damaged"
    data_version: dict[str, int] | None = None  # the version of each Delta table
    training_questions: int | None = None
    training_seconds: float | None = None
    validation_f_rank: float | None = None
    test_f_rank: float | None = None


def _replace_names_with_ids(scoring: ScoringSettings, catalogue: Catalogue) -> ScoringSettings:
    """A setting that refers to a tag by id still applies after the tag is renamed."""

    def find_ids(names: Collection[str], key: str) -> list[str]:
        return list(dict.fromkeys(catalogue.ids[tag] for tag in catalogue.find_tags(list(names), f"scoring.{key}")))

    values: dict[str, Any] = {
        key: find_ids(getattr(scoring, key), key) for key in ("blocked_tags", "suggest_only_tags")
    }
    values["tag_thresholds"] = {
        tag_id: value for name, value in scoring.tag_thresholds.items() for tag_id in find_ids([name], "tag_thresholds")
    }
    return scoring.model_copy(update={key: value for key, value in values.items() if getattr(scoring, key)})


class Registry:
    """A caller of a method that writes must hold the release lease."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def _read(self) -> RegistryRecord:
        return read_registry(self._store)

    def _write(self, record: RegistryRecord) -> None:
        for uri in (self._store.registry_file, self._store.registry_backup_file):
            files.write_bytes(uri, record.to_json())

    def recover(self) -> None:
        """Replace a missing or damaged registry with its backup or, without one, with an empty registry."""
        try:
            self._read()
        except DamagedFileError:
            record, backup_file = RegistryRecord(), self._store.registry_backup_file
            with suppress(FileNotFoundError, DamagedFileError):
                record = RegistryRecord.from_json(files.read_bytes(backup_file), backup_file)
            self._write(record)

    def get_live_version(self) -> str | None:
        return live.model_version if (live := self._read().live) else None

    def get_live_release(self, overrides: ScoringSettings | None = None) -> Release:
        """Return the live release, with the explicitly set `overrides` applied."""
        live = read_live_release(self._store)
        return live.model_copy(update={"scoring": live.scoring.merge_explicit(overrides)}) if overrides else live

    def is_barred(self, version: str) -> bool:
        return version in self._read().barred

    def resolve_version(self, name: str | None) -> str:
        """Return the model version for `name`: a version, `live`, or `latest`, which is also what None means."""
        if name == "live":
            return self.get_live_release().model_version
        if not (versions := self._store.list_model_versions()):
            raise QtagError(f"{self._store.uri} has no model yet. Run `qtag train`.")
        if name in (None, "latest"):
            return versions[-1]
        if name not in versions:
            raise QtagError(f"{self._store.uri} has no model version {name!r}. `qtag models` lists them.")
        return name

    def list_models(self) -> list[ModelSummary]:
        """Return every complete model with its status, oldest first."""
        record, summaries = self._read(), []
        statuses = dict.fromkeys(record.earlier, "earlier") | dict.fromkeys(record.barred, "barred")
        if record.live:
            statuses[record.live.model_version] = "live"
        for version, manifest in self._store.read_model_manifests().items():
            summary = ModelSummary(version, statuses.get(version, "candidate"))
            if manifest:
                test_metrics = read_optional_json(self._store.get_evaluation_paths(version).metrics) or {}
                summary = replace(
                    summary,
                    **manifest.model_dump(include={"model", "data_version", "training_questions", "training_seconds"}),
                    validation_f_rank=manifest.validation.get("f_rank"),
                    test_f_rank=test_metrics.get("f_rank"),
                )
            summaries.append(summary)
        return summaries

    def is_intact(self, version: str) -> bool:
        """Return whether every file of a model matches its checksum."""
        with suppress(DamagedFileError):
            return bool(fetch_verified_model(self._store.models / version))
        return False

    def get_scoring_settings(self, catalogue: Catalogue, overrides: ScoringSettings) -> ScoringSettings:
        """Return the live scoring settings, except for the explicitly set `overrides`, with tags as ids."""
        scoring = live.scoring if (live := self._read().live) else ScoringSettings()
        # A name that the overrides replace need not resolve any more.
        scoring = scoring.merge_explicit(_replace_names_with_ids(overrides, catalogue))
        return _replace_names_with_ids(scoring, catalogue)

    def build_release(self, version: str, catalogue: Catalogue, overrides: ScoringSettings) -> VerifiedRelease:
        """Open `version` with the settings of `get_scoring_settings`. The registry does not change."""
        scoring = self.get_scoring_settings(catalogue, overrides)
        predictor = Predictor(TrainedModel.open(self._store.models / version, catalogue), scoring)
        release = Release(model_version=version, catalogue=self._store.save_catalogue(catalogue), scoring=scoring)
        return VerifiedRelease(release, catalogue, predictor)

    def promote(self, candidate: VerifiedRelease) -> None:
        """Make `candidate` live, and keep the previous model as the rollback target."""
        record, version = self._read(), candidate.release.model_version
        if record.live and record.live.model_version == version:
            return
        history = record.earlier
        if record.live and self.is_intact(record.live.model_version):
            history = [*history, record.live.model_version]
        record.earlier = [earlier for earlier in history if earlier != version]
        record.barred = [barred for barred in record.barred if barred != version]
        record.live, record.rolling_back = candidate.release, False
        self._write(record)

    def get_rollback_target(self) -> str:
        """Return the version that a rollback makes live. An interrupted rollback keeps its target."""
        record = self._read()
        if not record.live or not (record.earlier or record.rolling_back):
            raise QtagError(f"{self._store.uri} has no earlier live model. `qtag models` lists the versions.")
        return record.live.model_version if record.rolling_back else record.earlier[-1]

    def begin_rollback(self, catalogue: Catalogue, overrides: ScoringSettings) -> tuple[str, VerifiedRelease]:
        """Bar the live model and make the previous one live, or resume an interrupted rollback.

        Return the barred version and the release to publish. `finish_rollback` completes it.
        """
        record, target = self._read(), self.build_release(self.get_rollback_target(), catalogue, overrides)
        target.predictor.require_threshold()  # publishing would refuse it only after the switch
        if record.live and not record.rolling_back:
            record.earlier.pop()
            record.barred.append(record.live.model_version)
            record.live, record.rolling_back = target.release, True
            self._write(record)
        return record.barred[-1], target

    def mark_published(self, published: VerifiedRelease) -> None:
        """Record that the export now reflects `published`."""
        record = self._read()
        record.live = published.release
        self._write(record)

    def finish_rollback(self) -> None:
        """Only `rollback` clears this state, so that its retry never goes back twice, even after a `tag`."""
        record = self._read()
        record.rolling_back = False
        self._write(record)

    def list_required_versions(self) -> set[str]:
        """Return the models that retention must keep: the live one and the rollback target."""
        record = self._read()
        return {*record.earlier[-1:], *([record.live.model_version] if record.live else [])}

    def forget_versions(self, versions: Collection[str]) -> None:
        """Drop models that are about to be removed from the rollback history."""
        record = self._read()
        record.earlier = [version for version in record.earlier if version not in versions]
        self._write(record)
