"""The validation rules that question rows and tag rows share."""

from collections import Counter

from qtag.schemas.errors import QtagError
from qtag.schemas.tables import MAX_FIELD_CHARS

TRUE_TEXTS = ("true", "t", "yes", "y", "1", "是")
FALSE_TEXTS = ("false", "f", "no", "n", "0", "否", "")
# How databases, pandas and R write a missing value. A title or an id is missing only in the first three forms.
NULL_TEXTS = ("NULL", "\\N", "nan", "NaN", "NA", "N/A", "#N/A", "<NA>", "None", "NaT", "(null)", "null")
STRICT_NULL_TEXTS = NULL_TEXTS[:3]
WHOLE_FLOAT_PATTERN = r"^(-?\d{1,15})\.0+$"  # pandas converts an integer column with nulls to floats
ROUNDED_ID_PATTERN = r"^-?(\d[.,]\d+[eE]\+?\d\d|\d[eE]\+\d\d|\d{16,}\.0+)$"
MAX_REJECTED_ROW_CHARS = 2000

# Values of `reason` in the rejects table.
NO_ID_REASON = "no id"
ROUNDED_ID_REASON = "id rounded by a spreadsheet"
LONG_FIELD_REASON = f"field over {MAX_FIELD_CHARS:,} characters"

_TOLERATED_DELETION_COUNT = 5


def clear_null_text(name: str, text: str) -> str:
    """Return '' if `text`, the value of the column `name`, stands for a missing value."""
    return "" if text.strip() in get_null_texts(name) else text


def get_null_texts(name: str) -> tuple[str, ...]:
    return STRICT_NULL_TEXTS if name in ("question_id", "title") else NULL_TEXTS


def check_deleted_share(deleted_count: int, stored_count: int, max_share: float, action: str, noun: str) -> None:
    """Raise QtagError if a snapshot would delete or retire more than `max_share` of `stored_count` items."""
    if deleted_count > max(max_share * stored_count, _TOLERATED_DELETION_COUNT):
        raise QtagError(
            f"--snapshot would {action} {deleted_count:,} of {stored_count:,} {noun}, which exceeds "
            f"ingest.max_deleted_share={max_share}. Nothing was stored. Check that the input is complete, "
            "or pass --allow-deletions."
        )


def check_rejected_share(
    reject_counts: Counter[str], row_count: int, max_share: float, source: str, example_row: str
) -> None:
    """Raise QtagError if more than `max_share` of `row_count` rows were rejected."""
    rejected_count = reject_counts.total()
    # One invalid row, such as a totals row, does not fail a small file.
    is_tolerated = rejected_count == 1 and row_count != 1 and max_share > 0
    if rejected_count > max_share * row_count and not is_tolerated:
        reasons = "; ".join(f"{count:,} with {reason}" for reason, count in reject_counts.most_common())
        raise QtagError(
            f"{source}: {rejected_count:,} of {row_count:,} rows are invalid ({reasons}), such as {example_row[:200]}. "
            f"Nothing was stored. Fix them, or increase ingest.max_rejected_share from {max_share}."
        )
