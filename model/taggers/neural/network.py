"""The base class of networks: word vectors, a bias for each tag, and the sigmoid cross-entropy loss."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array
from qtag.model.taggers.neural.config import MAX_NAME_WORDS, NetworkConfig, NetworkInputs
from qtag.model.taggers.neural.padding import pad_rows
from qtag.model.taggers.neural.transfer import copy_to_device
from qtag.model.text.batch import hash_tokens
from qtag.model.text.vocabulary import PADDING


class WordBags(NamedTuple):
    """Vector i is the weighted sum of the rows `words[offsets[i] : offsets[i + 1]]`, or one row without `offsets`."""

    words: Tensor
    weights: Tensor
    offsets: Tensor | None


class Network(nn.Module):
    """A subclass implements `compute_logits`.

    A parameter named `per_word*` or `per_tag*` has a row for each word or tag, which a warm start aligns.
    """

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.tag_count = context.trained_tag_count
        self.per_word_vector = nn.Parameter(torch.zeros(len(context.vocabulary), config.width))
        tag_priors = (context.label_counts + 0.5) / (context.label_counts.sum() + 1)
        self.per_tag_bias = nn.Parameter(torch.tensor(np.log(tag_priors), dtype=torch.float32))
        self._characters = context.vocabulary.characters if config.subwords else None
        name_words = context.vocabulary.encode_tokens(hash_tokens([names[0] for names in context.name_tokens]))
        self.name_words = name_words.take_rows(np.arange(self.tag_count), MAX_NAME_WORDS)

    def to_tensor(self, values: Array) -> Tensor:
        """Convert `values` to a tensor on the network's device."""
        return copy_to_device(values, self.per_tag_bias.device)

    def build_word_bags(self, words: Array) -> WordBags:
        """Return a bag for each of `words`. With `subwords`, a Chinese word adds the mean of its characters' vectors."""
        if self._characters is None or not len(self._characters.values):
            return WordBags(self.to_tensor(words), self.to_tensor(words != PADDING), None)
        # Each bag is a word followed by its characters.
        characters = self._characters.take_rows(words)
        starts = characters.offsets[:-1]
        character_weights = np.repeat(1 / np.maximum(characters.lengths, 1), characters.lengths)
        weights = np.insert(character_weights, starts, words != PADDING)
        return WordBags(
            self.to_tensor(np.insert(characters.values, starts, words).astype(np.int64)),
            self.to_tensor(weights.astype(np.float32)),
            self.to_tensor(starts + np.arange(len(words))),
        )

    def embed_bags(self, bags: WordBags) -> Tensor:
        """Return a vector for each bag."""
        if bags.offsets is None:
            return self.per_word_vector.index_select(0, bags.words) * bags.weights[:, None]
        return functional.embedding_bag(
            bags.words, self.per_word_vector, bags.offsets, mode="sum", per_sample_weights=bags.weights
        )

    def embed_words(self, words: Array) -> Tensor:
        """Return a vector for each of `words`."""
        return self.embed_bags(self.build_word_bags(words))

    def drop_words(self, field: Ragged, generator: torch.Generator | None = None) -> Ragged:
        """In training mode, replace each word with padding with probability `config.word_dropout`."""
        if not self.training or not self.config.word_dropout:
            return field
        keep_mask = torch.rand(len(field.values), generator=generator).numpy() >= np.float32(self.config.word_dropout)
        return Ragged(field.values * keep_mask, field.offsets)

    def embed_padded(self, field: Ragged) -> tuple[Tensor, Tensor]:
        """Return [questions, length, width] vectors after word dropout, and the mask of valid positions."""
        words, mask = pad_rows(self.drop_words(field), int(field.lengths.max(initial=1)), self.per_tag_bias.device)
        return self.embed_words(words.ravel()).view(*words.shape, -1), mask

    def prepare_inputs(self, inputs: NetworkInputs, generator: torch.Generator | None = None) -> Any:
        """Do any part of `compute_logits` that reads no parameter, and return a value that it accepts as `inputs`.

        For a GPU, the loader calls this ahead of time in several threads, with a `generator` for each batch.
        """
        return inputs

    def compute_logits(self, inputs: NetworkInputs) -> Tensor:
        """Return a [questions, trained tags] matrix of logits."""
        raise NotImplementedError

    def compute_loss(self, inputs: NetworkInputs, labels: Ragged) -> Tensor:
        """Return the binary cross-entropy, summed over tags and averaged over questions."""
        logits = self.compute_logits(inputs).float()
        positive_logits = logits[self.to_tensor(labels.row_indices), self.to_tensor(labels.values)]
        return (functional.softplus(logits).sum() - positive_logits.sum()) / labels.row_count

    def forward(self, inputs: NetworkInputs, labels: Ragged) -> Tensor:
        return self.compute_loss(inputs, labels)
