"""Measures how much of a tag's name or alias a question contains. It needs no training, so it supports new tags.

A name has three kinds of term: units, pairs of adjacent units, and words. Each term is weighted by its rarity.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qtag.model.numeric.hash_index import MISSING, build_index, find_key
from qtag.model.numeric.jit import kernel, prefetch
from qtag.model.numeric.ragged import Ragged, compute_offsets
from qtag.model.numeric.ranking import NO_TAG, insert_sorted
from qtag.model.runtime.arrays import Array
from qtag.model.text.batch import Batch, Tokens, hash_pair, hash_tokens
from qtag.model.text.vocabulary import Vocabulary
from qtag.model.text.word_analyzer import is_lone_letter

NAME_FEATURES = (
    "units_in_title",
    "units_in_text",
    "pairs_in_title",
    "pairs_in_text",
    "words_in_title",
    "words_in_text",
    "whole_in_title",
    "whole_in_text",
    "repeats",
    "earliness",
    "length",
    "rarity",
    "inside_longer_name",
)
WORDS_IN_TEXT, WHOLE_IN_TITLE, WHOLE_IN_TEXT = 5, 6, 7
_REPEATS, _EARLINESS, _LENGTH, _RARITY, _INSIDE_LONGER_NAME = 8, 9, 10, 11, 12
_FEATURE_COUNT = len(NAME_FEATURES)
_MAX_MATCHES = 12

_UNIT, _PAIR, _WORD = 0, 1, 2
_KIND_COUNT = 3
# The first features are the coverage of each kind of term, in the title and in the full text.
_COVERAGE_COUNT = 2 * _KIND_COUNT
_WORD_SALT = 0x14057B7EF767814F
# Marks a pair inside one word. A name of two Han characters needs it, since such pairs often span words by chance.
_INNER_PAIR_SALT = 0x2545F4914F6CDD1D
# Positive, so that the weights of a name of letters, such as `a b`, can be normalized.
_LONE_LETTER_RARITY = 1e-6
# A term that occurs in more names than this discriminates poorly, and has the most expensive posting list.
_MAX_NAMES_PER_TERM = 96
_MIN_COVERAGE = 0.3
_TITLE_BOOST = 1.25


class _NameTables(NamedTuple):
    """A forward index from tags to names to terms, and an inverted index from terms to names."""

    term_table: Array  # hash table from a term's hash to its index
    name_offsets: Array  # per tag
    name_tags: Array
    name_lengths: Array  # in units
    name_rarities: Array
    term_offsets: Array  # per name and kind of term
    terms: Array
    term_weights: Array  # sum to 1 for each name and kind
    posting_offsets: Array  # per term
    posting_names: Array
    posting_weights: Array


class _Occurrences(NamedTuple):
    """The distinct name terms in each question. Positions count units from the start of the question."""

    terms: Array
    counts: Array
    first_positions: Array
    offsets: Array  # per question, into the arrays above
    title_lengths: Array  # per question, in units


class NameMatches(NamedTuple):
    tags: Array  # [questions, matches], padded with NO_TAG
    features: Array  # [questions, matches, NAME_FEATURES]


class NameIndex:
    """Finds tag names in questions. `tokenized_names` has each tag's name and aliases, as space-separated tokens.

    With `whole_words`, a lone letter matches only together with an adjacent unit of the name, a name of two Han
    characters only inside one word, and a name of one stemmed word only with the same derivational suffix.
    """

    def __init__(
        self, tokenized_names: Sequence[Sequence[str]], vocabulary: Vocabulary, whole_words: bool = True
    ) -> None:
        words = {word for names in tokenized_names for name in names for word in name.split()}
        letters = sorted(filter(is_lone_letter, words)) if whole_words else []
        ignored_names = {"", *letters}
        names_by_tag = [
            [name for name in dict.fromkeys(names) if name not in ignored_names] for names in tokenized_names
        ]
        name_offsets = compute_offsets(map(len, names_by_tag))
        tokens = hash_tokens([name for names in names_by_tag for name in names])
        letter_hashes = hash_tokens(letters).words
        unit_rarities, word_rarities = (
            np.where(np.isin(hashes, letter_hashes), _LONE_LETTER_RARITY, vocabulary.compute_rarity(hashes))
            for hashes in (tokens.units, tokens.words)
        )
        cumulative_rarities = np.concatenate([[0], np.cumsum(word_rarities, dtype=np.float64)])
        hashes, term_weights, is_indexed, term_offsets = _extract_name_terms(
            tokens, unit_rarities, word_rarities, whole_words
        )
        distinct_hashes, terms = np.unique(hashes, return_inverse=True)

        entry_names = Ragged(terms, term_offsets[::_KIND_COUNT]).row_indices
        indexed_weights = term_weights * is_indexed
        posting_weights = indexed_weights / np.bincount(entry_names, indexed_weights)[entry_names]
        # Each posting list is sorted by descending weight, so truncation drops the names that depend least on its term.
        order = np.lexsort((-posting_weights, terms))
        order = order[is_indexed[order]]
        postings = Ragged(order, compute_offsets(np.bincount(terms[order], minlength=len(distinct_hashes))))
        postings = postings.take_rows(np.arange(len(distinct_hashes)), _MAX_NAMES_PER_TERM)

        self._tables = _NameTables(
            term_table=build_index(distinct_hashes),
            name_offsets=name_offsets,
            name_tags=Ragged(name_offsets, name_offsets).row_indices,
            name_lengths=np.diff(tokens.unit_offsets[tokens.word_offsets]),
            name_rarities=np.diff(cumulative_rarities[tokens.word_offsets]),
            term_offsets=term_offsets,
            terms=terms.astype(np.int32),
            term_weights=term_weights,
            posting_offsets=postings.offsets,
            posting_names=entry_names[postings.values].astype(np.int32),
            posting_weights=posting_weights[postings.values].astype(np.float32),
        )

    def _find_occurrences(self, batch: Batch) -> _Occurrences:
        term_count = len(self._tables.posting_offsets) - 1
        return _Occurrences(*_scan_occurrences(batch.tokens, self._tables.term_table, term_count))

    def find_best_tags(self, batch: Batch) -> Array:
        """Return the [questions, matches] indices of the tags whose names match best, padded with NO_TAG."""
        return _rank_matching_tags(self._tables, batch.get_cached(self._find_occurrences))

    def compute_features(self, batch: Batch, tags: Array) -> Array:
        """Return NAME_FEATURES for each entry of `tags`, a [questions, n] matrix of tag indices."""
        return _compute_match_features(self._tables, batch.get_cached(self._find_occurrences), tags)

    def match_names(self, batch: Batch) -> NameMatches:
        """Return the best-matching tags of each question, with their features."""
        tags = batch.get_cached(self.find_best_tags)
        return NameMatches(tags, self.compute_features(batch, tags))


@kernel
def _hash_word(tokens: Tokens, word: int) -> int:
    return tokens.words[word] ^ tokens.suffixes[word] ^ _WORD_SALT


@kernel
def _extract_name_terms(
    tokens: Tokens, unit_rarities: Array, word_rarities: Array, whole_words: bool
) -> tuple[Array, Array, Array, Array]:
    """Return the hash and weight of each name's terms, whether the inverted index includes them, and their offsets."""
    name_count, capacity = len(tokens.word_offsets) - 1, _KIND_COUNT * len(tokens.units)
    hashes, weights = np.empty(capacity, np.int64), np.empty(capacity, np.float32)
    is_indexed = np.zeros(capacity, np.bool_)
    offsets = np.zeros(_KIND_COUNT * name_count + 1, np.int64)
    count = 0
    for name in range(name_count):
        first_row = _KIND_COUNT * name
        first_word, end_word = tokens.word_offsets[name], tokens.word_offsets[name + 1]
        start, end = tokens.unit_offsets[first_word], tokens.unit_offsets[end_word]
        for unit in range(start, end):
            hashes[count], weights[count] = tokens.units[unit], unit_rarities[unit]
            count += 1
        offsets[first_row + _PAIR] = count
        if end - start == 1:  # a name of one unit has no pair, so the unit substitutes for one
            hashes[count], weights[count], is_indexed[count] = tokens.units[start], unit_rarities[start], True
            if whole_words and not tokens.is_han[first_word]:  # a shared stem is not the name
                hashes[count] = _hash_word(tokens, first_word)
            count += 1
        salt = _INNER_PAIR_SALT if whole_words and end - start == 2 and end_word - first_word == 1 else 0
        for unit in range(start + 1, end):
            hashes[count] = hash_pair(tokens.units[unit - 1], tokens.units[unit]) ^ salt
            weights[count], is_indexed[count] = (unit_rarities[unit - 1] + unit_rarities[unit]) / 2, True
            count += 1
        offsets[first_row + _WORD] = count
        for word in range(first_word, end_word):
            hashes[count] = _hash_word(tokens, word)
            weights[count], is_indexed[count] = word_rarities[word], True
            if tokens.is_han[word]:
                weights[count] /= 2  # its pairs already count it
            count += 1
        offsets[first_row + _KIND_COUNT] = count
        for row in range(first_row, first_row + _KIND_COUNT):
            weights[offsets[row] : offsets[row + 1]] /= weights[offsets[row] : offsets[row + 1]].sum()
    return hashes[:count], weights[:count], is_indexed[:count], offsets


