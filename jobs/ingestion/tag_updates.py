"""The rules by which the rows of tag files change the stored tags. The tag graph fits on the driver."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from qtag.jobs.ingestion.labels import detect_separator, split_labels
from qtag.jobs.ingestion.readers.tag_paths import PATH_SEPARATOR
from qtag.jobs.ingestion.validation import TRUE_TEXTS
from qtag.model.runtime.progress import log
from qtag.model.taxonomy.catalogue import NAME_PREFIX, Catalogue, Tag
from qtag.schemas.tables import MAX_GRAPH_DEPTH

_NULL_TEXTS = ("", "none", "null", "na", "nan", "\\n")
_ROOT_PARENT_IDS = ("0", "-1")
_LIST_SYNTAX = re.compile(r"[|;,｜；，、<\[]")
# Under different parents, tags with one of these names have nothing in common.
_CATCH_ALL_NAME = re.compile(r"others?|general|misc\.?|miscellaneous|uncategori[sz]ed|其[他它]|综合", re.IGNORECASE)

type TagRow = dict[str, Any]  # each value is a str, except that `parent_ids` and `aliases` can be lists


def build_catalogue(tags: Iterable[Tag]) -> Catalogue:
    """Sort the tags by id. Raise QtagError for a cycle, an unknown parent or a graph that is too deep."""
    catalogue = Catalogue(sorted(tags, key=lambda tag: tag.tag_id))
    _ = catalogue.graph  # building the graph validates it
    return catalogue


def generate_tag_id(name: str, existing_ids: Container[str]) -> str:
    """Return the name itself, with a prefix if it is another tag's id."""
    return NAME_PREFIX + name if name in existing_ids else name


def retire_unlisted_tags(tags: Iterable[Tag], listed_ids: Container[str]) -> list[Tag]:
    """Return the tags, with those retired that are neither listed nor merged."""
    return [tag if tag.tag_id in listed_ids or tag.merged_into else replace(tag, retired=True) for tag in tags]


def _split_path(path: str) -> list[str]:
    names = re.split(r"\s>\s" if PATH_SEPARATOR in path else r">|(?<=[^#])##(?=[^#])", path, maxsplit=MAX_GRAPH_DEPTH)
    return list(map(str.strip, names))


def _assign_path_ids(rows: list[TagRow], stored_ids: Container[str]) -> dict[tuple[str, ...], str]:
    """Return the id of each path, or start of a path, whose last name does not identify one tag."""
    paths = [tuple(_split_path(row.get("path", ""))) for row in rows]
    id_by_path = {path: row["tag_id"] for path, row in zip(paths, rows, strict=True) if any(path) and row.get("tag_id")}
    has_ids, prefixes = bool(id_by_path), {path[:end] for path in paths for end in range(1, len(path) + 1)}
    name_counts = Counter(prefix[-1] for prefix in prefixes)
    for prefix in prefixes:
        path_id, is_shared = PATH_SEPARATOR.join(prefix), name_counts[prefix[-1]] > 1
        if len(prefix) > 1 and (
            path_id in stored_ids or (is_shared and (has_ids or _CATCH_ALL_NAME.fullmatch(prefix[-1])))
        ):
            id_by_path.setdefault(prefix, path_id)
    return id_by_path


def _find_joined_names(rows: list[TagRow], id_by_path: Container[tuple[str, ...]]) -> list[str]:
    """Return the names that the paths put under several parents, and that become one tag."""
    paths = (tuple(_split_path(row.get("path", ""))) for row in rows)
    edges = {path[end - 2 : end] for path in paths for end in range(2, len(path) + 1) if path[:end] not in id_by_path}
    return sorted(name for name, count in Counter(name for _, name in edges).items() if count > 1)


