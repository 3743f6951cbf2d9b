"""Looks up current titles without Spark, so that no other record has to keep a copy of a question's text."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from qtag.jobs.storage.delta_log import read_table_version
from qtag.jobs.storage.integrity import find_damaged_file, read_inventory
from qtag.model.runtime import files
from qtag.model.store_layout import StoreLayout

_MAX_TITLE_CHARS = 120


def read_titles(store: StoreLayout, question_ids: Collection[str]) -> dict[str, str]:
    """Return the start of each question's title, or else of its description. Deleted questions are omitted.

    The result is empty if the table's inventory does not describe its latest version.
    """
    directory = store.tables / "questions"
    inventory = read_inventory(directory)
    if not inventory or inventory["version"] != read_table_version(directory) or find_damaged_file(directory):
        return {}
    filesystem, root = files.get_filesystem(directory)
    paths = [f"{root}/{path}" for path in inventory["sizes"] if path.endswith(".parquet") and "/" not in path]
    if not paths or not question_ids:
        return {}
    dataset = ds.dataset(paths, format="parquet", filesystem=filesystem)

    def read_column(name: str, ids: Collection[str]) -> dict[str, str]:
        is_selected = pc.field("question_id").isin(pa.array(ids, pa.string())) & ~pc.field("deleted")
        rows = dataset.to_table(["question_id", name], is_selected).to_pylist() if ids else []
        return {row["question_id"]: (row[name] or "")[:_MAX_TITLE_CHARS] for row in rows}

    titles = read_column("title", list(question_ids))
    return titles | read_column("description", [question_id for question_id, title in titles.items() if not title])
