"""One SVM for each tag, fitted on a shortlist of questions, so that the cost is proportional to the label count.

A tag's negatives are the questions nearest to its centroid (hard negatives), and a weighted random sample of the rest.
A question on which a moderator rejected the tag is always among them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qtag.model.data import term_statistics
from qtag.model.data.dataset import REJECTIONS, Dataset, Examples
from qtag.model.numeric.postings import build_postings, score_postings
from qtag.model.numeric.ragged import Ragged, compute_offsets
from qtag.model.numeric.ranking import NO_TAG, Ranking, select_top_k
from qtag.model.numeric.sparse import SparseRows, build_label_matrix, keep_top_k_per_row, to_csr
from qtag.model.runtime.arrays import Array, Arrays, add_prefix
from qtag.model.runtime.memory import raise_malloc_trim_threshold
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.linear.centroids import build_centroid_postings
from qtag.model.taggers.linear.svm import SvmSolver
from qtag.model.text.batch import Batch
from qtag.model.text.tfidf import TfidfVectorizer
from qtag.schemas.settings import LinearSettings, Settings

_MAX_TERMS_PER_CENTROID = 300
_MAX_WEIGHTS_PER_TERM = 256
_WEIGHT_FLOOR = 0.002
_NEAREST_TAG_COUNT = 96
# A tag's negatives: (base count, count per positive).
_HARD_NEGATIVES = (100, 8)
_RANDOM_NEGATIVES = (900, 20)
_LINEAR_GROWTH_LIMIT = 500  # above this many positives, negatives grow with the square root of the positives
_ROWS_PER_GROUP = 250_000
_CHUNK_SIZE = 4096
_MAX_SAMPLE_WEIGHT = 100
_UNTRAINED_SCORE = -2.0


class _SamplingPlan(NamedTuple):
    """Each array has one value for each tag. The counts are for the whole dataset."""

    positive_rates: Array
    hard_negative_counts: Array
    random_negative_counts: Array


class _Shortlist(NamedTuple):
    """One shard's training rows for one tag group. Tokens are sent because they are a fifth of the size of vectors."""

    titles: list[str]
    descriptions: list[str]
    # [tags of the group, rows]: sample weights, negated for negative examples.
    weights: sparse.csr_array


def _plan_sampling(dataset: Dataset, settings: LinearSettings) -> _SamplingPlan:
    label_counts = dataset.context.label_counts
    # Above max_positives, positives and negatives are subsampled at the same rate, which keeps the class balance.
    rates = np.minimum(1, settings.max_positives / np.maximum(label_counts, 1))
    positive_counts = label_counts * rates
    scale = np.minimum(positive_counts, np.sqrt(positive_counts * _LINEAR_GROWTH_LIMIT))
    hard_counts, random_counts = (
        (base + per_positive * scale) * settings.negatives
        for base, per_positive in (_HARD_NEGATIVES, _RANDOM_NEGATIVES)
    )
    return _SamplingPlan(rates, hard_counts, random_counts)


def _count_groups(dataset: Dataset, plan: _SamplingPlan) -> int:
    """Return a number of tag groups large enough that each group's rows fit in one task's memory."""
    row_count = 0
    if dataset.count_rows() > _ROWS_PER_GROUP:
        row_count = (dataset.context.label_counts * plan.positive_rates + plan.hard_negative_counts).sum()
    group_count = max(term_statistics.count_tag_groups(dataset), 2 * ceil(row_count / _ROWS_PER_GROUP / 2))
    return min(dataset.context.trained_tag_count, group_count)


def _build_indicator_matrix(tags: Array, rows: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(tags), np.float32), (tags, rows)), shape)


