"""The tag catalogue: each tag's text, its parents, and whether it is retired or merged."""

__lazy_modules__ = ["pyarrow.compute"]

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtag.model.numeric.ragged import Ragged, compute_offsets
from qtag.model.numeric.ranking import NO_TAG
from qtag.model.runtime.arrays import Array
from qtag.model.taxonomy.graph import TagGraph, format_cycle
from qtag.schemas.errors import QtagError
from qtag.schemas.manifest import compute_digest
from qtag.schemas.tables import EXPORTS, TAGS

# Marks a stored label as a name, which is never taken for a tag id.
NAME_PREFIX = "label:"


@dataclass(frozen=True)
class Tag:
    tag_id: str
    name: str
    description: str | None = None
    parent_ids: Sequence[str] = ()
    aliases: Sequence[str] = ()
    retired: bool = False
    merged_into: str | None = None
    former_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("parent_ids", "aliases", "former_names"):  # so that tags compare and hash by value
            object.__setattr__(self, name, tuple(getattr(self, name) or ()))


def _find_in_lists(lists: pa.Array | pa.ChunkedArray, keys: pa.Array) -> Ragged:
    """Return the position in `keys` of each list item, or NO_TAG. A null list is empty."""
    positions = pc.index_in(pc.list_flatten(lists), keys).fill_null(NO_TAG)
    return Ragged(np.array(positions, np.int32), compute_offsets(np.array(pc.list_value_length(lists).fill_null(0))))


