"""The words that have vectors. An out-of-vocabulary Chinese word is encoded as its characters."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from qtag.model.numeric.hash_index import MISSING, build_index, find_key, find_keys
from qtag.model.numeric.jit import kernel
from qtag.model.numeric.ragged import Ragged, compute_offsets
from qtag.model.runtime.arrays import Array
from qtag.model.text.batch import Batch, Tokens, hash_tokens
from qtag.schemas.tables import VOCABULARY

PADDING, UNKNOWN = 0, 1


class Vocabulary:
    """Words and their training counts. `index` is the hash table from a word's hash to its index."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.words: list[str] = table["word"].to_pylist()
        self.counts = np.array(table["count"].to_pylist(), np.int64)
        self._tokens = hash_tokens(self.words)
        self.index = build_index(self._tokens.words)

    @staticmethod
    def from_counts(counts: dict[str, int], tag_words: Iterable[str]) -> "Vocabulary":
        """Build a vocabulary of the words in `counts` and `tag_words`, by descending count."""
        all_counts = {**dict.fromkeys(tag_words, 0), **counts}
        words = sorted(all_counts, key=lambda word: (-all_counts[word], word))
        columns = {"word": ["<pad>", "<unk>", *words], "count": [0, 0, *map(all_counts.get, words)]}
        return Vocabulary(pa.table(columns, VOCABULARY))

    def __len__(self) -> int:
        return len(self.words)

    def encode_batch(self, batch: Batch) -> Ragged:
        """Return word indices. Question i's title is row 2i, and its description is row 2i + 1."""
        return self.encode_tokens(batch.tokens)

    def encode_tokens(self, tokens: Tokens) -> Ragged:
        """Return the word indices of each row of `tokens`."""
        return Ragged(*_encode_words(tokens, self.index))

    def count_unknown_words(self, batch: Batch) -> Array:
        """Return the number of out-of-vocabulary words in each question."""
        is_unknown = find_keys(self.index, batch.tokens.words) == MISSING
        return np.diff(compute_offsets(is_unknown)[batch.tokens.word_offsets[::2]])

    def find_indices(self, hashes: Array) -> Array:
        """Return the word index of each hash, or UNKNOWN."""
        return np.maximum(find_keys(self.index, hashes), UNKNOWN)

    def compute_rarity(self, hashes: Array) -> Array:
        """Return the negative logarithm of each word's relative frequency in the training text."""
        return np.log((self.counts.sum() + 2) / (self.counts[self.find_indices(hashes)] + 1)).astype(np.float32)

    @cached_property
    def characters(self) -> Ragged:
        """For each multi-character Chinese word, the indices of its characters. Other words have an empty row."""
        units = Ragged(self.find_indices(self._tokens.units), self._tokens.unit_offsets)
        return Ragged.from_rows(
            [units.get_row(word).tolist() if length > 1 else [] for word, length in enumerate(units.lengths)]
        )


@kernel
def _encode_words(tokens: Tokens, table: Array) -> tuple[Array, Array]:
    indices = np.empty(len(tokens.units), np.int32)
    offsets = np.zeros(len(tokens.word_offsets), np.int64)
    count = 0
    for row in range(len(offsets) - 1):
        for word in range(tokens.word_offsets[row], tokens.word_offsets[row + 1]):
            word_index = find_key(table, tokens.words[word])
            if word_index != MISSING:
                indices[count] = word_index
                count += 1
                continue
            for unit in range(tokens.unit_offsets[word], tokens.unit_offsets[word + 1]):
                indices[count] = max(find_key(table, tokens.units[unit]), UNKNOWN)
                count += 1
        offsets[row + 1] = count
    return indices[:count], offsets
