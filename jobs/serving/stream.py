"""Tags a stream of questions in JSON Lines."""

import json
from collections.abc import Iterator, Mapping
from io import BufferedIOBase
from typing import Any

from qtag.model.analysis.explanation import explain_suggestions
from qtag.model.predictor import Predictor
from qtag.model.question_texts import QuestionText, extract_text
from qtag.schemas.column_names import QUESTION_ID_NAMES, find_column
from qtag.schemas.errors import QtagError

MAX_LINE_BYTES = 2**24
_READ_BYTES = 2**18


def _read_available_lines(stream: BufferedIOBase) -> Iterator[list[bytes]]:
    """Yield the complete lines that have arrived, so a file is scored in batches and a typed line at once."""
    pending = bytearray()
    while chunk := stream.read1(_READ_BYTES):
        complete, newline, partial_line = chunk.rpartition(b"\n")
        if newline:
            yield bytes(pending + complete).split(b"\n")
            pending.clear()
        pending += partial_line
        if len(pending) > MAX_LINE_BYTES:
            raise QtagError(
                f"Standard input has a line of over {MAX_LINE_BYTES >> 20} MB. Put one question on each line."
            )
    yield [bytes(pending)]


def _parse_question(line: bytes, line_number: int, columns: Mapping[str, str]) -> tuple[dict[str, Any], QuestionText]:
    """Return the row's ids, under their own keys, and its text."""
    try:
        text = line.decode("utf-8-sig")
    except UnicodeError:
        raise QtagError(f"Line {line_number} of standard input is not UTF-8. Convert it, or use --questions.") from None
    try:
        row = json.loads(text)
        fields = {**row, **{field: row.get(name) for field, name in columns.items()}}
        id_keys = ("question_id", "id", columns.get("question_id") or find_column(row, QUESTION_ID_NAMES))
        return {key: row[key] for key in id_keys if key and key in row}, extract_text(fields)
    except ValueError, TypeError, RecursionError, QtagError:
        raise QtagError(
            f'Line {line_number} of standard input is {text[:60]!r}. Expected {{"title": "...", "description": "..."}}. '
            "Name other keys with --column title=KEY."
        ) from None


def tag_stream(
    predictor: Predictor, stream: BufferedIOBase, explain: bool, columns: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    """Yield each question's `tags`, with its id if it has one. `columns` are the values of --column."""
    line_count = 0
    for lines in _read_available_lines(stream):
        numbered_lines = enumerate(lines, line_count + 1)
        rows = [_parse_question(line, number, columns) for number, line in numbered_lines if line.strip()]
        line_count += len(lines)
        questions = [question for _, question in rows]
        suggestions = (
            [explain_suggestions(predictor, *question) for question in questions]
            if explain
            else predictor.suggest_many(questions)
        )
        for (ids, _), tags in zip(rows, suggestions, strict=True):
            yield {**ids, "tags": tags}
