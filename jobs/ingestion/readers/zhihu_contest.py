"""The headerless TSV files of the 2017 Zhihu contest, whose text is already tokenized (`w34,w12`)."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow, Row
from qtag.jobs.ingestion.readers.input_file import ByteRange

CONTEST_LINE = re.compile(r"-?\d++(?:\t[-,\dcw]*+)++\s*+$")
_HEADERS = {
    "tags": ["tag_id", "parent_ids", "name_characters", "name", "description_characters", "description"],
    "questions": ["question_id", "title_characters", "title", "description_characters", "description"],
    "labels": ["question_id", "tag_ids"],
}


def _parse_cell(column: str, cell: str) -> str | list[str]:
    if column.endswith("_ids"):
        return list(filter(None, cell.split(",")))
    return cell.replace(",", " ")  # space-separated tokens pass through the tokenizer unchanged


class ZhihuContestReader(FileReader):
    format_name = "zhihu contest"
    is_splittable = True

    def read_header(self) -> list[str]:
        has_tokens = re.search("[cw]", next(self.file.read_nonblank_lines()))
        return _HEADERS.get(self.kind if has_tokens or self.kind == "tags" else "labels", _HEADERS["questions"])

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        for line in self.file.read_nonblank_lines(byte_range):
            cells = line.rstrip("\r\n").split("\t")
            if len(cells) > len(self.header) or not CONTEST_LINE.match(line):
                yield RejectedRow("not in the contest's layout", line)
            else:
                pairs = zip_longest(self.header, cells, fillvalue="")
                yield {column: _parse_cell(column, cell) for column, cell in pairs}
