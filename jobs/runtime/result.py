"""The base of every command's result."""

import re
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from qtag.model.runtime.formatting import format_value

# Field metadata. INLINE merges the value's keys into the parent object; both omit the field when it is None.
INLINE = frozendict(inline=True, optional=True)
OPTIONAL = frozendict(optional=True)

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def convert_to_json(value: Any) -> Any:
    """Convert dataclasses to dicts, recursively."""
    if isinstance(value, Result):
        return value.to_json()
    if isinstance(value, list):
        return list(map(convert_to_json, value))
    return _convert_fields(value) if is_dataclass(value) else value


def _convert_fields(value: Any) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for field in fields(value):
        converted = convert_to_json(getattr(value, field.name))
        if converted is not None or not field.metadata.get("optional"):
            document |= converted if field.metadata.get("inline") else {field.name: converted}
    return document


def format_counts(**counts: int) -> str:
    """Return text such as `1,200 read, 3 tags changed`."""
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def format_copies(count: int, kind: str) -> str:
    """Return a line to append to a result, or nothing if `count` is 0."""
    return f"\nLeft out {count:,} {kind} questions that are copies of a training question." if count else ""


@dataclass(frozen=True)
class Result:
    """A subclass's field names are the keys that `--json` prints, so they are part of the public interface."""

    def to_json(self) -> Any:
        return _convert_fields(self)

    def to_record(self) -> Any:
        """Return what the store keeps of this result. It must contain no question text."""
        return self.to_json()

    def format_text(self) -> str:
        """Return the result for a person to read: by default, one line for each key."""
        return "\n".join(f"{key.replace('_', ' ')}: {format_value(value)}" for key, value in self.to_json().items())

    def format_for_terminal(self) -> str:
        """Return `format_text` without control characters, which users' text could contain."""
        return _CONTROL_CHARACTER.sub("\ufffd", self.format_text())

    def print_text(self) -> None:
        print(self.format_for_terminal())
