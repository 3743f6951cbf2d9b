"""Candidates and features from related tags: co-occurring tags, parents, children and siblings.

`seeds` are a question's most probable tags after the re-ranker's first stage, with their probabilities as scores.
"""

from typing import NamedTuple

import numpy as np

from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.jit import kernel
from qtag.model.numeric.ragged import Ragged, compute_offsets
from qtag.model.numeric.ranking import NO_TAG, Ranking, insert_sorted
from qtag.model.runtime.arrays import Array, Arrays

# Feature columns. Each aggregates the probabilities of the seeds that have that relation to the candidate.
_COOCCURRENCE_SUM, _COOCCURRENCE_MAX = 0, 1
_PARENT_SUM, _PARENT_MAX = 2, 3
_CHILD_SUM, _CHILD_MAX = 4, 5
_SIBLING_SUM, _SIBLING_MAX = 6, 7
_REVERSE_COOCCURRENCE_SUM = 8
_FEATURE_COUNT = 9

_PARENT_WEIGHT, _CHILD_WEIGHT = 0.2, 0.1
_MAX_CHILDREN = 32


class TagRelations(NamedTuple):
    cooccurring: Ragged
    cooccurrence_rates: Array  # parallel to `cooccurring.values`
    parents: Ragged
    children: Ragged  # the _MAX_CHILDREN most frequent


def _get_parents(context: FeatureContext) -> Ragged:
    """Return each tag's current parents, except that a tag merged since training keeps its edges from training.

    Such a tag is still scored, and its score then goes to its successor.
    """
    current_catalogue = context.catalogue
    trained_catalogue = (context.training_context or context).catalogue
    parents = list(current_catalogue.graph.parents)
    for merged_tag in current_catalogue.merged_indices.tolist():
        if merged_tag < len(trained_catalogue) and trained_catalogue.active[merged_tag]:
            for tag in (merged_tag, *trained_catalogue.graph.children[merged_tag]):
                parents[tag] = trained_catalogue.graph.parents[tag]
    return Ragged.from_rows(parents)


def build_relations(context: FeatureContext, statistics: Arrays) -> TagRelations:
    """Combine the tag graph with the co-occurrence in `statistics`, with a row for every tag of the catalogue."""
    parents, tag_count = _get_parents(context), len(context.catalogue)
    log_label_counts = statistics["per_tag"][np.minimum(np.arange(tag_count), context.trained_tag_count), 0]
    edge_children = parents.row_indices.astype(np.int32)
    order = np.lexsort((-log_label_counts[edge_children], parents.values))
    children = Ragged(edge_children[order], compute_offsets(np.bincount(parents.values, minlength=tag_count)))
    # Tags added since training get empty rows.
    offsets = statistics["companion_offsets"]
    offsets = offsets[np.minimum(np.arange(tag_count + 1), len(offsets) - 1)]
    return TagRelations(
        Ragged(statistics["companions"], offsets),
        statistics["companion_shares"],
        parents,
        children.take_rows(np.arange(tag_count), _MAX_CHILDREN),
    )


@kernel
def find_related_tags(relations: TagRelations, seeds: Ranking, is_unseen: Array, count: int) -> Array:
    """Return, for each question, the `count` tags most strongly related to its seeds, excluding the seeds."""
    related_tags = np.full((len(seeds.tags), count), NO_TAG, np.int32)
    scores, top_scores = np.zeros(len(is_unseen), np.float32), np.zeros(count, np.float32)
    visited_tags = np.empty(len(is_unseen) + 1, np.int32)
    for question in range(len(related_tags)):
        visited_count = 0
        for rank, seed in enumerate(seeds.tags[question]):
            if seed == NO_TAG:
                break
            probability = seeds.scores[question, rank] + np.float32(1e-6)
            if not is_unseen[seed]:
                for entry in range(relations.cooccurring.offsets[seed], relations.cooccurring.offsets[seed + 1]):
                    tag = relations.cooccurring.values[entry]
                    if not is_unseen[tag]:
                        visited_tags[visited_count] = tag
                        visited_count += scores[tag] == 0
                        scores[tag] += probability * relations.cooccurrence_rates[entry]
            for neighbours, weight in ((relations.parents, _PARENT_WEIGHT), (relations.children, _CHILD_WEIGHT)):
                start, end = neighbours.offsets[seed], neighbours.offsets[seed + 1]
                for tag in neighbours.values[start:end]:
                    visited_tags[visited_count] = tag
                    visited_count += scores[tag] == 0
                    scores[tag] += probability * weight / np.sqrt(end - start)
        for seed in seeds.tags[question]:
            if seed != NO_TAG:
                scores[seed] = 0
        top_scores[:] = 0
        top_tags = related_tags[question]
        for tag in visited_tags[:visited_count]:
            if scores[tag] > top_scores[-1]:
                insert_sorted(top_tags, top_scores, tag, scores[tag])
            scores[tag] = 0
    return related_tags


