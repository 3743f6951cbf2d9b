"""Writes rows of the `predictions` table to one CSV, JSON Lines or Parquet file, batch by batch."""

import codecs
import json
from abc import ABC, abstractmethod
from pathlib import PurePath
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from qtag.jobs.ingestion.readers.cells import escape_cell
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import EXPORTS

SCHEMA = EXPORTS["predictions"]


class PredictionWriter(ABC):
    """Text columns must pass through `encode_text` first, so that each tag's name is encoded only once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    @staticmethod
    def encode_text(text: str, /) -> str:
        return text

    @abstractmethod
    def write_batch(self, batch: pa.RecordBatch) -> None: ...

    def close(self) -> None:
        self._file.flush()


class _ParquetWriter(PredictionWriter):
    def __init__(self, file: BinaryIO) -> None:
        self._writer = pq.ParquetWriter(file, SCHEMA)

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)

    def close(self) -> None:
        self._writer.close()


class _CsvWriter(PredictionWriter):
    encode_text = staticmethod(escape_cell)

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        # Excel needs the byte order mark to show Chinese.
        file.write(codecs.BOM_UTF8 + ",".join(SCHEMA.names).encode() + b"\n")

    def write_batch(self, batch: pa.RecordBatch) -> None:
        pyarrow.csv.write_csv(batch, self._file, pyarrow.csv.WriteOptions(include_header=False))


class _JsonLinesWriter(PredictionWriter):
    encode_text = staticmethod(json.JSONEncoder(ensure_ascii=False).encode)

    def write_batch(self, batch: pa.RecordBatch) -> None:
        # Joined by Arrow, because encoding each row in Python costs as much as scoring it.
        parts: list[str | pa.Array] = []
        for field, column in zip(SCHEMA, batch.columns, strict=True):
            quote = '"' if pa.types.is_date(field.type) else ""
            parts += [f'{", " if parts else "{"}"{field.name}": {quote}', column.cast(pa.string()), quote]
        self._file.write("".join(pc.binary_join_element_wise(*parts, "}\n", "").to_pylist()).encode())


_WRITER_CLASSES: dict[str, type[PredictionWriter]] = {
    ".csv": _CsvWriter,
    ".jsonl": _JsonLinesWriter,
    ".parquet": _ParquetWriter,
}


def get_writer_class(output: str) -> type[PredictionWriter]:
    if not (writer_class := _WRITER_CLASSES.get(PurePath(output).suffix.lower())):
        raise QtagError(f"--output {output} has an unknown format. End its name with {', '.join(_WRITER_CLASSES)}.")
    return writer_class
