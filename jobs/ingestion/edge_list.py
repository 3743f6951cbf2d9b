"""Formats induced edges as a tags file that `ingest` reads."""

import csv
import io
from collections.abc import Iterable

from qtag.jobs.ingestion.readers.cells import escape_cell
from qtag.model.analysis.induction import Edge
from qtag.model.taxonomy.catalogue import Catalogue


def format_edge_list(edges: Iterable[Edge], catalogue: Catalogue) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["tag_id", "name", "parent_id", "parent_name", "confidence", "evidence"])
    for edge in edges:
        child, parent = catalogue.tags[edge.child], catalogue.tags[edge.parent]
        cells = map(escape_cell, (child.tag_id, child.name, parent.tag_id, parent.name))
        writer.writerow([*cells, f"{edge.confidence:.2f}", edge.evidence])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the byte order mark to show Chinese
