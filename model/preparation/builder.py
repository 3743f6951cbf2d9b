"""The steps that build a dataset. The Spark job distributes them; `prepare_in_memory` runs them in one process."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from qtag.model.data.dataset import DATASET_MANIFEST, REJECTIONS, VECTORS_FILE, Dataset, Examples
from qtag.model.data.feature_context import FeatureContext, tokenize_tag_texts
from qtag.model.numeric.ragged import Ragged
from qtag.model.preparation.lexicon_fitting import SAMPLE_ROWS, fit_lexicon
from qtag.model.preparation.word_counts import count_training_text, count_words
from qtag.model.preparation.word_vectors import build_word_vectors
from qtag.model.runtime import files
from qtag.model.runtime.progress import log
from qtag.model.runtime.runner import Runner
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.text.lexicon import TOKENIZATION_REVISION
from qtag.model.text.tokenizer import Tokenizer, build_dictionary
from qtag.model.text.vocabulary import Vocabulary
from qtag.schemas.errors import QtagError
from qtag.schemas.manifest import DatasetManifest, Shard
from qtag.schemas.settings import Settings
from qtag.schemas.tables import EXAMPLES

SHARD_ROWS = 50_000
FITTED_SPLITS = ("train", "validation")


def compute_row_group_size(question_count: int) -> int:
    """Return a row group size small enough that every training worker reads several groups."""
    return int(np.clip(question_count // 64, 8, 2048))


def _read_user_dictionary(path: str | None) -> list[str]:
    if path is None:
        return []
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise QtagError(f"Cannot read text.dictionary: {error}. Specify a UTF-8 file with one word per line.") from None
    return [line.split()[0] for line in lines if line.strip()]


@dataclass
class DatasetBuilder:
    """Converts questions to examples, and writes a dataset's other files once its shards exist."""

    catalogue: Catalogue
    settings: Settings

    def __post_init__(self) -> None:
        names = (name for tag in self.catalogue.tags for name in [tag.name, *tag.aliases])
        text_settings = self.settings.text
        dictionary_words = build_dictionary(names, _read_user_dictionary(text_settings.dictionary))
        lexicon = fit_lexicon(self.catalogue, text_settings)
        self.tokenizer = Tokenizer(text_settings.model_copy(update={"dictionary": None}), dictionary_words, lexicon)
        dropped_tags = self.catalogue.find_tags(self.settings.dataset.drop_labels, "dataset.drop_labels")
        self._dropped_tags = sorted(set(dropped_tags))

    def _drop_labels(self, labels: Ragged) -> Ragged:
        return labels.filter_values(~np.isin(labels.values, self._dropped_tags))

    def build_examples(self, questions: pa.RecordBatch) -> pa.RecordBatch:
        """Convert rows of key, title, description and tag_ids to EXAMPLES, omitting those without words or labels.

        Path completion does not add a tag that the optional column `rejected_ids` lists.
        """
        batch = self.tokenizer.tokenize_batch(questions["title"].to_pylist(), questions["description"].to_pylist())
        labels = given_labels = self.catalogue.resolve_labels(questions["tag_ids"])
        if self.settings.dataset.complete_paths:
            labels = self.catalogue.graph.complete_paths(given_labels)
        if "rejected_ids" in questions.column_names:
            rejected = self.catalogue.resolve_labels(questions["rejected_ids"]).take_rows(labels.row_indices)
            labels = labels.filter_values(~rejected.contains(labels.values[:, None])[:, 0])
        text_columns = [batch.texts, batch.titles, batch.descriptions]
        label_columns = [self._drop_labels(labels).to_packed(), self._drop_labels(given_labels).to_packed()]
        examples = pa.record_batch([questions["key"], *text_columns, *label_columns], schema=EXAMPLES)
        has_words = (pc.field("title_tokens") != "") | (pc.field("description_tokens") != "")
        return examples.filter(has_words & (pc.field("given_labels") != b""))

    @property
    def _manifest_settings(self) -> dict[str, Any]:
        """The settings that determine the dataset, with `drop_labels` as tag ids."""
        dropped_ids = sorted(self.catalogue.ids[tag] for tag in self._dropped_tags)
        settings = self.settings.with_overrides({"dataset.drop_labels": dropped_ids})
        return settings.model_dump(include={"seed", "dataset", "vectors"})

    def is_up_to_date(self, dataset: Dataset, data_version: dict[str, int]) -> bool:
        """Return whether preparing again would reproduce `dataset`. Always False with `vectors.file`, which can change."""
        manifest = dataset.manifest
        return (
            not self.settings.vectors.file
            and manifest.data_version == data_version
            and manifest.settings == self._manifest_settings
            and manifest.text == self.tokenizer.settings
            and dataset.context.tokenizer.dictionary_words == self.tokenizer.dictionary_words
            and dataset.context.tokenizer.lexicon.revision == TOKENIZATION_REVISION
        )

    def _fit_tokenizer(self, directory: str, shards: dict[str, list[Shard]], runner: Runner) -> Tokenizer:
        """Return the tokenizer that is fitted to the training text. If `self.tokenizer` differs, tokenize `shards` again."""
        sample = EXAMPLES.empty_table()
        for shard in shards["train"]:
            if len(sample) < SAMPLE_ROWS:
                sample = pa.concat_tables([sample, files.read_table(f"{directory}/{shard.file}").cast(EXAMPLES)])
        lexicon = fit_lexicon(self.catalogue, self.tokenizer.settings, Examples.from_table(sample[:SAMPLE_ROWS]))
        tokenizer = Tokenizer(self.tokenizer.settings, self.tokenizer.dictionary_words, lexicon)
        if lexicon != self.tokenizer.lexicon:
            log.info("Tokenizing again with the fitted lexicon (languages: %s)", ", ".join(lexicon.languages))
            all_shards = [shard for split_shards in shards.values() for shard in split_shards]
            list(runner.map(partial(_retokenize_shard, tokenizer, directory), all_shards))
        return tokenizer

    def _build_context(self, tokenizer: Tokenizer, training_shards: list[str], runner: Runner) -> FeatureContext:
        word_counts, label_counts = count_training_text(
            training_shards, len(self.catalogue), self.settings.dataset, runner
        )
        tag_texts = tokenize_tag_texts(self.catalogue, tokenizer)
        tag_words = count_words(pa.array([*tag_texts.titles, *tag_texts.descriptions], pa.string()))["word"]
        vocabulary = Vocabulary.from_counts(word_counts, tag_words.to_pylist())
        return FeatureContext(tokenizer, vocabulary, self.catalogue, label_counts)

    def finalize_dataset(
        self, directory: str, runner: Runner, statistics: dict[str, Any], data_version: dict[str, int]
    ) -> Dataset:
        """Write the context, graph tables and word vectors for the shards in `directory`, and then the manifest."""
        tokenizer = self._fit_tokenizer(directory, _list_shards_by_split(directory), runner)
        shards = _list_shards_by_split(directory)  # rewriting a shard can change its row groups
        context = self._build_context(tokenizer, [f"{directory}/{shard.file}" for shard in shards["train"]], runner)
        context.save(directory)
        for name, table in self.catalogue.build_graph_tables().items():
            if name != "tags":  # the context has already written tags.parquet
                files.write_table(f"{directory}/{name}.parquet", table)
        name_lengths = Counter(len(names[0].split()) for names in context.name_tokens)
        manifest = DatasetManifest(
            version=directory.rpartition("/")[2],
            data_version=data_version,
            text=self.tokenizer.settings,
            settings=self._manifest_settings,
            shards=shards,
            statistics={
                **statistics,
                "graph": self.catalogue.compute_statistics(),
                "vocabulary": len(context.vocabulary),
                "tags_by_name_words": sorted(name_lengths.items()),
            },
        )
        dataset = Dataset(directory, manifest.to_json())
        files.write_arrays(f"{directory}/{VECTORS_FILE}", {"vectors": build_word_vectors(dataset, self.settings)})
        files.write_bytes(f"{directory}/{DATASET_MANIFEST}", dataset.manifest_json)
        return dataset


