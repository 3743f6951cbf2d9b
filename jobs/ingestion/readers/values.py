"""Converts the values of typed formats, which can be objects and lists, to text and labels."""

import json
import re
from typing import Any

from qtag.schemas.column_names import find_column
from qtag.schemas.errors import QtagError

# A label that was read from an object is its id, this character and its name. Either part can be empty.
LABEL_OBJECT_SEPARATOR = "\x1f"
LABEL_NAME_KEYS = "name tagname topicname title label preflabel displayname tag topic term text slug value 名称"

_LABEL_ID_KEYS = "tagid topicid labelid id uri @id"
_TEXT_KEYS = "rendered text raw html value content"

# Numbers are decoded as text, since they can be ids.
JSON_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda text: text.removesuffix(".0"), parse_constant=lambda _: None, strict=False
)


def _create_object_error(value: dict[str, Any], expected: str) -> QtagError:
    return QtagError(f"an object with the keys {', '.join(map(str, value)):.200} has no {expected}")


def convert_to_text(value: Any) -> str:
    """Return '' for a null, join a list of tokens with spaces, and unwrap an object that holds one text."""
    if isinstance(value, str):
        # JSON can encode an unpaired surrogate, which is invalid in UTF-8. Fixed-width exports pad with NUL.
        return (value if value.isascii() else value.encode("utf-8", "replace").decode()).rstrip("\0")
    if isinstance(value, list):
        return " ".join(filter(None, map(convert_to_text, value)))
    if isinstance(value, dict):
        key = next(iter(value), "") if len(value) <= 1 else find_column(value, _TEXT_KEYS)
        if key is None:
            raise _create_object_error(value, "text")
        return convert_to_text(value.get(key))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or value != value:  # null or NaN
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0")


def _is_scored_label(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and bool(re.fullmatch(r"0\.\d+|1(\.0)?", str(item[1])))


def convert_to_labels(value: Any) -> list[str]:
    """Return the labels in a list, an object or a scalar. Raise QtagError for an object that identifies no tag."""
    if isinstance(value, list):
        items = (item[0] if _is_scored_label(item) else item for item in value)
        return [label for item in items for label in convert_to_labels(item)]
    if not isinstance(value, dict):
        return [text] if (text := convert_to_text(value)) else []
    nested_values = [item for item in value.values() if isinstance(item, list | dict)]
    scalars = {key: item for key, item in value.items() if not isinstance(item, list | dict)}
    keys = find_column(scalars, _LABEL_ID_KEYS), find_column(scalars, LABEL_NAME_KEYS)
    if any(keys):
        parts = [convert_to_text(key and value[key]).strip() for key in keys]
        return [LABEL_OBJECT_SEPARATOR.join(parts)] if any(parts) else []
    if len(nested_values) == 1 or not value:  # a wrapper, such as GraphQL's `nodes`
        return convert_to_labels(nested_values)
    raise _create_object_error(value, "id or name")


def get_nested_value(value: Any, keys: list[str]) -> Any:
    """Follow `keys` through objects, JSON text and each item of a list. Raise KeyError if an object lacks one."""
    if not keys or value is None or value == "":
        return value
    if isinstance(value, str):
        try:
            value = JSON_DECODER.decode(value) if value.startswith(("{", "[")) else {}
        except ValueError:
            value = {}
    if isinstance(value, list):
        return [get_nested_value(item, keys) for item in value]
    if not isinstance(value, dict):
        raise KeyError(keys[0])
    return get_nested_value(value[keys[0]], keys[1:])