@kernel
def _scan_occurrences(tokens: Tokens, term_table: Array, term_count: int) -> tuple[Array, Array, Array, Array, Array]:
    """Return the fields of `_Occurrences`."""
    question_count, capacity = len(tokens.word_offsets) // 2, _KIND_COUNT * len(tokens.units)
    terms, counts = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    first_positions = np.empty(capacity, np.int32)
    offsets, title_lengths = np.zeros(question_count + 1, np.int64), np.zeros(question_count, np.int64)
    # An index below `offsets[question]` belongs to an earlier question, so this array is never cleared.
    occurrence_by_term = np.full(term_count, -1, np.int32)
    total = 0
    for question in range(question_count):
        title_start = tokens.unit_offsets[tokens.word_offsets[2 * question]]
        title_end = tokens.unit_offsets[tokens.word_offsets[2 * question + 1]]
        for word in range(tokens.word_offsets[2 * question], tokens.word_offsets[2 * question + 2]):
            for unit in range(tokens.unit_offsets[word], tokens.unit_offsets[word + 1]):
                for kind in range(_KIND_COUNT):
                    if kind == _UNIT:
                        term = find_key(term_table, tokens.units[unit])
                    elif kind == _PAIR and unit != title_start and unit != title_end:
                        term = find_key(term_table, hash_pair(tokens.units[unit - 1], tokens.units[unit]))
                    elif kind == _WORD and unit == tokens.unit_offsets[word]:
                        term = find_key(term_table, _hash_word(tokens, word))
                    elif kind == _WORD:  # at a word's later units, the third term is the inner pair
                        pair = hash_pair(tokens.units[unit - 1], tokens.units[unit])
                        term = find_key(term_table, pair ^ _INNER_PAIR_SALT)
                    else:
                        continue
                    if term == MISSING:
                        continue
                    if occurrence_by_term[term] >= offsets[question]:
                        counts[occurrence_by_term[term]] += 1
                    else:
                        occurrence_by_term[term] = total
                        terms[total], counts[total], first_positions[total] = term, 1, unit - title_start
                        total += 1
        offsets[question + 1], title_lengths[question] = total, title_end - title_start
    return terms[:total], counts[:total], first_positions[:total], offsets, title_lengths


