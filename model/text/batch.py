"""A batch of tokenized questions, and the hashes of its tokens.

A word is a token. A unit is one Han character, or an entire word in any other script.
A stem can be followed by a derivational suffix, as in `custom~er`, or by the exact form, as in `window~~windows`.
Neither is part of its word or unit hash.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from qtag.model.numeric.jit import kernel
from qtag.model.runtime.arrays import Array
from qtag.model.text.han import HAN_RANGES

_FNV_OFFSET_BASIS = 0x4BF29CE484222325
_FNV_PRIME = 0x100000001B3
_PAIR_MULTIPLIER = 0x1E3779B97F4A7C15
SUFFIX_SEPARATOR = "~"
_NEWLINE, _SPACE, _SUFFIX_SEPARATOR = ord("\n"), ord(" "), ord(SUFFIX_SEPARATOR)
_MIN_UTF8_LEAD_BYTE = 0xC0


class Tokens(NamedTuple):
    """The hashed words and units of several rows of text."""

    words: Array
    units: Array
    is_han: Array  # per word
    unit_offsets: Array  # offsets into `units`, per word
    word_offsets: Array  # offsets into `words`, per row
    suffixes: Array  # per word; 0 if it has none
    is_exact_form: Array  # per word; whether its suffix is the exact form


def _get_utf8_prefix(code_point: int) -> int:
    """Return the first two UTF-8 bytes of a character, as a big-endian integer."""
    return int.from_bytes(chr(code_point).encode()[:2])


# UTF-8 preserves code point order, and HAN_RANGES are aligned so that two bytes determine whether a character is Han.
# numba compiles these bounds into the kernel, so delete its cache in __pycache__ after changing HAN_RANGES.
(_BASIC_FIRST, _BASIC_LAST), (_EXTENDED_FIRST, _EXTENDED_LAST) = (
    map(_get_utf8_prefix, bounds) for bounds in HAN_RANGES
)


def hash_tokens(rows: Sequence[str]) -> Tokens:
    """Hash the words and units of `rows`, each a string of space-separated tokens."""
    text = bytearray("\n".join([*rows, ""]), "utf-8")
    return hash_utf8_lines(np.frombuffer(text, np.uint8), len(rows))


def hash_utf8_lines(text: Array, row_count: int) -> Tokens:
    """Hash the words and units of `text`, the UTF-8 bytes of `row_count` newline-terminated rows."""
    return Tokens(*_hash_utf8_tokens(text, row_count))


@kernel
def hash_pair(first: int, second: int) -> int:
    """Combine two hashes into the hash of their ordered pair."""
    mixed = first * _PAIR_MULTIPLIER
    return (mixed ^ (mixed >> 29)) + second * _FNV_PRIME


@kernel
def _hash_utf8_tokens(text: Array, row_count: int) -> tuple[Array, ...]:
    capacity = len(text) // 2 + 1
    words, units, han_mask = np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(capacity, np.bool_)
    unit_offsets, word_offsets = np.zeros(capacity + 1, np.int64), np.zeros(row_count + 1, np.int64)
    suffixes, is_exact = np.empty(capacity, np.int64), np.empty(capacity, np.bool_)
    word_count = unit_count = position = 0
    for row in range(row_count):
        while text[position] != _NEWLINE:
            if text[position] == _SPACE:
                position += 1
            prefix = text[position] << 8 | text[position + 1]
            is_han = _BASIC_FIRST <= prefix <= _BASIC_LAST or _EXTENDED_FIRST <= prefix <= _EXTENDED_LAST
            word_hash = unit_hash = _FNV_OFFSET_BASIS
            suffix_hash, is_exact[word_count], byte = 0, False, text[position]
            while byte > _SPACE:
                word_hash = (word_hash ^ byte) * _FNV_PRIME
                unit_hash = (unit_hash ^ byte) * _FNV_PRIME
                position += 1
                byte = text[np.uint64(position)]  # an unsigned index skips numba's check for negative indices
                if byte == _SUFFIX_SEPARATOR:
                    is_exact[word_count] = text[position + 1] == _SUFFIX_SEPARATOR
                    while byte > _SPACE:
                        suffix_hash = (suffix_hash ^ byte) * _FNV_PRIME
                        position += 1
                        byte = text[position]
                if byte <= _SPACE or (is_han and byte >= _MIN_UTF8_LEAD_BYTE):
                    units[np.uint64(unit_count)], unit_hash = unit_hash, _FNV_OFFSET_BASIS
                    unit_count += 1
            words[word_count], han_mask[word_count], suffixes[word_count] = word_hash, is_han, suffix_hash
            word_count += 1
            unit_offsets[word_count] = unit_count
        position += 1
        word_offsets[row + 1] = word_count
    words, han_mask, unit_offsets = words[:word_count], han_mask[:word_count], unit_offsets[: word_count + 1]
    return words, units[:unit_count], han_mask, unit_offsets, word_offsets, suffixes[:word_count], is_exact[:word_count]


class Batch:
    """Titles and descriptions as space-separated tokens. `texts` is the cleaned text, for taggers that read it."""

    def __init__(self, titles: Sequence[str], descriptions: Sequence[str], texts: Sequence[str] = ()) -> None:
        self.titles, self.descriptions, self.texts = titles, descriptions, texts
        self._cache: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.titles)

    @cached_property
    def tokens(self) -> Tokens:
        """The hashed tokens. Question i's title is row 2i, and its description is row 2i + 1."""
        return hash_tokens(list(chain.from_iterable(zip(self.titles, self.descriptions, strict=True))))

    @property
    def word_counts(self) -> Array:
        """The number of words in each question."""
        return np.diff(self.tokens.word_offsets[::2])

    @property
    def field_lengths(self) -> Array:
        """The [questions, 2] number of words in each title and description."""
        return np.diff(self.tokens.word_offsets).reshape(-1, 2)

    def get_cached[T](self, compute: Callable[["Batch"], T]) -> T:
        """Return `compute(self)`, memoized so that taggers share the result."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        return self._cache[compute]

    def iter_chunks(self, size: int) -> Iterator["Batch"]:
        """Yield consecutive batches of at most `size` questions."""
        if len(self) <= size:
            yield self
            return
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            yield Batch(self.titles[rows], self.descriptions[rows], self.texts[rows])
