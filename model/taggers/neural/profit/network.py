"""PROFIT: the dot product of a question vector from CNNs and a tag vector from the tag's name and the tag graph."""

from typing import NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ragged import Ragged
from qtag.model.taggers.neural.config import MAX_NAME_WORDS, NetworkConfig, NetworkInputs
from qtag.model.taggers.neural.convolution import Convolution, PackedWords, PaddedWords, find_distinct_words
from qtag.model.taggers.neural.network import Network, WordBags
from qtag.model.taggers.neural.profit.graph_attention import TagGraphAttention
from qtag.model.text.name_matching import NAME_FEATURES, NameMatches
from qtag.model.text.vocabulary import UNKNOWN

_MATCH_HIDDEN_SIZE = 32
_SIF_SMOOTHING = 1e-3  # `a` in the smooth inverse frequency weight a / (a + frequency)
# Adam updates all weights at a similar rate, but a name match must add several units to a logit.
MATCH_GAIN = 4.0


class _PreparedField(NamedTuple):
    """A text field as indices into its distinct words, of which the first is padding."""

    distinct_count: int
    texts: PaddedWords | PackedWords
    mean_bags: WordBags | None  # if `config.word_mean`


class _PreparedMatches(NamedTuple):
    tags: Tensor
    features: Tensor
    logit_indices: tuple[Tensor, Tensor]  # (question, tag) of each match, then of each parent of a matched tag
    match_by_parent: Tensor


class _PreparedInputs(NamedTuple):
    bags: WordBags  # the distinct words of each field, then `name_words` in training mode
    fields: list[_PreparedField]
    matches: _PreparedMatches | None