@kernel
def _rank_matching_tags(tables: _NameTables, occurrences: _Occurrences) -> Array:
    terms, _, first_positions, offsets, title_lengths = occurrences
    best_tags = np.full((len(title_lengths), _MAX_MATCHES), NO_TAG, np.int32)
    scores = np.zeros(_MAX_MATCHES, np.float32)
    coverage = np.zeros(len(tables.name_tags), np.float32)
    candidate_names = np.empty(len(tables.name_tags) + 1, np.int32)
    for question in range(len(best_tags)):
        candidate_count = 0
        for occurrence in range(offsets[question], offsets[question + 1]):
            term = terms[occurrence]
            boost = np.float32(_TITLE_BOOST if first_positions[occurrence] < title_lengths[question] else 1)
            for posting in range(tables.posting_offsets[term], tables.posting_offsets[term + 1]):
                name = tables.posting_names[posting]
                # A branchless append, which takes effect only on a name's first posting.
                candidate_names[candidate_count] = name
                candidate_count += coverage[name] == 0
                coverage[name] += tables.posting_weights[posting] * boost
        tags = best_tags[question]
        scores[:] = 0
        for name in candidate_names[:candidate_count]:
            score = coverage[name] * coverage[name] * (8 + min(tables.name_rarities[name], 16))
            if coverage[name] >= _MIN_COVERAGE and score > scores[-1] and tables.name_tags[name] not in tags:
                insert_sorted(tags, scores, tables.name_tags[name], score)
            coverage[name] = 0
    return best_tags


