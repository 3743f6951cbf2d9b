"""Converts one non-Han word to tokens: splits version numbers, compounds and unspaced scripts, and stems the parts."""

import re
from itertools import pairwise

import Stemmer

from qtag.model.text.batch import SUFFIX_SEPARATOR
from qtag.model.text.lexicon import Lexicon

HIRAGANA = "\u3041-\u3096"
KATAKANA = "\u30a1-\u30fa\u30fc"
_HANGUL = "\uac00-\ud7a3"
_THAI_AND_LAO = "\u0e01-\u0e4e\u0e81-\u0ecf"
_THAI_AND_LAO_MARKS = "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ece"
_BIGRAM_RUN = re.compile(f"([{_HANGUL}]+|[{HIRAGANA}{KATAKANA}{_THAI_AND_LAO}]+)")
_GRAPHEME = re.compile(f".[{_THAI_AND_LAO_MARKS}]*")
# `iphone15pro` and `python3.11`, but not `h2o`, `b12` or a hexadecimal hash.
_VERSIONED_NAME = re.compile(r"([^\W\d]{2,})([0-9][0-9.]*)([a-z]*)")

MIN_COMPOUND_PART_LENGTH = 4
# A part of this length is unlikely to occur by chance, so the rest of the word may be unknown.
_MIN_SUFFICIENT_PART_LENGTH = 7
_MAX_COMPOUND_LENGTH = 48
_LINKING_ELEMENTS = ("", "s", "n", "es", "en", "e")
# Longest first. A final `e` or `y` is included, since inflection replaces it.
_ENGLISH_INFLECTION = re.compile(r"(?:ings?|ie[sd]|e[sd]|(?<!s)s|[ey])\Z")
_MAX_CACHED_WORDS = 200_000


def is_lone_letter(token: str) -> bool:
    """Return whether `token` is one letter of an alphabet. A Han character or a Hangul syllable can be a word."""
    return len(token) == 1 and token.islower()


def _split_into_bigrams(run: str) -> list[str]:
    graphemes = _GRAPHEME.findall(run)
    bigrams = [first + second for first, second in pairwise(graphemes)]
    # Korean appends particles to a noun, so a noun of one syllable is the first syllable of its word.
    is_hangul = _HANGUL[0] <= run[0] <= _HANGUL[-1]
    return [graphemes[0], *bigrams] if is_hangul or not bigrams else bigrams


class WordAnalyzer(dict[str, str]):
    """Maps a lowercase word to its space-separated tokens. It is a dict, so a cached word costs no Python call."""

    def __init__(self, lexicon: Lexicon, stem: bool) -> None:
        self._lexicon = lexicon
        languages = lexicon.languages if stem else ()
        self._stemmers = [Stemmer.Stemmer(language, 0).stemWord for language in languages]
        # The inflections of other languages would be taken for suffixes.
        self._keeps_derivations = lexicon.keeps_derivations and languages == ("en",)
        self._unstemmed_words = frozenset(lexicon.unstemmed_words)
        self._compound_parts = frozenset(lexicon.compound_parts)

    def __missing__(self, word: str) -> str:
        if len(self) >= _MAX_CACHED_WORDS:
            self.clear()
        parts = self.split_word(word)
        tokens = self[word] = self.build_token(word) if len(parts) == 1 else " ".join(map(self.build_token, parts))
        return tokens

    def split_word(self, word: str) -> list[str]:
        """Return the substring of `word` that each token stands for. A compound precedes its own parts."""
        lexicon = self._lexicon
        if not word.isascii() and lexicon.splits_into_bigrams and len(runs := _BIGRAM_RUN.split(word)) > 1:
            splitters = self.split_word, _split_into_bigrams  # `re.split` puts the matches at odd indices
            return [part for index, run in enumerate(runs) if run for part in splitters[index % 2](run)]
        if word.isalpha():
            parts = self._split_compound(word) if self._compound_parts else []
            if not parts and word.startswith(lexicon.name_prefixes):
                parts = [name for name in lexicon.name_prefixes if self.extends_word(word, name)]
            return [word, *parts]
        if lexicon.splits_version_numbers and (match := _VERSIONED_NAME.fullmatch(word)):
            return list(filter(None, match.groups()))
        return [word]

    def extends_word(self, word: str, prefix: str) -> bool:
        """Return whether `word` starts with `prefix`, and has another stem."""
        return word.startswith(prefix) and self.stem_word(word) != self.stem_word(prefix)

    def _split_compound(self, word: str) -> list[str]:
        """Return the modifier and head with the most letters in known parts, each followed by its own parts."""
        if len(word) > _MAX_COMPOUND_LENGTH:
            return []
        known_parts, best_parts, best_score = self._compound_parts, [], (_MIN_SUFFICIENT_PART_LENGTH, 0)
        for boundary in range(MIN_COMPOUND_PART_LENGTH, len(word) - MIN_COMPOUND_PART_LENGTH + 1):
            modifier, head = word[:boundary], word[boundary:]
            known_length = len(head) if head in known_parts else 0
            for linking_element in _LINKING_ELEMENTS:
                if (unlinked := modifier.removesuffix(linking_element)) in known_parts:
                    modifier, known_length = unlinked, known_length + boundary
                    break
            if (score := (known_length, min(boundary, len(head)))) > best_score:
                best_parts, best_score = [modifier, head], score
        return [nested for part in best_parts for nested in (part, *self._split_compound(part))]

    def stem_word(self, word: str) -> str:
        """Apply every language's stemmer in turn, so that a word has the same stem in any question or tag name."""
        if len(word) < self._lexicon.min_stemmed_length:
            return word
        for stem_word in self._stemmers:
            word = stem_word(word)
        return word

    def build_token(self, word: str) -> str:
        """Return the stem of `word`, followed by its derivational suffix, or by all of an unstemmed word."""
        stem = self.stem_word(word)
        if word in self._unstemmed_words:
            return f"{stem}{2 * SUFFIX_SEPARATOR}{word}"
        # A difference of one letter is spelling, as in `running`.
        if self._keeps_derivations and len(word) > len(stem) + 1:
            suffix = _ENGLISH_INFLECTION.sub("", word)[len(stem) :]
            if len(suffix) > 1:
                return f"{stem}{SUFFIX_SEPARATOR}{suffix}"
        return stem
