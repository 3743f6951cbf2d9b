"""A Stack Exchange dump's Posts.xml and Tags.xml.

Each row is parsed separately. So a syntax error rejects only its row, tasks can split a file, and no DTD is
read, which prevents entity expansion.
"""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow, Row, infer_header
from qtag.jobs.ingestion.readers.input_file import MAX_LINE_CHARS, ByteRange
from qtag.schemas.errors import QtagError

_ROW_OR_COMMENT_START = re.compile(r"<!--|<row[\s/>]")
_ROW_START_TAG = re.compile(r"""<row(?:[^"'<>]++|"[^"<]*+"|'[^'<]*+')*+>""")
_NON_QUESTION_POST = re.compile(r'\sPostTypeId="(?!1")\d')
_EXCERPT_POST = 'PostTypeId="4"'
# XML 1.0 forbids these control characters and surrogates, raw or as references, but dumps contain them.
_INVALID_CHARACTER = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#x0*(?:[0-8bcef]|1[\da-f]|d[89a-f][\da-f]{2}|fff[ef]);"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]);",
    re.IGNORECASE,
)
_MAX_PENDING_CHARS = MAX_LINE_CHARS // 16


def _parse_element(element: str) -> Row:
    text = element if element.endswith("/>") else f"{element}</row>"
    try:
        return dict(ElementTree.fromstring(text).attrib)
    except ElementTree.ParseError:
        valid_element = _INVALID_CHARACTER.sub("", element)
        if valid_element == element or _INVALID_CHARACTER.search(valid_element):
            return RejectedRow("unparsable XML", element)
        return _parse_element(valid_element)


class StackExchangeReader(FileReader):
    format_name = "stack exchange xml"
    is_splittable = True

    def _read_elements(self, byte_range: ByteRange) -> Iterator[str]:
        """Yield each row's start tag. An attribute cannot contain `<`, so a malformed row ends at the next `<`."""
        pending = ""  # a row or comment that continues on the next line
        for line in self.file.read_lines(byte_range):
            text, offset, pending = pending + line, 0, ""
            while start := _ROW_OR_COMMENT_START.search(text, offset):
                if start[0] == "<!--":
                    end = text.find("-->", start.end())
                elif element := _ROW_START_TAG.match(text, start.start()):
                    yield element[0]
                    end = element.end()
                elif (end := text.find("<", start.end())) >= 0:
                    yield text[start.start() : end]
                if end < 0:
                    pending = text[start.start() :]
                    break
                offset = end
            if len(pending) > _MAX_PENDING_CHARS:
                raise QtagError(f"{self.name} has an unterminated row or comment: {pending[:60]!r}. Fix or remove it.")
        if pending:
            yield pending

    def read_header(self) -> list[str]:
        return infer_header(map(_parse_element, self._read_elements(None)))

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        for element in self._read_elements(byte_range):
            if not _NON_QUESTION_POST.search(element):
                yield _parse_element(element)

    def read_excerpts(self, byte_range: ByteRange) -> dict[str, str]:
        """Return the tag descriptions in Posts.xml, by post id."""
        posts = (_parse_element(element) for element in self._read_elements(byte_range) if _EXCERPT_POST in element)
        return {post["Id"]: post.get("Body", "") for post in posts if isinstance(post, dict) and "Id" in post}
