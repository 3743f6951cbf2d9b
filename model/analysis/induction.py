"""Infers a tag graph for a flat site, from tag co-occurrence, tag names and, optionally, another site's graph."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from math import prod
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.sparse import build_label_matrix, keep_top_k_per_row
from qtag.model.runtime import files
from qtag.model.runtime.runner import Runner
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.text.cleaning import clean_title
from qtag.model.text.han import is_han, split_units

_MIN_CONFIDENCE = 0.3
_MAX_PARENTS = 2
_COOCCURRING_TAGS_PER_TAG = 20
_MIN_COOCCURRENCE_CONFIDENCE = 0.05
_MAX_NAME_UNITS = 30
# A suffix is stronger evidence than another substring: in "cast iron pan" and 天使投资人, it is the head noun.
_SUFFIX_CONFIDENCE, _SUBSTRING_CONFIDENCE = 0.45, 0.2
_BORROWED_CONFIDENCE_PER_EDGE = 0.9


class Edge(NamedTuple):
    child: int
    parent: int
    confidence: float
    evidence: str


def _count_cooccurrence(tag_count: int, shard: str) -> sparse.csr_array:
    packed_labels = files.read_table(shard, ["given_labels"])["given_labels"].to_pylist()
    labels = build_label_matrix(Ragged.from_packed(packed_labels), tag_count)
    return (labels.T @ labels).tocsr()


def _infer_from_cooccurrence(dataset: Dataset, runner: Runner) -> Iterator[Edge]:
    """Yield edges whose parent labels most of the child's questions, and many other questions too."""
    if not dataset.count_rows():
        return
    count_shard = partial(_count_cooccurrence, dataset.context.trained_tag_count)
    cooccurrence = reduce(add, runner.map(count_shard, dataset.list_shards()))
    label_counts = cooccurrence.diagonal()
    pairs = keep_top_k_per_row(cooccurrence, _COOCCURRING_TAGS_PER_TAG).tocoo()
    child_counts, parent_counts = label_counts[pairs.row], label_counts[pairs.col]
    confidences = pairs.data / (child_counts + 2) * (1 - pairs.data / parent_counts)
    for index in np.flatnonzero((parent_counts > child_counts) & (confidences > _MIN_COOCCURRENCE_CONFIDENCE)):
        yield Edge(int(pairs.row[index]), int(pairs.col[index]), float(confidences[index]), "used together")


def _split_name(tokenized_name: str) -> tuple[str, ...]:
    return tuple(split_units(tokenized_name.split()))


def _index_tags_by_name(context: FeatureContext) -> dict[tuple[str, ...], int]:
    active_tags = np.flatnonzero(context.catalogue.active).tolist()
    return {_split_name(name): tag for tag in active_tags for name in context.name_tokens[tag] if name}


def _infer_from_names(context: FeatureContext) -> Iterator[Edge]:
    """Yield edges whose parent's name is a maximal substring of the child's."""
    tag_by_name = _index_tags_by_name(context)
    for child in np.flatnonzero(context.catalogue.active).tolist():
        units = _split_name(context.name_tokens[child][0])[:_MAX_NAME_UNITS]
        spans = [(start, end) for start in range(len(units)) for end in range(start + 1, len(units) + 1)]
        # A single Chinese character is too often part of an unrelated word.
        spans = [(start, end) for start, end in spans if end - start > 1 or not is_han(units[start])]
        matches = [(start, end) for start, end in spans if tag_by_name.get(units[start:end], child) != child]
        for start, end in matches:
            enclosing_spans = [(left, right) for left, right in matches if left <= start and end <= right]
            if enclosing_spans == [(start, end)]:
                confidence = _SUFFIX_CONFIDENCE if end == len(units) else _SUBSTRING_CONFIDENCE
                yield Edge(child, tag_by_name[units[start:end]], confidence, "name")


def _infer_from_catalogue(context: FeatureContext, source: Catalogue) -> Iterator[Edge]:
    """Yield an edge from each tag to its nearest ancestors in `source` that this site also has, matched by name."""
    tag_by_name = _index_tags_by_name(context)
    local_tags: dict[int, int] = {}  # index in `source` -> index on this site
    for source_tag, entry in enumerate(source.tags):
        for name in [entry.name, *entry.aliases]:
            units = _split_name(context.tokenizer.tokenize(clean_title(name)))
            if units in tag_by_name:
                local_tags.setdefault(source_tag, tag_by_name[units])
    for source_tag, child in local_tags.items():
        distances = {
            ancestor: distance
            for ancestor, distance in source.graph.compute_ancestor_distances(source_tag).items()
            if local_tags.get(ancestor, child) != child
        }
        min_distance = min(distances.values(), default=0)
        for ancestor, distance in distances.items():
            if distance == min_distance:
                yield Edge(child, local_tags[ancestor], _BORROWED_CONFIDENCE_PER_EDGE**distance, "borrowed")


def _combine_evidence(edges: list[Edge]) -> list[Edge]:
    """Merge the edges between the same two tags, combining their confidences by noisy-OR."""
    confidences_by_pair: dict[tuple[int, int], dict[str, float]] = defaultdict(dict)
    for edge in edges:
        confidences_by_pair[edge.child, edge.parent][edge.evidence] = edge.confidence
    return [
        Edge(child, parent, 1 - prod(1 - confidence for confidence in confidences.values()), " + ".join(confidences))
        for (child, parent), confidences in confidences_by_pair.items()
    ]


def _has_ancestor(parents: dict[int, list[int]], tag: int, ancestor: int) -> bool:
    queue, visited = [tag], {tag}
    for current in queue:
        unvisited = [parent for parent in parents[current] if parent not in visited]
        queue += unvisited
        visited.update(unvisited)
    return ancestor in visited


def induce_edges(dataset: Dataset, runner: Runner, source_catalogue: Catalogue | None = None) -> list[Edge]:
    """Return edges by descending confidence, skipping each that would form a cycle or duplicate a path."""
    candidates = [*_infer_from_cooccurrence(dataset, runner), *_infer_from_names(dataset.context)]
    if source_catalogue:
        candidates += _infer_from_catalogue(dataset.context, source_catalogue)
    parents: dict[int, list[int]] = defaultdict(list)
    edges = []
    for edge in sorted(_combine_evidence(candidates), key=lambda edge: (-edge.confidence, edge)):
        if edge.confidence < _MIN_CONFIDENCE or len(parents[edge.child]) >= _MAX_PARENTS:
            continue
        if _has_ancestor(parents, edge.parent, edge.child) or _has_ancestor(parents, edge.child, edge.parent):
            continue
        parents[edge.child].append(edge.parent)
        edges.append(edge)
    return edges
