"""Collects what the report shows. It reads only the store's small files, so it needs no Spark."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from qtag.jobs.storage.integrity import read_optional_json, read_optional_table
from qtag.jobs.storage.registry import ModelSummary, Registry
from qtag.jobs.storage.store import Store
from qtag.jobs.storage.titles import read_titles
from qtag.model.data.dataset import DATASET_MANIFEST
from qtag.model.release import read_release_catalogue
from qtag.model.runtime import files
from qtag.model.taggers import get_tagger_class
from qtag.model.taggers.base import TrainingHistory
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.trained_model import read_model_tags
from qtag.schemas.manifest import ModelManifest
from qtag.schemas.tables import METRICS

type Document = dict[str, Any]

_MAX_NIGHTS = 400


@dataclass(frozen=True)
class ReportData:
    """The template's variables."""

    manifest: ModelManifest
    is_live: bool
    is_synthetic: bool
    test: Document | None  # the result of `evaluate`
    verdict: Document | None  # the result of the `promote` that made this model live
    nights: list[Document]  # one METRICS row for each date, oldest first
    statistics: Document | None
    histories: dict[str, TrainingHistory]
    versions: list[ModelSummary]
    comparison: list[Document]
    tag_browser: Document


def _read_optional_rows(uri: str) -> list[Document]:
    return table.to_pylist() if (table := read_optional_table(uri)) else []


def _read_nights(store: Store, version: str) -> list[Document]:
    """Of several models' rows for one date, keep that of the model that was live, whose alarms were recorded."""
    names = files.list_names(store.nightly_metrics)[-_MAX_NIGHTS:]
    nights: dict[date, Document] = {}
    for row in (*_read_optional_rows(store.nightly_metrics / name) for name in names):
        if row["date"] in nights:
            record = read_optional_json(store.get_alarms_file(row["date"]))
            if row["model_version"] != (record["model_version"] if record else version):
                continue
        nights[row["date"]] = dict.fromkeys(METRICS.names) | row  # format 1 has fewer columns
    return list(nights.values())


def _build_tag_browser(store: Store, version: str, catalogue: Catalogue, trained_tags: list[Document]) -> Document:
    """Tags are lists, and are referred to by index, which keeps the page small."""
    paths, index_by_id = store.get_evaluation_paths(version), catalogue.index_by_id
    metrics = {row["tag_id"]: row for row in _read_optional_rows(paths.tags)}
    label_counts = {row["tag_id"]: row["training_questions"] for row in trained_tags}
    attention = {
        (row["tag_id"], row["source_id"]): round(row["weight"], 2) for row in _read_optional_rows(paths.attention)
    }
    tags: list[list[Any] | None] = []
    for tag, parents, is_active in zip(catalogue.tags, catalogue.graph.parents, catalogue.active, strict=True):
        tag_metrics = metrics.get(tag.tag_id, {})
        counts = [tag_metrics.get(key, 0) for key in ("labels", "hits_at_5", "accepted", "accepted_hits")]
        edges = [[parent, attention.get((tag.tag_id, catalogue.ids[parent]))] for parent in parents]
        tags.append([tag.name, tag.tag_id, label_counts.get(tag.tag_id, 0), *counts, edges] if is_active else None)

    def to_indices(tag_ids: list[str]) -> list[int]:
        return [index_by_id[tag_id] for tag_id in tag_ids if tag_id in index_by_id]

    cases = [case for case in read_optional_json(paths.cases) or [] if "question_id" in case]  # format 1 lacks it
    titles = read_titles(store, [case["question_id"] for case in cases])
    examples = [
        [titles[case["question_id"]], to_indices(case["labels"]), to_indices(case["predicted"])]
        for case in cases
        if case["question_id"] in titles
    ]
    return {"tags": tags, "cases": examples}


def _find_promotion(store: Store, version: str) -> Document | None:
    for result in store.iter_run_results("promote"):
        if result["candidate"] == version and result["promoted"] and result["previous"] != version:
            return result
    return None


def collect_report_data(store: Store, registry: Registry) -> ReportData:
    """Describe the live model or, before the first promotion, the newest one."""
    live = registry.get_live_release() if registry.get_live_version() else None
    version = live.model_version if live else registry.resolve_version(None)
    manifest, trained_tags = (
        store.read_model_manifest(version),
        read_model_tags(store.models / version),
    )
    catalogue = read_release_catalogue(store, live) if live else Catalogue.from_table(trained_tags)
    dataset_version = store.read_latest(store.datasets) or manifest.dataset
    dataset_manifest = read_optional_json(store.datasets / dataset_version / DATASET_MANIFEST)
    comparison = read_optional_json(store.latest_comparison_file)
    return ReportData(
        manifest=manifest,
        is_live=bool(live),
        is_synthetic=files.exists(store.synthetic_input),
        test=read_optional_json(store.get_evaluation_paths(version).metrics),
        verdict=_find_promotion(store, version),
        nights=_read_nights(store, version),
        statistics=dataset_manifest and dataset_manifest["statistics"],
        histories=get_tagger_class(manifest.model).get_training_histories(manifest.model, manifest.tagger),
        versions=registry.list_models()[::-1],
        comparison=comparison["tables"]["Models"] if comparison else [],
        tag_browser=_build_tag_browser(store, version, catalogue, trained_tags.to_pylist()),
    )
