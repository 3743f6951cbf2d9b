"""`l-lda` and `q-lda`: topic models with one topic for each tag."""

from typing import ClassVar

import numpy as np

from qtag.model.data.dataset import Dataset
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.sparse import keep_top_k_per_row
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext, FloatRange, SearchSpace, State, Tagger
from qtag.model.taggers.lda.fitting import merge_known_words, sample_word_topic_counts
from qtag.model.taggers.lda.qinfo import estimate_label_distributions
from qtag.model.taggers.lda.sampler import infer_topic_mixtures
from qtag.model.text.batch import Batch
from qtag.schemas.settings import Settings

_MAX_TOPICS_PER_WORD = 64
_INFERENCE_ITERATION_COUNT = 4
_TOP_WORD_COUNT = 10
# The total pseudo-count of the prior on a new question's mixture, which follows the topics' corpus frequencies.
_PRIOR_PSEUDO_COUNT = 10.0


class LabelledLda(Tagger):
    uses_qinfo: ClassVar[bool] = False

    @classmethod
    def fit(cls, dataset: Dataset, runner: Runner, fit_context: FitContext) -> State:
        settings, checkpoint_directory = fit_context.settings, f"{fit_context.checkpoint_directory}/lda"
        label_distributions = estimate_label_distributions(dataset, runner) if cls.uses_qinfo else None
        counts = sample_word_topic_counts(dataset, runner, settings, label_distributions, checkpoint_directory)
        counts.eliminate_zeros()
        topic_counts, vocabulary_size, eta = counts.sum(0), counts.shape[0], settings.lda.eta
        pruned = keep_top_k_per_row(counts, _MAX_TOPICS_PER_WORD)
        probabilities = (pruned.data + eta) / (topic_counts[pruned.indices] + vocabulary_size * eta)
        prior = _PRIOR_PSEUDO_COUNT * (topic_counts + 1) / (topic_counts + 1).sum()
        arrays = {
            "topics": pruned.indices.astype(np.uint32),
            "offsets": pruned.indptr.astype(np.uint32),
            "chances": probabilities.astype(np.float32),  # P(word | topic)
            "prior": prior.astype(np.float32),
        }
        return State({}, arrays)

    def scores(self, batch: Batch) -> Array:
        """Return the logarithm of each question's topic mixture."""
        arrays = self.state.arrays
        words = merge_known_words(batch.get_cached(self.context.vocabulary.encode_batch))
        topics = Ragged(arrays["topics"], arrays["offsets"])
        return np.log(
            infer_topic_mixtures(words, topics, arrays["chances"], arrays["prior"], _INFERENCE_ITERATION_COUNT)
        )

    def get_top_words(self) -> dict[str, list[str]]:
        """Return each tag's top words by their contribution to the KL divergence of its topic from the corpus."""
        arrays, vocabulary, tag_ids = self.state.arrays, self.context.vocabulary, self.context.catalogue.ids
        topics, probabilities = arrays["topics"], arrays["chances"]
        words = Ragged(topics, arrays["offsets"].astype(np.int64)).row_indices
        relevance = probabilities * np.log(probabilities * vocabulary.counts.sum() / (vocabulary.counts[words] + 1))
        words_by_tag: dict[str, list[str]] = {tag_id: [] for tag_id in tag_ids}
        for entry in np.argsort(-relevance, kind="stable").tolist():
            top_words = words_by_tag[tag_ids[topics[entry]]]
            if len(top_words) < _TOP_WORD_COUNT:
                top_words.append(vocabulary.words[words[entry]])
        return words_by_tag

    @classmethod
    def get_search_space(cls, settings: Settings) -> SearchSpace:
        return {"lda.alpha": FloatRange(0.01, 10, log=True), "lda.eta": FloatRange(1e-3, 1, log=True)}


class QuestionLda(LabelledLda):
    uses_qinfo = True