def _retokenize_shard(tokenizer: Tokenizer, directory: str, shard: Shard) -> None:
    uri = f"{directory}/{shard.file}"
    columns = files.read_table(uri).to_pydict()
    titles, _, descriptions = zip(*(text.partition("\n") for text in columns["text"]), strict=True)
    columns["title_tokens"] = list(map(tokenizer.tokenize, titles))
    columns["description_tokens"] = list(map(tokenizer.tokenize, descriptions))
    files.write_table(uri, pa.table(columns, EXAMPLES), max(shard.row_groups))


def _list_shards_by_split(directory: str) -> dict[str, list[Shard]]:
    return {split: _read_shard_metadata(directory, split) for split in (*FITTED_SPLITS, REJECTIONS)}


def _read_shard_metadata(directory: str, split: str) -> list[Shard]:
    shards = []
    for name in files.list_names(f"{directory}/split={split}"):
        relative_path = f"split={split}/{name}"
        filesystem, path = files.get_filesystem(f"{directory}/{relative_path}")
        with filesystem.open(path) as file:
            metadata = pq.read_metadata(file)
        if metadata.num_rows:
            row_group_sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
            shards.append(Shard(file=relative_path, row_groups=row_group_sizes))
    return shards


def _hash_question_ids(question_ids: list[str]) -> pa.Array:
    digests = (hashlib.blake2b(question_id.encode(), digest_size=8).digest() for question_id in question_ids)
    return pa.array(np.frombuffer(b"".join(digests), np.int64))


def prepare_in_memory(questions: pa.Table, catalogue: Catalogue, settings: Settings, directory: str) -> Dataset:
    """Write a dataset to `directory` without Spark. `questions` must have a `split` column."""
    builder, directory = DatasetBuilder(catalogue, settings), files.to_absolute_uri(directory)
    keys = _hash_question_ids(questions["question_id"].to_pylist())
    questions = questions.append_column("key", keys).sort_by("key")
    row_group_size = compute_row_group_size(len(questions))
    for split in FITTED_SPLITS:
        split_questions = questions.filter(pc.field("split") == split).combine_chunks()
        if not len(split_questions):
            continue
        for shard_index, rows in enumerate(split_questions.to_batches(SHARD_ROWS)):
            examples = pa.table(builder.build_examples(rows))
            files.write_table(f"{directory}/split={split}/{shard_index:05}.parquet", examples, row_group_size)
    return builder.finalize_dataset(directory, Runner(), {}, {})
