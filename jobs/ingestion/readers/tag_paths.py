"""One tag path per line, such as `Food > Herbs > Basil`."""

from collections.abc import Iterator

from qtag.jobs.ingestion.readers.base import FileReader, Row
from qtag.jobs.ingestion.readers.input_file import ByteRange

PATH_SEPARATOR = " > "


class TagPathsReader(FileReader):
    format_name = "tag paths"

    def read_header(self) -> list[str]:
        return ["path"]

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        lines = map(str.strip, self.file.read_nonblank_lines(byte_range))
        return ({"path": line} for line in lines if not line.startswith("# "))
