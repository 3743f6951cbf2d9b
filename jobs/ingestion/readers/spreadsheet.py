"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, reduce
from itertools import islice
from typing import Any, NamedTuple

lazy from python_calamine import CalamineError, CalamineWorkbook

from qtag.jobs.ingestion.readers.grid import HEADER_SEARCH_ROWS, GridReader, HeaderRow, find_header_row
from qtag.jobs.ingestion.readers.input_file import READ_ERRORS
from qtag.schemas.errors import QtagError

_PRECISION_LIMIT = 1e15  # a spreadsheet stores 15 significant digits
_REMEDY = "Save it as CSV."
# calamine allocates the rectangle around a sheet's values, which one distant cell can make gigabytes large.
_MAX_EMPTY_CELLS, _MAX_EMPTY_CELLS_PER_VALUE = 5_000_000, 20
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br=["\']([A-Z]{1,3})(\d{1,9})[^<>]*+(?<!/)>')
_CHUNK_BYTES = 2**22


class _Layout(NamedTuple):
    sheet_name: str
    header_row: HeaderRow


def _format_cell(value: Any) -> str:
    if isinstance(value, float) and abs(value) >= _PRECISION_LIMIT:
        return f"{value:E}"  # an id in scientific notation is rejected later
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _read_sheet(sheet: Any) -> Iterator[list[str]]:
    for row in sheet.iter_rows() if sheet.height else ():
        yield list(map(_format_cell, row))


class SpreadsheetReader(GridReader):
    format_name = "spreadsheet"

    def _check_size(self) -> None:
        """Refuse an .xlsx or .ods file that would take too much memory, before calamine loads it."""
        content = io.BytesIO(self.file.read_document(_REMEDY))
        with suppress(*READ_ERRORS, RuntimeError), zipfile.ZipFile(content) as archive:  # calamine reports the rest
            self.file.check_document_size(sum(member.file_size for member in archive.infolist()), _REMEDY)
            for name in filter(re.compile(r"xl/worksheets/[^/]+").fullmatch, archive.namelist()):
                value_count, height, columns = 0, 0, {b"A"}
                with archive.open(name) as stream:
                    while chunk := stream.read(_CHUNK_BYTES):
                        cells = _FILLED_CELL.findall(chunk)
                        value_count += len(cells)
                        height = max([height, *(int(row) for _, row in cells)])
                        columns.update(column for column, _ in cells)
                last_column = max(columns, key=lambda column: (len(column), column))
                width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, last_column, 0)
                if height * width > _MAX_EMPTY_CELLS + _MAX_EMPTY_CELLS_PER_VALUE * value_count:
                    raise QtagError(
                        f"{self.name} has a sheet that extends to {last_column.decode()}{height}, with only "
                        f"{value_count:,} values. Delete the cells outside the table."
                    )

    def _load_sheets(self) -> dict[str, Any]:
        """Return the sheet that --sheet selects, or every sheet, by name."""
        try:
            with self.file.open_stream() as stream:
                workbook = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
            names = [name for name in workbook.sheet_names if self.options.sheet in (None, name)]
            sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        except CalamineError as error:
            raise QtagError(f"{self.name} is not a readable spreadsheet: {error}. Save it again as .xlsx.") from None
        if not sheets:
            raise QtagError(
                f"{self.name} has no sheet {self.options.sheet!r}. Set --sheet to one of {workbook.sheet_names}."
            )
        return sheets

    @cached_property
    def _layout(self) -> _Layout:
        self._check_size()
        header_rows = {
            name: find_header_row(list(islice(_read_sheet(sheet), HEADER_SEARCH_ROWS)), self.kind, self.options)
            for name, sheet in self._load_sheets().items()
        }
        max_match_count = max(row.match_count for row in header_rows.values())
        best_names = [name for name, row in header_rows.items() if row.match_count == max_match_count]
        if len(best_names) > 1 and max_match_count:
            raise QtagError(f"{self.name} has {self.kind} on the sheets {best_names}. Select one with --sheet.")
        return _Layout(best_names[0], header_rows[best_names[0]])

    @property
    def header_row(self) -> HeaderRow:
        return self._layout.header_row

    def read_cells(self) -> Iterator[list[str]]:
        sheet = self._load_sheets()[self._layout.sheet_name]
        return islice(_read_sheet(sheet), self._layout.header_row.row_index, None)
