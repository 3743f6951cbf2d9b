"""A synthetic Q&A site: a multi-parent tag DAG, and questions sampled from each tag's topic words.

Its statistics follow Zhihu's: 13 title and 56 description words on average, 67% with a description, 1.8 tags each.
"""

from datetime import UTC, datetime
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtag.model.numeric.ragged import compute_offsets
from qtag.model.runtime.arrays import Array
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.model.text.han import HAN_RUN
from qtag.model.text.tokenizer import create_jieba_tokenizer

BLOCK_ROWS = 10_000
_VOCABULARY_SIZE = 150_000
_WORDS_PER_TOPIC = 12
_MAX_LABELS = 3
_START_TIMESTAMP = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())
_SECONDS_PER_YEAR = 365 * 86_400

_STOP_WORDS = """
the a with for in of my and when on after to is without from it that before this not between using
""".split()
_NOUNS = """
bread camera garden engine guitar mortgage passport puppy router telescope bicycle chess coffee database election
fossil glacier harbour insulin jazz kayak laptop marathon novel opera pension quartz radio salary tax umbrella
vaccine wedding yoga zoo attic battery compiler drone eclipse ferry grammar helmet island jury kitchen lens museum
noodle orchard piano quilt recipe satellite tent uniform violin warranty yeast zipper algebra bridge canal dentist
editor forest galaxy hotel invoice jacket kernel library magnet network ocean painting railway school theatre valve
window anchor basket candle diesel fabric granite hammer ladder mirror needle oven pepper river saddle timber
vinegar wallet
""".split()
_ADJECTIVES = """
old cheap electric wooden frozen digital urban antique portable wild organic remote solar vintage tropical wireless
medieval compact coastal modern rural heavy manual alpine public private indoor winter
""".split()
_SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprstvz", "aeiou")]


class _Template(NamedTuple):
    title_prefixes: list[str]
    word_separator: str
    question_mark: str
    full_stop: str


_TEMPLATES = {
    "en": _Template(
        ["How do I use ", "Why does ", "What is the best ", "Can I fix ", "Should I choose "], " ", "?", "."
    ),
    "zh": _Template(["如何评价", "为什么", "怎样看待", "有哪些", "如何选择"], "", "？", "。"),
}


def _load_chinese_words() -> tuple[list[str], list[str]]:
    """Return the vocabulary, by descending frequency, and the tag names. Both come from jieba's dictionary."""
    with create_jieba_tokenizer().get_dict_file() as file:
        entries = sorted((line.decode().split() for line in file), key=lambda entry: -int(entry[1]))
    entries = [entry for entry in entries if HAN_RUN.fullmatch(entry[0])]
    words = [word for word, _, _ in entries[:_VOCABULARY_SIZE]]
    nouns = [word for word, _, part_of_speech in entries if part_of_speech[0] == "n" and len(word) > 1]
    return words, nouns[100:]  # the most frequent nouns are too generic for tag names


def _generate_english_words() -> tuple[list[str], list[str]]:
    """Return the vocabulary and the tag names. Three-syllable pseudowords extend the short lists of real words."""
    pseudowords = ["".join(syllables) for syllables in product(_SYLLABLES, repeat=3)]
    order = np.random.default_rng(0).permutation(len(pseudowords))
    pseudowords = [pseudowords[index] for index in order[:_VOCABULARY_SIZE]]
    noun_phrases = [f"{adjective} {noun}" for adjective, noun in product(_ADJECTIVES, _NOUNS)]
    words = [*_STOP_WORDS, *_ADJECTIVES, *_NOUNS, *pseudowords][:_VOCABULARY_SIZE]
    return words, [*_NOUNS, *noun_phrases, *pseudowords]


def _sample_zipf(uniform: Array, size: int, offset: float, exponent: float) -> Array:
    """Map `uniform` samples to indices below `size`, with probability proportional to `(index + offset) ** -exponent`."""
    weights = (np.arange(size) + offset) ** -exponent
    return np.minimum(np.searchsorted(np.cumsum(weights) / weights.sum(), uniform), size - 1)


