"""Extracts titles and descriptions from the forms in which callers pass questions."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from qtag.schemas.column_names import DESCRIPTION_NAMES, TITLE_NAMES, find_column
from qtag.schemas.errors import QtagError

type Question = str | Sequence[Any] | Mapping[str, Any] | None
type QuestionText = tuple[str | None, str | None]


def _convert_to_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    with suppress(pa.ArrowException, OverflowError):
        if not pa.scalar(value, from_pandas=True).is_valid:  # NaN, NA or NaT
            return None
    if isinstance(value, Real):  # a title such as 2048, which a CSV reader converted
        return str(value)
    raise QtagError(f"A title or description must be text or missing, not {reprlib.repr(value)}.")


@lru_cache(maxsize=64)
def _find_text_columns(header: tuple[object, ...]) -> tuple[str | None, str | None]:
    names = find_column(header, TITLE_NAMES), find_column(header, DESCRIPTION_NAMES)
    if not any(names):
        raise QtagError(f"A question needs a title or a description, but its columns are {reprlib.repr(header)}.")
    return names


def extract_text(question: Question) -> QuestionText:
    """Return the title and description of a title, a (title, description) pair, or a mapping with `ingest`'s names."""
    values: Sequence[Any]
    if isinstance(question, Mapping):
        values = [name and question[name] for name in _find_text_columns(tuple(question))]
    elif isinstance(question, tuple | list | np.ndarray):
        values = [*question, None] if len(question) == 1 else question
    else:
        values = question, None
    if len(values) != 2:
        raise QtagError(f"Expected a title or a (title, description) pair, not {reprlib.repr(question)}.")
    return _convert_to_text(values[0]), _convert_to_text(values[1])


def extract_texts(questions: Iterable[Question] | Any) -> list[QuestionText]:
    """Apply `extract_text` to each item of an iterable, or to each row of a pandas, Polars or Arrow table."""
    if isinstance(questions, str | bytes | Mapping):
        raise QtagError(f"Expected a list of questions, not a {type(questions).__name__}. Put it in a list.")
    if hasattr(type(questions), "sparkSession"):
        raise QtagError("A Spark DataFrame is tagged by qtag.jobs.tag_questions.")
    if hasattr(questions, "columns"):
        table: Any = questions
        header = table.column_names if isinstance(table, pa.Table | pa.RecordBatch) else table.columns
        columns = [
            np.asarray(table[name], object) if name else [None] * len(table)
            for name in _find_text_columns(tuple(header))
        ]
        questions = zip(*columns, strict=True)
    return list(map(extract_text, questions))
