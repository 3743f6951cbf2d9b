"""Builds the vocabulary's word vectors: by training them, by reading a file, or with a sentence encoder."""

__lazy_modules__ = ["qtag.model.text.sentence_encoder"]

from collections.abc import Iterator

import fsspec
import numpy as np

from qtag.model.data.dataset import Dataset
from qtag.model.numeric.ragged import Ragged
from qtag.model.preparation.skip_gram import SkipGram
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.progress import log
from qtag.model.text.batch import SUFFIX_SEPARATOR
from qtag.model.text.cleaning import clean_title
from qtag.model.text.sentence_encoder import embed_texts, load_encoder
from qtag.model.text.vocabulary import PADDING
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import Settings

_MAX_EPOCHS = 15
_BATCH_ROWS = 4096
# The default width is doubled from this number of training questions.
_LARGE_DATASET_ROWS = 500_000


def build_word_vectors(dataset: Dataset, settings: Settings) -> Array:
    """Return [words, width] vectors, centred and with a mean norm of 1. A word without one gets a small random vector."""
    words, vector_settings = dataset.context.vocabulary.words, settings.vectors
    width = vector_settings.width or (256 if dataset.count_rows() >= _LARGE_DATASET_ROWS else 128)
    if vector_settings.file:
        vector_by_word = _read_vector_file(vector_settings.file, dataset)
    elif vector_settings.encoder:
        vector_by_word = _embed_words(vector_settings.encoder, words, width)
    else:
        vector_by_word = _train_vectors(dataset, width, vector_settings.tokens, settings.seed)
    if vector_by_word:  # a file or an encoder can determine the width
        width = len(next(iter(vector_by_word.values())))
    vectors = np.random.default_rng(settings.seed).normal(0, 0.3 / width**0.5, (len(words), width)).astype(np.float32)
    if known_indices := [index for index, word in enumerate(words) if word in vector_by_word]:
        known_vectors = np.array([vector_by_word[words[index]] for index in known_indices])
        if len(known_indices) > 1:
            known_vectors -= known_vectors.mean(0)
        vectors[known_indices] = known_vectors / (np.linalg.norm(known_vectors, axis=1).mean() or 1)
    vectors[PADDING] = 0
    return vectors


def _read_sentences(dataset: Dataset, row_count: int) -> Iterator[Ragged]:
    """Yield the first `row_count` training questions, whose order is random, as vocabulary indices."""
    remaining_count = row_count
    for shard in dataset.list_shards():
        for batch in dataset.read_shard(shard).batch.iter_chunks(_BATCH_ROWS):
            indices = dataset.context.vocabulary.find_indices(batch.tokens.words)
            sentences = Ragged(indices, batch.tokens.word_offsets[::2])
            yield sentences.take_rows(np.arange(min(len(batch), remaining_count)))
            remaining_count -= len(batch)
            if remaining_count <= 0:
                return


def _train_vectors(dataset: Dataset, width: int, token_budget: int, seed: int) -> dict[str, Array]:
    """Train skip-gram on about `token_budget` tokens: a sample of a large dataset, or several epochs of a small one."""
    vocabulary = dataset.context.vocabulary
    if not vocabulary.counts.any() or not token_budget:
        return {}
    fractional_epochs = token_budget / vocabulary.counts.sum()
    row_count = max(int(dataset.count_rows() * min(fractional_epochs, 1)), 1)
    epoch_count = int(np.clip(fractional_epochs, 1, _MAX_EPOCHS))
    log.info("Training word vectors: %d epochs over %s questions", epoch_count, f"{row_count:,}")
    model, start_fraction = SkipGram(vocabulary.counts, width, seed), 0.0
    for _ in range(epoch_count):
        for sentences in _read_sentences(dataset, row_count):
            end_fraction = start_fraction + sentences.row_count / (row_count * epoch_count)
            model.train_batch(sentences, start_fraction, end_fraction)
            start_fraction = end_fraction
    return {vocabulary.words[index]: model.vectors[index] for index in np.flatnonzero(vocabulary.counts)}


def _read_vector_file(uri: str, dataset: Dataset) -> dict[str, Array]:
    """Stream a word2vec text file, keeping the vocabulary's words. A stem gets the vector of its first word."""
    tokenizer, vocabulary_words = dataset.context.tokenizer, set(dataset.context.vocabulary.words)
    vector_by_word: dict[str, Array] = {}
    try:
        with fsspec.open(uri, "rt", compression="infer", encoding="utf-8-sig") as file:
            _, width = map(int, file.readline().split())
            for line in filter(str.strip, file):
                word, _, components = line.partition(" ")
                token = word if word in vocabulary_words else tokenizer.tokenize(clean_title(word))
                token = token if " " in token else token.partition(SUFFIX_SEPARATOR)[0]
                if token in vocabulary_words and token not in vector_by_word:
                    vector_by_word[token] = np.array(components.split(), np.float32).reshape(width)
    except (OSError, ValueError) as error:
        raise QtagError(f"Cannot read vectors.file {uri}: {error}. Specify a file in word2vec's text format.") from None
    if not vector_by_word:
        raise QtagError(f"vectors.file {uri} contains no word of the training vocabulary. Check its language.")
    log.info("%s has vectors for %d of %d words", uri, len(vector_by_word), len(vocabulary_words))
    return vector_by_word


def _embed_words(encoder_name: str, words: list[str], width: int) -> dict[str, Array]:
    """Embed each word, and reduce to `width` dimensions by PCA. Inference then does not need the encoder."""
    vectors = embed_texts(load_encoder(encoder_name), words, max_tokens=16)
    vectors -= vectors.mean(0)
    _, _, principal_axes = np.linalg.svd(vectors, full_matrices=False)
    return dict(zip(words, vectors @ principal_axes[:width].T, strict=True))
