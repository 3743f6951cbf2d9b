"""`matching`: the cosine between the mean word vectors of a question and of a tag's name. Uses no labels."""

import numpy as np

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import tokenize_tag_texts
from qtag.model.numeric.pooling import compute_word_means
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext, State, Tagger
from qtag.model.text.batch import Batch
from qtag.model.text.vocabulary import UNKNOWN


def _average_known_words(vectors: Array, words: Ragged) -> Array:
    is_known = np.arange(len(vectors)) > UNKNOWN
    return compute_word_means(vectors, is_known.astype(np.float32), words)


class Matching(Tagger):
    @classmethod
    def fit(cls, dataset: Dataset, runner: Runner, fit_context: FitContext) -> State:
        context, vectors = dataset.context, dataset.read_word_vectors()
        words = context.vocabulary.encode_batch(tokenize_tag_texts(context.catalogue, context.tokenizer))
        name_words = words.take_rows(np.arange(0, words.row_count, 2))  # odd rows are descriptions
        return State({}, {"vectors": vectors, "tags": _average_known_words(vectors, name_words)})

    def scores(self, batch: Batch) -> Array:
        words = batch.get_cached(self.context.vocabulary.encode_batch)
        question_words = Ragged(words.values, words.offsets[::2].copy())  # title and description in one row
        return _average_known_words(self.state.arrays["vectors"], question_words) @ self.state.arrays["tags"].T
