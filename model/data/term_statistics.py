"""Statistics that sparse taggers aggregate over shards: document frequencies, and each tag's sum of question vectors."""

from collections.abc import Iterator
from functools import partial
from math import ceil

import numpy as np
from scipy import sparse

from qtag.model.data.dataset import Dataset, Examples
from qtag.model.data.feature_context import tokenize_tag_texts
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.sparse import build_label_matrix, keep_top_k_per_row, to_csr
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.runner import Runner
from qtag.model.text.tfidf import TfidfVectorizer, hash_terms

# The name of a virtual shard, in which each tag's own text is a question labelled with that tag.
TAG_TEXTS = "tag texts"
_MAX_TERMS = 4_000_000
_MIN_DOCUMENT_FREQUENCY = 2
_QUESTIONS_PER_GROUP = 100_000
_TAGS_PER_GROUP = 2_000
# A shard keeps this multiple of `terms_per_tag`: a term ranked lower in every shard will not rank high overall.
_SHARD_TERM_FACTOR = 4

_TermCounts = tuple[Array, Array]  # term hashes, and their document frequencies


def list_example_sources(dataset: Dataset) -> list[str]:
    """Return the training shards, followed by TAG_TEXTS."""
    return [*dataset.list_shards(), TAG_TEXTS]


def read_examples(dataset: Dataset, shard: str) -> Examples:
    """Read one of the sources that `list_example_sources` returns."""
    if shard != TAG_TEXTS:
        return dataset.read_shard(shard)
    context = dataset.context
    offsets = np.arange(len(context.catalogue) + 1)
    tags = offsets[:-1]
    labels = Ragged(tags.astype(np.int32), offsets)
    return Examples(tokenize_tag_texts(context.catalogue, context.tokenizer), labels, labels, keys=tags)


def count_tag_groups(dataset: Dataset) -> int:
    """Return enough groups that each fits in one task's memory. Tag t belongs to group `t % group_count`."""
    tag_count = dataset.context.trained_tag_count
    group_pair_count = max(ceil(tag_count / _TAGS_PER_GROUP / 2), ceil(dataset.count_rows() / _QUESTIONS_PER_GROUP))
    return min(tag_count, 2 * group_pair_count)


def merge_tag_groups(parts: list[sparse.csr_array]) -> sparse.csr_array:
    """Interleave the rows of each group's matrix into one matrix in tag order."""
    stacked = sparse.vstack(parts, format="csr")
    tags = np.concatenate([np.arange(group, stacked.shape[0], len(parts)) for group in range(len(parts))])
    return stacked[np.argsort(tags)]


def _count_shard_terms(dataset: Dataset, group_count: int, shard: str) -> Iterator[tuple[int, _TermCounts]]:
    hashes, counts = np.unique(hash_terms(read_examples(dataset, shard).batch).columns, return_counts=True)
    if shard == TAG_TEXTS:  # a term in a tag's own text always passes the frequency filter
        counts = np.maximum(counts, _MIN_DOCUMENT_FREQUENCY)
    for group in range(group_count):
        in_group = (hashes >> 20) % group_count == group
        yield group, (hashes[in_group], counts[in_group])


def _select_frequent_terms(max_terms: int, _group: int, parts: list[_TermCounts]) -> _TermCounts:
    all_hashes, all_counts = map(np.concatenate, zip(*parts, strict=True))
    hashes, inverse = np.unique(all_hashes, return_inverse=True)
    counts = np.bincount(inverse, all_counts)
    term_count = min(max_terms, np.count_nonzero(counts >= _MIN_DOCUMENT_FREQUENCY))
    selected = np.argsort(-counts, kind="stable")[:term_count]
    return hashes[selected], counts[selected]


def fit_vectorizer(dataset: Dataset, runner: Runner) -> TfidfVectorizer:
    """Fit TF-IDF on the training questions and the tags' own text."""
    group_count = ceil(dataset.count_rows() / _QUESTIONS_PER_GROUP)
    parts = runner.shuffle(
        partial(_count_shard_terms, dataset, group_count),
        list_example_sources(dataset),
        partial(_select_frequent_terms, _MAX_TERMS // group_count),
        group_count,
    )
    hashes, counts = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-counts, kind="stable")  # adjacent frequent terms improve cache locality
    document_count = dataset.count_rows() + dataset.context.trained_tag_count
    return TfidfVectorizer.from_counts(hashes[order], counts[order], document_count)


def _sum_shard_vectors(
    dataset: Dataset, vectorizer: TfidfVectorizer, terms_per_tag: int, group_count: int, shard: str
) -> Iterator[tuple[int, sparse.csr_array]]:
    examples = read_examples(dataset, shard)
    labels = build_label_matrix(examples.labels, dataset.context.trained_tag_count)
    vectors = to_csr(vectorizer.transform(examples.batch), len(vectorizer))
    sums = keep_top_k_per_row(labels.T.tocsr() @ vectors, terms_per_tag)
    return ((group, sums[group::group_count]) for group in range(group_count))


def _merge_vector_sums(terms_per_tag: int, _group: int, parts: list[sparse.csr_array]) -> sparse.csr_array:
    return keep_top_k_per_row(sum(parts[1:], parts[0]), terms_per_tag)


def sum_tag_vectors(
    dataset: Dataset, runner: Runner, vectorizer: TfidfVectorizer, terms_per_tag: int
) -> sparse.csr_array:
    """Return the [tags, terms] sums of each tag's question vectors, keeping the `terms_per_tag` largest entries."""
    group_count = count_tag_groups(dataset)
    parts = runner.shuffle(
        partial(_sum_shard_vectors, dataset, vectorizer, _SHARD_TERM_FACTOR * terms_per_tag, group_count),
        list_example_sources(dataset),
        partial(_merge_vector_sums, terms_per_tag),
        group_count,
    )
    return merge_tag_groups(parts)
