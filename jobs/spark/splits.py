"""A question's split and keys. They are hashes of its id or text, so they are stable across retrainings."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qtag.schemas.settings import DatasetSettings

_BUCKET_COUNT = 10_000
# HTML tags and entities, and anything but letters, digits and the signs of C++ and C#. Models store the resulting keys,
# so this pattern must not change.
_IGNORED_TEXT = r"</?[a-z][^<>]*+>|&#?\w{1,32}+;|[^\p{L}\p{N}\p{M}+#]"


def hash_to_fraction(salt: str) -> Column:
    """Return a hash of `question_id` in [0, 1), independent for each `salt`."""
    return F.pmod(F.xxhash64("question_id", F.lit(salt)), _BUCKET_COUNT) / _BUCKET_COUNT


def has_text() -> Column:
    return F.col("title").isNotNull() | F.col("description").isNotNull()


def compute_key() -> Column:
    return F.xxhash64("question_id")


def compute_text_key() -> Column:
    """Return a hash that is equal for texts that differ only in letter case, spacing, punctuation or markup."""
    return F.xxhash64(F.regexp_replace(F.lower(F.concat_ws(" ", "title", "description")), _IGNORED_TEXT, ""))


def assign_split(settings: DatasetSettings) -> Column:
    """Return the `split` column, with the default for its nulls."""
    fraction = hash_to_fraction("split")
    default_split = (
        F.when(fraction < settings.test_share, "test")
        .when(fraction >= 1 - settings.validation_share, "validation")
        .otherwise("train")
    )
    return F.coalesce("split", default_split)


def add_split_and_key(questions: DataFrame, settings: DatasetSettings) -> DataFrame:
    return questions.withColumns({"split": assign_split(settings), "key": compute_key()})


def select_labelled(questions: DataFrame, settings: DatasetSettings) -> DataFrame:
    """Return the questions that have labels, with `split` filled in and a `key` added."""
    return add_split_and_key(questions.where(F.size("tag_ids") > 0), settings)
