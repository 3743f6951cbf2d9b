"""The base class of the file readers. The header is read on construction, and the rows are streamed later."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, ClassVar

from qtag.jobs.ingestion.readers.columns import ColumnMapping, InputKind, ReadOptions, resolve_columns
from qtag.jobs.ingestion.readers.input_file import ByteRange, InputFile
from qtag.jobs.ingestion.readers.records import SAMPLE_ROWS, RecordConverter, RejectedRow, Row


def infer_header(records: Iterable[Row]) -> list[str]:
    """Return the distinct keys of the first records, for a format without a header row."""
    sample = islice(records, SAMPLE_ROWS)
    return list(dict.fromkeys(key for record in sample if isinstance(record, dict) for key in record))


class FileReader(ABC):
    format_name: ClassVar[str]
    is_splittable: ClassVar[bool] = False  # whether parsing can start at any line

    def __init__(self, file: InputFile, kind: InputKind, options: ReadOptions) -> None:
        self.file, self.name, self.kind, self.options = file, file.name, kind, options
        self.header = self.read_header()
        self.mapping = {} if self.is_empty() else resolve_columns(self.header, kind, options, self.name)
        self._converter = RecordConverter(self.header, self.mapping, kind, self.name)
        if self._converter.needs_sample:
            self._converter.inspect_sample(islice(self.read_records(None), SAMPLE_ROWS))

    def is_empty(self) -> bool:
        """Return whether the file is valid, but has neither rows nor column names."""
        return False

    @abstractmethod
    def read_header(self) -> list[str]:
        """Return the source column names."""

    @abstractmethod
    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        """Yield records keyed by source name. A missing value has no key; an empty one is None or ''."""

    def _get_record_mapping(self, record: dict[str, Any]) -> ColumnMapping:
        return self.mapping

    def read_rows(self, byte_range: ByteRange = None) -> Iterator[Row]:
        """Yield rows as `RecordConverter.convert_record` returns them, without answers and comments."""
        for record in self.read_records(byte_range):
            if isinstance(record, RejectedRow):
                yield record
            elif (row := self._converter.convert_record(record, self._get_record_mapping(record))) is not None:
                yield row

    def split_ranges(self) -> list[ByteRange]:
        """Return the ranges that `read_rows` can read independently."""
        return self.file.split_ranges() if self.is_splittable else [None]

    def describe_source(self) -> dict[str, Any]:
        """Return this file's entry in the result's `sources`."""
        description = {"source": self.name, "format": self.format_name}
        if encoding := self.file.get_known_encoding():
            description["encoding"] = encoding
        return description | self._converter.describe_columns()
