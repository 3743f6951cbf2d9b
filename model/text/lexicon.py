"""The tokenization data that `prepare` fits and a model freezes, so that a model's tokens never change."""

from dataclasses import dataclass

import pyarrow as pa

from qtag.model.runtime import files

# Increment it when the same questions would get other tokens, so that `prepare` rebuilds existing datasets.
TOKENIZATION_REVISION = 4
_LEXICON_FILE = "lexicon.parquet"


@dataclass(frozen=True)
class Lexicon:
    revision: int = TOKENIZATION_REVISION
    # ISO 639-1 codes of the stemmers, in the order in which they are applied.
    languages: tuple[str, ...] = ("en",)
    # Shorter words are not stemmed, since they are mostly acronyms: `ios`, `aws`.
    min_stemmed_length: int = 4
    # Whether an English token has its derivational suffix, by which name matching tells `customers` from `customs`.
    keeps_derivations: bool = True
    # Words whose token includes their exact form, since two tags' names would otherwise have the same tokens.
    unstemmed_words: tuple[str, ...] = ()
    compound_parts: tuple[str, ...] = ()
    # Tag names that are also a token of each word that they begin: `bread` in `breadcrumb`.
    name_prefixes: tuple[str, ...] = ()
    # Whether `python3` is tokenized as `python 3`.
    splits_version_numbers: bool = True
    # Whether Thai, Lao, kana and Hangul are tokenized as character bigrams.
    splits_into_bigrams: bool = True
    # The `whole_words` argument of `NameIndex`.
    matches_whole_words: bool = True
    # Each traditional character is replaced by the simplified character at the same index.
    traditional_characters: str = ""
    simplified_characters: str = ""

    def save(self, directory: str) -> None:
        files.write_table(f"{directory}/{_LEXICON_FILE}", pa.Table.from_pylist([vars(self)]))

    @staticmethod
    def load(directory: str) -> "Lexicon":
        """Read the lexicon of a model or dataset. A directory of format 1 has no lexicon file."""
        uri = f"{directory}/{_LEXICON_FILE}"
        if not files.exists(uri):
            return FORMAT_1_LEXICON
        (fields,) = files.read_table(uri).to_pylist()
        return Lexicon(**fields | {name: tuple(value) for name, value in fields.items() if isinstance(value, list)})


DEFAULT_LEXICON = Lexicon()
FORMAT_1_LEXICON = Lexicon(
    revision=1,
    min_stemmed_length=1,
    keeps_derivations=False,
    splits_version_numbers=False,
    splits_into_bigrams=False,
    matches_whole_words=False,
)
