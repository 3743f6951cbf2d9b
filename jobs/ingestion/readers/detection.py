"""Detects a file's format from its extension and its first lines."""

import re

from qtag.jobs.ingestion.readers.base import FileReader
from qtag.jobs.ingestion.readers.columns import InputKind, ReadOptions, match_columns
from qtag.jobs.ingestion.readers.delimited import DelimitedReader
from qtag.jobs.ingestion.readers.id_list import IdListReader, is_id_list
from qtag.jobs.ingestion.readers.input_file import InputFile, get_extension
from qtag.jobs.ingestion.readers.json_files import JsonDocumentReader, JsonLinesReader
from qtag.jobs.ingestion.readers.spreadsheet import SpreadsheetReader
from qtag.jobs.ingestion.readers.stack_exchange import StackExchangeReader
from qtag.jobs.ingestion.readers.tag_paths import PATH_SEPARATOR, TagPathsReader
from qtag.jobs.ingestion.readers.training_files import (
    ANNIF_DOCUMENT,
    ANNIF_SUBJECT,
    FASTTEXT_LABEL,
    PECOS_DOCUMENT,
    AnnifReader,
    FastTextReader,
    PecosReader,
    TagListReader,
)
from qtag.jobs.ingestion.readers.zhihu_contest import CONTEST_LINE, ZhihuContestReader
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.ingestion.readers.skos import SkosReader

_READER_BY_EXTENSION: dict[str, type[FileReader]] = {
    "json": JsonDocumentReader,
    "xml": StackExchangeReader,
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), SpreadsheetReader),
}
_SKOS_EXTENSIONS = ("ttl", "nt", "rdf", "owl")
_JSON_LINES_EXTENSIONS = ("jsonl", "ndjson")
_DELIMITED_EXTENSIONS = ("csv", "tsv")
_SAMPLE_LINE_COUNT = 30

PARQUET_EXTENSIONS = ("parquet", "pq")
DATA_EXTENSIONS = frozenset(
    [
        *_READER_BY_EXTENSION,
        *_SKOS_EXTENSIONS,
        *_JSON_LINES_EXTENSIONS,
        *_DELIMITED_EXTENSIONS,
        *PARQUET_EXTENSIONS,
        "txt",
    ]
)


def _is_majority(pattern: re.Pattern[str], lines: list[str]) -> bool:
    """Return whether the first line, which would otherwise be a header, and most of `lines` match."""
    return bool(pattern.fullmatch(lines[0])) and 2 * sum(bool(pattern.fullmatch(line)) for line in lines) > len(lines)


def _detect_training_file(lines: list[str], has_header: bool, options: ReadOptions) -> type[FileReader] | None:
    labelled_count = sum(bool(FASTTEXT_LABEL.search(line)) for line in lines)
    if FASTTEXT_LABEL.match(lines[0].lstrip()) or (not has_header and 2 * labelled_count >= len(lines)):
        return FastTextReader
    if _is_majority(ANNIF_DOCUMENT, lines) and any(line.rstrip().endswith(">") for line in lines):
        return AnnifReader
    if _is_majority(PECOS_DOCUMENT, lines) and not has_header:
        label_cells = [line.partition("\t")[0] for line in lines]
        is_id_column = len(set(label_cells)) == len(label_cells) and all(map(str.isdecimal, label_cells))
        if options.has_label_indices or not is_id_column:
            return PecosReader
    return None


def _detect_reader_class(file: InputFile, kind: InputKind, options: ReadOptions) -> type[FileReader]:
    extension = get_extension(file.uri)
    if extension in _SKOS_EXTENSIONS:
        return SkosReader
    if extension in _READER_BY_EXTENSION:
        return _READER_BY_EXTENSION[extension]
    if not (lines := list(file.sample_lines(_SAMPLE_LINE_COUNT, skip_blank=True))):
        if extension in _JSON_LINES_EXTENSIONS:  # zero rows; any other format has a header or brackets
            return JsonLinesReader
        raise QtagError(f"{file.name} is empty. Check the export that created it.")
    first_line = lines[0].lstrip()
    if extension in _JSON_LINES_EXTENSIONS:
        return JsonDocumentReader if first_line.startswith("[") else JsonLinesReader
    if kind == "ids" and is_id_list(lines):
        return IdListReader
    if first_line.startswith("{") and not FASTTEXT_LABEL.search(first_line.rpartition("}")[2]):
        return JsonLinesReader
    if all(map(CONTEST_LINE.match, lines)):
        return ZhihuContestReader
    has_header = bool(match_columns(re.split(r"[\t,;|]", first_line.replace('"', "")), kind, options))
    if kind == "questions" and not options.get_column_overrides(kind):
        return _detect_training_file(lines, has_header, options) or DelimitedReader
    if kind == "questions":
        return FastTextReader if FASTTEXT_LABEL.match(first_line) else DelimitedReader
    if kind != "tags":
        return DelimitedReader
    if _is_majority(ANNIF_SUBJECT, lines):
        return AnnifReader
    if extension in _DELIMITED_EXTENSIONS or options.get_column_overrides(kind):
        return DelimitedReader
    has_tabs = any("\t" in line.strip() for line in lines)
    if options.has_label_indices and not has_tabs:
        return TagListReader
    if not has_header and any(PATH_SEPARATOR in line for line in lines):
        return TagPathsReader
    is_table = has_tabs or any(match_columns(re.split("[,;|]", line), kind, options) for line in lines[:3])
    is_name_list = not any(line[0].isspace() for line in lines) and not all("," in line for line in lines)
    return TagListReader if is_name_list and not has_header and not is_table else DelimitedReader


def create_file_reader(uri: str, kind: InputKind, options: ReadOptions) -> FileReader:
    """Detect the format of a file other than Parquet, and read its header."""
    file = InputFile(uri, options.encoding)
    return _detect_reader_class(file, kind, options)(file, kind, options)
