"""The tag DAG, over tag indices."""

from collections.abc import Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np

from qtag.model.numeric.jit import kernel
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import MAX_GRAPH_DEPTH

_MAX_PRINTED_CYCLE_LENGTH = 10


def format_cycle(tag_ids: Sequence[str]) -> str:
    """Format a path that ends where it starts, without the middle of a long one."""
    names = [f"{tag_id:.60}" for tag_id in tag_ids]
    if len(names) > _MAX_PRINTED_CYCLE_LENGTH:
        names[5:-3] = [f"({len(names) - 8:,} more)"]
    return " > ".join(names)


class TagGraph:
    """`parents[i]` lists the parents of tag i. A root has depth 1. `tag_ids` are used in error messages."""

    def __init__(self, parents: Sequence[Sequence[int]], tag_ids: Sequence[str]) -> None:
        self.parents = parents
        self.children: list[list[int]] = [[] for _ in parents]
        for child, child_parents in enumerate(parents):
            for parent in child_parents:
                self.children[parent].append(child)
        try:
            topological_order = list(TopologicalSorter(dict(enumerate(parents))).static_order())
        except CycleError as error:
            path = format_cycle([tag_ids[tag] for tag in error.args[1]])
            raise QtagError(f"The tag graph has a cycle: {path}. Remove one of these edges.") from None
        depths = [0] * len(parents)
        for tag in topological_order:
            depths[tag] = 1 + max([depths[parent] for parent in parents[tag]], default=0)
            if depths[tag] > MAX_GRAPH_DEPTH:
                raise QtagError(f"Tag {tag_ids[tag]!r:.80} is over {MAX_GRAPH_DEPTH} levels deep. Check its parents.")
        self.depths = np.array(depths, np.int32)
        self._ancestors: dict[int, frozenset[int]] = {}

    @cached_property
    def is_leaf(self) -> Array:
        return np.array([not children for children in self.children], bool)

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The (parent, child) pairs."""
        return [(parent, child) for child, parents in enumerate(self.parents) for parent in parents]

    def get_ancestors(self, tag: int) -> frozenset[int]:
        """Return the ancestors of `tag`, excluding `tag` itself."""
        if tag not in self._ancestors:
            self._ancestors[tag] = frozenset(self.parents[tag]).union(*map(self.get_ancestors, self.parents[tag]))
        return self._ancestors[tag]

    def compute_ancestor_distances(self, tag: int) -> dict[int, int]:
        """Return the length of the shortest path from `tag` to each ancestor, and 0 for `tag` itself."""
        distances, queue = {tag: 0}, [tag]
        for current in queue:
            for parent in self.parents[current]:
                if parent not in distances:
                    distances[parent] = distances[current] + 1
                    queue.append(parent)
        return distances

    @cached_property
    def _ragged_parents(self) -> Ragged:
        return Ragged.from_rows(self.parents)

    def complete_paths(self, labels: Ragged) -> Ragged:
        """Return each row's labels and every tag on a path between two of them, sorted."""
        return Ragged(*_complete_label_paths(labels, self._ragged_parents, self.depths))


@kernel
def _complete_label_paths(labels: Ragged, parents: Ragged, depths: Array) -> tuple[Array, Array]:
    """Keep each tag that is both an ancestor of a label and a descendant of one. A label counts as both."""
    completed = [np.int32(0)][:0]  # an empty list whose element type numba can infer
    offsets = np.zeros(len(labels.offsets), np.int64)
    # The last row in which each tag had that role, so that neither array is ever cleared.
    ancestor_in_row, descendant_in_row = np.full(len(depths), -1), np.full(len(depths), -1)
    queue = np.empty(len(depths), np.int32)
    for row in range(len(offsets) - 1):
        queue_length = 0
        for tag in labels.values[labels.offsets[row] : labels.offsets[row + 1]]:
            if ancestor_in_row[tag] != row:
                ancestor_in_row[tag], descendant_in_row[tag], queue[queue_length] = row, row, tag
                queue_length += 1
        # Breadth-first search for the ancestors. A single label has no path to complete.
        head = 0 if queue_length > 1 else queue_length
        while head < queue_length:
            for parent in parents.values[parents.offsets[queue[head]] : parents.offsets[queue[head] + 1]]:
                if ancestor_in_row[parent] != row:
                    ancestor_in_row[parent], queue[queue_length] = row, parent
                    queue_length += 1
            head += 1
        ancestors = queue[:queue_length]
        for tag in ancestors[np.argsort(depths[ancestors])]:
            for parent in parents.values[parents.offsets[tag] : parents.offsets[tag + 1]]:
                if descendant_in_row[parent] == row:
                    descendant_in_row[tag] = row
        completed.extend(sorted([tag for tag in ancestors if descendant_in_row[tag] == row]))
        offsets[row + 1] = len(completed)
    return np.array(completed, np.int32), offsets
