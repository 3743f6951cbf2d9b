"""`linear`: one-vs-rest SVMs on TF-IDF."""

__lazy_modules__ = ["qtag.model.data.term_statistics", "qtag.model.taggers.linear.one_vs_rest"]

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import FeatureContext
from qtag.model.data.term_statistics import fit_vectorizer
from qtag.model.numeric.postings import score_postings
from qtag.model.numeric.sparse import SparseRows
from qtag.model.runtime.arrays import Array, add_prefix, select_prefix
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext, FloatRange, SearchSpace, State, Tagger
from qtag.model.taggers.linear.centroids import decode_centroids
from qtag.model.taggers.linear.one_vs_rest import fit_one_vs_rest
from qtag.model.text.batch import Batch
from qtag.model.text.tfidf import TfidfVectorizer
from qtag.schemas.settings import Settings


class Linear(Tagger):
    def __init__(self, context: FeatureContext, state: State) -> None:
        super().__init__(context, state)
        self.vectorizer = TfidfVectorizer(select_prefix("terms", state.arrays))
        self._svm_postings = select_prefix("svm", state.arrays)
        self._centroid_postings = select_prefix("centroids", state.arrays)

    @classmethod
    def fit(
        cls, dataset: Dataset, runner: Runner, fit_context: FitContext, vectorizer: TfidfVectorizer | None = None
    ) -> State:
        """Fit the SVMs, and a vectorizer unless `vectorizer` is given."""
        vectorizer = vectorizer or fit_vectorizer(dataset, runner)
        arrays = fit_one_vs_rest(dataset, runner, vectorizer, fit_context.settings)
        return State({"terms": len(vectorizer)}, add_prefix("terms", vectorizer.arrays) | arrays)

    def scores(self, batch: Batch) -> Array:
        return score_postings(batch.get_cached(self.vectorizer.transform), self._svm_postings)

    def compute_signals(self, batch: Batch) -> list[Array]:
        """Return approximate SVM scores and centroid cosines. The re-ranker compensates for the approximation."""
        vectors = batch.get_cached(self.vectorizer.transform)
        return [
            score_postings(vectors, postings, approximate=True)
            for postings in (self._svm_postings, self._centroid_postings)
        ]

    def get_tag_centroids(self) -> SparseRows:
        return decode_centroids(self._centroid_postings)

    @classmethod
    def get_search_space(cls, settings: Settings) -> SearchSpace:
        return {"linear.c": FloatRange(0.02, 2, log=True), "linear.negatives": FloatRange(0.5, 4, log=True)}
