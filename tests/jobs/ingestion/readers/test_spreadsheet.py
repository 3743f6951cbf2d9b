import openpyxl
import pytest

from qtag.schemas.errors import QtagError


def test_cover_sheet_caption_and_numeric_cells(read_file, expected_rows, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this export"])
    sheet = workbook.create_sheet("rows")
    text_rows = [list(row.values()) for row in expected_rows]
    numeric_rows = [[12, 6502, None], [7135802359405653535, "x", None]]
    for row in [["Questions"], [], ["Id", "Title", "Tags"], *text_rows, *numeric_rows]:
        sheet.append(row)
    workbook.save(tmp_path / "q.xlsx")
    *rows, numeric_row, rounded_row = read_file(tmp_path / "q.xlsx")
    assert (rows, numeric_row["question_id"], numeric_row["title"]) == (expected_rows, "12", "6502")
    assert "E+" in rounded_row["question_id"]


def test_invalid_workbook_is_an_error(read_file, tmp_path):
    with pytest.raises(QtagError, match="not a readable spreadsheet"):
        read_file(tmp_path / "q.xlsx", "not a workbook")
