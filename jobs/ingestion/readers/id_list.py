"""One question id per line, without a header."""

import re
from collections.abc import Iterator

from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow, Row
from qtag.jobs.ingestion.readers.columns import ReadOptions, match_columns
from qtag.jobs.ingestion.readers.input_file import ByteRange

_ID_LINE = re.compile(r'\s*"?([^\s,;|"{\[]+)"?\s*')


def is_id_list(lines: list[str]) -> bool:
    """Return whether a file's first lines each contain one value, and the first is not a column name."""
    return all(map(_ID_LINE.fullmatch, lines)) and not match_columns([lines[0].replace('"', "")], "ids", ReadOptions())


class IdListReader(FileReader):
    format_name = "id list"
    is_splittable = True

    def read_header(self) -> list[str]:
        return ["question_id"]

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        for line in self.file.read_nonblank_lines(byte_range):
            match = _ID_LINE.fullmatch(line)
            yield {"question_id": match[1]} if match else RejectedRow("several values on a line", line)
