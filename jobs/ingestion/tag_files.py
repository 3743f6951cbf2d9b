"""Reads and validates tag files on the driver."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow
from qtag.jobs.ingestion.readers.columns import TAG_KEY_COLUMNS, ReadOptions
from qtag.jobs.ingestion.readers.discovery import find_dump_file
from qtag.jobs.ingestion.readers.input_file import InputFile
from qtag.jobs.ingestion.readers.sources import Source, open_sources
from qtag.jobs.ingestion.readers.spark_sources import Reader, load_readers
from qtag.jobs.ingestion.readers.stack_exchange import StackExchangeReader
from qtag.jobs.ingestion.tag_updates import TagMerger, TagRow, build_catalogue
from qtag.jobs.ingestion.validation import (
    FALSE_TEXTS,
    LONG_FIELD_REASON,
    MAX_REJECTED_ROW_CHARS,
    NO_ID_REASON,
    NULL_TEXTS,
    ROUNDED_ID_PATTERN,
    ROUNDED_ID_REASON,
    TRUE_TEXTS,
    WHOLE_FLOAT_PATTERN,
    clear_null_text,
)
from qtag.jobs.spark.runner import SparkRunner
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.tables import MAX_FIELD_CHARS

_LIST_COLUMNS = ("parent_ids", "aliases")
_ID_COLUMNS = ("tag_id", "parent_ids", "parent_name", "merged_into", "excerpt_post")
_NULLABLE_COLUMNS = ("description", "aliases", "retired")


class TagReject(NamedTuple):
    source: str
    reason: str
    row: str


@dataclass(frozen=True)
class IncomingTags:
    tags: tuple[Tag, ...]  # the stored tags with the files merged in; the graph is not validated yet
    listed_ids: frozenset[str]
    row_counts: Counter[str]  # the result's `tag_rows`
    rejects: list[TagReject]
    source_descriptions: list[dict[str, Any]]

    @property
    def reject_counts(self) -> Counter[str]:
        return Counter(reject.reason for reject in self.rejects)


def _normalize_row(row: dict[str, Any]) -> TagRow:
    return {
        name: list(filter(None, map(str.strip, value))) if isinstance(value, list) else value.strip()
        for name, value in row.items()
    } | {name: clear_null_text(name, row[name].strip()) for name in _NULLABLE_COLUMNS if isinstance(row.get(name), str)}


def _convert_float_ids(rows: list[TagRow]) -> None:
    """Convert, in place, each id column whose values all look like `1.0` and are not the names of these tags."""
    names = {row.get("name") for row in rows}
    for column in _ID_COLUMNS:
        filled_rows = [row for row in rows if row.get(column) and row[column] not in NULL_TEXTS]
        matches = [re.match(WHOLE_FLOAT_PATTERN, str(row[column])) for row in filled_rows]
        if all(match and match[0] not in names for match in matches):
            for row in filled_rows:
                row[column] = row[column].partition(".")[0]


def _find_reject_reason(row: TagRow) -> str | None:
    if not any(row.get(name) for name in TAG_KEY_COLUMNS):
        return NO_ID_REASON
    if any(len(str(value)) > MAX_FIELD_CHARS for value in row.values()):
        return LONG_FIELD_REASON
    if any(isinstance(value, list) and name not in _LIST_COLUMNS for name, value in row.items()):
        return "a list where one value belongs"
    if re.match(ROUNDED_ID_PATTERN, row.get("tag_id", "")):
        return ROUNDED_ID_REASON
    if row.get("retired", "").lower() not in TRUE_TEXTS + FALSE_TEXTS:
        return "unparsable retired"
    return None


def _read_rows(reader: Reader) -> tuple[list[TagRow], list[TagReject]]:
    """Return the valid rows and the rejected ones."""
    valid_rows, rejected_rows = [], []
    for row in reader.read_rows():
        if isinstance(row, RejectedRow):
            rejected_rows.append(RejectedRow(row.reason, row.text[:MAX_REJECTED_ROW_CHARS]))
        elif reason := _find_reject_reason(tag_row := _normalize_row(row)):
            rejected_rows.append(RejectedRow(reason, str(tag_row)[:MAX_REJECTED_ROW_CHARS]))
        else:
            valid_rows.append(tag_row)
    _convert_float_ids(valid_rows)
    return valid_rows, [TagReject(reader.name, *row) for row in rejected_rows]


def _read_excerpts(spark: SparkSession, reader: Reader) -> dict[str, str]:
    """Return the tag descriptions for a Tags.xml, which are in the Posts.xml of the same directory."""
    if not isinstance(reader, StackExchangeReader):
        return {}
    if not (posts_uri := find_dump_file(reader.file.uri.rpartition("/")[0], "questions")):
        return {}
    posts = StackExchangeReader(InputFile(posts_uri, reader.options.encoding), "questions", reader.options)
    partitions = SparkRunner(spark).map(posts.read_excerpts, posts.split_ranges())
    return {post_id: text for excerpts in partitions for post_id, text in excerpts.items()}


def _is_synonyms_file(reader: Reader) -> bool:
    return isinstance(reader, FileReader) and "source" in reader.mapping


def read_tag_files(spark: SparkSession, sources: Iterable[Source], stored: Catalogue) -> IncomingTags:
    """Merge `sources` into a copy of the `stored` tags."""
    readers, merger = load_readers(spark, sources), TagMerger(stored)
    row_counts, rejects = Counter[str](), list[TagReject]()
    for reader in sorted(readers, key=_is_synonyms_file):  # synonyms last, because they refer to tags
        valid_rows, file_rejects = _read_rows(reader)
        rejects += file_rejects
        row_counts += Counter(read=len(valid_rows) + len(file_rejects))
        if valid_rows and "source" in valid_rows[0]:
            row_counts += merger.merge_synonym_rows(valid_rows)
        else:
            row_counts += merger.merge_tag_rows(valid_rows, reader.name, _read_excerpts(spark, reader))
    row_counts += Counter(rejected=len(rejects))
    descriptions = [reader.describe_source() for reader in readers]
    return IncomingTags(merger.get_tags(), merger.get_listed_ids(), row_counts, rejects, descriptions)


def read_catalogue_file(spark: SparkSession, uri: str) -> Catalogue:
    """Return the valid tags at `uri`, independently of any store."""
    return build_catalogue(read_tag_files(spark, open_sources(uri, "tags", ReadOptions()), Catalogue([])).tags)
