"""The headerless training files of fastText, Annif and PECOS, which have one question or tag on each line."""

import re
from collections.abc import Iterator

from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow, Row
from qtag.jobs.ingestion.readers.input_file import ByteRange

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__\S*")
ANNIF_DOCUMENT = re.compile(r"([^\t]*)\t((?:\s*<\w+:[^\s<>]+>)*)\s*")
ANNIF_SUBJECT = re.compile(r"<(\w+:[^\s<>]+)>\t([^\t\r\n]*)(?:\t.*)?\s*")
PECOS_DOCUMENT = re.compile(r"((?:\d+(?:::[\d.]+)?(?:,|(?=\t)))*)\t([^\t]*)")


class FastTextReader(FileReader):
    """`__label__` precedes each label, anywhere on the line."""

    format_name = "fasttext"
    is_splittable = True

    def read_header(self) -> list[str]:
        return ["title", "tag_ids"]

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        for line in self.file.read_nonblank_lines(byte_range):
            labels = (label.rstrip(",;，") for label in "".join(FASTTEXT_LABEL.findall(line)).split("__label__"))
            yield {"title": " ".join(FASTTEXT_LABEL.sub("", line).split()), "tag_ids": list(filter(None, labels))}


class AnnifReader(FileReader):
    """A corpus has `text TAB <uri> <uri>`, and a vocabulary has `<uri> TAB name`."""

    format_name = "annif"
    is_splittable = True

    def read_header(self) -> list[str]:
        return ["tag_id", "name"] if self.kind == "tags" else ["title", "tag_ids"]

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        for line in self.file.read_nonblank_lines(byte_range):
            if not (match := (ANNIF_SUBJECT if self.kind == "tags" else ANNIF_DOCUMENT).fullmatch(line)):
                yield RejectedRow("not in Annif's layout", line)
            elif self.kind == "tags":
                yield {"tag_id": match[1], "name": match[2]}
            else:
                yield {"title": match[1], "tag_ids": re.findall("<(.+?)>", match[2])}


class PecosReader(FileReader):
    """`0,1 TAB text`, where each number is a line of the labels file, and can have a weight such as `::0.5`."""

    format_name = "pecos"
    is_splittable = True

    def read_header(self) -> list[str]:
        return ["tag_ids", "title"]

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        for line in self.file.read_nonblank_lines(byte_range):
            if match := PECOS_DOCUMENT.fullmatch(line.rstrip("\r\n")):
                yield {"tag_ids": [item.partition(":")[0] for item in match[1].split(",") if item], "title": match[2]}
            else:
                yield RejectedRow("not in PECOS's layout", line)


class TagListReader(FileReader):
    """One tag name on each line. With PECOS's questions, a tag's id is its line number, from 0."""

    format_name = "tag list"

    def read_header(self) -> list[str]:
        return ["tag_id", "name"] if self.options.has_label_indices else ["name"]

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        names = map(str.strip, self.file.read_lines())
        return ({"tag_id": str(index), "name": name} for index, name in enumerate(names) if name)