@kernel
def _compute_match_features(tables: _NameTables, occurrences: _Occurrences, tags: Array) -> Array:
    """Return, for each tag, the features of whichever of its names has the highest total coverage."""
    terms, counts, first_positions, offsets, title_lengths = occurrences
    features = np.zeros((tags.shape[0], tags.shape[1], _FEATURE_COUNT), np.float32)
    occurrence_by_term = np.full(len(tables.posting_offsets) - 1, -1, np.int32)
    coverage = np.zeros(_COVERAGE_COUNT, np.float32)
    spans = np.zeros((tags.shape[1], 3), np.int64)  # (column, start, end) of each completely matched name
    for question in range(len(tags)):
        for occurrence in range(offsets[question], offsets[question + 1]):
            occurrence_by_term[terms[occurrence]] = occurrence
        for tag in tags[min(question + 2, len(tags) - 1)]:
            prefetch(tables.term_offsets, _KIND_COUNT * tables.name_offsets[tag])
        for tag in tags[min(question + 1, len(tags) - 1)]:
            name = tables.name_offsets[tag]
            prefetch(tables.terms, tables.term_offsets[_KIND_COUNT * name])
            prefetch(tables.term_weights, tables.term_offsets[_KIND_COUNT * name])
            prefetch(tables.name_lengths, name)
            prefetch(tables.name_rarities, name)
        span_count = 0
        for column in range(tags.shape[1]):
            tag = tags[question, column]
            if tag == NO_TAG:
                continue
            best_coverage, span_end, span_length = -1.0, 0, 0
            for name in range(tables.name_offsets[tag], tables.name_offsets[tag + 1]):
                # A name matches completely as many times as its least frequent pair occurs.
                match_count, match_end = 1 << 20, 0
                for kind in range(_KIND_COUNT):
                    title_coverage = text_coverage = np.float32(0)
                    row = _KIND_COUNT * name + kind
                    for entry in range(tables.term_offsets[row], tables.term_offsets[row + 1]):
                        occurrence = occurrence_by_term[tables.terms[entry]]
                        is_present = occurrence >= offsets[question]
                        if is_present:
                            text_coverage += tables.term_weights[entry]
                            if first_positions[occurrence] < title_lengths[question]:
                                title_coverage += tables.term_weights[entry]
                        if kind == _PAIR:
                            match_count = min(match_count, counts[occurrence] if is_present else 0)
                            match_end = max(match_end, first_positions[occurrence] if is_present else 0)
                    coverage[2 * kind], coverage[2 * kind + 1] = title_coverage, text_coverage
                    if kind == _UNIT and text_coverage == 0:  # then no pair or word can match either
                        coverage[:], match_count = 0, 0
                        break
                total_coverage = coverage[0] + coverage[1] + coverage[2] + coverage[3] + coverage[4] + coverage[5]
                if total_coverage > best_coverage:
                    length, rarity, is_complete = tables.name_lengths[name], tables.name_rarities[name], match_count > 0
                    best_coverage, span_end, span_length = total_coverage, match_end, length if is_complete else 0
                    for feature in range(_COVERAGE_COUNT):
                        features[question, column, feature] = coverage[feature]
                    features[question, column, WHOLE_IN_TITLE] = is_complete and match_end < title_lengths[question]
                    features[question, column, WHOLE_IN_TEXT] = is_complete
                    features[question, column, _REPEATS] = match_count / (match_count + 2)
                    features[question, column, _EARLINESS] = 16 / (16 + match_end) if is_complete else 0
                    features[question, column, _LENGTH] = length / (length + 2)
                    features[question, column, _RARITY] = rarity / (rarity + 10)
            if span_length:
                spans[span_count, 0] = column
                spans[span_count, 1], spans[span_count, 2] = span_end - span_length, span_end
                span_count += 1
        for inner in range(span_count):
            for outer in range(span_count):
                left_margin, right_margin = spans[inner, 1] - spans[outer, 1], spans[outer, 2] - spans[inner, 2]
                if left_margin >= 0 and right_margin >= 0 and left_margin + right_margin > 0:
                    features[question, spans[inner, 0], _INSIDE_LONGER_NAME] = 1
    return features
