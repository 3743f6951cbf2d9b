"""Migrates a store from format 1. Each step is idempotent. Delta tables gain their new columns on their next write."""

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from qtag.jobs.storage.integrity import read_optional_json, read_optional_table
from qtag.model.runtime import files
from qtag.model.store_layout import StoreLayout
from qtag.schemas.tables import METRICS
from qtag.schemas.versions import is_version

_TITLE_CHARS = 120  # of the titles in format 1's cases


def _find_question_ids(store: StoreLayout, titles: list[str]) -> dict[str, str]:
    """Return the id of each shortened title that the newest export contains."""
    id_by_title: dict[str, str] = {}
    for export_id in list(filter(is_version, files.list_names(store.exports)))[-1:]:
        directory = store.exports / export_id / "questions"
        for table in filter(None, (read_optional_table(directory / name) for name in files.list_names(directory))):
            shortened = pc.utf8_slice_codeunits(table["title"], 0, _TITLE_CHARS)
            is_match = pc.is_in(shortened, pa.array(titles, pa.string()))
            matches = (column.filter(is_match).to_pylist() for column in (shortened, table["question_id"]))
            id_by_title.update(zip(*matches, strict=True))
    return id_by_title


def _replace_titles_in_evaluations(store: StoreLayout) -> None:
    for version in files.list_names(store.evaluations):
        uri = store.get_evaluation_paths(version).cases
        if (cases := read_optional_json(uri)) and "title" in cases[0]:
            id_by_title = _find_question_ids(store, [case["title"] for case in cases])
            for case in cases:
                case["question_id"] = id_by_title.get(case.pop("title"))
            files.write_json(uri, [case for case in cases if case["question_id"]])


def _remove_questions_from_comparisons(store: StoreLayout) -> None:
    run_files = [store.runs / "compare" / name for name in files.list_names(store.runs / "compare")]
    for uri in (store.latest_comparison_file, *run_files):
        if document := read_optional_json(uri):
            document.get("result", document)["tables"].pop("Cases (PROFIT's Table 7)", None)
            files.write_json(uri, document)


def _add_nightly_metric_columns(store: StoreLayout) -> None:
    for name in files.list_names(store.nightly_metrics):
        if (table := read_optional_table(store.nightly_metrics / name)) and table.schema != METRICS:
            files.write_table(store.nightly_metrics / name, pa.Table.from_pylist(table.to_pylist(), METRICS))


def migrate_format_1(store: StoreLayout) -> None:
    """Format 2 keeps no question text in its JSON records, and has more nightly figures."""
    _replace_titles_in_evaluations(store)
    _remove_questions_from_comparisons(store)
    _add_nightly_metric_columns(store)
