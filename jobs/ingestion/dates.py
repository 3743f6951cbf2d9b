"""Parses dates. Spark parses ISO 8601 and epoch values, and dateutil parses the other formats."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from dateutil import parser
from pyspark.sql import Column
from pyspark.sql import functions as F

from qtag.schemas.errors import QtagError

_NULL_TEXTS = (
    "",
    "na",
    "n/a",
    "nan",
    "nat",
    "null",
    "none",
    "\\n",
    "-",
    "#n/a",
    "<na>",
    "0000-00-00 00:00:00",
    "0000-00-00",
)
_DAY_AND_MONTH = r"^(\d\d?)[/.-](\d\d?)[/.-]\d{2,4}(?!\d)"
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_MIN_YEAR, _MAX_MONTH, _MAX_DATE_CHARS = 1900, 12, 100
# dateutil takes missing fields from a default, so a partial date parses differently with each of these.
_DEFAULT_DATES = (datetime(2000, 1, 1), datetime(2004, 2, 2))
# Hours east of UTC. An abbreviation with several meanings, such as CST, IST or BST, is not parsed.
_ZONE_OFFSETS = {
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "HKT": 8},
    **{"SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
    **{"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}

# Over dates such as 01/02/2024: the maximum first field, the maximum second field, and a date in which they differ.
type OrderStatistics = tuple[int | None, int | None, str | None]


def is_blank(text: Column) -> Column:
    return text.isNull() | F.lower(text).isin(*_NULL_TEXTS)


def parse_native(text: Column) -> Column:
    """Parse ISO 8601 and epoch values in the JVM. Any other value gives null."""
    # Java would resolve a zone abbreviation to one region, such as BST to Bangladesh.
    is_iso = text.rlike(r"^\d{4}-\d\d?-\d\d?(?!\d)") & ~text.rlike(r"[\d\s](?!UTC|GMT)[A-Z]{3,5}$")
    is_epoch = text.rlike(r"^\d{9,10}(\d{3}){0,3}$")  # seconds, milliseconds, microseconds or nanoseconds
    microseconds_per_unit = F.pow(F.lit(10), 6 - 3 * F.floor((F.length(text) - 8) / 3)).cast("decimal(10,3)")
    microseconds = (text.try_cast("decimal(20)") * microseconds_per_unit).try_cast("long")
    return F.when(is_iso, text.try_cast("timestamp")).when(is_epoch, F.timestamp_micros(microseconds))


def select_non_native(text: Column) -> Column:
    """Keep the values that need `parse_in_python`, and replace the others with null."""
    return F.when(parse_native(text).isNull() & ~is_blank(text), text)


def aggregate_order_statistics(text: Column) -> Column:
    """Return the aggregate that computes a column's OrderStatistics."""
    first, second = (F.regexp_extract(text, _DAY_AND_MONTH, group).try_cast("int") for group in (1, 2))
    return F.struct(F.max(first), F.max(second), F.max(F.when(first != second, text)))


def is_day_first(statistics: Sequence[OrderStatistics], date_order: str | None, source: str) -> bool:
    """Return `date_order`, or infer it from each date column's statistics. Raise QtagError if it is ambiguous."""
    examples = [example for _, _, example in statistics if example]
    if date_order or not examples:
        return date_order == "day-first"
    first_is_day = any((maximum or 0) > _MAX_MONTH for maximum, _, _ in statistics)
    second_is_day = any((maximum or 0) > _MAX_MONTH for _, maximum, _ in statistics)
    if first_is_day == second_is_day:
        raise QtagError(
            f"{source}: the order of day and month in {examples[0]!r:.100} is ambiguous. "
            "Pass --date-order day-first or --date-order month-first."
        )
    return first_is_day


def _resolve_zone(name: str | None, offset_seconds: int | None) -> int:
    """Return the offset in seconds. dateutil would ignore an unknown abbreviation, or read it as the local zone."""
    if offset_seconds is None and name and name not in _ZONE_OFFSETS:
        raise ValueError(f"unknown time zone {name}")
    return 3600 * _ZONE_OFFSETS.get(name or "", 0) if offset_seconds is None else offset_seconds


def parse_date(text: str, day_first: bool) -> datetime | None:
    """Return the time in UTC, or None unless `text` specifies a year, a month and a day."""
    if len(text) > _MAX_DATE_CHARS:
        return None
    if re.fullmatch(r"\d{5}(\.\d+)?", text):  # an Excel serial date
        return _EXCEL_EPOCH + timedelta(seconds=round(float(text) * 86_400))
    if re.fullmatch(r"\d{9,10}\.\d+", text):
        return datetime.fromtimestamp(float(text), UTC)
    text = re.sub("[年月]", "-", text).replace("日", " ")
    # dateutil inverts the sign in `UTC+8`, as POSIX does. JavaScript and Go append the zone's name to its offset.
    text = re.sub(r"(?i)\(?(?:UTC?|GMT) ?([-+][\d:]+)\)?(?: \(.*\)$)?", r" \1", text.replace("\u2212", "-"))
    text = re.sub(r"(?<=[-+]\d{4}) [A-Z]{3,5}$", "", text)
    text = re.sub(r"(?<= [-+])(?=\d(?::|$))", "0", text)
    day_first = day_first and bool(re.match(_DAY_AND_MONTH, text))
    try:
        parsed, reparsed = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_resolve_zone) for default in _DEFAULT_DATES
        )
        if parsed != reparsed or parsed.year < _MIN_YEAR:
            return None
        return parsed.astimezone(UTC)
    except ValueError, ArithmeticError:
        return None


def parse_in_python(text: Column, day_first: bool) -> Column:
    """Apply `parse_date` as a UDF."""

    @F.arrow_udf("timestamp")  # type: ignore[call-overload]
    def parse_batch(values: pa.Array) -> pa.Array:
        timestamps = [parse_date(value, day_first) if value else None for value in values.to_pylist()]
        return pa.array(timestamps, pa.timestamp("us", "UTC"))

    return parse_batch(text)
