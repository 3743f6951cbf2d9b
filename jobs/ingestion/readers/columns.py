"""Maps a source's column names to qtag's canonical names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from qtag.schemas.column_names import (
    DESCRIPTION_NAMES,
    QUESTION_ID_NAMES,
    TITLE_NAMES,
    find_column,
    normalize_column_name,
)
from qtag.schemas.errors import QtagError

type InputKind = Literal["questions", "labels", "tags", "feedback", "ids"]  # `ids` is for `erase --questions`
type ColumnMapping = dict[str, str]  # canonical name -> source name

# A row of a tags file needs at least one of these.
TAG_KEY_COLUMNS = ("tag_id", "name", "path", "source")

# The source names that are recognized for each canonical name: normalized, and in order of preference.
_LABELS = (
    "tagids tags labels topicids topics tagid tag tagname tagnames label topicid topic subjecturis 话题 标签 话题id"
)
_NUMBERED_LABEL = re.compile(r"(?:tag|label|topic|话题|标签)\d*")
_LOCALIZED_NAME = re.compile(r"(?:label|name)_([a-z]{2})")  # as in Annif's vocabularies
_UPDATED_AT = "updatedat lastactivitydate lasteditdate updated updatedtime updatetime modified 更新时间 修改时间"
COLUMN_NAMES: dict[InputKind, dict[str, str]] = {
    "questions": {
        "question_id": QUESTION_ID_NAMES,
        "title": TITLE_NAMES,
        "description": DESCRIPTION_NAMES,
        "tag_ids": _LABELS,
        "created_at": "createdat creationdate created createdtime createtime createddate date 创建时间 提问时间",
        "updated_at": _UPDATED_AT,
        "deleted": "deleted isdeleted 已删除",
        "split": "split",
        "post_type": "posttypeid",
        "row_type": "posttype type 类型",
        "parent_id": "parentid",
        "deleted_at": "deletiondate deletedat 删除时间",
    },
    "labels": {"question_id": QUESTION_ID_NAMES, "tag_ids": _LABELS},
    "feedback": {
        "question_id": QUESTION_ID_NAMES,
        "tag_id": "tagid topicid tag tagname topic label 话题id 标签id 话题 标签",
        "verdict": "verdict decision",
        "updated_at": _UPDATED_AT,
    },
    "ids": {"question_id": QUESTION_ID_NAMES},
    "tags": {
        "source": "sourcetagname synonym",
        "target": "targettagname master",
        "approved": "approvaldate",
        "tag_id": "tagid topicid childid id uri 话题id 标签id 编号",
        "name": "name tagname topicname childname child tag topic label preflabel title 名称 话题 话题名称 标签",
        "description": "description excerpt definition 描述 简介",
        "parent_ids": "parentids parents parentid 父话题id",
        "parent_name": "parentname parent 父话题",
        "path": "path fullpath 路径",
        "aliases": "aliases alias synonyms 别名",
        "retired": "retired deprecated",
        "merged_into": "mergedinto replacedby",
        "excerpt_post": "excerptpostid",
    },
}


@dataclass(frozen=True)
class ReadOptions:
    # From --column. The keys for other files than questions have a prefix, such as `tags.`.
    columns: ColumnMapping = field(default_factory=dict)
    encoding: str | None = None
    language: str | None = None
    label_separator: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    query: str | None = None
    has_label_indices: bool = False  # whether labels can be line numbers in the tags file. No flag sets it

    def __post_init__(self) -> None:
        valid_keys = [
            get_column_key(kind, name) for kind, names in COLUMN_NAMES.items() if kind != "ids" for name in names
        ]
        if unknown_keys := [key for key in self.columns if key not in valid_keys]:
            raise QtagError(
                f"--column {unknown_keys[0]}=... names an unknown field. Choose from: {', '.join(valid_keys)}."
            )

    @classmethod
    def pop_flags(cls, flags: dict[str, Any]) -> ReadOptions:
        """Remove from `flags`, and convert, those that `add_read_arguments` defines."""
        values = {option.name: flags.pop(option.name) for option in fields(cls) if option.name in flags}
        return cls(columns=dict(flags.pop("column", ())), **values)

    def get_column_overrides(self, kind: InputKind) -> ColumnMapping:
        """Return the --column values that apply to `kind`, keyed without their prefix."""
        keys = {name: get_column_key(kind, name) for name in COLUMN_NAMES[kind]}
        return {name: self.columns[key] for name, key in keys.items() if key in self.columns}


def get_column_key(kind: InputKind, canonical_name: str) -> str:
    return canonical_name if kind == "questions" else f"{kind}.{canonical_name}"


def _resolve_override(header: list[str], source_name: str) -> str | None:
    """Return `source_name` as the header spells it. It can be a column, `column.key`, `a,b,c` or the range `a..c`."""

    def find_name(name: str) -> str | None:
        return name if name in header else find_column(header, normalize_column_name(name))

    if name := find_name(source_name):
        return name
    for separator in ("..", ","):
        if None not in (names := list(map(find_name, source_name.split(separator)))):
            first_index, last_index = (header.index(str(name)) for name in (names[0], names[-1]))
            return ",".join(map(str, header[first_index : last_index + 1] if separator == ".." else names)) or None
    root, _, keys = source_name.partition(".")
    return f"{name}.{keys}" if (name := find_name(root)) else None


def match_columns(header: Iterable[str], kind: InputKind, options: ReadOptions) -> ColumnMapping:
    """Map the recognized columns of `header`. An empty override, such as `--column title=`, leaves a field unread."""
    header, overrides = list(header), options.get_column_overrides(kind)
    mapping = {key: name for key, value in overrides.items() if value and (name := _resolve_override(header, value))}
    used_names = {name.partition(".")[0] for name in mapping.values()}.union(mapping.values())
    unmatched: dict[str, str] = {}  # normalized name -> source name
    for source_name in header:
        if source_name not in used_names:
            unmatched.setdefault(normalize_column_name(source_name), source_name)
    numbered_labels = [name for key, name in unmatched.items() if _NUMBERED_LABEL.fullmatch(key)]
    for canonical_name, candidates in COLUMN_NAMES[kind].items():
        matches = [name for name in candidates.split() if name in unmatched]
        if matches and canonical_name not in overrides:
            mapping[canonical_name] = unmatched.pop(matches[0])
    if kind in ("questions", "labels") and "tag_ids" not in overrides:
        has_numbers = any(name[-1].isdigit() for name in numbered_labels)
        if has_numbers and mapping.get("tag_ids") in (None, *numbered_labels):
            mapping["tag_ids"] = ",".join(numbered_labels)
    if kind == "tags" and "name" not in mapping | overrides:
        names = {match[1]: name for name in header if (match := _LOCALIZED_NAME.fullmatch(name))}
        if names:
            mapping["name"] = names.get(options.language or "en", next(iter(names.values())))
    return mapping


def find_missing_column(mapping: ColumnMapping, kind: InputKind) -> str | None:
    if kind == "tags":
        return None if mapping.keys() & TAG_KEY_COLUMNS else "name"
    if kind != "questions":
        return next((name for name in COLUMN_NAMES[kind] if name not in mapping and name != "updated_at"), None)
    is_partial_update = "question_id" in mapping and mapping.keys() & {"tag_ids", "deleted", "split"}
    return None if is_partial_update or mapping.keys() & {"title", "description"} else "title"


def resolve_columns(header: list[str], kind: InputKind, options: ReadOptions, source: str) -> ColumnMapping:
    """Return `match_columns`. Raise QtagError if a required column is missing or a matched one is duplicated."""
    mapping = match_columns(header, kind, options)
    header_text = ", ".join(name[:40] for name in header[:30] if name) or "none"
    for canonical_name, source_name in options.get_column_overrides(kind).items():
        if source_name and canonical_name not in mapping:
            raise QtagError(
                f"{source} has no column {source_name!r} for --column {canonical_name}. Its columns are: {header_text}."
            )
    for source_name in mapping.values():
        if header.count(source_name) > 1:
            raise QtagError(f"{source} has two columns named {source_name!r}. Rename or remove one.")
    if missing_name := find_missing_column(mapping, kind):
        if kind == "ids":
            raise QtagError(
                f"{source} has no question_id column. Its columns are: {header_text}. "
                "Rename the column, or list one id on each line."
            )
        key = get_column_key(kind, missing_name)
        raise QtagError(
            f"{source} has no {key} column. Its columns are: {header_text}. Specify it with --column {key}=NAME."
        )
    return mapping
