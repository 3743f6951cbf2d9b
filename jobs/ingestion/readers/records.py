"""Converts a source's records, whatever its format, to rows of text with canonical names."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from qtag.jobs.ingestion.readers.columns import ColumnMapping, InputKind, get_column_key
from qtag.jobs.ingestion.readers.values import (
    JSON_DECODER,
    LABEL_NAME_KEYS,
    LABEL_OBJECT_SEPARATOR,
    convert_to_labels,
    convert_to_text,
    get_nested_value,
)
from qtag.jobs.ingestion.validation import FALSE_TEXTS, NULL_TEXTS, TRUE_TEXTS, WHOLE_FLOAT_PATTERN
from qtag.schemas.column_names import find_column
from qtag.schemas.errors import QtagError

SAMPLE_ROWS = 1000
# These decide whether a record is a question and whether it is deleted, and are not part of the row.
STATUS_COLUMNS = ("post_type", "row_type", "parent_id", "deleted_at")

_ANSWER_TYPE = re.compile(r"(answer|comment|reply)s?|[ac]_(hidden|queued)|q_queued|回答|答案|评论|回复")
_ANSWER_LETTERS = ("a", "c")
_HIDDEN_TYPE = "q_hidden"  # Question2Answer's deleted question
_UNSET_VALUE = re.compile(r"|false|null|-1?|0[-0 :.]*|0001-01-01.*", re.IGNORECASE)
_EMPTY_VALUES: tuple[Any, ...] = (None, "", [], "[]", {})
_WHOLE_FLOAT = re.compile(WHOLE_FLOAT_PATTERN)


class RejectedRow(NamedTuple):
    reason: str
    text: str


type Row = dict[str, Any] | RejectedRow


def _is_set(value: Any) -> bool:
    text = "" if value is None else str(value).strip()
    return text not in NULL_TEXTS and not _UNSET_VALUE.fullmatch(text)


def _format_flag(value: Any) -> str:
    return convert_to_text(value).strip().lower().removesuffix(".0")


def _apply_status(row: dict[str, Any]) -> bool:
    """Remove the STATUS_COLUMNS from `row`, mark it if they say that it is deleted, and return whether it is a question."""
    post_type, row_type, parent_id, deleted_at = (row.pop(name, None) for name in STATUS_COLUMNS)
    post_type = _format_flag(post_type)
    type_name = post_type or (_format_flag(row_type) if isinstance(row_type, str) else "")
    if type_name == _HIDDEN_TYPE or _is_set(deleted_at):
        row["deleted"] = "true"
    if post_type.isdecimal():
        return post_type == "1"
    if _ANSWER_TYPE.fullmatch(type_name):
        return False
    # A column named `type` can also hold a question's category, so a letter or a parent alone is not enough.
    is_reply = (type_name in _ANSWER_LETTERS and "title" in row) or (_is_set(parent_id) and "description" in row)
    return not is_reply or _is_set(row.get("title"))


class RecordConverter:
    """A source name is a column, a path such as `node.title`, or, for labels, several columns such as `Tag1,Tag2`."""

    def __init__(self, header: list[str], mapping: ColumnMapping, kind: InputKind, source: str) -> None:
        self.mapping, self.kind, self.source, self._header = mapping, kind, source, header
        label_source = mapping.get("tag_ids", "")
        self._label_columns = label_source.split(",") if "," in label_source and label_source not in header else []
        self._is_one_hot = False

    def list_source_columns(self) -> list[str]:
        """Return the columns of the header that the mapping reads."""
        names = {*self.mapping.values(), *self._label_columns}
        names |= {name.partition(".")[0] for name in names.difference(self._header)}
        return [name for name in self._header if name in names]

    @property
    def needs_sample(self) -> bool:
        return not set(self.mapping.values()) <= set(self._header)

    def inspect_sample(self, records: Iterable[Row]) -> None:
        """Detect one-hot label columns. Raise QtagError if none of the first `records` has a nested field."""
        unseen_paths = {name: path for name, path in self.mapping.items() if path not in self._header}
        if self._label_columns:
            del unseen_paths["tag_ids"]
        flags, examples = set[str](), dict[str, str]()
        for record in (record for record in records if isinstance(record, dict)):
            flags.update(_format_flag(record.get(name))[:10] for name in self._label_columns)
            for name, path in list(unseen_paths.items()):
                if (root := record.get(path.partition(".")[0])) in _EMPTY_VALUES:
                    continue
                examples.setdefault(name, f"{root!r:.200}")
                if self._select_values(record, {name: path}):
                    del unseen_paths[name], examples[name]
        self._is_one_hot = flags <= {*TRUE_TEXTS, *FALSE_TEXTS}
        for name, example in examples.items():
            raise QtagError(f"{self.source} has no field {unseen_paths[name]!r} in {example}. Check --column.")

    def _combine_label_columns(self, record: dict[str, Any]) -> list[Any]:
        if not self._is_one_hot:
            return [value for name in self._label_columns if (value := record.get(name)) not in NULL_TEXTS]
        flags = {name: _format_flag(record.get(name)) for name in self._label_columns}
        if invalid_flags := set(flags.values()) - {*TRUE_TEXTS, *FALSE_TEXTS}:
            raise QtagError(f"{self.source} has {invalid_flags.pop()!r:.40} in a label column of 0 and 1. Correct it.")
        return [name for name, flag in flags.items() if flag in TRUE_TEXTS]

    def _select_values(self, record: dict[str, Any], mapping: ColumnMapping) -> dict[str, Any]:
        values = {}
        for name, source_name in mapping.items():
            if source_name in record:
                values[name] = record[source_name]
            elif name == "tag_ids" and self._label_columns:
                values[name] = self._combine_label_columns(record)
            elif len(keys := source_name.split(".")) > 1:
                with suppress(KeyError):
                    value = get_nested_value(record, keys)
                    is_one_name = (
                        name == "tag_ids" and isinstance(value, str) and find_column(keys[-1:], LABEL_NAME_KEYS)
                    )
                    values[name] = {"name": value} if is_one_name else value
        return values

    def _convert_value(self, name: str, value: Any) -> str | list[str]:
        if not isinstance(value, (list, dict)):
            text = convert_to_text(value)
            return _WHOLE_FLOAT.sub(r"\1", text.strip()) if name == "question_id" and "." in text else text
        if name in ("tag_ids", "tag_id", "parent_ids", "parent_name", "aliases"):
            labels = convert_to_labels(value)
            if name in ("tag_ids", "tag_id") and self.kind != "tags":
                return labels[0] if len(labels) == 1 and (name == "tag_id" or isinstance(value, dict)) else labels
            parts = [list(filter(None, label.split(LABEL_OBJECT_SEPARATOR))) for label in labels]
            references = [part[-1 if name == "aliases" else 0] for part in parts if part]
            return references if isinstance(value, list) or len(references) > 1 else "".join(references)
        is_invalid_list = isinstance(value, list) and self.kind == "tags"  # kept, so that its row is rejected
        return list(map(convert_to_text, value)) if is_invalid_list else convert_to_text(value)

    def convert_record(self, record: dict[str, Any], mapping: ColumnMapping) -> Row | None:
        """Return None for an answer or a comment. Each value is text, except that labels and parents can be a list."""
        try:
            row = self._select_values(record, mapping)
            if not row.keys().isdisjoint(STATUS_COLUMNS) and not _apply_status(row):
                return None
            for name, value in row.items():
                try:
                    row[name] = self._convert_value(name, value)
                except QtagError as error:
                    flag = f"--column {get_column_key(self.kind, name)}={mapping[name]}.KEY"
                    raise QtagError(
                        f"{self.source}: in {mapping[name]!r}, {error}. Select a key with {flag}."
                    ) from None
        except RecursionError:
            return RejectedRow("nested too deeply", "")
        if self.kind != "tags" and isinstance(row.get("tag_id"), list):
            return RejectedRow("a list where one value belongs", str(row))
        return row

    def convert_json(self, document: str) -> Row | None:
        return self.convert_record(JSON_DECODER.decode(document), self.mapping)

    def describe_columns(self) -> dict[str, Any]:
        """Return the `columns` and `unread` keys of a source's description."""
        read_names = {"", *self.list_source_columns()}
        return {"columns": self.mapping, "unread": [name for name in self._header if name not in read_names]}
