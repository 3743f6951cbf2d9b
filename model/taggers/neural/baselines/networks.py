"""The baseline networks of the PROFIT paper. docs/papers.md lists the assumptions made for each."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array
from qtag.model.taggers.neural.config import NetworkConfig, NetworkInputs
from qtag.model.taggers.neural.convolution import Convolution, find_distinct_words
from qtag.model.taggers.neural.network import Network
from qtag.model.text.vocabulary import PADDING


class _Classifier(Network):
    """One linear output layer over the concatenated features of the fields."""

    def __init__(self, context: FeatureContext, config: NetworkConfig, features_per_field: int) -> None:
        super().__init__(context, config)
        feature_count = config.field_count * features_per_field
        self.norm = nn.BatchNorm1d(feature_count)
        self.per_tag_weight = nn.Parameter(torch.zeros(self.tag_count, feature_count))

    def encode_field(self, field_index: int, field: Ragged) -> Tensor:
        """Return [questions, features_per_field] features of the titles (index 0) or the descriptions (index 1)."""
        raise NotImplementedError

    def _average_by_question(self, vectors: Tensor, rows: Array, field: Ragged) -> Tensor:
        """Sum `vectors` by their question in `rows`, and divide by that question's word count in `field`."""
        sums = vectors.new_zeros(field.row_count, self.config.width).index_add(0, self.to_tensor(rows), vectors)
        return sums / self.to_tensor(np.maximum(field.lengths, 1))[:, None]

    def compute_logits(self, inputs: NetworkInputs) -> Tensor:
        features = torch.cat([self.encode_field(index, field) for index, field in enumerate(inputs.fields)], dim=1)
        features = functional.dropout(self.norm(features), self.config.dropout, self.training)
        return functional.linear(features, self.per_tag_weight, self.per_tag_bias)


class FastTextNetwork(_Classifier):
    """The mean of the vectors of words and hashed bigrams (Joulin et al.)."""

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__(context, config, config.width)
        bucket_count = min(4 * len(context.vocabulary), 2**20)
        self.pairs = nn.Parameter(torch.zeros(bucket_count, config.width))  # bigram vectors

    def encode_field(self, field_index: int, field: Ragged) -> Tensor:
        words, rows = self.drop_words(field).values, field.row_indices
        bigram_starts = np.flatnonzero((rows[1:] == rows[:-1]) & (words[1:] != PADDING) & (words[:-1] != PADDING))
        buckets = (words[bigram_starts].astype(np.int64) * 1_000_003 + words[bigram_starts + 1]) % len(self.pairs)
        vectors = torch.cat([self.embed_words(words), self.pairs.index_select(0, self.to_tensor(buckets))])
        return self._average_by_question(vectors, np.append(rows, rows[bigram_starts]), field)


class _Towers(nn.ModuleList):
    """A list of `Convolution` modules."""

    def encode_words(self, network: Network, tower_index: int, words: Ragged) -> Tensor:
        """Embed `words` with `network`, and encode them with the convolution at `tower_index`."""
        tower = cast(Convolution, self[tower_index])
        distinct_words, rows = find_distinct_words(words, len(network.per_word_vector))
        return tower.encode_prepared(network.embed_words(distinct_words), tower.prepare_words(rows))


class TextCnnNetwork(_Classifier):
    """One layer of convolution and max-pooling (Kim)."""

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__(context, config, len(config.widths) * config.filters)
        self.towers = _Towers(Convolution(config) for _ in range(config.field_count))

    def encode_field(self, field_index: int, field: Ragged) -> Tensor:
        return self.towers.encode_words(self, field_index, self.drop_words(field))


class TextRnnNetwork(_Classifier):
    """Each word concatenated with its left and right recurrent contexts, then max-pooling (Lai et al.)."""

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__(context, config, config.hidden)
        state_size = config.filters // 2
        self.directions = nn.ModuleList(nn.LSTM(config.width, state_size, batch_first=True) for _ in range(2))
        self.latent = nn.Linear(config.width + 2 * state_size, config.hidden)

    def encode_field(self, field_index: int, field: Ragged) -> Tensor:
        vectors, mask = self.embed_padded(field)
        # Reverse each row within its own length, so that the backward LSTM reads no padding before a word.
        positions = torch.arange(mask.shape[1], device=mask.device)
        reversed_positions = ((mask.sum(1, keepdim=True) - 1 - positions) % mask.shape[1])[..., None]
        left_context, _ = self.directions[0](vectors)
        reversed_context, _ = self.directions[1](vectors.take_along_dim(reversed_positions, 1))
        right_context = reversed_context.take_along_dim(reversed_positions, 1)
        states = self.latent(torch.cat([left_context, vectors, right_context], dim=2))
        return states.masked_fill(~mask[..., None], -torch.inf).max(1).values.tanh()


