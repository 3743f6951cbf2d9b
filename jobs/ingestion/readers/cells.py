"""Escapes CSV cells that a spreadsheet would evaluate as a formula or convert to a number."""

import re

_UNSAFE_CELL = re.compile(r"'*(?:[=+\-@\t\r]|0\d+$|\d{12,}$)")


def escape_cell(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would not keep `text` as text."""
    return f"'{text}" if _UNSAFE_CELL.match(text) else text


def unescape_cell(text: str) -> str:
    """Reverse `escape_cell`."""
    return text.removeprefix("'") if _UNSAFE_CELL.match(text) else text
