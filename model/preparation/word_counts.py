"""Counts the training split's words and labels. Words are partitioned by hash, to bound each task's memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime import files
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.runner import Runner
from qtag.model.text.batch import SUFFIX_SEPARATOR, hash_tokens
from qtag.model.text.han import HAN_RUN
from qtag.schemas.settings import DatasetSettings
from qtag.schemas.tables import VOCABULARY

_SHARDS_PER_GROUP = 32

_Counts = tuple[pa.Table, Array]  # word counts, and label counts


def _sum_word_counts(tables: Iterable[pa.Table]) -> pa.Table:
    concatenated = pa.concat_tables([VOCABULARY.empty_table(), *tables])
    sums = concatenated.group_by("word", use_threads=False).aggregate([("count", "sum")])
    return pa.table([sums["word"], sums["count_sum"]], schema=VOCABULARY)


def count_words(rows: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Count the space-separated words in `rows` without suffixes, and also the characters of multi-character Chinese words."""
    words = pc.list_flatten(pc.ascii_split_whitespace(rows))
    tokens, counts = pc.value_counts(words).flatten()
    word_counts = pa.table([pc.replace_substring_regex(tokens, f"{SUFFIX_SEPARATOR}.*", ""), counts], schema=VOCABULARY)
    is_compound = pc.match_substring_regex(word_counts["word"], f"^{HAN_RUN.pattern}.")
    compounds = word_counts.filter(is_compound).combine_chunks()
    characters = pc.ascii_split_whitespace(pc.replace_substring_regex(compounds["word"], ".", r"\0 "))
    character_counts = pa.table(
        [pc.list_flatten(characters), compounds["count"].take(pc.list_parent_indices(characters))], schema=VOCABULARY
    )
    return _sum_word_counts([word_counts, character_counts]).filter(pc.field("word") != "")


def _select_frequent_words(word_counts: pa.Table, settings: DatasetSettings) -> pa.Table:
    frequent = word_counts.filter(pc.field("count") >= settings.min_word_count)
    order = pc.sort_indices(frequent, [("count", "descending"), ("word", "ascending")])
    return frequent.take(order[: settings.max_words])


def _count_shard(tag_count: int, group_count: int, shard: str) -> Iterator[tuple[int, _Counts]]:
    titles, descriptions, labels = files.read_table(shard, ["title_tokens", "description_tokens", "given_labels"])
    word_counts = count_words(pa.chunked_array(titles.chunks + descriptions.chunks, pa.string()))
    word_groups = (hash_tokens(word_counts["word"].to_pylist()).words >> 20) % group_count
    label_counts = np.bincount(Ragged.from_packed(labels.to_pylist()).values, minlength=tag_count)
    for group in range(group_count):
        # Only group 0 receives the label counts, so that they are summed once.
        group_label_counts = label_counts if group == 0 else np.zeros_like(label_counts)
        yield group, (word_counts.filter(word_groups == group), group_label_counts)


def _merge_counts(settings: DatasetSettings, _group: int, parts: list[_Counts]) -> _Counts:
    word_counts, label_counts = zip(*parts, strict=True)
    return _select_frequent_words(_sum_word_counts(word_counts), settings), np.sum(label_counts, axis=0)


def count_training_text(
    shards: list[str], tag_count: int, settings: DatasetSettings, runner: Runner
) -> tuple[dict[str, int], Array]:
    """Return the counts of the most frequent words in `shards`, and the number of questions with each tag."""
    group_count = ceil(len(shards) / _SHARDS_PER_GROUP)
    emit = partial(_count_shard, tag_count, group_count)
    parts = runner.shuffle(emit, shards, partial(_merge_counts, settings), group_count)
    zero_counts = VOCABULARY.empty_table(), np.zeros(tag_count, np.int64)
    word_counts, label_counts = _merge_counts(settings, 0, [zero_counts, *parts])
    return dict(zip(word_counts["word"].to_pylist(), word_counts["count"].to_pylist(), strict=True)), label_counts
