"""The collapsed Gibbs sampler. A token may take only its question's topics, so only those (word, topic) pairs have counts.

`assignments` holds, for each token, the index of its topic within its question's row of `Corpus.topics`.
"""

from typing import NamedTuple

import numpy as np

from qtag.model.numeric.hash_index import compute_slot
from qtag.model.numeric.jit import kernel
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array


class Corpus(NamedTuple):
    words: Ragged
    topics: Ragged  # the topics allowed for each question
    pair_indices: Array  # for each token and each of its question's topics, an index into `pairs`
    pairs: Array  # the distinct values of word * topic_count + topic


class Counts(NamedTuple):
    by_pair: Array
    by_topic: Array


class Priors(NamedTuple):
    alpha: float
    eta: float
    vocabulary_size: int


def build_corpus(words: Ragged, topics: Ragged, topic_count: int) -> Corpus:
    """Index the (word, topic) pairs that can occur. `words` and `topics` have a row for each question."""
    return Corpus(words, topics, *_index_pairs(words, topics, topic_count, int(words.lengths @ topics.lengths)))


@kernel
def _index_pairs(words: Ragged, topics: Ragged, topic_count: int, entry_count: int) -> tuple[Array, Array]:
    capacity = 16
    while capacity < 1.3 * entry_count:
        capacity *= 2
    hash_table = np.full(capacity, -1, np.int32)
    pair_indices, pairs = np.empty(entry_count, np.int32), np.empty(entry_count, np.int64)
    pair_count = cursor = 0
    for question in range(len(words.offsets) - 1):
        for word in words.values[words.offsets[question] : words.offsets[question + 1]]:
            for entry in range(topics.offsets[question], topics.offsets[question + 1]):
                pair = np.int64(word) * topic_count + topics.values[entry]
                slot = compute_slot(pair, capacity - 1)
                while hash_table[slot] >= 0 and pairs[hash_table[slot]] != pair:
                    slot = (slot + 1) & (capacity - 1)
                if hash_table[slot] < 0:
                    hash_table[slot], pairs[pair_count] = pair_count, pair
                    pair_count += 1
                pair_indices[cursor] = hash_table[slot]
                cursor += 1
    return pair_indices, pairs[:pair_count].copy()


@kernel
def count_assignments(corpus: Corpus, assignments: Array, topic_count: int) -> Counts:
    """Count the tokens assigned to each (word, topic) pair and to each topic."""
    by_pair, by_topic = np.zeros(len(corpus.pairs), np.int32), np.zeros(topic_count, np.int64)
    cursor = 0
    for question in range(len(corpus.words.offsets) - 1):
        start, end = corpus.topics.offsets[question], corpus.topics.offsets[question + 1]
        for token in range(corpus.words.offsets[question], corpus.words.offsets[question + 1]):
            by_pair[corpus.pair_indices[cursor + assignments[token]]] += 1
            by_topic[corpus.topics.values[start + assignments[token]]] += 1
            cursor += end - start
    return Counts(by_pair, by_topic)


@kernel
def compute_conditional(count_in_question: int, count_for_word: int, count_in_corpus: int, priors: Priors) -> float:
    """Return a topic's unnormalized probability for one token, from the topic's counts excluding that token."""
    return (
        (count_in_question + priors.alpha)
        * (count_for_word + priors.eta)
        / (count_in_corpus + priors.vocabulary_size * priors.eta)
    )


@kernel
def run_sweep(corpus: Corpus, assignments: Array, counts: Counts, priors: Priors, uniforms: Array) -> None:
    """Resample each token's topic from its value in `uniforms`, updating `assignments` and `counts` in place."""
    by_pair, by_topic, pair_indices = counts.by_pair, counts.by_topic, corpus.pair_indices
    max_topic_count = np.diff(corpus.topics.offsets).max()
    question_counts, cumulative = np.zeros(max_topic_count, np.int64), np.zeros(max_topic_count)
    cursor = 0
    for question in range(len(corpus.words.offsets) - 1):
        topics = corpus.topics.values[corpus.topics.offsets[question] : corpus.topics.offsets[question + 1]]
        start, end = corpus.words.offsets[question], corpus.words.offsets[question + 1]
        if len(topics) == 1:
            cursor += end - start
            continue
        question_counts[:] = 0
        for token in range(start, end):
            question_counts[assignments[token]] += 1
        for token in range(start, end):
            assignment = assignments[token]
            question_counts[assignment] -= 1
            by_pair[pair_indices[cursor + assignment]] -= 1
            by_topic[topics[assignment]] -= 1
            total = 0.0
            for index in range(len(topics)):
                pair_count = by_pair[pair_indices[cursor + index]]
                total += compute_conditional(question_counts[index], pair_count, by_topic[topics[index]], priors)
                cumulative[index] = total
            assignment = 0
            for index in range(len(topics) - 1):
                assignment += cumulative[index] < uniforms[token] * total
            assignments[token] = assignment
            question_counts[assignment] += 1
            by_pair[pair_indices[cursor + assignment]] += 1
            by_topic[topics[assignment]] += 1
            cursor += len(topics)


@kernel
def infer_topic_mixtures(
    words: Ragged, topics: Ragged, probabilities: Array, prior: Array, iteration_count: int
) -> Array:
    """Return each question's mixture over all topics. Expected counts replace sampling, so it is deterministic.

    `topics` has a row of topics for each word, and `probabilities` has P(word | topic) for each of its values.
    """
    mixtures = np.zeros((len(words.offsets) - 1, len(prior)), np.float32)
    weights = np.empty(len(prior), np.float32)
    for question in range(len(mixtures)):
        question_words = words.values[words.offsets[question] : words.offsets[question + 1]]
        expected_counts = mixtures[question]
        for _ in range(iteration_count):
            for topic in range(len(prior)):
                weights[topic], expected_counts[topic] = expected_counts[topic] + prior[topic], 0
            for word in question_words:
                total = np.float32(1e-30)
                for entry in range(topics.offsets[word], topics.offsets[word + 1]):
                    total += weights[topics.values[entry]] * probabilities[entry]
                for entry in range(topics.offsets[word], topics.offsets[word + 1]):
                    expected_counts[topics.values[entry]] += (
                        weights[topics.values[entry]] * probabilities[entry] / total
                    )
        for topic in range(len(prior)):
            expected_counts[topic] = (expected_counts[topic] + prior[topic]) / (len(question_words) + 1)
    return mixtures
