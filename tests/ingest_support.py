"""Runs the Spark-free steps of `ingest`: the readers, the tag merger, and the splitting and matching of labels."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from qtag.jobs.ingestion.inputs import Inputs, open_inputs
from qtag.jobs.ingestion.labels import collect_known_labels, detect_separator, find_null_cells, split_labels
from qtag.jobs.ingestion.readers.base import RejectedRow
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.jobs.ingestion.relabeling import UnknownLabelPolicy, resolve_input_labels
from qtag.jobs.ingestion.tag_files import read_tag_files
from qtag.jobs.ingestion.tag_updates import build_catalogue
from qtag.jobs.ingestion.validation import clear_null_text
from qtag.model.taxonomy.catalogue import Catalogue

MISREAD = Path(__file__).parent / "data" / "misread"


class ParsedFiles(NamedTuple):
    rows: list[dict]  # with `tag_ids` as stored, and their names in `tags`
    rejects: list[RejectedRow]
    catalogue: Catalogue

    def get_column(self, name):
        return [row.get(name) for row in self.rows]

    def list_tag_paths(self):
        """Return each tag's name, after the names on the path through its first parents."""

        def format_path(tag):
            parents = [self.catalogue.tags[self.catalogue.index_by_id[key]] for key in tag.parent_ids]
            return f"{format_path(parents[0])} > {tag.name}" if parents else tag.name

        return sorted(map(format_path, self.catalogue.tags))


def parse_files(questions=None, tags=(), stored=(), **options):
    inputs = Inputs([str(questions)] if questions else [], list(map(str, tags)), options=ReadOptions(**options))
    sources = open_inputs(inputs)
    catalogue = build_catalogue(read_tag_files(None, sources.tags, Catalogue(stored)).tags)
    records = [row for group in sources.questions for reader in group for row in reader.read_rows()]
    rows = [row for row in records if not isinstance(row, RejectedRow)]
    cells = {row["tag_ids"].strip(" ") for row in rows if isinstance(row.get("tag_ids"), str)}
    known_labels = collect_known_labels(catalogue)
    separator = inputs.options.label_separator or detect_separator(cells, known_labels, str(questions))
    null_cells = find_null_cells(cells, separator, known_labels)
    for row in rows:
        row |= {name: clear_null_text(name, row[name]).strip() for name in ("title", "description") if name in row}
        if isinstance(cell := row.setdefault("tag_ids", []), str):
            row["tag_ids"] = [] if cell.strip() in null_cells else split_labels(cell, separator)
    label_counts = Counter(label for row in rows for label in row["tag_ids"])
    policy = UnknownLabelPolicy(None if tags else "add", 0.05)
    catalogue, _, stored_by_label, _ = resolve_input_labels(label_counts, catalogue, policy, str(questions))
    names = {tag.tag_id: tag.name for tag in catalogue.tags}
    for row in rows:
        row["tag_ids"] = list(dict.fromkeys(stored_by_label[label] for label in row["tag_ids"]))
        row["tags"] = [names.get(label, label) for label in row["tag_ids"]]
    return ParsedFiles(rows, [row for row in records if isinstance(row, RejectedRow)], catalogue)


def parse_content(path, content, **options):
    """Write `content` to `path`, and parse it as a tags file if its name starts with `tags`, or else as questions."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return parse_files(tags=[path], **options) if path.name.startswith("tags") else parse_files(path, **options)
