"""The state shared by all taggers of a model: the tokenizer, the vocabulary and the tag catalogue."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from qtag.model.numeric.hash_index import MISSING, build_index, find_keys
from qtag.model.numeric.ragged import compute_offsets
from qtag.model.numeric.ranking import NO_TAG
from qtag.model.runtime import files
from qtag.model.runtime.arrays import Array
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.text.batch import Batch, hash_tokens
from qtag.model.text.cleaning import clean_title
from qtag.model.text.lexicon import Lexicon
from qtag.model.text.name_matching import WHOLE_IN_TEXT, NameIndex
from qtag.model.text.tokenizer import Tokenizer
from qtag.model.text.vocabulary import Vocabulary
from qtag.model.text.word_analyzer import is_lone_letter
from qtag.schemas.settings import TextSettings

_MAX_SCORES_PER_CHUNK = 3_300_000


def tokenize_tag_texts(catalogue: Catalogue, tokenizer: Tokenizer) -> Batch:
    """Tokenize each tag as a question, with its name and aliases as the title."""
    names = [", ".join([tag.name, *tag.aliases]) for tag in catalogue.tags]
    return tokenizer.tokenize_batch(names, [tag.description for tag in catalogue.tags])


@dataclass
class FeatureContext:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    catalogue: Catalogue
    # Training questions per tag, before path completion. Tags added since training have no entry.
    label_counts: Array
    # Set by `with_catalogue`: the context at training time, whose names and graph a network's weights correspond to.
    training_context: "FeatureContext | None" = None

    @property
    def trained_tag_count(self) -> int:
        return len(self.label_counts)

    @property
    def chunk_size(self) -> int:
        """The number of questions per scoring step, which bounds the size of a [questions, tags] matrix."""
        return int(np.clip(_MAX_SCORES_PER_CHUNK // max(len(self.catalogue), 1), 32, 512))

    @cached_property
    def name_tokens(self) -> list[list[str]]:
        """The tokenized name and aliases of each tag."""
        tokenize = self.tokenizer.tokenize
        return [[tokenize(clean_title(name)) for name in [tag.name, *tag.aliases]] for tag in self.catalogue.tags]

    @cached_property
    def name_index(self) -> NameIndex:
        """The index of tag names. It includes merged tags, but not retired ones."""
        is_retired = self.catalogue.successors == NO_TAG
        names_by_tag = [[] if is_retired[tag] else names for tag, names in enumerate(self.name_tokens)]
        return NameIndex(names_by_tag, self.vocabulary, self.tokenizer.lexicon.matches_whole_words)

    @cached_property
    def _uninformative_words(self) -> Array:
        """A hash table of the vocabulary's lone letters and numbers."""
        words = self.vocabulary.words
        letters = [word for word in words if len(word) == 1 and is_lone_letter(word)]
        return build_index(hash_tokens([*letters, *filter(str.isdigit, words)]).words)

    def find_scorable_questions(self, batch: Batch) -> Array:
        """Return whether each question has a tag's name, or a known unit that is not a lone letter or a number."""
        units = batch.tokens.units
        is_known = find_keys(self.vocabulary.index, units) != MISSING
        is_known &= find_keys(self._uninformative_words, units) == MISSING
        unit_offsets = batch.tokens.unit_offsets[batch.tokens.word_offsets[::2]]
        is_scorable = np.diff(compute_offsets(is_known)[unit_offsets]) > 0
        if not is_scorable.all():  # the name of a tag added after training can be out of vocabulary
            is_scorable |= batch.get_cached(self.name_index.match_names).features[..., WHOLE_IN_TEXT].any(1)
        return is_scorable

    def with_catalogue(self, current_catalogue: Catalogue) -> "FeatureContext":
        """Return a context for `current_catalogue`, in which the trained tags keep their indices."""
        return replace(self, catalogue=current_catalogue.align_to(self.catalogue), training_context=self)

    def save(self, directory: str) -> None:
        tags = self.catalogue.to_table().append_column("training_questions", pa.array(self.label_counts))
        files.write_table(f"{directory}/tags.parquet", tags)
        files.write_table(f"{directory}/vocabulary.parquet", self.vocabulary.table)
        files.write_json(f"{directory}/dictionary.json", self.tokenizer.dictionary_words)
        self.tokenizer.lexicon.save(directory)

    @staticmethod
    def load(directory: str, text_settings: TextSettings) -> "FeatureContext":
        tags = files.read_table(f"{directory}/tags.parquet")
        return FeatureContext(
            Tokenizer(text_settings, files.read_json(f"{directory}/dictionary.json"), Lexicon.load(directory)),
            Vocabulary(files.read_table(f"{directory}/vocabulary.parquet")),
            Catalogue.from_table(tags),
            np.array(tags["training_questions"].to_pylist(), np.int64),
        )
