"""Formats values and tables as text."""

from collections.abc import Sequence
from typing import Any


def format_value(value: Any) -> str:
    """Format a number, list or dict for display on one line."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3f}"
    if isinstance(value, dict):
        return ", ".join(f"{key} {format_value(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(format_value, value)) or "none"
    if type(value) is int:  # isinstance would also match bool
        return f"{value:,}"
    return str(value)


def _format_cell(value: Any) -> str:
    return " ".join(format_value(value).split()).replace("|", "\\|")


def format_table(rows: Sequence[dict[str, Any]]) -> str:
    """Format `rows` as a Markdown table, with columns aligned for a terminal."""
    if not rows:
        return "none"
    header = list(rows[0])
    body = [[_format_cell(value) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    separator = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in [header, separator, *body])