class ProfitNetwork(Network):
    tag_rarity: Tensor
    name_word_tags: Tensor
    name_word_positions: Tensor

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__(context, config)
        graph = context.catalogue.graph
        self.towers = nn.ModuleList(Convolution(config) for _ in range(config.field_count))
        self.dense = nn.Linear(config.field_count * len(config.widths) * config.filters, config.hidden, bias=False)
        self.dense_norm = nn.BatchNorm1d(config.hidden)
        self.name_mix = nn.Linear(MAX_NAME_WORDS, 1)  # a weight for each word position of a tag's name
        nn.init.constant_(self.name_mix.weight, 0.5)
        nn.init.zeros_(self.name_mix.bias)
        name_word_tags = self.name_words.row_indices
        positions = np.arange(len(name_word_tags)) - self.name_words.offsets[name_word_tags]
        self.register_buffer("name_word_tags", torch.from_numpy(name_word_tags), persistent=False)
        self.register_buffer("name_word_positions", torch.from_numpy(positions), persistent=False)
        if config.narrow_tags:
            self.per_tag_vector = nn.Parameter(torch.zeros(self.tag_count, config.width))
            self.projection = nn.Linear(config.hidden, config.width, bias=False)
        else:
            self.tag_dense = nn.Linear(config.width, config.hidden, bias=False)
            self.tag_norm = nn.BatchNorm1d(config.hidden)
            nn.init.constant_(self.tag_norm.weight, config.hidden**-0.5)  # initial logits have about unit variance
        tag_width = config.width if config.narrow_tags else config.hidden
        self.mixer = TagGraphAttention(graph.edges, self.tag_count, tag_width, config.attention, config.graph)
        if config.word_mean:
            frequencies = context.vocabulary.counts / (context.vocabulary.counts.sum() + 1)
            self.word_weights = (_SIF_SMOOTHING / (_SIF_SMOOTHING + frequencies)).astype(np.float32)
            self.word_weights[: UNKNOWN + 1] = 0
            self.mean_gain = nn.Parameter(torch.full((config.field_count,), 2.0))
        if config.name_matches:
            # Output 0 is added to the matched tag's logit, and output 1 to each of its parents' logits.
            self.match = nn.Sequential(
                nn.Linear(len(NAME_FEATURES) + 1, _MATCH_HIDDEN_SIZE), nn.ReLU(), nn.Linear(_MATCH_HIDDEN_SIZE, 2)
            )
            self.parents = Ragged.from_rows([() if config.graph == "none" else row for row in graph.parents])
            rarity = torch.tensor((1 + context.label_counts) ** -0.25).float()
            self.register_buffer("tag_rarity", rarity, persistent=False)
        self._cached_tag_matrix: Tensor | None = None

    def train(self, mode: bool = True) -> Self:
        self._cached_tag_matrix = None
        return super().train(mode)

    def embed_tags(self, name_vectors: Tensor | None = None) -> Tensor:
        """Return the tag vectors before graph attention. `name_vectors` has a row for each value of `name_words`."""
        if name_vectors is None:
            name_vectors = self.embed_words(self.name_words.values)
        weighted = name_vectors * self.name_mix.weight[0].index_select(0, self.name_word_positions)[:, None]
        biases = self.name_mix.bias.repeat(self.tag_count, self.config.width)
        vectors = biases.index_add(0, self.name_word_tags, weighted)
        if self.config.narrow_tags:
            return vectors + self.per_tag_vector
        return self.tag_norm(functional.dropout(self.tag_dense(vectors.relu()), self.config.dropout, self.training))

    def get_tag_matrix(self) -> Tensor:
        """Return the tag vectors after graph attention, cached until the next call of `train` or `eval`."""
        if self._cached_tag_matrix is None:
            self._cached_tag_matrix = self.mixer(self.embed_tags()).detach()
        return self._cached_tag_matrix

    def _prepare_matches(self, matches: NameMatches) -> _PreparedMatches:
        rows, columns = np.nonzero(matches.tags >= 0)
        tags = matches.tags[rows, columns].astype(np.int64)
        parents = self.parents.take_rows(tags)
        match_by_parent = parents.row_indices
        tag_indices = self.to_tensor(np.append(tags, parents.values))
        return _PreparedMatches(
            tag_indices[: len(tags)],
            self.to_tensor(matches.features[rows, columns]),
            (self.to_tensor(np.append(rows, rows[match_by_parent])), tag_indices),
            self.to_tensor(match_by_parent),
        )

    def prepare_inputs(self, inputs: NetworkInputs, generator: torch.Generator | None = None) -> _PreparedInputs:
        fields, word_lists = [], []
        padded_lengths = (self.config.title_words, self.config.description_words)
        for tower, field, padded_length in zip(self.towers, inputs.fields, padded_lengths, strict=False):
            words = self.drop_words(field, generator)
            distinct_words, rows = find_distinct_words(words, len(self.per_word_vector))
            mean_bags = None
            if self.config.word_mean:
                arrays = rows.values, self.word_weights[words.values], rows.offsets[:-1]
                mean_bags = WordBags(*map(self.to_tensor, arrays))
            texts = cast(Convolution, tower).prepare_words(rows, padded_length)
            fields.append(_PreparedField(len(distinct_words), texts, mean_bags))
            word_lists.append(distinct_words)
        if self.training:
            word_lists.append(self.name_words.values)
        # Use one lookup, because each lookup allocates a gradient of the size of the vocabulary.
        bags = self.build_word_bags(np.concatenate(word_lists))
        return _PreparedInputs(bags, fields, None if inputs.matches is None else self._prepare_matches(inputs.matches))

    def _encode_questions(self, fields: list[_PreparedField], field_vectors: list[Tensor]) -> Tensor:
        features = [
            cast(Convolution, tower).encode_prepared(word_vectors, field.texts)
            for tower, field, word_vectors in zip(self.towers, fields, field_vectors, strict=True)
        ]
        vectors = self.dense_norm(self.dense(torch.cat(features, dim=1))).relu()
        vectors = functional.dropout(vectors, self.config.dropout, self.training)
        if self.config.narrow_tags:
            vectors = self.projection(vectors)
        if self.config.word_mean:
            means = map(_compute_word_mean, field_vectors, (cast(WordBags, field.mean_bags) for field in fields))
            vectors = vectors + sum(gain * mean for gain, mean in zip(self.mean_gain, means, strict=True))
        return vectors

    def _add_name_matches(self, logits: Tensor, matches: _PreparedMatches) -> Tensor:
        features = torch.cat([matches.features, self.tag_rarity[matches.tags, None]], dim=1)
        tag_logits, parent_logits = (MATCH_GAIN * self.match(features)).unbind(1)
        increments = torch.cat([tag_logits, parent_logits.index_select(0, matches.match_by_parent)])
        return logits.index_put_(matches.logit_indices, increments.to(logits.dtype), accumulate=True)

    def compute_logits(self, inputs: NetworkInputs | _PreparedInputs) -> Tensor:
        bags, fields, matches = self.prepare_inputs(inputs) if isinstance(inputs, NetworkInputs) else inputs
        all_vectors, counts = self.embed_bags(bags), [field.distinct_count for field in fields]
        *field_vectors, name_vectors = all_vectors.split([*counts, len(all_vectors) - sum(counts)])
        tag_matrix = self.mixer(self.embed_tags(name_vectors)) if self.training else self.get_tag_matrix()
        logits = functional.linear(self._encode_questions(fields, field_vectors), tag_matrix, self.per_tag_bias)
        return logits if matches is None else self._add_name_matches(logits, matches)


def _compute_word_mean(vectors: Tensor, bags: WordBags) -> Tensor:
    sums = functional.embedding_bag(bags.words, vectors, bags.offsets, mode="sum", per_sample_weights=bags.weights)
    return functional.normalize(sums)