def _split_list_column(rows: list[TagRow], column: str, known_labels: Collection[str], source: str) -> list[TagRow]:
    """Return the rows with the text cells of `column` split into lists."""
    if not (cells := {row[column] for row in rows if isinstance(row.get(column), str)}):
        return rows
    has_single_aliases = column == "aliases" and not any(map(_LIST_SYNTAX.search, cells))  # their spaces are literal
    is_edge_list = "parent_name" in rows[0]
    separator = detect_separator(cells, known_labels, source, one_per_row=has_single_aliases or is_edge_list)
    return [
        row | {column: split_labels(row[column], separator)} if isinstance(row.get(column), str) else row
        for row in rows
    ]


def _count_matches(references: Iterable[str], keys: Container[str]) -> int:
    return sum(reference in keys for reference in references)


def _apply_history(tag: Tag, stored: Tag) -> Tag:
    """Add the stored name to the former names if it changed, and keep the stored order of unchanged aliases."""
    former_names = [name for name in dict.fromkeys([*stored.former_names, stored.name]) if name != tag.name]
    aliases = stored.aliases if set(tag.aliases) == set(stored.aliases) else tag.aliases
    return replace(tag, former_names=former_names, aliases=aliases)


class TagMerger:
    """Merges rows into a copy of the stored tags. A field or a tag that the rows omit keeps its stored value."""

    def __init__(self, stored: Catalogue) -> None:
        self._stored_tags = {tag.tag_id: tag for tag in stored.tags}
        self._tags = dict(self._stored_tags)
        # Later entries win a shared name: a current name over a former one, and then an active tag.
        active_last = sorted(stored.tags, key=lambda tag: not (tag.retired or tag.merged_into))
        self._id_by_name = {name: tag.tag_id for tag in active_last for name in tag.former_names}
        self._id_by_name |= {tag.name: tag.tag_id for tag in active_last}
        self._listed_ids: set[str] = set()
        self._reparented_ids: set[str] = set()
        self._successor_ids: set[str | None] = set()  # every tag that another has been merged into

    def get_tags(self) -> tuple[Tag, ...]:
        stored = self._stored_tags
        return tuple(_apply_history(tag, stored[key]) if key in stored else tag for key, tag in self._tags.items())

    def get_listed_ids(self) -> frozenset[str]:
        """Return the ids of the tags that the merged rows define."""
        return frozenset(self._listed_ids)

    def merge_tag_rows(self, rows: list[TagRow], source: str, excerpts: Mapping[str, str]) -> Counter[str]:
        """Merge one file's rows, and return its counts for `tag_rows`. `excerpts` has a dump's descriptions by post id."""
        id_by_path = _assign_path_ids(rows, self._tags)
        if joined_names := _find_joined_names(rows, id_by_path):
            log.warning(
                "%s: each of %.200r is under several parents, and was joined into one tag. To separate them, add a tag_id column.",
                source,
                joined_names,
            )
        # First, since a row can refer to a later one.
        tag_ids = [self._merge_fields(row, excerpts, id_by_path) for row in rows]
        for tag_id in tag_ids:  # a later row can have released the name
            self._register_name(tag_id)
        rows = _split_list_column(rows, "parent_ids", self._tags.keys() | self._id_by_name.keys(), source)
        rows = _split_list_column(rows, "aliases", (), source)

        references = [value for row in rows for value in [*row.get("parent_ids", ()), row.get("merged_into")] if value]
        references_are_names = _count_matches(references, self._id_by_name) > _count_matches(references, self._tags)
        # A column named `parent` can contain ids or names.
        parents = [row["parent_name"] for row in rows if row.get("parent_name") and "parent_ids" not in row]
        parents_are_ids = _count_matches(parents, self._tags) > _count_matches(parents, self._id_by_name)
        for tag_id, row in zip(tag_ids, rows, strict=True):
            if parents_are_ids and row.get("parent_name"):
                row = row | {"parent_ids": [row["parent_name"]], "parent_name": ""}
            self._merge_references(tag_id, row, self._id_by_name if references_are_names else {})
        self._reverse_stored_merges({key for key, row in zip(tag_ids, rows, strict=True) if "merged_into" in row})
        return Counter(joined_by_name=len(joined_names))

    def merge_synonym_rows(self, rows: list[TagRow]) -> Counter[str]:
        """Merge one file's synonyms, and return the row count of each outcome."""
        ids_by_alias: defaultdict[str, set[str]] = defaultdict(set)
        for tag in self._tags.values():
            self._successor_ids.add(tag.merged_into)
            for alias in tag.aliases:
                ids_by_alias[alias].add(tag.tag_id)
        return Counter(self._merge_synonym(row, ids_by_alias) for row in rows)

    def _register_name(self, tag_id: str) -> None:
        """Make the tag's name refer to it, unless that is another tag's current name."""
        name = self._tags[tag_id].name
        if self._tags[self._id_by_name.setdefault(name, tag_id)].name != name:
            self._id_by_name[name] = tag_id

    def _reverse_stored_merges(self, assigned_ids: set[str]) -> None:
        """Where a file merges b into a and does not assign a's successor, remove a stored merge of a into b."""
        for tag_id in assigned_ids:
            successor = self._tags.get(self._tags[tag_id].merged_into or "")
            if successor and successor.merged_into == tag_id and successor.tag_id not in assigned_ids:
                self._update_tag(successor.tag_id, merged_into=None)

    def _update_tag(self, tag_id: str, **fields: Any) -> None:
        self._tags[tag_id] = replace(self._tags[tag_id], **fields)

    def _define_tag(self, tag_id: str, name: str) -> str:
        """Return `tag_id` or, if it is empty, the id for `name`. Add the tag if it does not exist."""
        tag_id = tag_id or self._id_by_name.get(name, name)
        if tag_id not in self._tags:
            self._tags[tag_id] = Tag(tag_id, name or tag_id)
            previous_id = self._id_by_name.setdefault(name, tag_id) if name else tag_id
            is_unlisted = previous_id != tag_id and previous_id not in self._listed_ids
            # A placeholder was created from a name alone: an unknown label, or the target of a reversed synonym.
            if is_unlisted and replace(self._tags[previous_id], parent_ids=()) == Tag(name, name):
                self._update_tag(previous_id, merged_into=tag_id)
                self._id_by_name[name] = tag_id
        self._listed_ids.add(tag_id)
        return tag_id

    def _add_parents(self, tag_id: str, parent_ids: Iterable[str]) -> None:
        """Replace the stored parents on the first call for `tag_id`, and append on later calls."""
        existing_ids = self._tags[tag_id].parent_ids if tag_id in self._reparented_ids else ()
        self._reparented_ids.add(tag_id)
        self._update_tag(tag_id, parent_ids=list(dict.fromkeys([*existing_ids, *parent_ids])))

    def _merge_fields(self, row: TagRow, excerpts: Mapping[str, str], id_by_path: Mapping[tuple[str, ...], str]) -> str:
        """Merge the row's path, name, description and `retired`, and return its tag id."""
        path = tuple(_split_path(row.get("path", "")))
        tag_id = self._define_tag(row.get("tag_id") or id_by_path.get(path, ""), row.get("name") or path[-1])
        ancestor_ids = [
            self._define_tag(id_by_path.get(path[:depth], ""), name) for depth, name in enumerate(path[:-1], 1) if name
        ]
        for parent_id, child_id in pairwise([*ancestor_ids, tag_id]):
            self._add_parents(child_id, [parent_id] if parent_id != child_id else [])
        fields: dict[str, Any] = {}
        if row.get("name") and row.get("tag_id"):  # without an id, a different name is a former name, not a rename
            self._update_tag(tag_id, name=row["name"])
            self._register_name(tag_id)
        if "description" in row or row.get("excerpt_post") in excerpts:
            fields["description"] = row.get("description") or excerpts.get(row.get("excerpt_post", "")) or None
        if "retired" in row:
            fields["retired"] = row["retired"].lower() in TRUE_TEXTS
        self._update_tag(tag_id, **fields)
        return tag_id

    def _is_null(self, reference: str, row: TagRow) -> bool:
        """Return whether `reference` is text such as `null`, or a table's `0`, and no tag has that id or name."""
        is_table = "tag_id" in row and "name" in row and not (row.get("parent_ids") and row.get("parent_name"))
        is_marker = reference.lower() in _NULL_TEXTS or (is_table and reference in _ROOT_PARENT_IDS)
        return is_marker and reference not in self._tags and reference not in self._id_by_name

    def _merge_references(self, tag_id: str, row: TagRow, id_by_reference: Mapping[str, str]) -> None:
        """Merge the row's parents, aliases and successor."""
        parents = [parent for parent in row.get("parent_ids", ()) if not self._is_null(parent, row)]
        parent_ids = [id_by_reference.get(parent, parent) for parent in parents]
        if "parent_name" in row:  # an edge list also defines its parents
            name = "" if self._is_null(row["parent_name"], row) else row["parent_name"]
            if parent_ids:
                parent_ids = [self._define_tag(parent_id, name) for parent_id in parent_ids]
            elif name:
                parent_ids = [self._define_tag("", name)]
        if "parent_name" in row or "parent_ids" in row:
            self._add_parents(tag_id, parent_ids)
        if "aliases" in row:
            self._update_tag(tag_id, aliases=row["aliases"])
        if "merged_into" in row:
            successor = row["merged_into"]
            has_successor = successor and not self._is_null(successor, row)
            self._update_tag(tag_id, merged_into=id_by_reference.get(successor, successor) if has_successor else None)

    def _remove_alias(self, alias: str, ids_by_alias: dict[str, set[str]]) -> None:
        for tag_id in ids_by_alias.pop(alias, ()):
            self._update_tag(tag_id, aliases=[name for name in self._tags[tag_id].aliases if name != alias])

    def _promote_alias(self, alias: str, tag_id: str) -> str:
        """Return the id of a tag whose name is `alias`, for `tag_id` to be merged into."""
        if self._id_by_name.get(alias) == tag_id:  # also its former name
            self._update_tag(tag_id, name=alias)
            return tag_id
        promoted_id = self._define_tag(generate_tag_id(alias, self._tags), alias)
        self._update_tag(promoted_id, parent_ids=self._tags[tag_id].parent_ids)
        return promoted_id

    def _merge_synonym(self, row: TagRow, ids_by_alias: dict[str, set[str]]) -> str:
        """Add an alias or a merge, and return the outcome's key in the result's `tag_rows`. The later synonym wins."""
        source, target = row["source"], row.get("target", "")
        source_id, target_id = self._id_by_name.get(source), self._id_by_name.get(target)
        if row.get("approved", "yes").lower() in _NULL_TEXTS:
            return "synonyms_only_suggested"
        if source == target and target_id:
            return "synonyms_in_a_cycle"
        if source_id and source_id in ids_by_alias.get(target, ()) and target_id in (None, source_id):
            self._remove_alias(target, ids_by_alias)
            target_id = self._promote_alias(target, source_id)
        if target_id is None:
            return "synonyms_without_target"
        if source_id is None or (source_id == target_id and source != self._tags[source_id].name):
            self._remove_alias(source, ids_by_alias)  # two tags with the same alias would make it ambiguous
            self._update_tag(target_id, aliases=[*self._tags[target_id].aliases, source])
            ids_by_alias[source] = {target_id}
            return "synonyms_as_aliases"
        if source_id == target_id:
            return "synonyms_in_a_cycle"
        if source_id in self._successor_ids and source_id in self._collect_merge_chain(target_id):
            self._update_tag(target_id, merged_into=None)
        self._update_tag(source_id, merged_into=target_id)
        self._successor_ids.add(target_id)
        return "synonyms_as_merges"

    def _collect_merge_chain(self, tag_id: str | None) -> set[str]:
        """Return `tag_id` and the ids that are reachable from it through `merged_into`."""
        visited_ids: set[str] = set()
        while tag_id and tag_id in self._tags and tag_id not in visited_ids:
            visited_ids.add(tag_id)
            tag_id = self._tags[tag_id].merged_into
        return visited_ids