class RegionEmbeddingNetwork(_Classifier):
    """Word-context regions: the middle word's context unit scales its neighbours, which are max-pooled (Qiao et al.)."""

    _RADIUS = 1

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__(context, config, config.width)
        # Stored as the difference from 1, so that weight decay regularizes a unit towards the identity.
        self.per_word_unit = nn.Parameter(torch.zeros(len(context.vocabulary), (2 * self._RADIUS + 1) * config.width))

    def encode_field(self, field_index: int, field: Ragged) -> Tensor:
        words, rows = self.drop_words(field).values, field.row_indices
        positions = np.arange(len(words))[:, None] + np.arange(-self._RADIUS, self._RADIUS + 1)
        in_bounds = (positions >= field.offsets[rows, None]) & (positions < field.offsets[rows + 1, None])
        neighbours = self.embed_words(np.where(in_bounds, words[np.where(in_bounds, positions, 0)], PADDING).ravel())
        units = 1 + self.per_word_unit.index_select(0, self.to_tensor(words)).view_as(neighbours)
        regions = (neighbours * units).view(*positions.shape, self.config.width).max(1).values
        return functional.softsign(self._average_by_question(regions, rows, field))


class PbamNetwork(_Classifier):
    """An LSTM with attention over each word's position and hidden state."""

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__(context, config, config.filters + config.width)
        self.reader = nn.LSTM(config.width, config.filters, batch_first=True)
        max_length = max(config.title_words, config.description_words)
        self.positions = nn.Parameter(torch.zeros(config.field_count, max_length, config.attention))
        self.key = nn.Linear(config.filters + config.width, config.attention)
        self.judge = nn.Linear(config.attention, 1, bias=False)  # the scoring vector

    def encode_field(self, field_index: int, field: Ragged) -> Tensor:
        vectors, mask = self.embed_padded(field)
        states = torch.cat([self.reader(vectors)[0], vectors], dim=2)
        scores = self.judge((self.key(states) + self.positions[field_index, : mask.shape[1]]).tanh())
        return (scores.masked_fill(~mask[..., None], -torch.inf).softmax(1) * states).sum(1)


class DgcnnNetwork(_Classifier):
    """Convolutions over each word's neighbourhood in the graph of words, with recursive regularization (Peng et al.)."""

    _WINDOW_SIZE = 3
    _REGULARIZATION_WEIGHT = 0.01
    tag_edges: Tensor

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__(context, config, config.hidden)
        self.layers = nn.ModuleList(
            [nn.Linear(2 * config.width, config.filters), nn.Linear(2 * config.filters, config.hidden)]
        )
        edges = [] if config.graph == "none" else context.catalogue.graph.edges
        self.register_buffer("tag_edges", torch.tensor(edges, dtype=torch.long).view(-1, 2), persistent=False)

    def _build_word_edges(self, token_nodes: Array, rows: Array) -> tuple[Array, Array]:
        """Return (targets, sources): an edge each way between tokens of one question that share a window."""
        left_nodes, right_nodes = [], []
        for distance in range(1, self._WINDOW_SIZE):
            in_same_question = rows[:-distance] == rows[distance:]
            left_nodes.append(token_nodes[:-distance][in_same_question])
            right_nodes.append(token_nodes[distance:][in_same_question])
        return np.concatenate(left_nodes + right_nodes), np.concatenate(right_nodes + left_nodes)

    def encode_field(self, field_index: int, field: Ragged) -> Tensor:
        rows, vocabulary_size = field.row_indices, len(self.per_word_vector)
        # A node is a distinct (question, word) pair.
        nodes, token_nodes = np.unique(rows * vocabulary_size + self.drop_words(field).values, return_inverse=True)
        node_rows, node_words = np.divmod(nodes, vocabulary_size)
        targets, sources = self._build_word_edges(token_nodes, rows)
        degrees = self.to_tensor(np.maximum(np.bincount(targets, minlength=len(nodes)), 1))[:, None]
        states = self.embed_words(node_words)
        for layer in self.layers:
            messages = states.index_select(0, self.to_tensor(sources))
            neighbour_sums = torch.zeros_like(states).index_add(0, self.to_tensor(targets), messages)
            states = layer(torch.cat([states, neighbour_sums / degrees], dim=1)).relu()
        row_indices = self.to_tensor(node_rows)[:, None].expand_as(states)
        return states.new_zeros(field.row_count, states.shape[1]).scatter_reduce(0, row_indices, states, "amax")

    def compute_loss(self, inputs: NetworkInputs, labels: Ragged) -> Tensor:
        """Add a penalty on the distance between the output weights of each parent tag and child tag."""
        parents, children = (self.per_tag_weight.index_select(0, tags) for tags in self.tag_edges.T)
        return (
            super().compute_loss(inputs, labels) + self._REGULARIZATION_WEIGHT * (parents - children).square().sum() / 2
        )