class SyntheticSite:
    """A deterministic generator of tags and questions. `language` is `en`, `zh` or `mixed`."""

    def __init__(self, tag_count: int, language: str, seed: int) -> None:
        self.tag_count, self.seed = tag_count, seed
        self.languages = ["zh", "en"] if language == "mixed" else [language]
        random = np.random.default_rng([seed, 0])
        # [tags, 2]. A parent has a lower index than its child, so the graph is acyclic and parents are more frequent.
        self._parents = (np.arange(tag_count)[:, None] * random.uniform(0.1, 0.55, (tag_count, 2))).astype(int)
        has_two_parents = random.random(tag_count) < 0.35
        self._parents[:, 1] = np.where(has_two_parents, self._parents[:, 1], self._parents[:, 0])
        # [tags, _WORDS_PER_TOPIC] word indices, roughly log-uniform. A tag takes three from its first parent.
        max_word_index = min(_VOCABULARY_SIZE, 40 * tag_count)
        exponents = random.random((tag_count, _WORDS_PER_TOPIC)) ** 0.6
        self._topic_words = (30 * (max_word_index / 30) ** exponents).astype(int)
        self._topic_words[:, :3] = self._topic_words[self._parents[:, 0], 3:6]

    @cached_property
    def _lexicons(self) -> dict[str, pa.Array]:
        """For each language, the vocabulary followed by the tag names."""
        lexicons = {}
        for language in self.languages:
            words, tag_names = _load_chinese_words() if language == "zh" else _generate_english_words()
            lexicons[language] = pa.array(words + tag_names[: self.tag_count])
        return lexicons

    def build_catalogue(self) -> Catalogue:
        """Return the tags. On a mixed site, a tag has its name in one language and an alias in the other."""
        names_by_language = [lexicon[_VOCABULARY_SIZE:].to_pylist() for lexicon in self._lexicons.values()]
        tags = []
        for tag, parents in enumerate(self._parents.tolist()):
            aliases = [names[tag] for names in names_by_language]
            name = aliases.pop(tag % len(aliases))
            parent_ids = [f"t{parent}" for parent in sorted(set(parents) - {tag})]
            tags.append(Tag(f"t{tag}", name, parent_ids=parent_ids, aliases=aliases))
        return Catalogue(tags)

    def _sample_labels(self, random: np.random.Generator, row_count: int) -> Array:
        """Return [row_count, _MAX_LABELS] tag indices. A question with fewer labels repeats its primary tag."""
        primary, unrelated = _sample_zipf(random.random((2, row_count)), self.tag_count, 8, 0.95)
        parent = self._parents[primary, 0]
        ancestor = np.where(random.random(row_count) < 0.3, self._parents[parent, 1], parent)
        second = np.where(random.random(row_count) < 0.42, ancestor, primary)
        third = np.where(random.random(row_count) < 0.38, unrelated, primary)
        return np.column_stack([primary, second, third])

    def _sample_texts(
        self, random: np.random.Generator, labels: Array, lengths: Array, language: str, topic_probability: float
    ) -> pa.Array:
        """Return `lengths[i]` words for question i. Each comes from one of its tags with `topic_probability`."""
        question_indices = np.repeat(np.arange(len(labels)), lengths)
        word_count = len(question_indices)
        tags = labels[question_indices, random.integers(_MAX_LABELS, size=word_count)]
        uniform = random.random(word_count)
        background_words = _sample_zipf(random.random(word_count), _VOCABULARY_SIZE, 3, 1.1)
        topic_words = self._topic_words[tags, random.integers(_WORDS_PER_TOPIC, size=word_count)]
        words = np.where(uniform < topic_probability, topic_words, background_words)
        words = np.where(uniform < topic_probability / 6, _VOCABULARY_SIZE + tags, words)  # the tag's name
        offsets = compute_offsets(lengths).astype(np.int32)
        word_lists = pa.ListArray.from_arrays(offsets, self._lexicons[language].take(words))
        return pc.binary_join(word_lists, _TEMPLATES[language].word_separator)

    def generate_block(self, block_index: int, row_count: int = BLOCK_ROWS) -> pa.RecordBatch:
        """Generate a block of questions, which depends only on the site and the arguments."""
        random = np.random.default_rng([self.seed, 1, block_index])
        labels = self._sample_labels(random, row_count)
        title_lengths = 3 + random.poisson(8, row_count)
        description_lengths = 3 + random.geometric(1 / 80, row_count)
        titles, descriptions = [], []
        for language in self.languages:
            template = _TEMPLATES[language]
            prefixes = pa.array(template.title_prefixes)
            prefixes = prefixes.take(random.integers(len(prefixes), size=row_count))
            title_texts = self._sample_texts(random, labels, title_lengths, language, 0.3)
            description_texts = self._sample_texts(random, labels, description_lengths, language, 0.07)
            titles.append(pc.binary_join_element_wise(prefixes, title_texts, template.question_mark, ""))
            descriptions.append(pc.binary_join_element_wise("<p>", description_texts, f"{template.full_stop}</p>", ""))
        language_indices = labels[:, 0] % len(self.languages)
        has_description = random.random(row_count) < 0.67
        timestamps = _START_TIMESTAMP + random.integers(_SECONDS_PER_YEAR, size=row_count)
        return pa.record_batch(
            {
                "question_id": pa.array(block_index * BLOCK_ROWS + np.arange(row_count)).cast(pa.string()),
                "title": pc.choose(language_indices, *titles),
                "description": pc.if_else(has_description, pc.choose(language_indices, *descriptions), None),
                "tag_ids": [[f"t{tag}" for tag in dict.fromkeys(row)] for row in labels.tolist()],
                "created_at": pa.array(timestamps * 10**6, pa.timestamp("us", "UTC")),
            }
        )
