"""The tokenizer for training and inference: a regular expression splits text, and a segmenter splits Han runs."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from qtag.model.text.batch import Batch
from qtag.model.text.cleaning import clean_description, clean_title
from qtag.model.text.han import BASIC_END, BASIC_START, HAN_CHARACTERS, HAN_RUN, create_simplifier, is_han
from qtag.model.text.lexicon import DEFAULT_LEXICON, Lexicon
from qtag.model.text.word_analyzer import HIRAGANA, KATAKANA, WordAnalyzer
from qtag.schemas.settings import TextSettings

# Python's \w does not match the combining marks in Indic, Thai, Arabic and Hebrew words.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0eff"
_LETTER = rf"[^\W_{HAN_CHARACTERS}{HIRAGANA}{KATAKANA}]"
_WORD_END = "(?![a-z])"
# Before a digit, `#` belongs to a single letter, as in `C#10`, but not to a word, as in `issue#10`.
_SHARP = "#(?:(?![a-z0-9])|(?<=[a-z]#)(?<![a-z0-9]{2}#)(?=[0-9]))"
_DOT_NET = rf"\.net{_WORD_END}"
# c++, c#, node.js, asp.net and 3.11 are single tokens.
_SUFFIX = rf"(?:(?=[.+#])(?:\+\+|{_SHARP}|\.(?:js|net|io|py){_WORD_END}|(?<=[0-9])(?:\.[0-9]+)+))?"
_ASCII_SPAN = re.compile(rf"[a-z0-9]+{_SUFFIX}|{_DOT_NET}")
# Skipping the frequent separators is faster than trying every alternative at each of them.
_SPAN = re.compile(
    rf"([{HAN_CHARACTERS}]++|{_LETTER}+(?:[{_MARKS}]+{_LETTER}*)*{_SUFFIX}|[{HIRAGANA}]+|[{KATAKANA}]+|{_DOT_NET})"
    r"[ \n,?!:;()/\-。、“”「」《》]*+"
)
_MAX_DICTIONARY_WORD_LENGTH = 8


class Word(NamedTuple):
    """A token, and the word of the lowercase text that it stands for."""

    token: str
    surface: str  # unstemmed, but in simplified characters
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.surface)


def find_spans(lowercase_text: str) -> list[str]:
    """Return the words of `lowercase_text`, with each run of Han characters unsegmented."""
    return _SPAN.findall(lowercase_text)


def build_dictionary(names: Iterable[str], user_words: Iterable[str] = ()) -> list[str]:
    """Return the words to add to the segmenter's dictionary. A long tag name is a phrase, and is not added."""
    name_runs = (run for name in names for run in HAN_RUN.findall(clean_title(name)))
    runs = {run for run in name_runs if len(run) <= _MAX_DICTIONARY_WORD_LENGTH}
    runs.update(run for word in user_words for run in HAN_RUN.findall(clean_title(word)))
    return sorted(run for run in runs if len(run) > 1)


def create_jieba_tokenizer() -> Any:
    """Import jieba and return a new, uninitialized `jieba.Tokenizer`."""
    # Compiling jieba's source, on its first import, warns about invalid escape sequences.
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        import jieba
    return jieba.Tokenizer()


@lru_cache(maxsize=4)
def _load_segmenter(name: str, words: tuple[str, ...]) -> Callable[[str], list[str]]:
    if name == "jieba":
        segmenter = create_jieba_tokenizer()
        # Built here, because jieba's initializer loads any jieba.cache in the shared temporary directory.
        with segmenter.get_dict_file() as file:
            segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(io.BytesIO(file.read()))
        segmenter.initialized = True
        segment = segmenter.lcut
    else:
        import rjieba

        segmenter = rjieba.Jieba()
        segment = segmenter.cut
    for word in words:
        segmenter.add_word(word, None, None)
    return segment


class Tokenizer:
    """Cleans and tokenizes questions. `dictionary_words` are added to the Chinese segmenter."""

    def __init__(
        self, settings: TextSettings, dictionary_words: Sequence[str] = (), lexicon: Lexicon = DEFAULT_LEXICON
    ) -> None:
        self.settings, self.dictionary_words, self.lexicon = settings, tuple(dictionary_words), lexicon
        self._analyzer = WordAnalyzer(lexicon, settings.stem)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.settings, self.dictionary_words, self.lexicon)

    @cached_property
    def _simplify(self) -> Callable[[str], str]:
        return create_simplifier(self.lexicon.traditional_characters, self.lexicon.simplified_characters)

    @cached_property
    def _segment(self) -> Callable[[str], list[str]]:
        return _load_segmenter(self.settings.segmenter, tuple(map(self._simplify, self.dictionary_words)))

    def split_words(self, cleaned_text: str) -> list[Word]:
        """Return the tokens of `tokenize`, with their positions in `cleaned_text.lower()`."""
        words = []
        for span in _SPAN.finditer(self._simplify(cleaned_text.lower())):
            start = span.start()
            for surface in self._segment(span[1]) if is_han(span[1]) else self._analyzer.split_word(span[1]):
                start = span.string.index(surface, start)  # bigrams and compound parts overlap
                words.append(Word(surface if is_han(surface) else self._analyzer.build_token(surface), surface, start))
        return words

    def tokenize(self, cleaned_text: str) -> str:
        """Return the tokens of `cleaned_text`, separated by spaces."""
        get_tokens, join = self._analyzer.__getitem__, " ".join
        if cleaned_text.isascii():
            return join(map(get_tokens, _ASCII_SPAN.findall(cleaned_text.lower())))
        tokens: list[str] = []
        for span in _SPAN.findall(self._simplify(cleaned_text.lower())):
            if BASIC_START <= span < BASIC_END or (span >= BASIC_END and is_han(span)):  # `is_han`, with fewer calls
                tokens += self._segment(span)
            else:
                tokens.append(get_tokens(span))
        return join(tokens)

    def clean_question(self, title: str | None, description: str | None) -> tuple[str, str]:
        """Return the cleaned title and description."""
        settings = self.settings
        return clean_title(title), clean_description(description, settings.max_description_chars, settings.drop_code)

    def tokenize_batch(self, titles: Sequence[str | None], descriptions: Sequence[str | None]) -> Batch:
        """Clean and tokenize raw questions."""
        cleaned = list(map(self.clean_question, titles, descriptions))
        return Batch(
            [self.tokenize(title) for title, _ in cleaned],
            [self.tokenize(description) for _, description in cleaned],
            [f"{title}\n{description}" for title, description in cleaned],
        )
