"""Streams the questions of `ingest`'s sources in batches of bounded size, without a JVM."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from qtag.jobs.ingestion import validation
from qtag.jobs.ingestion.inputs import Inputs, open_inputs
from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow, Row
from qtag.jobs.ingestion.readers.columns import resolve_columns
from qtag.jobs.ingestion.readers.discovery import list_data_files
from qtag.jobs.ingestion.readers.records import STATUS_COLUMNS, RecordConverter
from qtag.jobs.ingestion.readers.sources import Source, SparkSource
from qtag.model.runtime import files
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import MAX_FIELD_CHARS

_BATCH_ROWS, _BATCH_CHARS = 4096, 2**24
_PARQUET_BATCH_ROWS = 256
_FIELDS = ("question_id", "title", "description", "deleted")


class QuestionBatch(NamedTuple):
    question_ids: list[str]
    titles: list[str]
    descriptions: list[str]


def _list_files(source: Source) -> list[str]:
    if isinstance(source, FileReader):
        return [source.file.uri]
    if source.format_name != "parquet":
        raise QtagError(
            f"{source.name} is a {source.format_name} source, which only Spark reads. Save it as Parquet, or use "
            "`qtag ingest` and `qtag tag`."
        )
    return [uri for location in source.uris for uri in list_data_files(location, source.kind)]


def _read_parquet(uri: str, source: SparkSource) -> Iterator[tuple[Row, bool]]:
    filesystem, path = files.get_filesystem(uri)
    try:
        with filesystem.open(path) as stream, pq.ParquetFile(stream, buffer_size=2**20) as file:
            header = file.schema_arrow.names
            mapping = resolve_columns(header, source.kind, source.options, source.name)
            mapping = {
                name: source_name for name, source_name in mapping.items() if name in (*_FIELDS, *STATUS_COLUMNS)
            }
            converter = RecordConverter(header, mapping, source.kind, source.name)
            for index, batch in enumerate(
                file.iter_batches(_PARQUET_BATCH_ROWS, columns=converter.list_source_columns())
            ):
                records = batch.to_pylist(maps_as_pydicts="lossy")
                if index == 0:
                    converter.inspect_sample(records)
                rows = (converter.convert_record(record, mapping) for record in records)
                yield from ((row, "question_id" in mapping) for row in rows if row is not None)
    except pa.ArrowException as error:
        raise QtagError(f"Cannot read {files.redact_uri(uri)} as parquet: {error} Check that it is complete.") from None


def _read_rows(source: Source) -> Iterator[tuple[Row, bool]]:
    """Yield each row, and whether its file has ids."""
    if isinstance(source, FileReader):
        return ((row, "question_id" in source.mapping) for row in source.read_rows())
    return (row for uri in _list_files(source) for row in _read_parquet(uri, source))


def _normalize_text(text: str) -> str:
    return text.strip(" \t\r\n\u00a0\u3000\ufeff").replace("\r\n", "\n")


class QuestionReader:
    """The counts are complete once `iter_batches` is exhausted."""

    def __init__(self, inputs: Inputs) -> None:
        self._sources = [source for sources in open_inputs(inputs).questions for source in sources]
        self._uris = [uri for source in self._sources for uri in _list_files(source)]
        self.row_count, self.reject_counts = 0, Counter[str]()
        self._first_reject = "", ""

    def contains_file(self, uri: str) -> bool:
        return files.to_absolute_uri(uri) in map(files.to_absolute_uri, self._uris)

    def _iter_questions(self) -> Iterator[tuple[str, str, str]]:
        previous = None
        for source in self._sources:
            for row, has_ids in _read_rows(source):
                if not isinstance(row, RejectedRow):
                    texts = {name: _normalize_text(row.get(name, "")) for name in _FIELDS}
                    question_id, title, description, deleted = starmap(validation.clear_null_text, texts.items())
                    if not has_ids:
                        content = f"{texts['title']}\n{texts['description']}"
                        question_id = hashlib.sha256(content.encode()).hexdigest()[:20]
                    if not question_id:
                        row = RejectedRow(validation.NO_ID_REASON, title)
                    elif re.match(validation.ROUNDED_ID_PATTERN, question_id):
                        row = RejectedRow(validation.ROUNDED_ID_REASON, question_id)
                    elif max(len(question_id), len(title), len(description)) > MAX_FIELD_CHARS:
                        row = RejectedRow(validation.LONG_FIELD_REASON, question_id)
                self.row_count += 1
                if isinstance(row, RejectedRow):
                    if not self.reject_counts:
                        self._first_reject = source.name, row.text
                    self.reject_counts[row.reason] += 1
                elif deleted.lower() not in validation.TRUE_TEXTS and previous != (question_id, title, description):
                    yield (previous := (question_id, title, description))

    def iter_batches(self) -> Iterator[QuestionBatch]:
        """Skip deleted questions, and repeats of the previous row, as in a file with one row for each label."""
        questions, char_count = [], 0
        for question in self._iter_questions():
            questions.append(question)
            char_count += sum(map(len, question))
            if len(questions) == _BATCH_ROWS or char_count >= _BATCH_CHARS:
                yield QuestionBatch(*map(list, zip(*questions, strict=True)))
                questions, char_count = [], 0
        if questions:
            yield QuestionBatch(*map(list, zip(*questions, strict=True)))

    def check_rejected_share(self, max_share: float) -> None:
        validation.check_rejected_share(self.reject_counts, self.row_count, max_share, *self._first_reject)
