import numpy as np

from qtag.model.numeric.ragged import Ragged
from qtag.model.preparation.skip_gram import SkipGram

TOPIC_COUNT, WORDS_PER_TOPIC = 10, 20
EPOCH_COUNT = 5


def train_vectors(seed):
    """Train on sentences that each sample one topic. Word w belongs to topic `w // WORDS_PER_TOPIC`."""
    random = np.random.default_rng(0)
    topics = random.integers(TOPIC_COUNT, size=(2000, 1))
    sentences = Ragged.from_rows(
        (topics * WORDS_PER_TOPIC + random.integers(WORDS_PER_TOPIC, size=(2000, 12))).tolist()
    )
    model = SkipGram(np.bincount(sentences.values), 32, seed)
    for epoch in range(EPOCH_COUNT):
        model.train_batch(sentences, epoch / EPOCH_COUNT, (epoch + 1) / EPOCH_COUNT)
    return model.vectors


def test_skip_gram_is_deterministic_for_a_seed():
    vectors = train_vectors(seed=1)
    np.testing.assert_array_equal(train_vectors(seed=1), vectors)
    assert not np.allclose(train_vectors(seed=2), vectors)


def test_skip_gram_gives_words_of_one_topic_the_highest_similarity():
    vectors = train_vectors(seed=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    topics = np.arange(len(vectors)) // WORDS_PER_TOPIC
    is_same_topic = topics[:, None] == topics
    assert cosines[is_same_topic].min() > cosines[~is_same_topic].max()
