"""The base of CSV and spreadsheet readers: a header within the first rows, and then rows of cells."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from qtag.jobs.ingestion.readers.base import FileReader, RejectedRow, Row
from qtag.jobs.ingestion.readers.cells import unescape_cell
from qtag.jobs.ingestion.readers.columns import InputKind, ReadOptions, match_columns
from qtag.jobs.ingestion.readers.input_file import ByteRange
from qtag.schemas.errors import QtagError

HEADER_SEARCH_ROWS = 30
_CODE_FENCE_ROW = ["```"]
_MAX_NAME_WORDS = 4


class HeaderRow(NamedTuple):
    names: list[str]
    row_index: int
    match_count: int  # of recognized columns
    is_data: bool = False  # the file has no header, so `row_index` is its first row


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _resembles_data(rows: list[list[str]], row_index: int, match_count: int) -> bool:
    """Return whether a row with few recognized names is a question with a label such as `question`."""
    row, width = rows[row_index], _count_filled(rows[row_index])
    has_sentence = any(len(cell.split()) > _MAX_NAME_WORDS or cell.endswith(("?", "？")) for cell in row)
    follows_full_row = any(_count_filled(earlier) >= width for earlier in rows[:row_index])
    return match_count < min(width, 3) and (follows_full_row or (has_sentence and match_count == 1))


def _name_headerless_columns(rows: list[list[str]]) -> list[str] | None:
    """Return the names for rows of an integer id, labels and a longer text, with the last two in either order."""
    if all(len(row) == 3 and row[0].isdecimal() for row in rows):
        longer_share = sum(len(row[2]) > len(row[1]) for row in rows) / len(rows)
        if not 0.2 < longer_share < 0.8:
            return ["question_id", "tag_ids", "title"] if longer_share > 0.5 else ["question_id", "title", "tag_ids"]
    return None


def find_header_row(rows: list[list[str]], kind: InputKind, options: ReadOptions) -> HeaderRow:
    """Return the first of the rows with the most recognized column names."""
    if not (filled_rows := list(filter(_count_filled, rows))):
        return HeaderRow([], 0, 0)
    overrides = set(filter(None, options.get_column_overrides(kind).values()))
    match_counts = [len(match_columns(row, kind, options)) for row in rows]
    if overrides and all(name.replace(",", "").isdecimal() for name in overrides):
        default_counts = (len(match_columns(row, kind, ReadOptions())) for row in rows)
        if max(default_counts) < 2:  # --column gives positions
            return HeaderRow([str(index + 1) for index in range(max(map(len, filled_rows)))], 0, 1, is_data=True)
    match_count = max(match_counts)
    row_index = match_counts.index(match_count)
    if not match_count or (not overrides and _resembles_data(rows, row_index, match_count)):
        # Without --label-separator, the shorter text could be a title.
        if kind == "questions" and options.label_separator and (names := _name_headerless_columns(filled_rows)):
            return HeaderRow(names, 0, len(names), is_data=True)
        return HeaderRow(max(filled_rows, key=_count_filled), 0, 0)
    names = [name.strip() for name in rows[row_index]]
    while names and not names[-1]:
        names.pop()
    return HeaderRow(names, row_index, match_count)


class GridReader(FileReader):
    @property
    @abstractmethod
    def header_row(self) -> HeaderRow: ...

    @abstractmethod
    def read_cells(self) -> Iterator[list[str] | RejectedRow]:
        """Yield the rows from `header_row.row_index` on."""

    def read_header(self) -> list[str]:
        if not self.header_row.match_count and self.kind != "ids":
            field = {"questions": "title", "tags": "tags.name"}.get(self.kind, f"{self.kind}.question_id")
            raise QtagError(
                f"{self.name} has no {field} column, or no header. Its first row is: "
                f"{', '.join(self.header_row.names):.300}. Specify each column by name, as in --column {field}=NAME, "
                f"or by position if there is no header, as in --column {field}=1."
            )
        return self.header_row.names

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        rows = self.read_cells()
        # Concatenated exports repeat their header, and pasted text can end with a Markdown code fence.
        header_cells = [] if self.header_row.is_data else next(rows, [])
        for cells in rows:
            if isinstance(cells, RejectedRow):
                yield cells
            elif any(map(str.strip, cells[len(self.header) :])):
                yield RejectedRow("more cells than columns", ",".join(cells))
            elif any(map(str.strip, cells)):
                unmarked_cells = [cells[0].removeprefix("\ufeff"), *cells[1:]]
                if unmarked_cells not in (header_cells, _CODE_FENCE_ROW):
                    values = map(unescape_cell, cells) if self.kind == "tags" else cells
                    yield dict(zip(self.header, values, strict=False))
