"""JSON Lines, and JSON documents such as a page of the Stack Exchange API."""

import html
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow, Row, infer_header
from qtag.jobs.ingestion.readers.columns import ColumnMapping, find_missing_column, match_columns
from qtag.jobs.ingestion.readers.input_file import ByteRange
from qtag.jobs.ingestion.readers.records import SAMPLE_ROWS
from qtag.jobs.ingestion.readers.values import JSON_DECODER
from qtag.schemas.column_names import TITLE_NAMES, find_column
from qtag.schemas.errors import QtagError

_MAX_CACHED_MAPPINGS = 1000
_PAGE_KEYS = ("items", "data", "results", "records", "rows", "topics", "hits")
_MAX_ENVELOPE_DEPTH = 4
_NON_WHITESPACE = re.compile(r"[^ \t\r\n]")


def _to_record(value: Any) -> Row:
    return value if isinstance(value, dict) else RejectedRow("not a JSON object", str(value))


def _parse_lines(lines: Iterable[str]) -> Iterator[Row]:
    for line in lines:
        line = line.strip("\ufeff \t\r\n,")
        if not line or line.startswith(("#", "//", "```")):
            continue
        try:
            yield _to_record(JSON_DECODER.decode(line))
        except ValueError, RecursionError:
            yield RejectedRow("unparsable JSON", line)


def _convert_table(value: Any) -> list[Any] | None:
    """Return the records of an array of objects, or of a table in one of pandas's other orientations."""
    if isinstance(value, list):
        return value if not value or isinstance(value[0], dict) else None
    if not isinstance(value, dict) or len(value) < 2:
        return None
    if isinstance(value.get("columns"), list) and isinstance(rows := value.get("data"), list):
        names = list(map(str, value["columns"]))
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in rows]
    columns = list(value.values())
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        columns = [[column[key] for key in columns[0]] for column in columns]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return None


def _find_tables(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """Yield each list of records that `value` could hold, with the path of its key."""
    if (records := _convert_table(value)) is not None:
        yield path, records
    if not isinstance(value, dict) or depth == _MAX_ENVELOPE_DEPTH:
        return
    if value and all(isinstance(item, dict) for item in value.values()):
        is_indexed = all(key == str(index) for index, key in enumerate(value))
        yield path, [item if is_indexed else {"id": key} | item for key, item in value.items()]  # keyed by id
    for key, item in islice(value.items(), SAMPLE_ROWS):
        yield from _find_tables(item, f"{path}.{key}".removeprefix("."), depth + 1)


def _unescape_api_titles(items: list[Any]) -> None:
    """Decode, in place, the HTML entities that the Stack Exchange API puts in titles."""
    for item in items:
        if isinstance(item, dict) and isinstance(item.get("title"), str) and "link" in item:
            item["title"] = html.unescape(item["title"])


class _JsonReader(FileReader):
    def read_header(self) -> list[str]:
        return infer_header(self.read_records(None))

    def is_empty(self) -> bool:
        return not self.header and next(self.read_records(None), None) is None

    @cached_property
    def _mapping_cache(self) -> dict[tuple[str, ...], ColumnMapping]:
        return {}

    def _get_record_mapping(self, record: dict[str, Any]) -> ColumnMapping:
        # A key can first occur after the header sample, so each set of keys has its own mapping.
        keys, cache = tuple(record), self._mapping_cache
        if keys not in cache:
            if len(cache) > _MAX_CACHED_MAPPINGS:
                cache.clear()
            cache[keys] = match_columns(keys, self.kind, self.options)
        return cache[keys]


class JsonLinesReader(_JsonReader):
    format_name = "json lines"
    is_splittable = True

    def read_header(self) -> list[str]:
        return infer_header(_parse_lines(self.file.sample_lines(SAMPLE_ROWS, skip_blank=True)))

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        return _parse_lines(self.file.read_lines(byte_range))


class JsonDocumentReader(_JsonReader):
    format_name = "json"

    def _count_matches(self, records: list[Any]) -> int:
        """Return the number of recognized columns, or 0 if a required one is missing."""
        mapping = match_columns(infer_header(records), self.kind, self.options)
        return 0 if find_missing_column(mapping, self.kind) else len(mapping)

    def _select_records(self, document: Any) -> list[Any]:
        """Return the list that --sheet names, or else the one with the most recognized columns."""
        if not isinstance(document, dict):
            return document if isinstance(document, list) else [document]
        tables = list(_find_tables(document, ""))
        names = self.options.sheet, self.kind
        tables = next((named for name in names if (named := [table for table in tables if table[0] == name])), tables)
        match_counts = [self._count_matches(records) for _, records in tables]
        max_count = max(match_counts, default=0)
        # A document is one question if its lists are only its own labels, or answers without titles.
        own_keys = match_columns(document, self.kind, self.options).values()
        has_question_list = any(
            path in (*names, *_PAGE_KEYS) or (path not in own_keys and find_column(infer_header(records), TITLE_NAMES))
            for path, records in tables
            if path
        )
        if self._count_matches([document]) > max_count and not has_question_list:
            return [document]
        if not max_count:
            if any(not records and path.rpartition(".")[2] in (*names, *_PAGE_KEYS) for path, records in tables):
                return []
            return max((records for _, records in reversed(tables) if records), key=len, default=[document])
        best_tables = [table for table, count in zip(tables, match_counts, strict=True) if count == max_count]
        if len(paths := list(dict.fromkeys(path for path, _ in best_tables))) > 1:
            raise QtagError(f"{self.name} has {self.kind} under the keys {paths!r:.200}. Select one with --sheet.")
        if paths == ["items"]:
            _unescape_api_titles(best_tables[0][1])
        return best_tables[0][1]

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        try:
            text = self.file.read_document("Save it as JSON Lines.").decode(self.file.resolve_codec())
        except UnicodeError as error:
            raise self.file.create_decoding_error(error) from None
        first_token = _NON_WHITESPACE.search(text)
        try:
            document, end = JSON_DECODER.raw_decode(text, first_token.start() if first_token else 0)
        except (ValueError, RecursionError) as error:
            raise QtagError(f"{self.name} is not valid JSON: {error}. Fix the file.") from None
        if _NON_WHITESPACE.search(text, end):  # more values follow: JSON Lines with the extension .json
            return _parse_lines(self.file.read_lines())
        return map(_to_record, self._select_records(document))
