"""Finds probable duplicate tags: pairs with the same name, or with similar question centroids."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa

from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.sparse import SparseRows, to_csr
from qtag.model.taggers.base import Tagger
from qtag.model.text.tokenizer import Tokenizer
from qtag.schemas.tables import EXPORTS

_MIN_COSINE = 0.7
_MIN_LABEL_COUNT = 10
_TAGS_PER_CHUNK = 1000


def _find_similar_centroids(context: FeatureContext, centroids: SparseRows) -> Iterator[tuple[int, int, float]]:
    """Yield (first, second, cosine) for similar tags, where first < second and neither is the other's ancestor."""
    graph, is_active = context.catalogue.graph, context.catalogue.active[: context.trained_tag_count]
    tags = np.flatnonzero((context.label_counts >= _MIN_LABEL_COUNT) & is_active)
    vectors = to_csr(centroids, int(centroids.columns.max(initial=0)) + 1)[tags]
    transposed = vectors.T.tocsr()
    for start in range(0, len(tags), _TAGS_PER_CHUNK):
        cosines = (vectors[start : start + _TAGS_PER_CHUNK] @ transposed).tocoo()
        is_similar = (cosines.data >= _MIN_COSINE) & (cosines.row + start < cosines.col)
        firsts, seconds = tags[cosines.row[is_similar] + start].tolist(), tags[cosines.col[is_similar]].tolist()
        for first, second, cosine in zip(firsts, seconds, cosines.data[is_similar].tolist(), strict=True):
            if first not in graph.get_ancestors(second) and second not in graph.get_ancestors(first):
                yield first, second, cosine


def _find_equal_names(context: FeatureContext) -> Iterator[tuple[int, int]]:
    """Yield pairs of active tags that share a tokenized name or alias, ignoring spaces."""
    # The model's own tokenizer tells apart names that share a stem, such as `egg` and `eggs`.
    source = context.tokenizer
    tokenizer = Tokenizer(source.settings, source.dictionary_words, replace(source.lexicon, unstemmed_words=()))
    name_tokens, tags_by_name = replace(context, tokenizer=tokenizer).name_tokens, defaultdict(list)
    for tag in np.flatnonzero(context.catalogue.active).tolist():
        for name in {tokens.replace(" ", "") for tokens in name_tokens[tag]} - {""}:
            tags_by_name[name].append(tag)
    for tags in tags_by_name.values():
        yield from pairwise(tags)


def find_duplicate_tags(tagger: Tagger) -> pa.Table:
    """Return the `review_tags` table, by descending similarity. A tagger without centroids compares only names."""
    context, ids = tagger.context, tagger.context.catalogue.ids
    duplicates: dict[tuple[int, int], tuple[str, float]] = {}  # pair of tags -> (reason, similarity)
    if (centroids := tagger.get_tag_centroids()) is not None:
        for first, second, cosine in _find_similar_centroids(context, centroids):
            duplicates[first, second] = ("used on the same kind of question", cosine)
    duplicates |= dict.fromkeys(_find_equal_names(context), ("same name", 1.0))
    rows = [
        {"tag_id": ids[first], "other_tag_id": ids[second], "reason": reason, "similarity": similarity}
        for (first, second), (reason, similarity) in sorted(duplicates.items())
    ]
    return pa.Table.from_pylist(sorted(rows, key=itemgetter("similarity"), reverse=True), EXPORTS["review_tags"])
