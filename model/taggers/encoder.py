"""`encoder`: compares a question's frozen sentence embedding with each tag's text and each tag's centroid."""

import tempfile
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import tokenize_tag_texts
from qtag.model.numeric.sparse import build_label_matrix
from qtag.model.runtime.arrays import Array, Arrays, add_prefix, select_prefix
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext, State, Tagger
from qtag.model.text.batch import Batch
from qtag.model.text.sentence_encoder import embed_texts, load_encoder
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import EncoderSettings


def _normalize_rows(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _sum_embeddings_by_tag(dataset: Dataset, settings: EncoderSettings, shard: str) -> Array:
    examples = dataset.read_shard(shard, with_text=True)
    embeddings = embed_texts(load_encoder(settings.name), examples.batch.texts, settings.max_tokens)
    return build_label_matrix(examples.given_labels, dataset.context.trained_tag_count).T @ embeddings


def _serialize_encoder(encoder: Any) -> Arrays:
    """Return the encoder's files as byte arrays. The model stores them, so that scoring needs no model hub."""
    with tempfile.TemporaryDirectory() as directory:
        encoder.save(directory, create_model_card=False, safe_serialization=True)
        paths = [path for path in Path(directory).rglob("*") if path.is_file()]
        return {path.relative_to(directory).as_posix(): np.fromfile(path, np.uint8) for path in paths}


def _deserialize_encoder(encoder_files: Arrays) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        for name, content in encoder_files.items():
            path = Path(directory, name).resolve()
            if not path.is_relative_to(Path(directory).resolve()):
                raise QtagError(
                    f"The model's encoder file {name!r} is outside the encoder directory. Restore the model from a backup."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            content.tofile(path)
        return load_encoder(directory)


class Encoder(Tagger):
    @classmethod
    def fit(cls, dataset: Dataset, runner: Runner, fit_context: FitContext) -> State:
        settings, context = fit_context.settings.encoder, dataset.context
        encoder = load_encoder(settings.name)
        tag_texts = tokenize_tag_texts(context.catalogue, context.tokenizer).texts
        tag_embeddings = embed_texts(encoder, tag_texts, settings.max_tokens)
        sums = reduce(np.add, runner.map(partial(_sum_embeddings_by_tag, dataset, settings), dataset.list_shards()))
        # Unless the mean embedding is subtracted, a frequent tag's centroid is similar to every question.
        mean = sums.sum(0) / context.label_counts.sum()
        centroids = _normalize_rows(sums + tag_embeddings - mean * (context.label_counts[:, None] + 1))
        arrays = {"names": tag_embeddings, "centroids": centroids.astype(np.float32), "mean": mean.astype(np.float32)}
        return State(settings.model_dump(), arrays | add_prefix("files", _serialize_encoder(encoder)))

    @cached_property
    def _encoder(self) -> Any:
        return _deserialize_encoder(select_prefix("files", self.state.arrays))

    def compute_signals(self, batch: Batch) -> list[Array]:
        """Return the cosine similarities to the tags' centroids and to the tags' texts."""
        arrays = self.state.arrays
        embeddings = embed_texts(self._encoder, batch.texts, self.state.config["max_tokens"])
        return [_normalize_rows(embeddings - arrays["mean"]) @ arrays["centroids"].T, embeddings @ arrays["names"].T]

    def find_scorable_questions(self, batch: Batch) -> Array:
        """The encoder has its own vocabulary, which covers any word."""
        return batch.word_counts > 0

    def scores(self, batch: Batch) -> Array:
        return np.add(*self.compute_signals(batch))
