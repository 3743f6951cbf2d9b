"""Argument types and flags that several commands share."""

import argparse
import datetime
import re

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}


def parse_duration(text: str) -> float:
    """Return the seconds in `90`, `90s`, `10m` or `2h`."""
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", text)) or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive duration; write 90s, 10m or 2h")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def parse_iso_date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date; write it as 2026-03-31") from None


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    help_text = "blend (the default), profit, linear, ...: see docs/models.md"
    parser.add_argument("--model", dest="train.model", metavar="NAME", help=help_text)


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "--time-budget",
        dest="train.time_budget_seconds",
        type=parse_duration,
        metavar="T",
        help="for training each network: 90s, 10m, 2h",
    )


def add_no_spark_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-spark", action="store_true", help="train in this process, with no JVM")


def _parse_column_override(text: str) -> tuple[str, str]:
    canonical_name, separator, source_name = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{text!r} has no '='; write it as title=Subject")
    return canonical_name, source_name


def add_read_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each field of `ReadOptions`."""
    add = parser.add_argument_group("reading files").add_argument
    add(
        "--column",
        action="append",
        default=[],
        type=_parse_column_override,
        metavar="FIELD=NAME",
        help="the source column for a field: title=Subject, tags.name=Topic; repeats",
    )
    add("--encoding", help="of text files (default: detected)")
    add("--language", help="of the SKOS labels to use as names (default: English, else the most frequent)")
    add(
        "--label-separator",
        choices=["pipe", "comma", "semicolon", "newline", "punctuation", "space", "angle", "list", "none"],
    )
    add("--date-order", choices=["day-first", "month-first"], help="for dates such as 01/02/2024")
    add("--sheet", help="the sheet of a spreadsheet, or the key of a list in a JSON document")
    add("--query", help="a table or SELECT statement, for a JDBC source")
