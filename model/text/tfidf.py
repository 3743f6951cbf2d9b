"""TF-IDF over units, unit bigrams and words, in two blocks of equal weight: the title, and the full text."""

import numpy as np

from qtag.model.numeric.hash_index import MISSING, build_index, compute_slot, find_keys
from qtag.model.numeric.jit import kernel, prefetch
from qtag.model.numeric.sparse import SparseRows
from qtag.model.runtime.arrays import Array, Arrays
from qtag.model.text.batch import Batch, Tokens, hash_pair

_TITLE_SALT = 0x5851F42D4C957F2D
# Distinguishes a bigram that spans two words from the same bigram inside one word.
_BOUNDARY_SALT = 0x2545F4914F6CDD1D
_PREFETCH_DISTANCE = 24


def hash_terms(batch: Batch, boundary_salt: int = _BOUNDARY_SALT) -> SparseRows:
    """Return distinct term hashes with their counts. Question i's title block is row 2i, and its text block 2i + 1."""
    return SparseRows(*_count_term_hashes(batch.tokens, boundary_salt))


class TfidfVectorizer:
    """Maps questions to sparse vectors. `arrays` has the terms' hash table (`index`), `idf` and `boundary_salt`."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self._boundary_salt = int(arrays["boundary_salt"][0]) if "boundary_salt" in arrays else 0  # format 1 has none

    @staticmethod
    def from_counts(hashes: Array, document_frequencies: Array, document_count: int) -> "TfidfVectorizer":
        """Build a vectorizer whose columns are the terms in `hashes`, with smoothed IDF weights."""
        idf = 1 + np.log((1 + document_count) / (1 + document_frequencies))
        return TfidfVectorizer(
            {"index": build_index(hashes), "idf": idf.astype(np.float32), "boundary_salt": np.array([_BOUNDARY_SALT])}
        )

    def __len__(self) -> int:
        return len(self.arrays["idf"])

    def transform(self, batch: Batch) -> SparseRows:
        """Return one row per question, in which each of the two blocks has unit length."""
        term_counts = hash_terms(batch, self._boundary_salt)
        term_indices = find_keys(self.arrays["index"], term_counts.columns)
        return SparseRows(*_compute_weights(term_indices, term_counts.values, term_counts.offsets, self.arrays["idf"]))


@kernel
def _write_block_terms(
    tokens: Tokens, first_row: int, last_row: int, salt: int, boundary_salt: int, output: Array
) -> int:
    """Write the term hashes of rows `first_row` to `last_row`, inclusive, to `output`, and return their count."""
    count = 0
    for row in range(first_row, last_row + 1):
        for word in range(tokens.word_offsets[row], tokens.word_offsets[row + 1]):
            start, end = tokens.unit_offsets[word], tokens.unit_offsets[word + 1]
            has_previous_word = word > tokens.word_offsets[row]
            for unit in range(start, end):
                output[count] = tokens.units[unit] ^ salt
                count += 1
                # Bigrams of non-Han words are worth their cost only in the title block, which is the salted one.
                if unit > start or (
                    has_previous_word and (salt != 0 or (tokens.is_han[word] and tokens.is_han[word - 1]))
                ):
                    pair_salt = salt if unit > start else salt ^ boundary_salt
                    output[count] = hash_pair(tokens.units[unit - 1], tokens.units[unit]) ^ pair_salt
                    count += 1
            if end - start > 1 or tokens.is_exact_form[word]:
                output[count] = tokens.words[word] ^ tokens.suffixes[word] ^ salt
                count += 1
    return count


@kernel
def _count_term_hashes(tokens: Tokens, boundary_salt: int) -> tuple[Array, Array, Array]:
    row_count = len(tokens.word_offsets) - 1
    max_unit_count = 1
    for row in range(0, row_count, 2):
        unit_count = tokens.unit_offsets[tokens.word_offsets[row + 2]] - tokens.unit_offsets[tokens.word_offsets[row]]
        max_unit_count = max(max_unit_count, unit_count)
    slot_count = 64
    while slot_count < 6 * max_unit_count:
        slot_count *= 2
    block_terms = np.empty(3 * max_unit_count, np.int64)
    table = np.full(slot_count, -1, np.int64)  # a hash table of indices into `hashes`
    hashes, counts = np.empty(5 * len(tokens.units), np.int64), np.empty(5 * len(tokens.units), np.float32)
    offsets = np.zeros(row_count + 1, np.int64)
    entry_count = 0
    for row in range(row_count):
        title_row = row - row % 2
        salt = _TITLE_SALT if row == title_row else 0
        term_count = _write_block_terms(tokens, title_row, row, salt, boundary_salt, block_terms)
        row_start = entry_count
        for index in range(term_count):
            term = block_terms[index]
            slot = compute_slot(term, slot_count - 1)
            # An index below `row_start` belongs to an earlier row, so the table is never cleared.
            while table[slot] >= row_start and hashes[table[slot]] != term:
                slot = (slot + 1) & (slot_count - 1)
            if table[slot] >= row_start:
                counts[table[slot]] += 1
            else:
                table[slot], hashes[entry_count], counts[entry_count] = entry_count, term, 1
                entry_count += 1
        offsets[row + 1] = entry_count
    return hashes[:entry_count], counts[:entry_count], offsets


@kernel
def _compute_weights(terms: Array, counts: Array, block_offsets: Array, idf: Array) -> tuple[Array, Array, Array]:
    """Apply sublinear TF-IDF, normalize each block, and join each question's two blocks into one row."""
    columns, values = np.empty(len(terms), np.int32), np.empty(len(terms), np.float32)
    offsets = np.zeros(len(block_offsets) // 2 + 1, np.int64)
    entry_count = 0
    for block in range(len(block_offsets) - 1):
        block_start, squared_norm = entry_count, 0.0
        for index in range(block_offsets[block], block_offsets[block + 1]):
            prefetch(idf, terms[min(index + _PREFETCH_DISTANCE, len(terms) - 1)])
            if terms[index] != MISSING:
                value = idf[terms[index]] * (1 + np.log(counts[index]) if counts[index] > 1 else 1)
                columns[entry_count], values[entry_count] = terms[index], value
                squared_norm += value * value
                entry_count += 1
        scale = np.float32(1 / np.sqrt(squared_norm))
        for index in range(block_start, entry_count):
            values[index] *= scale
        offsets[block // 2 + 1] = entry_count
    return columns[:entry_count], values[:entry_count], offsets