class L2rNetwork(Network):
    """Scores a (question, tag name) pair from a CNN over each, their similarity and a join layer (Severyn and Moschitti)."""

    _JOIN_SIZE = 32
    _TAGS_PER_CHUNK = 256

    def __init__(self, context: FeatureContext, config: NetworkConfig) -> None:
        super().__init__(context, config)
        # Tower 0 encodes tag names, and the others encode the question's fields.
        self.towers = _Towers(Convolution(config) for _ in range(1 + config.field_count))
        tag_width = len(config.widths) * config.filters
        question_width = config.field_count * tag_width
        self.similarity = nn.Linear(question_width, tag_width, bias=False)
        self.join_question = nn.Linear(question_width, self._JOIN_SIZE)
        self.join_tag = nn.Linear(tag_width, self._JOIN_SIZE)
        self.join_similarity = nn.Parameter(torch.randn(self._JOIN_SIZE) * 0.3)
        self.output = nn.Linear(self._JOIN_SIZE, 1)
        self.per_tag_bias.requires_grad_(False)  # a pair's score depends on its texts only

    def _encode_questions(self, inputs: NetworkInputs) -> Tensor:
        features = [
            self.towers.encode_words(self, tower_index, self.drop_words(field))
            for tower_index, field in enumerate(inputs.fields, start=1)
        ]
        return functional.dropout(torch.cat(features, dim=1), self.config.dropout, self.training)

    def _score_pairs(self, similarities: Tensor, join_inputs: Tensor) -> Tensor:
        hidden = (join_inputs + similarities[..., None] * self.join_similarity).relu()
        return self.output(hidden).squeeze(-1) + similarities

    def compute_logits(self, inputs: NetworkInputs) -> Tensor:
        questions, tags = self._encode_questions(inputs), self.towers.encode_words(self, 0, self.name_words)
        projected_questions, question_terms = self.similarity(questions), self.join_question(questions)[:, None]
        scale = tags.shape[1] ** -0.5
        logits = [
            self._score_pairs(projected_questions @ chunk.T * scale, question_terms + self.join_tag(chunk))
            for chunk in tags.split(self._TAGS_PER_CHUNK)
        ]
        return torch.cat(logits, dim=1)

    def compute_loss(self, inputs: NetworkInputs, labels: Ragged) -> Tensor:
        """Return the binary cross-entropy over each label and one uniformly sampled tag for each label."""
        rows, sampled_tags = labels.row_indices, torch.randint(self.tag_count, (len(labels.values),)).numpy()
        is_sampled_positive = labels.take_rows(rows).contains(sampled_tags[:, None])[:, 0]
        questions = self._encode_questions(inputs).index_select(0, self.to_tensor(np.tile(rows, 2)))
        tags = self.towers.encode_words(self, 0, self.name_words.take_rows(np.append(labels.values, sampled_tags)))
        similarities = (self.similarity(questions) * tags).sum(1) * tags.shape[1] ** -0.5
        logits = self._score_pairs(similarities, self.join_question(questions) + self.join_tag(tags))
        targets = self.to_tensor(np.append(np.ones(len(rows)), is_sampled_positive)).float()
        return functional.binary_cross_entropy_with_logits(logits.float(), targets)
