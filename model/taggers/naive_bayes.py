"""`naive-bayes`: multinomial naive Bayes on TF-IDF, with each tag as a class.

The same model as scikit-learn's MultinomialNB, with a sparse instead of a dense [tags, terms] matrix.
"""

__lazy_modules__ = ["qtag.model.data.term_statistics"]

from functools import cached_property

import numpy as np

from qtag.model.data.dataset import Dataset
from qtag.model.data.term_statistics import fit_vectorizer, sum_tag_vectors
from qtag.model.numeric.postings import build_postings, score_postings
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array, add_prefix, select_prefix
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext, State, Tagger
from qtag.model.text.batch import Batch
from qtag.model.text.tfidf import TfidfVectorizer

SMOOTHING = 0.01
_MAX_TERMS_PER_TAG = 20_000


class NaiveBayes(Tagger):
    @classmethod
    def fit(cls, dataset: Dataset, runner: Runner, fit_context: FitContext) -> State:
        vectorizer = fit_vectorizer(dataset, runner)
        sums = sum_tag_vectors(dataset, runner, vectorizer, _MAX_TERMS_PER_TAG)
        # log P(term | tag) = unseen_log_likelihoods[tag] + log(1 + sums[tag, term] / SMOOTHING)
        unseen_log_likelihoods = np.log(SMOOTHING / (SMOOTHING * len(vectorizer) + sums.sum(1))).astype(np.float32)
        sums.data = np.log1p(sums.data / SMOOTHING)
        postings = build_postings(sums.T.tocsr(), np.log(dataset.context.label_counts + 1))
        arrays = add_prefix("terms", vectorizer.arrays) | add_prefix("postings", postings)
        return State({}, {"unseen": unseen_log_likelihoods, **arrays})

    @cached_property
    def vectorizer(self) -> TfidfVectorizer:
        return TfidfVectorizer(select_prefix("terms", self.state.arrays))

    def scores(self, batch: Batch) -> Array:
        """Return log P(tag | question)."""
        vectors = self.vectorizer.transform(batch)
        row_sums = np.bincount(Ragged(vectors.values, vectors.offsets).row_indices, vectors.values, len(batch))
        log_joint = score_postings(vectors, select_prefix("postings", self.state.arrays))
        log_joint += row_sums.astype(np.float32)[:, None] * self.state.arrays["unseen"]
        log_joint -= log_joint.max(1, keepdims=True)
        return log_joint - np.log(np.exp(log_joint).sum(1, keepdims=True))