@kernel
def compute_relation_features(relations: TagRelations, seeds: Ranking, is_unseen: Array, candidates: Array) -> Array:
    """Return [questions, candidates, _FEATURE_COUNT] square roots of the aggregated seed probabilities."""
    features = np.zeros((candidates.shape[0], candidates.shape[1], _FEATURE_COUNT), np.float32)
    parents, cooccurring, rates = relations.parents, relations.cooccurring, relations.cooccurrence_rates
    # Buffers indexed by tag. Each question resets the entries that it wrote.
    column_by_tag = np.full(len(is_unseen), -1, np.int32)
    seed_probabilities = np.zeros(len(is_unseen), np.float32)
    child_totals = np.zeros((len(is_unseen), 2), np.float32)  # sum and maximum over the seeds among a tag's children
    for question in range(len(candidates)):
        out = features[question]
        for column, tag in enumerate(candidates[question]):
            if tag != NO_TAG:
                column_by_tag[tag] = column
        for rank, seed in enumerate(seeds.tags[question]):
            if seed == NO_TAG:
                break
            probability = seed_probabilities[seed] = seeds.scores[question, rank]
            for entry in range(cooccurring.offsets[seed], cooccurring.offsets[seed + 1]):
                tag = cooccurring.values[entry]
                tag_column = column_by_tag[tag]
                if tag_column >= 0 and not (is_unseen[seed] or is_unseen[tag]):
                    contribution = probability * rates[entry]
                    out[tag_column, _COOCCURRENCE_SUM] += contribution
                    out[tag_column, _COOCCURRENCE_MAX] = max(out[tag_column, _COOCCURRENCE_MAX], contribution)
            for entry in range(parents.offsets[seed], parents.offsets[seed + 1]):
                parent = parents.values[entry]
                child_totals[parent, 0] += probability
                child_totals[parent, 1] = max(child_totals[parent, 1], probability)
        for column, tag in enumerate(candidates[question]):
            if tag == NO_TAG:
                continue
            out[column, _CHILD_SUM], out[column, _CHILD_MAX] = child_totals[tag, 0], child_totals[tag, 1]
            for entry in range(parents.offsets[tag], parents.offsets[tag + 1]):
                parent = parents.values[entry]
                out[column, _PARENT_SUM] += seed_probabilities[parent]
                out[column, _PARENT_MAX] = max(out[column, _PARENT_MAX], seed_probabilities[parent])
                sibling_probability = max(child_totals[parent, 0] - seed_probabilities[tag], 0)
                out[column, _SIBLING_SUM] += sibling_probability
                out[column, _SIBLING_MAX] = max(out[column, _SIBLING_MAX], sibling_probability)
            if not is_unseen[tag]:
                for entry in range(cooccurring.offsets[tag], cooccurring.offsets[tag + 1]):
                    other_tag = cooccurring.values[entry]
                    if not is_unseen[other_tag]:
                        out[column, _REVERSE_COOCCURRENCE_SUM] += seed_probabilities[other_tag] * rates[entry]
            column_by_tag[tag] = -1
        for seed in seeds.tags[question]:
            if seed != NO_TAG:
                seed_probabilities[seed] = 0
                for entry in range(parents.offsets[seed], parents.offsets[seed + 1]):
                    child_totals[parents.values[entry], 0] = child_totals[parents.values[entry], 1] = 0
    return np.sqrt(features)