@dataclass
class _OneVsRestTrainer:
    """The two stages of a shuffle: `emit_shortlists` runs on each shard, and `fit_group` on each tag group."""

    dataset: Dataset
    vectorizer: TfidfVectorizer
    centroid_postings: Arrays
    settings: Settings
    plan: _SamplingPlan
    group_count: int

    def emit_shortlists(self, shard: str) -> Iterator[tuple[int, _Shortlist]]:
        """Yield each tag group's index and its training rows from `shard`."""
        raise_malloc_trim_threshold()
        examples = term_statistics.read_examples(self.dataset, shard)
        is_rejections = shard in self.dataset.list_shards(REJECTIONS)
        labels = examples.given_labels if is_rejections else examples.labels
        weights = build_label_matrix(labels, self.dataset.context.trained_tag_count).T.tocsr()
        if is_rejections:
            weights = -weights
        elif shard != term_statistics.TAG_TEXTS:
            weights = self._sample_rows(examples, weights)
        for group in range(self.group_count):
            group_weights = weights[group :: self.group_count]
            rows = np.flatnonzero(np.bincount(group_weights.indices, minlength=examples.labels.row_count))
            titles, descriptions = (
                list(map(texts.__getitem__, rows.tolist()))
                for texts in (examples.batch.titles, examples.batch.descriptions)
            )
            yield group, _Shortlist(titles, descriptions, group_weights[:, rows])

    def _sample_rows(self, examples: Examples, positives: sparse.csr_array) -> sparse.csr_array:
        """Return the [tags, rows] sample weights of one shard, negated for negative examples."""
        tag_count, row_count = positives.shape
        rates = self.plan.positive_rates
        rng = np.random.default_rng([self.settings.seed, int(examples.keys[:1].sum()) % 2**32])

        def draw_quotas(dataset_counts: Array) -> Array:
            """Scale `dataset_counts` to this shard, with stochastic rounding."""
            return (dataset_counts * row_count / self.dataset.count_rows() + rng.random(tag_count)).astype(np.int64)

        hard_quotas = draw_quotas(self.plan.hard_negative_counts)
        hard_tags, hard_rows = self._mine_hard_negatives(examples.batch, examples.labels, hard_quotas)
        hard_negatives = _build_indicator_matrix(hard_tags, hard_rows, positives.shape)

        # Rows are in random order, so a prefix is a random sample, and the tags of a group share its rows.
        sample_sizes = np.minimum(draw_quotas(self.plan.random_negative_counts), row_count)
        offsets = compute_offsets(sample_sizes)
        tags = np.repeat(np.arange(tag_count), sample_sizes)
        random_negatives = _build_indicator_matrix(tags, np.arange(offsets[-1]) - offsets[tags], positives.shape)
        random_negatives -= random_negatives * (positives + hard_negatives)

        remaining_counts = row_count - positives.sum(1) - hard_negatives.sum(1)
        importance_weights = remaining_counts * rates / np.maximum(random_negatives.sum(1), 1)
        importance_weights = np.clip(importance_weights, 1, _MAX_SAMPLE_WEIGHT)
        positives.data *= rng.random(positives.nnz) < np.repeat(rates, np.diff(positives.indptr))
        return (positives - hard_negatives - random_negatives * importance_weights[:, None]).astype(np.float32).tocsr()

    def _mine_hard_negatives(self, batch: Batch, labels: Ragged, quotas: Array) -> tuple[Array, Array]:
        """Return (tags, rows): for each tag, up to `quotas[tag]` negative rows nearest to its centroid."""
        rankings = []
        for chunk in batch.iter_chunks(self.dataset.context.chunk_size):
            cosines = score_postings(self.vectorizer.transform(chunk), self.centroid_postings, approximate=True)
            rankings.append(select_top_k(cosines, _NEAREST_TAG_COUNT, floor=0))
        nearest = Ranking.concatenate(rankings)
        is_negative = (nearest.tags != NO_TAG) & ~labels.contains(nearest.tags)
        rows, tags = np.nonzero(is_negative)[0], nearest.tags[is_negative]
        order = np.argsort(tags * 4.0 - nearest.scores[is_negative], kind="stable")  # by tag, then descending cosine
        rows, tags = rows[order], tags[order]
        ranks = np.arange(len(tags)) - compute_offsets(np.bincount(tags, minlength=len(quotas)))[tags]
        is_selected = ranks < quotas[tags]
        return tags[is_selected], rows[is_selected]

    def fit_group(self, _group: int, shortlists: list[_Shortlist]) -> sparse.csr_array:
        """Return the SVM weights as a [tags of the group, terms + 1] matrix, whose last column is the bias."""
        raise_malloc_trim_threshold()
        term_count = len(self.vectorizer)
        sample_weights = sparse.hstack([shortlist.weights for shortlist in shortlists], format="csr")
        batch = Batch(
            [title for shortlist in shortlists for title in shortlist.titles],
            [description for shortlist in shortlists for description in shortlist.descriptions],
        )
        vectors = SparseRows.concatenate([self.vectorizer.transform(chunk) for chunk in batch.iter_chunks(_CHUNK_SIZE)])
        solver = SvmSolver(vectors, term_count, self.settings.seed)
        # The loss is a sum over rows, so a large corpus and a frequent tag each need a smaller C.
        c = self.settings.linear.c * np.clip((20_000 / self.dataset.count_rows()) ** 0.4, 0.5, 1)
        columns, values = [], []
        for start, end in pairwise(sample_weights.indptr):
            row_weights, rows = sample_weights.data[start:end], sample_weights.indices[start:end]
            positive_count = (row_weights > 0).sum()
            if 0 < positive_count < len(rows):
                costs = row_weights * (c / (1 + positive_count / 50) ** 0.3)
                terms, term_weights, bias = solver.fit(rows, costs, self.settings.linear.min_weight)
            else:  # one class only
                terms, term_weights = np.zeros(0, np.int32), np.zeros(0)
                bias = 1.0 if positive_count > 1 else _UNTRAINED_SCORE
            columns.append(np.append(terms, np.int32(term_count)))
            values.append(np.append(term_weights, bias).astype(np.float32))
        offsets = compute_offsets(map(len, columns))
        return to_csr(SparseRows(np.concatenate(columns), np.concatenate(values), offsets), term_count + 1)


def fit_one_vs_rest(dataset: Dataset, runner: Runner, vectorizer: TfidfVectorizer, settings: Settings) -> Arrays:
    """Return two sets of postings: `svm` gives SVM scores, and `centroids` gives cosines to the tags' centroids."""
    vector_sums = term_statistics.sum_tag_vectors(dataset, runner, vectorizer, _MAX_TERMS_PER_CENTROID)
    centroid_postings = build_centroid_postings(vector_sums)
    plan = _plan_sampling(dataset, settings.linear)
    trainer = _OneVsRestTrainer(dataset, vectorizer, centroid_postings, settings, plan, _count_groups(dataset, plan))
    shards = [*term_statistics.list_example_sources(dataset), *dataset.list_shards(REJECTIONS)]
    group_weights = runner.shuffle(trainer.emit_shortlists, shards, trainer.fit_group, trainer.group_count)
    by_term = term_statistics.merge_tag_groups(group_weights).T.tocsr()
    weights, biases = keep_top_k_per_row(by_term[:-1], _MAX_WEIGHTS_PER_TERM), by_term[-1:].toarray()[0]
    return add_prefix("svm", build_postings(weights, biases, _WEIGHT_FLOOR)) | add_prefix(
        "centroids", centroid_postings
    )