class Catalogue:
    """A validated list of tags. A tag's index in it is its index in every matrix."""

    def __init__(self, tags: Iterable[Tag]) -> None:
        self.tags = list(tags)
        self.ids = [tag.tag_id for tag in self.tags]
        self.index_by_id = {tag_id: index for index, tag_id in enumerate(self.ids)}
        # What each tag resolves to: its own index, its successor's if it is merged, or NO_TAG if it is retired.
        self.successors = np.array(self._follow_merges(), np.int32)
        self.active = self.successors == np.arange(len(self))

    @staticmethod
    def from_table(table: pa.Table) -> "Catalogue":
        return Catalogue(map(Tag, *(table[name].to_pylist() for name in TAGS.names if name in table.column_names)))

    def to_table(self) -> pa.Table:
        return pa.Table.from_pylist([vars(tag) for tag in self.tags], TAGS)

    def __len__(self) -> int:
        return len(self.tags)

    @cached_property
    def digest(self) -> str:
        """A hash of every field of every tag."""
        return compute_digest([list(vars(tag).values()) for tag in self.tags])

    def _get_referenced_index(self, tag: Tag, relation: str, referenced_id: str) -> int:
        if referenced_id not in self.index_by_id:
            raise QtagError(
                f"Tag {tag.tag_id!r:.80} has the unknown {relation} {referenced_id!r:.80}. Add that tag, or correct the id."
            )
        return self.index_by_id[referenced_id]

    def _follow_merges(self) -> list[int]:
        successor_by_id: dict[str, int] = {}  # so that each link of a chain is followed once
        for tag in self.tags:
            visited_ids = {tag.tag_id: None}  # an ordered set
            while tag.merged_into and tag.tag_id not in successor_by_id:
                tag = self.tags[self._get_referenced_index(tag, "successor", tag.merged_into)]
                if tag.tag_id in visited_ids:
                    cycle = format_cycle([*visited_ids, tag.tag_id])
                    raise QtagError(f"Merges form a cycle: {cycle}. Remove one of these merged_into values.")
                visited_ids[tag.tag_id] = None
            successor = successor_by_id.get(tag.tag_id, NO_TAG if tag.retired else self.index_by_id[tag.tag_id])
            successor_by_id |= dict.fromkeys(visited_ids, successor)
        return [successor_by_id[tag_id] for tag_id in self.ids]

    @cached_property
    def graph(self) -> TagGraph:
        """The DAG of active tags. A merged tag's children move to its successor, and a retired tag's to its parents."""
        declared_parents = [
            [self._get_referenced_index(tag, "parent", parent_id) for parent_id in tag.parent_ids] for tag in self.tags
        ]
        declared_graph = TagGraph([list(dict.fromkeys(parents)) for parents in declared_parents], self.ids)
        if self.active.all():
            return declared_graph
        replacements: dict[int, set[int]] = {}  # the active tags that substitute for each tag as a parent
        active_parents: list[list[int]] = [[] for _ in self.tags]
        for index in np.argsort(declared_graph.depths, kind="stable").tolist():
            parents = set().union(*(replacements[parent] for parent in declared_parents[index]))
            successor = int(self.successors[index])
            replacements[index] = parents if successor == NO_TAG else {successor}
            if self.active[index]:
                # A tag merged into its own descendant must not make that descendant a parent of the tags between them.
                active_parents[index] = sorted(
                    parent for parent in parents - {index} if index not in declared_graph.get_ancestors(parent)
                )
        return TagGraph(active_parents, self.ids)

    @cached_property
    def id_array(self) -> pa.Array:
        return pa.array(self.ids, pa.string())

    @cached_property
    def index_by_name(self) -> dict[str, int]:
        """The tag that each name refers to, or NO_TAG if it is ambiguous.

        A name takes precedence over an alias, an alias over a former name, and then an active tag over an inactive one.
        """
        matches: dict[str, tuple[tuple[int, bool], int]] = {}
        for index, (tag, is_active) in enumerate(zip(self.tags, self.active.tolist(), strict=True)):
            for kind, names in enumerate(([tag.name], tag.aliases, tag.former_names)):
                precedence = (kind, not is_active)
                for name in set(names):
                    if name not in matches or precedence < matches[name][0]:
                        matches[name] = precedence, index
                    elif precedence == matches[name][0]:
                        matches[name] = precedence, NO_TAG
        return {name: index for name, (_, index) in matches.items()}

    @cached_property
    def tags_by_current_name(self) -> dict[str, list[Tag]]:
        tags: dict[str, list[Tag]] = {}
        for tag in self.tags:
            tags.setdefault(tag.name, []).append(tag)
        return tags

    @cached_property
    def name_by_lowercase(self) -> dict[str, str]:
        """The key of `index_by_name` for each lowercase form whose spellings all refer to one tag."""
        names: dict[str, str] = {}
        ambiguous_keys = set()
        for name, index in self.index_by_name.items():
            if index == NO_TAG or self.index_by_name[names.setdefault(name.lower(), name)] != index:
                ambiguous_keys.add(name.lower())
        return {key: name for key, name in names.items() if key not in ambiguous_keys}

    def _build_lookup(self, names: dict[str, int], ids: dict[str, int]) -> tuple[pa.Array, Array]:
        """Return the stored labels for `names` and `ids`, and each one's tag after merges. The last is for no match."""
        indices = {
            # Without the prefix, a number is the id of a tag that has not arrived.
            **{name: index for name, index in names.items() if not name.isdecimal()},
            **{NAME_PREFIX + name: index for name, index in names.items()},
            **ids,
        }
        matched = np.fromiter(indices.values(), np.int32)
        successors = np.where(self.successors[matched] == NO_TAG, matched, self.successors[matched])
        return pa.array(list(indices), pa.string()), np.append(successors, NO_TAG).astype(np.int32)

    @cached_property
    def _label_lookup(self) -> tuple[pa.Array, Array]:
        names = {name: index for name, index in self.index_by_name.items() if index != NO_TAG}
        return self._build_lookup(names, self.index_by_id)

    @cached_property
    def _lowercase_lookup(self) -> tuple[pa.Array, Array]:
        return self._build_lookup({key: self.index_by_name[name] for key, name in self.name_by_lowercase.items()}, {})

    def _match_labels(self, labels: pa.Array | pa.ChunkedArray) -> Ragged:
        """Return the tag of each stored label, or NO_TAG. This is the one place where a label is resolved."""
        keys, indices = self._label_lookup
        positions = _find_in_lists(labels, keys)
        tag_indices = indices[positions.values]
        if len(unmatched := np.flatnonzero(positions.values == NO_TAG)):  # a late tag can differ in letter case
            lowercase_keys, lowercase_indices = self._lowercase_lookup
            lowercase_labels = pc.utf8_lower(pc.list_flatten(labels).take(unmatched).cast(pa.string()))
            tag_indices[unmatched] = lowercase_indices[
                np.array(pc.index_in(lowercase_labels, lowercase_keys).fill_null(NO_TAG))
            ]
        return Ragged(tag_indices, positions.offsets)

    def get_indices(self, tag_ids: pa.Array | pa.ChunkedArray) -> Ragged:
        """Convert lists of tag ids to lists of tag indices, with NO_TAG for an unknown id."""
        return _find_in_lists(tag_ids, self.id_array)

    def resolve_labels(self, labels: pa.Array | pa.ChunkedArray) -> Ragged:
        """Convert lists of stored labels to sorted lists of distinct active tag indices."""
        matched = self._match_labels(labels)
        is_active = np.append(self.active, False)[matched.values]  # NO_TAG is -1, so it selects the appended entry
        # Each (question, tag) pair is packed into an int64, so that one sort orders and deduplicates every row.
        pairs = np.sort((matched.row_indices << 32 | matched.values)[is_active])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return Ragged(pairs.astype(np.int32), compute_offsets(np.bincount(pairs >> 32, minlength=matched.row_count)))

    def resolve_label_ids(self, labels: pa.Array) -> pa.Array:
        """Convert lists of stored labels to lists of tag ids, one for one. A label without a tag is returned as given."""
        matched, stored = self._match_labels(labels), pc.list_flatten(labels).cast(pa.string())
        as_given = pc.replace_substring_regex(stored, f"^{NAME_PREFIX}", "")
        as_given = pc.if_else(pc.is_in(as_given, self.id_array), stored, as_given)  # never another tag's id
        tag_ids = pc.coalesce(self.id_array.take(pa.array(matched.values, mask=matched.values == NO_TAG)), as_given)
        return pa.ListArray.from_arrays(pa.array(matched.offsets, pa.int32()), tag_ids)

    @cached_property
    def merged_indices(self) -> Array:
        """The indices of the merged tags that have a successor."""
        return np.flatnonzero(~self.active & (self.successors != NO_TAG))

    def find_tags(self, ids_or_names: Sequence[str], setting: str) -> list[int]:
        """Return the indices of the tags with these ids or names. Raise QtagError, naming `setting`, if one is unknown."""
        indices = []
        for id_or_name in ids_or_names:
            if id_or_name in self.index_by_id:
                indices.append(self.index_by_id[id_or_name])
            elif matches := [index for index, tag in enumerate(self.tags) if tag.name == id_or_name]:
                indices += matches
            elif self.index_by_name.get(id_or_name, NO_TAG) != NO_TAG:
                indices.append(self.index_by_name[id_or_name])
            else:
                raise QtagError(
                    f"{setting} contains {id_or_name!r}, which is not a tag id or name. Correct or remove it."
                )
        return indices

    def align_to(self, training_catalogue: "Catalogue") -> "Catalogue":
        """Return these tags in the order of `training_catalogue`, with new tags appended and removed ones retired."""
        trained_tags = [
            self.tags[self.index_by_id[tag.tag_id]]
            if tag.tag_id in self.index_by_id
            else Tag(tag.tag_id, tag.name, retired=True)
            for tag in training_catalogue.tags
        ]
        new_tags = [tag for tag in self.tags if tag.tag_id not in training_catalogue.index_by_id]
        return Catalogue(trained_tags + new_tags)

    def compute_statistics(self) -> dict[str, Any]:
        """Return the size and depth statistics of the graph of active tags."""
        depths = self.graph.depths[self.active]
        tag_count, edge_count = len(depths), len(self.graph.edges)
        leaf_count = int(self.graph.is_leaf[self.active].sum())
        internal_count = tag_count - leaf_count
        return {
            "tags": tag_count,
            "edges": edge_count,
            "internal": internal_count,
            "leaves": leaf_count,
            "min_depth": min(tag_count, 1),
            "max_depth": int(depths.max(initial=0)),
            "mean_depth": float(depths.sum() / max(tag_count, 1)),
            "mean_children": edge_count / max(internal_count, 1),
        }

    def build_graph_tables(self) -> dict[str, pa.Table]:
        """Return the export tables `tags`, `tag_edges` and `tag_ancestors`."""
        graph, ids = self.graph, self.id_array
        parents, children = np.array(graph.edges, np.int32).reshape(-1, 2).T
        ancestor_rows = (
            (tag, ancestor, distance)
            for tag in np.flatnonzero(self.active).tolist()
            for ancestor, distance in graph.compute_ancestor_distances(tag).items()
        )
        tags, ancestors, distances = np.fromiter(ancestor_rows, np.dtype((np.int32, 3))).T
        columns = {
            "tags": [*self.to_table().columns, graph.depths, graph.is_leaf],
            "tag_edges": [ids.take(parents), ids.take(children)],
            "tag_ancestors": [ids.take(tags), ids.take(ancestors), distances],
        }
        return {name: pa.table(values, schema=EXPORTS[name]) for name, values in columns.items()}
