import numpy as np
import pytest

from qtag.model.numeric.ragged import Ragged
from qtag.model.taggers.lda.sampler import Priors, build_corpus, compute_conditional, count_assignments, run_sweep


def test_run_sweep_samples_from_closed_form_conditional():
    # Question 0 allows topics 0 and 1. Excluding its first token, the counts are:
    #   topic 0: 1 in the question, 2 for word 0, 3 in the corpus;  topic 1: 1, 0 and 1.
    priors = Priors(alpha=0.5, eta=0.1, vocabulary_size=3)
    weights = [1.5 * 2.1 / 3.3, 1.5 * 0.1 / 1.3]
    assert [compute_conditional(1, 2, 3, priors), compute_conditional(1, 0, 1, priors)] == pytest.approx(weights)
    corpus = build_corpus(Ragged.from_rows([[0, 1, 2], [0, 0]]), Ragged.from_rows([[0, 1], [0]]), 2)
    for offset, expected in ((-1e-3, 0), (1e-3, 1)):
        assignments = np.array([1, 0, 1, 0, 0], np.int32)
        uniforms = np.full(5, weights[0] / sum(weights) + offset, np.float32)
        run_sweep(corpus, assignments, count_assignments(corpus, assignments, 2), priors, uniforms)
        assert assignments[0] == expected


def test_run_sweep_recovers_generating_topics():
    rng, topic_count, vocabulary_size = np.random.default_rng(0), 6, 60
    true_topics = rng.dirichlet(np.full(vocabulary_size, 0.1), topic_count)
    labels = [rng.choice(topic_count, 3, replace=False) for _ in range(1500)]
    words = Ragged.from_rows(
        [rng.choice(vocabulary_size, 40, p=rng.dirichlet(np.ones(3)) @ true_topics[row]) for row in labels]
    )
    corpus = build_corpus(words, Ragged.from_rows(labels), topic_count)
    assignments = rng.integers(3, size=len(words.values), dtype=np.int32)
    counts, priors = count_assignments(corpus, assignments, topic_count), Priors(1.0, 0.1, vocabulary_size)

    def compute_max_total_variation():
        pair_counts = np.bincount(corpus.pairs, counts.by_pair, vocabulary_size * topic_count)
        by_topic = pair_counts.reshape(vocabulary_size, topic_count).T
        return np.abs(by_topic / by_topic.sum(1, keepdims=True) - true_topics).sum(1).max() / 2

    assert compute_max_total_variation() > 0.3
    for _ in range(60):
        run_sweep(corpus, assignments, counts, priors, rng.random(len(assignments), np.float32))
    assert compute_max_total_variation() < 0.05
    np.testing.assert_array_equal(counts.by_pair, count_assignments(corpus, assignments, topic_count).by_pair)
