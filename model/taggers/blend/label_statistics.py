"""Statistics of the training labels: each tag's frequency, its co-occurring tags, and the precision of its name matches."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qtag.model.data.dataset import Dataset, Fold
from qtag.model.numeric.sparse import build_label_matrix, keep_top_k_per_row
from qtag.model.runtime.arrays import Array, Arrays
from qtag.model.runtime.runner import Runner
from qtag.model.text.name_matching import WHOLE_IN_TEXT, WHOLE_IN_TITLE, WORDS_IN_TEXT

_MAX_COOCCURRING_TAGS = 24
# Partial sums are pruned to this many entries for each tag, so that memory stays linear in the tag count.
_MAX_PARTIAL_ENTRIES = 20 * _MAX_COOCCURRING_TAGS


class _Counts(NamedTuple):
    # [2 * match types, tags]: for each type of name match, all matches and then the correct ones.
    name_matches: Array
    # [tags, tags], with the label counts on the diagonal.
    cooccurrence: sparse.csr_array
    # [2, fields]: the minimum and maximum word count of titles and of descriptions.
    length_range: Array


def _compute_range(rows: Array) -> Array:
    return np.array([rows.min(0), rows.max(0)])


def _count_shard(dataset: Dataset, folds: Sequence[Fold | None], shard: str) -> list[_Counts]:
    examples, tag_count = dataset.read_shard(shard), dataset.context.trained_tag_count
    matched_tags, features = dataset.context.name_index.match_names(examples.batch)
    is_correct = examples.given_labels.contains(matched_tags)
    in_title, in_text = features[..., WHOLE_IN_TITLE] > 0, features[..., WHOLE_IN_TEXT] > 0
    is_partial = ~in_text & (features[..., WORDS_IN_TEXT] > 0.3)
    labels = build_label_matrix(examples.given_labels, tag_count)
    length_range = _compute_range(examples.batch.field_lengths)
    counts = []
    for fold in folds:
        is_included = ~fold.contains(examples.keys) if fold else np.ones(len(matched_tags), bool)
        match_counts = []
        for has_match_type in (in_title, in_text & ~in_title, is_partial):
            is_match = has_match_type & is_included[:, None]
            match_counts.append(np.bincount(matched_tags[is_match], minlength=tag_count))
            match_counts.append(np.bincount(matched_tags[is_match & is_correct], minlength=tag_count))
        included_labels = labels[is_included]
        counts.append(_Counts(np.array(match_counts), (included_labels.T @ included_labels).tocsr(), length_range))
    return counts


def _add_counts(totals: list[_Counts], shard_counts: list[_Counts]) -> list[_Counts]:
    return [
        _Counts(
            total.name_matches + counts.name_matches,
            keep_top_k_per_row(total.cooccurrence + counts.cooccurrence, _MAX_PARTIAL_ENTRIES),
            _compute_range(np.vstack([total.length_range, counts.length_range])),
        )
        for total, counts in zip(totals, shard_counts, strict=True)
    ]


def _summarize_counts(counts: _Counts) -> Arrays:
    # Append a tag with zero counts, whose statistics apply to every unseen tag.
    name_matches, cooccurrence = np.pad(counts.name_matches, ((0, 0), (0, 1))), counts.cooccurrence
    cooccurrence.resize(cooccurrence.shape[0] + 1, cooccurrence.shape[1] + 1)
    label_counts = cooccurrence.diagonal()
    off_diagonal = cooccurrence - sparse.diags_array(label_counts)
    rates = keep_top_k_per_row((off_diagonal / (label_counts + 2)[:, None]).tocsr(), _MAX_COOCCURRING_TAGS)
    columns = [np.log1p(label_counts), label_counts == 0]
    for match_counts, correct_counts in zip(name_matches[::2], name_matches[1::2], strict=True):
        prior_precision = (correct_counts.sum() + 1) / (match_counts.sum() + 2)
        precision = (correct_counts + 2 * prior_precision) / (match_counts + 2)
        recall = (correct_counts + 0.5) / (label_counts + 1.5)
        columns += [np.log(precision / (1 - precision)), np.log1p(match_counts), recall]
    return {
        "per_tag": np.column_stack(columns).astype(np.float32),
        "length_range": counts.length_range,
        "companions": rates.indices.astype(np.int32),
        "companion_shares": rates.data.astype(np.float32),
        "companion_offsets": rates.indptr.astype(np.int64),
    }


def compute_label_statistics(dataset: Dataset, runner: Runner, folds: Sequence[Fold | None]) -> list[Arrays]:
    """Return, for each of `folds`, the statistics of the rows outside it. None excludes no rows.

    `per_tag` has one extra row, for unseen tags. The `companion*` arrays are a CSR matrix of co-occurrence rates.
    """
    totals = reduce(_add_counts, runner.map(partial(_count_shard, dataset, folds), dataset.list_shards()))
    return [_summarize_counts(counts) for counts in totals]
