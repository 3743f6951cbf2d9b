"""Q-LDA's qinfo: the entities and nouns of a title, and the labels that they predict."""

__lazy_modules__ = ["rjieba"]

import warnings
from collections.abc import Sequence
from functools import partial, reduce
from operator import add

import numpy as np
import rjieba
from scipy import sparse

from qtag.model.data.dataset import Dataset, Examples
from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.sparse import build_label_matrix, keep_top_k_per_row
from qtag.model.runtime.runner import Runner
from qtag.model.text.batch import hash_tokens
from qtag.model.text.han import HAN_RUN
from qtag.model.text.vocabulary import UNKNOWN

_MAX_LABELS_PER_WORD = 50


def extract_nouns(title: str) -> list[str]:
    """Return the Chinese nouns of `title`, followed by its English nouns."""
    from textblob.en import tag as tag_english

    chinese_words = [pair for run in HAN_RUN.findall(title) for pair in rjieba.tag(run, True)]
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # TextBlob leaves its lexicon file open
        english_words = tag_english(HAN_RUN.sub(" ", title))
    chinese_nouns = [word for word, part_of_speech in chinese_words if part_of_speech.startswith(("n", "vn"))]
    english_nouns = [word for word, part_of_speech in english_words if part_of_speech.startswith("NN")]
    return chinese_nouns + [word for word in english_nouns if any(map(str.isalpha, word))]


def _build_qinfo_matrix(texts: Sequence[str], context: FeatureContext) -> sparse.csr_array:
    """Return a binary [questions, words] matrix of the known nouns in each title."""
    titles = (text.partition("\n")[0] for text in texts)
    tokens = [context.tokenizer.tokenize(" ".join(extract_nouns(title))) for title in titles]
    words = context.vocabulary.encode_tokens(hash_tokens(tokens))
    rows = [sorted(set(words.get_row(row).tolist()) - {UNKNOWN}) for row in range(words.row_count)]
    return build_label_matrix(Ragged.from_rows(rows), len(context.vocabulary))


def _count_shard(dataset: Dataset, shard: str) -> sparse.csr_array:
    examples, context = dataset.read_shard(shard, with_text=True), dataset.context
    labels = build_label_matrix(examples.labels, context.trained_tag_count)
    return _build_qinfo_matrix(examples.batch.texts, context).T.tocsr() @ labels


def estimate_label_distributions(dataset: Dataset, runner: Runner) -> sparse.csr_array:
    """Return the [words, tags] matrix of P(label | qinfo word), from relative frequencies."""
    counts = reduce(add, runner.map(partial(_count_shard, dataset), dataset.list_shards()))
    return keep_top_k_per_row((counts / np.maximum(counts.sum(1), 1)[:, None]).tocsr(), _MAX_LABELS_PER_WORD)


def expand_labels(
    examples: Examples, context: FeatureContext, label_distributions: sparse.csr_array, added_count: int
) -> Ragged:
    """Return the union of each question's labels and the `added_count` most probable labels given its qinfo."""
    label_scores = _build_qinfo_matrix(examples.batch.texts, context) @ label_distributions
    labels = build_label_matrix(examples.labels, context.trained_tag_count)
    expanded = keep_top_k_per_row(label_scores, added_count) + labels
    return Ragged(expanded.indices.astype(np.int32), expanded.indptr.astype(np.int64))
