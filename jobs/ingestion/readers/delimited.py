"""CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from qtag.jobs.ingestion.readers.base import RejectedRow
from qtag.jobs.ingestion.readers.grid import HEADER_SEARCH_ROWS, GridReader, HeaderRow, find_header_row
from qtag.jobs.ingestion.readers.input_file import MAX_LINE_CHARS
from qtag.jobs.ingestion.readers.records import SAMPLE_ROWS
from qtag.schemas.errors import QtagError

_DELIMITERS = "\t,;|"
_SHORT_ROW_REASON = "fewer cells than columns"


class _Layout(NamedTuple):
    delimiter: str
    header_row: HeaderRow


def _parse_lines_separately(lines: list[str], delimiter: str) -> list[list[str]]:
    """Parse one row from each line, since a caption above the header can contain an unbalanced quote."""
    rows = []
    with suppress(csv.Error):
        for line in lines:
            rows.append(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
    return rows


def _compile_rows_pattern(delimiter: str) -> re.Pattern[str]:
    """Match rows in which every quoted cell ends at its closing quote. The csv module's `strict` forbids padding."""
    padding, delimiter = " " if delimiter == "\t" else " \t", re.escape(delimiter)
    cell = rf'(?> *+"(?:[^"]++|"")*+"[{padding}]*+| *+(?!")[^{delimiter}\r\n]*+)'
    return re.compile(rf"(?:{cell}(?:{delimiter}{cell})*+(?:[\r\n]++|\Z))*+")


def _convert_backslash_escapes(text: str) -> str:
    """Convert the escapes that Spark and MySQL write to doubled quotes."""
    return re.sub(r'\\(["\\])', lambda match: '""' if match[1] == '"' else match[1], text)


def _get_id_shape(cells: list[str]) -> tuple[bool, bool]:
    return any(map(str.isdigit, cells[0])), len(cells[0].split()) > 1


class DelimitedReader(GridReader):
    format_name = "csv"

    @cached_property
    def _layout(self) -> _Layout:
        csv.field_size_limit(MAX_LINE_CHARS)
        lines = list(self.file.sample_lines(HEADER_SEARCH_ROWS))
        rows = {delimiter: _parse_lines_separately(lines, delimiter) for delimiter in _DELIMITERS}
        layouts = [_Layout(key, find_header_row(value, self.kind, self.options)) for key, value in rows.items()]

        def rank_layout(layout: _Layout) -> tuple[int, int, bool]:
            width = len(layout.header_row.names)
            full_row_count = sum(len(row) == width > 1 for row in rows[layout.delimiter])
            # A file with one column is comma-separated, so that unquoted commas in its text are reported.
            return layout.header_row.match_count, full_row_count, not full_row_count and layout.delimiter == ","

        return max(layouts, key=rank_layout)

    @property
    def header_row(self) -> HeaderRow:
        return self._layout.header_row

    def _read_table_lines(self) -> Iterator[str]:
        return islice(self.file.read_lines(), self.header_row.row_index, None)

    def _has_backslash_escapes(self, rows_pattern: re.Pattern[str]) -> bool:
        sample = "".join(islice(self.file.sample_lines(SAMPLE_ROWS), self.header_row.row_index, None))
        if '\\"' not in sample:
            return False
        plain_count, escaped_count = (
            text.count("\n", next(rows_pattern.finditer(text)).end())  # of lines after the last valid row
            for text in (f"{sample}\n", f"{_convert_backslash_escapes(sample)}\n")
        )
        return 2 * escaped_count < plain_count  # the sample can end inside a cell

    def _is_unquoted(self, rows_pattern: re.Pattern[str]) -> bool:
        """Return whether this is a TSV with one full row on every line, and a quote that no CSV writer would write."""
        tab_count, has_invalid_line = len(self.header) - 1, False
        if self._layout.delimiter != "\t":
            return False
        for line in filter(str.strip, self._read_table_lines()):
            if line.count("\t") != tab_count:
                return False
            has_invalid_line = has_invalid_line or ('"' in line and not rows_pattern.fullmatch(line))
        return has_invalid_line

    def _parse_rows(self) -> Iterator[list[str]]:
        """Yield each row's cells. Raise QtagError for a quote that would join rows or lose text."""
        csv.field_size_limit(MAX_LINE_CHARS)
        delimiter, line_number = self._layout.delimiter, self.header_row.row_index + 1
        rows_pattern, lines, row_lines = _compile_rows_pattern(delimiter), self._read_table_lines(), list[str]()
        if self._has_backslash_escapes(rows_pattern):
            lines = map(_convert_backslash_escapes, lines)
        elif self._is_unquoted(rows_pattern):
            yield from (line.rstrip("\r\n").split("\t") for line in lines)
            return

        def record_lines() -> Iterator[str]:
            row_size = 0
            for line in lines:
                if (row_size := len(line) + (row_size if row_lines else 0)) > MAX_LINE_CHARS:
                    return  # inside a quote, which is then reported as unclosed
                row_lines.append(line)
                yield line

        for cells in csv.reader(record_lines(), delimiter=delimiter, skipinitialspace=True):
            if '"' in (text := "".join(row_lines)) and not rows_pattern.fullmatch(text):
                cells = text.rstrip("\r\n").split(delimiter)  # typed without quoting, such as `"Al dente" means`
                is_balanced = '\\"' not in text and not any(cell.count('"') % 2 for cell in cells)
                if len(row_lines) > 1 or len(cells) != len(self.header) or not is_balanced:
                    raise QtagError(
                        f"{self.name}: the row at line {line_number} has an unclosed quote. Close or double the quote."
                    )
            line_number += len(row_lines)
            row_lines.clear()
            yield cells

    def read_cells(self) -> Iterator[list[str] | RejectedRow]:
        """Reject the parts of a row that an unquoted line break has split. Other rows can omit trailing cells."""
        if self.kind == "tags":
            yield from self._parse_rows()
            return
        width, starts_with_id = len(self.header), self.header[:1] == [self.mapping.get("question_id")]
        short_row: list[str] = []  # held until the next row shows whether it continues there
        id_shape = None
        for index, cells in enumerate(self._parse_rows()):
            if not any(cells) or cells == ["```"]:
                continue
            is_short = index > 0 and len(cells) < width
            if starts_with_id and id_shape:
                is_continuation = is_short and _get_id_shape(cells) != id_shape
            else:
                is_continuation = is_short and len(short_row) + len(cells) - 1 == width
            if is_continuation:
                yield from (RejectedRow(_SHORT_ROW_REASON, ",".join(row)) for row in (short_row, cells) if row)
                short_row = []
                continue
            if index > 0 and starts_with_id and cells[0] and cells[0] != self.header[0]:
                id_shape = id_shape or _get_id_shape(cells)
            if short_row:
                yield short_row
            short_row = cells if is_short else []
            if not is_short:
                yield cells
        if short_row:
            yield short_row
